import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from peekproof.stats import means
from peekproof.stats.studentized import Studentized
from tests.stats.test_moments import moments_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REFERENCE = json.loads(Path(__file__).with_name("adjusted_reference.json").read_text())
COLUMNS = {
    "mean": (1, ["revenue"]),
    "cuped": (1, ["revenue", "pre_revenue"]),
    "ratio": (2, ["revenue", "sessions"]),
    "ratio_cuped": (2, ["revenue", "sessions", "pre_revenue", "pre_sessions"]),
}


def compare(control, treatment, outcomes=1):
    samples = moments_of(control), moments_of(treatment)
    return Studentized(means.independent(*samples, outcomes, ratio=len(samples[0].shift) == 4), 5)


def paired(control, difference):
    return Studentized(means.paired(moments_of(np.column_stack([control, difference]))), 5)


def symmetric(rng, n):
    half = rng.normal(size=n // 2)
    return np.concatenate([half, -half])


@pytest.mark.parametrize("case", REFERENCE["cases"])
def test_estimates_match_tea_tasting(case):
    data, (outcomes, names) = REFERENCE["datasets"][case["dataset"]], COLUMNS[case["method"]]
    values, variant = np.column_stack([data[name] for name in names]), np.array(data["variant"])
    evidence = compare(values[variant == 0], values[variant == 1], outcomes)
    found = [*evidence.means, evidence.difference, evidence.se]
    expected = [case[name] for name in ("control", "treatment", "estimate", "se")]
    assert np.ravel(found) == pytest.approx(expected, rel=1e-9)


def test_without_skew_it_is_welchs_test_and_the_paired_t():
    rng = np.random.default_rng(1)
    control, treatment = symmetric(rng, 40), 2 + 3 * symmetric(rng, 20)
    welch = stats.ttest_ind(treatment, control, equal_var=False)
    evidence = compare(control, treatment)
    assert evidence.z()[0] == pytest.approx(stats.norm.isf(welch.pvalue / 2), rel=0.002)
    bounds = [evidence.difference_at(0, z) for z in (1.96, -1.96)]
    assert bounds == pytest.approx(welch.confidence_interval(), abs=0.005)
    p_value = stats.ttest_1samp(treatment, 0).pvalue
    assert paired(control[:20], treatment).z()[0] == pytest.approx(
        stats.norm.isf(p_value / 2), rel=0.002
    )


@pytest.mark.parametrize("seed", range(40))
def test_bounds_invert_a_statistic_that_only_falls(seed):
    rng = np.random.default_rng(seed)
    sign, sigma = rng.choice([-1, 1]), rng.uniform(0.1, 2)
    control, treatment = (sign * rng.lognormal(0, sigma, rng.integers(10, 400)) for _ in range(2))
    treatment *= rng.uniform(0.2, 4)
    for evidence in compare(control, treatment), paired(control[:10], treatment[:10] - 1):
        tested = evidence.difference[0] + evidence.se[0] * np.linspace(-30, 30, 121)
        curve = [evidence.z(difference)[0] for difference in sorted([0, *tested])]
        assert (np.diff(curve) <= 1e-12).all()
        for z in (-4, -2, 2, 4):
            bound, lift = evidence.difference_at(0, z), evidence.lift_at(0, z)
            assert evidence.z(bound)[0] == pytest.approx(z)
            if not np.isnan(lift):
                assert evidence.z_lift(lift)[0] == pytest.approx(z)
                assert np.sign(lift) == np.sign(bound)


@pytest.mark.parametrize("covariate", [[7.0], [0.0], [3.0, 0.0]])
def test_a_covariate_that_tells_nothing_changes_nothing(covariate):
    control, treatment = np.random.default_rng(2).lognormal(size=(2, 50, 2))
    adjusted = (np.column_stack([arm, np.tile(covariate, (50, 1))]) for arm in (control, treatment))
    assert compare(*adjusted, 2).z() == pytest.approx(compare(control, treatment, 2).z())


def test_a_ratio_waits_for_units_with_a_denominator():
    arm = np.zeros((500, 2))
    arm[:3] = [[10, 1], [30, 1], [20, 1]]
    assert not compare(arm, arm * [9, 1], 2).ready[0]


def test_rounding_error_is_no_variance():
    scores = np.random.default_rng(3).random(100)
    assert not paired(scores, (scores + 0.1) - scores).ready[0]
    assert not compare([0.3] * 100, [0.1 + 0.2, 0.3] * 50).ready[0]


def test_a_smaller_variance_with_the_same_long_tail_is_no_narrower():
    random = np.random.default_rng(0)
    noise, tail = random.normal(size=(2, 400, 1)), np.eye(400, 1) * 100

    def evidence(spread, outlier):
        return compare(spread * noise[0] + outlier * tail, spread * noise[1])

    assert evidence(1, 0).is_as_narrow_as(evidence(3, 0)).all()
    calm, noisy = evidence(1, 1), evidence(3, 1)
    assert calm.se < noisy.se
    assert (
        calm.difference_at(0, -3) - calm.difference > noisy.difference_at(0, -3) - noisy.difference
    )
    assert not calm.is_as_narrow_as(noisy).any()


@pytest.mark.parametrize(("n", "widened"), [(50, True), (500, False)])
def test_small_arms_are_not_trusted_to_share_their_tail(n, widened):
    values = np.random.default_rng(0).lognormal(size=n)
    centred = values - values.mean()
    arm = means.ArmSums(*np.array([[n, 0, (centred**2).sum(), (centred**3).sum(), n]]).T)
    least, most = means.with_unshared_tail(means.compare(arm, arm, 0.0)).skew
    alone = (stats.skew(values) - (3 / n) ** 0.5) / n**0.5
    assert (-least[0], most[0]) == pytest.approx([0.36 * alone * widened] * 2)
