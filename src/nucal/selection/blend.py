"""A weighted sum of criteria, each on a kernel matrix of its own."""

from collections.abc import Sequence

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.points import Points
from nucal.selection.search import Criterion, Search


class Blend(Search):
    """Minimise Σ weight * criterion. Each criterion must give true scores, not just name its winners."""

    def __init__(
        self, terms: Sequence[tuple[float, Criterion, Points]], points: Points, options: Indices, size: int
    ) -> None:
        super().__init__(points, options, size)
        self.terms = [(weight, criterion(own, options, size)) for weight, criterion, own in terms]
        self.tolerance = sum(weight * search.tolerance for weight, search in self.terms)

    def scores(self, allowed: Array) -> Array:
        return np.asarray(sum(weight * search.scores(allowed) for weight, search in self.terms))

    def scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        return np.asarray(
            sum(weight * search.scores_in_place_of(slot, allowed) for weight, search in self.terms)
        )

    def add(self, option: int) -> None:
        super().add(option)
        for _, search in self.terms:
            search.add(option)

    def replace(self, slot: int, option: int) -> None:
        super().replace(slot, option)
        for _, search in self.terms:
            search.replace(slot, option)
