"""Saves a release's SQLite file, puts its rows where a test wants them, and compares replies."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, insert, make_url, select, text

_PROSE = {"summary", "detail", "waiting_for"}


def contents(database):
    copy = Path(database.url.database).with_name("copy.db")
    with closing(sqlite3.connect(database.url.database)) as connection:
        connection.execute("VACUUM INTO ?", [str(copy)])
    return copy.read_bytes()


def restore(content, database_url, folder):
    url = make_url(database_url)
    path = folder / "released.db" if url.get_backend_name() == "postgresql" else url.database
    Path(path).write_bytes(content)
    if url.get_backend_name() == "postgresql":
        _copy(create_engine(f"sqlite:///{path}"), url.set(drivername="postgresql+psycopg"))


def assert_kept(old, new, place=""):
    """A later release may add fields and checks, and reword prose. All else stays."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() - _PROSE:
            before, now = old[name], new[name]
            if name == "health":
                before, now = ({check["check"]: check for check in h} for h in (before, now))
            assert_kept(before, now, f"{place}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}[{index}]")
    else:
        assert new == (pytest.approx(old, rel=1e-7) if isinstance(old, float) else old), place


def _copy(source, url):
    target, config, tables = create_engine(url), Config(), MetaData()
    config.set_main_option("script_location", str(Path(__file__).parents[2] / "migrations"))
    with source.connect() as old, target.begin() as new:
        config.attributes["connection"] = new
        command.upgrade(config, old.scalar(text("SELECT version_num FROM peekproof_version")))
        tables.reflect(new)
        for table in tables.sorted_tables:
            rows = old.execute(select(table)).mappings().all()
            if rows and table.name != "peekproof_version":
                new.execute(insert(table), rows)
        new.execute(text("SELECT setval('experiments_id_seq', max(id)) FROM experiments"))
    source.dispose()
    target.dispose()
