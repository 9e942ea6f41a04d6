"""The keys of a table's rows, block by block. Arrow is imported late, since arrays do not need it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from nucal.arrays import Indices, Matrix
from nucal.labels import keys_v1
from nucal.tables.formats.arrays import ArrayTable
from nucal.tables.images import ImageColumn
from nucal.tables.table import DATE_ORDERS, Rows, fold_name

Found = tuple[int, str]  # A row and its key.
Cells = Mapping[str, Sequence[str]]  # Some rows' cells, by column.
Hash = Callable[[Any], list[str]]  # From a block of rows to their keys.

_TELLING_COLUMNS = 16
_RARE = 0.05


@dataclass(frozen=True)
class Keys:
    """How keys are made from a table, or were made before it changed."""

    table: Any  # An `ArrayTable` or a `ColumnTable`.
    without: frozenset[str] = frozenset()  # Columns that are left out.
    former_names: tuple[tuple[str, str], ...] = ()  # Pairs of a column and the name that it had.
    reread: frozenset[str] = frozenset()  # Columns whose 01/02/2024 or 1.234 was read the other way.
    by_path: bool = False  # Whether images count by their paths, as they do without --image.

    def of(self, rows: Rows) -> list[str]:
        """Return a hash of the values of each of `rows`."""
        if not len(rows):
            return []
        if isinstance(self.table, ArrayTable):
            return keys_v1.matrix_keys(self.table.pool.take(np.asarray(rows, np.intp)))
        pieces, order = self.table.pieces(rows, self._names)
        found = [key for piece in pieces for key in self._hash(piece)]
        return [found[position] for position in order]

    def of_cells(self, shown: Cells) -> list[str]:
        """Return the keys that rows with these cells would have here."""
        import pyarrow as pa

        from nucal.tables.columnar import only_columns

        block = pa.table({name: pa.array(texts, pa.large_string()) for name, texts in shown.items()})
        return self._hash(only_columns(block, self._names)) if len(block) else []

    def search(self, wanted: Collection[str], like: Cells | None = None) -> list[Found]:
        """Return the rows that have a wanted key, in order.

        Hashing every row is slow. With `like`, only rows that resemble those cells are tried.
        """
        distinct = {name: list(set(texts)) for name, texts in (like or {}).items() if name in self._counted}
        telling = dict(sorted(distinct.items(), key=lambda item: -len(item[1]))[:_TELLING_COLUMNS])
        return self._sweep(wanted, partial(_resembling, telling) if telling else None)

    def copies(self, rows: Rows) -> list[Found]:
        """Return `rows` and the rows that repeat them, in order."""
        table = self.table
        if isinstance(table, ArrayTable):
            return self._sweep(self.of(rows), partial(_near, table.pool.take(np.asarray(rows, np.intp))))
        own = zip(table.columns, zip(*table.cells(rows), strict=True), strict=True)
        unlike = (*table.vector_columns, table.image_paths)  # Copies may differ in these.
        return self.search(self.of(rows), {name: texts for name, texts in own if name not in unlike})

    def _sweep(
        self, wanted: Collection[str], narrow: Callable[[Any], tuple[Indices, Any]] | None
    ) -> list[Found]:
        if isinstance(self.table, ArrayTable):
            found = self.table.pool.map(partial(_search_block, keys_v1.matrix_keys, set(wanted), narrow))
        else:
            found = self.table.map(partial(_search_block, self._hash, set(wanted), narrow), self._names)
        return list(chain.from_iterable(found))

    @cached_property
    def _counted(self) -> list[str]:
        left_out = set(map(fold_name, self.without))
        return [name for name in self.table.columns if fold_name(name) not in left_out]

    @property
    def _names(self) -> Sequence[str]:
        return self._counted or self.table.columns  # A block needs a column to have a length.

    @cached_property
    def _hash(self) -> Hash:
        """This goes to Dask's workers, so it holds nothing of the table."""
        readings, former = {}, dict(self.former_names)
        for name in self._counted:
            decimal, order = self.table.spellings[name].decimal, self.table.spellings[name].order
            if name in self.reread:
                decimal, order = "," if decimal == "." else ".", DATE_ORDERS[order == DATE_ORDERS[0]]
            readings[name] = keys_v1.folded(former.get(name, name)), decimal, order
        return partial(_block_keys, readings, None if self.by_path else self.table.images)


def _search_block(hash: Hash, wanted: set[str], narrow: Any, block: Any, first_row: int) -> list[Found]:
    rows, block = narrow(block) if narrow else (np.arange(block.shape[0]), block)
    keys = zip((first_row + rows).tolist(), hash(block) if len(rows) else [], strict=True)
    return [(row, key) for row, key in keys if key in wanted]


def _near(originals: Matrix, block: Matrix) -> tuple[Indices, Matrix]:
    """Keep the rows that fall, within rounding, where one of `originals` does on a random line."""
    line = np.random.default_rng(0).uniform(1, 2, originals.shape[1]) / originals.shape[1] / 4
    own, slack, places = originals @ line, 1e-9 * (abs(originals) @ line), block @ line
    begun = np.searchsorted(np.sort(own - slack), places, "right")
    rows = np.flatnonzero(begun > np.searchsorted(np.sort(own + slack), places))
    return rows, block[rows]


def _resembling(like: Cells, block: Any) -> tuple[Indices, Any]:
    """Keep the rows that have one of `like`'s cells in each column, or in one where few rows do."""
    from pyarrow.compute import is_in

    from nucal.tables.cells import as_text, column_of, flags, from_texts

    fits = [flags(is_in(as_text(column_of(block, name)), from_texts(like[name]))) for name in like]
    rare = [fit for fit in fits if fit.sum() <= _RARE * len(block)]
    rows = np.flatnonzero(np.any([np.all(fits, axis=0), *rare], axis=0))
    return rows, block.take(rows)


def _block_keys(
    readings: Mapping[str, tuple[str, str, str]], images: ImageColumn | None, block: Any
) -> list[str]:
    """`readings` has each column's name in the key, its decimal mark and its order of dates."""
    from nucal.tables.cells import column_of

    columns = {name: column_of(block, name) for name in readings}
    if images and images.name in columns:
        columns[images.name] = images.contents(columns[images.name])
    entries = [_entries(columns[name], *way) for name, way in readings.items()]
    return [keys_v1.row_key(row) for row in zip([""] * len(block), *entries, strict=True)]


def _entries(column: Any, name: str, decimal: str, order: str) -> Iterable[str]:
    from nucal.tables import cells

    if cells.is_list(column):
        vectors = (cell.values.to_numpy(zero_copy_only=False) if cell.is_valid else () for cell in column)
        return [keys_v1.entry(name, keys_v1.canonical_vector(vector)) for vector in vectors]
    if column.type == cells.BYTES:  # Keys were first made of bytes as if they were text.
        column = cells.from_texts(map(cells.spell, column.to_pylist()))
    mark = decimal if cells.is_text(column) else "."
    return cells.each_distinct(column, lambda text: keys_v1.entry(name, keys_v1.canonical(text, mark, order)))
