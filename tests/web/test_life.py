"""An experiment's page from before its first event until its decision, and the buttons on it."""

import html
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from peekproof.web import wording
from tests.live import BASKET, CRASH, PURCHASE, REVENUE, Live, at, rate, units
from tests.shop import WEEKLY, Shop
from tests.web.test_advice import DEAD, listed
from tests.web.test_pages import charts_of, line_of, page_of

pytestmark = pytest.mark.parametrize("api", ["sqlite"], indirect=True)


def words_in(live, id):
    """The text of the section with that id."""
    page = live.api.get(f"/experiments/{live.key}").text
    found = re.search(rf'id="{id}".*?>(.*?)</(section|dl)>', page, re.S)
    return found and " ".join(html.unescape(re.sub("<.*?>", " ", found[1])).split())


def press(live, action, expect=303, **fields):
    reply = live.api.post(f"/experiments/{live.key}/{action}", data=fields, follow_redirects=False)
    assert reply.status_code == expect, reply.text
    return live.status["serving"]


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def test_each_value_is_ticked_as_it_arrives(api):
    live = Live(api, WEEKLY | {"track": {"event": "Paid"}}, BASKET, REVENUE | {"window": "P1D"})
    assert "Exposures None yet" in words_in(live, "inflow")
    assert "purchase None yet from “Paid”" in words_in(live, "inflow")
    values = {"purchase": 1, "paid": 5, "orders": 1, "Revenue": 5}
    live.send({"unit": "a", "variant": "green", "time": ago(hours=1), "values": values})
    text, page = words_in(live, "inflow"), page_of(live)
    assert "Exposures 1 unit purchase 1 value · latest:" in text
    assert "orders For basket · 1 value" in text
    assert "revenue None yet, but “Revenue” has come" in text
    assert page.index('id="inflow"') < page.index('id="results"')
    live.send({"unit": "a", "time": ago(minutes=1), "id": "1", "values": {"revenue": 5}})
    assert "Everything is arriving" in words_in(live, "inflow")
    assert page_of(live).index('id="inflow"') > page_of(live).index('id="results"')


def test_totals_and_pairs_are_ticked_too(api):
    totals, paired = Live(api, source="totals"), Live(api, design="paired")
    arms = {name: {"n": 20, "mean": 0.1} for name in ("control", "green")}
    totals.post("/totals", {"totals": {"purchase": arms}})
    paired.send({"unit": "a", "variant": "green", "values": {"purchase": 1}})
    assert "purchase 40 values" in words_in(totals, "inflow")
    assert "purchase 1 value" in words_in(paired, "inflow")
    assert not words_in(paired, "serving")


def test_the_curves_show_when_outcomes_come(api):
    shop = Shop(api, {"control": 0.2, "green": 0.3}, delays={"control": 2, "green": 0.5})

    def curves():
        chart = charts_of(shop)[-1]
        return [
            {p["x"]: pytest.approx(p["y"], abs=0.5) for p in chart[name]} for name in shop.rates
        ]

    shop.run_to(4)
    assert curves() == [{0: 0, 0.25: 0, 1: 0, 3: 20}, {0: 0, 0.25: 0, 1: 30, 3: 30}]
    shop.run_to(9)
    assert [curve[7] for curve in curves()] == [20, 30]


def test_a_decision_is_marked_on_the_path_while_windows_are_open(api):
    shop = Shop(api, {"control": 0.2, "green": 0.27}, delays={"control": 2, "green": 2}).run_to(20)
    chart = charts_of(shop)[1]
    (decision,) = chart["Decision"]
    boundary = np.interp(decision["x"], *zip(*(p.values() for p in chart["Better"]), strict=True))
    assert decision["x"] < shop.result["decision"]["units"]
    assert decision["y"] > boundary
    assert all(p["y"] < boundary for p in chart["Statistic"] if p["x"] < decision["x"])


def test_a_backfill_is_settled_from_its_page(api):
    live = Live(api, WEEKLY)
    events = units(control=rate(0.2, 300), green=rate(0.5, 300))
    live.send([event | {"time": ago(days=30 - n / 50)} for n, event in enumerate(events)])
    assert live.status["verdict"] == "continue"
    assert "Each look waits 1 hour" in words_in(live, "inflow")
    assert words_in(live, "verdict").endswith("Settle it if all have been sent. Settle…")
    press(live, "settle")
    assert live.status["verdict"] == "better"
    assert re.search(r"All events through \d+ \w+ \d+, \d\d:\d\d UTC", page_of(live))


