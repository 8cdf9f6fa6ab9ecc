import os
import sqlite3
import threading
from contextlib import suppress
from hashlib import md5

import psycopg
import pytest
from msgspec import msgpack
from sqlalchemy import text
from sqlalchemy.exc import DataError

from peekproof.access import statements
from peekproof.errors import InvalidInputError, UnavailableError
from peekproof.store import bulk, driver, memberships
from peekproof.store.database import OUTAGES, Database
from peekproof.store.tables import first_unit_id
from peekproof.units.records import Unit
from tests.live import Live, counts, serving, units
from tests.pgbouncer import PGBOUNCER, pgbouncer
from tests.postgres import free_port


def add_key(connection, name):
    statements.add_key(connection, name, "read", name, 1)


def names(database):
    with database.read() as connection:
        return [key.name for key in statements.list_keys(connection)]


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    database = Database(url)
    database.migrate()
    database.close()
    return url


def test_a_failed_write_leaves_nothing(database):
    def fail():
        with database.write() as connection:
            add_key(connection, "undone")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    with database.write() as connection:
        add_key(connection, "kept")
    assert names(database) == ["kept"]


def test_a_write_replaces_a_connection_that_died_in_the_pool(postgres_url):
    database = Database(postgres_url)
    with database.write() as connection:
        backend = connection.scalar(text("SELECT pg_backend_pid()"))
    with psycopg.connect(postgres_url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [backend])
    with database.write() as connection:
        add_key(connection, "kept")
    assert names(database) == ["kept"]


def test_a_stalled_transaction_loses_its_lock_and_its_changes(postgres_url):
    def stall():
        with Database(postgres_url, stall_seconds=0.2).write() as stalled:
            add_key(stalled, "wanted by both")
            with Database(postgres_url).write() as waiting:
                add_key(waiting, "wanted by both")

    with pytest.raises(OUTAGES):
        stall()
    assert names(Database(postgres_url)) == ["wanted by both"]


def test_a_large_write_may_take_longer(postgres_url):
    with Database(postgres_url).write(rows=45_000) as connection:
        assert connection.scalar(text("SHOW idle_in_transaction_session_timeout")) == "1min"


def test_a_new_sqlite_file_waits_for_another_process_setting_it_up(tmp_path):
    other = sqlite3.connect(tmp_path / "new.db", check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(0.2, other.close).start()
    with Database(f"sqlite:///{tmp_path}/new.db").write() as connection:
        assert connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_an_error_does_not_show_the_password(postgres):
    url = f"postgres://postgres:hunter2@127.0.0.1:{postgres.port}/absent?password=hunter2"
    with pytest.raises(UnavailableError, match="does not exist") as refusal:
        Database(url).migrate()
    assert "hunter2" not in str(refusal.value)


def test_a_new_sqlite_file_and_its_wal_are_for_their_owner(tmp_path):
    before = os.umask(0o022)
    try:
        database = Database(f"sqlite:///{tmp_path}/new.db")
        database.migrate()
    finally:
        os.umask(before)
    for name in ("new.db", "new.db-wal", "new.db-shm"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    with database.read() as connection:
        assert connection.scalar(text("PRAGMA fullfsync")) == 1


def test_an_existing_sqlite_file_is_closed_to_other_users(tmp_path):
    file = tmp_path / "old.db"
    file.touch()
    file.chmod(0o644)
    Database(f"sqlite:///{file}").migrate()
    for name in ("old.db", "old.db-wal", "old.db-shm"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o640


def test_an_old_sqlite_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInputError, match=r"needs SQLite 3\.35"):
        Database("sqlite:///unused.db")


def test_no_writer_starts_until_anothers_commit_and_checkpoint_have_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 51, 2))
    first, second = (Database(f"sqlite:///{tmp_path}/shared.db") for _ in range(2))
    began = threading.Event()

    def write():
        with second.write():
            began.set()

    with first.write() as connection:
        connection.commit()  # SQLite's own lock is free from here on, as it is in a checkpoint.
        threading.Thread(target=write).start()
        assert not began.wait(0.3)
    assert began.wait(10)


