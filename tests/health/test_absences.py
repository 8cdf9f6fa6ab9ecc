"""A windowed value that never comes for the units that should have it."""

from datetime import UTC, datetime, timedelta

import pytest

import peekproof

START = datetime(2026, 3, 2, tzinfo=UTC)
UNITS = range(2000)
BOUGHT = {"key": "bought", "type": "binary", "window": "P1D"}
CRASHED = BOUGHT | {
    "key": "crashed",
    "role": "guardrail",
    "direction": "decrease",
    "margin": {"absolute": 0.05},
}
OLD, NEW = UNITS[::2], UNITS[1::2]


def timed(unit):
    return {"unit": unit, "time": START + timedelta(minutes=6 * unit)}


def values(name, units, amount=1):
    return [timed(unit) | {"values": {name: amount}} for unit in units]


def run(metrics, *outcomes):
    test = peekproof.Experiment(
        {"variants": ["old", "new"], "sample_size": 2000, "metrics": metrics}
    )
    test.send(timed(unit) | {"variant": ("old", "new")[unit % 2]} for unit in UNITS)
    for events in outcomes:
        test.send(events)
        test.settle()
    return test.status


def missing(status):
    return next(check for check in status.health if check.check == "missing_outcomes")


TWINS = values("bought", NEW[::10]) + values("Bought", OLD[::10])


def test_a_control_that_misnames_its_purchases_does_not_lose():
    status = run([BOUGHT | {"baseline": 0.1}], TWINS)
    assert status.verdict == "continue"
    assert (
        "No value named 'bought' has come for old, though new has had 100" in missing(status).detail
    )
    assert "Events carry 'Bought'" in missing(status).detail


def test_once_they_are_sent_again_the_variants_are_alike():
    status = run([BOUGHT | {"baseline": 0.1}], TWINS, values("bought", OLD[::10]))
    assert (status.verdict, missing(status).state) == ("inconclusive", "pass")


def test_a_new_feature_can_win():
    used = values("bought", NEW[::10])
    assert (status := run([BOUGHT], used)).verdict == "better"
    assert "may only look good" in missing(status).detail
    assert run([BOUGHT | {"baseline": 0.1}], used, values("bought", [0], 0)).verdict == "better"


@pytest.mark.parametrize(
    ("planned", "verdict"), [({"baseline": 0.002}, "continue"), ({}, "better")]
)
def test_crashes_under_other_ids_are_named(planned, verdict):
    crashes = [event | {"unit": f"device-{event['unit']}"} for event in values("crashed", NEW[::5])]
    gain = values("bought", [*OLD[::10], *NEW[::4]])
    status = run([BOUGHT, CRASHED | planned], gain + crashes)
    assert status.verdict == verdict
    assert "Values named 'crashed' have come, but for no exposed unit" in missing(status).detail
    assert "missing outcomes" in status.summary
