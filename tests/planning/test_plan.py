import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.looks.feed import Feed
from peekproof.looks.monitor import Monitor
from peekproof.planning.plan import PlanRequest, freeze, make_plan
from peekproof.units.outcomes import Outcomes
from tests.stats.boundary_references import REFERENCES

METHODS = [
    {"type": "anytime"},
    {"type": "group_sequential"},
    {"type": "mixture"},
    {"type": "bayesian", "prior_sd": 0.02},
    {"type": "fixed"},
]


def rate(**more):
    metric = {"key": "buy", "type": "binary", "window": "none"}
    return metric | {"baseline": 0.1, "mde": {"relative": 0.1}} | more


def mean(**more):
    metric = {"key": "spend", "type": "mean", "window": "none"}
    return metric | {"sd": 1.0, "mde": {"absolute": 0.5}} | more


def guardrail(margin, **more):
    return mean(key="speed", role="guardrail", mde=None, margin={"absolute": margin}, **more)


def body(*metrics, **more):
    return {"key": "test", "variants": ["a", "b"], "metrics": list(metrics) or [rate()]} | more


def plan_of(*metrics, **more):
    return make_plan(PlanRequest.model_validate(body(*metrics, **more)))


def test_the_default_costs_a_quarter_more_at_most_and_half_as_much_on_average():
    plan = plan_of()
    assert 0.805 < plan.power < 0.81
    assert plan.sample_size <= 1.25 * plan.fixed_sample_size
    assert plan.expected_sample_size.no_effect <= 0.48 * plan.fixed_sample_size
    assert plan.expected_sample_size.at_mde <= 0.76 * plan.fixed_sample_size
    assert plan.warnings == []


@pytest.mark.parametrize("case", REFERENCES["sample_sizes"])
def test_fixed_sample_sizes_match_statsmodels(case):
    if "sd" in case:
        metric = mean(sd=case["sd"], mde={"absolute": case["difference"]})
    else:
        gain = case["p_treatment"] - case["p_control"]
        direction = "increase" if gain > 0 else "decrease"
        metric = rate(baseline=case["p_control"], mde={"absolute": abs(gain)}, direction=direction)
    weights = [1 - case["treatment_share"], case["treatment_share"]]
    plan = plan_of(metric, weights=weights, **{k: case[k] for k in ("alpha", "power", "sides")})
    assert -0.05 < plan.fixed_sample_size - case["total"] < 2


