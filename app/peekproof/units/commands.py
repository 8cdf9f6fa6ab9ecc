"""All that can be done to an experiment. The log holds them, and replayed they give its result."""

from collections.abc import Iterable
from typing import Any, Literal, Protocol, Self

from msgspec import Struct

from peekproof.errors import ConflictError, InvalidInputError
from peekproof.timing import from_micros
from peekproof.units.effects import Count
from peekproof.units.layout import Layout
from peekproof.units.ledger import Ledger
from peekproof.units.merges import merge
from peekproof.units.pauses import pauses_of
from peekproof.units.records import Entry, Merge, Passed, Served, Unit
from peekproof.units.totals import RETRACTABLE_POSTS, capped_of, counts_of, new_totals, question

CLOSINGS_AT_ONCE = 5000

Deadline = Literal["ends", "due"]


class StoredUnits(Protocol):
    """An experiment's units, in a database or in memory."""

    def reached(self, deadline: Deadline, time: int, limit: int) -> dict[bytes, Unit]:
        """The units whose deadline is at or before `time`, soonest first."""

    def drop(self, expired: Iterable[Unit]) -> None: ...

    def erase(self, number: int) -> None:
        """Gives the unit a key that no identifier has."""


class _Command(Struct, array_like=True, tag=str.lower):
    def apply(self, ledger: Ledger, stored: StoredUnits) -> "Command | None":
        """Returns what to log, or None if nothing changed. A refusal comes before any change."""
        raise NotImplementedError

    @property
    def keys(self) -> list[bytes]:
        """The units that `apply` needs in the ledger."""
        return []

    @property
    def note(self) -> str | None:
        """What the history says of it, if it was an admin's action."""
        return None


class Events(_Command):
    """The events that changed something. Their units go by number, so the log names nobody."""

    units: list[int] = []
    entries: list[Entry] = []
    rejected: int = 0
    reason: str = ""
    near_misses: dict[str, str] = {}
    merges: list[Merge] = []
    passed: dict[int, Passed] = {}

    @classmethod
    def of(cls, ledger: Ledger) -> Self | None:
        """What the ledger has recorded."""
        notes = ledger.near_misses, ledger.merges, ledger.passed
        if not (ledger.entries or ledger.rejected or any(notes)):
            return None
        reason = ledger.head.last_rejection if ledger.rejected else ""
        return cls(ledger.numbers, ledger.entries, ledger.rejected, reason, *notes)

    @property
    def keys(self) -> list[bytes]:
        return [number.to_bytes(8) for number in (*self.units, *(m.unit for m in self.merges))]

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        keys, done = self.keys, 0
        for key, change in zip(keys[len(self.units) :], self.merges, strict=True):
            end = min(max(change.after, done), len(self.units))
            ledger.record(keys[done:end], self.entries[done:end])
            merge(ledger, key, change.kind, change.doubted)
            done = end
        ledger.record(keys[done : len(self.units)], self.entries[done:])
        if self.rejected:
            ledger.reject(self.rejected, self.reason)
        ledger.note_near_misses(self.near_misses)
        for position, more in self.passed.items():
            ledger.note_passed(position, more)
        return self.of(ledger)


class Totals(_Command):
    """A warehouse's running totals, by metric and variant. Only those that add units are kept."""

    totals: dict[str, dict[str, Any]]

    def apply(self, ledger: Ledger, stored: StoredUnits) -> "Totals | None":
        head = ledger.head
        if head.state != "running":
            raise ConflictError(f"The experiment is {head.state}, so it takes no more totals.")
        if not (fresh := new_totals(ledger.layout.registration, head.totals, self.totals)):
            return None
        self._question(ledger, fresh)
        if ledger.mended:
            head.earlier_totals = [*head.earlier_totals, head.totals][-RETRACTABLE_POSTS:]
        head.totals = head.totals | counts_of(fresh)
        head.capped = capped_of(ledger.layout.registration, head.totals)
        head.last_event_at = ledger.now
        if not head.duration_passed:
            ledger.start(None, exposes=True)
        ledger.effects.totals = fresh
        return Totals(fresh)

    def _question(self, ledger: Ledger, fresh: dict[str, dict[str, Any]]) -> None:
        pass


