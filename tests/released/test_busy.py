import asyncio
import json
import lzma
import re
import subprocess
import sys
from contextlib import closing
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import pytest
import rfc8785

from peekproof.audit.export import export
from peekproof.audit.verify import MismatchError, verify
from peekproof.service.clock import Timekeeper
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.store import memberships
from peekproof.store.database import Database
from peekproof.units.commands import Upgrade
from tests.live import Rig, serving
from tests.released.busy import BODIES, LATER_DAYS, live, shown
from tests.released.opening import assert_kept, restore
from tests.service.test_sharing import share

FOLDER = Path(__file__).with_name("busy")
RELEASES = sorted(path.name.removesuffix(".db.xz") for path in FOLDER.glob("*.db.xz"))
# They have the first schema, and their exports state the whole status.
EARLIEST = ["0.1.0", "0.2.0"]


@cache
def expected(release):
    return json.loads(lzma.decompress((FOLDER / f"{release}.json.xz").read_bytes()))


def opened(release, database_url, folder):
    restore(lzma.decompress((FOLDER / f"{release}.db.xz").read_bytes()), database_url, folder)
    database = Database(database_url)
    database.migrate()
    return closing(database)


def test_this_release_has_left_a_database():
    assert version("peekproof") in RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_its_experiments_open_and_go_on_as_they_would_have(release, database_url, tmp_path):
    with opened(release, database_url, tmp_path) as database:
        recorder, reader = Recorder(database), Reader(database)
        experiments = reader.experiments(list(BODIES))
        assert_kept(expected(release)["stored"], {e.key: shown(reader, e) for e in experiments})
        for experiment in experiments:
            live(recorder, experiment, LATER_DAYS)
        finished = expected(release)["finished"]
        assert_kept(finished, {e.key: shown(reader, e) for e in experiments})
        for experiment in reader.unarchived():
            status = verify(b"".join(export(database, reader, experiment)).splitlines())
            assert_kept(finished[experiment.key]["status"], status.model_dump(mode="json"))


def test_the_upgrade_indexes_every_unit_and_shows_its_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(memberships, "_PAGE", 200)
    caplog.set_level("INFO", "peekproof")

    async def upgrade(database):
        writer = Writer(recorder := Recorder(database))
        await Timekeeper(Reader(database), recorder, writer, 35).upgrade()
        await writer.close()

    with opened("0.2.0", f"sqlite:///{tmp_path / 'old.db'}", tmp_path) as database:
        asyncio.run(upgrade(database))
        paired = Reader(database).experiment("paired").id
        with database.read() as connection:
            listed = connection.exec_driver_sql("SELECT person, unit FROM memberships").all()
            units = "SELECT key, id FROM units WHERE experiment <> ?"
            assert set(listed) == set(connection.exec_driver_sql(units, (paired,)).all())
    assert re.search(r"Upgrading windows: \d+ units to go", caplog.text)


KILLED_MIGRATION = """
import os, sys
from sqlalchemy import Engine, event
from peekproof.store.database import Database

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "DROP COLUMN" in statement:
        os.kill(os.getpid(), 9)

Database(sys.argv[1]).migrate()
"""


@pytest.mark.parametrize("release", EARLIEST)
def test_after_a_killed_migration_its_units_take_shared_outcomes(
    release, database_url, tmp_path, monkeypatch
):
    restore(lzma.decompress((FOLDER / f"{release}.db.xz").read_bytes()), database_url, tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, database_url]).returncode == -9
    monkeypatch.setattr(memberships, "_PAGE", 100)
    with closing(Database(database_url)) as database:
        database.migrate()
        for key in ("windows", "stopped"):
            rig = Rig(database, key, None)
            assert_kept(expected(release)["stored"][key], shown(rig.reader, rig.experiment))
            read = rig.experiment.intake.read

            def share_the_outcomes(events, now, rig=rig, read=read):
                # A stored outcome is read alone, within the transaction that takes it.
                if len(events) == 1:
                    return read(events, now)
                # Sharing them reads them too.
                with monkeypatch.context() as sharing:
                    sharing.setattr(rig.experiment.intake, "read", read)
                    share(rig, [event for event in events if event.variant is None], [rig])
                return read([event for event in events if event.variant is not None], now)

            monkeypatch.setattr(rig.experiment.intake, "read", share_the_outcomes)
            live(rig.recorder, rig.experiment, LATER_DAYS)
            finished = expected(release)["finished"][key]["status"]
            assert_kept(finished["units"], rig.status["units"])
            assert_kept(finished["results"], rig.status["results"])
            verify(rig.export())


@pytest.mark.parametrize("release", RELEASES)
def test_its_experiments_keep_their_verdicts_when_upgraded_and_verify_after(release, tmp_path):
    with opened(release, f"sqlite:///{tmp_path / 'upgraded.db'}", tmp_path) as database:
        recorder, reader = Recorder(database), Reader(database)
        for experiment in reader.experiments(list(BODIES)):
            before = reader.view(experiment).status
            recorder.apply(experiment, Upgrade())
            after = reader.view(experiment).status
            assert (after.verdict, after.winner) == (before.verdict, before.winner)
            live(recorder, experiment, LATER_DAYS)
        for experiment in reader.unarchived():
            status = verify(b"".join(export(database, reader, experiment)).splitlines())
            assert status.verdict == reader.view(experiment).status.verdict


@pytest.mark.parametrize("release", RELEASES)
def test_its_exports_still_verify(release):
    for key, log in expected(release)["exports"].items():
        status = verify(log.encode().splitlines())
        assert_kept(expected(release)["finished"][key]["status"], status.model_dump(mode="json"))


@pytest.mark.parametrize("release", RELEASES)
def test_its_registrations_come_back_as_stored_and_are_accepted_again(
    release, database_url, tmp_path
):
    with opened(release, database_url, tmp_path), serving(database_url) as api:
        for key, body in BODIES.items():
            registered = api.get(f"/v1/experiments/{key}").json()
            stored = registered["registration"]
            fingerprint = expected(release)["stored"][key]["status"]["fingerprint"]
            assert sha256(rfc8785.dumps(stored)).hexdigest() == fingerprint
            for same in (body, stored):
                again = api.post("/v1/experiments", json=same)
                assert (again.status_code, again.json()) == (200, registered)
            for change in ({"min_duration": "P7D"}, {"sample_size": 401}):
                assert api.post("/v1/experiments", json=body | change).status_code == 409


@pytest.mark.parametrize(
    ("release", "figure", "message"),
    [
        *((release, '"units":{"control":', "in status.units") for release in RELEASES),
        *((release, '"z":', "digest") for release in RELEASES),
        *((release, '"late_values":', "digest") for release in EARLIEST),
    ],
)
def test_an_edit_to_one_of_its_exports_is_caught(release, figure, message):
    log = expected(release)["exports"]["stopped"]
    *start, end = re.split(f"(?<={figure})(?=[1-9])", log)
    with pytest.raises(MismatchError, match=message):
        verify(f"{''.join(start)}1{end}".encode().splitlines())
