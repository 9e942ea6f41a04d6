"""The keys of a table with named columns, block by block."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.labels import keys_v1
from nucal.labels.key_forms import Cells, Found, KeyForm, Keys, among
from nucal.tables import cells
from nucal.tables.cells import Block, Column
from nucal.tables.columnar import ColumnTable, Spelling, only_columns
from nucal.tables.images import ImageColumn
from nucal.tables.table import DATE_ORDERS, Rows, Table, fold_name

# For each column that counts, its name in the key and its spelling.
Readings = Mapping[str, tuple[str, Spelling]]

_TELLING_COLUMNS = 16
_RARE = 0.05


class ColumnKeys(Keys):
    def __init__(self, table: Table, form: KeyForm) -> None:
        assert isinstance(table, ColumnTable)
        left_out, former = set(map(fold_name, form.without)), dict(form.former_names)
        reread = {name: _other_way(table.spellings[name]) for name in table.columns if name in form.reread}
        self._table = table
        self._readings = {
            name: (former.get(name, name), reread.get(name, table.spellings[name]))
            for name in table.columns
            if fold_name(name) not in left_out
        }
        self._names = list(self._readings) or table.columns  # A block needs a column to have a length.
        self._keys = partial(_keys, self._readings, None if form.by_path else table.images)

    def of(self, rows: Rows) -> list[str]:
        pieces, order = self._table.pieces(rows, self._names)
        found = [key for piece in pieces for key in self._keys(piece)]
        return [found[position] for position in order]

    def search(self, wanted: Collection[str], like: Cells | None = None) -> list[Found]:
        distinct = {name: list(set(texts)) for name, texts in (like or {}).items() if name in self._readings}
        telling = dict(sorted(distinct.items(), key=lambda item: -len(item[1]))[:_TELLING_COLUMNS])
        work = partial(_search_block, self._keys, set(wanted), telling)
        return list(chain.from_iterable(self._table.map(work, self._names)))

    def copies(self, rows: Rows) -> list[Found]:
        table = self._table
        own = zip(table.columns, zip(*table.cells(rows), strict=True), strict=True)
        unlike = (*table.vector_columns, table.image_paths)  # Copies may differ in these.
        return self.search(self.of(rows), {name: texts for name, texts in own if name not in unlike})

    def of_cells(self, shown: Cells) -> list[str]:
        block = pa.table({name: pa.array(texts, cells.TEXT) for name, texts in shown.items()})
        return self._keys(only_columns(block, self._names)) if len(block) else []


def _other_way(spelling: Spelling) -> Spelling:
    order = next(order for order in DATE_ORDERS if order != spelling.order)
    return replace(spelling, decimal="," if spelling.decimal == "." else ".", order=order)


def _search_block(
    keys: Callable[[Block], list[str]], wanted: set[str], like: Cells, block: Block, first_row: int
) -> list[Found]:
    """Try the rows that have one of `like`'s cells in each column, or in one where few rows do."""
    rows = np.arange(len(block))
    if like:
        texts = {name: cells.as_text(cells.column_of(block, name)) for name in like}
        fits = [cells.flags(pc.is_in(texts[name], pa.array(like[name], cells.TEXT))) for name in like]
        rare = [fit for fit in fits if fit.sum() <= _RARE * len(block)]
        rows = rows[np.any([np.all(fits, axis=0), *rare], axis=0)]
        block = block.take(rows)
    return among(wanted, first_row + rows, keys(block)) if len(rows) else []


def _keys(readings: Readings, images: ImageColumn | None, block: Block) -> list[str]:
    columns = {name: cells.column_of(block, name) for name in readings}
    if images and images.name in columns:
        columns[images.name] = images.contents(columns[images.name])
    entries = [_entries(columns[name], *way) for name, way in readings.items()]
    return [keys_v1.row_key(row) for row in zip([""] * len(block), *entries, strict=True)]


def _entries(column: Column, name: str, spelling: Spelling) -> Iterable[str]:
    name = keys_v1.folded(name)
    if cells.is_list(column):
        vectors = (cell.values.to_numpy(zero_copy_only=False) if cell.is_valid else () for cell in column)
        return [keys_v1.entry(name, keys_v1.canonical_vector(vector)) for vector in vectors]
    if column.type == cells.BYTES:  # Keys were first made of bytes as if they were text.
        column = cells.from_texts(map(cells.spell, column.to_pylist()))
    decimal = spelling.decimal if cells.is_text(column) else "."
    return cells.each_distinct(
        column, lambda text: keys_v1.entry(name, keys_v1.canonical(text, decimal, spelling.order))
    )
