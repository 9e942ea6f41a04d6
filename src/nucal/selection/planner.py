"""Which solver a request gets, and how an approximate one cuts it into cells that are solved alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.kernels.base import gram
from nucal.kernels.distances import over_distances
from nucal.kernels.factors import pivoted_cholesky
from nucal.progress import track
from nucal.resources import fits, in_threads
from nucal.selection.request import Request
from nucal.selection.search import Points, Problem, coordinates
from nucal.theory.covariance import EXACT_ROWS, exact_bytes, require_exact_memory

SAMPLE_ROWS = 4000
AUTO_ROWS = 3000  # The default strategy is exact up to here.
ROWS_PER_PICK = 20
RANK = 1024

_MATRIX_FREE = ("mmd", "kmeans", "kcenter")
_MATRIX_FREE_ROWS = 20_000
_EXACT_OPERATIONS = 1e13  # A few minutes; any budget on 1,000 rows is within it.

_FITTED_ROWS = 500
_LANDMARKS = 256
_GUIDES = 2000


def is_exact(request: Request, strategy: str, most_rows: int = EXACT_ROWS) -> bool:
    """Decide between the solvers, refusing an exact one that cannot fit in memory."""
    held, members = len(request.labelled), len(request.labelled) + request.budget
    rows = len(request.pool) if request.target is None else len(request.target) + held + request.remaining
    sizes = np.arange(held, members, dtype=float)
    needed, work = 3 * 8 * rows * (rows + members), 0 * sizes  # Bytes, and each pick's operations.
    if strategy in _MATRIX_FREE:
        needed, most_rows = 2**26, _MATRIX_FREE_ROWS
    elif strategy == "nuclear":
        needed, work = exact_bytes(rows) + 16 * 40 * members * (rows + members), 60 * rows * sizes**2
    elif strategy == "discrepancy":
        needed, work = exact_bytes(rows), 20 * rows * sizes * (rows + sizes)
    width = request.pool.shape[1]  # Very wide rows may be sparse.
    needed += 3 * 8 * rows * (width if width <= 10_000 else request.pool.take(np.zeros(1, np.intp)).size)
    if request.solver == "exact":
        require_exact_memory(needed, rows)
    if request.solver != "auto":
        return request.solver == "exact"
    return rows <= most_rows and np.minimum(work, 10.0 * rows**3).sum() <= _EXACT_OPERATIONS and fits(needed)


def sample_size(request: Request, least: int = SAMPLE_ROWS) -> int:
    """Return how many rows an approximate solver draws: a pick stands for some tens of them."""
    return max(least, ROWS_PER_PICK * request.budget + min(4 * len(request.labelled), 50_000))


def auto_sample_size(request: Request) -> int:
    """Return the default strategy's. A few picks from wide rows do with fewer, which halves the time."""
    if sample_size(request, 0) <= 100 * ROWS_PER_PICK and request.features.shape[1] > 128:
        return 1800
    return sample_size(request, AUTO_ROWS)


@dataclass(frozen=True)
class CellLimits:
    rows: int
    members: int
    rank: int | None = None


AUTO_CELLS = CellLimits(AUTO_ROWS, 400)


def cell_limits(strategy: str, points: Points, members: int, refined: bool) -> CellLimits:
    """Return how large a cell may be, and at what rank it is solved."""
    if strategy == "discrepancy":
        return CellLimits(1500, 100)
    if strategy == "nuclear":
        # A low rank suits a spectrum that falls fast, or a set far smaller than the rank.
        if members <= RANK // 16 or _falls_fast(points):
            return CellLimits(SAMPLE_ROWS + 1000, 320 if refined else 100, RANK)
        return CellLimits(1500, 160 if refined else 100)
    if strategy in _MATRIX_FREE:
        return CellLimits(_MATRIX_FREE_ROWS + 5000, 1250)
    return CellLimits(SAMPLE_ROWS + 1000, 400)


