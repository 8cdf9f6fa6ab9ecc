"""The default boundary: alpha is spent at every unit up to the plan, then held in reserve."""

from functools import lru_cache
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from peekproof.stats.arrays import Floats
from peekproof.stats.boundary import LAST_WATCH, Boundary, Look, mirrored, watching
from peekproof.stats.crossing import Step, Walk, stopping_chances
from peekproof.stats.mixture import best_precision, multiplier, share_spent
from peekproof.stats.solve import probit, solve


class Shape(NamedTuple):
    """How an error rate is shared out."""

    watching: float
    """The share spent before the final look."""
    reserve: float
    """The share kept for after it."""
    exponent: float
    """Early on, the error spent grows about as the fraction to this power."""
    bend: float
    """Raises the early boundary against the late one."""


# Found by minimising the mean sample over a portfolio of effects, with the largest sample held
# under 1.25 of the fixed horizon's.
ALPHA_SHAPE = Shape(watching=0.66, reserve=0.03, exponent=2.4, bend=0.0)
BETA_SHAPE = Shape(watching=0.74, reserve=0.0, exponent=1.5, bend=-3.5)
_LATEST_START = 0.9


class AnytimeBoundary(Boundary, frozen=True, kw_only=True, tag="anytime"):
    """z² = level² - 2 × exponent × ln t + bend × (1 - t) while the fraction t is below 1.

    Then comes one final look, and after it a normal mixture. The three parts' chances of a false
    crossing add up to alpha, for a statistic that is normal with independent increments.

    It is error spending with a look at every unit, integrated as for a group sequential test
    (Jennison and Turnbull 2000). The curve is this project's own: see `ALPHA_SHAPE`.
    """

    shape: Shape
    level: float
    final: float
    """The critical z of a final look that is on time."""
    reserve_precision: float
    shares: tuple[tuple[float, ...], tuple[float, ...]]
    """Rising fractions, and the share of alpha spent by each."""
    start: float = 0.0
    """The fraction at which watching begins."""

    def watch(self, fraction: Floats, se: Floats | float = 1.0) -> Floats:
        return _curve(np.minimum(fraction, 1), self.level, self.shape)

    def scheduled(self, look: Look) -> float:
        if look.watched >= 0.98 and look.fraction <= 1.005:
            return self.final
        # Rounding both up errs on the safe side, and lets like looks share one integration.
        return _late_final(self, ceil(look.watched * 200) / 200, ceil(look.fraction * 200) / 200)

    def after(self, fraction: Floats, se: Floats | float = 1.0) -> Floats:
        if not self.shape.reserve:
            return super().after(fraction)
        reserve = self.alpha * self.shape.reserve
        return multiplier(fraction * self.reserve_precision, reserve, self.sides)

    def starting_at(self, fraction: float) -> "AnytimeBoundary":
        # Rounding down errs on the safe side, and lets like starts share one integration.
        start = min(floor(fraction * 50) / 50, _LATEST_START)
        return anytime_boundary(self.alpha, self.sides, self.shape, start) if start else self

    def spent(self, fraction: float, se: float = 1.0) -> float:
        if fraction < 1:
            return float(np.interp(fraction, *self.shares))
        if fraction == 1 or not self.shape.reserve:
            return 1 - self.shape.reserve
        first, now = (
            share_spent(t * self.reserve_precision, self.alpha * self.shape.reserve, self.sides)
            for t in (1, fraction)
        )
        return 1 - self.shape.reserve * (1 - now) / (1 - first)

    def steps(self, look: Look) -> list[Step]:
        knots = look._replace(since=max(look.since, self.start)).knots
        return watching(knots, self.watch(knots))


@lru_cache(maxsize=256)
def anytime_boundary(
    alpha: float, sides: int, shape: Shape = ALPHA_SHAPE, start: float = 0.0
) -> AnytimeBoundary:
    fractions = Look(1.0, watched=LAST_WATCH, since=start).knots
    target = probit(alpha * shape.watching / sides)

    @lru_cache
    def crossings(level: float) -> Floats:
        steps = mirrored(watching(fractions, _curve(fractions, level, shape)), sides)
        return np.cumsum(stopping_chances(steps, np.zeros(1))[0])

    level = solve(lambda level: target - probit(crossings(level)[-1]), 0.5 - target, low=-target)
    steps = watching(fractions, _curve(fractions, level, shape))
    return AnytimeBoundary(
        alpha=alpha,
        sides=sides,
        stretch=1.15,
        shape=shape,
        start=start,
        level=level,
        final=_final(steps, 1.0, alpha * (1 - shape.reserve), sides),
        reserve_precision=best_precision(alpha * (shape.reserve or 1), sides) / 2,
        shares=((0.0, *fractions.tolist()), (0.0, *(crossings(level) * sides / alpha).tolist())),
    )


def _curve(fraction: Floats, level: float, shape: Shape) -> Floats:
    # SciPy's logarithms, unlike NumPy's, do not vary with an array's layout.
    square = level**2 - xlogy(2 * shape.exponent, fraction) + shape.bend * (1 - fraction)
    return np.asarray(np.sqrt(square))


@lru_cache(maxsize=4096)
def _late_final(boundary: AnytimeBoundary, watched: float, fraction: float) -> float:
    steps = boundary.steps(Look(fraction, watched=watched))
    return _final(steps, fraction, boundary.alpha * (1 - boundary.shape.reserve), boundary.sides)


def _final(steps: list[Step], fraction: float, alpha: float, sides: int) -> float:
    """The critical z that spends what `steps` left of `alpha`."""
    steps = mirrored(steps, sides)
    spent = float(stopping_chances(steps, np.zeros(1))[0].sum())
    return Walk.through(steps, fraction).critical(fraction, alpha / sides - spent)
