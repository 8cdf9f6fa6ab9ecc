"""An experiment's units, kept in memory."""

from collections.abc import Iterable
from heapq import heappop, heappush

from peekproof.units.commands import Deadline
from peekproof.units.layout import Layout
from peekproof.units.ledger import Ledger
from peekproof.units.records import Unit
from peekproof.units.windows import deadlines

_Queue = list[tuple[int, int | None, bytes]]


class UnitsInMemory:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._units: dict[bytes, Unit] = {}
        self._keys: list[bytes] = []
        self._queues: tuple[_Queue, _Queue] = [], []
        """Soonest first, by "ends" and by "due". A unit's outdated places are skipped."""

    def load(self, keys: Iterable[bytes]) -> dict[bytes, Unit]:
        known = self._units
        return {key: known[key] for key in keys if key in known}

    def save(self, ledger: Ledger) -> None:
        created = dict(zip(ledger.created_keys, ledger.created, strict=True))
        self._keys += created
        self._units |= created
        if ledger.has_deadlines:
            for key, unit in (created | ledger.changed).items():
                *times, turn = deadlines(self._layout, unit)
                for queue, time in zip(self._queues, times, strict=True):
                    if time is not None:
                        heappush(queue, (time, turn, key))

    def reached(self, deadline: Deadline, time: int, limit: int) -> dict[bytes, Unit]:
        which, found = deadline == "due", dict[bytes, Unit]()
        queue = self._queues[which]
        while queue and queue[0][0] <= time and len(found) < limit:
            listed, _, key = heappop(queue)
            if (unit := self._units.get(key)) and deadlines(self._layout, unit)[which] == listed:
                found[key] = unit
        return found

    def drop(self, expired: Iterable[Unit]) -> None:
        for unit in expired:
            del self._units[self._keys[unit.number]]

    def erase(self, number: int) -> None:
        """Only a log erases here, and it names nobody."""
