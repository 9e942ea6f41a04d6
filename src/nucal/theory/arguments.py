"""The checks that the public functions of the theory share."""

from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.kernels.binding import Bound, bind
from nucal.memory import fits
from nucal.pools import ArrayPool
from nucal.theory.covariance import exact_bytes
from nucal.validation import LARGEST_LABEL, as_vector, check_rows, check_weights


def read_pool(X: Any, kernel: Any) -> Bound:
    if hasattr(X, "columns") or isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(
            "nucal.theory takes arrays, not tables or files. Pass nucal.Encoder().fit_transform(frame) "
            "for the features that `select` uses, or numpy.asarray(frame) for the numbers as they are."
        )
    return bind(kernel, ArrayPool(X))


def require_exact_size(count: int) -> None:
    """Refuse a pool that is too large for a function that has no estimate to fall back on."""
    if not fits(exact_bytes(count)):
        raise InputError(
            f"This would need about {exact_bytes(count) / 1e9:,.1f} GB of memory for {count:,} rows, "
            "which is more than is free. Use a sample of a few thousand rows."
        )


def read_rows(rows: Any, pool_size: int) -> Indices:
    positions = check_rows("rows", rows, pool_size, allow_repeats=True)
    if not len(positions):
        raise InputError(
            "`rows` is empty, so there is nothing to compare with the pool. Give at least one row."
        )
    return positions


def read_shares(weights: Any, count: int) -> Array:
    shares = np.ones(count) if weights is None else check_weights("weights", weights, count)
    shares /= shares.max()  # Their sum might overflow.
    return np.asarray(shares / shares.sum())


def read_values(what: str, values: Any, count: int) -> Array:
    """Return one finite number for each of `count` rows."""
    numbers = as_vector(what, values, count, "Give two classes as -1 and 1")
    if (bad := np.flatnonzero(~(np.abs(numbers) <= LARGEST_LABEL))).size:
        raise InputError(
            f"`{what}` is {numbers[bad[0]]} at position {bad[0]}. "
            f"Give finite numbers, no larger than {LARGEST_LABEL:g}."
        )
    return numbers
