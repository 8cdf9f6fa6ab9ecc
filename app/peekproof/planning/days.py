"""How many days a design takes to decide, and how many users a dead treatment costs."""

from itertools import groupby
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from peekproof.design.alarm import TOLERATED_LOSS, alarm_alpha, alarm_boundary
from peekproof.design.rule import AnyBoundary
from peekproof.planning.forecast import MAX_SAMPLE, Forecast
from peekproof.planning.models import Days, PlanRequest
from peekproof.planning.signal import Signal
from peekproof.planning.timeline import Timeline, timing
from peekproof.stats.arrays import Floats
from peekproof.stats.crossing import Step
from peekproof.stats.power import endings, in_jumps, with_futility
from peekproof.stats.rates import Rates
from peekproof.timing import DAY

# Looks closer than this ratio are integrated as one.
_APART = 1.001


class _Stops(NamedTuple):
    """The chance of having passed, and of having ended in any way, by each of rising days."""

    days: Floats
    passed: Floats
    ended: Floats

    def by(self, days: Floats) -> tuple[Floats, Floats]:
        at = self.days.searchsorted(days, side="right")
        return np.append(0, self.passed)[at], np.append(0, self.ended)[at]


class DaysForecast:
    """A design's days at one sample size, with traffic going on until it is decided."""

    def __init__(self, request: PlanRequest, forecast: Forecast, units: int) -> None:
        self._forecast, self._units = forecast, units
        self._timelines = {
            metric.key: Timeline(request, forecast.rule, metric, units)
            for metric in request.metrics
            if metric.role != "secondary"
        }

    @property
    def largest(self) -> float:
        return max(line.last + line.pause + line.grace for line in self._timelines.values())

    def days(self, after: float = 0.0) -> Days:
        """The means are of the runs that are undecided `after` so many days."""
        if not self._forecast.sized:
            return Days(largest=self.largest, no_effect=None, at_mde=None)
        if self._forecast.rule.blind:
            # One look shows every metric.
            lines = self._timelines.values()
            mean = max(line.last + line.pause / 2 + line.grace for line in lines)
            return Days(largest=self.largest, no_effect=mean, at_mde=mean)
        signal = self._forecast.weakest_first(self._units)[0]
        return Days(
            largest=self.largest,
            no_effect=_mean_day(self._primary(signal, 0.0), [], after),
            at_mde=_mean_day(self._primary(signal, signal.size), self._guardrails(), after),
        )

    @property
    def power(self) -> float:
        """At this traffic. The wait for a week holds back `futile`, so it can exceed the plan's."""
        signal = self._forecast.weakest_first(self._units)[0]
        stops = self._primary(signal, signal.size), *self._guardrails()
        return prod(float(each.passed[-1]) for each in stops)

    def _primary(self, signal: Signal, gain: float) -> _Stops:
        rule, units = self._forecast.rule, self._units
        days, steps = self._looks(rule.primary, signal)
        final = steps[-1].upper
        drift = signal.drift(units, np.array([gain]), final)
        if rule.futility:
            line = self._timelines[signal.metric.key]
            since = float(line.fraction(np.array([line.free]))[0])
            futility = self._looks(rule.futility.starting_at(since), signal)[1]
            steps = with_futility(steps, futility, drift[0] + signal.shortfall(units, gain, final))
        ending = endings(steps, drift)
        won, lost = ending.won[:, 0], ending.lost[:, 0]
        return _Stops(days, won, np.append((won + lost)[:-1], 1))

    def _guardrails(self) -> list[_Stops]:
        """Those of one window share their looks, and so one integration."""

        def window(guardrail: Signal) -> tuple[int, int]:
            return guardrail.metric.delay_micros, guardrail.metric.window_end

        stops, boundary = [], self._forecast.rule.guardrail_safe
        for _, group in groupby(sorted(self._forecast.guardrails, key=window), window):
            assert boundary
            guardrails = list(group)
            days, steps = self._looks(boundary, guardrails[0])
            final = steps[-1].upper
            drifts = [g.drift(self._units, np.zeros(1), final, margin=True)[0] for g in guardrails]
            safe = endings(steps, np.minimum(drifts, final + 15)).won.clip(0, 1).prod(axis=1)
            stops.append(_Stops(days, safe, np.append(safe[:-1], 1)))
        return stops

    def _looks(self, boundary: AnyBoundary, signal: Signal) -> tuple[Floats, list[Step]]:
        """The looks that can decide: the mean day of a stop at each, and its bounds.

        The steps are placed by the information, and take the bounds of the schedule's fraction.
        """
        line, continuous = self._timelines[signal.metric.key], self._forecast.rule.continuous
        *interim, final = self._forecast.on_time(boundary, signal, self._units)
        fractions = np.array([step.fraction for step in interim])
        due = line.days_to(fractions)
        # A scheduled look that falls before the span is full is spent on harm alone.
        due = np.maximum(due, line.free) if continuous else due[due >= line.free]
        days = np.append(due[due < line.last], line.last) + line.pause / 2
        information = np.minimum(line.information(days), 100)
        kept = np.append(information[1:] > information[:-1] * _APART, True)
        days, information = days[kept], information[kept]

        steps = [final._replace(fraction=float(information[-1]), watched=False)]
        if len(days) > 1:
            uppers = np.interp(line.fraction(days[:-1]), fractions, [s.upper for s in interim])
            steps[:0] = [
                Step(t, -z if boundary.sides == 2 else -np.inf, z, continuous and at > 0)
                for at, (t, z) in enumerate(
                    zip(information.tolist(), uppers.tolist(), strict=False)
                )
            ]
            gained = np.ptp(information) * line.pause / np.ptp(days) + line.stride
            steps[1:] = in_jumps(steps, float(gained) ** 0.5)[1:]
        watched = np.array([step.watched for step in steps])
        return days - watched * np.diff(days, prepend=0) / 2 + line.grace, steps


