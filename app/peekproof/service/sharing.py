"""Stores an outcome once, and gets it to each experiment that knows its person, now or later.

An experiment takes a person's stored outcomes when it first hears of them, and is handed each later
one as it comes. Either way it logs them as its own events, and its ledger tells repeats apart.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from sqlalchemy import Connection

from peekproof.engine.experiment import Experiment
from peekproof.engine.work import Work
from peekproof.service.portions import portions
from peekproof.service.subscriptions import Subscribers
from peekproof.store import aliases, journal, memberships, outcomes
from peekproof.store.bulk import Writes
from peekproof.store.outcomes import Row, Stored, family_of
from peekproof.timing import to_micros
from peekproof.units.history import precedes
from peekproof.units.intake import unit_key
from peekproof.units.ledger import MAX_VALUES_A_UNIT, KeyedEntries, Ledger
from peekproof.units.links import Persons, with_other_ids
from peekproof.units.merges import count_passed
from peekproof.units.people import People, passed_on, unit_for
from peekproof.units.records import NEVER, UNEXPOSED, Entry, Fate, Head, Unit
from peekproof.units.shared import (
    SharedOutcome,
    Source,
    entry_of,
    history_of,
    is_past_windows,
    names_by_source,
)

# The first value stands, and one more shows a conflict, so a few versions of an outcome suffice.
_MOST_VERSIONS = 8
# One id may come with several names, or at several times for a rate.
_MOST_UNDER_AN_ID = 200
# History must leave a unit room for the values of its windows.
_MOST_HISTORY = MAX_VALUES_A_UNIT // 4
_MILDEST = min(Fate)


@dataclass(slots=True)
class Sent:
    person: bytes
    outcome: SharedOutcome
    subscribers: Subscribers
    visitor: str | int | None = None
    """A second id that came with it."""
    identity: int = 0
    wanted: bool = False
    """Whether a running experiment accepts it or it is history, so that it is worth storing."""

    @property
    def family(self) -> tuple[bytes, int]:
        return self.person, family_of(self.identity)

    def names(self, key: bytes) -> bool:
        """Whether it would have reached that unit with no sign-in."""
        return key == self.person or (self.visitor is not None and key == unit_key(self.visitor))


@dataclass(slots=True)
class Shares:
    """A job for the writer: outcomes for all experiments."""

    sent: list[Sent]
    checked_at: int

    @property
    def size(self) -> int:
        return len(self.sent)


@dataclass(slots=True)
class Report:
    """What became of the first of some `Shares`: each one's gravest fate, and why any were
    rejected. The rest are to be sent again."""

    fates: list[Fate]
    reasons: dict[int, str] = field(default_factory=dict)
    full: dict[str, None] = field(default_factory=dict)
    """The keys of the experiments in which a unit had no room for one."""


@dataclass(slots=True)
class _Delivery:
    key: bytes
    number: int
    entry: Entry | str | None
    """None if the unit takes nothing of it."""
    report: Report
    at: int
    passed: Entry | None = None
    """All of it, if it came only under another of the person's ids."""
    kept: Fate = _MILDEST
    """Its fate in the store."""


