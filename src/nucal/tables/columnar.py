"""A table with named columns, read block by block, and the decimal mark and date order of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import starmap
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array, Indices
from nucal.messages import InputError
from nucal.pools import Blocks, Held
from nucal.tables import cells, limits
from nucal.tables.cells import Block, Column
from nucal.tables.notation import is_currency, possible_marks, possible_orders, read_number, read_vector
from nucal.tables.table import DATE_ORDERS, DECIMAL_MARKS, Rows, Table, distinct_names

_THOUSANDS_OR_FRACTION = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_DAY_AND_MONTH = r"(^|\s)[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}"
_NUMBER_LIKE = r"^\s*\S{0,5} ?[0-9０-９]"

T = TypeVar("T")
Works = Sequence[tuple[str, Callable[[Column, int], Sequence[Any]]]]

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


class _Evidence(NamedTuple):
    """How many cells of a column are filled and allow each reading, and some that allow two."""

    filled: int
    marks: Counter[str]
    number_doubts: list[str]
    orders: Counter[str]
    date_doubts: list[str]


_NO_EVIDENCE = _Evidence(0, Counter(), [], Counter(), [])


def _evidence(column: Column, _first_row: int) -> _Evidence:
    if not cells.is_text(column):
        return _NO_EVIDENCE
    column = cells.filled(column)
    for mark in ".,":
        if cells.plain_numbers(column, mark) is not None:
            marked = column.filter(pc.match_substring(column, mark))
            pattern = _THOUSANDS_OR_FRACTION.replace(".", mark)
            unclear = marked.filter(pc.match_substring_regex(marked, pattern))
            counts = {"=": len(column) - len(marked), mark: len(marked) - len(unclear), ".,": len(unclear)}
            return _Evidence(len(column), Counter(counts), unclear[:1].to_pylist(), Counter(), [])
    marks = _count(column, _NUMBER_LIKE, possible_marks, ".,")
    return _Evidence(len(column), *marks, *_count(column, _DAY_AND_MONTH, possible_orders, "both"))


def _count(column: Column, pattern: str, judge: Any, unclear: str) -> tuple[Counter[str], list[str]]:
    likely = column.filter(pc.match_substring_regex(column, pattern))
    verdicts = cells.each_distinct(likely, judge)
    return Counter(filter(None, verdicts)), likely.filter(verdicts == unclear)[:1].to_pylist()


def _spellings(evidence: dict[str, _Evidence], table: Table) -> Iterator[tuple[str, Spelling]]:
    """Settle each column by the options, else by its own cells, else by the other columns, else by custom."""
    columns, options = evidence.values(), table.options
    all_marks = _seen((e.marks for e in columns if 2 * e.marks.total() > e.filled), ".,")
    all_orders = _seen((e.orders for e in columns if 2 * e.orders.total() > e.filled), DATE_ORDERS)
    for name, found in evidence.items():
        marks = [DECIMAL_MARKS[options.decimal]] if options.decimal else _seen([found.marks], ".,")
        marks = marks or _customary(all_marks, "," in "".join(found.number_doubts[:1]), table.separator)
        orders = [options.dates] if options.dates else _seen([found.orders], DATE_ORDERS) or all_orders
        number_doubt = found.number_doubts[0] if found.number_doubts and len(marks) != 1 else None
        date_doubt = found.date_doubts[0] if found.date_doubts and len(orders) != 1 else None
        decimal, order = (marks or ["."])[0], (orders or DATE_ORDERS)[0]
        has_order = len(orders) == 1 and bool(found.orders)
        yield name, Spelling(decimal, order, number_doubt, date_doubt, has_order)


def _seen(counts: Iterable[Counter[str]], readings: Iterable[str]) -> list[str]:
    total = sum(counts, Counter[str]())
    return [reading for reading in readings if total[reading]]


def _customary(seen: list[str], has_comma: bool, separator: str | None) -> list[str]:
    """Unless one mark was `seen`, commas between cells go with decimal points, and semicolons with commas."""
    if len(seen) == 1:
        return seen
    if separator == ";":
        return [","] if has_comma and not seen else []
    return ["."] if separator == "," or not has_comma else []


@dataclass(eq=False, repr=False)
class ColumnTable(Table):
    """Blocks are Arrow tables of standard columns (see `cells`). A column that a block lacks is empty."""

    blocks: Blocks
    typed: Set[str] = frozenset()  # Columns known to hold no text, and so to have no spelling.

    def __post_init__(self) -> None:
        if not len(self):
            raise limits.empty(self.name)
        if not self.columns:
            raise InputError(f"{self.name} has 0 columns. Give it at least one column.")
        limits.check_columns(self.name, len(self.columns))

    def __len__(self) -> int:
        return len(self.blocks)

    def map(self, work: Callable[[Block, int], T], names: Sequence[str]) -> Iterator[T]:
        """Yield work(block, first_row) over the columns `names`."""
        step = min(max(BLOCK_CELLS // len(names), 256), BLOCK_ROWS)
        return self.blocks_of(names).map(partial(on_columns, work, names), step)

    def totals(self, works: Works) -> list[Any]:
        """Add up over all blocks, term by term, what work(cells, first_row) gives for each column."""
        blocks = self.map(partial(_by_column, works), [name for name, _ in works]) if works else [[]]
        return reduce(lambda old, new: [list(map(add, *pair)) for pair in zip(old, new, strict=True)], blocks)

    def blocks_of(self, names: Sequence[str]) -> Blocks:
        """Return blocks with at least these columns. A format that can skip the others does."""
        parts = self.blocks.parts
        if not hasattr(type(parts[0]), "only"):
            return self.blocks
        return replace(self.blocks, parts=[part.only(names) for part in parts])

    def pieces(self, rows: Rows, names: Sequence[str]) -> tuple[list[Block], Indices]:
        """Return `rows` in blocks that keep their own types, and the order that turns those into `rows`."""
        wanted = np.asarray(rows, np.intp)
        return self.blocks_of(names).pick(wanted, lambda block, own: only_columns(block, names).take(own))

    def take(self, rows: Rows, names: Sequence[str]) -> dict[str, Column]:
        pieces, order = self.pieces(rows, names)
        return {name: cells.joined([cells.column_of(p, name) for p in pieces]).take(order) for name in names}

    @cached_property
    def spellings(self) -> dict[str, Spelling]:
        names = [name for name in self.columns if name not in self.typed]
        found = starmap(_Evidence, self.totals([(name, _evidence) for name in names]))
        evidence = dict.fromkeys(self.columns, _NO_EVIDENCE) | dict(zip(names, found, strict=True))
        return defaultdict(Spelling, _spellings(evidence, self))

    @cached_property
    def vector_columns(self) -> tuple[str, ...]:
        head = self.take(range(min(len(self), 20)), self.columns)
        return tuple(name for name, column in head.items() if _holds_vectors(column))

    @property
    def image_paths(self) -> str | None:
        name = self.images.name if self.images else None
        return name if name and self._of(name, [0]).type != cells.BYTES else None

    @cached_property
    def whites(self) -> dict[str, float]:
        assert self.images is not None
        rows = range(0, len(self), len(self) // _JUDGED_IMAGES + 1)
        return self.images.whites(cells.contents(self._of(self.images.name, rows)))

    def image(self, row: int, side: int) -> Any:
        assert self.images is not None
        return self.images.open(cells.contents(self._of(self.images.name, [row]))[0], side, self.whites)

    def cells(self, rows: Rows) -> list[list[str]]:
        columns = [cells.strings(column) for column in self.take(rows, self.columns).values()]
        return [list(row) for row in zip(*columns, strict=True)]

    def column(self, name: str, rows: Rows | None = None) -> list[str]:
        return cells.strings(self._of(self.find(name), rows))

    def numbers(self, name: str) -> Array:
        column = self._of(name := self.find(name))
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
        elif len(samples) > 1 and self._names_the_rows(samples[0]):
            headings = self.column(samples.pop(0))
        else:
            notes += (f"The first column of {self.name} does not name the rows, so it was read as a sample.",)
        flat = pa.concat_arrays(list(map(cells.as_text, self.take(range(len(self)), samples).values())))
        turned = [flat[row :: len(self)] for row in range(len(self))]
        columns = zip(distinct_names(["id", *headings]), [cells.from_texts(samples), *turned], strict=True)
        return held_table(self.name, dict(columns), notes=notes, separator=self.separator)

    def _names_the_rows(self, name: str) -> bool:
        """Words do, and so do wavelengths and the like, which are in order but for a few repeats."""
        values = cells.as_numbers(self._of(name), self.spellings[name].decimal)
        steps = np.sign(np.diff(values))
        return bool(np.isnan(values).mean() > 0.5 or abs(np.nansum(steps)) > 0.9 * len(steps))

    def _of(self, name: str, rows: Rows | None = None) -> Column:
        if rows is not None:
            return self.take(rows, [name])[name]
        # Copies, which let go of the rest of each block.
        return cells.joined(list(self.map(lambda block, _: pa.concat_arrays(block[0].chunks), [name])))


def on_columns(work: Callable[[Block, int], T], names: Sequence[str], block: Block, first_row: int) -> T:
    return work(only_columns(block, names), first_row)


def only_columns(block: Block, names: Sequence[str]) -> Block:
    present = set(block.column_names)
    if present.issuperset(names):
        return block.select(names)
    return pa.table({n: block.column(n) if n in present else pa.nulls(len(block), cells.TEXT) for n in names})


def _by_column(works: Works, block: Block, first_row: int) -> list[Any]:
    return [work(cells.column_of(block, name), first_row) for name, work in works]


def _holds_vectors(column: Column) -> bool:
    if not cells.is_text(column):
        return cells.is_list(column)
    filled = cells.filled(column)
    vectors = [read_vector(text) for text in filled.to_pylist()]
    is_short = all(len(vector or ()) < _LONG_VECTOR for vector in vectors)
    # A pair such as (59.9, 10.7) is for people to read.
    return bool(vectors) and all(vectors) and (not is_short or filled[0].as_py().lstrip().startswith("["))


def held_table(name: str, columns: Mapping[str, Column], **about: Any) -> ColumnTable:
    """Return standard columns as a table in memory. `about` goes to `Table`."""
    block = checked_block(name, columns)
    blocks = Blocks([Held([block])], [len(block)], portable=False)
    return ColumnTable(name, blocks, columns=tuple(columns), **about)


def checked_block(name: str, columns: Mapping[str, Column]) -> Block:
    """Return standard columns as a block, if no cell is over the limit."""
    for title, column in columns.items():
        large = cells.is_text(column) and column.nbytes > limits.MAX_CELL_BYTES
        if large and (pc.max(pc.binary_length(column)).as_py() or 0) > limits.MAX_CELL_BYTES:
            raise limits.cell_too_long(name, f"in column {title!r}")
    return pa.table(dict(columns))
