"""A team's links, on the real server and in a browser. All addresses are this machine's loopback ones."""

import http.client
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cli_tools import write
from page_tools import HOSTILE, Server

import nucal
from nucal.messages import InputError
from nucal.web.links import Links

pytestmark = pytest.mark.filterwarnings("ignore:Took 1 label")

TEAM = "pool.csv -o labels.csv --classes cat,dog --holdout-share 0 --overlap 1 --labellers"


@pytest.fixture(autouse=True)
def _pool():
    write("pool.csv", [{"x": row + 0.5} for row in range(40)])


def free_port():
    with socket.create_server(("127.0.0.2", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def proxy(prefix, port):
    """Pass requests on to 127.0.0.2 as JupyterHub does: without the prefix, and with the browser's Host."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            inner = http.client.HTTPConnection("127.0.0.2", port)
            inner.request(self.command, self.path.removeprefix(prefix), body, dict(self.headers))
            answer = inner.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            inner.close()

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.3", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.3:{server.server_port}{prefix}"
        server.shutdown()


def test_links_outlast_a_restart_unless_they_are_withdrawn():
    def started(*names):
        links = Links(Path("memo"), names)
        links.keep(1)
        return links

    first = started("ann", "Zoë b", "cy")
    old = dict(first.tokens)
    first.withdraw("ann")
    assert (first.holder(old["ann"]), first.holder(""), first.holder(old[""])) == (None, None, "")
    assert started().holder(old["cy"]) is None
    assert started("ann", "Zoë b", "cy").tokens == first.tokens != old
    with pytest.warns(UserWarning, match="the links of 'cy' do not work"):
        misspelt = started("ann", "Zoë b", "cu")
    assert misspelt.holder(old["cy"]) is None
    misspelt.withdraw("ann")
    with pytest.warns(UserWarning, match="the links of 'cu' do not work"):
        mended = started("ann", "Zoë b", "cy")
    assert (mended.holder(old["cy"]), mended.holder(first.tokens["ann"])) == ("cy", None)
    with pytest.raises(InputError, match="no labeller"):
        first.withdraw("")


def test_only_the_named_hosts_and_origins_are_let_in():
    own, wide = Links(Path("memo")), Links(Path("memo"), host="0.0.0.0")  # Neither listens.
    proxied = Links(Path("memo"), public="https://Hub.example:443/user/a%20b/")
    hosts = ["localhost:1", "[::1]:2", "127.0.0.2:3", "hub.example", "127.0.0.1.example", "localhost/x", ""]
    assert [host for host in hosts if own.is_host(host)] == hosts[:2]
    assert [host for host in hosts if wide.is_host(host)] == hosts[:3]
    assert [host for host in hosts if proxied.is_host(host)] == [*hosts[:2], "hub.example"]
    origins = ["http://localhost:1", "https://hub.example", "http://localhost:2", "null", ""]
    assert [origin for origin in origins if own.is_origin(origin, "localhost:1")] == origins[:1]
    assert [origin for origin in origins if proxied.is_origin(origin, "localhost:1")] == origins[:2]
    assert proxied.within("/user/a b/token/") == proxied.within("/token/") == "/token/"
    for wrong in ({"public": "hub.example/x"}, {"public": "https://hub.example/?a"}, {"host": ""}):
        with pytest.raises(InputError, match=r"Give (one|an address)"):
            Links(Path("memo"), **wrong)


@pytest.mark.slow
def test_a_team_labels_through_a_proxy_and_the_owner_settles_by_keyboard(open_tab):
    port = free_port()
    with proxy("/user/me/proxy", port) as public, open("said.txt", "w") as said:
        arguments = f"{TEAM} 'ann,{HOSTILE}' --host 127.0.0.2 --public-url {public}/"
        with Server(arguments, port, stderr=said) as server:
            assert server.address.startswith(f"{public}/")
            assert "plain HTTP, which is unencrypted" in Path("said.txt").read_text()
            inner = server.address.replace(public, f"http://127.0.0.2:{port}")
            for headers in ({"Host": "other.example"}, {"Origin": "http://127.0.0.3:1"}):
                assert server.fetch(f"{inner}api/undo", b"{}", **headers)[0] == 403
            assert server.fetch(server.address.rstrip("/"))[0] == server.fetch(inner)[0] == 200

            ann = open_tab(server.of("ann"))
            row = ann.row()
            ann.give("cat")
            ann.saved()
            assert ann.page.locator("nav a").all_inner_texts() == ["Label", "Review"]
            other = server.of(HOSTILE)
            assert other.answer_next({row: "dog"}) == row

            owner = open_tab(server)
            assert owner.row() == row
            owner.shows(f"{HOSTILE} dog", "#card")
            owner.give("dog")
            owner.shows("No dispute to settle")
            owner.saved()
            answers = nucal.Campaign("pool.csv", "labels.csv").labels.answers
            assert answers == {row: {"": "dog", "ann": "cat", HOSTILE: "dog"}}
            ann.press("]")
            assert ann.page.locator("#view-labels .chip").first.inner_text() == "cat"

            owner.press("[")
            owner.click("Withdraw the link of ann")
            owner.click("Withdraw the link of ann")
            ann.shows("This link does not work now")
            owner.page.goto("about:blank")
            ann.page.goto("about:blank")
            old = dict(server.links)
            server.kill()
            server.start()
            assert [server.fetch(link)[0] for link in old.values()] == [403, 200]
            assert server.of("ann").get("state")["labelled"] == 1