@pytest.mark.parametrize(
    ("fields", "measure"),
    [
        ({"type": "quantile", "quantile": 0.95}, "The p95 of x, over 1 day from exposure"),
        ({"type": "funnel", "steps": ["cart", "x"]}, "that go cart → x"),
        ({"type": "mean", "cap": {"quantile": 0.99}, "delay": "PT1H"}, "from 1 hour after"),
    ],
)
def test_each_type_has_a_page_on_every_day(api, fields, measure):
    live, variants = Live(api, {"key": "x", "window": "P1D"} | fields), ("control", "green")
    assert measure in words_in(live, "record")
    for n in range(0, 600, 200):
        events = []
        for unit in range(n, n + 200):
            values = {"cart": 1, "x": unit % 7 * (1 + unit % 2)}
            events += [
                {"unit": unit, "variant": variants[unit % 2], "time": at(days=unit / 50)},
                {"unit": unit, "id": "a", "values": values, "time": at(days=unit / 50, hours=2)},
            ]
        live.send(events)
        assert "Everything is arriving" in words_in(live, "inflow")
        live.settle(days=(n + 200) / 50)
    assert charts_of(live)[0]["Estimate"]


def test_a_blind_experiment_shows_no_curve_and_no_count(api):
    shop = Shop(api, {"control": 0.2, "green": 0.3}, method={"type": "fixed"}).run_to(4)
    assert not charts_of(shop)
    assert "Exposures 800 units purchase Arriving" in words_in(shop, "inflow")


def test_the_likely_day_is_the_plans_and_goes_with_a_pause(api):
    metric = WEEKLY | {"baseline": 0.1, "mde": {"relative": 0.3}}
    live, variants = Live(api, metric, sample_size=4000), ("control", "green")
    live.send(
        [{"unit": n, "variant": variants[n % 2], "time": ago(days=2 - n / 200)} for n in range(400)]
    )
    days = api.post("/v1/plans", json=live.plan | {"units_per_day": 200}).json()["days"]
    last = datetime.now(UTC) + timedelta(days=days["largest"] - 2)
    near = "|".join(wording.date(last + timedelta(hours=hours)) for hours in (-1, 1))
    assert "Settle it" not in words_in(live, "verdict")
    assert re.search(f"Likely decision .* By ({near}) at most, at 200 ", words_in(live, "tiles"))
    press(live, "kill")
    assert "Likely decision" not in page_of(live)
    assert "Likely decision" not in page_of(Shop(api, {"control": 0.2, "green": 0.2}).run_to(2))


def test_one_button_withdraws_an_alarmed_variant(api, key):
    shop = Shop(api, DEAD | {"blue": 0.2, "red": 0.2}, key=f"{key}_alarm").run_to(2)
    assert "Withdraw green now" in words_in(shop, "alarm")
    assert "/serving" not in words_in(shop, "alarm")
    assert listed(api, [shop.key], search=shop.key, show="attention") == [shop.key]
    press(shop, "withdraw", variant="red")
    assert press(shop, "withdraw", variant="green")["withdrawn"] == ["green", "red"]
    assert "Withdraw green" not in page_of(shop)
    assert words_in(shop, "results").count("its comparison is paused Paused") == 2
    assert page_of(shop).count("is served in place of green and red") == 1
    assert "green is no longer served" in line_of(shop)
    assert listed(api, [], search=shop.key, show="attention") == []
    press(shop, "withdraw", variant="blue")
    assert listed(api, [shop.key], search=shop.key, show="attention") == [shop.key]
    assert press(shop, "restore", variant="red")["withdrawn"] == ["green", "blue"]
    for name in ("control", "gone", ""):
        press(shop, "withdraw", 422, variant=name)


def test_a_verdict_awaits_a_decision_with_a_reason(api):
    live = Live(api)
    live.send(units(control=rate(0.2, 300), green=rate(0.5, 300)))
    assert words_in(live, "verdict").endswith("Ship green… Keep control…")
    assert re.search("Needs attention.*Ship green", line_of(live), re.S)
    assert not press(live, "stop", 422, ship="green", reason=" ")["shipped"]
    assert press(live, "stop", ship="control", reason="Too costly.")["variant"] == "control"
    assert "by PEEKPROOF_ADMIN_KEY.</b> Enrolment was closed, and control" in page_of(live)
    assert "Nothing more: everyone gets control. If your own flags" in words_in(live, "verdict")
    assert "kept control" in line_of(live)
    assert "Needs attention" not in line_of(live)


@pytest.mark.parametrize(
    ("control", "green", "doubt", "after"),
    [
        (rate(0.2, 50), rate(0.2, 50), "has not named green the winner", "Nothing more"),
        (rate(0.5, 300), rate(0.2, 300), "green has done worse", "Withdraw green now"),
        (rate(0.2, 100), rate(0.2, 400), "nothing is known", "no ground for it"),
    ],
)
def test_shipping_against_the_data_is_questioned(api, control, green, doubt, after):
    live = Live(api)
    live.send(units(control=control, green=green))
    assert doubt in page_of(live)
    assert "Ship green…" not in words_in(live, "verdict")
    press(live, "stop", ship="green", reason="The brand needs it.")
    assert after in words_in(live, "verdict")


