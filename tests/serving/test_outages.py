"""Assignment while the database is locked, silent or down."""

import asyncio
import json
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psycopg
import pytest
import sqlalchemy
from fastapi.testclient import TestClient

from peekproof.access import service as access
from peekproof.api import probes
from peekproof.audit.verify import verify
from peekproof.service import right_of_way
from peekproof.service.clock import Timekeeper
from peekproof.service.recorder import events_job
from peekproof.service.writer import Writer
from peekproof.serving import exposures, roll_call
from peekproof.serving.buckets import bucket
from peekproof.settings import Settings
from peekproof.store import tables
from peekproof.store.database import Database
from peekproof.units.records import Fate
from peekproof.web.site import create_site
from tests.integrations import new_key, wait_for
from tests.live import PURCHASE, Live, Rig, at, health, units
from tests.server import ADMIN_KEY, Server
from tests.service.test_sharing import rows


@contextmanager
def locked_file(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def locked_rows(url):
    with psycopg.connect(url) as connection:
        connection.execute("SELECT * FROM heads FOR UPDATE")
        yield


@contextmanager
def silent(url):
    with psycopg.connect(url) as connection:
        connection.execute("LOCK api_keys, controls, heads")
        yield


@contextmanager
def down(url):
    name = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        try:
            yield
        finally:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@contextmanager
def service_on(url, seconds=0.2):
    database = Database(url)
    database.migrate()
    database.close()
    site = create_site(Settings(database_url=url, admin_key=ADMIN_KEY, assignment_seconds=seconds))
    with TestClient(site, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as client:
        yield client


@pytest.mark.parametrize("fault", [locked_file, locked_rows, silent, down])
def test_it_answers_at_once_and_stores_the_exposures_later(fault, request, tmp_path, monkeypatch):
    monkeypatch.setattr(exposures, "MOST_WAITING", 10)
    monkeypatch.setattr(probes, "_READY_SECONDS", 0.3)
    monkeypatch.setattr(access, "_LEASE_SECONDS", 0.2)
    url = f"sqlite:///{tmp_path}/test.db"
    if fault is not locked_file:
        url = request.getfixturevalue("postgres").new_database()
    with service_on(url) as api:
        live = Live(api, PURCHASE | {"window": "P7D"})
        backend = {"Authorization": f"Bearer {new_key(api, 'ingest')}"}
        sdk = new_key(api, "sdk")

        def post(path, body):
            began = time.monotonic()
            reply = api.post(path, json=body, headers=backend).json()
            assert time.monotonic() - began < 2
            return reply

        with fault(url):
            replies = [post(f"{live.path}/assignments", {"unit": unit}) for unit in range(12)]
            flag = post(f"/ofrep/v1/evaluate/flags/{live.key}", {"context": {"targetingKey": 0}})
            assert live.key in api.get(f"/api/features/{sdk}").json()["features"]
            assert api.get("/readyz").status_code == (200 if fault is locked_rows else 503)
            served_by = datetime.now(UTC)
        hashed = ["control" if bucket(live.key, unit) < 0.5 else "green" for unit in range(12)]
        assert [reply["variant"] for reply in replies] == hashed
        assert [reply["exposure"] for reply in replies] == ["pending"] * 10 + ["lost"] * 2
        assert (flag["value"], flag["metadata"]) == (hashed[0], {"exposure": "pending"})

        def recovered():
            status = api.get(f"{live.path}/status").json()
            return sum(status.get("units", {}).values()) == 10 and health(status)

        assert wait_for(recovered) == {"lost_exposures": "warn"}
        assert "stored: 2." in live.status["health"][-1]["detail"]
        lines = map(json.loads, api.get(f"{live.path}/log").text.splitlines())
        times = [event["time"] for line in lines for event in line.get("events", ())]
        assert max(map(datetime.fromisoformat, times)) < served_by
        wait_for(lambda: api.get("/readyz").is_success)


def test_health_tells_of_a_process_that_died_and_of_no_other(database_url, monkeypatch):
    async def die():
        """Takes the place of a clean stop."""

    def assign(api, live):
        api.post(f"{live.path}/assignments", json={"unit": 1}).raise_for_status()
        wait_for(lambda: api.app.state.service.exposures.roll_call._signed)

    monkeypatch.setattr(roll_call, "_ROUND_SECONDS", 0.02)
    with service_on(database_url) as api:
        stopped, crashed, running = (Live(api) for _ in range(3))
        assign(api, running)
        with service_on(database_url) as other:
            assign(other, stopped)
        with service_on(database_url) as other:
            assign(other, crashed)
            other.app.state.service.exposures.close = die
        assert wait_for(lambda: health(crashed.status)) == {"lost_exposures": "warn"}
        assert "as in a crash: 1, the latest after" in crashed.status["health"][-1]["detail"]
        assert health(stopped.status) == health(running.status) == {}
        log = api.get(f"{crashed.path}/log").content.splitlines(keepends=True)
        assert verify(log).health[-1].check == "lost_exposures"


def slow_commits(api, monkeypatch, seconds):
    """Returns an event that is set when one begins."""
    recorder, begun = api.app.state.service.recorder, threading.Event()
    record = recorder.record

    def slowly(*arguments):
        begun.set()
        time.sleep(seconds)
        return record(*arguments)

    monkeypatch.setattr(recorder, "record", slowly)
    return begun


def test_it_waits_for_a_slow_commit_but_not_behind_a_batch(tmp_path, monkeypatch):
    with service_on(f"sqlite:///{tmp_path}/test.db", 2) as api, ThreadPoolExecutor() as pool:
        live = Live(api)
        begun = slow_commits(api, monkeypatch, 0.4)
        assert "exposure" not in live.post("/assignments", {"unit": "before"})
        assert sum(live.status["units"].values()) == 1
        begun.clear()
        batch = pool.submit(live.send, units(control=[0] * 100, green=[1] * 100))
        begun.wait()
        assert live.post("/assignments", {"unit": "during"})["exposure"] == "pending"
        batch.result()
        wait_for(lambda: sum(live.status["units"].values()) == 202)
        assert "exposure" not in live.post("/assignments", {"unit": "after"})


def test_an_exposure_does_not_wait_for_another_experiments(tmp_path, monkeypatch):
    with service_on(f"sqlite:///{tmp_path}/test.db", 30) as api, ThreadPoolExecutor() as pool:
        loading, other = Live(api), Live(api)
        service, begun, loaded = api.app.state.service, threading.Event(), threading.Event()
        units, slow = service.recorder._units, service.reader.experiment(loading.key).id
        catch_up = units.catch_up

        def slowly(connection, experiment, size):
            begun.set()
            return (experiment != slow or loaded.is_set()) and catch_up(
                connection, experiment, size
            )

        monkeypatch.setattr(units, "catch_up", slowly)
        first = pool.submit(loading.post, "/assignments", {"unit": 1})
        begun.wait()
        try:
            assert "exposure" not in other.post("/assignments", {"unit": 1})
            assert not first.done()
        finally:
            loaded.set()
        assert "exposure" not in first.result()


def test_a_file_is_not_read_on_while_an_assignment_is_under_way(tmp_path, monkeypatch):
    monkeypatch.setattr(right_of_way, "_MOST_SECONDS_GIVEN", 30)
    file = "unit,variant\n" + "".join(f"u{n},{('control', 'green')[n % 2]}\n" for n in range(6000))
    with service_on(f"sqlite:///{tmp_path}/test.db", 30) as api, ThreadPoolExecutor() as pool:
        live, service = Live(api), api.app.state.service
        find = service.assigner._enrolments._call
        asked, answered = threading.Event(), threading.Event()

        def slowly(lookups):
            asked.set()
            answered.wait(30)
            return find(lookups)

        monkeypatch.setattr(service.assigner._enrolments, "_call", slowly)
        assignment = pool.submit(live.post, "/assignments", {"unit": 1})
        asked.wait()
        upload = pool.submit(live.send, file)
        try:
            wait_for(lambda: service.writer.has_bulk)
            assert not wait([upload], 0.3).done
        finally:
            answered.set()
        assert assignment.result()["reason"] == "enrolled"
        assert upload.result()["accepted"] == 6000
        lines = map(json.loads, api.get(f"{live.path}/log").text.splitlines())
        assert sum(live.status["units"].values()) == 6001
        assert 1 < max(len(line.get("events", ())) for line in lines) < 1100


@pytest.mark.parametrize("patience", [5, 0.01])
def test_stopping_stores_what_is_pending(tmp_path, monkeypatch, patience):
    monkeypatch.setattr(exposures, "_FLUSH_SECONDS", patience)
    url = f"sqlite:///{tmp_path}/test.db"
    with service_on(url, 0.01) as api:
        live = Live(api)
        slow_commits(api, monkeypatch, 0.4)
        assert {live.post("/assignments", {"unit": n})["exposure"] for n in range(3)} == {"pending"}
    with service_on(url) as live.api:
        assert sum(live.status["units"].values()) == 3


def test_a_locked_experiment_holds_up_only_its_own_writes(postgres):
    url = postgres.new_database()
    with service_on(url, 2) as api, ThreadPoolExecutor(8) as pool:
        locked, free = (Live(api, PURCHASE | {"window": "P7D"}) for _ in range(2))
        now = datetime.now(UTC).isoformat()

        def expose(live, unit):
            return live.send({"unit": unit, "variant": "green", "time": now})["accepted"]

        def buy(unit):
            order = {"unit": unit, "time": now, "values": {"purchase": 1}}
            return api.post("/v1/events", json=order).json()["accepted"]

        assert expose(locked, "indexed") == buy("nobody") == expose(locked, "unindexed") == 1
        with psycopg.connect(url) as connection:
            connection.execute("SELECT * FROM heads ORDER BY experiment LIMIT 1 FOR UPDATE")
            waiting = [pool.submit(buy, "indexed"), pool.submit(buy, "unindexed")]
            waiting.append(pool.submit(expose, locked, "new"))
            share = pool.submit(api.put, f"{locked.path}/traffic", json={"share": 0.5})
            wait_for(lambda: api.app.state.service.writer._holds.held)
            for unit in range(5):
                assert expose(free, unit) == buy(unit) == 1
            assert "exposure" not in free.post("/assignments", {"unit": "assigned"})
            free.post("/stop")
            assert not any(write.done() for write in [*waiting, share])
        assert [write.result() for write in waiting] == [1, 1, 1]
        assert share.result().is_success
        for live, exposed, buyers in (locked, 3, 2), (free, 6, 5):
            assert sum(live.status["units"].values()) == exposed
            lines = map(json.loads, api.get(f"{live.path}/log").text.splitlines())
            events = [event for line in lines for event in line.get("events", ())]
            assert sum(bool(event.get("values")) for event in events) == buyers


def test_a_write_gives_up_on_a_lock_that_lasts(postgres):
    url = postgres.new_database()
    with service_on(url) as api:
        live = Live(api)
        api.app.state.service.writer._room._seconds = 0.1
        with locked_rows(url):
            assert (
                "locked the experiment" in live.send({"unit": 1, "variant": "green"}, 503)["detail"]
            )
        wait_for(lambda: not api.app.state.service.writer._holds.held)
        assert live.send({"unit": 1, "variant": "green"})["accepted"] == 1


def test_stopping_gives_up_on_the_database(tmp_path):
    url = f"sqlite:///{tmp_path}/test.db"
    server = Server(url, tmp_path, assignment_seconds="0.05")
    hasty = (
        "from peekproof.service import deadline; deadline._SECONDS_TO_STOP = 0.3;"
        "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    )
    server.command[:0] = [sys.executable, "-c", hasty]
    with server:
        live = Live(server.client)
        with locked_file(url):
            assert live.post("/assignments", {"unit": 1})["exposure"] == "pending"
            server.process.terminate()
            assert server.process.wait(10) == 0
    assert "stopped before storing them: 1" in server.log.read_text()


def test_an_exposure_that_crosses_with_a_stop_is_not_passed_off_as_stored(tmp_path, monkeypatch):
    with service_on(f"sqlite:///{tmp_path}/test.db", 30) as api:
        live, board = Live(api), api.app.state.service.board
        monkeypatch.setattr(board, "load", lambda: None)
        live.post("/stop")
        assert live.post("/assignments", {"unit": 1})["exposure"] == "lost"


@pytest.mark.parametrize("eraser", ["another replica", "the same"])
def test_an_exposure_that_is_pending_does_not_undo_an_erasure(database_url, monkeypatch, eraser):
    with service_on(database_url, 0.01) as api, service_on(database_url) as other:
        live, queue, back = Live(api), api.app.state.service.exposures, threading.Event()
        send = queue._send

        async def cut_off(*arguments):
            return back.is_set() and await send(*arguments)

        def assign(unit):
            return live.post("/assignments", {"unit": unit}).get("exposure")

        def enrolled():
            wait_for(lambda: not queue._waiting)
            return sum(live.status["units"].values())

        monkeypatch.setattr(queue, "_send", cut_off)
        api.post("/v1/aliases", json={"unit": "user", "was": "visitor"}).raise_for_status()
        assert assign("visitor") == assign("bystander") == "pending"
        (api if eraser == "the same" else other).delete("/v1/units/user").raise_for_status()
        back.set()
        assert (enrolled(), queue._lost) == (1, {})
        assert other.delete("/v1/units/visitor").json() == {"experiments": []}
        time.sleep(0.002)  # An exposure's time is cut to milliseconds.
        assign("visitor")
        assert enrolled() == 2


@pytest.mark.parametrize("held", ["the commit", "the news of it"])
def test_an_assignment_after_an_erasure_enrols_anew_behind_one_from_before(
    database_url, monkeypatch, held
):
    with service_on(database_url, 60) as api, ThreadPoolExecutor() as pool:
        live, service = Live(api), api.app.state.service
        record, reached, back = service.writer.record, threading.Event(), threading.Event()

        async def slowly(*arguments):
            fates = await record(*arguments) if held == "the news of it" else None
            reached.set()
            await asyncio.to_thread(back.wait, 60)
            return fates or await record(*arguments)

        monkeypatch.setattr(service.writer, "record", slowly)
        before = pool.submit(live.post, "/assignments", {"unit": "ann"})
        try:
            assert reached.wait(60)
            api.delete("/v1/units/ann").raise_for_status()
            time.sleep(0.002)  # An exposure's time is cut to milliseconds.
            after = pool.submit(live.post, "/assignments", {"unit": "ann"})
            wait_for(lambda: any(each.again for each in service.exposures._waiting.values()))
        finally:
            back.set()
        assert before.result().get("exposure") == ("lost" if held == "the commit" else None)
        assert "exposure" not in after.result()
        assert api.delete("/v1/units/ann").json() == {"experiments": [live.key]}
        assert (service.exposures._lost, health(live.status)) == ({}, {})


def test_an_erasure_bars_nobody_whose_hash_is_merely_alike(database):
    rig = Rig.register(database)
    batch = rig.job([{"unit": n, "variant": "green", "time": at()} for n in range(2)]).batch
    batch.keys = [bytes(8) + bytes([first]) + b"\xff" * 7 for first in (0x80, 0x81)]
    rig.clock.set(seconds=1)
    rig.recorder.begin_erasure((batch.keys[0],))
    job = events_job(rig.experiment, batch, barred=set())
    assert rig.recorder.record([job]) == [[Fate.REJECTED, Fate.ACCEPTED]]


def test_an_erasure_is_forgotten_only_once_no_exposure_from_before_can_be_stored(database):
    rig = Rig.register(database)
    batch = rig.job([{"unit": "ann", "variant": "green", "time": at()}]).batch
    rig.clock.set(seconds=1)
    rig.recorder.begin_erasure(tuple(batch.keys))

    async def sweep():
        writer = Writer(rig.recorder)
        await Timekeeper(rig.reader, rig.recorder, writer, 35).forget_erasures()
        await writer.close()

    for hours, notes in (23, 1), (26, 0):
        rig.clock.set(hours=hours)
        asyncio.run(sweep())
        job = events_job(rig.experiment, batch, barred=set())
        assert (rig.recorder.record([job]), len(job.barred)) == ([[Fate.REJECTED]], notes)
        assert (rows(database, tables.erasures), rows(database, tables.units)) == (notes, 0)


def test_an_enrolled_unit_keeps_its_variant_while_writes_are_locked(tmp_path):
    url = f"sqlite:///{tmp_path}/test.db"
    with service_on(url) as api:
        live = Live(api, share=0)
        live.send({"unit": "old", "variant": "green"})
        with locked_file(url):
            kept = {"variant": "green", "reason": "enrolled"}
            wait_for(lambda: live.post("/assignments", {"unit": "old"}) == kept, seconds=5)


def test_writes_that_hold_all_of_their_memory_leave_assignment_its_own(api, monkeypatch):
    live = Live(api)
    monkeypatch.setattr(api.app.state.budgets.keyed, "free", 0)
    live.send({"unit": 1, "variant": "green"}, 503)
    assert live.post("/assignments", {"unit": 1})["reason"] == "enrolled"


def test_remembered_keys_run_out(tmp_path, monkeypatch):
    with service_on(f"sqlite:///{tmp_path}/test.db") as api:
        monkeypatch.setattr(access, "_MEMORY_SECONDS", 0)
        url = f"/api/features/{new_key(api, 'sdk')}"

        def unreachable(*_):
            raise sqlalchemy.exc.TimeoutError

        monkeypatch.setattr(access.statements, "callers", unreachable)
        assert api.get(url).status_code == 503
