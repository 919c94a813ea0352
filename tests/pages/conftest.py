import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pages.traffic import Sender

_ALL_DRAWN = """() => [...document.querySelectorAll(".chart")]
    .every(chart => !chart.checkVisibility() || chart.querySelector(".main-svg"))"""


@pytest.fixture
def sender(clock, ingest, service):
    return Sender(clock, ingest, service)


@pytest.fixture
def shop(sender):
    """Version 1 ran for three hours, and is pinned."""
    sender.send("shop", "1", hours=3)
    sender.pin("shop")
    return sender


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright's event loop would be in the way of other tests' own.
    path = shutil.which("chromium")
    if path is None and os.environ.get("CI") != "true":
        pytest.skip("chromium is not on PATH")
    assert path, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, server):
    """Opens a page. The test fails if one logs an error, or asks anything of another origin."""
    contexts, faults = [], []

    def confine(route):
        if route.request.url.startswith(f"{server.url}/"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    def visit(address, *, status=200, width=1280, charts=False, **options):
        def heard(message):
            # Chromium logs a page's own status, if that is an error.
            if message.type in ("error", "warning") and f"status of {status}" not in message.text:
                faults.append(message.text)

        options.setdefault("java_script_enabled", charts)
        contexts.append(browser.new_context(viewport={"width": width, "height": 9000}, **options))
        contexts[-1].route("**/*", confine)
        page = contexts[-1].new_page()
        page.on("console", heard)
        page.on("pageerror", faults.append)
        response = page.goto(server.url + address.removeprefix(server.url))
        assert response.status == status
        if charts:
            page.wait_for_function(_ALL_DRAWN)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
