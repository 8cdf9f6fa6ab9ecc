"""How commands reach a running service."""

import time
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from peekproof.errors import InvalidInputError, PeekproofError, UnauthorizedError, UnavailableError

if TYPE_CHECKING:
    import httpx

KeyArgument = Annotated[str, typer.Argument(help="The experiment's key.")]
Server = Annotated[
    str | None, typer.Option("--server", help="The service's URL; PEEKPROOF_URL by default.")
]

_PAUSES = (0.2, 0.5, 1, 2, 4, 8, 15, 30)
_START = "Start `peekproof serve`, or give its address with --server or PEEKPROOF_URL."
_TRUST = "If your own authority signed its certificate, set SSL_CERT_FILE to that authority's."


class Client:
    """Every request of the API is safe to repeat, so this one rides out restarts and overload."""

    def __init__(self, server: str | None = None, key: str | None = None) -> None:
        import httpx

        from peekproof.settings import Settings

        settings = Settings()
        key = key or settings.admin_key or settings.saved_key()
        if not key:
            raise UnauthorizedError(
                f"No API key: set PEEKPROOF_ADMIN_KEY, or run this beside {settings.key_file}."
            )
        address = server or settings.url
        self.url = address if "://" in address else f"http://{address}"
        try:
            self._http = httpx.Client(
                base_url=self.url, headers={"Authorization": f"Bearer {key}"}, timeout=120
            )
        except httpx.InvalidURL as error:
            raise InvalidInputError(f"{address!r} is not a server's URL: {error}.") from None
        self._reached = False

    def request(self, method: str, path: str, **options: Any) -> Any:
        """The reply's JSON. A refusal is raised, unless it is a receipt that counts rejections."""
        import httpx

        for pause in _PAUSES:
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError as error:
                cause = str(error).rstrip(".")
                advice = _TRUST if "CERTIFICATE_VERIFY_FAILED" in cause else _START
                failure = f"Cannot reach Peekproof at {self.url}: {cause}. {advice}"
                if not self._reached:
                    break
            else:
                self._reached = True
                if response.status_code not in (502, 503, 504):
                    return _content(response)
                failure = f"Peekproof at {self.url} stayed unavailable ({response.status_code})."
            time.sleep(pause)
        raise UnavailableError(failure)


def experiment_path(key: str) -> str:
    return f"/v1/experiments/{quote(key, safe='')}"


def _content(response: "httpx.Response") -> Any:
    if "json" not in response.headers.get("content-type", ""):
        raise PeekproofError(
            f"{response.url} answered {response.status_code}, and not as Peekproof does."
        )
    content = response.json()
    if response.is_error and "accepted" not in content:
        raise PeekproofError(
            content.get("detail", response.reason_phrase), content.get("errors", ())
        )
    return content
