"""The coverage criterion: how like its nearest member each row of the pool is (facility location)."""

import numpy as np

from nucal.arrays import Array, Indices, slices
from nucal.selection.points import Points
from nucal.selection.search import TIE, Search


class Coverage(Search):
    """Maximise Σₓ wₓ max over members of k(x, member).

    Each option's gain is kept, and corrected only for the rows whose nearest member changes. So the
    greedy takes O(points² log size) in all, and a sweep of swaps O(points²).
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.gram = points.gram if len(options) == len(points) else points.gram[:, options]
        self.tolerance = 5 * TIE * self.scale
        self.floor = min(float(self.gram.min()), 0.0)
        self.likeness = np.full((size + 1, len(points)), self.floor)  # A row for each slot, and one to spare.
        self.best = np.full(len(points), self.floor)
        self.gains = points.weights @ self.gram - self.floor

    def scores(self, allowed: Array) -> Array:
        return np.asarray(-self.gains)

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        rows, second = self._orphans(slot)
        return np.asarray(-self.gains - self._gain_between(rows, second, self.best[rows]))

    def add(self, option: int) -> None:
        super().add(option)
        self._put(len(self.members) - 1, option, self.best)

    def replace(self, slot: int, option: int) -> None:
        super().replace(slot, option)
        rows, second = self._orphans(slot)
        without = self.best.copy()
        without[rows] = second
        self._put(slot, option, without)

    def _orphans(self, slot: int) -> tuple[Indices, Array]:
        """Return the rows whose nearest member is in `slot`, and their likeness to the next nearest."""
        rows = np.flatnonzero(self.likeness[slot] == self.best)
        others = self.likeness[:, rows]
        others[slot] = self.floor
        return rows, others.max(axis=0)

    def _put(self, slot: int, option: int, without: Array) -> None:
        self.likeness[slot] = self.gram[:, option]
        best = np.maximum(without, self.likeness[slot])
        fallen, risen = np.flatnonzero(best < self.best), np.flatnonzero(best > self.best)
        self.gains += self._gain_between(fallen, best[fallen], self.best[fallen])
        self.gains -= self._gain_between(risen, self.best[risen], best[risen])
        self.best = best

    def _gain_between(self, rows: Indices, low: Array, high: Array) -> Array:
        """Return how much more each option gains on `rows` if they are covered to `low` and not to `high`."""
        weights = self.points.weights[rows]
        total = np.full(len(self.options), -weights @ low)
        for part in slices(len(rows), 2**16 // len(self.options)):
            block = self.gram[rows[part]]
            total += weights[part] @ block.clip(low[part, None], high[part, None], out=block)
        return total


def coverage_curve(cross: Array, weights: Array, scale: float) -> Array:
    """Return mean k(x, x) less the coverage, for each prefix of a set, from K(set, pool)."""
    return np.asarray(scale - np.maximum.accumulate(cross, axis=0) @ weights)
