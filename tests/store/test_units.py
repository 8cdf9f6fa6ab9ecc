"""Units with many values, erasure, and the backlog."""

import json
from random import Random

import pytest
from sqlalchemy import func, select

from peekproof.audit.verify import verify
from peekproof.store import driver, journal, tables, unit_values
from peekproof.units import windowed
from peekproof.units.intake import unit_key
from peekproof.units.records import EVENT_IDS
from tests.live import PURCHASE, REVENUE, at
from tests.service.test_properties import WINDOWED, deliver, windowed_stream

DAILY = REVENUE | {"window": "P1D"}
EXPOSURE = {"unit": "bot", "variant": "green", "time": at()}


def orders(ids, amount=1.5):
    return [{"unit": "bot", "id": id, "values": {"revenue": amount}, "time": at()} for id in ids]


def rows(rig, query):
    with rig.database.read() as connection:
        return connection.execute(query).all()


def own_states(rig):
    mine = tables.units.c.experiment == rig.experiment.id
    return [state for (state,) in rows(rig, select(tables.units.c.state).where(mine))]


@pytest.mark.parametrize("version", [2, 3])
def test_where_values_are_kept_changes_nothing(register, monkeypatch, version):
    events, found = windowed_stream(Random(version), 120)[0], []
    monkeypatch.setattr(unit_values, "_MOST_LOOKUPS", 3)
    for most in (100, 2):
        monkeypatch.setattr(unit_values, "MOST_IN_A_UNITS_ROW", most)
        rig = register(*WINDOWED, version=version)
        rig.clock.set(days=3)
        deliver(rig, events, Random(0))
        rig.advance(days=6)
        assert set(rig.send(events)) == {"duplicate"}
        found.append((rig.status["results"], rig.status["pipeline"]))
        verify(rig.export())
    assert found[0] == found[1]


def test_one_more_value_neither_reads_nor_rewrites_the_others(register, monkeypatch):
    rig = register(DAILY, PURCHASE | {"window": "P2D", "field": "revenue"})
    rig.send([EXPOSURE, *orders(range(2000))])
    rig.send(orders([2000]))
    monkeypatch.setattr(unit_values._StoredValues, "_stored", None)
    sent = [EXPOSURE, *orders([5, 2001]), *orders([6], 9)]
    assert rig.send(sent) == ["duplicate", "duplicate", "accepted", "conflict"]
    assert len(own_states(rig)[0]) < 500
    rig.advance(days=5)
    assert rig.status["results"][0]["treatment"]["observed"]["mean"] == 2002 * 1.5


def test_at_the_limit_a_retry_is_still_a_duplicate(register, monkeypatch):
    monkeypatch.setattr(windowed, "MAX_VALUES_A_UNIT", 150)
    rig = register(DAILY)
    rig.send([EXPOSURE, *orders(range(150))])
    assert rig.send(orders([149, 150])) == ["duplicate", "rejected"]


@pytest.mark.parametrize("count", [3, 300])
def test_an_erased_unit_cannot_be_found_by_its_orders(register, count):
    rig = register(DAILY, version=2)
    rig.send([EXPOSURE, *orders(range(count))])
    early = rig.recorder.mentions(rig.experiment, 0)
    rig.send(orders([0], 9) + orders([count]))
    ids = [entry.id for entry in rig.job(orders(range(count + 1))).apply.__self__.entries]

    def traces():
        events = [e for line in rig.export() for e in json.loads(line).get("events", ())]
        apart = tables.unit_values.c.unit == tables.first_unit_id(rig.experiment.id)
        return (
            len({f"{id % EVENT_IDS:x}" for id in ids} & {event.get("id") for event in events}),
            sum(id.to_bytes(8)[1:] in own_states(rig)[0] for id in ids)
            + len(rows(rig, select(tables.unit_values).where(apart))),
        )

    assert traces() == (count + 1, count + 1)
    assert rig.recorder.erase(rig.experiment, unit_key("bot"), early)
    assert traces() == (0, 0)
    rig.advance(days=3)
    assert verify(rig.export()).results[0].treatment.mean == (count + 1) * 1.5


def test_a_snapshot_clears_the_backlog_even_under_a_reader(register, monkeypatch):
    rig = register()
    for unit in range(3):
        rig.send([{"unit": unit, "variant": "green"}])
    mine = select(func.count()).where(tables.backlog.c.experiment == rig.experiment.id)
    assert rows(rig, mine) == [(3,)]
    with rig.database.read() as connection:
        run = driver.run

        def after_a_snapshot(own, statement, *parameters):
            if own is connection and "FROM backlog" in statement:
                rig.recorder.analyse(rig.experiment)
            return run(own, statement, *parameters)

        monkeypatch.setattr(driver, "run", after_a_snapshot)
        seq, _, snapshot = journal.current(connection, rig.experiment)
    assert seq == snapshot.seq == 3
    assert rows(rig, mine) == [(0,)]
