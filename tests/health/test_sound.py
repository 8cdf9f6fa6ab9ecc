"""What only dilutes, or comes too late to matter, never voids an experiment."""

import pytest

from peekproof.audit.verify import verify
from peekproof.units.commands import Serve, Totals, Upgrade
from tests.live import PURCHASE, REVENUE, around, at, health, rate, units, with_values


def returning(events, variant, count):
    """Units of `variant` that come back in the other."""
    other = "green" if variant == "control" else "control"
    return [{"unit": e["unit"], "variant": other} for e in events if e["variant"] == variant][
        :count
    ]


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("rollout", ["stop first", "returning units", "new units"])
def test_rolling_out_the_winner_does_not_void_it(register, rollout, version):
    rig = register(version=version)
    rig.apply(Upgrade())
    rig.send(events := units(control=rate(0.1, 500), green=rate(0.3, 500)))
    if rollout == "stop first":
        rig.stop()
    for day in (1, 2):
        rig.clock.set(days=day)
        fresh = units(green=rate(0.3, 400))
        rig.send(fresh if rollout == "new units" else returning(events, "control", 200 * day))
    status = rig.status
    assert (status["winner"], set(health(status).values())) == ("green", {"warn"})
    assert verify(rig.export()).winner == "green"


def test_a_rollout_is_remembered_however_long_it_goes_on(register):
    rig = register(source="totals")
    for green in (100, *(round(200 * 1.2**post) for post in range(40))):
        arms = {"control": {"n": 100, "mean": 0.1}, "green": {"n": green, "mean": 1}}
        rig.apply(Totals({"purchase": arms}))
    assert (rig.status["winner"], health(rig.status)) == ("green", {"sample_ratio": "warn"})


def test_a_rollout_does_not_excuse_a_fault_that_came_before_it(register):
    rig = register()
    rig.send(units(control=rate(0.1, 600), green=rate(0.6, 900)))
    rig.send(units(green=rate(0.6, 2000)))
    rig.stop()
    assert (rig.status["verdict"], rig.status["results"][0]["verdict"]) == ("invalid", "better")


def test_a_split_that_swings_only_after_the_decision_warns(register):
    rig = register(min_duration="none")
    rig.clock.set(days=4)
    for day, (control, green) in enumerate([(300, 300), (0, 200), (200, 0)]):
        events = units(control=rate(0.1, control), green=rate(0.4, green))
        rig.send([event | {"time": at(days=day, minutes=n)} for n, event in enumerate(events)])
    rig.stop()
    assert (rig.status["verdict"], health(rig.status)) == ("better", {"sample_ratio": "warn"})


def test_lumps_do_not_excuse_a_loss_in_periods_that_both_variants_have_left(register):
    rig = register(sample_size=10_000)
    rig.clock.set(days=8)
    for period in range(30):
        events = units(control=rate(0.2, 100)) + units(green=rate(0.2, 86))
        rig.send([event | {"time": at(hours=6 * period)} for event in events])
    assert health(rig.status) == {"sample_ratio": "fail"}


def test_exposures_after_a_stop_never_void(register):
    rig = register()
    rig.send(events := units(control=rate(0.2, 200), green=rate(0.2, 200)))
    rig.stop()
    rig.send(returning(events, "control", 200))
    assert (rig.status["verdict"], health(rig.status)) == (
        "inconclusive",
        {"variant_conflicts": "warn"},
    )


@pytest.mark.parametrize(("name", "state"), [("revenue", "warn"), ("purchase", "fail")])
def test_conflicting_values_count_for_their_own_metric(register, name, state):
    rig, flat = register(PURCHASE, REVENUE), {"control": rate(0.2, 200), "green": rate(0.2, 200)}
    rig.send(events := with_values(units(**flat), "revenue", **flat))
    rig.send([e | {"values": {name: 1 - e["values"][name]}} for e in events[:61]])
    assert health(rig.status) == {"value_conflicts": state}
    assert repr(name) in str(rig.status["health"])


