"""Features whose inner products give a Gram matrix, in full or to a low rank."""

import numpy as np
from scipy.linalg import lapack

from nucal.arrays import Array, Indices

_ROUNDING = 4 * np.finfo(np.float64).eps


def pivoted_cholesky(gram: Array, tolerance: float = 8 * _ROUNDING) -> tuple[Array, Indices]:
    """Return (F, pivots) with F Fᵀ = gram to `tolerance` of its largest entry, and F[pivots] lower triangular."""
    factor, order, rank, _ = lapack.dpstrf(gram, tol=tolerance * max(gram.diagonal().max(), 0), lower=True)
    features = np.zeros((len(gram), max(rank, 1)))
    features[order - 1, :rank] = np.tril(factor[:, :rank])
    return features, np.asarray(order[: max(rank, 1)] - 1, np.intp)


def rotate(features: Array, weights: Array) -> tuple[Array, Array]:
    """Turn features so that Σ w ffᵀ is diagonal, and return them with that diagonal, falling."""
    scaled = features * np.sqrt(weights)[:, None]
    variances, vectors = np.linalg.eigh(scaled.T @ scaled)
    return features @ np.ascontiguousarray(vectors[:, ::-1]), np.maximum(variances[::-1], 0)


def diagonalise(gram: Array, weights: Array) -> tuple[Array, Array]:
    """Return (F, μ) with F Fᵀ = gram and Fᵀ diag(weights) F = diag(μ), μ falling. O(n³)."""
    if weights.min() < 1e-3 * weights.max():  # Dividing by √weights, as below, would lose digits.
        return rotate(pivoted_cholesky(gram)[0], weights)
    roots = np.sqrt(weights)
    variances, vectors = np.linalg.eigh(gram * roots * roots[:, None])
    rank = max(1, int(np.count_nonzero(variances > np.sqrt(len(gram)) * _ROUNDING * variances[-1])))
    variances = np.maximum(variances[::-1][:rank], 0)
    features = vectors[:, ::-1][:, :rank] * np.sqrt(variances)
    features /= roots[:, None]
    return features, variances
