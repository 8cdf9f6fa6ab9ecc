"""The Wilcoxon signed-rank test, with the Hodges-Lehmann estimate."""

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Ends, Finding, crossing, identical
from peekproof.stats.classical.rates import Rate, over_all_rows
from peekproof.stats.classical.rounding import differences

MAX_EXACT = 200
_MAX_LISTED = 300


def wilcoxon(control: Floats, treatment: Floats) -> Finding:
    """Ranks the sizes of paired differences, dropping zeros; the statistic sums the positive ones.

    Exact, ties included, up to 200 non-zero differences, if they are symmetric about zero;
    then normal with a tie correction. The estimate is the median of the averages of every two
    non-zero differences, times the share of rows that differ, so that it speaks for all rows.
    """
    gaps = differences(control, treatment)
    if not gaps.any():
        return identical()
    differing = gaps[gaps != 0]
    return over_all_rows(_signed_rank(differing), Rate(len(differing), len(gaps)))


def _signed_rank(gaps: Floats) -> Finding:
    _, group, ties = np.unique(np.abs(gaps), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[group]
    total, negative = float(ranks.sum()), float(ranks[gaps < 0].sum())
    exact = len(gaps) <= MAX_EXACT
    null = _exact_null if exact else _normal_null

    def interval(alpha: float) -> Ends:
        position = null(ranks).critical_sum(alpha)
        if position <= 0:
            return -inf, inf
        # Made again rather than kept: fifty entries have over a thousand findings.
        quantile = _walsh_quantile(gaps, negative)
        return quantile(position), quantile(total - position)

    return Finding(
        _walsh_quantile(gaps, negative)(total / 2),
        total - negative,
        min(1.0, null(ranks).p_value(min(negative, total - negative))),
        interval,
        exact=exact,
    )


class _Null(NamedTuple):
    p_value: Callable[[float], float]
    """Of the smaller rank sum."""
    critical_sum: Callable[[float], float]
    """The rank sum below which the p-value is under an alpha."""


def _exact_null(ranks: Floats) -> _Null:
    step = 0.5 if (ranks % 1).any() else 1.0
    chances = np.zeros(round(ranks.sum() / step) + 1)
    chances[0] = 1
    for size in np.rint(ranks / step).astype(int):
        chances[size:] = chances[size:] + chances[:-size]
        chances /= 2
    p_values = 2 * np.cumsum(chances)
    return _Null(
        lambda rank_sum: float(p_values[round(rank_sum / step)]),
        lambda alpha: (int(np.count_nonzero(p_values < alpha)) - 0.5) * step,
    )


def _normal_null(ranks: Floats) -> _Null:
    centre, spread = float(ranks.sum()) / 2, sqrt(ranks @ ranks) / 2
    return _Null(
        lambda rank_sum: 2 * float(special.ndtr((rank_sum - centre) / spread)),
        lambda alpha: centre + spread * float(special.ndtri(alpha / 2)),
    )


def _walsh_quantile(gaps: Floats, negative: float) -> Callable[[float], float]:
    """The value with a given number of pairwise averages below it, ties counting half.

    That number is `negative` at zero, which binds the interval to the p-value. Spreading tied
    averages over their grid keeps coarse scores, such as ratings, from giving the interval [0, 0].
    """
    values, counts = np.unique(gaps, return_counts=True)
    typical = float(np.median(np.abs(gaps)))
    if len(values) > _MAX_LISTED:
        ordered = np.sort(gaps)

        def below(value: float) -> float:
            pairs = np.searchsorted(ordered, 2 * value - ordered[::-1]).sum()
            return float(pairs + np.searchsorted(ordered, value)) / 2

        span = min(values[0], 0), max(values[-1], 0)
        return lambda position: crossing(
            lambda value: below(value) - position, negative - position, span, 1000 * typical
        )

    first, second = np.triu_indices(len(values))
    weights = counts[first] * np.where(first == second, (counts[first] + 1) / 2, counts[second])
    unit = 10.0 ** np.floor(np.log10(max(typical, 1e-200)))
    rounded = np.round((values[first] + values[second]) / 2 / unit, 10) * unit
    averages, group = np.unique(rounded, return_inverse=True)
    weights = np.bincount(group, weights)
    centres = np.cumsum(weights) - weights / 2
    step = np.diff(np.union1d(averages, [0])).min(initial=np.abs(values).max())
    # Each average fills its own step of the grid, stopping short so that neighbours join up.
    reach = np.outer(weights - 0.5, [-0.5, 0.5])
    positions = centres[:, None] + reach
    spread = averages[:, None] + step * reach / weights[:, None]
    left, right = (spread < 0) & (positions < negative), (spread > 0) & (positions > negative)
    spread = np.concatenate([spread[left], [0], spread[right]])
    positions = np.concatenate([positions[left], [negative], positions[right]])
    largest = float(np.abs(values).max())
    return lambda position: float(np.interp(position, positions, spread).clip(-largest, largest))
