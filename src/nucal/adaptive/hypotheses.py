"""Ready-made sets of hypotheses, as the prediction matrices that `VersionSpace` takes."""

from typing import Any

import numpy as np

from nucal.adaptive.version_space import VersionSpace
from nucal.arrays import Array, Indices, slices
from nucal.errors import InputError
from nucal.memory import fits
from nucal.models.targets import read_targets
from nucal.validation import as_array, check_count, check_matrix


def thresholds(x: Any, *, classes: Any = (0, 1)) -> Array:
    """Return every way to give `classes[1]` to the values at or above a threshold, and `classes[0]` below.

    With m distinct values among n, the shape is (m + 1, n). Hypothesis i has i distinct values below it.
    """
    x = as_array("x", x)
    values = check_matrix("array x", x[:, None] if x.ndim == 1 else x)
    if values.shape[1] != 1:
        raise InputError(
            f"Thresholds need one number for each row, but x has {values.shape[1]}. Pass one column."
        )
    if len(names := _names(classes)) != 2:
        raise InputError(f"A threshold separates two classes, not {len(names)}. Give two.")
    distinct, ranks = np.unique(values[:, 0], return_inverse=True)
    _require_memory(len(distinct) + 1, len(ranks), names)
    return np.asarray(np.where(ranks >= np.arange(len(distinct) + 1)[:, None], names[1], names[0]))


def separators(X: Any, count: int = 2000, *, classes: Any = (0, 1), seed: int = 0) -> Array:
    """Return the (count, n) labels of homogeneous linear separators, whose directions are uniformly random.

    Each draws a direction wₖ for every class and gives a row the class of the largest wₖ·x, so that every
    boundary passes through the origin.
    """
    X, names = check_matrix("array X", X), _names(classes)
    count, rng = check_count("count", count, least=1), np.random.default_rng(check_count("seed", seed))
    _require_memory(count, X.shape[0], names)
    labels = np.empty((count, X.shape[0]), names.dtype)
    for part in slices(count, 2**21 // (max(X.shape) * len(names))):
        directions = rng.normal(size=((part.stop - part.start) * len(names), X.shape[1]))
        labels[part] = names[(X @ directions.T).reshape(X.shape[0], -1, len(names)).argmax(axis=2).T]
    return labels


def split_separators(X: Any, budget: int, *, labelled: Any, labels: Any, seed: int) -> Indices:
    """Version-space learning on any table, for `compare`: noisy separators through the rows' mean."""
    targets = read_targets(
        [None] * len(labelled) if labels is None else labels, len(labelled), "classification"
    )
    X, classes = check_matrix("array X", X), range(max(2, targets.values.max(initial=0) + 1))
    centred = X - X.mean(axis=0) if isinstance(X, np.ndarray) else X
    strategy = VersionSpace(separators(centred, 1000, classes=classes, seed=seed), noise=0.2)
    codes = np.full(len(labelled), None)
    codes[targets.known] = targets.values
    return strategy(X, budget, labelled=labelled, labels=codes, seed=seed)


def _names(classes: Any) -> Array:
    names = as_array("classes", classes)
    if names.ndim != 1 or len(set(names.tolist())) != len(names) or len(names) < 2:
        raise InputError(f"`classes` is {classes!r}. Give two or more different labels, such as (-1, 1).")
    return names.astype(np.int8) if names.dtype.kind == "i" and np.abs(names).max() < 128 else names


def _require_memory(hypotheses: int, rows: int, names: Array) -> None:
    if not fits(needed := float(hypotheses) * rows * (names.itemsize + 1)):
        raise InputError(
            f"{hypotheses:,} hypotheses on {rows:,} rows need about {needed / 1e9:,.1f} GB of memory, "
            "which is more than is free. Use fewer hypotheses, or a sample of the rows."
        )