class UnconfirmedTotals(Totals):
    """Totals that are refused if they look wrong. The log holds them as any others."""

    def _question(self, ledger: Ledger, fresh: dict[str, dict[str, Any]]) -> None:
        question(ledger.layout.registration, ledger.head.totals, fresh)


class Retract(_Command):
    """Takes back the latest post of totals, with its looks. Past those that are kept, all go."""

    reason: str

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self:
        head = ledger.head
        if head.state != "running":
            raise ConflictError(f"The experiment is {head.state}, so its totals stand.")
        if not head.totals:
            raise ConflictError("There are no totals to retract.")
        head.totals = head.earlier_totals.pop() if head.earlier_totals else {}
        head.capped = capped_of(ledger.layout.registration, head.totals)
        ledger.announce(Count.RETRACTED)
        return self

    @property
    def note(self) -> str:
        return f"The latest totals were retracted, with any look at them. {self.reason}"


class Tick(_Command):
    """Time has passed, and this many units, at most, have fallen due."""

    units: int = CLOSINGS_AT_ONCE

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        due = stored.reached("due", ledger.due_through, self.units)
        stored.drop(ledger.close(due))
        return type(self)(len(due)) if due or ledger.effects.steps else None


class Advance(_Command):
    """For each of some windowed metrics, the time up to which its values have arrived."""

    horizons: dict[int, int]

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        possible = {at: self.horizons[at] for at in ledger.layout.windowed if at in self.horizons}
        ledger.advance({at: min(horizon, ledger.now) for at, horizon in possible.items()})
        return type(self)(ledger.effects.horizons) if ledger.effects.horizons else None


class Heard(_Command):
    """These windowed values have come, though for people who are not in the experiment."""

    values: list[int]

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        windowed = {value.position for value in ledger.layout.values if value.windows}
        new = sorted(windowed.intersection(self.values).difference(ledger.head.heard))
        if not (new and ledger.mended and ledger.head.state != "archived"):
            return None
        for position in new:
            ledger.head.heard.append(position)
            ledger.announce(Count.HEARD.of(position))
        return type(self)(new)


class Settle(_Command):
    """Every event up to `through` has been sent. It is repeated until it closes no `units`."""

    through: int
    units: int = CLOSINGS_AT_ONCE

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self:
        if ledger.head.state == "archived":
            raise ConflictError("The experiment is archived, so it has no windows.")
        if self.through > ledger.now:
            raise InvalidInputError(
                "`through` is in the future, so its events cannot all have been sent."
            )
        ended = stored.reached("ends", self.through, max(self.units, 1))
        ledger.close(ended, self.through)
        return type(self)(self.through, len(ended))

    @property
    def note(self) -> str | None:
        through = from_micros(self.through).isoformat()
        return None if self.units else f"All events through {through} were declared sent."


class Traffic(_Command):
    share: float

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        head = ledger.head
        if head.state != "running":
            raise ConflictError(f"The experiment is {head.state}, so it enrols nobody.")
        before, head.share = head.share, self.share
        return self if self.share != before else None

    @property
    def note(self) -> str:
        return f"The traffic share was set to {self.share * 100:g}%."


def position_of(layout: Layout, variant: str) -> int:
    """Of a variant that is to be served."""
    if layout.paired:
        raise ConflictError("A paired design has no assignment, so it serves no variant.")
    if variant not in layout.variants:
        known = ", ".join(map(repr, layout.variants))
        raise InvalidInputError(f"Unknown variant {variant!r:.110}: use one of {known}.")
    return layout.variants[variant]


def _serve(ledger: Ledger, variant: int | None, withdrawn: Iterable[int]) -> bool:
    """Returns whether that is a change."""
    head, before = ledger.head, ledger.head.serves
    served = Served(max(ledger.now, before.since), variant, tuple(sorted(set(withdrawn))))
    if (served.variant, served.withdrawn) == (before.variant, before.withdrawn):
        return False
    # What was served before the first event, as in a rehearsal, has touched no unit.
    head.served = [*head.served, served] if head.last_event_at else [served]
    ledger.effects.pauses = pauses_of(head, len(ledger.layout.variants))
    return True


