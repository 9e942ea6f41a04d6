"""Gaussian processes on the labels: solving for a covariance, the fit, and metrics learned for a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.kernels.base import Gaussian, Kernel, Matern, gram
from nucal.kernels.distances import squared_distances
from nucal.kernels.factors import pivoted_cholesky
from nucal.models.committee.survey import k_means
from nucal.models.ridge import RidgePath
from nucal.models.sharing import shared, strips
from nucal.pools import sample_rows

Operator = Callable[[Array], Array]
_COARSE, _FINE = (384, 400), (512, 600)  # A guide's landmarks, and the rows in each of its cells.
_PROBES, _PROBE_SIZE = 2, 0.25
_WORST_ROWS, _WORST_STEPS = 64, 4
_TOLERANCE = 0.03  # What conjugate gradients may leave of the left-out errors.
_COARSE_NOISE = 0.003  # It drowns the rounding of single precision.

_NOISES = np.array([0.003, 0.03, 0.1, 0.3, 1, 3])
_MOST_TUNED = 400  # With more labels, settings are chosen on a sample of them.
MOST_FACTORED = 2000  # With more labels, the covariance is not factored.
_MOST_TURNED = 40  # With more columns, a metric only stretches them.
_TURN_PRIOR = 0.7
# The prior's mean and deviation for the logs of the amplitude, the noise and a common scale.
_CENTRE = (1.5, -2.0, -1.3)
_PRIOR = (1.2, 2.0, 0.8)
# The same for the logs of the noise and of each part's weight.
_NOISE, _WEIGHT = (-1.5, 1.0), (-0.3, 1.5)
_MOST_OUTPUTS = 5  # The classes' errors are far from independent, so more count as no more evidence.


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


def tuning_rows(count: int) -> Indices:
    """Return the labelled rows that settings are chosen on."""
    return sample_rows(count, _MOST_TUNED, np.random.default_rng(0))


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
            shed = woodbury(self.features, self.features.T @ self.features / noise) / noise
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
        return inverse_factor(self._covariance(np.arange(count)) + noise * np.eye(count))


def _misfit(covariance: Array, Y: Array, is_scale_free: bool) -> tuple[float, Array]:
    """Return the negative log likelihood of one output, less a constant, and its slope by each entry.

    If the covariance `is_scale_free`, that is at its likeliest multiple.
    """
    factor = lapack.dpotrf(covariance)[0]
    upper = lapack.dpotri(factor)[0]
    inverse = upper + np.triu(upper, 1).T
    solved = inverse @ Y
    fit = float(np.vdot(solved, Y)) + 1e-300
    value, weight = (len(Y) * np.log(fit), len(Y) / fit) if is_scale_free else (fit, 1)
    return value / 2 + np.log(factor.diagonal()).sum(), (inverse - weight * solved @ solved.T) / 2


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
    found = minimize(loss, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(found.x)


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
    value, by_entry = _misfit(amplitude * gram + 1 + noise * np.eye(len(y)), y[:, None], False)
    pulls = by_entry * slopes
    by_point = 2 * amplitude * (pulls @ Z - pulls.sum(axis=1)[:, None] * Z)
    by_scale = np.einsum("ij,ij->j", scaled, by_point if turn is None else by_point @ turn.T)
    common = [amplitude * np.vdot(by_entry, gram), np.exp(settings[1]) * by_entry.trace(), by_scale.sum()]
    by_turn = [] if turn is None else (scaled.T @ by_point).ravel()
    return value, np.concatenate([common, by_scale, by_turn])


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
    value, by_entry = _misfit(gram + 1 + noise * np.eye(len(Y)), Y, True)
    return value, np.append(noise * by_entry.trace(), -weights * np.tensordot(distances, by_entry * gram))
