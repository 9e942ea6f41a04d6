"""The rows of a large .npy file. They are read, not mapped: a mapped file that shrinks kills the process."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import BinaryIO, TypeVar

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.pools import BLOCK_VALUES, Pool
from nucal.tables.formats.source import Source
from nucal.validation import as_floats

T = TypeVar("T")

_SEEK_BYTES = 2**14  # Reading this much costs about as much as skipping it.


class NpyPool(Pool):
    """`layout` is the file as NumPy maps it, of which only the shape, type, order and offset are used."""

    def __init__(self, source: Source, layout: "np.memmap[tuple[int, int], np.dtype[np.generic]]") -> None:
        self.shape, self._source = layout.shape, source
        self._dtype, self._offset, self._by_row = layout.dtype, layout.offset, layout.flags.c_contiguous
        self._step = max(min(BLOCK_VALUES // self.shape[1], 2**16), 1)

    def take(self, rows: Indices) -> Matrix:
        wanted, order = np.unique(np.asarray(rows, np.intp), return_inverse=True)
        if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < len(self):
            raise IndexError(f"Rows {wanted[0]} to {wanted[-1]} are not all among {len(self)}.")
        row_bytes = self._dtype.itemsize * (self.shape[1] if self._by_row else 1)
        is_far = np.diff(wanted, prepend=-1) * row_bytes > _SEEK_BYTES + row_bytes
        starts = np.flatnonzero(is_far | (np.diff(wanted // self._step, prepend=-1) > 0))
        found = np.empty((len(wanted), self.shape[1]), self._dtype)
        with self._source.open() as file:
            for start, stop in pairwise([*starts.tolist(), len(wanted)]):
                first, last = int(wanted[start]), int(wanted[stop - 1])
                found[start:stop] = self._read(file, first, last + 1)[wanted[start:stop] - first]
        self._source.check()
        return as_floats(found[order])

    def map(self, work: Callable[[Matrix, int], T]) -> Iterator[T]:
        return (work(self.blocks(rows)[0], rows.start) for rows in slices(len(self), self._step))

    def blocks(self, rows: slice) -> list[Array]:
        """Return consecutive rows, as a part does."""
        with self._source.open() as file:
            block = self._read(file, rows.start, rows.stop)
        self._source.check()
        return [as_floats(block)]

    def _read(self, file: BinaryIO, start: int, stop: int) -> Array:
        """A short read leaves rubbish, so the caller checks afterwards that the file is unchanged."""
        count, width = self.shape
        runs = np.empty((1, (stop - start) * width) if self._by_row else (width, stop - start), self._dtype)
        for place, run in enumerate(runs):
            file.seek(
                self._offset + runs.itemsize * (start * width if self._by_row else place * count + start)
            )
            file.readinto(run.view(np.uint8))  # type: ignore[attr-defined]
        return runs.reshape(-1, width) if self._by_row else runs.T
