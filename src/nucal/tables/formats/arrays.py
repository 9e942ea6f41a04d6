"""Arrays as tables: in memory, in .npy and .npz files, or in Dask. Nothing is ever unpickled."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import slices
from nucal.errors import InputError, listing
from nucal.pools import ArrayPool, Pool, cluster
from nucal.pools.block_pool import checked_pool, dask_pool
from nucal.pools.blocks import Blocks, is_dask
from nucal.tables import limits
from nucal.tables.formats.npy import NpyPool
from nucal.tables.formats.source import Source, damaged
from nucal.tables.table import Table
from nucal.validation import as_numbers, check_finite

PART_VALUES = 2**24
HELD_BYTES = 2**25


class ArrayTable(Table):
    """Rows of numbers with no column names, which are used as they are."""

    def __init__(self, name: str, data: Any, source: Source | None = None) -> None:
        self.name, self.data, self._source = name, data, source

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
        if self._source.scratch or not cluster.is_connected():
            deque(stored.map(partial(check_finite, what)), maxlen=0)
            return stored
        spans = list(slices(count, PART_VALUES // width))
        parts = [partial(stored.blocks, rows) for rows in spans]
        return checked_pool(Blocks(parts, [rows.stop - rows.start for rows in spans]), width, what)

    def transposed(self) -> "ArrayTable":
        if isinstance(self.data, Pool) or is_dask(self.data):
            raise InputError(f"{self.name} is in blocks. Turn it round yourself, and leave out --transpose.")
        matrix = as_numbers("pool", self.data)
        return ArrayTable(self.name, (self.data if self._source else matrix).T, self._source)

    @cached_property
    def pool(self) -> Pool:
        return self.as_pool("pool")

    def __len__(self) -> int:
        return len(self.pool)


@contextmanager
def _loading(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, KeyError, SyntaxError, TokenError, MemoryError) as error:
        if "object" not in str(error).lower():
            raise damaged(source.name, error) from error
        raise InputError(
            f"{source.name} holds pickled Python objects, which nucal never opens because they can run "
            "code. Save an array of numbers, or a table as CSV or Parquet."
        ) from error


def read_npy(source: Source) -> ArrayTable:
    """Load a small file whole. Of a large one, the map gives the layout, and its pages are never touched."""
    with _loading(source):
        layout = np.load(source.path, mmap_mode="r", allow_pickle=False)
        is_shared = source.scratch is None and cluster.is_connected()
        if layout.dtype.names or (source.size <= HELD_BYTES and not is_shared):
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
