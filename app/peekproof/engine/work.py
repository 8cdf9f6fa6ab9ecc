"""One command's work on one experiment, wherever its units are kept."""

from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.engine.experiment import Experiment, Registered
from peekproof.looks.results import History, LedgerEntry
from peekproof.planning.plan import Plan
from peekproof.timing import from_micros
from peekproof.units import older
from peekproof.units.commands import Advance, Command, StoredUnits, Tick
from peekproof.units.independent import IndependentLedger
from peekproof.units.ledger import Ledger
from peekproof.units.paired import PairedLedger
from peekproof.units.records import Head, Unit
from peekproof.units.windowed import WindowedLedger

# Looks depend on the log alone, so they can be computed later, in bulk, at the same units. This
# bounds the steps that wait; each log entry weighs as much as a few.
MOST_BACKLOG = 5000
_ENTRY_WEIGHT = 10
# Steps that give no final value bring no look, so setting up is most of the cost of their fold.
_LIGHTER = 4

# For each design: under a rule with no calendar, and under one with.
_LEDGERS: dict[str, tuple[type[Ledger], type[Ledger]]] = {
    "independent": (older.OlderIndependentLedger, IndependentLedger),
    "windowed": (older.OlderWindowedLedger, WindowedLedger),
    "paired": (older.OlderPairedLedger, PairedLedger),
    "totals": (older.OlderLedger, Ledger),
}


class Work:
    """Nothing is kept unless it ends with a `command` to log."""

    def __init__(
        self, experiment: Experiment, head: Head, units: dict[bytes, Unit], now: int
    ) -> None:
        self.experiment = experiment
        kind = "windowed" if experiment.layout.windows else experiment.registration.kind
        ledger = _LEDGERS[kind][experiment.rule.calendar is not None]
        self.ledger = ledger(experiment.layout, head, units, now)
        self.command: Command | None = None
        self.notes: History = []

    def apply(self, command: Command, stored: StoredUnits) -> Command | None:
        self.command = command.apply(self.ledger, stored)
        if self.command and (detail := self.command.note):
            kind, at = type(command).__name__.lower(), from_micros(self.ledger.now)
            self.notes.append(LedgerEntry(kind=kind, at=at, detail=detail))
        return self.command

    def tick(self, stored: StoredUnits) -> Command | None:
        """Does some of what has fallen due."""
        horizons = self.ledger.due_horizons()
        return self.apply(Advance(horizons), stored) or self.apply(Tick(), stored)

    @property
    def weight(self) -> int:
        effects = self.ledger.effects
        steps = effects.steps if effects.rows else effects.steps // _LIGHTER
        return MOST_BACKLOG if effects.horizons else steps + _ENTRY_WEIGHT


def new_experiment(registration: Registration, plan: Plan, rule: Rule, at: int) -> Experiment:
    """Takes what `freeze` returned. It has no `id` until a database gives it one."""
    registered = Registered(
        key=registration.key,
        registration=registration,
        registered_at=from_micros(at),
        fingerprint=registration.fingerprint,
        plan=plan,
    )
    return Experiment(0, registered, rule)


def first_entry(experiment: Experiment, *, replaces: bool = False) -> LedgerEntry:
    registered = experiment.registered
    kind, done = ("replace", "Replaced by") if replaces else ("register", "Registered as")
    detail = f"{done} {registered.fingerprint}."
    return LedgerEntry(kind=kind, at=registered.registered_at, detail=detail)
