"""Turns events and the passing of time into units' values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from peekproof.timing import CLOCK_SKEW
from peekproof.units import horizons
from peekproof.units.effects import Count, Counter, Effects, OutcomeLists
from peekproof.units.layout import Layout
from peekproof.units.pauses import screened
from peekproof.units.records import UNEXPOSED, Entry, Fate, Head, Merge, Passed, Unit

TRIALS = 10
"""So many of the first exposures may have come before the launch."""

MAX_VALUES_A_UNIT = 20_000
OVERFLOW = f"The unit already has {MAX_VALUES_A_UNIT:,} windowed values, which is the limit."
NO_VALUES: Mapping[int, float] = {}

KeyedEntries = tuple[list[bytes], list[Entry]]

_AFTER_STOP, _DUPLICATE, _ACCEPTED, _CONFLICT, _REJECTED = Fate


class Ledger:
    """One command's work on one experiment. Each design says how an event changes a unit.

    `units` holds every stored unit that the command names. The ledger changes them and `head` in
    place, notes which in `created` and `changed`, and leaves the analysis its `effects`.
    """

    enrolled: ClassVar[Count] = Count.EXPOSED
    """The counter that rises once for each unit."""
    trials: ClassVar[int] = 1
    """`TRIALS`, where exposures come one by one."""

    def __init__(self, layout: Layout, head: Head, units: dict[bytes, Unit], now: int) -> None:
        self.layout = layout
        self.head = head
        self.units = units
        self.now = now
        self.due_through = now
        """A tick sees to the units that fell due by then."""
        self.effects = Effects(
            now,
            marks=defaultdict(list),
            rows=defaultdict(OutcomeLists),
            changes=defaultdict(OutcomeLists),
        )
        self.changed: dict[bytes, Unit] = {}
        self.numbers: list[int] = []
        self.entries: list[Entry] = []
        """The events that changed something. Their units are `numbers`."""
        self.earlier: Callable[[Sequence[bytes], Sequence[Entry]], KeyedEntries] | None = None
        """Gives, once, the events of new units that were stored before the experiment knew them."""
        self.route: Callable[[Sequence[bytes], Iterable[Entry]], list[Fate]] | None = None
        """Takes over `record` where some of the keys are one person's."""
        self.merges: list[Merge] = []
        self.passed: dict[int, Passed] = {}
        self._passed_before = head.passed
        self.rejected = 0
        self.near_misses: dict[str, str] = {}
        self.mended = head.upgraded or not layout.older
        """False while an earlier release's log must give what it gave then."""
        self._loaded = len(units)
        self._stored = head.units
        self._width = len(layout.variants)
        self._no_segments = [-1] * len(layout.levels)
        self._enrolments = self.effects.marks[self.enrolled]

    @property
    def created(self) -> list[Unit]:
        """The new units, in the order of their numbers."""
        return list(self.units.values())[self._loaded :]

    @property
    def created_keys(self) -> list[bytes]:
        return list(self.units)[self._loaded :]

    @property
    def has_deadlines(self) -> bool:
        """Whether the clock may have to see to any of the experiment's units."""
        return self.layout.closes_units or self.head.waiting > 0

    def record(self, keys: Sequence[bytes], entries: Iterable[Entry]) -> list[Fate]:
        """Applies events in order. One that changes nothing leaves no trace: retries are safe."""
        return (self.route or self.record_as_named)(keys, entries)

    def record_as_named(self, keys: Sequence[bytes], entries: Iterable[Entry]) -> list[Fate]:
        """Each key is a unit of its own."""
        if self.earlier and (earlier := self.earlier(keys, entries := list(entries)))[0]:
            self.record_as_named(*earlier)
        head, units, effects = self.head, self.units, self.effects
        apply, again = self._apply, self._apply_again
        running, size, enrolled = head.state == "running", head.units, len(self._enrolments)
        numbers, logged, fates = self.numbers, self.entries, []
        steered, past = bool(head.served or head.overridden), self.layout.history
        earliest, predating = head.registered_at - CLOCK_SKEW, 0
        for key, sent in zip(keys, entries, strict=True):
            unit = units.get(key)
            entry = screened(head, key, unit, sent, self.now) if steered else sent
            if entry is None or (not running and (unit is None or unit.variant == UNEXPOSED)):
                fates.append(_AFTER_STOP)
                continue
            if unit is None:
                if entry.variant == UNEXPOSED and not entry.values:
                    fates.append(_ACCEPTED)
                    continue
                unit = units[key] = Unit(size, UNEXPOSED, NO_VALUES)
                size += 1
            elif unit.timed and entry.values and self._overflows(unit, entry):
                self.reject(1, OVERFLOW)
                fates.append(_REJECTED)
                continue
            changed, conflict = (apply if unit.variant == UNEXPOSED else again)(unit, entry)
            if changed:
                if not head.duration_passed:
                    self.start(entry.time, entry.variant != UNEXPOSED)
                if entry.time is not None and entry.time < earliest:
                    predating += entry.variant != UNEXPOSED or past.isdisjoint(entry.values)
                if unit.number < self._stored:
                    self.changed[key] = unit
                effects.steps += 1
                numbers.append(unit.number)
                logged.append(entry)
            fates.append(_CONFLICT if conflict else _ACCEPTED if changed else _DUPLICATE)
        # A unit waits from its creation until its exposure.
        head.waiting += (size - head.units) - (len(self._enrolments) - enrolled)
        head.units = size
        head.predating += predating
        if effects.steps:
            head.last_event_at = self.now
        return fates

    def reject(self, count: int, reason: str) -> None:
        if self.head.state != "archived":
            self.head.rejected += count
            self.rejected += count
            self.head.last_rejection = reason

    def note_near_misses(self, found: dict[str, str]) -> None:
        if self.mended and self.head.state != "archived":
            new = {name: miss for name, miss in found.items() if name not in self.head.near_misses}
            self.head.near_misses |= new
            self.near_misses |= new

    def take_out(self, unit: Unit) -> None:
        """Takes an exposed unit, of which no final value has been analysed, out of its cohort."""
        if unit.exposed_at:
            self._list(self.effects.exposures, unit, -1)

    def note_merge(self, key: bytes, merge: Merge) -> None:
        self.merges.append(merge)
        self.effects.steps += 1
        self.note_change(key)

    def note_change(self, key: bytes) -> None:
        if (unit := self.units[key]).number < self._stored:
            self.changed[key] = unit

    def note_passed(self, position: int, more: Passed) -> None:
        """The head takes a command's sum, as it will from the log, so that both round alike."""
        self.passed[position] = so_far = self.passed.get(position, Passed()) + more
        total = self._passed_before.get(position, Passed()) + so_far
        self.head.passed = self.head.passed | {position: total}

    def count(self, counter: Counter, variant: int) -> None:
        """Raises a health counter by one, at the present step."""
        self.effects.marks[counter].append(self.effects.steps * self._width + variant)

    def announce(self, counter: Counter) -> None:
        """Tells the analysis of a command, in a step of its own."""
        self.count(counter, 0)
        self.effects.steps += 1

    def close(self, due: dict[bytes, Unit], through: int | None = None) -> list[Unit]:
        """Sees to the units that have fallen due. Returns those whose exposure never came.

        With `through` and no unit left, it notes that everything up to then has been sent.
        """
        if through is not None and not due:
            self.count(Count.SETTLED, 0)
            self.advance(dict.fromkeys(self.layout.windowed, through))
            self.effects.steps = 1
        expired = [unit for unit in due.values() if unit.variant == UNEXPOSED]
        self.head.waiting -= len(expired)
        self.head.expired += len(expired)
        return expired

    def due_horizons(self) -> dict[int, int]:
        """Called before a tick. What it notes in the head is not logged, and decides no result."""
        return horizons.due_horizons(self.layout, self.head, self.now) if self.wakes_at else {}

    def advance(self, reached: dict[int, int]) -> None:
        """Moves windowed metrics' horizons on, which takes the looks that they pass."""
        known = self.head.horizons
        for metric, horizon in reached.items():
            # Only a clock that was wrong can have left a horizon in the future.
            horizon = max(horizon, min(known.get(metric, horizon), self.now + CLOCK_SKEW))
            known[metric] = self.effects.horizons[metric] = horizon
            self.head.advanced_at, self.effects.steps = self.now, 1
        if reached and self.head.passed:
            self.effects.passed = self.head.passed
            self.effects.unclaimed = self.head.waiting + self.head.expired

    def lift_wait(self) -> None:
        """No more units will come, so `min_duration` can no longer be filled by waiting."""
        self.announce(Count.WAIT_LIFTED)

    @property
    def wakes_at(self) -> int | None:
        """When the clock must next see to the experiment, its units aside."""
        return horizons.next_sighting(self.layout, self.head, self.now)

    def start(self, time: int | None, exposes: bool) -> None:
        """Notes when exposures come to span `min_duration`, by their times or their arrival.

        The first few may be trials from before the launch, so it runs from the latest of them.
        """
        if not exposes:
            return
        head, time = self.head, self.now if time is None else min(time, self.now)
        head.first_event_at = head.first_event_at or self.now
        if head.started_at is None or head.first_exposures < self.trials:
            head.started_at = max(time, head.started_at or time)
            head.first_exposures += 1
        if time - head.started_at >= self.layout.min_duration:
            head.duration_passed = True
            self.count(Count.DURATION_PASSED, 0)

    def _apply(self, unit: Unit, entry: Entry) -> tuple[bool, bool]:
        """Returns whether the event changed anything, and whether it contradicts an earlier one."""
        raise NotImplementedError

    def _apply_again(self, unit: Unit, entry: Entry) -> tuple[bool, bool]:
        """The same, for a unit that has been exposed."""
        return self._apply(unit, entry)

    def _overflows(self, unit: Unit, entry: Entry) -> bool:
        """Whether the event brings a windowed value for which the unit has no room."""
        return False

    def _merged_segments(self, unit: Unit, sent: list[int]) -> list[int] | None:
        """The first level in each dimension stands. Returns None if none is new."""
        if not unit.segments:
            return sent
        merged = [new if old < 0 else old for old, new in zip(unit.segments, sent, strict=True)]
        return merged if self.mended and merged != unit.segments else None

    def _flag_value_conflict(self, unit: Unit, position: int) -> bool:
        """Returns whether it is news."""
        counter: Counter = Count.CONTRADICTED.of(position)
        if self.mended:
            known = position in unit.contradicted
            unit.contradicted += (position,) * (not known)
        else:
            known, unit.value_conflict, counter = unit.value_conflict, True, Count.VALUE_CONFLICTS
        if not known:
            self.count(counter, max(unit.variant, 0))
        return not known

    def _capped(self, metric: int, amount: float) -> float:
        low, high = self.layout.recipes[metric].cap
        self._count_capped(metric, amount, 1)
        return min(max(amount, low), high)

    def _count_capped(self, metric: int, amount: float, sign: int) -> None:
        low, high = self.layout.recipes[metric].cap
        if not low <= amount <= high:
            self.head.capped[metric] = self.head.capped.get(metric, 0) + sign

    def _add_row(self, unit: Unit, metric: int, values: list[float]) -> None:
        rows = self.effects.rows[metric]
        self._list(rows, unit, 1)
        rows.values += values

    def _list(self, rows: OutcomeLists, unit: Unit, sign: int) -> None:
        rows.step.append(self.effects.steps)
        rows.variant.append(unit.variant)
        rows.time.append(unit.exposed_at)
        rows.sign.append(sign)
        if self._no_segments:
            rows.segments.extend(unit.segments or self._no_segments)
