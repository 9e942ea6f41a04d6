"""pandas, polars, Arrow and Dask frames, and Parquet files. A frame's index is no part of its rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from nucal.messages import InputError
from nucal.pools import Blocks, Held, Part, count_rows, is_dask, later
from nucal.tables import cells, limits
from nucal.tables.columnar import BLOCK_ROWS, ColumnTable, checked_block, held_table
from nucal.tables.formats.source import Source, natural_order
from nucal.tables.images import SUFFIXES, ImageColumn, is_image
from nucal.tables.table import distinct_names

NAME = "The data frame"


def read_frame(frame: Any) -> ColumnTable:
    if hasattr(frame, "to_frame") and not hasattr(type(frame), "columns"):
        frame = frame.to_frame()
    if is_dask(frame):
        parts = [later(_partition, partition) for partition in frame.to_delayed()]
        raw = _as_arrow(frame._meta)
        names, blocks = standard_block(NAME, raw).column_names, Blocks(parts, count_rows(parts))
    else:
        raw = _as_arrow(frame)
        block = standard_block(NAME, raw)
        count = len(block) if block.num_columns else len(frame)
        names, blocks = block.column_names, Blocks([Held([block])], [count], portable=False)
    hints = {field.name.strip(): "categorical" for field in raw.schema if pa.types.is_dictionary(field.type)}
    index = frame.index if hasattr(type(frame), "iloc") and not is_dask(frame) else None
    table = ColumnTable(NAME, blocks, columns=tuple(names), hints=hints, index=index)
    return _with_own_images(table, standard_block(NAME, raw[:100]))


def read_texts(texts: Any) -> ColumnTable:
    """Read a list of strings as the one column "text"."""
    column = cells.from_values([cells.spell(text) or None for text in texts])
    return held_table("The list", {"text": column}, hints={"text": "unnamed"})


def _partition(frame: Any) -> Part:
    return Held([standard_block(NAME, _as_arrow(frame))])


def _as_arrow(frame: Any) -> cells.Block:
    if isinstance(frame, np.ndarray):
        fields = frame.dtype.names or ()
        return pa.table([cells.from_values(frame[name].tolist()) for name in fields], list(fields))
    if isinstance(frame, pa.Array | pa.ChunkedArray):
        return pa.table({"value": frame})
    if hasattr(type(frame), "iloc"):
        limits.check_columns(NAME, frame.shape[1])
        names = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
        return pa.table([_from_pandas(series) for _, series in frame.items()], names)
    if hasattr(frame, "collect"):  # A lazy polars frame.
        frame = frame.collect()
    try:
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except cells.NOT_ARROW as error:
        raise InputError(
            f"{NAME} has a type that Arrow cannot hold ({error}). Cast such columns to numbers or text."
        ) from error


def _from_pandas(series: Any) -> cells.Column:
    if series.dtype != object:
        with suppress(*cells.NOT_ARROW):
            column = pa.array(series, from_pandas=True)
            if not isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
                return column
    values = list(zip(series.tolist(), series.isna().tolist(), strict=True))
    if any(isinstance(value, dict) and isinstance(value.get("bytes"), bytes) for value, _ in values[:20]):
        return pa.array(series, from_pandas=True)  # Hugging Face's files, which JSON could not hold.
    return cells.from_values([None if missing else value for value, missing in values])


def standard_block(name: str, raw: cells.Block) -> cells.Block:
    """Return any Arrow table with distinct names and standard columns; a struct gives a column a field."""
    while any(pa.types.is_struct(kind) for kind in raw.schema.types):
        raw = raw.flatten()
    names = distinct_names(raw.column_names)
    return checked_block(name, dict(zip(names, map(cells.standard, raw.columns), strict=True)))


BATCH_VALUES = 2**21
_BATCH_BYTES = 2**25
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def read_folder(folder: Path) -> ColumnTable | None:
    """Read any files in natural order (part.2 before part.10). A folder "year=2024" gives a column."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = []
    for path in sorted(paths, key=natural_order):
        source, suffix = Source(folder / path), path.suffix.lower()
        is_hidden = any(piece.startswith((".", "_")) for piece in path.parts)
        is_other = is_hidden or suffix in SUFFIXES
        if not is_other and (suffix in (".parquet", ".pq") or source.read(0, 4) == b"PAR1"):
            pairs = (piece.split("=", 1) for piece in path.parent.parts if "=" in piece)
            constants = {unquote(k): unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in pairs}
            files.append((source, constants))
    return read_parquet(repr(str(folder)), files) if files else None


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    from pyarrow import parquet

    with source.parsed(pa.ArrowException, OSError) as raw:
        # In nanoseconds, the 9999-12-31 of Spark and Hive would wrap round to 1816.
        yield parquet.ParquetFile(raw, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us")


def read_parquet(name: str, files: list[tuple[Source, dict[str, str]]]) -> ColumnTable:
    parts, sizes, has_bytes = [], [], False
    is_typed: dict[str, bool] = {}
    hints: dict[str, str] = {}
    for source, constants in files:
        with _opened(source) as file:
            schema, metadata = file.schema_arrow, file.metadata
            limits.check_columns(source.name, len(schema))
            for field in _standard(source, constants, schema.empty_table()).schema:
                is_typed[field.name] = is_typed.get(field.name, True) and field.type != cells.TEXT
            hints |= _hints(schema)
            has_bytes |= any("binary" in str(kind) for kind in schema.types)
            for group in range(metadata.num_row_groups):
                if rows := metadata.row_group(group).num_rows:
                    parts.append(_RowGroup(source, constants, group))
                    sizes.append(rows)
    blocks = Blocks(parts, sizes, portable=all(source.scratch is None for source, _ in files))
    typed = set(filter(is_typed.get, is_typed))
    table = ColumnTable(name, blocks, typed, columns=tuple(is_typed), hints=hints)
    return _with_own_images(table, next(parts[0]())) if has_bytes else table


def _with_own_images(table: ColumnTable, head: cells.Block) -> ColumnTable:
    """Mark the first column that holds image files. Hugging Face's `image` is a record of bytes and path."""
    for name in (field.name for field in head.schema if field.type == cells.BYTES):
        table.aliases[name.removesuffix(".bytes")] = name
        first = cells.contents(cells.column_of(head, name).drop_null()[:5])
        if table.images is None and any(map(is_image, first)):
            table.images = ImageColumn(name, Path.cwd())
    return table


def _hints(schema: Any) -> dict[str, str]:
    """Recover what pandas knew, so that a frame and its file give the same features."""
    saved = schema.pandas_metadata or {}
    kinds = {str(column.get("name")): column.get("pandas_type") for column in saved.get("columns", ())}
    hints = {name: "categorical" for name, kind in kinds.items() if kind == "categorical"}
    return hints | {name: "index" for name in saved.get("index_columns", ()) if isinstance(name, str)}


def _standard(source: Source, constants: dict[str, str], raw: cells.Block) -> cells.Block:
    raw = raw.select([i for i, name in enumerate(raw.column_names) if not _UNNAMED_INDEX.fullmatch(name)])
    for name, value in constants.items():
        if name not in raw.column_names:
            raw = raw.append_column(name, pa.repeat(value, len(raw)))
    return standard_block(source.name, raw)


@dataclass(frozen=True)
class _RowGroup:
    source: Source
    constants: dict[str, str]
    group: int
    names: Sequence[str] = ()

    def only(self, names: Sequence[str]) -> "_RowGroup":
        return replace(self, names=names)

    def __call__(self) -> Iterator[cells.Block]:
        with _opened(self.source) as file:
            group = file.metadata.row_group(self.group)
            values = sum(group.column(place).num_values for place in range(group.num_columns))
            share = min(BATCH_VALUES / max(values, 1), _BATCH_BYTES / max(group.total_byte_size, 1))
            rows = min(max(int(share * group.num_rows), 64), BLOCK_ROWS)
            fields = file.schema_arrow.names
            is_plain = fields == distinct_names(fields) and set(self.names) <= set(fields)
            columns = list(self.names) if self.names and is_plain else None
            for batch in file.iter_batches(rows, [self.group], columns, use_threads=False):
                yield _standard(self.source, self.constants, pa.Table.from_batches([batch]))
