"""From labels as users give them to classes or measurements that a model can take."""

import math
import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.messages import InputError, listing
from nucal.models.sharing import shared
from nucal.validation import LARGEST_LABEL, TASKS, check_name

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_PADDED = re.compile(r"0\d+")
FEWEST_LABELS = 3  # That a model can be fitted to.
_FEW_CLASSES = 12
_NOT_NUMBERS = "they are not"
CATEGORIES = "they are categories"
_FRACTIONS = "they are numbers with fractions"
_CODES = "they are codes with leading zeros"
_BINARY = "they take no more than two values"
# The reasons for a task that more labels of the same classes, or more measurements, cannot undo.
LASTING_REASONS = (CATEGORIES, _FRACTIONS, _CODES, _BINARY, f"{_NOT_NUMBERS} numbers")


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels that are filled in."""

    known: Indices  # Their places among those given.
    values: Array  # Measurements, or places in `classes`.
    classes: Array | None  # Sorted, and as they were given. None for regression.
    reason: str  # Why this task, if it was not given.
    is_closed: bool = False  # Whether `classes` are all that there are, and so stay without a label.
    chances: Array | None = None  # For a consensus, each label's dict from class to chance.

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def labels(self) -> Array:
        return self.values if self.classes is None else self.classes[self.values]

    @property
    def decision(self) -> str:
        """A sentence on the task that was detected."""
        kind, other = ("measurements", TASKS[0]) if self.classes is None else ("classes", TASKS[1])
        cure = "" if self.reason.startswith(_NOT_NUMBERS) else f" If that is wrong, set the task to {other}."
        return f"The labels are taken as {kind} ({self.task}), because {self.reason}.{cure}"

    def among(self, places: Indices) -> "Targets":
        """Return the labels at these places among those given, with only their own classes."""
        known = np.flatnonzero(np.isin(places, self.known))
        kept = np.searchsorted(self.known, places[known])
        values, classes = self.values[kept], self.classes
        chances = None if self.chances is None else self.chances[kept]
        if classes is not None and not self.is_closed:
            seen, values = np.unique(values, return_inverse=True)
            classes = classes[seen]
        return Targets(known, values, classes, self.reason, self.is_closed, chances)

    @property
    def soft(self) -> Array | None:
        """The (labels, classes) `chances`, if there are any."""
        if self.chances is None or self.classes is None:
            return None
        table = np.array([[own.get(name, 0) for name in self.classes.tolist()] for own in self.chances])
        return np.asarray(table / table.sum(axis=1, keepdims=True))


def read_targets(labels: Any, count: int, task: str | None = None) -> Targets:
    """Return `count` labels, less the blank ones, for `task` or for the task that they suggest."""
    given = label_list(labels, count)
    known = np.flatnonzero([not is_blank(label) for label in given])
    filled = [given[place] for place in known]
    if task is not None:
        task, reason = check_name("task", task, TASKS), ""
    elif getattr(getattr(labels, "dtype", None), "name", None) == "category":
        task, reason = "classification", CATEGORIES
    else:
        task, reason = detect_task(filled)
    if task == "regression":
        return Targets(known, _measurements(filled), None, reason)
    classes, codes = number_classes(filled)
    return Targets(known, codes, classes, reason)


def can_fit(X: Matrix, values: Array) -> bool:
    """Tell whether these rows and their labels are enough for a model, and differ."""
    return len(values) >= FEWEST_LABELS and np.ptp(values) > 0 and len(shared(distinct_rows)(X)[0]) > 1


def label_list(labels: Any, count: int) -> list[Any]:
    """Return one plain Python value for each of `count` rows."""
    wanted = "Give a flat list with one label for each row, in the same order"
    if labels is None or isinstance(labels, str | bytes | Mapping | set | frozenset):
        raise InputError(f"`labels` is of type {type(labels).__name__}. {wanted}.")
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()
    elif hasattr(labels, "to_list"):  # As an array, a series of whole numbers with gaps would turn to floats.
        labels = labels.to_list()
    values = np.asarray(labels, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or any(isinstance(v, list | tuple | set | dict | np.ndarray) for v in values):
        raise InputError(f"`labels` is nested, or is not a list (its shape is {values.shape}). {wanted}.")
    if len(values) != count:
        raise InputError(f"There are {len(values):,} labels for {count:,} rows. {wanted}.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def is_blank(label: Any) -> bool:
    """Tell whether a label is still to do: None, NaN, pandas' NA, or text with nothing in it."""
    if isinstance(label, str):
        return not label.strip()
    # Another thread may be halfway through importing pandas.
    return label is None or label is getattr(sys.modules.get("pandas"), "NA", None) or bool(label != label)


