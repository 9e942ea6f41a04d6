"""What any classifier says of a row: its class, and that class's lead over the runner-up."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from nucal.arrays import Array, Indices, Matrix
from nucal.errors import InputError
from nucal.models.svm import SVM, winners


def fresh_copy(model: Any, seed: int) -> Any:
    """Return an unfitted copy of a user's estimator, with any chance in it driven by `seed`."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Call it: {model.__name__}().")
    if not all(hasattr(model, method) for method in ("fit", "predict", "get_params", "__sklearn_tags__")):
        raise InputError(f"The model is {model!r}, not a scikit-learn estimator. Pass one, or leave it out.")
    copy = clone(model)
    unseeded = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def narrow_indices(X: Matrix) -> Matrix:
    """Return sparse rows with 32-bit indices if those will do, as most of scikit-learn takes no others."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape) if sparse.issparse(X) else X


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


def leads(model: Any, X: Matrix) -> Array:
    """Return how far each row's best class is ahead: by margin, probability or score. Zero if it has none."""
    if isinstance(model, SVM):
        return model.boundary_gap(X)
    if hasattr(model, "predict_proba"):
        return from_scores(np.asarray(model.predict_proba(X)))[1]
    if hasattr(model, "decision_function"):
        return from_scores(np.asarray(model.decision_function(X)))[1]
    return np.zeros(X.shape[0])


def verdicts(model: Any, X: Matrix, names: Array) -> tuple[Indices, Array]:
    """Return the place in `names`, which are sorted, of each row's predicted class, and its lead."""
    if hasattr(model, "leave_one_out_"):  # Our ridge predicts its best score, so one pass gives both.
        best, ahead = from_scores(model.decision_function(X))
        return np.searchsorted(names, model.classes_)[best], ahead
    return np.searchsorted(names, np.ravel(model.predict(X))), leads(model, X)
