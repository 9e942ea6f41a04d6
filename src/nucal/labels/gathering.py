"""All the labels so far, from any mix of files and columns, each on its row of the pool."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from nucal.errors import InputError, listing, unknown_name
from nucal.labels.files import Entry, LabelFile, read_label_file
from nucal.labels.frames import read_label_frame
from nucal.labels.labels import Asking, Labels
from nucal.labels.matching import match_by_id, match_by_key
from nucal.labels.merging import LIKE_MISSING, Vote, merge
from nucal.labels.picks import CANNOT_LABEL, KEY, ROW
from nucal.labels.values import read_labels, trimmed
from nucal.tables.numbers import read_number
from nucal.tables.options import ReadOptions
from nucal.tables.reading import is_frame
from nucal.tables.table import Table, fold_name
from nucal.wording import Note, announce

_WHOLE_POOL = 0.9
_FEW_LABELLED = 0.25


def split_sources(pool: Table, sources: Any) -> tuple[list[str], list[Any]]:
    """Sort sources into the pool's columns, and files or frames. A name that is both is a column."""
    several = sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    frames = [source for source in several if is_frame(source) or isinstance(source, Mapping)]
    named = [source for source in several if isinstance(source, str | os.PathLike)]
    if len(frames) + len(named) < len(several):
        raise InputError(
            "`labels` takes files, columns of the pool, and a Series, dict or frame of labels by id. "
            "To give a list of labels with their rows, use tell(rows, labels)."
        )
    names = {fold_name(name) for name in pool.columns}
    columns, files = [], []
    for given in dict.fromkeys(named):
        if fold_name(source := os.fspath(given)) in names and isinstance(given, str):
            columns.append(pool.find(source))
        elif source == "-" or (os.path.exists(source) and not os.path.isdir(source)):
            files.append(Path(source))
        elif pool.columns and not Path(source).suffix and os.sep not in source:
            raise InputError(f"There is no file {source!r}. {unknown_name('column', source, pool.columns)}")
        else:
            raise InputError(f"There is no file of labels {source!r}, nor such a column. Check the name.")
    return columns, [*files, *frames]


def gather_labels(
    pool: Table,
    columns: Sequence[str],
    sources: Sequence[Any],
    *,
    options: ReadOptions,
    id: str | None = None,
    unkeyed: Collection[str] = (),
    ignored: Collection[str] = (),
    task: str | None = None,
) -> Labels:
    """Read, match and merge. `unkeyed` and `ignored` are the columns left out of keys and of features."""
    votes, notes = [], []
    for number, name in enumerate(columns):
        filled, remarks = _filled_cells(pool, name)
        votes += _in_column(pool, name, filled, number, options)
        notes += remarks
    files = [
        _without_filler(
            read_label_file(s, pool, id, options) if isinstance(s, Path) else read_label_frame(s, pool, id),
            pool,
        )
        for s in sources
    ]
    rows, moves = _match(pool, files, unkeyed, ignored, {vote.row for vote in votes})
    for number, file in enumerate(files, start=len(columns)):
        votes += [Vote(rows[e], e.label, number, e.where) for e in file.entries if e in rows and e.label.text]
    merged = merge([vote for vote in votes if vote.label.text != CANNOT_LABEL], task)
    refused = {vote.row for vote in votes if vote.label.text == CANNOT_LABEL} - merged.values.keys()
    announce([*notes, *(note for file in files for note in file.notes), *moves, *merged.notes], Note)
    entries = [(rows[entry], entry.asking) for file in files for entry in file.entries if entry in rows]
    labels = Labels(_asked(entries), task=merged.task, reason=merged.reason)
    return labels.with_values(merged.values, sorted(refused))


def _asked(entries: list[tuple[int, Asking]]) -> dict[int, Asking]:
    """Return the rows in order of asking. One that is listed twice keeps its first, and stays held out."""
    asked: dict[int, Asking] = {}
    for row, asking in sorted(entries, key=lambda entry: (entry[1].order is None, entry[1].order)):
        first = asked.setdefault(row, asking)
        extras = tuple((dict(asking.extras) | dict(first.extras)).items())
        asked[row] = replace(asking if asking.is_holdout > first.is_holdout else first, extras=extras)
    return asked


