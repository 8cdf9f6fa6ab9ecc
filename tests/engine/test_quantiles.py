"""Quantile metrics and caps by quantile, from events to the verdict."""

from math import exp
from random import Random

import numpy as np
import pytest

import peekproof
from peekproof.audit.verify import verify
from peekproof.design.metric_types import TYPES, MetricType
from peekproof.errors import InvalidInputError
from peekproof.looks import cap
from peekproof.units.commands import Settle
from tests.engine.test_calendar import backfill, live
from tests.live import PURCHASE, REVENUE, Live, at, plan, rate, units, with_values

P95 = {"key": "ms", "type": "quantile", "quantile": 0.95, "window": "none", "direction": "decrease"}
DAILY = P95 | {"window": "P1D"}
CAPPED = REVENUE | {"cap": {"quantile": 0.9}}


def visits(days, an_hour, slower=1.0, name="ms", loads=(0, 1, 2, 6)):
    """Events in time order, as (hour, event). Some values come after a day's window."""
    random, events = Random(0), []
    for unit in range(days * 24 * an_hour):
        hour, variant, own = unit / an_hour, random.choice(["control", "green"]), random.gauss()
        segments = {"os": random.choice(["ios", "web"])}
        events.append((hour, {"unit": unit, "variant": variant, "segments": segments}))
        for load in range(random.choice(loads)):
            ms = 200 * exp(0.3 * own + random.gauss(0, 0.4)) * slower ** (variant == "green")
            value = {"unit": unit, "id": load, "values": {name: round(ms)}}
            events.append((hour + random.uniform(0, 30), value))
    return [(h, e | {"time": at(hours=h)}) for h, e in sorted(events, key=lambda pair: pair[0])]


def in_windows(events, name="ms"):
    """For each variant, each unit's values in its first day."""
    exposed = {e["unit"]: (hour, e["variant"]) for hour, e in events if "variant" in e}
    found = {"control": {}, "green": {}}
    for hour, event in events:
        since, variant = exposed[event["unit"]]
        own = found[variant].setdefault(event["unit"], [])
        own += [event["values"][name]] if "values" in event and hour < since + 24 else []
    return found


def rulings(rig):
    return [entry for entry in rig.history if entry.get("kind") in ("look", "decision")]


def test_a_p95_guardrail_stops_a_win_on_the_mean(api):
    """Most loads get quicker, and one in twelve far slower."""
    rng = np.random.default_rng(0)
    control, green = (rng.lognormal(np.log(230), 0.5, (2, 1500)) * [[1], [0.6]]).round()
    green[::12] += 650
    mean = {"key": "mean", "field": "ms", "type": "mean", "window": "none", "direction": "decrease"}
    test = Live(
        api, mean, P95 | {"role": "guardrail", "margin": {"relative": 0.05}}, sample_size=3000
    )
    test.send(units("ms", control=control.tolist(), green=green.tolist()))
    status = test.status
    assert [status["verdict"], *(r["verdict"] for r in status["results"])] == [
        "worse",
        "better",
        "worse",
    ]
    for arm, values in (("control", control), ("treatment", green)):
        exact = np.quantile(values, 0.95, method="inverted_cdf")
        assert status["results"][1][arm]["mean"] == pytest.approx(exact, rel=0.01)
    assert verify(api.get(f"{test.path}/log").content.splitlines()).verdict == "worse"
    assert "The p95 of the units" in api.get(f"/experiments/{test.key}").text


def test_windowed_values_give_the_same_looks_live_and_shuffled(register):
    events, fields = (
        visits(9, 4, slower=0.7),
        {"sample_size": 700, "segments": {"os": ["ios", "web"]}},
    )
    running, filled = (register(DAILY, **fields) for _ in range(2))
    list(live(running, events, 12 * 24, step=36))
    arms = in_windows(events)
    Random(0).shuffle(events)
    status = backfill(filled, events, 12)
    assert rulings(running) == [pytest.approx(entry) for entry in rulings(filled)]
    assert verify(running.export()).verdict == status["verdict"] == "better"
    exact = np.quantile(np.hstack([*arms["green"].values()]), 0.95, method="inverted_cdf")
    expected = {"n": len(arms["green"]), "mean": pytest.approx(exact, rel=0.01)}
    assert status["results"][0]["treatment"]["observed"] == expected
    assert sum(each["treatment"]["n"] for each in status["segments"]) == expected["n"]


