"""Distances between rows, and the bandwidth that they suggest."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nucal.arrays import (
    Array,
    Matrix,
    distinct_rows,
    for_sklearn,
    inner_products,
    slices,
    squared_norms,
    stack,
)
from nucal.messages import InputError
from nucal.pools import Pool, sample_rows

BANDWIDTH_ROWS = 2000
# Below this share of ‖x‖², the expansion ‖x‖² - 2x·y + ‖y‖² has lost five digits or more.
_CANCELLED = 1e-5


def squared_distances(X: Matrix, Y: Matrix) -> Array:
    """Return ‖x - y‖² in float64, by one matrix product. Equal rows get exactly zero."""
    same = Y is X
    X = X.astype(np.float64, copy=False)
    Y = X if same else Y.astype(np.float64, copy=False)
    left, right = X, Y
    if sparse.issparse(X) or sparse.issparse(Y):
        left, right = X, Y = sparse.csr_array(X), sparse.csr_array(Y)
    elif len(Y):
        centre = np.median(Y[:: len(Y) // 16 + 1], axis=0)  # Unlike the mean, it ignores an outlier.
        left = X - centre
        right = left if same else Y - centre
    left_norms, right_norms = squared_norms(left), squared_norms(right)
    distances = inner_products(left, right)
    for rows in slices(X.shape[0], 2**16 // max(Y.shape[0], 1)):  # Blocks that stay in cache.
        block = distances[rows]
        block *= -2
        block += left_norms[rows, None] + right_norms
        i, j = np.divmod(np.flatnonzero(block < _CANCELLED * left_norms[rows, None]), block.shape[1])
        if same:
            np.fill_diagonal(block[:, rows], 0)
            i, j = i[i + rows.start != j], j[i + rows.start != j]
        for part in slices(len(i), 2**22 // X.shape[1]):
            block[i[part], j[part]] = squared_norms(X[i[part] + rows.start] - Y[j[part]])
    return distances


def over_distances(reduce: Callable[..., Array], X: Matrix, Y: Matrix) -> Array:
    """Apply a reduction, such as `numpy.argmin`, to each row of X's squared distances, in bounded memory."""
    blocks = slices(X.shape[0], max(2**23 // Y.shape[0], 512))
    return np.concatenate([reduce(squared_distances(X[rows], Y), axis=1) for rows in blocks])


def manhattan_distances(X: Matrix, Y: Matrix) -> Array:
    """Return Σ|xᵢ - yᵢ| in float64."""
    from sklearn.metrics import pairwise

    left, right = (for_sklearn(rows.astype(np.float64, copy=False)) for rows in (X, Y))
    return np.asarray(pairwise.manhattan_distances(left, right))


def median_distance(pool: Pool, *, manhattan: bool = False, most: int = BANDWIDTH_ROWS) -> float:
    """Return the median non-zero distance between rows, or 1 if all rows are equal.

    A large pool is judged by a sample that depends on its size alone, so that every call agrees.
    """
    X = pool.take(sample_rows(len(pool), most, np.random.default_rng(0)))
    first, group = distinct_rows(X)
    if len(first) == 1 and len(pool) > most:
        row = X[:1]
        unlike = pool.map(lambda rows, _: rows[np.flatnonzero(squared_distances(rows, row))[:BANDWIDTH_ROWS]])
        X = stack([X, stack(list(unlike))[:BANDWIDTH_ROWS]])
        first, group = distinct_rows(X)
    if len(first) == 1:
        return 1.0
    points = X[first]
    with np.errstate(over="ignore", invalid="ignore"):
        distances = (manhattan_distances if manhattan else squared_distances)(points, points)
    if len(first) < len(group):
        distances = distances[np.ix_(group, group)]
    return median_of_pairs(distances, squared=not manhattan)


def median_of_pairs(distances: Array, *, squared: bool = True) -> float:
    """Return the median non-zero distance, from a symmetric matrix of distances or their squares."""
    pairs = np.concatenate([row[:i] for i, row in enumerate(distances)])
    pairs = pairs[pairs != 0]
    middle = np.zeros(1)
    if pairs.size:
        pairs.partition(half := pairs.size // 2)
        middle = np.array([pairs[half], pairs[half] if pairs.size % 2 else pairs[:half].max()])
    median = float((np.sqrt(middle) if squared else middle).mean())
    if not 1e-150 < median < 1e150:
        raise InputError(
            f"The distances between rows are too {'small' if median < 1 else 'large'} to compute with. "
            "Scale the features to lie between 1e-100 and 1e100."
        )
    return median
