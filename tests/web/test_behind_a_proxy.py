"""Two real replicas on PostgreSQL, behind a TLS proxy that has no sticky sessions."""

import html
import os
import re
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from peekproof.cli.client import Client
from peekproof.errors import UnavailableError
from tests.live import Live
from tests.server import Server
from tests.tls_proxy import TlsProxy

PROXIES = {
    "passes Host": {"Host": "{host}", "X-Forwarded-Proto": "https"},
    "rewrites Host": {"X-Forwarded-Host": "{host}", "X-Forwarded-Proto": "https"},
    "says nothing of TLS": {"Host": "{host}"},
}


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """A first start. Only one replica has the key's file, as if on a machine of its own."""
    database, folder = postgres.new_database(), tmp_path_factory.mktemp
    with (
        TlsProxy(folder("proxy")) as proxy,
        Server(database, folder("first"), admin_key="", url=proxy.url) as first,
        Server(database, folder("second"), admin_key="", url=proxy.url) as second,
    ):
        proxy.replicas = [first.port, second.port]
        key = (first.folder / "peekproof.key").read_text().strip()
        first.client.headers["Authorization"] = f"Bearer {key}"
        yield SimpleNamespace(proxy=proxy, key=key, api=first.client, log=first.log.read_text())


@pytest.fixture(params=PROXIES)
def visitor(site, request):
    site.proxy.headers = PROXIES[request.param]
    trust = ssl.create_default_context(cafile=site.proxy.certificate)
    headers = {"Accept": "text/html"}
    with httpx.Client(base_url=site.proxy.url, verify=trust, headers=headers, timeout=60) as client:
        yield client


def on_both(visitor, path="/", **options):
    return {visitor.get(path, **options).status_code for _ in range(2)}


def test_a_session_begins_and_ends_on_both_replicas(site, visitor):
    signed_in = visitor.post("/sign-in", data={"key": site.key})
    assert "Secure" in signed_in.headers["set-cookie"]
    assert on_both(visitor) == {200}
    cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert visitor.post("/sign-out", headers={"Origin": site.proxy.url}).status_code == 303
    assert on_both(visitor, headers=cookie) == {303}


def test_the_shown_command_works_on_another_machine(site, visitor):
    live = Live(site.api)
    visitor.post("/sign-in", data={"key": site.key})
    shell = {"PATH": os.defpath, "CURL_CA_BUNDLE": str(site.proxy.certificate)}

    def run(command, **keys):
        return subprocess.run(command, shell=True, env=shell | keys, capture_output=True, text=True)

    for variable in ("PEEKPROOF_KEY", "PEEKPROOF_ADMIN_KEY"):
        page = visitor.get(f"/experiments/{live.key}").text
        command = html.unescape(re.search("<code>(curl .*?)</code>", page, re.S)[1])
        assert command.startswith(f"curl {site.proxy.url}/")
        assert "peekproof.key" not in command
        assert "set PEEKPROOF_KEY" in run(command).stderr
        assert '"rejected":0' in run(command, **{variable: site.key}).stdout
    assert live.status["units"]["green"] == 1


def test_commands_reach_it_once_they_trust_its_certificate(site, monkeypatch):
    with pytest.raises(UnavailableError, match="SSL_CERT_FILE"):
        Client(site.proxy.url, site.key).request("GET", "/v1/keys")
    monkeypatch.setenv("SSL_CERT_FILE", str(site.proxy.certificate))
    assert "items" in Client(site.proxy.url, site.key).request("GET", "/v1/experiments")


def test_a_browser_signs_in_by_link_and_by_key_and_is_out_when_that_is_revoked(site, browser):
    site.proxy.headers, live = PROXIES["rewrites Host"], Live(site.api)
    link = re.search(f"{site.proxy.url}/sign-in\\S+", site.log)[0]
    with browser.new_context(base_url=site.proxy.url, ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(link)
        assert [cookie["secure"] for cookie in context.cookies()] == [True]
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("API key")).to_be_visible()
        assert [context.request.get(link).status for _ in range(2)] == [401, 401]

        key = site.api.post("/v1/keys", json={"name": "viewer", "role": "read"}).json()
        page.goto(f"/experiments/{live.key}")
        page.get_by_label("API key").fill(key["secret"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name=live.key)).to_be_visible()
        assert [context.request.get("/").status for _ in range(2)] == [200, 200]
        site.api.delete(f"/v1/keys/{key['id']}").raise_for_status()
        assert [context.request.get("/").status for _ in range(2)] == [401, 401]
