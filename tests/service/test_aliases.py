"""A person with several ids is one unit, in whatever order their events and links arrive."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import msgspec
import pytest

import peekproof
from peekproof.audit.verify import verify
from peekproof.design.registration import Registration
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.files.json_events import read_json_events
from peekproof.planning.plan import freeze
from peekproof.service import linking
from peekproof.service.recorder import Job
from peekproof.service.subscriptions import Subscriptions
from peekproof.service.writer import Writer
from peekproof.store import aliases, memberships, tables
from peekproof.timing import DAY, to_micros
from peekproof.units.commands import Settle
from peekproof.units.intake import unit_key
from peekproof.units.links import MOST_IDS, TAKEN, TOO_MANY, Alias, join
from peekproof.units.records import Fate
from tests.live import PURCHASE, REVENUE, START, Rig, at, health, plan
from tests.service.test_restore import dump, restore
from tests.service.test_sharing import DAILY, order, revenue, rows, share

VARIANTS = ("control", "green")
BOUGHT = PURCHASE | {"window": "PT9H", "field": "revenue"}


def link(rig, *pairs, among=()):
    """Each pair is a user and a visitor."""
    links = [Alias(*pair).link for pair in pairs]
    experiments = {each.experiment.id: each.experiment for each in among or [rig]}
    while not (linked := linking.record(rig.recorder, links, experiments)).fates:
        pass
    left = list(linked.unfinished)
    while left:
        left = linking.finish(rig.recorder, left, experiments)
    return linked.fates


def exposure(unit, variant="green", **time):
    return {"unit": unit, "variant": variant, "time": at(**time)}


def story(random, name):
    """What some people do, shuffled and with repeats, and each variant's true figures."""
    steps, truth = [], {variant: [0, 0, 0] for variant in VARIANTS}
    for person in range(35):
        ids = [f"{name}-{person}-{n}" for n in range(random.choice([1, 2, 2, 3, 4]))]
        # A chain or a star: each id was one of those before it.
        steps += [("link", (random.choice(ids[:n]), ids[n])) for n in range(1, len(ids))]
        variants = {id: random.choice(VARIANTS) for id in ids}
        minutes = random.sample(range(1800), random.choice([0, 1, 1, 2, 3, 5]))
        seen = sorted((minute, random.choice(ids)) for minute in minutes)
        steps += [("own", exposure(id, variants[id], minutes=minute)) for minute, id in seen]
        # One person has more values than a unit's row holds.
        orders = [
            (random.randrange(3000), random.choice([1, 5, 20]))
            for _ in range(random.choice([0, 1, 2, 4]) if person else 330)
        ]
        for number, (minute, amount) in enumerate(orders):
            sent = order(random.choice(ids), number, amount, minutes=minute)
            steps.append((random.choice(["own", "shared"]), sent))
        if seen:
            start, first = seen[0]
            figures = truth[variants[first]]
            figures[0] += 1
            figures[1] += sum(amount for minute, amount in orders if 0 <= minute - start < 1440)
            figures[2] += any(0 <= minute - start < 540 for minute, _ in orders)
    steps += random.choices(steps, k=len(steps) // 4)
    random.shuffle(steps)
    return steps, truth


def totals(status):
    """Each variant's units, revenue and buyers."""
    found = {}
    for variant, arm in zip(VARIANTS, ("control", "treatment"), strict=True):
        shown = [result[arm]["observed"] or result[arm] for result in status["results"]]
        assert {own["n"] for own in shown} == {status["units"][variant]}
        found[variant] = [shown[0]["n"], *(round(own["n"] * own["mean"], 6) for own in shown)]
    return found


def of_kind(steps, wanted):
    return [step for kind, step in steps if kind == wanted]


@pytest.mark.parametrize(("seed", "version"), [(0, 3), (2, 2)])
def test_any_order_of_arrival_gives_each_person_once(register, seed, version, monkeypatch):
    monkeypatch.setattr(memberships, "_PAGE", 7)
    random, rig = Random(seed), register(DAILY, BOUGHT, version=version)
    steps, truth = story(random, rig.experiment.key)
    replicas = [rig, rig.replica()]
    rig.clock.set(days=3)

    def send(part):
        if pairs := of_kind(part, "link"):
            assert set(link(random.choice(replicas), *pairs)) <= {Fate.ACCEPTED, Fate.DUPLICATE}
        share(random.choice(replicas), of_kind(part, "shared"), [rig])
        random.choice(replicas).send(of_kind(part, "own"))

    for start in range(0, len(steps), 25):
        rig.clock.now += 1000
        send(steps[start : start + 25])
    send(steps)
    seq = rig.reader.view(rig.experiment).seq
    send(steps)
    assert rig.reader.view(rig.experiment).seq == seq
    rig.advance(days=40)
    assert totals(rig.status) == truth
    assert rig.status["pipeline"]["waiting_units"] == 0
    assert verify(rig.export()).model_dump(mode="json") == rig.status


@pytest.mark.parametrize("seed", range(6))
def test_so_does_an_engine_in_memory(seed):
    experiment = new_experiment(*freeze(Registration(**plan(DAILY, BOUGHT))), to_micros(START))
    random, engine, now = Random(seed), Engine(experiment), experiment.registered_at + 3 * DAY
    steps, truth = story(random, "p")
    for start in range(0, len(steps), size := random.choice([1, 7, 100])):
        part = steps[start : start + size]
        engine.link([Alias(*pair).link for pair in of_kind(part, "link")], now)
        sent = msgspec.json.encode([step for kind, step in part if kind != "link"])
        engine.send(experiment.intake.read(read_json_events(sent), now), now)
    engine.advance(now + 30 * DAY)
    assert totals(engine.status.model_dump(mode="json")) == truth


@pytest.mark.parametrize(
    "metric",
    [
        {"type": "mean", "field": "paid", "delay": "PT2H"},
        {"type": "quantile", "field": "paid", "quantile": 0.5},
        {"type": "funnel", "steps": ["cart", "paid"]},
    ],
    ids=lambda metric: metric["type"],
)
def test_signing_in_changes_no_figure_though_green_causes_it(metric):
    """Against the same people with one id each. Green signs in more of them, and the keener."""
    random, links, linked, single = Random(0), [], [], []
    for n in range(200):
        green, keen = random.randrange(2), random.random()
        visitor = user = f"visitor-{n}"
        seen = exposure(visitor, VARIANTS[green], seconds=n + 10)
        if keen > (0.7, 0.4)[green]:
            links.append({"unit": (user := f"user-{n}"), "was": visitor})
            linked.append(seen | {"unit": user, "time": at(hours=2)})
        cart = {"unit": visitor, "id": "cart", "time": at(hours=1), "values": {"cart": 1}}
        paid = {"unit": visitor, "id": "paid", "time": at(hours=3), "values": {"paid": n + 1}}
        both = [seen, cart] if "steps" in metric else [seen]
        bought = random.random() < keen
        single += both + [paid] * bought
        linked += both + [paid | {"unit": user}] * bought
    random.shuffle(linked)
    design = plan({"key": "outcome", "window": "P1D"} | metric)
    one, two = peekproof.Experiment(design), peekproof.Experiment(design)
    one.send(single)
    for part in (0, 1):
        two.send(linked[part::2])
        two.link(links[part::2])
    for test in (one, two):
        test.settle()
    (wanted,), (found,) = one.status.results, two.status.results
    assert one.status.units == two.status.units
    assert min(wanted.control.mean, wanted.treatment.mean) > 0
    for arm in ("control", "treatment"):
        own, other = getattr(found, arm), getattr(wanted, arm)
        assert (own.n, own.mean, own.variance) == pytest.approx(
            (other.n, other.mean, other.variance)
        )


def test_a_shared_device_joins_no_two_users_and_a_chain_has_an_end():
    persons = {}

    def fate(unit, was):
        return join(persons, Alias(unit, was).link)

    assert [fate("ann", "tablet"), fate("bob", "tablet")] == [Fate.ACCEPTED, TAKEN]
    assert {fate("ann", "tablet"), fate("tablet", "ann"), fate(7, "7")} == {Fate.DUPLICATE}
    chain = [fate(n + 1, n) for n in range(MOST_IDS + 1)]
    assert chain == [Fate.ACCEPTED] * (MOST_IDS - 1) + [TOO_MANY, Fate.ACCEPTED]
    assert max(map(len, persons.values())) == MOST_IDS


@pytest.mark.parametrize("links_first", [True, False])
@pytest.mark.parametrize(
    ("second", "linked_on", "state"),
    [("phone", 2, "warn"), ("phone", 0, None), ("lead", 2, None)],
    ids=["a new visitor", "a known device", "a link in a chain"],
)
def test_only_a_new_visitor_who_is_taken_out_is_in_doubt(second, linked_on, state, links_first):
    """Everyone signs in, but only green's people are exposed again under another id."""
    now = START + timedelta(days=linked_on)
    test, events, links = peekproof.Experiment(plan(DAILY), clock=lambda: now), [], []
    for n in range(100):
        user, visitor, other = (f"{kind}-{n}" for kind in ("user", "visitor", second))
        events.append(exposure(visitor, VARIANTS[n % 2], hours=1))
        events += [exposure(other, hours=2)] * (n % 2)
        links += [{"unit": other if second == "lead" else user, "was": visitor}]
        links += [{"unit": user, "was": other}]
    for step, sent in [(test.link, links), (test.send, events)][:: 1 if links_first else -1]:
        step(sent)
    assert test.status.units == {"control": 50, "green": 50}
    assert health(test.status.model_dump()).get("aliases") == state


# Of each ten people, how many control and green sign in; and the hours of a user's orders.
SHOPS = {
    "app": ((4, 10), lambda place, half, signs_in: [1] * half),
    "site only": ((4, 10), lambda place, half, signs_in: [1] * half * signs_in),
    "regulars": ((1, 4), lambda place, half, signs_in: [-1, 1] * (place < 4)),
    "regulars, told late": ((1, 4), lambda place, half, signs_in: [1, -1] * (place < 4)),
    "signing up": ((1, 4), lambda place, half, signs_in: [1] * signs_in),
}


@pytest.mark.parametrize(
    ("shop", "shared", "metric", "version", "wins"),
    [
        ("app", False, DAILY, 4, False),
        ("site only", False, DAILY, 4, True),
        # The experiment cannot see that nobody else has ordered.
        ("site only", True, BOUGHT, 3, False),
        ("regulars", False, DAILY, 4, False),
        ("regulars", True, BOUGHT, 4, False),
        ("regulars, told late", True, BOUGHT, 4, False),
        ("signing up", True, BOUGHT, 4, True),
    ],
)
def test_signing_more_in_wins_only_by_more_than_it_could_reveal(
    register, key, shop, shared, metric, version, wins
):
    rig = register(metric, min_duration="none", sample_size=240, version=version)
    (linked, hours), exposures, links, orders = SHOPS[shop], [], [], []
    for n in range(240):
        green, place, user, visitor = n % 2, n // 2 % 10, f"{key}-u{n}", f"{key}-v{n}"
        exposures.append(exposure(visitor, VARIANTS[green], days=1))
        links += [(user, visitor)] * (signs_in := place < linked[green])
        orders += [order(user, h, days=1, hours=h) for h in hours(place, n // 20 % 2, signs_in)]
    rig.clock.set(days=3)
    share(rig, orders[::2], [rig]) if shared else rig.send(orders[::2])
    rig.send(exposures)
    link(rig, *links)
    share(rig, orders[1::2], [rig]) if shared else rig.send(orders[1::2])
    rig.apply(Settle(rig.clock()))
    (result,) = rig.status["results"]
    assert result["difference"]["estimate"] > 4 * result["standard_error"]
    assert rig.status["verdict"] == ("better" if wins else "inconclusive")
    assert (result["difference"]["lower"] > 0, result["p_value"] < 0.05) == (wins, wins)
    assert result["units_to_settle"] is None
    if not wins:
        assert result["widened_by_aliases"]
        assert "People sign in at other rates in green" in rig.status["summary"]
    assert verify(rig.export()).model_dump(mode="json") == rig.status


@pytest.mark.parametrize(
    ("hours", "now"),
    [({1: (-8, 8), 3: (-8,)}, 3), ({1: (8,), 3: (-8, 8)}, 4)],
    ids=["windows still open", "no past before the launch"],
)
def test_part_of_a_window_stands_for_the_whole(register, key, hours, now):
    """Regulars order elsewhere before and after a visit, but only some of those orders are in."""
    rig, events, links = register(BOUGHT, min_duration="none", sample_size=4000), [], []
    for n in range(2000):
        place, user, visitor, day = n // 2 % 10, f"{key}-u{n}", f"{key}-v{n}", 1 + 2 * (n >= 1000)
        links += [(user, visitor)] * (place < (1, 4)[n % 2])
        events.append(exposure(visitor, VARIANTS[n % 2], days=day))
        events += [order(user, h, days=day, hours=h) for h in hours[day] * (place < 4)]
    rig.clock.set(days=now, minutes=1)
    rig.send(events)
    link(rig, *links)
    rig.apply(Settle(rig.clock()))
    (result,) = rig.status["results"]
    assert result["difference"]["estimate"] == pytest.approx(0.3)
    assert (result["verdict"], result["widened_by_aliases"]) == ("continue", True)


def test_any_step_of_a_funnel_may_be_what_a_sign_in_reveals(register, key):
    """All fill a cart elsewhere, daily, and pay here. One payment comes under a user's id."""
    funnel = {"key": "paid", "type": "funnel", "steps": ["cart", "paid"], "window": "P1D"}
    rig, events, links = register(funnel, min_duration="none", sample_size=240), [], []
    for n in range(240):
        user, visitor = f"{key}-u{n}", f"{key}-v{n}"
        links += [(user, visitor)] * (n // 2 % 10 < (3, 8)[n % 2])
        steps = (user, "cart", 23), (user, "cart", 25), (visitor if n else user, "paid", 26)
        events.append(exposure(visitor, VARIANTS[n % 2], days=1))
        events += [{"unit": id, "values": {step: 1}, "time": at(hours=h)} for id, step, h in steps]
    rig.clock.set(days=3)
    rig.send(events)
    link(rig, *links)
    rig.apply(Settle(rig.clock()))
    assert rig.status["results"][0]["difference"]["estimate"] == pytest.approx(0.5)
    assert rig.status["verdict"] == "inconclusive"


@pytest.mark.parametrize(("version", "verdict"), [(3, "invalid"), (4, "inconclusive")])
def test_losing_units_to_links_widens_the_interval(register, key, version, verdict):
    """Half of the visitors buy. Most of green's others prove to be someone's second device."""
    rig, ids = register(BOUGHT, min_duration="none", sample_size=600, version=version), range(800)
    rig.clock.set(days=3)
    rig.send([exposure(f"{key}-{n}", VARIANTS[n % 2], days=1, seconds=n) for n in ids])
    rig.send([order(f"{key}-{n}", days=1, hours=1) for n in ids[:400]])
    link(rig, *((f"{key}-u{n}", f"{key}-{id}") for n in range(150) for id in (n, 401 + 2 * n)))
    rig.apply(Settle(rig.clock()))
    status = rig.status
    assert (status["units"], status["verdict"]) == ({"control": 400, "green": 250}, verdict)
    if version == 4:
        assert health(status) == {"aliases": "warn", "variant_conflicts": "warn"}
        assert status["results"][0]["difference"]["estimate"] == pytest.approx(0.3)


@pytest.mark.parametrize("links_first", [True, False])
@pytest.mark.parametrize(("again", "state"), [("phone", "warn"), ("user", "fail")])
def test_a_second_variant_is_a_fault_only_where_the_first_was_known(again, state, links_first):
    now = START + timedelta(days=1)
    test, events, links = peekproof.Experiment(plan(DAILY), clock=lambda: now), [], []
    for n in range(100):
        events.append(exposure(f"laptop-{n}", VARIANTS[n % 2], hours=1))
        events += [exposure(f"{again}-{n}", VARIANTS[n // 2 % 2], hours=hour) for hour in (2, 3)]
        links += [{"unit": f"user-{n}", "was": f"{device}-{n}"} for device in ("laptop", "phone")]
    for step, sent in [(test.link, links), (test.send, events)][:: 1 if links_first else -1]:
        step(sent)
    (check,) = (check for check in test.status.health if check.check == "variant_conflicts")
    assert (check.state, "about 50.0%" in check.detail) == (state, True)
    assert (test.status.verdict == "invalid") == (state == "fail")


def test_what_came_with_a_link_is_no_covariate_and_no_segment(register, key):
    """Only those who sign in would have them, and signing in may be the variant's doing."""
    rig = register(DAILY | {"covariate": "before"}, segments={"plan": ["paid"]})
    known = {"values": {"before": 9}, "segments": {"plan": "paid"}}
    rig.send([{"unit": f"{key}-u"} | known, exposure(f"{key}-v")])
    link(rig, (f"{key}-u", f"{key}-v"))
    rig.send([exposure(f"{key}-u", hours=1) | known, order(f"{key}-u", hours=2)])
    events = [e for line in rig.export() for e in msgspec.json.decode(line).get("events", ())]
    (kept,) = {event["unit"] for event in events if "variant" in event}
    own = str([event for event in events if event["unit"] == kept])
    assert ("revenue" in own, "before" in own, "paid" in own) == (True, False, False)
    assert revenue(rig) == 5


@pytest.mark.parametrize("road", ["before the plan", "shared", "own"])
def test_history_passes_only_over_links_that_are_older_than_the_exposure(database, key, road):
    """A lead became a user long ago. The laptop is linked in time, and the phone is not."""
    earlier = Rig.register(database, DAILY)
    user, lead, laptop, phone = ids = [f"{key}-{n}" for n in range(4)]
    orders = [order(id, 1, 2**n, days=1) for n, id in enumerate(ids)]
    if road == "before the plan":
        share(earlier, orders, [earlier])
    rigs = {exposed: Rig.register(database, DAILY, day=2) for exposed in (laptop, phone)}
    for rig in rigs.values():
        rig.send(orders if road == "own" else [])
    if road == "shared":
        share(rig, orders, rigs.values())
    link(rig, (lead, laptop), (user, lead), among=rigs.values())
    rig.clock.set(days=3, minutes=1)
    link(rig, (user, phone), among=rigs.values())
    for exposed, wanted in ((laptop, [1, 2, 4]), (phone, [8])):
        rig = rigs[exposed]
        rig.clock.set(days=3, minutes=2)
        rig.send([exposure(exposed, days=3)])
        job = rig.job([exposure(exposed, days=3)])
        (unit,) = rig.recorder.record(
            [Job(job.experiment, job.keys, lambda ledger, own=job.keys[0]: ledger.units[own])]
        )
        assert list(unit.history.values()) == [(len(wanted), sum(wanted))]
        assert verify(rig.export()).model_dump(mode="json") == rig.status


def test_a_final_value_follows_the_link_but_is_never_taken_back(register, key):
    rig, ids = register(REVENUE), [f"{key}-{n}" for n in range(6)]

    def final(unit, amount, variant=None):
        return {"unit": ids[unit], "variant": variant, "values": {"revenue": amount}}

    rig.send([{"unit": ids[unit], "variant": "green"} for unit in (1, 3)])
    rig.send([final(0, 1), final(2, 2, "green"), final(5, 4, "green"), final(4, 8, "green")])
    link(rig, ids[0:2], ids[2:4], ids[4:6])
    arm = rig.status["results"][0]["treatment"]
    assert (rig.status["units"]["green"], arm["n"], arm["mean"]) == (4, 4, 15 / 4)
    assert health(rig.status) == {"aliases": "warn", "variant_conflicts": "warn"}
    assert rig.send([final(1, 1), final(3, 2), final(4, 8, "green")]) == ["duplicate"] * 3
    assert verify(rig.export()).model_dump(mode="json") == rig.status


def test_a_link_after_a_stop_still_brings_the_outcomes(register, key):
    rig, user, visitor = register(DAILY), f"{key}-u", f"{key}-v"
    rig.send([exposure(visitor)])
    share(rig, [order(user, 1, 1)], [rig])
    rig.stop()
    link(rig, (user, visitor))
    share(rig, [order(user, 2, 2)], [rig])
    assert rig.send([order(user, 3, 4), exposure(user, hours=1)]) == ["accepted", "duplicate"]
    assert (revenue(rig), rig.status["units"]["green"]) == (7, 1)


def test_so_it_does_while_an_older_experiment_runs_on(register, key):
    older, rig, user, visitor = register(DAILY), register(DAILY, day=1), f"{key}-u", f"{key}-v"
    rig.send([exposure(visitor, days=1)])
    rig.stop()
    assert share(rig, [order(user, days=1, hours=1)], [older, rig]) == {"accepted": 1}
    link(rig, (user, visitor), among=[older, rig])
    assert revenue(rig) == 5


def test_a_contradiction_of_a_value_that_was_handed_over_verifies(register, key):
    rig, user, visitor = register(DAILY), f"{key}-u", f"{key}-v"
    rig.send([exposure(visitor), order(user)])
    link(rig, (user, visitor))
    assert rig.send([order(user, amount=6)]) == ["conflict"]
    assert revenue(rig) == 5
    assert verify(rig.export()).model_dump(mode="json") == rig.status


def test_a_process_knows_every_link_despite_clocks_erasures_and_restores(database, monkeypatch):
    monkeypatch.setattr(aliases, "_PAGE", 3)
    random, rig, linked = Random(0), Rig.register(database, DAILY), aliases.Linked()
    keys, backup = [unit_key(n) for n in range(30)], dump(database)
    for step in range(60):
        rig.clock.set(seconds=random.randrange(3))
        if step % 20 == 5:
            backup = dump(database)
        elif step % 20 == 15:
            restore(database, backup)
        elif step % 3 == 0:
            with database.write() as connection:
                aliases.erase(connection, aliases.ids_of(connection, random.choice(keys)))
        link(rig, *(random.sample(range(30), 2) for _ in range(random.choice([1, 1, 3]))))
        with database.read() as connection:
            for key in keys[step % 5 :: 5]:
                assert linked.persons_of(connection, [key]) == aliases.persons_of(connection, [key])


def test_requests_that_share_a_transaction_get_their_own_fates(database, monkeypatch):
    monkeypatch.setattr(linking, "_AT_ONCE", 4)
    rig = Rig.register(database, DAILY)
    requests = [[(f"u{n}", f"v{n}"), (f"u{n}", "tablet"), (n, n)] for n in range(5)]

    async def send():
        linker = linking.Linker(rig.reader, rig.recorder, writer := Writer(rig.recorder))
        links = ([Alias(*pair).link for pair in pairs] for pairs in requests)
        first, *rest = (asyncio.create_task(linker.link(own, Subscriptions({}))) for own in links)
        await asyncio.sleep(0)
        first.cancel()
        fates = await asyncio.gather(*rest)
        await linker.close()
        await writer.close()
        return fates

    assert asyncio.run(send()) == [[Fate.ACCEPTED, TAKEN, Fate.DUPLICATE]] * 4


def test_a_link_and_an_exposure_that_race_find_each_other(database):
    rig = Rig.register(database, DAILY)
    other, has_looked, overtaken = rig.replica(), threading.Event(), threading.Event()
    share(rig, [order("ann")])
    job = rig.job([exposure("tablet")])

    def linger(ledger):
        job.apply(ledger)
        has_looked.set()
        overtaken.wait(0.5)

    with ThreadPoolExecutor(1) as pool:
        leading = pool.submit(rig.recorder.record, [Job(job.experiment, job.keys, linger)])
        assert has_looked.wait(30)
        link(other, ("ann", "tablet"))
        overtaken.set()
        leading.result()
    assert (revenue(rig), rows(database, tables.aliases)) == (5, 2)
