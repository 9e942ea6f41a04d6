"""Gaussian processes on the labels: the fit for a given kernel, and metrics learned for one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from nucal.arrays import Array, Indices, Matrix, slices, squared_norms
from nucal.kernels.base import Gaussian, Kernel, Matern, gram
from nucal.kernels.distances import squared_distances
from nucal.kernels.factors import pivoted_cholesky
from nucal.models.committee.survey import k_means
from nucal.models.ridge import RidgePath
from nucal.models.sharing import shared
from nucal.pools import sample_rows

Operator = Callable[[Array], Array]
_NOISES = np.array([0.003, 0.03, 0.1, 0.3, 1, 3])
_MOST_TUNED = 400  # With more labels, settings are chosen on a sample of them.
MOST_FACTORED = 2000  # With more labels, the covariance is not factored.
_LANDMARKS, _CELL_ROWS, _PROBES = 384, 400, 2
_TOLERANCE = 0.03  # What conjugate gradients may leave of the left-out errors.
_MOST_TURNED = 40  # With more columns, a metric only stretches them.
_TURN_PRIOR = 0.7
# The prior's mean and deviation for the logs of the amplitude, the noise and a common scale.
_CENTRE = (1.5, -2.0, -1.3)
_PRIOR = (1.2, 2.0, 0.8)
# The same for the logs of the noise and of each part's weight.
_NOISE, _WEIGHT = (-1.5, 1.0), (-0.3, 1.5)
_MOST_OUTPUTS = 5  # The classes' errors are far from independent, so more count as no more evidence.


def tuning_rows(count: int) -> Indices:
    """Return the labelled rows that settings are chosen on."""
    return sample_rows(count, _MOST_TUNED, np.random.default_rng(0))


def similarities(kernel: Kernel, X: Matrix, Y: Matrix) -> Array:
    """Return the kernel's matrix. Kernels of the plain distance share the work of measuring it."""
    if isinstance(kernel, Gaussian | Matern):
        with np.errstate(over="ignore", invalid="ignore"):
            squared = shared(squared_distances)(X, Y)
        if np.isfinite(squared.max(initial=0)):
            return kernel._at(squared.copy())
    return gram(kernel, X, Y)


@dataclass(frozen=True, eq=False)
class Process:
    """A prior on the labelled rows, whose covariance is features featuresᵀ, plus k(points) given a kernel."""

    features: Array  # (labels, any number) the last of which is one, for the intercept.
    kernel: Kernel | None
    points: Matrix

    @classmethod
    @shared
    def of(cls, kernel: Kernel | None, points: Matrix, *features: Array) -> "Process":
        return cls(np.column_stack([*features, np.ones(points.shape[0])]), kernel, points)

    def fit(self, targets: Array, noise: float | None = None) -> tuple[Array, Array, Array]:
        """Return the dual coefficients, the intercept, and each label's answer when it is left out."""
        mean = targets.mean(axis=0)
        centred, count, some = targets - mean, len(targets), tuning_rows(len(targets))
        if noise is None:  # Judged as by kernel ridge, whose weights sum to one.
            noise = _NOISES[self._path().to(centred[some]).losses(_NOISES / len(some), _NOISES).argmin()]
        if self.kernel is None and count > _MOST_TUNED:
            shed = _shed(self.features, self.features.T @ self.features / noise) / noise
            dual, precisions = centred / noise - shed @ (shed.T @ centred), 1 / noise - squared_norms(shed)
        elif self.kernel is None or count <= MOST_FACTORED:
            whitening = self._whitening(noise)
            dual, precisions = whitening.T @ (whitening @ centred), squared_norms(whitening.T)
        else:
            dual, precisions = solve_many(self.kernel, self.points, self.features, max(noise, 1e-8), centred)
        return dual, mean + dual.sum(axis=0), targets - dual / precisions[:, None]

    def _covariance(self, rows: Indices) -> Array:
        features, points = self.features[rows], self.points[rows]
        return np.asarray(features @ features.T + (0 if self.kernel is None else gram(self.kernel, points)))

    @shared
    def _path(self) -> RidgePath:
        some = tuning_rows(len(self.features))
        return RidgePath(self._covariance(some), np.ones(len(some)), fit_intercept=False)

    @shared
    def _whitening(self, noise: float) -> Array:
        count = len(self.features)
        return _inverse_factor(self._covariance(np.arange(count)) + noise * np.eye(count))


