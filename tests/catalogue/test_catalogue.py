import json
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pytest

import peekproof
from peekproof.audit.verify import verify
from peekproof.errors import InvalidInputError
from tests.live import Live, at, on_sqlite, plan, rate, units

MDE = {"mde": {"relative": 0.1}}
RATE = {"type": "binary", "window": "none"}
MEAN = {"type": "mean", "window": "none"}

_names = count()


@pytest.fixture
def name():
    return f"metric-{next(_names)}"


def define(api, name, expect=201, **fields):
    reply = api.put(f"/v1/metrics/{name}", json=fields)
    assert reply.status_code == expect, reply.text
    return reply.json()


def entry(api, name):
    return api.get(f"/v1/metrics/{name}").json()


def ran(api, name, control, metric=RATE, green=None, stop=True, **fields):
    live = Live(api, {"key": name} | metric, **{"sample_size": 10**6} | fields)
    live.send(units(name, control=control, green=control if green is None else green))
    if stop:
        live.post("/stop")
    return live


def using(name, **fields):
    return plan({"use": name} | MDE | fields) | {"sample_size": None}


def test_an_entry_is_defined_listed_replaced_and_deleted(api, name):
    made = define(api, name, **RATE, description="Bought.")
    assert (made["definition"], made["description"], made["baseline"]) == (RATE, "Bought.", None)
    assert made in api.get("/v1/metrics").json()["items"]
    assert define(api, name, 200, **MEAN, key=name, sd=3)["sd"] == 3
    assert entry(api, name)["definition"] == MEAN | {"sd": 3}
    assert [api.delete(f"/v1/metrics/{name}").status_code for _ in range(2)] == [204, 404]
    assert api.get(f"/v1/metrics/{name}").status_code == 404


@pytest.mark.parametrize(
    ("key", "fields", "cause"),
    [
        ("a", {"type": "binary"}, "window"),
        ("a", RATE | {"cap": [0, 1]}, "takes no `cap`"),
        ("a", MEAN | {"cap": [None, 0]}, "erase every positive value"),
        ("a", MEAN | {"covariate": "a"}, "known before exposure"),
        ("a", RATE | {"use": "b"}, "Unknown field"),
        ("a", RATE | {"key": "b"}, "the path's is 'a'"),
        ("a%20b", RATE, "letters, digits"),
        ("a%00", RATE, "letters, digits"),
    ],
)
def test_a_definition_that_nothing_could_use_is_refused(api, key, fields, cause):
    assert cause in define(api, key, 422, **fields)["detail"]
    assert api.get(f"/v1/metrics/{key}").status_code == 404


@on_sqlite
def test_the_latest_five_controls_are_pooled(api, name):
    rng = np.random.default_rng(1)
    arms = [rng.normal(10 + at, 2 + at, 120 + 40 * at) for at in range(6)]
    lives = [ran(api, name, arm.tolist(), MEAN, green=(arm + 50).tolist()) for arm in arms]
    learnt = define(api, name, **MEAN)
    assert [c["experiment"] for c in learnt["learnt_from"]] == [live.key for live in lives[:0:-1]]
    assert learnt["baseline"] == pytest.approx(np.concatenate(arms[1:]).mean())
    variance = np.average([a.var(ddof=1) for a in arms[1:]], weights=[len(a) for a in arms[1:]])
    assert learnt["sd"] == pytest.approx(variance**0.5)


@on_sqlite
def test_only_ended_windows_teach(api, name):
    funnel = {"type": "funnel", "steps": [f"{name}-cart", name], "window": "P1W", "delay": "P1D"}
    live, now = Live(api, {"key": name} | funnel), datetime.now(UTC)

    def send(days_ago, share):
        exposed, acted = (now - timedelta(days_ago - after) for after in (0, 1))
        for event in units(name, control=rate(share, 200), green=rate(share, 200)):
            values = event.pop("values") | {f"{name}-cart": 1}
            yield event | {"time": exposed}
            yield {"unit": event["unit"], "time": acted, "values": values}

    live.send([*send(10, 0.2), *send(7, 0.9)])
    live.post("/settle", {"through": now})
    live.post("/stop")
    assert define(api, name, **funnel | {"window": "P7D"})["baseline"] == pytest.approx(0.2)
    assert api.post("/v1/plans", json=using(name)).is_success
    assert define(api, name, 200, **funnel | {"delay": None})["baseline"] is None


