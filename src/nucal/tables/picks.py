"""The columns of picks and predictions. A picks file is all the state there is, and a stored format."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.tables.numbers import read_number
from nucal.tables.table import KeyForm, Rows, Table, fold_name

ROW = "nucal_row"
LABEL = "nucal_label"
HOLDOUT = "nucal_holdout"
KEY = "nucal_key"
PREDICTION = "nucal_prediction"
CONFIDENCE = "nucal_confidence"
STD = "nucal_std"
CANNOT_LABEL = "?"

MOST_COLUMNS = 200
MOST_COPIED_CELLS = 5_000_000
_RESERVED = {ROW, LABEL, HOLDOUT, KEY, PREDICTION, CONFIDENCE, STD}
_YES = {"yes", "y", "true", "t", "x", "1", "1.0", "1,0"}
_NO = {"no", "n", "false", "f", "", "0", "0.0", "0,0"}


def picks_columns(
    pool: Table, chosen: Indices, holdout: Indices, *, unkeyed: Iterable[str] = (), id: str | None = None
) -> dict[str, list[Any]]:
    """Return the picks file's columns. `unkeyed` are the pool's columns that are expected to change."""
    rows = np.concatenate([chosen, holdout]).astype(np.intp)
    marks = {HOLDOUT: [""] * len(chosen) + ["yes"] * len(holdout)} if len(holdout) else {}
    return {
        ROW: rows.tolist(),
        LABEL: [""] * len(rows),
        **own_columns(pool, rows, id),
        **marks,
        KEY: pool.keys(rows, KeyForm(frozenset(unkeyed))) if len(rows) else [],
    }


def prediction_columns(
    table: Table,
    predictions: Array,
    *,
    confidence: Array | None = None,
    std: Array | None = None,
    labels: Mapping[int, Any] | None = None,
    id: str | None = None,
) -> dict[str, list[Any]]:
    """Return the predictions file's columns. Of a very large table's own, only the id is copied."""
    rows = range(len(table))
    columns = {ROW: list(rows), PREDICTION: predictions.tolist()}
    if confidence is not None:
        columns[CONFIDENCE] = confidence.astype(float).round(6).tolist()
    if std is not None:
        columns[STD] = std.tolist()
    if labels is not None:
        columns[LABEL] = [labels.get(row) for row in rows]
    if len(table) * len(table.columns) <= MOST_COPIED_CELLS:
        return columns | own_columns(table, rows, id)
    return columns | {own_headings(table)[name]: table.column(name) for name in _named(table, id)}


def _named(table: Table, id: str | None) -> list[str]:
    return [name for name in table.columns if id is not None and fold_name(name) == fold_name(id)]


def own_columns(table: Table, rows: Rows, id: str | None = None) -> dict[str, list[str]]:
    """Return the cells of `rows` that a person can read: no vectors, and of a very wide table no numbers."""
    places = [place for place, name in enumerate(table.columns) if name not in table.vector_columns]
    if len(places) > MOST_COLUMNS:
        head = table.cells(range(min(len(table), 20)))
        wordy = [p for p in places if any(row[p].strip() and not read_number(row[p]) for row in head)]
        named = map(table.columns.index, _named(table, id))
        places = sorted({*named, *wordy[:MOST_COLUMNS]})
    cells = table.cells(rows) if places and len(rows) else []
    headings = own_headings(table)
    return {headings[table.columns[place]]: [row[place] for row in cells] for place in places}


def own_headings(table: Table) -> dict[str, str]:
    """Return the heading of each of the table's columns in our files: its name, unless that is ours."""
    taken = _RESERVED | {fold_name(name) for name in table.columns}
    headings = {}
    for name in table.columns:
        heading = name
        if fold_name(name) in _RESERVED:
            while fold_name(heading) in taken:
                heading = f"pool_{heading}"
            taken.add(fold_name(heading))
        headings[name] = heading
    return headings


def read_yes_no(cell: str) -> bool | None:
    """Return what a cell says, or None if it is neither a yes nor a no. A blank is a no."""
    word = cell.strip().casefold()
    return True if word in _YES else False if word in _NO else None


def marked_rows(pool: Table, column: str) -> Indices:
    """Return the rows that have a yes in `column`."""
    cells = pool.column(column)
    answers = [read_yes_no(cell) for cell in cells]
    if None in answers:
        row = answers.index(None)
        raise InputError(
            f"Column {column!r} holds {cells[row][:40]!r} at row {row} (counting from 0). "
            "Mark the rows that may be picked with yes, true or 1, and the rest with no, false, 0 or nothing."
        )
    return np.flatnonzero(np.array(answers, bool))
