"""Minimise a norm of M(w) = D - Σ wⱼ fⱼfⱼᵀ over weights that sum to one, by Newton's method on a barrier.

Any Z of dual norm at most one proves that no weights get below tr(ZD) - maxⱼ fⱼᵀZfⱼ. Each Newton step
suggests such a Z, so the answer comes with a lower bound however early the search stops.
"""

from dataclasses import dataclass

import numpy as np

from nucal.arrays import Array, slices
from nucal.progress import track
from nucal.theory.barriers import Norm, Smoothed

_MOST_STEPS = 120
_SHRINK = 0.2  # With the 2 and the 0.7 below, this took the fewest eigenproblems on real pools.


@dataclass(frozen=True, eq=False)
class _Point:
    """Weights, with M's eigenvalues and the features in M's eigenbasis."""

    weights: Array
    values: Array
    features: Array

    @classmethod
    def at(cls, weights: Array, features: Array, variances: Array) -> "_Point":
        scaled = features * np.sqrt(weights)[:, None]
        values, vectors = np.linalg.eigh(np.diag(variances) - scaled.T @ scaled)
        return cls(weights, values, features @ vectors)

    def merit(self, norm: Norm, mu: float) -> float:
        return norm.smoothed(self.values, mu).value - mu * float(np.log(self.weights).sum())

    def gradient(self, norm: Norm, mu: float) -> Array:
        return np.asarray(-(self.features**2 @ norm.smoothed(self.values, mu).slopes) - mu / self.weights)


def minimise(norm: Norm, features: Array, variances: Array, tolerance: float) -> tuple[Array, float]:
    """Return the best weights found and a lower bound, `tolerance` apart if rounding allows."""
    count = len(features)
    point = _Point.at(np.full(count, 1 / count), features, variances)
    best, upper, lower = point.weights, float(np.linalg.norm(point.values, norm.order)), 0.0
    terms = count + 2 * len(variances)  # On the central path, the gap is at most this many times μ.
    mu = upper / terms
    for _ in track(range(_MOST_STEPS), "Reweighting"):
        if upper - lower <= tolerance or mu * terms < tolerance / 100:
            break
        smoothed, gradient = norm.smoothed(point.values, mu), point.gradient(norm, mu)
        # The second direction is the path's tangent: how the best weights move as μ shrinks.
        drift = (point.gradient(norm, 0.999 * mu) - gradient) / 0.001
        try:
            step, tangent = _newton_steps(point, smoothed, mu, np.column_stack([gradient, drift])).T
        except np.linalg.LinAlgError:  # Rows are so alike that μ is lost in rounding.
            break
        if centred := -(gradient @ step) < 2 * mu:
            lower = max(lower, _lower_bound(norm, point, smoothed, step))
            step, mu = step + (1 - _SHRINK) * tangent, _SHRINK * mu
        if upper - lower <= tolerance:
            break
        before, point = point, _descend(norm, mu, point, step, features, variances)
        if point is before and not centred:  # Rounding hides any further progress.
            break
        if (value := float(np.linalg.norm(point.values, norm.order))) < upper:
            best, upper = point.weights, value
    return best, lower


def _newton_steps(point: _Point, smoothed: Smoothed, mu: float, gradients: Array) -> Array:
    """Return a step that keeps the weights' sum for each column of `gradients`."""
    features, weights, count = point.features, point.weights, len(point.weights)
    downdate = features**2 @ smoothed.downdate
    hessian = -np.outer(downdate, downdate)
    groups = [(features[:, p != 0], p[p != 0]) for p in smoothed.profiles.T]
    for rows in slices(count, 2**22 // (count * len(groups))):
        products = np.array([(part[rows] * profile) @ part.T for part, profile in groups])
        hessian[rows] += np.einsum("kij,kij->ij", products, np.tensordot(smoothed.couplings, products, 1))
    scaled = hessian * weights * weights[:, None] + mu * np.eye(count)
    system = np.block([[scaled, weights[:, None]], [weights, 0]])
    goals = np.vstack([-gradients * weights[:, None], np.zeros(gradients.shape[1])])
    return np.asarray(np.linalg.solve(system, goals)[:-1] * weights[:, None])


def _descend(norm: Norm, mu: float, point: _Point, step: Array, features: Array, variances: Array) -> _Point:
    """Go as much of `step` as lowers the merit, which may be none."""
    length, merit = 1 / max(1.0, -(step / point.weights).min() / 0.7), point.merit(norm, mu)
    for _ in range(10):
        weights = point.weights + length * step
        trial = _Point.at(weights / weights.sum(), features, variances)
        if trial.merit(norm, mu) < merit:
            return trial
        length /= 2
    return point


def _lower_bound(norm: Norm, point: _Point, smoothed: Smoothed, step: Array) -> float:
    features = point.features
    dual = smoothed.gradient_after(-(features.T * step) @ features)
    pulls = np.einsum("ij,ij->i", features @ dual, features)
    bound = dual.diagonal() @ point.values + point.weights @ pulls - pulls.max()  # As D = M + Σ wⱼ fⱼfⱼᵀ.
    return float(bound / max(np.linalg.norm(np.linalg.eigvalsh(dual), norm.dual_order), 1e-300))
