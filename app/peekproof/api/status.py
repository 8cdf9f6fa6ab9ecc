"""Reading results. Nothing here changes an experiment."""

import asyncio

from fastapi import APIRouter, Depends, Request, Response

from peekproof.api.auth import can_read, service_of
from peekproof.api.routing import HotRoute, tagged_reply
from peekproof.engine.experiment import ExperimentHistory
from peekproof.verdicts.status import Status

router = APIRouter(prefix="/v1/experiments", tags=["Results"], route_class=HotRoute)


@router.get(
    "/{key}/status",
    dependencies=[Depends(can_read)],
    response_model=Status,
    responses={304: {"description": "Nothing has changed since the `If-None-Match` tag."}},
)
async def read_status(request: Request, key: str) -> Response:
    """The verdict, with every acknowledged event in it. Poll as often as you like."""
    service = service_of(request)
    experiment = await service.experiment(key)
    view = await asyncio.to_thread(service.reader.view, experiment)
    tag = f'"{experiment.registered.fingerprint[:8]}-{view.seq}"'
    headers = {"ETag": tag, "Cache-Control": "private, no-cache"}
    return tagged_reply(request, view.status_json, headers)


@router.get("/{key}/history", dependencies=[Depends(can_read)], response_model=ExperimentHistory)
async def read_history(request: Request, key: str) -> Response:
    """The interval over time, and the ledger of looks, decisions and admins' actions."""
    service = service_of(request)
    entries = await asyncio.to_thread(service.reader.history, await service.experiment(key))
    history = ExperimentHistory.of(entries)
    return Response(history.model_dump_json(), media_type="application/json")
