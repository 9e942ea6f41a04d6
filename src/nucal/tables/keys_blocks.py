"""The keys of the rows in a block of cells, and the search of a block for some keys."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.tables import cells, keys
from nucal.tables.cells import Block, Column
from nucal.tables.options import DATE_ORDERS
from nucal.tables.spelling import Spelling
from nucal.tables.table import Cells, Found, KeyForm, fold_name

_TELLING_COLUMNS = 16
_RARE = 0.05


@dataclass(frozen=True)
class RowHasher:
    columns: dict[str, tuple[str, Spelling]]  # For each that counts, its name in the key and its spelling.

    @classmethod
    def of(cls, names: Sequence[str], spellings: Mapping[str, Spelling], form: KeyForm) -> "RowHasher":
        left_out, former = set(map(fold_name, form.without)), dict(form.former_names)
        return cls(
            {
                name: (
                    fold_name(former.get(name, name)),
                    _other_way(spellings[name]) if name in form.reread else spellings[name],
                )
                for name in names
                if fold_name(name) not in left_out
            }
        )

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def keys(self, block: Block) -> list[str]:
        entries = [_entries(cells.column_of(block, name), *way) for name, way in self.columns.items()]
        if not entries:
            return [keys.row_key([])] * len(block)
        return [keys.row_key(row) for row in zip(*entries, strict=True)]

    def telling(self, like: Cells) -> dict[str, list[str]]:
        """Return the distinct cells of the columns that vary most."""
        distinct = {name: list(set(texts)) for name, texts in like.items() if name in self.columns}
        return dict(sorted(distinct.items(), key=lambda item: -len(item[1]))[:_TELLING_COLUMNS])

    def search(self, wanted: set[str], like: Cells, block: Block, first_row: int) -> list[Found]:
        """Try the rows that have one of `like`'s cells in each column, or in one where few rows do."""
        rows = np.arange(len(block))
        if like:
            texts = {name: cells.as_text(cells.column_of(block, name)) for name in like}
            fits = [cells.flags(pc.is_in(texts[name], pa.array(like[name], cells.TEXT))) for name in like]
            rare = [fit for fit in fits if fit.sum() <= _RARE * len(block)]
            rows = rows[np.any([np.all(fits, axis=0), *rare], axis=0)]
            block = block.take(rows)
        return keys.among(wanted, first_row + rows, self.keys(block)) if len(rows) else []


def _other_way(spelling: Spelling) -> Spelling:
    order = next(order for order in DATE_ORDERS if order != spelling.order)
    return replace(spelling, decimal="," if spelling.decimal == "." else ".", order=order)


def _entries(column: Column, name: str, spelling: Spelling) -> Iterable[str]:
    if cells.is_list(column):
        vectors: Iterable[Iterable[float]] = (
            cell.values.to_numpy(zero_copy_only=False) if cell.is_valid else [] for cell in column
        )
        return [keys.entry(name, keys.canonical_vector(vector)) for vector in vectors]
    decimal = spelling.decimal if cells.is_text(column) else "."

    def read(text: str) -> str:
        if (vector := cells.read_vector(text)) is not None:
            return keys.entry(name, keys.canonical_vector(vector))
        return keys.entry(name, keys.canonical(text, decimal, spelling.order))

    return cells.each_distinct(column, read)
