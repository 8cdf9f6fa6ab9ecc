"""The first four bytes of units' keys, in the order of their numbers, which is all that a directory
needs. Each full page of them is also kept in one row, so that a start need not read every unit.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat, takewhile
from secrets import token_bytes

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, text

from peekproof.store import bulk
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

    With `mend`, a full page that was not kept, as by an earlier release, is stored.
    """
    base, page = first_unit_id(experiment), start // _PAGE * _PAGE
    if page + _PAGE > size:
        return _from_units(connection, base + start, base + size)
    firsts = list(range(base + page, base + size - _PAGE + 1, _PAGE)[:_PAGES_AT_ONCE])
    if blobs := list(takewhile(bool, map(_stored(connection, firsts).get, firsts, repeat(b"")))):
        return np.frombuffer(b"".join(blobs), np.uint32)[start - page :]
    found = _from_units(connection, firsts[0], firsts[0] + _PAGE)
    if mend:
        _store(connection, firsts[0], found.tobytes())
    return found[start - page :]


def unfilled(before: Prefixes, added: Prefixes, size: int) -> Prefixes:
    """Those that are in no full page, once the `added` have brought an experiment to `size`."""
    latest = np.concatenate((before, added[-_PAGE:]))
    return latest[len(latest) - size % _PAGE :]


def store_filled(connection: Connection, experiment: int, latest: Prefixes, size: int) -> None:
    """Stores the full pages of `latest`, which begins with a page and ends at `size` units."""
    for at in range(0, len(latest) - _PAGE + 1, _PAGE):
        first = first_unit_id(experiment) + size - len(latest) + at
        is_scrambled = _stored(connection, [first])
        page = _from_units(connection, first, first + _PAGE) if is_scrambled else latest[at:]
        _store(connection, first, page[:_PAGE].tobytes())


def scramble(connection: Connection, units: Iterable[int]) -> None:
    """Leaves no trace of the keys of the units with these ids.

    A page that is not full yet gets an empty row, which warns against filling it from memory.
    """
    places = defaultdict[int, list[int]](list)
    for id in units:
        places[id // _PAGE * _PAGE].append(id % _PAGE)
    stored = _stored(connection, list(places))
    for first, own in places.items():
        if len(page := np.frombuffer(stored.get(first, b""), np.uint32).copy()):
            page[own] = _random(len(own))
        _store(connection, first, page.tobytes())


def drop(connection: Connection, experiment: int) -> None:
    span = first_unit_id(experiment), first_unit_id(experiment + 1) - 1
    connection.execute(delete(prefix_pages).where(prefix_pages.c.first_unit.between(*span)))


def _stored(connection: Connection, firsts: Sequence[int]) -> dict[int, bytes]:
    query = "SELECT first_unit, prefixes FROM prefix_pages WHERE first_unit {among}"
    return dict(bulk.select_among(connection, query, firsts))


def _store(connection: Connection, first: int, page: bytes) -> None:
    writes = bulk.Writes(connection)
    writes.insert(prefix_pages, [(first, page)], replace=True)
    writes.send()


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
