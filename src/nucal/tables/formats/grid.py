"""From the rows under a header to a table: the steps that delimited text and workbooks share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.pools.blocks import Blocks, Held, Part, run
from nucal.progress import track
from nucal.tables import cells
from nucal.tables.cells import Block
from nucal.tables.columnar import ColumnTable, checked_block
from nucal.tables.formats.layout import Layout, footer_note
from nucal.tables.options import ReadOptions
from nucal.tables.table import distinct_names
from nucal.wording import plural

SHORT_ROWS = b"short rows"  # In a block's metadata: how many of its rows were filled up with blanks.


@dataclass(frozen=True)
class _Summary:
    rows: int
    short_rows: int
    repeated_headers: int
    used: set[int]  # The places of the unnamed columns that hold something.
    footer: str | None
    block: Block | None


def grid_table(
    name: str,
    parts: Sequence[Part],
    layout: Layout,
    options: ReadOptions,
    *,
    hold: bool,
    portable: bool = True,
    separator: str | None = None,
) -> ColumnTable:
    """Each part yields one block, with columns "0", "1" and so on. With `hold`, they stay in memory."""
    header = [title.strip() for title in layout.header or []]
    portable = portable and not hold
    summarise = partial(_summarise, name, header, hold)
    found = list(track(run(summarise, parts, [None] * len(parts), portable), "Reading", len(parts)))
    kept = [(part, summary) for part, summary in zip(parts, found, strict=True) if summary.rows]
    sizes = [summary.rows for _, summary in kept]
    notes = list(layout.notes)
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
    finish = partial(_finished, name, dict(zip(names, places, strict=True)))
    loaders: list[Part] = [
        Held([finish(summary.block, size)]) if hold else partial(_reloaded, part, header, finish, size)
        for (part, summary), size in zip(kept, sizes, strict=True)
    ]
    blocks = Blocks(loaders, sizes, portable)
    return ColumnTable(name, names, blocks, options, notes=notes, separator=separator)


def _data_rows(block: Block, header: Sequence[str]) -> tuple[Block, int]:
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


def _summarise(name: str, header: Sequence[str], hold: bool, part: Part, _: None) -> Iterator[_Summary]:
    (raw,) = part()
    block, repeats = _data_rows(raw, header)
    unnamed = (i for i in range(block.num_columns) if i >= len(header) or not header[i])
    used = {i for i in unnamed if not cells.is_blank(cells.column_of(block, str(i))).all()}
    short = int((raw.schema.metadata or {}).get(SHORT_ROWS, 0))
    footer = footer_note(name, block) if len(block) else None
    yield _Summary(len(block), short, repeats, used, footer, block if hold else None)


def _finished(name: str, places: dict[str, int], block: Block, size: int) -> Block:
    columns = {title: cells.column_of(block, str(place))[:size] for title, place in places.items()}
    return checked_block(name, columns)


def _reloaded(part: Part, header: Sequence[str], finish: partial[Block], size: int) -> Iterator[Block]:
    for block in part():
        yield finish(_data_rows(block, header)[0], size)
