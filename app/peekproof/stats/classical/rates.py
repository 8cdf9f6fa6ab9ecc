"""Tests of two rates."""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Ends, Finding, crossing

# Expectations are taken on a grid of normal scores, which reaches far into both tails.
_SCORES = np.linspace(-7, 7, 281)
_LEVELS = special.ndtr(_SCORES)
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)


class Rate(NamedTuple):
    successes: int
    n: int

    @property
    def mean(self) -> float:
        return self.successes / self.n


def two_proportion_z(control: Rate, treatment: Rate) -> Finding:
    """The pooled z test of two independent rates, with no continuity correction.

    Near its level once every cell expects five counts. It is the score test of a zero
    difference, so the interval holds the differences that their own score tests keep.
    """
    z = _score(control, treatment, 0.0)

    def lower(first: Rate, second: Rate, alpha: float) -> float:
        critical = -float(special.ndtri(alpha / 2))

        def excess(gap: float) -> float:
            return critical - _score(first, second, gap)

        return crossing(excess, excess(0), (-1, 1), 1 / (first.n + second.n))

    return Finding(
        treatment.mean - control.mean,
        z,
        2 * float(special.ndtr(-abs(z))),
        lambda alpha: (lower(control, treatment, alpha), -lower(treatment, control, alpha)),
    )


def _score(control: Rate, treatment: Rate, gap: float) -> float:
    """The z of `gap`, with the variance at the likeliest rates that lie `gap` apart."""

    def falling_likelihood(rate: float) -> float:
        slope = 0.0
        for (successes, n), chance in ((control, rate), (treatment, rate + gap)):
            slope += successes / max(chance, 1e-30) - (n - successes) / max(1 - chance, 1e-30)
        return -slope

    if gap == 0:
        rate = (control.successes + treatment.successes) / (control.n + treatment.n)
    else:
        low, high = max(0, -gap), min(1, 1 - gap)
        for _ in range(70):
            rate = (low + high) / 2
            low, high = (rate, high) if falling_likelihood(rate) < 0 else (low, rate)
    variance = rate * (1 - rate) / control.n + (rate + gap) * (1 - rate - gap) / treatment.n
    return (treatment.mean - control.mean - gap) / sqrt(max(variance, 1e-60))


def fisher_exact(control: Rate, treatment: Rate) -> Finding:
    """The permutation test of two independent rates: twice Fisher's smaller one-sided p.

    Never exceeds its level. The interval melds the two rates' exact intervals (Fay, Proschan
    and Brittain 2015).
    """

    def lower(first: Rate, second: Rate, alpha: float) -> float:
        highs = 1 - _low_rates(Rate(first.n - first.successes, first.n))
        return _melded(
            lambda gap: _low_cdf(second, highs + gap), _fisher_tail(first, second), alpha
        )

    estimate = treatment.mean - control.mean
    return Finding(
        estimate,
        estimate,
        min(1.0, 2 * min(_fisher_tail(control, treatment), _fisher_tail(treatment, control))),
        lambda alpha: (lower(control, treatment, alpha), -lower(treatment, control, alpha)),
        exact=True,
    )


def _fisher_tail(control: Rate, treatment: Rate) -> float:
    """The chance that the treatment gets at least its share of all the successes.

    Summed from the ratios of neighbouring terms: scipy's takes seconds on a billion items.
    """
    total, n = control.successes + treatment.successes, control.n + treatment.n
    centre = total * treatment.n // n
    reach = 200 + int(20 * sqrt(min(total, n - total, control.n, treatment.n)))
    least = max(0, total - control.n, centre - reach)
    counts = np.arange(least, min(total, treatment.n, centre + reach), dtype=float)
    ratios = (total - counts) * (treatment.n - counts) / (counts + 1)
    ratios /= control.n - total + counts + 1
    chances = special.softmax(np.append(0, np.cumsum(np.log(ratios))))
    return float(chances[max(0, treatment.successes - least) :].sum())


def mcnemar(only_control: int, only_treatment: int, n: int) -> Finding:
    """The exact test of two rates on the same `n` items, from those that only one got right.

    Never exceeds its level on independent items. The interval melds the share of items on
    which the two differ with the share of those that the treatment wins (Fay and Lumbard 2021).
    """
    differing = only_control + only_treatment

    def one_sided(wins: int) -> float:
        return float(_low_cdf(Rate(wins, differing), np.array(0.5)))

    def lower(wins: int, alpha: float) -> float:
        # A gain is least if few items differ; a loss is greatest if many do.
        if one_sided(wins) < alpha / 2:
            shares = _low_rates(Rate(differing, n))
        else:
            shares = 1 - _low_rates(Rate(n - differing, n))
        shares = np.maximum(shares, 1e-300)
        return _melded(
            lambda gap: _low_cdf(Rate(wins, differing), (1 + gap / shares) / 2),
            one_sided(wins),
            alpha,
        )

    return Finding(
        (only_treatment - only_control) / n,
        min(only_control, only_treatment),
        min(1.0, 2 * one_sided(max(only_control, only_treatment))),
        lambda alpha: (lower(only_treatment, alpha), -lower(only_control, alpha)),
        exact=True,
    )


def over_all_rows(finding: Finding, differing: Rate) -> Finding:
    """Spreads a finding about the rows that differ over all rows.

    The bounds take the least helpful end of the exact interval of the share that differs.
    """
    if differing.successes == differing.n:
        return finding

    def interval(alpha: float) -> Ends:
        level = np.array(alpha / 2)
        least = float(_low_rates(differing, level))
        most = 1 - float(_low_rates(Rate(differing.n - differing.successes, differing.n), level))
        lower, upper = finding.interval(alpha)
        return min(lower * least, lower * most), max(upper * least, upper * most)

    return replace(finding, estimate=finding.estimate * differing.mean, interval=interval)


def _low_rates(rate: Rate, levels: Floats = _LEVELS) -> Floats:
    """A rate's exact lower bounds at one-sided `levels`."""
    if rate.successes == 0:
        return np.zeros_like(levels)
    return special.betaincinv(rate.successes, rate.n - rate.successes + 1, levels)


def _low_cdf(rate: Rate, chances: Floats) -> Floats:
    """The inverse of `_low_rates`: how often these chances would give so many successes."""
    if rate.successes == 0:
        return np.where(chances >= 0, 1.0, 0.0)
    return special.betainc(rate.successes, rate.n - rate.successes + 1, np.clip(chances, 0, 1))


def _melded(tail: Callable[[float], Floats], one_sided_p: float, alpha: float) -> float:
    """The gap at which the expected `tail` reaches half of alpha."""
    return crossing(
        lambda gap: float(tail(gap) @ _WEIGHTS) - alpha / 2, one_sided_p - alpha / 2, (-1, 1), 1e-6
    )
