"""Totals from a one-row-a-unit query, computed inside the user's own database.

The only aggregates are COUNT, SUM, MIN and MAX: engines disagree on the names of variance and
skewness, on their denominators, and on whether they have them.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
from peekproof.units.outcomes import ArmTotals, GroupTotals

_UNTIMED = -1
_CLOSING_SEMICOLON = re.compile(r";\s*(--[^\n]*(\n\s*|\Z))*\Z")

# A variant and a stratum. Stratum 0 is all its units, and each registered level has a number from
# 1 on. Those with no registered level of the first segment are -1, of the second -2, and so on.
_Place = tuple[str, int]


@dataclass(frozen=True)
class Summary:
    totals: dict[str, dict[str, ArmTotals]]
    warnings: list[str]
    timed: bool
    """Whether the query gives the times of exposure."""


def summarise(
    url: str, sql: str, registration: Registration, exposed_before: datetime | None = None
) -> Summary:
    """Runs in a transaction that is never committed.

    With `exposed_before`, in UTC, it leaves out the units whose `exposed_at` is later.
    """
    engine = _engine(url)
    try:
        with engine.connect() as connection:
            return _Query(connection, sql, registration, exposed_before).summary()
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


class _Query:
    def __init__(
        self,
        connection: sa.Connection,
        sql: str,
        registration: Registration,
        exposed_before: datetime | None,
    ) -> None:
        self._exposed_before = exposed_before
        self._connection = connection
        self._registration = registration
        self._dialect = dialect_of(connection.dialect.name)
        self._ending = self._dialect.ending(sql)
        # A colon would start a parameter, and a closing comment would swallow the bracket.
        text = sa.text(_CLOSING_SEMICOLON.sub("", sql).replace(":", r"\:") + "\n")
        probe = sa.select(sa.text("*")).select_from(text.columns().subquery("q")).where(sa.false())
        self._columns = list(connection.execute(probe).keys())
        self._rows = text.columns(*map(sa.column, self._columns)).subquery("q")
        self._metrics = [m for m in registration.metrics if self._has_any(m.outcomes)]
        self._values = list(dict.fromkeys(v for m in self._metrics for v in values_of(m)))
        levels = ((name, level) for name, own in registration.segments.items() for level in own)
        self._strata = {level: stratum for stratum, level in enumerate(levels, 1)}

    def summary(self) -> Summary:
        self._check_columns()
        groups = self._groups({})
        shifts = {place: own for place, group in groups.items() if (own := group.better_shifts())}
        if shifts:
            # Far from zero, powers cancel. The new sums stand alone, so rows may change meanwhile.
            groups = self._groups(shifts)
        totals = {
            metric.key: {
                variant: self._totals(groups, metric, variant)
                for variant in self._registration.variants
            }
            for metric in self._metrics
        }
        return Summary(totals, [*self._warnings(groups, totals)], self._has_any(["exposed_at"]))

    def _check_columns(self) -> None:
        returned = f"It returns {self._columns}."
        if self._find("variant") is None or not self._metrics:
            wanted = [metric.outcomes[0] for metric in self._registration.metrics]
            raise InvalidInputError(
                f"The query must return `variant`, and a column for some of {wanted}. {returned}"
            )
        if self._exposed_before and self._find("exposed_at") is None:
            raise InvalidInputError(f"With --window the query must return `exposed_at`. {returned}")
        needs = dict.fromkeys(self._registration.segments, "it is a registered segment")
        needs |= {v.name: f"{m.key!r} reads it" for m in self._metrics for v in values_of(m)}
        for name, reason in needs.items():
            if self._find(name) is None:
                raise InvalidInputError(f"The query must return {name!r}, as {reason}. {returned}")

    def _totals(self, groups: Mapping[_Place, Group], metric: Metric, variant: str) -> ArmTotals:
        if (whole := groups.get((variant, 0))) is None:
            return ArmTotals(n=0, mean=0.0)
        segments: dict[str, dict[str, GroupTotals]] = {n: {} for n in self._registration.segments}
        for (name, level), stratum in self._strata.items():
            if group := groups.get((variant, stratum)):
                segments[name][level] = group.totals(metric)
        capped = whole.capped(metric) if metric.cap else None
        return ArmTotals(**dict(whole.totals(metric)), segments=segments or None, capped=capped)

    def _warnings(
        self, groups: Mapping[_Place, Group], totals: Mapping[str, Mapping[str, ArmTotals]]
    ) -> Iterator[str]:
        wholes = [group for (_, stratum), group in groups.items() if stratum == 0]
        for metric in self._registration.metrics:
            if metric.key not in totals:
                name = metric.outcomes[0]
                yield f"The query has no column {name!r}, so that metric was not sent."
            elif metric.type == "binary" and {g.least(metric) for g in wholes} == {1}:
                yield (
                    f"{metric.key!r} is 1 for every unit: check what the query gives one with no "
                    "match."
                )
        for at, (name, levels) in enumerate(self._registration.segments.items(), 1):
            if units := sum(group.n for (_, stratum), group in groups.items() if stratum == -at):
                yield f"Units whose {name!r} is none of {levels}, which are in no level: {units:,}."
        if self._find("unit") is None:
            yield "Return a `unit` column too, to have repeated units refused."

    def _has_any(self, names: list[str]) -> bool:
        return any(self._find(name) is not None for name in names)

    def _find(self, name: str) -> Any:
        """Some engines change the case of names."""
        alike = [column for column in self._columns if column.lower() == name.lower()]
        return self._rows.c[name if name in alike else alike[0]] if alike else None

    def _units(self) -> sa.Subquery:
        """A row a unit: its variant, its strata, its values, and how many rows the query gave."""
        columns = {"arm": self._dialect.name(self._find("variant"))}
        for at, name in enumerate(self._registration.segments, 1):
            strata = {level: _whole(n) for (own, level), n in self._strata.items() if own == name}
            level = self._dialect.name(self._find(name))
            columns[f"stratum{at}"] = sa.case(strata, value=level, else_=_whole(-at))
        for at, value in enumerate(self._values):
            given = self._find(value.name)
            columns[f"x{at}"] = value.read(self._dialect, given)
            columns[f"absent{at}"] = sa.case((given.is_(None), 1), else_=0)
        columns["ended"] = _whole(1)
        if self._exposed_before:
            ended = self._dialect.before(self._find("exposed_at"), self._exposed_before)
            columns["ended"] = sa.case((ended, 1), (~ended, 0), else_=_UNTIMED)
        if (unit := self._find("unit")) is None:
            labelled = (column.label(name) for name, column in columns.items())
            return sa.select(*labelled, _whole(1).label("copies")).subquery("units")
        merged = (sa.func.min(column).label(name) for name, column in columns.items())
        query = sa.select(*merged, sa.func.count().label("copies"))
        return query.group_by(self._dialect.identity(unit)).subquery("units")

    def _members(self, shifts: Mapping[_Place, Mapping[int, float]]) -> sa.Subquery:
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
            columns[f"y{at}"] = columns[f"d{at}"] = value.clipped(units.c[f"x{at}"])
            means = [
                ((units.c.arm == variant) & (stratum == _whole(number)), by_value[at])
                for (variant, number), by_value in shifts.items()
                if at in by_value
            ]
            if means:
                columns[f"d{at}"] = columns[f"y{at}"] - sa.case(*means, else_=0.0)
        query = sa.select(units, *(column.label(name) for name, column in columns.items()))
        return query.select_from(source).where(units.c.ended != 0).subquery("members")

    def _groups(self, shifts: Mapping[_Place, Mapping[int, float]]) -> dict[_Place, Group]:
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
            if value.kind == "binary":
                parts[f"stray{at}"] = func.max(read * (1 - read))
        for metric in self._metrics:
            places = [self._values.index(value) for value in values_of(metric)]
            for term in products(summed_values(metric)).values():
                own = tuple(places[at] for at in term)
                parts[label_of(own)] = func.sum(reduce(mul, (members[f"d{at}"] for at in own)))
        place = members.arm, members.stratum
        query = sa.select(*place, *(part.label(name) for name, part in parts.items()))
        # A query that puts ids in `variant` must not send every one of them back.
        strata = 1 + len(self._strata) + len(self._registration.segments)
        query = query.group_by(*place).limit(strata * len(self._registration.variants) + 1)
        rows = self._connection.execute(query.suffix_with(self._ending)).mappings().all()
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
