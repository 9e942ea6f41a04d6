"""Fitting any model to a few labels, together with what it would say of each had it been left out."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC
from sklearn.utils import get_tags

from nucal.arrays import Array, Indices, Matrix, distinct_rows, for_sklearn
from nucal.kernels import Precomputed
from nucal.kernels.base import Kernel, as_kernel, gram, is_precomputed, parts, replace_parts, resolve
from nucal.messages import InputError
from nucal.models.answers import Answers
from nucal.models.auto import AutoClassifier, AutoRegressor
from nucal.models.committee.survey import Survey
from nucal.models.confidence import Calibration, true_classes, wild_chances
from nucal.models.estimator import require_fit_memory
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier, is_open
from nucal.models.scores import Score, accuracy, rmse
from nucal.models.svm import SVM, vote, winners
from nucal.models.targets import Targets
from nucal.progress import track

# A model with no formula for leave-one-out is refitted: once for each of a few rows, else for each fold.
_MOST_REFITS = 30
_FOLDS = 10
_OTHERS_SHARPNESS = 6.0  # Of the softmax that shares out what a model's confidence leaves.
_SVM_COSTS = (3.0, 30.0, 0.3)  # The first wins a tie.
_SVM_WIDTHS = (2.0, 1.0, 4.0, 0.5)  # As multiples of the default bandwidth.


def fresh_copy(model: Any, seed: int) -> Any:
    """Return an unfitted copy of a user's estimator, with any chance in it driven by `seed`."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Call it: {model.__name__}().")
    if not all(hasattr(model, method) for method in ("fit", "predict", "get_params", "__sklearn_tags__")):
        raise InputError(f"The model is {model!r}, not a scikit-learn estimator. Pass one, or leave it out.")
    return seeded(model, seed)


def seeded(model: Any, seed: int) -> Any:
    """Return an unfitted copy of any model, whose open `random_state`s, inner ones too, are set."""
    copy = clone(model, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    unseeded = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed % 2**32)) if unseeded else copy


def is_pairwise(model: Any) -> bool:
    """Tell whether a model takes kernel values against its training rows, in place of features."""
    return isinstance(model, BaseEstimator) and bool(get_tags(model).input_tags.pairwise)


def kernel_for(model: Any, kernel: Any) -> Any:
    """Return the `kernel` argument for a pool that suits the model: a Gram matrix if it takes one."""
    if kernel is None:
        return Precomputed() if is_pairwise(model) else None
    if isinstance(model, BaseEstimator) and is_pairwise(model) != is_precomputed(as_kernel(kernel)):
        pool, wanted = ("features", "a Gram matrix") if is_pairwise(model) else ("a Gram matrix", "features")
        raise InputError(
            f"By its kernel, the pool is {pool}, but {type(model).__name__} takes {wanted}. "
            "Give kernel='precomputed' to both the model and the call, or to neither."
        )
    return kernel


@contextmanager
def blaming(name: str, count: int, cure: str) -> Iterator[None]:
    """Report what a user's model refuses as bad input."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model {name!r} failed on {count:,} labels: {str(error).rstrip('.')}. {cure}."
        ) from error


def narrowed(X: Matrix, columns: Indices | None = None) -> Matrix:
    """Return a copy of X, or of some of its columns, which a user's model takes and may write to."""
    return for_sklearn(X.copy() if columns is None else X[:, columns])


def fit_to_classes(model: Any, X: Matrix, y: Array) -> Any:
    """Fit a classifier. With few labels most classes occur once, which is no cause for a warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.fit(X, y)


def names_for_fitting(classes: Array) -> Array:
    """Return the classes if scikit-learn takes them, so that `class_weight` works; else their numbers."""
    plain = classes.dtype.kind in "biu" or all(isinstance(name, str) for name in classes)
    whole = classes.dtype.kind == "f" and all(name.is_integer() for name in classes.tolist())
    return classes if plain or whole else np.arange(len(classes))


def scorer(
    model: Any, score: Callable[[Matrix], Any], X: Matrix, labels: Targets, columns: Indices | None = None
) -> Callable[[Matrix], Array]:
    """Fit a user's classifier to guide a round, and return `score`, ready for any rows of the pool."""
    assert labels.classes is not None
    blame = partial(blaming, type(model).__name__, X.shape[0], "Label more rows first, or change the model")
    with blame():
        fit_to_classes(model, narrowed(X, columns), names_for_fitting(labels.classes)[labels.values])

    def scores(rows: Matrix) -> Array:
        with blame():
            return np.asarray(score(narrowed(rows, columns)))

    return scores


