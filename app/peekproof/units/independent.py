"""The ledger of a design in which each unit gets one variant."""

from collections.abc import Mapping

from peekproof.timing import CLOCK_SKEW
from peekproof.units.effects import Count
from peekproof.units.layout import Recipe
from peekproof.units.ledger import NO_VALUES, TRIALS, Ledger
from peekproof.units.records import UNEXPOSED, Entry, Unit


class IndependentLedger(Ledger):
    """A unit's row is its final value, as it was sent."""

    trials = TRIALS

    def _apply(self, unit: Unit, entry: Entry) -> tuple[bool, bool]:
        changed = conflict = False
        fresh, layout = NO_VALUES, self.layout
        if entry.segments and (segments := self._merged_segments(unit, entry.segments)):
            unit.segments, changed = segments, True
        if entry.values:
            if unit.finals or layout.windows:
                fresh, added, conflict = self._merge_values(unit, entry)
                changed |= added
            else:
                unit.finals = fresh = entry.values
                changed = True
            if fresh and entry.time is not None and (timed := fresh.keys() & layout.covariates):
                unit.covariate_times = (unit.covariate_times or {}) | dict.fromkeys(
                    timed, entry.time
                )

        if unit.variant == UNEXPOSED:
            if entry.variant == UNEXPOSED:
                if changed:
                    unit.arrived_at = self.now
                return changed, conflict
            unit.variant, fresh, changed = entry.variant, unit.finals, True
            self._enrolments.append(self.effects.steps * self._width + entry.variant)
            if layout.adjusts_by_levels:
                unit.exposed_with = entry.segments
            if entry.time is not None:
                self._expose(unit, entry)
        elif entry.variant != UNEXPOSED:
            changed |= self._expose_again(unit, entry)
            conflict |= entry.variant != unit.variant

        for position in fresh:
            for metric in layout.values[position].readers:
                if layout.recipes[metric].bare:
                    rows = self.effects.rows[metric]
                    rows.step.append(self.effects.steps)
                    rows.variant.append(unit.variant)
                    rows.time.append(unit.exposed_at)
                    rows.values.append(fresh[position])
                else:
                    self._analyse_if_complete(unit, metric, position, fresh)
        return changed, conflict

    def _merge_values(self, unit: Unit, entry: Entry) -> tuple[dict[int, float], bool, bool]:
        """Returns the final values that are new, and what `_apply` returns."""
        fresh, changed, conflict = {}, False, False
        for position, amount in entry.values.items():
            if self.layout.values[position].windows:
                known = self._add_timed(unit, entry, position, amount)
            elif (known := unit.finals.get(position)) is None:
                fresh[position] = amount
            if known is None:
                changed = True
            elif known != amount:
                conflict = True
                changed |= self._flag_value_conflict(unit, position)
        if fresh:
            unit.finals = {**unit.finals, **fresh}
        return fresh, changed, conflict

    def _expose(self, unit: Unit, entry: Entry) -> None:
        unit.exposed_at = min(entry.time or 0, self.now)
        self._list(self.effects.exposures, unit, 1)

    def _expose_again(self, unit: Unit, entry: Entry) -> bool:
        """The first variant stands. Returns whether anything changed."""
        if entry.variant == unit.variant or unit.variant_conflict:
            return False
        unit.variant_conflict = True
        shipped = self.mended and self.head.state != "running"
        self.count(Count.MOVED_AFTER_STOP if shipped else Count.VARIANT_CONFLICTS, unit.variant)
        return True

    def _add_timed(self, unit: Unit, entry: Entry, position: int, amount: float) -> float | None:
        """Keeps a windowed value. If it is already there, returns the amount that stands."""
        raise NotImplementedError

    def _analyse_if_complete(
        self, unit: Unit, metric: int, position: int, fresh: Mapping[int, float]
    ) -> None:
        """A ratio needs both of its values, and is analysed once if they come together."""
        finals, outcomes = unit.finals, self.layout.recipes[metric].outcomes
        top, bottom = outcomes[0], outcomes[-1]
        if top in finals and bottom in finals and (position == top or top not in fresh):
            self._analyse(unit, metric, [finals[at] for at in outcomes])

    def _analyse(self, unit: Unit, metric: int, outcomes: list[float]) -> None:
        outcomes[0] = self._capped(metric, outcomes[0])
        self._add_row(unit, metric, outcomes + self._adjusters(unit, self.layout.recipes[metric]))

    def _adjusters(self, unit: Unit, recipe: Recipe) -> list[float]:
        """The columns of its covariates and segments. A level that came later, as with a purchase,
        may show the variant's effect."""
        own, columns = unit.exposed_with or self._no_segments, self._covariates(unit, recipe)
        return columns + [float(own[segment] == level) for segment, level in recipe.levels]

    def _covariates(self, unit: Unit, recipe: Recipe) -> list[float]:
        """One that is timed after the exposure may show the variant's effect, so it counts 0."""
        if not recipe.covariates:
            return []
        times = unit.covariate_times if unit.exposed_at else None
        late = [at for at, time in (times or {}).items() if time > unit.exposed_at + CLOCK_SKEW]
        if late and not unit.had_late_covariate:
            unit.had_late_covariate = True
            self.head.late_covariates += 1
        return [0.0 if at in late else unit.finals.get(at, 0.0) for at in recipe.covariates]
