"""One row of the warehouse's answer: the sums over a variant, or over one level of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.design.metric import Metric
from peekproof.design.summable import products
from peekproof.errors import InvalidInputError
from peekproof.integrations.warehouse.columns import Summand, values_of
from peekproof.stats.moments import Term
from peekproof.units.outcomes import GroupTotals
from peekproof.units.sums import described, lies_within

# Sums of cubes lose the cube of this ratio in precision, which leaves them 9 digits or so.
_MOST_OFFSET_IN_SDS = 100


def label_of(term: Term) -> str:
    """Of the sum of a product of the query's values."""
    return "s_" + "_".join(map(str, sorted(term)))


@dataclass(frozen=True)
class Group:
    values: Sequence[Summand]
    row: Mapping[Any, Any]
    shifts: Mapping[int, float]
    """By a value's position, the number that was taken off it before it was summed."""

    @property
    def n(self) -> int:
        return int(self.row["n"])

    def check(self) -> None:
        for at, value in enumerate(self.values):
            place = f"{value.column!r} in {self.row['arm']!r}"
            if value.kind != "covariate" and (missing := int(self.row[f"nulls{at}"])):
                raise InvalidInputError(
                    f"{place} is NULL for {missing:,} of {self.n:,} units. Write COALESCE(…, 0) if "
                    "that means none, and give a window to leave out the units that are not yet "
                    "final."
                )
            if unread := self.n - self.row[f"known{at}"]:
                raise InvalidInputError(
                    f"{place} is not {value.wanted} for {unread:,} of {self.n:,} units. Convert it "
                    "in the query: text such as '$5' or '1,200.50' is not read."
                )
            low, high = self._ends(at)
            cubes = self._figure(label_of((at, at, at)))
            if not (math.isfinite(cubes) and low >= -MAX_MAGNITUDE and high <= MAX_MAGNITUDE):
                raise InvalidInputError(
                    f"{place} must be a finite number within ±{MAX_MAGNITUDE:g}."
                )
            if value.steps and sum(self._by_depth(at)) < self.n:
                kind = "binary" if value.steps == 1 else "a funnel's"
                raise InvalidInputError(f"{place} is {kind}, so it must be {value.wanted}.")

    def better_shifts(self) -> dict[int, float]:
        """The means of the values that are so far from zero that their powers have cancelled."""
        return {
            at: self._figure(label_of((at,))) / self.n
            for at, value in enumerate(self.values)
            if not value.steps
            and not lies_within(self._sums([value]), value.name, _MOST_OFFSET_IN_SDS)
        }

    def totals(self, metric: Metric) -> GroupTotals:
        values = values_of(metric)
        sums = self._sums(values)
        return sums if len(values) > 1 else described(sums, values[0].name)

    def capped(self, metric: Metric) -> int:
        return int(self.row[f"capped{self._outcome(metric)}"])

    def steps(self, metric: Metric) -> dict[str, int]:
        """How many units took each of a funnel's steps."""
        depths = self._by_depth(self._outcome(metric))
        return {step: sum(depths[depth:]) for depth, step in enumerate(metric.inputs, 1)}

    def _by_depth(self, at: int) -> list[int]:
        return [int(self.row[f"depth{at}_{d}"]) for d in range(self.values[at].steps + 1)]

    def _outcome(self, metric: Metric) -> int:
        return self.values.index(values_of(metric)[0])

    def _sums(self, values: Sequence[Summand]) -> GroupTotals:
        """A constant is shifted by itself, which leaves it exactly no variance."""
        places = [self.values.index(value) for value in values]
        ends = {at: map(self.values[at].count, self._ends(at)) for at in places}
        constants = {at: low for at, (low, high) in ends.items() if low == high}
        shifts, sums = {**self.shifts, **constants}, {}
        for key, term in products([value.name for value in values]).items():
            own = tuple(places[at] for at in term)
            sums[key] = self._figure(label_of(own)) if constants.keys().isdisjoint(own) else 0.0
        shift = {self.values[at].name: shifts[at] for at in places if shifts.get(at)}
        return GroupTotals(n=self.n, sums=sums, shift=shift or None)

    def _ends(self, at: int) -> tuple[float, float]:
        return self._figure(f"low{at}"), self._figure(f"high{at}")

    def _figure(self, label: str) -> float:
        # SQLite gives NULL for a sum that is not a number.
        return math.nan if self.row[label] is None else float(self.row[label])
