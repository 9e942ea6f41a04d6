"""The checks that the public functions of the theory share."""

from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.kernels.binding import Bound, bind
from nucal.pools import ArrayPool
from nucal.validation import check_rows, check_weights


def read_pool(X: Any, kernel: Any) -> Bound:
    if hasattr(X, "columns") or isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(
            "nucal.theory takes arrays, not tables or files. Pass nucal.Encoder().fit_transform(frame) "
            "for the features that `select` uses, or numpy.asarray(frame) for the numbers as they are."
        )
    return bind(kernel, ArrayPool(X))


def read_rows(rows: Any, pool_size: int) -> Indices:
    positions = check_rows("rows", rows, pool_size, allow_repeats=True)
    if not len(positions):
        raise InputError("`rows` is empty, and the theory needs a labelled set. Give at least one row.")
    return positions


def read_shares(weights: Any, count: int) -> Array:
    shares = np.ones(count) if weights is None else check_weights("weights", weights, count)
    return np.asarray(shares / shares.sum())


def read_values(what: str, values: Any, count: int) -> Array:
    """Return one finite number for each of `count` rows."""
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{what}` is not a list of numbers. Give two classes as -1 and 1.") from error
    if numbers.shape != (count,):
        raise InputError(f"`{what}` has the shape {numbers.shape}. Give {count:,} numbers, one for each row.")
    if (bad := np.flatnonzero(~np.isfinite(numbers))).size:
        raise InputError(f"`{what}` is {numbers[bad[0]]} at position {bad[0]}. Give finite numbers.")
    return numbers
