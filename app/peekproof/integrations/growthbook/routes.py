"""The two routes that GrowthBook's SDKs call. Their client key is an API key, in the path."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from peekproof.api.auth import Serves
from peekproof.api.routing import HotRoute, tagged_reply
from peekproof.errors import UnavailableError
from peekproof.integrations.growthbook.service import MOST_STREAMS, Broadcast


class _ClientKey(Serves):
    def secret_of(self, request: Request) -> str:
        return str(request.path_params["sdk_key"])


_can_fetch = _ClientKey("sdk")

router = APIRouter(tags=["Assignment"], route_class=HotRoute, dependencies=[Depends(_can_fetch)])


class _Stream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, request: Request, broadcast: Broadcast) -> None:
        # The second header keeps nginx from holding events back.
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(broadcast.events(lambda: _can_fetch(request)), headers=headers)
        self._broadcast = broadcast

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._broadcast.streams += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._broadcast.streams -= 1


@router.get(
    "/api/features/{sdk_key}",
    response_model=dict[str, object],
    responses={304: {"description": "Nothing has changed."}},
)
async def read_features(request: Request, sdk_key: str) -> Response:
    """Every experiment as a GrowthBook feature, from memory."""
    broadcast: Broadcast = request.app.state.broadcast
    payload = broadcast.payload
    headers = {"ETag": payload.tag, "Cache-Control": "no-cache"}
    if not broadcast.is_full:
        headers["x-sse-support"] = "enabled"
    return tagged_reply(request, payload.body, headers)


@router.get(
    "/sub/{sdk_key}",
    response_class=Response,
    responses={200: {"content": {_Stream.media_type: {}}}},
)
async def stream_features(request: Request, sdk_key: str) -> Response:
    """Server-sent `features` events: the payload now, and whenever it changes."""
    broadcast: Broadcast = request.app.state.broadcast
    if broadcast.is_full:
        raise UnavailableError(
            f"This process has {MOST_STREAMS} streams, its limit: add workers or replicas."
        )
    return _Stream(request, broadcast)
