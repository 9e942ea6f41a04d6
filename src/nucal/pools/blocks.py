"""Rows kept in parts, and the one piece of code that sweeps a part, here or on a Dask worker."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nucal.arrays import Indices, slices
from nucal.errors import InputError, optional_module
from nucal.pools import cluster
from nucal.progress import track

T = TypeVar("T")

# Calling a part yields its blocks: Arrow tables or matrices. Dask's `Delayed` of a part serves too.
Part: TypeAlias = Callable[[], Iterable[Any]]


@dataclass(frozen=True)
class Held:
    """A part that is in memory."""

    blocks: Sequence[Any]

    def __call__(self) -> Iterable[Any]:
        return self.blocks


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _dask() -> Any:
    return optional_module("dask", needed_for="A Dask collection or --scheduler", extra="dask")


def later(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return function(*arguments) as a Dask task."""
    return _dask().delayed(function, pure=False)(*arguments)


class _Opaque:
    """Keeps Dask from searching a value for tasks, and from sending it more than once."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(job: _Opaque, part: Any, argument: _Opaque) -> Any:
    return job.value(part.value if isinstance(part, _Opaque) else part, argument.value)


def tasks(job: Callable[[Part, Any], Any], parts: Sequence[Any], arguments: Iterable[Any]) -> list[Any]:
    """Return job(part, argument) for each part, as Dask tasks."""
    shared = _dask().delayed(_Opaque(job), pure=False)
    return [
        later(_call, shared, part if is_dask(part) else _Opaque(part), _Opaque(argument))
        for part, argument in zip(parts, arguments, strict=True)
    ]


def _listed(job: Callable[[Part, Any], Iterable[T]], part: Part, argument: Any) -> list[T]:
    return list(job(part, argument))


def runs_on_dask(parts: Sequence[Any], portable: bool) -> bool:
    return any(map(is_dask, parts[:1])) or (portable and cluster.is_connected())


def run(
    job: Callable[[Part, Any], Iterable[T]], parts: Sequence[Any], arguments: Sequence[Any], portable: bool
) -> Iterator[T]:
    """Yield all that job(part, argument) yields, part after part, wherever the parts belong."""
    if not runs_on_dask(parts, portable):
        results: Iterable[Iterable[T]] = map(job, parts, arguments)
    elif client := cluster.current_client():
        with warnings.catch_warnings():
            # A job may carry some megabytes of picks or landmarks. They travel once, as they must.
            warnings.filterwarnings("ignore", "Sending large graph")
            results = _as_they_finish(client.compute(tasks(partial(_listed, job), parts, arguments)))
    else:
        results = _dask().compute(*tasks(partial(_listed, job), parts, arguments))
    return (item for result in results for item in result)


def _as_they_finish(futures: list[Any]) -> Iterator[Any]:
    """Yield the results in order, letting go of each."""
    futures.reverse()
    while futures:
        yield futures.pop().result()


def sweep(work: Callable[[Any, int], T], step: int, part: Part, span: range) -> Iterator[T]:
    """Yield work(block, first_row) over a part that holds the rows `span`, at most `step` at a time."""
    first_row = span.start
    for block in part():
        count = block.shape[0]
        for rows in slices(count, step):
            yield work(block if count <= step else block[rows], first_row + rows.start)
        first_row += count
    if first_row != span.stop:
        raise _unsteady()


def _unsteady() -> InputError:
    return InputError(
        "A partition had another number of rows when it was computed again. "
        "Call .persist() on the collection, or save it as Parquet."
    )


def _pick(take: Callable[[Any, Indices], T], part: Part, rows: Indices) -> Iterator[T]:
    for block in part():
        here = int(np.searchsorted(rows, block.shape[0]))
        if here:
            yield take(block, rows[:here])
        rows = rows[here:] - block.shape[0]
        if not len(rows):
            return
    raise _unsteady()


def _count(part: Part, _: None) -> Iterator[int]:
    yield sum(block.shape[0] for block in part())


def count_rows(parts: Sequence[Any]) -> list[int]:
    return list(run(_count, parts, [None] * len(parts), portable=True))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Parts in order, with the number of rows in each."""

    parts: Sequence[Any]
    sizes: Sequence[int]
    portable: bool = True  # Whether another machine can load the parts.

    @cached_property
    def spans(self) -> list[range]:
        ends = np.cumsum(self.sizes).tolist()
        return [range(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    def __len__(self) -> int:
        return sum(self.sizes)

    def map(self, work: Callable[[Any, int], T], step: int, description: str = "Reading rows") -> Iterator[T]:
        """Yield work(block, first_row) for consecutive blocks of at most `step` rows."""
        step = max(step, 1)
        results = run(partial(sweep, work, step), self.parts, self.spans, self.portable)
        return track(results, description, sum(-(-size // step) for size in self.sizes))

    def pick(self, rows: Indices, take: Callable[[Any, Indices], T]) -> tuple[list[T], Indices]:
        """Return pieces take(block, rows in it), and the order that turns them, stacked, into `rows`."""
        wanted, order = np.unique(rows, return_inverse=True)
        if not len(wanted):  # One row gives the empty result its columns.
            wanted = np.zeros(1, np.intp)
        if wanted[0] < 0 or wanted[-1] >= len(self):
            raise IndexError(f"Rows {wanted[0]} to {wanted[-1]} are not all among {len(self)}.")
        shares = np.split(wanted, np.searchsorted(wanted, [span.stop for span in self.spans[:-1]]))
        used = [i for i, share in enumerate(shares) if len(share)]
        within = [shares[i] - self.spans[i].start for i in used]
        return list(run(partial(_pick, take), [self.parts[i] for i in used], within, self.portable)), order
