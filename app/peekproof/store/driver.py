"""The busiest statements go straight to the driver: SQLAlchemy would double their cost."""

from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError


def run(connection: Connection, statement: str, parameters: tuple[Any, ...] = ()) -> list[Any]:
    """Takes `?` for each parameter, and gives any rows. It fails as SQLAlchemy would."""
    dialect, own = connection.dialect, connection.connection.driver_connection
    assert own
    try:
        if dialect.name == "sqlite":
            rows: list[Any] = own.execute(statement, parameters).fetchall()
        else:
            cursor = own.execute(statement.replace("?", "%s"), parameters)
            rows = cursor.fetchall() if cursor.pgresult.nfields else []
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, own, None):
            connection.invalidate(error)
            connection.engine.dispose()  # The pool's other connections have gone too.
        base = dialect.loaded_dbapi.Error
        raise DBAPIError.instance(
            statement, None, error, base, connection_invalidated=lost, dialect=dialect
        ) from error
    return rows
