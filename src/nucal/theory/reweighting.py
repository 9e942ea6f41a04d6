"""The weights on some rows that bring them closest to a pool, with a proof of how close to best they are."""

import numpy as np

from nucal.arrays import Array
from nucal.models.hull import nearest_mixture, points_of
from nucal.theory.barriers import NORMS
from nucal.theory.central_path import minimise
from nucal.theory.covariance import Embedding

_LEADING = 100  # Directions of most variance, which a smaller basis always keeps.
_SHIFTS = (1.0, 0.05)  # Typical sizes of M's negative eigenvalues, in units of the trace over the rows.
_SMALL_RANK = 250


def best_weights(embedding: Embedding, criterion: str) -> tuple[Array, float]:
    """Return weights for the embedded rows, and a value that no weights can bring the divergence below."""
    features, variances = embedding.features, embedding.variances
    count = len(features)
    size = max(float(variances.sum()), float((features**2).sum()) / count)
    if size == 0:
        return np.full(count, 1 / count), embedding.remainder * (criterion == "nuclear")
    features, variances = features / np.sqrt(size), variances / size
    if criterion == "mmd":
        weights, lower = _least_mmd(features, variances)
        return weights, float(np.hypot(lower * size, embedding.remainder_norm))

    norm = NORMS[criterion]
    fewer, their_variances = _in_smaller_basis(features, variances)
    start = Embedding(fewer, their_variances).divergence(criterion, np.arange(count))
    tolerance = max(start * (1e-7 if len(their_variances) <= _SMALL_RANK else 1e-4), 1e-12)
    weights, lower = minimise(norm, fewer, their_variances, tolerance)
    if criterion == "nuclear":  # Outside the basis, M is the pool's covariance, whatever the weights.
        lower += variances.sum() - their_variances.sum() + embedding.remainder / size
    return weights, lower * size


def _least_mmd(features: Array, variances: Array) -> tuple[Array, float]:
    """The MMD is the length of a mixture of the matrices fⱼfⱼᵀ - D, so the nearest mixture is best."""
    overlaps = features**2 @ variances
    products = (features @ features.T) ** 2 - overlaps - overlaps[:, None] + variances @ variances
    weights = nearest_mixture(points_of(products / (products.diagonal().max() or 1)))
    matrix = np.diag(variances) - (features.T * weights) @ features
    reach = matrix.diagonal() @ variances - np.einsum("ij,ij->i", features @ matrix, features).max()
    return weights, max(float(reach / max(np.linalg.norm(matrix), 1e-300)), 0.0)


def _in_smaller_basis(features: Array, variances: Array) -> tuple[Array, Array]:
    """Project on a few directions for each row. That can only lower a norm, so lower bounds stay true.

    An eigenvector of M with eigenvalue -s lies in the span of the columns (D + s)⁻¹fⱼ, and a few values
    of s serve for all.
    """
    count, rank = features.shape
    if rank <= max(_SMALL_RANK, _LEADING + (1 + len(_SHIFTS)) * count):
        return features, variances
    rest, shifts = variances[_LEADING:], np.array(_SHIFTS) / count
    columns = [
        features[:, _LEADING:].T * scale[:, None] for scale in (rest**0, *(1 / (rest + s) for s in shifts))
    ]
    basis = np.linalg.qr(np.hstack(columns))[0]
    values, vectors = np.linalg.eigh((basis.T * rest) @ basis)
    projected = features[:, _LEADING:] @ basis @ vectors[:, ::-1]
    return np.hstack([features[:, :_LEADING], projected]), np.append(variances[:_LEADING], values[::-1])
