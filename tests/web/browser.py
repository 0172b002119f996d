"""Chromium, for the tests of the page and of the report."""

import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program


@pytest.fixture
def page():
    """A tab. A script error, or anything that the page's policy blocks, fails the test."""
    chromium, errors = program("chromium"), []
    expect.set_options(timeout=60_000)
    # Playwright's event loop would be in the way of other tests, so it does not outlive one.
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=chromium)) as browser,
    ):
        tab = browser.new_page(viewport={"width": 1440, "height": 1000}, timezone_id="Asia/Tokyo")
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        yield tab
    assert errors == []
