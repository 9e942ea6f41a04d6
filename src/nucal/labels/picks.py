"""The columns of picks and predictions. A picks file is all the state there is, and a stored format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, starmap
from typing import Any

import numpy as np

from nucal.arrays import Indices
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.spreadsheets import FAILED_LOOKUP
from nucal.labels.values import CANNOT_LABEL, OWNER
from nucal.labels.values import as_cell as as_cell
from nucal.messages import InputError
from nucal.results import ROW as ROW
from nucal.tables.notation import read_number
from nucal.tables.table import Rows, Table, fold_name

LABEL = "nucal_label"
HOLDOUT = "nucal_holdout"
KEY = "nucal_key"
ROUND = "nucal_round"
ORDER = "nucal_order"
CHANCE = "nucal_chance"
FLAGS = "nucal_flags"
AMONG = "nucal_among"
ANSWER = "nucal_answer"
AUDIT = "nucal_audit"
WHO = "nucal_who"  # Whose a line's label is.
LABELLERS = "nucal_labellers"  # Each labeller's answer for a row, as JSON. The line's label is the owner's.
AGAIN = "nucal_again"
CONSENSUS = "nucal_consensus"
PREDICTION = "nucal_prediction"
CONFIDENCE = "nucal_confidence"
STD = "nucal_std"
FINAL = "nucal_final"
FINAL_FROM = "nucal_final_from"

MOST_COLUMNS = 200
MOST_COPIED_CELLS = 5_000_000

OPTIONAL = (ROUND, ORDER, CHANCE, FLAGS, AMONG, ANSWER, AUDIT, AGAIN)  # The first picks had none of these.
BOOKKEEPING = (ROW, HOLDOUT, KEY, WHO, LABELLERS, *OPTIONAL)
_RESERVED = {*BOOKKEEPING, LABEL, PREDICTION, CONFIDENCE, STD}
_LAST = ("nucal_low", "nucal_high", "nucal_unfamiliar")  # Programs rely on the places of the other columns.
_YES = {"yes", "y", "true", "t", "x", "1", "1.0", "1,0"}
_NO = {"no", "n", "false", "f", "", "0", "0.0", "0,0"}


def picks_columns(keys: Keys, labels: Labels, rows: list[int], id: str | None) -> dict[str, list[Any]]:
    """Return the columns of the picks file for `rows`."""
    return laid_out(labels, rows, own_columns(keys.table, rows, id), keys.of(rows))


def answer_columns(
    keys: Keys, labels: Labels, asked: list[tuple[int, str]], id: str | None
) -> dict[str, list[Any]]:
    """Return picks with a line for each row and labeller in `asked`. It shows nothing of the others'."""
    rows = [row for row, _ in asked]
    askings = (
        replace(labels.asked[row], extras=(), stamp=None, again=labels.asked[row].again & {who})
        for row, who in asked
    )
    lines = replace(labels, asked=dict(enumerate(askings)))
    lines = lines.showing(dict(enumerate(starmap(labels.answer, asked))))
    columns = laid_out(lines, list(lines.asked), own_columns(keys.table, rows, id), keys.of(rows))
    return columns | {ROW: rows, WHO: [who for _, who in asked]}


def laid_out(
    labels: Labels, rows: list[int], own: Mapping[str, list[str]], keys: list[str]
) -> dict[str, list[Any]]:
    """Return picks from the rows' own cells and keys. An optional column is there if some row needs it."""
    asked = [labels.asked[row] for row in rows]
    extras = [dict(asking.extras) for asking in asked]
    later: dict[str, list[Any]] = {
        ROUND: [asking.round.number for asking in asked],
        ORDER: [asking.order for asking in asked],
        CHANCE: [asking.chance for asking in asked],
        FLAGS: [asking.round.cell for asking in asked],
        AMONG: [asking.round.among and str(asking.round.among) for asking in asked],
        ANSWER: [asking.stamp for asking in asked],
        AUDIT: [asking.audit for asking in asked],
        AGAIN: [as_cell(asking.again) if asking.again else None for asking in asked],
        LABELLERS: [_answers_cell(labels, row) if row in labels.answers else None for row in rows],
        **{name: [cells.get(name) for cells in extras] for name in dict.fromkeys(chain(*extras))},
    }
    labels = labels.showing({row: labels.answer(row) for row in rows})
    marks = ["yes" * asking.is_holdout for asking in asked]
    return {
        ROW: rows,
        **{label_heading(name): _cells_to_fill(part, rows) for name, part in labels.by_column().items()},
        **own,
        **({HOLDOUT: marks} if any(marks) else {}),
        KEY: keys,
        **{heading: column for heading, column in later.items() if any(column)},
    }