def by_class(scores: Array) -> Array:
    """Return scores that are shaped like those of `decision_function` with a column for each class."""
    scores = scores.reshape(len(scores), -1)
    return scores if scores.shape[1] > 1 else np.hstack([-scores, scores])


def _lead(scores: Array) -> Array:
    """Return how far the best class is ahead. One score for two classes is itself the lead."""
    return np.abs(scores.ravel()) if scores.size == len(scores) else np.ptp(np.sort(scores)[:, -2:], axis=1)


def _class_scores(model: Any, X: Matrix) -> Array | None:
    """Return (rows, classes) probabilities or scores, if the model gives any."""
    method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    return None if method is None else np.asarray(method(X)).reshape(X.shape[0], -1)


def leads(model: Any, X: Matrix, scores: Array | None = None) -> Array:
    """Return how far each row's best class is ahead: by margin, probability or score. Zero if it has none."""
    if isinstance(model, SVM):
        return model.boundary_gap(X)
    scores = _class_scores(model, X) if scores is None else scores
    return np.zeros(X.shape[0]) if scores is None else _lead(scores)


def _verdicts(model: Any, X: Matrix, names: Array) -> tuple[Indices, Array, Array | None]:
    """Return each row's predicted place in the sorted `names`, its lead, and any scores for all of them."""
    scores = _class_scores(model, X)
    every = None if scores is None else by_class(scores)
    if every is not None and isinstance(model, KernelRidgeClassifier):  # It need not be asked again.
        predicted = model.classes_[every.argmax(axis=1)]
    else:
        predicted = np.ravel(model.predict(X))
    is_whole = every is not None and every.shape[1] == len(names)
    return np.searchsorted(names, predicted), leads(model, X, scores), every if is_whole else None


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, with what it says of its own labels."""

    model: Any
    answer: Callable[[Matrix], Answers]  # It pickles, so that it can go to where the rows are.
    left_out: Array  # Each training row's class number or value, by a model that had not seen it.
    score: Score | None  # None with no labels.
    suspicion: Array  # The chance that each label is wrong.
    chances: Array | None = None  # (labels, classes) each row's when it is left out.

    @classmethod
    def of_values(cls, model: Any, answer: Any, left_out: Array, truths: Array, method: str) -> "Fitted":
        score = rmse(left_out, truths, truths, method)
        return cls(model, answer, left_out, score, wild_chances(truths - left_out))

    @classmethod
    def of_chances(cls, model: Any, answer: Any, chances: Array, truths: Indices, method: str) -> "Fitted":
        predicted, others = chances.round(12).argmax(axis=1), np.arange(chances.shape[1]) != truths[:, None]
        suspicion = true_classes(chances, truths).sum(axis=1, where=others)
        return cls(model, answer, predicted, accuracy(predicted, truths, method), suspicion, chances)


def has_own_std(model: Any) -> bool:
    return isinstance(model, KernelRidge) and not is_precomputed(model.kernel_)


def fit_auto(
    survey: Survey, kernel: Kernel, X: Matrix, values: Array, classes: Array | None, soft: Array | None = None
) -> Fitted:
    """Fit the committee to class numbers, or their `soft` chances, or measurements, for rows of the pool."""
    if classes is None:
        model = AutoRegressor(kernel).fit_within(survey, X, values)
        score = rmse(model.leave_one_out_, values, values, "leave-one-out")
        return Fitted(model, model.committee_, model.leave_one_out_, score, model.suspicion_)
    model = AutoClassifier(kernel).fit_within(survey, X, names_for_fitting(classes)[values], soft)
    chances = (by_class(model.leave_one_out_) + 1) / 2
    score = accuracy(predicted := chances.argmax(axis=1), values, "leave-one-out")
    return Fitted(model, model.committee_, predicted, score, model.suspicion_, chances)


def fit_regressor(model: Any, X: Matrix, y: Array, seed: int) -> Fitted:
    """Fit an unfitted scikit-learn regressor."""

    def refit(A: Matrix, known: Array, B: Matrix) -> Array:
        return np.ravel(clone(model).fit(A, known).predict(B))

    if isinstance(model, KernelRidge):
        left_out, method = model.fit(X, y).leave_one_out_, "leave-one-out"
    else:
        folds, method = _folds(X, seed)
        left_out = _left_out(refit, X, y, folds, is_pairwise(model))
        model.fit(X, y)
    answer = Measuring(model, rmse(left_out, y, y, method).value)
    return Fitted.of_values(model, answer, left_out, y, method)


@dataclass(frozen=True, eq=False)
class Measuring:
    """A fitted regressor's answers."""

    model: Any
    typical_error: float  # For a model that gives no standard deviation.

    def __call__(self, X: Matrix) -> Answers:
        if has_own_std(self.model):
            values, deviations = self.model.predict(narrowed(X), return_std=True)
        else:
            values = np.ravel(self.model.predict(narrowed(X))).astype(float)
            deviations = np.full(X.shape[0], self.typical_error)
        return Answers.of_normal(values, deviations)


