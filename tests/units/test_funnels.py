"""Delayed windows and funnels, against plain pandas, by every way in."""

import numpy as np
import pandas as pd
import pytest

import peekproof
from peekproof.audit.verify import verify
from tests.live import START, Live, at, plan

STEPS = ["view", "cart", "paid"]
FUNNEL = {"key": "checkout", "type": "funnel", "window": "P2D", "steps": STEPS}
SECOND_DAY = {"delay": "P1D", "window": "P1D"}
METRICS = [
    FUNNEL | {"step_events": STEPS},
    FUNNEL | SECOND_DAY | {"key": "backwards", "steps": ["paid", "view"]},
    SECOND_DAY | {"key": "returned", "type": "binary", "field": "view"},
    SECOND_DAY | {"key": "spent", "type": "mean", "field": "paid", "covariate": None},
]


@pytest.fixture(scope="module")
def log():
    """Times are whole hours, so steps often tie, and fall on a window's ends."""
    rng, n = np.random.default_rng(7), 160
    exposures = pd.DataFrame({"unit": [f"u{i}" for i in range(n)], "hour": rng.integers(0, 24, n)})
    exposures["variant"] = rng.choice(["control", "green"], n)
    acts = exposures.loc[rng.integers(0, n, 8 * n), ["unit", "hour"]]
    acts["hour"] += rng.integers(-2, 14, len(acts)) * 4
    acts["event"] = rng.choice(STEPS, len(acts))
    again = exposures[:40].assign(hour=exposures.hour + 9)
    log = pd.concat([exposures, again, acts], ignore_index=True)
    log["time"] = START + pd.to_timedelta(log.pop("hour"), "h")
    return log.assign(id=log.index.astype(str)).sample(frac=1, random_state=1)


def expected(log, metric):
    """Each step's mean by variant. A funnel joins every path, as one would in SQL."""
    first = log.dropna(subset="variant").groupby("unit").agg({"time": "min", "variant": "first"})
    age = log.time - log.unit.map(first.time)
    start = pd.Timedelta(metric.get("delay", 0))
    inside = log[(age >= start) & (age < start + pd.Timedelta(metric["window"]))]
    paths, means = first.time.rename("after").reset_index(), []
    for step in metric.get("steps") or [metric["field"]]:
        paths = paths.merge(inside[inside.event == step][["unit", "time"]]).query("time >= after")
        paths = paths[["unit", "time"]].rename(columns={"time": "after"})
        values = paths.unit.value_counts().reindex(first.index, fill_value=0)
        values = values if metric["type"] == "mean" else values > 0
        means.append(pytest.approx(values.groupby(first.variant).mean().tolist()))
    return means


def check(status, log):
    for metric, result in zip(METRICS, status["results"], strict=True):
        means, arms = expected(log, metric), ("control", "treatment")
        assert [result[arm]["observed"]["mean"] for arm in arms] == means[-1]
        steps = [[step[arm]["mean"] for arm in arms] for step in result["steps"] or ()]
        assert steps == (means if "steps" in metric else [])


def events(log):
    return [
        {"unit": row.unit, "time": row.time.isoformat()}
        | ({"variant": row.variant} if pd.isna(row.event) else {"values": {row.event: 1}})
        | {"id": row.id}
        for row in log.itertuples()
    ]


def test_events_count_in_any_order_and_batches(api, log):
    live, sent = Live(api, *METRICS), events(log)
    for start in range(0, len(sent), 300):
        live.send(sent[start : start + 350])
    live.settle(days=4)
    check(live.status, log)
    verify(api.get(f"{live.path}/log").content.splitlines())


def test_shared_outcomes_reach_a_delayed_window(api, log):
    live = Live(api, *METRICS)
    early, late = (log.dropna(subset="event")[half::2] for half in (0, 1))
    assert api.post("/v1/events", json=events(early)).is_success
    live.send(events(log.dropna(subset="variant")))
    assert api.post("/v1/events", json=events(late)).is_success
    live.settle(days=4)
    check(live.status, log)


def test_a_frame_of_named_events_gives_the_same(log):
    registration = plan(*METRICS)
    check(peekproof.analyze(registration, log, through=at(days=4)).model_dump(), log)
