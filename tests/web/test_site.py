import html
import os
import re
import subprocess

import httpx
import pytest
from fastapi.testclient import TestClient

from peekproof.api.app import create_api
from peekproof.settings import Settings
from peekproof.web.site import create_site
from tests.live import Live
from tests.server import ADMIN_KEY, Server

TEAM = "https://metrics.example"


def test_pages_add_nothing_to_the_api(tmp_path):
    settings = Settings(database_url=f"sqlite:///{tmp_path / 'unused.db'}")
    api, site = create_api(settings), create_site(settings)
    assert site.openapi() == api.openapi()
    assert [m.cls for m in site.user_middleware] == [m.cls for m in api.user_middleware]


def test_pages_and_refusals_carry_a_strict_policy(api):
    for path in ("/", "/sign-in", "/experiments/unknown", "/?page=0"):
        policy = api.get(path, follow_redirects=False).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("path", "meant"),
    [("/experiments/", "/"), ("/plan/?key=a", "/plan?key=a"), ("/login", "/sign-in")],
)
def test_a_near_address_leads_to_the_page(visitor, path, meant):
    assert visitor.get(path).headers["location"] == meant


def test_a_wrong_address_is_a_page_to_a_browser_and_json_to_the_rest(api, visitor):
    for path in ("/nowhere", "/sign-out"):
        reply = visitor.get(path)
        assert "There is no such page" in reply.text
        assert "content-security-policy" in reply.headers
    for reply in (visitor.get("/v1/nowhere"), api.get("/nowhere"), api.get("/plan/")):
        assert reply.json()["status"] == 404


@pytest.mark.parametrize("admin_key", ["", ADMIN_KEY])
def test_the_printed_link_and_the_shown_commands_work_as_they_are_pasted(
    tmp_path, admin_key, monkeypatch
):
    shell = {"PATH": os.defpath, "PEEKPROOF_ADMIN_KEY": admin_key}
    monkeypatch.setenv("PATH", os.defpath)

    def run(page, pattern, more=""):
        command = html.unescape(re.search(f"<code>({pattern})</code>", page, re.S)[1])
        subprocess.run(command + more, shell=True, env=os.environ | shell, check=True, cwd="/")

    with Server(f"sqlite:///{tmp_path / 'test.db'}", tmp_path, admin_key=admin_key) as server:
        if not admin_key:
            link = re.search(r"http://\S+link=\S+", server.log.read_text())[0]
            assert "Run your first experiment" in httpx.get(link, follow_redirects=True).text
        key = admin_key or (tmp_path / "peekproof.key").read_text().strip()
        server.client.headers["Authorization"] = f"Bearer {key}"
        run(server.client.get("/").text, "[^<]* demo", " --help")
        live = Live(server.client)
        run(server.client.get(f"/experiments/{live.key}").text, "curl .*?")
        assert live.status["units"]["green"] == 1


def test_assets_are_compressed_and_cached(api):
    paths = re.findall(r'"(/static/[^"]+)"', api.get("/").text)
    assert paths
    for path in paths:
        headers = api.get(path).raise_for_status().headers
        assert headers["content-encoding"] == "gzip"
        assert "immutable" in headers["cache-control"]
    assert api.get("/static/old/main.js").headers["cache-control"] == "no-store"
    assert api.get("/static/old/site.py").status_code == 404


def test_only_named_origins_may_poll(api):
    status, url = f"{Live(api).path}/status", api.app.state.service.settings.database_url
    asking = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization,if-none-match",
    }
    allowed = "access-control-allow-origin"
    assert allowed not in api.get(status, headers={"Origin": TEAM}).headers

    origins = f"https://a.example, {TEAM}"
    site = create_site(Settings(database_url=url, admin_key=ADMIN_KEY, cors_origins=origins))
    with TestClient(site, headers={"Origin": TEAM}) as client:
        assert client.options(status, headers=asking).raise_for_status().headers[allowed] == TEAM
        reply = client.get(status, headers={"Authorization": f"Bearer {ADMIN_KEY}"})
        assert reply.headers[allowed] == TEAM
        assert reply.headers["access-control-expose-headers"] == "ETag, x-sse-support"
        assert "access-control-allow-credentials" not in reply.headers
        assert client.get(status).status_code == 401
        other = client.options(status, headers=asking | {"Origin": "https://other.example"})
        assert allowed not in other.headers