def test_a_group_sequential_plan_inflates_the_sample_as_rpact_does():
    case = REFERENCES["futility"][0]
    method = {"type": "group_sequential", "looks": 3}
    plan = plan_of(mean(mde={"absolute": 0.001}), method=method, alpha=0.025, sides=1)
    sizes = np.array([plan.sample_size, *plan.expected_sample_size.model_dump().values()])
    known = [case["inflation"], case["expected_n_h0"], case["expected_n_h1"]]
    assert sizes / plan.fixed_sample_size == pytest.approx(known, abs=1e-5)
    for name in ("z", "futility_z", "cumulative_alpha"):
        assert [getattr(b, name) for b in plan.boundaries] == pytest.approx(case[name], abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_size_power_and_effect_solve_for_each_other(method):
    sized = plan_of(method=method)
    size = sized.sample_size
    assert plan_of(method=method, sample_size=size).power == pytest.approx(sized.power)
    assert plan_of(rate(mde=None), method=method, sample_size=size).mde.relative == pytest.approx(
        0.1, rel=0.002
    )
    assert sized.power_curve[10].model_dump() == pytest.approx(
        {"effect": 0.01, "lift": 0.1, "power": sized.power}
    )


def test_without_figures_only_the_boundaries_are_known():
    plan = plan_of(rate(baseline=None, mde=None), sample_size=1001, variants=["a", "b", "c"])
    assert (plan.power, plan.mde, plan.fixed_sample_size) == (None, None, None)
    assert sorted(plan.per_variant.values()) == [333, 334, 334]
    assert plan.boundaries[-1].cumulative_alpha == pytest.approx(0.0485)
    assert plan.boundaries[-1].z > plan_of().boundaries[-1].z


def test_the_weakest_primary_and_the_smallest_treatment_set_the_size():
    weak = mean(key="weak", role="primary", mde={"absolute": 0.05})
    several = plan_of(
        rate(), mean(role="primary"), weak, variants=["a", "b", "c"], weights=[1, 2, 1]
    )
    assert [metric.metric for metric in several.metrics] == ["buy", "weak", "spend"]
    alone = plan_of(alpha=0.05 / 6)
    assert several.per_variant["c"] == pytest.approx(alone.per_variant["b"], rel=1e-3)


def test_a_plan_gives_a_win_its_power_with_guardrails_included():
    plan = plan_of(rate(), guardrail(0.02))
    assert plan.sample_size > 2 * plan_of().sample_size
    assert plan.power == pytest.approx(0.808, abs=1e-3)
    assert plan.power == pytest.approx(plan.metrics[0].power * plan.metrics[1].power)
    assert plan_of(rate(), guardrail(5)).sample_size == plan_of().sample_size


def test_correlation_cuts_the_sample():
    small = {"mde": {"absolute": 0.01}}
    plain = plan_of(mean(**small)).sample_size
    adjusted = plan_of(mean(**small, covariate="before", correlation=0.7))
    paired = plan_of(mean(**small, correlation=0.8), design="paired")
    assert adjusted.sample_size == pytest.approx(plain * 0.51, rel=1e-3)
    assert paired.sample_size == pytest.approx(plain * 0.2 / 2, rel=2e-3)
    assert paired.per_variant == dict.fromkeys("ab", paired.sample_size)
    assert "no `correlation`" in plan_of(design="paired").warnings[0]


def test_revenue_is_planned_with_its_skew_and_a_spread_that_grows_with_it():
    def size(weights, **fields):
        revenue = mean(**{"baseline": 1, "sd": 14, "mde": {"relative": 0.25}} | fields)
        return plan_of(revenue, weights=weights).sample_size

    even, signed = [50, 50], {"cap": [-1000, None]}
    assert size(even) == pytest.approx(size(even, mde={"absolute": 0.25}), rel=1e-3)
    assert 1.28 < size(even) / size(even, **signed) < 1.5
    assert size([10, 90]) > 1.3 * size([10, 90], **signed)


@pytest.mark.parametrize(("gain", "cap"), [(1.1, None), (10, None), (30, [0, None])])
def test_revenue_that_is_to_more_than_double_is_planned_alike_in_either_form(gain, cap):
    absolute, relative = (
        plan_of(mean(baseline=1, sd=14, cap=cap, mde={form: gain}))
        for form in ("absolute", "relative")
    )
    assert absolute.sample_size == pytest.approx(relative.sample_size, rel=1e-3)
    assert any("can be negative" in warning for warning in absolute.warnings) == (cap is None)


@pytest.mark.parametrize(
    "fields", [{"baseline": 0.001}, {"baseline": 0.1, "direction": "decrease"}]
)
def test_a_mean_that_must_be_signed_is_not_planned_as_revenue(fields):
    near, zero = (
        plan_of(mean(sd=1, mde={"absolute": 0.2}, **own)) for own in (fields, {"baseline": 0})
    )
    assert near.sample_size == zero.sample_size


def test_more_units_never_find_less_of_revenue():
    plans = [plan_of(mean(baseline=1, sd=14), sample_size=n) for n in (500, 3000, 10_000, 50_000)]
    least = [plan.mde.absolute if plan.mde else float("inf") for plan in plans]
    assert least == sorted(least, reverse=True)


def test_a_ratio_is_planned_as_a_mean():
    ratio = mean(type="ratio", numerator="revenue", denominator="orders")
    assert plan_of(ratio).sample_size == plan_of(mean()).sample_size


def test_an_underpowered_plan_says_what_it_needs():
    plan = plan_of(sample_size=10_000)
    assert plan.power < 0.4
    needed = int(re.search(r"about ([\d,]+) units", plan.warnings[0])[1].replace(",", ""))
    assert needed == pytest.approx(plan_of().sample_size, abs=1)
    assert "underpowered" in plan.warnings[0]


def test_an_underpowered_guardrail_is_named():
    plan = plan_of(rate(mde=None), guardrail(0.01), sample_size=10_000)
    assert plan.power is None
    assert plan.warnings[0].startswith("The guardrail 'speed' is underpowered")


def test_a_third_of_wins_are_false_when_a_tenth_of_ideas_work():
    plan = plan_of(method={"type": "fixed"}, real_share=0.1)
    assert plan.false_win_chance == pytest.approx(0.045 / 0.125, abs=1e-3)


def test_methods_stand_side_by_side_with_their_days():
    plan = plan_of(
        rate(window="P2D"), compare_methods=True, units_per_day=2000, min_duration="P10D"
    )
    assert [cost.method for cost in plan.methods] == [
        "anytime",
        "group_sequential",
        "mixture",
        "fixed",
    ]
    for cost in plan.methods:
        assert cost.sample_size == plan_of(method={"type": cost.method}).sample_size
        assert 10 < cost.days.no_effect <= cost.days.largest
    # The last window, the wait for a look, and its grace.
    assert plan.fixed_days == pytest.approx(plan.fixed_sample_size / 2000 + 2 + 7 / 24, abs=0.01)
    assert plan.methods[-1].days.largest == pytest.approx(plan.fixed_days, abs=0.01)


def test_freezing_fills_in_the_sample_size():
    registration, plan, rule = freeze(Registration.model_validate(body()))
    assert plan == plan_of()
    assert registration.sample_size == rule.sample_size == plan.sample_size


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ([rate(baseline=None, mde=None)], "'buy' needs `baseline` and `mde`"),
        ([mean(mde={"relative": 0.1})], "'spend' needs `baseline`"),
        ([rate(), guardrail(1, sd=None)], "'speed' needs `sd`"),
        ([mean(baseline=0.0, mde={"relative": 0.1})], "relative to a `baseline` of 0"),
        ([rate(mde={"relative": 10})], "outside 0 to 1"),
        ([rate(mde={"absolute": 0.2}, direction="decrease")], "outside 0 to 1"),
        ([rate(mde={"relative": 1e-9})], "more than 1,000,000,000,000 units"),
        ([rate(baseline=5e-324)], "too near 0"),
    ],
)
def test_a_plan_that_cannot_be_made_names_the_cause(metrics, cause):
    with pytest.raises(InvalidInputError, match=cause):
        plan_of(*metrics)


