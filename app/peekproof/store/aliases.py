"""The links between ids. Each row is found by its own id, so the table needs no other index."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, delete

from peekproof.store import bulk, driver
from peekproof.store.tables import aliases
from peekproof.units.links import LinkTimes, Person

_KEY_BYTES = 16


def exist(connection: Connection) -> bool:
    return bool(driver.run(connection, "SELECT 1 FROM aliases LIMIT 1"))


def persons_of(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, Person]:
    """Those of the ids that have a link, and those people's other ids."""
    rows = _column(connection, "ids", set(keys))
    # Twice only where, with no lock held, a person joins another in between.
    while more := _column(
        connection, "ids", {ids[:_KEY_BYTES] for ids in rows.values()} - rows.keys()
    ):
        rows |= more
    persons: dict[bytes, Person] = {}
    for key, ids in rows.items():
        if ids.startswith(key):
            person = tuple(ids[at : at + _KEY_BYTES] for at in range(0, len(ids), _KEY_BYTES))
            persons.update(dict.fromkeys(person, person))
    return persons


def times_of(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, int]:
    return _column(connection, "linked_at", keys)


def save(connection: Connection, persons: Iterable[Person], times: LinkTimes) -> None:
    rows = []
    for own, *others in persons:
        rows += [(own, b"".join([own, *others]), 0), *((key, own, times[key]) for key in others)]
    writes = bulk.Writes(connection)
    writes.insert(aliases, sorted(rows), replace=True)
    writes.send()


def ids_of(connection: Connection, key: bytes) -> Person:
    return persons_of(connection, [key]).get(key, (key,))


def erase(connection: Connection, person: Person) -> bool:
    """Does nothing, and returns False, if the person has gained an id since they were read."""
    if whole := set(ids_of(connection, person[0])).issubset(person):
        connection.execute(delete(aliases).where(aliases.c.id.in_(person)))
    return whole


def _column(connection: Connection, name: str, keys: Iterable[bytes]) -> dict[bytes, Any]:
    sought = sorted(keys)
    rows = bulk.select_by_key(connection, name, "aliases WHERE aliases.id = {key}", sought)
    return {sought[at]: cell for at, cell in rows}
