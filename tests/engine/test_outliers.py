"""One enormous value spoils its own variant's figures and no other's, and health says so."""

import numpy as np
import pytest

import peekproof
from tests.live import REVENUE, at, plan

VARIANTS, UNITS, BOT = ["control", "green", "blue"], 900, 1e12
AMOUNTS = np.random.default_rng(0).normal(50, 5, UNITS)


def status_with(amounts, window="none", days=9, **fields):
    """Units come evenly over nine days, and each has its value up to half a day later."""
    metric = REVENUE | {"window": window}
    test = peekproof.Experiment(plan(metric, variants=VARIANTS, sample_size=UNITS, **fields))
    events = []
    for unit, amount in enumerate(amounts.tolist()):
        hours, segments = unit * 0.24, {"half": "ab"[unit // 3 % 2]}
        exposure = {"unit": unit, "variant": VARIANTS[unit % 3], "time": at(hours=hours)}
        events.append(exposure | ({"segments": segments} if fields else {}))
        events.append(
            {
                "unit": unit,
                "id": 1,
                "values": {"revenue": amount},
                "time": at(hours=hours + unit % 12),
            }
        )
    test.send(events)
    test.settle(at(days=days))
    return test.status


def arms_of(results):
    return {"control": results[0].control} | {each.variant: each.treatment for each in results}


def warns(status):
    return [check.state for check in status.health if check.check == "outliers"] == ["warn"]


@pytest.mark.parametrize("bot", [0, 1, 2, 100, 451, 699])
@pytest.mark.parametrize(("window", "days"), [("none", 9), ("P7D", 9), ("P7D", 17)])
def test_a_bot_anywhere_leaves_the_other_variants_figures_right(bot, window, days):
    clean = arms_of(status_with(AMOUNTS, window, days).results)
    status = status_with(np.where(np.arange(UNITS) == bot, BOT, AMOUNTS), window, days)
    assert warns(status)
    assert all(result.difference for result in status.results)
    # Open windows are predicted by one line for both variants, which is right at any slope.
    close = 0.01 if (window, days) == ("P7D", 9) else 1e-6
    for name, arm in arms_of(status.results).items():
        if name != VARIANTS[bot % 3]:
            assert arm.mean == pytest.approx(clean[name].mean, rel=close)
            assert arm.variance == pytest.approx(clean[name].variance, rel=100 * close)


def test_a_bot_that_comes_first_leaves_the_segment_that_it_is_not_in():
    halves = {"segments": {"half": ["a", "b"]}}
    clean, spoilt = (
        [r for r in status_with(amounts, **halves).segments if r.segment.level == "b"]
        for amounts in (AMOUNTS, np.append(BOT, AMOUNTS[1:]))
    )
    assert arms_of(spoilt) == arms_of(clean)


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_a_bot_is_named_where_the_other_variants_are_all_zeros(window):
    green = np.where(np.arange(UNITS) % 3 == 1, AMOUNTS, 0)
    assert not warns(status_with(green, window))
    green[400] = BOT
    assert warns(status_with(green, window))
