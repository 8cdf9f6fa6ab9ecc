"""Stores links between ids, and makes each person one unit in the experiments that know them.

Where that is too much for one transaction, it stores what is left with the link, and does that in
further turns before it answers.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Container, Coroutine, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.service import metrics
from peekproof.service.portions import VALUES_A_TURN, portions, values_of
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder
from peekproof.service.sharing import people_of
from peekproof.service.subscriptions import Subscriptions, takes_loose_values
from peekproof.service.writer import Writer
from peekproof.store import aliases, memberships, outcomes
from peekproof.units.commands import Events
from peekproof.units.links import TAKEN, TOO_MANY, Link, Person, Persons, join, link_times
from peekproof.units.records import Fate, Unit

T = TypeVar("T")

_AT_ONCE = 2000
_MOST_WAITING = 10_000
_PEOPLE_A_TURN = 200
_SECONDS_BETWEEN_CHECKS = 5
_LABELS: dict[Fate | str, str] = {
    Fate.ACCEPTED: "accepted",
    Fate.DUPLICATE: "duplicate",
    TAKEN: "taken",
    TOO_MANY: "too_many",
}


_Units = dict[tuple[bytes, int], dict[bytes, Unit]]
"""By a person's id and an experiment, their units in it."""


class Linked(NamedTuple):
    fates: list[Fate | str]
    unfinished: Persons
    """The people whom some experiment has still to make one unit."""


class _Group:
    """The links of the requests that share a transaction."""

    def __init__(self, commit: "Callable[[_Group], Coroutine[None, None, Linked]]"):
        self.links, self.lists, self.begun = list[Link](), set[Subscriptions](), False
        self.linked = asyncio.create_task(commit(self))


class Linker:
    """Requests that wait at one moment share a transaction."""

    def __init__(self, reader: Reader, recorder: Recorder, writer: Writer) -> None:
        self._reader, self._recorder, self._writer = reader, recorder, writer
        self._turn, self._waiting = asyncio.Lock(), 0
        self._last: _Group | None = None
        self._finishing = asyncio.Lock()

    async def link(self, links: Sequence[Link], subscriptions: Subscriptions) -> list[Fate | str]:
        """Each link's fate, or why it was refused, once they are committed."""
        fates: list[Fate | str] = []
        for start in range(0, len(links), _AT_ONCE):
            fates += await self._join_group(links[start : start + _AT_ONCE], subscriptions)
        for fate, label in _LABELS.items():
            metrics.aliases.labels(label).inc(fates.count(fate))
        return fates

    async def resume(self) -> float:
        """Finishes links that a failed request or a dead process left. Returns the next pause."""
        await self._finish_everywhere(await self._read(aliases.unjoined_people))
        return _SECONDS_BETWEEN_CHECKS

    async def finish_in(self, experiment: Experiment) -> None:
        """Before a step that would fix its figures for good."""
        keys = await self._read(lambda c: aliases.unjoined_people(c, experiment.id))
        await self._finish(keys, [experiment])

    async def joined(self, key: bytes) -> Person:
        """The person's ids, once every experiment has made them one unit."""
        person = await self._read(lambda connection: aliases.ids_of(connection, key))
        unjoined = partial(aliases.unjoined_of, keys=person)
        if await self._read(unjoined):
            await self._finish_everywhere(person)
            for unreadable in self._reader.unreadable:
                if await self._read(unjoined):
                    raise unreadable.refusal()
        return person

    async def unlink(self, person: Person) -> bool:
        """Returns False if the person has gained an id since `joined`."""

        def unlink() -> bool:
            with self._recorder.writing([], len(person), "shared") as connection:
                return aliases.erase(connection, person)

        return await self._writer.run(unlink)

    async def close(self) -> None:
        if self._last:
            await asyncio.wait([self._last.linked])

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
            fates, unfinished = await asyncio.shield(group.linked)
            ids = {id for link in links for key in link for id in unfinished.get(key, ())}
            await self._finish(ids, lists.by_key.values())
            return fates[own]
        finally:
            self._waiting -= 1

    async def _commit(self, group: _Group) -> Linked:
        async with self._turn:
            group.begun = True
            experiments = {e.id: e for each in group.lists for e in each.by_key.values()}
            while True:
                linked = await self._writer.run(record, self._recorder, group.links, experiments)
                if linked.fates:
                    return linked

    async def _read(self, query: Callable[[Connection], T]) -> T:
        def read() -> T:
            with self._recorder.database.read() as connection:
                return query(connection)

        return await asyncio.to_thread(read)

    async def _finish_everywhere(self, keys: Sequence[bytes]) -> None:
        if keys:
            experiments = await asyncio.to_thread(self._reader.unarchived)
            await self._finish(keys, filter(takes_loose_values, experiments))

    async def _finish(self, keys: Iterable[bytes], experiments: Iterable[Experiment]) -> None:
        left, by_id = sorted(keys), {experiment.id: experiment for experiment in experiments}
        while left:
            # So that other writes never find several of these turns queued before them.
            async with self._finishing:
                await self._writer.give_way()
                left = await self._writer.run(finish, self._recorder, left, by_id)


