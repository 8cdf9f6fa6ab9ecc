"""The t tests, and the tests of a mean for bounded scores and for clusters."""

from math import sqrt

import numpy as np
from scipy import special

from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.classical.finding import Ends, Finding, identical, unbounded
from peekproof.stats.classical.rounding import NOISE, differences, mean, mean_difference, variance
from peekproof.stats.worst_case import worst_case_lower, worst_case_z


def welch_t(control: Floats, treatment: Floats) -> Finding:
    """Welch's test of two independent means, whose variances may differ.

    Holds its level when both means are near normal. Matches `scipy.stats.ttest_ind`, except
    that constant scores are not mistaken for very precise ones.
    """
    estimate = mean_difference(control, treatment)
    if min(len(control), len(treatment)) < 2:
        return unbounded(estimate, None, "one score cannot show how much scores vary")
    first, second = variance(control) / len(control), variance(treatment) / len(treatment)
    if first + second == 0:
        return _without_variance(estimate)
    share = first / (first + second)
    freedom = 1 / (share**2 / (len(control) - 1) + (1 - share) ** 2 / (len(treatment) - 1))
    return _student(estimate, sqrt(first + second), freedom)


def paired_t(control: Floats, treatment: Floats, test_train_ratio: float = 0.0) -> Finding:
    """The t test of the mean of paired differences, which it takes to be near normal.

    Cross-validation folds share training data, so their scores are correlated. A positive
    `test_train_ratio` widens the variance by Nadeau and Bengio's (2003) factor, which is
    a rule of thumb for that correlation and no guarantee.
    """
    gaps = differences(control, treatment)
    estimate, count = mean(gaps), len(gaps)
    if count < 2:
        return unbounded(estimate, None, "one row cannot show how much scores vary")
    error = sqrt(variance(gaps) * (1 / count + test_train_ratio))
    return _student(estimate, error, count - 1) if error else _without_variance(estimate)


def worst_case_test(control: Floats, treatment: Floats, reach: float) -> Finding:
    """Tests the mean of paired differences that lie within ±`reach`: see `worst_case_z`."""
    gaps = treatment - control
    estimate = mean_difference(control, treatment)
    spread = float(np.square(gaps - estimate).sum())
    z = float(worst_case_z(gaps.sum(), np.square(gaps).sum(), reach))

    def interval(alpha: float) -> Ends:
        critical = -float(special.ndtri(alpha / 2))
        lower = worst_case_lower(len(gaps), estimate, spread, reach, critical)
        return lower, -worst_case_lower(len(gaps), -estimate, spread, reach, critical)

    return Finding(estimate, z, 2 * float(special.ndtr(-abs(z))), interval)


def clustered_t(control: Floats, treatment: Floats, clusters: tuple[Ints, Ints]) -> Finding:
    """Tests the difference in means over all rows, when only clusters of rows are independent.

    The variance is the jackknife's, leaving out one cluster at a time from both entries, and t has
    one degree of freedom less than the entry with fewer clusters has clusters. It assumes that
    no one cluster dominates. On paired clusters of one size it is the t test of their means.
    """
    estimate, size = mean_difference(control, treatment), 1 + max(map(np.max, clusters))
    rows = [np.bincount(own, minlength=size) for own in clusters]
    if (fewest := min(map(np.count_nonzero, rows))) < 2:
        return unbounded(estimate, None, "one cluster cannot show how much clusters vary")
    first, second = (
        np.bincount(own, scores - mean(scores), size) / (len(scores) - counts)
        for scores, own, counts in zip((control, treatment), clusters, rows, strict=True)
    )
    shifts = (first - second)[rows[0] + rows[1] > 0]
    error = sqrt(np.square(shifts).sum() * (len(shifts) - 1) / len(shifts))
    if error <= NOISE * max(np.abs(control).max(), np.abs(treatment).max()):
        return _without_variance(estimate)
    return _student(estimate, error, int(fewest) - 1)


def _without_variance(estimate: float) -> Finding:
    if estimate == 0:
        return identical()
    return unbounded(
        estimate, None, "the gap never changes, and a t test cannot judge a gap with zero variance"
    )


def _student(estimate: float, error: float, freedom: float) -> Finding:
    def interval(alpha: float) -> Ends:
        reach = -float(special.stdtrit(freedom, alpha / 2)) * error
        return estimate - reach, estimate + reach

    t = estimate / error
    return Finding(estimate, t, 2 * float(special.stdtr(freedom, -abs(t))), interval, freedom)
