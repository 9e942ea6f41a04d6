"""The criteria that need no eigenvalues: the MMD, coverage and variance."""

import numpy as np
from scipy.linalg.blas import dsymv

from nucal.arrays import Array, Indices, slices
from nucal.selection.search import TIE, Points, Search

NOISE = 0.1
_PRODUCT_POINTS = 25  # For each member.


class MMD(Search):
    """Minimise ‖M‖_F, which is kernel herding on the squared kernel of Theorem 2.

    One pass gives each option's mean of k² over the pool; a pick costs one row of k².
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        blocks = (points.against(rows) ** 2 for rows in slices(len(points), 2**22 // len(points)))
        self.pool_means = np.concatenate([block @ points.weights for block in blocks])[options]
        self.member_sums = points.diagonal[options] ** 2 / 2  # An option meets itself once, others twice.
        self.tolerance = 0.05 * TIE * self.scale**2

    def _squares_with(self, option: int) -> Array:
        return np.asarray(self.points.against(self.options[[option]])[0, self.options] ** 2)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        sums = self.member_sums - (0 if without is None else self._squares_with(self.members[without]))
        return np.asarray(sums / (len(self.members) + (without is None)) - self.pool_means)

    def put(self, slot: int, option: int) -> None:
        leaving = self._squares_with(self.members[slot]) if slot < len(self.members) else 0
        self.member_sums += self._squares_with(option) - leaving
        super().put(slot, option)


class Coverage(Search):
    """Maximise Σₓ wₓ max over members of k(x, member), which is facility location.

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

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is None:
            return np.asarray(-self.gains)
        rows, second = self._orphans(without)
        return np.asarray(-self.gains - self._gain_between(rows, second, self.best[rows]))

    def put(self, slot: int, option: int) -> None:
        best = self.best.copy()
        if slot < len(self.members):
            rows, second = self._orphans(slot)
            best[rows] = second
        super().put(slot, option)
        self.likeness[slot] = self.gram[:, option]
        np.maximum(best, self.likeness[slot], out=best)
        fallen, risen = np.flatnonzero(best < self.best), np.flatnonzero(best > self.best)
        self.gains += self._gain_between(fallen, best[fallen], self.best[fallen])
        self.gains -= self._gain_between(risen, self.best[risen], best[risen])
        self.best = best

    def _orphans(self, slot: int) -> tuple[Indices, Array]:
        """Return the rows whose nearest member is in `slot`, and their likeness to the next nearest."""
        rows = np.flatnonzero(self.likeness[slot] == self.best)
        others = self.likeness[:, rows]
        others[slot] = self.floor
        return rows, others.max(axis=0)

    def _gain_between(self, rows: Indices, low: Array, high: Array) -> Array:
        """Return how much more each option gains on `rows` if they are covered to `low` and not to `high`."""
        weights = self.points.weights[rows]
        total = np.full(len(self.options), -weights @ low)
        for part in slices(len(rows), 2**16 // len(self.options)):
            block = self.gram[rows[part]]
            total += weights[part] @ block.clip(low[part, None], high[part, None], out=block)
        return total


class Variance(Search):
    """Minimise the pool's mean posterior variance under a Gaussian process.

    That is Σₓ wₓ C(x, x), where C = K - K(·, Q) T⁻¹ K(Q, ·) and T = K(Q, Q) + νI.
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

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is None:
            return np.asarray(-self.spread / self.doubt)
        mixture = self.inverse[without] / np.sqrt(self.inverse[without, without])
        self.removal = spread, doubt = self._shifted(mixture, +1)
        return np.asarray(-spread / doubt)

    def put(self, slot: int, option: int) -> None:
        if slot < len(self.members):
            self.spread, self.doubt = self.removal
            self.inverse -= np.outer(self.inverse[slot], self.inverse[slot] / self.inverse[slot, slot])
            self.inverse[slot] = self.inverse[:, slot] = 0
        super().put(slot, option)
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
