"""From the `kernel` argument of a public function to a checked kernel that is ready for its pool."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from nucal.arrays import Array, distinct_rows
from nucal.kernels import base
from nucal.kernels.base import Custom, Gaussian, Kernel, Lookup, Precomputed, as_kernel, gram, is_precomputed
from nucal.messages import InputError
from nucal.pools import ArrayPool, Pool, sample_rows

# A larger Gram matrix, or a user's function on a larger pool, is checked on a sample of rows.
_CHECKED_MATRIX_ROWS = 6000
_CHECKED_FUNCTION_ROWS = 1000
# Relative to the matrix's size: loose enough for one that was computed in float32.
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Bound:
    """A pool and a kernel that fit each other: `gram(kernel, pool.take(rows))` works for any rows."""

    pool: Pool
    kernel: Kernel
    reported: Kernel  # As the caller would write it, with any bandwidth filled in.


def bind(kernel: Any, pool: Pool) -> Bound:
    """Choose open bandwidths from the pool, and check a kernel that nucal cannot vouch for."""
    if kernel is None:
        default = pool.kept("default kernel", lambda: base.resolve(Gaussian(), pool))
        return Bound(pool, default, default)
    kernel = as_kernel(kernel)
    if not is_precomputed(kernel):
        kernel = base.resolve(kernel, pool)
        if not base.is_trusted(kernel):
            _require_kernel(kernel, pool, _CHECKED_FUNCTION_ROWS)
        return Bound(pool, kernel, kernel)
    if not all(isinstance(part, Precomputed) for part in base.parts(kernel)):
        raise InputError(
            f"{kernel!r} needs the pool to be both a Gram matrix and features. "
            "Combine the matrices yourself, and pass the result with Precomputed()."
        )
    require_square(pool.shape)
    lookup = Lookup(pool.take(np.arange(len(pool))))
    _require_kernel(lookup, ArrayPool(np.arange(len(pool))[:, None]), _CHECKED_MATRIX_ROWS)
    first, group = distinct_rows(lookup.matrix)  # Equal rows get one number, so that they are seen as copies.
    numbers = ArrayPool(first[group, None].astype(np.float64))
    return Bound(numbers, base.replace_parts(kernel, lambda _: lookup), kernel)


@dataclass(frozen=True)
class KernelCheck:
    """What `check` found. It is true if the matrix is symmetric and positive semi-definite."""

    symmetric: bool
    positive_semidefinite: bool
    asymmetry: float  # The largest |k(x, y) - k(y, x)|.
    smallest_eigenvalue: float  # Of the symmetric part.

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite


def check(kernel: Any, X: Any) -> KernelCheck:
    """Test a kernel, or any function(X, Y), for symmetry and positive semi-definiteness on the rows X.

    Passing shows only that these rows hold no counter-example. Takes O(n³) time.
    """
    matrix = (kernel if isinstance(kernel, Kernel) else Custom(kernel))(X)
    require_square(matrix.shape)
    asymmetry, smallest = float(np.abs(matrix - matrix.T).max()), _smallest_eigenvalue(matrix)
    is_symmetric = bool(asymmetry <= _TOLERANCE * np.abs(matrix).max())
    return KernelCheck(is_symmetric, smallest >= -_slack(matrix), asymmetry, smallest)


def require_square(shape: tuple[int, ...]) -> None:
    if shape[0] != shape[1]:
        raise InputError(
            f"A Gram matrix must be square, but this one is {shape[0]} x {shape[1]}. "
            "Pass the kernel between all pairs of rows, or pass features with another kernel."
        )


def _require_kernel(kernel: Kernel, pool: Pool, most: int) -> None:
    """Refuse a kernel that is not symmetric and positive semi-definite on a sample of `most` rows."""
    rows = sample_rows(len(pool), most, np.random.default_rng(0))
    matrix = gram(kernel, pool.take(rows))
    gaps = np.abs(matrix - matrix.T)
    if gaps.max() > _TOLERANCE * np.abs(matrix).max():
        i, j = divmod(int(gaps.argmax()), len(matrix))
        raise InputError(
            f"The Gram matrix is not symmetric: entry ({rows[i]}, {rows[j]}) is {matrix[i, j]:.6g} but "
            f"({rows[j]}, {rows[i]}) is {matrix[j, i]:.6g}. Use a symmetric kernel, such as (K + K.T) / 2."
        )
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += _slack(matrix)
    if matrix.any() and lapack.dpotrf(shifted.T, overwrite_a=True)[1]:
        raise InputError(
            "The Gram matrix is not positive semi-definite: its smallest eigenvalue is "
            f"{_smallest_eigenvalue(matrix):.3g}. Pass similarities from a kernel, not distances, "
            "or add that amount to the diagonal."
        )


def _slack(matrix: Array) -> float:
    return _TOLERANCE * float(np.linalg.norm(matrix))


def _smallest_eigenvalue(matrix: Array) -> float:
    return float(np.linalg.eigvalsh((matrix + matrix.T) / 2)[0])
