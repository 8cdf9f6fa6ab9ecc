"""Results as table rows, each with its interval placed against zero and the effect that matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from peekproof.design.metric import Metric
from peekproof.looks.results import Interval, Result
from peekproof.looks.threshold import Threshold
from peekproof.web import wording


class Bar(NamedTuple):
    """Positions in per cent of the cell's width. Zero is at 50, and an endless side at an edge."""

    low: float
    estimate: float
    high: float
    mark: float | None


@dataclass(frozen=True, slots=True)
class IntervalRow:
    result: Result
    metric: Metric
    estimate: str = ""
    span: str = ""
    bar: Bar | None = None
    mark: str = ""
    aside: str = ""
    """The difference, where the figures above are of the lift."""

    def in_its_form(self, lift: Interval | None, difference: Interval) -> str:
        """Another estimate of the same change, as a lift if this row shows one."""
        if self.aside and lift:
            return wording.lift(lift.estimate)
        return wording.change(difference.estimate, self.metric)


def threshold_of(metric: Metric) -> Threshold | None:
    """The `mde` or the `margin`, signed like treatment minus control."""
    if metric.margin:
        return Threshold.of(metric.margin, -metric.sign)
    return Threshold.of(metric.mde, metric.sign) if metric.mde else None


def rows_of(metric: Metric, results: Sequence[Result]) -> list[IntervalRow]:
    """One metric's results on one scale: that of its threshold, which is the one that is tested.

    An estimate with no interval is left out, since alone it only invites a wrong guess.
    """
    bounded = [r for r in results if r.difference and has_bounds(r.difference)]
    # A segment is tested against zero alone.
    threshold = None if results[0].segment else threshold_of(metric)
    relative = (not threshold or threshold.relative) and all(
        result.lift and has_bounds(result.lift) for result in bounded
    )
    mark, label = None, ""
    if threshold and (relative or not threshold.relative):
        mark = threshold.size
        size = wording.lift(mark) if relative else wording.change(mark, metric)
        label = f"{'margin' if metric.margin else 'MDE'} {size}"
    shown = {id(result): result.lift if relative else result.difference for result in bounded}
    reach = reach_of([interval for interval in shown.values() if interval], mark)

    def row(result: Result) -> IntervalRow:
        interval, difference = shown.get(id(result)), result.difference
        if not interval or not difference:
            return IntervalRow(result, metric)
        bar = bar_of(interval, reach, mark)
        estimate = wording.change(difference.estimate, metric)
        span = wording.difference_span(difference, metric)
        if not relative:
            return IntervalRow(result, metric, estimate, span, bar, label)
        lift = wording.lift(interval.estimate), wording.lift_span(interval, metric)
        return IntervalRow(result, metric, *lift, bar, label, f"{estimate} ({span})")

    return [row(result) for result in results]


def reach_of(intervals: Sequence[Interval], mark: float | None = None) -> float:
    """How far from zero a scale must go to hold everything."""
    ends = [end for each in intervals for end in (each.lower, each.estimate, each.upper)]
    room = 1.5 if None in ends else 1.0  # An endless side must visibly run on.
    return room * max((abs(end) for end in (*ends, mark) if end), default=1.0)


def bar_of(interval: Interval, reach: float, mark: float | None = None) -> Bar:
    def place(value: float) -> float:
        return round(50 + 44 * value / reach, 2)

    return Bar(
        0 if interval.lower is None else place(interval.lower),
        place(interval.estimate),
        100 if interval.upper is None else place(interval.upper),
        None if mark is None else place(mark),
    )


def has_bounds(interval: Interval) -> bool:
    return interval.lower is not None or interval.upper is not None
