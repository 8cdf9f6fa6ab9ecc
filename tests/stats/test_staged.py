"""The staged estimator, against SciPy, least squares and the estimator for finished units."""

import numpy as np
import pytest
from scipy import stats

from peekproof.stats import cohorts, means
from peekproof.stats.moments import Moments, accumulate, monomials
from peekproof.stats.staged import StageColumns, Staged


def staged(columns, values, cohort, arm, finished, pooled=1):
    """`finished[stage]` is how many of the cohorts have finished it."""
    count = cohort.max() + 1
    sums = np.zeros((len(columns.terms), count, 2))
    for table, term in zip(sums, columns.terms, strict=True):
        np.add.at(table, (cohort, arm), values[:, list(term)].prod(axis=1))
    done = [(np.arange(count) < cohorts_done)[:, None] * 1.0 for cohorts_done in finished]
    periods = np.arange(count)
    weights = [cohorts.unit_weights(sums[0] * each, periods, periods, pooled) for each in done]
    return Staged(columns, sums, np.zeros((values.shape[1], 2)), done, weights)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def test_a_rate_is_scipy_s_kaplan_meier_estimate_with_greenwood_s_variance():
    random, n = np.random.default_rng(0), 6000
    cohort, stage = np.arange(n) % 4, random.choice(5, n, p=[0.2, 0.1, 0.1, 0.05, 0.55])
    values = (stage[:, None] <= np.arange(4)) * 1.0
    twice = np.tile(values, (2, 1)), np.tile(cohort, 2), np.repeat([0, 1], n)
    arms = staged(StageColumns(4, 1, 0, True), *twice, finished=[4, 3, 2, 1]).equivalent

    seen = 3 - cohort
    data = stats.CensoredData.right_censored(np.minimum(stage, seen), stage > seen)
    curve = stats.ecdf(data).sf
    interval = curve.confidence_interval(stats.norm.cdf(1) - stats.norm.cdf(-1))
    se = (interval.high.probabilities[-1] - interval.low.probabilities[-1]) / 2
    assert arms.mean == pytest.approx(1 - curve.probabilities[-1], abs=1e-3)
    assert np.sqrt(arms.mean * (1 - arms.mean) / arms.n) == pytest.approx(se, rel=0.01)


@pytest.mark.parametrize(("late", "trusted"), [(0.02, False), (0.3, True)])
def test_a_small_arm_s_few_late_events_do_not_make_it_precise(late, trusted):
    random, arm = np.random.default_rng(3), np.repeat([0, 1], [9000, 1000])
    draw, cohort = random.random(len(arm)), np.arange(len(arm)) % 2
    values = np.column_stack([draw < 0.1, draw < 0.1 + np.where(arm, late, 0.1)]) * 1.0
    own, pooled = (
        staged(StageColumns(2, 1, 0, True, pools), values, cohort, arm, [2, 1]).equivalent.n[1]
        for pools in (False, True)
    )
    assert pooled == own if trusted else pooled < 0.9 * own


def test_the_difference_is_that_of_least_squares_with_a_level_for_each_cohort():
    random, n = np.random.default_rng(1), 900
    cohort = np.sort(random.integers(0, 6, n))
    arm = (random.random(n) < 0.15 + 0.14 * cohort) * 1
    values = random.normal(cohort * 3.0)
    mean = staged(StageColumns(1, 1, 0, False), values[:, None], cohort, arm, [6]).equivalent.mean
    design = np.column_stack([arm, cohort[:, None] == np.arange(6)])
    assert mean[1] - mean[0] == pytest.approx(np.linalg.lstsq(design, values)[0][0])


@pytest.mark.parametrize("outcomes", [1, 2], ids=["mean", "ratio"])
def test_once_every_window_has_ended_the_stages_change_nothing(outcomes):
    random, n = np.random.default_rng(2), 500
    arm = random.integers(0, 2, n)
    values = random.lognormal(size=(n, 3, outcomes)).cumsum(axis=1)
    arms = staged(StageColumns(3, outcomes, 0, False), values.reshape(n, -1), 0 * arm, arm, [1] * 3)
    found = means.compare(*map(means.ArmSums._make, np.array(arms.equivalent[:5]).T), 0.0)

    empty = np.zeros(len(monomials(outcomes, 3)))
    samples = (accumulate(empty, values[arm == each, -1], 3)[:, -1] for each in (0, 1))
    plain = means.independent(*(Moments(np.zeros(outcomes), sums) for sums in samples), outcomes)
    for name in ("control", "difference", "variance", "freedom", "skew", "jump"):
        assert getattr(found, name) == pytest.approx(getattr(plain, name)), name


def test_covariates_give_the_estimate_of_an_analysis_of_covariance():
    random, n = np.random.default_rng(3), 800
    arm, before = random.integers(0, 2, n), random.normal(size=(n, 2))
    first = before @ [1, 2] + random.normal(size=n)
    final = 1.5 * first + before[:, 0] + arm + random.normal(size=n)
    values = np.column_stack([first, final, before])
    arms = staged(StageColumns(2, 1, 2, False), values, 0 * arm, arm, [1, 1]).equivalent
    fit, squares, *_ = np.linalg.lstsq(np.column_stack([arm, before, arm * 0 + 1]), final)
    assert arms.mean[1] - arms.mean[0] == pytest.approx(fit[0])
    assert arms.squares.sum() == pytest.approx(squares[0])


@pytest.mark.parametrize(
    ("first_week", "weight"), [(1000, 0.5), (50, 1000 / 1050)], ids=["steady", "a ramp"]
)
def test_a_time_of_the_week_counts_once_however_often_it_was_seen(first_week, weight):
    counts = np.array([[first_week] * 2, [1000] * 2, [1000] * 2], float)
    weights = cohorts.unit_weights(counts, np.array([0, 1, 28]), np.array([0, 1, 0]), 1)
    assert weights[:, 0] / weights[1, 0] == pytest.approx([weight, 1, weight], rel=0.01)


def test_thin_cohorts_are_pooled_so_that_a_unit_alone_in_one_still_counts():
    counts, periods = np.tile(np.eye(2), (50, 1)), np.arange(100)
    assert (cohorts.unit_weights(counts, periods, periods, 20) * counts).max(
        axis=1
    ) == pytest.approx(0.02)
