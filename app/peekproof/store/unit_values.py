"""The windowed values of a unit that has many, a row each, so that one more rewrites none."""

from collections.abc import Iterable, Iterator, MutableMapping, ValuesView
from operator import itemgetter
from typing import cast

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, select

from peekproof.store.bulk import Writes, select_among
from peekproof.store.tables import first_unit_id, unit_values
from peekproof.units.records import Unit

MOST_IN_A_UNITS_ROW = 100

# After this many, reading all of the values is likely to be quicker.
_MOST_LOOKUPS = 200
# A key has 64 bits, and a column's are signed.
_SHIFT = 2**63

_Value = tuple[int, int, float]
_ALL = select(unit_values.c.key, unit_values.c.value).where(unit_values.c.unit == bindparam("unit"))
_SOME = "SELECT key, value FROM unit_values WHERE unit = ? AND key {among}"

_decode_unit = msgpack.Decoder(Unit).decode
_decode_row = msgpack.Decoder(tuple[int, _Value]).decode


class _StoredValues(MutableMapping[int, _Value]):
    """Stands for `Unit.timed` during one transaction, and reads only what is asked for."""

    def __init__(self, connection: Connection, unit: int, count: int) -> None:
        self.added: dict[int, _Value] = {}
        self._connection, self._unit, self._count = connection, unit, count
        self._all: dict[int, _Value] | None = None
        self._some: dict[int, _Value | None] = {}
        self._lookups = 0

    def read_ahead(self, keys: Iterable[int]) -> None:
        """Looks up many in one query."""
        sought = {key - _SHIFT for key in keys if key not in self._some}
        if sought and self._all is None:
            self._lookups += 1
            self._some.update((key + _SHIFT, None) for key in sought)
            for key, blob in select_among(self._connection, _SOME, sorted(sought), self._unit):
                self._some[key + _SHIFT] = _decode_row(blob)[1]

    def __len__(self) -> int:
        return self._count + len(self.added)

    def __getitem__(self, key: int) -> _Value:
        if key in self.added:
            return self.added[key]
        if key not in self._some:
            if self._all is not None or self._lookups >= _MOST_LOOKUPS:
                return self._stored()[key]
            self.read_ahead([key])
        if (value := self._some[key]) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: int, value: _Value) -> None:
        self.added[key] = value

    def __delitem__(self, key: int) -> None:
        raise TypeError("A value is never taken back.")

    def __iter__(self) -> Iterator[int]:
        return iter(self._stored() | self.added)

    def values(self) -> ValuesView[_Value]:
        return (self._stored() | self.added).values()

    def _stored(self) -> dict[int, _Value]:
        """In the order of arrival, on which the last bits of a sum depend."""
        if self._all is None:
            rows = self._connection.execute(_ALL, {"unit": self._unit}).all()
            placed = sorted(((*_decode_row(blob), key) for key, blob in rows), key=itemgetter(0))
            self._all = {key + _SHIFT: value for _, value, key in placed}
        return self._all


def read_unit(connection: Connection, experiment: int, state: bytes) -> Unit:
    unit = _decode_unit(state)
    if unit.stored_apart:
        id = first_unit_id(experiment) + unit.number
        unit.timed = cast("dict[int, _Value]", _StoredValues(connection, id, unit.stored_apart))
    return unit


def set_apart(writes: Writes, experiment: int, found: Iterable[Unit]) -> None:
    """Writes the new values of the units that have many, and takes them out of those units."""
    rows = []
    for unit in found:
        if (timed := unit.timed) and len(timed) > MOST_IN_A_UNITS_ROW:
            new = timed.added if isinstance(timed, _StoredValues) else timed
            id = first_unit_id(experiment) + unit.number
            for place, (key, value) in enumerate(new.items(), unit.stored_apart):
                rows.append((id, key - _SHIFT, msgpack.encode((place, value))))
            unit.timed, unit.stored_apart, unit.totals = None, len(timed), unit.totals or {}
    writes.insert(unit_values, rows)