def _without_filler(file: LabelFile, pool: Table) -> LabelFile:
    """A list of nearly the whole pool is like a column of it: its blanks are rows that nobody has picked."""
    filled = [entry for entry in file.entries if entry.key or entry.label.text]
    if len(file.entries) < _WHOLE_POOL * len(pool) or len(filled) == len(file.entries):
        return file
    note = f"{file.name} lists the whole pool or nearly, so its rows with no label may still be picked."
    return replace(file, entries=filled, notes=(*file.notes, note))


def _filled_cells(pool: Table, name: str) -> tuple[dict[int, str], list[str]]:
    """R and databases write a word where others leave a blank. Elsewhere NA may well be a class."""
    filled = {row: cell for row, cell in enumerate(pool.column(name)) if trimmed(cell)}
    present = {row: cell for row, cell in filled.items() if trimmed(cell).casefold() not in LIKE_MISSING}
    if len(present) < len(filled) == len(pool) and (
        len(present) < _FEW_LABELLED * len(pool) or all(map(read_number, set(present.values())))
    ):
        absent = len(pool) - len(present)
        return present, [f"Took {absent:,} cell(s) of column {name!r} given as NA or the like for blanks."]
    return filled, []


def _in_column(
    pool: Table, name: str, filled: dict[int, str], source: int, options: ReadOptions
) -> list[Vote]:
    nearby = chain.from_iterable(pool.cells(range(min(len(pool), 50))))
    labels = read_labels(f"Column {name!r}", list(filled.values()), pool.separator, options.decimal, nearby)
    return [
        Vote(row, label, source, f"row {row} in column {name!r}")
        for row, label in zip(filled, labels, strict=True)
    ]


def _match(
    pool: Table,
    files: list[LabelFile],
    unkeyed: Collection[str],
    ignored: Collection[str],
    taken: set[int],
) -> tuple[dict[Entry, int], list[str]]:
    rows = match_by_key(pool, files, unkeyed, ignored, taken)
    notes = []
    for file in files:
        notes += _moves(file, rows)
        id = file.id
        if id is not None and (left := [entry for entry in file.entries if entry.id and entry not in rows]):
            by_id = match_by_id(pool, id, left)
            rows |= by_id
            if edited := [entry for entry in by_id if entry.key]:
                notes.append(f"Edited since {file.name} was written, and matched by id: {_named(edited)}.")
        gone = [entry for entry in file.entries if entry not in rows]
        lost = [entry for entry in gone if entry.label.text not in ("", CANNOT_LABEL)]
        if lost or (gone and len(gone) == len(file.entries)):
            raise _rows_gone(pool, file, lost or gone, id, len(gone) == len(file.entries))
        if gone:
            notes.append(f"Unlabelled in {file.name}, and no longer in the pool: {_named(gone)}.")
    return rows, notes


def _moves(file: LabelFile, rows: dict[Entry, int]) -> list[str]:
    moved = [(e.position, rows[e]) for e in file.entries if e in rows and e.position not in (None, rows[e])]
    if not moved:
        return []
    note = f"{len(moved):,} row(s) of {file.name} have moved in the pool, and were found again by {KEY}."
    if {old for old, _ in moved} == {new for _, new in moved}:
        note += (
            " They have only traded places with each other. Unless you moved them, some of that file's "
            "columns were sorted without the rest, and its labels are beside the wrong keys: undo that sort."
        )
    return [note]


def _named(entries: list[Entry]) -> str:
    rest = f" and {len(entries) - 10:,} more" if len(entries) > 10 else ""
    return ", ".join(entry.place for entry in entries[:10]) + rest


def _rows_gone(
    pool: Table, file: LabelFile, gone: list[Entry], id: str | None, none_found: bool
) -> InputError:
    if id is not None and all(entry.id for entry in gone):
        cause = f"Column {id!r} of the pool has no such id. Correct the ids, or delete those lines."
    elif not pool.columns:
        cause = (
            "They were removed or changed, if only to another precision, or this is another pool. Restore "
            f"them; or, if the rows are the same and have not moved, match by position with --id {ROW}."
        )
    elif file.spare and none_found:
        cause = (
            f"The pool has no column {listing(file.spare)}. If it had, put that back, or name a column of "
            "ids with --id. Otherwise, check that this is the same pool."
        )
    else:
        cause = (
            "They were removed or edited, or this is another pool. Restore them, or delete those lines. "
            "To follow edited rows, name a column of ids with --id; if a column was added or filled in, "
            "name it with --ignore."
        )
    return InputError(
        f"{len(gone):,} of the {len(file.entries):,} rows of {file.name} are gone from the pool: "
        f"{_named(gone)}. {cause}"
    )
