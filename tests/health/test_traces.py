"""Results that mislead though every event is right, and their sound likenesses."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

import peekproof
from benchmarks.aliases import CELLS
from peekproof.web.advice import next_step

START, UNITS = datetime(2026, 3, 2, tzinfo=UTC), 3000
BOUGHT = {"key": "paid", "type": "binary", "window": "P1D"}
FUNNEL = {"key": "checkout", "type": "funnel", "steps": ["cart", "paid"], "window": "P1D"}
P95 = {"key": "ms", "type": "quantile", "quantile": 0.95, "window": "P1D", "direction": "decrease"}
GUARDRAIL = {"role": "guardrail", "margin": {"relative": 0.1}}


def run(acts, *metrics, days=13):
    """`acts` gives a unit's values in order, from a source of chance and whether it is treated."""
    plan = {"variants": ["old", "new"], "sample_size": UNITS, "metrics": list(metrics)}
    now, random, events = START, Random(0), []
    test = peekproof.Experiment(plan, clock=lambda: now)
    for unit in range(UNITS):
        time = START + timedelta(minutes=5 * unit)
        events.append({"unit": unit, "variant": plan["variants"][unit % 2], "time": time})
        for at, values in enumerate(acts(random, unit % 2), 1):
            then = time + timedelta(minutes=at)
            events.append({"unit": unit, "id": at, "values": values, "time": then})
    now += timedelta(days=days)
    test.send(event for event in events if event["time"] < now)
    test.settle()
    return test.status


def warned(status):
    return {check.check: check.undermines for check in status.health if check.state != "pass"}


def shop(buying, skipping):
    def acts(random, new):
        steps = ["cart", "paid"][random.random() < skipping[new] :]
        return [{step: 1} for step in steps] * (random.random() < buying[new])

    return acts


@pytest.mark.parametrize(
    ("buying", "skipping", "verdict"),
    [((0.2, 0.25), (0, 0.6), "worse"), ((0.2, 0.2), (0.5, 0), "better")],
)
def test_a_funnel_that_one_variant_lets_people_skip_gives_no_advice(buying, skipping, verdict):
    status = run(shop(buying, skipping), FUNNEL)
    assert (status.verdict, warned(status)) == (verdict, {"skipped_steps": ["new"]})
    assert status.summary.startswith("Do not act on the result for new yet. More units of")
    assert "Keep old" not in status.summary
    assert next_step(status).startswith("Decide nothing yet")


@pytest.mark.parametrize(
    ("buying", "skipping", "verdict"),
    [
        ((0.2, 0.35), (0.5, 0.5), "better"),
        ((0.35, 0.2), (0.5, 0.5), "worse"),
        ((0.2, 0.5), (0, 0.3), "better"),
        ((0.4, 0.2), (0, 0.15), "worse"),
    ],
)
def test_skipping_that_cannot_explain_the_verdict_is_not_told(buying, skipping, verdict):
    status = run(shop(buying, skipping), FUNNEL)
    assert status.verdict == verdict
    assert "skipped_steps" not in warned(status)


def test_skipping_is_told_beside_the_alarm_before_any_window_has_ended():
    status = run(shop((0.2, 0.25), (0, 0.8)), FUNNEL | {"window": "P7D"}, days=4)
    assert (status.results[0].difference, warned(status)) == (None, {"skipped_steps": ["new"]})
    assert status.summary.startswith("Alarm")
    assert "That may be all that set off the alarm." in status.summary


def loads(counts, speed=1.0, patience=float("inf")):
    def acts(random, new):
        times = [random.lognormvariate(6, 0.6) * speed**new for _ in range(random.choice(counts))]
        return [{"ms": ms} for ms in times if not new or ms < patience]

    return acts


def test_a_quantile_that_abandoned_loads_lower_gives_no_advice():
    status = run(loads([1], speed=1.2, patience=950), P95)
    assert (status.verdict, warned(status)) == ("better", {"censored_values": ["new"]})
    assert next_step(status).startswith("Decide nothing yet")


def test_a_treatment_that_needs_fewer_loads_is_advised():
    def acts(random, new):
        return loads([5 - new], speed=0.7)(random, new)

    assert next_step(run(acts, P95)).startswith("Ship new")


