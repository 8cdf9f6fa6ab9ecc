"""Rates, independent and paired: the signed root of the likelihood ratio.

Unlike the Wald statistic it stays close to normal with rare events and uneven arms. Its square is
divided by Williams' factor, which removes most of the remaining small-sample excess. It assumes
independent units, each 0 or 1.
"""

from collections.abc import Callable
from functools import cached_property
from math import copysign, inf, nan
from typing import Any

import numpy as np
from scipy.optimize import brentq

from peekproof.stats.arrays import Floats, Reals
from peekproof.stats.evidence import Evidence

MIN_UNITS = 5

# The statistics take arrays of counts for testing, and plain numbers for finding a bound.
Statistic = Callable[..., Any]

_TINY = 1e-200
_EDGE = 1 - 1e-12


class _Likelihood(Evidence):
    """Tests and bounds from a statistic of the counts at a difference, and one at a ratio."""

    def __init__(self, counts: tuple[Floats, ...], at_difference: Statistic, at_ratio: Statistic):
        self._counts = counts
        self._at_difference = at_difference
        self._at_ratio = at_ratio

    def z(self, difference: float = 0.0) -> Floats:
        z: Floats = self._at_difference(*self._counts, min(max(difference, -_EDGE), _EDGE))
        return z

    def z_lift(self, lift: float) -> Floats:
        z: Floats = self._at_ratio(*self._counts, 1 + max(lift, -_EDGE))
        return z

    def difference_at(self, look: int, z: float) -> float:
        counts = [count[look] for count in self._counts]
        start = float(self.means[1][look] - self.means[0][look])
        step = float(self.se[look] + 1 / counts[0])
        return _solve(lambda difference: self._at_difference(*counts, difference), z, start, step)

    def lift_at(self, look: int, z: float) -> float:
        counts = [count[look] for count in self._counts]
        control, treatment = (float(mean[look]) for mean in self.means)
        if control == 0:
            return nan
        # The ratio is sought as (1 + w) / (1 - w), so that w, like a difference, lies within ±1.
        start = (treatment - control) / (treatment + control)
        step = float(self.se[look] + 1 / counts[0]) / (treatment + control)
        w = _solve(lambda w: self._at_ratio(*counts, (1 + w) / (1 - w)), z, start, step)
        return 2 * w / (1 - w) if w < 1 else inf

    def lacking(self, look: int) -> str:
        return f"at least {MIN_UNITS} analysed units in each variant"


class Rates(_Likelihood):
    """Two independent samples: x successes among n units in each."""

    def __init__(self, n0: Floats, x0: Floats, n1: Floats, x1: Floats) -> None:
        super().__init__((n0, x0, n1, x1), _independent_difference, _independent_ratio)
        self.ready = np.minimum(n0, n1) >= MIN_UNITS

    @cached_property
    def means(self) -> tuple[Floats, Floats]:
        n0, x0, n1, x1 = self._counts
        return x0 / n0, x1 / n1

    @cached_property
    def variances(self) -> tuple[Floats, Floats]:
        (n0, _, n1, _), (p0, p1) = self._counts, self.means
        return p0 * (1 - p0) * n0 / (n0 - 1), p1 * (1 - p1) * n1 / (n1 - 1)

    @cached_property
    def se(self) -> Floats:
        # Half a success and half a failure keep it above zero in an arm of one kind only.
        n0, x0, n1, x1 = self._counts
        p0, p1 = (x0 + 0.5) / (n0 + 1), (x1 + 0.5) / (n1 + 1)
        return np.sqrt(p0 * (1 - p0) / n0 + p1 * (1 - p1) / n1)


class PairedRates(_Likelihood):
    """n units scored under both variants. At no difference this is McNemar's test."""

    def __init__(self, n: Floats, both: Floats, lost: Floats, gained: Floats) -> None:
        super().__init__((n, both, lost, gained), _paired_difference, _paired_ratio)
        self.ready = n >= MIN_UNITS

    @cached_property
    def means(self) -> tuple[Floats, Floats]:
        n, both, lost, gained = self._counts
        return (both + lost) / n, (both + gained) / n

    @cached_property
    def variances(self) -> tuple[Floats, Floats]:
        n, (p0, p1) = self._counts[0], self.means
        return p0 * (1 - p0) * n / (n - 1), p1 * (1 - p1) * n / (n - 1)

    @cached_property
    def se(self) -> Floats:
        n, _, lost, gained = self._counts
        se: Floats = np.sqrt(lost + gained + 0.5 - (gained - lost) ** 2 / n) / n
        return se


