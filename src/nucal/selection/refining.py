"""Exact refinement of a large set under the Nuclear Discrepancy, where the exact greedy is a costly start."""

from dataclasses import replace

import numpy as np

from nucal.arrays import Indices
from nucal.selection.mmd import MMD
from nucal.selection.nuclear import Nuclear
from nucal.selection.rough_nuclear import RoughNuclear
from nucal.selection.search import Picking, Problem, solve

_COSTLY = 5e9  # Candidates times members cubed, to which the greedy's work is proportional.
# Threshold accepting: for one sweep a member gives way even to a slightly worse option.
_HANDICAP = 0.02
_ORDERED_EXACTLY = 100


def refine_nuclear(problem: Problem, sweeps: int) -> Indices:
    """Return picks that no swap improves, most useful first, as `solve(problem, Nuclear, sweeps)` does."""
    if len(problem.candidates) * problem.budget**3 < _COSTLY or sweeps < 3:
        return solve(problem, Nuclear, sweeps)
    exact = Picking(problem, Nuclear)
    for pick in _rough_picks(problem, sweeps):
        exact.take(pick)
    exact.swap(sweeps)
    picks = np.sort(exact.picks)
    return picks[_order(problem.among(picks))]


def _order(problem: Problem) -> Indices:
    """Put the candidates in greedy order. Late places matter least and cost most, so the MMD fills those."""
    early = solve(replace(problem, budget=min(problem.budget, _ORDERED_EXACTLY)), Nuclear)
    late = Picking(problem, MMD)
    for pick in early.tolist():
        late.take(pick)
    late.grow()
    return np.array(late.picks, np.intp)


def _rough_picks(problem: Problem, sweeps: int) -> list[int]:
    picking = Picking(problem, RoughNuclear)
    search = picking.search
    assert isinstance(search, RoughNuclear)
    picking.grow()
    search.handicap = _HANDICAP
    picking.swap(1)
    search.handicap = 0.0
    picking.swap(sweeps)
    return picking.picks
