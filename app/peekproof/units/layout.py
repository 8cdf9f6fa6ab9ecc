"""A registration, indexed for the work done on every event."""

from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple

from peekproof.design.fields import duration_micros
from peekproof.design.metric import Metric
from peekproof.design.metric_types import MetricType
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.units.effects import Count, Counter


@dataclass(slots=True)
class Value:
    """One named value that events may carry."""

    position: int
    readers: list[int] = field(default_factory=list)
    """The metrics whose outcome it is; none for a covariate."""
    windows: list[int] = field(default_factory=list)
    """When their windows end, after the exposure; none if the backend reports it final."""
    earliest: int = 0
    longest: int = 0
    """When the first of them starts, and when the last ends."""
    adds_up: bool = False
    zero_or_one: bool = False
    has_history: bool = False
    """Whether some metric uses what it was before the exposure."""
    watched: bool = False
    """Whether a verdict rests on it, under a rule that doubts its silences."""
    averaged: bool = False
    """Whether it may be the mean of several samples, and so for a rate any share."""
    heard: Counter = Count.WINDOWED_VALUES
    late: Counter = Count.LATE_UNITS
    late_bit: int = 1
    """Its counters, and its bit in `Unit.had_late`. A rule with no calendar pools all values."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """How one metric's row is made from a unit's values."""

    outcomes: list[int]
    covariates: list[int]
    levels: tuple[tuple[int, int], ...]
    history: int
    """As in `Covariates`."""
    delay: int
    end: int
    """When its window starts and ends, after the exposure; 0 if it has none."""
    ages: tuple[int, ...]
    """When each stage of the window ends."""
    width: int
    """Of its cohorts, at first."""
    accrual: MetricType
    binary: bool
    cap: tuple[float, float]
    capped: bool
    bare: bool
    """Whether the row is one value and nothing else."""
    counts_idle: bool
    """Whether a unit with no windowed value adds to the sums: by a covariate, or a cap past 0."""


class Tracked(NamedTuple):
    """The property of a track event that holds a value; None counts 1."""

    property: str | None
    refund: bool = False


class Layout:
    def __init__(self, registration: Registration, rule: Rule | None = None) -> None:
        """Checking events needs no `rule`."""
        self.registration = registration
        self.paired = registration.paired
        self.variants = {name: position for position, name in enumerate(registration.variants)}
        self.levels = {
            name: {level: position for position, level in enumerate(levels)}
            for name, levels in registration.segments.items()
        }
        self.grace = duration_micros(registration.grace)
        self.min_duration = registration.least_span(timed=False)
        self.named: dict[str, Value] = {}
        self.recipes = [
            self._recipe(position, rule) for position in range(len(registration.metrics))
        ]
        self.windows = sorted({recipe.end for recipe in self.recipes if recipe.end})
        self.windowed = [at for at, recipe in enumerate(self.recipes) if recipe.end]
        self.older = bool(rule and not rule.calendar)
        self.closes_units = bool(self.windows) and self.older
        self.tracked: dict[str, dict[str, Tracked]] = {}
        """For each track event, the values that it feeds."""
        for metric in registration.metrics:
            self._track(metric)
        self.values = list(self.named.values())
        self.covariates = [value.position for value in self.values if not value.readers]
        self.history = {value.position for value in self.values if value.has_history}
        self.adjusts_by_levels = any(recipe.levels for recipe in self.recipes)
        self.counting_zeros = [
            at
            for at in self.windowed
            if self.recipes[at].counts_idle or self.recipes[at].accrual.sketched
        ]
        """The windowed metrics to whose sums a unit can add with no value but 0."""
        for name, value in self.named.items():
            if not self.closes_units:
                value.heard, value.late = Count.WINDOWED_VALUES.of(name), Count.LATE_UNITS.of(name)
                value.late_bit = 1 << value.position % 62
            only_binary = all(self.recipes[reader].binary for reader in value.readers)
            value.earliest = min((self.recipes[at].delay for at in value.readers), default=0)
            value.longest = max(value.windows, default=0)
            value.adds_up = bool(value.windows) and not only_binary
            value.zero_or_one = bool(value.readers) and not value.windows and only_binary
            deciding = any(registration.metrics[at].role != "secondary" for at in value.readers)
            value.watched = bool(rule and rule.doubts_silence and value.windows) and deciding
            value.averaged = self.paired and not self.older

    def _track(self, metric: Metric) -> None:
        for name, event, property in metric.tracked:
            feeds = self.tracked.setdefault(event, {})
            # A rate may share its value with a sum, and only the sum cares for the amount.
            if name not in feeds or not feeds[name].property:
                feeds[name] = Tracked(property)
        if (track := metric.track) and track.refund_event:
            refunds = self.tracked.setdefault(track.refund_event, {})
            refunds[metric.outcomes[0]] = Tracked(track.property, refund=True)

    def _recipe(self, position: int, rule: Rule | None) -> Recipe:
        metric = self.registration.metrics[position]
        delay, end = metric.delay_micros, metric.window_end
        for name in metric.inputs + metric.covariates:
            self.named.setdefault(name, Value(len(self.named)))
        for name in metric.inputs:
            self.named[name].readers.append(position)
            if end:
                self.named[name].windows.append(end)
        inputs = [self.named[name].position for name in metric.inputs]
        ages = rule.ages(metric) if rule else (end,)
        adjusters, (low, high) = metric.adjusters, metric.limits
        for name in metric.outcomes if adjusters.history else ():
            self.named[name].has_history = True
        return Recipe(
            outcomes=[self.named[name].position for name in metric.outcomes],
            covariates=[self.named[name].position for name in metric.covariates],
            levels=adjusters.levels,
            history=adjusters.history,
            delay=delay,
            end=end,
            ages=ages,
            width=rule.calendar.width(metric) if rule and rule.calendar else 1,
            accrual=metric.kind(inputs, delay, ages),
            binary=metric.is_binary,
            cap=(low, high),
            capped=isfinite(low) or isfinite(high),
            bare=len(metric.outcomes + metric.covariates) == 1 and not (metric.cap or self.levels),
            counts_idle=bool(adjusters.values or adjusters.levels) or not low <= 0 <= high,
        )
