"""CSV, TSV and their like, cut into parts that can each be read alone."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, zip_longest

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nucal.messages import InputError
from nucal.tables import cells, limits
from nucal.tables.columnar import ColumnTable
from nucal.tables.formats import grid
from nucal.tables.formats.grid import HEAD_ROWS, is_value
from nucal.tables.formats.source import Source
from nucal.tables.notation import possible_marks
from nucal.tables.table import ReadOptions

NO_SEPARATOR = "\x1f"  # For a file of one column.
# What may lie between the quotes of a cell.
_QUOTED = {
    "across lines": r'[^"]*+(?:""[^"]*+)*',
    "within lines": r'[^"\r\n]*+(?:""[^"\r\n]*+)*',
    "none": "(?!)",
}
_CANDIDATES = "\t;|,"  # Ties go to the first: a comma is the likeliest to be part of a cell.


@dataclass(frozen=True)
class Dialect:
    """A quote counts only if it opens a cell and its partner closes it; any other is part of the text.

    So one stray quote cannot swallow the rows after it. For a pair of them, see `QuoteSurvey`.
    """

    separator: str
    padded: bool = False  # Whether a space follows each separator.
    quoting: str = "across lines"

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        mark = re.escape(self.separator)
        lead = " *+" if self.padded else ""
        end = r" *(?:\r\n|\r|\n|\Z)| +" if self.separator == " " else rf"{mark}|\r\n|\r|\n|\Z"
        return re.compile(rf'{lead}(?:"({_QUOTED[self.quoting]})" *?|([^{mark}\r\n]*+))({end})')

    @cached_property
    def opening_quote(self) -> re.Pattern[bytes]:
        """Matches a quote that starts a cell; group 1 is the rest of the cell, if it is well closed."""
        ends = re.escape(self.separator) + r"\r\n"
        starts = ends + " " * self.padded
        return re.compile(rf'"(?<![^{starts}]")({_QUOTED[self.quoting]}"( *)(?![^{ends}]))?'.encode())

    @cached_property
    def plain_run(self) -> re.Pattern[bytes]:
        """Matches up to the next quoted cell that is ill closed, or holds a quote, tab or line end."""
        ends = re.escape(self.separator) + r"\r\n"
        starts = ends + " " * self.padded
        return re.compile(rf'(?:[^"]++|"(?<=[^{starts}]")|"[^"\r\n\t]*+"(?![^{ends}]))*+'.encode())

    def rows(self, text: str) -> Iterator[tuple[list[str], int]]:
        """Yield each row's cells, and where the row starts in `text`."""
        row: list[str] = []
        start = 0
        for found in self._cell.finditer(text):
            quoted, bare, end = found.groups()
            if not row and found.start() == len(text):
                return
            row.append(bare if quoted is None else quoted.replace('""', '"'))
            if end != self.separator and (not end or end.strip(" ") or found.end() == len(text)):
                yield row, start
                row, start = [], found.end()

    def head(self, text: str) -> list[list[str]]:
        return list(islice((row for row, _ in self.rows(text) if any(map(str.strip, row))), HEAD_ROWS))


def find_dialect(text: str, separator: str | None) -> Dialect:
    """Judge the start of a file, which ends with a whole line."""
    separator = separator or _find_separator(text)
    if separator == " ":
        return Dialect(separator, padded=True)
    rows = [row for row in Dialect(separator).head(text) if len(row) > 1]
    spaced = sum(all(cell.startswith(" ") or not cell for cell in row[1:]) and any(row[1:]) for row in rows)
    return Dialect(separator, padded=2 * spaced > len(rows))


def _agreement(rows: list[list[str]]) -> float:
    """Return the share of rows that have the commonest number of cells, of two or more."""
    body = [row for row in rows if row[1:] != rows[0][1:]]
    if body and all(len(row) == len(rows[0]) + 1 > 2 and not row[-1].strip() for row in body):
        return 1  # Each row but the header ends in the separator, as Web of Science's do.
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _find_separator(text: str) -> str:
    if _agreement(Dialect("\t", quoting="none").head(text)) == 1 > _agreement(Dialect("\t").head(text)):
        return "\t"  # Stray quotes hide that every line has the same tabs.
    marks = [mark for mark in _CANDIDATES if mark in text]
    best = max(marks, key=lambda mark: _agreement(Dialect(mark, padded=True).head(text)), default=None)
    if best is not None and not _is_one_column(Dialect(best).head(text), best):
        return best
    spaced = Dialect(" ", padded=True).head(text)
    is_numbers = len(spaced) > 1 and all(possible_marks(cell) for row in spaced[1:] for cell in row[:50])
    is_grouped = all(is_value(" ".join(row)) for row in spaced[1:])
    return " " if is_numbers and not is_grouped and _agreement(spaced[1:]) == 1 else NO_SEPARATOR


