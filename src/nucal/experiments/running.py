"""Independent runs: in parallel, with progress, and resumable from a folder of finished ones."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.progress import track
from nucal.tables.writing import make_folder, write_atomically


@dataclass(frozen=True, eq=False)
class Job:
    work: Callable[[], Array]
    key: str | None  # A digest of all that `work` depends on. Without one, the result is not stored.


def run_jobs(
    jobs: Iterable[Job], count: int, description: str, *, n_jobs: int | None, cache: Path | None
) -> list[Array]:
    """Return each job's result, in order. Jobs are drawn only as workers fall free."""
    results: dict[int, Array] = {}

    def calls() -> Iterator[Any]:
        for place, job in enumerate(jobs):
            path = cache / f"{job.key}.npy" if cache and job.key else None
            if path and (stored := _load(path)) is not None:
                results[place] = stored
            else:
                yield delayed(_on_one_thread)(job.work, place, path)

    if cache:
        make_folder(cache)
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    with closing(parallel(calls())) as finished:

        def steps() -> Iterator[None]:
            reported = 0
            for place, path, result in finished:
                if path:  # Stored from here, since a cluster's workers may not see this folder.
                    _store(path, result)
                results[place] = result
                newly = len(results) - reported
                reported += newly
                yield from [None] * newly

        for _ in track(steps(), description, count):
            pass
    return [results[place] for place in range(count)]


def check_cache(cache: Any) -> Path | None:
    if cache is None:
        return None
    if not isinstance(cache, str | os.PathLike):
        raise InputError(f"`cache` is {cache!r}. Give the path of a folder, or None.")
    return Path(cache)


def _on_one_thread(
    work: Callable[[], Array], place: int, path: Path | None
) -> tuple[int, Path | None, Array]:
    with threadpool_limits(1):  # Rounding depends on the thread count, and results must not.
        return place, path, work()


def _load(path: Path) -> Array | None:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (OSError, ValueError, EOFError):
        return None  # Missing or damaged: either way it is run again.


def _store(path: Path, result: Array) -> None:
    buffer = io.BytesIO()
    np.save(buffer, result, allow_pickle=False)
    write_atomically(path, buffer.getvalue(), force=True)
