"""A whole experiment in memory."""

from collections.abc import Sequence

from peekproof.engine.analysis import Analysis
from peekproof.engine.describe import describe
from peekproof.engine.experiment import Experiment
from peekproof.engine.work import MOST_BACKLOG, Work, first_entry
from peekproof.looks.results import History
from peekproof.units.commands import Command, Events, Settle
from peekproof.units.effects import Effects
from peekproof.units.intake import Batch
from peekproof.units.links import Link, Person, join, link_times, with_other_ids
from peekproof.units.memory import UnitsInMemory
from peekproof.units.people import People
from peekproof.units.records import Fate, Head
from peekproof.verdicts.status import Status


class Engine:
    """Takes commands, each at a time, and gives a status. It does no I/O, and reads no clock.

    The service does the same `Work` on units, a log and an analysis that a database keeps.
    """

    def __init__(self, experiment: Experiment, *, history: bool = True) -> None:
        self.experiment = experiment
        self.seq = 0
        """How many commands a log would hold."""
        self.head = Head(experiment.registered_at, share=experiment.registration.share)
        self._units = UnitsInMemory(experiment.layout)
        self._analysis = Analysis(experiment.registration, experiment.rule, history=history)
        self._history: History = [first_entry(experiment)]
        self._persons: dict[bytes, Person] = {}
        self._link_times: dict[bytes, int] = {}
        self._backlog: list[Effects] = []
        self._steps = self._now = 0

    def apply(self, command: Command, at: int) -> Command | None:
        """Returns the command as it would be logged, or None if it changed nothing."""
        work = Work(self.experiment, self.head, self._units.load(command.keys), at)
        self._keep(work, work.apply(command, self._units))
        return work.command

    def send(self, batch: Batch, at: int) -> list[Fate]:
        """Records events that `experiment.intake` has read."""
        keys = with_other_ids(self._persons, batch.keys) if self._persons else batch.keys
        work = Work(self.experiment, self.head, self._units.load(keys), at)
        if self._persons:
            work.ledger.route = self._people(work).record
        fates = batch.record(work.ledger)
        self._keep(work, Events.of(work.ledger))
        return fates

    def link(self, links: Sequence[Link], at: int) -> list[Fate | str]:
        """Makes each link's ids one person. Gives its fate, or why it was refused."""
        fates, persons = [join(self._persons, link) for link in links], self._persons
        self._link_times |= (joined := link_times(links, fates, at))
        keys = sorted(with_other_ids(persons, joined))
        work = Work(self.experiment, self.head, self._units.load(keys), at)
        self._people(work).link(dict.fromkeys(map(persons.__getitem__, keys)))
        self._keep(work, Events.of(work.ledger))
        return fates

    def advance(self, now: int) -> None:
        """Does all that has fallen due, as a service would have that ran all the while."""
        grace = self.experiment.layout.grace
        for at in (now - 2 * grace, now - grace, now):
            at = self._now = max(at, self._now)
            while logged := (work := Work(self.experiment, self.head, {}, at)).tick(self._units):
                self._keep(work, logged)

    def settle(self, through: int, at: int) -> None:
        while self.apply(Settle(through), at) != Settle(through, 0):
            pass

    @property
    def status(self) -> Status:
        self._fold()
        return describe(self.experiment, self.head, self._analysis)

    @property
    def history(self) -> History:
        self._fold()
        return self._history

    def _people(self, work: Work) -> People:
        return People(work.ledger, self._persons, lambda _: self._link_times)

    def _keep(self, work: Work, logged: Command | None) -> None:
        if logged:
            self.seq, self._now = self.seq + 1, work.ledger.now
            self._units.save(work.ledger)
            self._backlog.append(work.ledger.effects)
            self._steps += work.weight
            if work.notes or self._steps >= MOST_BACKLOG:
                self._fold()
                self._history += work.notes

    def _fold(self) -> None:
        self._history += self._analysis.fold(self._backlog)
        self._backlog, self._steps = [], 0
