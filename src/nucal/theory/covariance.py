"""Rows in the eigenbasis of a pool's kernel covariance, and the three divergences that follow.

With φ(x) a row's features, M = mean of φφᵀ over the pool - mean over the labelled rows. The Nuclear
Discrepancy is Σ|λ(M)|, the MMD is √Σλ², and the Discrepancy is max|λ|, all without the factor 4Λ².
A large pool's covariance is estimated from a sample that is projected on a few rows' span.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, eigvalsh, get_lapack_funcs, lapack

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices, stack
from nucal.kernels.base import Kernel, diagonal, gram
from nucal.kernels.factors import diagonalise, pivoted_cholesky
from nucal.pools import Pool, sample_rows
from nucal.progress import track
from nucal.resources import fits, require_memory
from nucal.theory.quadrature import rule

CRITERIA = ("nuclear", "discrepancy", "mmd")

EXACT_ROWS = 4000
# An estimate projects this many pool rows on the span of the rows asked for and of so many landmarks.
SAMPLE_ROWS = 20_000
LANDMARKS = 700
_SINGLE_RANK = 300  # Above this rank, an estimate's eigenvalues are found in single precision.
_BLOCK_ROWS = 2048
_PAIRED_ROWS = 1500  # The pairs among so many rows tell what the span misses.
_EXTENDED = 200  # The leading directions, which are followed out of the span.
_SINGLE_FROM = 1e9  # Operations. Below this, single precision would save nothing worth its digits.


@dataclass(frozen=True, eq=False)
class Embedding:
    """Some rows' features, such that M = diag(variances) - Σⱼ wⱼ fⱼfⱼᵀ. Members are positions among them."""

    features: Array  # (rows, rank)
    variances: Array  # (rank,) falling
    remainder: float = 0.0  # The pool's variance outside the basis: many small, positive eigenvalues of M.
    remainder_norm: float = 0.0  # What lies outside the basis adds the square of this to the MMD's.
    is_estimate: bool = False  # If so, four digits will do.

    def eigenvalues(self, members: Indices, weights: Array | None = None) -> Array:
        """Return M's eigenvalues, rising. `weights` sum to one, and are equal by default. O(rank³)."""
        scaled = self._scaled(members, weights)
        return np.linalg.eigvalsh(np.diag(self.variances) - scaled.T @ scaled)

    def divergence(self, criterion: str, members: Indices, weights: Array | None = None) -> float:
        """Return one of the three divergences between the pool and `members`."""
        scaled = self._scaled(members, weights)
        if criterion == "mmd":
            return float(np.hypot(self._frobenius_norm(scaled), self.remainder_norm))
        if criterion == "discrepancy" and scaled.shape[1] > 100 and (norm := self._spectral_norm(scaled)):
            return norm
        if criterion == "nuclear" and self._determinants_pay([len(scaled)]):
            return float(self._nuclear_norms(scaled, [len(scaled)], [1.0])[0])
        if self.is_estimate and scaled.shape[1] > _SINGLE_RANK:
            sizes = np.abs(self._rough_eigenvalues(scaled))
        else:
            sizes = np.abs(self.eigenvalues(members, weights))
        return float(sizes.sum() + self.remainder if criterion == "nuclear" else sizes.max())

    def divergences(self, members: Indices) -> dict[str, float]:
        """Return all three divergences, by criterion."""
        return {criterion: self.divergence(criterion, members) for criterion in CRITERIA}

    def curve(self, criterion: str, sizes: Indices) -> Array:
        """Return the divergence of the first so many rows, for each of `sizes`."""
        counts = sizes.tolist()
        if criterion == "nuclear" and self._determinants_pay(counts):
            return self._nuclear_norms(self.features[: max(counts)], counts, [1 / count for count in counts])
        return np.array([self.divergence(criterion, np.arange(count)) for count in counts])

    def _scaled(self, members: Indices, weights: Array | None) -> Array:
        shares = np.full(len(members), 1 / len(members)) if weights is None else weights
        return np.asarray(self.features[members] * np.sqrt(shares)[:, None])

    def _unit(self, scaled: Array) -> float:
        """Return a bound on M's eigenvalues. Measured in it, their squares neither overflow nor vanish."""
        return float(max(self.variances.sum(), np.vdot(scaled, scaled))) or 1.0

    def _rough_eigenvalues(self, scaled: Array) -> Array:
        unit = self._unit(scaled)
        narrow = single(scaled / np.sqrt(unit))
        matrix = np.diag(single(self.variances / unit)) - narrow.T @ narrow
        return np.asarray(eigvalsh(matrix.T, lower=False, overwrite_a=True), np.float64) * unit

    def _frobenius_norm(self, scaled: Array) -> float:
        unit = self._unit(scaled)
        scaled, variances = scaled / np.sqrt(unit), self.variances / unit
        pool_term = variances @ variances
        products = scaled @ scaled.T if len(scaled) < scaled.shape[1] else scaled.T @ scaled
        square = pool_term - 2 * (scaled**2 @ variances).sum() + np.vdot(products, products)
        if square > 1e-5 * pool_term:
            return unit * float(np.sqrt(square))
        return unit * float(np.linalg.norm(np.diag(variances) - scaled.T @ scaled))  # The sums cancelled.

    def _spectral_norm(self, scaled: Array) -> float | None:
        """Return max|λ| by Lanczos, or None if that breaks down, as it does when M is zero."""
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        rank = len(self.variances)
        size = max(self.variances[0], 1e-300)  # ARPACK's stopping rule has an absolute floor.
        M = LinearOperator(
            (rank, rank), lambda v: (self.variances * v - scaled @ v @ scaled) / size, dtype=float
        )
        start = np.random.default_rng(0).normal(size=rank)
        tolerance = 1e-6 if self.is_estimate else 1e-13
        try:
            values = eigsh(M, 2, v0=start, tol=tolerance, maxiter=50, return_eigenvectors=False)
        except ArpackError:
            return None
        return float(size * np.abs(values).max())

    def _determinants_pay(self, counts: list[int]) -> bool:
        rank, nodes = len(self.variances), 15 if self.is_estimate else 100
        determinants = nodes * (4 * max(counts) ** 2 * rank + sum(3 * q**3 + 5e5 for q in counts))
        return bool(self.variances[0] > 0) and determinants < 4 * rank**3 * len(counts)

    def _nuclear_norms(self, features: Array, counts: list[int], shares: list[float]) -> Array:
        """Return ‖diag(variances) - share * Σ ffᵀ‖* over the first `count` features, for each pair."""
        lengths = np.einsum("ij,ij->i", features, features)
        trace = float(self.variances.sum())
        largest = max(trace, *(share * lengths[:q].sum() for q, share in zip(counts, shares, strict=True)))
        chosen = rule(1e-4 if self.is_estimate else 1e-13, trace / max(counts) / largest, 1.0)
        features, variances = features / np.sqrt(largest), self.variances / largest
        if self.is_estimate:
            features = single(features)
        block = np.empty((len(features),) * 2, np.result_type(features, np.complex64))
        factorise = get_lapack_funcs("getrf", (block,))
        norms = np.full(len(counts), trace + self.remainder)
        for node, weight in zip(chosen.nodes, largest * chosen.weights, strict=True):
            # Both parts of 1 / (μ - it) are positive, so each is a symmetric product, at half the work.
            for part, top in ((block.real, variances), (block.imag, node)):
                half = features * np.sqrt(top / (variances**2 + node**2)).astype(features.dtype)
                part[:] = half @ half.T
            for i, (count, share) in enumerate(zip(counts, shares, strict=True)):
                matrix = block[:count, :count] * -share
                matrix.flat[:: count + 1] += 1
                pivots = factorise(matrix.T, overwrite_a=True)[0].diagonal()
                norms[i] += weight * np.log(np.abs(pivots.astype(complex))).sum()
        return np.asarray(np.maximum(norms, 0))


