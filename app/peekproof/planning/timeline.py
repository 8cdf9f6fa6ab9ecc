"""How a metric's information grows with the days, under steady traffic."""

from math import inf, log

import numpy as np

from peekproof.design.fields import duration_micros
from peekproof.design.metric import Metric, QuantileCap
from peekproof.design.rule import Rule
from peekproof.planning.models import PlanRequest
from peekproof.stats.arrays import Floats
from peekproof.timing import DAY, WEEK

# A last stage is estimated from about this many units in the smallest variant.
_CARRIERS = 10
_GRID = 2000
# Timed units with no window are looked at about this often.
_STRIDE = 0.01


def timing(request: PlanRequest, metric: Metric, ends: tuple[int, ...]) -> Floats:
    """The share of a window's outcomes that has come by each of its stages' `ends`.

    It is a power of the time since the window's start that passes through `first_day_share`: 1/7
    makes a week's even.
    """
    window = metric.window_micros
    assert window
    power = log(request.first_day_share) / log(min(DAY / window, 1 / 4))
    return np.asarray(((np.array(ends) - metric.delay_micros) / window) ** power)


class Timeline:
    """One metric from the launch, in days. It takes exposures to have times."""

    def __init__(self, request: PlanRequest, rule: Rule, metric: Metric, units: int) -> None:
        assert request.units_per_day
        assert rule.calendar
        self._calendar, self._planned = rule.calendar, units / request.units_per_day
        self._balanced, window = request.kind == "independent", metric.window_micros or 0
        self._ages = np.array((metric.queried.end,) if metric.queried else rule.ages(metric)) / DAY
        known = timing(request, metric, rule.ages(metric)) if window else np.ones(1)
        if metric.is_binary and (rate := metric.baseline or 0) < 1:
            # A unit that has not converted yet still may.
            known = known * (1 - rate) / (1 - rate * known)
        self._shares = np.diff(known, prepend=0)

        self.pause = rule.calendar.width(metric) / DAY if window else 0.0
        """Between looks, in days."""
        self.stride = _STRIDE if self._balanced and not window else 0.0
        """The same as a share of the plan, where looks go by units."""
        self.grace = duration_micros(request.grace) / DAY if self._ages[-1] else 0.0
        closed = max(min(_CARRIERS / min(request.shares), units / 2), _to_fix_cap(metric, units))
        self.first = float(self._ages[-1]) + closed / request.units_per_day
        """When there can first be a look."""
        spanning = float(self._ages[(known[:-1] < rule.calendar.known_share).sum()])
        self.free = max(spanning + request.least_span(timed=True) / DAY, self.first)
        """When a look can first declare more than harm."""

    def information(self, days: Floats) -> Floats:
        """As a share of the plan's: each stage's variance is over the units that finished it."""
        exposing = np.maximum(np.subtract.outer(days, self._ages), 1e-100)
        worth = _balanced(exposing) if self._balanced else exposing
        return np.asarray(1 / (self._shares / worth).sum(axis=-1) / self._planned)

    def fraction(self, days: Floats) -> Floats:
        """What the schedule goes by, which also counts a closed sample that is a little short."""
        information, closed = self.information(days), (days - self._ages[-1]) / self._planned
        promised = np.minimum(closed, information / self._calendar.least_information)
        return np.asarray(np.maximum(information, promised))

    def days_to(self, fractions: Floats) -> Floats:
        # Balancing costs an eighth at most, so the plan is always reached by the grid's end.
        days = self._ages[-1] + self._planned * np.linspace(0, 1.2, _GRID)
        return np.asarray(np.interp(fractions, self.fraction(days), days).clip(self.first))

    @property
    def last(self) -> float:
        """When the final look falls due."""
        return max(float(self.days_to(np.ones(1))[0]), self.free)


def _to_fix_cap(metric: Metric, units: int) -> float:
    """The units that a cap by quantile waits for. At least one in 1 + (sd / mean)² is not 0."""
    if not isinstance(cap := metric.cap, QuantileCap):
        return 0.0
    spread = metric.sd / metric.baseline if metric.sd and metric.baseline else inf
    return min(cap.ABOVE / (1 - cap.quantile) * (1 + spread * spread), cap.OF_THE_PLAN * units)


def _balanced(days: Floats) -> Floats:
    """What so many days of exposures are worth, when each time of the week counts once."""
    weeks, part = np.divmod(days, week := WEEK / DAY)
    later = week**2 / (part / (weeks + 1) + (week - part) / np.maximum(weeks, 1))
    return np.where(weeks > 0, later, days)
