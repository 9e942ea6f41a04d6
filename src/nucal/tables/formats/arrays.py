"""Arrays as tables: in memory, in .npy and .npz files, or in Dask. Nothing is ever unpickled."""

import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, TypeVar

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.messages import InputError, listing
from nucal.pools import BLOCK_VALUES, ArrayPool, Blocks, Pool, checked_pool, dask_pool, is_dask
from nucal.tables import limits
from nucal.tables.formats.source import PICKLE, Source, refused
from nucal.tables.table import Table
from nucal.validation import as_floats, as_numbers, check_finite

T = TypeVar("T")

_SEEK_BYTES = 2**14  # Reading this much costs about as much as skipping it.


class NpyPool(Pool):
    """The rows of a large .npy file. They are read, not mapped: a mapped file that shrinks kills the process.

    `layout` is the file as NumPy maps it, of which only the shape, type, order and offset are used.
    """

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
        first = start * width if self._by_row else start
        for place, run in enumerate(runs):
            file.seek(self._offset + runs.itemsize * (first + place * count))
            file.readinto(run.view(np.uint8))  # type: ignore[attr-defined]
        return runs.reshape(-1, width) if self._by_row else runs.T


PART_VALUES = 2**24


@dataclass(eq=False, repr=False)
class ArrayTable(Table):
    """Rows of numbers with no column names, which are used as they are."""

    data: Any
    _source: Source | None = None  # A large .npy file, of which `data` is only the layout.

    def as_pool(self, what: str) -> Pool:
        """Return the rows as a pool; messages call it `what`."""
        if isinstance(self.data, Pool):
            return self.data
        if is_dask(self.data):
            return dask_pool(self.data, what)
        if self._source is None:
            return ArrayPool(self.data, what)
        count, width = as_numbers(what, self.data).shape
        stored = NpyPool(self._source, self.data)
        if not self._source.is_shared:
            deque(stored.map(partial(check_finite, what)), maxlen=0)
            return stored
        spans = list(slices(count, PART_VALUES // width))
        parts = [partial(stored.blocks, rows) for rows in spans]
        return checked_pool(Blocks(parts, [rows.stop - rows.start for rows in spans]), width, what)

    def transposed(self) -> "ArrayTable":
        if isinstance(self.data, Pool) or is_dask(self.data):
            raise InputError(f"{self.name} is in blocks. Turn it round yourself, and leave out --transpose.")
        matrix = as_numbers("pool", self.data)
        return replace(self, data=(self.data if self._source else matrix).T)

    @cached_property
    def pool(self) -> Pool:
        return self.as_pool("pool")

    def __len__(self) -> int:
        return len(self.pool)


@contextmanager
def _loading(source: Source) -> Iterator[None]:
    with source.parsed(ValueError, KeyError, SyntaxError, TokenError, MemoryError):
        try:
            yield
        except ValueError as error:
            if isinstance(error, InputError) or "object" not in str(error).lower():
                raise
            raise refused(source, PICKLE) from error


def read_npy(source: Source) -> ArrayTable:
    """Load a small file whole. Of a large one, the map gives the layout, and its pages are never touched."""
    with _loading(source):
        layout = np.load(source.path, mmap_mode="r", allow_pickle=False)
        if layout.dtype.names or source.is_held:
            return ArrayTable(source.name, np.load(source.path, allow_pickle=False))
        return ArrayTable(source.name, layout, source)


def read_npz(source: Source) -> ArrayTable:
    """Read the only array, the one named X, or a sparse matrix that SciPy saved."""
    with source.archive() as archive, _loading(source):
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        is_sparse = {"format", "shape", "data"} <= members.keys()
        if not (is_sparse or "X" in members or len(members) == 1):
            raise InputError(
                f"{source.name} holds the arrays {listing(members)}. "
                "Save the pool alone, or under the name X: numpy.savez(path, X=pool)."
            )
        used = [members["X"]] if "X" in members else list(members.values())
        size = sum(member.file_size for member in used)
        limits.check_unpacked(source.name, source.size, size, limits.MAX_ARCHIVE_BYTES)
        if len(used) == 1:
            with archive.open(used[0]) as file:
                return ArrayTable(source.name, np.lib.format.read_array(file, allow_pickle=False))
        matrix = sparse.load_npz(source.path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # SciPy would follow a wrong index out of its arrays.
        return ArrayTable(source.name, matrix)


def label_array(data: Path, name: str) -> Array:
    """Return the labels of an array file: the array `name` in the same .npz, or else the .npy file `name`."""
    cure = "Give --label the name of an array in the same .npz file, or the path of a .npy file."
    try:
        if data.is_file() and zipfile.is_zipfile(data):
            with zipfile.ZipFile(data) as archive:
                if f"{name}.npy" in archive.namelist():
                    size = archive.getinfo(f"{name}.npy").file_size
                    limits.check_unpacked(data.name, data.stat().st_size, size, limits.MAX_ARCHIVE_BYTES)
                    return np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
        return np.array(np.lib.format.open_memmap(name, mode="r"))
    except FileNotFoundError:
        raise InputError(f"{data} is an array, and no labels called {name!r} go with it. {cure}") from None
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the labels {name!r}: {str(error).rstrip('.')}. {cure}") from error
