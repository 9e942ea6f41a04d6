"""Results as pandas frames, beside the rows that they are about."""

from functools import partial
from typing import Any

from nucal.arrays import Indices
from nucal.results import Framer
from nucal.tables.table import Table


def cells_of(table: Table) -> Framer | None:
    """Return what sets columns beside a table's own. An array has none, so no result holds on to it."""
    return partial(beside_cells, table) if table.columns else None


def beside_cells(table: Table, rows: Indices, columns: dict[str, Any]) -> Any:
    """Return `columns`, then the table's own cells of `rows`, under its index or else the rows' positions."""
    import pandas as pd

    own = table.take(rows, table.columns)
    cells = {name: column.to_pandas() for name, column in own.items() if name not in columns}
    frame = pd.DataFrame({**columns, **cells})
    return frame.set_axis(rows if table.index is None else table.index[rows])
