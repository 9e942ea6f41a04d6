import os

import pytest
from page_tools import CHROMIUM, Tab, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def desktop(browser):
    return browser.new_context(viewport={"width": 900, "height": 600}, reduced_motion="reduce")


@pytest.fixture
def open_tab(browser, desktop):
    """Open a server's page. The test fails if a script does, or if the page breaks its own policy."""
    tabs = []

    def open_tab(server, **device):
        tabs.append(Tab(browser.new_context(**device) if device else desktop, server.address))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
