"""Intervals at a look, and their intersection with what earlier looks established."""

from math import inf, isfinite, isnan, nan

from peekproof.looks.results import Interval
from peekproof.looks.state import Bounds, Range
from peekproof.stats.evidence import Evidence

_ENDLESS = (-inf, inf)


def bounds_at(evidence: Evidence, look: int, critical: Range, *, lift: bool = True) -> Bounds:
    """The effects that the look's test does not reject."""
    below, above = critical
    difference, relative = (
        (
            effect_at(look, below) if wanted and below < inf else -inf,
            effect_at(look, -above) if wanted and above < inf else inf,
        )
        for effect_at, wanted in ((evidence.difference_at, True), (evidence.lift_at, lift))
    )
    unknown = relative == _ENDLESS or isnan(relative[0]) or isnan(relative[1])
    return Bounds(difference, None if unknown else relative)


def intersect(first: Bounds | None, second: Bounds) -> Bounds:
    """What both allow. Where they allow nothing in common, the first stands."""
    if first is None:
        return second
    lift, side = first.lift, first.lift_side
    if lift and second.lift:
        lift = _overlap(lift, second.lift)
    elif second.lift and side[0] <= second.lift[0] and second.lift[1] <= side[1]:
        lift = second.lift
    return Bounds(_overlap(first.difference, second.difference), lift, side)


def holds(bounds: Bounds, control: float, difference: float) -> bool:
    """Whether the estimate lies within the bounds."""
    return stretched(bounds, control, difference) == bounds


def hull(first: Bounds, second: Bounds) -> Bounds:
    """What either allows."""
    lift = first.lift and second.lift and _span(*first.lift, *second.lift)
    return Bounds(_span(*first.difference, *second.difference), lift, first.lift_side)


def stretched(bounds: Bounds, control: float, difference: float) -> Bounds:
    """The least bounds that hold both these and the estimate."""
    lift = difference / abs(control) if control else nan
    return hull(bounds, Bounds((difference, difference), (lift, lift)))


def yielding(bounds: Bounds, control: float, difference: float) -> Bounds:
    """An end that the estimate has passed gives way, to as far beyond the estimate."""
    lift = difference / abs(control) if control else nan
    mirrored = bounds.lift and _mirrored(bounds.lift, lift)
    return Bounds(_mirrored(bounds.difference, difference), mirrored, bounds.lift_side)


def intervals(
    control: float, difference: float, bounds: Bounds | None
) -> tuple[Interval, Interval | None]:
    """The difference and the lift, as they are reported."""
    absolute = _interval(difference, bounds.difference if bounds else _ENDLESS)
    if bounds and bounds.lift and control and isfinite(difference / control):
        return absolute, _interval(difference / abs(control), bounds.lift)
    return absolute, None


def finite(number: float) -> float | None:
    return float(number) if isfinite(number) else None


def _span(*ends: float) -> Range:
    """A NaN is passed over, unless it comes first."""
    return min(ends), max(ends)


def _mirrored(ends: Range, centre: float) -> Range:
    return min(ends[0], 2 * centre - ends[0]), max(ends[1], 2 * centre - ends[1])


def _overlap(first: Range, second: Range) -> Range:
    lower, upper = max(first[0], second[0]), min(first[1], second[1])
    return (lower, upper) if lower <= upper else first


def _interval(estimate: float, bounds: Range) -> Interval:
    return Interval(estimate=estimate, lower=finite(bounds[0]), upper=finite(bounds[1]))
