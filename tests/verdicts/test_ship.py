"""No advice to ship that the results do not bear out."""

import numpy as np
import pytest

from peekproof.audit.verify import verify
from peekproof.units.commands import Serve, Upgrade
from peekproof.verdicts.status import Status
from peekproof.web.advice import next_step
from tests.live import CRASH, PURCHASE, REVENUE, around, at, health, rate, units, with_values

GAIN = {"control": rate(0.1, 300), "green": rate(0.4, 300)}
THREE = ["control", "green", "blue"]


def advice(status):
    return next_step(Status.model_validate(status))


def timed(events, days=0):
    """A minute apart."""
    return [e | {"time": at(days=days, minutes=n)} for n, e in enumerate(events)]


@pytest.mark.parametrize("version", [2, 4])
def test_a_guardrail_is_not_safe_until_its_value_has_come(register, version):
    guardrail = CRASH | {"window": "P1D", "field": "crashd"}
    rig = register(PURCHASE, guardrail, min_duration="none", version=version)
    rig.apply(Upgrade())
    rig.clock.set(days=1)
    rig.send(timed(with_values(units(**GAIN), "crashed", control=[0] * 300, green=[1] * 300)))
    rig.advance(days=3)
    status = rig.status
    assert (status["verdict"], status["results"][1]["verdict"]) == ("continue", "continue")
    assert "'crashd'" in status["summary"]
    detail = next(c["detail"] for c in status["health"] if c["check"] == "missing_outcomes")
    assert "No value named 'crashd'" in detail
    assert "Events carry 'crashed'" in detail

    rig.send([e | {"values": {"crashd": 0}} for e in timed(units(control=[0], green=[0]), 2)])
    rig.advance(days=6)
    assert rig.status["winner"] == verify(rig.export()).winner == "green"


def test_an_upgrade_takes_back_a_safe_that_rested_on_no_value(register):
    rig = register(PURCHASE, CRASH | {"window": "P1D"}, min_duration="none", version=2)
    rig.clock.set(days=1)
    rig.send(timed(units(**GAIN)))
    rig.advance(days=3)
    assert rig.status["winner"] == "green"
    rig.apply(Upgrade())
    assert (rig.status["winner"], rig.status["results"][1]["verdict"]) == (None, "continue")
    rig.send([e | {"values": {"crash": 0}} for e in timed(units(control=[0]), 2)])
    assert rig.status["winner"] == verify(rig.export()).winner == "green"


def test_harm_to_a_secondary_metric_comes_before_the_win(register):
    rig = register(PURCHASE, REVENUE)
    rig.send(with_values(units(**GAIN), "revenue", control=around(17, 300), green=around(10, 300)))
    status = rig.status
    assert status["verdict"] == "better"
    assert status["summary"].startswith("Harm: green is worse, as it changes revenue by between -")
    assert advice(status).startswith("Weigh the harm")


def with_a_rival(register, crashes):
    rig = register(PURCHASE, CRASH, variants=THREE, sample_size=3000)
    events = units(**GAIN, blue=rate(0.6, 300))
    safe = rate(0.02, 300)
    rig.send(with_values(events, "crash", control=safe, green=safe, blue=rate(crashes, 300)))
    assert rig.status["winner"] == "green"
    return rig.status


def test_a_larger_gain_that_breaks_its_guardrail_is_named(register):
    status = with_a_rival(register, 0.5)
    assert status["summary"].startswith("Harm: blue is better on purchase (forecast +4")
    assert "but breaks a guardrail, as it changes crash by" in status["summary"]
    assert "Every guardrail is safe for green." in status["summary"]
    assert status["rivals"] == []


def test_a_rival_that_may_yet_do_better_is_named_with_the_cost_of_waiting(register):
    status = with_a_rival(register, 0.12)
    assert status["rivals"] == ["blue"]
    assert "not shown to be safe on crash" in status["summary"]
    assert "would keep green from about 1,400 more units" in status["summary"]
    assert advice(status) == "Ship green now, or run on: blue may yet do better."


