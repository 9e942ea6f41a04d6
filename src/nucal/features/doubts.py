"""Warnings of columns that are used as features but perhaps should not be, or the reverse."""

from collections.abc import Sequence

import numpy as np

from nucal.errors import listing
from nucal.features.treatments import names
from nucal.features.treatments.base import Treatment
from nucal.features.treatments.quantities import Number
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable

_FEWEST_ROWS = 30


def doubts(table: ColumnTable, treatments: Sequence[Treatment], samples: dict[str, Column]) -> list[str]:
    """Warn of columns that are used as features, but perhaps should not be."""
    has_axes = "x" in (name.lower() for name in table.columns)
    labels = [t.name for t in treatments if names.names_a_label(t.name) and not (has_axes and t.name in "yY")]
    warnings = []
    if labels:
        warnings.append(
            f"Column {listing(labels)} looks like the label, but is used as a feature. "
            "If it is the label, leave it out with --ignore."
        )
    for treatment in treatments:
        if isinstance(treatment, Number) and len(treatments) > 1:
            values = np.unique(treatment.values(samples[treatment.name]))
            is_count = values[0] in (0, 1) and (values == np.round(values)).all()
            fits = 0.99 * len(table) - 1 <= values[-1] - values[0] < len(table)
            if is_count and fits and len(values) == len(samples[treatment.name]) >= _FEWEST_ROWS:
                warnings.append(
                    f"Column {treatment.name!r} counts the rows, but is used as a feature. "
                    "If it is an id, name it with --id."
                )
    return warnings
