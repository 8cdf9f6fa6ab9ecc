"""Writes the units that a transaction has created, changed or let expire."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import add, itemgetter
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, delete

from app.experiments.ledger import Ledger
from app.experiments.records import Unit
from app.experiments.windows import Deadlines, deadlines
from app.store import bulk
from app.store.tables import first_unit_id, units

_LONG_RUN = 200

# Binding each cell holds the GIL. These cut consecutive units out of two blobs, and do not.
_RUN = (
    "INSERT INTO units (id, experiment, key, state, ends, due, turn) SELECT ? + key, ?, "
    "substr(?, key * 16 + 1, 16), substr(?, {0} >> 24, {0} & 0xFFFFFF), {1}, {2}, {3} "
    "FROM json_each(?)"
)
_PLAIN_RUN = _RUN.format("value", "NULL", "NULL", "NULL")
_TIMED_RUN = _RUN.format(*(f"json_extract(value, '$[{at}]')" for at in range(4)))

_Columns = defaultdict[str, list[Any]]

_encode = msgspec.msgpack.Encoder().encode


class UnitRows:
    """`add` does the work that needs Python, so that `write` is mostly the database's."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._new: _Columns = defaultdict(list)
        self._known: _Columns = defaultdict(list)
        self._runs: list[tuple[str, bulk.Row]] = []
        self._expired: list[int] = []

    def add(self, experiment: int, ledger: Ledger) -> int | None:
        """Returns when the first of the ledger's units falls due."""
        base, (keys, created) = first_unit_id(experiment), ledger.created
        ids = range(base + ledger.head.units - len(created), base + ledger.head.units)
        times = _deadlines(ledger, created)
        if len(created) >= _LONG_RUN and self._connection.dialect.name == "sqlite":
            self._runs.append(_run(ids.start, experiment, keys, created, times))
        elif created:
            _extend(self._new, ids, experiment, keys, created, times)
        if changed := ledger.changed.values():
            moved = _deadlines(ledger, changed)
            numbered = [base + unit.number for unit in changed]
            _extend(self._known, numbered, experiment, ledger.changed, changed, moved)
            times += moved
        for unit in ledger.expired:
            self._expired.append(base + unit.number)
        return min(filter(None, map(itemgetter(1), times)), default=None)

    def write(self) -> None:
        connection = self._connection
        for statement, parameters in self._runs:
            connection.exec_driver_sql(statement, parameters)
        for columns in (self._new, self._known):
            if columns:
                bulk.insert_columns(connection, units, columns, replace=columns is self._known)
        if self._expired:
            connection.execute(delete(units).where(units.c.id.in_(self._expired)))


def _deadlines(ledger: Ledger, found: Iterable[Unit]) -> list[Deadlines]:
    """Each unit's, or none at all where no unit can have any."""
    layout = ledger.layout
    if layout.windows or ledger.head.waiting:
        return [deadlines(layout, unit) for unit in found]
    return []


def _run(
    first_id: int, experiment: int, keys: list[bytes], found: list[Unit], times: list[Deadlines]
) -> tuple[str, bulk.Row]:
    states = list(map(_encode, found))
    sizes = np.fromiter(map(len, states), np.int64, len(states))
    spans = ((sizes.cumsum() - sizes + 1) << 24 | sizes).tolist()
    listed = msgspec.json.encode(list(map(add, zip(spans), times)) if times else spans).decode()
    parameters = first_id, experiment, b"".join(keys), b"".join(states), listed
    return _TIMED_RUN if times else _PLAIN_RUN, parameters


def _extend(
    columns: _Columns,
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
