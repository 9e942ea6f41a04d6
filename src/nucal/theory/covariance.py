"""Rows in the eigenbasis of a pool's kernel covariance, and the three divergences that follow.

With φ(x) a row's features, M = mean of φφᵀ over the pool - mean over the labelled rows. The Nuclear
Discrepancy is Σ|λ(M)|, the MMD is √Σλ², and the Discrepancy is max|λ|, all without the factor 4Λ².
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices, stack
from nucal.kernels import Kernel
from nucal.kernels.base import diagonal, gram
from nucal.kernels.factors import diagonalise, pivoted_cholesky
from nucal.memory import fits, require_memory
from nucal.pools import Pool, sample_rows
from nucal.progress import track
from nucal.theory.quadrature import real_times_complex, rule

CRITERIA = ("nuclear", "discrepancy", "mmd")

EXACT_ROWS = 4000
# An estimate projects this many pool rows on the span of the rows asked for and of so many landmarks.
SAMPLE_ROWS = 20_000
LANDMARKS = 1000


@dataclass(frozen=True, eq=False)
class Embedding:
    """Some rows' features, such that M = diag(variances) - Σⱼ wⱼ fⱼfⱼᵀ. Members are positions among them."""

    features: Array  # (rows, rank)
    variances: Array  # (rank,) falling
    remainder: float = 0.0  # The pool's variance outside the basis: many small, positive eigenvalues of M.
    is_estimate: bool = False

    def eigenvalues(self, members: Indices, weights: Array | None = None) -> Array:
        """Return M's eigenvalues, rising. `weights` sum to one, and are equal by default. O(rank³)."""
        scaled = self._scaled(members, weights)
        return np.linalg.eigvalsh(np.diag(self.variances) - scaled.T @ scaled)

    def divergence(self, criterion: str, members: Indices, weights: Array | None = None) -> float:
        """Return one of the three divergences between the pool and `members`."""
        scaled = self._scaled(members, weights)
        if criterion == "mmd":
            return self._frobenius_norm(scaled)
        if criterion == "discrepancy" and scaled.shape[1] > 100:
            try:
                return self._spectral_norm(scaled)
            except ArpackError:
                pass  # Lanczos breaks down when M is zero; the dense solver does not.
        if criterion == "nuclear" and self._determinants_pay([len(scaled)]):
            return float(self._nuclear_norms(scaled, [len(scaled)], [1.0])[0])
        sizes = np.abs(self.eigenvalues(members, weights))
        return float(sizes.sum() + self.remainder if criterion == "nuclear" else sizes.max())

    def curve(self, criterion: str, order: Indices, sizes: Sequence[int] | Indices) -> Array:
        """Return the divergence of order[:size] for each size."""
        counts = [int(size) for size in sizes]
        if criterion == "nuclear" and counts and self._determinants_pay(counts):
            features = self.features[np.asarray(order)[: max(counts)]]
            return self._nuclear_norms(features, counts, [1 / count for count in counts])
        return np.array([self.divergence(criterion, order[:count]) for count in counts])

    def _scaled(self, members: Indices, weights: Array | None) -> Array:
        shares = np.full(len(members), 1 / len(members)) if weights is None else weights
        return np.asarray(self.features[members] * np.sqrt(shares)[:, None])

    def _frobenius_norm(self, scaled: Array) -> float:
        pool_term = self.variances @ self.variances
        square = pool_term - 2 * (scaled**2 @ self.variances).sum() + ((scaled @ scaled.T) ** 2).sum()
        if square > 1e-5 * pool_term:
            return float(np.sqrt(square))
        return float(np.linalg.norm(np.diag(self.variances) - scaled.T @ scaled))  # The sums cancelled.

    def _spectral_norm(self, scaled: Array) -> float:
        rank = len(self.variances)
        size = max(self.variances[0], 1e-300)  # ARPACK's stopping rule has an absolute floor.
        M = LinearOperator(
            (rank, rank), lambda v: (self.variances * v - scaled @ v @ scaled) / size, dtype=float
        )
        start = np.random.default_rng(0).normal(size=rank)
        return float(
            size * np.abs(eigsh(M, 2, v0=start, tol=1e-13, maxiter=50, return_eigenvectors=False)).max()
        )

    def _determinants_pay(self, counts: list[int]) -> bool:
        rank, nodes = len(self.variances), 15 if self.is_estimate else 100
        determinants = nodes * (4 * max(counts) ** 2 * rank + sum(3 * q**3 + 5e5 for q in counts))
        return bool(self.variances[0] > 0) and determinants < 4 * rank**3 * len(counts)

    def _nuclear_norms(self, features: Array, counts: list[int], shares: list[float]) -> Array:
        """Return ‖diag(variances) - share * Σ ffᵀ‖* over the first `count` features, for each pair."""
        lengths = np.einsum("ij,ij->i", features, features)
        trace = float(self.variances.sum())
        largest = max(trace, *(share * lengths[:q].sum() for q, share in zip(counts, shares, strict=True)))
        chosen = rule(1e-4 if self.is_estimate else 1e-13, trace / max(counts), largest)
        norms = np.full(len(counts), trace + self.remainder)
        for node, weight in zip(chosen.nodes, chosen.weights, strict=True):
            block = real_times_complex(features, (features / (self.variances - 1j * node)).T)
            for i, (count, share) in enumerate(zip(counts, shares, strict=True)):
                norms[i] += weight * np.linalg.slogdet(np.eye(count) - share * block[:count, :count])[1]
        return np.asarray(np.maximum(norms, 0))


