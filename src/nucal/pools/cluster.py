"""The connection to a Dask scheduler."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from nucal.errors import InputError, optional_module

CONNECT_SECONDS = 10

_connected: ContextVar[bool] = ContextVar("connected", default=False)


@contextmanager
def connected(address: str | None, *, with_joblib: bool = False) -> Iterator[None]:
    """Inside this block, run the blocks of files on the scheduler at `address`. None does nothing.

    Workers must have nucal installed, and see the files at the same paths. With `with_joblib`,
    the tasks of `joblib.Parallel` go to them too.
    """
    if address is None:
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_connect(address))
        stack.callback(_connected.reset, _connected.set(True))
        if with_joblib:
            import joblib

            stack.enter_context(joblib.parallel_config(backend="dask", n_jobs=-1))
        yield


def _connect(address: str) -> Any:
    distributed = optional_module("distributed", needed_for="--scheduler", extra="dask")
    cure = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    if not address.strip():
        raise InputError(f"The scheduler's address is empty. {cure}")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}. {cure}") from error
    try:
        client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise InputError(
            f"The scheduler at {address!r} has no workers. Start some with `dask worker ADDRESS`."
        ) from error
    return client


def is_connected() -> bool:
    """Tell whether the caller is inside `connected`."""
    return _connected.get()


def current_client() -> Any:
    """Return the Dask client in use, ours or the caller's own, or None."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
