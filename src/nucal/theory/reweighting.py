"""The weights on some rows that bring them closest to a pool, with a proof of how close to best they are.

A norm of M(w) = D - Σ wⱼ fⱼfⱼᵀ is minimised over weights that sum to one, by Newton's method on a smooth
stand-in: what the logarithmic barrier of the norm's semi-definite programme leaves once its other
variables are minimised out. That tends to the norm as the barrier's weight μ tends to zero.

Any Z of dual norm at most one proves that no weights get below tr(ZD) - maxⱼ fⱼᵀZfⱼ. Each Newton step
suggests such a Z, so the answer comes with a lower bound however early the search stops.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from nucal.arrays import Array, slices
from nucal.models.hull import nearest_mixture, points_of
from nucal.progress import track
from nucal.theory.covariance import Embedding

_BIN_WIDTH = 0.3  # In asinh(λ / μ). The curvature varies by about this share within a bin.
_LEADING = 100  # Directions of most variance, which a smaller basis always keeps.
_SHIFTS = (1.0, 0.05)  # Typical sizes of M's negative eigenvalues, in units of the trace over the rows.
_SMALL_RANK = 250
_MOST_STEPS = 120
_SHRINK = 0.2  # With the 2 and the 0.7 below, this took the fewest eigenproblems on real pools.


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


# Each norm's order for `numpy.linalg.norm`, that of its dual, and its smooth stand-in.
_NORMS = {"nuclear": (1, np.inf, _smoothed_sum), "discrepancy": (np.inf, 1, _smoothed_largest)}


def best_weights(embedding: Embedding, criterion: str) -> tuple[Array, float]:
    """Return weights for the embedded rows, and a value that no weights can bring the divergence below."""
    features, variances = embedding.features, embedding.variances
    count = len(features)
    size = max(float(variances.sum()), float((features**2).sum()) / count)
    if size == 0:
        return np.full(count, 1 / count), embedding.remainder * (criterion == "nuclear")
    features, variances = features / np.sqrt(size), variances / size
    if criterion == "mmd":
        weights, lower = _least_mmd(features, variances)
        return weights, float(np.hypot(lower * size, embedding.remainder_norm))

    fewer, their_variances = _in_smaller_basis(features, variances)
    weights, lower = _minimise(criterion, fewer, their_variances)
    if criterion == "nuclear":  # Outside the basis, M is the pool's covariance, whatever the weights.
        lower += variances.sum() - their_variances.sum() + embedding.remainder / size
    return weights, lower * size


def _least_mmd(features: Array, variances: Array) -> tuple[Array, float]:
    """The MMD is the length of a mixture of the matrices fⱼfⱼᵀ - D, so the nearest mixture is best."""
    overlaps = features**2 @ variances
    products = (features @ features.T) ** 2 - overlaps - overlaps[:, None] + variances @ variances
    weights = nearest_mixture(points_of(products / (products.diagonal().max() or 1)))
    matrix = np.diag(variances) - (features.T * weights) @ features
    reach = matrix.diagonal() @ variances - np.einsum("ij,ij->i", features @ matrix, features).max()
    return weights, max(float(reach / max(np.linalg.norm(matrix), 1e-300)), 0.0)


def _in_smaller_basis(features: Array, variances: Array) -> tuple[Array, Array]:
    """Project on a few directions for each row. That can only lower a norm, so lower bounds stay true.

    An eigenvector of M with eigenvalue -s lies in the span of the columns (D + s)⁻¹fⱼ, and a few values
    of s serve for all.
    """
    count, rank = features.shape
    if rank <= max(_SMALL_RANK, _LEADING + (1 + len(_SHIFTS)) * count):
        return features, variances
    rest, shifts = variances[_LEADING:], np.array(_SHIFTS) / count
    columns = [
        features[:, _LEADING:].T * scale[:, None] for scale in (rest**0, *(1 / (rest + s) for s in shifts))
    ]
    basis = np.linalg.qr(np.hstack(columns))[0]
    values, vectors = np.linalg.eigh((basis.T * rest) @ basis)
    projected = features[:, _LEADING:] @ basis @ vectors[:, ::-1]
    return np.hstack([features[:, :_LEADING], projected]), np.append(variances[:_LEADING], values[::-1])


class _Point:
    """Weights, with M's eigenvalues, the features in M's eigenbasis, and the norm."""

    def __init__(self, criterion: str, weights: Array, features: Array, variances: Array) -> None:
        order, self.dual_order, self.smoothed = _NORMS[criterion]
        scaled = features * np.sqrt(weights)[:, None]
        self.values, vectors = np.linalg.eigh(np.diag(variances) - scaled.T @ scaled)
        self.weights, self.features = weights, features @ vectors
        self.norm = float(np.linalg.norm(self.values, order))

    def merit(self, mu: float) -> float:
        return self.smoothed(self.values, mu).value - mu * float(np.log(self.weights).sum())

    def gradient(self, mu: float) -> Array:
        return np.asarray(-(self.features**2 @ self.smoothed(self.values, mu).slopes) - mu / self.weights)

    def newton_steps(self, mu: float) -> Array:
        """Return Newton's step, and how the best weights move as μ shrinks. Both keep the weights' sum."""
        smoothed, weights, count = self.smoothed(self.values, mu), self.weights, len(self.weights)
        downdate = self.features**2 @ smoothed.downdate
        hessian = -np.outer(downdate, downdate)
        groups = [(self.features[:, p != 0], p[p != 0]) for p in smoothed.profiles.T]
        for rows in slices(count, 2**22 // (count * len(groups))):
            products = np.array([(part[rows] * profile) @ part.T for part, profile in groups])
            hessian[rows] += np.einsum("kij,kij->ij", products, np.tensordot(smoothed.couplings, products, 1))
        scaled = hessian * weights * weights[:, None] + mu * np.eye(count)
        system = np.block([[scaled, weights[:, None]], [weights, 0]])
        gradients = np.array([self.gradient(mu), (self.gradient(0.999 * mu) - self.gradient(mu)) / 0.001])
        goals = np.vstack([-(gradients * weights).T, [0, 0]])
        return np.asarray(np.linalg.solve(system, goals)[:-1].T * weights)

    def lower_bound(self, mu: float, step: Array) -> float:
        """Return the bound from the Z that `step` suggests, which is the gradient after it."""
        smoothed, features = self.smoothed(self.values, mu), self.features
        change, downdate = -(features.T * step) @ features, smoothed.downdate
        dual = (smoothed.profiles @ smoothed.couplings @ smoothed.profiles.T) * change
        dual += np.diag(smoothed.slopes - downdate * (downdate @ change.diagonal()))
        pulls = np.einsum("ij,ij->i", features @ dual, features)
        bound = dual.diagonal() @ self.values + self.weights @ pulls - pulls.max()  # As D = M + Σ wⱼ fⱼfⱼᵀ.
        return float(bound / max(np.linalg.norm(np.linalg.eigvalsh(dual), self.dual_order), 1e-300))


def _minimise(criterion: str, features: Array, variances: Array) -> tuple[Array, float]:
    """Return the best weights found and a lower bound, which are close if rounding allows."""
    count, rank = features.shape
    best = point = _Point(criterion, np.full(count, 1 / count), features, variances)
    tolerance = max(point.norm * (1e-7 if rank <= _SMALL_RANK else 1e-4), 1e-12)
    terms = count + 2 * rank  # On the central path, the gap is at most this many times μ.
    mu, lower = point.norm / terms, 0.0
    for _ in track(range(_MOST_STEPS), "Reweighting"):
        if best.norm - lower <= tolerance or mu * terms < tolerance / 100:
            break
        try:
            step, tangent = point.newton_steps(mu)
        except np.linalg.LinAlgError:  # Rows are so alike that μ is lost in rounding.
            break
        if is_centred := -(point.gradient(mu) @ step) < 2 * mu:
            lower = max(lower, point.lower_bound(mu, step))
            step, mu = step + (1 - _SHRINK) * tangent, _SHRINK * mu
        # Go as much of the step as lowers the merit, which may be none.
        step /= max(1.0, -(step / point.weights).min() / 0.7)
        moves = (point.weights + step / 2**halvings for halvings in range(10))
        trials = (_Point(criterion, weights / weights.sum(), features, variances) for weights in moves)
        better = next((trial for trial in trials if trial.merit(mu) < point.merit(mu)), None)
        if better is None and not is_centred:  # Rounding hides any further progress.
            break
        point = better or point
        best = point if point.norm < best.norm else best
    return best.weights, lower
