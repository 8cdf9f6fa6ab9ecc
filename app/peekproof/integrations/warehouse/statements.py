"""Totals from a one-row-a-unit query, computed inside the user's own database.

The only aggregates are COUNT, SUM, MIN and MAX: engines disagree on the names of variance and
skewness, on their denominators, and on whether they have them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import reduce
from operator import mul
from typing import Any

import sqlalchemy as sa

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.summable import products, summed_values
from peekproof.errors import InvalidInputError, UnavailableError
from peekproof.integrations.warehouse.columns import values_of
from peekproof.integrations.warehouse.dialects import dialect_of
from peekproof.integrations.warehouse.groups import Group, label_of
from peekproof.store.database import parse_url

_UNTIMED = -1
_CLOSING_SEMICOLON = re.compile(r";\s*(--[^\n]*(\n\s*|\Z))*\Z")

# A variant and a stratum. Stratum 0 is all its units, and each registered level has a number from
# 1 on. Those with no registered level of the first segment are -1, of the second -2, and so on.
Place = tuple[str, int]


class Query:
    """The user's query."""

    def __init__(self, connection: sa.Connection, sql: str) -> None:
        self._connection = connection
        self.dialect = dialect_of(connection.dialect.name)
        self._ending = self.dialect.ending(sql)
        # A colon would start a parameter, and a closing comment would swallow the bracket.
        text = sa.text(_CLOSING_SEMICOLON.sub("", sql).replace(":", r"\:") + "\n")
        probe = sa.select(sa.text("*")).select_from(text.columns().subquery("q")).where(sa.false())
        self.columns = list(connection.execute(probe).keys())
        self._rows = text.columns(*map(sa.column, self.columns)).subquery("q")

    def find(self, name: str) -> Any:
        """Its column, or None. Some engines change the case of names."""
        alike = [column for column in self.columns if column.lower() == name.lower()]
        return self._rows.c[name if name in alike else alike[0]] if alike else None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def answer(self, query: sa.Select[*tuple[Any, ...]]) -> Sequence[sa.RowMapping]:
        return self._connection.execute(query.suffix_with(self._ending)).mappings().all()


@contextmanager
def opened(url: str, sql: str) -> Iterator[Query]:
    """In a transaction that is never committed."""
    engine = _engine(url)
    try:
        with engine.connect() as connection:
            yield Query(connection, sql)
    except sa.exc.SQLAlchemyError as error:
        raise UnavailableError(f"The warehouse says: {getattr(error, 'orig', error)}") from None
    finally:
        engine.dispose()


def _engine(text: str) -> sa.Engine:
    if (url := parse_url(text)) is None:
        raise InvalidInputError(
            "--url must be an SQLAlchemy URL, such as postgresql://USER:PASSWORD@HOST/NAME."
        )
    try:
        return sa.create_engine(url, connect_args=dialect_of(url.get_backend_name()).connect_args)
    except (sa.exc.NoSuchModuleError, ImportError) as error:
        raise InvalidInputError(
            f"Install this engine's SQLAlchemy driver beside Peekproof. {error}"
        ) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InvalidInputError(f"The driver cannot use --url: {error}") from None


