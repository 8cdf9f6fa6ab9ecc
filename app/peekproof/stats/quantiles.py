"""The difference of two quantiles: the signed root of the profile likelihood ratio.

To say that x is a variant's quantile is to say what share of its values lie below x, which is a
test of a rate. A difference is rejected if every pair of quantiles that are so far apart is, their
two deviances added. Howard and Ramdas (2022) take the same least sum of two tests.

No density is estimated. For independent units the statistic is close to normal where the values
are continuous, however skewed, and errs on the safe side where they are tied.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from math import exp, inf, nan, pi, sqrt

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, rel_entr

from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.evidence import Evidence
from peekproof.stats.sketch import Distribution

_SIZES = np.array([*np.arange(31) / 5, 7, 8, 10, 12, 16, 24, 40])
_Z = np.concatenate([-_SIZES[:0:-1], _SIZES])
_MIDDLE = len(_SIZES) - 1
# The ways to share a z between the variants. A difference needs only the first half.
_ANGLES = np.linspace(np.pi / 2, -np.pi / 2, 25)
_HALF = slice(13)
# Stands for a bound beyond every value, so that arithmetic on it stays defined.
_ENDLESS, _LARGEST, _TINY = 1e150, 1e60, 1e-120
_ROUNDING, _LEAST_SE = 1e-9, 1e-6
# The standard error is read from the interval at this z.
_WIDTH_AT = 10
# A unit that dominates has at least this many times an average unit's values.
_BUSY = 10

SUMMARY_SIZE = 2 + len(_Z)


def summaries(
    arms: Sequence[Distribution], units: Sequence[float], share: float, doubts_buckets: bool = True
) -> Floats:
    """A column for each arm: its units, those that carry its values, and its quantile's bound at
    each z. `doubts_buckets` is the rule's.

    An arm that has missed a few slow, busy units has both a low quantile and a small variance. So
    none is taken to tell more for each unit than all of them do together.
    """
    worths = [arm.worth(share) for arm in arms]
    costs = [(n, n * n / worth) for n, worth in zip(units, worths, strict=True) if worth]
    pooled = sum(n for n, _ in costs) / sum(cost for _, cost in costs) if costs else 0.0
    table, (roots, shares) = np.full((SUMMARY_SIZE, len(arms)), nan), _roots(share)
    for column, arm, n, worth in zip(table.T, arms, units, worths, strict=False):
        column[:2] = n, arm.carriers
        if worth:
            root = _Z / np.sqrt(min(worth, pooled * n) if arm.clustered else worth)
            bounds = arm.bounds(np.interp(root, roots, shares), np.sign(_Z) * doubts_buckets)
            column[2:] = np.where((roots[0] < root) & (root < roots[-1]), bounds, _Z * _ENDLESS)
    return table


@lru_cache(maxsize=256)
def lognormal_quantile_sd(share: float, quantile: float, sd: float) -> float:
    """A quantile's standard error × √n, for log-normal values with that quantile and this `sd`.
    If the quantile is not positive, they are taken to be normal."""
    z, scale = float(ndtri(share)), sd
    if quantile > 0:
        sigmas = np.geomspace(1e-9, 8, 4000)
        ratios = sigmas * (sigmas / 2 - z) + np.log(np.expm1(sigmas**2)) / 2
        sigma = np.interp(np.log(sd / quantile), np.maximum.accumulate(ratios), sigmas)
        scale = quantile * float(sigma)
    return scale * _normal_quantile_sd(share)


def expected_z(share: float, n0: float, n1: float, z: Floats) -> Floats:
    """The test's z where the treatment's quantile is `z` standard errors above the control's, if
    the values are normal on some scale.

    A tail that thins out is weaker evidence than one that fills up, which tells in an uneven split.
    """
    shifts = z * _normal_quantile_sd(share) * sqrt(1 / n0 + 1 / n1)
    # Each column tries one value, between the two quantiles, as the quantile of both.
    control = ndtri(share) + np.outer(shifts, np.sin(np.linspace(0, pi / 2, 201)) ** 2)
    below = ndtr(control), ndtr(control - shifts[:, None])
    deviance = (n0 * _deviance(below[0], share) + n1 * _deviance(below[1], share)).min(axis=1)
    # A slight shift would be lost in rounding, and needs no correction.
    return np.where(abs(shifts) < 1e-3, z, np.sign(z) * np.sqrt(abs(deviance)))


def _normal_quantile_sd(share: float) -> float:
    return sqrt(2 * pi * share * (1 - share)) * exp(float(ndtri(share)) ** 2 / 2)


def _deviance(shares: Floats, share: float) -> Floats:
    """One value's, where these shares are observed and that one is tested."""
    return np.asarray(2 * (rel_entr(shares, share) + rel_entr(1 - shares, 1 - share)))


