"""A class for each metric type: what it may be given, how a unit's windowed values come to its
row, and which statistic compares the rows. Defining one makes it a metric's `type`."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from math import inf
from typing import TYPE_CHECKING, ClassVar, Protocol

from peekproof.stats.sketch import add_to_tally

if TYPE_CHECKING:
    from peekproof.design.metric import Metric

TYPES: dict[str, type[MetricType]] = {}

Workings = defaultdict[int, dict["MetricType", list[list[int]]]]
"""By unit, what a type has worked out during one command. It holds until the unit moves."""


class UnitValues(Protocol):
    number: int
    exposed_at: int
    timed: dict[int, tuple[int, int, float]] | None


class MetricType:
    """An instance keeps one metric's totals for a unit: its row, which is its outcomes so far at
    the end of each stage, and then whatever else saves going through all of its values again."""

    name: ClassVar[str]
    label: ClassVar[str] = ""
    """What a form calls it, if its name would not do."""
    fields: ClassVar[tuple[str, ...]] = ("field", "track", "sd", "cap", "covariate")
    """Which of the fields that depend on the type it takes."""
    designs: ClassVar[tuple[str, ...]] = ("independent",)
    """As in `Design.kind`."""
    binary: ClassVar[bool] = False
    """Whether a unit's value is 0 or 1."""
    sketched: ClassVar[bool] = False
    """Whether quantiles are compared, and not means. Its row is then a tally of any length."""
    has_history: ClassVar[bool] = False
    """Whether the sum of its values before the exposure predicts it."""

    def __init_subclass__(cls) -> None:
        TYPES[cls.name] = cls

    @classmethod
    def check(cls, metric: Metric) -> None:
        """Raises `ValueError` if the fields that it takes do not fit together."""

    def __init__(self, inputs: list[int], delay: int, ages: tuple[int, ...]) -> None:
        self._inputs, self._delay, self._ages, self._end = inputs, delay, ages, ages[-1]
        self._ranges = {
            position: [
                range(stage * len(inputs) + at, len(ages) * len(inputs), len(inputs))
                for stage in range(len(ages))
            ]
            for at, position in enumerate(inputs)
        }
        self._empty = [] if self.sketched else [0.0] * (len(ages) * len(inputs))

    @property
    def feeds(self) -> list[list[int]]:
        """Its values, in groups that can be taken to arrive together."""
        return [self._inputs]

    def totals(self, unit: UnitValues) -> list[float]:
        totals = self._empty.copy()
        for position, time, amount in unit.timed.values() if unit.timed else ():
            if position in self._inputs and self._is_within(age := time - unit.exposed_at):
                self._add(totals, position, age, amount)
        return totals

    def added(
        self,
        totals: list[float],
        unit: UnitValues,
        position: int,
        age: int,
        amount: float,
        workings: Workings,
    ) -> list[float]:
        """The totals with one more value, which the unit does not hold yet."""
        if self._is_within(age):
            self._add(totals := totals.copy(), position, age, amount)
        return totals

    def row(self, totals: list[float]) -> list[float]:
        return totals

    def depth(self, totals: list[float]) -> int:
        """How many steps the unit has taken, if the metric has steps."""
        return 0

    def _is_within(self, age: int) -> bool:
        return self._delay <= age < self._end

    def _places(self, position: int, age: int) -> range:
        """A value's own in the row: one for its stage, and for each later one."""
        return self._ranges[position][bisect_right(self._ages, age)]

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        """Takes in a value that is within the window. Their order must not matter."""
        raise NotImplementedError


class Binary(MetricType):
    """1 from the first positive value on."""

    name = "binary"
    label = "Rate (yes or no)"
    fields = ("field", "track", "covariate")
    designs = ("independent", "paired", "totals")
    binary = has_history = True

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        for at in self._places(position, age) if amount > 0 else ():
            totals[at] = 1.0


class Mean(MetricType):
    """A unit's values, added up."""

    name = "mean"
    designs: ClassVar[tuple[str, ...]] = ("independent", "paired", "totals")
    has_history = True

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        for at in self._places(position, age):
            totals[at] += amount


class Ratio(Mean):
    name = "ratio"
    fields = (
        "numerator",
        "denominator",
        "track",
        "sd",
        "cap",
        "covariate",
        "denominator_covariate",
    )
    designs = ("independent", "totals")

    @classmethod
    def check(cls, metric: Metric) -> None:
        if not (metric.numerator and metric.denominator):
            raise ValueError("a ratio needs `numerator` and `denominator`")
        if metric.numerator == metric.denominator:
            raise ValueError("a ratio's numerator and denominator must differ")
        if metric.denominator_covariate and not metric.covariate:
            raise ValueError("`denominator_covariate` needs a `covariate`")


class Quantile(MetricType):
    """Each of a unit's values counts on its own."""

    name = "quantile"
    fields = ("field", "track", "sd", "quantile", "quantile_sd")
    sketched = True

    @classmethod
    def check(cls, metric: Metric) -> None:
        if metric.quantile is None:
            raise ValueError("a quantile metric needs a `quantile`, such as 0.95")
        if (track := metric.track) and (track.refund_event or not track.property):
            raise ValueError("a quantile's `track` has a `property`, and no `refund_event`")

    def _add(self, totals: list[float], position: int, age: int, amount: float) -> None:
        add_to_tally(totals, amount)


class Funnel(MetricType):
    """1 once each step has had a positive value, no earlier than the step before it.

    Taking each step as early as it can be finds such a path if there is one. The totals end with
    the ages at which that takes the steps.
    """

    name = "funnel"
    fields = ("steps", "step_events", "covariate")
    designs = ("independent", "totals")
    binary = has_history = True

    @classmethod
    def check(cls, metric: Metric) -> None:
        steps, events = metric.steps, metric.step_events
        if not steps:
            raise ValueError("a funnel needs `steps`")
        if metric.window == "none" and not metric.queried:
            raise ValueError("a funnel's steps are ordered by their times: give a `window`")
        if events and len(events) != len(steps):
            raise ValueError("give one of `step_events` for each of the `steps`")
        if any(len(set(names)) < len(names) for names in (steps, events or ())):
            raise ValueError("a funnel's steps must differ, as one event would take both")

    @property
    def feeds(self) -> list[list[int]]:
        return [[position] for position in self._inputs]

    def totals(self, unit: UnitValues) -> list[float]:
        return self._walk(self._ages_by_step(unit))

    def added(
        self,
        totals: list[float],
        unit: UnitValues,
        position: int,
        age: int,
        amount: float,
        workings: Workings,
    ) -> list[float]:
        if not self._counts(age, amount):
            return totals
        step, known = self._inputs.index(position), workings[unit.number]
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
        return amount > 0 and self._is_within(age)

    def _ages_by_step(self, unit: UnitValues) -> list[list[int]]:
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
