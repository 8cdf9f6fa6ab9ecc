"""Stores links between ids, and makes each person one unit in the experiments that know them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence

from sqlalchemy import Connection

from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.service import metrics
from peekproof.service.recorder import Recorder
from peekproof.service.sharing import people_of
from peekproof.service.subscriptions import Subscriptions
from peekproof.service.writer import Writer
from peekproof.store import aliases, memberships
from peekproof.units.commands import Events
from peekproof.units.links import TAKEN, TOO_MANY, Link, Person, join, link_times
from peekproof.units.records import Fate

_AT_ONCE = 2000
_MOST_WAITING = 10_000
_LABELS: dict[Fate | str, str] = {
    Fate.ACCEPTED: "accepted",
    Fate.DUPLICATE: "duplicate",
    TAKEN: "taken",
    TOO_MANY: "too_many",
}


class _Group:
    """The links of the requests that share a transaction."""

    def __init__(self, commit: "Callable[[_Group], Coroutine[None, None, list[Fate | str]]]"):
        self.links, self.lists, self.begun = list[Link](), set[Subscriptions](), False
        self.fates = asyncio.create_task(commit(self))


class Linker:
    """Requests that wait at one moment share a transaction."""

    def __init__(self, recorder: Recorder, writer: Writer) -> None:
        self._recorder, self._writer = recorder, writer
        self._turn, self._waiting = asyncio.Lock(), 0
        self._last: _Group | None = None

    async def link(self, links: Sequence[Link], subscriptions: Subscriptions) -> list[Fate | str]:
        """Each link's fate, or why it was refused, once they are committed."""
        fates: list[Fate | str] = []
        for start in range(0, len(links), _AT_ONCE):
            fates += await self._join_group(links[start : start + _AT_ONCE], subscriptions)
        for fate, label in _LABELS.items():
            metrics.aliases.labels(label).inc(fates.count(fate))
        return fates

    async def ids_of(self, key: bytes) -> Person:
        return await self._writer.transact(lambda connection: aliases.ids_of(connection, key))

    async def unlink(self, person: Person) -> bool:
        """Returns False if the person has gained an id since `ids_of`."""

        def unlink() -> bool:
            with self._recorder.writing([], len(person), "shared") as connection:
                return aliases.erase(connection, person)

        return await self._writer.run(unlink)

    async def close(self) -> None:
        if self._last:
            await asyncio.wait([self._last.fates])

    async def _join_group(self, links: Sequence[Link], lists: Subscriptions) -> list[Fate | str]:
        if self._waiting >= _MOST_WAITING:
            raise UnavailableError("The service is saturated: send the request again shortly.")
        if not (group := self._last) or group.begun or len(group.links) >= _AT_ONCE:
            group = self._last = _Group(self._commit)
        own = slice(len(group.links), len(group.links) + len(links))
        group.links += links
        group.lists.add(lists)
        self._waiting += 1
        try:
            return (await asyncio.shield(group.fates))[own]
        finally:
            self._waiting -= 1

    async def _commit(self, group: _Group) -> list[Fate | str]:
        async with self._turn:
            group.begun = True
            experiments = {e.id: e for each in group.lists for e in each.by_key.values()}
            while True:
                fates = await self._writer.run(record, self._recorder, group.links, experiments)
                if fates:
                    return fates


def record(
    recorder: Recorder, links: Sequence[Link], experiments: Mapping[int, Experiment]
) -> list[Fate | str]:
    """On the writer's thread. Gives no fates if the memberships must first catch up further."""
    # Most calls that carry two ids repeat a link, and need no lock.
    with recorder.database.read() as connection:
        fates, grown = _join(connection, links)
    if not grown:
        return fates
    with recorder.writing(experiments.values(), len(links), "shared") as connection:
        if memberships.catch_up(connection, experiments):
            return []
        fates, grown = _join(connection, links)
        now = aliases.next_time(connection, recorder.clock())
        times = aliases.times_of(connection, grown) | link_times(links, fates, now)
        aliases.save(connection, set(grown.values()), times)
        numbers, known = defaultdict[Experiment, set[int]](set), defaultdict(set)
        for key, units in memberships.units_of(connection, sorted(grown)).items():
            for id in units.keys() & experiments.keys():
                numbers[experiments[id]].add(units[id].number)
                known[experiments[id]].add(grown[key])
        if numbers:
            transaction = recorder.transaction(connection, numbers)
            for experiment, work in transaction.works.items():
                if work.ledger.head.state != "archived":
                    people_of(connection, work, grown).link(sorted(known[experiment]))
                    work.command = Events.of(work.ledger)
            transaction.save()
    return fates


def _join(
    connection: Connection, links: Sequence[Link]
) -> tuple[list[Fate | str], dict[bytes, Person]]:
    """The fates, and by each of their keys the people who would gain an id."""
    before = aliases.persons_of(connection, (key for link in links for key in link))
    after = dict(before)
    fates = [join(after, link) for link in links]
    return fates, {key: person for key, person in after.items() if person is not before.get(key)}
