"""What is served in place of the split must not reach the analysis."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from benchmarks.pauses import CELLS, KILL, SPLIT, WITHDRAW, Shop, on_days
from peekproof.audit.verify import verify
from peekproof.errors import ConflictError
from peekproof.timing import to_micros
from peekproof.units.commands import Serve, Stop, Totals, Withdraw
from tests.live import PURCHASE, Rig, at, health, rate, units

WEEKLY = PURCHASE | {"window": "P7D"}


def analysed(status):
    return [result.model_dump(exclude={"so_far"}) for result in status.results]


@pytest.mark.parametrize("windowed", [True, False])
@pytest.mark.parametrize("cell", ["kill", "rollout", "withdraw", "kill, return"])
def test_nothing_that_happens_in_a_pause_moves_a_result(cell, windowed):
    shop = replace(CELLS[cell], windowed=windowed)
    plain, spoilt = (replace(shop, spoil=spoil).run(1).status for spoil in (0, 1))
    assert all(result.difference for result in plain.results)
    for before, after in zip(analysed(plain), analysed(spoilt), strict=True):
        assert after["verdict"] == before["verdict"]
        for part in ("difference", "lift"):
            assert after[part] == pytest.approx(before[part])
        assert after["treatment"]["observed"] == pytest.approx(before["treatment"]["observed"])
    assert plain.verdict != "invalid"
    assert not plain.pipeline.open_units


def test_a_withdrawn_variant_keeps_its_true_effect_where_ignoring_that_dilutes_it():
    def mean_lift(cell):
        return np.mean([CELLS[cell].run(seed).status.results[1].lift.estimate for seed in range(6)])

    assert mean_lift("withdraw") == pytest.approx(-0.5, abs=0.1)
    assert mean_lift("withdraw, ignored") > -0.35


def test_the_other_treatment_goes_on_as_if_nothing_had_happened():
    whole, without = (Shop(on_days(days)).run(2).status for days in ({}, {6: WITHDRAW}))
    assert analysed(without)[0] == analysed(whole)[0]
    assert without.results[1].treatment.n < 0.6 * whole.results[1].treatment.n
    assert without.progress > 1


def test_units_that_come_after_a_return_to_the_split_count():
    ended, resumed = (Shop(on_days(d)).run(3).status for d in ({5: KILL}, {5: KILL, 6: SPLIT}))
    assert resumed.results[0].treatment.n > 1.8 * ended.results[0].treatment.n


def test_a_fixed_test_gets_its_look_without_the_withdrawn_variant(register):
    rig = register(variants=["control", "green", "red"], sample_size=600, method={"type": "fixed"})
    rig.send(units(control=rate(0.2, 50), green=rate(0.6, 50), red=rate(0.2, 50)))
    rig.apply(WITHDRAW)
    rig.send(units(control=rate(0.2, 300), green=rate(0.6, 300), red=rate(0.2, 300)))
    assert (rig.status["verdict"], rig.status["winner"]) == ("better", "green")
    assert rig.status["results"][1]["treatment"]["n"] == 50


@pytest.mark.parametrize(("green", "verdict"), [(0.6, "better"), (0.2, "futile")])
def test_a_withdrawn_treatment_is_no_rival_and_is_not_awaited(register, green, verdict):
    metric = PURCHASE | {"mde": {"absolute": 0.15}}
    rig = register(metric, variants=["control", "green", "red"], sample_size=3000)
    rig.send(units(control=[0, 1], green=[0, 1], red=[0, 1]))
    rig.apply(WITHDRAW)
    rig.send(units(control=rate(0.2, 300), green=rate(green, 300), red=rate(0.2, 300)))
    status = rig.status
    assert (status["verdict"], status["rivals"]) == (verdict, [])
    assert "needs" not in status["summary"]


@pytest.mark.parametrize("version", [{}, {"version": 2}], ids=["today", "0.2.0"])
def test_with_no_times_a_pause_ends_the_comparison_but_a_rehearsal_does_not(register, version):
    rig = register(**version)
    for served in (KILL, SPLIT):
        rig.apply(served)
    rig.send(units(control=rate(0.2, 100), green=rate(0.2, 100)))
    before = rig.status["results"][0]
    assert before["p_value"]
    for served in (KILL, SPLIT):
        rig.apply(served)
    rig.send(units(control=rate(0.1, 400), green=rate(0.9, 400)))
    assert rig.status["results"][0] == before
    verify(rig.export())


def test_a_paused_test_does_not_promise_that_waiting_will_decide_it(register):
    rig = register(WEEKLY)
    rig.send([{"unit": n, "variant": ["control", "green"][n % 2], "time": at()} for n in range(40)])
    assert "until" in rig.status["summary"]
    rig.apply(KILL)
    assert "until" not in rig.status["summary"]
    assert "is paused" in rig.status["summary"]


@pytest.mark.parametrize("served", [KILL, WITHDRAW])
def test_totals_after_a_pause_are_not_analysed(register, served):
    rig = register(source="totals", variants=["control", "green", "red"])

    def post(n, mean):
        arms = {"control": {"n": n, "mean": 0.2}} | {"green": {"n": n, "mean": mean}}
        rig.apply(Totals({"purchase": arms | {"red": arms["green"]}}))
        return rig.status["results"]

    _, before = post(100, 0.2)
    rig.apply(served)
    green, red = post(300, 0.4)
    assert (red["verdict"], red["treatment"]["n"]) == ("continue", 100)
    assert (red["p_value"], red["difference"]) == (before["p_value"], before["difference"])
    assert green["verdict"] == ("continue" if served is KILL else "better")


def test_an_alarm_withdraws_once_so_that_a_person_can_undo_it(register):
    rig = register(variants=["control", "green", "red"])
    rig.send(units(control=rate(0.5, 100), green=rate(0.5, 100), red=rate(0, 100)))
    (alarm,) = rig.status["alarms"]
    withdraw = Withdraw(alarm["variant"], to_micros(datetime.fromisoformat(alarm["since"])))
    assert rig.apply(withdraw)
    assert rig.status["serving"]["withdrawn"] == ["red"]
    assert "consider withdrawing" not in rig.status["summary"]
    rig.apply(SPLIT)
    assert not rig.apply(withdraw)
    verify(rig.export())


def test_senders_may_report_what_they_were_served(register):
    rig = register(WEEKLY)
    rig.send([{"unit": n, "variant": ["control", "green"][n % 2], "time": at()} for n in range(40)])
    rig.advance(days=1)
    rig.apply(Serve("green"))
    fates = rig.send([{"unit": n, "variant": "green", "time": at(days=1)} for n in range(80)])
    assert fates == ["duplicate"] * 40 + ["after_stop"] * 40
    assert rig.send([{"unit": "late", "variant": "control", "time": at(hours=23)}]) == ["accepted"]
    assert health(rig.status) == {}
    verify(rig.export())


def test_windows_that_a_rollout_cut_do_not_hold_up_archiving(database):
    rig = Rig.register(database, WEEKLY)
    rig.send([{"unit": n, "variant": ["control", "green"][n % 2], "time": at()} for n in range(40)])
    rig.advance(days=1)
    rig.apply(Stop(ship="green"))
    with pytest.raises(ConflictError, match="still open"):
        rig.recorder.archive(rig.experiment)
    rig.advance(days=3.5)
    rig.recorder.archive(rig.experiment)
    assert (rig.status["verdict"], rig.status["serving"]["shipped"]) == ("inconclusive", "green")
