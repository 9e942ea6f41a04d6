"""The default strategy: a recipe for the task, run on distinct rows, with strays set apart.

docs/benchmarks.md has the measurements behind the recipes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from nucal.arrays import Array, Indices, Matrix, fingerprints, slices
from nucal.kernels.base import Gaussian, Kernel, UnitDiagonal, decay
from nucal.kernels.distances import median_distance, squared_distances
from nucal.kernels.structure import Structure, links, nearest
from nucal.pools import sample_rows
from nucal.resources import in_threads
from nucal.selection.criteria import Coverage, Variance
from nucal.selection.objective import Term, objective
from nucal.selection.planner import AUTO_CELLS, AUTO_ROWS, auto_sample_size, cut, is_exact, solve_cells
from nucal.selection.request import Request, Selection, gather
from nucal.selection.search import Blend, Criterion, Points, Problem, first_largest, solve

_SCALE_SHARES = (0.59, 0.29, 0.09, 0.03)
_COSTLY_POINTS = 1000
_COMPANY = 5  # A row with fewer rows than this around it is a stray.
_SCOUTS = 64
_STRAY_RADIUS = 1.2  # In median distances.
_MEDIAN_ROWS = 500
# Fetches the problem as `gather` does; the adaptive rounds pass one that heeds the labels.
Gather = Callable[[Request, int | None, Indices | None], tuple[Problem, Indices]]


@dataclass(frozen=True)
class Multiscale(UnitDiagonal):
    """A mean of Gaussians at 2, 1, 1/2 and 1/4 times `median`: mostly a smooth trend, with some detail."""

    median: float

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        matrix = squared_distances(X, Y)
        for rows in slices(len(matrix), 2**15 // matrix.shape[1]):
            gaussian = decay(matrix[rows].copy(), 8 * self.median**2)
            np.multiply(gaussian, _SCALE_SHARES[0], out=matrix[rows])
            for share in _SCALE_SHARES[1:]:
                gaussian *= gaussian
                gaussian *= gaussian  # The fourth power has half the bandwidth.
                matrix[rows] += share * gaussian
        return matrix


def recipe_for(task: str | None, kernel: Kernel | None, median: float) -> list[Term]:
    """Return the terms to minimise for a task, on the caller's kernel if there is one."""
    if kernel is not None:
        return [Term("coverage" if task == "classification" else "variance", kernel)]
    classes, trends = Term("coverage", Structure()), Term("variance", Multiscale(median), noise=0.02)
    if task is None:
        return [classes, replace(trends, weight=4)]
    return [classes if task == "classification" else trends]


def _solve(recipe: list[Term], sweeps: int, kept: dict[str, Any], problem: Problem) -> Indices:
    """Return positions among the candidates. `kept` carries large matrices over to the next round."""
    points, is_large = problem.points, len(problem.points) > _COSTLY_POINTS
    kept = kept if is_large else {}

    def prepare(term: Term) -> tuple[float, Criterion, Points]:
        key = term.kernel, points.weights.tobytes(), fingerprints(points.rows).tobytes()
        last, own = kept.pop(term.criterion, (None, None))
        if last != key:
            del own  # So that two matrices are never held at once.
            own = term.on(points)
        kept[term.criterion] = key, own
        search: Criterion = Coverage if term.criterion == "coverage" else partial(Variance, noise=term.noise)
        return term.weight, search, own.given(own.gram)  # Made here, on this thread.

    terms = list(in_threads(prepare, recipe, is_large))
    problem = replace(problem, points=terms[-1][2])
    return reach_every_cluster(problem, solve(problem, partial(Blend, terms), sweeps))