def test_harm_in_the_last_of_many_treatments_comes_first(register):
    rig = register(variants=list("abcde"), sample_size=10_000)
    rig.send(units(**dict.fromkeys("abcd", rate(0.1, 500)), e=rate(0.02, 500)))
    summary = rig.status["summary"]
    assert summary.startswith("Harm: e is worse")
    assert summary.index("Withdraw e.") < summary.index("No decision yet")
    rig.apply(Serve(withdrawn=["e"]))
    assert "Withdraw e." not in rig.status["summary"]


@pytest.mark.parametrize("mde", [{"mde": {"absolute": 0.2}}, {}])
@pytest.mark.parametrize(("change", "verdict"), [(0, "better"), (-0.2, "worse")])
def test_a_win_waits_for_each_other_primary_metric(register, mde, change, verdict):
    rig = register(PURCHASE, REVENUE | mde | {"role": "primary"}, sample_size=2000)

    def send(n):
        events = units(control=rate(0.1, n), green=rate(0.6, n))
        rig.send(with_values(events, "revenue", control=around(9, n), green=around(9 + change, n)))
        return rig.status

    status = send(100)
    assert (status["verdict"], status["results"][0]["verdict"]) == ("continue", "better")
    assert "not shown to be safe, as it changes revenue" in status["summary"]
    assert send(850)["verdict"] == verdict


def in_two_phases(register, kind, later, **fields):
    """A clear win on the first day, then many more units at `later` rates."""
    metric = PURCHASE | {"window": "PT1H" if kind == "windowed" else "none"}
    rig = register(metric, **{"sample_size": 4000, "min_duration": "none"} | fields)
    for day, arms in enumerate(({"control": rate(0.1, 200), "green": rate(0.4, 200)}, later)):
        rig.clock.set(days=2 * day + 1.9)
        rig.send(units(**arms) if kind == "untimed" else timed(units(**arms), 2 * day))
        rig.advance(days=2 * day + 3)
        assert day or rig.status["verdict"] == "better"
    status = rig.status
    for interval in (status["results"][0][name] for name in ("difference", "lift")):
        assert interval["lower"] < interval["estimate"] < interval["upper"]
    return status


@pytest.mark.parametrize("kind", ["untimed", "timed", "windowed"])
def test_a_reversal_leaves_no_winner(register, kind):
    status = in_two_phases(register, kind, {"control": rate(0.2, 900), "green": rate(0.1, 900)})
    assert (status["verdict"], status["winner"]) == ("invalid", None)
    assert health(status) == {"effect_drift": "fail"}


@pytest.mark.parametrize("kind", ["untimed", "timed", "windowed"])
@pytest.mark.parametrize(("later", "found"), [(0.15, {"effect_drift": "warn"}), (0.4, {})])
def test_the_effect_after_a_decision_is_tested_against_that_before(register, kind, later, found):
    status = in_two_phases(register, kind, {"control": rate(0.1, 900), "green": rate(later, 900)})
    assert (status["verdict"], health(status)) == ("better", found)
    assert status["results"][0]["forecast_difference"]["estimate"] < later


@pytest.mark.parametrize("kind", ["untimed", "timed", "windowed"])
@pytest.mark.parametrize(
    ("largest", "bots", "cap", "found"),
    [
        (1e12, 1, None, {"outliers": "warn"}),
        (1e4, 5, None, {"outliers": "warn"}),
        (1e12, 1, [0, 9], {}),
        (5, 5, None, {}),
    ],
)
def test_a_unit_that_dominates_is_named(register, kind, largest, bots, cap, found):
    rig = register(REVENUE | {"window": "PT1H" if kind == "windowed" else "none", "cap": cap})
    values = np.random.default_rng(1).exponential(1, (2, 150))
    values[1, 70 : 70 + bots] = largest
    events = units("revenue", control=values[0].tolist(), green=values[1].tolist())
    rig.clock.set(days=1)
    rig.send(events if kind == "untimed" else [e | {"id": 1} for e in timed(events)])
    rig.advance(days=2)
    assert health(rig.status) == found


