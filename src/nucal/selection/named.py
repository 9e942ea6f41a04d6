"""The strategies by name, and running one on a request."""

from dataclasses import replace
from functools import partial

import numpy as np

from nucal.arrays import Indices
from nucal.selection.baselines import kennard_stone, nearest_to_centres
from nucal.selection.criteria import MMD, Coverage, Variance
from nucal.selection.discrepancy import Discrepancy
from nucal.selection.nuclear import Nuclear, RoughNuclear, refine_nuclear
from nucal.selection.objective import Term, objective
from nucal.selection.planner import cell_limits, cut, is_exact, sample_size, solve_cells
from nucal.selection.request import Request, Selection, gather
from nucal.selection.search import Problem, Search, solve

SEARCHES: dict[str, type[Search]] = {
    "nuclear": Nuclear,
    "discrepancy": Discrepancy,
    "mmd": MMD,
    "variance": Variance,
    "coverage": Coverage,
}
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
