"""Saying that two ids are one person."""

from fastapi import APIRouter, Depends, Request, Response

from peekproof.api.auth import can_ingest, service_of
from peekproof.api.bodies import MIB, Body
from peekproof.api.openapi import json_request, json_response
from peekproof.api.receipts import receipt_reply
from peekproof.api.routing import HotRoute
from peekproof.files.json_aliases import read_aliases
from peekproof.units.links import Alias, AliasReceipt

router = APIRouter(
    prefix="/v1", tags=["Events"], route_class=HotRoute, dependencies=[Depends(can_ingest)]
)

_EXAMPLE = {"unit": "user-7", "was": "visitor-3"}


@router.post(
    "/aliases",
    responses=json_response(AliasReceipt),
    openapi_extra=json_request(Alias | list[Alias], _EXAMPLE, "application/x-ndjson"),
)
async def send_aliases(request: Request) -> Response:
    """Link ids: one alias, an array or NDJSON. The person keeps their first variant.

    Sending again is always safe. If some are refused the reply is 422, and the others are kept.
    """
    service = service_of(request)
    async with Body(request, 8 * MIB, max_values=500_000) as body:
        links = await service.ingestion.prepare(len(body), lambda: read_aliases(body))
        # The earlier id's variant must be stored before the new id can be given it.
        await service.exposures.flush()
        fates = await service.linker.link(links, await service.subscriptions())
    return receipt_reply(AliasReceipt.of(fates), "Aliases refused")
