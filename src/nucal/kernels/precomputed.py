"""Kernels whose matrix the caller supplies."""

from dataclasses import dataclass, field

import numpy as np

from nucal.arrays import Array, Matrix
from nucal.kernels.base import Kernel


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The pool is itself the (n, n) Gram matrix.

    A model takes the training rows' matrix in `fit`, and an (m, n) matrix against them in `predict`.
    """

    _is_precomputed = True
    _is_trusted = False

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return np.array(X) if isinstance(X, np.ndarray) else np.asarray(X.toarray())

    def _diagonal(self, X: Matrix) -> Array:
        return np.array(X.diagonal())


@dataclass(frozen=True, eq=False)
class Lookup(Kernel):
    """A checked Gram matrix as a kernel on one-column rows that hold row numbers.

    This lets every solver treat a precomputed kernel like any other.
    """

    matrix: Matrix = field(repr=False)

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        values = self.matrix[np.ix_(X[:, 0].astype(np.intp), Y[:, 0].astype(np.intp))]
        return np.asarray(values if isinstance(values, np.ndarray) else values.toarray(), np.float64)

    def _diagonal(self, X: Matrix) -> Array:
        return np.asarray(self.matrix.diagonal()[X[:, 0].astype(np.intp)], np.float64)
