"""Where labels are and how they are to be read, and a file's lines as cells by heading."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

from nucal.arrays import Indices
from nucal.labels.keys import Keys
from nucal.labels.picks import KEY, LABEL, ROW, loosely, own_headings
from nucal.labels.values import OWNER, names_among
from nucal.messages import InputError, unknown_name
from nucal.tables.formats.source import Source
from nucal.tables.formats.unicode import as_utf8
from nucal.tables.reading import is_frame, read_table
from nucal.tables.table import ReadOptions, Table, distinct_names, fold_name
from nucal.tables.writing import unescape

Line: TypeAlias = dict[str, Any]

_MOST_TITLE_ROWS = 20
_JSON_LIST = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s]*\[\s*[{\]]")
_BINARY = (b"PK\x03\x04", b"PAR1", b"\x93NUMPY")
_HEADER = re.compile(rb'(?:^|[,;\t]|\xef\xbb\xbf)"?nucal_label(?:_[^,;\t"\r\n]*)?"?(?:[,;\t]|\s*$)')
_PICKS_START = re.compile(rb'(?:\xef\xbb\xbf)?"?nucal_row"?[,;\t]"?nucal_label')
_ANY_KEY = re.compile(r"\bk1[0-9a-f]{20}\b")


@dataclass(frozen=True, eq=False)
class Reading:
    """How labels are read for a pool. The fields from `task` on are as their flags say."""

    pool: Table
    options: ReadOptions
    id: str | None  # The pool's column of ids, or `ROW` for positions.
    unkeyed: Sequence[str]  # The columns that keys leave out.
    ignored: Sequence[str]  # Those that features leave out.
    candidates: Indices | None
    renamed: Collection[str]  # The old names that `rename` has met among the declared and guessed classes.
    task: str | None = None
    properties: Any = None
    tags: bool = False
    tag_separator: str | None = None
    correct: bool = False
    rename: Any = None
    unlabelled: Any = None
    who: str | None = None
    label_column: Any = None

    def __post_init__(self) -> None:
        if self.tag_separator is not None and not (self.tags and self.tag_separator):
            raise InputError("--tag-separator takes the mark between tags, and goes with --tags. Give both.")

    @cached_property
    def property_names(self) -> list[str]:
        return names_among(self.properties, self.pool.columns)

    @cached_property
    def headings(self) -> dict[str, str]:
        return own_headings(self.pool)

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.pool, frozenset(self.unkeyed))


class LabelSource(NamedTuple):
    what: Any  # The name of a pool's column, a `Path`, a frame or dict, or the page's `Merge`.
    who: str = OWNER  # Its labeller, if it was given as in ann=first.csv.


def list_sources(pool: Table, given: Any) -> list[LabelSource]:
    """Return the sources in order, each once. A name that is both a column and a file is the column."""
    sources: dict[Any, LabelSource] = {}
    for one in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        what, who = _source(pool, one)
        name = what if isinstance(what, str | Path) else len(sources)
        earlier = sources[name].who if name in sources else OWNER
        if who and earlier and who != earlier:
            raise InputError(f"{str(what)!r} is given for both {earlier!r} and {who!r}. Keep one.")
        sources[name] = LabelSource(what, who or earlier)
    return list(sources.values())


def _source(pool: Table, given: Any) -> LabelSource:
    if is_frame(given) or isinstance(given, Mapping):
        return LabelSource(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            "`labels` takes files, columns of the pool, and a Series, dict or frame of labels by id. "
            "To give a list of labels with their rows, use tell(rows, labels)."
        )
    columns = set(map(fold_name, pool.columns)) if isinstance(given, str) else set()
    who, _, name = map(str.strip, os.fspath(given).partition("="))
    if not (who and name and isinstance(given, str)) or fold_name(given) in columns or os.path.exists(given):
        who, name = OWNER, os.fspath(given)
    if fold_name(name) in columns:
        return LabelSource(pool.find(name), who)
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return LabelSource(Path(name), who)
    if pool.columns and not Path(name).suffix and os.sep not in name:
        raise InputError(f"There is no file {name!r}. {unknown_name('column', name, pool.columns)}")
    raise InputError(f"There is no file of labels {name!r}, nor such a column. Check the name.")


def property_columns(pool: Table, properties: Iterable[str]) -> dict[str, str]:
    """Return the pool's columns that hold properties, each with its property. They are no features."""
    names = {fold_name(name): name for name in properties}
    return {column: names[fold_name(column)] for column in pool.columns if fold_name(column) in names}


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
