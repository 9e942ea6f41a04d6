"""Cutting a problem into cells of nearby rows, each solved alone, so that the cost is linear in the budget."""

import heapq
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.parallel import in_threads
from nucal.progress import track
from nucal.selection.baselines import coordinates
from nucal.selection.search import Problem

_FITTED_ROWS = 1000
_LANDMARKS = 256


def solve_in_cells(
    problem: Problem, solve: Callable[[Problem], Indices], most_rows: int, most_members: int
) -> Indices:
    """Solve cells of at most so many rows, and so many picks and labelled rows. Return the picks, merged."""
    points, members = problem.points, len(problem.labelled) + problem.budget
    if len(points) <= most_rows and members <= most_members:
        return solve(problem)
    cells = _cut(coordinates(points, _LANDMARKS), points.weights * members / most_members, most_rows)
    cell_of, place = np.empty((2, len(points)), np.intp)
    for number, cell in enumerate(cells):
        cell_of[cell], place[cell] = number, np.arange(len(cell))
    labelled = _grouped(cell_of[problem.labelled], len(cells))
    candidates = _grouped(cell_of[problem.candidates], len(cells))
    masses = np.bincount(cell_of, points.weights)
    turns = apportion(
        masses, [len(rows) for rows in labelled], [len(rows) for rows in candidates], problem.budget
    )

    def solve_cell(number: int) -> Indices:
        cell, own = cells[number], candidates[number]
        weights = points.weights[cell] if masses[number] else np.ones(len(cell))
        part = Problem(
            replace(points, rows=points.rows[cell], weights=weights / weights.sum()),
            place[problem.labelled[labelled[number]]],
            place[problem.candidates[own]],
            int(np.count_nonzero(turns == number)),
        )
        return own[solve(part)]

    busy = np.unique(turns).tolist()
    picks = np.empty(problem.budget, np.intp)
    for found, number in zip(track(in_threads(solve_cell, busy), "Picking", len(busy)), busy, strict=True):
        picks[turns == number] = found
    return picks


def apportion(masses: Array, held: list[int], room: list[int], budget: int) -> Indices:
    """Return the cell of each pick in turn, so that every prefix follows the masses (Sainte-Laguë's rule)."""
    given = [0] * len(masses)

    def claim(cell: int) -> tuple[float, int]:
        return -round(float(masses[cell]), 12) / (held[cell] + given[cell] + 0.5), cell

    queue = sorted(claim(cell) for cell in range(len(masses)) if room[cell])
    turns = np.empty(budget, np.intp)
    for turn in range(budget):
        turns[turn] = cell = heapq.heappop(queue)[1]
        given[cell] += 1
        if given[cell] < room[cell]:
            heapq.heappush(queue, claim(cell))
    return turns


def _grouped(groups: Indices, count: int) -> list[Indices]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=count))[:-1])


def _cut(space: Matrix, loads: Array, most_rows: int) -> list[Indices]:
    """Halve the rows until each part has at most `most_rows` and a load of at most one."""
    cells, pending = [], [np.arange(space.shape[0])]
    while pending:
        rows = pending.pop()
        if len(rows) <= most_rows and (loads[rows].sum() <= 1 or len(rows) < 8):
            cells.append(np.sort(rows))
        else:
            order, cut = _two_means(space[rows])
            pending += [rows[order[:cut]], rows[order[cut:]]]
    return cells


def _two_means(X: Matrix) -> tuple[Indices, int]:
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
    cut = np.clip(np.count_nonzero(positions <= middle), count // 4, count - count // 4)
    return np.argsort(positions, kind="stable"), int(cut)