@pytest.mark.parametrize("metric", [DAILY, P95])
def test_the_alarm_sounds_on_open_windows_however_they_are_batched(metric):
    events = [e for hour, e in visits(1, 80, 3, loads=[1 if metric is P95 else 4]) if hour < 20]
    results = []
    for size in (137, 9000):
        test = peekproof.Experiment(
            plan(metric, sample_size=50_000, segments={"os": ["ios", "web"]})
        )
        for start in range(0, len(events), size):
            test.send(events[start : start + size])
        (alarm,) = test.status.alarms
        results.append((alarm.summary, test.status.results[0].so_far))
    assert results[0] == results[1]


@pytest.mark.parametrize("method", [{"type": "anytime"}, {"type": "bayesian", "prior_sd": 50}])
def test_values_that_are_all_tied_can_still_be_decided(method):
    events = units("ms", control=[200] * 600, green=[100] * 600)
    result = peekproof.analyze(plan(P95, method=method), events).results[0]
    assert (result.verdict, result.quantile, result.difference.estimate) == ("better", 0.95, -100)


def test_a_unit_with_many_values_is_one_unit(register):
    rig, events = register(DAILY, sample_size=200, min_duration="none"), visits(2, 4)
    bot = next(e for _, e in events if e.get("variant") == "green")
    rig.clock.set(days=5)
    for part in range(3):
        slow = {"unit": bot["unit"], "time": bot["time"], "values": {"ms": 9000}}
        rig.send([slow | {"id": f"{part}-{n}"} for n in range(90)] + [bot])
    result = backfill(rig, events, 5)["results"][0]
    assert (result["treatment"]["mean"], result["decision"]) == (9000, None)
    assert "none dominant" in result["waiting_for"]
    assert verify(rig.export()).verdict == rig.status["verdict"]


@pytest.mark.parametrize(("loads", "state"), [(10, "pass"), (150, "warn")])
def test_a_unit_that_can_set_the_quantile_alone_is_an_outlier(loads, state):
    events = [event for _, event in visits(3, 4)]
    slow = {"unit": 0, "time": at(hours=1), "values": {"ms": 9000}}
    status = peekproof.analyze(plan(DAILY), events + [slow | {"id": -n - 1} for n in range(loads)])
    assert {check.check: check.state for check in status.health}["outliers"] == state


def test_a_cap_is_fixed_by_the_first_values_of_all_variants(register):
    rng = np.random.default_rng(1)
    control, green = rng.lognormal(3, 1, (2, 1000)) * (rng.random((2, 1000)) < 0.5)
    green[3] = 1e40
    rig, events = (
        register(CAPPED, sample_size=2000),
        units("revenue", control=control.tolist(), green=green.tolist()),
    )
    rig.send(events[:200])
    assert rig.status["results"][0]["waiting_for"] == "enough values to fix its cap"
    rig.replica().send(events[200:])
    values = np.array([event["values"]["revenue"] for event in events])
    limit, status = np.quantile(values[values != 0][:200], 0.9, method="inverted_cdf"), rig.status
    result = status["results"][0]
    assert (result["cap"], status["pipeline"]["capped"]) == (
        limit,
        {"revenue": sum(values > limit)},
    )
    assert result["treatment"]["mean"] == pytest.approx(np.minimum(green, limit).mean())
    assert verify(rig.export()).verdict == status["verdict"]


