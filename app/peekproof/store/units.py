"""Finds units, erases them and drops them."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from secrets import token_bytes

import numpy as np
from msgspec import msgpack
from sqlalchemy import Column, ColumnElement, Connection, delete, func, select, tuple_, update

from peekproof.store import bulk, journal, prefixes
from peekproof.store.directory import Directory
from peekproof.store.tables import first_unit_id, memberships, unit_values, units, unjoined
from peekproof.store.unit_values import read_unit
from peekproof.units.commands import Deadline
from peekproof.units.ledger import Ledger
from peekproof.units.records import Unit

_PAGE = 25_000
_MOST_UNITS_IN_MEMORY = 100_000_000


class UnitStore:
    """Used by one thread. If it `writes`, then only while it holds the experiments' locks."""

    def __init__(self, *, writes: bool = False) -> None:
        self._writes = writes
        self._directories: OrderedDict[int, Directory] = OrderedDict()
        self._last_seen: dict[int, tuple[int, int]] = {}

    def follow(self, connection: Connection, rows: Collection[journal.HeadRow]) -> None:
        """Forgets each experiment whose log has lost the last entry that this process saw.

        After a restore or a failover, unit numbers are given out again. A directory from before
        would miss their new owners, and a retry would then count them twice.
        """
        moved = [
            (row.experiment, *seen)
            for row in rows
            if (seen := self._last_seen.get(row.experiment))
            and seen != (row.seq, row.head.logged_at)
        ]
        if moved:
            self.forget(journal.missing_from_log(connection, moved))
        self.saw(rows)

    def saw(self, rows: Iterable[journal.HeadRow]) -> None:
        self._last_seen.update((row.experiment, (row.seq, row.head.logged_at)) for row in rows)

    def catch_up(self, connection: Connection, experiment: int, size: int) -> bool:
        """Reads some of the units that memory lacks. Returns whether it now has all `size`."""
        directory = self._directory(experiment, size)
        if directory.size < size:
            start, mend = directory.size, self._writes
            directory.add(prefixes.read(connection, experiment, start, size, mend=mend))
        return directory.size == size

    def load(
        self,
        connection: Connection,
        wanted: Mapping[int, tuple[int, Collection[bytes]]],
        numbered: Mapping[int, Collection[int]] = {},
    ) -> dict[int, dict[bytes, Unit]]:
        """Given each experiment's number of units and some keys, finds the units that have them.

        The `numbered` units are loaded too.
        """
        ids = [first_unit_id(e) + number for e, numbers in numbered.items() for number in numbers]
        for experiment, (size, keys) in wanted.items():
            if keys:
                while not self.catch_up(connection, experiment, size):
                    pass
                base = first_unit_id(experiment)
                numbers = self._directories[experiment].candidates(prefixes.of_keys(keys))
                ids += [base + number for number in numbers]
        found: dict[int, dict[bytes, Unit]] = {
            experiment: {} for experiment in {*wanted, *numbered}
        }
        if ids:
            query = "SELECT experiment, key, state FROM units WHERE id {among}"
            for experiment, key, state in bulk.select_among(connection, query, ids):
                found[experiment][key] = read_unit(connection, experiment, state)
        return found

    def note_created(self, connection: Connection, experiment: int, ledger: Ledger) -> None:
        """Called once they have been written."""
        keys, size = ledger.created_keys, ledger.head.units
        # Another experiment in this transaction may have pushed the directory out of memory.
        directory = self._directories.get(experiment)
        if keys and directory and directory.size == size - len(keys):
            latest = np.concatenate((directory.unfilled, added := prefixes.of_keys(keys)))
            directory.add(added)
            prefixes.store_filled(connection, experiment, latest, size)

    def forget(self, experiments: Iterable[int]) -> None:
        """After a failed transaction, memory may list units that were never stored."""
        for experiment in experiments:
            self._directories.pop(experiment, None)

    def _directory(self, experiment: int, size: int) -> Directory:
        directory = self._directories.get(experiment)
        if directory is None or directory.size > size:
            while size + sum(d.size for d in self._directories.values()) > max(
                size, _MOST_UNITS_IN_MEMORY
            ):
                self._directories.popitem(last=False)
            directory = self._directories[experiment] = Directory()
        self._directories.move_to_end(experiment)
        return directory


@dataclass(frozen=True)
class UnitsInDatabase:
    connection: Connection
    experiment: int

    def reached(self, deadline: Deadline, time: int, limit: int) -> dict[bytes, Unit]:
        column = units.c[deadline]
        query = (
            select(units.c.key, units.c.state)
            .where(units.c.experiment == self.experiment, column <= time)
            .order_by(column, units.c.turn)
            .limit(limit)
        )
        rows = self.connection.execute(query).all()
        return {key: read_unit(self.connection, self.experiment, state) for key, state in rows}

    def next_due(self) -> int | None:
        mine = units.c.experiment == self.experiment, units.c.due.is_not(None)
        due: int | None = self.connection.scalar(select(func.min(units.c.due)).where(*mine))
        return due

    def erase(self, number: int) -> None:
        id = first_unit_id(self.experiment) + number
        state = self.connection.execute(select(units.c.state).where(units.c.id == id)).scalar_one()
        unit = read_unit(self.connection, self.experiment, state)
        # Its values' keys come from its identifier too.
        unit.timed = dict(enumerate(unit.timed.values())) if unit.timed else None
        unit.stored_apart = 0
        self.connection.execute(delete(unit_values).where(unit_values.c.unit == id))
        self._unlist(units.c.id == id)
        prefixes.scramble(self.connection, [id])
        erased = {"key": token_bytes(16), "state": msgpack.encode(unit)}
        self.connection.execute(update(units).where(units.c.id == id).values(erased))

    def drop(self, expired: Iterable[Unit]) -> None:
        if ids := [first_unit_id(self.experiment) + unit.number for unit in expired]:
            self._delete(lambda id: id.in_(ids))
            prefixes.scramble(self.connection, ids)

    def drop_some(self) -> bool:
        """Deletes a page of them, and says whether there were any."""
        base, end = first_unit_id(self.experiment), first_unit_id(self.experiment + 1)
        mine = units.c.id.between(base, end - 1)
        first = self.connection.scalar(select(func.min(units.c.id)).where(mine))
        prefixes.drop(self.connection, self.experiment)
        self.connection.execute(delete(unjoined).where(unjoined.c.experiment == self.experiment))
        if first is not None:
            self._delete(lambda id: id.between(first, min(first + _PAGE, end) - 1))
        return first is not None

    def _delete(self, chosen: Callable[[Column[int]], ColumnElement[bool]]) -> None:
        self.connection.execute(delete(unit_values).where(chosen(unit_values.c.unit)))
        self._unlist(chosen(units.c.id))
        self.connection.execute(delete(units).where(chosen(units.c.id)))

    def _unlist(self, chosen: ColumnElement[bool]) -> None:
        listed = tuple_(memberships.c.person, memberships.c.unit)
        found = select(units.c.key, units.c.id).where(chosen)
        self.connection.execute(delete(memberships).where(listed.in_(found)))
