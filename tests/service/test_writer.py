import asyncio
import threading

import pytest

from peekproof.service.ingestion import Ingestion
from peekproof.service.writer import Writer
from peekproof.store import journal, prefixes
from peekproof.units.records import Fate
from tests.live import REVENUE, at


def exposures(numbers):
    return [{"unit": number, "variant": "green", "time": at()} for number in numbers]


def test_other_experiments_are_written_while_one_reads_its_units(register, monkeypatch):
    monkeypatch.setattr(prefixes, "_PAGE", 16)
    monkeypatch.setattr(prefixes, "_PAGES_AT_ONCE", 1)
    large, small = register(), register()
    large.send(exposures(range(1500)))
    answered = []

    async def send(writer, rig, numbers):
        fates = await writer.submit(rig.job(exposures(numbers)))
        answered.append(rig)
        return fates

    async def after_a_restart():
        writer = Writer(large.replica().recorder)
        sendings = [asyncio.create_task(send(writer, large, range(2, 1502))) for _ in range(2)]
        for number in range(3):
            await send(writer, small, [number])
            assert writer.lull.is_set()
        fates = await asyncio.gather(*sendings)
        await writer.close()
        return fates

    first, repeat = asyncio.run(after_a_restart())
    assert answered == [small] * 3 + [large] * 2
    assert first == [Fate.DUPLICATE] * 1498 + [Fate.ACCEPTED] * 2
    assert repeat == [Fate.DUPLICATE] * 1500
    assert large.status["units"]["green"] == 1502


def test_a_crowd_that_has_split_comes_to_share_one_commit(register, monkeypatch):
    rig, sizes = register(), []
    record = rig.recorder.record
    monkeypatch.setattr(
        rig.recorder, "record", lambda jobs, turn: sizes.append(len(jobs)) or record(jobs, turn)
    )

    async def client(writer, first):
        for number in range(first, first + 5):
            assert await writer.submit(rig.job(exposures([number]))) == [Fate.ACCEPTED]

    async def crowd():
        writer = Writer(rig.recorder)
        early = asyncio.create_task(client(writer, 0))
        await asyncio.sleep(0)
        await asyncio.gather(early, *(client(writer, 10 * n) for n in range(1, 10)))
        await writer.close()

    asyncio.run(crowd())
    assert sizes == [1, 10, 10, 10, 10, 9]


def test_background_work_rests_longer_while_events_are_committed(register, monkeypatch):
    rig, sleeps = register(), []

    async def rest(events, most):
        writer = Writer(rig.recorder)

        async def sleep(seconds):
            sleeps.append(seconds)
            if events:
                await writer.submit(rig.job(events))

        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", sleep)
            await writer.rest(1e-6, most)
        await writer.close()

    for events, most in ([], 1), (exposures([1]), 1), (exposures([2]), 3e-6), ([], 5e-7):
        asyncio.run(rest(events, most))
    assert sleeps == pytest.approx([1e-6, 0, 1e-6, 3e-6, 1e-6, 2e-6, 5e-7, 0])


def test_a_failed_large_job_does_not_hold_up_the_parser(register):
    rig = register()
    job = rig.job(exposures(range(1500)))

    async def fail():
        writer = Writer(rig.recorder)
        failing = writer.submit(type(job)(job.experiment, job.keys, lambda _: 1 / 0))
        assert not writer.lull.is_set()
        await asyncio.wait_for(writer.lull.wait(), 30)
        await writer.close()
        return failing.exception()

    assert isinstance(asyncio.run(fail()), ZeroDivisionError)


def test_a_writer_that_waits_for_a_lock_does_not_hold_up_the_parser(register):
    rig = register()

    async def parse_while_locked():
        writer = Writer(rig.recorder)
        with rig.database.write() as connection:
            journal.lock_heads(connection, [rig.experiment.id])
            stuck = writer.submit(rig.job(exposures(range(1500))))
            assert await Ingestion(writer).prepare(10**6, lambda: "parsed") == "parsed"
            assert not stuck.done()
        await writer.close()
        return stuck.result()

    assert asyncio.run(parse_while_locked()) == [Fate.ACCEPTED] * 1500


def test_a_wide_experiments_looks_hold_up_only_its_own_senders(register, monkeypatch):
    metrics = [REVENUE | {"key": f"m{n}"} for n in range(21)]
    wide, twin, small = register(*metrics), register(*metrics), register()
    events = [
        {"unit": n, "variant": ["control", "green"][n % 2], "values": {"m0": n % 7 + n % 2}}
        for n in range(5100)
    ]
    begun, may_end, fold = threading.Event(), threading.Event(), wide.recorder.fold

    def slow_fold(experiment):
        folded = fold(experiment)
        begun.set()
        assert may_end.wait(30)
        return folded

    monkeypatch.setattr(wide.recorder, "fold", slow_fold)

    async def send():
        writer = Writer(wide.recorder)
        waiting = writer.submit(wide.job(events[:5000]))
        await asyncio.to_thread(begun.wait, 30)
        later = writer.submit(wide.job(events[5000:]))
        assert await writer.submit(small.job(exposures([1]))) == [Fate.ACCEPTED]
        assert not waiting.done()
        may_end.set()
        await asyncio.gather(waiting, later)
        await writer.close()

    asyncio.run(send())
    twin.send(events)
    assert wide.reader.view(wide.experiment).snapshot_seq == 1
    assert wide.status["results"] == twin.status["results"]
    assert wide.history[1:] == twin.history[1:]
