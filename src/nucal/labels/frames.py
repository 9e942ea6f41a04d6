"""Labels that a program holds in a Series, a dict or a data frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nucal.errors import InputError, listing
from nucal.labels.columns import loosely
from nucal.labels.files import LabelFile, from_records
from nucal.labels.picks import KEY, LABEL, ROW
from nucal.tables.table import Table

NAME = "`labels`"


def read_label_frame(source: Any, pool: Table, id: str | None) -> LabelFile:
    """Match a frame by its keys or its column of ids. Else its index holds the ids, as in a Series."""
    import pandas as pd

    from nucal.tables.cells import spell

    if isinstance(source, Mapping):
        source = pd.Series(source, dtype=object)
    frame = source if hasattr(source, "iloc") else source.to_pandas()
    frame = frame.to_frame(LABEL) if frame.ndim == 1 else frame.rename(columns=str)
    if frame.empty:
        return LabelFile(NAME, id, [], (), [], ())
    if {KEY, loosely(id or KEY)}.isdisjoint(map(loosely, frame.columns)):
        if id is not None and id in pool.columns:
            frame = frame.assign(**{id: frame.index})
        else:
            id, frame = ROW, frame.assign(**{ROW: _positions(frame.index, pool)})
    given = frame.astype(object).where(frame.notna(), None).to_dict("records")
    records = [{name: spell(value) for name, value in record.items()} for record in given]
    return from_records(NAME, records, pool, id, given=given)


def _positions(ids: Any, pool: Table) -> Any:
    """With no column of ids, they are the values of the pool's pandas index, or else positions."""
    import pandas as pd

    index = pd.RangeIndex(len(pool)) if pool.index is None else pool.index
    if not index.is_unique:
        raise InputError(
            f"The pool's index repeats {listing(index[index.duplicated()].unique())}, so it cannot say which "
            "row a label is for. Call reset_index() on the pool, or name a column of ids with --id."
        )
    positions = index.get_indexer(ids)
    if (lost := ids[np.flatnonzero(positions < 0)]).size:
        what = f"positions from 0 to {len(pool) - 1}" if pool.index is None else "in the pool's index"
        raise InputError(
            f"The index of {NAME} holds {listing(lost)}, which are not {what}. "
            "If they are from a column of ids, name it with --id."
        )
    return positions
