"""Mistakes in a shop's instrumentation that begin or end part-way, and their repairs."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

import peekproof
from peekproof.cli.manage import _figures
from peekproof.health.pulses import Pulses
from peekproof.units.effects import Beat
from peekproof.verdicts.notices import Headline, notices_of
from peekproof.web.advice import next_step, summary_after_alarms

START = datetime(2026, 3, 2, tzinfo=UTC)
DAYS, A_DAY, MINUTE = 12, 200, 1 / 1440
OLD, NEW = "old", "new"
BOUGHT = {"key": "bought", "type": "binary", "window": "P3D", "baseline": 0.3}


@dataclass(frozen=True)
class Event:
    unit: int
    variant: str
    day: float
    amount: float | None = None
    """None for the exposure."""
    id: str = "order"
    arrives: float = 0

    def sent(self):
        event = {"unit": self.unit, "time": START + timedelta(days=self.day)}
        if self.amount is None:
            return event | {"variant": self.variant}
        return event | {"values": {"bought": self.amount}, "id": self.id}


EXPOSURES = [Event(u, (OLD, NEW)[u % 2], u / A_DAY) for u in range(DAYS * A_DAY)]


def orders(old, new):
    """For so many units in twenty, within ten minutes."""
    draw = Random(1).random
    return [
        replace(e, day=e.day + 10 * MINUTE * draw(), amount=round(10 + 9 * draw(), 2))
        for e in EXPOSURES
        if e.unit // 2 * 7 % 20 < (old if e.variant == OLD else new)
    ]


# The gain has a z of about 2.6, which only the final look's boundary lets through.
ALIKE, GAIN, CLEAR_GAIN = orders(6, 6), orders(6, 7), orders(6, 10)


def run(events, metric=BOUGHT, *, live=True, days=DAYS + 9):
    now = START
    plan = {"variants": [OLD, NEW], "sample_size": DAYS * A_DAY, "metrics": [metric]}
    test = peekproof.Experiment(plan, clock=lambda: now)
    for day in range(1, days + 1) if live else ():
        now = START + timedelta(days=day)
        test.send(e.sent() for e in events if int(max(e.day, e.arrives)) + 1 == day)
    if not live:
        now = START + timedelta(days=days)
        test.send(e.sent() for e in events)
        test.settle()
    return test.status


def detail(status, name):
    return next((c.detail for c in status.health if c.check == name and c.state != "pass"), None)


def held_back(events, variant, start, end, until=99):
    return [
        replace(e, arrives=until) if e.variant == variant and start < e.day < end else e
        for e in events
    ]


@pytest.mark.parametrize(
    ("start", "end", "when"),
    [(5, 99, "after 2026-03-0"), (3, 6, "between 2026-03-0"), (0, 5, "before 2026-03-07")],
)
def test_a_control_whose_feed_breaks_does_not_lose(start, end, when):
    status = run(EXPOSURES + held_back(ALIKE, OLD, start, end))
    assert status.verdict == "continue"
    assert f"old has had no value named 'bought' timed {when}" in detail(status, "missing_outcomes")
    assert next_step(status).startswith("Look into the health warning")


def test_nor_does_one_whose_feed_breaks_again_and_again():
    sent = [e for e in ALIKE if e.variant == NEW or e.day // 1 not in (1, 3, 5)]
    assert run(EXPOSURES + sent).verdict == "continue"


def test_nor_one_whose_feed_breaks_once_all_have_been_exposed():
    slow = [replace(e, day=e.day + e.unit % 11) for e in ALIKE]
    sent = [e for e in slow if e.variant == NEW or e.day < DAYS + 1]
    status = run(EXPOSURES + sent, BOUGHT | {"window": "P11D"}, days=25)
    assert status.verdict == "continue"
    assert "timed after 2026-03-1" in detail(status, "missing_outcomes")


@pytest.mark.parametrize(("same_feed", "verdict"), [(False, "continue"), (True, "better")])
def test_an_exposures_own_zero_vouches_only_for_values_that_come_with_it(same_feed, verdict):
    bought = {e.unit: e for e in ALIKE if e.variant == NEW or e.day < 4}
    test = peekproof.Experiment({"variants": [OLD, NEW], "sample_size": 2400, "metrics": [BOUGHT]})
    test.send(e.sent() | {"values": {"bought": same_feed and e.unit in bought}} for e in EXPOSURES)
    test.send(e.sent() for e in bought.values() if not same_feed)
    test.settle()
    assert test.status.verdict == verdict


@pytest.mark.parametrize(("variant", "start", "end"), [(OLD, 0, 5), (OLD, 5, 99), (NEW, 9, 10.5)])
def test_a_backfill_after_the_test_gives_the_clean_verdict(variant, start, end):
    status = run(EXPOSURES + held_back(GAIN, variant, start, end, until=17))
    assert (status.verdict, detail(status, "missing_outcomes")) == ("better", None)


def test_a_zero_says_that_there_really_were_none():
    zero = Event(4 * A_DAY, OLD, 4, amount=0, id="zero", arrives=17)
    assert run([*EXPOSURES, *held_back(ALIKE, OLD, 3, 6), zero]).verdict == "better"


def test_a_treatment_that_breaks_is_still_worse():
    status = run(EXPOSURES + held_back(ALIKE, NEW, 4, 99))
    assert status.verdict == "worse"
    assert "The harm may lie only in the data" in next_step(status)


@pytest.mark.parametrize("live", [True, False])
def test_a_decision_from_before_the_break_stands(live):
    sent = [e for e in CLEAR_GAIN if e.variant == NEW or e.day < 10]
    status = run(EXPOSURES + sent, live=live)
    assert (status.verdict, bool(detail(status, "missing_outcomes"))) == ("better", True)
    assert "If it is harmless, ship new" in next_step(status)
    assert "After shipping" not in status.summary


def test_a_winner_whose_values_have_stopped_is_not_advised_and_is_announced():
    events = EXPOSURES + held_back(CLEAR_GAIN, NEW, 11.2, 99, until=17)
    before, stopped, mended = (run(events, days=days) for days in (11, 14, 19))
    assert {status.winner for status in (before, stopped, mended)} == {NEW}
    assert stopped.summary.startswith("Do not act on the result for new yet. new has had no value")
    assert "After shipping" not in stopped.summary
    assert next_step(stopped).startswith("Decide nothing yet")
    assert "ship new" in next_step(mended)

    def notices(earlier):
        return list(notices_of(Headline.model_validate(earlier.model_dump()), stopped, START))

    (notice,) = notices(before)
    assert (notice.type, notice.data.doubts[0].undermines) == ("experiment.doubt", [NEW])
    assert not notices(stopped)
    (notice,) = notices_of(Headline.model_validate(stopped.model_dump()), mended, START)
    assert (notice.type, notice.data.winner, notice.data.doubts) == (
        "experiment.recovered",
        NEW,
        [],
    )


def test_a_zero_confirms_that_a_winner_has_broken():
    zero = Event(11 * A_DAY + 101, NEW, 11.6, amount=0, id="zero", arrives=13)
    status = run([*EXPOSURES, *held_back(CLEAR_GAIN, NEW, 11.2, 99), zero])
    assert status.winner == NEW
    assert "so new seems to be broken" in status.summary
    assert "wait for it" not in status.summary
    assert next_step(status).startswith("Decide nothing yet")


def test_a_treatment_whose_values_stop_before_any_verdict_is_announced():
    events = EXPOSURES + [e for e in ALIKE if e.variant == OLD or e.day < 5.2]
    before, stopped = (
        run([e for e in events if e.day < days], live=False, days=days) for days in (5, 6)
    )
    assert stopped.verdict == "continue"
    assert summary_after_alarms(stopped).startswith("Check new now. new has had no value")
    assert "new may be broken" in stopped.summary
    *_, notice = notices_of(Headline.model_validate(before.model_dump()), stopped, START)
    assert notice.type == "experiment.doubt"
    assert _figures(stopped.model_dump())[0].endswith(", new in doubt")


def test_a_variant_that_only_takes_longer_has_no_gap():
    slow = [replace(e, day=e.day + 2 * (e.variant == OLD)) for e in ALIKE]
    status = run(EXPOSURES + slow)
    assert (status.verdict, detail(status, "missing_outcomes")) == ("inconclusive", None)


def test_nor_has_one_whose_orders_are_all_placed_each_morning():
    mornings = [replace(e, day=e.day // 1 + 1.4) if e.variant == NEW else e for e in CLEAR_GAIN]
    status = run(EXPOSURES + mornings)
    assert (status.verdict, detail(status, "missing_outcomes")) == ("better", None)


def test_nor_one_with_a_longer_trial_after_a_break_in_enrolment():
    enrolled = [e for e in EXPOSURES + CLEAR_GAIN if not 4 < e.unit / A_DAY < 6]
    trial = {OLD: 3, NEW: 7}
    sent = [replace(e, day=e.day + trial[e.variant] * bool(e.amount)) for e in enrolled]
    status = run(sent, BOUGHT | {"window": "P8D"}, days=25)
    assert (status.verdict, detail(status, "missing_outcomes")) == ("better", None)


def in_the_day(events, variant, since=0):
    return [e for e in events if e.variant != variant or e.day < since or 0.125 < e.day % 1 < 0.9]


@pytest.mark.parametrize("since", [0, 3])
def test_a_control_that_loses_every_nights_orders_brings_no_advice_to_ship(since):
    events = EXPOSURES + in_the_day(GAIN, OLD, since)
    status = run(events)
    assert status.verdict == "continue"
    assert "timed from 22:00 to 03:00" in detail(status, "missing_outcomes")
    zero = Event(5 * A_DAY, OLD, 5.05, amount=0, id="zero")
    assert next_step(run([*events, zero])).startswith("Ship new")


def nights_resent(events, variant, since, until):
    kept = set(in_the_day(events, variant, since))
    return [e if e in kept else replace(e, arrives=until) for e in events]


@pytest.mark.parametrize(
    ("sent", "variant", "since", "until", "verdict"),
    [
        (CLEAR_GAIN, OLD, 0, 5, "better"),
        (CLEAR_GAIN, OLD, 0, 10, "better"),
        (CLEAR_GAIN, OLD, 7, 11, "better"),
        (CLEAR_GAIN, NEW, 0, 6, "better"),
        (GAIN, OLD, 0, 17, "better"),
        (ALIKE, OLD, 0, 17, "inconclusive"),
    ],
)
def test_sending_the_lost_nights_gives_the_clean_verdict(sent, variant, since, until, verdict):
    events = EXPOSURES + nights_resent(sent, variant, since, until)
    after, last = run(events, days=until + 1), run(events)
    assert (after.verdict != "invalid", last.verdict) == (True, verdict)
    assert not detail(after, "effect_drift")
    assert not detail(last, "effect_drift")
    assert not detail(last, "missing_outcomes")


def test_a_win_that_came_before_the_loss_was_seen_must_be_earned_again():
    events = EXPOSURES + [
        replace(e, arrives=13) if e.variant == OLD and e.day > 6 and e.day % 1 < 0.8 else e
        for e in orders(12, 12)
    ]
    metric = BOUGHT | {"window": "P1D"}
    verdicts = [run(events, metric, days=days).verdict for days in (9, 10, 14, 21)]
    assert verdicts == ["better", "continue", "continue", "inconclusive"]


def test_futility_that_lost_nights_made_ends_when_they_are_sent():
    metric = BOUGHT | {"mde": {"relative": 0.25}}
    events = EXPOSURES + nights_resent(GAIN, NEW, 0, 11)
    before = run(events, metric, days=11)
    assert (before.verdict, next_step(before)[:18]) == ("futile", "Decide nothing yet")
    assert run(events, metric, days=13).verdict != "futile"


def test_a_treatment_that_wins_in_spite_of_such_a_loss_is_advised():
    assert next_step(run(EXPOSURES + in_the_day(CLEAR_GAIN, NEW))).startswith("Ship new")


def test_so_is_one_that_adds_orders_by_a_mail_each_morning():
    buyers = {e.unit for e in ALIKE}
    mailed = [replace(e, day=e.day // 1 + 1.4) for e in CLEAR_GAIN if e.unit not in buyers]
    assert next_step(run(EXPOSURES + ALIKE + mailed)).startswith("Ship new")


def test_a_baseline_that_was_guessed_far_too_high_holds_nothing_back():
    assert run(EXPOSURES + orders(1, 3), BOUGHT | {"baseline": 0.8}).verdict == "better"


@pytest.mark.parametrize(("until", "verdict"), [(99, "continue"), (17, "better")])
def test_the_final_look_waits_for_more_than_a_few_test_orders(until, verdict):
    status = run(EXPOSURES + GAIN[:4] + [replace(e, arrives=until) for e in GAIN[4:]])
    assert status.verdict == verdict
    assert ("(only 4)" in (detail(status, "missing_outcomes") or "")) == (verdict == "continue")


def test_a_control_that_logs_its_exposure_later_does_not_lose():
    late = [replace(e, day=e.day + 5 * MINUTE * (e.variant == OLD)) for e in EXPOSURES]
    status = run(late + ALIKE)
    assert status.verdict == "invalid"
    assert "in the hour before the exposure" in detail(status, "event_times")
    status = run(late + ALIKE + [replace(e, arrives=17) for e in EXPOSURES])
    assert (status.verdict, status.results[0].decision) == ("inconclusive", None)
    assert all(check.state == "pass" for check in status.health)


def test_a_gain_is_no_such_fault_where_all_orders_lack_their_zone():
    status = run(EXPOSURES + [replace(e, day=e.day - 0.2) for e in CLEAR_GAIN], live=False)
    assert status.verdict != "invalid"
    assert "need a new experiment" in detail(status, "event_times")


def test_a_control_whose_orders_lack_their_zone_does_not_lose():
    early = [replace(e, day=e.day - 0.2 * (e.variant == OLD)) for e in ALIKE]
    assert "in the day before" in detail(run(EXPOSURES + early, live=False), "event_times")


@pytest.mark.parametrize("late", [0, 1], ids=["exposures first", "orders first"])
@pytest.mark.parametrize(("doubled", "warned"), [({NEW}, True), ({OLD, NEW}, False)])
def test_orders_that_one_variant_sends_twice_are_named(doubled, warned, late):
    again = [replace(e, id="again") for e in ALIKE if e.variant in doubled]
    revenue = {"key": "bought", "type": "mean", "window": "P3D"}
    status = run([replace(e, arrives=e.day + late) for e in EXPOSURES] + ALIKE + again, revenue)
    assert bool(detail(status, "value_conflicts")) == warned
    assert next_step(status).startswith("Decide nothing yet") == warned


def test_counts_by_the_hour_stay_few_however_they_are_batched():
    beats = [hour * Beat.HOUR + value * Beat.VALUE for hour in range(5000) for value in range(9)]
    whole, parts = Pulses(), Pulses()
    whole.add(beats)
    for start in range(5):
        parts.add(beats[start::5])
    assert whole == parts
    assert (whole.hours, whole.of(8, 2).firsts.sum()) == (2, 5000)
