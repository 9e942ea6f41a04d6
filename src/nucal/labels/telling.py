"""Labels that a program gives, row by row."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace as with_fields
from typing import Any

import numpy as np

from nucal.errors import InputError
from nucal.labels.labels import Labels
from nucal.labels.merging import Vote, is_same_label, merge
from nucal.labels.picks import CANNOT_LABEL
from nucal.labels.values import labels_from_values, trimmed
from nucal.models.targets import is_blank, label_list


def listed(given: Any) -> Any:
    """Let one row or label stand for a list of one."""
    if isinstance(given, str | bytes) or not np.iterable(given):
        return [given[()] if isinstance(given, np.ndarray) else given]
    return given


def changes(
    labels: Labels, given: Mapping[int, Any], *, replace: bool, same: Callable[[Any, Any], bool] = operator.eq
) -> dict[int, Any]:
    """Return the labels to set, with None for a blank. Only with `replace` may a known one change."""
    changed = {}
    for row, label in given.items():
        old, new = labels.values.get(row), None if is_blank(label) else label
        if replace or (old is None and (new is not None or row not in labels.refused)):
            changed[row] = new
        elif new is not None and not same(old, new):
            raise InputError(
                f"Row {row} has the label {old!r}, and is now given {new!r}. "
                "To correct it, pass replace=True."
            )
    return changed


def told(labels: Labels, rows: list[int], given: Any, *, task: str | None, replace: bool) -> Labels:
    """Return `labels` with more, each read as it would be from a file. `task` is the user's, or None."""
    new = dict(zip(rows, label_list(listed(given), len(rows)), strict=True))
    changed = changes(labels, new, replace=replace, same=is_same_label)
    refused = [
        row for row, label in changed.items() if isinstance(label, str) and trimmed(label) == CANNOT_LABEL
    ]
    labels = labels.with_values(changed, refused)
    read = labels_from_values(list(labels.values.values()))
    merged = merge(
        [Vote(row, label, 0, f"row {row}") for row, label in zip(labels.values, read, strict=True)], task
    )
    return with_fields(labels, values=merged.values, task=merged.task, reason=merged.reason)
