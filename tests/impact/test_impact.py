from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pytest

from benchmarks.impact import PORTFOLIOS, measure, pool_of
from tests.live import PURCHASE, Live

_names = count()


class Programme:
    """Experiments on a rate of their own, which is 10% in the control."""

    def __init__(self, api):
        self.api, self.metric = api, f"<b>bought {next(_names)}"

    def run(self, rate, ship=None, treated=20_000, metric=(), **fields):
        own = PURCHASE | {"key": self.metric, "baseline": 0.1, "mde": {"relative": 0.1}}
        live = Live(self.api, own | dict(metric), source="totals", sample_size=40_000, **fields)
        arms = {"control": {"n": 20_000, "mean": 0.1}, "green": {"n": treated, "mean": rate}}
        live.post("/totals", {"totals": {self.metric: arms}})
        live.post("/stop", {"ship": ship} if ship else {})
        return live

    def impact(self, expect=200, **period):
        response = self.api.get("/v1/impact", params={"metric": self.metric} | period)
        assert response.status_code == expect, response.text
        return response.json()


@pytest.fixture
def programme(api):
    return Programme(api)


def test_winners_are_added_up_and_shrunk_by_what_failed(programme):
    winners = [programme.run(rate, "green").key for rate in (0.11, 0.112)]
    alone = programme.impact()
    assert [row["key"] for row in alone["shipped"]] == winners[::-1]
    assert alone["observed"]["difference"]["estimate"] == pytest.approx(0.022)
    assert alone["observed"]["lift"]["estimate"] == pytest.approx(1.1 * 1.12 - 1)
    each = [row["expected"]["difference"]["estimate"] for row in alone["shipped"]]
    total = alone["total"]["difference"]
    assert total["estimate"] == pytest.approx(sum(each))
    assert 0 < total["lower"] < total["estimate"] < 0.022 < total["upper"]

    for rate in (0.1, 0.099, 0.101, 0.102, 0.098, 0.1):
        programme.run(rate, "control")
    among = programme.impact()
    assert (len(among["tried"]), len(among["shipped"]), among["learnt_from"]) == (8, 2, 8)
    assert among["total"]["difference"]["estimate"] < total["estimate"]
    assert among == programme.impact()


def test_what_was_taken_back_or_is_invalid_is_listed_but_not_counted(programme):
    kept, undone = programme.run(0.115, "green"), programme.run(0.13, "green")
    broken = programme.run(0.13, "green", treated=15_000)
    assert programme.impact()["observed"]["difference"]["estimate"] == pytest.approx(0.045)
    programme.api.put(f"{undone.path}/serving", json={"variant": "control"}).raise_for_status()
    impact = programme.impact()
    reasons = {row["key"]: row["uncounted"] for row in impact["shipped"]}
    assert reasons == {kept.key: None, undone.key: "taken_back", broken.key: "invalid"}
    assert impact["observed"]["difference"]["estimate"] == pytest.approx(0.015)


def test_a_fall_that_is_good_and_a_loss_that_was_shipped_keep_their_signs(programme):
    programme.run(0.08, "green", metric={"direction": "decrease"})
    assert -0.02 < programme.impact()["total"]["difference"]["estimate"] < -0.015
    programme.run(0.13, "green", metric={"direction": "decrease"})
    assert 0.005 < programme.impact()["total"]["difference"]["estimate"] < 0.015


def test_unlike_definitions_and_audiences_are_not_added_in_silence(programme):
    programme.run(0.12, "green")
    local = programme.run(0.12, "green", metric={"field": "paid"}, audience={"country": ["DE"]})
    impact = programme.impact()
    assert impact["total"]["difference"] is None
    assert 0.3 < impact["total"]["lift"]["estimate"] < 0.44
    assert "define this metric differently" in impact["cautions"][1]
    assert local.key in impact["cautions"][2]


def test_a_period_includes_its_last_date(programme):
    programme.run(0.12, "green")
    shipped = datetime.fromisoformat(programme.impact()["shipped"][0]["at"]).astimezone(UTC)
    day, one = shipped.date(), timedelta(days=1)
    assert programme.impact(**{"from": day, "to": day})["total"]
    for period in ({"from": day + one}, {"to": day - one}, {"to": shipped.isoformat()}):
        impact = programme.impact(**period)
        assert (impact["total"], impact["shipped"]) == (None, [])
    assert programme.impact(**{"from": "0001-01-01", "to": "9999-12-31"})["total"]


def test_a_wrong_question_is_explained(programme):
    programme.run(0.1)
    assert "write a date" in programme.impact(422, to="last week")["detail"]
    backwards = {"from": "2027-02-01", "to": "2027-01-01"}
    assert "must not be before" in programme.impact(422, **backwards)["detail"]
    assert "has a metric 'nothing'" in programme.impact(404, metric="nothing")["detail"]
    stranger = programme.api.get("/v1/impact?metric=a", headers={"Authorization": ""})
    assert stranger.status_code == 401


def test_the_page_shows_the_total(programme):
    live = programme.run(0.12, "green")
    page = programme.api.get("/impact", params={"metric": programme.metric}).text
    assert f"+{programme.impact()['total']['lift']['estimate']:.1%}" in page
    assert f'href="/experiments/{live.key}"' in page
    assert "&lt;b&gt;bought" in page
    assert programme.metric not in page


def test_simulated_programmes_gain_what_is_reported():
    rng = np.random.default_rng(0)
    found = measure(pool_of(PORTFOLIOS["ships-if-ahead"], 100, rng), 100, 10, rng)
    assert found["observed"] > 1.25 * found["truth"]
    assert found["total"] == pytest.approx(found["truth"], rel=0.25)
