import os
import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from tests.server import ADMIN_KEY

expect.set_options(timeout=20_000)


@pytest.fixture
def visitor(api):
    """A client of the same service with no key, which keeps cookies as a browser would."""
    client = TestClient(api.app, headers={"Accept": "text/html"}, follow_redirects=False)
    client.portal = api.portal
    return client


# Playwright keeps an event loop running, so it must end before other modules' tests begin.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        if os.environ.get("CI"):
            pytest.fail("Chromium must be installed in CI")
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def troubles():
    """What the browser complained of. A test removes the complaints that it expects."""
    return []


@pytest.fixture
def locale():
    return "en-US"


@pytest.fixture
def stranger(browser, server, troubles, locale):
    """A page that fails its test on any console error, dialog or outside request."""
    context = browser.new_context(base_url=server.url, locale=locale)
    page = context.new_page()
    page.on("console", lambda m: m.type in ("error", "warning") and troubles.append(m.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(f"{server.url}/") or troubles.append(r.url))
    yield page
    context.close()
    assert troubles == []


@pytest.fixture
def page(stranger):
    """The same, signed in as an admin."""
    stranger.request.post("/sign-in", form={"key": ADMIN_KEY}, max_redirects=0)
    return stranger
