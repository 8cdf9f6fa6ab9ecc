"""Which column of a table holds which part of an event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from peekproof.design.registration import Design
from peekproof.errors import InvalidInputError
from peekproof.files.cells import MISSING, listed, plain, shown
from peekproof.files.numbers import Decimal
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.tables import FILE, ROW, UNNAMED, Tables
from peekproof.files.times import DateOrder, is_time

_ROLES = ("unit", "variant", "time", "id", "event")
_EVENT_NAMES = ("event_name", "event name", "eventName", "event_type", "event type")
_TIME_LIKE = re.compile(r"time|date|_at$|^ts$")
_MESSAGE_ID = re.compile(r"(.*\.)?\$?(message_?id|insert_id)|uuid")
_EXPERIMENT = re.compile(
    r"(.*\.)?\$?(experiment|exp|(ab.?)?test|(feature.?)?flag)[ _-]?(id|key|name)?"
)
_CURRENCY = re.compile(r".*currency([ _-]?(code|iso|id))?|(.*[._ ])?ccy")
_MOST_CURRENCIES = 200
_YES_OR_NO = {"0", "1", "true", "false", "yes", "no"}


@dataclass(frozen=True)
class Columns:
    """What a file cannot say for itself. A column is by default named like its field."""

    unit: str | None = None
    """The column of unit ids, or `@row` to make each row a unit."""
    variant: str | None = None
    time: str | None = None
    """The column of times, or several that make one: `date,hour`. In a join, the exposure's and
    then the outcome's."""
    id: str | None = None
    values: str | None = None
    """Columns named otherwise than their registered value: `purchase=converted,revenue=amount`."""
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    event: str | None = None
    """The column of event names, which a metric's `track` reads."""
    where: str | Sequence[str] | None = None
    """Keeps only the rows with `COLUMN=VALUE`, or with `COLUMN!=VALUE`."""
    skip_others: bool = False
    """Leaves out the rows of other variants, and those with no variant and no value."""
    whole_days: bool = False
    """An outcome with a date and no hour counts at the end of that day."""
    sheet: str | None = None
    """The sheet of a workbook."""

    def expected(self, design: Design) -> list[str]:
        """Names that mark a row as the header."""
        given = [getattr(self, role) or role for role in _ROLES] + [self.values or ""]
        parts = (part.strip() for name in given for part in re.split("[,=]", name))
        return [name for name in (*given, *parts, *_registered(design), *design.segments) if name]


class ValueSource(NamedTuple):
    """Where a value comes from."""

    column: int | None
    """None if each row counts 1."""
    events: frozenset[str] = frozenset()
    """If there are any, only the rows of events with these names hold it."""
    refunds: frozenset[str] = frozenset()
    """The events whose amounts are taken off it, whatever their sign."""


