"""The keys of a table's rows, and the search of a table for some keys."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from nucal.arrays import Array, Indices, Matrix
from nucal.labels.keys_v1 import matrix_keys
from nucal.pools import Pool
from nucal.tables.formats.arrays import ArrayTable
from nucal.tables.table import Rows, Table

Found = tuple[int, str]  # A row and its key.
Cells = Mapping[str, Sequence[str]]  # Some rows' cells, by column.


@dataclass(frozen=True)
class KeyForm:
    """How keys are made from a table, or were made before it changed."""

    without: frozenset[str] = frozenset()  # Columns that are left out.
    former_names: tuple[tuple[str, str], ...] = ()  # Pairs of a column and the name that it had.
    reread: frozenset[str] = frozenset()  # Columns whose 01/02/2024 or 1.234 was read the other way.
    by_path: bool = False  # Whether images count by their paths, as they do without --image.


WHOLE_ROW = KeyForm()


class Keys(ABC):
    """The keys of one table, in one form."""

    @abstractmethod
    def of(self, rows: Rows) -> list[str]:
        """Return a hash of the values of each of `rows`."""

    @abstractmethod
    def search(self, wanted: Collection[str], like: Cells | None = None) -> list[Found]:
        """Return the rows that have a wanted key, in order.

        Hashing every row is slow. With `like`, only rows that resemble those cells are tried.
        """

    @abstractmethod
    def copies(self, rows: Rows) -> list[Found]:
        """Return `rows` and the rows that repeat them, in order."""

    def of_cells(self, shown: Cells) -> list[str]:
        """Return the keys that rows with these cells would have here. Without columns there are none."""
        return []


def keys_in(table: Table, form: KeyForm = WHOLE_ROW) -> Keys:
    if isinstance(table, ArrayTable):
        return ArrayKeys(table.pool)
    from nucal.labels.column_keys import ColumnKeys  # It brings in Arrow, which arrays do not need.

    return ColumnKeys(table, form)


def among(wanted: Collection[str], rows: Indices, keys: Iterable[str]) -> list[Found]:
    return [(row, key) for row, key in zip(rows.tolist(), keys, strict=True) if key in wanted]


@dataclass(frozen=True)
class ArrayKeys(Keys):
    pool: Pool

    def of(self, rows: Rows) -> list[str]:
        return matrix_keys(self.pool.take(np.asarray(rows, np.intp)))

    def search(self, wanted: Collection[str], like: Cells | None = None) -> list[Found]:
        return list(chain.from_iterable(self.pool.map(partial(_search_block, set(wanted)))))

    def copies(self, rows: Rows) -> list[Found]:
        """Hash only the rows that fall, within rounding, where one of `rows` does on a random line."""
        originals = self.pool.take(np.asarray(rows, np.intp))
        line = np.random.default_rng(0).uniform(1, 2, originals.shape[1]) / originals.shape[1] / 4
        places, slack = originals @ line, 1e-9 * (abs(originals) @ line)
        ends = np.sort(places - slack), np.sort(places + slack)
        work = partial(_copies_in_block, set(matrix_keys(originals)), line, ends)
        return list(chain.from_iterable(self.pool.map(work)))


def _search_block(wanted: set[str], block: Matrix, first_row: int) -> list[Found]:
    return among(wanted, first_row + np.arange(block.shape[0]), matrix_keys(block))


def _copies_in_block(
    wanted: set[str], line: Array, ends: tuple[Array, Array], block: Matrix, first_row: int
) -> list[Found]:
    places = block @ line
    near = np.flatnonzero(np.searchsorted(ends[0], places, "right") > np.searchsorted(ends[1], places))
    return among(wanted, first_row + near, matrix_keys(block[near]))
