"""The point of a convex hull that is nearest to the origin."""

import numpy as np
from scipy.optimize import nnls

from nucal.arrays import Array


def points_of(gram: Array) -> Array:
    """Return (n, rank) points whose inner products are the positive semi-definite matrix `gram`."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 4 * np.finfo(float).eps * np.abs(values).max()
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


def nearest_mixture(points: Array) -> Array:
    """Return weights w ≥ 0, summing to one, that minimise ‖Σ wᵢ pᵢ‖ over the rows pᵢ of `points`.

    ‖Pᵀu‖² + (Σu - 1)² is least at a multiple of w, so non-negative least squares finds it in finitely
    many steps. The points should be no longer than about one.
    """
    system = np.vstack([points.T, np.ones(len(points))])
    goal = np.zeros(len(system))
    goal[-1] = 1
    solution = nnls(system, goal, maxiter=50 * len(points) + 100)[0]
    return np.asarray(solution / solution.sum())
