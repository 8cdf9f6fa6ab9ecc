"""Some of a file's events, column by column, so that little need be done for each."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import compress, count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.timing import SECOND, from_micros, to_micros
from peekproof.units.event import Event

K = TypeVar("K", bound=Hashable)

NO_TIME = -(2**63)

_MIDNIGHT = time()
_MOST_NAMES = 200


class EventForm(NamedTuple):
    """What many events share. They differ only in their units, times, ids and amounts."""

    variant: str | int | None
    names: tuple[str, ...]
    """Those of the values, null or not."""
    segments: dict[str, str | None] | None


class Amounts(NamedTuple):
    """A column that is mostly empty."""

    rows: Ints
    amounts: Floats

    @classmethod
    def filled(cls, column: Floats) -> "Amounts":
        rows = np.flatnonzero(~np.isnan(column))
        return cls(rows, column[rows])


@dataclass
class EventColumns:
    lines: Ints
    forms: list[EventForm]
    form: Ints
    """Each row's place in `forms`. Rows of one form all have a time, or an id, or none has."""
    units: Sequence[str | int]
    ids: list[str | int | None]
    values: dict[str, Amounts]
    times: Ints
    moments: list[datetime | None] | None
    """The times as they were written, for as long as their zones matter."""
    unparsed: dict[int, str] = field(default_factory=dict)
    """For each line that is no event, why not."""

    @classmethod
    def of(
        cls, lines: Iterable[int], given: Iterable[Event | str], read: Container[str] = ()
    ) -> "EventColumns":
        """A string stands for an event that could not be parsed, and says why."""
        rows = dict(zip(lines, given, strict=True))
        unparsed = {line: why for line, why in rows.items() if isinstance(why, str)}
        events = {line: event for line, event in rows.items() if isinstance(event, Event)}
        keys = []
        for event in events.values():
            values, segments = event.values or {}, event.segments or {}
            lacks = tuple([cell is None for cell in (event.time, event.id, *values.values())])
            keys.append((event.variant, tuple(values), tuple(segments.items()), lacks))
        distinct, form = numbered(keys)
        moments = [event.time for event in events.values()]
        return cls(
            np.fromiter(events, np.int64),
            [
                EventForm(variant, names, dict(levels) or None)
                for variant, names, levels, _ in distinct
            ],
            form,
            [event.unit for event in events.values()],
            [event.id for event in events.values()],
            values_by_name(events.values(), read),
            in_micros(moments),
            moments,
            unparsed,
        )

    @classmethod
    def of_table(
        cls,
        lines: Sequence[int],
        roles: Mapping[str, Any],
        values: Mapping[str, Floats],
        segments: Mapping[str, Sequence[str | None]],
    ) -> "EventColumns":
        """`roles` are columns under the names of an event's fields. Only `unit` is needed."""
        nothing = [None] * len(lines)
        moments, ids = list(roles.get("time", nothing)), list(roles.get("id", nothing))
        times = in_micros(moments)
        marks = [*(~np.isnan(column) for column in values.values()), times != NO_TIME]
        marks.append(np.frombuffer(bytes(map(bool, ids)), np.bool_))
        held = np.stack(marks, axis=1).view(f"V{len(marks)}").ravel().tolist()
        distinct, form = numbered(
            zip(roles.get("variant", nothing), held, *segments.values(), strict=True)
        )
        forms = [
            EventForm(
                variant,
                tuple(compress(values, has)),
                {k: level for k, level in zip(segments, levels, strict=True) if level is not None}
                or None,
            )
            for variant, has, *levels in distinct
        ]
        amounts = {name: Amounts.filled(column) for name, column in values.items()}
        return cls(_as_array(lines), forms, form, roles["unit"], ids, amounts, times, moments)

    def __len__(self) -> int:
        return len(self.lines)

    def by_form(self, cells: Sequence[Any], kind: type = np.int64) -> Any:
        """From a cell for each form, one for each row."""
        return np.array(cells, kind)[self.form]

    @property
    def exposes(self) -> Bools:
        return np.array([form.variant is not None for form in self.forms], np.bool_)[self.form]

    @property
    def timed_outcomes(self) -> Bools:
        """The rows with values and a time, and no variant."""
        outcomes = [form.variant is None and bool(form.names) for form in self.forms]
        timed: Bools = self.times != NO_TIME
        return timed & np.array(outcomes, np.bool_)[self.form]

    @property
    def dated_outcomes(self) -> list[int]:
        """Those of them that are at midnight in their own zone."""
        rows = np.flatnonzero(self.timed_outcomes & (self.times % (60 * SECOND) == 0)).tolist()
        moments: Any = self.moments
        return [row for row in rows if moments[row].time() == _MIDNIGHT]

    def take(self, rows: Ints) -> "EventColumns":
        """`rows` must be in order."""
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        values = {}
        for name, (filled, amounts) in self.values.items():
            kept = places[filled] >= 0
            values[name] = Amounts(places[filled[kept]], amounts[kept])
        used, form = numbered(self.form[rows].tolist())
        listed = rows.tolist()
        return EventColumns(
            self.lines[rows],
            [self.forms[at] for at in used],
            form,
            [self.units[row] for row in listed],
            [self.ids[row] for row in listed],
            values,
            self.times[rows],
            self.moments and [self.moments[row] for row in listed],
        )

    def events(self) -> list[Event]:
        forms = [self.forms[at] for at in self.form.tolist()]
        moments = self.moments or [
            None if time == NO_TIME else from_micros(time) for time in self.times.tolist()
        ]
        variants, segments = (form.variant for form in forms), (form.segments for form in forms)
        values = values_by_row(self.values, len(self), None)
        for row, form in enumerate(forms):
            if len(values[row] or ()) < len(form.names):
                values[row] = dict.fromkeys(form.names) | (values[row] or {})
        return list(map(Event, self.units, variants, values, moments, self.ids, segments))


def values_by_name(events: Iterable[Event], read: Container[str] = ()) -> dict[str, Amounts]:
    """Past some number of names, a value that is not `read` counts as null."""
    cells: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for row, event in enumerate(events):
        for name, amount in event.values.items() if event.values else ():
            if amount is not None and (name in cells or len(cells) < _MOST_NAMES or name in read):
                cells[name][row] = amount
    return {
        name: Amounts(np.fromiter(own, np.int64), np.fromiter(own.values(), np.float64))
        for name, own in cells.items()
    }


def values_by_row(values: Mapping[K, Amounts], size: int, empty: Any) -> list[Any]:
    """For each row its values in a dictionary, or `empty`."""
    found = [empty] * size
    for name, (rows, amounts) in values.items():
        for row, amount in zip(rows.tolist(), amounts.tolist(), strict=True):
            if found[row] is empty:
                found[row] = {name: amount}
            else:
                found[row][name] = amount
    return found


def numbered(keys: Iterable[K]) -> tuple[list[K], Ints]:
    """The different keys in the order of their first coming, and each key's place among them."""
    places: defaultdict[K, int] = defaultdict(count().__next__)
    found = np.fromiter(map(places.__getitem__, keys), np.int64)
    return list(places), found


def in_micros(moments: Sequence[datetime | None]) -> Ints:
    times = [to_micros(moment) if moment else NO_TIME for moment in moments]
    return np.fromiter(times, np.int64, len(times))


def _as_array(lines: Sequence[int]) -> Ints:
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)