class Sharing:
    """The shared outcomes of one transaction, which must keep exposures out while it lasts."""

    def __init__(
        self, connection: Connection, jobs: Sequence[Shares], now: int, persons: Persons
    ) -> None:
        self._persons = persons
        self._deliveries = defaultdict[Experiment, list[_Delivery]](list)
        self.reports: list[Report] = []
        """One for each job; none if the memberships must first catch up further."""
        everything = [sent for job in jobs for sent in job.sent]
        groups = {sent.subscribers for sent in everything}
        readers = set[int]().union(*(subscribers.experiments for subscribers in groups))
        people = with_other_ids(persons, (sent.person for sent in everything))
        if memberships.catch_up(connection, readers, people):
            return
        self._units = memberships.units_of(connection, sorted(people))
        counts = portions([[self._reach(sent.person) for sent in job.sent] for job in jobs])
        jobs = [Shares(j.sent[:count], j.checked_at) for j, count in zip(jobs, counts, strict=True)]
        families = {sent.family for job in jobs for sent in job.sent}
        self._families = outcomes.families(connection, sorted(families))
        self._rows: list[Row] = []
        self._latest: dict[tuple[Source, int], int] = {}
        self._hearers = defaultdict[Source, set[Subscribers]](set)
        self._now = now
        self.reports = [self._take(job) for job in jobs]
        self._wake_first_hearers(connection)
        writes = Writes(connection)
        outcomes.add(writes, self._rows)
        outcomes.note_latest(writes, self._latest, now)
        writes.send()

    @property
    def units(self) -> dict[Experiment, set[int]]:
        """The numbers of those that `deliver` needs loaded."""
        return {e: {each.number for each in own} for e, own in self._deliveries.items()}

    def deliver(self, works: Mapping[Experiment, Work]) -> None:
        for experiment in self._deliveries:
            self._deliver(experiment, works[experiment].ledger)

    def _deliver(self, experiment: Experiment, ledger: Ledger) -> None:
        # A unit may have been erased since it was looked up.
        due = [each for each in self._deliveries[experiment] if each.key in ledger.units]
        valid = [(each.key, each.entry) for each in due if isinstance(each.entry, Entry)]
        fates = iter(ledger.record([key for key, _ in valid], [entry for _, entry in valid]))
        for each in due:
            fate: Fate | None = None
            if isinstance(each.entry, str):
                ledger.reject(1, each.entry)
                fate = Fate.REJECTED
                each.report.reasons[each.at] = f"{experiment.key}: {each.entry}"
            elif each.entry:
                fate = next(fates)
            if each.passed:
                count_passed(ledger, each.key, each.passed, fate, shared=True)
            if fate is Fate.REJECTED and isinstance(each.entry, Entry):
                # The outcome is sound, and counts for others, so its sender has nothing to mend.
                fate, each.report.full[experiment.key] = each.kept, None
            if fate is not None:
                each.report.fates[each.at] = max(each.report.fates[each.at], fate)

    def _wake_first_hearers(self, connection: Connection) -> None:
        """A verdict may wait only for a first value, in an experiment that the clock has left."""
        for source, groups in self._hearers.items():
            since = outcomes.newest_reader(connection, source)
            for group in groups:
                if group.newest <= since:
                    group.heard.add(source)
            ids = [
                id
                for group in groups
                if group.newest > since
                for id, experiment in group.experiments.items()
                if experiment.registered_at > since
            ]
            if ids:
                journal.wake(connection, ids, self._now)

    def _take(self, job: Shares) -> Report:
        report = Report([])
        for at, sent in enumerate(job.sent):
            outcome, subscribers = sent.outcome, sent.subscribers
            family = self._families[sent.family]
            time = None if outcome.time is None else to_micros(outcome.time)
            if time is not None and (sent.wanted or not subscribers.running):
                for source in outcome.sources:
                    mark = source, subscribers.newest
                    if source not in subscribers.heard:
                        self._hearers[source].add(subscribers)
                    self._latest[mark] = max(time, self._latest.get(mark, time))
            unreached, withheld = len(subscribers.running) + subscribers.catalogued, False
            deliveries = []
            for id, (key, unit) in self._units_for(sent.person).items():
                if id not in subscribers.experiments:
                    continue
                if id in subscribers.longest and is_past_windows(
                    unit, time, subscribers.longest[id]
                ):
                    withheld |= id in subscribers.summing and outcome.id is not None
                    continue
                experiment = subscribers.experiments[id]
                for first in _withheld_from(experiment, unit, sent, family) if family else ():
                    delivery = _Delivery(key, unit.number, first, Report([_MILDEST]), 0)
                    self._deliveries[experiment].append(delivery)
                entry = entry_of(experiment.intake, outcome, job.checked_at)
                passed = None
                if key != sent.person and isinstance(entry, Entry):
                    passed = None if sent.names(key) else entry
                    entry = passed_on(experiment.layout, entry, unit)
                # A running experiment was told of its rejections when the outcome was checked.
                if passed or (entry and not (isinstance(entry, str) and id in subscribers.running)):
                    deliveries.append(_Delivery(key, unit.number, entry, report, at, passed))
                    self._deliveries[experiment].append(deliveries[-1])
                    unreached -= bool(entry) and id in subscribers.running
            # Only the store then knows the id, and a resend with an earlier time must not count.
            fate = self._keep(sent, family) if sent.wanted or withheld else Fate.AFTER_STOP
            for delivery in deliveries:
                delivery.kept = fate
            # A ledger also knows what came by its own route, or before an upgrade.
            report.fates.append(fate if unreached else _MILDEST)
        return report

    def _reach(self, key: bytes) -> int:
        """At most how many experiments an outcome goes to."""
        if person := self._persons.get(key):
            return sum(len(self._units.get(own, ())) for own in person)
        return len(self._units.get(key, ()))

    def _units_for(self, key: bytes) -> dict[int, tuple[bytes, Unit]]:
        """In each experiment, the unit that stands for an id, with that unit's key."""
        found = {id: (key, unit) for id, unit in self._units.get(key, {}).items()}
        if person := self._persons.get(key):
            by_experiment = defaultdict[int, dict[bytes, Unit]](dict)
            for own in person:
                for id, unit in self._units.get(own, {}).items():
                    by_experiment[id][own] = unit
            for id, units in by_experiment.items():
                if first := unit_for(key, person, units):
                    found[id] = first, units[first]
        return found

    def _keep(self, sent: Sent, family: list[Row]) -> Fate:
        outcome, newest = sent.outcome, sent.subscribers.newest
        fate, version, arrived_at = Fate.ACCEPTED, 0, self._now + len(self._rows)
        if family:
            versions = [row for row in family if row.identity == sent.identity]
            # An experiment that was registered since a version was stored must get one of its own.
            known = [row.stored.outcome for row in versions if row.stored.newest_reader >= newest]
            fate = Fate.CONFLICT if known and _contradicts(outcome, known) else fate
            if any(o.values == outcome.values and o.segments == outcome.segments for o in known):
                return Fate.DUPLICATE if fate is Fate.ACCEPTED else fate
            if len(known) >= _MOST_VERSIONS or len(family) >= _MOST_UNDER_AN_ID:
                return Fate.CONFLICT
            # They are taken in this order, in which no version overtakes, whatever the clocks say.
            version = versions[-1].version + 1 if versions else 0
            arrived_at = max(arrived_at, family[-1].arrived_at + 1)
        row = Row(sent.person, sent.identity, version, arrived_at, Stored(outcome, newest))
        family.append(row)
        self._rows.append(row)
        return fate


