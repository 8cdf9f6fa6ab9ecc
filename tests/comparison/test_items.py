"""Items are judged by their mean, with errors that allow for rare failures and for clusters."""

from itertools import combinations

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from benchmarks.comparisons import failing
from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare
from peekproof.stats.worst_case import worst_case_z
from tests.comparison.asking import ask, bounds
from tests.files.test_questions import INPUTS


@pytest.mark.parametrize(("rows", "rate", "others"), [(300, 0.04, 1), (100, 0.02, 0)])
def test_small_gains_and_rare_failures_make_no_winner(rows, rate, others):
    random = np.random.default_rng(3)
    results = [ask(*failing(rows, rate, others, source=random)) for _ in range(200)]
    assert {result.test for result in results} == {"worst_case_z"}
    assert sum(result.verdict == "better" for result in results) <= 5


@pytest.mark.parametrize("scale", [1, 100])
def test_nor_do_noisy_gains_on_any_scale(scale):
    random = np.random.default_rng(3)
    draws = (np.array(failing(100, 0.02, noise=0.02, source=random)) for _ in range(150))
    results = [ask(*scale * scores) for scores in draws]
    assert sum(result.p_value < 0.05 for result in results) > 10
    assert sum(result.verdict == "better" for result in results) <= 3


def test_a_few_data_sets_that_differ_widely_keep_their_verdict():
    old = np.linspace(0.55, 0.95, 14)
    assert ask(old, old + np.linspace(0.01, 0.03, 14)).verdict == "better"


@pytest.mark.parametrize(("shift", "verdict"), [(0.01, "inconclusive"), (1, "better")])
def test_a_stray_negative_score_keeps_the_guard_and_signed_scores_have_none(shift, verdict):
    old = np.linspace(0, 1, 100) - shift
    assert ask(old, old + np.linspace(0.005, 0.015, 100)).verdict == verdict


def test_a_withheld_verdict_keeps_its_p_value_and_says_what_would_settle_it():
    random = np.random.default_rng(0)

    def draw(n):
        old = random.uniform(30, 70, n)
        return old, old + 1 + 2 * stats.zscore(random.normal(size=n))

    old, new = draw(100)
    result = ask(old, new, mde={"absolute": 0.1})
    assert (result.verdict, result.exceeds_mde) == ("inconclusive", None)
    assert result.p_value == approx(stats.ttest_rel(new, old).pvalue)
    assert "outright failure" in result.summary
    assert ask(*draw(result.units_to_settle)).verdict == "better"
    assert ask(*draw(result.units_to_settle * 2 // 3)).verdict == "inconclusive"
    assert ask(old, new, test="paired_t").verdict == "better"
    assert ask(new, old, direction="decrease").verdict == "better"


def test_ranks_are_for_data_sets_or_on_request():
    scores = failing(300, 0.04, 1, source=np.random.default_rng(4))
    assert ask(*scores, rows="datasets").test == ask(*scores, test="friedman").test == "friedman"
    result = ask(*scores)
    best = max(result.entries, key=lambda entry: entry.mean)
    assert (result.measure, result.mean_ranks[best.name]) == ("mean", 1)


def test_the_worst_case_pair_is_the_t_test_of_one_more_row():
    old = np.random.default_rng(5).uniform(1, 4, 80)
    gaps = np.random.default_rng(6).normal(0.3, 0.2, 80)
    result = ask(old, old + gaps, range=[0, 5])
    assert result.verdict == "better"

    def z_from_t(shift, worst):
        t = stats.ttest_1samp([*gaps, worst], shift).statistic
        return t * np.sqrt(81 / (80 + t**2))

    assert result.statistic == approx(z_from_t(0, -5))
    lower, upper = bounds(result)
    assert (z_from_t(lower, -5), z_from_t(upper, 5)) == approx((1.959964, -1.959964))


def test_the_statistic_is_odd_and_silent_within_one_pair():
    z = worst_case_z(np.array([-3.0, -0.5, 0, 1, 3]), np.full(5, 3.0), 1)
    assert z.tolist() == [-1, 0, 0, 0, 1]


def test_a_verdict_that_hangs_on_the_range_says_so():
    old = np.linspace(0.3, 0.7, 40)
    careful = ask(old, old + np.linspace(0.01, 0.03, 40))
    assert (careful.verdict, "paired_t" in careful.warnings[0]) == ("inconclusive", True)
    few = ask(old[:12], old[:12] + np.linspace(0.01, 0.03, 12))
    assert (few.verdict, "`range`" in few.warnings[0]) == ("better", True)
    with pytest.raises(InvalidInputError, match="cannot be compared"):
        ask(old, old, range=[0, 0.5])


def test_equal_clusters_give_the_t_test_of_their_means():
    old, new = np.random.default_rng(7).normal(size=(2, 12, 5))
    result = ask(old.ravel(), new.ravel(), clusters=[f"p{n // 5}" for n in range(60)])
    expected = stats.ttest_rel(new.mean(axis=1), old.mean(axis=1))
    assert (result.test, result.p_value) == ("clustered_t", approx(expected.pvalue))
    assert bounds(result) == approx(list(expected.confidence_interval()))


def test_unequal_clusters_hold_alpha():
    random, found = np.random.default_rng(8), 0
    clusters = np.repeat(np.arange(15), np.arange(1, 46, 3))
    for _ in range(600):
        gaps = random.normal(size=15)[clusters] + random.normal(size=len(clusters))
        found += ask(0 * gaps, gaps, clusters=clusters.tolist()).verdict != "inconclusive"
    assert 0.025 < found / 600 < 0.075


def test_the_diagram_agrees_with_the_table():
    result = compare(INPUTS / "diagram-gap.csv", direction="decrease")
    joined = {frozenset(pair) for group in result.groups for pair in combinations(group, 2)}
    assert joined == {frozenset((p.a, p.b)) for p in result.pairs if p.verdict == "inconclusive"}
