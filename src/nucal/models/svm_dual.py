"""The dual of the two-class SVM: maximise Σα - ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ) over 0 ≤ αᵢ ≤ Cᵢ.

A bias adds the constraint Σ αᵢyᵢ = 0; a hard margin has Cᵢ = ∞.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lstsq
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from nucal.arrays import Array
from nucal.models.box_programme import minimise_in_box
from nucal.models.hull import nearest_mixture, points_of

# A hard margin below this share of the rows' spread cannot be told from none in floating point.
_THINNEST_MARGIN = 3e-7
# A constant feature this large makes the bias all but free of the penalty.
_BIAS_FEATURE = 1e4
_LIBSVM_STEPS_PER_ROW = 200
_MOST_POLISHES = 20
TOLERANCE = 1e-2  # A fit whose KKT residuals are larger than this has failed.


@dataclass(frozen=True, eq=False)
class Machine:
    """f(x) = Σ αᵢ yᵢ k(xᵢ, x) + b, and how well it solves its problem."""

    coefficients: Array  # αᵢ yᵢ.
    intercept: float
    margin: float  # 1 / ‖w‖.
    residuals: Array  # For each row, by how much yᵢ f(xᵢ) misses what the KKT conditions ask of it.


def solve(gram: Array, signs: Array, costs: Array, bias: bool) -> Machine | None:
    """Return the SVM for labels of ±1 and each row's C, or None if no hard margin separates them."""
    # With a bias the origin is arbitrary, and the mean is where the solvers keep the most digits.
    means = gram.mean(axis=0) if bias else np.zeros(len(gram))
    dual = _Dual(gram - means - means[:, None] + means.mean(), signs, costs, bias)
    alpha = dual.hard_margin() if (hard := np.isinf(costs).all()) else dual.soft_margin()
    if alpha is None:
        return None
    residuals, coefficients = dual.residuals(alpha), alpha * signs
    if hard and residuals.max() > TOLERANCE:
        return None
    squared_norm = float(coefficients @ dual.gram @ coefficients)
    margin = squared_norm**-0.5 if squared_norm > 0 else np.inf
    return Machine(coefficients, dual.intercept(alpha) - float(means @ coefficients), margin, residuals)


@dataclass(frozen=True, eq=False)
class _Dual:
    gram: Array
    signs: Array
    costs: Array
    bias: bool

    def hard_margin(self) -> Array | None:
        """The margin is the distance from the origin to the convex hull of the points yᵢφ(xᵢ)."""
        size = self.gram.diagonal().max()
        if size <= 0:
            return None
        points = points_of(self.gram / size)
        if self.bias:
            points = np.column_stack([points, np.full(len(points), _BIAS_FEATURE)])
        points *= self.signs[:, None]
        weights = nearest_mixture(points)
        margin = float(np.linalg.norm(weights @ points))
        if margin < _THINNEST_MARGIN:
            return None
        if self.bias:
            weights /= 2 * np.where(self.signs > 0, weights @ (self.signs > 0), weights @ (self.signs < 0))
        return self.polished(weights / (margin**2 * size))

    def soft_margin(self) -> Array:
        """Use libsvm, unless it stalls or there is no bias, which it cannot leave out."""
        if self.bias:
            alpha = self.polished(_libsvm(self.gram, self.signs, self.costs))
            if self.residuals(alpha).max() < 1e-5:
                return alpha
        balance = self.signs[None] if self.bias else np.empty((0, len(self.signs)))
        return self.polished(
            minimise_in_box(self.gram * self.signs * self.signs[:, None], self.costs, balance)
        )

    def polished(self, alpha: Array) -> Array:
        """Solve the KKT equations exactly for the rows that lie on the margin, if that is an improvement."""
        best, least = alpha, self.residuals(alpha).max()
        for _ in range(_MOST_POLISHES):
            free = np.flatnonzero((alpha > 0) & (alpha < self.costs))
            if not free.size:
                break
            step, costs = self._step(alpha, free), self.costs[free]
            limits = np.where(step > 0, costs, 0)
            reach = np.divide(limits - alpha[free], step, out=np.full(len(free), np.inf), where=step != 0)
            alpha, first = alpha.copy(), int(reach.argmin())
            alpha[free] = np.clip(alpha[free] + min(reach[first], 1) * step, 0, costs)
            if reach[first] < 1:
                alpha[free[first]] = limits[first]
            if (worst := self.residuals(alpha).max()) < least:
                best, least = alpha, worst
            if reach[first] >= 1:
                break
        return best

    def _step(self, alpha: Array, free: Array) -> Array:
        system, misses = self.gram[np.ix_(free, free)], self._misses(alpha)[free]
        shift = -float(alpha @ self.signs) / len(free) if self.bias else 0.0
        if self.bias:  # The shift makes Σ αᵢyᵢ zero, and the rest of the step must keep it so.
            misses = misses - shift * system.sum(axis=1)
            system = system - system.mean(axis=0)
            system, misses = system - system.mean(axis=1, keepdims=True), misses - misses.mean()
        change = lstsq(system, misses, cond=1e-14, lapack_driver="gelsy", check_finite=False)[0]
        return np.asarray((change - self.bias * change.mean() + shift) * self.signs[free])

    def _misses(self, alpha: Array) -> Array:
        """Return the bias that would put each row on the margin."""
        return np.asarray(self.signs - self.gram @ (alpha * self.signs))

    def intercept(self, alpha: Array) -> float:
        """Return the middle of the range that the KKT conditions leave for the bias."""
        if not self.bias:
            return 0.0
        misses, positive = self._misses(alpha), self.signs > 0
        can_rise, can_fall = alpha < self.costs, alpha > 0
        floors, ceilings = np.where(positive, can_rise, can_fall), np.where(positive, can_fall, can_rise)
        ends = [end(misses[rows]) for end, rows in ((np.max, floors), (np.min, ceilings)) if rows.any()]
        return float(np.mean(ends))

    def residuals(self, alpha: Array) -> Array:
        excess = self.signs * (self.intercept(alpha) - self._misses(alpha))  # y f(x) - 1.
        return np.asarray(np.maximum(-excess * (alpha < self.costs), excess * (alpha > 0)).clip(0))


def _libsvm(gram: Array, signs: Array, costs: Array) -> Array:
    size = float(np.abs(gram).max()) or 1.0  # libsvm holds the matrix in single precision.
    scaled = costs * size
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The KKT residuals tell, after polishing.
        model = SVC(kernel="precomputed", tol=1e-6, max_iter=_LIBSVM_STEPS_PER_ROW * len(signs))
        model.fit(gram / size, signs, scaled)
    alpha = np.zeros(len(signs))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    return np.where(alpha < scaled, alpha / size, costs)
