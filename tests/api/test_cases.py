"""Small inputs that have broken other tools, sent through the API."""

import pytest

from tests.live import (
    BASKET,
    PURCHASE,
    REVENUE,
    Live,
    around,
    at,
    counts,
    health,
    rate,
    serving,
    units,
)

DAILY = {"window": "P1D"}


def test_three_units_an_arm_give_no_verdict(api):
    live = Live(api)
    live.send(units(control=[0] * 3, green=[1] * 3))
    assert (live.status["verdict"], live.result["decision"]) == ("continue", None)


@pytest.mark.parametrize("green", [[], [1]])
def test_one_unit_or_none_gives_counts_and_the_reason(api, green):
    live = Live(api)
    live.send(units(control=[0, 1, 0], green=green))
    status, result = live.status, live.result
    assert status["units"] == {"control": 3, "green": len(green)}
    assert (result["difference"], result["lift"], result["p_value"]) == (None, None, None)
    assert "at least 5 analysed units" in result["waiting_for"]
    assert result["waiting_for"] in status["summary"]


def test_a_control_of_zero_has_an_interval_but_no_lift(api):
    live = Live(api)
    live.send(units(control=[0] * 200, green=rate(0.03, 200)))
    difference = live.result["difference"]
    assert difference["lower"] < difference["estimate"] == pytest.approx(0.03)
    assert difference["upper"] > 0.03
    assert live.result["lift"] is None


def test_equal_constants_do_not_differ(api):
    live = Live(api, REVENUE)
    live.send(units("revenue", control=[9.99] * 12, green=[9.99] * 30))
    assert live.result["difference"]["estimate"] == 0
    assert live.status["verdict"] == "continue"


def test_a_negative_control_keeps_the_sign_of_the_lift(api):
    live = Live(api, REVENUE)
    live.send(units("revenue", control=around(-8, 100), green=around(-6, 100)))
    assert live.result["difference"]["estimate"] == pytest.approx(2)
    assert live.result["lift"]["estimate"] == pytest.approx(0.25)


def test_a_fall_is_better_when_the_direction_is_decrease(api):
    live = Live(api, REVENUE | {"key": "latency", "direction": "decrease"})
    live.send(units("latency", control=around(200, 100), green=around(180, 100)))
    assert (live.status["verdict"], live.status["winner"]) == ("better", "green")


def test_large_values_keep_their_variance(api):
    live = Live(api, REVENUE)
    live.send(units("revenue", control=[1e9 + 1, 1e9 + 2, 1e9 + 3]))
    arm = {"n": 3, "mean": 1e9 + 2}
    assert live.result["control"] == arm | {"variance": 1, "observed": arm}


@pytest.mark.parametrize("number", ["NaN", "1e999", "1e200", "-Infinity"])
def test_an_impossible_number_harms_only_its_own_event(api, number):
    live = Live(api, REVENUE)
    event = '{{"unit": {}, "variant": "control", "values": {{"revenue": {}}}}}'.format
    receipt = live.send(f"[{event(1, 2)}, {event(2, number)}, {event(3, 4)}]", 422)
    assert counts(receipt) == {"accepted": 2, "rejected": 1}
    assert [error["index"] for error in receipt["errors"]] == [1]
    arm = {"n": 2, "mean": 3}
    assert live.result["control"] == arm | {"variance": 2, "observed": arm}


def test_units_are_told_apart_as_text(api):
    live = Live(api)
    ids = [42, "42", "042", 9007199254740992, 9007199254740993]
    receipt = live.send([{"unit": unit, "variant": "green"} for unit in ids])
    assert counts(receipt) == {"accepted": 4, "duplicates": 1}
    assert live.status["units"]["green"] == 4


@pytest.mark.parametrize(
    ("weights", "sizes", "alarm"),
    [([90, 10], [9020, 980], False), ([1, 1], [3, 0], False), ([1, 1, 1], [300, 300, 0], True)],
)
def test_the_split_is_judged_by_the_weights(api, weights, sizes, alarm):
    arms = {f"v{position}": rate(0.5, size) for position, size in enumerate(sizes)}
    live = Live(api, variants=list(arms), weights=weights)
    live.send(units(**arms))
    assert health(live.status) == ({"sample_ratio": "fail"} if alarm else {})


@pytest.mark.parametrize(
    ("looks", "boundaries"),
    [([0.05, 1], [9.955]), ([0.01, 1], [22.38]), ([0.99, 1], [1.9725, 2.0454])],
)
def test_extreme_looks_have_finite_boundaries(api, looks, boundaries):
    live = Live(api, alpha=0.025, sides=1, method={"type": "group_sequential", "looks": looks})
    planned = [bound["z"] for bound in live.registered["plan"]["boundaries"]]
    assert planned[: len(boundaries)] == pytest.approx(boundaries, rel=2e-4)


