"""The spectrum of M, the MMD under any kernel, and the kernel that makes the two agree."""

import math
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial
from nucal.kernels.base import gram
from nucal.kernels.binding import Bound, as_kernel
from nucal.pools import BLOCK_VALUES
from nucal.theory.arguments import read_pool, read_rows, read_shares, require_exact_size
from nucal.theory.covariance import embed
from nucal.validation import check_positive


def spectrum(X: Any, rows: Any, *, kernel: Any = None, weights: Any = None) -> Array:
    """Return the eigenvalues of M = mean of φφᵀ over X - mean over `rows`, largest in size first.

    This is Equation 5 for any kernel. There are as many as the Gram matrix has rank; all others are zero.
    `weights`, one for each of `rows`, make the second mean a weighted one. Takes O(n³) time.
    """
    bound = read_pool(X, kernel)
    rows = read_rows(rows, len(bound.pool))
    shares = read_shares(weights, len(rows))
    require_exact_size(len(bound.pool))
    values = embed(bound.pool, bound.kernel, rows, solver="exact").eigenvalues(np.arange(len(rows)), shares)
    return values[largest_first(values)]


def largest_first(eigenvalues: Array) -> Indices:
    return np.argsort(-np.abs(eigenvalues), kind="stable")


def mmd(X: Any, rows: Any, *, kernel: Any, weights: Any = None) -> float:
    """Return ‖mean of φ over X - mean over `rows`‖: Equation 17, without the factor Λ′.

    `kernel` is the MMD's own, K′, and is not squared. With `matched_kernel(k)` the result is
    `nucal.divergence(..., criterion="mmd", kernel=k)` (Theorem 4). Takes O(n²) time, a block at a time.
    """
    bound = read_pool(X, kernel)
    rows = read_rows(rows, len(bound.pool))
    return mean_distance(bound, rows, read_shares(weights, len(rows)))


def mean_distance(bound: Bound, rows: Indices, shares: Array) -> float:
    count = len(bound.pool)
    X = bound.pool.take(np.arange(count))
    signed = 1 / count - np.bincount(rows, shares, count)
    return math.sqrt(max(quadratic_form(bound.kernel, X, signed[:, None]).item(), 0))


def quadratic_form(kernel: Kernel, X: Matrix, weights: Array) -> Array:
    """Return Wᵀ K W for (rows, columns) `weights`, from blocks of the lower half of K."""
    half = np.zeros((weights.shape[1],) * 2)
    for part in slices(len(weights), min(BLOCK_VALUES // len(weights), 512)):
        block = gram(kernel, X[part], X[: part.stop])
        block[:, part] /= 2
        half += weights[part].T @ block @ weights[: part.stop]
    return half + half.T


def matched_kernel(kernel: Any = None) -> Kernel:
    """Return K², under which the MMD accounts for every squared loss of a model with kernel K (Theorem 2).

    A Gaussian of bandwidth σ gives one of σ/√2 (Corollary 1). If σ is still open, the result is the product
    of the kernel with itself, which comes to the same once it meets data.
    """
    given = as_kernel(kernel)
    if isinstance(given, Gaussian) and given.bandwidth:
        return Gaussian(given.bandwidth / math.sqrt(2))
    if isinstance(given, Laplacian) and given.bandwidth:
        return Laplacian(given.bandwidth / 2)
    if isinstance(given, Polynomial):
        return Polynomial(2 * given.degree, given.offset)
    return Polynomial(2, 0) if isinstance(given, Linear) else given * given


def matched_radius(radius: float) -> float:
    """Return Λ′ = 4Λ², the constant of Theorem 2 and the factor on all three divergences."""
    radius = check_positive("radius", radius, or_zero=True)
    return 4 * radius * radius  # A power would raise on overflow, where this gives infinity.