def _is_one_column(rows: list[list[str]], mark: str) -> bool:
    """Tell one column whose cells hold `mark` from a table, which may be ragged or have a title."""
    split = [row for row in rows if len(row) > 1]
    if not split:
        return True
    has_title = len(rows[0]) == 1
    if has_title and all(possible_marks(mark.join(row)) for row in split):
        return True
    usual = Counter(map(len, split)).most_common(1)[0][0]
    from_header = rows[list(map(len, rows)).index(usual) :]
    is_prose = all(cell.startswith(" ") and not is_value(cell) for row in split for cell in row[1:])
    if is_prose and mark in ",;":
        is_heading = has_title and len(rows[0][0].split()) == 1
        return _agreement(rows) < 0.6 or is_heading or grid.is_sentence(mark.join(rows[0]))
    return has_title and (_agreement(from_header) < 0.8 or len(split) < min(3, len(rows) / 2))


_MOST_JUDGED = 500
_MOST_LINES = 50
_ROW_SHARE = 0.8  # Real files have a few odd rows.


@dataclass
class QuoteSurvey:
    """What the quotes of a file suggest. `body` is its first rows, read as if quotes enclose cells."""

    source: Source
    dialect: Dialect
    width: int
    body: Sequence[Sequence[str]]
    strays: int = 0  # Quotes that open a cell and never close it, which no CSV writer leaves.
    true_cells: int = 0
    # For each quoted cell whose lines could be rows: where it starts, and how many lines it has.
    suspects: list[tuple[int, int]] = field(default_factory=list)

    @property
    def _as_text(self) -> Dialect:
        """Tabs are hardly ever in a cell, so such a file needs no quotes. Commas often are."""
        return replace(self.dialect, quoting="none" if self.dialect.separator == "\t" else "within lines")

    def see(self, window: bytes, offset: int, quoted: range) -> None:
        """Judge a quoted cell that holds a line end, or between tabs a tab or a doubled quote.

        `window` starts at `offset` in the file.
        """
        if self.true_cells + len(self.suspects) >= _MOST_JUDGED:
            return
        if not re.search(rb"[\r\n\t]", window[quoted.start : quoted.stop]):
            self.true_cells += 1
            return
        start = window.rfind(b"\n", 0, quoted.start) + 1
        start = max(start, window.rfind(b"\r", start, quoted.start) + 1)
        end = re.compile(rb"[\r\n]|\Z").search(window, quoted.stop)
        assert end is not None
        lines = self._as_text.head(window[start : end.start()].decode(errors="replace"))[:_MOST_LINES]
        if sum(map(self._is_row, lines)) >= _ROW_SHARE * len(lines):
            self.suspects.append((offset + quoted.start, len(lines)))
        else:
            self.true_cells += 1

    @cached_property
    def _forms(self) -> dict[int, set[str]]:
        """The forms that cells take in each column that holds no prose."""
        rows = [row[: self.width] for row in self.body[:100] if self._is_whole(row)]
        forms = {place: set(map(_form, column)) for place, column in enumerate(zip(*rows, strict=True))}
        return {place: found for place, found in forms.items() if "prose" not in found}

    def _is_whole(self, row: Sequence[str]) -> bool:
        return len(row) == self.width or (len(row) == self.width + 1 and not row[-1].strip())

    def _is_row(self, line: Sequence[str]) -> bool:
        if not self._is_whole(line):
            return False
        if self.dialect.separator != "\t" and any(cell.startswith(" ") for cell in line[1:]):
            return False  # The commas of a sentence.
        forms = {place: _form(line[place].strip('"')) for place in self._forms}
        return all(form in self._forms[place] or (place and not form) for place, form in forms.items())

    def verdict(self) -> tuple[Dialect, list[str]]:
        """Return the dialect to read the file in, and a note unless the quotes plainly enclose cells."""
        if len(self.suspects) <= self.true_cells and (not self.suspects or not self._forms):
            return self.dialect, []
        offset, lines = max(self.suspects, key=lambda suspect: (suspect[1] != 2, suspect[1]))
        where = f"line {self.source.line_at(offset):,} of {self.source.name}"
        # One line end may well be part of a cell. Either tabs or the forms of cells must say more.
        signs = [self.dialect.separator == "\t", self.width > 1 and bool(self._forms), lines != 2]
        has_rows = sum(signs) >= 2
        if len(self.suspects) > 3 * self.true_cells and (has_rows or self.strays):
            return self._as_text, [
                f"The quote on {where} was read as text, since it would run cells or rows together. "
                "If it encloses one cell, use --quotes."
            ]
        # Stray quotes would hardly pair off so many times.
        is_written = len(self.suspects) > 2 and not self.strays
        one_liners = (cell for row in self.body for cell in row if "\n" not in cell and "\r" not in cell)
        if not self._forms and (is_written or any(self.dialect.separator in cell for cell in one_liners)):
            return self.dialect, []
        return self.dialect, [
            f"The quotes that open on {where} were read as one cell, but what they enclose could be "
            "rows of its own. If they are part of the text, use --no-quotes."
        ]


