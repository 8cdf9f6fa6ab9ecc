"""The ledgers of experiments that 0.1.0 and 0.2.0 registered, whose rules have no calendar.

Their units close one by one, and `min_duration` passes on the clock too.
"""

from math import fsum

from peekproof.units import horizons
from peekproof.units.effects import Count
from peekproof.units.independent import IndependentLedger
from peekproof.units.layout import Layout, Recipe
from peekproof.units.ledger import Ledger
from peekproof.units.paired import PairedLedger
from peekproof.units.records import UNEXPOSED, Entry, Head, Unit
from peekproof.units.windowed import WindowedLedger


class OlderLedger(Ledger):
    @property
    def wakes_at(self) -> int | None:
        if self.head.duration_passed or self.head.first_event_at is None:
            return None
        return self.head.first_event_at + self.layout.min_duration

    def due_horizons(self) -> dict[int, int]:
        return {}

    def start(self, time: int | None, exposes: bool) -> None:
        if exposes and self.head.started_at is None:
            self.head.first_event_at = self.now
            self.head.started_at = self.now if time is None else time
        self._pass_time(time)

    def close(self, due: dict[bytes, Unit], through: int | None = None) -> list[Unit]:
        if self._pass_time(through) and (through is None or due):
            self.effects.steps += 1
        return super().close(due, through)

    def advance(self, horizons: dict[int, int]) -> None:
        pass

    def lift_wait(self) -> None:
        pass

    def _pass_time(self, time: int | None) -> bool:
        """Permits looks from this step on, if `min_duration` has just passed."""
        head = self.head
        if head.duration_passed or head.started_at is None or head.first_event_at is None:
            return False
        elapsed = 0 if time is None else min(time, self.now) - head.started_at
        if max(self.now - head.first_event_at, elapsed) >= self.layout.min_duration:
            head.duration_passed = True
            self.count(Count.DURATION_PASSED, 0)
        return head.duration_passed


class OlderPairedLedger(OlderLedger, PairedLedger):
    pass


class OlderIndependentLedger(OlderLedger, IndependentLedger):
    def _covariates(self, unit: Unit, recipe: Recipe) -> list[float]:
        if self.head.upgraded:
            return super()._covariates(unit, recipe)
        return [unit.finals.get(at, 0.0) for at in recipe.covariates]


class OlderWindowedLedger(OlderIndependentLedger, WindowedLedger):
    """A unit's row is made when its window closes. Its changes feed the alarm alone."""

    def __init__(self, layout: Layout, head: Head, units: dict[bytes, Unit], now: int) -> None:
        super().__init__(layout, head, units, now)
        if head.followed_after is None:
            head.followed_after, head.last_exposed_at = head.turns, now * bool(head.turns)
        self._first_followed = head.followed_after + 1

    @property
    def wakes_at(self) -> int | None:
        sighting = self.head.upgraded and horizons.next_sighting(self.layout, self.head, self.now)
        return min(filter(None, (super().wakes_at, sighting)), default=None)

    def due_horizons(self) -> dict[int, int]:
        """Once upgraded, a unit also waits for the horizon, so a slow pipeline loses nothing."""
        head, layout = self.head, self.layout
        if head.upgraded:
            if moved := horizons.due_horizons(layout, head, self.now):
                head.horizons, head.advanced_at = head.horizons | moved, self.now
            horizon = min(head.horizons.get(metric, 0) for metric in layout.windowed)
            # Once every window has ended, only the units' own deadlines are left.
            if horizon < head.last_exposed_at + layout.windows[-1]:
                self.due_through = min(self.now, horizon + layout.grace)
        return {}

    def close(self, due: dict[bytes, Unit], through: int | None = None) -> list[Unit]:
        expired = super().close(due, through)
        for key, unit in due.items():
            if unit.variant != UNEXPOSED:
                window = self.layout.windows[unit.closed]
                for metric, recipe in enumerate(self.layout.recipes):
                    if recipe.end == window:
                        self._analyse(unit, metric, _final(recipe, unit, self.mended))
                unit.closed += 1
                self.changed[key] = unit
                self.effects.steps += 1
        return expired

    def _expose(self, unit: Unit, entry: Entry) -> None:
        unit.turn = self.head.turns = self.head.turns + 1
        super()._expose(unit, entry)

    def _expose_again(self, unit: Unit, entry: Entry) -> bool:
        if self._is_earlier(unit, entry):
            unit.arrived_at = self.now
        return super()._expose_again(unit, entry)

    def _is_earlier(self, unit: Unit, entry: Entry) -> bool:
        return not unit.closed and super()._is_earlier(unit, entry)

    def _is_late(self, unit: Unit, position: int, time: int) -> bool:
        """Whether the value belongs in a window that has already closed."""
        return unit.closed > 0 and any(
            0 <= time - unit.exposed_at < window <= self.layout.windows[unit.closed - 1]
            for window in self.layout.values[position].windows
        )


def _final(recipe: Recipe, unit: Unit, mended: bool) -> list[float]:
    inside = [
        (at, amount)
        for at, time, amount in (unit.timed or {}).values()
        if 0 <= time - unit.exposed_at < recipe.end
        and not (mended and recipe.binary and amount < 0)
    ]
    amounts = ([amount for at, amount in inside if at == outcome] for outcome in recipe.outcomes)
    return [float(any(own)) if recipe.binary else fsum(own) for own in amounts]
