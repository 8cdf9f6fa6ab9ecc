import numpy as np
import pytest
from scipy.stats import ttest_1samp

import peekproof
from peekproof.stats import means
from peekproof.stats.bounded import BoundedPairs
from peekproof.stats.moments import Moments, accumulate
from peekproof.stats.studentized import Studentized
from tests.live import REVENUE, plan

OLD, NEW = np.random.default_rng(0).beta([[4], [5]], 3, (2, 80))


def evidence(doubtful=False):
    sums = accumulate(np.zeros(10), np.column_stack([OLD, NEW - OLD]), 3)
    sample = Moments(np.zeros(2), sums[:, -1:])
    unbounded = Studentized(means.paired(sample), 5)
    return BoundedPairs(sample, (0, 0.2 if doubtful else 1), np.ones(1, bool), unbounded, doubtful)


def self_normalised(gaps):
    t = ttest_1samp(gaps, 0).statistic
    return t * np.sqrt(len(gaps) / (len(gaps) - 1 + t * t))


@pytest.mark.parametrize(("size", "worst"), [(0, (1, 0)), (-0.1, (1, 0)), (0.4, (0, 1))])
def test_z_is_that_of_the_pairs_and_the_worst_one(size, worst):
    old, new = np.append(OLD, worst[0]), np.append(NEW, worst[1])
    assert evidence().z(size)[0] == pytest.approx(self_normalised(new - old - size))
    assert evidence().z_lift(size)[0] == pytest.approx(self_normalised(new - old * (1 + size)))


@pytest.mark.parametrize("doubtful", [False, True])
@pytest.mark.parametrize("z", [-3, 2])
def test_the_bounds_invert_the_test(z, doubtful):
    pairs = evidence(doubtful)
    assert pairs.z(pairs.difference_at(-1, z))[0] == pytest.approx(z)
    assert pairs.z_lift(pairs.lift_at(-1, z))[0] == pytest.approx(z)


@pytest.mark.parametrize(
    ("scale", "cap", "gain", "verdict"),
    [
        (1, None, 0.02, "inconclusive"),
        (100, [0, 100], 0.02, "inconclusive"),
        (100, None, 0.02, "inconclusive"),
        (1e6, None, 0.02, "inconclusive"),
        (100, None, 0.1, "better"),
    ],
)
def test_small_gains_do_not_outweigh_a_failure_that_may_yet_come(scale, cap, gain, verdict):
    test = peekproof.Experiment(plan(REVENUE | {"cap": cap}, design="paired", sample_size=80))
    gains = np.random.default_rng(1).uniform(0, gain, len(OLD))
    test.send(
        [
            {"unit": unit, "variant": variant, "values": {"revenue": float(score * scale)}}
            for unit, old in enumerate(OLD * 0.9)
            for variant, score in (("control", old), ("green", old + gains[unit]))
        ]
    )
    assert test.status.verdict == verdict


@pytest.mark.parametrize(
    ("first", "shift", "gain", "verdict"),
    [
        (-0.01, 0, 0.02, "inconclusive"),
        (-1, 0, 0.02, "inconclusive"),
        (-0.01, 0, 0.1, "better"),
        (0, -1, 0.02, "better"),
    ],
)
def test_a_stray_negative_score_keeps_the_guard(first, shift, gain, verdict):
    test = peekproof.Experiment(plan(REVENUE, design="paired", sample_size=80))
    gains = np.random.default_rng(1).uniform(0, gain, len(OLD))
    test.send(
        [
            {"unit": unit, "variant": variant, "values": {"revenue": float(score)}}
            for unit, old in enumerate(np.append(first, OLD[1:]) + shift)
            for variant, score in (("control", old), ("green", old + gains[unit]))
        ]
    )
    assert test.status.verdict == verdict
