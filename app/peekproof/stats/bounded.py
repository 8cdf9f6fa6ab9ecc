"""Paired scores within a known range, whose rare outright failures a sample may not have met."""

from math import inf, nan

import numpy as np
from scipy.optimize import brentq

from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments
from peekproof.stats.worst_case import worst_case_lower, worst_case_z

_FEWEST_PAIRS = 5
_LARGEST_LIFT = 1e6


class BoundedPairs(Evidence):
    """Tests the mean difference with one worst-case pair added: see `worst_case_z`.

    The columns of `sample` are the control's score, and the treatment's minus it. At looks where
    some score has not been `within` the range, it is the `unbounded` evidence.
    """

    def __init__(
        self, sample: Moments, scores: tuple[float, float], within: Bools, unbounded: Evidence
    ) -> None:
        self._scores, self._within, self._unbounded = scores, within, unbounded
        self._reach, self._n = scores[1] - scores[0], sample.n
        self._control, self._gap = sample.mean(0), sample.mean(1)
        self._own, self._spread = (abs(sample.scatter(w, w)) for w in ([1.0], [0.0, 1.0]))
        self._cross = sample.scatter([1.0], [0.0, 1.0])
        self.ready = np.where(within, self._n >= _FEWEST_PAIRS, unbounded.ready)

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
        return 0.0 if self._within[look] else self._unbounded.dominance(look)

    def z(self, difference: float = 0.0) -> Floats:
        mean = self._gap - difference
        reach = np.maximum(self._reach + np.sign(mean) * difference, 0)
        z = worst_case_z(self._n * mean, self._spread + self._n * mean * mean, reach)
        return z if self._within.all() else np.where(self._within, z, self._unbounded.z(difference))

    def z_lift(self, lift: float) -> Floats:
        z = self._z_lift(lift, slice(None))
        return z if self._within.all() else np.where(self._within, z, self._unbounded.z_lift(lift))

    def difference_at(self, look: int, z: float) -> float:
        if not self._within[look]:
            return self._unbounded.difference_at(look, z)
        side, spread = np.sign(z), float(self._spread[look])
        count, mean = int(self._n[look]), float(side * self._gap[look])
        return float(side * worst_case_lower(count, mean, spread, self._reach, abs(z)))

    def lift_at(self, look: int, z: float) -> float:
        if not self._within[look]:
            return self._unbounded.lift_at(look, z)

        def excess(lift: float) -> float:
            return float(self._z_lift(lift, slice(look, look + 1 or None))[0]) - z

        estimate = float(self._gap[look] / abs(self._control[look]))
        far = estimate - np.sign(z) * _LARGEST_LIFT
        if not (abs(estimate) < inf and excess(far) * z > 0):
            return nan
        return float(brentq(excess, estimate, far, maxiter=500))

    def lacking(self, look: int) -> str:
        within = self._within[look]
        return f"at least {_FEWEST_PAIRS} pairs" if within else self._unbounded.lacking(look)

    def _z_lift(self, lift: float, looks: slice) -> Floats:
        """Each pair gives the treatment's score less (1 + `slope`) times the control's."""
        n, control, (low, high) = self._n[looks], self._control[looks], self._scores
        slope = np.copysign(1, control) * lift
        mean = self._gap[looks] - slope * control
        spread = self._spread[looks] - slope * (2 * self._cross[looks] - slope * self._own[looks])
        taken = (1 + slope) * low, (1 + slope) * high
        reach = np.where(mean > 0, np.maximum(*taken) - low, high - np.minimum(*taken))
        return worst_case_z(n * mean, abs(spread) + n * mean * mean, np.maximum(reach, 0))
