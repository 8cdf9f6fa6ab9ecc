"""Outcomes whose times put them before their exposure."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

import peekproof
from peekproof.web.advice import next_step

START = datetime(2026, 3, 2, tzinfo=UTC)


def hours(count):
    return timedelta(hours=count)


def shop(seed, *, at_once=0.15, usual=0.3, ramp=1, people=600):
    """Each event after its true time. Some buy in their visit, and `usual` times a day anyway."""
    random = Random(seed)
    for unit in range(people):
        came = START + hours(96 * random.random() ** (1 / ramp))
        yield came, {"unit": unit, "variant": random.choice(["old", "new"])}
        times = [came + hours(random.expovariate(6))] * (random.random() < at_once)
        times += [
            came + hours(random.uniform(-48, 48)) for _ in range(8) if random.random() < usual / 2
        ]
        yield from ((time, {"unit": unit, "values": {"bought": 1}}) for time in times)


def statuses(events, window="P3D"):
    """Every 12 hours, of events that are sent as they happen."""
    metric = {"key": "bought", "type": "binary", "window": window}
    now, events = START, sorted(events, key=lambda timed: timed[0])
    test = peekproof.Experiment(
        {"variants": ["old", "new"], "sample_size": 5000, "metrics": [metric]}, clock=lambda: now
    )
    for _ in range(10):
        now += hours(12)
        test.send({"time": time} | event for time, event in events if time < now)
        events = [timed for timed in events if timed[0] >= now]
        yield test.status


def warned(status):
    return [check.detail for check in status.health if check.check == "event_times"]


@pytest.mark.parametrize(
    ("key", "misstate"),
    [
        ("variant", lambda time: time + hours(9)),
        ("values", lambda time: time - hours(5)),
        ("values", lambda time: time.replace(hour=0, minute=0)),
    ],
    ids=["exposures in Tokyo's time", "orders in New York's", "orders by date"],
)
def test_the_summary_names_the_cause(key, misstate):
    events = [
        (time, event | {"time": misstate(time)} if key in event else event)
        for time, event in shop(1, at_once=0.25, usual=0.02)
    ]
    *_, status = statuses(events)
    (detail,) = warned(status)
    assert "time zone" in detail
    assert detail in status.summary


def test_a_gain_that_they_hide_brings_no_advice_to_stop():
    def status(zone):
        metric = {"key": "bought", "type": "binary", "window": "P1D", "baseline": 0.2}
        plan = {"variants": ["old", "new"], "metrics": [metric | {"mde": {"relative": 0.3}}]}
        test, random = peekproof.Experiment(plan), Random(1)
        for unit in range(4000):
            came, variant = START + hours(unit / 16), ["old", "new"][unit % 2]
            times = [came + hours(0.1)] * (random.random() < 0.3 + 0.1 * (unit % 2))
            times += [came + hours(12)] * (unit // 2 % 20 == 0)
            bought = [{"unit": unit, "time": time, "values": {"bought": 1}} for time in times]
            test.send([{"unit": unit, "variant": variant, "time": came + hours(zone)}, *bought])
        test.settle()
        return test.status

    assert status(0).winner == "new"
    hidden = status(9)
    assert hidden.verdict == "futile"
    assert hidden.summary.startswith(f"Do not act on the result for new yet. {warned(hidden)[0]}")
    assert "Stopping is advised" not in hidden.summary
    assert next_step(hidden).startswith("Decide nothing yet")


@pytest.mark.parametrize("window", ["PT1H", "P3D"])
@pytest.mark.parametrize("ramp", [1, 6])
def test_history_and_young_windows_are_no_sign_of_it(window, ramp):
    assert not any(map(warned, statuses(shop(2, at_once=0, ramp=ramp), window)))


def test_a_return_visit_that_arrives_first_leaves_no_trace():
    events = list(shop(3, at_once=0.5, usual=0))
    returns = [e | {"time": time + hours(6)} for time, e in events if "variant" in e]
    metric = {"key": "bought", "type": "binary", "window": "P3D"}
    test = peekproof.Experiment(
        {"variants": ["old", "new"], "sample_size": 5000, "metrics": [metric]}
    )
    test.send(returns)
    test.send(event | {"time": time} for time, event in events if "values" in event)
    assert warned(test.status)
    test.send(event | {"time": time} for time, event in events if "variant" in event)
    assert not warned(test.status)