class Quantiles(Evidence):
    """Takes each arm's `summaries`, with a column for each look."""

    def __init__(
        self, control: Floats, treatment: Floats, min_units: int, share: float = 0.5
    ) -> None:
        self._units, self._arms = (control[0], treatment[0]), (control[2:], treatment[2:])
        self._min_units, self._tail = min_units, min(share, 1 - share)
        self._carriers = control[1], treatment[1]
        self._carried = np.minimum(*self._carriers) >= min_units - _ROUNDING
        self.ready = self._carried & np.isfinite(self.se)

    @property
    def means(self) -> tuple[Floats, Floats]:
        return self._arms[0][_MIDDLE], self._arms[1][_MIDDLE]

    @property
    def variances(self) -> tuple[Floats, Floats]:
        """Of one unit's part in the estimate."""
        control, treatment = (n * _se(a) ** 2 for n, a in zip(self._units, self._arms, strict=True))
        return control, treatment

    @cached_property
    def se(self) -> Floats:
        """Never quite 0, even where both are ties: a Bayesian boundary divides by it."""
        least = _LEAST_SE * np.where((size := np.hypot(*self.means)) > 0, size, 1)
        return np.asarray(np.maximum(np.hypot(*map(_se, self._arms)), least))

    def dominance(self, look: int) -> float:
        """The busiest unit has at least one value in `carriers`. If that is as many as lie beyond
        the quantile, it can set the quantile alone."""
        arms = zip(self._units, self._carriers, strict=True)
        shares = (min(1 / self._tail, n[look] / _BUSY) / c[look] for n, c in arms if c[look] > 0)
        return float(max(shares, default=0))

    def z(self, difference: float = 0.0) -> Floats:
        return _z_at(self._differences, difference)

    def z_lift(self, lift: float) -> Floats:
        return _z_at(self._lifts, lift)

    def difference_at(self, look: int, z: float) -> float:
        return _effect_at(self._differences[:, look], z)

    def lift_at(self, look: int, z: float) -> float:
        low, high = np.interp([-abs(z), abs(z)], _Z, self._arms[0][:, look])
        return nan if low <= 0 <= high else _effect_at(self._lifts[:, look], z)

    def lacking(self, look: int) -> str:
        if not self._carried[look]:
            return f"values from at least {self._min_units} units in each variant, none dominant"
        return "more values beyond the quantile in each variant"

    @cached_property
    def _differences(self) -> Floats:
        """The bound at each z, falling."""
        control, treatment = self._pairs(_HALF)
        return _outermost(treatment - control)

    @cached_property
    def _lifts(self) -> Floats:
        control, treatment = self._pairs(slice(None))
        lifts = _outermost((treatment - control) / np.maximum(abs(control), _TINY))
        # Between a negative control and a positive one lies a lift of any size.
        pole: Bools = np.sign(self._arms[0]) * np.sign(self._arms[0][::-1]) < 0
        return np.where(pole & (_Z[:, None] * lifts < 0), -_Z[:, None] * _ENDLESS, lifts)

    def _pairs(self, angles: slice) -> tuple[Floats, Floats]:
        """The pairs of quantiles that the test just rejects at each z, by angle, z and look."""
        control, treatment = (
            arm[at[angles]] + part[angles] * np.diff(arm, axis=0, append=0)[at[angles]]
            for arm, (at, part) in zip(self._arms, _places(), strict=True)
        )
        return control, treatment


@cache
def _roots(share: float) -> tuple[Floats, Floats]:
    """The signed root of one value's deviance, at rising observed shares."""
    shares = np.array([0, *expit(logit(share) + 12 * np.linspace(-1, 1, 801) ** 3), 1])
    shares = np.sort(np.append(shares[abs(logit(shares) - logit(share)) > 1e-4], share))
    return np.sign(shares - share) * np.sqrt(_deviance(shares, share)), shares


@cache
def _places() -> list[tuple[Ints, Floats]]:
    """For each arm, where its part of each z lies among `_Z`."""
    parts = np.outer(np.sin(_ANGLES), _Z), -np.outer(np.cos(_ANGLES), _Z)
    places = (np.interp(part, _Z, np.arange(len(_Z))).round(9) for part in parts)
    return [(place.astype(np.int64), place[..., None] % 1) for place in places]


def _se(arm: Floats) -> Floats:
    width = arm[_MIDDLE + _WIDTH_AT] - arm[_MIDDLE - _WIDTH_AT]
    return np.where(width < _LARGEST, width / (2 * _SIZES[_WIDTH_AT]), inf)


def _outermost(effects: Floats) -> Floats:
    lower = np.minimum.accumulate(effects[:, _MIDDLE:].min(axis=0))
    upper = np.maximum.accumulate(effects[:, _MIDDLE::-1].max(axis=0))
    return np.concatenate([upper[:0:-1], lower])


def _effect_at(bounds: Floats, z: float) -> float:
    effect = float(np.interp(z, _Z, bounds, left=inf, right=-inf))
    return effect if abs(effect) < _LARGEST else effect * inf


def _z_at(bounds: Floats, effect: float) -> Floats:
    """The inverse of `_effect_at`. A bound that ties with the effect does not exclude it."""
    side = np.sign(bounds[_MIDDLE] - effect)
    gaps = np.where(side > 0, bounds[_MIDDLE:] - effect, effect - bounds[_MIDDLE::-1])
    clear = (gaps > _ROUNDING * abs(effect)).sum(axis=0)
    at, looks = np.clip(clear, 1, _MIDDLE), np.arange(len(side))
    last, first = gaps[at - 1, looks], gaps[at, looks]
    part = np.clip(last / np.maximum(last - first, _TINY), 0, 1) * (clear > 0)
    return np.asarray(side * (_SIZES[at - 1] + part * (_SIZES[at] - _SIZES[at - 1])))