def solve_many(kernel: Kernel, X: Matrix, features: Array, noise: float, Y: Array) -> tuple[Array, Array]:
    """Return C⁻¹Y and about the diagonal of C⁻¹, for C = k(X) + features featuresᵀ + noise I, in O(n²) time.

    A simpler process guides conjugate gradients. Its diagonal is scaled to the mean that random probes find.
    """
    guide, diagonal = _in_cells(kernel, X, features, noise)
    kind = np.float32 if noise >= _NOISES[0] else np.float64  # Such noise drowns the rounding.
    strips = [(part, similarities(kernel, *pair).astype(kind, copy=False)) for part, *pair in _strips(X)]

    def covariance(values: Array) -> Array:
        found, values = features @ (features.T @ values) + noise * values, values.astype(kind)
        for part, strip in strips:
            found[part] += strip @ values[: part.stop]
            found[: part.start] += (values[part].T @ strip[:, : part.start]).T
        return np.asarray(found)

    def flat(operator: Operator) -> LinearOperator:
        return LinearOperator((sides.size,) * 2, lambda x: operator(x.reshape(sides.shape)), dtype=float)

    # Each side is in units of its left-out errors.
    unit = np.abs(guide(Y) / diagonal[:, None]).mean() or 1.0
    probes = np.random.default_rng(0).choice([-1, 1], (len(Y), _PROBES)) / np.sqrt(diagonal)[:, None]
    sides = np.hstack([Y / unit, probes := probes / np.abs(probes).mean()])
    tolerance = _TOLERANCE * np.sqrt(sides.size)
    found, _ = cg(flat(covariance), sides.ravel(), rtol=1e-9, atol=tolerance, maxiter=200, M=flat(guide))
    dual, probed = np.hsplit(found.reshape(sides.shape), [Y.shape[1]])
    return unit * dual, diagonal * np.vdot(probes, probed) / np.vdot(probes, guide(probes))


