import os
import shutil
from functools import cache

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from tests.server import ADMIN_KEY

expect.set_options(timeout=20_000)

# Chromium would emulate a graphics card, and render its own toolbar as web pages.
_OWN_PAGES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton"
_NEW_PROCESSES = "RenderDocument,SpareRendererForSitePerProcess"
# The flag replaces Playwright's, which turns these off.
_ONLINE = "OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,HttpsUpgrades,AimEnabled"
_FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={_OWN_PAGES},{_NEW_PROCESSES},{_ONLINE},PaintHolding",
]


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
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


@pytest.fixture(scope="module")
def tabs(browser):
    """One for each address and language: a new one costs more than most tests do."""
    return cache(lambda url, locale: browser.new_page(base_url=url, locale=locale))


@pytest.fixture
def troubles():
    """What the browser complained of. A test removes the complaints that it expects."""
    return []


@pytest.fixture
def locale():
    return "en-US"


@pytest.fixture
def stranger(tabs, server, troubles, locale):
    """A page that fails its test on any console error, dialog or outside request."""
    page = tabs(server.url, locale)
    listeners = {
        "console": lambda m: m.type in ("error", "warning") and troubles.append(m.text),
        "pageerror": lambda error: troubles.append(str(error)),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
        "request": lambda r: r.url.startswith(f"{server.url}/") or troubles.append(r.url),
    }
    size = page.viewport_size
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    page.goto("about:blank")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    page.context.clear_cookies()
    page.context.set_offline(False)
    page.set_viewport_size(size)
    page.emulate_media(color_scheme="light")
    assert troubles == []


@pytest.fixture
def page(stranger):
    """The same, signed in as an admin."""
    stranger.request.post("/sign-in", form={"key": ADMIN_KEY}, max_redirects=0)
    return stranger
