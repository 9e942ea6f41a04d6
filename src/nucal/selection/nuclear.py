"""The Nuclear Discrepancy learner, with no eigenproblem for any candidate.

A coarse quadrature rule scores every candidate. Each rule comes with a bound on its error, so all that
are beyond it can be dropped, and finer rules settle the rest. Most picks need only the first two.
"""

from dataclasses import replace

import numpy as np

from nucal.arrays import Array, Indices
from nucal.parallel import Map, sharing_threads
from nucal.selection.criteria import MMD
from nucal.selection.resolvent import Exchange, Resolvent, Screen
from nucal.selection.search import TIE, Picking, Points, Problem, Search, solve
from nucal.theory.quadrature import Rule, rule

ACCURACIES = (5e-3, 5e-5, 1e-8, 1e-13)
_SWAP_LEVEL = 1
_COSTLY_VALUES = 2**21
_CLOSE = 2e-4  # Of a member's weight: well above what single precision loses.
_COSTLY = 5e9  # Candidates times members cubed, to which the greedy's work is proportional.
# Threshold accepting: for one sweep a member gives way even to a slightly worse option.
_HANDICAP = 0.02
_ORDERED_EXACTLY = 100


class Nuclear(Search):
    """Minimise Σ|λ(M)|, where M = diag(μ) - c Σ φφᵀ over the members and the candidate."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.spectrum = points.spectrum.of(options)
        self.tolerance = TIE * self.scale
        self.largest = max(self.scale, float(self.spectrum.lengths.max()))
        self.overlaps = np.zeros(2)  # Σ φᵀ diag(μ) φ over the members, and Σ k² over their pairs.
        self.swaps = 0
        self._set_rules(0, 0.0)

    def _set_rules(self, horizon: int, reach: float) -> None:
        """Use rules for sets of up to `horizon` members, whose |λ| are at most `reach`."""
        self.horizon, self.reach = horizon, reach
        self.resolvents: dict[int, Resolvent] = {}
        self.screen: Screen | None = None
        self.exchange: Exchange | None = None

    def put(self, slot: int, option: int) -> None:
        if slot == len(self.members):
            new = self.spectrum.features[option]
            # Not by BLAS, whose threads would then spin, and hold up those of the next pick.
            kernel = np.einsum("ij,j->i", self.spectrum.features[self.members], new)
            self.overlaps += new**2 @ self.spectrum.variances, 2 * kernel @ kernel + (new @ new) ** 2
        else:
            self.swaps += 1
        if self.swaps % max(self.size, 50) == 0:
            self.exchange = None  # Start afresh now and then, so that rounding cannot build up.
        if self.exchange is not None:
            self.exchange.put(slot, option)
        super().put(slot, option)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is not None:
            return self._scores_in_place_of(without, allowed)
        count, alive = len(self.members) + 1, np.flatnonzero(allowed)
        # The narrower the spectrum, the fewer nodes a rule needs.
        if (reach := self._reach(count)) > self.reach or count > self.horizon:
            horizon = self.size
            while horizon // 4 >= count + 8:  # New rules mean new tables, so the last change comes early.
                horizon //= 4
            self._set_rules(horizon, min(1.2 * reach, self.largest))
        if len(alive) <= 2 * count or not self._woodbury_pays(len(alive)):
            return self._settle(alive, first_level=0, without=None)
        if self.screen is None:
            self.screen = Screen(Resolvent(self.spectrum.rough, self._rule(0), self.horizon))
        # The products are too small for BLAS to share out well, but the nodes are independent.
        with sharing_threads(self.spectrum.features.size > _COSTLY_VALUES) as each:
            self.screen.follow(self.members, each)
            errors = self._errors(0, count)
            alive = self._contenders(alive, *self.screen.changes(errors))
            self.screen.refresh(alive, errors[alive], each)
            return self._settle(self._contenders(alive, *self.screen.changes(errors)), 1, None, each)

    def _reach(self, count: int) -> float:
        """Bound |λ(M)| with any candidate or none, through the Frobenius norm."""
        variances = self.spectrum.variances
        square = variances @ variances - 2 * self.overlaps[0] / count + self.overlaps[1] / count**2
        reach = np.sqrt(max(square, 0)) + self.spectrum.lengths.max() / count + 1e-7 * self.largest
        return self.largest if self.spectrum.residuals.any() else min(float(reach), self.largest)

    def _scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        if self.exchange is None:
            self._set_rules(self.size, self.largest)
            self.exchange = Exchange(self._resolvent(_SWAP_LEVEL), self.members)
        changes, errors = self.exchange.changes(slot), self._errors(_SWAP_LEVEL, self.size)
        alive = self._contenders(np.flatnonzero(allowed), changes, errors)
        if self.members[slot] not in alive:
            return changes  # A swap surely helps, so it need not be the very best one.
        return self._settle(alive, _SWAP_LEVEL + 1, without=slot)

    def _settle(self, alive: Indices, first_level: int, without: int | None, each: Map = map) -> Array:
        """Narrow `alive` down with ever finer rules."""
        count, changes = len(self.members) + (without is None), np.zeros(len(self.options))
        is_direct = len(alive) > 1 and not self._woodbury_pays(len(alive))
        turned = self.spectrum.less(self.others(without), 1 / count) if is_direct else None
        for level in range(first_level, len(ACCURACIES)):
            if len(alive) == 1:
                break
            if turned is None:
                changes[alive] = self._resolvent(level).changes(self.members, alive, count, without, each)
            else:
                resolvent = Resolvent(turned.of(alive), self._rule(level), 0)
                changes[alive] = resolvent.total(resolvent.own, count)
            alive = self._contenders(alive, changes, self._errors(level, count))
        return self.only(alive, changes[alive])

    def _contenders(self, alive: Indices, changes: Array, errors: Array) -> Indices:
        """Return those of `alive` that may be best, from all options' changes and bounds on their errors."""
        return alive.compress((changes - errors)[alive] <= (changes + errors)[alive].min() + self.tolerance)

    def _woodbury_pays(self, asking: int) -> bool:
        """Tell whether Woodbury's identity is cheaper than diagonalising M, as it is for a small set."""
        (options, rank), size = self.spectrum.features.shape, len(self.members)
        woodbury = 40 * size**2 * (asking + 6 * size)
        return bool(self.spectrum.residuals.any()) or woodbury < 8 * rank**3 + 2 * options * rank**2

    def _rule(self, level: int) -> Rule:
        return rule(ACCURACIES[level], self.scale / self.horizon, self.reach)

    def _resolvent(self, level: int) -> Resolvent:
        if level not in self.resolvents:
            self.resolvents[level] = Resolvent(self.spectrum, self._rule(level), self.horizon)
        return self.resolvents[level]

    def _errors(self, level: int, count: int) -> Array:
        used = self._rule(level)
        return np.asarray(used.relative / count * self.spectrum.lengths + used.absolute)


