"""Experiments in calendar time: the week, late data, a wrong clock, and variants in lumps."""

from random import Random

import pytest

from peekproof.audit.verify import verify
from peekproof.timing import DAY, to_micros
from peekproof.units.commands import Settle, Upgrade
from tests.live import CRASH, PURCHASE, REVENUE, START, at, health, rate, units

WEEKLY, DAILY = PURCHASE | {"window": "P7D"}, PURCHASE | {"window": "P1D"}


def shop(days, an_hour, chance, seed=0, hours=1, name="purchase"):
    """Events in time order, as (hour, event). A purchase comes within `hours` of its exposure."""
    random, events = Random(seed), []
    for unit in range(round(days * 24 * an_hour)):
        hour, variant = unit / an_hour, random.choice(["control", "green"])
        events.append((hour, {"unit": unit, "variant": variant}))
        if random.random() < chance(variant == "green", hour / 24):
            events.append((hour + random.random() * hours, {"unit": unit, "values": {name: 1}}))
    return [(h, e | {"time": at(hours=h)}) for h, e in sorted(events, key=lambda pair: pair[0])]


def gain(green, day):
    return 0.4 if green else 0.2


def live(rig, events, until, since=0, step=6):
    """Delivers the events that arrive in those hours. Yields the status after each step."""
    for hour in range(since + step, until + 1, step):
        rig.advance(hours=hour)
        rig.send([event for arrives, event in events if hour - step <= arrives < hour])
        yield rig.status


def backfill(rig, events, days):
    rig.clock.set(days=days)
    rig.send([event for _, event in events])
    rig.apply(Settle(rig.clock()))
    return rig.status


def finals(days, an_hour, **chances):
    """Units whose value is known at once, evenly over the days."""
    events = units(**{arm: rate(p, round(days * 12 * an_hour)) for arm, p in chances.items()})
    return [event | {"time": at(hours=n / an_hour)} for n, event in enumerate(events)]


def test_open_windows_decide_on_the_ninth_day_and_show_something_true_before(register):
    rig, events = register(WEEKLY, sample_size=3000), shop(10, 10, gain)
    statuses = list(live(rig, events, 9 * 24, step=12))
    early, exposed = statuses[3]["results"][0], statuses[3]["units"]
    bought = sum("values" in event for hour, event in events if hour < 48)
    assert (early["difference"], early["control"]["observed"]) == (None, {"n": 0, "mean": None})
    assert [arm["n"] for arm in early["so_far"].values()] == list(exposed.values())
    assert sum(arm["n"] * arm["mean"] for arm in early["so_far"].values()) == pytest.approx(bought)

    assert {status["verdict"] for status in statuses[:14]} == {"continue"}
    result = statuses[-1]["results"][0]
    assert (statuses[-1]["verdict"], result["decision"]["span_days"] >= 7) == ("better", True)
    assert result["control"]["n"] > 4 * result["control"]["observed"]["n"]
    assert verify(rig.export()).verdict == "better"


@pytest.mark.parametrize("seed", range(2))
def test_live_traffic_and_a_shuffled_backfill_take_the_same_looks(register, seed):
    events = shop(12, 6, lambda green, _: 0.28 if green else 0.2, seed, hours=100)
    running, filled = (register(WEEKLY, sample_size=1500) for _ in range(2))
    list(live(running, events, 20 * 24, step=12))
    Random(seed).shuffle(events)
    backfill(filled, events, 20)
    first, second = (
        [entry for entry in rig.history if entry.get("kind") in ("look", "decision")]
        for rig in (running, filled)
    )
    assert [e["kind"] for e in first].count("decision") == 1
    assert first == [pytest.approx(entry) for entry in second]


def test_an_effect_on_the_first_day_alone_is_no_win(register):
    rig = register(WEEKLY, sample_size=5000, min_duration="P14D")
    events = shop(20, 12, lambda green, day: 0.6 if green and day < 1 else 0.2 - 0.02 * green)
    assert backfill(rig, events, 30)["verdict"] == "inconclusive"