def _in_cells(kernel: Kernel, X: Matrix, features: Array, noise: float) -> tuple[Operator, Array]:
    """Return the precision of a simpler process, and its diagonal, in time linear in the labels.

    That has the true covariance within each cell of rows, and between cells only what some landmarks
    explain (Snelson and Ghahramani's PIC).
    """
    count, rng = len(features), np.random.default_rng(0)
    landmarks = X[sample_rows(count, _LANDMARKS, rng)]
    factor, pivots = pivoted_cholesky(gram(kernel, landmarks), 1e-10)
    explained = solve_triangular(factor[pivots], gram(kernel, X, landmarks[pivots]).T, lower=True).T
    common = np.hstack([explained, features])
    cells, clusters = [], k_means(X, count // _CELL_ROWS, rng)[0]
    weighted, diagonal = np.empty_like(common), np.empty(count)
    for rows in (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)):
        for cell in np.array_split(rows, len(rows) // (2 * _CELL_ROWS) + 1):
            own = explained[cell]
            whitening = _inverse_factor(gram(kernel, X[cell]) - own @ own.T + noise * np.eye(len(cell)))
            cells.append((cell, inverse := whitening.T @ whitening))
            weighted[cell], diagonal[cell] = inverse @ common[cell], inverse.diagonal()
    shed = _shed(weighted, common.T @ weighted)

    def precision(values: Array) -> Array:
        found = shed @ -(shed.T @ values)
        for cell, inverse in cells:
            found[cell] += inverse @ values[cell]
        return np.asarray(found)

    return precision, diagonal - squared_norms(shed)


@shared
def _strips(X: Matrix) -> list[tuple[slice, Matrix, Matrix]]:
    """Cut the lower half of a kernel's matrix into strips: their places, their rows and their columns."""
    return [(part, X[part], X[: part.stop]) for part in slices(X.shape[0], 256)]


def _shed(weighted: Array, inner: Array) -> Array:
    """For Woodbury's identity, return S in (A + UUᵀ)⁻¹ = A⁻¹ - SSᵀ, from A⁻¹U and UᵀA⁻¹U."""
    return np.asarray(weighted @ _inverse_factor(inner + np.eye(len(inner))).T)


def _inverse_factor(matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor. By halves, it is mostly fast matrix products."""
    if (half := len(matrix) // 2) < 64:
        return np.asarray(lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0])
    inverse = np.zeros_like(matrix)
    inverse[:half, :half] = first = _inverse_factor(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    inverse[half:, half:] = second = _inverse_factor(matrix[half:, half:] - below @ below.T)
    inverse[half:, :half] = -second @ (below @ first)
    return inverse


def _inverse_and_log_determinant(matrix: Array) -> tuple[Array, float]:
    """Return the inverse of a positive definite matrix, and its log determinant."""
    factor = lapack.dpotrf(matrix)[0]
    upper = lapack.dpotri(factor)[0]
    return upper + np.triu(upper, 1).T, 2 * float(np.log(factor.diagonal()).sum())


@dataclass(frozen=True, eq=False)
class Metric:
    """The most probable settings of a Matérn process."""

    scales: Array  # (columns,) inverse length scales.
    turn: Array | None  # (columns, columns) applied after the scales, to mix the columns.
    noise: float  # As a share of the signal's variance.
    freedom: float  # About how many parameters the labels have determined (MacKay's γ).


def learn_metric(X: Array, y: Array, kernel: Matern, spread: float, turns: bool = False) -> Metric:
    """Fit to rows whose pool has a total variance of one. Each log scale has the prior deviation `spread`."""
    some, width = tuning_rows(len(X)), X.shape[1]
    X, y = X[some] - X.mean(axis=0), (y[some] - y.mean()) / (y.std() or 1)
    turned = width**2 if turns and width <= _MOST_TURNED else 0
    centre = np.concatenate([_CENTRE, np.zeros(width + turned)])
    prior = np.concatenate([_PRIOR, np.full(width, spread), np.full(turned, _TURN_PRIOR / width**0.5)])

    bounds = [(-6, 6)] * 3 + [(None, None)] * (width + turned)
    found = _most_probable(lambda at: negative_log_likelihood(at, X, y, kernel), centre, prior, bounds, 25)
    found = found.round(3)  # So that rounding in the features has no say.
    amplitude, noise, scales, turn = _unpacked(centre + prior * found, width)
    return Metric(scales, turn, noise / amplitude, float(found[3:] @ found[3:]))


def _most_probable(
    misfit: Callable[[Array], tuple[float, Array]], centre: Array, spread: Array, bounds: Any, steps: int
) -> Array:
    """Return the most probable settings under a normal prior, as deviations from its centre."""

    def loss(deviations: Array) -> tuple[float, Array]:
        value, slopes = misfit(centre + spread * deviations)
        return value + deviations @ deviations / 2, slopes * spread + deviations

    options = {"maxiter": steps, "ftol": 1e-4}
    return np.asarray(
        minimize(loss, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    )


def _unpacked(settings: Array, width: int) -> tuple[float, float, Array, Array | None]:
    amplitude, turn = np.exp(settings[0]), settings[3 + width :]
    noise = np.exp(settings[1]) + 1e-8 * (1 + amplitude)
    scales = np.exp((settings[2] + settings[3 : 3 + width]).clip(-20, 7))
    return amplitude, noise, scales, np.eye(width) + turn.reshape(width, width) if turn.size else None


def negative_log_likelihood(settings: Array, X: Array, y: Array, kernel: Matern) -> tuple[float, Array]:
    """Return the value, less a constant, and its gradient."""
    amplitude, noise, scales, turn = _unpacked(settings, X.shape[1])
    scaled = X * scales
    Z = scaled if turn is None else scaled @ turn
    norms = squared_norms(Z)
    gram, slopes = kernel.with_slopes(np.maximum(norms + norms[:, None] - 2 * Z @ Z.T, 0))
    inverse, log_determinant = _inverse_and_log_determinant(amplitude * gram + 1 + noise * np.eye(len(y)))
    solved = inverse @ y
    by_entry = (inverse - np.outer(solved, solved)) / 2
    pulls = by_entry * slopes
    by_point = 2 * amplitude * (pulls @ Z - pulls.sum(axis=1)[:, None] * Z)
    by_scale = np.einsum("ij,ij->j", scaled, by_point if turn is None else by_point @ turn.T)
    common = [amplitude * np.vdot(by_entry, gram), np.exp(settings[1]) * by_entry.trace(), by_scale.sum()]
    by_turn = [] if turn is None else (scaled.T @ by_point).ravel()
    return float(solved @ y + log_determinant) / 2, np.concatenate([common, by_scale, by_turn])


def weigh_parts(X: Matrix, targets: Array, parts: Indices) -> tuple[Array, float]:
    """Return a factor for each feature, and the noise, of the most probable process with k = exp(-‖x - y‖²).

    `parts` numbers the part of each feature. Takes a few dozen factorisations of up to 400 labels.
    """
    some, (names, places) = tuning_rows(len(targets)), np.unique(parts, return_inverse=True)
    X, Y = X[some], targets[some] - targets[some].mean(axis=0)
    distances = np.array([squared_distances(own, own) for own in (X[:, parts == name] for name in names)])
    unit = float(distances.sum(axis=0).mean()) or 1.0
    centre, spread = np.transpose([_NOISE, *[_WEIGHT] * len(names)])
    outputs = min(max(Y.shape[1] - 1, 1), _MOST_OUTPUTS)

    def misfit(settings: Array) -> tuple[float, Array]:
        value, slopes = parts_misfit(settings, distances / unit, Y)
        return outputs * value, outputs * slopes

    found = _most_probable(misfit, centre, spread, [(-4, 4)] * len(centre), 15)
    settings = np.exp(centre + spread * found.round(2))  # So that rounding in the features has no say.
    return np.sqrt(settings[1:] / unit)[places], float(settings[0])


def parts_misfit(settings: Array, distances: Array, Y: Array) -> tuple[float, Array]:
    """Return the value for one output, less a constant, at the likeliest amplitude, and its gradient."""
    noise, weights = np.exp(settings[0]), np.exp(settings[1:])
    gram = np.exp(-np.tensordot(weights, distances, 1))
    inverse, log_determinant = _inverse_and_log_determinant(gram + 1 + noise * np.eye(len(Y)))
    solved = inverse @ Y
    fit = float(np.vdot(solved, Y)) + 1e-300
    by_entry = (inverse - len(Y) / fit * solved @ solved.T) / 2
    slopes = np.append(noise * by_entry.trace(), -weights * np.tensordot(distances, by_entry * gram))
    return (len(Y) * np.log(fit) + log_determinant) / 2, slopes
