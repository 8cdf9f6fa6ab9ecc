"""Which covariates to fit, their slopes, and whether the fit is worth using.

A covariate that the variant cannot affect leaves a difference unbiased at any slope (CUPED: Deng,
Xu, Kohavi and Walker 2013). So these choices cost only precision, but for the test of balance.

Arrays have an axis for the control and the treatment, where they differ by arm, and then the axes
of separate comparisons.
"""

from typing import NamedTuple

import numpy as np

from peekproof.stats.arrays import Bools, Floats

# Randomisation gives a larger z about once in 150,000 times.
_UNBALANCED_Z = 4.5
# One unit dominates a covariate at this cube of its share of the spread.
_DOMINANT = 0.9
# What is left of a covariate's spread, once others are taken out, may be this much rounding error.
_COLLINEAR = 1e-9
# A fit may raise one arm's variance by this factor, for a greater gain in the other.
_TOLERATED = 1.04


class Spread(NamedTuple):
    """One covariate in each arm. `squares` and `cubes` are sums about the arm's mean."""

    n: Floats
    mean: Floats
    squares: Floats
    cubes: Floats

    @property
    def dominated(self) -> Bools:
        """Whether one unit gives almost all of it. A slope would then fit that unit alone."""
        return np.asarray(abs(self.cubes).max(axis=0) > _DOMINANT * self.squares.sum(axis=0) ** 1.5)

    @property
    def unbalanced(self) -> Bools:
        """Whether the arms differ by more than chance, so that it may not predate the exposure."""
        pooled = self.squares.sum(axis=0) / (self.n - 1).sum(axis=0)
        # A long tail in a small arm fools the pooled variance, and its absence the arm's own.
        variance = (np.maximum(self.squares / (self.n - 1), pooled) / self.n).sum(axis=0)
        gap = self.mean[1] - self.mean[0]
        rounding = _COLLINEAR * abs(self.mean).sum(axis=0)
        return np.asarray((gap * gap > _UNBALANCED_Z**2 * variance) & (abs(gap) > rounding))


def least_squares(scatter: Floats, cross: Floats, usable: Bools) -> Floats:
    """Solves the normal equations by Gauss-Jordan elimination. The first axes run over the
    covariates. One that is not `usable`, or that earlier ones determine, gets a slope of 0."""
    table, usable = np.concatenate([scatter, cross[:, None]], axis=1), usable.copy()
    for at in range(len(table)):
        usable[at] &= table[at, at] > _COLLINEAR * scatter[at, at]
        row = np.where(usable[at], table[at] / table[at, at], 0.0)
        table -= table[:, at, None] * row
        table[at] = row
    return np.where(usable, table[:, -1], 0.0)


def cost_of_fitting(units: Floats, slopes: Floats) -> Floats:
    """The factor by which each slope after the first makes residuals understate the variance, for
    normal data: it takes a degree of freedom, and adds an error of its own."""
    free = units - 2 - np.maximum(slopes, 1)
    return np.where(free > 1, (units - 3) / free * (units - 4) / (free - 1), np.inf)


def is_sharper(adjusted: Floats, plain: Floats) -> Bools:
    """Given each arm's variances. A slope that one arm's outlier has set would spoil the other."""
    each = ((adjusted > 0) & (adjusted <= _TOLERATED * plain)).all(axis=0)
    return np.asarray(each & (adjusted.sum(axis=0) < plain.sum(axis=0)))
