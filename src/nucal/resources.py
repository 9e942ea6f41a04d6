"""How much memory and how many threads the work may use, so that what cannot fit is never started."""

import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from nucal.messages import InputError

_ALWAYS_FREE = 2**26

T = TypeVar("T")
R = TypeVar("R")
Map = Callable[..., Iterator[Any]]

_FEW_LABELS = 1000
_MOST_TASKS = 4  # Each holds matrices of its own; further threads go to BLAS.


def free_bytes() -> int:
    """Return the memory that is available, within a container's limit if there is one."""
    import psutil

    free = int(psutil.virtual_memory().available)
    try:
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return free


def fits(needed: float) -> bool:
    return needed < _ALWAYS_FREE or needed < 0.8 * free_bytes()


def require_memory(needed: float, work: str, rows: int, cure: str) -> None:
    """Refuse `work` on so many rows, if it needs more bytes than are free."""
    if not fits(needed):
        raise InputError(
            f"{work} would need about {needed / 1e9:,.1f} GB of memory for {rows:,} rows, and "
            f"{free_bytes() / 1e9:,.1f} GB are free. {cure}."
        )


def check_jobs(n_jobs: Any) -> int | None:
    is_count = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool) and n_jobs != 0
    if not (is_count or n_jobs is None):
        raise InputError(f"The number of jobs (n_jobs) is {n_jobs!r}. Use 1 or more, or -1 for every core.")
    return int(n_jobs) if is_count else None


def thread_limit(n_jobs: Any) -> Any:
    """Limit BLAS and `in_threads` to `n_jobs` threads. -1 is every core, -2 all but one, None as it is."""
    if (jobs := check_jobs(n_jobs)) is None:
        return nullcontext()
    return ThreadpoolController().limit(limits=jobs if jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + jobs))


@cache
def _blas() -> ThreadpoolController:
    """Find NumPy's BLAS and SciPy's. The search takes milliseconds, which is too long for each pick."""
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


def small_fits(count: int, labels: int) -> Any:
    """Limit BLAS to one thread for several small fits, in which NumPy's threads and SciPy's only fight."""
    return _blas().limit(limits=1) if count > 1 and labels <= _FEW_LABELS else nullcontext()


@contextmanager
def sharing_threads(pays: bool = True, most: int = _MOST_TASKS) -> Iterator[Map]:
    """Yield a `map` that, if it `pays`, runs up to `most` tasks at once on BLAS's threads."""
    if pays:
        blas = _blas()
        threads = max((library["num_threads"] for library in blas.info()), default=1)
        if (workers := min(threads, most, _MOST_TASKS)) > 1:
            with blas.limit(limits=threads // workers), ThreadPoolExecutor(workers) as executor:
                yield executor.map
            return
    yield map


def in_threads(work: Callable[[T], R], tasks: Sequence[T], pays: bool = True) -> Iterator[R]:
    """Yield work(task) in order, sharing out the threads if that `pays`."""
    with sharing_threads(pays, len(tasks)) as each:
        yield from each(work, tasks)
