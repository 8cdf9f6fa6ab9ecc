"""However many values a person has, and in however many experiments, each commit is small."""

import asyncio
from collections import Counter

import pytest

from peekproof.audit.verify import verify
from peekproof.service import linking, portions, transaction
from peekproof.service.clock import Timekeeper
from peekproof.service.subscriptions import Subscriptions
from peekproof.service.transaction import Transaction, Turn
from peekproof.service.writer import Writer
from peekproof.store import tables, unit_values
from peekproof.units.links import Alias
from peekproof.units.records import Fate
from tests.live import Rig, at, serving
from tests.service.test_aliases import link
from tests.service.test_sharing import DAILY, exposure, order, revenue, rows, share

MOST = 50


@pytest.fixture
def rigs(database):
    return [Rig.register(database, DAILY) for _ in range(4)]


@pytest.fixture
def commits(monkeypatch):
    """For each, how many events it logged in each experiment."""
    monkeypatch.setattr(portions, "VALUES_A_TURN", MOST)
    found, save = [], Transaction.save

    def counting(self):
        found.append(Counter({e.key: len(work.ledger.entries) for e, work in self.works.items()}))
        save(self)

    monkeypatch.setattr(Transaction, "save", counting)
    return found


def orders(unit, count):
    return [order(unit, id, 1, seconds=id) for id in range(count)]


def with_writer(rig, work):
    async def run():
        writer = Writer(rig.recorder)
        try:
            return await work(writer)
        finally:
            await writer.close()

    return asyncio.run(run())


def largest(commits):
    return max(commit.total() for commit in commits)


@pytest.mark.parametrize(
    ("weights", "counts"),
    [
        ([[10, 10], [30], []], [2, 1, 0]),
        ([[20] * 9, [99], [1, 1], [0]], [2, 0, 2, 1]),
        ([[99, 1], [60], [5]], [1, 0, 1]),
    ],
)
def test_light_jobs_go_whole_and_the_oldest_heavy_one_goes_on(commits, weights, counts):
    assert portions.portions(weights) == counts


def test_a_bots_outcomes_are_cut_by_the_experiments_that_they_reach(rigs, commits, monkeypatch):
    for rig in rigs:
        rig.send([exposure("bot")])
    sent = orders("bot", 400)
    assert share(rigs[0], sent[:150]) == {"accepted": 150}
    assert largest(commits) <= MOST
    # Nor does a part read the values before it, or look its own up one by one.
    monkeypatch.setattr(portions, "VALUES_A_TURN", 1000)
    with monkeypatch.context() as patch:
        patch.setattr(unit_values._StoredValues, "_stored", None)
        patch.setattr(unit_values, "_MOST_LOOKUPS", 2)
        assert share(rigs[0], sent) == {"accepted": 250, "duplicates": 150}
    assert [revenue(rig) for rig in rigs] == [400] * 4


def test_exposures_that_bring_many_outcomes_take_turns_and_let_others_by(rigs, commits):
    *heavy, light = rigs
    share(light, [each for bot in range(3) for each in orders(bot, 60)])
    sent = [exposure(0), exposure(1) | {"variant": "blue"}, exposure(1), exposure(2)]

    async def send(writer):
        bots = [asyncio.create_task(writer.record(r.experiment, r.job(sent).batch)) for r in heavy]
        await asyncio.sleep(0)
        await writer.record(light.experiment, light.job([exposure("ann")]).batch)
        assert not any(bot.done() for bot in bots)
        return await asyncio.gather(*bots)

    assert with_writer(light, send) == [[Fate.ACCEPTED] * 3] * 3
    assert largest(commits) == 60 + 2
    assert [revenue(rig) for rig in heavy] == [180] * 3
    assert [rig.status["pipeline"]["rejected_events"] for rig in heavy] == [1] * 3


def two_ids(rigs):
    """Each has 60 values in each experiment."""
    for rig in rigs:
        rig.send([exposure("visitor"), exposure("other", seconds=1)])
    share(rigs[0], orders("visitor", 60) + orders("user", 60))


def test_a_link_takes_one_experiment_at_a_time_and_answers_when_all_are_done(rigs, commits):
    two_ids(rigs)
    commits.clear()

    async def send(writer):
        linker = linking.Linker(rigs[0].reader, rigs[0].recorder, writer)
        lists = Subscriptions({rig.experiment: "running" for rig in rigs})
        heavy = asyncio.create_task(linker.link([Alias("user", "visitor").link], lists))
        await asyncio.sleep(0)
        await linker.link([Alias("ann", "other").link], lists)
        assert not heavy.done()
        return await heavy

    assert with_writer(rigs[0], send) == [Fate.ACCEPTED]
    assert (largest(commits), rows(rigs[0].database, tables.unjoined)) == (60, 0)
    assert [revenue(rig) for rig in rigs] == [120] * 4


