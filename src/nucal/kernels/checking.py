"""Whether a function or a matrix is a kernel's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.kernels.base import Kernel
from nucal.kernels.standard import Custom

# Relative to the matrix's size: loose enough for one that was computed in float32.
_TOLERANCE = 1e-6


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
    asymmetry = float(np.abs(matrix - matrix.T).max())
    smallest = _smallest_eigenvalue(matrix)
    return KernelCheck(
        symmetric=bool(asymmetry <= _TOLERANCE * np.abs(matrix).max()),
        positive_semidefinite=smallest >= -_slack(matrix),
        asymmetry=asymmetry,
        smallest_eigenvalue=smallest,
    )


def require_square(shape: tuple[int, ...]) -> None:
    if shape[0] != shape[1]:
        raise InputError(
            f"A Gram matrix must be square, but this one is {shape[0]} x {shape[1]}. "
            "Pass the kernel between all pairs of rows, or pass features with another kernel."
        )


def require_gram(matrix: Array, rows: Array | None = None) -> None:
    """Refuse a matrix that is not square, symmetric and positive semi-definite. `rows` names its rows."""
    require_square(matrix.shape)
    gaps = np.abs(matrix - matrix.T)
    if gaps.max() > _TOLERANCE * np.abs(matrix).max():
        i, j = divmod(int(gaps.argmax()), len(matrix))
        row, column = (i, j) if rows is None else (rows[i], rows[j])
        raise InputError(
            f"The Gram matrix is not symmetric: entry ({row}, {column}) is {matrix[i, j]:.6g} but "
            f"({column}, {row}) is {matrix[j, i]:.6g}. Use a symmetric kernel, such as (K + K.T) / 2."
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