def _answers_cell(labels: Labels, row: int) -> str:
    def written(label: Any, task: str | None) -> Any:
        if isinstance(label, dict):
            return {name: written(part, labels.tasks[name][0]) for name, part in label.items()}
        return label if label is None or task == "regression" else as_cell(label)

    said = {who: written(label, labels.task) for who, label in labels.answers[row].items() if who != OWNER}
    return json.dumps(said, ensure_ascii=False, sort_keys=True)


def label_heading(name: str) -> str:
    """Return the heading of a property's labels, or with "" that of single labels and tags."""
    return f"{LABEL}_{name}" if name else LABEL


def loosely(name: str) -> str:
    """Return a heading without what people change when they tidy it: "Nucal Key" is nucal_key."""
    return fold_name(name).replace(" ", "_")


def property_in(heading: str) -> str | None:
    """Undo `label_heading`, however the heading was tidied. Return None for any other heading."""
    found = re.fullmatch(r"nucal[ _]label(?:[ _](.+))?", heading.strip(), re.IGNORECASE | re.DOTALL)
    return found and (found[1] or "")


def label_cells(labels: Labels, rows: Sequence[int]) -> dict[str, list[Any]]:
    """Return the labels of `rows` as cells: classes and tags as text, and measurements as numbers."""
    return {
        label_heading(name): [
            label if label is None or part.task == "regression" else as_cell(label) for label in part.of(rows)
        ]
        for name, part in labels.by_column().items()
    }


def _cells_to_fill(labels: Labels, rows: list[int]) -> list[Any]:
    """A Parquet column has one type, so measurements that stand beside a question mark are text too."""
    cells = label_cells(labels, rows)[LABEL]
    if labels.refused.isdisjoint(rows) and any(isinstance(cell, float) for cell in cells):
        return cells
    cells = [f"'{cell}" if cell in FAILED_LOOKUP else cell for cell in cells]  # Or it would count as a blank.
    return [
        CANNOT_LABEL if row in labels.refused else "" if cell is None else str(cell)
        for row, cell in zip(rows, cells, strict=True)
    ]


def copied_to_predictions(table: Table, id: str | None) -> dict[str, str]:
    """Return the table's own columns that go beside predictions, by heading. If it is very large, the id."""
    if len(table) * len(table.columns) <= MOST_COPIED_CELLS:
        return _readable(table, id)
    return {own_headings(table)[name]: name for name in _named(table, id)}


def prediction_columns(
    table: Table, answers: Mapping[str, list[Any]], copied: Mapping[str, str], first_row: int = 0
) -> dict[str, list[Any]]:
    """Return the predictions file's columns for a table, or for the block of one at `first_row`."""
    columns = {ROW: list(range(first_row, first_row + len(table))), **answers}
    ours = set(map(fold_name, columns))
    for heading, own in _cells_under(copied, table, range(len(table))).items():
        free = heading
        while fold_name(free) in ours or (free != heading and free in copied):
            free = f"pool_{free}"
        columns[free] = own
    finals = [heading for heading in answers if heading.startswith(FINAL)]
    last = {heading: columns.pop(heading) for heading in (*_LAST, *finals) if heading in columns}
    return columns | last


def _named(table: Table, id: str | None) -> list[str]:
    return [name for name in table.columns if id is not None and fold_name(name) == fold_name(id)]


def own_columns(table: Table, rows: Rows, id: str | None = None) -> dict[str, list[str]]:
    """Return the cells of `rows` that a person can read."""
    return _cells_under(_readable(table, id), table, rows)


def _cells_under(names: Mapping[str, str], table: Table, rows: Rows) -> dict[str, list[str]]:
    if not (names and len(rows)):
        return {heading: [] for heading in names}
    from nucal.tables.cells import strings  # It brings in Arrow, which plain arrays do not need.

    taken = table.take(rows, list(names.values()))
    return {heading: strings(taken[name]) for heading, name in names.items()}


def _readable(table: Table, id: str | None) -> dict[str, str]:
    """Return columns' names by their headings: no vectors, and of a very wide table no numbers."""
    places = [place for place, name in enumerate(table.columns) if name not in table.vector_columns]
    if len(places) > MOST_COLUMNS:
        head = table.cells(range(min(len(table), 20)))
        wordy = [p for p in places if any(row[p].strip() and not read_number(row[p]) for row in head)]
        named = map(table.columns.index, _named(table, id))
        places = sorted({*named, *wordy[:MOST_COLUMNS]})
    headings = own_headings(table)
    return {headings[table.columns[place]]: table.columns[place] for place in places}


def own_headings(table: Table) -> dict[str, str]:
    """Return the heading of each of the table's columns in our files: its name, unless that is ours."""
    taken = _RESERVED | {fold_name(name) for name in table.columns}
    headings = {}
    for name in table.columns:
        heading = name
        if fold_name(name) in _RESERVED or property_in(name):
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
