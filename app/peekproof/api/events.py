"""Sending events."""

from fastapi import APIRouter, Depends, Request, Response
from pydantic import TypeAdapter, ValidationError

from peekproof.api.auth import can_ingest, service_of
from peekproof.api.bodies import Body
from peekproof.api.openapi import json_request, json_response
from peekproof.api.receipts import receipt_reply
from peekproof.api.routing import HotRoute
from peekproof.errors import InvalidInputError, faults_of
from peekproof.files.columns import Columns
from peekproof.files.json_events import MAX_CONTAINERS, MAX_FIELDS
from peekproof.service.fan_out import SharedReceipt, broadcast
from peekproof.units.event import Event
from peekproof.units.receipts import Receipt

router = APIRouter(
    prefix="/v1",
    tags=["Events"],
    route_class=HotRoute,
    dependencies=[Depends(can_ingest)],
    responses=json_response(Receipt),
)

_COLUMNS = TypeAdapter(Columns)
_CSV_OPTIONS = _COLUMNS.json_schema()["properties"]
_NDJSON = "application/x-ndjson"
_EXPOSURE = {"unit": "u1", "variant": "green", "values": {"purchase": 1}}
_ORDER = {"unit": "u1", "values": {"revenue": 12.5}, "id": "o-9", "time": "2027-01-01T10:00:00Z"}


@router.post(
    "/experiments/{key}/events",
    openapi_extra=json_request(Event | list[Event], [_EXPOSURE], _NDJSON, "text/csv")
    | {
        "parameters": [
            {"name": name, "in": "query", "description": "For CSV only.", "schema": schema}
            for name, schema in _CSV_OPTIONS.items()
        ],
    },
)
async def send_events(request: Request, key: str) -> Response:
    """Send one event, an array, NDJSON or CSV, gzipped or not. Sending again is always safe.

    The reply comes after the commit. If some events are invalid it is 422 and carries the counts
    too: the good events are kept. A CSV file is checked whole before any of it is stored.
    """
    service = service_of(request)
    experiment = await service.experiment(key)
    async with Body(request) as body:
        if _is_csv(request, body):
            return receipt_reply(
                await service.ingestion.send_csv(experiment, body, _columns(request))
            )
        return receipt_reply(await service.ingestion.send_json(experiment, body))


@router.post(
    "/events",
    responses=json_response(SharedReceipt),
    openapi_extra=json_request(Event | list[Event], _ORDER, _NDJSON),
)
async def send_values(request: Request) -> Response:
    """Give values with no variant to every experiment that reads them."""
    service = service_of(request)
    async with Body(request, max_values=MAX_FIELDS + MAX_CONTAINERS) as body:
        subscriptions, unreadable = await service.subscriptions(), service.reader.unreadable
        return receipt_reply(await broadcast(service.ingestion, subscriptions, unreadable, body))


def _is_csv(request: Request, body: bytes) -> bool:
    """Goes by the content where the header does not say: curl sends a form's type by default."""
    declared = request.headers.get("content-type", "")
    if "json" in declared or "csv" in declared:
        return "csv" in declared
    return body[:1000].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in b"[{"


def _columns(request: Request) -> Columns:
    if unknown := request.query_params.keys() - _CSV_OPTIONS.keys():
        raise InvalidInputError(
            f"Unknown option {min(unknown)!r:.50}: use {', '.join(_CSV_OPTIONS)}."
        )
    where = request.query_params.getlist("where") or None
    try:
        return _COLUMNS.validate_python(dict(request.query_params) | {"where": where})
    except ValidationError as error:
        raise InvalidInputError("The query is not valid.", faults_of(error.errors())) from None
