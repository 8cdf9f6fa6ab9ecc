"""Paired scores whose rare outright failures a sample may not have met."""

from collections.abc import Callable
from math import inf, nan

import numpy as np
from scipy.optimize import brentq

from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments
from peekproof.stats.worst_case import high_score, worst_case_lower, worst_case_z

_FEWEST_PAIRS = 5
_LARGEST_LIFT = 1e6
# Scores this skewed may have no ceiling.
_LONG_TAILED = 0.75

_Inverse = Callable[[int, float], float]


def extent(sample: Moments) -> tuple[Floats, Bools]:
    """The higher of both variants' `high_score`, and whether either has a long tail above."""
    highs, tails = [], []
    for own in (0.0, 1.0):
        squares, cubes = sample.spread([1.0, own])
        sd = np.sqrt(squares / sample.n)
        highs.append(high_score(sample.mean(0) + own * sample.mean(1), sd))
        tails.append(cubes > _LONG_TAILED * squares * sd)
    return np.maximum(*highs), tails[0] | tails[1]


class BoundedPairs(Evidence):
    """Tests the mean difference with one worst-case pair added: see `worst_case_z`.

    The columns of `sample` are the control's score, and the treatment's minus it. At looks where
    some score has not been `within` the range, it is the `unbounded` evidence. Where the range is
    `doubtful`, it is the weaker of the two.
    """

    def __init__(
        self,
        sample: Moments,
        scores: tuple[float, Floats | float],
        within: Bools,
        unbounded: Evidence,
        doubtful: Bools | bool = False,
    ) -> None:
        self._within, self._unbounded, self._known = within, unbounded, within > doubtful
        self._low, self._high = scores[0], np.broadcast_to(scores[1], len(within))
        self._reach, self._n = self._high - self._low, sample.n
        self._control, self._gap = sample.mean(0), sample.mean(1)
        self._own, self._spread = (abs(sample.scatter(w, w)) for w in ([1.0], [0.0, 1.0]))
        self._cross = sample.scatter([1.0], [0.0, 1.0])
        self.ready = np.where(self._known, self._n >= _FEWEST_PAIRS, unbounded.ready)

    @property
    def means(self) -> tuple[Floats, Floats]:
        return self._unbounded.means

    @property
    def difference(self) -> Floats:
        return self._gap

    @property
    def variances(self) -> tuple[Floats, Floats]:
        return self._unbounded.variances

    @property
    def se(self) -> Floats:
        bounded = np.sqrt(self._spread + self._reach**2) / self._n
        return np.where(self._within, bounded, self._unbounded.se)

    def dominance(self, look: int) -> float:
        return 0.0 if self._known[look] else self._unbounded.dominance(look)

    def rests_on(self, look: int) -> float:
        return inf if self._known[look] else self._unbounded.rests_on(look)

    @property
    def as_seen(self) -> Evidence:
        return self._unbounded

    def growth_for(self, look: int, size: float, z: float) -> float:
        """Solves `worst_case_z` for the pairs: the worst case weighs less, the more there are."""
        if not self._within[look]:
            return self._unbounded.growth_for(look, size, z)
        n, worth = self._n[look], self._reach[look] / size
        half = worth + z * z * (1 + self._spread[look] / n / size**2) / 2
        return float((half + np.sqrt(half**2 + (z * z - 1) * worth**2)) / n)

    def z(self, difference: float = 0.0) -> Floats:
        mean = self._gap - difference
        reach = np.maximum(self._reach + np.sign(mean) * difference, 0)
        z = worst_case_z(self._n * mean, self._spread + self._n * mean * mean, reach)
        return z if self._known.all() else self._weaker(z, self._unbounded.z(difference))

    def z_lift(self, lift: float) -> Floats:
        z = self._z_lift(lift, slice(None))
        return z if self._known.all() else self._weaker(z, self._unbounded.z_lift(lift))

    def difference_at(self, look: int, z: float) -> float:
        return self._further(look, z, self._difference_at, self._unbounded.difference_at)

    def lift_at(self, look: int, z: float) -> float:
        return self._further(look, z, self._lift_at, self._unbounded.lift_at)

    def lacking(self, look: int) -> str:
        known = self._known[look]
        return f"at least {_FEWEST_PAIRS} pairs" if known else self._unbounded.lacking(look)

    def _weaker(self, bounded: Floats, unbounded: Floats) -> Floats:
        own = self._known | (self._within & (abs(bounded) < abs(unbounded)))
        return np.where(own, bounded, unbounded)

    def _further(self, look: int, z: float, bounded: _Inverse, unbounded: _Inverse) -> float:
        tests = [bounded] * bool(self._within[look]) + [unbounded] * (not self._known[look])
        bounds = [test(look, z) for test in tests]
        return float(np.min(bounds) if z > 0 else np.max(bounds))

    def _difference_at(self, look: int, z: float) -> float:
        side, spread, reach = np.sign(z), float(self._spread[look]), float(self._reach[look])
        count, mean = int(self._n[look]), float(side * self._gap[look])
        return float(side * worst_case_lower(count, mean, spread, reach, abs(z)))

    def _lift_at(self, look: int, z: float) -> float:
        def excess(lift: float) -> float:
            return float(self._z_lift(lift, slice(look, look + 1 or None))[0]) - z

        estimate = float(self._gap[look] / abs(self._control[look]))
        far = estimate - np.sign(z) * _LARGEST_LIFT
        if not (abs(estimate) < inf and excess(far) * z > 0):
            return nan
        return float(brentq(excess, estimate, far, maxiter=500))

    def _z_lift(self, lift: float, looks: slice) -> Floats:
        """Each pair gives the treatment's score less (1 + `slope`) times the control's."""
        n, control, low, high = self._n[looks], self._control[looks], self._low, self._high[looks]
        slope = np.copysign(1, control) * lift
        mean = self._gap[looks] - slope * control
        spread = self._spread[looks] - slope * (2 * self._cross[looks] - slope * self._own[looks])
        taken = (1 + slope) * low, (1 + slope) * high
        reach = np.where(mean > 0, np.maximum(*taken) - low, high - np.minimum(*taken))
        return worst_case_z(n * mean, abs(spread) + n * mean * mean, np.maximum(reach, 0))