def test_postgresql_may_have_the_c_locale(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE plain TEMPLATE template0 LOCALE 'C' ENCODING SQL_ASCII")
    url = f"{url.rpartition('/')[0]}/plain"
    Database(url).migrate()
    with serving(url) as api:
        live = Live(api, variants=["control", "grün"])
        assert counts(live.send(units(control=[1], grün=[0]))) == {"accepted": 2}
        assert live.status["units"] == {"control": 1, "grün": 1}


def test_a_url_may_name_several_hosts(postgres, postgres_url):
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{postgres.port}"
    assert names(Database(postgres_url.replace(f"127.0.0.1:{postgres.port}", hosts))) == []


@pytest.mark.parametrize(
    ("hosts", "host", "port"),
    [("a,b", "a,b", ","), ("a:1,b", "a,b", "1,"), ("[::1]:1,b:2", "::1,b", "1,2")],
)
def test_hosts_are_read_as_libpq_reads_them(hosts, host, port):
    url = Database(f"postgresql://u:p,w@{hosts}/db?sslmode=require").url
    assert (url.query["host"], url.query["port"]) == (host, port)
    assert (url.password, url.database, url.query["sslmode"]) == ("p,w", "db", "require")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UnavailableError, match=r"absent/new\.db: unable to open"):
        Database(f"sqlite:///{tmp_path}/absent/new.db").migrate()


def prepared_by_a_write(url):
    database = Database(url)
    for number in range(8):
        with database.write() as connection:
            assert bulk.select_among(connection, "SELECT 1 WHERE 3 {among}", [number, 3]) == [(1,)]
    with database.write() as connection:
        plans = connection.scalars(text("SELECT generic_plans FROM pg_prepared_statements")).all()
    database.close()
    return plans


def test_statements_are_prepared_and_their_plans_kept(postgres_url):
    (reused,) = prepared_by_a_write(postgres_url)
    assert reused > 0


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
def test_nothing_is_prepared_behind_a_pooler(postgres, postgres_url):
    with pgbouncer(postgres) as port:
        assert prepared_by_a_write(postgres_url.replace(f":{postgres.port}/", f":{port}/")) == []


def test_a_plan_for_a_small_table_does_not_outlast_its_growth(postgres_url, monkeypatch):
    def scans(connection):
        query = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'growing'"
        before = connection.scalar(text(query))
        assert driver.run(connection, "SELECT id FROM growing WHERE id = ?", (1,)) == [(1,)]
        return connection.scalar(text(query)) - before

    with Database(postgres_url).write() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE growing (id bigint PRIMARY KEY); INSERT INTO growing VALUES (1);"
            "ANALYZE growing"
        )
        assert [scans(connection) for _ in range(8)] == [1] * 8
        connection.exec_driver_sql("INSERT INTO growing SELECT generate_series(2, 5000)")
        monkeypatch.setattr(driver, "_SECONDS_A_PLAN", 0)
        assert scans(connection) == 0


def test_a_persons_units_are_found_by_index_before_the_tables_are_analysed(postgres_url):
    with Database(postgres_url).write() as connection:
        connection.execute(
            text(
                "INSERT INTO units (id, experiment, key, state) SELECT :first + n, 3, "
                "decode(md5(n::text), 'hex'), :state FROM generate_series(1, 5000) AS n"
            ),
            {"first": first_unit_id(3), "state": msgpack.encode(unit := Unit(7, 1, {}))},
        )
        connection.exec_driver_sql("INSERT INTO memberships SELECT key, id FROM units")
        scans = text("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'units'")
        before, person = connection.scalar(scans), md5(b"7").digest()
        assert memberships.units_of(connection, [person]) == {person: {3: unit}}
        assert connection.scalar(scans) == before


def test_a_transaction_that_has_failed_is_not_passed_off_as_committed(postgres_url):
    with (
        pytest.raises(OUTAGES, match="nothing was committed"),
        Database(postgres_url).write() as connection,
        suppress(DataError),
    ):
        driver.run(connection, "SELECT 1 / 0")


@pytest.mark.parametrize("change", ["ALTER TABLE heads ALTER wake TYPE numeric", "DEALLOCATE ALL"])
def test_a_prepared_statement_that_is_outdated_costs_one_retry(postgres_url, change):
    database = Database(postgres_url)

    def run(statement):
        with database.write() as connection:
            return driver.run(connection, statement)

    run(query := "SELECT wake FROM heads")
    run(change)
    with pytest.raises(OUTAGES):
        run(query)
    assert run(query) == []
