"""From a grid laid out for people to a table: the steps that delimited text and workbooks share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array
from nucal.messages import listing, plural
from nucal.pools import Blocks, Held, Part, run
from nucal.progress import track
from nucal.tables import cells, limits
from nucal.tables.cells import Block
from nucal.tables.columnar import ColumnTable, checked_block
from nucal.tables.formats.source import Source
from nucal.tables.notation import is_currency, possible_marks, read_bracketed, read_date, read_number
from nucal.tables.table import ReadOptions, distinct_names

HEAD_ROWS = 100  # How many filled rows are enough to judge by.
_MOST_TITLE_ROWS = 40
_JUDGED_COLUMNS = 200
_LONG_AXIS = 10
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totaal|totale|somme|suma", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(sources?|notes?|exported|generated)\b[^:]{0,10}: |# ", re.IGNORECASE)
_SURVEYED = ("responseid", "startdate", "recordeddate", "duration(inseconds)")  # In both of Qualtrics's rows.
_SUBHEADING = re.compile(r"""\{["']ImportId["']: ?.*|Open-Ended Response""")  # Qualtrics, and SurveyMonkey.
_FIRST_HEADINGS = (("V1", "ResponseID"), ("Respondent ID", ""))  # Qualtrics's legacy, and SurveyMonkey.
_NO_UNIT = re.compile(r"-?|\[.*\]|\(.*\)")

Row = Sequence[str]


@dataclass
class Layout:
    header: list[str] | None
    first_data_row: int  # A position among the rows that were judged.
    notes: list[str]


def read_as_names(name: str) -> str:
    return f"The first row of {name} was read as column names. If it is data, use --no-header."


def find_layout(name: str, rows: Iterable[Row], options: ReadOptions, is_plain_text: bool = False) -> Layout:
    """Judge the first rows of a grid, blank ones included."""
    unskipped = islice(enumerate(rows), options.skip_rows, None)
    filled = dict(islice(((place, row) for place, row in unskipped if any(map(str.strip, row))), HEAD_ROWS))
    if not (places := list(filled)):
        raise limits.empty(name)
    grid = [[cell.strip() for cell in row[:_JUDGED_COLUMNS]] for row in filled.values()]
    notes = []
    start = 0 if options.skip_rows is not None else _count_titles(grid) or _has_lone_title(grid, places)
    if start:
        notes.append(
            f"Skipped {plural(places[start], 'row')} above the table in {name}, starting with "
            f"{next(filter(None, grid[0]))[:40]!r}. If that is wrong, use --skip-rows."
        )
    header, first, body = list(filled[places[start]]), grid[start], grid[start + 1 :]
    if options.header:
        return Layout(header, places[start] + 1, notes)
    if options.header is False:
        return Layout(None, places[start], notes)
    if not _is_header(first, body) or _is_prose(first, body, is_plain_text):
        notes.append(f"The first row of {name} was read as data. If it names the columns, use --header.")
        return Layout(None, places[start], notes)
    is_unsure = len(first) == 1 and (len(first[0].split()) > 3 or (is_plain_text and not first[0].islower()))
    if is_unsure or all(map(is_value, filter(None, first))):
        notes.append(read_as_names(name))
    if count := _count_subheadings(first, body):
        notes.append(f"Skipped {plural(count, 'more row')} of headings in {name}. If data, use --header.")
    elif count := int(bool(body) and _is_units(body[0], body[1:])):
        units = listing(filter(None, body[0]))
        notes.append(f"Skipped a row of units in {name}: {units}. To keep it, use --header.")
    return Layout(header, places[start + count] + 1, notes)


def _number(cell: str, decimal: str = ".") -> float | None:
    found = read_number(cell, decimal)
    return found[0] if found and (not found[1] or is_currency(found[1])) else None


def is_value(cell: str) -> bool:
    return _number(cell) is not None or read_date(cell) is not None or bool(read_bracketed(cell))


def _is_word(cell: str) -> bool:
    return not (cell.lower() in (*cells.MISSING_WORDS, "inf", "-inf") or is_value(cell))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _below(body: Sequence[Row], place: int) -> list[str]:
    return [row[place] for row in body if place < len(row) and row[place].lower() not in cells.MISSING_WORDS]


def _value_columns(body: Sequence[Row]) -> list[int]:
    """Return the places of the columns that hold mostly numbers or dates."""
    columns = (_below(body[:20], place) for place in range(max(map(len, body), default=0)))
    return [place for place, column in enumerate(columns) if sum(map(is_value, column)) > 0.7 * len(column)]


def _count_titles(grid: Sequence[Row]) -> int:
    """Count the rows of titles, comments, export details and group names above the table."""
    full, most = max(map(_filled, grid)), min(_MOST_TITLE_ROWS, len(grid) - 1)
    return next((place for place in range(most) if not _is_title(grid[place], grid[place + 1 :], full)), most)


def _has_lone_title(grid: Sequence[Row], places: Sequence[int]) -> int:
    """Above a single column, only a blank row sets a title apart from the header."""
    if len(grid) < 3 or max(map(_filled, grid)) > 1:
        return 0
    is_apart = places[1] - places[0] > 1 == places[2] - places[1]
    return int(is_apart and all(any(map(_is_word, row)) for row in grid[:2]))


def _is_title(row: Row, rest: Sequence[Row], full: int) -> bool:
    count = _filled(row)
    is_comment = row[0].startswith("# ") and (count < full or ": " in row[0])
    if is_comment or row[0].startswith("```"):
        return True
    if not any(map(_is_word, row)) or (not row[0] and all(row[1:]) and count == full - 1):
        return False  # Data, or the header above an unnamed index.
    if count == 1 and full > 2:
        return True
    for place, later in enumerate(rest[:_MOST_TITLE_ROWS]):
        if _filled(later) > count and _filled(later) >= full - 1:
            recurs = any(cell in _below(rest[place + 1 :], i) for i, cell in enumerate(later))
            if recurs or not all(map(_is_word, filter(None, later))):
                return False
            typed = _value_columns(rest[place + 1 :])
            is_above = any(i < len(later) and later[i] for i in typed) and not _is_units(later, rest[1:])
            return is_above or (2 * count <= _filled(later) and not typed)
        if _filled(later) == full or any(map(is_value, later[:1])):
            break
    return False


def _is_header(first: Row, body: Sequence[Row]) -> bool:
    if not body:
        return any(map(_is_word, first))
    typed = [place for place in _value_columns(body) if place < len(first)]
    if not typed and _recurs(first, body):
        return False
    values = [place for place in typed if is_value(first[place])]
    if not values or any(_is_word(first[place]) for place in typed):
        return not (typed and all(first[place].lower() == "nan" for place in typed))
    names = {place: number for place in values if (number := _number(first[place])) is not None}
    columns = {i: [n for n in map(_number, _below(body, i)) if n is not None] for i in names}
    if len(names) < len(values):  # Dates as names, above numbers.
        return any(i not in names and _number(_below(body, i)[0]) is not None for i in values)
    return _is_axis(first, list(names), body) or _numbers_are_names(first, names, columns)


def is_sentence(cell: str) -> bool:
    """Headings are short, but for a survey's questions."""
    return cell.endswith(("。", "！")) or (cell.endswith((".", "!")) and len(cell.split()) > 3)


def _is_prose(first: Row, body: Sequence[Row], is_plain_text: bool) -> bool:
    """Tell the first of many lines of text from a heading above them."""
    lines = [" ".join(row) for row in body]
    if len(first) > 1 or 2 * sum((" " in n or is_sentence(n)) and _is_word(n) for n in lines) <= len(lines):
        return False
    return is_sentence(first[0]) or (is_plain_text and bool(re.search(r" |[.!?？]$", first[0])))


def _count_subheadings(header: Row, body: Sequence[Row]) -> int:
    """Count the rows under a header in which a survey tool gives its questions, or its own ids for them."""
    for count, row in reversed(list(enumerate(body[:2], 1))):
        pairs = zip(header, row, strict=False)
        is_respelt = any(
            a.replace(" ", "").lower() == b.replace(" ", "").lower() in _SURVEYED for a, b in pairs
        )
        is_known = (header[0], row[0]) in _FIRST_HEADINGS
        is_heading = (is_respelt and row != header) or is_known or any(map(_SUBHEADING.fullmatch, row))
        if is_heading and not is_value(row[0]):  # Picks may show such a row, after its number.
            return count
    return 0


def _recurs(first: Row, body: Sequence[Row]) -> bool:
    """Tell a row of categories from names: its cells turn up again below, and not as a repeated header."""
    others = [row for row in body if row != first]
    found = sum(cell in _below(others, place) for place, cell in enumerate(first))
    is_labelled_text = len(first) == 2 and any(len(cell.split()) > 3 for cell in first)
    return found + is_labelled_text > max(_filled(first) / 2, 1)


def _is_axis(first: Row, places: list[int], body: Sequence[Row]) -> bool:
    """Recognise wavenumbers, times and the like: they rise or fall in order, and the rows below do not."""
    decimal = "," if "," in map(possible_marks, first) else "."
    texts = [[row[i] if i < len(row) else "" for i in places] for row in [first, *body[:30]]]
    values = np.array([[_number(text, decimal) for text in row] for row in texts], float)
    axis, below = values[0], values[1:]
    if len(axis) < 3 or not is_monotonic(axis):
        return False
    is_outside = (axis < np.fmin.reduce(below)) | (axis > np.fmax.reduce(below))
    is_apart = len(below) > 4 and 2 * is_outside.sum() > len(axis)
    # A long axis may be rounded to about its step.
    digits = max(len(re.split("[.,]", first[i] + ".")[1]) for i in places)
    rounding = 10.0**-digits * (len(axis) >= _LONG_AXIS)
    if not _is_even(axis, rounding):
        return len(axis) >= _LONG_AXIS and is_apart and not any(map(is_monotonic, below))
    # A few small whole numbers are often evenly spaced by chance.
    is_unlike = is_apart or ((axis == axis.round()).all() and (below % 1 > 0).mean() > 0.7)
    is_telling = len(axis) >= 6 or (is_unlike and (len(axis) > 3 or is_outside.all()))
    return bool(is_telling and sum(_is_even(row, rounding) for row in below) <= len(below) / 5)


def is_monotonic(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: Array, rounding: float) -> bool:
    line, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    return is_monotonic(values) and bool(np.abs(values - line).max() <= rounding + 0.02 * abs(step))


def _numbers_are_names(first: Row, names: dict[int, float], columns: dict[int, list[float]]) -> bool:
    """Recognise 0, 1, 2 as pandas writes them, and years or wavelengths unlike what is below."""
    numbers = list(names.values())
    below = [number for column in columns.values() for number in column]
    if not below:
        return False
    if [first[place] for place in names] == [str(i) for i in range(len(names))]:
        counts_on = [column[0] for column in columns.values() if column][:1] == [len(names)]
        is_fractional = all(any(n != round(n) for n in column) for column in columns.values())
        return not first[0] or (is_fractional and len(names) > 1) or (len(names) > 4 and not counts_on)
    if len(numbers) < (2 if len(names) < _filled(first) else 4) or not is_monotonic(np.array(numbers)):
        return False
    spans = [(names[i], min(column), max(column)) for i, column in columns.items() if len(column) > 4]
    return bool(spans) and all(abs(name - (low + high) / 2) > 3 * (high - low) for name, low, high in spans)


def _is_units(row: Row, body: Sequence[Row]) -> bool:
    typed = set(_value_columns(body))
    units = [cell for place, cell in enumerate(row) if place in typed]
    return (
        len(row) > 1
        and 3 * sum(cell == "-" or _is_word(cell) for cell in units) > len(units)
        and all(len(cell) <= 12 and not read_number(cell) and not is_value(cell) for cell in units)
        and all(_NO_UNIT.fullmatch(cell) for place, cell in enumerate(row) if place not in typed)
    )


def footer_note(name: str, block: cells.Block) -> str | None:
    """Return a note if the last row of the last block holds totals, a footnote or the end of a code fence."""
    last = [cells.spell(column[-1].as_py()).strip() for column in block.columns]
    label, *others = [cell for cell in last if cell]
    if not others and (label == "```" or (len(last) > 1 and label == last[0] and _FOOTNOTE.match(label))):
        return f"Skipped the last row of {name}, which is no data ({label[:40]!r})."
    if not (_TOTAL.fullmatch(label.rstrip(": ")) and all(map(read_number, others))):
        return None
    for title in block.column_names:
        for decimal in ".,":
            *parts, total = cells.as_numbers(cells.column_of(block, title), decimal)
            if len(parts) > 1 and abs(total) >= 0.999 * abs(np.nansum(parts)) > 0:
                return f"Skipped the last row of {name}, which holds totals ({label!r})."
    return None


SHORT_ROWS = b"short rows"  # In a block's metadata: how many of its rows were filled up with blanks.


class _Summary(NamedTuple):
    rows: int
    short_rows: int
    repeated_headers: int
    used: set[int]  # The places of the unnamed columns that hold something.
    footer: str | None


def grid_table(source: Source, parts: Sequence[Part], layout: Layout, separator: str | None) -> ColumnTable:
    """Each part yields one block, with columns "0", "1" and so on. Parts that are `Held` stay in memory."""
    name, notes, header = source.name, layout.notes, [title.strip() for title in layout.header or []]
    hold = all(isinstance(part, Held) for part in parts)
    portable = source.scratch is None and not hold
    summaries = run(partial(_summarise, name), parts, [header] * len(parts), portable)
    found = list(track(summaries, "Reading", len(parts)))
    kept = [(part, summary) for part, summary in zip(parts, found, strict=True) if summary.rows]
    sizes = [summary.rows for _, summary in kept]
    if kept and (footer := kept[-1][1].footer):
        notes.append(footer)
        sizes[-1] -= 1
    if (short := sum(summary.short_rows for summary in found)) > bool(kept and footer):
        notes.append(f"In {name}, the last cells of {plural(short, 'row')} are missing, and count as empty.")
    if repeats := sum(summary.repeated_headers for summary in found):
        notes.append(f"Skipped {plural(repeats, 'repeat')} of the header in {name}.")
    places = sorted({i for i, title in enumerate(header) if title}.union(*(s.used for s in found)))
    titles = [header[place] if place < len(header) else "" for place in places]
    names = distinct_names(titles)
    if renamed := [new for old, new in zip(titles, names, strict=True) if old and old != new]:
        notes.append(f"{name} repeats a column name. The first repeat is called {renamed[0]!r}.")
    load = partial(_loaded, name, header, dict(zip(names, places, strict=True)))
    parts = [partial(load, part, size) for (part, _), size in zip(kept, sizes, strict=True)]
    blocks = Blocks(held(parts) if hold else parts, sizes, portable)
    return ColumnTable(name, blocks, columns=tuple(names), notes=tuple(notes), separator=separator)


def held(parts: Sequence[Part]) -> list[Part]:
    return [Held(list(part())) for part in track(parts, "Reading")]


def _data_rows(block: Block, header: Row) -> tuple[Block, int]:
    """Drop blank rows and repeats of the header; also return how many repeats there were."""
    blank = np.ones(len(block), bool)
    repeat = np.full(len(block), sum(map(bool, header)) > 1 and not header[-1].isdigit())
    for place, title in enumerate(block.column_names):
        if not (blank.any() or repeat.any()):
            return block, 0
        column = cells.column_of(block, title)
        blank &= cells.is_blank(column)
        if place < len(header) and repeat.any():
            trimmed = pc.utf8_trim(cells.as_text(column), " \ufeff")
            repeat &= cells.flags(pc.equal(trimmed, header[place]))
    return block.filter(pa.array(~(blank | repeat))), int(repeat.sum())


def _summarise(name: str, part: Part, header: Row) -> Iterator[_Summary]:
    (raw,) = part()
    block, repeats = _data_rows(raw, header)
    unnamed = (i for i in range(block.num_columns) if i >= len(header) or not header[i])
    used = {i for i in unnamed if not cells.is_blank(cells.column_of(block, str(i))).all()}
    short = int((raw.schema.metadata or {}).get(SHORT_ROWS, 0))
    footer = footer_note(name, block) if len(block) else None
    yield _Summary(len(block), short, repeats, used, footer)


def _loaded(name: str, header: Row, places: dict[str, int], part: Part, size: int) -> list[Block]:
    (raw,) = part()
    block = _data_rows(raw, header)[0][:size]
    return [checked_block(name, {title: cells.column_of(block, str(i)) for title, i in places.items()})]
