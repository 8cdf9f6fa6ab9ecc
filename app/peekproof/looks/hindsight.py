"""What the data as a whole say of a decision, and of the effect to expect after it."""

from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from peekproof.design.metric import Metric
from peekproof.looks.contrast import PLANNED_Z, Contrast
from peekproof.looks.question import Claim
from peekproof.looks.results import Interval
from peekproof.looks.state import Bounds, Ruling, Sample
from peekproof.looks.threshold import Threshold
from peekproof.looks.waypoints import GROWTH, before_rollout, earlier, size_of
from peekproof.stats.evidence import Evidence
from peekproof.stats.shrinkage import shrink

# The effects before and after a decision differ at this z, once the variance has fallen so far.
_UNLIKE_Z, _VARIANCE_LEFT = 2.8, 0.8
# The latest stretches are many, and each is read many times, so a turn in one takes more.
_TURNED_Z = 4.0
# One unit dominates at this share of the standard error, among at least so many in each variant.
_DOMINANT, _AMONG = 0.9, 50
# So do a few, if they are at most this many, and one in so many of the units that have a value.
_FEW, _ONE_IN = 50, 20

_Gap = tuple[float, float]
"""An estimate less the threshold of its claim, and its standard error."""


class Doubt(NamedTuple):
    """What is amiss with one comparison."""

    metric: str
    variant: str
    contradicted: bool = False
    """Its estimate is on the other side of what was decided: in all, or clearly so since."""
    drifted: bool = False
    dominated: bool = False
    """One unit or a few give almost all of its variance."""
    thin: bool = False
    """The same for a quantile, where a few give almost all of a variant's values."""
    upheld: bool = False
    """One look at the data as they now stand would give its decision too."""
    turned_in: int = 0
    """How many of its latest units prove the opposite of its decision, if any do."""
    unbalanced: bool = False
    """Its covariates are set aside, because they differ between the variants."""
    suspect: bool = False
    """Its alarm waits for values that may be on their way."""
    overcapped: bool = False
    """Its cap by quantile clips a great many of its values."""
    outweighed: bool = False
    """Only the allowance for an unseen failure keeps it from a verdict."""


def doubt_of(contrast: Contrast, samples: list[Sample], units: int, valued: float) -> Doubt:
    """`units` are the metric's, over all variants. `valued` is the share that have a value."""
    standing, metric, estimator = contrast.standing, contrast.metric, contrast.estimator
    doubt = Doubt(metric.key, contrast.variant)
    unlimited = not metric.is_binary and not metric.is_capped_above
    fewest = min(map(estimator.count, samples))
    exposed = contrast.mended and unlimited and fewest >= _AMONG
    few = min(_FEW, fewest * valued / _ONE_IN)
    kept, ruling = standing.kept if contrast.deciding else None, standing.ruling
    if not (kept or exposed or estimator.paired or metric.adjusters.columns):
        return doubt
    now = estimator.evidence_of([samples])
    difference = float(now.difference[0])
    dominated = exposed and (now.dominance(0) >= _DOMINANT or now.rests_on(0) <= few)
    doubt = doubt._replace(
        dominated=dominated and not metric.kind.sketched,
        thin=dominated and metric.kind.sketched,
        unbalanced=now.unbalanced is not None and bool(now.unbalanced[0]),
        outweighed=_is_outweighed(contrast, now),
    )
    if kept:
        doubt = doubt._replace(
            drifted=difference < kept.difference[0] or difference > kept.difference[1]
        )
    if not (kept and contrast.mended and ruling and ruling.verdict != "futile"):
        return doubt
    claim = next(each for each in contrast.question.claims if each.verdict == ruling.verdict)
    gap = difference - claim.threshold.difference(float(now.means[0][0]))
    one_look = -ndtri(claim.boundary.alpha / claim.boundary.sides)
    turned_in = _latest_turn(contrast, claim, before_rollout(contrast, samples))
    tied = not gap and ruling.verdict == "safe" and contrast.rule.accepts_ties
    return doubt._replace(
        contradicted=(claim.side * gap <= 0 and not tied)
        or turned_in > 0
        or _has_turned(ruling, claim, now, units),
        turned_in=turned_in,
        upheld=bool(claim.side * claim.threshold.z(now)[0] >= one_look),
        drifted=doubt.drifted or _has_changed(ruling, now, sum(map(estimator.count, samples))),
    )


def _is_outweighed(contrast: Contrast, now: Evidence) -> bool:
    latest, seen = contrast.standing.latest, now.as_seen
    if seen is now or contrast.metric.is_binary or contrast.standing.ruling or not latest:
        return False

    def decides(evidence: Evidence) -> bool:
        return bool(evidence.ready[0]) and any(
            claim.side * claim.threshold.z(evidence)[0] >= latest.critical[claim.side < 0]
            for claim in contrast.question.claims
        )

    return contrast.deciding and decides(seen) and not decides(now)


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
    """Whether the data since a `better` or a `safe` prove the opposite, as the whole may not."""
    if ruling.verdict == "worse" or not ruling.se or not units:
        return False
    then = ruling.difference - claim.threshold.difference(ruling.control), ruling.se
    weight, z = _since(then, _gaps(claim, now)[0], ruling.units / units)
    return weight <= _VARIANCE_LEFT and claim.side * z < -_UNLIKE_Z


def _latest_turn(contrast: Contrast, claim: Claim, samples: list[Sample]) -> int:
    """The units of the latest stretch that best proves the opposite of the `claim`, or 0.

    A long good run hides such a turn from the data since the decision, taken together.
    """
    size = size_of(contrast, samples)
    way = [then for then in earlier(contrast, samples) if size_of(contrast, then) * GROWTH <= size]
    if not way:
        return 0
    *gaps, now = _gaps(claim, contrast.estimator.evidence_of([*way, samples]))
    z, before = min(
        (claim.side * _since(gap, now, before / size)[1], before)
        for gap, before in zip(gaps, (size_of(contrast, then) for then in way), strict=True)
    )
    return size - before if z < -_TURNED_Z else 0


def _gaps(claim: Claim, evidence: Evidence) -> list[_Gap]:
    looks = np.column_stack([evidence.difference, evidence.means[0], evidence.se]).tolist()
    return [(change - claim.threshold.difference(control), se) for change, control, se in looks]


def _since(then: _Gap, now: _Gap, share: float) -> tuple[float, float]:
    """The weight that an earlier estimate has in the present one, and the z of the rest.

    The present one is a weighted mean of the earlier and an independent one. Too little weight on
    the earlier only weakens the test, so it is the lesser of two readings: its `share` of the
    units, and the ratio of the variances.
    """
    variance, before = now[1] * now[1], then[1] * then[1]
    weight = min(share, variance / before) if before > 0 else share
    rest = variance - weight * weight * before
    return weight, (now[0] - weight * then[0]) / sqrt(rest) if rest > 0 else 0.0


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