class Scan:
    """The sums of some metrics, over the units whose `exposed_at` is before any given time."""

    def __init__(
        self,
        source: Query,
        registration: Registration,
        metrics: Sequence[Metric],
        exposed_before: datetime | None,
    ) -> None:
        self._source, self._registration = source, registration
        self._metrics, self._exposed_before = metrics, exposed_before
        self._values = list(dict.fromkeys(v for m in metrics for v in values_of(m)))
        levels = ((name, level) for name, own in registration.segments.items() for level in own)
        self.strata = {level: stratum for stratum, level in enumerate(levels, 1)}

    def groups(self) -> dict[Place, Group]:
        groups = self._groups({})
        shifts = {place: own for place, group in groups.items() if (own := group.better_shifts())}
        # Far from zero, powers cancel. The new sums stand alone, so rows may change meanwhile.
        return self._groups(shifts) if shifts else groups

    def _units(self) -> sa.Subquery:
        """A row a unit: its variant, its strata, its values, and how many rows the query gave."""
        columns = {"arm": self._source.dialect.name(self._source.find("variant"))}
        for at, name in enumerate(self._registration.segments, 1):
            strata = {level: _whole(n) for (own, level), n in self.strata.items() if own == name}
            level = self._source.dialect.name(self._source.find(name))
            columns[f"stratum{at}"] = sa.case(strata, value=level, else_=_whole(-at))
        for at, value in enumerate(self._values):
            given = self._source.find(value.column)
            columns[f"x{at}"] = value.read(self._source.dialect, given)
            columns[f"absent{at}"] = sa.case((given.is_(None), 1), else_=0)
        columns["ended"] = _whole(1)
        if self._exposed_before:
            ended = self._source.dialect.before(
                self._source.find("exposed_at"), self._exposed_before
            )
            columns["ended"] = sa.case((ended, 1), (~ended, 0), else_=_UNTIMED)
        if (unit := self._source.find("unit")) is None:
            labelled = (column.label(name) for name, column in columns.items())
            return sa.select(*labelled, _whole(1).label("copies")).subquery("units")
        merged = (sa.func.min(column).label(name) for name, column in columns.items())
        query = sa.select(*merged, sa.func.count().label("copies"))
        return query.group_by(self._source.dialect.identity(unit)).subquery("units")

    def _members(self, shifts: Mapping[Place, Mapping[int, float]]) -> sa.Subquery:
        """A row for each stratum of each final unit, with its values clipped and then shifted.

        The join stands for GROUPING SETS, which SQLite and MySQL lack: the query is still read
        once, so that the levels add up even while rows arrive.
        """
        units, segments = self._units(), len(self._registration.segments)
        source: sa.FromClause = units
        stratum: Any = _whole(0)
        if segments:
            numbers = (sa.select(_whole(at).label("segment")) for at in range(segments + 1))
            each = sa.union_all(*numbers).subquery("segments")
            own = {_whole(at): units.c[f"stratum{at}"] for at in range(1, segments + 1)}
            source = units.join(each, sa.true())
            stratum = sa.case(own, value=each.c.segment, else_=stratum)
        columns = {"stratum": stratum}
        for at, value in enumerate(self._values):
            columns[f"y{at}"] = columns[f"d{at}"] = value.counted(units.c[f"x{at}"])
            means = [
                ((units.c.arm == variant) & (stratum == _whole(number)), by_value[at])
                for (variant, number), by_value in shifts.items()
                if at in by_value
            ]
            if means:
                columns[f"d{at}"] = columns[f"y{at}"] - sa.case(*means, else_=0.0)
        query = sa.select(units, *(column.label(name) for name, column in columns.items()))
        return query.select_from(source).where(units.c.ended != 0).subquery("members")

    def _groups(self, shifts: Mapping[Place, Mapping[int, float]]) -> dict[Place, Group]:
        members, func = self._members(shifts).c, sa.func
        parts: dict[str, Any] = {"n": func.count(), "most_copies": func.max(members.copies)}
        parts["least_ended"] = func.min(members.ended)
        for at, value in enumerate(self._values):
            read, clipped = members[f"x{at}"], members[f"y{at}"]
            parts |= {
                f"known{at}": func.count(read),
                f"nulls{at}": func.sum(members[f"absent{at}"]),
                f"low{at}": func.min(read),
                f"high{at}": func.max(read),
                f"capped{at}": func.count(sa.case((read != clipped, 1))),
            }
            for depth in range(value.steps + 1) if value.steps else ():
                parts[f"depth{at}_{depth}"] = func.count(sa.case((read == _whole(depth), 1)))
        for metric in self._metrics:
            places = [self._values.index(value) for value in values_of(metric)]
            for term in products(summed_values(metric)).values():
                own = tuple(places[at] for at in term)
                parts[label_of(own)] = func.sum(reduce(mul, (members[f"d{at}"] for at in own)))
        place = members.arm, members.stratum
        query = sa.select(*place, *(part.label(name) for name, part in parts.items()))
        # A query that puts ids in `variant` must not send every one of them back.
        strata = 1 + len(self.strata) + len(self._registration.segments)
        query = query.group_by(*place).limit(strata * len(self._registration.variants) + 1)
        rows = self._source.answer(query)
        groups = {}
        # A whole variant comes first, so that a refusal gives its counts.
        for row in sorted(rows, key=lambda row: row["stratum"] != 0):
            self._check_units(row)
            key = row["arm"], int(row["stratum"])
            groups[key] = Group(self._values, row, shifts.get(key, {}))
            groups[key].check()
        return groups

    def _check_units(self, row: Mapping[Any, Any]) -> None:
        if row["arm"] not in self._registration.variants:
            raise InvalidInputError(
                f"Unknown variant {row['arm']!r:.110}: use one of {self._registration.variants}."
            )
        if row["least_ended"] == _UNTIMED:
            raise InvalidInputError(
                f"`exposed_at` is NULL, or no time, for some units in {row['arm']!r}. Give a "
                "timestamp or a date, or text that begins YYYY-MM-DD."
            )
        if row["most_copies"] > 1:
            raise InvalidInputError(
                f"A `unit` has {row['most_copies']:,} rows, but the query must give each one row. "
                "A join may be repeating rows, or a unit may be in two variants."
            )


def _whole(number: int) -> Any:
    """Written into the SQL, as some engines give a parameter no type."""
    return sa.literal_column(str(number))
