"""The in-memory unit directory is only a hint: whatever it holds, each unit counts once."""

import tracemalloc
from contextlib import contextmanager
from random import Random
from unittest.mock import patch

import pytest
from sqlalchemy import exc

from peekproof.store import tables, units
from peekproof.store.directory import Directory
from peekproof.store.prefixes import of_keys
from peekproof.units import intake
from tests.live import PURCHASE, Rig, at


def exposures(*names):
    return [{"unit": name, "variant": "green"} for name in names]


@pytest.mark.parametrize("block", [2**21, 4096])
def test_every_added_key_is_found_through_merges(block, monkeypatch):
    monkeypatch.setattr("peekproof.store.directory._BLOCK", block)
    random, directory, keys = Random(0), Directory(), []
    for size in [1, 3000, 1, 1, 50_000, 7, 2500, 0, 400]:
        new = [random.randbytes(16) for _ in range(size)]
        directory.add(of_keys(new))
        keys += new
        wanted = sorted(random.sample(range(len(keys)), min(len(keys), 200)))
        assert set(directory.candidates(of_keys(keys[n] for n in wanted))) >= set(wanted)
    assert len(directory.candidates(of_keys([random.randbytes(16_000)]))) < 3


def test_two_directories_of_the_same_units_take_the_memory_of_one(monkeypatch):
    monkeypatch.setattr("peekproof.store.directory._BLOCK", 10_000)
    prefixes, first, second = of_keys([Random(0).randbytes(1_600_000)]), Directory(), Directory()
    first.add(prefixes)
    tracemalloc.start()
    for start in range(0, len(prefixes), 7000):
        second.add(prefixes[start : start + 7000])
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken < 2 * len(prefixes)
    assert second.candidates(prefixes[-1:]) == [len(prefixes) - 1]


@pytest.mark.parametrize("prefix", [b"\x00" * 8, b"\x80" * 8, b"\xff" * 8])
def test_keys_with_one_prefix_are_all_candidates(prefix):
    directory, keys = Directory(), [prefix + bytes([number]) * 8 for number in range(5)]
    directory.add(of_keys([*keys, b"\x40" * 16]))
    assert directory.candidates(of_keys(keys[:1])) == [0, 1, 2, 3, 4]


def test_units_whose_keys_collide_in_memory_stay_apart(database, monkeypatch):
    monkeypatch.setattr(intake, "unit_key", lambda unit: b"collides" + str(unit).encode() * 8)
    rig = Rig.register(database)
    assert rig.send(exposures("a", "b")) == ["accepted", "accepted"]
    assert rig.send(exposures("c", "b")) == ["accepted", "duplicate"]
    assert rig.replica().send(exposures("a", "d", "c")) == ["duplicate", "accepted", "duplicate"]
    assert rig.status["units"]["green"] == 4


def test_a_failed_commit_leaves_no_trace_when_another_replica_reuses_its_numbers(database):
    rig = Rig.register(database)
    rig.send(exposures("a"))

    write = database.write

    @contextmanager
    def fail_at_the_end(**options):
        with write(**options) as connection:
            yield connection
            raise exc.OperationalError("COMMIT", None, OSError("The disk is full."))

    with patch.object(database, "write", fail_at_the_end), pytest.raises(exc.OperationalError):
        rig.send(exposures("b", "c"))
    assert rig.status["units"]["green"] == 1

    rig.replica().send(exposures("x", "y", "z"))
    assert rig.send(exposures("x", "b", "a")) == ["duplicate", "accepted", "duplicate"]
    assert rig.status["units"]["green"] == 5


def test_experiments_that_push_each_other_out_of_memory_count_units_once(database, monkeypatch):
    monkeypatch.setattr(units, "_MOST_UNITS_IN_MEMORY", 3)
    rigs = [Rig.register(database) for _ in range(2)]
    for rig in rigs:
        rig.send(exposures("a", "b"))
    recorder = rigs[0].replica().recorder
    for names in ("bc", "cd", "ad"):
        recorder.record([rig.job(exposures(*names)) for rig in rigs])
    assert [rig.status["units"]["green"] for rig in rigs] == [4, 4]


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_a_long_run_of_units_is_stored_as_single_ones_are(database, window):
    """SQLite takes a long run in a statement of its own."""
    events = [
        {"unit": n, "variant": "green", "values": {"purchase": n % 2 or None}, "time": at(hours=-n)}
        for n in range(300)
    ]
    stored = []
    for size in (300, 7):
        rig = Rig.register(database, PURCHASE | {"window": window})
        for start in range(0, 300, size):
            rig.send(events[start : start + size])
        with database.read() as connection:
            own = tables.units.select().where(tables.units.c.experiment == rig.experiment.id)
            rows = connection.execute(own.order_by("id"))
            stored.append([(r.id % 2**32, r.key, r.state, r.ends, r.due, r.turn) for r in rows])
    assert len(stored[0]) == 300
    assert stored[0] == stored[1]
