"""What results share: a short repr, and a way to become a pandas frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nucal.arrays import Indices

ROW = "nucal_row"

# Given rows of a table and some columns about them, returns a pandas frame with the rows' own cells too.
Framer = Callable[[Indices, dict[str, Any]], Any]


def as_frame(framer: Framer | None, rows: Indices, columns: dict[str, Any]) -> Any:
    """Return `columns` as a frame. Without a table behind them, its index is the rows' positions."""
    import pandas as pd

    columns = {ROW: rows, **columns}
    return pd.DataFrame(columns, index=rows) if framer is None else framer(rows, columns)


def short_repr(result: object, *facts: str, **fields: Any) -> str:
    """Return one line of facts and fields, with long arrays cut."""
    with np.printoptions(threshold=8, edgeitems=3, precision=3, linewidth=200):
        shown = [*facts, *(f"{name}={value}" for name, value in fields.items())]
    return f"<{type(result).__name__}: {', '.join(shown)}>"
