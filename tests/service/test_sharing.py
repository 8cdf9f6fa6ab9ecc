"""Outcomes stored once give each experiment what a copy of every one would have."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import msgspec
import pytest
from sqlalchemy import func, select

from peekproof.audit.verify import verify
from peekproof.engine.engine import Engine
from peekproof.files.json_events import read_json_events
from peekproof.service.clock import Timekeeper
from peekproof.service.fan_out import broadcast
from peekproof.service.ingestion import Ingestion
from peekproof.service.recorder import Job
from peekproof.service.subscriptions import Subscriptions
from peekproof.service.writer import Writer
from peekproof.store import memberships, outcomes, tables
from peekproof.store.experiments import keys_to_tick
from peekproof.units import windowed
from peekproof.units.commands import Stop
from peekproof.units.intake import unit_key
from tests.live import PURCHASE, REVENUE, Live, Rig, at, counts, serving
from tests.service.test_properties import WINDOWED

DAILY = REVENUE | {"window": "P1D"}


def share(rig, events, among=None):
    """Sends to `/v1/events` through the rig's process. Returns the receipt's counts."""
    experiments = rig.reader.unarchived()
    if among is not None:
        experiments = rig.reader.experiments([other.experiment.key for other in among])
    subscriptions = Subscriptions({e: rig.reader.view(e).status.state for e in experiments})

    async def send():
        writer = Writer(rig.recorder)
        try:
            return await broadcast(
                Ingestion(writer), subscriptions, [], msgspec.json.encode(events)
            )
        finally:
            await writer.close()

    return counts(msgspec.to_builtins(asyncio.run(send())))


def exposure(unit, **time):
    return {"unit": unit, "variant": "green", "time": at(**time)}


def order(unit, id=1, amount=5, **time):
    return {"unit": unit, "id": id, "values": {"revenue": amount}, "time": at(**time)}


def revenue(rig):
    """Of all green units, once their windows have ended."""
    rig.advance(days=90)
    arm = rig.status["results"][0]["treatment"]["observed"]
    return round(arm["n"] * (arm["mean"] or 0), 6)


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def figures(status):
    arms = [r[arm] for r in status["results"] for arm in ("control", "treatment")]
    shown = [arm["observed"] or arm for arm in arms]
    return (
        status["units"],
        [(arm["n"], round(arm["mean"] or 0, 9)) for arm in shown],
        status["pipeline"]["capped"],
    )


def stream(random, experiments):
    """Exposures, each with its experiment, and outcomes with None. Shuffled, with repeats."""
    events = []
    for unit in range(80):
        for which in random.sample(range(experiments), random.choice([0, 1, 2, experiments])):
            variant = random.choice(["control", "green"])
            for _ in range(random.choice([1, 1, 2])):
                events.append((which, exposure(unit, hours=random.randrange(40))))
                events[-1][1]["variant"] = variant
        for id in range(random.choice([0, 1, 2, 5])):
            sent = order(unit, id, random.choice([0, 0.1, 19.99, 45]), hours=random.randrange(72))
            sent["values"]["orders"] = 1
            events.append((None, sent))
            if random.random() < 0.2:
                events.append((None, {name: sent[name] for name in sent if name != "id"}))
        for _ in range(random.choice([0, 1, 1, 2])):
            score = {"score": random.choice([0, 1, 7])}
            events.append((None, {"unit": unit, "values": score, "time": at()}))
    events += random.choices(events, k=len(events) // 3)
    random.shuffle(events)
    return events


@pytest.mark.parametrize("seed", range(3))
def test_any_stream_gives_what_engines_that_saw_every_outcome_give(register, seed, monkeypatch):
    monkeypatch.setattr(memberships, "_PAGE", 7)
    random, score = Random(seed), {"field": "score"}
    rigs = [
        register(*WINDOWED),
        register(*WINDOWED, version=2),
        register(PURCHASE | {"window": "PT5H", "field": "revenue"}),
        register(REVENUE | score, DAILY | {"key": "spent", "field": "revenue"}),
        register(PURCHASE | score),
        register(DAILY),
    ]
    # An earlier test's people must not be these.
    with rigs[0].database.write() as connection:
        connection.execute(tables.outcomes.delete())
    engines, clock = [Engine(rig.experiment) for rig in rigs], rigs[0].clock
    for rig in rigs:
        rig.clock = rig.recorder.clock = clock
    clock.set(days=3)
    replicas, events = [rigs[0].replica(), rigs[0].replica()], stream(random, len(rigs))
    stops = {len(events) // 2: 5, len(events) * 3 // 4: 1}

    def give(engine, sent):
        parsed = read_json_events(msgspec.json.encode(sent))
        engine.send(engine.experiment.intake.read(parsed, clock()), clock())

    for start in range(0, len(events), 12):
        clock.now += 1000
        for which in (stops.pop(place) for place in list(stops) if place <= start):
            rigs[which].stop()
            engines[which].apply(Stop(), clock())
        part = events[start : start + 12]
        loose = [event for which, event in part if which is None]
        share(random.choice(replicas), loose, rigs)
        jobs = []
        for which, (rig, engine) in enumerate(zip(rigs, engines, strict=True)):
            named = rig.experiment.layout.named
            for event in loose:
                if values := {n: v for n, v in event["values"].items() if n in named}:
                    give(engine, [event | {"values": values}])
            if own := [event for to, event in part if to == which]:
                give(engine, own)
                jobs.append(rig.job(own))
        random.choice(replicas).recorder.record(jobs)

    for rig, engine in zip(rigs, engines, strict=True):
        clock.set(days=3, hours=1)
        rig.advance(days=9)
        engine.advance(clock())
        assert figures(rig.status) == figures(engine.status.model_dump(mode="json"))
        assert figures(verify(rig.export()).model_dump(mode="json")) == figures(rig.status)
        assert rig.status["results"][0]["treatment"]["n"]
    before = [figures(rig.status) for rig in rigs]
    loose = [event for which, event in events if which is None]
    assert "accepted" not in share(replicas[0], loose, rigs)
    assert [figures(rig.status) for rig in rigs] == before


def test_an_outcome_is_stored_once_and_touches_only_windows_that_it_is_in(database):
    stranger, ended, inside = rigs = [Rig.register(database, DAILY) for _ in range(3)]
    ended.send([exposure("ann")])
    inside.clock.set(days=2)
    inside.send([exposure("ann", days=2)])
    inside.stop()
    before = [rig.reader.view(rig.experiment).seq for rig in rigs]
    stranger.clock.set(days=30)
    sent = [order("ann", days=2, hours=1), order("bob")]
    assert share(stranger, sent) == {"accepted": 2}
    assert share(stranger, sent) == {"duplicates": 2}
    assert share(stranger, [order("bob", amount=6)]) == {"conflicts": 1}
    after = [rig.reader.view(rig.experiment).seq for rig in rigs]
    assert [now - then for now, then in zip(after, before, strict=True)] == [0, 0, 1]
    assert (rows(database, tables.outcomes), rows(database, tables.units)) == (3, 2)
    stranger.send([exposure("bob")])
    assert [revenue(rig) for rig in rigs] == [5, 0, 5]


@pytest.mark.parametrize("state", ["running", "stopped", "beside a rate"])
@pytest.mark.parametrize("together", [False, True])
def test_an_id_first_timed_past_the_window_does_not_count_when_resent_inside(
    database, state, together
):
    rig = Rig.register(database, DAILY, version=2 if together else 3)
    rig.send([exposure("ann")])
    if state == "stopped":
        rig.stop()
    if state == "beside a rate":
        Rig.register(database, DAILY | {"type": "binary"}).send([exposure("ann")])
    rig.clock.set(days=3)
    sent = [order("ann", days=2), order("ann", hours=1), order("ann", 2, 7, hours=2)]
    receipts = [share(rig, part) for part in ([sent] if together else ([each] for each in sent))]
    assert revenue(rig) == 7
    if state != "beside a rate":
        assert sum(receipt.get("duplicates", 0) for receipt in receipts) == 1
    verify(rig.export())


@pytest.mark.parametrize(("covariate", "stored"), [("none", 0), ("history", 2)])
def test_only_history_is_stored_for_stopped_experiments_alone(database, covariate, stored):
    rig = Rig.register(database, DAILY | {"covariate": covariate})
    rig.send([exposure("ann")])
    rig.stop()
    unnamed = {"unit": "ann", "values": {"revenue": 1}, "time": at()}
    sent = [order("ann"), order("bob"), unnamed]
    assert share(rig, sent) == {"accepted": 1, "after_stop": 1, "rejected": 1}
    assert (rows(database, tables.outcomes), revenue(rig)) == (stored, 5)


def test_an_experiment_reads_only_what_was_sent_since_its_registration(api, key):
    first = Live(api, REVENUE | {"field": key})
    api.post("/v1/events", json=[{"unit": unit, "values": {key: 1}} for unit in "abc"])
    second = Live(api, REVENUE | {"field": key})
    again = [{"unit": "a", "values": {key: 1}}, {"unit": "b", "values": {key: 5}}]
    assert counts(api.post("/v1/events", json=again).json()) == {"accepted": 2}
    for live in (first, second):
        live.send([{"unit": unit, "variant": "green"} for unit in "abc"])
    arms = [live.result["treatment"] for live in (first, second)]
    assert [(arm["n"], arm["mean"]) for arm in arms] == [(3, 1), (2, 3)]


def test_a_corrected_outcome_is_no_duplicate_of_the_rejected_one(database):
    summed, final = Rig.register(database, DAILY), Rig.register(database, REVENUE)
    untimed = {"unit": "ann", "id": 1, "values": {"revenue": 5}}
    assert share(final, [untimed]) == {"rejected": 1}
    assert share(final, [order("ann")]) == {"accepted": 1}
    summed.send([exposure("ann")])
    assert (revenue(summed), summed.status["pipeline"]["rejected_events"]) == (5, 1)


@pytest.mark.parametrize("known", [True, False], ids=["exposed before", "exposed after"])
def test_a_unit_that_is_full_in_one_experiment_costs_no_other_its_outcome(
    api, key, monkeypatch, known
):
    monkeypatch.setattr(windowed, "MAX_VALUES_A_UNIT", 3)
    full, roomy = (Live(api, DAILY | {"field": key}) for _ in range(2))
    orders = [order(key, id) | {"values": {key: 5}} for id in range(4)]
    full.send([exposure(key), *orders[:3]])
    if known:
        roomy.send([exposure(key)])
    for fate in ("accepted", "duplicates"):
        reply = api.post("/v1/events", json=orders[3])
        assert (reply.status_code, counts(reply.json())) == (200, {fate: 1})
        (warning,) = reply.json()["warnings"]
        assert warning.startswith(f"{full.key}: The unit already has")
    roomy.send([exposure(key)])
    assert [live.result["so_far"]["treatment"]["mean"] for live in (full, roomy)] == [15, 5]


def test_a_refusal_does_not_deny_what_another_experiment_took(api, key):
    timed, final = (Live(api, metric | {"field": key}) for metric in (DAILY, REVENUE))
    final.send([exposure(key)])
    reply = api.post("/v1/events", json={"unit": key, "values": {key: 5}})
    assert (reply.status_code, final.result["treatment"]["mean"]) == (422, 5)
    assert f"each experiment took all that is valid for it. {timed.key}: " in reply.text


def test_a_value_that_fills_a_null_is_no_conflict(database):
    rig = Rig.register(database, REVENUE)
    sent = [{"unit": "nell", "values": {"revenue": amount}} for amount in (None, 5, 5, 6)]
    assert [share(rig, [each], [rig]) for each in sent] == [
        {"accepted": 1},
        {"accepted": 1},
        {"duplicates": 1},
        {"conflicts": 1},
    ]
    rig.send([exposure("nell")])
    assert rig.status["results"][0]["treatment"]["mean"] == 5


def test_an_exposure_reads_a_bounded_number_of_outcomes(database, monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_A_PERSON", 4)
    rig = Rig.register(database, DAILY)
    share(rig, [order("bot", id, 1) for id in range(9)] + [order("ann", id, 10) for id in range(4)])
    rig.send([exposure("bot"), exposure("ann")])
    assert revenue(rig) == 44


def test_a_first_value_wakes_an_experiment_whose_windows_have_all_ended(database):
    rig = Rig.register(database, DAILY)
    rig.send([exposure("ann")])
    rig.advance(days=9)

    def due():
        with database.read() as connection:
            return keys_to_tick(connection, rig.clock())

    for unit, woken in (("bob", [rig.experiment.key]), ("cy", [])):
        assert not due()
        share(rig, [order(unit, days=8)])
        assert due() == woken
        rig.advance(days=9)


def test_other_peoples_outcomes_move_the_horizon(database):
    rig, twin = (Rig.register(database, DAILY, grace="PT1H") for _ in range(2))
    for each in (rig, twin):
        each.send([exposure("ann")])
        each.advance(hours=20)
    share(rig, [order("bob", hours=19)], [rig])
    twin.send([order("bob", hours=19)])
    horizons = []
    for each in (rig, twin):
        each.advance(hours=23)
        horizons.append([line for line in each.export() if b'"advance"' in line][-1].split(b"ons"))
    assert horizons[0][1] == horizons[1][1]
    assert sum(b'"heard"' in line for line in rig.export()) == 1
    assert rig.status["results"] == twin.status["results"]
    verify(rig.export())


@pytest.mark.parametrize("first", ["exposure", "outcome"])
def test_an_exposure_and_its_outcome_that_race_find_each_other(database, monkeypatch, first):
    rig = Rig.register(database, DAILY)
    other, has_looked, overtaken = rig.replica(), threading.Event(), threading.Event()
    share(rig, [order("bob")])

    def linger(*_):
        has_looked.set()
        overtaken.wait(0.5)

    job, add = rig.job([exposure("ann")]), outcomes.add
    if first == "exposure":
        job = Job(job.experiment, job.keys, lambda ledger, go=job.apply: (go(ledger), linger()))
    else:
        monkeypatch.setattr(outcomes, "add", lambda *given: (add(*given), linger()))
    steps = [lambda: rig.recorder.record([job]), lambda: share(other, [order("ann")])]
    leader, follower = steps if first == "exposure" else steps[::-1]
    with ThreadPoolExecutor(1) as pool:
        leading = pool.submit(leader)
        assert has_looked.wait(30)
        follower()
        overtaken.set()
        leading.result()
    assert revenue(rig) == 5


def test_old_outcomes_expire_but_not_out_of_a_window(database, monkeypatch):
    monkeypatch.setattr(outcomes, "_PAGE", 3)
    rig = Rig.register(database, REVENUE | {"window": "P60D"})
    rig.send([exposure("ann")])
    share(rig, [order(unit) for unit in ("ann", *range(10))])
    rig.clock.set(days=2)
    share(rig, [order("bob")])
    rig.clock.set(days=36)

    async def sweep():
        writer = Writer(rig.recorder)
        timekeeper = Timekeeper(rig.reader, rig.recorder, writer, 35)
        for _ in range(12):
            await timekeeper.expire()
        await writer.close()

    asyncio.run(sweep())
    assert rows(database, tables.outcomes) == 1
    assert share(rig, [order("ann")]) == {"duplicates": 1}
    rig.send([exposure("bob"), exposure(3)])
    assert revenue(rig) == 10


def test_erasure_and_archiving_leave_no_row_of_the_person(database, database_url):
    with serving(database_url) as api:
        live = Live(api, DAILY)
        live.send([exposure("ann"), exposure("bob")])
        api.post("/v1/events", json=[order("ann"), order("cy")]).raise_for_status()
        assert (rows(database, tables.outcomes), rows(database, tables.memberships)) == (2, 2)
        for unit in ("ann", "cy"):
            api.delete(f"/v1/units/{unit}").raise_for_status()
        with database.read() as connection:
            assert connection.scalars(select(tables.memberships.c.person)).all() == [
                unit_key("bob")
            ]
        assert rows(database, tables.outcomes) == 0
        live.settle(days=1)
        live.post("/stop", {})
        live.post("/archive")
        assert rows(database, tables.memberships) == 0