class TableLayout:
    """The positions of a table's columns. A role has none, one, or several that are joined."""

    def __init__(self, tables: Tables, design: Design, columns: Columns) -> None:
        self.tables = tables
        self._taken: dict[int, str] = {}
        self.by_row = columns.unit == ROW
        registered = _registered(design)
        renamed = _renamed(columns.values, registered)
        asked = {role: name for role in _ROLES if (name := getattr(columns, role)) and name != ROW}
        # What was asked for comes first, then what was registered: a metric may be named "time".
        self.roles = {
            role: [self._require(each, role) for each in self._split(name)]
            for role, name in asked.items()
        }
        self.feeds = {
            value: ValueSource(None if name == ROW else self._require(name, "values"))
            for value, name in renamed.items()
        }
        unnamed = [name for name in registered if name not in renamed]
        self.feeds |= {
            name: ValueSource(at) for name, at in self._match(unnamed, nested=True).items()
        }
        self.segments = self._match(list(design.segments), nested=True)
        usual = self._match([role for role in _ROLES if not getattr(columns, role)])
        self.roles |= {role: [at] for role, at in usual.items()}
        if "event" not in self.roles and (found := self._match(_EVENT_NAMES)):
            self.roles["event"] = [next(iter(found.values()))]
        if "event" in self.roles:
            self._track(design)
        self.outcome_time = self._take_outcome_time()
        """In a join, an exposure's row also holds an outcome, whose time is in this column."""
        self.absent = [name for name in registered if name not in self.feeds]
        if "unit" not in self.roles and not self.by_row:
            raise InvalidInputError(
                "No column is named 'unit'. Set the option `unit` to the column that says who was "
                f"randomised, or to {ROW} if each row is a unit of its own. {tables.described}"
            )

    @property
    def unread(self) -> list[int]:
        used = {*self._taken, *(at for at, _ in self.tables.conditions)}
        header = enumerate(self.tables.header)
        return [
            at for at, name in header if at not in used and not name.startswith((FILE, UNNAMED))
        ]

    @property
    def unread_times(self) -> list[int]:
        """Those that sound like times, with mere dates last."""
        names = {at: plain(self.tables.header[at]) for at in self.unread}
        found = [at for at, name in names.items() if _TIME_LIKE.search(name)]
        return sorted(found, key=lambda at: names[at].endswith("date"))

    @property
    def may_be_a_join(self) -> bool:
        """Whether a row's time may be its exposure's alone. A named event has its own."""
        is_settled = "event" in self.roles or self.outcome_time is not None
        return not is_settled and "time" in self.roles and "variant" in self.roles

    def check_for_message_ids(self) -> None:
        """For a file that repeats its values: the tool's own id says whether they were retries."""
        found = [self.tables.header[at] for at in self.unread]
        if found := [name for name in found if _MESSAGE_ID.fullmatch(plain(name))]:
            raise AmbiguousFileError(
                "Some rows repeat an earlier one's unit, time and values. Which column tells a "
                "retry from a second purchase? If none does, remove these.",
                [Reading(f"rows of one {shown(name)} count once", {"id": name}) for name in found],
            )

    def check_for_one_experiment(self) -> None:
        for at in self.unread:
            name = self.tables.header[at]
            found = self.tables.levels(at) if _EXPERIMENT.fullmatch(plain(name)) else []
            if len(levels := [level for level in found if plain(level) not in MISSING]) > 1:
                if plain(name) == "test" and set(map(plain, levels)) <= _YES_OR_NO:
                    continue  # It says who was in the test.
                conditions = [f"{name}={level}" for level in levels]
                readings = [Reading(f"only {shown(c)}", {"where": [c]}) for c in conditions]
                raise AmbiguousFileError(
                    f"Column {shown(name)} names several experiments. Which one is this? To take "
                    "several together, give `where` once for each.",
                    readings,
                )

    def check_for_one_currency(self, design: Design) -> None:
        summed = {name for m in design.metrics if not m.is_binary for name in m.outcomes}
        amounts = [at for name, (at, *_) in self.feeds.items() if name in summed and at is not None]
        for at in self.unread:
            name = self.tables.header[at]
            beside = [each for each in amounts if self.tables.meet(at, each)]
            if not beside or not _CURRENCY.fullmatch(plain(name)):
                continue
            found = self.tables.levels(at, _MOST_CURRENCIES)
            levels = [level for level in found if plain(level) not in MISSING]
            # Such as `amount_usd`, which is converted already.
            codes = set(map(plain, levels))
            titles = {each: re.split(r"[\W_]", plain(self.tables.header[each])) for each in beside}
            if len(levels) > 1 and (mixed := [k for k in beside if codes.isdisjoint(titles[k])]):
                # An exposure has no currency, and must stay.
                unset = [f"{name}={level}" for level in ("", *found) if level not in levels]
                each = [f"{name}={level}" for level in levels]
                raise AmbiguousFileError(
                    f"Column {shown(name)} has several currencies, {listed(levels)}, so "
                    f"{self.tables.names(mixed)} cannot be added up. Convert the amounts to one: "
                    "rows that are left out count for no metric.",
                    [
                        Reading("they are converted already", {"where": each + unset}),
                        *(
                            Reading(f"only {shown(level)}", {"where": [f"{name}={level}", *unset]})
                            for level in levels
                        ),
                    ],
                )

    def check_for_variants(self, variants: list[str]) -> None:
        """A file of outcomes alone needs no variants, so a forgotten option would go unnoticed."""
        known = {plain(variant) for variant in variants}
        for at in self.unread:
            name, cells = self.tables.header[at], set(map(plain, self.tables.sample[at])) - {""}
            if cells and cells <= known and not all(cell.isdigit() for cell in cells):
                raise AmbiguousFileError(
                    f"No column is named 'variant', but {shown(name)} holds the variants' names. "
                    "Set the option `variant` to it, or remove it.",
                    [Reading(f"{shown(name)} holds each unit's variant", {"variant": name})],
                )
        if not self.feeds:
            raise InvalidInputError(
                f"No column is named 'variant' or like a registered value ({listed(self.absent)})"
                f". Set the option `variant` or `values`. {self.tables.described}"
            )

    def _take_outcome_time(self) -> int | None:
        """The last column of times, if it shares a file with the first and is no mere hour."""
        times = self.roles.get("time", [])
        if len(times) > 1 and "variant" in self.roles and self.tables.meet(times[0], times[-1]):
            cells = self.tables.sample[times[-1]]
            if all(plain(cell) in MISSING or is_time(cell) for cell in cells):
                return times.pop()
        return None

    def _track(self, design: Design) -> None:
        """Feeds values from the rows of named events, as a metric's `track` says."""
        tracked: dict[str, ValueSource] = {}
        for metric in design.metrics:
            for value, event, source in metric.tracked:
                own = self.feeds.get(value, ValueSource(None)).column
                if own is not None and not source:
                    continue
                if source and own is None:
                    if (own := self.tables.find(source, nested=True)) is None:
                        continue
                    self._taken.setdefault(own, "values")
                # A rate may share its value with a sum, and only the sum cares for the amount.
                column, events, refunds = tracked.get(value, ValueSource(None))
                if (track := metric.track) and track.refund_event and value == metric.outcomes[0]:
                    refunds |= {plain(track.refund_event)}
                tracked[value] = ValueSource(
                    column if own is None else own, events | {plain(event)}, refunds
                )
        self.feeds |= tracked

    def _split(self, option: str) -> list[str]:
        whole = self.tables.find(option) is not None
        return [option] if whole else [name.strip() for name in option.split(",")]

    def _require(self, name: str, purpose: str) -> int:
        at = self.tables.require(name)
        if self._taken.setdefault(at, purpose) != purpose:
            raise InvalidInputError(
                f"Column {shown(name)} cannot hold both `{self._taken[at]}` and `{purpose}`."
            )
        return at

    def _match(self, names: Sequence[str], nested: bool = False) -> dict[str, int]:
        found = {}
        # Exact names go first, in case two differ only in their letter case.
        for name in sorted(names, key=lambda name: name not in self.tables.header):
            if (at := self.tables.find(name, nested=nested)) is not None and at not in self._taken:
                found[name], self._taken[at] = at, name
        return {name: found[name] for name in names if name in found}


def _registered(design: Design) -> list[str]:
    return list(dict.fromkeys(name for m in design.metrics for name in m.inputs + m.covariates))


def _renamed(option: str | None, registered: list[str]) -> dict[str, str]:
    renamed = {}
    for pair in option.split(",") if option else ():
        value, _, column = map(str.strip, pair.partition("="))
        if value not in registered or not column:
            raise InvalidInputError(
                f"The option `values` takes pairs like {registered[0]}=COLUMN, not {shown(pair)}. "
                f"The registered values are {listed(registered)}."
            )
        renamed[value] = column
    return renamed