def _solve(statistic: Callable[[float], float], z: float, start: float, step: float) -> float:
    """Where within ±1 a falling statistic, which is zero at `start`, equals z."""
    side = -copysign(1, z)
    near, reach = min(max(start, -_EDGE), _EDGE), 1.1 * step * abs(z)
    known = {near: -z}

    def excess(effect: float) -> float:
        if effect not in known:
            known[effect] = statistic(effect) - z
        return known[effect]

    while True:
        far = min(max(near + side * reach, -_EDGE), _EDGE)
        if side * excess(far) <= 0:
            return float(brentq(excess, near, far, xtol=1e-9 * step))
        if far == side * _EDGE:
            return side
        near, reach = far, 2 * reach


def _independent_difference(n0: Reals, x0: Reals, n1: Reals, x1: Reals, gap: float) -> Any:
    n, x = n0 + n1, x0 + x1
    if gap == 0:
        return _independent(n0, x0, n1, x1, x / n, x / n)
    # The control's likeliest rate at this gap is the middle root of p³ + 3ap² + bp + c.
    a = ((n + n0) * gap - n - x) / (3 * n)
    b = ((n0 * gap - n - 2 * x0) * gap + x) / n
    c = x0 * gap * (1 - gap) / n
    radius2 = abs(a * a - b / 3)
    height = a * a * a + (c - a * b) / 2
    angle = np.arctan2(height, np.sqrt(abs(radius2 * radius2 * radius2 - height * height)))
    p0 = 2 * np.sqrt(radius2) * np.sin(angle / 3) - a
    return _independent(n0, x0, n1, x1, p0, p0 + gap)


def _independent_ratio(n0: Reals, x0: Reals, n1: Reals, x1: Reals, ratio: float) -> Any:
    x, b = x0 + x1, (n1 + x0) * ratio + n0 + x1
    p0 = 2 * x / (b + np.sqrt(abs(b * b - 4 * (n0 + n1) * ratio * x)))
    return _independent(n0, x0, n1, x1, p0, p0 * ratio)


def _independent(n0: Reals, x0: Reals, n1: Reals, x1: Reals, p0: Any, p1: Any) -> Any:
    n, x = n0 + n1, x0 + x1
    # The halves stand in for a count of zero, which would make the factor infinite.
    rarity = n / (x + 0.5 * (x == 0)) + n / (n - x + 0.5 * (x == n)) - 1
    williams = 1 + (n / n0 + n / n1 - 1) * rarity / (6 * n)
    deviance = _deviance(n0, x0, p0) + _deviance(n1, x1, p1)
    return np.sign(x1 / n1 - p1 - (x0 / n0 - p0)) * np.sqrt(abs(deviance) / williams)


def _deviance(n: Reals, x: Reals, p: Any) -> Any:
    successes = x * np.log((x + _TINY) / (abs(n * p) + _TINY))
    failures = (n - x) * np.log((abs(n - x) + _TINY) / (abs(n - n * p) + _TINY))
    return 2 * (successes + failures)


def _paired_difference(n: Reals, both: Reals, lost: Reals, gained: Reals, gap: float) -> Any:
    return _paired(n - lost - gained, lost, gained, (-gap, -1 - gap, 1 - gap))


def _paired_ratio(n: Reals, both: Reals, lost: Reals, gained: Reals, ratio: float) -> Any:
    return _paired(both, lost, gained, (1 - ratio, -ratio, 1))


def _paired(tied: Reals, lost: Reals, gained: Reals, scores: tuple[float, float, float]) -> Any:
    """The multinomial test that three kinds of pair, scored so, have a mean score of zero."""
    t, lo, hi = scores
    # The constraint's Lagrange multiplier is the falling root of a quadratic.
    a = t * lo * hi * (tied + lost + gained)
    b = tied * t * (lo + hi) + lost * lo * (t + hi) + gained * hi * (t + lo)
    c = tied * t + lost * lo + gained * hi
    multiplier = 2 * c / (np.sqrt(abs(b * b - 4 * a * c)) - b + _TINY)
    deviance = 2 * sum(
        count * np.log(abs(1 + multiplier * score) + _TINY)
        for count, score in zip((tied, lost, gained), scores, strict=True)
    )
    williams = 1 + 0.5 / (lost + gained + 0.5 * (lost + gained == 0))
    return np.sign(c) * np.sqrt(abs(deviance) / williams)
