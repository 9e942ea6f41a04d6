"""Serving the page on this machine until the process is stopped."""

import logging
import secrets
import socket
import sys
import threading
import warnings
import webbrowser
from collections.abc import Callable

import uvicorn

from nucal.web.cards import Cards
from nucal.web.guard import guarded
from nucal.web.routes import application
from nucal.web.session import Session
from nucal.web.worker import Worker

HOST = "127.0.0.1"
_SWITCH_SECONDS = 0.001  # A request waits this long for the interpreter, each time that the worker has it.
_HEAD_START_SECONDS = 1.0


def serve(session: Session, *, port: int, browser: bool, on_ready: Callable[[str], None]) -> None:
    """Listen on `port`, or on any free one if that is taken, and pass the page's address to `on_ready`."""
    cards = Cards(session.setup)
    worker = Worker(session, cards)
    worker.pick_first_rows()
    token = secrets.token_urlsafe(18)
    app = guarded(application(session, worker, cards, token), token)
    config = uvicorn.Config(
        app, log_level="error", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=2
    )
    with _listening(port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        on_ready(address)
        # Every round would repeat what has been said of the pool and the labels.
        logging.getLogger("nucal").setLevel(logging.WARNING)
        warnings.simplefilter("ignore")
        sys.setswitchinterval(_SWITCH_SECONDS)
        # The worker begins with slow imports, which would hold up the page's files.
        starting = threading.Timer(_HEAD_START_SECONDS if session.lineup.waiting else 0, worker.start)
        starting.daemon = True
        starting.start()
        if browser:  # A text browser would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        try:
            uvicorn.Server(config).run([listener])
        finally:
            worker.stop()


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        listener = socket.create_server((HOST, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer may wait 40 ms.
    return listener
