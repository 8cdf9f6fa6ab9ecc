"""The harm alarm."""

from itertools import pairwise

import numpy as np
import pytest

from peekproof.looks.alarm import Watch
from peekproof.looks.feed import Feed
from peekproof.looks.state import AlarmState
from peekproof.timing import SECOND, to_micros
from peekproof.units import commands
from peekproof.units.outcomes import NO_OUTCOMES, Outcomes
from peekproof.verdicts.status import Status
from peekproof.web.advice import summary_after_alarms
from peekproof.webhooks import statements as webhooks
from tests.live import CRASH, PURCHASE, REVENUE, START, at, health, rate, units
from tests.looks.feeding import plan

WEEKLY = PURCHASE | {"window": "P7D"}


def checkout(n, green=0.0):
    """A twentieth of the control's units buy at once."""
    events = units(control=rate(0.05, n), green=rate(green, n))
    return [
        event
        | {"time": at(), "id": 1, "values": {"purchase": bought, "revenue": 30 * bought or None}}
        for event in events
        for bought in event["values"].values()
    ]


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("metric", [PURCHASE, WEEKLY, REVENUE | {"window": "P7D"}])
def test_a_dead_checkout_sounds_it_within_400_units_and_it_is_announced_once(
    register, monkeypatch, version, metric
):
    notices, rig = [], register(metric, sample_size=30_000, min_duration="P14D", version=version)
    monkeypatch.setattr(webhooks, "announce", lambda _, notice: notices.append(notice))
    for size in (100, 200, 100):
        assert bool(rig.status["alarms"]) == (size == 100 and len(notices) == 1)
        rig.send(checkout(size))
        rig.recorder.analyse(rig.experiment)
    (alarm,) = rig.status["alarms"]
    assert (alarm["variant"], alarm["metric"]) == ("green", metric["key"])
    assert rig.status["summary"].startswith("Alarm: so far, green is worse") or metric is PURCHASE
    assert [notice.type for notice in notices].count("experiment.alarm") == 1
    assert [entry.get("kind") for entry in rig.history].count("alarm") == 1


def test_two_alarms_say_once_how_to_withdraw(register):
    rig = register(WEEKLY, REVENUE | {"window": "P7D", "role": "primary"}, sample_size=30_000)
    rig.send(checkout(600))
    status = Status.model_validate(rig.status)
    assert (status.summary.count("Alarm:"), status.summary.count("`withdrawn`")) == (2, 1)
    assert "Alarm" not in summary_after_alarms(status)


def test_a_blind_experiment_has_it_with_no_figures(register):
    rig = register(WEEKLY, method={"type": "fixed"})
    rig.send(checkout(400))
    (alarm,), result = rig.status["alarms"], rig.status["results"][0]
    assert not any(map(str.isdigit, alarm["summary"]))
    assert (result["so_far"], result["control"]["observed"]["mean"]) == (None, None)


@pytest.mark.parametrize(("green", "sounds"), [(0.12, False), (0.3, True)])
def test_a_guardrail_s_threshold_is_its_margin(register, green, sounds):
    rig = register(WEEKLY, CRASH | {"window": "P7D"}, sample_size=30_000)
    events = units("crash", control=rate(0.03, 1500), green=rate(green, 1500))
    rig.send([event | {"time": at()} for event in events])
    assert [alarm["metric"] for alarm in rig.status["alarms"]] == ["crash"] * sounds


def test_it_ends_when_the_purchases_turn_out_to_have_been_only_delayed(register):
    rig, events = register(WEEKLY, sample_size=30_000), checkout(400)
    rig.send(events)
    assert rig.status["alarms"]
    green = [event["unit"] for event in events if event["variant"] == "green"]
    rig.send(
        [{"unit": unit, "values": {"purchase": 1}, "time": at(hours=9)} for unit in green[:20]]
    )
    assert rig.status["alarms"] == []


def test_a_variant_that_is_only_behind_does_not_sound_it(register):
    rig, events = register(WEEKLY, sample_size=30_000), checkout(2000, green=0.05)
    rig.send(sorted(events, key=lambda event: event["variant"]))
    assert "alarm" not in [entry.get("kind") for entry in rig.history]


@pytest.mark.parametrize("seed", range(5))
def test_fewer_but_larger_orders_do_not_sound_it(register, seed):
    rig, draws = (
        register(REVENUE, sample_size=30_000),
        np.random.default_rng(seed).random((2, 1500)),
    )
    rig.send(
        units(
            "revenue",
            control=((draws[0] < 0.2) * 50).tolist(),
            green=((draws[1] < 0.1) * 100).tolist(),
        )
    )
    assert "alarm" not in [entry.get("kind") for entry in rig.history]


def exposures_then_purchases(rig, green):
    events = checkout(500, green)
    rig.send([event | {"values": None} for event in events])
    rig.send(sorted(events, key=lambda event: event["variant"]))


@pytest.mark.parametrize("metric", [WEEKLY, REVENUE | {"window": "P7D"}])
def test_purchases_that_come_a_variant_at_a_time_do_not_sound_it(register, metric):
    rig = register(metric, sample_size=30_000)
    for _ in range(4):
        exposures_then_purchases(rig, green=0.05)
    assert "alarm" not in [entry.get("kind") for entry in rig.history]
    assert "late_events" not in health(rig.status)


@pytest.mark.parametrize("then", ["settle", "double"])
def test_a_variant_whose_purchases_never_follow_sounds_it_after_all(register, then):
    rig = register(WEEKLY, sample_size=30_000)
    exposures_then_purchases(rig, green=0)
    rig.recorder.analyse(rig.experiment)
    assert (rig.status["alarms"], health(rig.status)["late_events"]) == ([], "warn")
    if then == "settle":
        rig.apply(commands.Settle(to_micros(START)))
    else:
        rig.send([event | {"values": None} for event in checkout(500)])
    assert [alarm["variant"] for alarm in rig.status["alarms"]] == ["green"]


@pytest.mark.parametrize("seed", range(4))
def test_batching_changes_nothing_about_bursts(seed):
    random, steps = np.random.default_rng(seed), np.arange(3000)
    exposed = steps % 250 < 200
    variant = np.where(exposed, steps % 2, (steps // 250 + seed % 2) % 4 // 2)

    def rows(own, columns):
        ones = np.ones((own.sum(), columns))
        return Outcomes(steps[own], variant[own], ones, ones[:, :0].astype(int), steps[own] + 1)

    registration, _ = plan(30_000, {"type": "binary", "window": "P7D", "covariate": "none"})
    feed = Feed([NO_OUTCOMES], exposed, steps * (seed + 1) * 20 * SECOND)
    feed.exposures, feed.changes = rows(exposed, 0), {0: rows(~exposed, 1)}

    def changes(cuts):
        watch = Watch(registration, registration.metrics[0], AlarmState())
        return [
            (start + step, sounds)
            for start, end in pairwise([0, *cuts, len(steps)])
            for step, _, sounds in watch.observe(feed.within(start, end - start), 0, ())
        ], watch.state

    assert changes([])[0]
    assert changes(np.unique(random.integers(1, len(steps), 60)).tolist()) == changes([])