@pytest.mark.parametrize("then", ["a retry", "a further link", "another replica"])
def test_a_link_that_a_crash_left_half_done_is_finished(rigs, commits, then):
    two_ids(rigs)
    experiments = {rig.experiment.id: rig.experiment for rig in rigs}
    linking.record(rigs[0].recorder, [Alias("user", "visitor").link], experiments)
    assert rows(rigs[0].database, tables.unjoined) == 3
    other = rigs[0].replica()
    if then == "a retry":
        assert link(other, ("user", "visitor"), among=rigs) == [Fate.DUPLICATE]
    elif then == "a further link":
        assert link(other, ("customer", "user"), among=rigs) == [Fate.ACCEPTED]
    else:
        with_writer(other, lambda w: linking.Linker(other.reader, other.recorder, w).resume())
    assert rows(other.database, tables.unjoined) == 0
    assert [revenue(rig) for rig in rigs] == [120] * 4
    for rig in rigs:
        assert verify(rig.export()).model_dump(mode="json") == rig.status


def half_link(rigs, *ids):
    """As a crash leaves it."""
    experiments = {rig.experiment.id: rig.experiment for rig in rigs}
    assert linking.record(rigs[0].recorder, [Alias(*ids).link], experiments).unfinished


def so_far(rig):
    arm = rig.status["results"][0]["so_far"]["treatment"]
    return arm["n"], round(arm["n"] * arm["mean"])


@pytest.fixture
def idle(database_url, monkeypatch):
    """A service that finishes no link unasked, and has no clock."""
    monkeypatch.setattr(linking.Linker, "resume", lambda _: asyncio.sleep(600))
    monkeypatch.setattr(Timekeeper, "chores", [])
    with serving(database_url) as api:
        yield api


@pytest.mark.parametrize("linked", ["before", "meanwhile"])
def test_erasure_first_finishes_a_link_that_is_half_done(rigs, commits, idle, monkeypatch, linked):
    two_ids(rigs)
    recorder = idle.app.state.service.recorder
    begin = recorder.begin_erasure

    def overtaken(person):
        monkeypatch.setattr(recorder, "begin_erasure", begin)
        half_link(rigs, "user", "visitor")
        return begin(person)

    if linked == "before":
        half_link(rigs, "user", "visitor")
    else:
        monkeypatch.setattr(recorder, "begin_erasure", overtaken)
    idle.delete("/v1/units/user").raise_for_status()
    assert [so_far(rig) for rig in rigs] == [(2, 120)] * 4
    for table in tables.unjoined, tables.outcomes, tables.aliases:
        assert rows(rigs[0].database, table) == 0


def test_a_link_in_the_middle_of_an_erasure_doubles_no_value(database, idle, monkeypatch):
    rig, recorder = Rig.register(database, DAILY), idle.app.state.service.recorder
    rig.send([exposure("user"), exposure("visitor", seconds=1), exposure("new", seconds=2)])
    rig.send([order("visitor", seconds=5)])
    link(rig, ("user", "visitor"))
    erase = recorder.erase

    def then_link(*arguments):
        monkeypatch.setattr(recorder, "erase", erase)
        return erase(*arguments) and bool(link(rig, ("user", "new")))

    monkeypatch.setattr(recorder, "erase", then_link)
    idle.delete("/v1/units/user").raise_for_status()
    assert so_far(rig) == (1, 5)


@pytest.mark.parametrize("step", ["settle", "archive"])
def test_a_last_step_first_finishes_a_link_that_is_half_done(rigs, commits, idle, step):
    two_ids(rigs)
    rigs[-1].stop()
    if step == "archive":
        rigs[-1].advance(days=90)
    half_link(rigs, "user", "visitor")
    body = {"through": at(days=2)} if step == "settle" else None
    idle.post(f"/v1/experiments/{rigs[-1].experiment.key}/{step}", json=body).raise_for_status()
    assert so_far(rigs[-1]) == (2, 120)


def test_the_clock_drops_nothing_that_a_half_done_link_needs(rigs, commits):
    two_ids(rigs)
    rig = rigs[-1]
    rig.send([order("user", "own", 7, seconds=1)])
    half_link(rigs, "user", "visitor")
    rig.advance(days=90)

    async def sweep(writer):
        timekeeper = Timekeeper(rig.reader, rig.recorder, writer, 35)
        timekeeper._swept_through = b""
        await timekeeper.expire()
        return rows(rig.database, tables.outcomes)

    assert with_writer(rig, sweep) == 120
    with_writer(rig, lambda w: linking.Linker(rig.reader, rig.recorder, w).resume())
    assert (revenue(rig), with_writer(rig, sweep)) == (127, 0)


def test_a_commit_takes_the_looks_of_one_experiment_at_most(rigs, monkeypatch):
    monkeypatch.setattr(transaction, "MOST_BACKLOG", 1)
    turn = Turn(lambda: None)
    rigs[0].recorder.record([rig.job([exposure("ann")]) for rig in rigs], turn)
    assert turn.overdue == {rig.experiment for rig in rigs[1:]}
