"""The Nuclear Discrepancy learner, with no eigenproblem for any candidate.

A coarse quadrature rule scores every candidate. Each rule comes with a bound on its error, so all that
are beyond it can be dropped, and finer rules settle the rest. Most picks need only the first two.
"""

from collections.abc import Callable

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.points import Points, Spectrum
from nucal.selection.resolvent import Exchange, Resolvent
from nucal.selection.search import TIE, Search
from nucal.theory.quadrature import Rule, rule

ACCURACIES = (5e-3, 5e-5, 1e-8, 1e-13)
_SWAP_LEVEL = 1


class Nuclear(Search):
    """Minimise Σ|λ(M)|, where M = diag(μ) - c Σ φφᵀ over the members and the candidate."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.spectrum = points.spectrum.of(options)
        self.tolerance = TIE * self.scale
        self.largest = max(self.scale, float(self.spectrum.lengths.max()))
        self.resolvents: dict[int, Resolvent] = {}
        self.exchange: Exchange | None = None
        self.swaps = 0

    def scores(self, allowed: Array) -> Array:
        return self._settle(np.flatnonzero(allowed), first_level=0, without=None)

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        if self.exchange is None:
            self.resolvents.clear()
            self.exchange = Exchange(self._resolvent(_SWAP_LEVEL), self.members)
        changes = np.where(allowed, self.exchange.changes(slot), np.inf)
        errors = self._errors(self.exchange.resolvent.rule, self.size)
        contenders = changes - errors <= (changes + errors).min() + self.tolerance
        if not contenders[self.members[slot]]:
            return changes  # A swap surely helps, so it need not be the very best one.
        return self._settle(np.flatnonzero(contenders), _SWAP_LEVEL + 1, without=slot)

    def replace(self, slot: int, option: int) -> None:
        super().replace(slot, option)
        self.swaps += 1
        if self.exchange is None or self.swaps % max(self.size, 50) == 0:
            self.exchange = None  # Start afresh now and then, so that rounding cannot build up.
        else:
            self.exchange.put(slot, option)

    def _settle(self, alive: Indices, first_level: int, without: int | None) -> Array:
        """Narrow `alive` down with ever finer rules."""
        scores = np.full(len(self.options), np.inf)
        changes = np.zeros(len(alive))
        if len(alive) > 1:
            count = len(self.members) + (without is None)
            changes_at = self._scorer(len(alive), count, without)
            for level in range(first_level, len(ACCURACIES)):
                changes = changes_at(level, alive)
                errors = self._errors(self._rule(level), count)[alive]
                contenders = changes - errors <= (changes + errors).min() + self.tolerance
                alive, changes = alive[contenders], changes[contenders]
                if len(alive) == 1:
                    break
        scores[alive] = changes
        return scores

    def _scorer(self, asking: int, count: int, without: int | None) -> Callable[[int, Indices], Array]:
        """Use Woodbury's identity, unless the set is so large that diagonalising is cheaper."""
        (options, rank), size = self.spectrum.features.shape, len(self.members)
        woodbury = 8 * len(self._rule(0).nodes) * size**2 * (asking + 4 * size)
        if self.spectrum.residuals is not None or woodbury < 8 * rank**3 + 2 * options * rank**2:
            return lambda level, alive: self._resolvent(level).changes(self.members, alive, count, without)
        others = [member for slot, member in enumerate(self.members) if slot != without]
        spectrum: Spectrum = self.spectrum.less(others, 1 / count)

        def changes(level: int, alive: Indices) -> Array:
            resolvent = Resolvent(spectrum.of(alive), self._rule(level), 0)
            return resolvent.total(resolvent.own, count)

        return changes

    def _rule(self, level: int) -> Rule:
        return rule(ACCURACIES[level], self.scale / self.size, self.largest)

    def _resolvent(self, level: int) -> Resolvent:
        if level not in self.resolvents:
            self.resolvents[level] = Resolvent(self.spectrum, self._rule(level), self.size)
        return self.resolvents[level]

    def _errors(self, used: Rule, count: int) -> Array:
        return np.asarray(used.relative / count * self.spectrum.lengths + used.absolute)


class RoughNuclear(Search):
    """For approximate refinement: one coarse rule, and every member at its final weight throughout."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        spectrum = points.spectrum.of(options)
        largest = max(float(spectrum.variances[0]), float(spectrum.lengths.max()) / size, self.scale / size)
        self.exchange = Exchange(Resolvent(spectrum, rule(3e-3, self.scale / size, 2 * largest), size), [])
        self.tolerance = 1e-7 * self.scale / size

    def scores(self, allowed: Array) -> Array:
        return self.exchange.changes()

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        return self.exchange.changes(slot)

    def add(self, option: int) -> None:
        self.exchange.put(len(self.members), option)
        super().add(option)

    def replace(self, slot: int, option: int) -> None:
        self.exchange.put(slot, option)
        super().replace(slot, option)