def fit_classifier(model: Any, X: Matrix, codes: Indices, classes: Array, seed: int) -> Fitted:
    """Fit an unfitted scikit-learn classifier. Each of `classes` occurs among the `codes`."""
    names = names_for_fitting(classes)
    if isinstance(model, KernelRidgeClassifier):
        scores = model.fit(X, names[codes]).leave_one_out_
        left_out = np.column_stack([by_class(scores).argmax(axis=1), _lead(scores)])
        return _calibrated(model, names, codes, left_out, "leave-one-out")

    def refit(A: Matrix, known: Indices, B: Matrix) -> Array:
        return np.column_stack(_verdicts(fit_to_classes(clone(model), A, names[known]), B, names)[:2])

    folds, method = _folds(X, seed)
    left_out = _left_out(refit, X, codes, folds, is_pairwise(model))
    return _calibrated(fit_to_classes(model, X, names[codes]), names, codes, left_out, method)


def fit_tuned_svm(kernel: Kernel, X: Matrix, codes: Indices, classes: Array, seed: int) -> Fitted:
    """Fit an SVM whose C, and any open bandwidth, are chosen by cross-validation."""
    require_fit_memory("An SVM", len(codes), 6 * 8 * len(codes) ** 2)
    (folds, method), trials = _folds(X, seed), []
    for candidate in track(_widths(kernel, X), "Tuning the SVM"):
        matrix = gram(candidate, X)
        means = matrix.mean(axis=0)
        # libsvm works in single precision, so it needs the rows centred, and of about unit length.
        matrix += means.mean() - means - means[:, None]
        spread = max(float(matrix.diagonal().mean()), 1e-12 * float(np.abs(means).max())) or 1.0
        matrix /= spread
        for cost in _SVM_COSTS:
            results = _left_out(partial(_quick_svm, cost), matrix, codes, folds, pairwise=True)
            trials.append((np.mean(results[:, 0] == codes), SVM(candidate, cost / spread), results))
    _, model, results = max(trials, key=lambda trial: trial[0])
    names = names_for_fitting(classes)
    return _calibrated(fit_to_classes(model, X, names[codes]), names, codes, results, method)


def _widths(kernel: Kernel, X: Matrix) -> list[Kernel]:
    def widened(factor: float, part: Kernel) -> Kernel:
        default: Any = resolve(part, X)
        return type(default)(factor * default.bandwidth) if is_open(part) else part

    factors = _SVM_WIDTHS if any(map(is_open, parts(kernel))) else [1]
    return [replace_parts(kernel, partial(widened, factor)) for factor in factors]


