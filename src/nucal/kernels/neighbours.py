"""The nearest-neighbour graph of some rows, and features that vary slowly along it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, slices

NEIGHBOURS = 10


def nearest(distances: Callable[[slice], Array], size: int) -> Indices:
    """Return each row's ten nearest, itself among them, given rows of the distance matrix on demand."""
    count = min(NEIGHBOURS, size)
    tilt = 1 + 1e-7 * np.arange(size) / size  # Far above rounding, so that BLAS cannot decide a tie.
    blocks = (distances(rows) * tilt for rows in slices(size, 2**17 // size))
    return np.concatenate([_smallest(block, count) for block in blocks])


def _smallest(block: Array, count: int) -> Indices:
    """Return the columns of each row's smallest values. It is twice as fast as argpartition."""
    found = np.flatnonzero(block <= np.partition(block, count - 1, axis=1)[:, count - 1 : count])
    if len(found) > count * len(block):
        return np.argsort(block, axis=1, kind="stable")[:, :count]
    return np.asarray(found.reshape(-1, count) % block.shape[1])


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


def orthonormal(columns: Array) -> Array:
    """Return an orthonormal basis for the span of `columns`, less directions that are lost in rounding."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-12 * values.max(initial=0)
    return np.asarray(columns @ (vectors[:, kept] / np.sqrt(values[kept])))
