"""A class for each metric type: how a unit's windowed values come to its row."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from math import inf

from peekproof.units.records import Unit

Notes = defaultdict[int, dict["Accrual", list[list[int]]]]
"""By unit, what an accrual has worked out during one command. It holds until the unit moves."""


class Accrual:
    """Keeps a unit's totals: its row, which is its outcomes so far at the end of each stage, and
    then whatever else saves going through all of its values again. This one adds values up."""

    def __init__(self, inputs: list[int], delay: int, ages: tuple[int, ...]) -> None:
        self._inputs, self._delay, self._ages = inputs, delay, ages

    @property
    def feeds(self) -> list[list[int]]:
        """Its values, in groups that can be taken to arrive together."""
        return [self._inputs]

    def totals(self, unit: Unit) -> list[float]:
        totals = [0.0] * (len(self._ages) * len(self._inputs))
        for position, time, amount in (unit.timed or {}).values():
            if position in self._inputs:
                self._add(totals, position, time - unit.exposed_at, amount)
        return totals

    def added(
        self, totals: list[float], unit: Unit, position: int, age: int, amount: float, notes: Notes
    ) -> list[float]:
        """The totals with one more value, which the unit does not hold yet."""
        totals = totals.copy()
        self._add(totals, position, age, amount)
        return totals

    def row(self, totals: list[float]) -> list[float]:
        return totals

    def depth(self, totals: list[float]) -> int:
        """How many steps the unit has taken, if the metric has steps."""
        return 0

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        if age >= self._delay and amount:
            outcomes = len(self._inputs)
            first = bisect_right(self._ages, age) * outcomes + self._inputs.index(position)
            for at in range(first, len(totals), outcomes):
                totals[at] += amount


class Conversion(Accrual):
    """1 from the first positive value on."""

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        if age >= self._delay and amount > 0:
            for at in range(bisect_right(self._ages, age), len(totals)):
                totals[at] = 1.0


class Funnel(Accrual):
    """1 once each step has had a positive value, no earlier than the step before it.

    Taking each step as early as it can be finds such a path if there is one. The totals end with
    the ages at which that takes the steps.
    """

    @property
    def feeds(self) -> list[list[int]]:
        return [[position] for position in self._inputs]

    def totals(self, unit: Unit) -> list[float]:
        return self._walk(self._ages_by_step(unit))

    def added(
        self, totals: list[float], unit: Unit, position: int, age: int, amount: float, notes: Notes
    ) -> list[float]:
        if not self._counts(age, amount):
            return totals
        step, known = self._inputs.index(position), notes[unit.number]
        at = len(self._ages) + step
        sooner = (totals[at - 1] if step else 0) <= age < totals[at]
        if sooner and self not in known:
            known[self] = self._ages_by_step(unit)
        if self in known:
            insort(known[self][step], age)
        return self._walk(known[self]) if sooner else totals

    def row(self, totals: list[float]) -> list[float]:
        return totals[: len(self._ages)]

    def depth(self, totals: list[float]) -> int:
        return len(self._inputs) - totals.count(inf)

    def _counts(self, age: int, amount: float) -> bool:
        return amount > 0 and self._delay <= age < self._ages[-1]

    def _ages_by_step(self, unit: Unit) -> list[list[int]]:
        found: dict[int, list[int]] = {position: [] for position in self._inputs}
        for position, time, amount in (unit.timed or {}).values():
            if position in found and self._counts(time - unit.exposed_at, amount):
                found[position].append(time - unit.exposed_at)
        return list(map(sorted, found.values()))

    def _walk(self, ages_by_step: list[list[int]]) -> list[float]:
        age, taken = 0.0, []
        for ages in ages_by_step:
            at = bisect_left(ages, age)
            taken.append(age := float(ages[at]) if at < len(ages) else inf)
        return [1.0 if age < end else 0.0 for end in self._ages] + taken


ACCRUALS: dict[str, type[Accrual]] = {
    "binary": Conversion,
    "mean": Accrual,
    "ratio": Accrual,
    "funnel": Funnel,
}
