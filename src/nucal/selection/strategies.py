"""The strategies by name, and running one on a request."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nucal.arrays import Array, Indices
from nucal.kernels import Kernel
from nucal.selection.baselines import kennard_stone, nearest_to_centres
from nucal.selection.coverage import Coverage
from nucal.selection.discrepancy import Discrepancy
from nucal.selection.mmd import MMD
from nucal.selection.nuclear import Nuclear
from nucal.selection.objective import estimated_curve, exact_curve
from nucal.selection.request import Request, gather
from nucal.selection.result import Selection
from nucal.selection.search import Problem, Search, solve
from nucal.selection.variance import Variance

SEARCHES: dict[str, type[Search]] = {
    "nuclear": Nuclear,
    "discrepancy": Discrepancy,
    "mmd": MMD,
    "variance": Variance,
    "coverage": Coverage,
}
BASELINES: dict[str, Callable[[Problem, int], Indices]] = {
    "kmeans": nearest_to_centres,
    "kcenter": kennard_stone,
}
STRATEGIES = ("auto", *SEARCHES, "random", *BASELINES)

MOST_SWEEPS = 100


def run(request: Request, strategy: str, *, sweeps: int, solver: str, reported: Kernel) -> Selection:
    """Run a named strategy. `reported` is the request's kernel as the caller would write it."""
    if strategy == "random" or not request.budget:
        ranks = request.rng().choice(request.remaining, request.budget, replace=False)
        empty = partial(np.empty, 0) if strategy in SEARCHES else None
        return Selection(request.free_rows(ranks), strategy, reported, "exact", False, empty)
    exact = solver == "exact" or (solver == "auto" and request.rows <= 4000)
    solver = "exact" if exact else "approximate"
    problem, rows = gather(request, None if exact else max(3000, 2 * request.budget))
    if strategy in BASELINES:
        return Selection(rows[BASELINES[strategy](problem, request.seed)], strategy, reported, solver, False)
    picks = solve(problem, SEARCHES[strategy], sweeps)
    curve: Callable[[], Array]
    if exact:
        members = np.concatenate([problem.labelled, problem.candidates[picks]])
        curve = partial(exact_curve, strategy, replace(problem.points), members, len(problem.labelled))
    else:
        curve = partial(estimated_curve, strategy, request, rows[picks])
    return Selection(rows[picks], strategy, reported, solver, bool(sweeps), curve)
