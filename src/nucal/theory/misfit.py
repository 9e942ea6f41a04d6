"""How closely a ball of functions can follow given values: what the paper's η terms are made of."""

import numpy as np
from scipy.optimize import brentq

from nucal.arrays import Array
from nucal.kernels.factors import pivoted_cholesky, rotate

_MOST_STEPS = 200
_OPERATIONS = 5e9  # Each step is an eigenproblem, so larger sets get fewer steps and a wider bracket.


def misfit(gram: Array, values: Array, radius: float) -> tuple[float, float]:
    """Return bounds from below and above on the least max|f̃(x) - value| over all ‖f̃‖ ≤ `radius`.

    Lawson's iteration shifts weight to the rows that a weighted least-squares fit misses most. Each fit is
    feasible, which bounds the optimum from above, and its Lagrangian bounds it from below.
    """
    low, high = 0.0, (largest := float(np.abs(values).max()))
    if not (largest and radius and gram.any()):
        return high, high
    features = pivoted_cholesky(gram)[0]
    weights = np.full(len(values), 1 / len(values))
    for _ in range(int(np.clip(_OPERATIONS / (features.size * features.shape[1]), 1, _MOST_STEPS))):
        errors, lagrangian = _weighted_fit(features, values, weights, radius)
        low, high = max(low, max(lagrangian, 0) ** 0.5), min(high, float(errors.max()))
        if high - low <= 1e-3 * high + 1e-7 * largest:
            break
        weights *= errors + 1e-9 * errors.max()
        weights /= weights.sum()
    return min(low, high), high


def _weighted_fit(features: Array, values: Array, weights: Array, radius: float) -> tuple[Array, float]:
    turned, variances = rotate(features, weights)
    moments = (weights * values) @ turned

    def excess(log_penalty: float) -> float:
        return float(np.linalg.norm(moments / (variances + np.exp(log_penalty)))) - radius * (1 - 1e-9)

    log_penalty = np.log(1e-15 * variances[0] + 1e-300)
    if excess(log_penalty) > 0:
        log_penalty = brentq(excess, log_penalty, np.log(2 * np.linalg.norm(moments) / radius))
    solution = moments / (variances + np.exp(log_penalty))
    errors = np.abs(turned @ solution - values)
    return errors, float(weights @ errors**2 + np.exp(log_penalty) * (solution @ solution - radius**2))
