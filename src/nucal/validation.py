"""The checks that every public entry shares."""

import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.messages import InputError, listing, unknown_name

TASKS = ("classification", "regression")
SOLVERS = ("auto", "exact", "approximate")
LARGEST_LABEL = 1e100  # Losses and bounds square it, and more.


def check_name(what: str, name: object, known: Iterable[str]) -> str:
    """Return `name` if it is one of `known`."""
    known = list(known)
    if not isinstance(name, str) or name not in known:
        raise unknown_name(what, name, known)
    return name


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_finite(value: Any) -> bool:
    # Unlike math.isfinite, this takes a whole number that is too large for a float.
    size = abs(value.item() if isinstance(value, np.generic) else value) if _is_number(value) else np.nan
    return bool(size <= sys.float_info.max)


def _shown(value: object) -> str:
    return str(value) if _is_number(value) else repr(value)


def check_count(what: str, value: Any, *, least: int = 0) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    if not (_is_finite(value) and value == int(value) and value >= least):
        raise InputError(f"The {what} is {_shown(value)}. Use a whole number of {least} or more.")
    return int(value)


def check_positive(what: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, if it is finite and above zero."""
    if not (_is_finite(value) and (value > 0 or (or_zero and value == 0))):
        wanted = "zero or a positive, finite number" if or_zero else "a positive, finite number"
        raise InputError(f"The {what} is {_shown(value)}. Use {wanted}.")
    return float(value)


def check_share(flag: str, value: Any) -> float:
    """Return `value` as a float, if it is above zero and at most one."""
    if not (_is_number(value) and 0 < value <= 1):
        raise InputError(f"The {flag} is {value!r}. Use a share above 0 and up to 1, such as --{flag} 0.95.")
    return float(value)


def check_description(describe: str | None, find: Any) -> None:
    if describe is not None and find is None:
        raise InputError("A description says what to seek. Name its class with --find, or leave it out.")


def check_budget(budget: Any, remaining: int) -> int:
    """Return the budget as an int, if `remaining` rows can meet it."""
    count = check_count("budget", budget)
    if count > remaining:
        cure = f"Use a budget of {remaining} or less." if remaining else "Add rows to choose from."
        raise InputError(f"Cannot pick {count} rows: only {remaining} are left to choose from. {cure}")
    return count


def check_rows(what: str, rows: Any, pool_size: int, *, allow_repeats: bool = False) -> Indices:
    """Return positions in the pool as a new array, in the order given. None means no rows."""
    if rows is None or isinstance(rows, set | frozenset):
        rows = sorted(rows or ())
    values = as_array(what, rows)
    values = as_array(what, values.tolist()) if values.dtype == object else values
    wanted = f"Give `{what}` as a flat list of row positions, from 0 to {pool_size - 1}"
    if values.ndim != 1:
        raise InputError(f"`{what}` has the shape {values.shape}. {wanted}.")
    if values.dtype == bool:
        raise InputError(f"`{what}` holds True and False. {wanted}: numpy.flatnonzero(mask) gives them.")
    if (unfit := values[values != np.floor(values)] if values.dtype.kind in "iuf" else values).size:
        raise InputError(f"`{what}` holds {listing(unfit)}, not whole numbers. {wanted}.")
    if values.size and (outside := values[(values < 0) | (values >= pool_size)]).size:
        raise InputError(f"`{what}` holds {listing(outside)}, but the pool has {pool_size} rows. {wanted}.")
    seen, counts = np.unique(values, return_counts=True)
    if (repeated := seen[counts > 1].astype(np.intp)).size and not allow_repeats:
        raise InputError(f"`{what}` names row {listing(repeated)} more than once. List each row once.")
    return values.astype(np.intp)


def as_array(what: str, data: Any) -> Array:
    """Return `data` as an array of any type and shape."""
    try:
        return np.asarray(data)
    except ValueError as error:
        raise InputError(f"`{what}` is nested unevenly. Give a flat list.") from error


def as_vector(what: str, data: Any, count: int, cure: str = "Give one number for each row") -> Array:
    """Return `count` real numbers as a new float64 array."""
    try:
        values = np.asarray(data)
        values = values.astype(np.float64, casting="safe" if values.dtype.kind in "cmM" else "unsafe")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`{what}` is not a list of numbers. {cure}.") from error
    if values.shape != (count,):
        raise InputError(f"`{what}` has the shape {values.shape}, for {count} rows. Give one for each row.")
    return values


def check_weights(what: str, weights: Any, count: int) -> Array:
    """Return `count` non-negative weights as a new float64 array; they may not all be zero."""
    values = as_vector(what, weights, count)
    if (bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))).size:
        raise InputError(
            f"`{what}` is {values[bad[0]]} at position {bad[0]}. Use finite weights of 0 or more."
        )
    if not values.any():
        raise InputError(f"`{what}` is zero for every row. Give at least one row a weight above zero.")
    return values


def check_table_shape(what: str, shape: tuple[int, ...]) -> None:
    """Refuse anything but a table with at least one row and one column."""
    if shape and shape[0] == 0:
        raise InputError(f"The {what} is empty: it has 0 rows. Give it at least one row.")
    if len(shape) != 2:
        cure = "X.reshape(-1, 1) for one column" if len(shape) < 2 else "X.reshape(len(X), -1)"
        raise InputError(f"The {what} has the shape {shape}, but must be 2-D, rows by columns. Use {cure}.")
    if shape[1] == 0:
        raise InputError(f"The {what} has {shape[0]} rows but 0 columns. Give it at least one column.")


def as_numbers(what: str, data: Any) -> Matrix:
    """Return `data` as a 2-D array of real numbers or a canonical CSR array, copying only if need be."""
    if np.ma.is_masked(data):
        data = data.astype(np.float64).filled(np.nan)
    try:
        matrix = data if sparse.issparse(data) else np.asarray(data)
        if matrix.dtype.kind == "O":
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The {what} is not a table of numbers ({error}). Give rows of equal length, "
            "or a data frame if they hold text or categories."
        ) from error
    check_table_shape(what, matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} holds values of type {matrix.dtype}. Give real numbers, "
            "or a data frame for text, categories and dates."
        )
    if sparse.issparse(matrix):
        matrix = as_floats(sparse.csr_array(matrix, copy=True))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def as_floats(matrix: Matrix) -> Matrix:
    """Return `matrix` in float32 if that holds its type exactly, else in float64."""
    exact = np.can_cast(matrix.dtype, np.float32)
    return matrix.astype(np.float32 if exact else np.float64, copy=False)


def check_finite(what: str, block: Matrix, first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the first; `block` starts at `first_row` of the whole."""
    if np.isfinite(block.data if sparse.issparse(block) else block).all():
        return
    cells = sparse.coo_array(as_floats(block))
    place = np.isfinite(cells.data).argmin()
    row, column, value = int(cells.row[place]), cells.col[place], cells.data[place]
    found = "NaN" if np.isnan(value) else "infinity" if value > 0 else "-infinity"
    raise InputError(
        f"The {what} has {found} at row {first_row + row}, column {column} (counting from 0). "
        "Fill in or drop such values, or pass a data frame, whose missing cells are imputed."
    )


def check_matrix(what: str, data: Any) -> Matrix:
    """Return `data` as finite float rows in memory. The result may share memory with `data`."""
    matrix = as_floats(as_numbers(what, data))
    check_finite(what, matrix)
    return matrix
