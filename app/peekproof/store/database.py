"""Connections, durable transactions and migrations."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

from peekproof.errors import InvalidInputError, UnavailableError
from peekproof.store import driver, holds
from peekproof.store.turns import MENDED_IN, Turns

# What a database that is down, full or busy raises: the request is fine, and may be sent again.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)

EventKind = Literal["own", "shared"]

_SETUP_LOCK = 0x7065656B
_OUTCOMES_LOCK = _SETUP_LOCK + 1
_EVENT_LOCKS = {"own": "pg_advisory_xact_lock_shared", "shared": "pg_advisory_xact_lock"}
_PACKAGE = Path(__file__).parents[1]
_SECONDS_A_ROW = 0.001
_SECONDS_TO_MIGRATE = 600
_SQLITE_WAIT_SECONDS = 30
_SEVERAL_HOSTS = re.compile(r"postgres[\w+]*://(?:[^/]*@)?([^/?@]*,[^/?@]*)(?=[/?]|$)")

# A server that vanishes without closing its connections is noticed within half a minute.
_LIBPQ_DEFAULTS = {
    "application_name": "peekproof",
    # Without it, a cluster made with --locale=C gives bytes for text.
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class Database:
    def __init__(self, url: str, stall_seconds: float = 15) -> None:
        self.url = _normalised(url)
        self._stall_seconds = stall_seconds
        self.lock_seconds = 2 * stall_seconds
        """Long enough to see a frozen replica evicted."""
        self._reads = _engine(self.url)
        self._writes = _engine(self.url)
        self._turns = None
        if self.is_sqlite and sqlite3.sqlite_version_info < MENDED_IN:
            self._turns = Turns(Path(self.url.database or "").resolve(), _SQLITE_WAIT_SECONDS)

    @property
    def is_sqlite(self) -> bool:
        return self.url.drivername == "sqlite"

    def read(self) -> Connection:
        """Each statement sees every commit made before it."""
        return self._reads.connect()

    @contextmanager
    def write(
        self, rows: int = 0, seconds: float = 0, events: EventKind | None = None
    ) -> Iterator[Connection]:
        """A transaction. It may hold its locks for longer when given more `rows` or `seconds`.

        One with "shared" `events` runs alone among those with any, or an outcome and its person's
        exposure could each be stored without seeing the other.
        """
        opening = self._opening(self._stall_seconds + seconds + rows * _SECONDS_A_ROW, events)
        turn = self._turns.take() if self._turns else nullcontext()
        with turn, self._writes.connect() as connection:
            try:
                _begin(connection, opening)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                # The connection died in the pool. Nothing has been done yet, so take a new one.
                connection.rollback()
                _begin(connection, opening)
            try:
                yield connection
                if not self.is_sqlite:
                    driver.run(connection, "COMMIT")
                connection.commit()
            finally:
                connection.rollback()  # A commit that fails may leave the transaction open.

    def migrate(self) -> None:
        if self.is_sqlite:
            _keep_private(Path(self.url.database or "").resolve())
        config = Config()
        # A wheel holds the migrations inside the package; a checkout, beside it.
        packaged = _PACKAGE / "_migrations"
        folder = packaged if packaged.is_dir() else _PACKAGE.parents[1] / "migrations"
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        try:
            with self.write(seconds=_SECONDS_TO_MIGRATE) as connection:
                lock_for_setup(connection)
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except exc.DBAPIError as error:
            name = self.url.set(query={})  # The query may hold a password.
            raise UnavailableError(f"Cannot use the database {name}: {error.orig}") from None
        except CommandError as error:
            raise InvalidInputError(
                f"The database belongs to a newer release, so upgrade Peekproof. {error}"
            ) from None

    def close(self) -> None:
        self._reads.dispose()
        self._writes.dispose()
        if self._turns:
            self._turns.close()

    def _opening(self, seconds: float, events: EventKind | None) -> str:
        if self.is_sqlite:
            # Taking the write lock first means that a transaction never fails on upgrading to it.
            return "BEGIN IMMEDIATE"
        # PostgreSQL evicts a frozen replica, and those behind it wait long enough to see that.
        # The settings are local because PgBouncer shares sessions, and cost no round trip here.
        limit = round(seconds * 1000)
        opening = (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL idle_in_transaction_session_timeout = {limit};"
            f"SET LOCAL lock_timeout = {2 * limit}"
        )
        if events:
            opening += f";SELECT {_EVENT_LOCKS[events]}({_OUTCOMES_LOCK})"
        if brief := holds.lock_seconds.get():
            opening += f";SET LOCAL lock_timeout = {min(round(brief * 1000), 2 * limit)}"
        return opening


def _begin(connection: Connection, opening: str) -> None:
    connection.begin()
    driver.run(connection, opening)


def lock_for_setup(connection: Connection) -> None:
    """Makes replicas that start together take turns. SQLite's write lock already does."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))


def parse_url(text: str) -> URL | None:
    """An SQLAlchemy URL. One for PostgreSQL may also be written as libpq reads it."""
    hosts = {}
    try:
        if several := _SEVERAL_HOSTS.match(text):
            found = conninfo_to_dict(f"postgresql://{several[1]}")
            hosts = {name: str(value) for name, value in found.items()}
            text = text[: several.start(1)] + text[several.end(1) :]
        url = make_url(text)
    except (exc.ArgumentError, ValueError, ProgrammingError):
        return None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg", query={**_LIBPQ_DEFAULTS, **url.query})
    return url.update_query_dict(hosts)


def _normalised(text: str) -> URL:
    url = parse_url(text) or URL.create("unreadable")
    backend = url.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        # Of several hosts, only the primary will do.
        primary = {"target_session_attrs": "read-write"} if "," in url.query.get("host", "") else {}
        query = {**_LIBPQ_DEFAULTS, **primary, **url.query}
        return url.set(drivername="postgresql+psycopg", query=query)
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        if sqlite3.sqlite_version_info < (3, 35):
            raise InvalidInputError(
                "Peekproof needs SQLite 3.35 or later, and this Python has "
                f"{sqlite3.sqlite_version}. Install a newer Python, or use PostgreSQL."
            )
        return url.set(drivername="sqlite")
    raise InvalidInputError(
        "PEEKPROOF_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    )


def _engine(url: URL) -> Engine:
    """Neither driver opens transactions by itself: `Database.write` does."""
    if url.drivername == "sqlite":
        options: dict[str, Any] = {"isolation_level": None, "timeout": _SQLITE_WAIT_SECONDS}
    else:
        # PgBouncer in transaction mode cannot be relied on to keep prepared statements.
        options = {"autocommit": True, "prepare_threshold": None}
    engine = create_engine(url, connect_args=options, hide_parameters=True, pool_timeout=10)
    if url.drivername == "sqlite":
        event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: Any, _record: object) -> None:
    deadline = time.monotonic() + _SQLITE_WAIT_SECONDS
    while True:
        try:
            connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST;"
                # On macOS, only fullfsync reaches the disk.
                "PRAGMA journal_size_limit=16777216; PRAGMA fullfsync=ON"
            )
            return
        except sqlite3.OperationalError as error:
            # Switching a new file to WAL does not wait for another process that is doing the same.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _keep_private(file: Path) -> None:
    """It holds webhooks' secrets. SQLite gives new side files the same permissions."""
    with suppress(OSError):
        file.touch(0o600, exist_ok=False)
    for each in (file, Path(f"{file}-wal"), Path(f"{file}-shm")):
        with suppress(OSError):
            if each.is_file():
                each.chmod(each.stat().st_mode & 0o770)
