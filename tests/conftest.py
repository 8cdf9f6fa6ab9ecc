import os
from functools import partial
from itertools import count

import pytest
from fastapi.testclient import TestClient

from peekproof.settings import Settings
from peekproof.store.database import Database
from peekproof.web.site import create_site
from tests.live import Rig
from tests.postgres import Cluster, find_programs
from tests.server import ADMIN_KEY, Server

_keys = count()

# So that a busy machine does not make assignment answer before the database has.
os.environ["PEEKPROOF_ASSIGNMENT_SECONDS"] = "300"


def pytest_collection_modifyitems(items):
    """These folders test code that knows no database, so one kind will do."""

    def is_repeat(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_postgresql = "postgresql" in (parameters.get("api"), parameters.get("register"))
        return on_postgresql and item.path.parent.name in ("engine", "health", "looks", "verdicts")

    items[:] = [item for item in items if not is_repeat(item)]


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        if os.environ.get("CI"):
            pytest.fail("PostgreSQL must be installed in CI")
        pytest.skip("PostgreSQL's server programs (initdb) are not installed")
    # No test cuts the power, so none need wait for the disk.
    with Cluster(durable=False) as cluster:
        yield cluster


def _new_database(request, folder):
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'test.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    return _new_database(request, tmp_path)


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    database.migrate()
    yield database
    database.close()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def api(request, tmp_path_factory):
    """An admin's client of an in-process service on each database, shared by a module's tests."""
    url = _new_database(request, tmp_path_factory.mktemp("api"))
    database = Database(url)
    database.migrate()
    database.close()
    site = create_site(Settings(database_url=url, admin_key=ADMIN_KEY))
    with TestClient(site, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as client:
        yield client


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def register(request, tmp_path_factory):
    """Registers a `Rig` on each database, where no background clock runs."""
    database = Database(_new_database(request, tmp_path_factory.mktemp("rigs")))
    database.migrate()
    yield partial(Rig.register, database)
    database.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server on SQLite, shared by all tests."""
    folder = tmp_path_factory.mktemp("server")
    with Server(f"sqlite:///{folder / 'test.db'}", folder) as running:
        yield running


@pytest.fixture
def key():
    """An experiment key that no other test uses."""
    return f"test-{next(_keys)}"