def test_reading_spends_nothing_and_running_on_never_passes_alpha(api):
    live = Live(api)
    live.send(units(control=rate(0.2, 250), green=rate(0.2, 250)))
    first, history = live.status, live.get("/history")
    assert all(live.status == first for _ in range(10))
    assert live.get("/history") == history
    live.send(units(control=rate(0.2, 350), green=rate(0.2, 350)))
    assert (live.status["progress"], live.status["verdict"]) == (1.2, "inconclusive")
    assert 0 < first["alpha_spent"] < live.status["alpha_spent"] <= 0.05


def test_an_order_sent_twice_counts_once_across_a_restart(database, database_url):
    order = {"unit": "u", "values": {"revenue": 30}, "time": at(hours=1)}
    with serving(database_url) as api:
        live = Live(api, REVENUE | DAILY)
        live.send([{"unit": "u", "variant": "green", "time": at()}, order | {"id": "e1"}])
    with serving(database_url) as live.api:
        receipt = live.send([order | {"id": "e1"}, order | {"id": "e2"}])
        assert counts(receipt) == {"accepted": 1, "duplicates": 1}
        live.settle(days=1)
        assert live.result["treatment"]["mean"] == 60


def test_a_rate_counts_exposed_units_not_conversions(api):
    live = Live(api, PURCHASE | DAILY)
    live.send([{"unit": unit, "variant": "green", "time": at()} for unit in "ab"])
    buyers = enumerate("aaac", 1)
    live.send([{"unit": u, "values": {"purchase": 1}, "time": at(hours=h)} for h, u in buyers])
    live.settle(days=1)
    assert (live.result["treatment"]["n"], live.result["treatment"]["mean"]) == (2, 0.5)
    assert live.status["pipeline"]["waiting_units"] == 1


@pytest.mark.parametrize("order", ["012", "021", "102", "120", "201", "210"])
def test_only_a_purchase_after_the_exposure_counts(api, order):
    covariate = "none" if order < "120" else "history"
    events = [
        {"unit": "u", "values": {"revenue": 5}, "id": "early", "time": at(hours=9)},
        {"unit": "u", "variant": "green", "time": at(hours=10)},
        {"unit": "u", "values": {"revenue": 7}, "id": "later", "time": at(hours=11)},
    ]
    live = Live(api, REVENUE | DAILY | {"covariate": covariate})
    for position in order:
        live.send(events[int(position)])
    live.settle(days=2)
    assert live.result["treatment"]["mean"] == 7
    assert live.status["pipeline"]["outside_values"] == (covariate == "none")


@pytest.mark.parametrize("days", [(1, 6), (6, 1)])
def test_a_second_exposure_does_not_reopen_the_window(api, days):
    live = Live(api, PURCHASE | {"window": "P2D"})
    live.send([{"unit": "u", "variant": "green", "time": at(days=day)} for day in days])
    live.send({"unit": "u", "values": {"purchase": 1}, "time": at(days=7)})
    live.settle(days=9)
    assert (live.result["treatment"]["n"], live.result["treatment"]["mean"]) == (1, 0)


def test_a_ratio_is_of_sums(api):
    live = Live(api, BASKET)
    for unit, (paid, orders) in enumerate([(10, 1), (90, 3)]):
        live.send({"unit": unit, "variant": "control", "values": {"paid": paid, "orders": orders}})
    assert live.result["control"]["mean"] == 25


def test_a_cap_clips_each_units_total(api):
    live = Live(api, REVENUE | DAILY | {"cap": [-100, 500]})
    for unit, amounts in enumerate([[100, -1000], [], [700, -680], [400, 4600]]):
        live.send({"unit": unit, "variant": "control", "time": at()})
        for order, amount in enumerate(amounts):
            live.send({"unit": unit, "values": {"revenue": amount}, "id": order, "time": at()})
    live.settle(days=1)
    assert live.result["control"]["mean"] == (-100 + 0 + 20 + 500) / 4
    assert live.status["pipeline"]["capped"] == {"revenue": 2}


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"n": 99}, "fell from 100 to 99"),
        ({"variance": -1}, "variance"),
        ({"mean": 1.2}, "between 0 and 1"),
    ],
)
def test_impossible_totals_are_refused_with_the_cause(api, flaw, cause):
    live, arm = Live(api, source="totals"), {"n": 100, "mean": 0.1}
    live.post("/totals", {"totals": {"purchase": {"control": arm, "green": arm}}})
    before = live.status
    arms = {"control": arm | {"n": 200}, "green": arm | flaw}
    (error,) = live.post("/totals", {"totals": {"purchase": arms}}, 422)["errors"]
    assert "purchase.green" in error["location"]
    assert cause in error["location"] + error["detail"]
    assert live.status == before