magnitudes = st.integers(-49, 49).map(lambda power: 10.0**power) | st.floats(0.001, 0.999)
effects = st.dictionaries(
    st.sampled_from(["absolute", "relative"]), magnitudes, min_size=1, max_size=1
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    metric=st.builds(rate, baseline=st.floats(1e-40, 1 - 1e-15), mde=effects)
    | st.builds(mean, baseline=magnitudes, sd=magnitudes, mde=effects),
    method=st.sampled_from(METHODS),
    sample_size=st.none() | st.integers(4, 10**12),
    alpha=st.floats(1e-6, 0.3),
    power=st.floats(0.5, 0.999),
    sides=st.integers(1, 2),
    design=st.sampled_from(["independent", "paired"]),
)
def test_any_plan_is_refused_or_finite_and_powered(metric, **more):
    try:
        request = PlanRequest.model_validate(body(metric, **more))
    except ValidationError:
        return
    try:
        plan = make_plan(request)
    except InvalidInputError:
        return
    json.dumps(plan.model_dump(), allow_nan=False)
    assert more["sample_size"] or plan.power > more["power"] - 1e-4
    assert 0 < plan.expected_sample_size.at_mde <= plan.sample_size


@pytest.mark.parametrize("method", [METHODS[0], METHODS[1], METHODS[2]])
def test_the_monitor_ends_as_the_plan_foresees(method):
    metric, runs = rate(baseline=0.3, mde={"relative": 0.4}), 1000
    registration, plan, rule = freeze(Registration.model_validate(body(metric, method=method)))
    rng, size = np.random.default_rng(6), plan.sample_size
    steps, wins, units = np.arange(size), 0, 0
    for _ in range(runs):
        variant = rng.integers(2, size=size)
        values = (rng.random(size) < 0.3 + 0.12 * variant)[:, None] * 1.0
        rows = Outcomes(steps, variant, values, np.zeros((size, 0), np.int64))
        ledger = Monitor(registration, rule, history=False).observe(Feed([rows], steps >= 0, steps))
        first = next((entry for entry in ledger if entry.kind == "decision"), ledger[-1])
        wins, units = wins + (first.verdict == "better"), units + first.units
    assert wins / runs == pytest.approx(plan.power, abs=0.04)
    assert units / runs == pytest.approx(plan.expected_sample_size.at_mde, rel=0.05)


def test_a_paired_score_on_another_scale_is_planned_to_outweigh_a_failure():
    def size(**fields):
        score = mean(sd=10, correlation=0.9, mde={"absolute": 1}, **fields)
        return plan_of(score, design="paired").sample_size

    assert size(baseline=80) == pytest.approx(size(baseline=80, cap=[0, 100]), rel=0.02)
    assert size(baseline=80) > 1.5 * size(baseline=80, direction="decrease")
    unscaled = mean(baseline=None, sd=10, correlation=0.7, mde={"absolute": 1})
    assert "its `baseline`" in plan_of(unscaled, design="paired").warnings[0]
