"""Gaussian processes on a few labels: the fit for a given kernel, and a metric learned for one."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.kernels.distances import squared_distances
from nucal.kernels.standard import Matern
from nucal.models.ridge import RidgePath
from nucal.pools import sample_rows

_NOISES = np.array([0.003, 0.03, 0.1, 0.3, 1, 3])
_MOST_TUNED = 400  # With more labels, settings are chosen on a sample of them.
_MOST_TURNED = 40  # With more columns, a metric only stretches them.
_TURN_PRIOR = 0.7
# The prior's mean and deviation for the logs of the amplitude, the noise and a common scale.
_CENTRE = (1.5, -2.0, -1.3)
_PRIOR = (1.2, 2.0, 0.8)

# The prior's mean and deviation for the logs of the noise and of each part's weight.
_NOISE, _WEIGHT = (-1.5, 1.0), (-0.3, 1.5)
_MOST_OUTPUTS = 5  # The classes' errors are far from independent, so more count as no more evidence.


def tuning_rows(count: int) -> Indices:
    """Return the labelled rows that settings are chosen on."""
    return sample_rows(count, _MOST_TUNED, np.random.default_rng(0))


def fit_process(gram: Array, targets: Array, noise: float | None = None) -> tuple[Array, Array, Array]:
    """Return the dual coefficients, the intercept, and the leave-one-out answers, under the kernel k + 1."""
    mean = targets.mean(axis=0)
    some, shifted = tuning_rows(len(gram)), gram + 1
    shifted.flat[:: len(gram) + 1] += noise or _best_noise(shifted[np.ix_(some, some)], targets[some] - mean)
    whitening = _inverse_factor(shifted)
    dual = whitening.T @ (whitening @ (targets - mean))
    return dual, mean + dual.sum(axis=0), targets - dual / squared_norms(whitening.T)[:, None]


def fit_linear_process(features: Array, targets: Array) -> tuple[Array, Array, Array]:
    """Return the same for the kernel `features` @ `features`.T, in time linear in the labels."""
    if len(features) <= _MOST_TUNED:
        return fit_process(features @ features.T, targets)
    mean, some = targets.mean(axis=0), tuning_rows(len(features))
    features = np.column_stack([features, np.ones(len(features))])
    noise = _best_noise(features[some] @ features[some].T, targets[some] - mean)
    whitened = features @ _inverse_factor(features.T @ features + noise * np.eye(features.shape[1])).T
    residuals = targets - mean - whitened @ (whitened.T @ (targets - mean))
    left_out = targets - residuals / (1 - squared_norms(whitened))[:, None]
    return residuals / noise, mean + residuals.sum(axis=0) / noise, left_out


def _best_noise(gram: Array, targets: Array) -> float:
    """Judge as kernel ridge's tuning does. Its weights sum to one, so its penalty is the noise over n."""
    path = RidgePath(gram, targets, np.ones(len(gram)), fit_intercept=False)
    return float(_NOISES[path.losses(_NOISES / len(gram), _NOISES).argmin()])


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


def inverse_and_log_determinant(matrix: Array) -> tuple[Array, float]:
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

    def loss(deviations: Array) -> tuple[float, Array]:
        value, slopes = negative_log_likelihood(centre + prior * deviations, X, y, kernel)
        return value + deviations @ deviations / 2, slopes * prior + deviations

    options = {"maxiter": 25, "ftol": 1e-4}
    bounds = [(-6, 6)] * 3 + [(None, None)] * (width + turned)
    found = minimize(loss, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    found = found.round(3)  # So that rounding in the features has no say.
    amplitude, noise, scales, turn = _unpacked(centre + prior * found, width)
    return Metric(scales, turn, noise / amplitude, float(found[3:] @ found[3:]))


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
    inverse, log_determinant = inverse_and_log_determinant(amplitude * gram + 1 + noise * np.eye(len(y)))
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

    def loss(deviations: Array) -> tuple[float, Array]:
        value, slopes = parts_misfit(centre + spread * deviations, distances / unit, Y)
        return outputs * value + deviations @ deviations / 2, outputs * slopes * spread + deviations

    bounds, options = [(-4, 4)] * len(centre), {"maxiter": 15, "ftol": 1e-4}
    found = minimize(loss, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    settings = np.exp(centre + spread * found.round(2))  # So that rounding in the features has no say.
    return np.sqrt(settings[1:] / unit)[places], float(settings[0])


def parts_misfit(settings: Array, distances: Array, Y: Array) -> tuple[float, Array]:
    """Return the value for one output, less a constant, at the likeliest amplitude, and its gradient."""
    noise, weights = np.exp(settings[0]), np.exp(settings[1:])
    gram = np.exp(-np.tensordot(weights, distances, 1))
    inverse, log_determinant = inverse_and_log_determinant(gram + 1 + noise * np.eye(len(Y)))
    solved = inverse @ Y
    fit = float(np.vdot(solved, Y)) + 1e-300
    by_entry = (inverse - len(Y) / fit * solved @ solved.T) / 2
    slopes = np.append(noise * by_entry.trace(), -weights * np.tensordot(distances, by_entry * gram))
    return (len(Y) * np.log(fit) + log_determinant) / 2, slopes
