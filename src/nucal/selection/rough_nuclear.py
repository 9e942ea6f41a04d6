"""The Nuclear Discrepancy by one coarse rule, with every member at its final weight throughout.

A new member is then a change of rank one. It serves approximate refinement, and starts that of large sets.
"""

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.exchange import Exchange
from nucal.selection.points import Points
from nucal.selection.resolvent import Resolvent
from nucal.selection.search import Search
from nucal.theory.quadrature import rule

_CLOSE = 2e-4  # Of a member's weight: well above what single precision loses.


class RoughNuclear(Search):
    """Scores are in single precision, and close calls in double, so that rounding decides nothing."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        spectrum, self.unit = points.spectrum.of(options), self.scale / size
        largest = max(float(spectrum.variances[0]), float(spectrum.lengths.max()) / size, self.unit)
        self.resolvent = Resolvent(spectrum, rule(3e-3, self.unit, 2 * largest), size)
        self.exchange = Exchange(Resolvent(spectrum.rough, self.resolvent.rule, size), [])
        self.tolerance = 1e-7 * self.unit
        self.handicap = 0.0  # A member gives way to an option that is worse by less than this many units.

    def scores(self, allowed: Array) -> Array:
        return self._scores(None, allowed)

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        return self._scores(slot, allowed)

    def _scores(self, slot: int | None, allowed: Array) -> Array:
        handicaps = np.zeros(len(allowed))
        if slot is not None:
            handicaps[self.members[slot]] = self.handicap * self.unit
        scores = self.exchange.changes(slot) + handicaps
        close = np.flatnonzero(allowed & (scores <= scores[allowed].min() + _CLOSE * self.unit))
        if len(close) > 1:
            scores[close] = self.resolvent.changes(self.members, close, self.size, slot) + handicaps[close]
        return scores

    def add(self, option: int) -> None:
        self.exchange.put(len(self.members), option)
        super().add(option)

    def replace(self, slot: int, option: int) -> None:
        self.exchange.put(slot, option)
        super().replace(slot, option)
