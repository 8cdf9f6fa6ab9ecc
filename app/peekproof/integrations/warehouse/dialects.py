"""Where engines differ on what a column means. A value that cannot be read becomes NULL."""

from datetime import datetime
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

_WORDS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("false", "f", "no", "n"), "0"
)
_DATE = "____-__-__"
_PLAIN_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"


class Dialect:
    """Standard SQL, in which a cast that cannot be made is an error."""

    utc = "+00:00"
    connect_args: ClassVar[dict[str, str]] = {}

    def name(self, column: Any) -> Any:
        return sa.cast(column, sa.String)

    def identity(self, column: Any) -> Any:
        """What is equal only for the very same id."""
        return column

    def number(self, column: Any) -> Any:
        return sa.cast(column, sa.Double)

    def zero_or_one(self, column: Any) -> Any:
        # Text is the one type that most engines can cast both a boolean and a number to.
        text = sa.cast(column, sa.String)
        return self.number(sa.case(_WORDS, value=sa.func.lower(text), else_=text))

    def number_or_truth(self, column: Any) -> Any:
        return self.zero_or_one(column)

    def before(self, column: Any, time: datetime) -> Any:
        """Whether a time, in UTC if it has no zone, or the whole of a date, is before `time`."""
        # A quoted literal takes the column's type. Text is compared as text, so the year must lead.
        text, moment = self.name(column), f"'{time:%Y-%m-%d %H:%M:%S}{self.utc}'"
        return sa.case(
            (text.like(_DATE), text < f"{time:%Y-%m-%d}"),
            (text.like(_DATE + "%"), column < sa.literal_column(moment)),
        )

    def ending(self, sql: str) -> str:
        return ""


class _Sqlite(Dialect):
    """It casts any text to a number, and a column may be declared to ignore case."""

    def name(self, column: Any) -> Any:
        return super().name(column).collate("BINARY")

    def identity(self, column: Any) -> Any:
        return self.name(column)

    def number(self, column: Any) -> Any:
        # To be compared with a number, text is converted only if all of it is one.
        return sa.case((sa.cast(column, sa.Numeric) == column, super().number(column)))

    def before(self, column: Any, time: datetime) -> Any:
        # A bare number would be read as a Julian day.
        day = sa.func.julianday(column) + sa.case((sa.func.length(column) == 10, 1), else_=0)
        return sa.case((column.like(_DATE + "%"), day < sa.func.julianday(time.isoformat())))


class _Mysql(Dialect):
    """It casts any text to a number, and ignores case and accents by default."""

    def name(self, column: Any) -> Any:
        return sa.cast(column, mysql.CHAR(charset="utf8mb4")).collate("utf8mb4_bin")

    def identity(self, column: Any) -> Any:
        return sa.cast(column, sa.BINARY)

    def number(self, column: Any) -> Any:
        # An ENUM would be cast to its position. COALESCE makes it text, and leaves numbers alone.
        number = super().number(sa.func.coalesce(column, sa.null()))
        return sa.case((self.name(column).regexp_match(_PLAIN_NUMBER), number))

    def zero_or_one(self, column: Any) -> Any:
        bits = {"00": 0, "01": 1}  # A BIT(1) is cast to a byte, not to a digit.
        byte = sa.func.hex(sa.cast(column, sa.BINARY))
        return sa.case(bits, value=byte, else_=super().zero_or_one(column))


class _Redshift(Dialect):
    def zero_or_one(self, column: Any) -> Any:
        # A boolean cannot be cast to text, but a quoted literal takes the column's type.
        cases = [(column == sa.literal_column(f"'{digit}'"), digit) for digit in (0, 1)]
        return self.number(sa.case(*cases))

    def number_or_truth(self, column: Any) -> Any:
        return self.number(column)


class _Trino(Dialect):
    """It never compares text with a time, and reads a time with no zone in the session's."""

    connect_args: ClassVar = {"timezone": "UTC"}

    def before(self, column: Any, time: datetime) -> Any:
        day, moment = (
            sa.literal_column(f"TIMESTAMP '{time:%Y-%m-%d} {clock} UTC'", sa.DateTime)
            for clock in ("00:00:00", f"{time:%H:%M:%S}")
        )
        return column < sa.case((sa.func.typeof(column) == "date", day), else_=moment)


class _ClickHouse(Dialect):
    utc = ""

    def ending(self, sql: str) -> str:
        # By default an outer join gives 0 for a missing row, which COUNT counts. The setting is
        # sent only where it matters, as a read-only user may change none.
        return "SETTINGS join_use_nulls = 1" if "join" in sql.lower() else ""


def dialect_of(name: str) -> Dialect:
    """By SQLAlchemy's name for it."""
    match name:
        case "sqlite":
            return _Sqlite()
        case "mysql" | "mariadb":
            return _Mysql()
        case "redshift":
            return _Redshift()
        case "trino":
            return _Trino()
        case "clickhouse" | "clickhousedb" | "chdb":
            return _ClickHouse()
    return Dialect()
