"""Telling the rows that are unlike any labelled one."""

from dataclasses import dataclass, replace

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices, squared_norms
from nucal.kernels.distances import squared_distances

_LEAST_COSINE = 0.02
_REACH = 2.0  # As a multiple of the gap that nine rows in ten are within.


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A row's gap is its distance to the nearest labelled row. Beyond `reach`, the row is unfamiliar.

    Rows of one length, such as text, are never far apart, so their distance is divided by the cosine.
    """

    rows: Matrix  # The distinct labelled rows.
    by_angle: bool
    reach: float

    @classmethod
    def of(cls, rows: Matrix, sample: Matrix) -> tuple["Familiarity", Array]:
        """Fit to a sample of the pool. Also return each labelled row's gap to the others."""
        norms = squared_norms(sample)
        low, high = np.quantile(norms, [0.1, 0.9])
        draft = cls(rows, bool(low > 0.95 * high), np.inf)
        squared = squared_distances(rows, rows)
        np.fill_diagonal(squared, np.inf)
        own, pooled = draft._gaps(rows, squared)[1], draft.nearest(sample)[1]
        usual = min(float(np.quantile(gaps[gaps > 0], 0.9)) for gaps in (own, pooled) if gaps.any())
        # However densely the pool is labelled, a row within half its radius is no stranger.
        radius = float(np.sqrt(np.median(squared_distances(sample[:200], sample[:200])) / 2))
        return replace(draft, reach=max(_REACH * usual, radius / 2)), own

    def nearest(self, X: Matrix) -> tuple[Indices, Array, Array]:
        """Return for each row its nearest labelled row, its gap, and its plain distance."""
        parts = (X[part] for part in slices(X.shape[0], 2**21 // self.rows.shape[0]))
        found = [self._gaps(part, squared_distances(part, self.rows)) for part in parts]
        places, gaps, distances = map(np.concatenate, zip(*found, strict=True))
        return places, gaps, distances

    def trust(self, gaps: Array) -> Array:
        """Return a weight that is one for usual gaps, a half at `reach`, and soon near zero beyond."""
        return np.asarray(1 / (1 + ((gaps / self.reach).clip(0.7, 100) - 0.7) ** 2 / 0.09))

    def _gaps(self, X: Matrix, squared: Array) -> tuple[Indices, Array, Array]:
        places = squared.argmin(axis=1)
        least = squared[np.arange(len(places)), places]
        distances = gaps = np.sqrt(least)
        if self.by_angle:
            own, other = squared_norms(X.astype(np.float64)), squared_norms(self.rows)[places]
            cosines = (own + other - least) / (2 * np.maximum(own, other) + 1e-300)
            gaps = distances / np.maximum(cosines, _LEAST_COSINE)
        return places, gaps, distances
