"""`peekproof serve`."""

import errno
import logging.config
import os
import signal
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from peekproof.errors import UnavailableError

if TYPE_CHECKING:
    from peekproof.settings import Settings
    from peekproof.store.database import Database


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes to serve with.")] = 1,
) -> None:
    """Migrate the database and serve the API and the dashboard."""
    import uvicorn

    from peekproof.access.service import check_strength
    from peekproof.api.protocol import BoundedProtocol
    from peekproof.service import deadline, logs
    from peekproof.settings import Settings
    from peekproof.store.database import Database

    settings = Settings()
    if settings.admin_key:
        check_strength(settings.admin_key, "PEEKPROOF_ADMIN_KEY")
    _check_address(host, port)
    logging.config.dictConfig(logs.configuration(settings.log_level))  # For an upgrade's progress.
    database = Database(settings.database_url)
    database.migrate()
    name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    origin = f"http://{name}:{port}"
    _greet(database, settings, origin)
    database.close()
    if "url" not in settings.model_fields_set:
        os.environ["PEEKPROOF_URL"] = origin  # For the links in webhooks.
    # uvicorn finishes its requests and then raises the signal again: that is a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _shared_metrics(workers):
        uvicorn.run(
            "peekproof.web.site:create_site",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=logs.configuration(settings.log_level),
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=BoundedProtocol,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=deadline.SECONDS_FOR_REQUESTS,
            timeout_worker_healthcheck=30,
        )


def _check_address(host: str, port: int) -> None:
    """Refuses before a database and a key are made for a service that cannot start."""
    try:
        found = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)
        # A name may have only an IPv6 address. IPv4 sorts first, as a container may lack IPv6.
        socket.create_server((host, port), family=min(entry[0] for entry in found)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = "it is in use. If Peekproof is not already running there, choose another --port"
        else:
            cause = f"{error.strerror}. Check --host and --port"
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {cause}.") from None


def _greet(database: "Database", settings: "Settings", origin: str) -> None:
    """Says which database this is, and how to get in."""
    from peekproof.access.service import is_known, make_first_key
    from peekproof.access.sessions import make_link

    if database.is_sqlite:
        file = Path(database.url.database or "").resolve()
        print(f"Database: {file}")
        if os.name == "posix" and file.stat().st_mode & stat.S_IROTH:
            print(f"Other users can read its webhook secrets: chmod 600 {quote(str(file))}*")
    if secret := make_first_key(database, settings):
        print(f"Admin key (saved in {settings.key_file}): {secret}")
    elif not settings.admin_key and not is_known(database, settings.saved_key()):
        print(
            f"{settings.key_file} holds no key of this database. If yours is lost, start again "
            "with PEEKPROOF_ADMIN_KEY set to a new secret."
        )
    elif sys.stdout.isatty():
        # Only a person gets a fresh link: a restart must not put one in a collected log.
        secret = settings.admin_key or settings.saved_key()
    if secret:
        path = make_link(database, secret, "")
        print(f"Dashboard (this link signs you in, once): {origin}{path}")
        if "url" in settings.model_fields_set and (public := settings.url.rstrip("/")) != origin:
            print(f"Or the same at PEEKPROOF_URL: {public}{path}")
    else:
        print(f"Dashboard: {origin}")
    sys.stdout.flush()


@contextmanager
def _shared_metrics(workers: int) -> Iterator[None]:
    """Gives several workers a folder in which to add up their metrics."""
    if workers == 1:
        yield
        return
    with TemporaryDirectory(prefix="peekproof-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield
