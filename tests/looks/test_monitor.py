import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy import stats

from peekproof.errors import ConflictError
from peekproof.looks.monitor import Monitor
from peekproof.looks.results import Checkpoint
from peekproof.units.outcomes import ArmTotals
from tests.looks.feeding import (
    MEAN,
    RATE,
    RATIO,
    around,
    entries,
    feed,
    feed_arms,
    monitor_of,
    plan,
    tick,
)

pytestmark = pytest.mark.filterwarnings("error")

MIXTURE = json.loads((Path(__file__).parent / "mixture_reference.json").read_text())


def result_of(metric, *arms, size=10_000, **fields):
    monitor = monitor_of(size, metric, **fields)
    feed_arms(monitor, *arms)
    return monitor.results()[0]


def post(monitor, totals):
    monitor.replace_totals(totals)
    return tick(monitor, len(totals))


def totals(control, treatment):
    return {"m0": {"a": ArmTotals(**control), "b": ArmTotals(**treatment)}}


def test_three_units_an_arm_give_no_verdict():
    result = result_of(RATE, [0, 0, 0], [1, 1, 1], size=100)
    assert (result.verdict, result.p_value, result.difference.lower) == ("continue", None, None)
    assert "5 analysed units" in result.waiting_for


@pytest.mark.parametrize("metric", [RATE, MEAN])
@pytest.mark.parametrize("treated", [0, 1])
def test_one_unit_or_none_gives_counts_and_the_reason(metric, treated):
    monitor = monitor_of(100, metric)
    feed(monitor, [0] * 20 + [1] * treated, [0, 1] * 10 + [1] * treated)
    result = monitor.results()[0]
    assert (result.control.n, result.treatment.n, result.control.mean) == (20, treated, 0.5)
    assert result.difference is None
    assert "units in each variant" in result.waiting_for


def test_a_control_of_zero_has_a_difference_but_no_lift():
    result = result_of(RATE, [0] * 200, [0] * 194 + [1] * 6)
    assert result.difference.lower < result.difference.estimate == 0.03 < result.difference.upper
    assert result.lift is None


def test_equal_constants_do_not_differ():
    result = result_of(MEAN, [9.99] * 12, [9.99] * 30)
    assert (result.verdict, result.difference.estimate, result.p_value) == ("continue", 0, None)
    assert "vary" in result.waiting_for


def test_a_lift_is_relative_to_the_absolute_control_mean():
    result = result_of(MEAN, around(-8, 200), around(-6, 200))
    assert (result.verdict, result.difference.estimate, result.lift.estimate) == ("better", 2, 0.25)
    assert 0 < result.lift.lower < 0.25 < result.lift.upper


def test_a_control_mean_that_could_be_zero_has_no_lift():
    assert result_of(MEAN, around(0.01, 200), around(1, 200)).lift is None


@pytest.mark.parametrize(("direction", "verdict"), [("decrease", "better"), ("increase", "worse")])
def test_direction_says_which_way_is_good(direction, verdict):
    result = result_of(MEAN | {"direction": direction}, around(200, 50), around(180, 50))
    assert (result.verdict, result.difference.estimate) == (verdict, -20)


def test_a_one_sided_test_has_one_bound_and_never_says_worse():
    result = result_of(MEAN, around(5, 200), around(1, 200), sides=1)
    assert (result.verdict, result.difference.upper) == ("continue", None)
    assert result.difference.lower < -4


def test_large_values_keep_their_variance():
    values = [1e9 + 1, 1e9 + 2, 1e9 + 3]
    assert result_of(MEAN, values, values).control.variance == 1


def test_a_ratio_is_of_sums():
    assert result_of(RATIO, [[10, 1], [90, 3]], [[1, 1], [3, 1]]).control.mean == 25


def test_no_events_in_either_arm_can_show_a_guardrail_safe():
    crashes = RATE | {"role": "guardrail", "direction": "decrease", "margin": {"absolute": 0.01}}
    monitor = monitor_of(4000, RATE, crashes)
    feed(monitor, [0, 1] * 2000, [0] * 4000, [0] * 4000)
    assert [result.verdict for result in monitor.results()] == ["inconclusive", "safe"]


@pytest.mark.parametrize("margin", [{"absolute": 0.5}, {"relative": 0.05}])
@pytest.mark.parametrize(("mean", "verdict"), [(9.9, "safe"), (9.5, "continue"), (9, "worse")])
def test_a_guardrail_is_judged_against_its_margin(margin, mean, verdict):
    monitor = monitor_of(4000, MEAN, MEAN | {"role": "guardrail", "margin": margin})
    values = np.column_stack([around(10, 1500), around(mean, 1500)]).ravel()
    feed(monitor, [0, 1] * 1500, values, values)
    assert monitor.results()[1].verdict == verdict


def test_futile_can_still_turn_into_a_final_verdict():
    monitor = monitor_of(2000, MEAN | {"mde": {"absolute": 0.5}})
    records = feed_arms(monitor, around(0, 200), around(0, 200))
    result = monitor.results()[0]
    assert (result.verdict, result.decision.verdict) == ("futile", "futile")
    assert result.decision.adjusted_estimate > result.decision.difference.estimate
    records += feed_arms(monitor, around(0, 600), around(2, 600))
    assert [entry.verdict for entry in entries(records, "decision")] == ["futile", "better"]
    assert monitor.results()[0].difference.lower > 0


@pytest.mark.parametrize(("mean", "exceeds"), [(13, True), (11, None), (10.3, False)])
def test_exceeds_mde(mean, exceeds):
    metric = MEAN | {"mde": {"relative": 0.1}}
    assert result_of(metric, around(10, 500), around(mean, 500)).exceeds_mde is exceeds


def test_a_decision_stands_and_drift_is_named():
    monitor = monitor_of(2000, MEAN)
    feed_arms(monitor, around(0, 300), around(0.5, 300))
    decision = monitor.results()[0].decision
    assert 0 < decision.adjusted_estimate < decision.difference.estimate
    assert not monitor.doubts()[0].drifted
    feed_arms(monitor, around(0, 2000), around(-1, 2000))
    result = monitor.results()[0]
    assert (result.verdict, result.decision) == ("better", decision)
    assert monitor.doubts()[0].contradicted
    assert result.difference.lower < result.difference.estimate < result.difference.upper < 0


def test_a_decision_at_the_first_look_is_not_shrunk():
    monitor = monitor_of(1000, MEAN)
    feed_arms(monitor, around(0, 200), around(0.4, 200), permitted=False)
    tick(monitor)
    assert monitor.results()[0].decision.adjusted_estimate == pytest.approx(0.4, rel=0.01)


def test_past_the_plan_it_is_inconclusive_and_alpha_holds():
    monitor = monitor_of(1000, MEAN)
    records = feed_arms(monitor, around(0, 600), around(0.08, 600))
    state, result = monitor.dump(), monitor.results()[0]
    assert (result.verdict, monitor.finished, monitor.progress) == ("inconclusive", True, 1.2)
    assert result.units_to_settle == pytest.approx(4 * (2.8016 / 0.08) ** 2, rel=0.01)
    assert [entry.units for entry in entries(records, "look")] == [1000]
    assert 0.045 < monitor.alpha_spent <= 0.05
    assert monitor.dump() == state


def test_nothing_is_claimed_until_a_look_is_permitted():
    monitor = monitor_of(100, MEAN)
    records = feed_arms(monitor, around(0, 100), around(3, 100), permitted=False)
    result = monitor.results()[0]
    assert (result.verdict, result.difference.lower, monitor.alpha_spent) == ("continue", None, 0)
    assert not entries(records, "look")
    (look,) = entries(tick(monitor), "look")
    assert (look.fraction, monitor.results()[0].verdict) == (2, "better")
    assert look.boundary < 2


def test_the_final_look_waits_for_both_arms():
    monitor = monitor_of(100, MEAN)
    feed(monitor, [0] * 200 + [1] * 20, around(0, 220))
    assert not monitor.finished
    feed(monitor, [1] * 6, around(0, 6))
    assert monitor.finished


def test_scheduled_looks_fall_at_their_unit_with_gsdesigns_boundaries():
    monitor = monitor_of(1000, MEAN, method={"type": "group_sequential"})
    records = feed_arms(monitor, around(0, 110), around(0.01, 110))
    before = monitor.results()[0].difference
    records += feed_arms(monitor, around(0, 20), around(0.02, 20))
    after = monitor.results()[0].difference
    assert (after.lower, after.upper, monitor.next_look) == (before.lower, before.upper, 400)
    looks = entries(records + feed_arms(monitor, around(0, 500), around(0, 500)), "look")
    assert [look.units for look in looks] == [200, 400, 600, 800, 1000]
    expected = [4.8769, 3.3570, 2.6803, 2.2898, 2.0310]
    assert [look.boundary for look in looks] == pytest.approx(expected, abs=1e-3)
    assert (looks[-1].alpha_spent, monitor.next_look) == (pytest.approx(0.05), None)


def test_a_fixed_test_is_blind_until_every_comparison_is_due():
    monitor = monitor_of(300, MEAN, variants=["a", "b", "c"], method={"type": "fixed"})
    control, treatment = around(7, 200), around(7.25, 200)
    records = feed_arms(monitor, control, treatment)
    assert monitor.blind
    assert all(isinstance(record, Checkpoint) for record in records)
    assert all(p.difference is None and p.z is None for r in records for p in r.results)
    assert all(r.control.mean is None and r.difference is None for r in monitor.results())
    feed(monitor, [2] * 100, around(7, 100))
    assert not monitor.blind
    welch = stats.ttest_ind(treatment, control, equal_var=False)
    assert monitor.results()[0].p_value == pytest.approx(2 * welch.pvalue, rel=0.01)


