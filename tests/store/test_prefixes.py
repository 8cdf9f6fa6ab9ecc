"""Stored pages of prefixes spare a start from reading units, and hold nothing of erased ones."""

import pytest
from sqlalchemy import delete, select

from peekproof.store import prefixes
from peekproof.store.tables import first_unit_id, prefix_pages
from peekproof.units.intake import unit_key
from tests.live import PURCHASE, Rig, at


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(prefixes, "_PAGE", 8)
    monkeypatch.setattr(prefixes, "_PAGES_AT_ONCE", 3)


def exposures(numbers):
    return [{"unit": number, "variant": "green", "time": at()} for number in numbers]


def pages(database, rig):
    span = first_unit_id(rig.experiment.id), first_unit_id(rig.experiment.id + 1) - 1
    query = select(prefix_pages.c.prefixes).where(prefix_pages.c.first_unit.between(*span))
    with database.read() as connection:
        return b"".join(connection.scalars(query.order_by(prefix_pages.c.first_unit)))


def starts(numbers):
    return b"".join(unit_key(number)[:4] for number in numbers)


def test_a_start_reads_only_the_units_past_the_last_full_page(database, monkeypatch):
    rig = Rig.register(database)
    for numbers in (range(3), range(3, 8), range(8, 45), range(45, 61)):
        rig.send(exposures(numbers))
    assert pages(database, rig) == starts(range(56))
    read, from_units = [], prefixes._from_units

    def counting(connection, first, end):
        read.append(end - first)
        return from_units(connection, first, end)

    monkeypatch.setattr(prefixes, "_from_units", counting)
    assert rig.replica().send(exposures(range(62))) == ["duplicate"] * 61 + ["accepted"]
    assert read == [5]


def test_a_replica_catches_up_from_the_middle_of_a_page(database):
    rig = Rig.register(database)
    rig.send(exposures(range(5)))
    rig.replica().send(exposures(range(5, 50)))
    assert rig.send(exposures(range(51))) == ["duplicate"] * 50 + ["accepted"]


def test_pages_that_an_earlier_release_did_not_keep_are_stored_at_the_first_write(database):
    rig = Rig.register(database)
    rig.send(exposures(range(43)))
    missing = [first_unit_id(rig.experiment.id) + first for first in (0, 16, 24)]
    with database.write() as connection:
        connection.execute(delete(prefix_pages).where(prefix_pages.c.first_unit.in_(missing)))
    assert rig.replica().send(exposures(range(43))) == ["duplicate"] * 43
    assert pages(database, rig) == starts(range(40))


@pytest.mark.parametrize("before", [5, 20])
def test_an_erased_unit_leaves_no_prefix(database, before):
    rig = Rig.register(database)
    rig.send(exposures(range(before)))
    assert rig.replica().recorder.erase(rig.experiment, unit_key(2))
    rig.send(exposures(range(before, 20)))
    stored = pages(database, rig)
    assert starts([2]) not in stored
    assert (stored[:8], stored[12:]) == (starts(range(2)), starts(range(3, 16)))


@pytest.mark.parametrize("before", [5, 20])
def test_a_unit_that_was_never_exposed_leaves_no_prefix_and_moves_no_other(database, before):
    rig = Rig.register(database, PURCHASE | {"window": "P1D"})
    waiting = {"unit": 2, "values": {"purchase": 1}, "time": at()}
    rig.send([*exposures(range(2)), waiting, *exposures(range(3, before))])
    rig.clock.set(days=40)
    while rig.recorder.tick(rig.experiment):
        pass
    rig.send(exposures(range(before, 20)))
    assert starts([2]) not in pages(database, rig)
    fates = rig.replica().send(exposures(range(20)))
    assert fates == ["duplicate"] * 2 + ["accepted"] + ["duplicate"] * 17


def test_archiving_drops_the_pages_of_that_experiment_alone(database):
    rigs = [Rig.register(database) for _ in range(3)]
    for rig in rigs:
        rig.send(exposures(range(20)))
    archived = rigs[1]
    archived.stop()
    archived.recorder.archive(archived.experiment)
    while archived.recorder.tick(archived.experiment):
        pass
    assert [pages(database, rig) for rig in rigs] == [starts(range(16)), b"", starts(range(16))]
