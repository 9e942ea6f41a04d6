"""The usual ways to pick rows without a criterion of ours: k-means and Kennard-Stone."""

import warnings

import numpy as np
from scipy.linalg import solve_triangular

from nucal.arrays import Array, Indices, Matrix, for_sklearn, slices, used_columns
from nucal.kernels import Gaussian, Linear
from nucal.kernels.base import gram
from nucal.kernels.distances import over_distances, squared_distances
from nucal.kernels.factors import pivoted_cholesky
from nucal.progress import track
from nucal.selection.search import Points, Problem

_TIE = 1e-10


def coordinates(points: Points, most_landmarks: int = 2000) -> Matrix:
    """Return rows whose Euclidean distances order pairs as the kernel does."""
    if isinstance(points.kernel, Gaussian | Linear):
        return points.rows
    landmarks = points.rows[:: -(-len(points) // most_landmarks)]
    factor, pivots = pivoted_cholesky(gram(points.kernel, landmarks), tolerance=1e-13)
    if len(factor) == len(points) or not factor.any():
        return np.resize(factor, (len(points), factor.shape[1]))
    return solve_triangular(factor[pivots], gram(points.kernel, landmarks[pivots], points.rows), lower=True).T


def first_largest(values: Array) -> int:
    """Return the first place that only rounding keeps from being the largest."""
    top = values.max()
    return int((values >= top - _TIE * abs(top)).argmax())


def kennard_stone(problem: Problem, _seed: int) -> Indices:
    """Take the two rows farthest apart, then always the row farthest from all taken or labelled."""
    space = coordinates(problem.points).astype(np.float64, copy=False)
    X = space[problem.candidates]
    if len(problem.labelled):
        gaps = over_distances(np.min, X, space[problem.labelled])
    else:
        gaps = over_distances(np.max, X, X)  # These choose the first pick only.
    picks: list[int] = []
    for _ in track(range(problem.budget), "Picking"):
        picks.append(pick := first_largest(gaps))
        distances = squared_distances(X, X[pick : pick + 1])[:, 0]
        gaps = np.minimum(gaps, distances) if len(picks) > 1 or len(problem.labelled) else distances
        gaps[pick] = -1
    return np.array(picks, np.intp)


def nearest_to_centres(problem: Problem, seed: int) -> Indices:
    """Make a cluster for each labelled row and pick, and take the middle rows of large, unlabelled ones."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    space, weights = coordinates(problem.points).astype(np.float64), problem.points.weights
    space = used_columns(space)  # Unused columns would widen the centres.
    count = min(problem.size, int(np.count_nonzero(weights)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(count, n_init=1, random_state=seed % 2**32)
        model.fit(for_sklearn(space), sample_weight=weights)
    masses = np.bincount(model.labels_, weights, count).round(12)
    order = np.lexsort((-masses, np.isin(np.arange(count), model.labels_[problem.labelled])))
    centres = np.resize(order, problem.budget)
    X = space[problem.candidates]
    picks: list[int] = []
    for part in slices(len(centres), min(2**23 // X.shape[0], 2**23 // X.shape[1])):
        for distances in squared_distances(model.cluster_centers_[centres[part]], X):
            distances[picks] = np.inf
            picks.append(first_largest(-distances))
    return np.array(picks, np.intp)