@pytest.mark.parametrize("count", [1, 2])
def test_a_zero_is_a_value_of_a_quantile(count):
    def acts(random, new):
        shifts = [random.random() > 0.3 + 0.3 * new for _ in range(count)]
        return [{"ms": random.lognormvariate(0, 0.8) * shift} for shift in shifts]

    assert next_step(run(acts, P95 | {"quantile": 0.75})).startswith("Ship new")


def test_a_rating_at_its_top_is_no_timeout():
    def acts(random, new):
        stars = 5 if random.random() < 0.75 - 0.1 * new else random.randint(1, 4)
        return [{"ms": stars, "paid": random.random() < 0.2 + 0.1 * new}]

    rating = P95 | GUARDRAIL | {"quantile": 0.5, "direction": "increase"}
    assert next_step(run(acts, BOUGHT, rating)).startswith("Ship new")


def test_quicker_loads_are_advised():
    assert next_step(run(loads([0, 1, 6], speed=0.7), P95)).startswith("Ship new")


def test_a_median_that_the_missing_loads_could_not_undo_is_advised():
    status = run(loads([1], speed=0.5, patience=550), P95 | {"quantile": 0.5})
    assert next_step(status).startswith("Ship new")


@pytest.mark.parametrize("jitter", [0, 20])
@pytest.mark.parametrize(("share", "doubted"), [(0.2, True), (0.08, False)])
def test_a_guardrail_that_is_tied_at_a_timeout_goes_by_how_many_reach_it(share, doubted, jitter):
    def acts(random, new):
        timed_out = random.random() < (0.08, share)[new]
        ms = 5000 + jitter * random.random() if timed_out else random.lognormvariate(6, 0.6)
        return [{"ms": min(ms, 5000 + jitter), "paid": random.random() < 0.2 + 0.1 * new}]

    status = run(acts, BOUGHT, P95 | GUARDRAIL)
    assert status.verdict == "better"
    assert warned(status) == ({"censored_values": ["new"]} if doubted else {})
    assert ("Every guardrail is safe" in status.summary) != doubted


def test_a_quantile_with_hardly_any_values_is_not_blamed_on_bots_alone():
    status = run(
        lambda random, new: [{"ms": random.random()}] * (random.random() < 1.005 - new), P95
    )
    details = {check.check: check.detail for check in status.health}
    assert "check that theirs are being sent" in details["outliers"]
    assert "`cap`" not in details["outliers"]


def test_a_guardrail_with_no_direction_is_named_when_registered_and_when_it_rises():
    def acts(random, new):
        return [{name: random.random() < 0.2 + 0.1 * new for name in ("paid", "crash", "oom")}]

    crash = BOUGHT | GUARDRAIL | {"key": "crash"}
    status = run(acts, BOUGHT, crash)
    assert (status.verdict, warned(status)) == ("better", {"direction": ["new"]})
    assert next_step(status).startswith("Decide nothing yet")
    unknown = run(acts, BOUGHT, crash | {"key": "oom"})
    assert "is safe. That counts a rise as good in oom (+" in unknown.summary
    for metric, named in ((crash, True), (crash | {"direction": "increase"}, False)):
        plan = peekproof.plan(
            {"variants": ["a", "b"], "sample_size": UNITS, "metrics": [BOUGHT, metric]}
        )
        assert any("'crash' has no `direction`" in each for each in plan.warnings) == named


@pytest.mark.parametrize(
    ("key", "direction", "doubted"),
    [
        *((key, "increase", True) for key in ("crashed", "api-errors", "p95_latency_ms", "Churn")),
        *(
            (key, "increase", False)
            for key in ("crash_free", "no_error", "errors_caught", "terror")
        ),
        ("error_rate", "decrease", False),
    ],
)
def test_a_harm_whose_rise_counts_as_a_gain_is_named_from_the_start(key, direction, doubted):
    metric = BOUGHT | {"key": key, "direction": direction}
    test = peekproof.Experiment({"variants": ["a", "b"], "sample_size": UNITS, "metrics": [metric]})
    assert ("direction" in warned(test.status)) == doubted


@pytest.mark.parametrize(
    ("cell", "advised"), [("most buy unseen, and never had", False), ("true gain", True)]
)
def test_a_win_that_uneven_links_may_have_made_is_not_advised(cell, advised):
    told = next(told for told, _ in map(CELLS[cell].run, range(20)) if "better" in told)
    assert "aliases" in told
    assert ("advised" in told) == advised