def _form(cell: str) -> str:
    if possible_marks(cell):
        return "number"
    if len(cell.split()) != 1:
        return "prose" if cell.strip() else ""
    return "code" if any(map(str.isdigit, cell)) else "word"


PART_BYTES = 2**23
_HEAD_BYTES = 2**17
_OPEN_TO_THE_END = re.compile(rb'[^"]*+(?:""[^"]*+)*"?\Z')
_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)  # As Excel writes it.
_LINE_END = re.compile(rb"\r\n|\r|\n")


def read_delimited(source: Source, options: ReadOptions, names: Sequence[str] = ()) -> ColumnTable:
    """`names` are for the first columns of a file that has no header."""
    start = len(codecs.BOM_UTF8) if source.read(0, 3) == codecs.BOM_UTF8 else 0
    separator = options.separator
    if declared := _DECLARED.match(source.read(start, 1000)):
        separator, start = separator or declared[1].decode(), start + declared.end()
    text = _head(source, start, HEAD_ROWS + (options.skip_rows or 0))
    below_skipped = re.split(r"\r\n|\r|\n", text, maxsplit=options.skip_rows or -1)[-1]
    dialect = find_dialect(below_skipped, separator)
    dialect = replace(dialect, quoting="none") if options.quotes is False else dialect
    layout, parts, survey = _cut(source, start, text, dialect, options)
    if options.quotes is None and dialect.quoting == "across lines":
        better, notes = survey.verdict()
        if better == dialect:
            layout.notes += notes
        else:
            layout, parts, survey = _cut(source, start, text, better, options)
            layout.notes[:0] = notes
    layout.header = list(names[: survey.width]) or layout.header
    separator = None if dialect.separator == NO_SEPARATOR else dialect.separator
    return grid.grid_table(source, grid.held(parts) if source.is_held else parts, layout, separator)


def _cut(
    source: Source, start: int, text: str, dialect: Dialect, options: ReadOptions
) -> tuple[grid.Layout, list["_Part"], QuoteSurvey]:
    """Cut the file into parts from `start`, where `text` is its head."""
    head = list(islice(dialect.rows(text), 10 * HEAD_ROWS + (options.skip_rows or 0)))
    rows, offsets = [row for row, _ in head], [*(offset for _, offset in head), len(text)]
    limits.check_columns(source.name, max(map(len, rows), default=0))
    layout = grid.find_layout(source.name, rows, options, source.suffix in (".txt", ".text", ".md"))
    body, first = rows[layout.first_data_row :], start + len(text[: offsets[layout.first_data_row]].encode())
    survey = QuoteSurvey(source, dialect, _fitted_width(layout, body), body)
    parts = [_Part(source, dialect, survey.width, *cut) for cut in spans(source, first, survey)]
    return layout, parts, survey


def _head(source: Source, start: int, wanted_lines: int) -> str:
    """Return whole lines from the start: a good many, unless they are very long."""
    data = source.read(start, _HEAD_BYTES)
    if len(_LINE_END.findall(data)) < wanted_lines:
        data = source.read(start, 2 * limits.MAX_CELL_BYTES)
    ends = [0, *(found.end() for found in islice(_LINE_END.finditer(data), 20 * wanted_lines))]
    if start + len(data) == source.size and len(ends) <= 20 * wanted_lines:
        ends.append(len(data))
    elif len(ends) <= 20 * wanted_lines and len(data) - ends[-1] > limits.MAX_CELL_BYTES:
        raise limits.cell_too_long(source.name, f"on line {source.line_at(start + ends[-1]):,}")
    enough = (end for count, end in enumerate(ends) if end > 4 * _HEAD_BYTES and count > wanted_lines - 90)
    if len(ends) > 1:
        first_line = data[: ends[1]]
        limits.check_columns(source.name, max(first_line.count(mark) for mark in b",;\t|") + 1)
    return data[: next(enough, ends[-1])].decode()


