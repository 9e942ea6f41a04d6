"""Fitting a model to a few labels, together with what it would say of each had it been left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC

from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.kernels.base import Kernel, gram, is_precomputed, replace_parts, resolve
from nucal.kernels.standard import Radial
from nucal.models.adapters import fit_to_classes, from_scores, is_pairwise, names_for_fitting, verdicts
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.models.scores import Calibration, Score, accuracy, rmse
from nucal.models.svm import SVM, vote, winners
from nucal.progress import track

# A model with no formula for leave-one-out is refitted: once for each of a few rows, else for each fold.
_MOST_REFITS = 30
_FOLDS = 10
_SVM_COSTS = (3.0, 30.0, 0.3)  # The first wins a tie.
_SVM_WIDTHS = (2.0, 1.0, 4.0, 0.5)  # As multiples of the default bandwidth.


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model that also says how sure it is. It pickles, so that it can go to where the rows are."""

    model: Any
    left_out: Array  # Each training row's class number or value, by a model that had not seen it.
    score: Score
    names: Array | None = None  # The classes as the model knows them.
    calibration: Calibration | None = None

    @property
    def has_own_std(self) -> bool:
        return isinstance(self.model, KernelRidge) and not is_precomputed(self.model.kernel_)

    def __call__(self, X: Matrix) -> tuple[Array, Array]:
        """Return class numbers and confidences, or values and standard deviations."""
        if self.names is not None and self.calibration is not None:
            codes, leads = verdicts(self.model, X, self.names)
            return codes, self.calibration(leads)
        if self.has_own_std:
            values, deviations = self.model.predict(X, return_std=True)
            return values, deviations
        return np.ravel(self.model.predict(X)).astype(float), np.full(X.shape[0], self.score.value)


def fit_regressor(model: Any, X: Matrix, y: Array, seed: int) -> Fitted:
    """Fit an unfitted scikit-learn regressor."""
    if isinstance(model, KernelRidge):
        left_out, method = model.fit(X, y).leave_one_out_, "leave-one-out"
    else:
        folds, method = _folds(X, seed)
        (left_out,) = _left_out(
            X,
            folds,
            is_pairwise(model),
            lambda train, A, B: (np.ravel(clone(model).fit(A, y[train]).predict(B)),),
        )
        model.fit(X, y)
    return Fitted(model, left_out, rmse(left_out, y, y, method))


def fit_classifier(model: Any, X: Matrix, codes: Indices, classes: Array, seed: int) -> Fitted:
    """Fit an unfitted scikit-learn classifier. Each of `classes` occurs among the `codes`."""
    names = names_for_fitting(classes)
    if isinstance(model, KernelRidgeClassifier):
        left_out, method = from_scores(model.fit(X, names[codes]).leave_one_out_), "leave-one-out"
        return _calibrated(model, names, codes, left_out, method)

    def refit(train: Indices, A: Matrix, B: Matrix) -> tuple[Array, ...]:
        return _only_class(codes[train], B) or verdicts(
            fit_to_classes(clone(model), A, names[codes[train]]), B, names
        )

    folds, method = _folds(X, seed)
    results = _left_out(X, folds, is_pairwise(model), refit)
    return _calibrated(fit_to_classes(model, X, names[codes]), names, codes, results, method)


def fit_tuned_svm(kernel: Kernel, X: Matrix, codes: Indices, classes: Array, seed: int) -> Fitted:
    """Fit an SVM whose C, and any open bandwidth, are chosen by cross-validation."""
    folds, method = _folds(X, seed)
    trials = []
    for candidate in track(_widths(kernel, X), "Tuning the SVM"):
        matrix = gram(candidate, X)
        means = matrix.mean(axis=0)
        # libsvm works in single precision, so it needs the rows centred, and of about unit length.
        matrix += means.mean() - means - means[:, None]
        spread = max(float(matrix.diagonal().mean()), 1e-12 * float(np.abs(means).max())) or 1.0
        matrix /= spread
        for cost in _SVM_COSTS:
            results = _left_out(matrix, folds, True, _QuickSVM(codes, cost))
            trials.append((np.mean(results[0] == codes), SVM(candidate, cost / spread), results))
    _, model, results = max(trials, key=lambda trial: trial[0])
    names = names_for_fitting(classes)
    return _calibrated(fit_to_classes(model, X, names[codes]), names, codes, results, method)


def _widths(kernel: Kernel, X: Matrix) -> list[Kernel]:
    def widened(factor: float, part: Kernel) -> Kernel:
        default = resolve(part, X)
        if isinstance(default, Radial) and default.bandwidth and default != part:
            return type(default)(factor * default.bandwidth)
        return part

    if resolve(kernel, X) == kernel:
        return [kernel]
    return [replace_parts(kernel, partial(widened, factor)) for factor in _SVM_WIDTHS]


@dataclass(frozen=True, eq=False)
class _QuickSVM:
    """The problem that `SVM` solves, for all pairs of classes in one call of libsvm."""

    codes: Indices
    cost: float

    def __call__(self, train: Indices, A: Array, B: Array) -> tuple[Array, ...]:
        if only := _only_class(self.codes[train], B):
            return only
        model = SVC(kernel="precomputed", C=self.cost, decision_function_shape="ovo")
        values = fit_to_classes(model, A, self.codes[train]).decision_function(B).reshape(len(B), -1)
        count = len(model.classes_)
        scores, leads = vote(values if count == 2 else -values, count)  # libsvm favours a pair's first.
        return model.classes_[winners(scores)], leads


def _only_class(codes: Indices, X: Matrix) -> tuple[Array, ...]:
    """Return the verdicts of a model that has seen one class, or nothing if there are more."""
    return (np.full(X.shape[0], codes[0]), np.zeros(X.shape[0])) if (codes == codes[0]).all() else ()


def _calibrated(model: Any, names: Array, codes: Indices, left_out: tuple[Array, ...], method: str) -> Fitted:
    predicted, leads = left_out
    calibration = Calibration.fit(leads, predicted == codes, len(names))
    return Fitted(model, predicted, accuracy(predicted, codes, codes, method), names, calibration)


def _folds(X: Matrix, seed: int) -> tuple[Indices, str]:
    """Return each row's fold, the same for copies of a row, and the name of the method."""
    first, group = distinct_rows(X)
    if len(first) <= _MOST_REFITS:
        return group, "leave-one-out"
    order = np.random.default_rng(seed).permutation(len(first))
    return order[group] % _FOLDS, f"{_FOLDS}-fold cross-validation"


def _left_out(
    X: Matrix, folds: Indices, pairwise: bool, refit: Callable[[Indices, Matrix, Matrix], tuple[Array, ...]]
) -> tuple[Array, ...]:
    """Gather refit(training rows, their features, the other rows' features) over folds, in row order."""
    results = []
    for fold in track(range(folds.max() + 1), "Cross-validating"):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        features = X[:, train] if pairwise else X
        results.append(refit(train, features[train], features[test]))
    places = np.argsort(np.argsort(folds, kind="stable"))
    return tuple(np.concatenate(column)[places] for column in zip(*results, strict=True))
