"""Totals with sums and segments. A wrong post is refused or questioned, and can be taken back."""

from itertools import combinations_with_replacement

import numpy as np
import pytest

from peekproof.audit.verify import verify
from peekproof.units.totals import RETRACTABLE_POSTS
from tests.api.test_status import totals
from tests.live import BASKET, PURCHASE, REVENUE, Live, health, plan

WHY = {"reason": "A join repeated rows."}


def test_a_leap_is_questioned_and_a_wrong_post_is_retracted_on_the_record(api):
    live = Live(api, source="totals")
    live.post("/totals", totals(0.1, 0.11, 100))
    before, wild = live.status, totals(0.1, 0.11, 1_000_000)
    assert "confirm" in live.post("/totals", wild, 409)["detail"]
    assert live.status == before
    live.post("/totals", wild | {"confirm": True})
    assert live.status["verdict"] == "better"
    assert "retract" in str(live.post("/totals", totals(0.1, 0.11, 200), 422))

    live.post("/totals/retract", WHY)
    status = live.status
    assert (status["results"], status["units"]) == (before["results"], before["units"])
    assert health(status) == {"retractions": "warn"}
    assert WHY["reason"] in live.get("/history")["ledger"][-1]["detail"]
    live.post("/totals", totals(0.1, 0.11, 200))
    assert verify(api.get(f"{live.path}/log").content.splitlines()).verdict == "continue"


def test_retracting_past_the_posts_that_are_kept_clears_them_all(api):
    live, units = Live(api, source="totals"), []
    for post in range(RETRACTABLE_POSTS + 2):
        live.post("/totals", totals(0.1, 0.1, 10 * (post + 1)))
    for _ in range(RETRACTABLE_POSTS + 1):
        live.post("/totals/retract", WHY)
        units.append((live.status["units"]["green"], live.result["treatment"]["n"]))
    assert units == [(n, n) for n in (*range(10 * RETRACTABLE_POSTS + 10, 10, -10), 0)]
    live.post("/totals/retract", WHY, 409)


def summed(**columns):
    """A variant's totals, from its units' values."""
    terms = (t for size in (1, 2, 3) for t in combinations_with_replacement(columns, size))
    sums = {"*".join(t): np.prod([columns[name] for name in t], axis=0).sum() for t in terms}
    return {"n": len(next(iter(columns.values()))), "sums": {k: float(s) for k, s in sums.items()}}


def baskets(seed, price, n=400):
    rng = np.random.default_rng(seed)
    orders = rng.poisson(2, n)
    return summed(paid=orders * price * rng.lognormal(0, 0.3, n), orders=orders)


def body(metric, control, green):
    return {"totals": {metric: {"control": control, "green": green}}}


def test_a_ratio_with_segments_decides_alarms_and_verifies(api):
    live = Live(api, BASKET, source="totals", segments={"platform": ["web", "app"]})
    arms = [
        baskets(seed, price) | {"segments": {"platform": {"web": baskets(seed, price, 150)}}}
        for seed, price in ((1, 10), (2, 5))
    ]
    live.post("/totals", body("basket", *arms))
    status = live.status
    assert (status["verdict"], len(status["alarms"])) == ("worse", 1)
    assert live.result["lift"]["estimate"] == pytest.approx(-0.5, abs=0.05)
    found = [(r["treatment"]["n"], r["verdict"]) for r in status["segments"]]
    assert found == [(150, "worse"), (0, "continue")]
    checked = verify(api.get(f"{live.path}/log").content.splitlines())
    assert checked.model_dump(mode="json")["segments"] == status["segments"]
    live.post("/totals/retract", WHY)
    assert [r["treatment"]["n"] for r in live.status["segments"]] == [0, 0]


def test_a_covariate_that_shows_the_effect_is_questioned(api):
    live = Live(api, REVENUE | {"covariate": "before"}, source="totals")
    before, noise = np.random.default_rng(1).normal(10, 1, (2, 400))
    control, gain = summed(revenue=before + noise, before=before), before + noise + 1
    leaked = body("revenue", control, summed(revenue=gain, before=before + 0.5))
    assert "'before' differs" in live.post("/totals", leaked, 409)["detail"]
    live.post("/totals", body("revenue", control, summed(revenue=gain, before=before)))
    assert live.result["difference"]["estimate"] == pytest.approx(1)