def detect_task(labels: Sequence[Any]) -> tuple[str, str]:
    """Return "classification" or "regression" for labels that are not blank, and a clause that says why."""
    parsed = [None if isinstance(label, bool) else _as_number(label) for label in labels]
    values = np.array([number for number in parsed if number is not None])
    others = [label for label, number in zip(labels, parsed, strict=True) if number is None]
    if any(isinstance(label, str) and _PADDED.fullmatch(label.strip()) for label in labels):
        return "classification", _CODES
    if not others:
        return task_of_numbers(values)
    if len(values) > 2 * len(others) and task_of_numbers(values)[0] == "regression":
        raise InputError(
            f"{len(values):,} of the {len(labels):,} labels are measurements, but not "
            f"{listing(dict.fromkeys(others))}. Correct those or leave them blank, or set the task to "
            "classification if all the labels name classes."
        )
    return "classification", f"{_NOT_NUMBERS} {'all numbers' if len(values) else 'numbers'}"


def task_of_numbers(values: Array) -> tuple[str, str]:
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return "regression", _FRACTIONS
    distinct = len(np.unique(values))
    if distinct <= 2:
        return "classification", _BINARY
    low, high = values.min(), values.max()
    if distinct <= _FEW_CLASSES and (len(values) >= 2 * distinct or -1 <= low <= high <= _FEW_CLASSES):
        return "classification", f"they are whole numbers with only {distinct} different values"
    # Class numbers start near zero and fill their range evenly; counts and ages crowd in the middle.
    if 0 <= low <= 1 + high / 20 and distinct >= high / 3 and values.std() >= (high - low) / 4:
        return "classification", f"they look like class numbers, spread evenly from {low:.0f} to {high:.0f}"
    return "regression", f"they are whole numbers with {distinct} different values from {low:g} to {high:g}"


def _as_number(label: Any) -> float | None:
    if isinstance(label, str):
        return float(label) if _NUMBER.fullmatch(label.strip()) else None
    try:
        return float(label) if isinstance(label, numbers.Real | Decimal) else None
    except OverflowError:
        return math.inf


def _measurements(labels: Sequence[Any]) -> Array:
    parsed = [_as_number(label) for label in labels]
    bad = [label for label, x in zip(labels, parsed, strict=True) if x is None or not abs(x) <= LARGEST_LABEL]
    if bad:
        limit = "" if None in parsed else f" up to {LARGEST_LABEL:g}"
        raise InputError(
            f"Regression needs finite numbers{limit}, but the labels hold {listing(dict.fromkeys(bad))}. "
            "Correct those or leave them blank, or set the task to classification."
        )
    return np.array(parsed, np.float64)


def number_classes(labels: Sequence[Any]) -> tuple[Array, Indices]:
    """Return the distinct labels, sorted and as they were given, and each label's place among them."""
    distinct = list(dict.fromkeys(labels))
    numeric = all(isinstance(label, numbers.Real) for label in distinct)
    if len({str(label) for label in distinct}) < len(distinct):
        raise InputError(
            "The same class is given both as a number and as text, as in 1 and '1'. Use one or the other."
        )
    distinct.sort(key=(lambda label: label) if numeric else str)
    places = {label: place for place, label in enumerate(distinct)}
    # Text stays in objects: a million predictions as fixed-width text could take gigabytes.
    classes = np.array(distinct, dtype=None if numeric else object)
    return classes, np.array([places[label] for label in labels], np.intp)
