"""JSON Lines, and one JSON array of records. Nested objects give columns such as "user.age"."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from nucal.errors import InputError
from nucal.pools.blocks import Blocks, Part, run
from nucal.progress import track
from nucal.tables import cells, limits
from nucal.tables.columnar import ColumnTable, checked_block, held_table
from nucal.tables.formats.delimited import spans
from nucal.tables.formats.grid import held
from nucal.tables.formats.source import Source
from nucal.tables.notation import read_turns

SUFFIXES = (".jsonl", ".ndjson")
_CHAT_KEYS = ("messages", "conversations")
_DECODER = json.JSONDecoder(strict=False)
_NO_RECORD = re.compile(rb"\s*(//.*|#.*|```.*)?\s*")
_ARRAY_START = re.compile(rb"\s*(```\w*\s*)?(?=\[\s*[{\[\]\"])")


def read_json(source: Source) -> ColumnTable:
    if _is_one_array(source):
        text = source.text().strip().removeprefix("```json").strip("`")
        return held_table(source.name, _columns(source, _decoded(source, text, 0)))
    parts: list[Part] = [partial(_read_lines, source, span) for span, _ in spans(source, 0)]
    parts, portable = (held(parts), False) if source.is_held else (parts, source.scratch is None)
    shapes = list(track(run(_shape, parts, [None] * len(parts), portable), "Reading", len(parts)))
    columns = tuple(dict.fromkeys(name for _, names in shapes for name in names))
    return ColumnTable(source.name, Blocks(parts, [size for size, _ in shapes], portable), columns=columns)


def _is_one_array(source: Source) -> bool:
    """Tell one list of rows from lines of records, or from lines that are each a list of a chat's turns."""
    if not _ARRAY_START.match(source.read(0, 4096).removeprefix(codecs.BOM_UTF8)):
        return False
    head = source.read(0, limits.MAX_CELL_BYTES).removeprefix(codecs.BOM_UTF8)
    lines = (line.strip(b", \t") for line in head.splitlines() if not _NO_RECORD.fullmatch(line))
    first, second = next(lines, b""), next(lines, b"")
    if not (first.endswith(b"]") and second.startswith(b"[")):
        return True
    return source.suffix == ".json" and first.startswith(b"[{") and not read_turns(first.decode())


def _shape(part: Part, _: None) -> list[tuple[int, list[str]]]:
    return [(len(block), block.column_names) for block in part()]


def _decoded(source: Source, text: str, start: int, line: int = 0) -> Any:
    """`text` is `line` lines below the byte `start`."""
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        line += source.line_at(start) + getattr(error, "lineno", 1) - 1
        why = getattr(error, "msg", "too deeply nested")
        raise InputError(
            f"Line {line:,} of {source.name} is not valid JSON ({why}). "
            'Write one record on each line, such as {"text": "hello", "size": 3}.'
        ) from error


def _read_lines(source: Source, span: range) -> list[cells.Block]:
    lines = source.read(span.start, len(span)).removeprefix(codecs.BOM_UTF8).splitlines()
    texts = {n: line.decode() for n, line in enumerate(lines) if not _NO_RECORD.fullmatch(line)}
    records = [_decoded(source, text.rstrip(", \t"), span.start, n) for n, text in texts.items()]
    if len(span) == source.size and len(records) == 1 and _is_whole_table(records[0], source.suffix):
        raise InputError(
            f"{source.name} is one JSON object that seems to hold a whole table. Save the list of records "
            'alone, as pandas does with to_json(orient="records"). If it is one row, put [ ] around it.'
        )
    return [checked_block(source.name, _columns(source, records))]


def _is_whole_table(lone: Any, suffix: str) -> bool:
    """Tell {"data": [records]} and a dict of columns from a file of one record, which may be a chat."""
    if not isinstance(lone, dict):
        return False
    nested = [cell for key, cell in lone.items() if isinstance(cell, list | dict) and key not in _CHAT_KEYS]
    has_rows = any(isinstance(cell, list) and cell and isinstance(cell[0], list | dict) for cell in nested)
    if len(nested) < len(lone):
        return has_rows and suffix not in SUFFIXES
    lengths = set(map(len, nested))
    return has_rows or (len(lengths) == 1 and max(lengths) > 1)


def _columns(source: Source, records: list[Any]) -> dict[str, cells.Column]:
    rows = [dict(_flat(record if isinstance(record, dict) else {"value": record})) for record in records]
    rows = [row for row in rows if row]
    names = dict.fromkeys(name for row in rows for name in row)
    limits.check_columns(source.name, len(names))
    limits.check_sheet(source.name, len(rows), len(names), "Give the records the same keys.")
    return {cells.spell(name): cells.from_values([row.get(name) for row in rows]) for name in names}


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = prefix + (key.strip() or "unnamed")
        is_taken = isinstance(value, dict) and any(f"{key}.{inner}" in record for inner in value)
        if isinstance(value, dict) and not is_taken and name.count(".") < 10:
            yield from _flat(value, name + ".")
        else:
            yield name, value
