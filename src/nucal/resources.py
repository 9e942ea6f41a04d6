"""How much memory and how many threads the work may use, so that what cannot fit is never started."""

import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from itertools import starmap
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
def _workers(most: int) -> Iterator[int]:
    """Share out BLAS's threads among up to `most` workers, and yield their number."""
    threads = max((library["num_threads"] for library in _blas().info()), default=1) if most > 1 else 1
    workers = max(min(threads, most, _MOST_TASKS), 1)
    with _blas().limit(limits=threads // workers) if workers > 1 else nullcontext():
        yield workers


def in_threads(work: Callable[[T], R], tasks: Sequence[T], pays: bool = True) -> Iterator[R]:
    """Yield work(task) in order, sharing out the threads if that `pays`."""
    with _workers(len(tasks) if pays else 1) as workers, ThreadPoolExecutor(workers) as executor:
        yield from executor.map(work, tasks) if workers > 1 else map(work, tasks)


@contextmanager
def sharing_threads(pays: bool) -> Iterator[Map]:
    """Yield a `map` for calls that are too short to hand over singly. Each thread takes its share at once."""
    with _workers(_MOST_TASKS if pays else 1) as workers, ThreadPoolExecutor(workers) as executor:

        def each(work: Callable[..., R], *arguments: Iterable[Any]) -> Iterator[R]:
            calls = list(zip(*arguments, strict=True))
            own, *others = (starmap(work, calls[first::workers]) for first in range(workers))
            running = executor.map(list[R], others)
            shares = [list(own), *running]
            return (shares[place % workers][place // workers] for place in range(len(calls)))

        yield each if workers > 1 else map
