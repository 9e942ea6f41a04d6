"""What the unlabelled rows teach. It needs no labels, so it is worked out once for a pool."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucal.arrays import Array, Indices, distinct_rows
from nucal.kernels.distances import median_of_pairs, squared_distances
from nucal.models.committee.graph import Graph
from nucal.models.committee.mixtures import Mixtures
from nucal.models.committee.views import Seen, Views
from nucal.pools import Pool, sample_rows

_MOST_ROWS = 5000
_MOST_VALUES = 2**24
FEW_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Survey:
    """A bounded sample of a pool, with what members need of it. Each part is made when first asked for."""

    sample: Seen
    seed: int

    @classmethod
    def of(cls, pool: Pool, seed: int) -> "Survey":
        def make() -> Survey:
            rng = np.random.default_rng(seed)
            first = pool.take(np.arange(min(len(pool), 50)))
            size = np.clip(_MOST_VALUES * first.shape[0] // max(first.size, 1), FEW_ROWS, _MOST_ROWS)
            X = pool.take(sample_rows(len(pool), size, rng)).astype(np.float64, copy=False)
            return cls(Seen(Views.of(X, rng), X), seed)

        return pool.kept(("survey", seed), make)

    @cached_property
    def few(self) -> Seen:
        """A smaller sample, for means and quantiles."""
        X = self.sample.features
        return Seen(self.sample.views, X[sample_rows(X.shape[0], FEW_ROWS, np.random.default_rng(self.seed))])

    @cached_property
    def few_neighbours(self) -> Indices:
        """(rows, neighbours) places in the smaller sample."""
        points = self.graph.place(self.few)
        squared = squared_distances(points, points)
        np.fill_diagonal(squared, np.inf)
        return np.argsort(squared.astype(np.float32), axis=1, kind="stable")[:, : min(5, len(points) - 1)]

    @cached_property
    def median_distance(self) -> float:
        return median_of_pairs(squared_distances(self.few.features[::2], self.few.features[::2]))

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.sample)

    @cached_property
    def modes(self) -> Array:
        return self.graph.modes(np.random.default_rng(self.seed))

    @cached_property
    def mixtures(self) -> Mixtures:
        components = self.sample.components[distinct_rows(self.sample.features)[0]]
        unit = float(self.sample.views.spreads[0])
        return Mixtures.of(components, self.modes, unit, np.random.default_rng(self.seed))