def _fitted_width(layout: grid.Layout, body: list[list[str]]) -> int:
    """Return the number of cells in a row, and mend a header that R or NumPy wrote with one less or more."""
    widths = Counter(len(row) for row in body if any(map(str.strip, row)))
    usual = max(widths, key=lambda width: (widths[width], width), default=1)
    if not (header := layout.header):
        return usual
    if header[0] == "#" and len(header) == usual + 1:
        del header[0]
    elif set(widths) == {len(header) + 1} and len(header) > 1 and widths[usual] > 1:
        rows = [row for row in body if len(row) == usual]
        if any(row[-1].strip() for row in rows) and len({row[0] for row in rows}) == len(rows):
            header.insert(0, "")
            layout.notes += ["The header is one cell short, so each row's first cell was read as a row name."]
    return len(header)


def spans(source: Source, start: int, survey: QuoteSurvey | None = None) -> Iterator[tuple[range, bool]]:
    """Cut at line ends outside quotes. Also say whether each span's quotes are all regular."""
    size, width = source.size, survey.width if survey else 1
    # Each column of each part has a fixed cost, so the parts of a wide table are larger.
    wanted = PART_BYTES * min(max(width // 128, 1), 8)
    while start < size:
        window = source.read(start, wanted + 2 * limits.MAX_CELL_BYTES)
        end, regular = _line_end(window, wanted), True
        if survey:
            end, regular = _past_quotes(survey, window, start, end)
        if end == len(window) and start + end < size:
            raise limits.cell_too_long(source.name, f"near line {source.line_at(start + wanted):,}")
        yield range(start, start + end), regular
        start += end


def _past_quotes(survey: QuoteSurvey, window: bytes, start: int, end: int) -> tuple[int, bool]:
    """Move `end` out of any quoted cell, and show `survey` the quotes before it."""
    source, dialect = survey.source, survey.dialect
    if dialect.quoting == "none":
        return end, True
    regular = not (dialect.padded and b'"' in window)
    is_telling = re.compile(rb'[\r\n\t]|""' if dialect.separator == "\t" else rb"[\r\n]").search
    may_be_cut = dialect.quoting == "across lines" and start + len(window) < source.size
    closes = 0
    while (run := dialect.plain_run.match(window, closes, end)) and run.end() < end:
        quote = dialect.opening_quote.match(window, run.end())
        assert quote is not None
        opens, closes = quote.span()
        if closes > end:
            end = _line_end(window, closes)
        if is_telling(window, opens + 1, closes - 1):
            survey.see(window, start, range(opens, closes))
        if quote[2] != b"":
            regular = False
            survey.strays += quote[1] is None
            if may_be_cut and _OPEN_TO_THE_END.match(window, closes):
                raise limits.cell_too_long(source.name, f"on line {source.line_at(start + opens):,}")
    return end, regular


def _line_end(data: bytes, after: int) -> int:
    found = _LINE_END.search(data, after)
    return found.end() if found else len(data)


@dataclass(frozen=True)
class _Part:
    source: Source
    dialect: Dialect
    width: int
    span: range
    regular: bool

    def __call__(self) -> list[cells.Block]:
        data = self.source.read(self.span.start, len(self.span))
        if self.regular and self.dialect.separator != " " and not data.startswith(codecs.BOM_UTF8):
            with suppress(pa.ArrowInvalid):  # Rows of uneven length.
                return [self._read_quickly(data)]
        return [self._read_with_care(data.decode())]

    def _read_quickly(self, data: bytes) -> cells.Block:
        names = [str(place) for place in range(self.width)]
        block = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quoting != "none" and '"',
                newlines_in_values=True,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, cells.TEXT)),
        )
        if self.dialect.padded:
            return pa.table([pc.utf8_ltrim(column, " ") for column in block.columns], names)
        return block

    def _read_with_care(self, text: str) -> cells.Block:
        rows = []
        for row, offset in self.dialect.rows(text):
            if any(map(str.strip, row[self.width :])):
                line = self.source.line_at(self.span.start + len(text[:offset].encode()))
                raise InputError(
                    f"Line {line:,} of {self.source.name} has {len(row):,} cells, but the table has "
                    f"{self.width:,} columns. Put quotes around cells that hold {self.dialect.separator!r}, "
                    "or say how the file is laid out with --separator or --skip-rows."
                )
            if any(map(str.strip, row)):
                rows.append(row[: self.width])
        columns = list(zip_longest([""] * self.width, *rows, fillvalue=""))
        short = sum(len(row) < self.width for row in rows)
        by_place = {str(place): cells.from_texts(column[1:]) for place, column in enumerate(columns)}
        return pa.table(by_place, metadata={grid.SHORT_ROWS: str(short)})
