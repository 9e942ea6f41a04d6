"""Handling any model, and reading what a classifier says of a row: its class, and that class's lead."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from nucal.arrays import Array, Indices, Matrix, for_sklearn
from nucal.errors import InputError
from nucal.kernels import Precomputed
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import as_kernel
from nucal.models.svm import SVM, winners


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
    """Return X, or some of its columns, in a form that a user's model takes."""
    return for_sklearn(X if columns is None else X[:, columns])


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


def from_scores(scores: Array) -> tuple[Indices, Array]:
    """Return the best column and its lead, for scores shaped like those of `decision_function`."""
    scores = scores.reshape(len(scores), -1)
    if scores.shape[1] == 1:
        return winners(scores), np.abs(scores[:, 0])
    best_two = np.partition(scores, -2, axis=1)[:, -2:]
    return winners(scores), best_two[:, 1] - best_two[:, 0]


def class_scores(model: Any, X: Matrix) -> Array | None:
    """Return (rows, classes) probabilities or scores, if the model gives any."""
    method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    return None if method is None else np.asarray(method(X)).reshape(X.shape[0], -1)


def leads(model: Any, X: Matrix, scores: Array | None = None) -> Array:
    """Return how far each row's best class is ahead: by margin, probability or score. Zero if it has none."""
    if isinstance(model, SVM):
        return model.boundary_gap(X)
    scores = class_scores(model, X) if scores is None else scores
    return np.zeros(X.shape[0]) if scores is None else from_scores(scores)[1]


def verdicts(model: Any, X: Matrix, names: Array) -> tuple[Indices, Array, Array | None]:
    """Return each row's predicted place in the sorted `names`, its lead, and any scores for all of them."""
    scores = class_scores(model, X)
    if scores is not None and hasattr(model, "leave_one_out_"):  # Our ridge predicts its best score.
        predicted = model.classes_[winners(scores)]
    else:
        predicted = np.ravel(model.predict(X))
    ahead = leads(model, X, scores)
    if scores is not None and scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    is_whole = scores is not None and scores.shape[1] == len(names)
    return np.searchsorted(names, predicted), ahead, scores if is_whole else None
