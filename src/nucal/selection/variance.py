"""The variance criterion: the pool's mean posterior variance under a Gaussian process."""

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.points import Points
from nucal.selection.search import TIE, Search

NOISE = 0.1


class Variance(Search):
    """Minimise Σₓ wₓ C(x, x), where C = K - K(·, Q) T⁻¹ K(Q, ·), T = K(Q, Q) + νI and ν = 0.1 mean k(x, x).

    Option s lowers it by Σₓ wₓ C(x, s)² / (C(s, s) + ν). Both terms are kept for every point, and follow
    each change of member, which has rank one. Trying a swap takes O(points * size).
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        gram, count = points.gram, len(points)
        self.tolerance = 50 * TIE * points.scale
        self.spread = np.einsum("ij,ij,j->i", gram, gram, points.weights)  # Σₓ wₓ C(x, s)²
        self.doubt = gram.diagonal() + NOISE * points.scale  # C(s, s) + ν
        self.columns = np.zeros((size, count))  # K(Q, ·), with zeros for empty slots
        self.images = np.zeros((size, count))  # K(Q, ·) W K
        self.inverse = np.zeros((size, size))  # T⁻¹
        self.removal: tuple[Array, Array] = self.spread, self.doubt

    def scores(self, allowed: Array) -> Array:
        return np.asarray(-(self.spread / self.doubt)[self.options])

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        mixture = self.inverse[slot] / np.sqrt(self.inverse[slot, slot])
        self.removal = spread, doubt = self._shifted(mixture @ self.columns, mixture @ self.images, +1)
        return np.asarray(-(spread / doubt)[self.options])

    def add(self, option: int) -> None:
        super().add(option)
        self._put(len(self.members) - 1, self.options[option])

    def replace(self, slot: int, option: int) -> None:
        super().replace(slot, option)
        self.spread, self.doubt = self.removal
        self.inverse -= np.outer(self.inverse[slot], self.inverse[slot] / self.inverse[slot, slot])
        self.inverse[slot] = self.inverse[:, slot] = 0
        self._put(slot, self.options[option])

    def _put(self, slot: int, point: int) -> None:
        gram, used = self.points.gram, len(self.members)
        self.columns[slot] = gram[point]
        self.images[slot] = gram @ (self.points.weights * gram[point])
        mixture = -self.inverse[:used, :used] @ self.columns[:used, point]
        mixture[slot] = 1
        mixture /= np.sqrt(self.doubt[point])
        self.spread, self.doubt = self._shifted(
            mixture @ self.columns[:used], mixture @ self.images[:used], -1
        )
        self.inverse[:used, :used] += np.outer(mixture, mixture)

    def _shifted(self, direction: Array, image: Array, sign: int) -> tuple[Array, Array]:
        """Return (spread, doubt) for C + sign * aaᵀ, given a and K W a."""
        used = len(self.members)
        columns, weighted = self.columns[:used], self.points.weights * direction
        through = image - self.inverse[:used, :used] @ (columns @ weighted) @ columns  # C W a
        spread = self.spread + direction * (2 * sign * through + direction * (direction @ weighted))
        return spread, self.doubt + sign * direction**2


def variance_curve(cross: Array, block: Array, weights: Array, scale: float) -> Array:
    """Return the criterion for each prefix of a set, from K(set, pool), K(set, set) and mean k(x, x)."""
    from scipy.linalg import solve_triangular

    factor = np.linalg.cholesky(block + NOISE * (scale or 1.0) * np.eye(len(block)))
    return np.asarray(scale - np.cumsum(solve_triangular(factor, cross, lower=True) ** 2 @ weights))
