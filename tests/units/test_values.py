"""What a unit's events add up to."""

import pytest

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.planning.plan import freeze
from peekproof.units.commands import Upgrade
from tests.live import PURCHASE, REVENUE, at, plan


@pytest.mark.parametrize("design", ["final", "windowed", "paired"])
def test_the_first_level_in_each_dimension_stands(register, design):
    rig = register(
        PURCHASE | {"window": "P1D" if design == "windowed" else "none"},
        design="paired" if design == "paired" else "independent",
        segments={"country": ["de", "fr"], "device": ["ios", "web"]},
    )
    exposure = {"unit": 1, "variant": "green", "time": at()}
    sent = [{"country": "de"}, {"country": "fr", "device": "web"}, {"device": "ios"}]
    fates = rig.send([exposure | {"segments": levels} for levels in sent])
    assert fates == ["accepted", "accepted", "duplicate"]
    variants = ["green", "control"] if design == "paired" else ["green"]
    rig.send([exposure | {"variant": name, "values": {"purchase": 1}} for name in variants])
    rig.advance(days=3)
    found = [r["segment"]["level"] for r in rig.status["segments"] if r["treatment"]["n"]]
    assert found == ["de", "web"]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("window", ["P1D", "none"])
def test_only_a_positive_value_converts(register, window, version):
    metrics = PURCHASE | {"field": "revenue", "window": window}, REVENUE | {"window": window}
    rig = register(*metrics, version=version)
    rig.apply(Upgrade())
    event = {"variant": "green", "time": at(), "id": 1}
    rig.send([event | {"unit": x, "values": {"revenue": x}} for x in (-40, 60)])
    rig.advance(days=3)
    assert [r["treatment"]["observed"]["mean"] for r in rig.status["results"]] == [0.5, 10]


def test_a_refund_does_not_hide_a_purchase_of_the_same_moment(register):
    rig = register(PURCHASE | {"window": "P1D"})
    event = {"unit": 1, "variant": "green", "time": at()}
    rig.send([event | {"values": {"purchase": x}} for x in (-40, 60)])
    assert rig.status["results"][0]["so_far"]["treatment"]["mean"] == 1


def test_a_cap_that_erases_the_metric_is_refused():
    def register(**fields):
        return freeze(Registration.model_validate(plan(REVENUE | {"cap": [None, 0]} | fields)))

    with pytest.raises(InvalidInputError, match=r"\[0, null\]"):
        register()
    assert register(baseline=-5)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_cap_that_leaves_out_zero_clips_a_unit_with_no_value_too(register, sign, version):
    rig = register(REVENUE | {"window": "P1D", "cap": sorted([sign, 5 * sign])}, version=version)
    rig.send([{"unit": unit, "variant": "green", "time": at()} for unit in range(4)])
    rig.send([{"unit": x, "id": 1, "time": at(), "values": {"revenue": sign * x}} for x in (2, 3)])
    rig.advance(days=3)
    assert rig.status["results"][0]["treatment"]["observed"] == {"n": 4, "mean": sign * 7 / 4}
    assert rig.status["pipeline"]["capped"] == {"revenue": 2}
