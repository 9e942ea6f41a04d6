"""The paper's model, kernel regularised least squares: its solver, its tuning and its estimators.

On a few labels the lowest leave-one-out error is often a fluke that extrapolates wildly. Two mild guards
answer that, and fade as labels grow in number or clarity: a share of the marginal likelihood, and a pull
towards the median distance for the bandwidth and a tenth of the mean eigenvalue for the regularisation.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices
from nucal.kernels import Gaussian, Kernel, Laplacian
from nucal.kernels.base import Radial, decay, diagonal, gram, is_precomputed, parts, replace_parts, resolve
from nucal.kernels.distances import manhattan_distances, median_of_pairs, squared_distances
from nucal.messages import InputError
from nucal.models.estimator import KernelEstimator, as_input_errors, check_classes, require_fit_memory
from nucal.models.sharing import shared
from nucal.pools import BLOCK_VALUES, sample_rows
from nucal.validation import check_matrix, check_positive, check_weights

_LIKELIHOOD_SHARE = 0.25
_BANDWIDTH_PULL = 0.5  # On n log(loss), per squared octave.
_PENALTY_PULL = 0.2  # The same, per squared decade.
_BANDWIDTH_ROWS = 1000  # With more rows, the bandwidth is chosen on a sample of them.
_WIDEST = 4  # 2⁴ median distances: by then a Gaussian is as good as linear.
_NARROWEST = -9


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows with copies merged, which leaves the fit as it is.

    It keeps leave-one-out honest, as no row is predicted from its own copy, and makes a weight of 2 the
    same as a row given twice.
    """

    rows: Indices  # (m,) the first of each set of copies; rows without weight are left out.
    group: Indices  # (n,) each given row's place in `rows`, or -1 if it has no weight.
    targets: Array  # (m, outputs) weighted means.
    weights: Array  # (m,) summing to one.
    scatter: Array  # (outputs,) the variance of targets among copies.
    count: int  # Given rows that have weight.

    @classmethod
    def merge(cls, X: Matrix, targets: Array, weights: Array) -> "Sample":
        weights = weights / weights.max()
        kept = np.flatnonzero(weights > 1e-100)
        first, place = distinct_rows(X[kept])
        shares = weights[kept] / weights.sum()
        totals = np.bincount(place, shares)
        means = np.zeros((len(first), targets.shape[1]))
        np.add.at(means, place, (shares / totals[place])[:, None] * targets[kept])
        scatter = shares @ (targets[kept] - means[place]) ** 2 * len(kept) / max(len(kept) - len(first), 1)
        group = np.full(len(weights), -1)
        group[kept] = place
        return cls(kept[first], group, means, totals, scatter, len(kept))