def test_a_blind_test_shows_nothing_of_a_guardrail_that_only_buyers_have(register):
    guardrail = CRASH | {"type": "mean"}

    def shown(control, green):
        rig = register(PURCHASE, guardrail, method={"type": "fixed"})
        events = units(control=rate(control, 300), green=rate(green, 300))
        for n, event in enumerate(events):
            event["values"]["crash"] = n * 7 % 11 if event["values"]["purchase"] else None
        rig.send(events)
        return {
            name: part for name, part in rig.status.items() if name not in ("key", "fingerprint")
        }

    assert shown(0.1, 0.5) == shown(0.3, 0.3)
    assert health(shown(0.1, 0.5)) == {"missing_outcomes": "warn"}


@pytest.mark.parametrize("kind", ["untimed", "timed", "windowed"])
def test_a_loss_since_the_win_leaves_no_winner_though_the_whole_still_gains(register, kind):
    later = {"control": rate(0.3, 200), "green": rate(0.1, 200)}
    status = in_two_phases(register, kind, later, method={"type": "fixed"}, sample_size=400)
    assert status["results"][0]["difference"]["estimate"] > 0
    assert (status["winner"], health(status)) == (None, {"effect_drift": "fail"})
    assert "green's estimate for purchase was +" in status["summary"]


@pytest.mark.parametrize(("crashes", "winner"), [(0.02, "green"), (0.13, "green"), (0.3, None)])
def test_a_guardrail_that_breaks_after_it_was_safe_leaves_no_winner(register, crashes, winner):
    rig = register(PURCHASE, CRASH, method={"type": "fixed"})
    for n, own in ((500, 0.02), (200, crashes)):
        events = units(control=rate(0.1, n), green=rate(0.4, n))
        rig.send(with_values(events, "crash", control=rate(0.02, n), green=rate(own, n)))
    status = rig.status
    assert status["results"][1]["difference"]["estimate"] < 0.1
    assert status["winner"] == winner


def test_a_guardrail_that_has_drifted_is_not_called_safe_now(register):
    rig = register(PURCHASE, CRASH)
    for n, own in ((300, 0.02), (2000, 0.125)):
        events = units(control=rate(0.1, n), green=rate(0.4, n))
        rig.send(with_values(events, "crash", control=rate(0.02, n), green=rate(own, n)))
    summary = rig.status["summary"]
    assert "Every guardrail was safe when decided." in summary
    assert "green's estimate for crash was " in summary


def test_a_rollout_in_a_slump_does_not_resize_the_win(register):
    rig = register(sample_size=10_000)
    rig.send(units(control=rate(0.1, 2000), green=rate(0.2, 2000)))
    rig.send(units(green=rate(0.02, 6000)))
    status = rig.status
    assert (status["winner"], health(status)) == ("green", {"sample_ratio": "warn"})
    assert status["results"][0]["difference"]["estimate"] == pytest.approx(0.1, abs=0.004)
    assert "After shipping, expect about +" in status["summary"]


def test_a_rollout_does_not_bring_back_a_win_that_was_reversed(register):
    rig = register(sample_size=4000)
    rig.send(units(**GAIN))
    rig.send(units(control=rate(0.3, 900), green=rate(0.1, 900)))
    rig.send(units(green=rate(0.1, 2000)))
    found = health(rig.status)
    assert (found["sample_ratio"], found["effect_drift"]) == ("warn", "fail")


def test_the_span_of_a_win_is_not_that_of_another_treatments_harm(register):
    rig = register(variants=THREE, sample_size=3000)
    rig.clock.set(days=11)
    events = units(control=rate(0.3, 800), green=rate(0.5, 800), blue=rate(0.02, 800))
    rig.send([event | {"time": at(minutes=6 * n)} for n, event in enumerate(events)])
    status = rig.status
    assert (status["winner"], status["results"][1]["decision"]["span_days"] < 7) == ("green", True)
    assert "not a whole week" not in status["summary"]


def misnamed_in_green(register, *metrics, **fields):
    rig = register(*metrics, min_duration="none", **fields)
    rig.clock.set(days=1)
    events = timed(units(**GAIN))
    for event in events[:100]:
        event["values"]["crash" if event["variant"] == "control" else "crashed"] = 1
    rig.send(events)
    rig.advance(days=3)
    return rig, next(event["unit"] for event in events if event["variant"] == "green")


