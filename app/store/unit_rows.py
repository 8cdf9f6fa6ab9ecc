"""Writes the units that a transaction has created, changed or let expire."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, delete

from app.experiments.ledger import Ledger
from app.experiments.records import Unit
from app.experiments.windows import deadlines
from app.store import bulk
from app.store.tables import first_unit_id, units

_LONG_RUN = 200

# Binding each cell holds the GIL. This cuts consecutive units out of two blobs, and does not.
_SQLITE_RUN = (
    "INSERT INTO units (id, experiment, key, state) SELECT ? + key, ?, "
    "substr(?, key * 16 + 1, 16), substr(?, value >> 24, value & 0xFFFFFF) FROM json_each(?)"
)

_Columns = defaultdict[str, list[Any]]

_encode = msgspec.msgpack.Encoder().encode


class UnitRows:
    """`add` does the work that needs Python, so that `write` is mostly the database's."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._new: _Columns = defaultdict(list)
        self._known: _Columns = defaultdict(list)
        self._runs: list[bulk.Row] = []
        self._expired: list[int] = []

    def add(self, experiment: int, ledger: Ledger) -> int | None:
        """Returns when the first of the ledger's units falls due."""
        base, dues = first_unit_id(experiment), list[int]()
        keys, created = ledger.created
        ids = range(base + ledger.head.units - len(created), base + ledger.head.units)
        on_sqlite = self._connection.dialect.name == "sqlite"
        if len(created) >= _LONG_RUN and on_sqlite and not _has_deadlines(ledger):
            self._runs.append((ids.start, experiment, b"".join(keys), *_packed(created)))
        elif created:
            self._new["id"] += ids
            dues += _extend(self._new, experiment, ledger, keys, created)
        if changed := ledger.changed:
            self._known["id"] += [base + unit.number for unit in changed.values()]
            dues += _extend(self._known, experiment, ledger, changed, changed.values())
        for unit in ledger.expired:
            self._expired.append(base + unit.number)
        return min(dues, default=None)

    def write(self) -> None:
        connection = self._connection
        for run in self._runs:
            connection.exec_driver_sql(_SQLITE_RUN, run)
        for columns in (self._new, self._known):
            if columns:
                bulk.insert_columns(connection, units, columns, replace=columns is self._known)
        if self._expired:
            connection.execute(delete(units).where(units.c.id.in_(self._expired)))


def _has_deadlines(ledger: Ledger) -> bool:
    return bool(ledger.layout.windows or ledger.head.waiting)


def _packed(found: Collection[Unit]) -> tuple[bytes, str]:
    """The units' states end to end, and the start and length of each as one number."""
    states = list(map(_encode, found))
    sizes = np.fromiter(map(len, states), np.int64, len(states))
    spans = (sizes.cumsum() - sizes + 1) << 24 | sizes
    return b"".join(states), msgspec.json.encode(spans.tolist()).decode()


def _extend(
    columns: _Columns,
    experiment: int,
    ledger: Ledger,
    keys: Iterable[bytes],
    found: Collection[Unit],
) -> Iterable[int]:
    """Adds the units' rows, a column at a time for speed. Returns when they fall due."""
    columns["experiment"] += [experiment] * len(found)
    columns["key"] += keys
    columns["state"] += map(_encode, found)
    if _has_deadlines(ledger):
        ends, dues, turns = zip(*[deadlines(ledger.layout, unit) for unit in found], strict=True)
    else:
        ends = dues = turns = (None,) * len(found)
    columns["ends"] += ends
    columns["due"] += dues
    columns["turn"] += turns
    return filter(None, dues)
