"""A large pool's kernel covariance, estimated from a sample that is projected on a few rows' span."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nucal.arrays import Array, Matrix, slices, stack
from nucal.kernels import Kernel
from nucal.kernels.base import diagonal, gram
from nucal.kernels.factors import pivoted_cholesky
from nucal.progress import track

_BLOCK_ROWS = 2048
_PAIRED_ROWS = 1500  # The pairs among so many rows tell what the span misses.
_EXTENDED = 200  # The leading directions, which are followed out of the span.
_SINGLE_FROM = 1e9  # Operations. Below this, single precision would save nothing worth its digits.


class Projection(NamedTuple):
    """The first fields of an `Embedding`."""

    features: Array
    variances: Array
    remainder: float
    remainder_norm: float


def project(kernel: Kernel, sample: Matrix, population: int, rows: Matrix, landmarks: int) -> Projection:
    """Embed `rows` exactly, in the covariance of a shuffled `sample` of `population` rows.

    The span is that of `rows` and of the sample's first `landmarks`.
    """
    spanning, count = stack([rows, sample[:landmarks]]), sample.shape[0]
    factor, pivots = pivoted_cholesky(gram(kernel, spanning), tolerance=1e-10)
    lengths, features = diagonal(kernel, sample), factor[: rows.shape[0]]
    if not (factor.any() and lengths.any()):
        return Projection(features, np.zeros(len(pivots)), float(lengths.mean()), 0.0)

    unit = float(lengths.mean())  # In this unit, nothing overflows in single precision.
    inverse = lapack.dtrtri(factor[pivots] / np.sqrt(unit), lower=True)[0]
    is_tame = np.abs(inverse).max() < 300 and max(lengths.max(), factor.max() ** 2) < 1e3 * unit
    narrowed = single if is_tame and count * len(pivots) ** 2 > _SINGLE_FROM else np.asarray
    basis, inverse = spanning[pivots], narrowed(inverse)
    covariance, paired, stride = np.zeros(inverse.shape), [], -(-count // _PAIRED_ROWS)
    for block in track(list(slices(count, _BLOCK_ROWS)), "Estimating"):
        values = narrowed(gram(kernel, sample[block], basis) / unit)
        projected = (
            inverse @ values.T
        )  # SciPy's routines hold the GIL, and `assess` runs this beside the model.
        covariance += projected @ projected.T
        paired.append(projected[:, -block.start % stride :: stride].T.copy())
    values, vectors = np.linalg.eigh(covariance / count)
    variances, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1].copy()
    found = Projection(features @ vectors, variances, max(1 - float(variances.sum()), 0.0), 0.0)
    if found.remainder > 1e-5 and count > 1:
        matrix = gram(kernel, sample[::stride]) / unit
        found = _extended(found, vectors, np.vstack(paired), matrix, population)
    return Projection(
        found.features, unit * found.variances, unit * found.remainder, unit * found.remainder_norm
    )


def _extended(found: Projection, vectors: Array, paired: Array, matrix: Array, population: int) -> Projection:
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
    return Projection(features.take(order, axis=1), wider[order], remainder, min(float(norm), remainder))


def single(values: Array) -> Array:
    """Return values of about one in float32, less any so small that products would be subnormal, and slow."""
    narrow = values.astype(np.float32)
    narrow[np.abs(narrow) < 1e-9] = 0
    return narrow
