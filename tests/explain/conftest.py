import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.kit import required

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = required(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(params=[1100, 375], ids=["desktop", "phone"])
def tab(browser, request, tmp_path):
    """A tab that may fetch only the test's own files, and in which no script may fail or be refused."""
    opened = browser.new_page(offline=True, viewport={"width": request.param, "height": 800})
    fetched = []
    errors = []
    opened.on("request", lambda request: fetched.append(request.url))
    opened.on("pageerror", errors.append)
    opened.on("console", errors.append)
    yield opened
    assert opened.evaluate("document.documentElement.scrollWidth <= innerWidth")
    opened.close()
    assert ([url for url in fetched if not url.startswith(tmp_path.as_uri())], errors) == ([], [])