def _mean_day(primary: _Stops, guardrails: list[_Stops], after: float) -> float:
    """A win waits until every guardrail is safe, or has had its final look."""
    days = np.unique(np.concatenate([stops.days for stops in (primary, *guardrails)]))
    won, ended = primary.by(days)
    cleared = np.prod([guardrail.by(days)[1] for guardrail in guardrails], axis=0)
    chances = np.diff(ended - won * (1 - cleared), prepend=0) * (days > after)
    return float(days @ chances / chances.sum()) if chances.sum() > 0 else after


def units_before_alarm(request: PlanRequest, forecast: Forecast) -> int | None:
    """The median units that meet a treatment in which nobody converts, until the alarm sounds.

    It reads the alarm's own statistic at the control's median count, for the primary rate that
    would show it first. Other metrics have no one meaning of dead, nor a known law.
    """
    if request.kind != "independent":
        return None
    found = [
        _units_before_alarm(request, forecast, signal)
        for signal in forecast.primaries
        if signal.metric.is_binary and signal.metric.sign > 0
    ]
    return min(filter(None, found), default=None)


def _units_before_alarm(request: PlanRequest, forecast: Forecast, signal: Signal) -> int | None:
    assert request.units_per_day
    assert forecast.rule.calendar
    assert TOLERATED_LOSS.relative
    units = np.geomspace(1, MAX_SAMPLE, 4000)
    n0, n1 = (units * share for share in signal.shares)
    expected = n0 * (signal.metric.baseline or 0)
    if (metric := signal.metric).window != "none":
        # Outcomes are taken to come evenly within a stage, and the units' ages are even too.
        ends = forecast.rule.calendar.ages(metric)
        ages = np.array([metric.delay_micros, *ends]) / DAY
        come = np.append(0, timing(request, metric, ends))
        each = np.outer(units / request.units_per_day, (np.arange(50) + 0.5) / 50)
        expected *= np.interp(each, ages, come).mean(axis=1)
    # A count reaches k at a median of about k - 1/3 expected.
    rates = Rates(n0, np.minimum(np.floor(expected + 1 / 3), n0), n1, 0 * n1)
    boundary = alarm_boundary(n0 * n1 / (n0 + n1), alarm_alpha(request))
    with np.errstate(all="ignore"):
        sounds = rates.ready & (-rates.z_lift(-TOLERATED_LOSS.relative) >= boundary)
    return ceil(n1[sounds.argmax()]) if sounds.any() else None