def _quick_svm(cost: float, A: Array, codes: Indices, B: Array) -> Array:
    """Solve the problem that `SVM` solves, for all pairs of classes in one call of libsvm."""
    model = SVC(kernel="precomputed", C=cost, decision_function_shape="ovo")
    values = fit_to_classes(model, A, codes).decision_function(B).reshape(len(B), -1)
    count = len(model.classes_)
    scores, leads = vote(values if count == 2 else -values, count)  # libsvm favours a pair's first.
    return np.column_stack([model.classes_[winners(scores)], leads])


def _calibrated(model: Any, names: Array, codes: Indices, left_out: Array, method: str) -> Fitted:
    """`left_out` holds a class and its lead for each label."""
    predicted, leads = left_out[:, 0].astype(np.intp), left_out[:, 1]
    calibration = Calibration.fit(leads, predicted == codes, len(names))
    chances = _shared_out(calibration(leads), predicted, 1 - np.eye(len(names))[predicted])
    return Fitted.of_chances(model, Classifying(model, names, calibration), chances, codes, method)


@dataclass(frozen=True, eq=False)
class Classifying:
    """A fitted classifier's answers."""

    model: Any
    names: Array  # The classes as the model knows them.
    calibration: Calibration

    def __call__(self, X: Matrix) -> Answers:
        codes, leads, scores = _verdicts(self.model, narrowed(X), self.names)
        confidence = self.calibration(leads)
        if scores is None:
            return Answers(codes, confidence)
        scores = scores - scores.min(axis=1, keepdims=True)
        others = np.exp(_OTHERS_SHARPNESS * scores / (scores.max(axis=1, keepdims=True) + 1e-300))
        others[np.arange(len(codes)), codes] = 0
        return Answers(codes, confidence, None, others.argmax(axis=1), _shared_out(confidence, codes, others))


def _shared_out(confidence: Array, codes: Indices, others: Array) -> Array:
    """Give each row's class its confidence, and share the rest by `others` without passing that class."""
    rest = others.shape[1] - 1
    top = np.maximum(confidence, (1 + 1e-6) / (rest + 1))[:, None]
    even = (1 - top) / rest
    uneven = (1 - top) * others / others.sum(axis=1, keepdims=True) - even
    room = 0.99 * (top - even)
    chances = even + uneven * room / np.maximum(uneven.max(axis=1, keepdims=True), room)
    chances[np.arange(len(codes)), codes] = top[:, 0]
    return np.asarray(chances)


def dealt(groups: Indices, folds: int, seed: int) -> Indices:
    """Return each row's fold. The rows of a group stay together."""
    return np.asarray(np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % folds)


def cross_fitted(answer: Callable[[Array], Array], folds: Indices) -> Array:
    """Gather answer(a mask of one fold) over the folds, in the order of the rows."""
    found = np.concatenate([answer(folds == fold) for fold in track(np.unique(folds), "Cross-validating")])
    return np.asarray(found[np.argsort(np.argsort(folds, kind="stable"))])


def _folds(X: Matrix, seed: int) -> tuple[Indices, str]:
    """Return each row's fold, the same for copies of a row, and the name of the method."""
    first, group = distinct_rows(X)
    if len(first) <= _MOST_REFITS:
        return group, "leave-one-out"
    return dealt(group, _FOLDS, seed), f"{_FOLDS}-fold cross-validation"


def _left_out(refit: Callable[..., Array], X: Matrix, y: Array, folds: Indices, pairwise: bool) -> Array:
    """Gather refit(training rows, their labels, the other rows) over the folds."""

    def answer(held: Array) -> Array:
        train, test = np.flatnonzero(~held), np.flatnonzero(held)
        if y.dtype.kind == "i" and not np.ptp(y[train]):  # The only class is answered, with no lead.
            return np.tile([y[train[0]], 0], (len(test), 1))
        features = X[:, train] if pairwise else X
        return refit(features[train], y[train], features[test])

    return cross_fitted(answer, folds)
