"""A t statistic, corrected for skew and put on the z scale, with its inverse in closed form.

Skewed data make a t statistic lopsided: a sample that missed the long tail has both a wrong mean
and a small variance. With κ the skewness of the estimate, T + κT²/3 + κ/6 is normal to a higher
order (the leading terms of Chen 1995, as in the R package EnvStats).
Where that would shrink T we divide by √(1 - 2κT/3) instead, which agrees to the same order
but never stops rising, so that a large effect is still found. κ is itself uncertain, so it comes as
a range, and the end that weakens the evidence is used.

A few purchases among many zeros give a tiny variance, which says little about an effect far from
the estimate: such an effect would take more purchases, and they would bring variance of their own.
So the variance is taken to be at least the distance from the estimate times a typical `jump`. The
test of no effect needs no such floor, and is left as it is.
"""

from math import copysign, expm1, inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from peekproof.stats.arrays import Bools, Floats, Reals
from peekproof.stats.evidence import Evidence

_HUGE = 1e50
# Where an interval may end, in standard errors, and the largest z that a look is likely to ask for.
_REACHES, _STRICTEST = np.outer([-1, 1], 2.0 ** np.arange(1, 7)).ravel(), 4.0


class Estimate(NamedTuple):
    """A control's mean and a difference from it, with what is known of their errors."""

    control: Floats
    difference: Floats
    unit_variances: tuple[Floats, Floats]
    control_variance: Floats
    variance: Floats
    covariance: Floats
    """Between the control's mean and the difference."""
    freedom: Floats
    skew: tuple[Floats, Floats]
    """The least and the most that the skewness of the difference may be."""
    jump: Floats
    """How far one more unit from the long tail would move the difference."""
    units: Floats
    """The units that count in the smaller arm."""
    varies: Bools
    too_skewed: Bools | None = None
    """Where the skew calls for more units than there are."""
    arms: tuple[tuple[Floats, Floats, Floats], ...] = ()
    """Each sample's count, and its sums of squares and of cubes."""
    removed: Floats | None = None
    unbalanced: Bools | None = None