def test_ramping_and_the_kill_switch(api):
    live = Live(api, share=0.01)
    press(live, "traffic", share="12,5 %")
    for typed in ("", "101", "-1", "half", "NaN"):
        press(live, "traffic", 422, share=typed)
    assert live.status["traffic_share"] == 0.125
    assert "Traffic: 12.5%" in words_in(live, "serving")
    press(live, "kill")
    assert live.post("/assignments", {"unit": "a"})["reason"] == "served"
    assert "Kill switch: on" in words_in(live, "serving")
    assert press(live, "split")["variant"] is None
    press(live, "traffic", share="0")
    assert "assignment enrols nobody new" in words_in(live, "verdict")


def test_the_kill_switch_can_be_undone_after_a_stop(api):
    stopped, shipped = Live(api), Live(api)
    press(stopped, "stop")
    press(stopped, "kill")
    assert "Return to the split…" in words_in(stopped, "serving")
    press(shipped, "stop", ship="green", reason="It won.")
    press(shipped, "kill")
    assert "green was shipped and then taken back" in words_in(shipped, "verdict")
    assert "green Not served Ship…" in words_in(shipped, "serving")


@pytest.mark.parametrize(
    ("rates", "advice"),
    [((0.2, 0.5), "green has won, but was taken back"), ((0.5, 0.2), "already gets control")],
)
def test_the_advice_allows_for_a_withdrawal_after_the_verdict(api, rates, advice):
    live = Live(api)
    live.send(units(control=rate(rates[0], 300), green=rate(rates[1], 300)))
    press(live, "withdraw", variant="green")
    assert advice in words_in(live, "verdict")


def test_no_range_is_spoken_of_where_there_is_none(api):
    live = Live(api)
    press(live, "stop")
    assert "there is no result to go by" in words_in(live, "verdict")


def test_a_delay_is_not_said_to_be_watched(api):
    delayed = WEEKLY | {"delay": "P7D", "baseline": 0.2, "mde": {"relative": 0.5}}
    alone, guarded = Live(api, delayed), Live(api, delayed, CRASH | {"window": "P1D"})
    for live in (alone, guarded):
        live.send({"unit": "a", "variant": "green", "time": ago(hours=1)})
    assert "The alarm sees nothing of a unit's first 7 days" in words_in(alone, "health")
    assert "starts after a delay. Add a guardrail" in page_of(alone)
    assert "The alarm still watches" in words_in(guarded, "health")


def test_labels_are_shown_and_edited(api):
    live = Live(api, owner="Growth", tags=["web"])
    assert "Owner: Growth" in line_of(live)
    before = re.search('data-tag=".*?">', page_of(live))[0]
    press(live, "labels", owner="<b>Shop", tags='q1, "a, b"', notes="</textarea>Wait.")
    labels = live.get()
    assert (labels["owner"], labels["tags"]) == ("<b>Shop", ["q1", "a, b"])
    assert before not in page_of(live)
    assert "Owner: <b>Shop q1 a, b Notes: </textarea>Wait." in words_in(live, "title")
    assert "Owner: &lt;b&gt;Shop" in line_of(live)
    press(live, "labels", 422, tags=",".join(map(str, range(21))))
    press(live, "labels")
    assert "Owner:" not in page_of(live) + line_of(live)


def test_a_pause_that_cannot_be_undone_says_so(api):
    untimed = Live(api)
    untimed.send(units(control=[0], green=[1]))
    assert "ends it for good" in page_of(untimed)
    assert "ends it for good" not in page_of(Shop(api, DEAD).run_to(1))


def test_only_an_unused_experiment_is_deleted(api):
    unused, used = Live(api), Live(api)
    used.send(units(control=[0]))
    assert ["Delete…" in page_of(live) for live in (unused, used)] == [True, False]
    press(used, "delete", 409)
    api.post(f"/experiments/{unused.key}/delete")
    unused.get(expect=404)


def test_a_winners_size_has_one_form_and_its_terms_are_explained(api):
    live = Live(api)
    live.send(units(control=rate(0.2, 300), green=rate(0.5, 300)))
    lift = wording.lift(live.result["lift"]["estimate"])
    assert words_in(live, "verdict").startswith(f"Better green changes purchase by {lift} (")
    results = words_in(live, "results")
    assert lift in results
    assert lift in line_of(live)
    assert f"expect {wording.lift(live.result['forecast']['estimate'])}." in results
    assert not re.search(r"\d pts", results)
    assert "MDE , the least gain that matters" in results


def test_a_gain_in_points_is_forecast_in_points(api):
    live = Live(api, PURCHASE | {"mde": {"absolute": 0.05}})
    live.send(units(control=rate(0.2, 300), green=rate(0.5, 300)))
    assert re.search(r"\+30.0 pts .* expect about \+2\d\.\d points", words_in(live, "verdict"))
