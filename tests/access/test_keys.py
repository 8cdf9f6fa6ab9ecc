import asyncio
import re
import stat
from typing import get_args

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import select

from peekproof.access.service import Access, make_first_key
from peekproof.access.statements import KeyRole
from peekproof.errors import UnauthorizedError
from peekproof.settings import Settings
from peekproof.store.tables import api_keys
from tests.live import Live, serving
from tests.server import Server

OPEN = {"/healthz", "/readyz"}
# The tests of GrowthBook's routes try every role.
KEY_IN_PATH = {"/api/features/{sdk_key}", "/sub/{sdk_key}"}
ROLES = {
    "ingest": r"POST /v1/(.*/)?(events|totals|assignments|batch|track|aliases)|POST /ofrep/.*",
    "read": r"POST /v1/(plans|comparisons)|GET /metrics|GET /v1/impact"
    r"|GET /v1/experiments(/\{key\}(/status|/history)?)?|GET /v1/metrics.*",
    "editor": r"\w+ /v1/(experiments|metrics).*",
}


def least_role(method, path):
    """What the documentation promises. A route that it does not name is for admins."""
    for role, routes in ROLES.items():
        if re.fullmatch(routes, f"{method.upper()} {path}"):
            return role
    return "admin"


def new_key(api, role):
    response = api.post("/v1/keys", json={"name": f"a {role} key", "role": role})
    assert response.status_code == 201
    return response.json()


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_every_route_with_every_role_and_with_none(api):
    live = Live(api)
    secrets = {role: new_key(api, role)["secret"] for role in get_args(KeyRole)}
    paths = api.get("/openapi.json").json()["paths"]
    routes = [
        (method, path) for path in paths.keys() - OPEN - KEY_IN_PATH for method in paths[path]
    ]
    assert len(routes) >= 18
    for method, path in routes:
        url = re.sub(r"\{\w+\}", "unknown", path.replace("{key}", live.key))

        def status(headers, method=method, url=url):
            # A body that no route accepts, so that nothing is changed.
            request = api.build_request(method, url, content="[7")
            del request.headers["Authorization"]
            request.headers.update(headers)
            return api.send(request).status_code

        assert paths[path][method].get("security"), (method, path)
        for stranger in ({}, bearer("pk_wrong"), {"Authorization": secrets["admin"]}):
            assert status(stranger) == 401, (method, path)
        for role, secret in secrets.items():
            least = least_role(method, path)
            allowed = role in ("admin", least) or (role == "editor" and least != "admin")
            if allowed and (method, path) == ("delete", "/v1/experiments/{key}"):
                continue
            answer = status(bearer(secret))
            assert (answer == 403) != allowed, (method, path, role)
            assert answer not in (401, 500), (method, path, role)


@pytest.mark.parametrize("path", [*sorted(OPEN), "/docs", "/openapi.json"])
def test_probes_and_docs_need_no_key(api, path):
    assert api.get(path, headers={"Authorization": ""}).status_code == 200


def test_a_stranger_cannot_tell_which_experiments_exist(api):
    for path in (Live(api).path, "/v1/experiments/missing"):
        response = api.get(path, headers={"Authorization": b"Bearer \xff"})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_a_secret_is_shown_once_and_revoked_on_every_replica(database, database_url):
    with serving(database_url) as one, serving(database_url) as other:
        key = new_key(one, "read")
        secret = key.pop("secret")
        assert other.get("/v1/keys").json() == {"items": [key]}
        with database.read() as connection:
            assert secret not in str(connection.execute(select(api_keys)).all())

        assert other.get("/v1/experiments", headers=bearer(secret)).status_code == 200
        assert one.delete(f"/v1/keys/{key['id']}").status_code == 204
        assert other.get("/v1/experiments", headers=bearer(secret)).status_code == 401
        assert other.get("/v1/keys").json()["items"][0]["revoked_at"]
        for unknown in ("0123", "%00"):
            assert one.delete(f"/v1/keys/{unknown}").status_code == 404


def test_the_first_admin_key_is_made_once_and_saved_for_its_owner(database, tmp_path):
    file = tmp_path / "peekproof.key"
    assert make_first_key(database, Settings(key_file=file, admin_key="given")) is None
    assert not file.exists()

    settings = Settings(key_file=file, admin_key=None)
    secret = make_first_key(database, settings)
    assert make_first_key(database, settings) is None
    assert (settings.saved_key(), stat.S_IMODE(file.stat().st_mode)) == (secret, 0o600)
    assert asyncio.run(Access(database, None, None).role_of(secret)) == "admin"


@pytest.mark.parametrize(("admin_key", "digest"), [(None, ""), ("given", "é")])
def test_a_malformed_digest_is_no_key(database, admin_key, digest):
    with pytest.raises(UnauthorizedError):
        asyncio.run(Access(database, None, admin_key).role_of_digest(digest))


def test_a_short_admin_key_is_refused_before_anything_is_made(tmp_path):
    refusal = Server("sqlite:///new.db", tmp_path, admin_key="a").run("serve", timeout=60)
    assert refusal.returncode == 1
    assert "openssl rand" in refusal.stderr
    assert not list(tmp_path.iterdir())


def test_wrong_keys_are_counted_and_logged_but_not_shown(api, caplog):
    before = REGISTRY.get_sample_value("peekproof_wrong_keys_total")
    api.get("/v1/keys", headers={"Authorization": "Bearer first-guess"})
    api.post("/sign-in", data={"key": "second-guess"})
    assert REGISTRY.get_sample_value("peekproof_wrong_keys_total") == before + 2
    assert "unknown or revoked" in caplog.text
    assert "guess" not in caplog.text
