"""How delimited text is cut into rows and cells, and which separator a file uses."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from nucal.tables.formats.layout import HEAD_ROWS, is_value
from nucal.tables.numbers import possible_marks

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

    So one stray quote cannot swallow the rows after it. For a pair of them, see `quotes`.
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
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _find_separator(text: str) -> str:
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
        return _agreement(rows) < 0.6 or (has_title and len(rows[0][0].split()) == 1)
    return has_title and (_agreement(from_header) < 0.8 or len(split) < min(3, len(rows) / 2))