@pytest.mark.parametrize("stray", ["1970-01-01T00:00:01Z", at(days=-8), at(days=400)])
@pytest.mark.parametrize("design", ["independent", "paired"])
def test_a_few_stray_times_do_not_fill_min_duration(register, stray, design):
    rig = register(min_duration="P14D", design=design)
    events = finals(1, 20, control=0.1, green=0.6)
    if design == "paired":
        events = [event | {"unit": n // 2} for n, event in enumerate(events)]
    rig.clock.set(days=1)
    rig.send([event | {"time": stray} for event in events[:3]] + events[3:])
    rig.advance(days=30)
    assert rig.status["verdict"] == "continue"
    assert "minimum duration, 14 days" in rig.status["summary"]


def test_exposures_with_no_times_fill_min_duration_by_their_arrival_alone(register):
    rig = register(min_duration="P7D")
    rig.send(units(control=rate(0.1, 100), green=rate(0.7, 100)))
    rig.advance(days=8)
    assert rig.status["verdict"] == "continue"
    rig.send(units(control=[0], green=[1]))
    assert rig.status["verdict"] == "better"


def test_a_held_win_shows_no_bound_that_would_amount_to_one(register):
    rig = register()
    rig.clock.set(days=2)
    rig.send(finals(2, 10, control=0.1, green=0.6))
    result = rig.status["results"][0]
    assert (result["verdict"], result["p_value"]) == ("continue", 1)
    assert (result["difference"]["lower"], result["difference"]["upper"] > 0.5) == (None, True)


@pytest.mark.parametrize("days", [0.5, 3], ids=["before the plan", "past it"])
def test_harm_is_never_held(register, days):
    rig, events = (
        register(PURCHASE, CRASH, min_duration="P14D"),
        finals(days, 40, control=0, green=0),
    )
    rig.clock.set(days=3)
    for n, event in enumerate(events):
        harmed = event["variant"] == "green" and n > (days - 0.5) * 700 and n % 8 < 4
        event["values"] = {"purchase": n % 6 < 2, "crash": harmed}
    rig.send(events)
    assert rig.status["verdict"] == "worse"
    assert "not a whole week" in rig.status["summary"]


def test_the_span_of_a_verdict_leaves_out_metrics_that_have_no_result(register):
    slow = WEEKLY | {"key": "slow", "field": "purchase", "role": "primary"}
    rig = register(DAILY, slow)
    status = backfill(rig, shop(3, 20, lambda green, day: 0.05 if green else 0.5), days=3)
    assert status["verdict"] == "worse"
    assert " hours, not a whole week" in status["summary"]


@pytest.mark.parametrize("method", ["anytime", "mixture", "group_sequential", "fixed"])
def test_stopping_lifts_the_wait(register, method):
    rig = register(method={"type": method})
    rig.clock.set(days=2)
    rig.send(finals(2, 25, control=0.1, green=0.3))
    assert rig.status["verdict"] == "continue"
    rig.stop()
    assert rig.status["verdict"] == "better"
    assert "span only 1." in rig.status["summary"]
    assert verify(rig.export()).verdict == "better"


def test_stopping_does_not_bring_the_final_look_s_lower_boundary(register):
    """The z is 2.5: past the final look's boundary, but not past the one for any moment."""
    verdicts = []
    for least in ("none", "auto"):
        rig = register(min_duration=least)
        rig.clock.set(days=2)
        rig.send(finals(2, 22, control=0.2, green=0.265))
        rig.stop()
        verdicts.append(rig.status["verdict"])
    assert verdicts == ["better", "inconclusive"]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("window", "arrival"),
    [
        ("P1D", lambda hour: hour // 24 * 24 + 26),
        ("P3D", lambda hour: hour // 24 * 24 + 26),
        ("PT4H", lambda hour: 33 if 30 <= hour < 33 else hour),
    ],
    ids=["nightly, a day", "nightly, 3 days", "an outage"],
)
def test_a_slow_pipeline_voids_nothing_and_loses_nothing(register, version, window, arrival):
    rig = register(PURCHASE | {"window": window}, version=version)
    rig.apply(Upgrade())
    events = shop(3, 8, gain, hours={"P1D": 24, "P3D": 72, "PT4H": 4}[window])
    delivered = [(arrival(hour) if "values" in event else hour, event) for hour, event in events]
    statuses = [*live(rig, delivered, 48, step=1), *live(rig, delivered, 9 * 24, since=48, step=3)]
    assert all(status["verdict"] != "invalid" for status in statuses)
    arms = [statuses[-1]["results"][0][arm]["observed"] for arm in ("control", "treatment")]
    bought = sum("values" in event for _, event in events)
    assert sum(arm["n"] * arm["mean"] for arm in arms) == pytest.approx(bought)
    assert verify(rig.export()).verdict == statuses[-1]["verdict"]


def _nightly(hour, at=2):
    return hour // 24 * 24 + 24 + at


def _delivered(events, arrival):
    green = {event["unit"] for _, event in events if event.get("variant") == "green"}
    return [(arrival(h, e["unit"] in green) if "values" in e else h, e) for h, e in events]


@pytest.mark.parametrize(
    "arrival",
    [
        lambda hour, green: _nightly(hour, 2 + 3 * green),
        lambda hour, green: _nightly(hour, 5 - 3 * green),
        lambda hour, green: 50 if green and 45 < hour < 50 else hour,
    ],
    ids=["the control first", "the treatment first", "one worker is down"],
)
def test_looks_wait_for_a_variant_whose_values_are_hours_behind(register, arrival):
    rig, events = register(DAILY), _delivered(shop(4, 20, gain), arrival)
    statuses = list(live(rig, events, 7 * 24, step=1))
    assert all(status["verdict"] != "invalid" for status in statuses)
    assert statuses[-1]["pipeline"]["late_values"] == 0
    assert (
        statuses[-1]["results"][0]["control"]["observed"]["n"] == statuses[-1]["units"]["control"]
    )


def _green_behind(hours, lost=lambda hour, unit: False):
    """A day on which the traffic grows, from a worker for green that is so far behind."""
    events = [(24 * (hour / 24) ** 0.5, event) for hour, event in shop(1, 150, lambda *_: 0)]
    timed = [(h, e | {"time": at(hours=h)}, e["variant"] == "green") for h, e in events]
    kept = [(h + hours * green, e) for h, e, green in timed if not (green and lost(h, e["unit"]))]
    return sorted(kept, key=lambda pair: pair[0])


@pytest.mark.parametrize(("grace", "verdict"), [("PT6H", "continue"), ("PT1H", "invalid")])
def test_a_variant_may_be_silent_for_the_grace(register, grace, verdict):
    events = [(hour, e) for hour, e in shop(1, 100, gain) if e.get("variant") == "control"]
    assert list(live(register(DAILY, grace=grace), events, 4, step=1))[-1]["verdict"] == verdict


def test_a_steady_lag_only_warns(register):
    statuses = list(live(register(DAILY, grace="PT6H"), _green_behind(3), 24, step=1))
    assert {status["verdict"] for status in statuses} == {"continue"}
    assert "may be only lag" in statuses[-1]["health"][0]["detail"]


@pytest.mark.parametrize(
    ("behind", "lost"),
    [
        (0, lambda _, unit: unit % 3 == 0),
        (3, lambda _, unit: unit % 2 == 0),
        (0, lambda hour, _: hour > 20),
        (1, lambda hour, _: hour > 14),
    ],
    ids=["a third", "half, and late", "all from the evening", "late, then all"],
)
def test_a_lag_does_not_excuse_a_loss(register, behind, lost):
    statuses = list(live(register(DAILY), _green_behind(behind, lost), 24, step=1))
    assert statuses[-1]["verdict"] == "invalid"


@pytest.mark.parametrize("seed", range(3))
def test_an_uneven_lag_only_warns(register, seed):
    random = Random(seed)
    events = [
        (hour + random.uniform(0, 1.5) * (event["variant"] == "green"), event)
        for hour, event in shop(0.5, 400, lambda *_: 0, seed)
    ]
    statuses = live(register(DAILY), sorted(events, key=lambda pair: pair[0]), 12, step=1)
    assert {status["verdict"] for status in statuses} == {"continue"}


def test_a_stop_with_a_lagging_variant_in_flight_voids_nothing(register):
    rig = register(DAILY, grace="PT6H")
    list(live(rig, _green_behind(3), 20, step=1))
    rig.stop()
    assert health(rig.status)["sample_ratio"] == "warn"


def test_a_variant_that_was_sent_last_and_ends_early_is_not_lagging(register):
    events = [pair for pair in shop(1, 40, lambda *_: 0) if pair[1]["variant"] == "control"]
    events += [(h, e) for h, e in shop(0.5, 40, lambda *_: 0) if e["variant"] == "green"]
    assert backfill(register(DAILY), events, 1)["verdict"] == "invalid"


def test_a_late_phone_does_not_revive_a_variant_that_has_stopped(register):
    phone = {"unit": "phone", "variant": "green", "time": at(hours=12.1)}
    events = sorted([*_green_behind(0, lambda hour, _: hour > 12), (17, phone)], key=lambda e: e[0])
    statuses = list(live(register(DAILY), events, 24, step=1))
    assert {status["verdict"] for status in statuses[14:]} == {"invalid"}


def _all_of_green_late(events, hours=0.75):
    green = {event["unit"] for _, event in events if event.get("variant") == "green"}
    return sorted(((h + hours * (e["unit"] in green), e) for h, e in events), key=lambda e: e[0])


@pytest.mark.parametrize("kind", ["binary", "mean"])
@pytest.mark.parametrize(("chances", "sounds"), [((0, 0.11), True), ((0.11, 0.11), False)])
def test_a_lagging_variant_sounds_the_alarm_for_what_lag_cannot_explain(
    register, kind, chances, sounds
):
    guardrail = CRASH | {"type": kind, "window": "P1D", "margin": {"absolute": 0.01}}
    events = shop(0.25, 600, lambda green, _: chances[green], hours=0.1, name="crash")
    late = _all_of_green_late([(hour, event | {"id": 1}) for hour, event in events])
    statuses = list(live(register(DAILY, guardrail), late, 3, step=1))
    assert bool(statuses[-1]["alarms"]) == sounds


@pytest.mark.parametrize(("chance", "sounds"), [(0.4, False), (0, True)])
def test_a_lagging_variant_is_not_blamed_for_its_younger_units(register, chance, sounds):
    events = shop(0.25, 1000, lambda green, _: chance if green else 0.4, hours=0.1)
    slow = [(hour + ("values" in event) / 1.1, event) for hour, event in events]
    late = _all_of_green_late([(hour, event | {"time": at(hours=hour)}) for hour, event in slow])
    statuses = list(live(register(DAILY), late, 4, step=1))
    assert any(status["alarms"] for status in statuses) == sounds


@pytest.mark.parametrize(("grace", "verdict"), [("PT1H", "better"), ("PT20M", "continue")])
def test_a_lag_within_the_grace_holds_no_look(register, grace, verdict):
    hourly = PURCHASE | {"window": "PT1H"}
    rig = register(hourly, sample_size=6000, min_duration="none", grace=grace)
    status = list(live(rig, _all_of_green_late(shop(0.5, 3000, gain)), 10, step=1))[-1]
    assert (status["verdict"], health(status)["sample_ratio"]) == (verdict, "warn")
    assert verify(rig.export()).verdict == verdict


@pytest.mark.parametrize(("grace", "verdict"), [("PT4H", "continue"), ("PT1H", "invalid")])
def test_one_of_three_variants_may_begin_within_the_grace(register, grace, verdict):
    rig = register(DAILY, variants=["control", "green", "red"], grace=grace)
    assert list(live(rig, shop(1, 100, gain), 3, step=1))[-1]["verdict"] == verdict


def test_one_slow_worker_only_warns_once_its_events_come(register):
    events = [
        (hour + 0.7 * (event["variant"] == "green" and event["unit"] % 3 == 0), event)
        for hour, event in shop(0.1, 6000, lambda *_: 0)
    ]
    statuses = list(live(register(DAILY), sorted(events, key=lambda pair: pair[0]), 2, step=1))
    assert [health(status)["sample_ratio"] for status in statuses] == ["warn", "warn"]


def test_a_dead_variant_is_waited_for_only_a_few_hours(register):
    events = shop(2, 20, lambda green, _: 0 if green else 0.4)
    assert list(live(register(DAILY), events, 38, step=1))[-1]["verdict"] == "worse"


@pytest.mark.parametrize(("nights", "warned"), [(9, False), (3, True)])
def test_a_nightly_export_is_said_to_be_down_only_once_it_misses_a_night(register, nights, warned):
    events = _delivered(shop(6, 10, gain), lambda hour, _: _nightly(hour))
    sent = [(hour, e) for hour, e in events if "variant" in e or hour < 24 * nights + 3]
    statuses = live(register(DAILY), sent, 6 * 24, step=1)
    assert any("late_events" in health(status) for status in statuses) == warned


def test_a_value_counts_however_late_and_only_uneven_lateness_fails(register):
    rig, events = register(DAILY), shop(2, 20, gain)
    green = {event["unit"] for _, event in events if event.get("variant") == "green"}
    late = [e for _, e in events if "values" in e and e["unit"] % 2]
    backfill(rig, [(hour, event) for hour, event in events if event not in late], 40)
    rig.send(late)
    whole = backfill(register(DAILY), events, 40)["results"][0]
    assert rig.status["results"][0]["treatment"]["mean"] == pytest.approx(
        whole["treatment"]["mean"]
    )
    assert (health(rig.status), rig.status["pipeline"]["late_values"]) == (
        {"late_events": "warn"},
        len(late),
    )

    rig, late = register(DAILY), [event for event in late if event["unit"] in green]
    backfill(rig, [(hour, event) for hour, event in events if event not in late], 40)
    rig.send(late)
    assert health(rig.status) == {"late_events": "fail"}


def test_a_jump_of_the_clock_does_no_lasting_harm(register):
    events = shop(9, 6, lambda *_: 0.3, hours=100)
    steady, jumped = register(WEEKLY), register(WEEKLY)
    list(live(steady, events, 240, step=12))
    list(live(jumped, events, 48, step=12))
    for seconds in range(4):
        jumped.clock.set(days=10, seconds=seconds)
        jumped.recorder.tick(jumped.experiment)
    jumped.clock.set(hours=48)
    list(live(jumped, events, 240, since=48, step=12))
    assert jumped.status["results"] == steady.status["results"]
    assert jumped.status["results"][0]["p_value"] is not None


def test_variants_whose_timing_differs_are_compared_on_closed_windows(register):
    events = shop(9, 30, lambda *_: 0.3, hours=160)
    exposures = {event["unit"]: (hour, event) for hour, event in events if "variant" in event}
    for _, event in events:
        hour, exposure = exposures[event["unit"]]
        event["time"] = at(hours=hour) if exposure["variant"] == "green" else event["time"]
    status = backfill(register(WEEKLY, sample_size=6000), events, 10)
    result = status["results"][0]
    assert result["closed_windows_only"]
    assert result["control"]["n"] == result["control"]["observed"]["n"]
    assert "only units whose windows have ended" in status["summary"]


def test_a_split_that_swings_by_day_fails_though_its_total_is_even(register):
    rig = register(min_duration="none")
    rig.clock.set(days=2)
    for day, (share, sizes) in enumerate([(0.05, (400, 100)), (0.25, (100, 400))]):
        events = units(control=rate(share, sizes[0]), green=rate(share, sizes[1]))
        rig.send([event | {"time": at(days=day, minutes=n)} for n, event in enumerate(events)])
    assert (rig.status["verdict"], rig.status["results"][0]["decision"]) == ("invalid", None)
    assert "The split changes over time" in rig.status["summary"]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(("workers", "lump"), [(4, 100), (1, 700)])
def test_variants_sent_in_lumps_are_never_invalid(register, timed, workers, lump):
    rig, random, held, verdicts = register(sample_size=6000), Random(1), {}, set()
    for unit in range(6000):
        variant = random.choice(["control", "green"])
        event = {"unit": unit, "variant": variant, "values": {"purchase": random.random() < 0.2}}
        own = held.setdefault((random.randrange(workers), variant), [])
        own.append(event | {"time": at(seconds=20 * unit)} if timed else event)
        if len(own) == lump:
            rig.clock.set(seconds=20 * unit)
            rig.send(own)
            own.clear()
            verdicts.add(rig.status["verdict"])
    assert "invalid" not in verdicts


def test_a_variant_that_stays_missing_is_invalid_after_an_hour_or_a_settle(register):
    waited, settled = register(), register()
    for rig in (waited, settled):
        rig.send(units(control=rate(0.2, 200)))
        assert (rig.status["verdict"], health(rig.status)) == ("continue", {"sample_ratio": "warn"})
    waited.clock.set(minutes=61)
    waited.send(units(control=[0]))
    settled.apply(Settle(to_micros(START)))
    assert waited.status["verdict"] == settled.status["verdict"] == "invalid"


@pytest.mark.parametrize("window", ["none", "P2D"])
@pytest.mark.parametrize("covariate_first", [False, True])
def test_a_covariate_timed_after_the_exposure_is_counted_and_not_used(
    register, window, covariate_first
):
    rig, random = (
        register(REVENUE | {"window": window, "covariate": "past"}, min_duration="none"),
        Random(2),
    )
    for unit in range(60):
        spent, event = random.gauss(20, 3) + 5 * (unit % 2), {"unit": unit, "time": at(hours=23)}
        first = [
            {"unit": unit, "variant": ("control", "green")[unit % 2], "time": at()},
            event | {"values": {"past": spent}},
        ]
        rig.send(
            [
                *first[:: -1 if covariate_first else 1],
                event | {"values": {"revenue": spent}, "id": 1},
            ]
        )
    rig.clock.now += 3 * DAY
    rig.apply(Settle(rig.clock()))
    assert rig.status["results"][0]["difference"]["estimate"] == pytest.approx(5, abs=1.5)
    assert (rig.status["pipeline"]["late_covariates"], health(rig.status)) == (
        60,
        {"covariates": "warn"},
    )


def test_units_with_no_time_stay_in_the_analysis_once_others_have_one(register):
    rig = register(REVENUE, min_duration="none")
    rig.send(units("revenue", control=[1e9 + 1, 1e9 + 3] * 60, green=[1e9 + 2, 1e9 + 4] * 60))
    before = rig.status["results"][0]
    rig.send([e | {"time": at()} for e in units("revenue", control=[1e9 + 2], green=[1e9 + 3])])
    after = rig.status["results"][0]
    assert (after["control"]["n"], after["decision"]) == (121, before["decision"])
    assert after["difference"]["estimate"] == pytest.approx(1)
    assert after["control"]["variance"] == pytest.approx(1)


def test_a_feed_that_is_down_holds_its_looks_and_is_named(register):
    rig = register(DAILY, CRASH | {"window": "P1D", "margin": {"absolute": 0.03}}, sample_size=4000)
    harm = shop(10, 20, lambda green, _: 0.15 if green else 0.05, name="crash")
    crashes = [(hour if hour < 24 else 238, event) for hour, event in harm if "values" in event]
    events = shop(10, 20, gain)
    variants = {event["unit"]: event["variant"] for _, event in harm if "variant" in event}
    events = [(h, e | {"variant": variants[e["unit"]]} if "variant" in e else e) for h, e in events]
    *_, during = live(rig, events + crashes, 228, step=12)
    assert during["results"][1]["verdict"] != "safe"
    assert "crash has had no value timed after 2020-01-01" in str(during["health"])
    *_, after = live(rig, events + crashes, 264, since=228, step=12)
    assert (after["results"][1]["verdict"], health(after).get("late_events")) == ("worse", None)


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_the_thin_days_of_a_ramp_do_not_make_a_week(register, share):
    """The treatment gains on the two days after the ramp, and loses on the other five."""
    random = Random(3)
    events = shop(13, 30, lambda green, day: 0.3 + green * (0.2 if day % 7 >= 5 else -0.08))
    kept = {
        e["unit"] for h, e in events if "variant" in e and (h >= 120 or random.random() < share)
    }
    events = [(hour, event) for hour, event in events if event["unit"] in kept]
    status = backfill(register(DAILY, sample_size=4000), events, 20)
    assert status["verdict"] != "better"
    assert status["results"][0]["span_days"] >= 7


def test_an_effect_is_not_mistaken_for_uneven_lateness(register):
    rig = register(DAILY, DAILY | {"key": "view"})
    events = shop(2, 40, lambda green, _: 0.6 if green else 0.2)
    views = [(h, e | {"values": {"view": 1}}) for h, e in events if "variant" in e]
    late = [e for _, e in events if "values" in e and e["unit"] % 2]
    backfill(rig, views + [(h, e) for h, e in events if "values" in e and e not in late], 9)
    rig.send(late)
    assert health(rig.status) == {"late_events": "warn"}


def test_live_traffic_and_a_backfill_agree_after_the_cohorts_have_widened(register):
    events = shop(24, 6, lambda green, _: 0.27 if green else 0.2)
    running, filled = (
        register(PURCHASE | {"window": "PT1H"}, sample_size=3000, grace="P2D") for _ in range(2)
    )
    list(live(running, events, 28 * 24, step=48))
    backfill(filled, events, 28)
    first, second = (
        [entry for entry in rig.history if entry.get("kind") in ("look", "decision")]
        for rig in (running, filled)
    )
    assert first[-1]["at"] > at(days=17)
    assert first == [pytest.approx(entry) for entry in second]


def test_a_test_whose_units_all_come_at_once_is_told_how_to_end(register):
    rig = register(sample_size=400)
    rig.send([e | {"time": at()} for e in units(control=rate(0.2, 250), green=rate(0.3, 250))])
    assert "`stop` lifts the wait" in rig.status["summary"]
    rig.stop()
    assert '"min_duration": "none"' in rig.status["summary"]
