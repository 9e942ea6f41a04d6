"""Reading a file of labels: filled-in picks, a Label Studio export, or a user's own ids and labels."""

import json
import re
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from nucal.errors import InputError
from nucal.labels import keys_v1, labelstudio
from nucal.labels.columns import LabelColumns, find_columns, loosely
from nucal.labels.labels import Asking
from nucal.labels.labelstudio import Record
from nucal.labels.picks import HOLDOUT, KEY, LABEL, PREDICTION, ROW, own_headings, read_yes_no
from nucal.labels.values import Label, labels_from_values, read_labels
from nucal.tables.export import unescape
from nucal.tables.formats.source import Source, damaged, open_source
from nucal.tables.formats.unicode import as_utf8
from nucal.tables.numbers import read_number
from nucal.tables.options import ReadOptions
from nucal.tables.reading import read_table
from nucal.tables.table import Table, distinct_names, fold_name

_MOST_TITLE_ROWS = 20
_JSON_LIST = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s]*\[\s*[{\]]")
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?|([0-9]{1,3}(?:[., '\xa0][0-9]{3}){1,5})")
_ANY_KEY = re.compile(r"k([0-9])[0-9a-z]{8,}")


@dataclass(frozen=True, eq=False)
class Entry:
    """One line of a labels file."""

    file: str
    place: str  # For messages, as in "nucal_row 7".
    label: Label
    key: str  # "" if it has none; so for `id`.
    id: str
    position: int | None
    asking: Asking
    shown: dict[str, str]  # The pool's columns that the file has too, by their names in the pool.

    @property
    def where(self) -> str:
        return f"{self.place} in {self.file}"


@dataclass(frozen=True, eq=False)
class LabelFile:
    name: str
    id: str | None  # The pool's column that its ids are from, or `ROW` for positions.
    entries: list[Entry]
    notes: tuple[str, ...]
    spare: list[str]  # Headings that are neither ours nor the pool's.
    respelt: tuple[tuple[str, str], ...]  # The pool's names with headings that match only loosely.


def read_label_file(path: Path, pool: Table, id: str | None, options: ReadOptions) -> LabelFile:
    """Read the labels in `path`. `id` is the pool's column of ids, if the user named one.

    The reading flags describe the pool, so they are used only if the file cannot be read without them.
    """
    try:
        source = open_source(path)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error
    plain = ReadOptions(decimal=options.decimal, encoding="utf-8" if options.encoding else None)
    try:
        return _read(path, source, pool, id, plain)
    except InputError as error:
        if options == plain:
            raise
        try:
            return _read(path, source, pool, id, options)
        except InputError:
            if options.encoding:
                raise
            raise error from None


def is_filled_in(path: Path) -> bool:
    """Tell whether a file may hold labels that someone has entered."""
    try:
        records, *_ = _records(path, open_source(path), None, ReadOptions())
        if labelstudio.is_task_list(records):
            return any(map(labelstudio.annotations_of, records))
    except (InputError, OSError):
        return False
    names = {loosely(name): name for name in records[0]}
    if KEY not in names:
        return (LABEL in names or "label" in names) and PREDICTION not in names
    return LABEL not in names or any(_text(record.get(names[LABEL])).strip() for record in records)


def _records(
    path: Path, source: Source, id: str | None, options: ReadOptions
) -> tuple[list[Record], tuple[str, ...], str | None]:
    """Return the rows, the reader's notes and the separator."""
    if _is_json_list(source):
        return *_json_records(source, options), None
    readable = path if path.is_file() else source.path  # A stream has been read already, into a copy.
    return _table_records(readable, id, replace(options, decimal=None))


def _is_json_list(source: Source) -> bool:
    return bool(_JSON_LIST.match(source.read(0, 4096).replace(b"\0", b"")))


def _read(path: Path, source: Source, pool: Table, id: str | None, options: ReadOptions) -> LabelFile:
    name = source.name
    records, notes, separator = _records(path, source, id, options)
    headings = own_headings(pool)
    if labelstudio.is_task_list(records):
        records = labelstudio.from_tasks(name, records)
    elif labelstudio.is_flat_export(records[0].keys() - headings.values()):
        records = labelstudio.from_flat_export(
            name, records, set(headings.values()), not _is_json_list(source)
        )
    return from_records(name, records, pool, id, notes=notes, separator=separator, decimal=options.decimal)


def from_records(
    name: str,
    records: list[Record],
    pool: Table,
    id: str | None,
    *,
    notes: tuple[str, ...] = (),
    separator: str | None = None,
    decimal: str | None = None,
    given: list[Record] | None = None,
) -> LabelFile:
    """Read lines of cells by heading. `given` holds the same lines as a program's own values."""
    headings = own_headings(pool)
    rows = [{column: _text(value) for column, value in record.items()} for record in records]
    columns = find_columns(name, list(dict.fromkeys(chain.from_iterable(rows))), headings, id)
    if loosely(columns.label) != LABEL:
        notes = (*notes, f"The labels of {name} were read from its column {columns.label!r}.")
    typed = [unescape(row.get(columns.label, "")) for row in rows]
    context = (cell for row in rows for column, cell in row.items() if column != columns.label)
    if given is None:
        labels = read_labels(name, typed, separator, decimal, context)
    else:
        labels = labels_from_values([record[columns.label] for record in given])
    entries = (_entry(name, *line, columns) for line in zip(count(1), rows, labels))
    respelt = tuple((own, h) for own, h in columns.own.items() if fold_name(h) != fold_name(headings[own]))
    return LabelFile(name, id, [entry for entry in entries if entry], notes, columns.spare, respelt)


def _table_records(
    path: Path, id: str | None, options: ReadOptions
) -> tuple[list[Record], tuple[str, ...], str | None]:
    wanted = {KEY, loosely(id or KEY)}
    table = read_table(path, options)
    if not table.columns:
        raise InputError(
            f"{table.name} is an array, which does not say whose labels it holds. Save a table with the "
            f"columns {ROW} (the position in the pool, from 0) and {LABEL}, and add --id {ROW}."
        )
    header, rows, notes = list(table.columns), table.cells(range(len(table))), table.notes
    if wanted.isdisjoint(map(loosely, header)):  # The title of a narrow table can pass for its header.
        bare = read_table(path, replace(options, header=False))
        grid = bare.cells(range(len(bare)))
        for place, row in enumerate(grid[:-1][:_MOST_TITLE_ROWS]):
            if wanted.intersection(map(loosely, row)):
                header, rows, notes = row, grid[place + 1 :], bare.notes
                break
    names = distinct_names(map(unescape, header))
    return [dict(zip(names, row, strict=True)) for row in rows], notes, table.separator


def _json_records(source: Source, options: ReadOptions) -> tuple[list[Record], tuple[str, ...]]:
    text, notes = as_utf8(source, options.encoding)
    try:
        records = json.loads(text.path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise damaged(source.name, error) from error
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{source.name} holds no list of tasks or rows. Export the labels again.")
    return records, tuple(notes)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or value != value else json.dumps(value, ensure_ascii=False)


def _entry(file: str, number: int, row: dict[str, str], label: Label, columns: LabelColumns) -> Entry | None:
    key, id, position, mark = (
        row.get(name, "").strip() if name else ""
        for name in (columns.key, columns.id, columns.row, columns.holdout)
    )
    if not (key or id or label.text):
        return None
    place = f"id {id!r}" if id else f"{ROW} {position[:20]}" if position else f"data row {number}"
    where = f"{place} in {file}"
    if not (id or columns.key):
        raise InputError(f"The label in {where} has no id. Fill it in, or delete that line.")
    key = _checked_key(where, key.lower(), id)
    shown = {name: row.get(heading, "") for name, heading in columns.own.items()}
    round, order, chance, flags = (row.get(name, "").strip() if name else "" for name in columns.asking)
    drawn = read_number(chance, "," if "," in chance else ".")
    asking = Asking(
        whole_number(round),
        whole_number(order),
        _is_holdout(where, mark),
        drawn[0] if drawn and 0 < drawn[0] <= 1 else None,
        unescape(flags) or None,
        tuple((name, unescape(row[name])) for name in columns.spare if row.get(name)),
    )
    return Entry(file, place, label, key, id, whole_number(position), asking, shown)


def whole_number(cell: str) -> int | None:
    """Read a row number, however a spreadsheet has formatted it."""
    found = _WHOLE.fullmatch(cell)
    return int(found[1] or re.sub(r"\D", "", found[2])) if found else None


def _checked_key(where: str, key: str, row_id: str) -> str:
    if keys_v1.is_key(key):
        return key
    if (found := _ANY_KEY.fullmatch(key)) and f"k{found[1]}" > keys_v1.VERSION:
        raise InputError(
            f"The {KEY} of {where} has version {found[1]} of the format, and this nucal reads up to "
            f"version {keys_v1.VERSION[1:]}. Upgrade nucal."
        )
    if row_id:
        return ""
    raise InputError(
        f"The {KEY} of {where} is {repr(key[:40]) if key else 'blank'}, so its label cannot be matched to a "
        "row. Copy the key back from the picks as they were written, or name a column of ids with --id."
    )


def _is_holdout(where: str, mark: str) -> bool:
    answer = read_yes_no(mark)
    if answer is None:
        raise InputError(f"The {HOLDOUT} of {where} is {mark[:40]!r}. Make it yes, or leave it blank.")
    return answer
