"""Progress bars with time left: off unless asked for, and only ever on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 0.5

_wanted: ContextVar[bool] = ContextVar("progress", default=False)


@contextmanager
def _set(wanted: bool) -> Iterator[None]:
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    """Let `track` draw inside this block. False leaves the caller's choice as it is."""
    with _set(wanted or _wanted.get()):
        yield


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a bar on standard error once the loop proves slow. Inner loops draw none."""
    if not (_wanted.get() and sys.stderr.isatty()):
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    if total is None and isinstance(items, Sized):
        total = len(items)
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    started = time.monotonic()
    with _set(False), ExitStack() as drawn:
        for item in items:
            if not bar.live.is_started and time.monotonic() - started > QUIET_SECONDS:
                drawn.enter_context(bar)
            yield item
            bar.advance(task)