class RidgePath:
    """Minimise Σ wᵢ (h(xᵢ) + b - yᵢ)² + λ‖h‖² for any λ, where the weights sum to one.

    With S = diag(√w), the solution is α = S G S y, where G = V diag(1 / (s + λ)) Vᵀ comes from the
    eigenpairs of SKS. A free intercept b confines these to the directions orthogonal to √w.
    """

    targets: Array
    _offset: Array
    _projections: Array

    def __init__(self, gram: Array, weights: Array, fit_intercept: bool) -> None:
        self.weights = weights / weights.sum()
        self.fit_intercept = fit_intercept
        self.roots = np.sqrt(self.weights)
        self.size = float(self.weights @ np.diag(gram))  # What rounding errors are relative to.
        # The weights that define the origin: the mean row with an intercept, else zero.
        self._origin = self.weights if fit_intercept else np.zeros(len(gram))
        self._row_means = gram @ self._origin
        matrix = self._centred(gram) * self.roots * self.roots[:, None]
        if fit_intercept:  # Make √w the lowest eigenvector, well apart from the others, and drop it.
            matrix -= np.outer(self.roots * (self.size or 1), self.roots)
        values, vectors = np.linalg.eigh(matrix)
        self.values = np.maximum(values[int(fit_intercept) :], 0)
        self.vectors = np.ascontiguousarray(vectors[:, int(fit_intercept) :])

    def to(self, targets: Array) -> Self:
        """Return the path for these (m, outputs) targets. Only then can it be solved."""
        path = copy(self)
        path.targets, path._offset = targets, self._origin @ targets
        path._projections = self.vectors.T @ (self.roots[:, None] * (targets - path._offset))
        return path

    def solve(self, penalty: float) -> tuple[Array, Array]:
        """Return α, (m, outputs), and b, (outputs,)."""
        dual = self.roots[:, None] * (self.vectors @ (self._projections / (self.values + penalty)[:, None]))
        dual -= np.outer(self._origin, dual.sum(axis=0))  # Σα = 0 with an intercept, also after rounding.
        return dual, self._offset - self._row_means @ dual

    def residuals(self, penalties: Array) -> Array:
        """Return (m, penalties, outputs): each target less its prediction once its weight is set to zero."""
        inverse = 1 / (self.values[:, None] + penalties)
        shape = (len(self.targets), len(penalties), self.targets.shape[1])
        if not len(inverse):
            return np.full(shape, np.nan)
        scaled = inverse[:, :, None] * self._projections[:, None]
        dual = (self.vectors @ scaled.reshape(len(inverse), -1)).reshape(shape)
        dual /= (_precisions(self.vectors, self.values, penalties) * self.roots[:, None])[:, :, None]
        return np.asarray(dual)

    def surprise(self, penalties: Array, unit: float) -> Array:
        """Return each penalty's marginal likelihood at its best scale, as a squared error in `unit`s."""
        variances = self.values[:, None] + penalties
        misfit = ((self._projections / unit) ** 2).sum(axis=1) @ (1 / variances)
        return np.asarray(misfit * np.exp(np.log(variances).mean(axis=0)))

    def losses(self, penalties: Array, relative: Array | None) -> Array:
        """Return what tuning minimises. `relative` gives the penalties on the scale where 0.1 is usual."""
        unit = float(np.abs(self.targets).max()) or 1.0  # So that no square overflows or vanishes.
        residuals = self.residuals(penalties) / unit
        errors = self.weights @ np.einsum("npo,npo->np", residuals, residuals)
        losses = errors ** (1 - _LIKELIHOOD_SHARE) * self.surprise(penalties, unit) ** _LIKELIHOOD_SHARE
        pulls = 0 if relative is None else _PENALTY_PULL * np.log10(relative / 0.1) ** 2
        return np.asarray(losses * np.exp(pulls / len(self.targets)))

    def amplitude(self, penalty: float) -> Array:
        """Return (outputs,): the prior variance at which leave-one-out z-scores have a mean square of one."""
        precisions = _precisions(self.vectors, self.values, np.array([penalty]))[:, 0] * self.weights
        return np.asarray(precisions @ self.residuals(np.array([penalty]))[:, 0] ** 2 / len(precisions))

    def variance(self, penalty: float, cross: Array, own: Array) -> Array:
        """Return the posterior variance of h + b under a unit prior, from k(x, training rows) and k(x, x)."""
        prior = own - 2 * cross @ self._origin + self._row_means @ self._origin
        explained = ((self._centred(cross) * self.roots) @ self.vectors) ** 2 @ (1 / (self.values + penalty))
        return np.asarray(np.maximum(prior - explained, 0) + penalty * self.fit_intercept)

    def _centred(self, cross: Array) -> Array:
        shifted = cross - self._row_means
        shifted -= (shifted @ self._origin)[:, None]
        return np.asarray(shifted)


@shared
def _precisions(vectors: Array, values: Array, penalties: Array) -> Array:
    """Return (m, penalties): the diagonal of G."""
    return np.asarray(vectors**2 @ (1 / (values[:, None] + penalties)))


@dataclass(frozen=True, eq=False)
class Tuned:
    kernel: Kernel
    penalty: float
    path: RidgePath
    loss: float


