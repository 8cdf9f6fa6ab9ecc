"""Writes the units that a transaction has created or changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from operator import add, itemgetter
from typing import Any

import msgspec
import numpy as np

from peekproof.store.bulk import Parameters, Writes
from peekproof.store.tables import first_unit_id, units
from peekproof.store.unit_values import set_apart
from peekproof.units.ledger import Ledger
from peekproof.units.records import Unit
from peekproof.units.windows import Deadlines, deadlines

_LONG_RUN = 200

# Binding each cell holds the GIL, and slows batches by a sixth. These cut consecutive units out of
# two blobs instead.
_RUN = (
    "INSERT INTO units (id, experiment, key, state, ends, due, turn) SELECT ? + key, ?, "
    "substr(?, key * 16 + 1, 16), substr(?, {0} >> 24, {0} & 0xFFFFFF), {1}, {2}, {3} "
    "FROM json_each(?)"
)
_PLAIN_RUN = _RUN.format("value", "NULL", "NULL", "NULL")
_TIMED_RUN = _RUN.format(*(f"json_extract(value, '$[{at}]')" for at in range(4)))

_UnitColumns = defaultdict[str, list[Any]]

_encode = msgspec.msgpack.Encoder().encode


def save_units(writes: Writes, ledgers: Mapping[int, Ledger]) -> dict[int, int | None]:
    """Returns, for each experiment, when the first of the ledger's units falls due."""
    new: _UnitColumns = defaultdict(list)
    known: _UnitColumns = defaultdict(list)
    soonest = {}
    for experiment, ledger in ledgers.items():
        base, keys, created = first_unit_id(experiment), ledger.created_keys, ledger.created
        ids = range(base + ledger.head.units - len(created), base + ledger.head.units)
        times = _deadlines(ledger, created)
        if ledger.layout.windows:
            set_apart(writes, experiment, [*created, *ledger.changed.values()])
        if len(created) >= _LONG_RUN and writes.on_sqlite:
            writes.add(*_run(ids.start, experiment, keys, created, times))
        elif created:
            _extend(new, ids, experiment, keys, created, times)
        if ledger.changed:
            # In the table's order, each page is visited once.
            keys = sorted(ledger.changed, key=lambda key: ledger.changed[key].number)
            changed = [ledger.changed[key] for key in keys]
            moved = _deadlines(ledger, changed)
            numbered = [base + unit.number for unit in changed]
            _extend(known, numbered, experiment, keys, changed, moved)
            times += moved
        soonest[experiment] = min(filter(None, map(itemgetter(1), times)), default=None)
    for columns in (new, known):
        if columns:
            writes.insert_columns(units, columns, replace=columns is known)
    return soonest


def _deadlines(ledger: Ledger, found: Iterable[Unit]) -> list[Deadlines]:
    """Each unit's, or none at all if no unit falls due, as those rows are quicker to write."""
    times = [deadlines(ledger.layout, unit) for unit in found] if ledger.has_deadlines else []
    return times if any(map(itemgetter(1), times)) else []


def _run(
    first_id: int, experiment: int, keys: list[bytes], found: list[Unit], times: list[Deadlines]
) -> tuple[str, Parameters]:
    states = list(map(_encode, found))
    sizes = np.fromiter(map(len, states), np.int64, len(states))
    # One number for a state's start and length spares SQLite from parsing a list for each.
    spans = ((sizes.cumsum() - sizes + 1) << 24 | sizes).tolist()
    listed = msgspec.json.encode(list(map(add, zip(spans), times)) if times else spans).decode()
    parameters = first_id, experiment, b"".join(keys), b"".join(states), listed
    return _TIMED_RUN if times else _PLAIN_RUN, parameters


def _extend(
    columns: _UnitColumns,
    ids: Iterable[int],
    experiment: int,
    keys: Iterable[bytes],
    found: Collection[Unit],
    times: list[Deadlines],
) -> None:
    columns["id"] += ids
    columns["experiment"] += [experiment] * len(found)
    columns["key"] += keys
    columns["state"] += map(_encode, found)
    for at, name in enumerate(("ends", "due", "turn")):
        columns[name] += map(itemgetter(at), times) if times else [None] * len(found)
