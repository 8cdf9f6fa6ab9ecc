"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from peekproof.api.openapi import content
from peekproof.errors import Fault, PeekproofError, faults_of
from peekproof.service import metrics
from peekproof.store.database import OUTAGES

MEDIA_TYPE = "application/problem+json"
EXPECTED = (PeekproofError, RequestValidationError, HTTPException, ClientDisconnect, *OUTAGES)

Responder = Callable[[Request, Exception], Awaitable[Response]]

logger = logging.getLogger("peekproof")

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(msgspec.Struct):
    """An RFC 9457 problem document. `errors` lists each fault with its place."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault]


_PROBLEM = content(Problem, MEDIA_TYPE)
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused; `detail` says why.", "content": _PROBLEM},
    503: {"description": "Try again shortly.", "content": _PROBLEM},
}


def problem(
    status: int,
    detail: str,
    faults: Sequence[Fault] = (),
    headers: Mapping[str, str] | None = None,
    **members: Any,
) -> Response:
    metrics.errors.labels(status).inc()
    title = HTTPStatus(status).phrase
    document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    body = msgspec.json.encode(document | {"errors": faults} | members)
    return Response(body, status, headers or _HEADERS.get(status), MEDIA_TYPE)


async def respond(request: Request, error: Exception) -> Response:
    match error:
        case PeekproofError():
            if error.status == 503:
                logger.warning("A request was turned away", exc_info=error)
            return problem(error.status, error.detail, error.faults)
        case RequestValidationError():
            faults = faults_of(error.errors())
            first = f"{faults[0]['location']}: {faults[0]['detail']}"
            return problem(422, f"The request is not valid. {first}", faults)
        case HTTPException(status_code=404 | 405):
            detail = (
                f"No route takes {request.method} {request.scope['path']!r:.200}. The API's paths "
                "begin with /v1/ and have no slash at the end: /docs lists them and their methods."
            )
            return problem(error.status_code, detail, headers=error.headers)
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "The body was cut short.")
        case _ if isinstance(error, OUTAGES):
            logger.error("The database is unavailable", exc_info=error)
            return problem(503, "The database is unavailable or full: send the request again.")
    return problem(500, "The service failed; its log has the cause. It is safe to try again.")


def install(app: FastAPI, handler: Responder = respond) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, handler)
