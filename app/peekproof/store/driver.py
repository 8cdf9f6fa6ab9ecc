"""The busiest statements go straight to the driver: SQLAlchemy would double their cost."""

import time
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.errors import FeatureNotSupported, InvalidSqlStatementName, error_from_result
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

_MOST_PREPARED = 200
# Beside the work of a statement with more than this in its parameters, planning costs nothing.
_MOST_BYTES_PREPARED = 16_384
# A plan that suited a small table would ruin it once it has grown.
_SECONDS_A_PLAN = 1.0
_TEXT, _BINARY = pq.Format.TEXT, pq.Format.BINARY
_FAILED, _BROKEN = pq.ExecStatus.FATAL_ERROR, pq.ConnStatus.BAD
_TYPES = {
    kind: psycopg.postgres.types[name].oid for kind, name in ((int, "int8"), (bytes, "bytea"))
}


def run(connection: Connection, statement: str, parameters: tuple[Any, ...] = ()) -> list[Any]:
    """Takes `?` for each parameter, and gives any rows. It fails as SQLAlchemy would.

    A parameter is bytes, text or a whole number. On PostgreSQL, a statement that has none and is
    no query may be several, joined by semicolons.
    """
    dialect, pooled = connection.dialect, connection.connection
    own = pooled.driver_connection
    assert own
    try:
        if dialect.name == "sqlite":
            rows: list[Any] = own.execute(statement, parameters).fetchall()
        else:
            if _Session not in (kept := pooled.info):
                kept[_Session] = _Session(own)
            rows = kept[_Session].run(statement, parameters)
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, own, None):
            connection.invalidate(error)
            connection.engine.dispose()  # The pool's other connections have gone too.
        base = dialect.loaded_dbapi.Error
        raise DBAPIError.instance(
            statement, None, error, base, connection_invalidated=lost, dialect=dialect
        ) from error
    return rows


class _Session:
    """A connection to PostgreSQL, through libpq's blocking calls.

    Each gives up the GIL once, where a cursor would have to win it back several times. Parsing and
    planning are most of a small statement's cost, so those are prepared.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._libpq, self._loader = connection.pgconn, Transformer(connection)
        self._prepared: dict[tuple[str, tuple[int, ...]], bytes] = {}
        self._planned_at = time.monotonic()
        # A pooler makes up the process id of its greeting, and may change the session at any time.
        process = self._rows(self._libpq.exec_(b"SELECT pg_backend_pid()"))[0][0]
        self._room = _MOST_PREPARED if process == self._libpq.backend_pid else 0

    def run(self, statement: str, parameters: tuple[Any, ...]) -> list[Any]:
        libpq = self._libpq
        if not (parameters or statement.startswith("SELECT")):
            return self._rows(libpq.exec_(statement.encode()))
        types = tuple([_TYPES.get(type(each), 0) for each in parameters])
        formats = [_BINARY if type(each) is bytes else _TEXT for each in parameters]
        values = [each if type(each) is bytes else str(each).encode() for each in parameters]
        if sum(map(len, values)) <= _MOST_BYTES_PREPARED and (name := self._name(statement, types)):
            try:
                return self._rows(libpq.exec_prepared(name, values, formats, _BINARY))
            except (FeatureNotSupported, InvalidSqlStatementName) as error:
                # A column's type has changed, or the statement is gone: only a new session helps.
                libpq.finish()
                raise psycopg.OperationalError(str(error)) from error
        return self._rows(libpq.exec_params(_numbered(statement), values, types, formats, _BINARY))

    def _name(self, statement: str, types: tuple[int, ...]) -> bytes | None:
        """Prepares it, if there is room."""
        name = self._prepared.get((statement, types))
        if name is None and len(self._prepared) < self._room:
            name = b"peekproof_%d" % len(self._prepared)
            self._rows(self._libpq.prepare(name, _numbered(statement), types))
            self._prepared[statement, types] = name
        if name and (now := time.monotonic()) > self._planned_at + _SECONDS_A_PLAN:
            self._rows(self._libpq.exec_(b"DISCARD PLANS"))
            self._planned_at = now
        return name

    def _rows(self, result: pq.abc.PGresult) -> list[Any]:
        if result.status == _FAILED:
            error = error_from_result(result)
            if self._libpq.status == _BROKEN or not error.sqlstate:
                raise psycopg.OperationalError(str(error))
            raise error
        if not result.ntuples:
            if result.command_status == b"ROLLBACK":
                # That is how PostgreSQL answers the COMMIT of a transaction that has failed.
                raise psycopg.InternalError("A statement had failed, so nothing was committed.")
            return []
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        self._loader.set_pgresult(None)
        return rows


@lru_cache(maxsize=256)
def _numbered(statement: str) -> bytes:
    first, *rest = statement.split("?")
    return "".join([first, *(f"${at}{part}" for at, part in enumerate(rest, 1))]).encode()
