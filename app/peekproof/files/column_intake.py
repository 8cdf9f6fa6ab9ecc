"""Intake for whole columns. It judges a few events, and the rest are made like them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from peekproof.files.event_columns import NO_TIME, Amounts, EventColumns, values_by_row
from peekproof.files.tape import Sorter
from peekproof.stats.arrays import Bools, Ints
from peekproof.units.intake import Batch, Intake, event_id, unit_key
from peekproof.units.layout import Layout
from peekproof.units.records import EVENT_IDS, Entry

_NO_ID = -1


class Checked(NamedTuple):
    columns: EventColumns
    entries: list[Entry]
    """What `check` made of each form."""
    ties: Ints
    """What orders rows of one time, before their lines do."""


def check(columns: EventColumns, intake: Intake, now: int) -> tuple[Batch, dict[int, str]]:
    """A batch with an entry for each form, or else the fault of each invalid line.

    What intake does with an event depends on its form, and on whether its time and its amounts lie
    within limits. So one event of each form, and those at the extremes, stand for all.
    """
    probes = columns.take(_telling_rows(columns))
    batch, faults = intake.read(probes.events(), now), dict(columns.unparsed)
    if batch.faults:
        batch, lines = intake.read(columns.events(), now), columns.lines.tolist()
        faults |= {lines[fault["index"]]: fault["detail"] for fault in batch.faults}
    else:
        batch.entries = list(dict(zip(probes.form.tolist(), batch.entries, strict=True)).values())
    return batch, dict(sorted(faults.items()))


def _telling_rows(columns: EventColumns) -> Ints:
    # Forms are numbered as they first come.
    rows = [np.searchsorted(np.maximum.accumulate(columns.form), np.arange(len(columns.forms)))]
    series: list[tuple[Ints, Any, Bools]]
    series = [(np.arange(len(columns)), columns.times, columns.times != NO_TIME)]
    # 0 and 1 suit every value, so they are no guide to those between them.
    series += [(at, x, (x != 0) & (x != 1)) for at, x in columns.values.values()]
    for at, cells, counts in series:
        if len(cells := cells[counts]):
            rows.append(at[counts][[cells.argmin(), cells.argmax()]])
    return np.unique(np.concatenate(rows))


def sorted_batches(chunks: Iterable[Checked], layout: Layout, stored: bool) -> Iterator[Batch]:
    """Rows are sorted as whole numbers alone, and become entries once, at the end.

    Unless they are to be `stored`, their keys and ids hold only among themselves.
    """
    kinds: dict[tuple[int, ...], int] = {}
    order: dict[int, None] = {}
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    with closing(Sorter()) as sorter:
        for columns, entries, ties in chunks:
            own = [kinds.setdefault((e.variant, *(e.segments or ())), len(kinds)) for e in entries]
            order |= {layout.named[n].position: None for n in columns.values if n in layout.named}
            ids = np.full(len(columns), _NO_ID)
            rows = np.flatnonzero(columns.by_form([e.id is not None for e in entries])).tolist()
            given: list[Any] = [columns.ids[row] for row in rows]
            keys, ids[rows] = (
                _hashed(columns.units, rows, given)
                if stored
                else _numbered(columns.units, given, numbers)
            )
            cells = [columns.by_form(own), ids, *_amounts(columns, entries, layout), *keys]
            sorter.add([columns.times, ties, columns.lines], numbers=cells)
        numbers.clear()
        variants = np.array([kind[0] for kind in kinds])
        segments = np.fromiter((list(kind[1:]) or None for kind in kinds), object, len(kinds))
        for part in sorter:
            (kind, ids), amounts, keys = np.split(part.numbers, [2, 2 + len(layout.values)])
            values = {at: Amounts.filled(amounts[at].view(np.float64)) for at in order}
            made = map(
                Entry,
                variants[kind].tolist(),
                values_by_row(values, part.size, {}),
                _or_none(part.keys[0], NO_TIME),
                _or_none(ids, _NO_ID),
                segments[kind].tolist(),
            )
            named: Any = keys.T.copy().view("V16") if stored else keys
            yield Batch(named.ravel().tolist(), list(made))


def _hashed(units: Sequence[str | int], rows: list[int], ids: list[str | int]) -> tuple[Ints, Ints]:
    """The halves of each unit's key, and the ids of those `rows`, as the service keeps them."""
    keys = list(map(unit_key, units))
    hashed = np.fromiter(map(event_id, map(keys.__getitem__, rows), ids), np.int64)
    return np.frombuffer(b"".join(keys), np.int64).reshape(-1, 2).T, hashed


def _numbered(
    units: Sequence[str | int], ids: list[str | int], numbers: defaultdict[str, int]
) -> tuple[Ints, Ints]:
    """A ledger in memory need only tell units and events apart. Numbers that rise as units come
    are far quicker to look up than hashes."""
    keys = np.fromiter(map(numbers.__getitem__, map(str, units)), np.int64, len(units))
    return keys[None], np.fromiter(map(hash, map(str, ids)), np.int64) % EVENT_IDS


def _amounts(columns: EventColumns, entries: list[Entry], layout: Layout) -> Ints:
    """The bits of each registered value's amounts, which are NaN where there is none."""
    table = np.full((len(layout.values), len(columns)), np.nan)
    for name, (rows, amounts) in columns.values.items():
        if value := layout.named.get(name):
            kept = columns.by_form([value.position in e.values for e in entries], np.bool_)[rows]
            table[value.position, rows[kept]] = amounts[kept] + 0.0
    return table.view(np.int64)


def _or_none(cells: Ints, none: int) -> list[int | None]:
    listed: list[int | None] = np.where(cells == none, np.array(None), cells).tolist()
    return listed
