import os

import pytest
from page_tools import CHROMIUM, Tab, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    """Open a server's page. The test fails if a script does, or if the page breaks its own policy."""
    context, tabs = browser.new_context(), []

    def open_tab(server):
        tabs.append(Tab(context, server.address))
        return tabs[-1]

    yield open_tab
    context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