def _withheld_from(
    experiment: Experiment, unit: Unit, sent: Sent, family: list[Row]
) -> Iterator[Entry]:
    """Earlier sendings of the id that were past the unit's windows. The first must stand."""
    if sent.outcome.id is None or experiment.id not in sent.subscribers.summing:
        return
    longest = sent.subscribers.longest.get(experiment.id, NEVER)
    for row in family:
        earlier = row.stored.outcome
        if (
            earlier.id == sent.outcome.id
            and row.arrived_at >= experiment.registered_at
            and earlier.time
            and is_past_windows(unit, to_micros(earlier.time), longest)
            and isinstance(entry := entry_of(experiment.intake, earlier, row.arrived_at), Entry)
        ):
            yield entry


def _contradicts(outcome: SharedOutcome, earlier: Sequence[SharedOutcome]) -> bool:
    """The first amount under each name stands, and a null is no amount."""
    first = {n: a for o in reversed(earlier) for n, a in o.values.items() if a is not None}
    return any(a is not None and a != first.get(n, a) for n, a in outcome.values.items())


class EarlierOutcomes:
    """Gives an experiment's ledger the stored outcomes of the people who are new to it.

    Of those sent before its registration it gives only what precedes the exposure, but all of that:
    an earlier exposure may be on its way, whose history reaches further back.
    """

    def __init__(self, connection: Connection, experiment: Experiment, having: set[bytes]) -> None:
        self._connection, self._experiment = connection, experiment
        self._unread, self._unexposed = having, set(having if experiment.layout.history else ())

    def __call__(self, keys: Sequence[bytes], entries: Sequence[Entry] = ()) -> KeyedEntries:
        new, exposed_at = self._unread.intersection(keys), dict[bytes, int]()
        for key, entry in zip(keys, entries, strict=False) if self._unexposed else ():
            if entry.variant != UNEXPOSED and entry.time and key in self._unexposed:
                exposed_at[key] = min(entry.time, exposed_at.get(key, NEVER))
        if not (new or exposed_at):
            return [], []
        self._unread -= new
        self._unexposed.difference_update(exposed_at)
        intake, registered_at = self._experiment.intake, self._experiment.registered_at
        found = defaultdict[bytes, list[tuple[int, int, bytes, Entry]]](list)
        rows = outcomes.of_people(self._connection, sorted(new.union(exposed_at)))
        for person, _, version, at, stored in rows:
            outcome, own = stored.outcome, found[person]
            read: Entry | str | None = None
            if stored.newest_reader < registered_at:
                time = to_micros(outcome.time) if outcome.time else NEVER
                if precedes(time, exposed_at.get(person, 0)) and len(own) < _MOST_HISTORY:
                    read = history_of(intake, outcome, at)
            # One past the limit, so that the ledger reports it.
            elif person in new and len(own) <= MAX_VALUES_A_UNIT:
                read = entry_of(intake, outcome, at)
            if isinstance(read, Entry):
                own.append((at, version, person, read))
        ordered = sorted(chain.from_iterable(found.values()), key=lambda each: each[:3])
        return [each[2] for each in ordered], [each[3] for each in ordered]


def people_of(connection: Connection, work: Work, persons: Persons) -> People:
    def stored(keys: Sequence[bytes], exposures: Sequence[Entry]) -> KeyedEntries:
        return EarlierOutcomes(connection, work.experiment, set(keys))(keys, exposures)

    return People(work.ledger, persons, partial(aliases.times_of, connection), stored)


def follow_sources(connection: Connection, experiment: Experiment, head: Head) -> None:
    """Horizons go by everyone's values, though the ledger is handed only its own people's."""
    layout = experiment.layout
    fed = names_by_source(layout)
    for source, time, arrived_at in outcomes.latest(connection, fed, experiment.registered_at):
        for name in fed[source]:
            position = layout.named[name].position
            if time > head.latest_values.get(position, (0, 0))[0]:
                head.latest_values[position] = time, arrived_at
