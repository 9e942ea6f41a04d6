"""The kernel of the signs of a Gaussian process, which is to the zero-one loss what k is to the squared."""

from dataclasses import dataclass, field

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.errors import InputError
from nucal.kernels.base import Kernel, UnitDiagonal, diagonal, is_precomputed
from nucal.kernels.binding import as_kernel
from nucal.kernels.standard import Gaussian

# The arcsine is vertical at ±1, where it would turn a rounding of 1e-16 into one of 1e-8.
_PARALLEL = 1 - 1e-14


@dataclass(frozen=True, repr=False)
class Arcsine(UnitDiagonal):
    """ρ(x, y) = (2/π) arcsin(k(x, y) / √(k(x, x) k(y, y))), where k is `kernel`.

    It is the mean of h(x) h(y) when h is the sign of a Gaussian process with kernel k. An open bandwidth
    is chosen as it is for k alone. A row with k(x, x) = 0 has 1 with its like and 0 with all others.

    >>> Arcsine("linear")([[1, 0], [1, 1], [-2, 0]]).round(2)
    array([[ 1. ,  0.5, -1. ],
           [ 0.5,  1. , -0.5],
           [-1. , -0.5,  1. ]])
    """

    kernel: Kernel = field(default_factory=Gaussian)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        if is_precomputed(self) and (X.shape != Y.shape or abs(X - Y).max() > 0):
            raise InputError(
                "Arcsine needs k(x, x) for the new rows, which a precomputed matrix against other rows "
                "lacks. Apply Arcsine(Precomputed()) to the Gram matrix of all rows, and pass parts of the "
                "result with Precomputed()."
            )
        values = self.kernel._matrix(X, Y)
        left = self._lengths(X)
        right = left if Y is X else self._lengths(Y)
        for rows in slices(len(values), 2**16 // len(right)):  # Blocks that stay in cache.
            block = values[rows]
            block /= left[rows, None]
            block /= right
            np.sign(block, out=block, where=np.abs(block) > _PARALLEL)
            np.arcsin(block, out=block)
            block /= np.pi / 2
        values[np.ix_(np.isinf(left), np.isinf(right))] = 1
        return values

    def _lengths(self, X: Matrix) -> Array:
        """Return √k(x, x), with infinity in place of zero, so that dividing by it gives zero."""
        squares = diagonal(self.kernel, X)
        if squares.min() < -1e-6 * squares.max():
            raise InputError(
                f"{self.kernel!r} gives a row the value {squares.min():.3g} with itself, "
                "so it is not a kernel. Use one that is positive semi-definite."
            )
        return np.sqrt(np.where(squares > 0, squares, np.inf))

    def __repr__(self) -> str:
        return f"Arcsine({self.kernel!r})"
