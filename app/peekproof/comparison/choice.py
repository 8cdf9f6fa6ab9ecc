"""Which test fits, and why. Nothing here sees a p-value or which entry is ahead."""

from itertools import combinations
from math import comb, sqrt
from typing import Literal, NamedTuple

from peekproof.comparison.request import ComparisonDesign, TestName
from peekproof.comparison.sample import ScoreSample
from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.stats.arrays import Floats
from peekproof.stats.classical.rounding import skewness, variance

# Scores over all pairs: each limit is some ten seconds of work.
MAX_PERMUTED = 500_000
MAX_RANKED = 10_000_000
# Fisher's test of a pair costs as the square root of its counts does.
_MOST_FISHER_WORK = 1_000_000

_FITTING: dict[ComparisonDesign, tuple[TestName, ...]] = {
    "paired": (
        "mcnemar",
        "paired_t",
        "skew_corrected_t",
        "worst_case_z",
        "wilcoxon",
        "permutation",
        "friedman",
    ),
    "cross_validation": ("corrected_resampled_t",),
    "independent": ("two_proportion_z", "welch_t", "skew_corrected_t", "permutation"),
}
_BLIND_TO_FAILURES = ("paired_t", "skew_corrected_t", "permutation")
_ENOUGH_FOR_T = 30
_ENOUGH_FOR_SKEW = 6
_SKEWED = 0.75
_ONE_WAY = 0.9


class Choice(NamedTuple):
    test: TestName
    pair_test: TestName | Literal["nemenyi"]
    why: str
    failure: float | None = None
    """The outright failure that a verdict must withstand, where the test allows for none."""


def choose(sample: ScoreSample) -> Choice:
    request = sample.request
    if request.test == "auto":
        test, why = _automatic(sample)
    else:
        test, why = request.test, f"You asked for {request.test}."
    _check_fit(sample, test)
    if request.post_hoc == "nemenyi":
        if test != "friedman":
            raise InvalidInputError(
                "`nemenyi` follows only Friedman's test, on three or more paired entries."
            )
        return Choice(test, "nemenyi", f"{why} Nemenyi's test then compares their mean ranks.")
    pair_test = test if test != "friedman" else "mcnemar" if sample.binary else "wilcoxon"
    _check_size(sample, pair_test)
    if len(sample.names) > 2:
        why += f" Each pair is tested by {pair_test}, with Holm's correction for their number."
    assumes = request.test == "auto" and test in _BLIND_TO_FAILURES and _has_many_items(sample)
    return Choice(test, pair_test, why, sample.failure if assumes else None)


def _automatic(sample: ScoreSample) -> tuple[TestName, str]:
    if sample.clusters:
        return "clustered_t", (
            "Rows of one cluster are not independent, so the error is taken from how much the "
            "clusters differ."
        )
    if sample.request.design == "cross_validation":
        return "corrected_resampled_t", (
            "Folds share training data, so their scores are correlated; the corrected resampled "
            "t test allows for that."
        )
    if sample.request.design == "independent":
        return _for_rates(sample) if sample.binary else _for_means(sample)
    request = sample.request
    by_rank = request.rows == "datasets" or request.post_hoc == "nemenyi"
    # Zeros and ones have the same order by rank as by mean.
    if len(sample.names) > 2 and (by_rank or sample.binary):
        return "friedman", (
            "Three or more entries were scored on the same rows, so Friedman's test ranks them "
            "within each row."
        )
    if sample.binary:
        return "mcnemar", (
            "Both were scored 0 or 1 on the same items, so only the items on which they differ "
            "count: McNemar's exact test."
        )
    return _for_pairs(sample)


def _for_rates(sample: ScoreSample) -> tuple[TestName, str]:
    for first, second in combinations(map(sample.rate, sample.names), 2):
        pooled = (first.successes + second.successes) / (first.n + second.n)
        if min(pooled, 1 - pooled) * min(first.n, second.n) < 5:
            return "permutation", (
                "These are rates on separate items, and one expects fewer than five successes or "
                "failures: too few for a z test, so the permutation (Fisher's exact) test is used."
            )
    return "two_proportion_z", "These are rates on separate items, with enough counts for a z test."


def _for_means(sample: ScoreSample) -> tuple[TestName, str]:
    if _tilt(sample) > 0.1:
        return "skew_corrected_t", (
            "The scores are skewed and the groups differ in size or spread, which misleads a t "
            "test, so Welch's is corrected for skew."
        )
    return "welch_t", (
        "These are numeric scores on separate items; Welch's t test lets their spreads differ."
    )


def _tilt(sample: ScoreSample) -> float:
    """About the largest skewness of a difference in means. It cancels between like groups."""
    groups = sample.scores.values()
    skew = sum(len(x) * abs(skewness(x)) for x in groups) / sum(map(len, groups))
    if skew <= _SKEWED or sample.rows < 2:
        return 0.0
    arms = [(variance(x) / len(x), len(x)) for x in groups]
    tilts = (
        max(
            abs(1 / m - 1 / n) / sqrt(1 / m + 1 / n),
            abs((v / (v + w)) ** 1.5 / sqrt(m) - (w / (v + w)) ** 1.5 / sqrt(n)) if v + w else 0,
        )
        for (v, m), (w, n) in combinations(arms, 2)
    )
    return skew * float(max(tilts))


