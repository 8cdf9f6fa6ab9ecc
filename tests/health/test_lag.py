"""Variants that are sent one after the other, with no effect and a metric that may drift."""

import numpy as np
import pytest
from scipy.stats import linregress

from peekproof.audit.verify import verify
from peekproof.design.rule import TUNING
from peekproof.errors import ConflictError
from peekproof.health import lag
from peekproof.timing import to_micros
from peekproof.units import commands
from peekproof.units.outcomes import Outcomes
from tests.live import REVENUE, START, health, units

SHAPES = {"trend": lambda t: 2 * t, "cycle": lambda t: 1.5 * np.cos(4 * np.pi * t)}


def arm(seed, shape, n=1200):
    return (np.random.default_rng(seed).normal(size=n) + shape(np.linspace(0, 1, n))).tolist()


def in_turn(shape):
    return units("revenue", control=arm(1, shape)) + units("revenue", green=arm(2, shape))


def decisions(rig):
    return [entry for entry in rig.history if entry.get("kind") in ("look", "decision")]


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_looks_wait_for_settle_while_a_drifting_variant_is_ahead(register, shape):
    rig = register(REVENUE, sample_size=2000)
    rig.send(in_turn(shape))
    assert (rig.status["verdict"], decisions(rig)) == ("continue", [])
    assert health(rig.status)["arrival_order"] == "warn"
    assert "control has been sent ahead" in str(rig.status["health"])

    rig.apply(commands.Settle(to_micros(START)))
    assert [look["units"] for look in decisions(rig)] == [2400]
    assert "arrival_order" not in health(rig.status)
    assert verify(rig.export()).verdict == rig.status["verdict"] == "inconclusive"


def test_stopping_while_looks_are_held_does_not_lose_the_verdict(register):
    rig = register(REVENUE, sample_size=2000)
    rig.send(units("revenue", control=arm(1, SHAPES["trend"])))
    rig.send(units("revenue", green=arm(2, lambda t: 2 * t + 1)))
    rig.stop()
    assert rig.status["verdict"] == "continue"
    assert "call `settle`" in rig.status["summary"]
    with pytest.raises(ConflictError, match="settle"):
        rig.recorder.archive(rig.experiment)

    rig.apply(commands.Settle(to_micros(START)))
    rig.recorder.archive(rig.experiment)
    assert (rig.status["state"], rig.status["verdict"]) == ("archived", "better")


def test_looks_resume_when_the_variants_mix(register):
    rig = register(REVENUE, sample_size=2000)
    rig.send(in_turn(SHAPES["trend"]))
    rig.send(units("revenue", control=[2], green=[2]))
    assert rig.status["verdict"] == "inconclusive"


def test_a_steady_metric_needs_no_settle(register):
    rig = register(REVENUE, sample_size=2000)
    rig.send(in_turn(np.zeros_like))
    assert rig.status["verdict"] != "continue"
    assert "arrival_order" not in health(rig.status)


def test_a_first_version_rule_keeps_its_looks(register):
    rig = register(REVENUE, sample_size=2000, version=1)
    rig.send(in_turn(SHAPES["trend"]))
    assert decisions(rig)[0]["units"] < 2400


@pytest.mark.parametrize(("version", "raised"), [(3, False), (4, True)])
def test_a_look_between_short_lumps_has_a_higher_boundary(register, version, raised):
    def final_boundary(lump):
        rig = register(REVENUE, sample_size=2000, version=version)
        arms = {"control": arm(1, SHAPES["trend"]), "green": arm(2, SHAPES["trend"])}
        starts = range(0, 1200, lump)
        lumps = ({name: own[at : at + lump]} for at in starts for name, own in arms.items())
        rig.send([event for own in lumps for event in units("revenue", **own)])
        return next(look["boundary"] for look in decisions(rig) if look["kind"] == "look")

    assert (final_boundary(60) > final_boundary(1) + 0.3) == raised


def hold(variant, values, cuts, settles=()):
    trails, found = [lag.Arrivals(), lag.Arrivals(), lag.Arrivals()], []
    for start, end in zip([0, *cuts], [*cuts, len(variant)], strict=True):
        rows = Outcomes(np.arange(end - start), variant[start:end], values[start:end, None], None)
        settled = np.array([at - start for at in settles if start <= at < end], np.int64)
        held, bias = lag.lag_of(trails, [1 / 3] * 3, rows, settled, end - start, TUNING.health)
        found += zip(held.tolist(), 0.0 * held if bias is None else bias, strict=True)
    return found, trails


@pytest.mark.parametrize("seed", range(10))
def test_batching_changes_nothing(seed):
    random = np.random.default_rng(seed)
    variant = np.repeat(random.integers(0, 3, 20), random.integers(1, 400, 20))
    values = 1e6 + random.normal(size=len(variant)) + np.linspace(0, 3, len(variant))
    cuts = sorted(set(random.integers(1, len(variant), 150).tolist()))
    settles = random.integers(0, len(variant), 3).tolist()
    whole = hold(variant, values, [], settles)
    assert {held for held, _ in whole[0]} == {bias > 0 for _, bias in whole[0]} == {True, False}
    assert hold(variant, values, cuts, settles) == whole


def test_the_trend_is_the_end_of_scipy_s_line():
    # The last blocks are left near the mean, so that only the line speaks.
    values = np.array(arm(3, lambda t: 1.0 * (t > 0.5) - 0.5 * (t > 0.8), 4000))
    line = linregress(np.arange(len(values)), values)
    expected = line.slope * len(values) / 2 / values.std()
    assert lag.Drift(lag.Arrivals(), values, 2).size(3)[-1] == pytest.approx(expected)
