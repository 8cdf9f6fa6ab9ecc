"""The links between ids."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Connection, delete, func, select, tuple_

from peekproof.store import bulk, driver
from peekproof.store.tables import aliases, snapshots, unjoined
from peekproof.units.links import LinkTimes, Person

_KEY_BYTES = 16
_PAGE = 2000


class Linked:
    """Finds people, and spares the ids that have no link a look-up. For one thread.

    It keeps a bit for the first bytes of each linked id, and follows the table in order of time.
    """

    def __init__(self) -> None:
        self._bits = bytearray()
        self._newest: tuple[int, bytes] | None = None

    def persons_of(self, connection: Connection, keys: Iterable[bytes]) -> dict[bytes, Person]:
        if self._follow(connection):
            bits = self._bits
            keys = [k for k in keys if bits[int.from_bytes(k[:3])] >> k[3] % 8 & 1] if bits else ()
        return persons_of(connection, keys)

    def _follow(self, connection: Connection) -> bool:
        """Reads a page of new links. Returns whether that was all of them."""
        since = self._newest[0] if self._newest else 1
        rows = driver.run(
            connection,
            "SELECT linked_at, id, ids FROM aliases WHERE linked_at >= ? "
            f"ORDER BY linked_at LIMIT {_PAGE}",
            (since,),
        )
        if self._newest and not (rows and rows[0][:2] == self._newest):
            # It was erased or lost in a restore, so an earlier time may have been given out again.
            self._newest = None
            return False
        for time, was, unit in rows:
            self._bits, self._newest = self._bits or bytearray(2**24), (time, was)
            for key in (was, unit):
                self._bits[int.from_bytes(key[:3])] |= 1 << key[3] % 8
        return len(rows) < _PAGE


def next_time(connection: Connection, now: int) -> int:
    """Under the lock of links. `Linked` needs their times to rise, whatever the clocks say."""
    return max(now, (connection.scalar(select(func.max(aliases.c.linked_at))) or 0) + 1)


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


def is_whole(connection: Connection, person: Person) -> bool:
    """False if the person has gained an id since they were read."""
    return set(ids_of(connection, person[0])).issubset(person)


def erase(connection: Connection, person: Person) -> bool:
    """Does nothing, and returns False, unless the person `is_whole`."""
    if whole := is_whole(connection, person):
        connection.execute(delete(aliases).where(aliases.c.id.in_(person)))
        connection.execute(delete(unjoined).where(unjoined.c.person.in_(person)))
    return whole


def note_unjoined(connection: Connection, rows: Iterable[tuple[bytes, int]]) -> None:
    """Each is a person's id and an experiment, which may be noted already."""
    rows = set(rows)
    writes = bulk.Writes(connection)
    writes.insert(unjoined, sorted(rows - set(unjoined_of(connection, (key for key, _ in rows)))))
    writes.send()


def unjoined_of(connection: Connection, keys: Iterable[bytes]) -> list[tuple[bytes, int]]:
    sought = sorted(set(keys))
    rows = bulk.select_by_key(connection, "experiment", "unjoined WHERE person = {key}", sought)
    return [(sought[at], experiment) for at, experiment in rows]


def unjoined_people(connection: Connection, experiment: int | None = None) -> list[bytes]:
    """In one experiment, or in any that is not archived."""
    unarchived = select(snapshots.c.experiment).where(snapshots.c.state != "archived")
    where = unjoined.c.experiment.in_(unarchived if experiment is None else [experiment])
    return list(connection.scalars(select(unjoined.c.person).where(where).distinct()))


def note_joined(connection: Connection, rows: Collection[tuple[bytes, int]]) -> None:
    connection.execute(delete(unjoined).where(tuple_(*unjoined.c).in_(rows)))


def _column(connection: Connection, name: str, keys: Iterable[bytes]) -> dict[bytes, Any]:
    sought = sorted(keys)
    rows = bulk.select_by_key(connection, name, "aliases WHERE aliases.id = {key}", sought)
    return {sought[at]: cell for at, cell in rows}
