"""Who is asking for a page, and whether a form was really sent from one of ours."""

from urllib.parse import urlsplit

from fastapi import Request, Response

from peekproof.access.sessions import LIFETIMES
from peekproof.api.auth import Requires, bearer_secret, service_of
from peekproof.errors import ForbiddenError
from peekproof.timing import SECOND


class Admits(Requires):
    """Like the API's guards, but a session's cookie may stand in for the key."""

    async def __call__(self, request: Request) -> None:
        service, token = service_of(request), session_token(request)
        # A proxy in front may add a Basic header of its own.
        if token and not request.headers.get("authorization", "").lower().startswith("bearer"):
            request.state.role = await service.sessions.role_of(token)
        else:
            request.state.role = await service.access.role_of(bearer_secret(request))
        self.check(request.state.role)


readers = Admits("read")
editors = Admits("editor")
admins = Admits("admin")


def refuse_other_sites(request: Request) -> None:
    """SameSite alone would trust a neighbouring port or subdomain, so the origin is checked too.

    Browsers send Sec-Fetch-Site over HTTPS and to loopback, and Origin with every POST.
    """
    headers = request.headers
    if "sec-fetch-site" in headers:
        own = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        own = "origin" not in headers or headers["origin"].partition("://")[2] == _host(request)
    if not own:
        raise ForbiddenError("That form was sent from another site, so nothing was done.")


def origin_of(request: Request) -> str:
    """The service's address as the browser knows it."""
    return f"{'https' if _is_secure(request) else 'http'}://{_host(request)}"


def is_local(request: Request) -> bool:
    """Whether the browser seems to be on the service's own machine."""
    name = _host(request).rsplit(":", 1)[0]
    return name in ("localhost", "127.0.0.1", "[::1]") and not _is_secure(request)


def local_path(target: str) -> str:
    """`target` if it is a path on this site, and otherwise the front page."""
    plain = target.isprintable() and "\\" not in target
    return target if plain and target.startswith("/") and not target.startswith("//") else "/"


def page_behind(request: Request) -> str:
    """The page that was asked for or, for a form, the one that it was sent from."""
    asked = str(request.url) if request.method == "GET" else request.headers.get("referer", "")
    try:
        parts = urlsplit(asked)
    except ValueError:
        return "/"
    return local_path(parts.path + f"?{parts.query}" * bool(parts.query))


def session_token(request: Request) -> str | None:
    return request.cookies.get(_cookie_name(request))


def set_session(request: Request, response: Response, token: str | None) -> None:
    response.set_cookie(
        _cookie_name(request),
        token or "",
        # It outlives its session, so that the sign-in page can say that one has ended.
        max_age=2 * LIFETIMES["session"] // SECOND if token else 0,
        httponly=True,
        samesite="lax",
        secure=_is_secure(request),
    )


def _cookie_name(request: Request) -> str:
    # Ports share their cookies, and a demo must not sign its user out of the real service.
    port = _host(request).rpartition(":")[2]
    return f"peekproof_{port}" if port.isascii() and port.isdigit() else "peekproof"


def _host(request: Request) -> str:
    """A proxy that puts a replica's own address in `Host` passes the browser's on separately."""
    forwarded = request.headers.get("x-forwarded-host", "").partition(",")[0].strip()
    return forwarded or request.headers.get("host", "localhost")


def _is_secure(request: Request) -> bool:
    claims = (request.headers.get(name, "") for name in ("x-forwarded-proto", "origin"))
    return (
        request.scope["scheme"] == "https"
        or any(claim.startswith("https") for claim in claims)
        or service_of(request).settings.url.rstrip("/") == f"https://{_host(request)}"
    )
