"""The kernel support vector machine, solved in the dual, as a scikit-learn estimator."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.linalg import lstsq, lu_factor, lu_solve
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from nucal.arrays import Array, Indices, distinct_rows, slices
from nucal.kernels.base import gram, is_precomputed, resolve
from nucal.messages import InputError
from nucal.models.estimator import KernelEstimator, as_input_errors, check_classes, require_fit_memory
from nucal.models.hull import nearest_mixture, points_of
from nucal.pools import BLOCK_VALUES
from nucal.validation import check_matrix, check_positive, check_weights

_LARGEST_COST = 1e100
_MOST_STEPS = 100
# A hard margin below this share of the rows' spread cannot be told from none in floating point.
_THINNEST_MARGIN = 3e-7
# A constant feature this large makes the bias all but free of the penalty.
_BIAS_FEATURE = 1e4
_LIBSVM_STEPS_PER_ROW = 200
_MOST_POLISHES = 20
_TOLERANCE = 1e-2  # A fit whose KKT residuals are larger than this has failed.


class SVM(ClassifierMixin, KernelEstimator):  # type: ignore[misc]
    """Minimise ½‖w‖² + C Σ max(0, 1 - yᵢ f(xᵢ)), where f(x) = w·φ(x) + b = Σ αᵢ yᵢ k(xᵢ, x) + b.

    With more than two classes there is a machine for each pair, and they vote. Fitting takes O(n²) memory.

    Parameters
    ----------
    kernel : a kernel from `nucal.kernels`, its name, or a function(X, Y). By default `Gaussian()`.
    C : the cost of falling short of the margin; `sample_weight` multiplies it. With `math.inf` or None the
        margin is hard, and classes that cannot be separated raise `InputError`.
    bandwidth : replaces the kernel's own. If neither is set, half the median distance between distinct rows.
    fit_intercept : whether to fit the bias b.

    Attributes
    ----------
    kernel_, classes_ : as used.
    support_, support_vectors_ : the positions, rising, and the features of the rows with α > 0.
    dual_coef_, intercept_ : αᵢyᵢ, (pairs, support vectors), and b, (pairs,). The pairs of classes run
        (0, 1), (0, 2), ..., (1, 2), ..., and y is +1 for the second of a pair.
    margin_ : 1 / ‖w‖, the distance from the boundary to f = ±1; the least over the pairs.
    kkt_residuals_ : for each training row, how far y f(x) is from meeting the KKT conditions: at least 1
        where α < C, and at most 1 where α > 0. The most over the pairs.

    >>> SVM("linear", C=None, fit_intercept=False).fit([[-2.0], [4.0]], ["no", "yes"]).margin_
    2.0
    """

    def __init__(
        self,
        kernel: Any = None,
        C: float | None = 1.0,
        *,
        bandwidth: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.bandwidth = bandwidth
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to (n,) labels of two or more classes. Rows with a weight of zero are left out."""
        with as_input_errors():
            X, y = self._validated(X, y)
        X = check_matrix("array X", X)
        check_classes(y)
        costs = self._costs(np.ones(len(y)) if sample_weight is None else sample_weight, len(y))
        used = np.flatnonzero(costs)
        classes, codes = np.unique(y[used], return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"An SVM needs two classes, but the rows have one class, {classes.tolist()[0]!r}. "
                "Label more rows until a second appears."
            )
        require_fit_memory("An SVM", len(used), 8 * len(y) * (4 * len(used) + len(classes) ** 2))
        self._check_kernel(kernel := self._given_kernel(), X)
        # Distinct rows only, so that a weight of 2 is the same as a row given twice.
        kernel = resolve(kernel, X[used[distinct_rows(X[used])[0]]])
        matrix = gram(kernel, X[used][:, used] if is_precomputed(kernel) else X[used])

        pairs = list(combinations(range(len(classes)), 2))
        coefficients, residuals = np.zeros((len(pairs), len(y))), np.zeros(len(y))
        intercepts, squared_norms = np.zeros((2, len(pairs)))
        for place, pair in enumerate(pairs):
            members = np.flatnonzero(np.isin(codes, pair))
            signs, rows = np.where(codes[members] == pair[1], 1.0, -1.0), used[members]
            own = matrix[np.ix_(members, members)]
            # With a bias the origin is arbitrary, and the mean is where the solvers keep the most digits.
            means = own.mean(axis=0) * self.fit_intercept
            dual = _Dual(own - means - means[:, None] + means.mean(), signs, costs[rows], self.fit_intercept)
            alpha = dual.hard_margin() if np.isinf(costs[rows]).all() else dual.soft_margin()
            if alpha is None:
                raise self._inseparable(*classes[list(pair)].tolist())
            coefficients[place, rows] = signed = alpha * signs
            intercepts[place] = dual.intercept(alpha) - means @ signed
            squared_norms[place] = signed @ dual.gram @ signed
            residuals[rows] = np.maximum(residuals[rows], dual.residuals(alpha))
        if residuals.max() > _TOLERANCE:
            advice = f"The KKT conditions are missed by {residuals.max():.2g}. Scale the features or lower C."
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)

        self.kernel_, self.classes_, self.kkt_residuals_ = kernel, classes, residuals
        self.support_ = np.flatnonzero(coefficients.any(axis=0))
        self.support_vectors_ = X[self.support_]
        self.dual_coef_, self.intercept_ = coefficients[:, self.support_], intercepts
        self.margin_ = float(squared_norms.max()) ** -0.5 if squared_norms.max() > 0 else np.inf
        return self

    def decision_function(self, X: Any) -> Array:
        """Return f(x), positive for `classes_[1]`; with more, (n, classes) votes plus a tie-breaker."""
        scores = self._decide(X)[0]
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return each row's class."""
        codes = winners(self._decide(X)[0])
        return np.asarray(self.classes_[codes])

    def boundary_gap(self, X: Any) -> Array:
        """Return |f(x)|: 0 on the boundary, 1 on the margin. With more classes, the winner's worst f(x)."""
        return self._decide(X)[1]

    def _decide(self, X: Any) -> tuple[Array, Array]:
        X = self._read(X)
        verdicts = []
        for rows in slices(X.shape[0], BLOCK_VALUES // max(self.dual_coef_.shape)):
            block = X[rows][:, self.support_] if is_precomputed(self.kernel_) else X[rows]
            values = gram(self.kernel_, block, self.support_vectors_) @ self.dual_coef_.T + self.intercept_
            verdicts.append(vote(values, len(self.classes_)))
        scores, gaps = zip(*verdicts, strict=True)
        return np.concatenate(scores), np.concatenate(gaps)

    def _costs(self, sample_weight: Any, count: int) -> Array:
        self._check_intercept()
        weights = check_weights("sample_weight", sample_weight, count)
        if self.C is None or (isinstance(self.C, float | np.floating) and np.isposinf(self.C)):
            return np.where(weights > 0, np.inf, 0)
        if (cost := check_positive("cost C", self.C)) > _LARGEST_COST:
            raise InputError(
                f"The cost C is {cost:g}, too large to compute with. Use math.inf for a hard margin."
            )
        return cost * weights

    def _inseparable(self, first: Any, second: Any) -> InputError:
        bias = "" if self.fit_intercept else " fit_intercept=True,"
        return InputError(
            f"No hard margin separates the classes {first!r} and {second!r} with this kernel: they are not "
            f"separable, or only within rounding. Use a soft margin such as C=1.0,{bias} or a richer kernel."
        )


def vote(values: Array, classes: int) -> tuple[Array, Array]:
    """From each pair's f(x), (n, pairs), return the classes' scores and the winner's worst f(x)."""
    if classes == 2:
        return values, np.abs(values[:, 0])
    first, second = np.triu_indices(classes, 1)
    pair = np.zeros((classes, classes), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    scores, worst = np.empty((2, len(values), classes))
    for own in range(classes):
        rivals = np.delete(np.arange(classes), own)
        leads = values[:, pair[own, rivals]] * np.sign(own - rivals)
        total = leads.sum(axis=1)
        scores[:, own] = (leads > 0).sum(axis=1) + total / (3 * (np.abs(total) + 1))
        worst[:, own] = leads.min(axis=1)
    return scores, worst[np.arange(len(values)), winners(scores)]


def winners(scores: Array) -> Indices:
    """Return the best class for each row of (n, classes) scores; one column scores the second of two."""
    return np.asarray(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1), np.intp)


def minimise_in_box(matrix: Array, tops: Array, balance: Array) -> Array:
    """Minimise ½ αᵀQα - Σα over 0 ≤ α ≤ `tops`, with `balance` @ α = 0; `balance` may have no rows.

    This is Mehrotra's interior-point method. Unlike the coordinate steps of libsvm, its few dozen steps do
    not multiply with C or with the features' scale. Entries that are bound for a side of the box come back
    exactly on it.
    """
    # For the lower bounds and for the upper: their slacks, and then their multipliers.
    now = before = np.array([[tops / 2] * 2, np.full((2, len(tops)), 1 + np.abs(matrix @ tops / 2).max())])
    for _ in range(_MOST_STEPS):
        if np.vdot(*now) <= 1e-14 * now[0, 0].sum():
            break
        now, before = _advance(now, matrix, balance), now
    # Of a bound's slack and its multiplier, the one that is headed for zero shrinks faster.
    met = np.less(*(now / before))
    return np.where(met[0], 0, np.where(met[1], tops, now[0, 0].clip(0, tops)))


def _advance(now: Array, matrix: Array, balance: Array) -> Array:
    (slack, multipliers), alpha = now, now[0, 0]
    curvature = matrix + np.diag((multipliers / slack).sum(axis=0) + 1e-14 * matrix.diagonal().max())
    factors = lu_factor(np.block([[curvature, balance.T], [balance, np.zeros((len(balance),) * 2)]]))

    def step_to(products: Array) -> Array:
        """Return Newton's step for slack × multipliers = products."""
        pulls = products / slack
        side = np.concatenate([pulls[0] - pulls[1] + 1 - matrix @ alpha, -balance @ alpha])
        change = np.outer([1, -1], lu_solve(factors, side)[: len(alpha)])
        return np.array([change, pulls - multipliers * (1 + change / slack)])

    def after(step: Array) -> Array:
        return np.asarray(now + step / max(1.0, -(step / now).min() / 0.99))

    bold, gap = step_to(np.zeros_like(slack)), np.vdot(*now)
    return after(step_to((np.vdot(*after(bold)) / gap) ** 3 * gap / slack.size - bold[0] * bold[1]))


@dataclass(frozen=True, eq=False)
class _Dual:
    """Maximise Σα - ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ) over 0 ≤ αᵢ ≤ Cᵢ, and with a bias under Σ αᵢyᵢ = 0."""

    gram: Array
    signs: Array
    costs: Array
    bias: bool

    def hard_margin(self) -> Array | None:
        """Return α, or None if there is no margin: no distance from the origin to the hull of the yᵢφ(xᵢ)."""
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
        alpha = self.polished(weights / (margin**2 * size))
        return alpha if self.residuals(alpha).max() <= _TOLERANCE else None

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
