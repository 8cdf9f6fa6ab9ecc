"""One transaction over some experiments: lock, load, let the ledgers work, save."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlalchemy import Connection

from peekproof.engine.describe import describe
from peekproof.engine.experiment import Experiment
from peekproof.engine.work import MOST_BACKLOG, Work
from peekproof.looks.results import History
from peekproof.service.actor import signed
from peekproof.service.portions import VALUES_A_TURN, portions, values_of
from peekproof.service.sharing import EarlierOutcomes, people_of
from peekproof.service.subscriptions import takes_loose_values
from peekproof.store import controls, journal, outcomes
from peekproof.store.bulk import Writes
from peekproof.store.journal import Snapshot
from peekproof.store.unit_rows import save_units
from peekproof.store.units import UnitStore
from peekproof.timing import Clock, from_micros
from peekproof.units.effects import Effects
from peekproof.units.intake import Batch
from peekproof.units.ledger import Ledger
from peekproof.units.links import Persons
from peekproof.units.people import unit_for
from peekproof.units.records import UNEXPOSED, Head
from peekproof.verdicts.notices import Headline, notices_of
from peekproof.verdicts.status import Status
from peekproof.webhooks import statements as webhooks

_MOST_SERIES = 40


@dataclass(frozen=True, slots=True)
class Turn:
    """Says that others are waiting to write, so the transaction must be brief.

    An experiment with many units to read into memory then reads a page of them, and is not `ready`.
    """

    on_storing: Callable[[], None]
    """Called when what is left is mostly waiting for the database."""
    overdue: set[Experiment] = field(default_factory=set)
    """Filled with the experiments whose snapshots must now be brought up to date."""


class Folded(NamedTuple):
    """A snapshot with its backlog taken in."""

    before: Snapshot
    analysis: bytes
    status: Status
    history: History


def fold(experiment: Experiment, head: Head, snapshot: Snapshot, *more: Effects) -> Folded:
    analysis, history = snapshot.fold(experiment, *more)
    status = describe(experiment, head, analysis)
    return Folded(snapshot, analysis.dump(), status, history)


def is_wide(experiment: Experiment) -> bool:
    """Whether its looks take too long for others to wait for."""
    design = experiment.registration
    return len(design.variants) * len(design.metrics) * design.groups > _MOST_SERIES


class Transaction:
    def __init__(
        self,
        connection: Connection,
        units: UnitStore,
        wanted: Mapping[Experiment, Collection[bytes]],
        clock: Clock,
        turn: Turn | None,
        numbered: Mapping[Experiment, Collection[int]] = {},
    ) -> None:
        """Loads the units with the `wanted` keys, and the `numbered` ones."""
        self.connection = connection
        self.writes = Writes(connection)
        self._units, self._turn = units, turn
        self._earlier: dict[Experiment, dict[bytes, int]] = {}
        self._has_folded = False
        rows = journal.lock_heads(connection, [e.id for e in {*wanted, *numbered}])
        for experiment in {*wanted, *numbered}:
            row = rows.get(experiment.id)
            journal.check_registered(experiment, row.head if row else None)
        units.follow(connection, rows.values())
        if turn:
            wanted = {
                e: keys
                for e, keys in wanted.items()
                if not keys or units.catch_up(connection, e.id, rows[e.id].head.units)
            }
        now = clock()
        found = units.load(
            connection,
            {e.id: (rows[e.id].head.units, keys) for e, keys in wanted.items()},
            {e.id: numbers for e, numbers in numbered.items()},
        )
        self.ready = wanted.keys()
        """The experiments whose `wanted` units have been loaded."""
        self.rows = {experiment: rows[experiment.id] for experiment in (*wanted, *numbered)}
        self.works = {e: Work(e, row.head, found[e.id], now) for e, row in self.rows.items()}
        self._sizes = {row.experiment: row.head.units for row in rows.values()}

    def offer_earlier_outcomes(self, wanted: Mapping[Experiment, Collection[bytes]]) -> None:
        """To the ledgers that may now first hear of a person, or of their exposure."""
        strangers = {
            e: _strangers(wanted[e], self.works[e].ledger)
            for e in self.ready
            if self.rows[e].unindexed is not None and self.rows[e].head.state == "running"
        }
        everyone = sorted(set[bytes]().union(*strangers.values()))
        stored = outcomes.counts(self.connection, everyone, VALUES_A_TURN + 1)
        for experiment, keys in strangers.items():
            if own := keys & stored.keys():
                self._earlier[experiment] = {key: stored[key] for key in own}
                self.works[experiment].ledger.earlier = EarlierOutcomes(
                    self.connection, experiment, own
                )

    def portions(
        self, batches: Sequence[tuple[Experiment, Batch | None]], persons: Persons
    ) -> list[int]:
        """How many of each batch's events there is time for."""
        loaded = (unit for work in self.works.values() for unit in work.ledger.units.values())
        if not (self._turn and (self._earlier or any(unit.stored_apart for unit in loaded))):
            return [len(batch.keys) if batch else 0 for _, batch in batches]
        return portions(
            [
                list(self._weigh(e, batch, persons)) if batch and e in self.ready else []
                for e, batch in batches
            ]
        )

    def _weigh(self, experiment: Experiment, batch: Batch, persons: Persons) -> Iterator[int]:
        """How many values each event may move, besides its own."""
        units, earlier = self.works[experiment].ledger.units, self._earlier.get(experiment, {})
        weighed: set[bytes] = set()
        for key, entry in zip(batch.keys, batch.entries, strict=True):
            person = persons.get(key, (key,))
            if key in weighed:
                yield 0
            elif entry.variant != UNEXPOSED:
                weighed.add(key)
                yield values_of(person, earlier, units)
            elif key in earlier and not unit_for(key, person, units):
                weighed.add(key)
                yield earlier[key]
            else:
                yield 0

    def route_people(self, persons: Persons) -> None:
        """Has the ledgers treat each person's ids as one unit."""
        for experiment in filter(takes_loose_values, self.ready):
            work = self.works[experiment]
            work.ledger.route = people_of(self.connection, work, persons).record

    def save(self) -> None:
        done = [(self.rows[e], w, w.command) for e, w in self.works.items() if w.command]
        soonest = save_units(self.writes, {row.experiment: work.ledger for row, work, _ in done})
        for row, work, _ in done:
            if row.unindexed is not None:
                row.unindexed += row.head.units - self._sizes[row.experiment]
            row.seq += 1
            row.head.logged_at = work.ledger.now
            row.backlog += work.weight
            row.wake = earliest(row.wake, soonest[row.experiment], work.ledger.wakes_at)
            if work.notes:
                work.notes = signed(work.notes)
                controls.change(self.connection, row.experiment)
            if work.notes or (row.backlog >= MOST_BACKLOG and not self._defers(work.experiment)):
                self.analyse(work)
        journal.append(self.writes, [(row, command, w.ledger.effects) for row, w, command in done])
        journal.save_heads(self.writes, [row for row, *_ in done])
        if self._turn:
            self._turn.on_storing()
        self.writes.send()
        for row, work, _ in done:
            self._units.note_created(self.connection, row.experiment, work.ledger)
        self._units.saw(row for row, *_ in done)

    def analyse(self, work: Work) -> None:
        """Takes the backlog's looks and this transaction's, and stores the new snapshot."""
        experiment, row = work.experiment, self.rows[work.experiment]
        snapshot = journal.current(self.connection, experiment)[2]
        folded = fold(experiment, row.head, snapshot, work.ledger.effects)
        folded.history.extend(work.notes)
        self.keep(work, folded, row.seq)

    def keep(self, work: Work, folded: Folded, seq: int) -> None:
        """Stores the snapshot as of `seq`, and queues a webhook for all that is news in it."""
        row = self.rows[work.experiment]
        journal.save_snapshot(
            self.writes, replace(row, seq=seq), folded.analysis, folded.status, folded.history
        )
        if folded.before.backlog:
            journal.clear_backlog(self.connection, row.experiment, seq)
        row.backlog = 0 if seq == row.seq else row.backlog - folded.before.weight
        before = Headline.model_validate_json(folded.before.status)
        for notice in notices_of(before, folded.status, from_micros(work.ledger.now)):
            webhooks.announce(self.connection, notice)

    def _defers(self, experiment: Experiment) -> bool:
        """A turn takes the looks of one narrow experiment. It leaves others to whoever gave it."""
        if self._turn and (self._has_folded or is_wide(experiment)):
            self._turn.overdue.add(experiment)
            return True
        self._has_folded = True
        return False


def _strangers(keys: Collection[bytes], ledger: Ledger) -> set[bytes]:
    if not (ledger.layout.history and ledger.head.waiting):
        return set(keys).difference(ledger.units)
    return set(keys).difference(k for k, unit in ledger.units.items() if unit.variant != UNEXPOSED)


def earliest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)
