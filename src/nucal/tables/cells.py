"""Columns of cells, held in Arrow, and their reading as text, numbers, dates or vectors.

A column is text, numbers, booleans, timestamps, lists of numbers or bytes. Other lists and records are text,
as JSON. Every reading works on every type, so a table means the same whether its format keeps types or not.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal import messages
from nucal.arrays import Array
from nucal.tables.notation import possible_marks, read_date, read_number, read_vector

Column: TypeAlias = Any  # A pyarrow.Array
Block: TypeAlias = Any  # A pyarrow.Table

TEXT, BYTES = pa.large_string(), pa.large_binary()
NOT_ARROW = (pa.ArrowException, OverflowError, TypeError, ValueError)
# In a column of numbers or dates, these say that there is no value.
MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"),
    *("-", "--", "–", "—", "?", ".", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_NOT_IN_TEXT = r"[\x00-\x08\x0e-\x1a]"
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6}


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


# Arrow looks for pandas once, at its first conversion. No command gives it a frame, and the import is slow.
if messages.is_in_command():
    sys.meta_path.insert(0, _finder := _NoPandas())
    try:
        pa.array([""])
    finally:
        sys.meta_path.remove(_finder)

# Made once: converting them costs more than the operations that use them.
_MISSING_SET = pa.array(MISSING_WORDS, TEXT)
_BLANK, _NULL, _FALSE = pa.scalar("", TEXT), pa.scalar(None, TEXT), pa.scalar(False)


def is_text(column: Column) -> bool:
    return bool(column.type == TEXT)


def is_numeric(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def is_list(column: Column) -> bool:
    return bool(pa.types.is_large_list(column.type))


def from_texts(values: Iterable[str]) -> Column:
    return pa.array(values, TEXT)


def column_of(block: Block, name: str) -> Column:
    column = block.column(name)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def standard(column: Column) -> Column:
    """Return any Arrow column as one of the types that this module reads."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return standard(column.dictionary).take(column.indices)
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if is_numeric(column) or types.is_boolean(kind) or types.is_timestamp(kind):
        return column
    if types.is_string(kind) or kind in (TEXT, pa.string_view(), pa.null()) or types.is_decimal(kind):
        return column.cast(TEXT)
    if kind in (pa.binary(), BYTES, pa.binary_view()) or types.is_fixed_size_binary(kind):
        # Some databases write their text as bytes.
        with suppress(pa.ArrowInvalid):
            if not pc.match_substring_regex(text := column.cast(BYTES).cast(TEXT), _NOT_IN_TEXT).true_count:
                return text
        return column.cast(BYTES)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        inner = kind.value_type
        if types.is_floating(inner) or types.is_integer(inner) or types.is_boolean(inner):
            return column.cast(pa.large_list(pa.float32() if inner.bit_width < 32 else inner))
    return _spelt(column)


def _spelt(column: Column) -> Column:
    if "[ns" in str(column.type):
        pa.nulls(0).to_pandas()  # Makes Arrow load pandas after all, which alone holds nanoseconds.
    try:
        return pa.array([spell(value) for value in column.to_pylist()], TEXT)
    except (OverflowError, ValueError):
        return pa.array(map(spell_cell, column), TEXT)


def spell_cell(cell: Any) -> str:
    """Write an Arrow scalar as a cell. Python's dates end with the year 9999, but NumPy's go on."""
    try:
        return spell(cell.as_py())
    except (OverflowError, ValueError):
        if not pa.types.is_temporal(cell.type):
            return str(pa.repeat(cell, 1).to_string(skip_new_lines=True))
        return str(pa.repeat(cell, 1).to_numpy(zero_copy_only=False)[0]).replace("T", " ")


def from_values(values: Sequence[Any]) -> Column:
    """Return Python values as a column: typed if they agree, else as text. None is an empty cell."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(*NOT_ARROW):
            if not kinds & {dict, datetime, date}:
                return standard(pa.array(values, from_pandas=True))
    spelt = [spell(value) for value in values]
    if any(isinstance(value, str) and "," in value and possible_marks(value) for value in values):
        # Beside decimal commas, a true 1.234 would be taken for a thousand and more.
        unclear = (isinstance(v, float) and possible_marks(str(v)) == ".," for v in values)
        spelt = [text + "0" * pad for text, pad in zip(spelt, unclear, strict=True)]
    return from_texts(spelt)


def spell(value: Any) -> str:
    """Write a Python value as a cell."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False, default=spell)
    elif isinstance(value, float):
        return repr(value).removesuffix(".0")
    elif isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    elif isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()  # Arrow refuses half a surrogate pair.


