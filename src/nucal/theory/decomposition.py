"""Which eigenvalues of M a model's error comes from: Theorem 5 and Section 9.9."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.theory.arguments import read_pool, read_rows, read_values, require_exact_size
from nucal.theory.covariance import embed
from nucal.theory.measures import largest_first


@dataclass(frozen=True, eq=False)
class Decomposition:
    """L_P - L_Q = Σ ūᵢ² λᵢ, term by term."""

    eigenvalues: Array  # λᵢ of M, largest in size first.
    contributions: Array  # ūᵢ² λᵢ, where ūᵢ is the part of u = h - f along the eigenvector.
    pool_loss: float  # L_P
    training_loss: float  # L_Q


def decompose(X: Any, rows: Any, predictions: Any, labels: Any, *, kernel: Any = None) -> Decomposition:
    """Split the gap between the squared loss on X and that on `rows` over the eigenvalues of M.

    `predictions` and `labels` are h and f at every row of X. Both must be functions of the kernel, such as
    `KernelRidge(kernel, fit_intercept=False)` gives. Their values suffice, since M sees only the part of
    h - f that lies in the span of X. Takes O(n³) time.
    """
    bound = read_pool(X, kernel)
    count = len(bound.pool)
    rows, labels = read_rows(rows, count), read_values("labels", labels, count)
    errors = read_values("predictions", predictions, count) - labels
    require_exact_size(count)
    embedding = embed(bound.pool, bound.kernel, np.arange(count), solver="exact")
    features, variances = embedding.features, embedding.variances
    direction = coordinates(features, variances, errors)
    values, terms = contributions(variances, features[rows], direction)
    pool_loss, training_loss = float(np.mean(errors**2)), float(np.mean(errors[rows] ** 2))
    missed = np.mean((features @ direction - errors) ** 2) + abs(terms.sum() - pool_loss + training_loss)
    if missed > 1e-6 * (pool_loss + training_loss) + 1e-12 * np.mean(labels**2):
        raise InputError(
            f"Predictions less labels are no function of {bound.reported!r}: {missed:.3g} of a loss of "
            f"{pool_loss:.3g} is unaccounted for. Theorem 5 needs realizable labels: use the predictions of "
            "a model with this kernel and no intercept."
        )
    return Decomposition(values, terms, pool_loss, training_loss)


def coordinates(features: Array, variances: Array, values: Array) -> Array:
    """Return the shortest u with features @ u = values, where the features' covariance is diag(variances)."""
    moments = values @ features / len(features)
    return np.asarray(np.divide(moments, variances, out=np.zeros_like(moments), where=variances > 0))


def contributions(variances: Array, labelled: Array, direction: Array) -> tuple[Array, Array]:
    """Return λᵢ and ūᵢ² λᵢ, from the labelled rows' features and u, in the eigenbasis of the covariance."""
    values, vectors = np.linalg.eigh(np.diag(variances) - labelled.T @ labelled / len(labelled))
    order = largest_first(values)
    return values[order], ((direction @ vectors) ** 2 * values)[order]
