"""A pool: rows of features that can be fetched or swept, in memory, in blocks on disk, or on Dask."""

import io
import shutil
import sys
import tempfile
import warnings
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, fingerprints, slices, stack
from nucal.messages import InputError, optional_module
from nucal.progress import track
from nucal.validation import as_floats, as_numbers, check_finite, check_table_shape

T = TypeVar("T")

BLOCK_VALUES = 2**22

# Calling a part yields its blocks: Arrow tables or matrices. Dask's `Delayed` of a part serves too.
Part: TypeAlias = Callable[[], Iterable[Any]]
Job: TypeAlias = Callable[[Part, Any], Iterable[T]]

IN_MEMORY_BYTES = 2**27
TASK_ROWS = 2**20
_MOST_ROWS = 2**16

CONNECT_SECONDS = 10

_connected: ContextVar[bool] = ContextVar("connected", default=False)


class Pool(ABC):
    """Finite float32 or float64 rows, dense or CSR, in memory, in a file or on a cluster.

    Nothing above this class knows which, and no result may depend on where blocks begin and end.
    """

    shape: tuple[int, int]
    parts: Indices | None = None  # Numbers each feature's part, if the labels are to weigh the parts.

    def __len__(self) -> int:
        return self.shape[0]

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return make(), computed once for this pool and `key`. It must depend on nothing else."""
        made: dict[Hashable, T] = self.__dict__.setdefault("_made", {})
        if key not in made:
            made[key] = make()
        return made[key]

    def sample(self, size: int, rng: np.random.Generator) -> Matrix:
        return self.take(sample_rows(len(self), size, rng))

    def fingerprints(self) -> Array:
        """Return a digest for each row, equal just for equal rows. It costs a pass."""
        return np.concatenate(list(track(self.map(lambda block, _: fingerprints(block)), "Comparing rows")))

    @abstractmethod
    def take(self, rows: Indices) -> Matrix:
        """Return a copy of `rows`, in the order given. It may cost a pass, so ask once for all."""

    @abstractmethod
    def map(self, work: Callable[[Matrix, int], T]) -> Iterator[T]:
        """Yield work(block, first_row) for consecutive blocks, in order.

        `work` may run in another process: it must pickle, return little and leave its block unchanged.
        """


class ArrayPool(Pool):
    """An array, a memory-mapped file or a sparse matrix, used as it is."""

    def __init__(self, data: Any, what: str = "pool") -> None:
        self.matrix = as_numbers(what, data)
        self.shape = self.matrix.shape
        for rows in self._blocks():
            check_finite(what, self.matrix[rows], rows.start)

    def take(self, rows: Indices) -> Matrix:
        return as_floats(self.matrix[np.asarray(rows, np.intp)])

    def map(self, work: Callable[[Matrix, int], T]) -> Iterator[T]:
        return (work(as_floats(self.matrix[rows]), rows.start) for rows in self._blocks())

    def _blocks(self) -> Iterator[slice]:
        width = self.matrix.nnz // len(self) + 1 if sparse.issparse(self.matrix) else self.shape[1]
        return slices(len(self), min(BLOCK_VALUES // width, 2**16))


def sample_rows(count: int, size: int, rng: np.random.Generator) -> Indices:
    """Return `size` of range(count), or all, in rising order, each as likely as any other."""
    if size >= count:
        return np.arange(count)
    return np.sort(rng.choice(count, size, replace=False))


def forced_repeats(pool: Pool, picks: Indices, labelled: Indices, free: Callable[[], Indices]) -> list[str]:
    """Return a warning if `picks` repeat rows because too few of the `free` rows are distinct.

    The pool is swept, and `free` called, only if some pick is a repeat.
    """
    known, picked = np.split(fingerprints(pool.take(np.concatenate([labelled, picks]))), [len(labelled)])
    if not (repeats := len(picks) - len(np.setdiff1d(picked, known))):
        return []
    rows, digests = free(), pool.fingerprints()
    if (distinct := len(np.setdiff1d(digests[rows], digests[labelled]))) >= len(picks):
        return []
    unlike = " and unlike the labelled ones" * bool(len(labelled))
    return [
        f"Only {distinct:,} of the {len(rows):,} rows to choose from {'is' if distinct == 1 else 'are'} "
        f"distinct{unlike}, so {repeats:,} of the {len(picks):,} picks "
        "repeat another row's features. Ask for fewer, or add columns that tell the rows apart."
    ]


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


def _tasks(job: Job[Any], parts: Sequence[Any], arguments: Iterable[Any]) -> list[Any]:
    """Return list(job(part, argument)) for each part, as Dask tasks."""
    as_it_is = partial(_dask().delayed, pure=False, traverse=False)  # Our values hold no tasks.
    shared = as_it_is(job)  # So that it travels once.
    pairs = zip(map(as_it_is, parts), map(as_it_is, arguments), strict=True)
    return [later(lambda job, part, argument: list(job(part, argument)), shared, *pair) for pair in pairs]


def _runs_on_dask(parts: Sequence[Any], portable: bool) -> bool:
    return any(map(is_dask, parts[:1])) or (portable and is_connected())


def run(job: Job[T], parts: Sequence[Any], arguments: Sequence[Any], portable: bool) -> Iterator[T]:
    """Yield all that job(part, argument) yields, part after part, wherever the parts belong."""
    if not _runs_on_dask(parts, portable):
        results: Iterable[Iterable[T]] = map(job, parts, arguments)
    elif client := current_client():
        with warnings.catch_warnings():
            # A job may carry some megabytes of picks or landmarks. They travel once, as they must.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = deque(client.compute(_tasks(job, parts, arguments)))
        results = (futures.popleft().result() for _ in parts)  # The workers let go of each in turn.
    else:
        results = _dask().compute(*_tasks(job, parts, arguments))
    return chain.from_iterable(results)


def sweep(work: Callable[[Any, int], T], step: int, part: Part, rows: tuple[range, range]) -> Iterator[T]:
    """Yield work(block, first_row), at most `step` rows at a time.

    `rows` are all that the part holds, and the share of them in which the wanted blocks start.
    """
    span, share = rows
    first_row = span.start
    for block in part():
        if share.stop <= first_row < span.stop:
            return
        count = block.shape[0]
        for own in slices(count, step):
            if first_row + own.start in share:
                yield work(block if count <= step else block[own], first_row + own.start)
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


def count_rows(parts: Sequence[Any]) -> list[int]:
    return list(run(lambda part, _: [sum(b.shape[0] for b in part())], parts, [None] * len(parts), True))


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
        # A task's results come back all at once, so several tasks share a huge part.
        most = TASK_ROWS if _runs_on_dask(self.parts, self.portable) else len(self) + 1
        shares = [
            (part, (span, span[start : start + most]))
            for part, span in zip(self.parts, self.spans, strict=True)
            for start in range(0, len(span) or 1, most)
        ]
        parts, rows = zip(*shares, strict=True)
        results = run(partial(sweep, work, step), parts, rows, self.portable)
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


class BlockPool(Pool):
    """Blocks of checked rows. `row_values` is about how many numbers a row stores.

    The workers of a `keeper`, which is a Dask client, hold the blocks, and make them again if one dies.
    """

    def __init__(self, blocks: Blocks, width: int, row_values: int, keeper: Any = None) -> None:
        self.shape = (len(blocks), width)
        self._source, self._keeper = blocks, keeper
        self._kept = replace(blocks, parts=keeper.persist(blocks.parts)) if keeper else blocks
        self._step = min(BLOCK_VALUES // row_values, _MOST_ROWS)

    @property
    def _blocks(self) -> Blocks:
        return self._kept if self._keeper is current_client() else self._source

    def take(self, rows: Indices) -> Matrix:
        pieces, order = self._blocks.pick(np.asarray(rows, np.intp), lambda block, own: as_floats(block[own]))
        stacked = stack(pieces)
        return stacked if np.array_equal(order, np.arange(stacked.shape[0])) else stacked[order]

    def map(self, work: Callable[[Matrix, int], T]) -> Iterator[T]:
        return self._blocks.map(lambda block, first_row: work(as_floats(block), first_row), self._step)


def checked_pool(blocks: Blocks, width: int, what: str) -> Pool:
    check_table_shape(what, (len(blocks), width))
    pool = BlockPool(blocks, width, width)
    deque(pool.map(partial(check_finite, what)), maxlen=0)
    return pool


def dask_pool(array: Any, what: str) -> Pool:
    """Return a Dask array as a pool, with a part for each band of rows."""
    if np.isnan(array.shape[1:]).any():
        array = array.copy().compute_chunk_sizes()
    check_table_shape(what, array.shape)
    parts = [later(_band, what, *chunks) for chunks in array.to_delayed()]
    sizes = count_rows(parts) if np.isnan(array.shape[0]) else array.chunks[0]
    return checked_pool(Blocks(parts, sizes), array.shape[1], what)


def _band(what: str, *chunks: Any) -> Part:
    pieces = [as_numbers(what, chunk) for chunk in chunks if all(chunk.shape)]
    if len(pieces) < 2:
        return Held(pieces)
    return Held([sparse.hstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.hstack(pieces)])


def derived_pool(
    source: Blocks, make: Callable[[Any, int], Matrix], step: int, width: int, row_values: int
) -> Pool:
    """Return the pool of make(block, first_row), made once and kept in memory, on disk or on workers."""
    if _runs_on_dask(source.parts, source.portable):
        lists = _tasks(partial(sweep, make, step), source.parts, [(span, span) for span in source.spans])
        blocks = Blocks([later(Held, own) for own in lists], source.sizes)
        return BlockPool(blocks, width, row_values, current_client())
    made = source.map(make, step, "Encoding rows")
    held: deque[Matrix] = deque()
    size = 0
    for block in made:
        held.append(block)
        size += block.data.nbytes + (block.indices.nbytes if sparse.issparse(block) else 0)
        if size > IN_MEMORY_BYTES:
            every = chain((held.popleft() for _ in range(len(held))), made)
            return BlockPool(_on_disk(every), width, row_values)
    return ArrayPool(stack(list(held)))


def _on_disk(blocks: Iterable[Matrix]) -> Blocks:
    """Store each block in a file, which is mapped only while in use, so that its pages do not pile up."""
    import joblib

    def mapped(name: str) -> list[Matrix]:
        block = joblib.load(scratch.path.with_name(name), mmap_mode="c")
        return [block if sparse.issparse(block) else np.asarray(block)]

    scratch, sizes = Scratch(), {}
    for number, block in enumerate(blocks):
        joblib.dump(block, content := io.BytesIO())
        scratch.append(content.getbuffer(), str(number))
        sizes[str(number)] = block.shape[0]
    return Blocks([partial(mapped, name) for name in sizes], list(sizes.values()), portable=False)


class Scratch:
    """A file in a private temporary folder, which lasts as long as something refers to it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="nucal-")
        self.path = Path(folder, "data")
        self.path.touch()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)

    def append(self, data: bytes | memoryview, name: str = "data") -> None:
        """Add `data` at the end of that file, or of another in its folder."""
        try:
            with self.path.with_name(name).open("ab") as file:
                file.write(data)
        except OSError as error:
            raise InputError(
                f"Cannot write a temporary file in {tempfile.gettempdir()!r}: {error.strerror}. "
                "Make room there, or set TMPDIR to another folder."
            ) from error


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
