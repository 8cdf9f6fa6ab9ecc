"""What the data as a whole say of a decision, and of the effect to expect after it."""

from math import isfinite, sqrt
from typing import NamedTuple

from scipy.special import ndtri

from peekproof.design.metric import Metric
from peekproof.looks.contrast import PLANNED_Z, Contrast
from peekproof.looks.question import Claim
from peekproof.looks.results import Interval
from peekproof.looks.state import Bounds, Ruling, Sample
from peekproof.looks.threshold import Threshold
from peekproof.stats.evidence import Evidence
from peekproof.stats.shrinkage import shrink

# The effects before and after a decision differ at this z, once the variance has fallen so far.
_UNLIKE_Z, _VARIANCE_LEFT = 2.8, 0.8
# One unit dominates at this share of the standard error, among at least so many in each variant.
_DOMINANT, _AMONG = 0.9, 50


class Doubt(NamedTuple):
    """What is amiss with one comparison."""

    metric: str
    variant: str
    contradicted: bool = False
    """Its estimate is on the other side of what was decided: in all, or clearly so since."""
    drifted: bool = False
    dominated: bool = False
    """One unit gives almost all of its variance."""
    upheld: bool = False
    """One look at the data as they now stand would give its decision too."""


def doubt_of(contrast: Contrast, samples: list[Sample], units: int) -> Doubt:
    """`units` are the metric's, over all variants."""
    standing, metric, estimator = contrast.standing, contrast.metric, contrast.estimator
    doubt = Doubt(metric.key, contrast.variant)
    unlimited = metric.type != "binary" and (metric.cap or [None])[-1] is None
    exposed = contrast.mended and unlimited and min(map(estimator.count, samples)) >= _AMONG
    kept, ruling = standing.kept if contrast.deciding else None, standing.ruling
    if not (kept or exposed):
        return doubt
    now = estimator.evidence_of([samples])
    difference = float(now.difference[0])
    doubt = doubt._replace(dominated=exposed and now.dominance(0) >= _DOMINANT)
    if kept:
        doubt = doubt._replace(
            drifted=difference < kept.difference[0] or difference > kept.difference[1]
        )
    if not (kept and contrast.mended and ruling and ruling.verdict != "futile"):
        return doubt
    claim = next(each for each in contrast.question.claims if each.verdict == ruling.verdict)
    gap = difference - claim.threshold.difference(float(now.means[0][0]))
    one_look = -ndtri(claim.boundary.alpha / claim.boundary.sides)
    return doubt._replace(
        contradicted=claim.side * gap <= 0 or _has_turned(ruling, claim, now, units),
        upheld=bool(claim.side * claim.threshold.z(now)[0] >= one_look),
        drifted=doubt.drifted or _has_changed(ruling, now, sum(map(estimator.count, samples))),
    )


def gain_that_matters(metric: Metric, control: float, se: float, fraction: float) -> float:
    """Its size as a difference, where `se` is that of this `fraction` of the planned sample."""
    effect = metric.mde or metric.margin
    planned = Threshold.of(effect, 1).difference(control) if effect else 0
    return planned or PLANNED_Z * se * sqrt(fraction)


def forecast_of(contrast: Contrast, now: Evidence, shown: Bounds) -> Interval | None:
    """The difference to expect, within what the test has established."""
    control, difference, se = (float(each[0]) for each in (now.means[0], now.difference, now.se))
    scale = gain_that_matters(contrast.metric, control, se, contrast.standing.fraction)
    if not (se > 0 and isfinite(scale + se) and abs(difference / se) < 1e100):
        return None
    mean, lower, upper = shrink(difference, se, scale, contrast.rule.alpha)
    mean = min(max(mean, shown.difference[0]), shown.difference[1])
    return Interval(estimate=mean, lower=min(lower, mean), upper=max(upper, mean))


def _has_turned(ruling: Ruling, claim: Claim, now: Evidence, units: int) -> bool:
    """Whether the data since a `better` or a `safe` prove the opposite, which the whole may hide.

    The estimate is a weighted mean of the decision's and an independent one. Too little weight on
    the decision's only weakens the test, so it takes the lesser of two readings of that weight.
    """
    if ruling.verdict == "worse" or not ruling.se or not units:
        return False
    variance, then = float(now.se[0] * now.se[0]), ruling.se * ruling.se
    weight = min(ruling.units / units, variance / then)
    gap = float(now.difference[0]) - claim.threshold.difference(float(now.means[0][0]))
    since = gap - weight * (ruling.difference - claim.threshold.difference(ruling.control))
    if not weight <= _VARIANCE_LEFT:
        return False
    return claim.side * since < -_UNLIKE_Z * sqrt(variance - weight * weight * then)


def _has_changed(ruling: Ruling, now: Evidence, units: int) -> bool:
    """Tests the effect before the decision against that after it.

    What came since is independent of the decision's estimate, so the two estimates differ with a
    variance that is the difference of theirs.
    """
    variance = float(now.se[0] * now.se[0])
    # Earlier releases kept no standard error.
    then = ruling.se * ruling.se if ruling.se else variance * units / ruling.units
    moved = abs(float(now.difference[0]) - ruling.difference)
    return variance <= _VARIANCE_LEFT * then and moved > _UNLIKE_Z * sqrt(then - variance)