def test_a_bayesian_test_decides_when_the_bayes_factor_reaches_one_over_alpha():
    monitor = monitor_of(5000, MEAN, method={"type": "bayesian", "prior_sd": 0.3})
    for _ in range(60):
        feed_arms(monitor, around(0, 10), around(0.25, 10))
        result = monitor.results()[0]
        assert (result.posterior.bayes_factor >= 20) <= (result.verdict == "better")
    assert 1 / result.decision.p_value == pytest.approx(20, rel=0.1)
    assert result.posterior.chance_to_beat_control > 0.999


def test_segments_are_reported_apart_and_leave_no_ledger_entry():
    monitor = monitor_of(3000, MEAN, segments={"os": ["ios", "android"]})
    variant, level = np.resize([0, 1], 1200), np.resize([0, 0, 1, 1, -1, -1], 1200)
    values = np.random.default_rng(1).normal(size=1200) + variant * np.choose(
        level, [1, -1, 0], mode="wrap"
    )
    records = feed(monitor, variant, values, segments=level[:, None])
    found = [(r.segment.level, r.verdict, r.control.n) for r in monitor.segment_results()]
    assert found == [("ios", "better", 200), ("android", "worse", 200)]
    assert (monitor.results()[0].verdict, entries(records, "decision")) == ("continue", [])


def test_pairs_decide_what_independent_arms_cannot():
    old = np.random.default_rng(2).random(1000) < 0.5
    new = old | (np.arange(1000) % 25 == 0)
    monitor = monitor_of(2000, RATE, design="paired")
    feed(monitor, [0] * 1000, np.column_stack([old, new]))
    result = monitor.results()[0]
    assert (result.verdict, monitor.analysed) == ("better", 1000)
    assert (result.control.mean, result.treatment.mean) == (old.mean(), new.mean())
    assert result_of(RATE, old, new, size=4000).verdict == "continue"


def test_checkpoints_stay_few_however_long_it_runs():
    monitor, checkpoints = monitor_of(1000, RATE, source="totals"), 0
    for n in np.unique(np.geomspace(1, 10**12, 700).astype(int)).tolist():
        arm = {"n": n, "mean": 0.5}
        records = post(monitor, totals(arm, arm))
        checkpoints += sum(isinstance(record, Checkpoint) for record in records)
    assert 100 < checkpoints < 350


def test_totals_that_add_no_units_take_no_look():
    monitor, arm = monitor_of(1000, RATE, source="totals"), {"n": 200, "mean": 0.1}
    post(monitor, totals(arm, arm))
    assert post(monitor, totals(arm, arm | {"mean": 0.9})) == []
    assert monitor.results()[0].verdict == "continue"


def test_totals_with_skewness_give_the_result_of_their_events():
    arms = np.random.default_rng(3).lognormal(size=900), np.random.default_rng(4).lognormal(size=90)
    monitor = monitor_of(5000, MEAN, source="totals")
    figures = (
        {"n": len(a), "mean": a.mean(), "variance": a.var(ddof=1), "skewness": stats.skew(a)}
        for a in arms
    )
    post(monitor, totals(*figures))
    expected = result_of(MEAN, *arms, size=5000).difference.model_dump()
    assert monitor.results()[0].difference.model_dump() == pytest.approx(expected)


@pytest.mark.parametrize("case", MIXTURE["cases"])
def test_the_mixture_is_close_to_gbstats(case):
    """The boundary is the same. Our statistic differs from Welch's z in small or uneven samples."""
    arms = [case["control"], case["treatment"]]
    monitor = monitor_of(
        case["tuning"],
        RATE if case["statistic"] == "proportion" else MEAN,
        alpha=case["alpha"],
        weights=[arm["n"] for arm in arms],
        method={"type": "mixture"},
        source="totals",
    )
    figures = (
        {"n": n, "mean": total / n, "variance": (squares - total**2 / n) / (n - 1), "skewness": 0}
        for n, total, squares in (arm.values() for arm in arms)
    )
    post(monitor, totals(*figures))
    found, (lower, upper) = monitor.results()[0].difference, case["ci"]
    assert found.estimate == pytest.approx(case["estimate"], abs=1e-12)
    tolerance = 0.03 if case["statistic"] == "proportion" else 0.006
    assert [found.lower, found.upper] == pytest.approx(case["ci"], abs=tolerance * (upper - lower))


def test_a_newer_state_is_refused():
    with pytest.raises(ConflictError, match="newer release"):
        Monitor(*plan(100, MEAN), msgspec.msgpack.encode({"version": 99, "metrics": "unknown"}))


def test_the_interval_does_not_jump_when_the_estimate_leaves_the_decisions():
    monitor, ends = monitor_of(200, MEAN), []
    feed_arms(monitor, around(0, 100), around(0.6, 100))
    decided = monitor.results()[0].decision.difference
    for _ in range(150):
        feed_arms(monitor, around(0, 2), around(2, 2))
        shown = monitor.results()[0].difference
        assert shown.lower <= shown.estimate <= shown.upper
        ends.append((shown.lower, shown.upper))
    assert shown.estimate > decided.upper
    assert abs(np.diff(ends, axis=0)).max() < 0.05