def test_a_windowed_cap_is_the_same_live_and_shuffled(register, monkeypatch):
    monkeypatch.setattr(cap, "_CHANGES", 300)
    events = visits(9, 4, slower=1.5, name="revenue")
    next(e for _, e in events if "values" in e)["values"]["revenue"] = 1e40
    running, filled = (register(CAPPED | {"window": "P1D"}, sample_size=800) for _ in range(2))
    early, *_ = (status["results"][0] for status in live(running, events, 12 * 24, step=18))
    assert (early["cap"], early["so_far"], early["control"]["mean"]) == (None, None, None)
    totals = {
        arm: np.array([sum(v) for v in own.values()])
        for arm, own in in_windows(events, "revenue").items()
    }
    Random(0).shuffle(events)
    status = backfill(filled, events, 12)
    result, everyone = status["results"][0], np.hstack([*totals.values()])
    assert rulings(running) == [pytest.approx(entry) for entry in rulings(filled)]
    assert (everyone[everyone > 0] > result["cap"]).mean() == pytest.approx(0.1, abs=0.04)
    assert status["pipeline"]["capped"] == {"revenue": sum(everyone > result["cap"])}
    capped = np.minimum(totals["green"], result["cap"]).mean()
    assert result["treatment"]["observed"]["mean"] == pytest.approx(capped)
    assert verify(running.export()).verdict == status["verdict"] == "better"


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_a_whale_among_few_buyers_is_not_the_cap(window):
    metric = REVENUE | {"window": window, "cap": {"quantile": 0.99}}
    spent = [0 if unit % 5 else 10 + unit % 90 for unit in range(800)]
    spent[10] = 1e6
    events = [
        {"unit": n, "variant": ("control", "green")[n % 2], "id": 1, "values": {"revenue": value}}
        for n, value in enumerate(spent)
    ]
    test = peekproof.Experiment(plan(metric, sample_size=800))
    test.send(event | {"time": at(hours=n / 4)} for n, event in enumerate(events))
    test.settle()
    assert (test.status.results[0].cap, test.status.pipeline.capped) == (95, {"revenue": 1})


def _late_buyers(window, trials):
    """Green's orders are twice as large. Only some test orders come in the plan's first third."""
    rng, events = np.random.default_rng(0), []
    for n in range(900):
        spent = 1 if n < trials else (n > 300) * rng.lognormal(3, 0.3) * (1 + n % 2)
        event = {"unit": n, "variant": ("control", "green")[n % 2], "id": 1}
        events.append(event | {"values": {"revenue": spent}, "time": at(hours=n / 4)})
    metric = REVENUE | {"window": window, "cap": {"quantile": 0.99}}
    test = peekproof.Experiment(plan(metric, sample_size=900))
    test.send(events)
    test.settle()
    return test.status, next(check for check in test.status.health if check.check == "outliers")


@pytest.mark.parametrize("window", ["none", "P1D"])
@pytest.mark.parametrize("trials", [0, 1, 5])
def test_a_cap_waits_for_real_buyers(window, trials):
    status, outliers = _late_buyers(window, trials)
    assert 35 < status.results[0].cap < 90
    assert (status.verdict, outliers.state) == ("better", "pass")


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_a_cap_that_many_test_orders_fixed_is_named(window):
    status, outliers = _late_buyers(window, 30)
    assert status.results[0].cap < 20
    assert outliers.state == "warn"
    assert "clips over a third" in outliers.detail


def _guarded(quantile, margin, control, green):
    """The status of a clear win, with a guardrail on these values."""
    guardrail = P95 | {"role": "guardrail", "quantile": quantile, "margin": margin}
    test = peekproof.Experiment(plan(PURCHASE, guardrail, sample_size=2000))
    events = units(control=rate(0.1, 1000), green=rate(0.2, 1000))
    test.send(with_values(events, "ms", control=control, green=green))
    return test.status


@pytest.mark.parametrize(("medians", "margin"), [((1002, 1008), 2), ((1009.5, 1010.5), 5)])
def test_an_effect_finer_than_a_bucket_is_not_decided(medians, margin):
    arms = np.random.default_rng(0).normal(medians, 1, (1000, 2)).T.tolist()
    result = _guarded(0.5, {"absolute": margin}, *arms).results[1]
    assert result.decision is None
    assert result.difference.lower < medians[1] - medians[0] < result.difference.upper