@on_sqlite
def test_a_control_whose_feed_broke_teaches_nothing(api, name):
    metric = {"type": "binary", "window": "PT1H"}
    define(api, name, **metric)
    live = Live(api, {"key": name} | metric, sample_size=10**6)
    exposures = [
        {"unit": u, "variant": ("control", "green")[u % 2], "time": at(minutes=10 * u)}
        for u in range(600)
    ]
    orders = [e | {"values": {name: 1}} for e in exposures if e["unit"] % 4 < 2]
    live.send(exposures + [e for e in orders if e["variant"] == "green" or e["unit"] < 300])
    live.settle(days=5)
    live.post("/stop")
    assert entry(api, name)["baseline"] is None
    live.send(orders)
    live.settle(days=5)
    assert entry(api, name)["baseline"] == 0.5


def test_a_late_value_changes_what_was_learnt(api, name):
    live = Live(api, {"key": name, "type": "binary", "window": "P1D"})
    sent = [e | {"time": at()} for e in units(name, control=rate(0.2, 200), green=rate(0.2, 200))]
    live.send(sent)
    live.post("/stop")
    live.settle(days=2)
    assert define(api, name, type="binary", window="P1D")["baseline"] == pytest.approx(0.2)
    live.send([sent[0] | {"values": {name: 1}}])
    assert entry(api, name)["baseline"] == pytest.approx(0.205)


@on_sqlite
def test_what_could_mislead_teaches_nothing(api, name):
    sound = ran(api, name, rate(0.2, 200))
    others = rate(0.5, 300)
    blind = ran(api, name, others, method={"type": "fixed"})
    invalid = ran(api, name, others, green=rate(0.5, 100))
    assert (blind.result["control"]["mean"], invalid.status["verdict"]) == (None, "invalid")
    ran(api, name, others, stop=False)
    ran(api, name, others, MEAN)
    ran(api, name, others, audience={"country": ["DE"]})
    ran(api, name, others[:50])
    ran(api, name, [0] * 300)
    learnt = define(api, name, **RATE)
    assert [control["experiment"] for control in learnt["learnt_from"]] == [sound.key]
    assert (learnt["baseline"], learnt["sd"]) == (pytest.approx(0.2), None)


@on_sqlite
def test_use_and_an_mde_are_a_whole_metric(api, name):
    define(api, name, **RATE, direction="decrease")
    refused = api.post("/v1/plans", json=using(name)).json()["detail"]
    assert "needs `baseline`, as no past experiment" in refused
    ran(api, name, rate(0.25, 200))
    body = using(name)
    spelt = RATE | MDE | {"key": name, "direction": "decrease", "baseline": 0.25}
    expected = api.post("/v1/plans", json=body | {"metrics": [spelt]}).json()
    assert api.post("/v1/plans", json=body).json() == expected
    registered = api.post("/v1/experiments", json=body).json()
    assert registered["plan"] == expected
    assert {"baseline", "direction"} < set(registered["registration"]["metrics"][0]["copied"])
    assert peekproof.plan(registered["registration"]).sample_size == expected["sample_size"]


