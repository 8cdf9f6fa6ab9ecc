"""The mean of paired differences that are bounded, when a large one may be too rare to be seen."""

from typing import TypeVar

import numpy as np

from peekproof.stats.arrays import Floats

Number = TypeVar("Number", Floats, float)

# Falls may go well below 0 once the negative scores, as the root of their squares' sum, come to
# this share of a high one. Then 0 is still a failure only if it is an sd below the mean.
DEEP = 0.1


def high_score(mean: Number, sd: Number) -> Number:
    """What a fall to 0 is taken to cost, where no range is known. The largest score would let one
    outlier set it, and could not be planned for."""
    return mean + 2 * sd


def worst_case_z(total: Floats, squares: Floats, reach: Floats | float) -> Floats:
    """Evidence about the sign of a mean difference, from the differences' sum and sum of squares.

    It is the self-normalised sum after one more pair that goes against the sample as far as any
    can: z = (Σd − R) / √(Σd² + R²) for a gain, mirrored for a loss, and 0 where |Σd| ≤ R.
    It assumes independent differences within ±`reach`. It is conservative against the normal law
    by simulation (`benchmarks/comparisons.py`), not by proof, and tends to the paired t test.
    """
    z: Floats = (total - np.clip(total, -reach, reach)) / np.sqrt(squares + reach**2)
    return z


def worst_case_lower(count: int, mean: float, spread: float, reach: float, z: float) -> float:
    """The mean below which the same statistic, taken about that mean, exceeds `z`.

    `spread` is the sum of squares about `mean`. Negate `mean` and the result for the upper bound.
    """
    pairs, gap = count + 1, mean + reach
    if pairs <= z**2:
        return -reach
    spread += gap**2 * count / pairs
    return max(-reach, mean - gap / pairs - z * float(np.sqrt(spread / pairs / (pairs - z**2))))
