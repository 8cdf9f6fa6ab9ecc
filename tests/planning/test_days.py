import numpy as np
import pytest

from benchmarks.planner import CELLS, LIFT
from peekproof.planning.days import DaysForecast
from peekproof.planning.forecast import Forecast
from peekproof.planning.plan import PlanRequest, make_plan
from tests.planning.test_plan import guardrail, mean, plan_of, rate

METHODS = ["anytime", "group_sequential", "mixture", "fixed"]


@pytest.mark.parametrize(
    ("name", "lift", "runs"), [("even", LIFT, 40), ("one-day", 0, 60), ("fixed", 0, 2)]
)
def test_days_agree_with_simulated_shops(name, lift, runs):
    planned, days = CELLS[name].planned()[1].days, CELLS[name].days(lift, runs)
    expected = planned.at_mde if lift else planned.no_effect
    assert days.mean() == pytest.approx(expected, abs=0.4 + 3 * days.std() / runs**0.5)
    assert days.max() == pytest.approx(planned.largest, abs=0.6)


@pytest.mark.parametrize("name", ["quick", "even"])
def test_the_alarm_agrees_with_simulated_shops(name):
    met = CELLS[name].units_before_alarm(100)
    assert np.median(met) == pytest.approx(CELLS[name].planned()[1].units_before_alarm, rel=0.12)


@pytest.mark.parametrize("method", METHODS)
def test_with_totals_days_are_units_over_traffic(method):
    plan = plan_of(method={"type": method}, units_per_day=10_000, source="totals")
    units = (plan.sample_size, *plan.expected_sample_size.model_dump().values())
    assert [10_000 * days for _, days in plan.days] == pytest.approx(units, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_totals_wait_for_the_querys_window_and_the_grace(method):
    fields = {"method": {"type": method}, "units_per_day": 10_000, "source": "totals"}
    at_once = plan_of(**fields)
    later = plan_of(rate(delay="P7D", window="P3D"), grace="P1D", **fields)
    assert dict(later.days) == pytest.approx({name: days + 11 for name, days in at_once.days})
    assert later.fixed_days == pytest.approx(at_once.fixed_days + 11)


@pytest.mark.parametrize(
    ("fields", "least", "most"), [({"source": "totals"}, -0.001, 0.001), ({}, 0.015, 0.04)]
)
def test_only_the_wait_for_a_week_adds_to_the_power(fields, least, most):
    body = {"variants": ["a", "b"], "metrics": [rate()], "units_per_day": 5000}
    plan = make_plan(request := PlanRequest.model_validate(body | fields))
    timed = DaysForecast(request, Forecast(request), plan.sample_size)
    assert least < timed.power - plan.power < most


def test_a_cap_by_quantile_holds_the_first_look():
    """A quarter of the plan takes 10 days, and its windows 7 more. The gain shows long before."""
    metric = mean(baseline=10, sd=30, mde={"absolute": 10}, window="P7D")
    fields = {"sample_size": 40_000, "units_per_day": 1000, "first_day_share": 1}
    plain, capped, sooner = (
        plan_of(metric | {"cap": cap}, **fields).days.at_mde
        for cap in (None, {"quantile": 0.99}, {"quantile": 0.9})
    )
    assert plain < 9 < sooner < 9.5
    assert capped == pytest.approx(17, abs=0.3)


def test_a_small_plan_still_takes_the_week_and_says_so():
    plan = plan_of(units_per_day=20_000)
    assert (plan.days.no_effect, plan.days.largest) == (7, 7)
    assert "span 7 days if they have times" in plan.warnings[-1]
    assert not plan_of(units_per_day=20_000, min_duration="none").warnings


def test_sooner_outcomes_shorten_a_test_and_leave_its_size():
    plans = [
        plan_of(rate(window="P7D"), units_per_day=2000, first_day_share=share)
        for share in (1, 0.5, 1 / 7)
    ]
    assert plans[0].days.at_mde < plans[1].days.at_mde < plans[2].days.at_mde
    assert plans[0].units_before_alarm < plans[1].units_before_alarm < plans[2].units_before_alarm
    assert {plan.sample_size for plan in plans} == {plan_of().sample_size}


def test_a_win_waits_for_a_guardrails_window():
    days = plan_of(rate(), guardrail(1, window="P30D"), units_per_day=5000).days
    assert days.no_effect < 10 < 25 < days.at_mde < 30 < days.largest


def test_only_a_rate_that_should_rise_has_a_figure_for_the_alarm():
    for metric in (mean(), rate(direction="decrease")):
        assert plan_of(metric, units_per_day=100).units_before_alarm is None


@pytest.mark.parametrize("method", METHODS)
def test_any_plan_has_days_in_order(method):
    rng = np.random.default_rng(0)
    for _ in range(15):
        window = str(rng.choice(["none", "PT1S", "PT1H", "P1D", "P7D", "P3650D"]))
        days = plan_of(
            rate(window=window) if rng.random() < 0.5 else mean(window=window),
            method={"type": method},
            sample_size=int(10 ** rng.uniform(0.7, 12)),
            units_per_day=10 ** rng.uniform(-3, 12),
            first_day_share=float(rng.choice([0.001, 0.5, 1])),
            min_duration=str(rng.choice(["auto", "none", "P90D"])),
            sides=int(rng.integers(1, 3)),
        ).days
        assert min(days.no_effect, days.at_mde) > 0
        assert max(days.no_effect, days.at_mde) <= days.largest * (1 + 1e-6) < np.inf