def _for_pairs(sample: ScoreSample) -> tuple[TestName, str]:
    """One test serves all pairs: the most careful that any of them needs."""
    lopsided = few = one_way = False
    for a, b in combinations(sample.names, 2):
        gaps = sample.gaps(a, b)
        moved = gaps[gaps != 0]
        lopsided = lopsided or _is_lopsided(moved)
        few = few or len(moved) < _ENOUGH_FOR_T or not variance(gaps)
        leaning = int(max((moved > 0).sum(), (moved < 0).sum()))
        one_way = one_way or leaning > _ONE_WAY * max(len(moved), _ENOUGH_FOR_T - 1)
    if sample.request.range or _can_fail_outright(sample, lopsided, one_way):
        return "worst_case_z", (
            "The scores are bounded, and a rare outright failure could outweigh many small gains, "
            "so the mean difference is tested with one worst-case pair added."
        )
    if 2 * 0.5**sample.rows >= sample.request.alpha:
        return "paired_t", (
            "The scores are paired, on too few rows for any exact test to reach alpha. The paired "
            "t test can, by assuming that the differences are normal."
        )
    if lopsided:
        return "skew_corrected_t", (
            "The scores are paired and their differences are lopsided, which misleads the paired "
            "t and permutation tests, so the t test is corrected for skew."
        )
    if few and _can_permute(sample):
        return "permutation", (
            "The scores are paired, with too few distinct differences to trust a t test, so their "
            "mean is tested by permutation."
        )
    return "paired_t", (
        "These are numeric scores on the same rows, and enough rows differ for the paired t test."
    )


def _can_fail_outright(sample: ScoreSample, lopsided: bool, one_way: bool) -> bool:
    """For items scored from 0 to 1: some reach an end of that range, or the gaps are uneven.

    Nearly all gaps go one way under no true difference only if the rest are rare and large.
    On another scale: the gaps are lopsided, and no long tail, above or below 0, explains it.
    """
    if not (sample.failure and _has_many_items(sample)):
        return False
    scores = sample.scores.values()
    if not sample.reach:
        return lopsided and not sample.is_deep and all(skewness(x) <= _SKEWED for x in scores)
    return lopsided or one_way or any(x.min() == 0 or x.max() == 1 for x in scores)


def _has_many_items(sample: ScoreSample) -> bool:
    """Fewer rows are more often whole runs, and could outweigh no failure."""
    request = sample.request
    return request.design == "paired" and request.rows == "items" and sample.rows >= _ENOUGH_FOR_T


def _is_lopsided(gaps: Floats) -> bool:
    if len(gaps) < _ENOUGH_FOR_SKEW:
        return False
    skew = skewness(gaps)
    # A tail on the side of the mean gap only weakens a t test, and on few rows permuting is keener.
    harmless = len(gaps) < _ENOUGH_FOR_T and skew * gaps.mean() > 0
    return abs(skew) > max(_SKEWED, sqrt(len(gaps)) / 20) and not harmless


def _check_fit(sample: ScoreSample, test: TestName) -> None:
    design = sample.request.design
    if bool(sample.clusters) != (test == "clustered_t") or (sample.clusters and not sample.scores):
        raise InvalidInputError("Clusters need clustered_t, and it needs them. Use auto.")
    if sample.clusters and design != "cross_validation":
        return
    if test == "worst_case_z" and not sample.failure:
        raise InvalidInputError("worst_case_z needs the `range` of these scores.")
    if test not in _FITTING[design]:
        raise InvalidInputError(
            f"{test} does not fit the {design} design, where its p-value would be wrong. "
            f"Use auto, or {' or '.join(_FITTING[design])}."
        )
    if test in ("mcnemar", "two_proportion_z") and not sample.binary:
        raise InvalidInputError(f"{test} needs every score to be 0 or 1. Use auto.")
    counted = ("mcnemar",) if design == "paired" else ("two_proportion_z", "permutation")
    if not sample.scores and test not in counted:
        raise InvalidInputError(f"{test} needs `scores`. Counts fit {' or '.join(counted)}.")
    if test == "friedman" and len(sample.names) < 3:
        raise InvalidInputError("friedman needs three or more entries. For two, use wilcoxon.")


def _can_permute(sample: ScoreSample) -> bool:
    # Small samples get more rearrangements, so no pair costs less than 5,000 scores do.
    sizes = [entry.n for entry in sample.entries.values()]
    return sum(max(a + b, 5000) for a, b in combinations(sizes, 2)) <= MAX_PERMUTED


def _check_size(sample: ScoreSample, test: TestName) -> None:
    if test == "permutation" and not sample.binary and not _can_permute(sample):
        raise TooLargeError(
            f"A permutation test takes at most 14 entries, and {MAX_PERMUTED:,} scores over all "
            "pairs. Use auto."
        )
    if test == "permutation" and sample.binary:
        rarer = [min(hits, n - hits) for hits, n in map(sample.rate, sample.names)]
        if sum(sqrt(max(pair)) for pair in combinations(rarer, 2)) > _MOST_FISHER_WORK:
            raise TooLargeError(
                "Fisher's exact test would take too long on so many entries with such large "
                "counts. Compare fewer entries, or use two_proportion_z."
            )
    if test == "wilcoxon" and sample.rows * comb(len(sample.names), 2) > MAX_RANKED:
        raise TooLargeError(
            f"Wilcoxon's test takes at most {MAX_RANKED:,} rows over all pairs. Compare fewer "
            "entries, or use paired_t."
        )
