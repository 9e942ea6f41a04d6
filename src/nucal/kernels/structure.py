"""A private kernel that is made from the pool itself, for telling classes apart with few labels.

It has two parts. One is a Gaussian on the rows' main components, centred and scaled to a unit diagonal:
a bland row near the pool's middle is then no longer like every other. The other follows the neighbour graph.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices, squared_norms, used_columns
from nucal.kernels.base import Kernel, Lookup, decay
from nucal.kernels.distances import squared_distances
from nucal.kernels.factors import leading_axes, orthonormal
from nucal.pools import Pool, sample_rows

_ANCHORS = 3000
_COMPONENTS = 128
_STRONG_COMPONENTS = 32
_MOSTLY_ZERO = 0.05
_WHITENING = 0.4
_GRAPH_SHARE = 0.25
NEIGHBOURS = 10


@dataclass(frozen=True)
class Structure(Kernel):
    """Until it meets a pool, this kernel is open, as a Gaussian without a bandwidth is."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        raise AssertionError("An open kernel is resolved before it is used.")

    def _fitted(self, pool: Pool) -> Kernel:
        X = pool.take(sample_rows(len(pool), _ANCHORS, np.random.default_rng(0)))
        first, group = distinct_rows(X)
        return Lookup(structure_matrix(X[first], np.bincount(group) / len(group)), X[first])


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
        X = used_columns(X)
        X = X @ leading_axes(X, np.random.default_rng(0).normal(size=(len(weights), _COMPONENTS)), 2, weights)
    X -= weights @ X
    variances, vectors = np.linalg.eigh((X.T * weights) @ X)
    variances = np.maximum(variances, 0)
    noise = 0.01 * total + (variances[-_STRONG_COMPONENTS - 1] if len(variances) > _STRONG_COMPONENTS else 0)
    if not noise > 0:
        return np.asarray(X)
    return np.asarray(X @ (vectors * np.sqrt(variances / (variances + noise) ** (1 + _WHITENING))))


def nearest(distances: Callable[[slice], Array], size: int) -> Indices:
    """Return each row's ten nearest, itself among them, given rows of the distance matrix on demand."""
    count = min(NEIGHBOURS, size)
    tilt = 1 + 1e-7 * np.arange(size) / size  # Far above rounding, so that BLAS cannot decide a tie.
    blocks = (distances(rows) * tilt + 1e-290 * tilt for rows in slices(size, 2**17 // size))  # Zeros too.
    return np.sort(np.concatenate([block.argpartition(count - 1)[:, :count].copy() for block in blocks]))


def links(neighbours: Indices) -> sparse.csr_array:
    """Return the directed graph from each row to its neighbours."""
    size, count = neighbours.shape
    starts = np.arange(size + 1) * count
    return sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), starts), shape=(size, size))


def graph_features(neighbours: Indices, rank: int = 128) -> Array:
    """Return unit rows whose inner products approximate (1.1 I - W)⁻², scaled to a unit diagonal.

    W is the graph's normalised adjacency matrix. Its slowest `rank` modes come from subspace iteration.
    """
    graph = links(neighbours)
    graph = graph + graph.T
    scale = 1 / np.sqrt(graph.sum(axis=1))
    walk = sparse.csr_array(graph * scale * scale[:, None])
    size = len(neighbours)
    basis = np.random.default_rng(0).normal(size=(size, rank)) if rank < size else np.eye(size)
    for _ in range(3 if rank < size else 0):
        for _ in range(5):
            basis = walk @ basis + 0.3 * basis  # The shift keeps modes that alternate in sign from growing.
        basis = orthonormal(basis)
    values, vectors = np.linalg.eigh(basis.T @ (walk @ basis))
    features = basis @ (vectors / (1.1 - values))
    return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12))
