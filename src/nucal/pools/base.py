"""A pool: rows of features that can be fetched or swept, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from nucal.arrays import Indices, Matrix, slices
from nucal.validation import as_floats, as_numbers, check_finite

T = TypeVar("T")

BLOCK_VALUES = 2**22


class Pool(ABC):
    """Finite float32 or float64 rows, dense or CSR, in memory, in a file or on a cluster.

    Nothing above this class knows which, and no result may depend on where blocks begin and end.
    """

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return make(), computed once for this pool and `key`. It must depend on nothing else."""
        made: dict[Hashable, T] = self.__dict__.setdefault("_made", {})
        if key not in made:
            made[key] = make()
        return made[key]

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
