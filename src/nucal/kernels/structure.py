"""A private kernel that is made from the pool itself, for telling classes apart with few labels.

It has two parts. One is a Gaussian on the rows' main components, centred and scaled to a unit diagonal:
a bland row near the pool's middle is then no longer like every other. The other follows the neighbour graph.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix, distinct_rows, slices, squared_norms
from nucal.kernels.base import Kernel
from nucal.kernels.distances import nearest_rows, squared_distances
from nucal.kernels.neighbours import graph_features, nearest, orthonormal
from nucal.kernels.standard import decay
from nucal.pools import Pool, sample_rows

_ANCHORS = 3000
_COMPONENTS = 128
_STRONG_COMPONENTS = 32
_MOSTLY_ZERO = 0.05
_WHITENING = 0.4
_GRAPH_SHARE = 0.25


@dataclass(frozen=True)
class Structure(Kernel):
    """Until it meets a pool, this kernel is open, as a Gaussian without a bandwidth is."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        raise AssertionError("An open kernel is resolved before it is used.")

    def _fitted(self, pool: Pool) -> Kernel:
        X = pool.take(sample_rows(len(pool), _ANCHORS, np.random.default_rng(0)))
        first, group = distinct_rows(X)
        return _Anchored(X[first], structure_matrix(X[first], np.bincount(group) / len(group)))


@dataclass(frozen=True, eq=False)
class _Anchored(Kernel):
    """A matrix on some rows, extended to any other row through the nearest of them."""

    anchors: Matrix = field(repr=False)
    matrix: Array = field(repr=False)

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return self.matrix[np.ix_(nearest_rows(X, self.anchors), nearest_rows(Y, self.anchors))]

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])


def structure_matrix(X: Matrix, weights: Array) -> Array:
    """Return the kernel's matrix on distinct rows, whose `weights` sum to one. O(n²) for any width."""
    matrix = _distances(X, weights)
    slow = graph_features(nearest(matrix.__getitem__, len(matrix))) * np.sqrt(_GRAPH_SHARE)
    spaced = matrix[:: len(matrix) // 200 + 1]
    decay(matrix, 2 * float(np.median(spaced[spaced > 0])) if spaced.any() else 1.0)
    means = matrix @ weights
    means -= weights @ means / 2
    scale = np.sqrt((1 - _GRAPH_SHARE) / np.maximum(1 - 2 * means, 1e-9))
    for rows in slices(len(matrix), 256):
        block = matrix[rows]
        block -= means
        block -= means[rows, None]
        block *= scale
        block *= scale[rows, None]
        block += slow[rows] @ slow.T
    np.fill_diagonal(matrix, 1)
    return matrix


def _distances(X: Matrix, weights: Array) -> Array:
    """Return squared distances along the main components, and for rows such as word counts, beyond them."""
    Z = main_components(X, weights)
    matrix = squared_distances(Z, Z)
    filled = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    if X.shape[1] > _COMPONENTS and filled < _MOSTLY_ZERO * X.shape[0] * X.shape[1] and matrix.any():
        plain = squared_distances(X, X)  # A rare word is in no main component, yet it is no noise.
        plain *= 2 * matrix.mean() / plain.mean()
        matrix += plain
    return matrix


def main_components(X: Matrix, weights: Array) -> Array:
    """Return principal components, with the strong ones made more equal and the weak ones damped as noise."""
    X = X.astype(np.float64)
    if not sparse.issparse(X):
        X -= X[0].copy()  # Centring a sparse matrix would fill it, so the mean is taken off the products.
    mean = weights @ X
    total = float(weights @ squared_norms(X) - mean @ mean)
    if X.shape[1] > _COMPONENTS or sparse.issparse(X):
        X = _leading_span(X, weights, mean)
    X -= weights @ X
    variances, vectors = np.linalg.eigh((X.T * weights) @ X)
    variances = np.maximum(variances, 0)
    noise = 0.01 * total + (variances[-_STRONG_COMPONENTS - 1] if len(variances) > _STRONG_COMPONENTS else 0)
    if not noise > 0:
        return np.asarray(X)
    return np.asarray(X @ (vectors * np.sqrt(variances / (variances + noise) ** (1 + _WHITENING))))


def _leading_span(X: Matrix, weights: Array, mean: Array) -> Array:
    """Project the rows on about their leading components, by two steps of subspace iteration."""
    if sparse.issparse(X):
        used = np.union1d(X.indices, [0])
        X, mean = X[:, used], mean[used]
    scores = np.random.default_rng(0).normal(size=(X.shape[0], _COMPONENTS))
    for _ in range(2):
        scores *= weights[:, None]
        scores = X @ orthonormal(X.T @ scores - np.outer(mean, scores.sum(axis=0)))
    return scores if scores.size else np.zeros((X.shape[0], 1))
