"""Permutation tests of a difference in means.

A rearrangement is as extreme as the data once the treatment is shifted by a certain amount:
its tipping point. The p-value counts the tipping points on each side of zero and the interval
is two of their quantiles, so one pass gives both.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from math import ceil, comb, inf

import numpy as np

from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Ends, Finding, identical
from peekproof.stats.classical.rates import Rate, over_all_rows
from peekproof.stats.classical.rounding import NOISE, differences, mean, mean_difference

MAX_EXACT_PAIRS = 20
MAX_EXACT_SPLITS = 200_000
_BATCH_CELLS = 1_000_000
_SEED = 0


def paired_permutation(control: Floats, treatment: Floats) -> Finding:
    """Flips the signs of non-zero paired differences: every way up to 20, else a seeded sample.

    Never exceeds its level if the differences are symmetric about zero, as they are when the
    two entries are interchangeable. The p-value doubles the smaller side, as scipy's does.
    """
    gaps = differences(control, treatment)
    if not gaps.any():
        return identical()
    differing = gaps[gaps != 0]
    finding = _flip_signs(differing, _noise(control, treatment))
    spread = over_all_rows(finding, Rate(len(differing), len(gaps)))
    return replace(spread, statistic=spread.estimate)


def _flip_signs(gaps: Floats, noise: float) -> Finding:
    # A set order makes the seeded answer the same however the rows were sorted.
    gaps = gaps[np.lexsort((gaps, np.abs(gaps)))]
    count = len(gaps)
    if count <= MAX_EXACT_PAIRS:

        def every_flip() -> Finding:
            sums = np.zeros(1)
            for gap in gaps:
                sums = np.append(sums, sums + gap)
            flipped = np.stack([sums, np.bitwise_count(np.arange(len(sums)))], axis=1)
            return _finding(mean(gaps), flipped, True, noise)

        # A million tipping points for every pair of entries are quicker to redo than to keep.
        return replace(every_flip(), interval=lambda alpha: every_flip().interval(alpha))
    columns = np.stack([gaps, np.ones(count)], axis=1)

    def draw(random: np.random.Generator, rows: int) -> Floats:
        octets = random.integers(0, 256, (rows, ceil(count / 8)), dtype=np.uint8)
        flipped: Floats = np.unpackbits(octets, axis=1, count=count).astype(float) @ columns
        return flipped

    return _finding(mean(gaps), _sample(draw, count), False, noise)


def independent_permutation(control: Floats, treatment: Floats) -> Finding:
    """Deals the scores into two groups again: every way up to 200,000, else a seeded sample.

    Never exceeds its level if both groups have one distribution. Groups that differ in both
    size and spread mislead it. The p-value doubles the smaller side, as scipy's does.
    """
    small, large, sign = control, treatment, 1
    if len(control) > len(treatment):
        small, large, sign = treatment, control, -1
    pooled = np.concatenate([np.sort(small), np.sort(large)]) - np.median(large)
    if np.ptp(pooled) == 0:
        return identical()
    count, size = len(pooled), len(small)
    own_total = pooled[:size].sum()

    def swapped(members: np.typing.NDArray[np.intp]) -> Floats:
        gain = sign * (pooled[members].sum(axis=1) - own_total)
        return np.stack([gain, (members >= size).sum(axis=1)], axis=1)

    def draw(random: np.random.Generator, rows: int) -> Floats:
        keys = random.random((rows, count))
        return swapped(np.argpartition(keys, size - 1, axis=1)[:, :size])

    exact = size <= 10 and comb(count, size) <= MAX_EXACT_SPLITS
    moved = (
        swapped(np.array(list(combinations(range(count), size)))) if exact else _sample(draw, count)
    )
    return _finding(mean_difference(control, treatment), moved, exact, _noise(control, treatment))


def _sample(draw: Callable[[np.random.Generator, int], Floats], count: int) -> Floats:
    """The data's own arrangement and 1,999 to 19,999 random ones, drawn in bounded batches."""
    draws = min(max(100_000_000 // count, 2000), 20_000) - 1
    rows = max(1, _BATCH_CELLS // count)
    random = np.random.default_rng(_SEED)
    batches = [draw(random, min(rows, draws - done)) for done in range(0, draws, rows)]
    return np.concatenate([np.zeros((1, 2)), *batches])


def _noise(control: Floats, treatment: Floats) -> float:
    return 8 * NOISE * float(np.abs(control).mean() + np.abs(treatment).mean())


def _finding(estimate: float, moved: Floats, exact: bool, noise: float) -> Finding:
    """`moved` has a row an arrangement: the sum of the differences it moves, and their number."""
    sums, counts = moved[moved[:, 1] > 0].T
    tips = np.sort(sums / counts)
    tips[np.abs(tips) <= noise] = 0
    # An arrangement that moves nothing ties with the data at every shift.
    total, unmoved = len(moved), len(moved) - len(tips)

    def interval(alpha: float) -> Ends:
        rejected = int(np.count_nonzero(2 * np.arange(unmoved, total) / total < alpha))
        return (float(tips[rejected - 1]), float(tips[-rejected])) if rejected else (-inf, inf)

    extreme = unmoved + int(min(np.count_nonzero(tips <= 0), np.count_nonzero(tips >= 0)))
    return Finding(estimate, estimate, min(1.0, 2 * extreme / total), interval, exact=exact)
