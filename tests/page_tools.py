"""Running `nucal label`, and using its page in a browser or its routes directly."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from cli_tools import read

_PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
PATIENCE = 60  # Seconds. Only a failing test waits so long.
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"

in_each_browser = [
    pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True, scope="module"),
    pytest.mark.slow,
]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """The real command, in a process of its own."""

    def __init__(self, arguments, port=0, **options):
        self.arguments, self.port, self._options = arguments, port, options
        self.start()

    def start(self):
        """Start, or start again on the same port."""
        command = [sys.executable, "-m", "nucal", "label", *shlex.split(self.arguments), "--no-browser"]
        self.process = subprocess.Popen(
            [*command, "--port", str(self.port)], stdout=subprocess.PIPE, text=True, **self._options
        )
        self.address, _, is_team = self.process.stdout.readline().strip().partition("  ")
        assert self.address.startswith("http"), "The command ended without an address."
        self.port = self.port or urlsplit(self.address).port
        names = command[command.index("--labellers") + 1].split(",") if is_team else []
        self.links = {name: self.process.stdout.readline().split()[0] for name in names}

    def of(self, who):
        """Return the server as a labeller's link reaches it."""
        server = copy.copy(self)
        server.address = self.links[who]
        return server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def fetch(self, address, body=None, **headers):
        """Return the status, headers and content of an answer."""
        try:
            answer = _direct.open(urllib.request.Request(address, body, headers), timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.headers, answer.read()

    def get(self, route, **given):
        return json.loads(self.fetch(f"{self.address}api/{route}?{urlencode(given)}")[2])

    def post(self, route, **given):
        """Make a change, and wait until the labels file shows it."""
        state = self.send(route, **given)
        self.until(lambda state: state["isWritten"])
        return state

    def send(self, route, **given):
        return json.loads(self.fetch(f"{self.address}api/{route}", json.dumps(given).encode())[2])

    def until(self, is_ready):
        """Return the state, once it is as wanted."""
        deadline = time.monotonic() + PATIENCE
        while not is_ready(state := self.get("state")):
            assert not state["trouble"], state["trouble"]
            assert time.monotonic() < deadline, state
            time.sleep(0.03)
        return state

    def panel(self, part, **given):
        """Return a panel of Progress, once it is worked out."""
        while not (reply := self.get("progress", parts=part, **given)[part])["isFresh"]:
            time.sleep(0.03)
        return reply["result"]

    def next_row(self):
        return self.until(lambda state: state["upcoming"])["upcoming"][0]["row"]

    def answer_next(self, truth):
        row = self.next_row()
        state = self.send("answer", row=row, answer=truth[row], inTurn=True)
        assert "error" not in state, state
        return row


def program_of(browser):
    return next(filter(None, map(shutil.which, _PROGRAMS[browser])), None)


@contextmanager
def launched(browser="chromium"):
    """Yield the system's own browser. Playwright drives a stock Firefox through WebDriver BiDi."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = program_of(browser)
        if browser == "firefox":
            quiet = {"network.proxy.type": 0, "ui.prefersReducedMotion": 1, "fission.autostart": False}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=quiet
            )
        else:
            quiet = ["--disable-gpu", "--force-prefers-reduced-motion", "--no-proxy-server"]
            is_root = hasattr(os, "geteuid") and os.geteuid() == 0
            yield playwright.chromium.launch(
                executable_path=program, args=quiet, chromium_sandbox=not is_root
            )


class Tab:
    """The page, as a user at the keyboard has it. `faults` collects its script errors.

    The page judges input by when it came. So that the machine's speed cannot matter, its clock stands still
    until the test lets time pass, unless `real_time` is set.
    """

    def __init__(self, context, address, real_time=False):
        self.page, self.faults, self._real_time = context.new_page(), [], real_time
        self.page.set_default_timeout(1000 * PATIENCE)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on(
            "console", lambda said: "Content Security" in said.text and self.faults.append(said.text)
        )
        if not real_time:
            self.page.add_init_script(_CLOCK)
        self.page.goto(address)

    def wait(self, milliseconds):
        if self._real_time:
            time.sleep(milliseconds / 1000)
        else:
            self.page.evaluate("(milliseconds) => { window.clock += milliseconds; }", milliseconds)

    def row(self, look=800):
        """Return the row on show, once there is one, and look at it for so many milliseconds."""
        row = self.page.locator("#card[data-row][aria-busy=false]").get_attribute("data-row")
        self.wait(look)
        return int(row)

    def click(self, name, role="button"):
        """Click, long enough after the last click to be no double one."""
        self.wait(800)
        self.page.get_by_role(role, name=name).locator("visible=true").first.click()

    def hold(self, route):
        """Keep the page's requests to a route from the server. Return a function that lets them pass."""
        self.page.evaluate(_HOLD, route)
        return lambda: self.page.evaluate("release()")

    def amend(self, change):
        """Pass each state that the page gets through a JavaScript function, from a fresh load."""
        self.page.add_init_script(_AMEND.replace("CHANGE", change))
        self.page.reload(wait_until="domcontentloaded")

    def restart(self, server, arguments=None):
        """Kill the server and start it again. The page finds it by itself."""
        server.kill()
        self.shows("The server has stopped")
        server.arguments = arguments or server.arguments
        with self.page.expect_event("load"):
            server.start()
        self.row()

    def keys(self):
        """Return the key that is drawn beside each class."""
        return self.page.evaluate(_KEYS)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def enter(self, text):
        self.page.keyboard.type(text)
        self.press("Enter")

    def give(self, name):
        """Give a class by its key if it has one, or else by its whole name."""
        if name in (keys := self.keys()):
            return self.press(keys[name])
        self.press("Space")
        self.page.keyboard.type(name)
        return self.press("Shift+Enter")

    def shows(self, text, within="body"):
        self.page.locator(within).get_by_text(text).locator("visible=true").first.wait_for()

    def saved(self):
        """Wait until the page says so, and the picks file has caught up."""
        self.page.locator("#saved.good").wait_for()
        while self.page.evaluate(_IS_WRITTEN) is False:
            time.sleep(0.03)


def saved(path="labels.csv", column="nucal_label"):
    return {int(line["nucal_row"]): line[column] for line in read(path) if line[column]}


def give_many(tab, truth, count):
    rows = []
    for _ in range(count):
        rows.append(tab.row())
        tab.give(truth[rows[-1]])
    tab.saved()
    return rows


_CLOCK = """window.clock = 0;
    performance.now = () => window.clock;
    Object.defineProperty(Event.prototype, "timeStamp", { get: () => window.clock });"""
_HOLD = """(route) => {
    const [send, released] = [fetch, new Promise((resolve) => { window.release = resolve; })];
    window.fetch = async (...given) => {
        if (given[0].startsWith(`api/${route}`)) await released;
        return send(...given);
    };
}"""
_AMEND = """const parse = Response.prototype.json;
    Response.prototype.json = async function () {
        const state = await parse.call(this);
        if (state?.upcoming) (CHANGE)(state);
        return state;
    };"""
_IS_WRITTEN = "async () => (await (await fetch('api/state')).json()).isWritten"
_KEYS = """Object.fromEntries([...document.querySelectorAll(".option[aria-keyshortcuts]")].map(
    (option) => [option.querySelector("bdi").textContent, option.ariaKeyShortcuts]))"""
