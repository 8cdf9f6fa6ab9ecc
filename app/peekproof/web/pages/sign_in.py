"""Signing in and out."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from peekproof.api.auth import service_of
from peekproof.api.routing import TheService
from peekproof.errors import ForbiddenError, UnauthorizedError, UnavailableError
from peekproof.store.database import OUTAGES
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, read_form
from peekproof.web.visitors import local_path, readers, session_token, set_session

router = APIRouter(route_class=PageRoute)


@router.get("/sign-in")
async def show_sign_in(
    request: Request,
    service: TheService,
    link: str = "",
    target: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    refusal = None
    if link:
        try:
            return await _enter(request, await service.sessions.redeem(link), target)
        except UnauthorizedError as error:
            refusal = error
    try:
        await readers(request)
    except (UnauthorizedError, ForbiddenError):
        status, ended = 401 if link else 200, bool(session_token(request))
        return render(request, "sign_in.html", status, error=refusal, next=target, ended=ended)
    return RedirectResponse(local_path(target), 303)


@router.post("/sign-in")
async def sign_in(request: Request, service: TheService) -> Response:
    form = await read_form(request, keyless=True)
    secret, target = form.get("key", "").strip(), form.get("next", "/")
    try:
        readers.check(await service.access.role_of(secret))
        return await _enter(request, await service.sessions.open(secret), target)
    except (UnauthorizedError, ForbiddenError) as error:
        return render(request, "sign_in.html", error.status, error=error, next=target)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    return await _enter(request, None, "/sign-in")


async def _enter(request: Request, token: str | None, target: str) -> Response:
    """Ends the browser's earlier session. With the database away, it can only take its cookie."""
    if earlier := session_token(request):
        with suppress(UnavailableError, *OUTAGES):
            await service_of(request).sessions.close(earlier)
    response = RedirectResponse(local_path(target), 303)
    set_session(request, response, token)
    return response
