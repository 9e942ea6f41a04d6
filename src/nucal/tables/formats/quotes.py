"""Whether quotes that reach across lines enclose one cell, or are text and would swallow rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nucal.tables.formats.dialect import Dialect
from nucal.tables.formats.source import Source
from nucal.tables.numbers import possible_marks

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
        rows = [row for row in self.body[:100] if len(row) == self.width]
        forms = {place: set(map(_form, column)) for place, column in enumerate(zip(*rows, strict=True))}
        return {place: found for place, found in forms.items() if "prose" not in found}

    def _is_row(self, line: Sequence[str]) -> bool:
        if len(line) != self.width:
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
        if not self._forms and (is_written or any(self._needs_quotes(c) for row in self.body for c in row)):
            return self.dialect, []
        return self.dialect, [
            f"The quotes that open on {where} were read as one cell, but what they enclose could be "
            "rows of its own. If they are part of the text, use --no-quotes."
        ]

    def _needs_quotes(self, cell: str) -> bool:
        return self.dialect.separator in cell and "\n" not in cell and "\r" not in cell


def _form(cell: str) -> str:
    if possible_marks(cell):
        return "number"
    if len(cell.split()) != 1:
        return "prose" if cell.strip() else ""
    return "code" if any(map(str.isdigit, cell)) else "word"