def exact_bytes(points: int) -> int:
    """Return the memory that diagonalising the covariance of so many rows takes at its peak."""
    return 5 * 8 * points**2


def embed(
    pool: Pool,
    kernel: Kernel,
    rows: Indices,
    *,
    target: Pool | None = None,
    solver: str = "auto",
    seed: int = 0,
) -> Embedding:
    """Embed `rows` of the pool, in the covariance of the pool or of `target`. The kernel must be bound."""
    population = pool if target is None else target
    points = len(population) + (0 if target is None else len(rows))
    if solver == "exact":
        require_memory(exact_bytes(points), points)
    elif solver == "approximate" or points > EXACT_ROWS or not fits(exact_bytes(points)):
        sample = sample_rows(len(population), SAMPLE_ROWS, rng := np.random.default_rng([seed, 1]))
        return _estimate(kernel, population.take(rng.permutation(sample)), pool.take(rows))
    X = population.take(np.arange(len(population)))
    if target is not None:
        X, rows = stack([X, pool.take(rows)]), np.arange(len(target), points)
    first, group = distinct_rows(X)
    weights = np.bincount(group[: len(population)], minlength=len(first)) / len(population)
    features, variances = diagonalise(gram(kernel, X[first]), weights)
    return Embedding(features[group[rows]], variances)


def _estimate(kernel: Kernel, sample: Matrix, rows: Matrix) -> Embedding:
    """Project on a span that holds `rows` exactly. M's negative part lies almost wholly in it."""
    landmarks = stack([rows, sample[:LANDMARKS]])
    factor, pivots = pivoted_cholesky(gram(kernel, landmarks), tolerance=1e-10)
    basis, count = landmarks[pivots], sample.shape[0]
    covariance = np.zeros((len(pivots), len(pivots)))
    if factor.any():
        for block in track(list(slices(count, 2048)), "Estimating"):
            projected = solve_triangular(factor[pivots], gram(kernel, basis, sample[block]), lower=True)
            covariance += projected @ projected.T / count
    variances, vectors = np.linalg.eigh(covariance)
    variances = np.maximum(variances[::-1], 0)
    remainder = max(float(diagonal(kernel, sample).mean() - variances.sum()), 0.0)
    return Embedding(factor[: rows.shape[0]] @ vectors[:, ::-1], variances, remainder, is_estimate=True)
