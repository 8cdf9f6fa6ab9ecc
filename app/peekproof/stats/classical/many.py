"""Three or more entries: Friedman's test, Nemenyi's, and Holm's correction (Demšar 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, sqrt

import numpy as np
from scipy import special

from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Ends, Finding
from peekproof.stats.classical.rounding import NOISE


@dataclass(frozen=True)
class Friedman:
    statistic: float
    p_value: float
    iman_davenport_f: float
    """Infinite when every row ranks the entries alike."""
    iman_davenport_p: float


def rank_rows(scores: Floats) -> Floats:
    """Ranks within each row, 1 for the highest. Scores equal but for rounding share their rank."""
    noise = NOISE * np.abs(scores)
    above, below = scores + noise, scores - noise
    balance = np.zeros(scores.shape, np.int16)
    for at in range(scores.shape[1]):
        balance += below[:, at, None] > above
        balance -= above[:, at, None] < below
    entries: int = scores.shape[1]
    return (entries + 1 + balance) / 2


def friedman(ranks: Floats) -> Friedman:
    """Tests whether any entry tends to outrank another, over independent rows.

    The statistic is corrected for ties, which makes it Cochran's Q on binary scores. Its χ²
    p-value is a large-sample one. Matches `scipy.stats.friedmanchisquare`.
    """
    rows, entries = ranks.shape
    centred = ranks - (entries + 1) / 2
    spread = float((centred**2).sum())
    if spread == 0:
        return Friedman(0.0, 1.0, 0.0, 1.0)
    chi2 = (entries - 1) * float((centred.sum(axis=0) ** 2).sum()) / spread
    room = rows * (entries - 1) - chi2
    f = (rows - 1) * chi2 / room if room > 0 else inf
    f_p = float(special.fdtrc(entries - 1, (entries - 1) * (rows - 1), f))
    return Friedman(chi2, float(special.chdtrc(entries - 1, chi2)), f, f_p)


def nemenyi(rank_gap: float, entries: int, rows: int) -> Finding:
    """Tests a gap in mean rank. Its level covers all pairs together, if all entries are alike.

    A pair's result depends on which other entries were ranked with it.
    """
    from scipy.stats import studentized_range  # Slow to load, and seldom needed.

    def interval(alpha: float) -> Ends:
        reach = critical_difference(entries, rows, alpha)
        return rank_gap - reach, rank_gap + reach

    q = rank_gap / _rank_error(entries, rows)
    # Far out, scipy's integral sinks to zero, and the sum over the pairs is all but exact.
    p_value = entries * (entries - 1) * float(special.ndtr(-abs(q) / sqrt(2)))
    if p_value > 1e-10:
        p_value = float(studentized_range.sf(abs(q), entries, inf))
    return Finding(rank_gap, q, p_value, interval)


@lru_cache(maxsize=64)
def critical_difference(entries: int, rows: int, alpha: float) -> float:
    """The least gap in mean rank that Nemenyi's test tells from chance."""
    from scipy.stats import studentized_range

    return float(studentized_range.isf(alpha, entries, inf)) * _rank_error(entries, rows)


def _rank_error(entries: int, rows: int) -> float:
    return sqrt(entries * (entries + 1) / (12 * rows))


def holm(p_values: Sequence[float], alpha: float) -> tuple[list[float], list[float]]:
    """Holm's adjusted p-values, and the level at which each test is judged.

    The chance of any false finding is at most alpha, however the tests depend on each other.
    A raw p-value is under its level just when the adjusted one is under alpha.
    """
    order = np.argsort(p_values, kind="stable")
    remaining = np.arange(len(order), 0, -1)
    adjusted = np.minimum(1, np.maximum.accumulate(np.asarray(p_values)[order] * remaining))
    # The procedure halts at its first failure, so later tests keep that step's level.
    levels = alpha / np.maximum(remaining, np.count_nonzero(adjusted >= alpha))
    back = np.argsort(order)
    return adjusted[back].tolist(), levels[back].tolist()
