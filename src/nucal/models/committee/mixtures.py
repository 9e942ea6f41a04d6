"""Gaussian mixtures of the unlabelled rows, from coarse to fine, whose memberships serve as features."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nucal.arrays import Array, Indices, squared_norms
from nucal.models.committee.views import Seen

_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_DIMENSIONS = 20
_MOST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Mixtures:
    """A basis of softened memberships. Two rows' product is about the chance that they share a cluster."""

    sizes: Indices  # (mixtures,) how many clusters each has.
    unit: float  # What the principal components are divided by.
    forms: Array  # (monomials, clusters) each cluster's log density, as a quadratic in the components.

    @classmethod
    def of(cls, components: Array, modes: Array, unit: float, rng: np.random.Generator) -> "Mixtures":
        """Fit by EM, starting from k-means on the graph's `modes`, which follow curved clusters."""
        step = -(-len(modes) // _MOST_ROWS)
        points, modes = components[::step, :_DIMENSIONS] / unit, modes[::step]
        monomials = _monomials(points)
        sizes = np.minimum(_SIZES, len(points))
        forms = []
        for size in sizes:
            shares = _k_means(modes, size, rng)
            for _ in range(20 if size < 6 else 6):
                form = _log_densities(monomials.T @ shares, points.var(axis=0) + 1e-9)
                shares = softmax(monomials @ form, axis=1)
                shares[shares < 1e-30] = 0  # Subnormal numbers are slow.
            forms.append(form)
        return cls(sizes, unit, np.hstack(forms))

    def __call__(self, rows: Seen) -> Array:
        logs = _monomials(rows.components[:, :_DIMENSIONS] / self.unit) @ self.forms
        parts = np.split(logs / 2, np.cumsum(self.sizes)[:-1], axis=1)
        shares = np.hstack([softmax(part, axis=1) for part in parts])
        return np.asarray(shares.round(15) / np.sqrt(len(parts)))


def _monomials(points: Array) -> Array:
    """Return the upper triangle of zzᵀ for z = (1, point), which turns each step of EM into one product."""
    extended = np.vstack([np.ones(len(points)), points.T])
    return np.vstack([row * extended[place:] for place, row in enumerate(extended)]).T


def _log_densities(sums: Array, variances: Array) -> Array:
    """Take EM's M step from sums of monomials. Each covariance is shrunk towards the pooled one."""
    width, clusters = len(variances), sums.shape[1]
    i, j = np.triu_indices(width + 1)
    moments = np.zeros((clusters, width + 1, width + 1))
    moments[:, i, j] = moments[:, j, i] = sums.T
    counts = moments[:, 0, 0] + 1e-3
    means = moments[:, 0, 1:] / counts[:, None]
    scatters = moments[:, 1:, 1:] - counts[:, None, None] * means[:, :, None] * means[:, None]
    pooled = (scatters.sum(axis=0) + width * np.diag(variances)) / (counts.sum() + width)
    covariances = (scatters + width * pooled) / (counts + width)[:, None, None]
    centring = np.concatenate([-means[:, :, None], np.tile(np.eye(width), (clusters, 1, 1))], axis=2)
    forms = -centring.transpose(0, 2, 1) @ np.linalg.solve(covariances, centring) / 2
    forms[:, 0, 0] += np.log(counts + 1) - np.linalg.slogdet(covariances)[1] / 2
    return np.asarray((forms[:, i, j] * np.where(i == j, 1, 2)).T)


def _k_means(points: Array, size: int, rng: np.random.Generator) -> Array:
    """Return (rows, size) memberships of zero or one."""
    centres = points[rng.choice(len(points), size, replace=False)]
    for _ in range(6):
        members = np.eye(size)[(squared_norms(centres) - 2 * points @ centres.T).round(9).argmin(axis=1)]
        centres = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    return np.asarray(members)
