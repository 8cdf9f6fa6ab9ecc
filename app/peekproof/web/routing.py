"""What every page shares: its security headers, and refusals shown as pages."""

from hashlib import sha256
from urllib.parse import parse_qsl, urlencode

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import URL

from peekproof.api import problems
from peekproof.api.bodies import KIB, MIB, Body
from peekproof.api.routing import Handler
from peekproof.errors import (
    InvalidInputError,
    NotFoundError,
    PeekproofError,
    TooLargeError,
    UnauthorizedError,
    faults_of,
)
from peekproof.web.forms import Form
from peekproof.web.rendering import render
from peekproof.web.visitors import local_path, page_behind, refuse_other_sites

_MOST_FIELDS = 2000
_MEANT = {
    "/experiments": "/",
    "/login": "/sign-in",
    "/signin": "/sign-in",
    "/catalog": "/catalogue",
}
_TITLES = {401: "Not signed in", 403: "Not allowed", 404: "Not found", 503: "Try again shortly"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PageRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def page(request: Request) -> Response:
            try:
                if request.method != "GET":
                    refuse_other_sites(request)
                response = await handle(request)
            except RequestValidationError as error:
                faults = faults_of(error.errors())
                response = _refusal(request, InvalidInputError("The request is not valid.", faults))
            except PeekproofError as error:
                response = _refusal(request, error)
            return _guarded(response)

        return page


async def read_form(request: Request, *, keyless: bool = False) -> Form:
    async with Body(request, 16 * KIB if keyless else MIB, keyless=keyless) as body:
        if body.count(b"&") >= _MOST_FIELDS:
            raise TooLargeError(f"A form may have {_MOST_FIELDS:,} fields at most.")
        return Form(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def tag_of(*shown: object) -> str:
    """An ETag that changes with what a live page shows."""
    return f'"{sha256(repr(shown).encode()).hexdigest()[:16]}"'


async def respond_to_anyone(request: Request, error: Exception) -> Response:
    """For what no page has caught: a browser that is outside the API gets a page, not JSON."""
    reply, path = await problems.respond(request, error), request.scope["path"]
    if not _is_browser(request) or path.startswith("/v1/"):
        return reply
    if reply.status_code in (404, 405):
        meant = _MEANT.get(path.rstrip("/"), path.rstrip("/"))
        if request.method == "GET" and meant != path:
            return RedirectResponse(local_path(str(URL(path=meant, query=request.url.query))), 303)
        return _guarded(_refusal(request, NotFoundError("There is no such page.")))
    refusal = PeekproofError(msgspec.json.decode(reply.body)["detail"])
    refusal.status = reply.status_code
    return _guarded(_refusal(request, refusal))


def _is_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _guarded(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _refusal(request: Request, error: PeekproofError) -> Response:
    if isinstance(error, UnauthorizedError) and _is_browser(request):
        return RedirectResponse(f"/sign-in?{urlencode({'next': page_behind(request)})}", 303)
    title = _TITLES.get(error.status, "That did not work")
    back = "/" if request.method == "GET" else page_behind(request)
    return render(request, "error.html", error.status, title=title, error=error, back=back)
