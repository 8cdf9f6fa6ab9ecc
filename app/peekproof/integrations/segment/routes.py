"""Segment's tracking API."""

from base64 import b64decode
from http import HTTPStatus

import msgspec
from fastapi import APIRouter, Depends, Request, Response

from peekproof.api.auth import Requires, bearer_secret, can_ingest, service_of
from peekproof.api.bodies import MIB, Body
from peekproof.api.openapi import json_request, json_response
from peekproof.api.problems import problem
from peekproof.api.routing import HotRoute, json_reply
from peekproof.errors import PeekproofError, UnauthorizedError
from peekproof.integrations.segment.messages import Message, Messages, write_key_in
from peekproof.integrations.segment.service import track
from peekproof.service.fan_out import SharedReceipt

_MAX_BODY = 8 * MIB
_MAX_VALUES = 1_000_000
# Where other releases and languages send their batches.
_OTHER_PATHS = ("/v1/batch/", "/v1/import", "/v1/import/", "/v1/b", "/b")
_EXAMPLE = {
    "userId": "u1",
    "event": "Experiment Viewed",
    "properties": {"experiment_id": "checkout", "variation_name": "green"},
}


class _SegmentRoute(HotRoute):
    def refusal(self, request: Request, error: PeekproofError) -> Response:
        """Without `code` and `message`, Python's library takes a refusal for a network fault."""
        code = HTTPStatus(error.status).phrase.lower().replace(" ", "_")
        return problem(error.status, error.detail, error.faults, code=code, message=error.detail)


class _WriteKey(Requires):
    async def __call__(self, request: Request) -> None:
        """With no such header, the key is in the body, and `_take` checks it."""
        if "authorization" in request.headers:
            self.check(await service_of(request).access.role_of(_secret(request)))


def _secret(request: Request) -> str:
    """Libraries send the write key as Basic auth's user name, with no password."""
    scheme, _, credentials = request.headers["authorization"].partition(" ")
    if scheme.lower() != "basic":
        return bearer_secret(request)
    try:
        return b64decode(credentials).decode().removesuffix(":")
    except ValueError:
        raise UnauthorizedError("The Basic credentials are not valid base64.") from None


router = APIRouter(
    tags=["Segment"],
    route_class=_SegmentRoute,
    dependencies=[Depends(_WriteKey("ingest"))],
    responses=json_response(SharedReceipt),
)


@router.post("/v1/batch", openapi_extra=json_request(Messages, {"batch": [_EXAMPLE]}))
async def segment_batch(request: Request) -> Response:
    """Take a batch from a Segment library, whose write key is an API key.

    Libraries drop a batch that is refused, so invalid messages get 200 too. They are listed in
    `errors`, and in the `rejected_events` check of each experiment that would have read them.
    """
    return await _take(request)


@router.post("/v1/track", openapi_extra=json_request(Message, _EXAMPLE))
async def segment_track(request: Request) -> Response:
    """Take one track call."""
    return await _take(request)


for _path in _OTHER_PATHS:
    router.add_api_route(_path, segment_batch, methods=["POST"], include_in_schema=False)


async def _take(request: Request) -> Response:
    service, keyless = service_of(request), "authorization" not in request.headers
    # Libraries keep a batch under 500 KB.
    limit = MIB if keyless else _MAX_BODY
    async with Body(request, limit, max_values=_MAX_VALUES, keyless=keyless) as body:
        if keyless:
            secret = await service.ingestion.prepare(len(body), lambda: write_key_in(body))
            if not secret:
                raise UnauthorizedError(
                    "Send an API key as the body's `writeKey`, or in the header `Authorization`."
                )
            can_ingest.check(await service.access.role_of(secret))
        receipt = await track(service, body)
    reply = {"success": True, **msgspec.structs.asdict(receipt)}
    return json_reply(reply)