def joined(columns: Sequence[Column]) -> Column:
    """Put columns end to end, as text if their types differ."""
    kinds = {column.type for column in columns if column.null_count < len(column)} or {TEXT}
    if len(kinds) > 1 and kinds != {TEXT, BYTES}:
        return pa.concat_arrays([as_text(column) for column in columns])
    kind = BYTES if BYTES in kinds else next(iter(kinds))
    return pa.concat_arrays([c.cast(kind) if c.type in kinds else pa.nulls(len(c), kind) for c in columns])


def as_text(column: Column) -> Column:
    """Return the cells as text, with "" for an empty one."""
    if column.type == BYTES:
        return from_texts(map(_described, column.to_pylist()))
    if is_list(column) or pa.types.is_timestamp(column.type):
        return _spelt(column)
    if pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 1e16))
        digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(TEXT)
        column = pc.coalesce(digits, pc.if_else(pc.is_nan(column), None, column).cast(TEXT))
    return column.cast(TEXT).fill_null(_BLANK)


def _described(content: bytes | None) -> str:
    if content is None or len(content) <= 32:  # It may be an id.
        return f"0x{content.hex()}" if content else ""
    return f"({len(content):,} bytes, {hashlib.sha256(content).hexdigest()[:16]})"


def contents(column: Column) -> list[Any]:
    """Return the cells of a column of bytes as they are, and any others as text."""
    return [cell or "" for cell in column.to_pylist()] if column.type == BYTES else strings(column)


def strings(column: Column) -> list[str]:
    return list(as_text(column).to_pylist())


def spread(column: Column, most: int) -> Column:
    """Return about `most` of the cells that are not missing, evenly spaced."""
    column = filled(column)
    return column.take(np.arange(0, len(column), len(column) // most + 1))


def flags(column: Column) -> Array:
    return np.asarray(column.fill_null(_FALSE).to_numpy(zero_copy_only=False))


def filled(column: Column) -> Column:
    """Return the cells that are not missing."""
    missing = is_missing(column)
    return column.filter(pa.array(~missing)) if missing.any() else column


def is_blank(column: Column) -> Array:
    if not is_text(column):
        return flags(pc.is_null(column, nan_is_null=True))
    return flags(pc.equal(pc.utf8_trim_whitespace(column.fill_null(_BLANK)), _BLANK))


def is_missing(column: Column) -> Array:
    """Mark the cells that are blank, or that say in words that they have no value."""
    if not is_text(column):
        return is_blank(column)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(column.fill_null(_BLANK)))
    return flags(pc.is_in(words, _MISSING_SET))


def each_distinct(column: Column, read: Callable[[str], Any], dtype: Any = object) -> Array:
    """Return read(text) for every cell, calling it once for each distinct text."""
    coded = as_text(column).dictionary_encode()
    results = np.fromiter(map(read, coded.dictionary.to_pylist()), dtype, len(coded.dictionary))
    return np.asarray(results[coded.indices.to_numpy()])


def _cast(column: Column, kind: Any) -> Column | None:
    """Cast text in bulk, or return None. Arrow is slow to fail, so a few cells go first."""
    if (blank := pc.equal(column, _BLANK)).true_count:
        column = pc.if_else(blank, _NULL, column)
    try:
        if len(column) > 1000:
            column[:8].cast(kind)
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def plain_numbers(column: Column, decimal: str = ".") -> Array | None:
    """Return the column as float64 if it holds nothing but bare numbers and blanks."""
    if is_text(column):
        if decimal == ",":
            if pc.any(pc.match_substring(column, ".")).as_py():
                return None
            column = pc.replace_substring(column, ",", ".")
        column = _cast(column, pa.float64())
    if column is None or not is_numeric(column):
        return None
    return np.array(column.to_numpy(zero_copy_only=False), np.float64)


def as_numbers(column: Column, decimal: str, unit: str = "") -> Array:
    """Return float64 values, with NaN where a cell is no finite number or has another unit."""

    def read(text: str) -> float:
        found = read_number(text, decimal)
        return found[0] if found and found[1] in ("", unit) else np.nan

    values = plain_numbers(column, decimal)
    if values is None:
        values = each_distinct(column, read, np.float64)
    values[np.isinf(values)] = np.nan
    return values


def as_dates(column: Column, order: str) -> Array:
    """Return seconds (since 1970, for dates), with NaN where a cell is no date, time of day or duration."""
    stamps = _cast(column, pa.timestamp("us")) if is_text(column) else column
    if stamps is None or not pa.types.is_timestamp(stamps.type):
        return each_distinct(column, lambda text: read_date(text, order), np.float64)
    if stamps.type.unit == "ns":
        stamps = stamps.cast(pa.timestamp("us", stamps.type.tz), safe=False)
    ticks = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False)
    return np.asarray(ticks / _TICKS_A_SECOND[stamps.type.unit])


def as_lists(column: Column) -> Column:
    """Return lists of numbers, with null where a cell holds none."""
    if is_list(column):
        return column
    return pa.array(map(read_vector, strings(column)), pa.large_list(pa.float64()))
