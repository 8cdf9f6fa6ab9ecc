"""The ledger of an experiment with windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol, cast

from peekproof.design.alarm import sketch_stride
from peekproof.design.metric_types import Workings
from peekproof.timing import DAY, HOUR
from peekproof.units import history
from peekproof.units.effects import Beat, Count
from peekproof.units.horizons import note_value
from peekproof.units.independent import IndependentLedger
from peekproof.units.layout import Layout, Value
from peekproof.units.ledger import MAX_VALUES_A_UNIT
from peekproof.units.records import UNEXPOSED, Entry, Fate, Head, Unit
from peekproof.units.windows import count_nearby, echoes, is_echo, is_outside

_OUT, _IN = -1, 1
_KEY_BITS = 2**64 - 1


class ValuesApart(Protocol):
    """`Unit.timed`, where a database keeps the values outside the unit's row."""

    def read_ahead(self, keys: Iterable[int]) -> None: ...


class WindowedLedger(IndependentLedger):
    """No unit is ever closed. Its value so far, at the end of each stage, is in its cohort's sums.

    Whenever that changes, the old value is taken out of them and the new one put in, so values
    count in whatever order they come, and however late.
    """

    def __init__(self, layout: Layout, head: Head, units: dict[bytes, Unit], now: int) -> None:
        super().__init__(layout, head, units, now)
        # By unit and metric. Without them a unit's every event would add up all of its values.
        self._totals: defaultdict[int, dict[int, list[float]]] = defaultdict(dict)
        self._workings: Workings = defaultdict(dict)
        self._moving = True
        """False only while an event is applied to a unit that stays in the sums."""
        self._any_stored_apart = any(unit.stored_apart for unit in units.values())
        self._looked_to = 0
        self._first_followed = 0
        """The first `turn` whose unit is in the sums."""
        # By metric and unit, the tallies that have left the sums and are still to come back.
        self._tallies: defaultdict[int, dict[int, tuple[Unit, list[float]]]] = defaultdict(dict)

    def record_as_named(self, keys: Sequence[bytes], entries: Iterable[Entry]) -> list[Fate]:
        self._looked_to = max(self.head.horizons.values(), default=0)
        if self._any_stored_apart:
            self._read_ahead(keys, entries := list(entries))
        fates = super().record_as_named(keys, entries)
        for metric in self._tallies:
            self._return_tallies(metric, self.effects.steps - 1)
        return fates

    def _read_ahead(self, keys: Sequence[bytes], entries: Sequence[Entry]) -> None:
        sought = defaultdict[bytes, list[int]](list)
        for key, entry in zip(keys, entries, strict=True):
            if key in self.units and self.units[key].stored_apart:
                sought[key] += (self._key(entry, *value) for value in entry.values.items())
        for key, own in sought.items():
            cast("ValuesApart", self.units[key].timed).read_ahead(own)

    def take_out(self, unit: Unit) -> None:
        self._place(unit, _OUT)

    def _apply_again(self, unit: Unit, entry: Entry) -> tuple[bool, bool]:
        if moves := self._moves(unit, entry):
            self._place(unit, _OUT)
        self._moving = moves
        result = self._apply(unit, entry)
        self._moving = True
        if moves:
            self._place(unit, _IN)
        return result

    def _moves(self, unit: Unit, entry: Entry) -> bool:
        """Whether the event gives the unit another cohort, or its segments, or a covariate."""
        named = self.layout.covariates
        return bool(
            (entry.variant != UNEXPOSED and self._is_earlier(unit, entry))
            or (entry.segments and self._merged_segments(unit, entry.segments))
            or (named and any(at in entry.values and at not in unit.finals for at in named))
        )

    def _is_earlier(self, unit: Unit, entry: Entry) -> bool:
        return (entry.time or 0) < unit.exposed_at

    def _expose(self, unit: Unit, entry: Entry) -> None:
        unit.exposed_at = entry.time or 0
        unit.arrived_at = self.now
        if unit.timed:
            has_history = bool(unit.history)
            for position, time, _ in unit.timed.values():
                if time >= unit.exposed_at or position not in self.layout.history:
                    self.count(self.layout.values[position].heard, unit.variant)
                    if position not in self.head.heard:
                        self._hear(position)
                else:
                    has_history = True
            if has_history:
                history.gather(self.layout, unit)
            for position in echoes(self.layout, unit) if len(unit.timed) > 1 else ():
                self.count(Count.ECHOED.of(position), unit.variant)
        self._place(unit, _IN)

    def _expose_again(self, unit: Unit, entry: Entry) -> bool:
        """The earliest time stands."""
        if earlier := self._is_earlier(unit, entry):
            unit.exposed_at = entry.time or 0
            unit.exposed_with = entry.segments if self.layout.adjusts_by_levels else None
            history.gather(self.layout, unit)
        return super()._expose_again(unit, entry) or earlier

    def _overflows(self, unit: Unit, entry: Entry) -> bool:
        timed = unit.timed or {}
        return len(timed) >= MAX_VALUES_A_UNIT and any(
            self.layout.values[at].windows and self._key(entry, at, amount) not in timed
            for at, amount in entry.values.items()
        )

    def _key(self, entry: Entry, position: int, amount: float) -> int:
        if entry.id is not None and self.layout.values[position].adds_up:
            return (entry.id << 8 | position) & _KEY_BITS
        # Without an id the value only feeds "did it convert", so like ones are the same one.
        converts = amount > 0.0 if self.mended else amount != 0.0
        return ((entry.time or 0) << 9 | (converts << 8 | position)) & _KEY_BITS

    def _add_timed(self, unit: Unit, entry: Entry, position: int, amount: float) -> float | None:
        time, value, head = entry.time or 0, self.layout.values[position], self.head
        key = self._key(entry, position, amount)
        if unit.timed is None:
            unit.timed = {}
        elif known := unit.timed.get(key):
            return known[2] if value.adds_up and entry.id is not None else amount
        is_current = history.is_current(value, head, time)
        note_value(head, position, time, self.now, is_current)
        if position not in head.heard and (is_current or not amount or 0 < unit.exposed_at <= time):
            self._hear(position)
        if time < unit.exposed_at and value.has_history:
            self._add_history(unit, position, time, amount)
        elif unit.variant != UNEXPOSED:
            self.count(value.heard, unit.variant)
            if self._is_late(unit, position, time):
                self.count(Count.LATE_VALUES, unit.variant)
                if not unit.had_late & value.late_bit:
                    unit.had_late |= value.late_bit
                    self.count(value.late, unit.variant)
        if not self._moving:
            if (
                position in unit.valued
                and value.adds_up
                and is_echo(unit.timed, position, time, amount)
            ):
                self.count(Count.ECHOED.of(position), unit.variant)
            self._note_timing(unit, value, time, amount, _IN)
            age, by_metric = time - unit.exposed_at, self._known_totals(unit)
            for metric in value.readers if unit.turn >= self._first_followed else ():
                accrual = self.layout.recipes[metric].accrual
                if (before := by_metric.get(metric)) is None:
                    before = by_metric[metric] = accrual.totals(unit)
                after = accrual.added(before, unit, position, age, amount, self._workings)
                if after != before:
                    self._change(unit, metric, before, _OUT)
                    self._change(unit, metric, after, _IN)
                    by_metric[metric] = after
        unit.timed[key] = (position, time, amount)
        return None

    def _note_timing(self, unit: Unit, value: Value, time: int, amount: float, sign: int) -> None:
        """Tells the horizon and the health checks when a value happened. `_OUT` takes that back."""
        age, position = time - unit.exposed_at, value.position
        if not (inside := value.earliest <= age < value.longest):
            self.head.outside += sign * is_outside(value, unit, time)
        if amount and age < DAY:
            count_nearby(self.head, unit, position, time, sign)
        if (reached := self.head.variants_reached.get(position)) is None:
            reached = self.head.variants_reached[position] = [0] * len(self.layout.variants)
        if time > reached[unit.variant]:
            reached[unit.variant] = time if time < self.now else self.now
        if not value.watched:
            return
        if age < 0:
            if age >= -DAY and amount:
                self._count_early(unit, f"{position} {'hour' if age >= -HOUR else 'day'}", sign)
        elif sign == _IN and (inside or not amount):
            beat, beats = position * Beat.VALUE + unit.variant, self.effects.beats
            if not amount:
                beat += Beat.BLANK if self._moving and not age else Beat.ZERO
            elif position in unit.valued:
                beat += Beat.REPEAT
            else:
                unit.valued += (position,)
                beats.append((age - 1) // HOUR * Beat.HOUR + beat + Beat.AGE)
            beats.append(time // HOUR * Beat.HOUR + beat)

    def _count_early(self, unit: Unit, name: str, sign: int) -> None:
        if (name in unit.early) == (sign == _OUT):
            unit.early = tuple(sorted({*unit.early} ^ {name}))
            self.count((Count.EARLY_IN if sign == _IN else Count.EARLY_OUT).of(name), unit.variant)

    def _hear(self, position: int) -> None:
        if self.mended:
            self.head.heard.append(position)
            self.count(Count.HEARD.of(position), 0)

    def _add_history(self, unit: Unit, position: int, time: int, amount: float) -> None:
        """For a value that is timed before the unit's exposure, but came after it."""
        if not history.is_closed(unit, self.head, self.now):
            if history.is_history(time, unit.exposed_at):
                self._shift(unit, position, _OUT)
                history.add(unit, position, amount)
                self._shift(unit, position, _IN)
        elif history.precedes(time, unit.exposed_at):
            if unit.history_closed_after is None:
                unit.history_closed_after, unit.history_whole = len(unit.timed or ()), True
            if unit.history_whole and amount and history.is_history(time, unit.exposed_at):
                unit.history_whole = False
                self.head.late_history += 1

    def _shift(self, unit: Unit, position: int, sign: int) -> None:
        """As `_place`, for one value's readers, and without adding up the unit's values again."""
        if not self._moving:
            self._list(self.effects.exposures, unit, sign)
            for metric in self.layout.values[position].readers:
                self._change(unit, metric, self._totals_of(unit, metric), sign)

    def _is_late(self, unit: Unit, position: int, time: int) -> bool:
        """Whether the value belongs in a window, at a time that looks have already passed."""
        recipes, horizons = self.layout.recipes, self.head.horizons
        return time < self._looked_to and any(
            recipes[at].delay <= time - unit.exposed_at < recipes[at].end
            and time < horizons.get(at, 0)
            for at in self.layout.values[position].readers
        )

    def _place(self, unit: Unit, sign: int) -> None:
        layout, head, known = self.layout, self.head, None
        metrics = layout.counting_zeros
        if unit.timed:
            for position, time, amount in unit.timed.values():
                if amount:
                    metrics = layout.windowed
                self._note_timing(unit, layout.values[position], time, amount, sign)
            # Only a unit whose totals are known has workings.
            if self._totals or unit.totals:
                self._workings.pop(unit.number, None)
                known = self._totals.get(unit.number) if unit.totals is None else unit.totals
        if unit.turn < self._first_followed:
            return
        self._list(self.effects.exposures, unit, sign)
        if unit.exposed_at > head.last_exposed_at:
            head.last_exposed_at = unit.exposed_at
        for metric in metrics:
            recipe, totals = layout.recipes[metric], known and known.pop(metric, None)
            self._change(unit, metric, totals or recipe.accrual.totals(unit), sign)
            if recipe.covariates:
                self._count_covariate(unit, metric, sign)

    def _known_totals(self, unit: Unit) -> dict[int, list[float]]:
        return self._totals[unit.number] if unit.totals is None else unit.totals

    def _totals_of(self, unit: Unit, metric: int) -> list[float]:
        known = self._known_totals(unit)
        if metric not in known:
            known[metric] = self.layout.recipes[metric].accrual.totals(unit)
        return known[metric]

    def _change(self, unit: Unit, metric: int, totals: list[float], sign: int) -> None:
        recipe = self.layout.recipes[metric]
        if recipe.accrual.sketched:
            if totals:
                self._change_tally(unit, metric, totals, sign)
            return
        if not (unit.history or recipe.counts_idle or any(totals)):
            return
        if depth := recipe.accrual.depth(totals):
            units = self.head.depths.setdefault(metric, {}).setdefault(unit.variant, {})
            units[depth] = units.get(depth, 0) + sign
        totals = recipe.accrual.row(totals)
        row = totals + history.columns(recipe, unit)
        if recipe.counts_idle:
            row[len(totals) : len(totals)] = self._adjusters(unit, recipe)
        low, high = recipe.cap
        if recipe.capped and ((ordered := sorted(totals))[0] < low or ordered[-1] > high):
            if not self.layout.closes_units:
                self._count_capped(metric, totals[-len(recipe.outcomes)], sign)
            for at in range(0, len(totals), len(recipe.outcomes)):
                row[at] = min(max(row[at], low), high)
        if any(row):
            changes = self.effects.changes[metric]
            self._list(changes, unit, sign)
            changes.values.extend(row)

    def _change_tally(self, unit: Unit, metric: int, tally: list[float], sign: int) -> None:
        """A tally can be long, so it comes back once for many events: at the end, or when the
        alarm is due to look, which a row with a sign of 0 tells it."""
        if sign == _OUT:
            if not self._tallies[metric].pop(unit.number, None):
                self._list_tally(unit, metric, tally, _OUT, self.effects.steps)
            return
        self._tallies[metric][unit.number] = unit, tally
        count = self.head.tallied[metric] = self.head.tallied.get(metric, 0) + 1
        if not count % sketch_stride(count):
            self._return_tallies(metric, self.effects.steps)
            self._list_tally(unit, metric, [0.0], 0, self.effects.steps)

    def _return_tallies(self, metric: int, step: int) -> None:
        for unit, tally in self._tallies[metric].values():
            self._list_tally(unit, metric, tally, _IN, step)
        self._tallies[metric].clear()

    def _list_tally(
        self, unit: Unit, metric: int, tally: list[float], sign: int, step: int
    ) -> None:
        changes = self.effects.changes[metric]
        self._list(changes, unit, sign)
        changes.step[-1] = step
        changes.values += tally
        changes.sizes.append(len(tally))

    def _count_covariate(self, unit: Unit, metric: int, sign: int) -> None:
        if any(self._covariates(unit, self.layout.recipes[metric])[:1]):
            counter = Count.COVARIATES_IN if sign == _IN else Count.COVARIATES_OUT
            self.count(counter.of(metric), unit.variant)