def exact_bytes(points: int) -> int:
    """Return the memory that diagonalising the covariance of so many rows takes at its peak."""
    return 5 * 8 * points**2


def require_exact_memory(needed: float, rows: int) -> None:
    require_memory(needed, "The exact solver", rows, "Use the solver 'auto' or 'approximate'")


def embed(
    pool: Pool,
    kernel: Kernel,
    rows: Indices,
    *,
    target: Pool | None = None,
    solver: str = "auto",
    seed: int = 0,
    landmarks: int = LANDMARKS,
    most_drawn: int = SAMPLE_ROWS,
) -> Embedding:
    """Embed `rows` of the pool, in the covariance of the pool or of `target`. The kernel must be bound."""
    population = pool if target is None else target
    points = len(population) + (0 if target is None else len(rows))
    if solver == "exact":
        require_exact_memory(exact_bytes(points), points)
    elif solver == "approximate" or points > EXACT_ROWS or not fits(exact_bytes(points)):
        needed, cure = 2 * exact_bytes(len(rows) + landmarks), "Use a few thousand of those rows at most"
        require_memory(needed, "Even an estimate of a divergence", len(rows), cure)
        sample = sample_rows(len(population), most_drawn, rng := np.random.default_rng([seed, 1]))
        X = population.take(rng.permutation(sample))
        return _project(kernel, X, len(population), pool.take(rows), landmarks)
    X = population.take(np.arange(len(population)))
    if target is not None:
        X, rows = stack([X, pool.take(rows)]), np.arange(len(target), points)
    first, group = distinct_rows(X)
    weights = np.bincount(group[: len(population)], minlength=len(first)) / len(population)
    features, variances = diagonalise(gram(kernel, X[first]), weights)
    return Embedding(features[group[rows]], variances)


