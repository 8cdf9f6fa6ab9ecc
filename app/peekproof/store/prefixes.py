"""The first four bytes of units' keys, in the order of their numbers, which is all that a directory
needs. Each full page of them is also kept in one row, so that a start need not read every unit.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from secrets import token_bytes

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, insert, select, text, update

from peekproof.store.tables import first_unit_id, prefix_pages

Prefixes = NDArray[np.uint32]

_PAGE = 2**14
_PAGES_AT_ONCE = 128
_BYTES = 4

# One row for a whole page: fetching a row a unit would take several times as long.
_ROWS = "FROM (SELECT id, key FROM units WHERE id >= :first AND id < :end ORDER BY id) AS page"
_AGGREGATES = {
    "sqlite": ("group_concat(hex(substr(key, 1, 4)), '')", "group_concat(id)"),
    "postgresql": (
        "encode(string_agg(substr(key, 1, 4), ''), 'hex')",
        "string_agg(CAST(id AS text), ',')",
    ),
}


def of_keys(keys: Iterable[bytes]) -> Prefixes:
    return np.frombuffer(b"".join(keys), np.uint32)[::4]


def read(connection: Connection, experiment: int, start: int, size: int, *, mend: bool) -> Prefixes:
    """Those of some units from number `start` on, of an experiment that has `size`.

    With `mend`, a page that an earlier release did not keep is stored.
    """
    base, page = first_unit_id(experiment), start // _PAGE * _PAGE
    if page + _PAGE > size:
        return _from_units(connection, base + start, base + size)
    firsts = range(base + page, base + size - _PAGE + 1, _PAGE)[:_PAGES_AT_ONCE]
    query = select(prefix_pages).where(prefix_pages.c.first_unit.between(firsts[0], firsts[-1]))
    stored: dict[int, bytes] = dict(connection.execute(query).all())
    blobs = [stored[first] for first in takewhile(stored.__contains__, firsts)]
    if blobs:
        return np.frombuffer(b"".join(blobs), np.uint32)[start - page :]
    if mend:
        return _store(connection, firsts[0])[start - page :]
    return _from_units(connection, base + start, firsts[0] + _PAGE)


def store_filled(connection: Connection, experiment: int, before: int, size: int) -> None:
    """Stores the pages that were filled as the experiment grew from `before` units to `size`."""
    for page in range(before // _PAGE, size // _PAGE):
        _store(connection, first_unit_id(experiment) + page * _PAGE)


def scramble(connection: Connection, units: Iterable[int]) -> None:
    """Leaves no trace of the keys of the units with these ids."""
    places = defaultdict[int, list[int]](list)
    for id in units:
        places[id // _PAGE * _PAGE].append(id % _PAGE)
    query = select(prefix_pages).where(prefix_pages.c.first_unit.in_(places))
    for first, blob in connection.execute(query).all():
        page = np.frombuffer(blob, np.uint32).copy()
        page[places[first]] = _random(len(places[first]))
        row = prefix_pages.c.first_unit == first
        connection.execute(update(prefix_pages).where(row).values(prefixes=page.tobytes()))


def drop(connection: Connection, experiment: int) -> None:
    span = first_unit_id(experiment), first_unit_id(experiment + 1) - 1
    connection.execute(delete(prefix_pages).where(prefix_pages.c.first_unit.between(*span)))


def _store(connection: Connection, first: int) -> Prefixes:
    page = _from_units(connection, first, first + _PAGE)
    connection.execute(insert(prefix_pages), {"first_unit": first, "prefixes": page.tobytes()})
    return page


def _from_units(connection: Connection, first: int, end: int) -> Prefixes:
    """A unit that has been dropped leaves a gap, which gets a random prefix."""
    keys, ids = _AGGREGATES[connection.dialect.name]
    span = {"first": first, "end": end}
    found = _parsed(connection.scalar(text(f"SELECT {keys} {_ROWS}"), span))
    if len(found) == end - first:
        return found
    digits, listed = connection.execute(text(f"SELECT {keys}, {ids} {_ROWS}"), span).one()
    page = _random(end - first).copy()
    page[np.fromstring(listed or "", np.int64, sep=",") - first] = _parsed(digits)
    return page


def _parsed(digits: str | None) -> Prefixes:
    return np.frombuffer(bytes.fromhex(digits or ""), np.uint32)


def _random(count: int) -> Prefixes:
    return np.frombuffer(token_bytes(count * _BYTES), np.uint32)