class Studentized(Evidence):
    """Close to normal for independent units with a finite third moment, from `min_units` on."""

    def __init__(self, estimate: Estimate, min_units: int) -> None:
        self._estimate = estimate
        self._min_units = min_units
        self.removed, self.unbalanced = estimate.removed, estimate.unbalanced
        self._se = np.sqrt(estimate.variance)
        finite = np.isfinite(estimate.skew[0] + estimate.skew[1] + estimate.freedom + self._se)
        self.ready = (estimate.units >= min_units) & estimate.varies & finite
        if estimate.too_skewed is not None:
            self.ready &= ~estimate.too_skewed

    @property
    def means(self) -> tuple[Floats, Floats]:
        return self._estimate.control, self._estimate.control + self._estimate.difference

    @property
    def difference(self) -> Floats:
        return self._estimate.difference

    @property
    def variances(self) -> tuple[Floats, Floats]:
        return self._estimate.unit_variances

    @property
    def se(self) -> Floats:
        return self._se

    def dominance(self, look: int) -> float:
        # Σ|x|³ ≤ max|x| · Σx², so the largest unit is at least this share of the standard error.
        arms = [[figure[look] for figure in arm] for arm in self._estimate.arms]
        se = np.sqrt(sum(squares / (n * (n - 1)) for n, squares, _ in arms))
        shares = (abs(cubes) / (n * se) ** 3 for n, squares, cubes in arms if squares > 0)
        return float(max(shares, default=0))

    def rests_on(self, look: int) -> float:
        # Where k equal values dwarf the rest, (Σx)²/Σx² and (Σx²)³/(Σx³)² are both k.
        arms = self._estimate.arms
        fewest = inf
        for arm, mean in zip(arms, self.means if arms[1:] else [self.difference], strict=True):
            n, squares, cubes = (figure[look] for figure in arm)
            if squares > 0 and cubes:
                by_total = n / (1 + squares / (n * mean[look] ** 2))
                fewest = min(fewest, float(max(by_total, squares * (squares / cubes) ** 2)))
        return fewest

    def z(self, difference: float = 0.0) -> Floats:
        e = self._estimate
        t0 = e.difference / self._se
        if not difference:
            return self._to_z(self._unskew(t0), t0)
        t = t0 - difference / self._se
        size = self._floored(t)
        # Towards zero and beyond it, the evidence rises to that against no effect.
        towards = self._unskew(t0 * np.minimum((t / t0) ** 2, 1))
        return self._to_z(np.where(t * t0 > 0, np.maximum(size, towards), size), t)

    def z_lift(self, lift: float) -> Floats:
        e = self._estimate
        slope = np.copysign(1, e.control) * lift
        variance = e.variance - 2 * slope * e.covariance + lift * lift * e.control_variance
        t = (e.difference - slope * e.control) / np.sqrt(abs(variance))
        return self._to_z(self._unskew(t), t)

    def difference_at(self, look: int, z: float) -> float:
        e, t, se = self._estimate, self._to_t(look, z), float(self._se[look])
        difference = float(e.difference[look])
        distance = max(abs(t) * se, self._size(look, z) ** 2 * float(e.jump[look]))
        if t * difference >= t * t * se:
            distance = min(distance, sqrt(t * se * difference))
        return difference - copysign(distance, t)

    def lift_at(self, look: int, z: float) -> float:
        # Fieller's quadratic, with everything in units of the control's absolute mean.
        e, t = self._estimate, self._to_t(look, z)
        control = e.control[look]
        lift, square = e.difference[look] / abs(control), control * control
        own, other = e.variance[look] / square, e.control_variance[look] / square
        shared = e.covariance[look] / square * np.sign(control)
        lead = 1 - t * t * other
        if not lead > 0:
            return nan
        width = own - 2 * lift * shared + lift * lift * other - t * t * (own * other - shared**2)
        return float((lift - t * t * shared - t * sqrt(abs(width))) / lead)

    def is_as_narrow_as(self, other: "Studentized") -> Bools:
        """Whether neither end of its intervals is further out, for the skew and the floor too."""
        t = np.multiply.outer(_REACHES, np.ones_like(self._se))
        own, others = self._floored(t * other._se / self._se), other._floored(t)
        return np.asarray((own >= np.minimum(others, _STRICTEST)).all(axis=0))

    def lacking(self, look: int) -> str:
        if not self._estimate.units[look] >= self._min_units:
            return f"at least {self._min_units} informative units in each variant"
        if self._estimate.too_skewed is not None and self._estimate.too_skewed[look]:
            return "more pairs: a few large differences run against the rest, and may be commoner"
        return "values that vary: with no variance there is no measure of chance"

    def _floored(self, t: Floats) -> Floats:
        return np.fmin(self._unskew(t), np.sqrt(abs(t) * self._se / self._estimate.jump))

    def _unskew(self, t: Floats) -> Floats:
        """The size of t, were it not skewed."""
        least, most = self._estimate.skew
        size, skew = np.minimum(abs(t), _HUGE), np.where(t > 0, least, -most)
        bend = skew * size / 3
        size = np.where(bend > 0, size * (1 + bend), size / np.sqrt(1 + 2 * abs(bend)))
        size = np.maximum(size + np.minimum(np.maximum(skew, -1), 1) / 6, 0)
        return np.asarray(size)

    def _to_z(self, size: Floats, sign: Floats) -> Floats:
        freedom = self._estimate.freedom
        z: Floats = np.sqrt(freedom * np.log1p(size * size / freedom)) * _shrinkage(freedom)
        return np.copysign(z, sign)

    def _size(self, look: int, z: float) -> float:
        """The inverse of `_to_z`."""
        freedom = float(self._estimate.freedom[look])
        exponent = (z / _shrinkage(freedom)) ** 2 / freedom
        return sqrt(freedom * expm1(exponent)) if exponent < 200 else inf

    def _to_t(self, look: int, z: float) -> float:
        """The inverse of `_to_z` and `_unskew` together."""
        least, most = self._estimate.skew
        skew = float(least[look] if z > 0 else -most[look])
        size = max(self._size(look, z) - min(max(skew, -1), 1) / 6, 0)
        if size == inf:
            return copysign(inf, z)
        bend = skew * size / 3
        scale = 2 / (1 + sqrt(1 + 4 * bend)) if bend > 0 else sqrt(bend * bend + 1) - bend
        return copysign(size * scale, z)


def _shrinkage(freedom: Reals) -> Reals:
    """With it, √(ν ln(1 + t²/ν)) is within a percent of the z that has Student's tail area."""
    return (8 * freedom + 1) / (8 * freedom + 3)