def record(
    recorder: Recorder, links: Sequence[Link], experiments: Mapping[int, Experiment]
) -> Linked:
    """On the writer's thread. Gives no fates if the memberships must first catch up further."""
    # Most calls that carry two ids repeat a link, and need no lock.
    with recorder.database.read() as connection:
        fates, persons, grown = _join(connection, links)
        if not grown:
            return Linked(fates, _unfinished(connection, persons))
    with recorder.writing(experiments.values(), len(links), "shared") as connection:
        if memberships.catch_up(connection, experiments):
            return Linked([], {})
        fates, persons, grown = _join(connection, links)
        now = aliases.next_time(connection, recorder.clock())
        times = aliases.times_of(connection, grown) | link_times(links, fates, now)
        aliases.save(connection, set(grown.values()), times)
        units = _units_of(connection, grown, experiments)
        done = _unite(recorder, connection, grown, units, experiments)
        aliases.note_unjoined(connection, units.keys() - done)
        return Linked(fates, _unfinished(connection, persons))


def finish(
    recorder: Recorder, keys: list[bytes], experiments: Mapping[int, Experiment]
) -> list[bytes]:
    """Does a turn's worth of what `record` left of some people. Returns those who may have more."""
    with recorder.writing(experiments.values(), VALUES_A_TURN, "shared") as connection:
        if memberships.catch_up(connection, experiments):
            return keys
        some = keys[:_PEOPLE_A_TURN]
        due = {row for row in aliases.unjoined_of(connection, some) if row[1] in experiments}
        persons = aliases.persons_of(connection, some)
        units = _units_of(connection, persons, experiments)
        # The person may have joined another since, or lost the units.
        own = {(k, id): units.get((persons.get(k, (k,))[0], id), {}) for k, id in sorted(due)}
        done = _unite(recorder, connection, persons, own, experiments)
        aliases.note_joined(connection, done)
    return sorted({key for key, _ in due - done}) + keys[_PEOPLE_A_TURN:]


def _unfinished(connection: Connection, persons: Persons) -> Persons:
    found = {persons[key] for key, _ in aliases.unjoined_of(connection, persons)}
    return {key: person for person in found for key in person}


def _units_of(connection: Connection, persons: Persons, experiments: Container[int]) -> _Units:
    found: _Units = defaultdict(dict)
    for key, units in memberships.units_of(connection, sorted(persons)).items():
        for id in filter(experiments.__contains__, units):
            found[persons[key][0], id][key] = units[id]
    return found


def _unite(
    recorder: Recorder,
    connection: Connection,
    persons: Persons,
    units: _Units,
    experiments: Mapping[int, Experiment],
) -> set[tuple[bytes, int]]:
    """Makes one unit of as many people's as there is time for. Returns the places that are done."""
    stored = outcomes.counts(connection, sorted(persons), VALUES_A_TURN + 1) if units else {}
    weights = [[1 + values_of(persons.get(k, ()), stored, own)] for (k, _), own in units.items()]
    taken = list(compress(units, portions(weights)))
    numbers, known = defaultdict[Experiment, set[int]](set), defaultdict(set)
    for key, id in filter(units.get, taken):
        numbers[experiments[id]].update(unit.number for unit in units[key, id].values())
        known[experiments[id]].add(persons[key])
    if numbers:
        transaction = recorder.transaction(connection, numbers)
        for experiment, work in transaction.works.items():
            if work.ledger.head.state != "archived":
                people_of(connection, work, persons).link(sorted(known[experiment]))
                work.command = Events.of(work.ledger)
        transaction.save()
    return set(taken)


def _join(
    connection: Connection, links: Sequence[Link]
) -> tuple[list[Fate | str], Persons, Persons]:
    """The fates, the people whom the links would name, and those of them who would gain an id."""
    before = aliases.persons_of(connection, (key for link in links for key in link))
    after = dict(before)
    fates = [join(after, link) for link in links]
    return fates, after, {key: own for key, own in after.items() if own is not before.get(key)}