@pytest.mark.parametrize(("slower", "doubted"), [(1, True), (100, False)])
def test_an_earlier_rules_verdict_within_a_bucket_is_not_advised(register, slower, doubted):
    rig = register(P95 | {"quantile": 0.5}, sample_size=2000, version=3)
    control, green = np.random.default_rng(0).normal([1009.5, 1009.5 + slower], 1, (1000, 2)).T
    rig.send(units("ms", control=control.tolist(), green=green.tolist()))
    assert rig.status["verdict"] == "worse"
    assert rig.status["summary"].startswith("Do not act on the result for green") == doubted


def test_a_guardrail_that_is_zero_in_both_variants_voids_nothing():
    status = _guarded(0.75, {"relative": 0.05}, rate(0.1, 1000), rate(0.1, 1000))
    assert (status.winner, status.results[1].verdict) == ("green", "safe")


def test_later_and_larger_values_do_not_raise_a_backfills_cap(register, monkeypatch):
    monkeypatch.setattr(cap, "_CHANGES", 100)
    events = visits(9, 4, name="revenue")
    for hour, event in events:
        if "values" in event and hour > 5 * 24:
            event["values"]["revenue"] *= 10
    running, filled = (register(CAPPED | {"window": "P1D"}, sample_size=800) for _ in range(2))
    *_, last = live(running, events, 4 * 24, step=16)
    # The first 54 hours' units have a quantile of 1,336, which is in the bucket up to 1,340.
    assert backfill(filled, events, 12)["results"][0]["cap"] == last["results"][0]["cap"] == 1340


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_a_stop_fixes_a_cap_that_has_too_few_values(register, window):
    rig = register(CAPPED | {"window": window}, sample_size=100_000)
    rig.clock.set(days=9)
    rig.send([event for _, event in visits(1, 5, name="revenue", loads=[1])])
    rig.apply(Settle(rig.clock()))
    assert rig.status["results"][0]["cap"] is None
    rig.stop()
    result = rig.status["results"][0]
    assert None not in (result["cap"], result["difference"], result["p_value"])


@pytest.mark.parametrize(
    ("metric", "fields", "cause"),
    [
        (P95, {"source": "totals"}, "a quantile metric needs events, not totals"),
        (P95, {"design": "paired"}, "a quantile metric needs an independent design"),
        (P95 | {"quantile": None}, {}, "needs a `quantile`"),
        (P95 | {"cap": [0, 9]}, {}, "takes no `cap`"),
        (DAILY | {"covariate": "history"}, {}, "takes no `covariate`"),
        (REVENUE | {"quantile": 0.5}, {}, "takes no `quantile`"),
        (CAPPED, {"source": "totals"}, "a `cap` by quantile needs events"),
        (REVENUE | {"cap": {"quantile": 99}}, {}, "from 0.9 to 0.9999"),
        (P95 | {"mde": {"absolute": 9}}, {"sample_size": None}, "needs `baseline` and `sd`"),
    ],
)
def test_what_cannot_work_is_refused_by_name(metric, fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        peekproof.plan(plan(metric, **fields))


def test_one_class_is_a_whole_metric_type(register, request):
    request.addfinalizer(lambda: TYPES.pop("peak"))

    class Peak(MetricType):
        name = "peak"

        def _add(self, totals, position, age, amount):
            for place in self._places(position, age):
                totals[place] = max(totals[place], amount)

    figures = {"baseline": 200, "sd": 200, "mde": {"relative": 0.2}}
    rig = register({"key": "ms", "type": "peak", "window": "P1D"} | figures, sample_size=None)
    events = visits(9, 4, slower=1.5)
    result = backfill(rig, events, 12)["results"][0]
    peaks = [max(own, default=0) for own in in_windows(events)["green"].values()]
    assert result["treatment"]["observed"]["mean"] == pytest.approx(np.mean(peaks))
    assert verify(rig.export()).verdict == "better"