@pytest.mark.parametrize(
    ("weights", "moved", "state", "words"),
    [
        ((1, 1), (15, 15), "warn", "dilutes the effect by about 1.5%"),
        ((9, 1), (27, 3), "warn", "dilutes"),
        ((1, 1), (30, 0), "fail", "differs between variants"),
        ((1, 1), (100, 100), "fail", "dilutes the effect by about 10.0%"),
    ],
)
def test_units_in_two_variants_fail_if_uneven_or_many(register, weights, moved, state, words):
    rig = register(weights=list(weights), sample_size=5000)
    control, green = (rate(0.2, 2000 * weight // sum(weights)) for weight in weights)
    rig.send(events := units(control=control, green=green))
    rig.send(returning(events, "control", moved[0]) + returning(events, "green", moved[1]))
    assert health(rig.status) == {"variant_conflicts": state}
    assert words in str(rig.status["health"])


@pytest.mark.parametrize(("excess", "found"), [(100, {}), (300, {"sample_ratio": "warn"})])
def test_an_unlikely_split_warns_before_it_is_proven_wrong(register, excess, found):
    rig = register(source="totals", sample_size=20_000)
    arms = {"control": 10_000 + excess, "green": 10_000 - excess}
    rig.apply(Totals({"purchase": {name: {"n": n, "mean": 0.1} for name, n in arms.items()}}))
    assert health(rig.status) == found


@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize(("green", "winner"), [(1500, "green"), (1000, None)])
def test_a_variant_that_own_flags_took_out_can_be_set_aside(register, has_times, green, winner):
    rig = register(variants=["control", "green", "red"], sample_size=9000, min_duration="none")

    def send(day, **arms):
        rig.clock.set(days=day + 1)
        times = ({"time": at(days=day, seconds=20 * n)} for n in range(4000))
        rig.send([event | (next(times) if has_times else {}) for event in units(**arms)])

    send(0, control=rate(0.3, 300), green=rate(0.33, 300), red=rate(0.02, 300))
    assert "Withdraw red. To do so, list it in `withdrawn`" in rig.status["summary"]
    send(1, control=rate(0.3, 300), green=rate(0.33, 300))
    rig.clock.set(days=3)
    rig.send(units(control=[0], green=[0]))
    assert rig.status["verdict"] == "invalid"
    assert "If you have taken out red, record that in `withdrawn`" in rig.status["summary"]
    rig.apply(Serve(withdrawn=["red"]))
    assert rig.status["verdict"] == "continue"
    send(4, control=rate(0.3, 1500), green=rate(0.4, green))
    assert rig.status["winner"] == winner
    rig.apply(Serve(variant="green"))
    assert rig.status["winner"] == verify(rig.export()).winner == winner


def test_withdrawing_the_winner_does_not_hide_its_broken_split(register):
    rig = register(variants=["control", "green", "blue"])
    rig.send(units(control=rate(0.1, 900), green=rate(0.7, 650), blue=rate(0.1, 900)))
    assert (rig.status["verdict"], rig.status["results"][0]["verdict"]) == ("invalid", "better")
    rig.apply(Serve(withdrawn=["green"]))
    assert rig.status["verdict"] == "invalid"


@pytest.mark.parametrize(("late", "verdict"), [(0.1, "better"), (0.29, "invalid")])
def test_uneven_lateness_after_a_win_voids_it_only_if_the_win_falls(register, late, verdict):
    rig = register(PURCHASE | {"window": "P1D"}, min_duration="none", sample_size=2000)
    rig.clock.set(days=1)
    events = units(control=rate(0.1, 1000), green=rate(0.4, 1000))
    events = [event | {"time": at(seconds=30 * n)} for n, event in enumerate(events)]
    rig.send([e if e["values"]["purchase"] else e | {"values": {}} for e in events])
    rig.advance(days=5)
    rig.stop()
    assert rig.status["verdict"] == "better"
    silent = [e for e in events if e["variant"] == "control" and not e["values"]["purchase"]]
    rig.send([e | {"values": {"purchase": 1}} for e in silent[::3][: round(late * 1000)]])
    status = rig.status
    assert status["results"][0]["control"]["mean"] == pytest.approx(0.1 + late, abs=0.01)
    assert (status["verdict"], "late_events" in health(status)) == (verdict, True)


@pytest.mark.parametrize(("first", "verdict"), [(3, "better"), (0, "invalid")])
def test_sorted_values_void_only_a_decision_that_they_came_before(register, first, verdict):
    rig = register(REVENUE, sample_size=200)
    rig.send(units("revenue", control=around(0, 40), green=around(first, 40)))
    assert (rig.status["verdict"] == "better") == bool(first)
    rising = [n / 1000 for n in range(3000)]
    rig.send(units("revenue", control=rising, green=[3 + value for value in rising]))
    status = rig.status
    assert (status["results"][0]["verdict"], status["verdict"]) == ("better", verdict)
    assert "arrival_order" in health(status)
