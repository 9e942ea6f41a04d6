"""Reading a file of labels: filled-in picks, a Label Studio export, or a user's own ids and labels."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from nucal.errors import InputError, listing
from nucal.tables import keys, labelstudio
from nucal.tables.export import unescape
from nucal.tables.formats.source import Source, damaged, open_source
from nucal.tables.formats.unicode import as_utf8
from nucal.tables.labels_values import Label, read_labels
from nucal.tables.labelstudio import Record
from nucal.tables.options import ReadOptions
from nucal.tables.picks import HOLDOUT, KEY, LABEL, ROW, own_headings, read_yes_no
from nucal.tables.reading import read_table
from nucal.tables.table import Table, fold_name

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
    is_holdout: bool
    shown: dict[str, str]  # The pool's columns that the file has too, by their names in the pool.

    @property
    def where(self) -> str:
        return f"{self.place} in {self.file}"


@dataclass(frozen=True, eq=False)
class LabelFile:
    name: str
    entries: list[Entry]
    notes: tuple[str, ...]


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


def _read(path: Path, source: Source, pool: Table, id: str | None, options: ReadOptions) -> LabelFile:
    name, separator = source.name, None
    if is_json := bool(_JSON_LIST.match(source.read(0, 4096).replace(b"\0", b""))):
        records, notes = _json_records(source, options)
    else:
        table = read_table(path if path.is_file() else source.path, replace(options, decimal=None))
        names = [unescape(column) for column in table.columns]
        records = [dict(zip(names, row, strict=True)) for row in table.cells(range(len(table)))]
        notes, separator = table.notes, table.separator
    headings = own_headings(pool)
    if labelstudio.is_task_list(records):
        records = labelstudio.from_tasks(name, records)
    elif labelstudio.is_flat_export(records[0].keys() - headings.values()):
        records = labelstudio.from_flat_export(name, records, set(headings.values()), not is_json)
    rows = [{column: _text(value) for column, value in record.items()} for record in records]
    columns = _find_columns(name, rows, headings, id)
    if fold_name(columns.label) != LABEL:
        notes = (*notes, f"The labels of {name} were read from its column {columns.label!r}.")
    typed = [unescape(row.get(columns.label, "")) for row in rows]
    context = (cell for row in rows for column, cell in row.items() if column != columns.label)
    labels = read_labels(name, typed, separator, options.decimal, context)
    entries = (_entry(name, *line, columns) for line in zip(count(1), rows, labels))
    return LabelFile(name, [entry for entry in entries if entry], notes)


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


@dataclass(frozen=True)
class _Columns:
    """A file's own spelling of each heading, or "" if it lacks that column."""

    label: str
    key: str
    id: str
    row: str
    holdout: str
    own: dict[str, str]  # By their names in the pool.


def _find_columns(
    file: str, rows: list[dict[str, str]], headings: dict[str, str], id: str | None
) -> _Columns:
    names = list(dict.fromkeys(name for row in rows for name in row))
    spellings = {fold_name(name): name for name in reversed(names)} | {name: name for name in names}

    def find(heading: str) -> str:
        return spellings.get(heading) or spellings.get(fold_name(heading), "")

    id_column = "" if id is None else find(headings.get(id, id))
    if not (find(KEY) or id_column):
        raise _nothing_to_match_by(file, names, id)
    label = find(LABEL) or _users_label_column(file, names, id_column, headings.values())
    own = {name: find(heading) for name, heading in headings.items() if find(heading) not in ("", label)}
    return _Columns(label, find(KEY), id_column, find(ROW), find(HOLDOUT), own)


def _entry(file: str, number: int, row: dict[str, str], label: Label, columns: _Columns) -> Entry | None:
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
    return Entry(file, place, label, key, id, whole_number(position), _is_holdout(where, mark), shown)


def whole_number(cell: str) -> int | None:
    """Read a row number, however a spreadsheet has formatted it."""
    found = _WHOLE.fullmatch(cell)
    return int(found[1] or re.sub(r"\D", "", found[2])) if found else None


def _nothing_to_match_by(file: str, names: list[str], id: str | None) -> InputError:
    lacks = f"no {KEY} column" if id is None else f"neither {KEY} nor {id!r} as a column"
    by_position = (
        f" If the pool's rows have not moved, --id {ROW} matches by position." if ROW in names else ""
    )
    return InputError(
        f"{file} has {lacks}, so its labels cannot be matched to rows. It has {listing(names, 8)}. "
        f"Use a file that nucal select wrote, or name a column of ids in both files with --id.{by_position}"
    )


def _users_label_column(file: str, names: list[str], id_column: str, own: Iterable[str]) -> str:
    others = [name for name in names if name != id_column and not fold_name(name).startswith("nucal_")]
    in_pool = set(map(fold_name, own))
    guesses = [[name for name in others if fold_name(name) not in in_pool]]
    if not any(fold_name(name) == KEY for name in names):  # In picks, a pool's own `label` is not ours.
        guesses = [others, [name for name in others if fold_name(name) == "label"], *guesses]
    for guess in guesses:
        if len(guess) == 1:
            return guess[0]
    raise InputError(
        f"Cannot tell which column of {file} holds the labels: it has {listing(names, 8)}. "
        f"Name that column {LABEL}."
    )


def _checked_key(where: str, key: str, row_id: str) -> str:
    if keys.is_key(key):
        return key
    if (found := _ANY_KEY.fullmatch(key)) and f"k{found[1]}" > keys.VERSION:
        raise InputError(
            f"The {KEY} of {where} has version {found[1]} of the format, and this nucal reads up to "
            f"version {keys.VERSION[1:]}. Upgrade nucal."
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
