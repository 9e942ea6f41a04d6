"""The strategies by name, with the baselines k-means and Kennard-Stone, and running one on a request."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from nucal.arrays import Indices, for_sklearn, slices, used_columns
from nucal.kernels.distances import over_distances, squared_distances
from nucal.progress import track
from nucal.selection.criteria import MMD, Coverage, Discrepancy, Variance
from nucal.selection.nuclear import Nuclear, RoughNuclear, refine_nuclear
from nucal.selection.objective import Term, objective
from nucal.selection.planner import cell_limits, cut, is_exact, sample_size, solve_cells
from nucal.selection.request import Request, Selection, gather
from nucal.selection.search import Problem, Search, coordinates, first_largest, solve

SEARCHES: dict[str, type[Search]] = {
    "nuclear": Nuclear,
    "discrepancy": Discrepancy,
    "mmd": MMD,
    "variance": Variance,
    "coverage": Coverage,
}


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


BASELINES = {"kmeans": nearest_to_centres, "kcenter": kennard_stone}
STRATEGIES = ("auto", *SEARCHES, "random", *BASELINES)

MOST_SWEEPS = 100
APPROXIMATE_SWEEPS = 3
_WITH_GAINS = ("variance", "coverage")
_SHORTLIST = 2  # Rows for each pick.


def run_named(strategy: str, request: Request) -> Selection:
    """Run any strategy but the default."""
    sweeps, reported = request.sweeps, request.bound.reported
    if strategy == "random" or not request.budget:
        ranks = request.rng().choice(request.remaining, request.budget, replace=False)
        empty = partial(np.empty, 0) if strategy in SEARCHES else None
        return Selection(request.free[ranks], strategy, reported, "exact", False, empty)
    if request.costs is not None and strategy not in _WITH_GAINS:
        # With no gain to divide by a cost, the strategy picks among rows that are good value for variance.
        wider = replace(request, budget=min(_SHORTLIST * request.budget, request.remaining), sweeps=0)
        request = replace(request, candidates=run_named("variance", wider).indices, costs=None)
    exact = is_exact(request, strategy)
    sweeps = sweeps if exact else min(sweeps, APPROXIMATE_SWEEPS)
    problem, rows = gather(request, None if exact else sample_size(request))
    problem = replace(problem, costs=None if request.costs is None else request.costs[rows])
    solve_part = partial(_solve, strategy, exact, sweeps, request.seed)
    if exact:
        picks = solve_part(problem)
    else:
        limits = cell_limits(strategy, problem.points, problem.size, bool(sweeps))
        problem = replace(problem, points=replace(problem.points, rank=limits.rank))
        picks = solve_cells(problem, cut(problem, limits), solve_part)
    terms, solver = [Term(strategy, request.kernel)], "exact" if exact else "approximate"
    curve = objective(terms, request, problem, rows, picks, exact) if strategy in SEARCHES else None
    return Selection(rows[picks], strategy, reported, solver, bool(sweeps), curve)


def _solve(strategy: str, exact: bool, sweeps: int, seed: int, problem: Problem) -> Indices:
    if strategy in BASELINES:
        return BASELINES[strategy](problem, seed)
    if strategy == "nuclear" and sweeps:
        return refine_nuclear(problem, sweeps) if exact else solve(problem, RoughNuclear, sweeps, MMD)
    return solve(problem, SEARCHES[strategy], sweeps)
