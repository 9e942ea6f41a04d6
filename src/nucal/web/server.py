"""Serving the page until the process is stopped, and only to those who have a link."""

import json
import logging
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path
from socket import AF_INET, AF_INET6
from typing import Any

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from nucal.labels.values import OWNER
from nucal.messages import InputError, announce, log
from nucal.web.links import LOOPBACK, Links
from nucal.web.routes import FOR_LABELLERS, Routes
from nucal.web.session import Session
from nucal.web.store import Store

_SWITCH_SECONDS = 0.001  # A request waits this long for the interpreter, each time that the worker has it.
_FILING_SECONDS = 0.1
_EXPOSED = "Others on that network could read the rows and the links. Prefer an HTTPS proxy or an SSH tunnel."
_PLAIN_HTTP: dict[str, Any] = {"lifespan": "off", "ws": "none", "proxy_headers": False}
_STATIC = Path(__file__).with_name("static")
# Stated here, since on Windows the registry's types are often wrong, and a browser then runs no module.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(session: Session, links: Links, *, port: int, browser: bool, on_ready: Callable[[], None]) -> None:
    """Listen on `port`, or on another if that is taken, and call `on_ready` once the links are settled."""
    routes = Routes(session, links)
    routes.worker.bridge()
    config = uvicorn.Config(Site(routes), log_level="error", timeout_graceful_shutdown=2, **_PLAIN_HTTP)
    # A proxy would go on passing the links to whatever has the port.
    ports = [port or links.port] if links.public else [port or links.port, links.port, 0]
    with _listening(links.host, ports) as listener:
        links.keep(listener.getsockname()[1])
        if links.host not in LOOPBACK:
            announce([f"The page is open at {links.host} over plain HTTP, which is unencrypted. {_EXPOSED}"])
        on_ready()
        # Every round would repeat what has been said of the pool and the labels.
        log.setLevel(logging.WARNING)
        sys.setswitchinterval(_SWITCH_SECONDS)
        routes.worker.start()
        threading.Thread(target=_keep_file, args=[session.store], daemon=True).start()
        if browser:  # A text browser would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[links.of(OWNER)], daemon=True).start()
        try:
            uvicorn.Server(config).run([listener])
        finally:
            routes.worker.stop()


def _keep_file(store: Store) -> None:
    """Write the picks file behind the requests, and less often if that is slow."""
    while True:
        start = time.monotonic()
        store.write_file()
        time.sleep(max(_FILING_SECONDS, 2 * (time.monotonic() - start)))


def _listening(host: str, ports: list[int]) -> socket.socket:
    """Listen on the first of the ports that is free."""
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=AF_INET6 if ":" in host else AF_INET)
        except (OSError, OverflowError, TypeError) as error:
            cause = f"Cannot listen on {host}: {error}."
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer may wait 40 ms.
            return listener
    raise InputError(f"{cause} Give --host one of this machine's, and --port a free one.")


class Site:
    """Answers only requests from the page itself, whose paths begin with a token that says whose they are.

    A cookie would not do: the browser would send it to every other server on this machine.
    """

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._files = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _TYPES}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        routes, links, host = self._routes, self._routes.links, request.headers.get("host", "")
        token, slash, path = links.within(request.scope["path"]).removeprefix("/").partition("/")
        if not links.is_host(host):
            return PlainTextResponse("This server has another name. See --host and --public-url.", 403)
        if not links.is_origin(request.headers.get("origin", f"http://{host}"), host):
            return PlainTextResponse("This server answers only its own page.", 403)
        if (who := links.holder(token)) is None:
            return PlainTextResponse("Open the whole link that you were given, or ask for a new one.", 403)
        if not slash:
            return RedirectResponse(f"{token}/")
        if (name := path or "index.html") in self._files:
            return Response(self._files[name], media_type=_TYPES[Path(name).suffix])
        route, is_change = path.removeprefix("api/"), request.method == "POST"
        if route not in (routes.changes if is_change else routes.questions):
            return PlainTextResponse("There is no such page.", 404)
        if who != OWNER and route not in FOR_LABELLERS:
            return _json({"error": "Only the owner's link can do that."}, 403)
        try:
            given = dict(await request.json()) if is_change else request.query_params
        except (ValueError, TypeError):
            return _json({"error": "The request is no JSON object. Reload the page."}, 400)
        try:
            reply = await run_in_threadpool(routes.reply, route, who, given)
        except InputError as error:
            return _json({"error": str(error)}, 400)
        return reply if isinstance(reply, Response) else _json(reply)


def _json(content: Any, status: int = 200) -> Response:
    """Escape all but ASCII, as a cell may hold a lone surrogate, and turn NaN into null."""
    text = json.dumps(content)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    return Response(text, status, media_type="application/json")
