"""The alarm for a treatment that breaks part-way."""

from functools import reduce
from math import e, log

import numpy as np
import pytest

from peekproof.audit.verify import verify
from peekproof.looks.collapse import collapses
from peekproof.looks.state import Collapse
from peekproof.units.commands import Serve
from tests.engine.test_calendar import DAILY, live, shop


def stream(seed, chances):
    """The counts at each conversion, for pairs of units with these chances in the treatment."""
    rng = np.random.default_rng(seed)
    converts = rng.random((2, len(chances))) < [np.full(len(chances), 0.1), chances]
    counts = np.vstack([np.arange(len(chances)) + 1.0, converts.cumsum(axis=1)])
    return counts[:, converts.any(axis=0)]


def test_the_sum_is_the_likelihood_ratio_of_the_likeliest_start():
    counts = stream(0, [0.1] * 3000 + [0.002] * 1200)
    proven, _, after = collapses(Collapse(), counts, odds=1, kept=0.9, alpha=0.001)
    theirs, own = counts[1:, -1:] - counts[1:]
    sound, broken = 0.9 / 1.9, 0.018 / 1.018
    ratios = own * log(broken / sound) + theirs * log((1 - broken) / (1 - sound))
    assert after.sums[0] / 1024 == pytest.approx(ratios.max(), abs=0.1)
    assert (proven[counts[0] <= 3000].any(), proven[-1]) == (False, True)
    starts = np.arange(10**6) + 1 + e
    assert (1 / (starts * np.log(starts) ** 2)).sum() < 1


@pytest.mark.parametrize("seed", range(3))
def test_batching_changes_nothing(seed):
    counts = stream(seed, [0.1] * 2000 + [0.0] * 700 + [0.1] * 2000)
    proven, lasts, after = collapses(Collapse(), counts, 1, 0.9, 0.001)

    def extend(so_far, part):
        own = collapses(so_far[2], part, 1, 0.9, 0.001)
        return np.append(so_far[0], own[0]), np.append(so_far[1], own[1]), own[2]

    parts = reduce(extend, np.array_split(counts, 97, axis=1), ([], [], Collapse()))
    assert np.array_equal(parts[:2], [proven, lasts])
    assert parts[2] == after
    assert (lasts.any(), lasts[-1]) == (True, False)


@pytest.mark.parametrize("metric", [DAILY, DAILY | {"type": "mean"}], ids=["rate", "amount"])
def test_a_winner_that_dies_sounds_the_alarm_within_hours_and_until_it_is_mended(register, metric):
    def chance(green, day):
        return 0.1 * (1 + green) * (not green or not 3 < day < 3.25)

    events = [(hour, event | {"id": 1}) for hour, event in shop(4, 200, chance, hours=0.1)]
    rig = register(metric)
    assert not any(status["alarms"] for status in live(rig, events, 72, step=24))
    *_, broken = live(rig, events, 77, since=72, step=1)
    assert broken["summary"].startswith("Alarm: purchase has lately collapsed in green")
    *_, mended = live(rig, events, 95, since=77, step=6)
    assert not mended["alarms"]
    assert [entry.get("kind") for entry in rig.history].count("alarm") == 2
    assert verify(rig.export()).verdict == mended["verdict"]


@pytest.mark.parametrize(
    "chance",
    [
        lambda green, day: 1 if not green and 3 < day < 3.04 else 0.03,
        lambda green, day: 0.1 * (day < 3),
    ],
    ids=["a mail to the control", "both stop"],
)
def test_a_variant_must_fall_against_both_the_control_and_its_own_past(register, chance):
    events = shop(3.5, 400, lambda green, day: chance(green, day) + 0.01 * green * (day < 3))
    assert not any(status["alarms"] for status in live(register(DAILY), events, 84))


def test_values_that_are_flushed_by_variant_are_no_collapse(register):
    events = shop(1, 2000, lambda *_: 0.1, hours=0.1)
    green = {event["unit"] for _, event in events if event.get("variant") == "green"}
    flushed = [
        (hour // 1 + 0.98 + 0.01 * (e["unit"] in green) if "values" in e else hour, e)
        for hour, e in events
    ]
    rig = register(DAILY)
    list(live(rig, sorted(flushed, key=lambda pair: pair[0]), 12, step=1))
    assert "alarm" not in [entry.get("kind") for entry in rig.history]


def test_a_second_break_sounds_it_however_long_the_first_was(register):
    def chance(green, day):
        return 0.1 * (1 + green) * (not green or not (2 < day < 2.5 or day > 4))

    rig, events = register(DAILY), shop(4.25, 200, chance, hours=0.1)
    sounding = [bool(status["alarms"]) for status in live(rig, events, 102)]
    assert (sounding[9], sounding[15], sounding[16]) == (True, False, True)


def test_each_variant_may_flush_its_exposures_and_then_its_purchases(register):
    events = shop(1, 1000, lambda *_: 0.1, hours=0.1)
    green = {event["unit"] for _, event in events if event.get("variant") == "green"}
    flushed = [
        (hour // 2 * 2 + 1.9 + 0.02 * (e["unit"] in green) + 0.01 * ("values" in e), e)
        for hour, e in events
    ]
    rig = register(DAILY)
    list(live(rig, sorted(flushed, key=lambda pair: pair[0]), 12, step=2))
    assert "alarm" not in [entry.get("kind") for entry in rig.history]


def test_a_collapse_outlasts_a_pause(register):
    events = shop(3, 200, lambda green, day: 0.1 * (1 + green * (1 if day < 2 else -1)), hours=0.1)
    rig = register(DAILY)
    list(live(rig, events, 54))
    rig.apply(Serve(withdrawn=["green"]))
    list(live(rig, events, 55, since=54, step=1))
    rig.apply(Serve())
    for status in (rig.status, *live(rig, events, 57, since=55, step=1)):
        assert "has lately collapsed" in status["alarms"][0]["summary"]