@on_sqlite
def test_other_fields_override_and_take_the_figures_of_what_they_measure(api, name):
    define(api, name, **MEAN, cap=[0, 9], baseline=4, sd=2, margin={"absolute": 1}, **MDE)
    ran(api, name, [5, 15] * 100, MEAN)
    uses = [
        {"use": name, "sd": 3},
        {"use": name, "key": "uncapped", "cap": None},
        {"use": name, "key": "low", "cap": [0, 5]},
        {"use": name, "key": "guard", "role": "guardrail"},
    ]
    own, uncapped, low, guard = Live(api, *uses).registered["registration"]["metrics"]
    assert [m["field"] for m in (own, uncapped, low, guard)] == [name] * 4
    assert (own["baseline"], own["sd"], own["margin"], own["mde"]) == (4, 3, None, MDE["mde"])
    assert (uncapped["baseline"], uncapped["sd"]) == pytest.approx((10, 5), abs=0.02)
    assert (low["baseline"], low["sd"]) == (None, None)
    assert (guard["margin"], guard["mde"]) == ({"absolute": 1}, None)


@on_sqlite
def test_a_learnt_spread_follows_a_baseline_of_your_own(api, name):
    ran(api, name, [5, 15] * 100, MEAN)
    assert define(api, name, **MEAN, baseline=20)["sd"] == pytest.approx(10, rel=0.01)
    uses = [{"use": name, "key": str(given), "baseline": given} for given in (100, 2.5, -1)]
    metrics = Live(api, {"use": name}, *uses).registered["registration"]["metrics"]
    assert [metric["sd"] for metric in metrics] == pytest.approx([10, 50, 2.5, 5], rel=0.01)


@on_sqlite
def test_a_retry_gets_the_plan_that_was_registered(api, name):
    define(api, name, **RATE)
    ran(api, name, rate(0.2, 200))
    body = using(name, direction="decrease")
    path = f"/v1/experiments/{body['key']}"
    first = api.post("/v1/experiments", json=body).json()
    api.post(f"{path}/events", json=units(name, control=[1], green=[0]))
    for change in (
        lambda: ran(api, name, rate(0.6, 200)),
        lambda: define(api, name, 200, **MEAN, cap=[0, 5], baseline=1, sd=1),
        lambda: api.delete(f"/v1/metrics/{name}"),
    ):
        change()
        for again in (api.post("/v1/experiments", json=body), api.put(path, json=body)):
            assert (again.status_code, again.json()) == (200, first)
    assert api.post("/v1/experiments", json=first["registration"]).status_code == 200
    define(api, name, **RATE, baseline=0.2)
    for other in (using(name), using(name, direction="decrease", baseline=0.3)):
        assert api.post("/v1/experiments", json=other | {"key": body["key"]}).status_code == 409
    verify(api.get(f"{path}/log").content.splitlines())


@on_sqlite
def test_a_replacement_takes_todays_catalogue(api, name):
    define(api, name, **RATE, baseline=0.2)
    body = using(name)
    api.post("/v1/experiments", json=body)
    define(api, name, 200, **RATE, baseline=0.3)
    replaced = api.put(f"/v1/experiments/{body['key']}", json=body).json()
    assert replaced["registration"]["metrics"][0]["baseline"] == 0.3


@pytest.mark.parametrize("route", ["/v1/plans", "/v1/experiments"])
def test_mistakes_in_a_use_are_named(api, route):
    api.put("/v1/metrics/checkout-rate", json=RATE)
    for metric, cause in [
        ({"use": "checkout_rate"}, "Did you mean 'checkout-rate'?"),
        ({"use": "\0"}, "has no metric"),
        ({"use": "checkout-rate", "mde": 0.1}, '{"relative": 0.05}'),
        ({"use": "checkout-rate", "key": ["a"]}, "metrics.0.key"),
        ({"use": "checkout-rate", "windw": "P1D"}, "Unknown field"),
    ]:
        reply = api.post(route, json=plan(metric))
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


def test_offline_a_use_is_refused_even_beside_a_type():
    with pytest.raises(InvalidInputError, match="`use` needs a service's catalogue"):
        peekproof.plan(plan({"use": "purchase", "key": "purchase"} | RATE))


def test_the_command_registers_a_use(server, tmp_path):
    define(server.client, "by-command", **RATE, baseline=0.1)
    (file := tmp_path / "plan.json").write_text(json.dumps(using("by-command")))
    assert "Registered live-" in server.run("register", file).stdout
    assert "`use` needs a service's catalogue" in server.run("plan", file).stderr
