"""pandas, polars, Arrow and Dask tables. A frame's index is no part of its rows."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from nucal.errors import InputError
from nucal.pools.blocks import Blocks, Held, Part, count_rows, is_dask, later
from nucal.tables import cells, limits
from nucal.tables.columnar import ColumnTable, checked_block
from nucal.tables.options import ReadOptions
from nucal.tables.table import distinct_names

NAME = "The data frame"


def read_frame(frame: Any, options: ReadOptions) -> ColumnTable:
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
    table = ColumnTable(NAME, names, blocks, options, hints=hints)
    if hasattr(type(frame), "iloc") and not is_dask(frame):
        table.index = frame.index
    return table


def read_texts(texts: Any, options: ReadOptions) -> ColumnTable:
    """Read a list of strings as the one column "text"."""
    block = pa.table({"text": cells.from_values([cells.spell(text) or None for text in texts])})
    blocks = Blocks([Held([standard_block("The list", block)])], [len(block)], portable=False)
    return ColumnTable("The list", ["text"], blocks, options, hints={"text": "unnamed"})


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
    values = zip(series.tolist(), series.isna().tolist(), strict=True)
    return cells.from_values([None if missing else value for value, missing in values])


def standard_block(name: str, raw: cells.Block) -> cells.Block:
    """Return any Arrow table with distinct names and standard columns; a struct gives a column a field."""
    while any(pa.types.is_struct(kind) for kind in raw.schema.types):
        raw = raw.flatten()
    names = distinct_names(raw.column_names)
    return checked_block(name, dict(zip(names, map(cells.standard, raw.columns), strict=True)))