def _falls_fast(points: Points) -> bool:
    """Tell whether `RANK` directions hold nineteen twentieths of a sample twice that size."""
    matrix = gram(points.kernel, points.rows[:: -(-len(points) // (2 * RANK))])
    return bool(np.square(pivoted_cholesky(matrix, 1e-4)[0][:, :RANK]).sum() >= 0.95 * matrix.trace())


def cut(problem: Problem, limits: CellLimits, among: Indices | None = None) -> list[Indices]:
    """Return cells of points, or of those `among`, each rising and within the limits."""
    points, loads = problem.points, problem.points.weights * problem.size / limits.members
    among = np.arange(len(points)) if among is None else among
    if len(among) <= limits.rows + len(problem.labelled) // 4 and loads[among].sum() <= 1 + 1e-9:
        return [among]
    space = coordinates(points, _LANDMARKS)
    eligible = np.isin(among, np.concatenate([problem.labelled, problem.candidates]))
    if eligible.mean() > 0.9 or not eligible.any():
        return _halve(space, among, loads, limits.rows)
    # Rows that can only be stood for, such as a target's, follow the nearest row that can stand for them.
    options, followers = among[eligible], among[~eligible]
    guides = options[:: len(options) // _GUIDES + 1]
    leaders = guides[over_distances(np.argmin, space[followers], space[guides])]
    loads = loads + np.bincount(leaders, loads[followers], len(loads))
    cells = _halve(space, options, loads, limits.rows // 2)
    crowds = (followers[np.isin(leaders, cell)] for cell in cells)
    return [np.union1d(cell, crowd) for cell, crowd in zip(cells, crowds, strict=True)]


def solve_cells(problem: Problem, cells: list[Indices], solve: Callable[[Problem], Indices]) -> Indices:
    """Share the budget out by mass, solve each cell alone, and merge the picks, most useful first."""
    points, costs = problem.points, problem.costs
    labelled = [problem.labelled[np.isin(problem.labelled, cell)] for cell in cells]
    candidates = [np.flatnonzero(np.isin(problem.candidates, cell)) for cell in cells]
    claims = masses = np.array([points.weights[cell].sum() for cell in cells])
    if costs is not None:  # A cell's next pick gains about mass / picks, and will be among its cheaper rows.
        rates = [costs.min() / np.quantile(costs[own], 0.25) if len(own) else 0 for own in candidates]
        claims = masses * rates
    turns = apportion(claims, list(map(len, labelled)), list(map(len, candidates)), problem.budget)

    def solve_cell(number: int) -> Indices:
        cell, own = cells[number], candidates[number]
        weights = points.weights[cell] if masses[number] else np.ones(len(cell))
        part = Problem(
            replace(points, rows=points.rows[cell], weights=weights / weights.sum()),
            np.searchsorted(cell, labelled[number]),
            np.searchsorted(cell, problem.candidates[own]),
            int(np.count_nonzero(turns == number)),
            None if costs is None else costs[own],
        )
        return own[solve(part)]

    busy = sorted(np.unique(turns).tolist(), key=lambda number: -len(cells[number]))
    solved: Iterator[Indices] = map(solve_cell, busy)
    if sum(len(cells[number]) for number in busy[1:]) > 500:  # Else one cell is better off with every thread.
        solved = track(in_threads(solve_cell, busy), "Picking", len(busy))
    picks = np.empty(problem.budget, np.intp)
    for found, number in zip(solved, busy, strict=True):
        picks[turns == number] = found
    return picks


def apportion(masses: Array, held: list[int], capacity: list[int], budget: int) -> Indices:
    """Return the cell of each pick in turn, so that every prefix follows the masses (Sainte-Laguë's rule)."""
    claims = [
        round(mass, 12) / (had + np.arange(room) + 0.5)
        for mass, had, room in zip(masses.tolist(), held, capacity, strict=True)
    ]
    cells = np.repeat(np.arange(len(masses)), capacity)
    return cells[np.argsort(-np.concatenate(claims), kind="stable")[:budget]]


def _halve(space: Matrix, rows: Indices, loads: Array, most_rows: int) -> list[Indices]:
    """Halve the rows until each part has at most `most_rows` and a load of at most one."""
    if len(rows) <= most_rows and (loads[rows].sum() <= 1 or len(rows) < 8):
        return [np.sort(rows)]
    order, middle = two_means(space[rows])
    first, second = np.split(rows[order], [middle])
    return _halve(space, second, loads, most_rows) + _halve(space, first, loads, most_rows)


def two_means(X: Matrix) -> tuple[Indices, int]:
    """Order the rows along the line between two means, and say where to cut. No side gets under a quarter."""
    count = X.shape[0]
    fitted = X[:: count // _FITTED_ROWS + 1].astype(np.float64)
    origin = np.zeros(X.shape[1]) if sparse.issparse(X) else fitted.mean(axis=0)
    fitted = fitted if sparse.issparse(X) else fitted - origin
    along = np.random.default_rng(0).normal(size=fitted.shape[0])
    middle = 0.0
    for step in range(16):
        if step < 6:  # Power iterations find the widest direction to start from.
            contrast = along - along.mean()
        elif (side := along > middle).any() and not side.all():
            contrast = side / side.sum() - ~side / (~side).sum()
        direction = contrast @ fitted
        direction /= np.abs(direction).max() or 1.0
        along = fitted @ direction
        above = contrast > 0
        middle = (along[above].mean() + along[~above].mean()) / 2 if above.any() and not above.all() else 0.0
    positions = X @ direction - origin @ direction
    first = np.clip(np.count_nonzero(positions <= middle), count // 4, count - count // 4)
    return np.argsort(positions, kind="stable"), int(first)
