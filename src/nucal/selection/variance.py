"""The variance criterion: the pool's mean posterior variance under a Gaussian process."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dsymv

from nucal.arrays import Array, Indices
from nucal.selection.points import Points
from nucal.selection.search import TIE, Search

NOISE = 0.1
_PRODUCT_POINTS = 25  # For each member.


class Variance(Search):
    """Minimise Σₓ wₓ C(x, x), where C = K - K(·, Q) T⁻¹ K(Q, ·) and T = K(Q, Q) + νI.

    ν is `noise` times the mean of k(x, x). Option s lowers the sum by Σₓ wₓ C(x, s)² / (C(s, s) + ν).
    Both terms are kept for every option, and follow each change of member, which has rank one.
    A new member takes O(options * points), and trying a swap O(options * size).
    """

    def __init__(self, points: Points, options: Indices, size: int, noise: float = NOISE) -> None:
        super().__init__(points, options, size)
        self.gram = points.gram if len(options) == len(points) else points.gram[options]
        self.tolerance = 50 * TIE * self.scale
        self.spread = np.einsum("ij,ij,j->i", self.gram, self.gram, points.weights)  # Σₓ wₓ C(x, s)²
        self.doubt = points.gram.diagonal()[options] + noise * self.scale  # C(s, s) + ν
        self.columns = np.zeros((size, len(options)))  # K(Q, ·)
        self.images = np.zeros((size, len(options)))  # K(Q, ·) W K
        self.inverse = np.zeros((size, size))  # T⁻¹, with zeros for an empty slot
        # K W K in one product, once that is cheaper than a pass over K for each member.
        self.product = None
        if self.gram is points.gram and len(points) < _PRODUCT_POINTS * size:
            halves = self.gram * np.sqrt(points.weights)
            self.product = halves @ halves.T
        self.removal: tuple[Array, Array] = self.spread, self.doubt  # Without the member last put to trial.

    def scores(self, allowed: Array) -> Array:
        return np.asarray(-self.spread / self.doubt)

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        self.removal = spread, doubt = self._shifted(
            self.inverse[slot] / np.sqrt(self.inverse[slot, slot]), +1
        )
        return np.asarray(-spread / doubt)

    def add(self, option: int) -> None:
        super().add(option)
        self._put(len(self.members) - 1, option)

    def replace(self, slot: int, option: int) -> None:
        super().replace(slot, option)
        self.spread, self.doubt = self.removal
        self.inverse -= np.outer(self.inverse[slot], self.inverse[slot] / self.inverse[slot, slot])
        self.inverse[slot] = self.inverse[:, slot] = 0
        self._put(slot, option)

    def _put(self, slot: int, option: int) -> None:
        used, weighted = len(self.members), self.points.weights * self.gram[option]
        whole = self.gram is self.points.gram
        self.columns[slot] = self.gram[option, self.options]
        if self.product is not None:
            self.images[slot] = self.product[option]
        else:
            self.images[slot] = dsymv(1.0, self.gram.T, weighted) if whole else self.gram @ weighted
        mixture = -(self.inverse[:used, :used] @ self.columns[:used, option])
        mixture[slot] = 1
        mixture /= np.sqrt(self.doubt[option])
        self.spread, self.doubt = self._shifted(mixture, -1)
        self.inverse[:used, :used] += np.outer(mixture, mixture)

    def _shifted(self, mixture: Array, sign: int) -> tuple[Array, Array]:
        """Return (spread, doubt) for C + sign * aaᵀ, where a = K(·, Q) mixture."""
        used = len(mixture)
        direction, image = mixture @ self.columns[:used], mixture @ self.images[:used]
        at_members = image[self.members]
        through = image - self.inverse[:used, :used] @ at_members @ self.columns[:used]  # C W a
        spread = self.spread + direction * (2 * sign * through + direction * (mixture @ at_members))
        return spread, self.doubt + sign * direction**2


def variance_curve(cross: Array, block: Array, weights: Array, scale: float, noise: float) -> Array:
    """Return the criterion for each prefix of a set, from K(set, pool), K(set, set) and mean k(x, x)."""
    factor = np.linalg.cholesky(block + noise * (scale or 1.0) * np.eye(len(block)))
    return np.asarray(scale - np.cumsum(solve_triangular(factor, cross, lower=True) ** 2 @ weights))