def strays(X: Matrix, weights: Array, radius: float, pick_share: float) -> Array:
    """Mark rows that have within `radius` fewer than five rows, and less than half a pick's share."""
    lonely = weights > 0
    scouts = slice(None, None, len(weights) // _SCOUTS + 1)  # These few rows clear nearly all.
    for others in (scouts, slice(None)):
        suspects = np.flatnonzero(lonely)
        for part in slices(len(suspects), 2**22 // len(weights[others])):
            near = squared_distances(X[suspects[part]], X[others]) <= radius**2
            is_light = near @ weights[others] < 0.499 * pick_share
            lonely[suspects[part]] = is_light & (near.sum(axis=1) < _COMPANY)
    return np.asarray(lonely)


def reach_every_cluster(problem: Problem, picks: Indices) -> Indices:
    """Give a pick to each cluster that has a pick's share of the pool and no member, in place of a late pick.

    A cluster is a strongly connected part of the neighbour graph, which does not depend on how dense it is.
    """
    points, picks, lengths = problem.points, picks.copy(), problem.points.gram.diagonal()
    neighbours = nearest(lambda rows: lengths[rows, None] + lengths - 2 * points.gram[rows], len(points))
    count, cluster_of = connected_components(links(neighbours), connection="strong")
    masses = np.bincount(cluster_of, points.weights).round(12)
    held = np.bincount(cluster_of[problem.members(picks)], minlength=count)
    wanting = np.flatnonzero((held == 0) & (masses * problem.size >= 1))
    for cluster in wanting[np.argsort(-masses[wanting], kind="stable")]:
        inside = np.flatnonzero(cluster_of[problem.candidates] == cluster)
        homes = cluster_of[problem.candidates[picks]]
        spare = np.flatnonzero((held[homes] > 1) | (masses[homes] < masses[cluster] / 2))
        if len(inside) and len(spare):
            likeness = points.gram[problem.candidates[inside]] @ (points.weights * (cluster_of == cluster))
            held[homes[spare[-1]]] -= 1
            held[cluster] += 1
            picks[spare[-1]] = inside[first_largest(likeness)]
    return picks


def run_auto(request: Request, fetch: Gather = gather) -> Selection:
    """Run the default strategy."""
    is_open, sweeps = not request.has_kernel, request.sweeps
    if is_open and len(request.features) > AUTO_ROWS:  # A smaller sample than usual sets the scale as well.
        rough = median_distance(request.features, most=_MEDIAN_ROWS)
        request = replace(request, own_kernel=Gaussian(rough / 2))
    median = 2 * (request.kernel.bandwidth or 0) if isinstance(request.kernel, Gaussian) else 0
    recipe = recipe_for(request.task, None if is_open else request.kernel, median)
    name = "+".join(term.criterion for term in recipe)
    kernel = reduce(add, (term.kernel for term in recipe)) if is_open else request.bound.reported
    if not request.budget:
        return Selection(np.empty(0, np.intp), name, kernel, "exact", False, partial(np.empty, 0))

    exact = is_exact(request, "variance", AUTO_ROWS)
    size = None if exact else auto_sample_size(request)
    problem, rows = fetch(request, size, None)
    if size and len(_first_copies(problem)) < 2 * request.budget and len(rows) < request.remaining:
        problem, rows = fetch(request, size, _distinct_free_rows(request, size))

    problem = replace(problem, labelled=np.unique(problem.labelled))
    if request.costs is not None:  # Cheapest first, since ties and copies go to the first.
        order = np.argsort(request.costs[rows], kind="stable")
        problem, rows = replace(problem, costs=request.costs[rows]).among(order), rows[order]
    fresh = _first_copies(problem)
    distinct = replace(problem.among(fresh), budget=min(request.budget, len(fresh)))
    cells = [np.arange(len(problem.points))] if exact else cut(distinct, AUTO_CELLS)
    if is_open:
        cells = _set_strays_apart(distinct, cells, _STRAY_RADIUS * median)
    kept: dict[str, Any] = request.features.kept("default strategy", dict)
    picks = fresh[solve_cells(distinct, cells, partial(_solve, recipe, sweeps, kept))]
    picks = np.concatenate([picks, np.setdiff1d(np.arange(len(rows)), picks)])[: request.budget]
    curve = objective(recipe, request, problem, rows, picks, exact)
    return Selection(rows[picks], name, kernel, "exact" if exact else "approximate", bool(sweeps), curve)


def _first_copies(problem: Problem) -> Indices:
    """Return the candidates that are the first of their kind, and no copy of a labelled row."""
    first = np.sort(np.unique(problem.candidates, return_index=True)[1])
    return first[~np.isin(problem.candidates[first], problem.labelled)]


def _distinct_free_rows(request: Request, most: int) -> Indices:
    """Sweep the pool for distinct rows that may be picked, when a sample is nearly all copies."""
    digests = request.pool.fingerprints()
    free = request.free
    free = free[~np.isin(digests[free], digests[request.labelled])]
    first = np.sort(free[np.unique(digests[free], return_index=True)[1]])
    return first[sample_rows(len(first), most, request.rng(2))]


def _set_strays_apart(problem: Problem, cells: list[Indices], radius: float) -> list[Indices]:
    """Move strays to cells of their own, so that they get no more than their share."""
    points, share = problem.points, 1 / max(problem.size, 1)
    marks = [strays(points.rows[cell], points.weights[cell], radius, share) for cell in cells]
    apart = np.sort(np.concatenate([cell[mark] for cell, mark in zip(cells, marks, strict=True)]))
    if not len(apart):
        return cells
    kept = [cell[~mark] for cell, mark in zip(cells, marks, strict=True) if not mark.all()]
    return kept + cut(problem, AUTO_CELLS, among=apart)
