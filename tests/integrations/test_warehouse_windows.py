"""Windows, delays and funnels: the manual's query gives what the same events give."""

import json
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

import peekproof
from peekproof.audit.verify import verify
from peekproof.cli.sync import sync
from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.integrations.warehouse.summary import summarise
from tests.integrations import register, status
from tests.integrations.test_examples import examples
from tests.live import PURCHASE, Live, plan

METRICS = json.loads(examples("json")[2])["metrics"]
FUNNEL = METRICS[0]
NOW = datetime.now(UTC).replace(tzinfo=None)


def shop(units, days_ago, first=0):
    """Exposures, and visits, carts and payments in any order, from before them to long after."""
    rng = np.random.default_rng(first)
    exposures = pd.DataFrame({"user_id": first + np.arange(units), "experiment": "checkout"})
    exposures["variant"] = np.where(exposures.user_id % 2, "green", "control")
    exposures["exposed_at"] = NOW - timedelta(days=days_ago)
    events = pd.DataFrame({"user_id": rng.choice(exposures.user_id, 6 * units)})
    events["name"] = rng.choice(["visit", "cart", "paid"], len(events))
    hours = pd.to_timedelta(rng.integers(-24, 16 * 24, len(events)) + 0.5, "h")
    events["happened_at"] = NOW - timedelta(days=days_ago) + hours
    return exposures, events


@pytest.fixture
def server(server, monkeypatch):
    """The one that `sync` talks to, when it is called in this process."""
    for name in ("PEEKPROOF_URL", "PEEKPROOF_ADMIN_KEY"):
        monkeypatch.setenv(name, server.env[name])
    return server


def test_each_metric_waits_for_its_own_window_as_events_do(server, key, tmp_path, capsys):
    old = shop(300, 30)
    tables = zip(old, shop(40, 10, first=300), shop(20, 3, first=340), strict=True)
    with duckdb.connect(tmp_path / "shop.db") as warehouse:
        for name, parts in zip(("exposures", "events"), tables, strict=True):
            warehouse.from_df(pd.concat(parts)).create(name)
    (query := tmp_path / "query.sql").write_text(examples("sql")[1])
    url = f"duckdb:///{tmp_path}/shop.db"

    path = register(server.client, key, *METRICS, source="totals")
    sync(key, url, query)
    printed, warned = capsys.readouterr()
    assert (printed.splitlines()[0], warned) == ("Sent the totals of 340 units.", "")
    funnel, returned = status(server.client, path)["results"]
    assert (funnel["control"]["n"], returned["control"]["n"]) == (170, 150)
    assert verify(server.client.get(f"{path}/log").content.splitlines()).verdict == "continue"

    path = register(server.client, f"{key}-old", *METRICS, source="totals")
    sync(f"{key}-old", url, query, "P20D")
    metrics = [FUNNEL, METRICS[1] | {"field": "visit"}]
    test = peekproof.Experiment(plan(*metrics))
    timed = [
        *((at, {"unit": unit, "variant": arm}) for unit, _, arm, at in old[0].values),
        *((at, {"unit": unit, "values": {name: 1}}) for unit, name, at in old[1].values),
    ]
    test.send(e | {"time": f"{at.isoformat()}Z"} for at, e in sorted(timed, key=lambda t: t[0]))
    test.settle()
    events = json.loads(test.status.model_dump_json())["results"]
    totals = status(server.client, path)["results"]
    assert len(totals[0]["steps"]) == 2
    assert totals[0]["steps"] == events[0]["steps"]
    for summed, sent in zip(totals, events, strict=True):
        for side in ("control", "treatment"):
            assert summed[side]["observed"] == pytest.approx(sent[side]["observed"])
            assert 0 < summed[side]["mean"] < 1


def test_times_of_exposure_with_no_window_at_all_are_refused(server, key, tmp_path):
    register(server.client, key, source="totals")
    query = tmp_path / "query.sql"
    query.write_text("SELECT 'green' AS variant, 1 AS purchase, '2020-01-01' AS exposed_at")
    with pytest.raises(InvalidInputError, match="give --window"):
        sync(key, "sqlite://", query)


def test_a_funnels_column_counts_its_steps():
    registration = Registration.model_validate(plan(FUNNEL, source="totals"))

    def summary(steps):
        query = f"SELECT 1 AS unit, 'green' AS variant, {steps} AS checkout_steps"
        return summarise("sqlite://", query, registration)

    assert "No unit has finished" in summary(1).warnings[0]
    for wrong in (3, 1.5, -1):
        with pytest.raises(InvalidInputError, match="count of steps from 0 to 2"):
            summary(wrong)


def funnel_totals(**fields):
    arm = {"n": 100, "mean": 0.1, "steps": {"cart": 30, "paid": 10}}
    return {"totals": {"checkout": {"control": arm, "green": arm | fields}}}


def test_a_funnels_steps_must_fit_its_rate_and_go_with_a_retraction(api):
    live = Live(api, FUNNEL, source="totals")
    for steps, cause in [
        (None, "Give how many"),
        ({"cart": 5, "paid": 10}, "more units than the one before"),
        ({"cart": 30, "paid": 11}, "last step"),
    ]:
        assert cause in str(live.post("/totals", funnel_totals(steps=steps), 422))
    live.post("/totals", funnel_totals())
    before = live.result["steps"]
    assert [step["treatment"]["mean"] for step in before] == [0.3, 0.1]
    live.post("/totals", funnel_totals(n=110, steps={"cart": 40, "paid": 11}))
    live.post("/totals/retract", {"reason": "Too soon."})
    assert live.result["steps"] == before
    assert "over 7 days from exposure" in api.get(f"/experiments/{live.key}").text


def test_a_blind_experiment_hides_its_steps(api):
    live = Live(api, FUNNEL, source="totals", method={"type": "fixed"})
    live.post("/totals", funnel_totals())
    assert not live.result["steps"]


def test_a_catalogues_metric_serves_totals_too(api):
    entry = {"type": "binary", "window": "P7D", "delay": "P1D", "track": {"event": "Paid"}}
    api.put("/v1/metrics/purchase", json=entry).raise_for_status()
    live = Live(api, {"use": PURCHASE["key"]}, source="totals")
    (metric,) = live.registered["registration"]["metrics"]
    assert metric["queried"] == {"window": "P7D", "delay": "P1D"}
    for again in (live.plan, live.registered["registration"]):
        assert api.post("/v1/experiments", json=again).status_code == 200
