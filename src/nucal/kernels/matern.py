"""Matérn kernels of unit length scale, for rows that a learned metric has already stretched."""

from dataclasses import dataclass

import numpy as np

from nucal.arrays import Array, Matrix
from nucal.kernels.base import Kernel
from nucal.kernels.distances import squared_distances
from nucal.kernels.standard import decay


@dataclass(frozen=True)
class Matern(Kernel):
    """The Matérn kernel with ν = `order` + 1/2, whose functions have `order` derivatives: 0, 1 or 2."""

    order: int
    bandwidth: float = 1.0

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        squared = squared_distances(X, Y)
        if self.order == 0:  # In place, as this order serves for the most labels.
            return decay(np.sqrt(squared, out=squared), self.bandwidth)
        return self.with_slopes(squared)[0]

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def with_slopes(self, squared: Array) -> tuple[Array, Array]:
        """For orders 1 and 2, return k at these squared distances, and a multiple of its derivative by them.

        The derivative is -1 / (2 `bandwidth`²) times the second array.
        """
        r = np.sqrt(squared * ((2 * self.order + 1) / self.bandwidth**2))
        falling = decay(r.copy(), 1)
        first = (1 + r) * falling
        return (first, 3 * falling) if self.order == 1 else (first + r * r / 3 * falling, 5 / 3 * first)
