"""The MMD learner: kernel herding on the squared kernel, which is that of Theorem 2."""

import numpy as np

from nucal.arrays import Array, Indices, slices
from nucal.kernels.base import gram
from nucal.selection.points import Points
from nucal.selection.search import TIE, Search

_KEPT_MATRIX_POINTS = 2000


class MMD(Search):
    """Minimise ‖M‖_F. One pass gives each option's mean of k² over the pool; a pick costs one row of k²."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        blocks = slices(len(points), (2**16 if len(points) <= _KEPT_MATRIX_POINTS else 2**22) // len(points))
        self.pool_means = np.concatenate([self._squares(rows) @ points.weights for rows in blocks])[options]
        self.member_sums = points.diagonal[options] ** 2 / 2  # An option meets itself once, others twice.
        self.tolerance = 0.05 * TIE * self.scale**2

    def _squares(self, rows: slice) -> Array:
        points = self.points
        kept = len(points) <= _KEPT_MATRIX_POINTS
        return np.square(points.gram[rows] if kept else gram(points.kernel, points.rows[rows], points.rows))

    def _squares_with(self, option: int) -> Array:
        point = self.options[option]
        return np.asarray(self._squares(slice(point, point + 1))[0][self.options])

    def scores(self, allowed: Array) -> Array:
        return np.asarray(self.member_sums / (len(self.members) + 1) - self.pool_means)

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        others = self.member_sums - self._squares_with(self.members[slot])
        return np.asarray(others / len(self.members) - self.pool_means)

    def add(self, option: int) -> None:
        self.member_sums += self._squares_with(option)
        super().add(option)

    def replace(self, slot: int, option: int) -> None:
        self.member_sums += self._squares_with(option) - self._squares_with(self.members[slot])
        super().replace(slot, option)
