"""A table with named columns, read block by block, and the decimal mark and date order of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.pools.blocks import Blocks, Held
from nucal.tables import cells, limits
from nucal.tables.cells import Block, Column
from nucal.tables.notation import is_currency, possible_marks, possible_orders, read_number, read_vector
from nucal.tables.table import DATE_ORDERS, DECIMAL_MARKS, ReadOptions, Rows, Table, distinct_names

_THOUSANDS_OR_FRACTION = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_DAY_AND_MONTH = r"(^|\s)[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}"
_NUMBER_LIKE = r"^\s*\S{0,5} ?[0-9０-９]"

T = TypeVar("T")

BLOCK_CELLS = 2**22
BLOCK_ROWS = 2**15
_LONG_VECTOR = 8
_JUDGED_IMAGES = 40


@dataclass(frozen=True)
class Spelling:
    """How to read a column. A doubt is a cell that could be read in two ways, with nothing to decide."""

    decimal: str = "."
    order: str = "day-first"
    number_doubt: str | None = None
    date_doubt: str | None = None
    has_order: bool = False  # Whether cells or options gave `order`.

    def or_as_in(self, earlier: "Spelling") -> "Spelling":
        """A few new rows may not show their date order; then it is that of the table before them."""
        if self.date_doubt and earlier.has_order:
            return replace(self, order=earlier.order, date_doubt=None, has_order=True)
        return self

    def sure_decimal(self, name: str) -> str:
        if self.number_doubt:
            raise InputError(
                f"Column {name!r} holds {self.number_doubt!r}, whose mark could set off decimals or "
                "thousands. Say which mark is the decimal one: --decimal point or --decimal comma."
            )
        return self.decimal

    def sure_order(self, name: str) -> str:
        if self.date_doubt:
            raise InputError(
                f"Column {name!r} holds the date {self.date_doubt!r}, which could start with the day or "
                "the month. Say which: --dates day-first or --dates month-first."
            )
        return self.order


@dataclass(frozen=True)
class Evidence:
    """How many cells of a column allow each reading, and the first that allows two."""

    filled: int = 0
    marks: Counter[str] = field(default_factory=Counter)
    number_doubt: str | None = None
    orders: Counter[str] = field(default_factory=Counter)
    date_doubt: str | None = None

    def __add__(self, later: "Evidence") -> "Evidence":
        marks = self.marks + later.marks, self.number_doubt or later.number_doubt
        orders = self.orders + later.orders, self.date_doubt or later.date_doubt
        return Evidence(self.filled + later.filled, *marks, *orders)


def gather_evidence(block: cells.Block, _first_row: int) -> dict[str, Evidence]:
    columns = ((name, cells.column_of(block, name)) for name in block.column_names)
    return {name: _evidence(cells.filled(column)) for name, column in columns if cells.is_text(column)}


def _evidence(column: cells.Column) -> Evidence:
    for mark in ".,":
        if cells.plain_numbers(column, mark) is not None:
            marked = column.filter(pc.match_substring(column, mark))
            pattern = _THOUSANDS_OR_FRACTION.replace(".", mark)
            unclear = marked.filter(pc.match_substring_regex(marked, pattern))
            counts = {"=": len(column) - len(marked), mark: len(marked) - len(unclear), ".,": len(unclear)}
            return Evidence(len(column), Counter(counts), unclear[0].as_py() if len(unclear) else None)
    marks = _count(column, _NUMBER_LIKE, possible_marks, ".,")
    return Evidence(len(column), *marks, *_count(column, _DAY_AND_MONTH, possible_orders, "both"))


def _count(column: cells.Column, pattern: str, judge: Any, unclear: str) -> tuple[Counter[str], str | None]:
    likely = column.filter(pc.match_substring_regex(column, pattern))
    verdicts = cells.each_distinct(likely, judge).tolist()
    doubt = likely[verdicts.index(unclear)].as_py() if unclear in verdicts else None
    return Counter(filter(None, verdicts)), doubt


def decide(evidence: dict[str, Evidence], options: ReadOptions, separator: str | None) -> dict[str, Spelling]:
    """Settle each column by the options, else by its own cells, else by the other columns."""
    columns = evidence.values()
    all_marks = _seen((e.marks for e in columns if 2 * e.marks.total() > e.filled), ".,")
    all_orders = _seen((e.orders for e in columns if 2 * e.orders.total() > e.filled), DATE_ORDERS)
    spellings = {}
    for name, found in evidence.items():
        marks = _seen([found.marks], ".,") or all_marks or _customary(found.number_doubt, separator)
        orders = _seen([found.orders], DATE_ORDERS) or all_orders
        if marks == [".", ","] and not _seen([found.marks], ".,"):
            marks = _customary(found.number_doubt, separator) if separator != ";" else []
        marks = [DECIMAL_MARKS[options.decimal]] if options.decimal else marks
        orders = [options.dates] if options.dates else orders
        spellings[name] = Spelling(
            marks[0] if marks else ".",
            orders[0] if orders else "day-first",
            None if len(marks) == 1 else found.number_doubt,
            None if len(orders) == 1 else found.date_doubt,
            len(orders) == 1 and bool(found.orders),
        )
    return spellings


def _seen(counts: Iterable[Counter[str]], readings: Iterable[str]) -> list[str]:
    total = sum(counts, Counter[str]())
    return [reading for reading in readings if total[reading]]


def _customary(doubt: str | None, separator: str | None) -> list[str]:
    """Commas between cells go with decimal points, and semicolons with decimal commas."""
    has_comma = doubt is not None and "," in doubt
    if separator == ";":
        return [","] if has_comma else []
    return ["."] if separator == "," or not has_comma else []


class ColumnTable(Table):
    """Blocks are Arrow tables of standard columns (see `cells`). A column that a block lacks is empty."""

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        blocks: Blocks,
        options: ReadOptions,
        *,
        notes: Iterable[str] = (),
        separator: str | None = None,
        hints: Mapping[str, str] | None = None,
        typed: Iterable[str] = (),
    ) -> None:
        if not len(blocks):
            raise InputError(f"{name} is empty: it has 0 rows of data. Give it at least one row.")
        if not columns:
            raise InputError(f"{name} has {len(blocks):,} rows but 0 columns. Give it at least one column.")
        limits.check_columns(name, len(columns))
        self.name, self.columns, self._blocks, self.options = name, tuple(columns), blocks, options
        self.notes, self.separator = tuple(notes), separator
        # What a format says of a column: "categorical", "index", "smiles", "text", "name" or "aside".
        self.hints = dict(hints or {})
        self._typed = set(typed)  # Columns known to hold no text, and so to have no spelling.

    def __len__(self) -> int:
        return len(self._blocks)

    def map(self, work: Callable[[Block, int], T], names: Sequence[str]) -> Iterator[T]:
        """Yield work(block, first_row) over the columns `names`."""
        step = min(max(BLOCK_CELLS // len(names), 256), BLOCK_ROWS)
        return self.blocks_of(names).map(partial(on_columns, work, names), step)

    def blocks_of(self, names: Sequence[str]) -> Blocks:
        """Return blocks with at least these columns. A format that can skip the others does."""
        parts = self._blocks.parts
        if not hasattr(type(parts[0]), "only"):
            return self._blocks
        return replace(self._blocks, parts=[part.only(names) for part in parts])

    def pieces(self, rows: Rows, names: Sequence[str]) -> tuple[list[Block], Indices]:
        """Return `rows` in blocks that keep their own types, and the order that turns those into `rows`."""
        return self.blocks_of(names).pick(np.asarray(rows, np.intp), partial(_take, names))

    def take(self, rows: Rows, names: Sequence[str]) -> dict[str, Column]:
        pieces, order = self.pieces(rows, names)
        return {name: cells.joined([cells.column_of(p, name) for p in pieces]).take(order) for name in names}

    @cached_property
    def spellings(self) -> dict[str, Spelling]:
        evidence: dict[str, Evidence] = {name: Evidence() for name in self.columns}
        names = [name for name in self.columns if name not in self._typed]
        for found in self.map(gather_evidence, names) if names else ():
            for name, more in found.items():
                evidence[name] += more
        return defaultdict(Spelling, decide(evidence, self.options, self.separator))

    @cached_property
    def vector_columns(self) -> tuple[str, ...]:
        head = self.take(range(min(len(self), 20)), self.columns)
        return tuple(name for name, column in head.items() if _holds_vectors(column))

    @property
    def image_paths(self) -> str | None:
        name = self.images.name if self.images else None
        return name if name and self.take([0], [name])[name].type != cells.BYTES else None

    @cached_property
    def whites(self) -> dict[str, float]:
        assert self.images is not None
        rows, name = range(0, len(self), len(self) // _JUDGED_IMAGES + 1), self.images.name
        return self.images.whites(cells.contents(self.take(rows, [name])[name]))

    def image(self, row: int, side: int) -> Any:
        assert self.images is not None
        (cell,) = cells.contents(self.take([row], [self.images.name])[self.images.name])
        return self.images.open(cell, side, self.whites)

    def cells(self, rows: Rows) -> list[list[str]]:
        columns = [cells.strings(column) for column in self.take(rows, self.columns).values()]
        return [list(row) for row in zip(*columns, strict=True)]

    def texts(self, rows: Rows, name: str) -> list[str]:
        return cells.strings(self.take(rows, [name])[name])

    def column(self, name: str) -> list[str]:
        return cells.strings(self._whole(self.find(name)))

    def numbers(self, name: str) -> Array:
        name = self.find(name)
        column = self._whole(name)
        if not cells.is_text(column):
            return cells.as_numbers(column, ".")
        decimal = self.spellings[name].sure_decimal(name)
        first = next((found for text in column[:1000] if (found := read_number(str(text)))), (0, ""))
        return cells.as_numbers(column, decimal, first[1] if is_currency(first[1]) else "")

    def transposed(self) -> "ColumnTable":
        """The headings become the column `id`. The first column, if it names the rows, gives the headings."""
        limits.check_columns(f"{self.name}, turned round,", len(self))
        limits.check_sheet(self.name, len(self), len(self.columns))
        samples, headings, notes = list(self.columns), [""] * len(self), self.notes
        if getattr(self.index, "name", None) is not None:
            headings = list(self.index)
        elif len(samples) > 1 and _is_axis(
            cells.as_numbers(self._whole(samples[0]), self.spellings[samples[0]].decimal)
        ):
            headings = self.column(samples.pop(0))
        else:
            notes += (
                f"The first column of {self.name} was read as a sample, since it does not name the rows.",
            )
        flat = pa.concat_arrays(list(map(cells.as_text, self.take(range(len(self)), samples).values())))
        turned = [flat[row :: len(self)] for row in range(len(self))]
        columns = zip(distinct_names(["id", *headings]), [cells.from_texts(samples), *turned], strict=True)
        return held_table(self.name, dict(columns), self.options, notes=notes, separator=self.separator)

    def _whole(self, name: str) -> Column:
        return cells.joined(list(self.map(_only_column, [name])))


def on_columns(work: Callable[[Block, int], T], names: Sequence[str], block: Block, first_row: int) -> T:
    return work(only_columns(block, names), first_row)


def only_columns(block: Block, names: Sequence[str]) -> Block:
    present = set(block.column_names)
    if present.issuperset(names):
        return block.select(names)
    return pa.table({n: block.column(n) if n in present else pa.nulls(len(block), cells.TEXT) for n in names})


def _take(names: Sequence[str], block: Block, rows: Indices) -> Block:
    return only_columns(block, names).take(rows)


def _only_column(block: Block, _first_row: int) -> Column:
    return pa.concat_arrays(block.column(0).chunks)  # A copy, which lets go of the rest of the block.


def _is_axis(values: Array) -> bool:
    """Words name rows, and so do wavelengths and the like, which are in order but for a few repeats."""
    steps = np.sign(np.diff(values))
    return bool(np.isnan(values).mean() > 0.5 or abs(np.nansum(steps)) > 0.9 * len(steps))


def _holds_vectors(column: Column) -> bool:
    if not cells.is_text(column):
        return cells.is_list(column)
    filled = cells.filled(column)
    vectors = [read_vector(text) for text in filled.to_pylist()]
    is_short = all(len(vector or ()) < _LONG_VECTOR for vector in vectors)
    # A pair such as (59.9, 10.7) is for people to read.
    return bool(vectors) and all(vectors) and (not is_short or filled[0].as_py().lstrip().startswith("["))


def held_table(name: str, columns: Mapping[str, Column], options: ReadOptions, **about: Any) -> ColumnTable:
    """Return standard columns as a table in memory. `about` goes to `ColumnTable`."""
    block = checked_block(name, columns)
    blocks = Blocks([Held([block])], [len(block)], portable=False)
    return ColumnTable(name, list(columns), blocks, options, **about)


def table_of_records(
    name: str, titles: Sequence[str], records: Sequence[Mapping[str, str]], options: ReadOptions, **about: Any
) -> ColumnTable:
    limits.check_sheet(name, len(records), len(titles))
    columns = {title: cells.from_texts(record.get(title, "") for record in records) for title in titles}
    return held_table(name, columns, options, **about)


def checked_block(name: str, columns: Mapping[str, Column]) -> Block:
    """Return standard columns as a block, if no cell is over the limit."""
    for title, column in columns.items():
        large = cells.is_text(column) and column.nbytes > limits.MAX_CELL_BYTES
        if large and (pc.max(pc.binary_length(column)).as_py() or 0) > limits.MAX_CELL_BYTES:
            raise limits.cell_too_long(name, f"in column {title!r}")
    return pa.table(dict(columns))
