import json
import lzma
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from peekproof.audit.verify import verify
from peekproof.store.database import Database
from tests.released.company import BODIES, LAST_DAY, STORED_DAY, exports, live, service_on, shown
from tests.released.opening import assert_kept, restore

FOLDER = Path(__file__).with_name("company")
RELEASES = sorted(path.name.removesuffix(".db.xz") for path in FOLDER.glob("*.db.xz"))


def expected(release):
    return json.loads(lzma.decompress((FOLDER / f"{release}.json.xz").read_bytes()))


def test_this_release_has_left_a_database():
    assert version("peekproof") in RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_its_service_opens_and_goes_on_as_it_would_have(release, database_url, tmp_path):
    restore(lzma.decompress((FOLDER / f"{release}.db.xz").read_bytes()), database_url, tmp_path)
    with closing(Database(database_url)) as database:
        database.migrate()
    then = expected(release)
    with service_on(STORED_DAY, database_url) as api:
        assert_kept(then["stored"], shown(api))
        editor = {"Authorization": f"Bearer {then['key']}"}
        for body in BODIES.values():
            assert api.post("/v1/experiments", json=body, headers=editor).status_code == 200
    with service_on(LAST_DAY, database_url) as api:
        live(api, STORED_DAY, LAST_DAY)
        assert_kept(then["finished"], shown(api))
        for log in exports(api).values():
            assert verify(log.encode().splitlines()).verdict == "better"


@pytest.mark.parametrize("release", RELEASES)
def test_its_exports_still_verify(release):
    then = expected(release)
    for key, log in then["exports"].items():
        status = verify(log.encode().splitlines()).model_dump(mode="json")
        assert_kept(then["finished"][f"/v1/experiments/{key}/status"]["results"], status["results"])