def test_capped_units_are_counted_until_they_are_retracted(api):
    live = Live(api, REVENUE | {"cap": [0, 9]}, source="totals")
    arm = {"n": 100, "mean": 2, "variance": 4, "capped": 3}
    live.post("/totals", body("revenue", arm, arm))
    assert live.status["pipeline"]["capped"] == {"revenue": 6}
    live.post("/totals/retract", WHY)
    assert live.status["pipeline"]["capped"] == {"revenue": 0}


GOOD, PLAIN = baskets(1, 10), {"n": 100, "mean": 2, "variance": 4}
BY_PLAN = {"segments": {"plan": ["free"]}}


def with_sums(**changes):
    return GOOD | {"sums": GOOD["sums"] | {k.replace("_", "*"): v for k, v in changes.items()}}


@pytest.mark.parametrize(
    ("metric", "fields", "arm", "cause"),
    [
        (BASKET, {}, PLAIN, "needs `sums`: ['paid', 'orders', 'paid*paid', 'paid*orders'"),
        (BASKET, {}, GOOD | {"mean": 1}, "not both"),
        (BASKET, {}, {"n": 9, "sums": {"paid": 1}}, "missing: ['orders'"),
        (BASKET, {}, with_sums(orders_paid=1), "Unknown sum 'orders*paid'"),
        (BASKET, {}, with_sums(paid_paid=1), "'paid*paid' is too small"),
        (BASKET, {}, with_sums(paid_orders=1e6), "correlation above 1"),
        (BASKET, {}, with_sums(paid_paid_paid=1e12), "check 'paid*paid*paid'"),
        (BASKET, {}, with_sums(paid=1e300), "too large"),
        (BASKET, {}, GOOD | {"shift": {"pay": 1}}, "`shift` is for"),
        (REVENUE, {}, summed(revenue=1e6 + np.arange(9)), "give that number in `shift`"),
        (REVENUE, {}, {"n": 9}, "Give the `mean`"),
        (PURCHASE, {}, summed(purchase=[0, 0, 2]), "not the sums of 0s and 1s"),
        (REVENUE | {"cap": [0, 9]}, {}, PLAIN, "give as `capped`"),
        (REVENUE | {"cap": [0, 1]}, {}, PLAIN | {"capped": 0}, "outside the metric's `cap`"),
        (REVENUE, BY_PLAN, PLAIN, "registered segments: ['plan']"),
        (REVENUE, BY_PLAN, PLAIN | {"segments": {"plan": {"pro": PLAIN}}}, "Unknown level"),
        (REVENUE, BY_PLAN, PLAIN | {"n": 9, "segments": {"plan": {"free": PLAIN}}}, "more units"),
    ],
)
def test_wrong_sums_are_refused_with_the_cause(api, metric, fields, arm, cause):
    live = Live(api, metric, source="totals", **fields)
    problem = live.post("/totals", body(metric["key"], arm, arm), 422)
    assert cause in problem["errors"][0]["detail"]


def test_shifted_sums_keep_the_variance_of_values_far_from_zero(api):
    live = Live(api, REVENUE, source="totals")
    arm = summed(revenue=np.arange(9)) | {"shift": {"revenue": 1e9}}
    live.post("/totals", body("revenue", arm, arm))
    control = live.result["control"]
    assert (control["mean"], control["variance"]) == (1e9 + 4, pytest.approx(7.5))


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (REVENUE | {"track": {"event": "Paid", "property": "total"}}, "no `track`"),
        (REVENUE | {"covariate": "revenue*revenue"}, "rename the value"),
    ],
)
def test_what_sums_cannot_give_is_refused_at_registration(api, metric, cause):
    reply = api.post("/v1/experiments", json=plan(metric, source="totals"))
    assert (reply.status_code, cause in reply.text) == (422, True)
