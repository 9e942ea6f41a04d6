"""The lines of a labels file as cells by heading, before anything is known of what they mean."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from nucal.errors import InputError
from nucal.labels.picks import KEY, LABEL, ROW, loosely
from nucal.tables.formats.source import Source
from nucal.tables.formats.unicode import as_utf8
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions, distinct_names
from nucal.tables.writing import unescape

Line: TypeAlias = dict[str, Any]

_MOST_TITLE_ROWS = 20
_JSON_LIST = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s]*\[\s*[{\]]")
_BINARY = (b"PK\x03\x04", b"PAR1", b"\x93NUMPY")
_HEADER = re.compile(rb'(?:^|[,;\t]|\xef\xbb\xbf)"?nucal_label(?:_[^,;\t"\r\n]*)?"?(?:[,;\t]|\s*$)')
_PICKS_START = re.compile(rb'(?:\xef\xbb\xbf)?"?nucal_row"?[,;\t]"?nucal_label')
_ANY_KEY = re.compile(r"\bk1[0-9a-f]{20}\b")


@dataclass(frozen=True)
class Sheet:
    name: str
    records: list[Line]
    notes: tuple[str, ...] = ()
    separator: str | None = None
    is_json: bool = False
    is_frame: bool = False  # Whether its cells are a program's own values.
    has_annotators: bool = False  # Whether it was Label Studio that named the labellers.
    is_unseen: bool = False  # Whether its lines are only in a journal, where the user cannot delete them.

    @cached_property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.records)))

    @cached_property
    def cells(self) -> dict[str, list[str]]:
        """Each column, as text."""
        return {name: [self._text(line.get(name)) for line in self.records] for name in self.headings}

    def _text(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if self.is_frame:
            from nucal.tables.cells import spell  # It brings in Arrow, which plain arrays do not need.

            return spell(value)
        return "" if value is None or value != value else json.dumps(value, ensure_ascii=False)


def read_sheets(
    path: Path, source: Source, id: str | None, options: ReadOptions, *, check_quotes: bool = True
) -> list[Sheet]:
    """Return a sheet for each header in the file. Rounds that are joined need not have the same columns."""
    if _JSON_LIST.match(source.read(0, 4096).replace(b"\0", b"")):
        return [_json_sheet(source, options)]
    options = replace(options, decimal=None, transpose=False, error_cells=True)
    readable = path if path.is_file() else source.path  # A stream has been read already, into a copy.
    data = source.read(0, source.size)
    if _PICKS_START.match(data) and len(data.strip().splitlines()) == 1:  # A round of no picks.
        return []
    pieces = [] if data.startswith(_BINARY) else _joined_files(data)
    if len(pieces) < 2:
        sheets = list(_table_sheets(source.name, readable, id, options))
    else:
        sheets = []
        with TemporaryDirectory() as folder:
            for piece in pieces:
                (copy := Path(folder, path.name)).write_bytes(piece)
                sheets += _table_sheets(source.name, copy, id, options)
    for sheet in sheets if check_quotes else ():
        _refuse_swallowed_lines(sheet, source, options)
    return sheets


def _joined_files(data: bytes) -> list[bytes]:
    """Cut before each header, which follows a cell at once if the file before it lacked a last line end."""
    starts, offset = [], 0
    for line in data.splitlines(keepends=True):
        if LABEL.encode() in line and _HEADER.search(line):
            found = _PICKS_START.search(line)
            is_glued = found and _ANY_KEY.search(line[: found.start()].decode(errors="replace"))
            starts.append(offset + (found.start() if found and is_glued else 0))
        offset += len(line)
    pieces = (data[start:stop] for start, stop in pairwise([0, *starts[1:], len(data)]))
    return [piece for piece in pieces if len(piece.strip().splitlines()) > 1]


def _table_sheets(name: str, path: Path, id: str | None, options: ReadOptions) -> Iterator[Sheet]:
    wanted = {KEY, loosely(id or KEY)}
    table = read_table(path, options)
    if not table.columns:
        raise InputError(
            f"{table.name} is an array, which does not say whose labels it holds. Save a table with the "
            f"columns {ROW} (the position in the pool, from 0) and {LABEL}, and add --id {ROW}."
        )
    grid, notes = [list(table.columns), *table.cells(range(len(table)))], table.notes
    if wanted.isdisjoint(map(loosely, grid[0])):  # The title of a narrow table can pass for its header.
        bare = read_table(path, replace(options, header=False))
        rows = bare.cells(range(len(bare)))
        for place, row in enumerate(rows[:-1][:_MOST_TITLE_ROWS]):
            if wanted.intersection(map(loosely, row)):
                grid, notes = rows[place:], bare.notes
                break
    pasted = [place for place, row in enumerate(grid) if place and KEY in row and ROW in row]
    for start, stop in pairwise([0, *pasted, len(grid)]):
        names = distinct_names(map(unescape, grid[start]))
        if records := [dict(zip(names, row, strict=True)) for row in grid[start + 1 : stop]]:
            yield Sheet(name, records, () if start else notes, table.separator)


def _refuse_swallowed_lines(sheet: Sheet, source: Source, options: ReadOptions) -> None:
    """Two stray quotes make one cell of all that lies between them, which then holds whole lines' cells."""
    if not (mark := sheet.separator):
        return
    for record in sheet.records:
        for heading, cell in record.items():
            if len(lines := re.split(r"\r\n|\r|\n", cell)) < 2:
                continue
            # Prose has commas too, but with spaces after them.
            counts = [len(re.findall(rf"{re.escape(mark)}(?! )", line)) for line in lines]
            place, gaps = list(record).index(heading), len(record) - 1
            is_tabular = (
                counts[0] >= gaps - place and counts[-1] >= place and min(counts[1:-1], default=gaps) >= gaps
            )
            if _ANY_KEY.search(cell) or is_tabular:
                text, _ = as_utf8(source, options.encoding)
                start = text.read(0, text.size).find(('"' + cell.replace('"', '""')).encode())
                line = text.line_at(max(start, 0))
                raise InputError(
                    f"A quote on line {line:,} of {sheet.name} is closed on line {line + len(lines) - 1:,}, "
                    "so the lines between them would be one cell, and their labels lost. Delete both quotes."
                )


def _json_sheet(source: Source, options: ReadOptions) -> Sheet:
    text, notes = as_utf8(source, options.encoding)
    with text.parsed(ValueError, RecursionError):
        records = json.loads(text.path.read_text("utf-8-sig"))
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{source.name} holds no list of tasks or rows. Export the labels again.")
    return Sheet(source.name, records, tuple(notes), is_json=True)
