"""One transaction over some experiments: lock, load, let the ledgers work, save."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Connection

from app.experiments.analysis import Analysis, History
from app.experiments.commands import Command
from app.experiments.describe import status_of
from app.experiments.experiment import Experiment
from app.experiments.fields import Clock, from_micros
from app.experiments.ledger import Ledger
from app.experiments.notices import Headline, notice_of
from app.experiments.results import LedgerEntry
from app.store import journal, webhooks
from app.store.bulk import Writes
from app.store.unit_rows import save_units
from app.store.units import UnitStore

# Looks depend on the log alone, so they can be computed later, in bulk, at the same units. This
# bounds what a reader must compute for itself; each log entry weighs as much as a few steps.
_MOST_BACKLOG = 5000
_ENTRY_WEIGHT = 10

Action = Literal["stop", "settle", "traffic", "erase", "archive"]


@dataclass(slots=True)
class Work:
    """One experiment's part in a transaction. Nothing is saved unless it is given a `command`."""

    experiment: Experiment
    row: journal.HeadRow
    ledger: Ledger
    command: Command | None = None
    notes: History = field(default_factory=list)

    def note(self, action: Action, detail: str) -> None:
        self.notes.append(LedgerEntry(kind=action, at=from_micros(self.ledger.now), detail=detail))


@dataclass(frozen=True, slots=True)
class Turn:
    """Says that others are waiting to write, so the transaction must be brief.

    An experiment with many units to read into memory then reads a page of them, and gets no `Work`.
    """

    on_storing: Callable[[], None]
    """Called when what is left is mostly waiting for the database."""


class Transaction:
    def __init__(
        self,
        connection: Connection,
        units: UnitStore,
        wanted: Mapping[Experiment, Collection[bytes]],
        clock: Clock,
        turn: Turn | None,
    ) -> None:
        self.connection = connection
        self.writes = Writes(connection)
        self._units, self._turn = units, turn
        rows = journal.lock_heads(connection, [experiment.id for experiment in wanted])
        for experiment in wanted:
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
            connection, {e.id: (rows[e.id].head.units, keys) for e, keys in wanted.items()}
        )
        self.works: dict[Experiment, Work] = {}
        for experiment in wanted:
            row = rows[experiment.id]
            ledger = Ledger(experiment.layout, row.head, found[experiment.id], now)
            self.works[experiment] = Work(experiment, row, ledger)

    def save(self) -> None:
        works = [work for work in self.works.values() if work.command]
        soonest = save_units(self.writes, {work.experiment.id: work.ledger for work in works})
        for work in works:
            row, ledger = work.row, work.ledger
            self._units.note_created(row.experiment, ledger)
            row.seq += 1
            row.head.logged_at = ledger.now
            row.backlog += ledger.effects.steps + _ENTRY_WEIGHT
            row.wake = earliest(row.wake, soonest[row.experiment], ledger.ripens_at)
            if work.notes or row.backlog >= _MOST_BACKLOG:
                self.analyse(work)
        journal.append(
            self.writes, [(w.row, w.command, w.ledger.effects) for w in works if w.command]
        )
        journal.save_heads(self.writes, [work.row for work in works])
        if self._turn:
            self._turn.on_storing()
        self.writes.send()
        self._units.saw(work.row for work in works)

    def analyse(self, work: Work) -> None:
        """Takes the backlog's looks and this transaction's, and stores the new snapshot."""
        experiment = work.experiment
        _, _, snapshot, backlog = journal.current(self.connection, experiment.id)
        analysis = Analysis(experiment.registration, experiment.rule, snapshot.analysis)
        history = analysis.fold([*backlog, work.ledger.effects])
        status = status_of(
            experiment.layout, experiment.registered.fingerprint, work.row.head, analysis
        )
        journal.save_snapshot(self.writes, work.row, analysis.dump(), status, history + work.notes)
        before = Headline.model_validate_json(snapshot.status)
        if notice := notice_of(before, status, from_micros(work.ledger.now)):
            webhooks.announce(self.connection, notice)
        work.row.backlog = 0


def earliest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)
