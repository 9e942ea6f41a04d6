"""Smooth stand-ins for the nuclear and the spectral norm of a symmetric matrix, from its eigenvalues λ.

Each is what the logarithmic barrier of the norm's semi-definite programme leaves once the programme's
other variables are minimised out. It tends to the norm as the barrier's weight μ tends to zero.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from nucal.arrays import Array

_BIN_WIDTH = 0.3  # In asinh(λ / μ). The curvature varies by about this share within a bin.


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A value and its derivatives, in the matrix's eigenbasis.

    The gradient is diag(slopes). A change E alters it by (P C Pᵀ) ∘ E - diag(v) (v · diag E), where P is
    `profiles`, C is `couplings` and v is `downdate`.
    """

    value: float
    slopes: Array
    profiles: Array
    couplings: Array
    downdate: Array

    def gradient_after(self, change: Array) -> Array:
        moved = (self.profiles @ self.couplings @ self.profiles.T) * change
        return np.asarray(moved + np.diag(self.slopes - self.downdate * (self.downdate @ change.diagonal())))


def _smoothed_sum(values: Array, mu: float) -> Smoothed:
    """Close eigenvalues share one curvature, which makes Newton's matrix cheap and only slightly wrong."""
    lengths, places = np.hypot(values, mu), np.arcsinh(values / mu)
    _, bins, counts = np.unique(np.round(places / _BIN_WIDTH), return_inverse=True, return_counts=True)
    centres = np.bincount(bins, places) / counts
    halves = np.cosh(centres / 2)
    couplings = 1 / (2 * mu * np.outer(halves, halves) * np.cosh((centres[:, None] + centres) / 2))
    value = float((lengths - mu * np.log(mu + lengths)).sum())
    return Smoothed(value, values / (mu + lengths), np.eye(len(counts))[bins], couplings, 0 * values)


def _smoothed_largest(values: Array, mu: float) -> Smoothed:
    """The least of t - μ Σ log(t² - λ²) over t."""
    largest = np.abs(values).max()
    room = (largest + np.column_stack([-values, values])) / mu
    excess = brentq(lambda t: (1 / (room + t)).sum() - 1, 0.5, 2 * room.size, xtol=1e-14)
    shares = 1 / (room + excess)
    downdate = (shares**2 @ [1, -1]) / np.sqrt(mu * (shares**2).sum())
    value = float(largest + mu * (excess + np.log(shares).sum()))
    return Smoothed(value, shares @ [1, -1], shares, np.eye(2) / mu, downdate)


@dataclass(frozen=True)
class Norm:
    """A norm of the eigenvalues, by its order for `numpy.linalg.norm`."""

    order: float
    dual_order: float
    smoothed: Callable[[Array, float], Smoothed]


NORMS = {"nuclear": Norm(1, np.inf, _smoothed_sum), "discrepancy": Norm(np.inf, 1, _smoothed_largest)}
