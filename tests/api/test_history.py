"""History reaches the same result by every road."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import peekproof
from peekproof.audit.verify import verify
from peekproof.cli.main import cli
from tests.live import REVENUE, Live, at, plan

UNITS, END = 240, at(days=40)


@cache
def shop():
    """Exposures, purchases, and the fit by least squares. All are exposed within one cohort."""
    random = np.random.default_rng(0)
    green = random.integers(0, 2, UNITS)
    before = random.gamma(2, 10, UNITS).round(2) * (random.random(UNITS) < 0.7)
    after = (5 + before / 2 + 3 * green + random.gamma(2, 5, UNITS)).round(2)
    exposures, purchases = [], []
    for n in range(UNITS):
        variant = "green" if green[n] else "control"
        exposures.append({"unit": f"u{n}", "variant": variant, "time": at(days=30, seconds=n)})
        # Only the second is history: the others are too old, too recent, and in the window.
        amounts = {1: n % 7 + 1, 3 + n % 20: before[n], 30 - 1e-4: n % 5 + 1, 30.5: after[n]}
        purchases += [
            {"unit": f"u{n}", "id": id, "amount": float(x), "time": at(days=day, seconds=n)}
            for id, (day, x) in enumerate(amounts.items())
            if x
        ]
    design = np.column_stack([green, green * 0 + 1, before > 0, before])
    (fit, full, *_), (_, plain, *_) = (np.linalg.lstsq(x, after) for x in (design, design[:, :2]))
    return exposures, purchases, (fit[0], 1 - full[0] / plain[0])


def check(result):
    difference, removed = shop()[2]
    assert result["difference"]["estimate"] == pytest.approx(difference)
    assert result["variance_removed"] == pytest.approx(removed, abs=0.01)


def metric(name):
    return REVENUE | {"key": name, "window": "P1D"}


def values(name):
    return [
        {"unit": p["unit"], "id": p["id"], "time": p["time"], "values": {name: p["amount"]}}
        for p in shop()[1]
    ]


def conclude(live):
    live.settle(days=40)
    check(live.result)
    verify(live.api.get(f"{live.path}/log").content.splitlines())


def test_the_catalogue_keeps_history_for_a_first_experiment(api):
    sent = values("first")
    past, later = ([e for e in sent if (e["id"] == 3) == is_later] for is_later in (False, True))
    assert api.post("/v1/events", json=past).json()["ignored"] == len(past)
    api.put("/v1/metrics/first", json={"type": "mean", "window": "P1D"}).raise_for_status()
    assert api.post("/v1/events", json=past).json()["accepted"] == len(past)
    assert api.post("/v1/events", json=past).json()["duplicates"] == len(past)
    refused = api.post("/v1/events", json=[past[0] | {"time": None}]).json()
    assert "cannot be kept as history" in str(refused)

    live = Live(api, {"use": "first"})
    live.send(shop()[0])
    api.post("/v1/events", json=later)
    conclude(live)
    page = api.get(f"/experiments/{live.key}").text
    assert f"History removed {live.result['variance_removed']:.0%} of the variance" in page

    live.post("/stop")
    assert api.get("/v1/metrics/first").json()["sd"] ** 2 > 1.5 * live.result["control"]["variance"]


def test_an_earlier_exposure_that_comes_second_has_its_whole_history(api):
    api.put("/v1/metrics/again", json={"type": "mean", "window": "P1D"}).raise_for_status()
    api.post("/v1/events", json=[e for e in values("again") if e["id"] < 2]).raise_for_status()
    live = Live(api, {"use": "again"})
    live.send([e | {"time": at(days=36)} for e in shop()[0] if e["variant"] == "green"])
    live.send(shop()[0])
    api.post("/v1/events", json=[e for e in values("again") if e["id"] >= 2])
    conclude(live)


def test_segment_sends_it_in_any_order(api):
    live = Live(api, metric("paid") | {"track": {"event": "Paid", "property": "total"}})
    exposures, purchases, _ = shop()
    calls = [
        ("Experiment Viewed", e, {"experiment_id": live.key, "variation_name": e["variant"]})
        for e in exposures
    ] + [("Paid", p, {"total": p["amount"]}) for p in purchases]
    batch = [
        {"type": "track", "event": name, "messageId": f"m{n}", "properties": properties}
        | {"userId": event["unit"], "timestamp": event["time"]}
        for n, (name, event, properties) in enumerate(calls)
    ]
    np.random.default_rng(1).shuffle(batch)
    for part in (batch[::2], batch[1::2]):
        assert api.post("/v1/batch", json={"batch": part}).json()["accepted"] == len(part)
    conclude(live)
    assert live.status["pipeline"]["outside_values"] == UNITS  # Those of the last minute.


def test_a_file_holds_it_for_import_and_for_replay(server, tmp_path):
    live, path = Live(server.client, metric("amount")), tmp_path / "shop.csv"
    pd.DataFrame(shop()[0] + shop()[1]).astype({"id": "Int64"}).to_csv(path, index=False)
    imported = CliRunner().invoke(cli, ["import", live.key, str(path)], env=server.env)
    assert imported.exit_code == 0, imported.output
    conclude(live)
    shown = CliRunner().invoke(cli, ["status", live.key], env=server.env).output
    assert re.search(r"History removed \d\d% of the variance of amount", shown)

    replayed = peekproof.analyze(live.plan, path, through=END)
    check(replayed.results[0].model_dump())
    assert replayed.started_at.isoformat() == at(days=30)


def test_python_takes_it_after_the_exposures():
    test = peekproof.Experiment(plan(metric("amount")))
    test.send(shop()[0])
    test.send(values("amount"))
    test.settle(END)
    check(test.status.results[0].model_dump())
