"""What every method has in common: a method is a boundary for the z statistic."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from scipy.special import ndtr, ndtri

from peekproof.stats.arrays import Floats
from peekproof.stats.crossing import Step, median_unbiased

# The integration cannot tell looks apart that are closer than this ratio. Moving them apart
# lowers their correlation, which errs on the safe side.
CLOSEST = 1.0002

# Watching is integrated up to here. A path that crosses later is still across at the final look.
LAST_WATCH = 0.998
KNOTS = np.linspace(0.1, 1, 32) ** 3


class Look(NamedTuple):
    """One look at one comparison, with the looks that came before it."""

    fraction: float
    """The information fraction now. A scheduled look at 1 or more is the final look."""
    se: float = 1.0
    """The standard error of the difference. Only a Bayesian boundary reads it."""
    watched: float = 0.0
    """The fraction at the last earlier look of any kind; 0 if there was none."""
    taken: tuple[float, ...] = ()
    """The fractions at which the earlier scheduled looks were really taken."""
    since: float = 0.0
    """The fraction at the first look that could have decided. Only `adjusted` reads it."""

    @property
    def knots(self) -> Floats:
        """Fractions that span the earlier watching, between which a bound is all but straight."""
        end = min(self.watched, LAST_WATCH)
        if not 0 < end >= self.since:
            return np.zeros(0)
        later = KNOTS * end
        later = later[later > self.since * CLOSEST]
        return np.insert(later, 0, self.since) if self.since > KNOTS[0] * end else later


class Boundary(Struct, frozen=True, kw_only=True):
    """Critical values that z ever reaches with a chance of at most `alpha`, if there is no effect.

    With two sides that is |z|. An infinite value means that no look is taken. Methods that take
    arrays are elementwise, so their values do not depend on how the arrays are cut.
    """

    alpha: float
    sides: int
    stretch: float = 1.0
    """How much a shortfall from the boundary is magnified so that the p-value stays valid."""

    def watch(self, fraction: Floats, se: Floats | float = 1.0) -> Floats:
        """The critical z at unscheduled looks before the final one."""
        return np.full(np.shape(fraction), np.inf)

    def scheduled(self, look: Look) -> float:
        """The critical z at a scheduled look, on time or late, the final one included."""
        raise NotImplementedError

    def after(self, fraction: Floats, se: Floats | float = 1.0) -> Floats:
        """The critical z at looks after the final one."""
        return np.full(np.shape(fraction), np.inf)

    def starting_at(self, fraction: float) -> Self:
        """The boundary for a test that takes no look before `fraction`, at the same `alpha`."""
        return self

    def spent(self, fraction: float, se: float = 1.0) -> float:
        """The share of `alpha` spent once the latest look, of any kind, was at `fraction`."""
        raise NotImplementedError

    def steps(self, look: Look) -> list[Step]:
        """The upper bounds that a path outlasted to come to `look`."""
        raise NotImplementedError

    def on_time(self, se: float = 1.0) -> list[Step]:
        """Every bound up to the final look, if none is late; `se` is the standard error there."""
        look = Look(1.0, se, watched=LAST_WATCH)
        return mirrored([*self.steps(look), Step(1.0, -np.inf, self.scheduled(look))], self.sides)

    def evidence(
        self, z: Floats, critical: Floats, fraction: Floats, se: Floats | float = 1.0
    ) -> Floats:
        """How far past the boundary `z` is (pass |z| for two sides); 0 or more at a crossing."""
        return z - critical

    def p_value(self, evidence: float) -> float:
        """An always-valid p-value from the largest `evidence` so far: `alpha` at a crossing."""
        shift = evidence * (self.stretch if evidence < 0 else 1)
        return min(1.0, self.sides * float(ndtr(ndtri(self.alpha / self.sides) - shift)))

    def adjusted(self, z: float, look: Look) -> float:
        """`z` at a crossing, of either sign, shrunk to the median-unbiased estimate's.

        The adjusted difference is the tested value plus (estimate - tested value) × adjusted / z.
        """
        steps = self.steps(look)
        fraction = max(look.fraction, steps[-1].fraction * CLOSEST) if steps else look.fraction
        return float(np.copysign(median_unbiased(steps, fraction, abs(z)), z))


def watching(fractions: Floats, critical: Floats) -> list[Step]:
    """Steps that watch an upper bound without a break."""
    return [
        Step(fraction, -np.inf, z, watched=index > 0)
        for index, (fraction, z) in enumerate(
            zip(fractions.tolist(), critical.tolist(), strict=True)
        )
    ]


def mirrored(steps: list[Step], sides: int) -> list[Step]:
    """With two sides, the same steps with a lower bound opposite the upper."""
    return steps if sides == 1 else [step._replace(lower=-step.upper) for step in steps]