def _project(kernel: Kernel, sample: Matrix, population: int, rows: Matrix, landmarks: int) -> Embedding:
    """Embed `rows` exactly, in the covariance of a shuffled `sample` of `population` rows.

    The span is that of `rows` and of the sample's first `landmarks`.
    """
    spanning, count = stack([rows, sample[:landmarks]]), sample.shape[0]
    factor, pivots = pivoted_cholesky(gram(kernel, spanning), tolerance=1e-10)
    lengths, features = diagonal(kernel, sample), factor[: rows.shape[0]]
    if not (factor.any() and lengths.any()):
        return Embedding(features, np.zeros(len(pivots)), float(lengths.mean()), is_estimate=True)

    unit = float(lengths.mean())  # In this unit, nothing overflows in single precision.
    inverse = lapack.dtrtri(factor[pivots] / np.sqrt(unit), lower=True)[0]
    is_tame = np.abs(inverse).max() < 300 and max(lengths.max(), factor.max() ** 2) < 1e3 * unit
    narrowed = single if is_tame and count * len(pivots) ** 2 > _SINGLE_FROM else np.asarray
    basis, inverse = spanning[pivots], narrowed(inverse)
    covariance, paired, stride = np.zeros(inverse.shape), [], -(-count // _PAIRED_ROWS)
    for block in track(list(slices(count, _BLOCK_ROWS)), "Estimating"):
        values = narrowed(gram(kernel, sample[block], basis) / unit)
        # SciPy's routines hold the GIL, and `assess` runs this beside the model.
        projected = inverse @ values.T
        covariance += projected @ projected.T
        paired.append(projected[:, -block.start % stride :: stride].T.copy())
    values, vectors = eigh(narrowed(covariance / count), driver="evd")
    variances, vectors = np.maximum(values[::-1], 0, dtype=float), vectors[:, ::-1].astype(float)
    found = Embedding(features @ vectors, variances, max(1 - float(variances.sum()), 0.0))
    if found.remainder > 1e-5 and count > 1:
        matrix = gram(kernel, sample[::stride]) / unit
        found = _extended(found, vectors, np.vstack(paired), matrix, population)
    return Embedding(
        found.features,
        unit * found.variances,
        unit * found.remainder,
        unit * found.remainder_norm,
        is_estimate=True,
    )


def _extended(found: Embedding, vectors: Array, paired: Array, matrix: Array, population: int) -> Embedding:
    """Restore what the span misses, from some rows' projections and their true Gram `matrix`.

    A leading direction of variance μ, with features f, leaves the span by a variance of
    mean f(x) f(y) ρ(x, y) / μ over all pairs, where ρ is the part of the kernel that the span misses.
    Without that, divergences come out several per cent low.
    """
    count, variances = len(paired), found.variances
    chances = np.full((count, count), (1 - 1 / population) / count / (count - 1))  # Of each pair.
    np.fill_diagonal(chances, 1 / population / count)
    inside = paired @ paired.T
    missed = (matrix - inside) * chances
    missed_square = float(np.vdot(missed, matrix + inside))

    lead = int(np.count_nonzero(variances[:_EXTENDED] > 1e-6))
    roots = np.sqrt(variances[:lead])
    scores = paired @ (vectors[:, :lead] / roots)
    gains, turns = np.linalg.eigh(scores.T @ missed @ scores)
    gains = np.maximum(gains, 0)
    gains *= found.remainder / max(gains.sum(), found.remainder)
    axes, deviations, _ = np.linalg.svd(np.vstack([np.diag(roots), (turns * np.sqrt(gains)).T]))

    wider = np.concatenate([deviations**2, np.zeros(lead), variances[lead:]])
    features = np.hstack([found.features[:, :lead] @ axes[:lead], found.features[:, lead:]])
    order, remainder = np.argsort(-wider, kind="stable"), max(found.remainder - float(gains.sum()), 0.0)
    norm = np.sqrt(max(missed_square - (wider @ wider - variances @ variances), 0))
    return Embedding(features.take(order, axis=1), wider[order], remainder, min(float(norm), remainder))


def single(values: Array) -> Array:
    """Return values of about one in float32, less any so small that products would be subnormal, and slow."""
    narrow = values.astype(np.float32)
    narrow[np.abs(narrow) < 1e-9] = 0
    return narrow
