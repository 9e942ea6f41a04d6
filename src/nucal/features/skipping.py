"""Rows that cannot be encoded, such as a blank SMILES or a broken image, and how they are named."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from nucal.arrays import Array, Indices, Matrix
from nucal.errors import InputError, listing
from nucal.features.treatments.base import Fallible
from nucal.pools import Pool
from nucal.tables import cells
from nucal.tables.columnar import ColumnTable
from nucal.wording import announce, plural

_NAMED_ROWS = 20
_SHOWN_CELLS = 5


def marked_rows(pool: Pool, marks: Sequence[int]) -> Indices:
    """Return the rows, rising, in which any of the features `marks` is set."""
    if not marks:
        return np.empty(0, np.intp)
    return pool.kept(("marked", *marks), lambda: np.concatenate(list(pool.map(partial(_marked, marks)))))


def _marked(marks: Sequence[int], block: Matrix, first_row: int) -> Array:
    return first_row + np.flatnonzero(block[:, list(marks)].sum(axis=1))


def name_bad_rows(
    table: ColumnTable, pool: Pool, marks: Mapping[int, Fallible], needed: Indices | None
) -> None:
    """Stop if a `needed` row is bad (None needs them all), or if every row is. Warn of any others."""
    for mark, treatment in marks.items():
        bad = marked_rows(pool, [mark])
        if len(bad) == len(table):
            raise InputError(f"{_named(table, treatment, bad)}. That is every row: check the column.")
        if len(blocking := bad if needed is None else np.intersect1d(bad, needed)):
            cure = "Correct those rows, or leave them out with --skip-bad-rows."
            raise InputError(f"{_named(table, treatment, blocking)}. {cure}")
        if len(bad):
            announce([f"{_named(table, treatment, bad)}. {plural(len(bad), 'row')} will be left out."])


def _named(table: ColumnTable, treatment: Fallible, rows: Indices) -> str:
    shown = cells.as_text(table.take(rows[:_SHOWN_CELLS], [treatment.name])[treatment.name]).to_pylist()
    faults = ", ".join(map(treatment.fault, shown)) + ", ..." * (len(rows) > len(shown))
    return (
        f"Column {treatment.name!r} holds no {treatment.wanted} at row {listing(rows.tolist(), _NAMED_ROWS)} "
        f"(counting from 0): {faults}"
    )
