import re
from types import SimpleNamespace

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from peekproof.access import sessions, statements
from peekproof.store import tables
from peekproof.timing import DAY, wall_clock
from peekproof.web import site
from peekproof.web.visitors import local_path
from tests.live import Live, serving
from tests.server import ADMIN_KEY


def new_key(api, role):
    return SimpleNamespace(**api.post("/v1/keys", json={"name": "viewer", "role": role}).json())


def sign_in(client, key=ADMIN_KEY, **options):
    return client.post("/sign-in", data={"key": key}, **options)


def new_link(api):
    return sessions.make_link(api.app.state.service.database, ADMIN_KEY, "")


def paths(method):
    """Of every page or form but those for signing in and out."""
    routes = (route for part in site.PAGES for route in part.router.routes)
    found = (re.sub("{.*?}", "x", route.path) for route in routes if method in route.methods)
    return [path for path in found if not path.startswith("/sign-")]


@pytest.mark.parametrize("path", paths("GET"))
def test_every_page_needs_a_key(visitor, path):
    assert visitor.get(path).headers["location"].startswith("/sign-in?next=")
    assert visitor.get(path, headers={"Accept": "*/*"}).status_code == 401


@pytest.mark.parametrize("path", paths("POST"))
def test_every_form_needs_a_key_and_this_site(api, visitor, path):
    assert visitor.post(path, headers={"Accept": "*/*"}).status_code == 401
    assert api.post(path, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_the_cookie_is_guarded_and_nothing_holds_a_secret(api, visitor):
    cookie = sign_in(visitor).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert "Secure" not in cookie
    assert ADMIN_KEY not in cookie
    assert visitor.get("/").status_code == 200
    assert visitor.get("/v1/experiments").status_code == 401
    with api.app.state.service.database.read() as connection:
        stored = str(connection.execute(select(tables.sessions)).all())
    assert visitor.cookies["peekproof"] not in stored
    assert ADMIN_KEY not in stored
    behind_tls = sign_in(visitor, headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in behind_tls.headers["set-cookie"]


def test_roles(api, visitor):
    assert sign_in(visitor, "wrong").status_code == 401
    assert sign_in(visitor, "").status_code == 401
    assert sign_in(visitor, new_key(api, "ingest").secret).status_code == 403
    assert not visitor.cookies
    sign_in(visitor, new_key(api, "read").secret)
    live = Live(api)
    page = visitor.get(f"/experiments/{live.key}").text
    assert re.findall('action="(.*?)"', page) == ["/sign-out"]
    assert re.search('id="role".*?>read<', page)
    assert "New experiment" not in visitor.get("/").text
    allowed = [path for path in paths("POST") if visitor.post(path).status_code != 403]
    assert allowed == ["/plan/preview", "/plan/review", "/compare"]

    sign_in(visitor, new_key(api, "editor").secret)
    for method in ("GET", "POST"):
        for path in paths(method):
            refused = visitor.request(method, path).status_code == 403
            assert refused == path.startswith(("/keys", "/webhooks")), path
    assert 'href="/keys"' not in visitor.get("/").text


def test_revoking_a_key_ends_its_sessions(api, visitor):
    key = new_key(api, "read")
    sign_in(visitor, key.secret)
    assert visitor.get("/").status_code == 200
    api.delete(f"/v1/keys/{key.id}").raise_for_status()
    page = visitor.get("/?search=a+b&show=running", follow_redirects=True).text
    assert "Your session has ended" in page
    assert 'name="next" value="/?search=a+b&amp;show=running"' in page
    sent = visitor.post(
        "/experiments/x/kill", headers={"Referer": "http://testserver/experiments/x"}
    )
    assert sent.headers["location"] == "/sign-in?next=%2Fexperiments%2Fx"


def test_signing_in_again_ends_the_earlier_session(api, visitor):
    for again in (lambda: sign_in(visitor), lambda: visitor.get(new_link(api))):
        sign_in(visitor)
        earlier = {"Cookie": f"peekproof={visitor.cookies['peekproof']}"}
        again()
        assert visitor.get("/").status_code == 200
        assert visitor.get("/", headers=earlier).status_code == 303


def test_with_the_database_away_there_are_still_pages(api, visitor, monkeypatch):
    def locked(*_):
        raise OperationalError("", None, Exception("database is locked"))

    sign_in(visitor)
    monkeypatch.setattr(statements, "key_of", locked)
    monkeypatch.setattr(statements, "remove_token", locked)
    reply = visitor.get("/")
    assert (reply.status_code, reply.headers["content-type"][:9]) == (503, "text/html")
    assert "The database is unavailable" in reply.text
    assert "API key" in visitor.post("/sign-out", follow_redirects=True).text
    assert not visitor.cookies


def test_a_session_holds_on_every_replica_until_it_signs_out(api, visitor):
    sign_in(visitor)
    cookie = {"Cookie": f"peekproof={visitor.cookies['peekproof']}", "Authorization": ""}
    with serving(api.app.state.service.settings.database_url) as replica:
        assert replica.get("/", headers=cookie).status_code == 200
        visitor.post("/sign-out")
        assert replica.get("/", headers=cookie).status_code == 401


def test_a_link_works_once_and_is_no_session(api, visitor):
    link = new_link(api)
    as_cookie = {"Cookie": f"peekproof={link.partition('=')[2]}"}
    assert visitor.get("/", headers=as_cookie).status_code == 303
    assert visitor.get(link).headers["location"] == "/"
    assert visitor.get("/").status_code == 200
    assert visitor.get(link).headers["location"] == "/"
    visitor.cookies.clear()
    assert "has been used" in visitor.get(link).text
    assert not visitor.cookies


def test_links_and_sessions_expire(api, visitor, monkeypatch):
    link = new_link(api)
    sign_in(visitor)
    monkeypatch.setattr(sessions, "wall_clock", lambda: wall_clock() + 15 * DAY)
    assert visitor.get("/").status_code == 303
    assert visitor.get(link).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://testserver:81"},
        {"Origin": "null"},
    ],
)
def test_forms_from_other_sites_do_nothing(api, visitor, headers):
    assert sign_in(visitor, headers=headers).status_code == 403
    sign_in(visitor)
    live = Live(api)
    stop = f"/experiments/{live.key}/stop"
    assert visitor.post(stop, headers=headers).status_code == 403
    assert live.status["state"] == "running"
    assert visitor.post(stop, headers={"Origin": "http://testserver"}).status_code == 303
    assert live.status["state"] == "stopped"


@pytest.mark.parametrize(
    "target", ["//other.example", "/\\other.example", "https://other.example", "/\t/other.example"]
)
def test_signing_in_never_leads_to_another_site(target):
    assert local_path(target) == "/"
