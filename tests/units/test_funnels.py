"""Delayed windows and funnels, against plain pandas, by every way in."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import peekproof
from peekproof.audit.verify import verify
from peekproof.cli.main import cli
from peekproof.errors import InvalidInputError
from tests.live import START, Live, at, health, on_sqlite, plan
from tests.web.test_pages import charts_of, page_of

STEPS = ["view", "cart", "paid"]
FUNNEL = {"key": "checkout", "type": "funnel", "window": "P2D", "steps": STEPS}
SECOND_DAY = {"delay": "P1D", "window": "P1D"}
METRICS = [
    FUNNEL | {"step_events": STEPS},
    FUNNEL | SECOND_DAY | {"key": "backwards", "steps": ["paid", "view"]},
    SECOND_DAY | {"key": "returned", "type": "binary", "field": "view", "role": "primary"},
    SECOND_DAY | {"key": "spent", "type": "mean", "field": "paid"},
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


@on_sqlite
def test_events_count_in_any_order_and_batches(api, log):
    live, sent = Live(api, *METRICS), events(log)
    for start in range(0, len(sent), 300):
        live.send(sent[start : start + 350])
    live.settle(days=4)
    check(live.status, log)
    check(verify(api.get(f"{live.path}/log").content.splitlines()).model_dump(), log)
    page = page_of(live)
    for step in live.result["steps"]:
        assert f"{step['treatment']['mean']:.2%}" in page.split(f": {step['step']}", 1)[1]
    assert "from 1 day after exposure" in page
    curve = charts_of(live, "?chart=2")[-1]["control"]
    assert (curve[0], curve[-1]["x"]) == ({"x": 24, "y": 0}, 48)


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


def test_an_imported_file_gives_the_same(server, log, tmp_path):
    live = Live(server.client, *METRICS)
    log.to_csv(file := tmp_path / "log.csv", index=False)
    CliRunner().invoke(
        cli, ["import", live.key, str(file), "--through", at(days=4)], env=server.env
    )
    check(live.status, log)
    shown = CliRunner().invoke(cli, ["status", live.key], env=server.env).output
    assert "step 2: cart" in shown


@on_sqlite
def test_segment_follows_a_visitor_who_signs_in_between_steps(api, log):
    live = Live(api, *METRICS)

    def call(row):
        exposure = {"experiment_id": live.key, "variation_name": row.variant}
        what = {"event": "Experiment Viewed", "properties": exposure}
        who = "userId" if row.event == "paid" else "anonymousId"
        return (what if pd.isna(row.event) else {"event": row.event}) | {
            "type": "track",
            who: f"{who}-{row.unit}",
            "messageId": row.id,
            "timestamp": row.time.isoformat(),
        }

    links = [
        {"type": "identify", "userId": f"userId-{unit}", "anonymousId": f"anonymousId-{unit}"}
        for unit in log.unit.unique()
    ]
    calls = list(map(call, log.itertuples()))
    for batch in (calls[:700], links, calls[700:]):
        assert api.post("/v1/batch", json={"batch": batch}).json()["rejected"] == 0
    live.settle(days=4)
    check(live.status, log)


def step(name, unit="u", **since_start):
    return {"unit": unit, "time": at(**since_start), "values": {name: 1}}


def exposure(unit="u", variant="control", **since_start):
    return {"unit": unit, "variant": variant, "time": at(**since_start)}


def shares(rig):
    return [step["control"]["mean"] for step in rig.status["results"][0]["steps"]]


def test_a_unit_with_very_many_values_keeps_its_place(register):
    rig = register(FUNNEL)
    rig.send([exposure(hours=1), *(step("view", hours=5, minutes=m) for m in range(150))])
    rig.send([step("cart", hours=3), step("paid", hours=4), step("view", minutes=30)])
    assert shares(rig) == [1, 0, 0]
    rig.send([step("cart", hours=9), step("paid", hours=49)])
    assert shares(rig) == [1, 1, 0]
    rig.send([exposure(hours=0)])
    assert shares(rig) == [1, 1, 1]


def test_a_blind_experiment_hides_its_steps(register):
    rig = register(FUNNEL, method={"type": "fixed"})
    rig.send([exposure(), step("view")])
    assert rig.status["results"][0]["steps"] is None


def test_looks_wait_for_the_slowest_step(register):
    """Were the last step's feed enough, the missing carts would be zeros."""
    rig = register(FUNNEL | {"steps": ["cart", "paid"]})
    hours = range(120)
    rig.clock.set(days=5)
    rig.send([exposure(f"u{h}", ["control", "green"][h % 2], hours=h) for h in hours])
    rig.send([step("paid", f"u{h}", hours=h, minutes=2) for h in hours])
    assert "named 'cart'" in rig.status["summary"]
    carts = [step("cart", f"u{h}", hours=h, minutes=1) for h in hours]
    rig.send(carts[:30])
    rig.advance(days=9)
    assert rig.status["results"][0]["control"]["observed"]["n"] == 0
    assert health(rig.status)["late_events"] == "warn"
    rig.send(carts[30:])
    rig.advance(days=10)
    assert rig.status["results"][0]["control"]["observed"] == {"n": 60, "mean": 1}


def test_a_delayed_window_ends_after_its_delay(register):
    rig = register({"key": "visit", "type": "binary", "delay": "P7D", "window": "P7D"})
    rig.send([exposure(), step("visit")])
    rig.advance(days=13)
    assert "14 days after exposure" in rig.status["summary"]
    assert rig.status["pipeline"]["open_units"] == 1
    rig.stop()
    assert rig.send([step("visit", days=13)]) == ["accepted"]
    rig.advance(days=17)
    assert rig.status["results"][0]["control"]["observed"] == {"n": 1, "mean": 1}
    assert rig.status["pipeline"]["open_units"] == 0


def test_the_planner_adds_the_delay_to_its_days():
    rate = {"key": "m", "type": "binary", "window": "P7D", "baseline": 0.2}
    rate |= {"mde": {"relative": 0.1}}
    plain, delayed = (
        peekproof.plan({"variants": ["a", "b"], "metrics": [rate | more], "units_per_day": 1000})
        for more in ({}, {"delay": "P7D"})
    )
    assert delayed.sample_size == plain.sample_size
    assert dict(delayed.days) == pytest.approx({k: v + 7 for k, v in plain.days}, abs=0.05)
    assert delayed.fixed_days == pytest.approx(plain.fixed_days + 7)
    assert delayed.units_before_alarm > 7 * 500 > plain.units_before_alarm


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (FUNNEL | {"window": "none"}, "ordered by their times"),
        (FUNNEL | {"steps": None}, "needs `steps`"),
        (FUNNEL | {"steps": ["a"]}, "at least 2"),
        (FUNNEL | {"steps": ["a", "a"]}, "must differ"),
        (FUNNEL | {"step_events": ["a", "b"]}, "for each of the `steps`"),
        (FUNNEL | {"track": {"event": "a"}}, "takes no `track`"),
        (FUNNEL | {"cap": [0, 1]}, "takes no `cap`"),
        (FUNNEL | {"covariate": "cart"}, "known before exposure"),
        (FUNNEL | {"type": "binary"}, "takes no `steps`"),
        ({"key": "m", "type": "mean", "window": "none", "delay": "P1D"}, "give a `window`"),
    ],
)
def test_what_cannot_work_is_refused(metric, cause):
    with pytest.raises(InvalidInputError, match=cause):
        peekproof.Experiment(plan(metric))