def test_a_stored_guardrail_that_only_the_treatment_misnames_is_questioned(register):
    rig, _ = misnamed_in_green(register, PURCHASE, CRASH | {"window": "P1D"}, version=3)
    detail = next(c["detail"] for c in rig.status["health"] if c["check"] == "missing_outcomes")
    assert "No value named 'crash' has come for green, though control has had 50" in detail
    assert "Events carry 'crashed'" in detail
    assert advice(rig.status).startswith("Look into the health warning")


FEWER_CRASHES = {"key": "crash", "type": "binary", "direction": "decrease", "window": "P1D"}


@pytest.mark.parametrize(
    ("metrics", "fields"),
    [
        ([PURCHASE, CRASH | {"window": "P1D"}], {"sample_size": 1000}),
        ([FEWER_CRASHES, PURCHASE], {"sample_size": 1000}),
        ([FEWER_CRASHES, PURCHASE], {"sample_size": 500, "method": {"type": "fixed"}}),
    ],
)
def test_a_treatment_that_has_never_had_a_value_wins_only_once_a_zero_has_come(
    register, metrics, fields
):
    rig, green = misnamed_in_green(register, *metrics, **fields)
    status = rig.status
    crash = next(result for result in status["results"] if result["metric"] == "crash")
    assert (status["verdict"], crash["verdict"], crash["p_value"]) == ("continue", "continue", None)
    detail = next(c["detail"] for c in status["health"] if c["check"] == "missing_outcomes")
    assert "No value named 'crash' has come for green" in detail
    assert "Events carry 'crashed'" in detail

    rig.send([{"unit": green, "values": {"crash": 0}, "time": at(days=3)}])
    rig.advance(days=4)
    assert rig.status["winner"] == verify(rig.export()).winner == "green"


def test_values_that_end_a_silence_count_before_anything_is_declared(register):
    rig, green = misnamed_in_green(register, FEWER_CRASHES, PURCHASE, sample_size=500)
    rig.send([{"unit": green, "values": {"crash": 1}, "time": at(hours=2)}])
    rig.send(timed(units(control=[0], green=[0]), 2))
    assert rig.status["results"][0]["decision"] is None
    assert verify(rig.export()).results[0].decision is None


@pytest.mark.parametrize(
    ("kind", "crashes", "winner"),
    [("untimed", 0.4, None), ("windowed", 0.4, None), ("untimed", 0.1, "green")],
)
def test_a_guardrail_that_breaks_after_a_long_good_run_leaves_no_winner(
    register, kind, crashes, winner
):
    window = {"window": "PT1H" if kind == "windowed" else "none"}
    rig = register(PURCHASE | window, CRASH | window, min_duration="none")
    for day, (n, own) in enumerate([*[(600, 0.02)] * 4, (250, crashes)]):
        events = units(control=rate(0.1, n), green=rate(0.4, n))
        events = with_values(events, "crash", control=rate(0.02, n), green=rate(own, n))
        rig.clock.set(days=2 * day + 0.9)
        rig.send(events if kind == "untimed" else timed(events, 2 * day))
        rig.advance(days=2 * day + 2)
    status = rig.status
    assert status["results"][1]["difference"]["estimate"] < 0.05
    assert status["winner"] == verify(rig.export()).winner == winner
    assert ("units contradict the decision on crash" in status["summary"]) == (winner is None)


def test_the_first_units_of_a_rollout_in_a_slump_are_no_turn(register):
    rig = register(sample_size=10_000)
    rig.send(units(control=rate(0.5, 4000), green=rate(0.6, 4000)))
    for _ in range(6):
        rig.send(units(green=[0] * 100))
        assert rig.status["winner"] == "green"


@pytest.mark.parametrize("design", ["independent", "paired"])
@pytest.mark.parametrize(("control", "whose"), [("crashed", ""), ("crash", " for green")])
def test_a_misnamed_value_with_no_window_is_named(register, design, control, whose):
    rig = register(PURCHASE, CRASH, design=design)
    names = {"control": control, "green": "crashed"}
    rig.send([{"unit": v, "variant": v, "values": {"purchase": 1, n: 0}} for v, n in names.items()])
    assert f"crash has had no value{whose}. Events carry 'crashed'" in str(rig.status["health"])
    rig.send([{"unit": variant, "variant": variant, "values": {"crash": 0}} for variant in names])
    assert health(rig.status) == {}
