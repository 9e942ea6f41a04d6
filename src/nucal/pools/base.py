"""A pool: rows of features that can be fetched or swept, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, fingerprints, slices
from nucal.progress import track
from nucal.validation import as_floats, as_numbers, check_finite

T = TypeVar("T")

BLOCK_VALUES = 2**22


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