class RoughNuclear(Search):
    """One coarse rule, with every member at its final weight, so that a new one is a change of rank one.

    It serves approximate refinement, and starts that of large sets, where the exact greedy is costly.
    Scores are in single precision, and close calls in double, so that rounding decides nothing.
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        spectrum, self.unit = points.spectrum.of(options), self.scale / size
        largest = max(float(spectrum.variances[0]), float(spectrum.lengths.max()) / size, self.unit)
        self.resolvent = Resolvent(spectrum, rule(3e-3, self.unit, 2 * largest), size)
        self.exchange = Exchange(Resolvent(spectrum.rough, self.resolvent.rule, size), [])
        self.tolerance = 1e-7 * self.unit
        self.handicap = 0.0  # A member gives way to an option that is worse by less than this many units.

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        handicaps = np.zeros(len(allowed))
        if without is not None:
            handicaps[self.members[without]] = self.handicap * self.unit
        scores = self.exchange.changes(without) + handicaps
        close = np.flatnonzero(allowed & (scores <= scores[allowed].min() + _CLOSE * self.unit))
        if len(close) > 1:
            scores[close] = self.resolvent.changes(self.members, close, self.size, without) + handicaps[close]
        return scores

    def put(self, slot: int, option: int) -> None:
        self.exchange.put(slot, option)
        super().put(slot, option)


def refine_nuclear(problem: Problem, sweeps: int) -> Indices:
    """Return picks that no swap improves, most useful first, as `solve(problem, Nuclear, sweeps)` does."""
    if len(problem.candidates) * problem.budget**3 < _COSTLY or sweeps < 3:
        return solve(problem, Nuclear, sweeps)
    rough = Picking(problem, RoughNuclear).grow()
    assert isinstance(rough.search, RoughNuclear)
    rough.search.handicap = _HANDICAP
    rough.swap(1)
    rough.search.handicap = 0.0
    picks = np.sort(Picking(problem, Nuclear, rough.swap(sweeps).picks).swap(sweeps).picks)
    # Put them in greedy order. Late places matter least and cost most, so the MMD fills those.
    chosen = problem.among(picks)
    early = solve(replace(chosen, budget=min(problem.budget, _ORDERED_EXACTLY)), Nuclear)
    return picks[Picking(chosen, MMD, early.tolist()).grow().picks]