class Serve(_Command):
    """What is served from now on. If the `overrides` changed, it has their number."""

    variant: str | None = None
    withdrawn: list[str] = []
    overrides: int | None = None

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        variant = None if self.variant is None else position_of(ledger.layout, self.variant)
        withdrawn = [position_of(ledger.layout, name) for name in self.withdrawn]
        if 0 in withdrawn:
            raise InvalidInputError(
                "The control cannot be withdrawn. To serve everyone a treatment, give `variant`."
            )
        return self if _serve(ledger, variant, withdrawn) or self.overrides is not None else None

    @property
    def note(self) -> str:
        text = f"Everyone is served {self.variant}." if self.variant else "The split is served."
        if self.withdrawn:
            text += f" Withdrawn: {', '.join(self.withdrawn)}."
        return text if self.overrides is None else f"{text} Overrides: {self.overrides}."


class Withdraw(_Command):
    """An alarm that began at `since` withdraws its variant once, so that a person can undo it."""

    variant: str
    since: int

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        head, variant = ledger.head, position_of(ledger.layout, self.variant)
        if self.since <= head.heeded.get(variant, 0):
            return None
        head.heeded[variant] = self.since
        _serve(ledger, head.serves.variant, [*head.serves.withdrawn, variant])
        return self

    @property
    def note(self) -> str:
        return f"Its alarm withdrew {self.variant}: the control is served in its place."


class Missed(_Command):
    """What assignment has failed to do since it last said so."""

    lost_exposures: int = 0
    missing_attributes: int = 0
    crashed_after: int | None = None

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self:
        ledger.head.lost_exposures += self.lost_exposures
        ledger.head.missing_attributes += self.missing_attributes
        if self.crashed_after is not None:
            ledger.head.crashes += 1
            ledger.head.crashed_after = max(ledger.head.crashed_after, self.crashed_after)
        return self


class Stop(_Command):
    reason: str = ""
    ship: str | None = None

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        head, shipped = ledger.head, False
        if self.ship is not None:
            variant = position_of(ledger.layout, self.ship)
            shipped = _serve(ledger, variant, head.serves.withdrawn) or head.shipped != variant
            head.shipped = variant
        if head.state != "running":
            return self if shipped else None
        head.state = "stopped"
        ledger.lift_wait()
        return self

    @property
    def note(self) -> str:
        shipped = f", and {self.ship} was shipped" if self.ship else ""
        return f"Enrolment was closed{shipped}. {self.reason}".strip()


class EndOfFile(_Command):
    """A replayed file has no more units, though its experiment may have had."""

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self:
        ledger.lift_wait()
        return self


class Upgrade(_Command):
    """From here on, an experiment from an earlier release has the mends that spend no alpha."""

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        if ledger.head.upgraded:
            return None
        ledger.head.upgraded = True
        ledger.announce(Count.UPGRADED)
        return self

    @property
    def note(self) -> str:
        return "Peekproof was upgraded. The stopping rule and its decisions stand."


class Erase(_Command):
    unit: int

    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self:
        stored.erase(self.unit)
        return self

    @property
    def note(self) -> str:
        return "A unit's identifier was erased; its anonymous figures remain."


class Archive(_Command):
    def apply(self, ledger: Ledger, stored: StoredUnits) -> Self | None:
        if ledger.head.state == "running":
            raise ConflictError("Stop the experiment before archiving it.")
        before, ledger.head.state = ledger.head.state, "archived"
        return self if before == "stopped" else None

    @property
    def note(self) -> str:
        return "Unit-level data was dropped."


Command = (
    Events
    | Totals
    | Retract
    | Tick
    | Advance
    | Heard
    | Settle
    | Traffic
    | Serve
    | Withdraw
    | Missed
    | Stop
    | EndOfFile
    | Upgrade
    | Erase
    | Archive
)