@dataclass(frozen=True, eq=False)
class Grid:
    """What is left to choose, and among what."""

    penalties: Array  # Candidates for λ, as multiples of the mean eigenvalue; the first wins a tie.
    fixed_penalty: float | None
    fit_intercept: bool

    def run(self, kernel: Kernel, X: Matrix, targets: Array, weights: Array) -> Tuned:
        """Fill in whatever was left open. The rows of X are distinct, and their weights positive."""
        if not any(map(is_open, parts(kernel))) or len(targets) < 3:
            kernel = shared(resolve)(kernel, X)
        elif len(targets) <= _BANDWIDTH_ROWS:
            return self._over_bandwidths(shared(_Family)(kernel, X), targets, weights)
        else:
            rows = sample_rows(len(targets), _BANDWIDTH_ROWS, np.random.default_rng(0))
            kernel = self.run(kernel, X[rows], targets[rows], weights[rows]).kernel
        return self._over_penalties(kernel, shared(gram)(kernel, X), targets, weights)

    def _over_bandwidths(self, family: "_Family", targets: Array, weights: Array) -> Tuned:
        def attempt(octave: float) -> tuple[float, float, Tuned]:
            tuned = self._over_penalties(*family.at(2.0**octave), targets, weights)
            return tuned.loss * np.exp(_BANDWIDTH_PULL * octave**2 / len(targets)), octave, tuned

        # Starting at the median distance makes it the answer when the labels cannot tell.
        coarse = min(map(attempt, sorted(range(family.narrowest, _WIDEST + 1), key=abs)), key=itemgetter(0))
        return min(coarse, attempt(coarse[1] + 0.5), attempt(coarse[1] - 0.5), key=itemgetter(0))[2]

    def _over_penalties(self, kernel: Kernel, matrix: Array, targets: Array, weights: Array) -> Tuned:
        path = shared(RidgePath)(matrix, weights, self.fit_intercept).to(targets)
        if self.fixed_penalty is None:
            mean = path.values.sum() / len(targets) or path.size or 1.0
            penalties = self.penalties * mean
        else:
            penalties = np.array([self.fixed_penalty])
        penalties = np.maximum(penalties, 1e-13 * path.size)  # Any less, and rounding would be fitted.
        if len(targets) < 3:  # Too few to judge by: take the middle of the range.
            return Tuned(kernel, float(penalties[len(penalties) // 2]), path, np.inf)
        losses = path.losses(penalties, self.penalties if self.fixed_penalty is None else None)
        best = int(np.argmax(losses <= losses.min() * (1 + 1e-9)))
        return Tuned(kernel, float(penalties[best]), path, float(losses[best]))


def is_open(part: Kernel) -> bool:
    """Tell whether a basic kernel leaves its bandwidth to be chosen."""
    return isinstance(part, Radial) and part.bandwidth is None


class _Family:
    """A kernel's matrices on fixed rows, as its open bandwidths run over multiples of the median distance."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X = kernel, X
        self.distances: dict[type, Array] = {}
        self.medians: dict[type, float] = {}
        self.narrowest = 0  # In octaves: below half the gap to its neighbour, a row sees no other.
        for kind in {type(part) for part in parts(kernel) if is_open(part)}:
            squared = kind is not Laplacian
            with np.errstate(over="ignore", invalid="ignore"):
                distances = (squared_distances if squared else manhattan_distances)(X, X)
            self.distances[kind] = distances
            self.medians[kind] = median_of_pairs(distances, squared=squared)
            gap = np.median(np.partition(distances, 1, axis=1)[:, 1]) ** (0.5 if squared else 1)
            octave = np.log2(max(gap / 2 / self.medians[kind], 2.0**_NARROWEST))
            self.narrowest = min(self.narrowest, int(np.floor(octave + 1e-9)))

    @shared
    def at(self, factor: float) -> tuple[Kernel, Array]:
        def widen(part: Any) -> Any:
            return type(part)(factor * self.medians[type(part)]) if is_open(part) else part

        kernel = replace_parts(self.kernel, widen)
        if not isinstance(kernel, Radial):
            return kernel, gram(kernel, self.X)
        width = factor * self.medians[type(kernel)]
        scale = 2 * width * width if isinstance(kernel, Gaussian) else width
        return kernel, decay(self.distances[type(kernel)].copy(), scale)


class _Ridge(KernelEstimator):
    _penalties: Array

    def __init__(
        self,
        kernel: Any = None,
        *,
        bandwidth: float | None = None,
        regularisation: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.regularisation = regularisation
        self.fit_intercept = fit_intercept

    def _search(self) -> Grid:
        self._check_intercept()
        given = self.regularisation
        penalty = None if given is None else check_positive("regularisation", given)
        return Grid(self._penalties, penalty, bool(self.fit_intercept))

    def _fit(self, X: Matrix, targets: Array, sample_weight: Any) -> None:
        """Fit (n,) or (n, outputs) targets; what is learned takes the same shape."""
        X, count = check_matrix("array X", X), len(targets)
        kernel, search = self._given_kernel(), self._search()
        self._check_kernel(kernel, X)
        sample_weight = [1] * count if sample_weight is None else sample_weight
        weights = check_weights("sample_weight", sample_weight, count)
        sample = Sample.merge(X, targets.reshape(count, -1), weights)
        rows = X[sample.rows][:, sample.rows] if is_precomputed(kernel) else X[sample.rows]
        require_fit_memory("Kernel ridge", len(sample.rows), 8 * 8 * len(sample.rows) ** 2)
        tuned = search.run(kernel, rows, sample.targets, sample.weights)
        dual, intercept = tuned.path.solve(tuned.penalty)

        self._sample, self._path, self._rows = sample, tuned.path, rows
        self._dual = dual.reshape(-1, *targets.shape[1:])
        self._intercept = intercept.reshape(targets.shape[1:])
        self.kernel_ = tuned.kernel
        self.bandwidth_ = next((k.bandwidth for k in parts(tuned.kernel) if isinstance(k, Radial)), None)
        self.regularisation_ = tuned.penalty
        self.intercept_ = self._intercept[()]
        shares = weights / weights.max() / (weights / weights.max()).sum() / sample.weights[sample.group]
        self.dual_coef_ = (dual[sample.group] * shares[:, None]).reshape(targets.shape)
        left_out = sample.targets - tuned.path.residuals(np.array([tuned.penalty]))[:, 0]
        self.leave_one_out_ = left_out[sample.group].reshape(targets.shape)
        if (unused := np.flatnonzero(sample.group < 0)).size:
            self.leave_one_out_[unused] = self._scores(X[unused])

    def _blocks(self, X: Matrix) -> Iterator[tuple[Matrix, Array]]:
        """Yield a few rows at a time, with their kernel values against the training rows."""
        for rows in slices(X.shape[0], BLOCK_VALUES // len(self._dual)):
            block = X[rows][:, self._sample.rows] if is_precomputed(self.kernel_) else X[rows]
            yield block, gram(self.kernel_, block, self._rows)

    def _scores(self, X: Matrix) -> Array:
        return np.concatenate([cross @ self._dual + self._intercept for _, cross in self._blocks(X)])


class KernelRidge(MultiOutputMixin, RegressorMixin, _Ridge):  # type: ignore[misc]
    """Kernel ridge regression: minimise the mean of (h(x) + b - y)², plus λ‖h‖².

    Without the intercept b this is the paper's model, (K + λ n I) α = y. With `sample_weight` the mean is
    weighted, so only the weights' ratios matter. Fitting takes O(n³) time and O(n²) memory.

    Parameters
    ----------
    kernel : a kernel from `nucal.kernels`, its name, or a function(X, Y). By default Gaussian.
    bandwidth : replaces the kernel's own. If neither is set, leave-one-out error chooses it.
    regularisation : λ. If None, leave-one-out error chooses it.
    fit_intercept : whether to fit b, which is not penalised.

    Attributes
    ----------
    kernel_, bandwidth_, regularisation_ : as used. `bandwidth_` is None for a kernel without one.
    dual_coef_, intercept_ : α, with an entry for each training row, and b.
    leave_one_out_ : each training row's prediction once its term, and those of its copies, are dropped
        from the objective. NaN if that leaves nothing to fit.

    >>> X = np.linspace(0, 6, 20)[:, None]
    >>> KernelRidge().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _penalties = np.logspace(2, -8, 21)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to (n,) or (n, outputs) targets, which share one bandwidth and regularisation."""
        with as_input_errors():
            X, y = self._validated(X, y, multi_output=True, y_numeric=True)
            targets = np.asarray(y, np.float64)
        check_matrix("array y", targets.reshape(len(targets), -1))
        self._fit(X, targets, sample_weight)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return predictions, and with `return_std` also the standard deviation of a new label about each.

        That is the matching Gaussian process's, noise included, scaled to the leave-one-out errors.
        """
        X = self._read(X)
        return self._with_deviations(X) if return_std else self._scores(X)

    def _with_deviations(self, X: Matrix) -> tuple[Array, Array]:
        if is_precomputed(self.kernel_):
            raise InputError(
                "A standard deviation needs k(x, x) for the new rows, which a precomputed matrix against the "
                "training rows lacks. Leave `return_std` out, or wrap the kernel's function in Custom."
            )
        penalty, means, variances = self.regularisation_, [], []
        for block, cross in self._blocks(X):
            means.append(cross @ self._dual + self._intercept)
            variances.append(self._path.variance(penalty, cross, diagonal(self.kernel_, block)))
        predictions = np.concatenate(means)
        amplitude = self._path.amplitude(penalty)
        noise = np.maximum(amplitude * penalty * self._sample.count, self._sample.scatter)
        deviations = np.sqrt(np.outer(np.concatenate(variances), amplitude) + noise)
        return predictions, deviations.reshape(predictions.shape)


class KernelRidgeClassifier(ClassifierMixin, _Ridge):  # type: ignore[misc]
    """`KernelRidge` on targets of +1 for a row's class and -1 for the others; the highest score wins.

    It has the same parameters and attributes, and `classes_`. `leave_one_out_` holds scores, shaped like
    those of `decision_function`. Labels of any type come back as they were given.
    """

    _penalties = np.logspace(0, -6, 13)  # Any more, and the commonest class would win everywhere.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to (n,) labels. If they hold one class only, that class is always predicted."""
        with as_input_errors():
            X, y = self._validated(X, y)
            check_classes(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        targets = np.where(codes[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        self._fit(X, targets[:, 1] if len(self.classes_) == 2 else targets, sample_weight)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return (n, classes) scores; for two classes (n,), where positive means `classes_[1]`."""
        return self._scores(self._read(X))

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score for each row."""
        scores = self.decision_function(X)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[codes])
