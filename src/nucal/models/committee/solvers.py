"""Solving for a covariance: by factors, or with many labels by conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from nucal.arrays import Array, Matrix, squared_norms
from nucal.kernels.base import Gaussian, Kernel, Matern, gram
from nucal.kernels.distances import squared_distances
from nucal.kernels.factors import pivoted_cholesky
from nucal.models.committee.survey import k_means
from nucal.models.sharing import shared, strips
from nucal.pools import sample_rows

Operator = Callable[[Array], Array]
_COARSE, _FINE = (384, 400), (512, 600)  # A guide's landmarks, and the rows in each of its cells.
_PROBES, _PROBE_SIZE = 2, 0.25
_WORST_ROWS, _WORST_STEPS = 64, 4
_TOLERANCE = 0.03  # What conjugate gradients may leave of the left-out errors.
_COARSE_NOISE = 0.003  # It drowns the rounding of single precision.


def similarities(kernel: Kernel, X: Matrix, Y: Matrix) -> Array:
    """Return the kernel's matrix. Kernels of the plain distance share the work of measuring it."""
    if isinstance(kernel, Gaussian | Matern):
        with np.errstate(over="ignore", invalid="ignore"):
            squared = shared(squared_distances)(X, Y)
        if np.isfinite(squared.max(initial=0)):
            return kernel._at(squared.copy())
    return gram(kernel, X, Y)


def solve_many(kernel: Kernel, X: Matrix, features: Array, noise: float, Y: Array) -> tuple[Array, Array]:
    """Return C⁻¹Y and about the diagonal of C⁻¹, for C = k(X) + features featuresᵀ + noise I, in O(n²) time.

    A simpler process guides conjugate gradients. Its diagonal is scaled to the mean that random probes find,
    and solved for at the rows with the largest left-out errors, which count most in any score.
    """
    guide, diagonal = _in_cells(kernel, X, features, noise)
    kind = np.float32 if noise >= _COARSE_NOISE else np.float64
    half = [(part, similarities(kernel, *pair).astype(kind, copy=False)) for part, *pair in strips(X)]

    def covariance(values: Array) -> Array:
        found, values = features @ (features.T @ values) + noise * values, values.astype(kind)
        for part, strip in half:
            found[part] += strip @ values[: part.stop]
            found[: part.start] += (values[part].T @ strip[:, : part.start]).T
        return np.asarray(found)

    def solved(sides: Array, tolerance: float, steps: int) -> Array:
        matrix, inverse = (_flattened(operator, sides.shape) for operator in (covariance, guide))
        found, _ = cg(matrix, sides.ravel(), rtol=1e-9, atol=tolerance, maxiter=steps, M=inverse)
        return np.asarray(found.reshape(sides.shape))

    # Each side is in units of its left-out errors. The probes need less precision, so they are smaller.
    unit = np.std(guide(Y) / diagonal[:, None]) or 1.0
    probes = np.random.default_rng(0).choice([-1, 1], (len(Y), _PROBES)) / np.sqrt(diagonal)[:, None]
    sides = np.hstack([Y / unit, probes := probes * _PROBE_SIZE / probes.std()])
    dual, probed = np.hsplit(solved(sides, _TOLERANCE * np.sqrt(sides.size), 200), [Y.shape[1]])
    scaled = diagonal * np.vdot(probes, probed) / np.vdot(probes, guide(probes))
    worst = np.argsort(-np.linalg.norm(dual, axis=1) / diagonal)[:_WORST_ROWS]
    columns = solved((np.arange(len(Y))[:, None] == worst) / np.sqrt(diagonal[worst]), 0, _WORST_STEPS)
    scaled[worst] = np.maximum(columns[worst].diagonal() * np.sqrt(diagonal[worst]), diagonal[worst])
    return unit * dual, scaled


def _flattened(operator: Operator, shape: tuple[int, ...]) -> LinearOperator:
    return LinearOperator((np.prod(shape),) * 2, lambda x: operator(x.reshape(shape)), dtype=float)


def _in_cells(kernel: Kernel, X: Matrix, features: Array, noise: float) -> tuple[Operator, Array]:
    """Return the precision of a simpler process, and its diagonal, in time linear in the labels.

    That has the true covariance within each cell of rows, and between cells only what some landmarks
    explain (Snelson and Ghahramani's PIC).
    """
    count, rng = len(features), np.random.default_rng(0)
    most, size = _COARSE if noise >= _COARSE_NOISE else _FINE  # Little noise needs a better guide.
    landmarks = X[sample_rows(count, most, rng)]
    factor, pivots = pivoted_cholesky(gram(kernel, landmarks), 1e-10)
    explained = solve_triangular(factor[pivots], gram(kernel, X, landmarks[pivots]).T, lower=True).T
    common = np.hstack([explained, features])
    cells, clusters = [], k_means(X, count // size, rng)[0]
    weighted, diagonal = np.empty_like(common), np.empty(count)
    for rows in (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)):
        for cell in np.array_split(rows, len(rows) // (2 * size) + 1):
            own = explained[cell]
            whitening = inverse_factor(gram(kernel, X[cell]) - own @ own.T + noise * np.eye(len(cell)))
            cells.append((cell, inverse := whitening.T @ whitening))
            weighted[cell], diagonal[cell] = inverse @ common[cell], inverse.diagonal()
    shed = woodbury(weighted, common.T @ weighted)

    def precision(values: Array) -> Array:
        found = shed @ -(shed.T @ values)
        for cell, inverse in cells:
            found[cell] += inverse @ values[cell]
        return np.asarray(found)

    return precision, diagonal - squared_norms(shed)


def woodbury(weighted: Array, inner: Array) -> Array:
    """For Woodbury's identity, return S in (A + UUᵀ)⁻¹ = A⁻¹ - SSᵀ, from A⁻¹U and UᵀA⁻¹U."""
    return np.asarray(weighted @ inverse_factor(inner + np.eye(len(inner))).T)


def inverse_factor(matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor. By halves, it is mostly fast matrix products."""
    if (half := len(matrix) // 2) < 64:
        return np.asarray(lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0])
    inverse = np.zeros_like(matrix)
    inverse[:half, :half] = first = inverse_factor(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    inverse[half:, half:] = second = inverse_factor(matrix[half:, half:] - below @ below.T)
    inverse[half:, :half] = -second @ (below @ first)
    return inverse
