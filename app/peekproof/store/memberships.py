"""Which experiments know a person.

An index on random keys is dear, so only experiments that read shared outcomes are in it, and their
units join it in bulk, after they were stored and before it is next read.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence

from msgspec import msgpack
from sqlalchemy import Connection

from peekproof.store import bulk, driver, holds, journal
from peekproof.store.tables import first_unit_id
from peekproof.units.records import Unit

_PAGE = 25_000

_BEHIND = "SELECT experiment FROM heads WHERE coalesce(unindexed, 1) > 0"
_KEYS = "SELECT key FROM units WHERE id >= ? AND id < ?"
_ADD = (
    "INSERT INTO memberships (person, unit) SELECT key, id FROM units "
    "WHERE id >= ? AND id < ? ORDER BY key"
)

_decode = msgpack.Decoder(Unit).decode


def catch_up(
    connection: Connection, experiments: Container[int], people: Collection[bytes] = ()
) -> int:
    """Adds a page of the experiments' units. Returns how many are still to be added.

    If only some `people` are sought, it does not wait for a locked experiment that lacks none.
    """
    behind = [id for (id,) in driver.run(connection, _BEHIND) if id in experiments]
    if people and (held := holds.held.get().intersection(behind)):
        for row in journal.read_heads(connection, list(held)).values():
            if not _may_lack(connection, row, people):
                behind.remove(row.experiment)
    if not behind:
        return 0
    rows, room, left = list(journal.lock_heads(connection, behind).values()), _PAGE, 0
    for row in rows:
        missing = row.head.units if row.unindexed is None else row.unindexed
        if taken := min(missing, room):
            first = first_unit_id(row.experiment) + row.head.units - missing
            driver.run(connection, _ADD, (first, first + taken))
        row.unindexed, room = missing - taken, room - taken
        left += row.unindexed
    writes = bulk.Writes(connection)
    journal.save_heads(writes, rows)
    writes.send()
    return left


def _may_lack(connection: Connection, row: journal.HeadRow, people: Collection[bytes]) -> bool:
    if row.unindexed is None or row.unindexed > _PAGE:
        return True
    end = first_unit_id(row.experiment) + row.head.units
    keys = driver.run(connection, _KEYS, (end - row.unindexed, end))
    return not {key for (key,) in keys}.isdisjoint(people)


def units_of(connection: Connection, people: Sequence[bytes]) -> dict[bytes, dict[int, Unit]]:
    """By person and experiment. They are read with no lock, and only to be looked at."""
    found = defaultdict[bytes, dict[int, Unit]](dict)
    # Given a join, PostgreSQL scans all units for each person until it has analysed the tables.
    columns = "unit, (SELECT state FROM units WHERE units.id = unit)"
    rows = bulk.select_by_key(connection, columns, "memberships WHERE person = {key}", people)
    for at, unit, state in rows:
        if state:
            found[people[at]][unit // first_unit_id(1)] = _decode(state)
    return found
