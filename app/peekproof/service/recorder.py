"""Applies commands to stored experiments, each in one durable transaction."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.engine.analysis import Analysis
from peekproof.engine.describe import describe
from peekproof.engine.experiment import Experiment
from peekproof.engine.work import Work, first_entry, new_experiment
from peekproof.errors import ConflictError, InvalidInputError
from peekproof.looks.results import History
from peekproof.planning.plan import Plan
from peekproof.service.actor import signed
from peekproof.service.sharing import Shares, Sharing, follow_sources
from peekproof.service.transaction import Folded, Transaction, Turn, earliest, fold
from peekproof.store import (
    aliases,
    controls,
    experiments,
    journal,
    memberships,
    outcomes,
    recent_erasures,
    registrations,
    units,
)
from peekproof.store.bulk import Writes
from peekproof.store.database import Database, EventKind, lock_for_setup
from peekproof.store.erasure import Mentions
from peekproof.store.holds import LockedError
from peekproof.timing import Clock, wall_clock
from peekproof.units.commands import Archive, Command, Erase, Events, Heard
from peekproof.units.history import is_current
from peekproof.units.intake import Batch
from peekproof.units.ledger import Ledger
from peekproof.units.links import Person, Persons, with_other_ids
from peekproof.units.records import Fate, Head, Unit
from peekproof.units.shared import history_sources

T = TypeVar("T")

NOT_YET = object()


@dataclass(slots=True)
class Job(Generic[T]):
    """Events for one experiment. Many jobs share a transaction."""

    experiment: Experiment
    keys: Collection[bytes]
    """The units that `apply` needs loaded."""
    apply: Callable[[Ledger], T]
    batch: Batch | None = None
    """The events, if recording them is all that `apply` does. A turn may take only the first."""
    barred: set[bytes] | None = None
    """Only for assignment's exposures, which may have waited since before an erasure. It is filled
    with the keys of those that are rejected for that."""

    @property
    def size(self) -> int:
        return len(self.keys)


def events_job(
    experiment: Experiment, batch: Batch, barred: set[bytes] | None = None
) -> Job[list[Fate]]:
    return Job(experiment, batch.keys, batch.record, batch, barred)


def _record_assigned(
    batch: Batch, ledger: Ledger, erased: Mapping[bytes, int], barred: set[bytes]
) -> list[Fate]:
    """An exposure from before an erasure has gone with it, so it changes nothing."""
    times = [(key, entry.time or 0) for key, entry in zip(batch.keys, batch.entries, strict=True)]
    barred.update(key for key, time in times if time <= erased.get(key, 0))
    oldest = ledger.now - recent_erasures.LONGEST_PENDING
    due = [time >= oldest and key not in barred for key, time in times]
    keys, entries = list(compress(batch.keys, due)), list(compress(batch.entries, due))
    fates = iter(replace(batch, keys=keys, entries=entries).record(ledger))
    return [next(fates) if is_due else Fate.REJECTED for is_due in due]


def _run(jobs: Sequence[Job[Any]], transaction: Transaction, persons: Persons) -> Iterator[Any]:
    assigned = [key for job in jobs if job.barred is not None for key in job.keys]
    erased = recent_erasures.times_of(transaction.connection, assigned) if assigned else {}
    counts = transaction.portions([(job.experiment, job.batch) for job in jobs], persons)
    for job, count in zip(jobs, counts, strict=True):
        if job.experiment not in transaction.ready:
            yield NOT_YET
            continue
        ledger = transaction.works[job.experiment].ledger
        if job.batch is None:
            yield job.apply(ledger)
        elif job.size and not count:
            yield []
        else:
            batch = job.batch.part(0, count) if count < job.size else job.batch
            if job.barred is None:
                yield batch.record(ledger)
            else:
                yield _record_assigned(batch, ledger, erased, job.barred)


def has_logged_ids(experiment: Experiment, unit: Unit) -> bool:
    return bool(unit.timed) and any(value.adds_up for value in experiment.layout.values)


def _hear(row: journal.HeadRow, work: Work, stored: units.UnitsInDatabase) -> bool:
    """Takes note of the shared outcomes of others. Returns whether that needed a command."""
    if row.unindexed is None or not work.experiment.layout.windows:
        return False
    follow_sources(stored.connection, work.experiment, row.head)
    values, latest = work.experiment.layout.values, row.head.latest_values
    heard = [at for at, (time, _) in latest.items() if is_current(values[at], row.head, time)]
    return bool(work.apply(Heard(heard), stored))


class Recorder:
    def __init__(self, database: Database, clock: Clock = wall_clock) -> None:
        self.database = database
        self.clock = clock
        self._units = units.UnitStore(writes=True)
        self._linked = aliases.Linked()

    def register(
        self, registration: Registration, plan: Plan, rule: Rule, request: str = ""
    ) -> Experiment | None:
        """Stores what `freeze` returned. Returns None if the key is taken."""
        with self.database.write() as connection:
            lock_for_setup(connection)
            if experiments.request_fingerprint(connection, registration.key) is not None:
                return None
            return self.add(connection, registration, plan, rule, request, [])

    def add(
        self,
        connection: Connection,
        registration: Registration,
        plan: Plan,
        rule: Rule,
        request: str,
        earlier: History,
    ) -> Experiment:
        """Under the lock for setup. `earlier` is the history of a registration that it replaces."""
        if registration.layer:
            registrations.check_room(connection, registration.layer)
        head = Head(self.clock(), share=registration.share)
        registered = new_experiment(registration, plan, rule, head.registered_at).registered
        experiment = experiments.add(connection, registered, rule, request)
        controls.add(connection, experiment.id, controls.Labels(**registration.labels))
        row, writes = journal.HeadRow(experiment.id, 0, head, 0, None), Writes(connection)
        # Otherwise it looks for a person's stored outcomes only once one has been sent for it.
        if outcomes.has_had(connection, history_sources(experiment.layout)):
            row.unindexed = 0
        journal.save_heads(writes, [row])
        analysis = Analysis(registration, rule)
        status = describe(experiment, head, analysis)
        history = earlier + signed([first_entry(experiment, replaces=bool(earlier))])
        journal.save_snapshot(writes, row, analysis.dump(), status, history)
        writes.send()
        return experiment

    def record(self, jobs: Sequence[Job[Any] | Shares], turn: Turn | None = None) -> list[Any]:
        """Runs the jobs. Returns each one's result or, in a `turn`, `NOT_YET`."""
        own = [job for job in jobs if isinstance(job, Job)]
        shares = [job for job in jobs if isinstance(job, Shares)] if len(own) < len(jobs) else []
        wanted: dict[Experiment, list[bytes]] = {}
        for job in own:
            wanted.setdefault(job.experiment, []).extend(job.keys)
        rows = sum(job.size for job in jobs)
        with self.writing(wanted, rows, "shared" if shares else "own") as connection:
            senders = (sent.person for job in shares for sent in job.sent)
            persons = self._linked.persons_of(connection, chain(*wanted.values(), senders))
            if persons:
                wanted = {e: with_other_ids(persons, keys) for e, keys in wanted.items()}
            # Outcomes go first, so that this transaction's exposures find them stored.
            sharing = Sharing(connection, shares, self.clock(), persons) if shares else None
            numbered = sharing.units if sharing else {}
            transaction = Transaction(connection, self._units, wanted, self.clock, turn, numbered)
            works = transaction.works
            if sharing:
                sharing.deliver(works)
            transaction.offer_earlier_outcomes(wanted)
            if persons:
                transaction.route_people(persons)
            reports = iter(sharing.reports if sharing else ())
            done = _run(own, transaction, persons)
            results = [
                next(reports, NOT_YET) if isinstance(job, Shares) else next(done) for job in jobs
            ]
            for work in works.values():
                work.command = Events.of(work.ledger)
            transaction.save()
        return results

    def transaction(
        self, connection: Connection, numbered: Mapping[Experiment, Collection[int]]
    ) -> Transaction:
        """Over some stored units, inside `writing`."""
        return Transaction(connection, self._units, {}, self.clock, None, numbered)

    def index(self, experiment: Experiment) -> int:
        """Adds a page of its units to the memberships. Returns how many are left."""
        with self.database.write() as connection:
            return memberships.catch_up(connection, [experiment.id])

    def apply(self, experiment: Experiment, command: Command) -> Command | None:
        """Returns the command as it was logged, or None if it changed nothing."""
        with self._work(experiment) as (_, work, stored):
            return work.apply(command, stored)

    def apply_in(
        self, connection: Connection, experiment: Experiment, choose: Callable[[Head], Command]
    ) -> None:
        """In the caller's transaction, applies a command that needs no unit, but sees the head."""
        transaction = Transaction(connection, self._units, {experiment: ()}, self.clock, None)
        work = transaction.works[experiment]
        work.apply(choose(work.ledger.head), units.UnitsInDatabase(connection, experiment.id))
        transaction.save()

    def hear(self, experiment: Experiment) -> None:
        with self._work(experiment) as (transaction, work, stored):
            _hear(transaction.rows[experiment], work, stored)

    def tick(self, experiment: Experiment) -> bool:
        """Does some of what has fallen due. Returns whether more may be due already."""
        with self._work(experiment) as (transaction, work, stored):
            row = transaction.rows[experiment]
            if _hear(row, work, stored):
                return True
            if row.head.state == "archived":
                if stored.drop_some() | journal.drop_some_log(stored.connection, experiment.id):
                    return True
                row.wake = None
            elif aliases.unjoined_people(stored.connection, experiment.id):
                return False  # A look, or dropping a unit that waits, could not be undone.
            elif work.tick(stored):
                return True
            else:
                due, ledger = stored.next_due(), work.ledger
                row.wake = earliest(due if (due or 0) > ledger.now else None, ledger.wakes_at)
            journal.save_heads(transaction.writes, [row])
            return False

    def begin_erasure(self, person: Person) -> bool:
        """Keeps experiments from taking up the ids' shared outcomes, and pending exposures.

        Returns False instead if the person has gained an id, as that link may still need them.
        """
        with self.writing([], len(person), "shared") as connection:
            if whole := aliases.is_whole(connection, person):
                outcomes.erase(connection, person)
                recent_erasures.note(connection, person, self.clock())
            return whole

    def mentions(self, experiment: Experiment, unit: int) -> Mentions:
        """The slow part of an erasure. It only reads, so any thread may call it."""
        mentions = Mentions(experiment.id, unit)
        with self.database.read() as connection:
            mentions.search(connection)
        return mentions

    def erase(self, experiment: Experiment, key: bytes, mentions: Mentions | None = None) -> bool:
        """Returns whether the experiment knew the unit."""
        with self._work(experiment, [key]) as (_, work, stored):
            if not (unit := work.ledger.units.get(key)):
                return False
            if has_logged_ids(experiment, unit):
                if not mentions or mentions.unit != unit.number:
                    mentions = Mentions(experiment.id, unit.number)
                mentions.replace_ids(stored.connection)
            return bool(work.apply(Erase(unit.number), stored))

    def archive(self, experiment: Experiment) -> None:
        """Marks the experiment archived. Ticks then drop its units and its log."""
        with self._work(experiment) as (transaction, work, stored):
            if work.apply(Archive(), stored):
                row = transaction.rows[experiment]
                analysis, _ = journal.current(stored.connection, experiment)[2].fold(experiment)
                status = describe(experiment, row.head, analysis)
                if status.pipeline.open_units:
                    raise ConflictError(
                        "Some windows are still open, and archiving would lose their units: "
                        "wait until they close, or settle them."
                    )
                if analysis.health.ahead and status.verdict == "continue":
                    raise ConflictError(
                        "Looks are waiting for a variant to catch up, and archiving would lose "
                        "the verdict: call `settle` first."
                    )
                row.wake = work.ledger.now
        self._units.forget([experiment.id])

    def analyse(self, experiment: Experiment) -> None:
        """Brings the snapshot up to date, so that readers need not."""
        with self._work(experiment) as (transaction, work, _):
            if (row := transaction.rows[experiment]).backlog:
                transaction.analyse(work)
                journal.save_heads(transaction.writes, [row])

    def fold(self, experiment: Experiment) -> tuple[int, Folded]:
        """The slow part of `analyse`, for `keep`. It only reads, so any thread may call it."""
        with self.database.read() as connection:
            seq, head, snapshot = journal.current(connection, experiment)
        return seq, fold(experiment, head, snapshot)

    def keep(self, experiment: Experiment, seq: int, folded: Folded) -> None:
        """Stores the snapshot, unless another has been stored since it was begun."""
        with self._work(experiment) as (transaction, work, stored):
            row = transaction.rows[experiment]
            if journal.snapshot_seq(stored.connection, experiment.id) == folded.before.seq < seq:
                transaction.keep(work, folded, seq)
                journal.save_heads(transaction.writes, [row])

    @contextmanager
    def _work(
        self, experiment: Experiment, keys: Collection[bytes] = ()
    ) -> Iterator[tuple[Transaction, Work, units.UnitsInDatabase]]:
        with self.writing([experiment], len(keys)) as connection:
            transaction = Transaction(connection, self._units, {experiment: keys}, self.clock, None)
            stored = units.UnitsInDatabase(connection, experiment.id)
            yield transaction, transaction.works[experiment], stored
            transaction.save()

    @contextmanager
    def writing(
        self, changing: Iterable[Experiment], rows: int, events: EventKind | None = None
    ) -> Iterator[Connection]:
        try:
            with self.database.write(rows=rows, events=events) as connection:
                yield connection
        except (ConflictError, InvalidInputError, LockedError):
            raise  # Refusals come before any change.
        except BaseException:
            self._units.forget(experiment.id for experiment in changing)
            raise
