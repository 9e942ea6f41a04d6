"""The paper's quantities: M's spectrum, the MMD, gaps between losses, and the bounds on the pool's loss."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices, stack
from nucal.kernels import Arcsine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from nucal.kernels.base import as_kernel, diagonal, gram, is_precomputed
from nucal.kernels.binding import Bound, bind
from nucal.kernels.factors import pivoted_cholesky, rotate
from nucal.messages import InputError
from nucal.pools import BLOCK_VALUES, ArrayPool, Pool, sample_rows
from nucal.resources import require_memory
from nucal.theory.covariance import CRITERIA, embed, exact_bytes
from nucal.validation import (
    LARGEST_LABEL,
    SOLVERS,
    as_vector,
    check_count,
    check_name,
    check_positive,
    check_rows,
    check_weights,
)

_REGULARISATION_WITHOUT_LABELS = 1e-3
_MOST_STEPS = 200
_OPERATIONS = 5e9  # Each step is an eigenproblem, so larger sets get fewer steps and a wider bracket.


def spectrum(X: Any, rows: Any, *, kernel: Any = None, weights: Any = None) -> Array:
    """Return the eigenvalues of M = mean of φφᵀ over X - mean over `rows`, largest in size first.

    This is Equation 5 for any kernel. There are as many as the Gram matrix has rank; all others are zero.
    `weights`, one for each of `rows`, make the second mean a weighted one. Takes O(n³) time.
    """
    bound, rows = _read(X, rows, kernel, is_cubic=True)
    shares = read_shares(weights, len(rows))
    values = embed(bound.pool, bound.kernel, rows, solver="exact").eigenvalues(np.arange(len(rows)), shares)
    return values[np.argsort(-np.abs(values), kind="stable")]


def mmd(X: Any, rows: Any, *, kernel: Any, weights: Any = None) -> float:
    """Return ‖mean of φ over X - mean over `rows`‖: Equation 17, without the factor Λ′.

    `kernel` is the MMD's own, K′, and is not squared. With `matched_kernel(k)` the result is
    `nucal.divergence(..., criterion="mmd", kernel=k)` (Theorem 4). Takes O(n²) time, a block at a time.
    """
    bound, rows = _read(X, rows, kernel)
    count = len(bound.pool)
    signed = 1 / count - np.bincount(rows, read_shares(weights, len(rows)), count)
    square = quadratic_form(bound.kernel, bound.pool.take(np.arange(count)), signed[:, None])
    return math.sqrt(max(square.item(), 0))


def quadratic_form(kernel: Kernel, X: Matrix, weights: Array) -> Array:
    """Return Wᵀ K W for (rows, columns) `weights`, from blocks of the lower half of K."""
    half = np.zeros((weights.shape[1],) * 2)
    for part in slices(len(weights), min(BLOCK_VALUES // len(weights), 512)):
        block = gram(kernel, X[part], X[: part.stop])
        block[:, part] /= 2
        half += weights[part].T @ block @ weights[: part.stop]
    return half + half.T


def matched_kernel(kernel: Any = None) -> Kernel:
    """Return K², under which the MMD accounts for every squared loss of a model with kernel K (Theorem 2).

    A Gaussian of bandwidth σ gives one of σ/√2 (Corollary 1). If σ is still open, the result is the product
    of the kernel with itself, which comes to the same once it meets data.
    """
    given = as_kernel(kernel)
    if isinstance(given, Gaussian) and given.bandwidth:
        return Gaussian(given.bandwidth / math.sqrt(2))
    if isinstance(given, Laplacian) and given.bandwidth:
        return Laplacian(given.bandwidth / 2)
    if isinstance(given, Polynomial):
        return Polynomial(2 * given.degree, given.offset)
    return Polynomial(2, 0) if isinstance(given, Linear) else given * given


def matched_radius(radius: float) -> float:
    """Return Λ′ = 4Λ², the constant of Theorem 2 and the factor on all three divergences."""
    radius = check_positive("radius", radius, or_zero=True)
    return 4 * radius * radius  # A power would raise on overflow, where this gives infinity.


def zero_one_gap(pool: Any, rows: Any, *, kernel: Any = None) -> float:
    """Return the root mean square of L_P - L_Q under the zero-one loss, where Q is `rows` of the pool.

    The mean is over classifiers and labellings that are the signs of independent Gaussian processes with
    `kernel`. The result is half the MMD under Arcsine(kernel)², and so at most half the Nuclear Discrepancy
    under Arcsine(kernel). It promises nothing of a classifier that was fitted to `rows`.
    Takes O(n²) time, a block at a time.

    >>> round(zero_one_gap([[1, 0], [0, 1]], [0], kernel="linear"), 4)
    0.3536
    """
    bound, rows = _read(pool, rows, kernel)
    return sampled_gap(bound, rows, None, len(bound.pool), seed=0)


def sampled_gap(bound: Bound, rows: Indices, target: Pool | None, most: int, seed: int) -> float:
    """Return the gap from `rows` and at most `most` of the other rows. Its square has no bias.

    With w the pool's weights less the rows', L_P - L_Q = -½ Σ w h f. Its mean square is
    ¼ Σᵢⱼ wᵢ wⱼ ρ(xᵢ, xⱼ)², where ρ = Arcsine(k).
    """
    rows, counts = np.unique(rows, return_counts=True)
    population, own = (bound.pool, rows) if target is None else (target, rows[:0])
    total, others = len(population), len(population) - len(own)
    sample = np.delete(np.arange(total), own)[sample_rows(others, most, np.random.default_rng([seed, 8]))]
    X, drawn = stack([bound.pool.take(rows), population.take(sample)]), len(sample)
    weights = np.zeros((X.shape[0], 2))  # The rows', and those of the sample that stands for the rest.
    weights[: len(rows), 0] = (target is None) / total - counts / counts.sum()
    weights[len(rows) :, 1] = others / total / max(drawn, 1)
    signs = Arcsine(bound.kernel)
    forms = quadratic_form(signs * signs, X, weights)
    square = forms.sum()
    if drawn < others:  # A row meets itself, with ρ = 1, in more of the sample's pairs than of the pool's.
        square -= ((others / total) ** 2 - forms[1, 1]) * (1 - drawn / others) / (drawn - 1)
    return math.sqrt(max(square, 0)) / 2


@dataclass(frozen=True, eq=False)
class Decomposition:
    """L_P - L_Q = Σ ūᵢ² λᵢ, term by term: Theorem 5 and Section 9.9."""

    eigenvalues: Array  # λᵢ of M, largest in size first.
    contributions: Array  # ūᵢ² λᵢ, where ūᵢ is the part of u = h - f along the eigenvector.
    pool_loss: float  # L_P
    training_loss: float  # L_Q


def decompose(X: Any, rows: Any, predictions: Any, labels: Any, *, kernel: Any = None) -> Decomposition:
    """Split the gap between the squared loss on X and that on `rows` over the eigenvalues of M.

    `predictions` and `labels` are h and f at every row of X. Both must be functions of the kernel, such as
    `KernelRidge(kernel, fit_intercept=False)` gives. Their values suffice, since M sees only the part of
    h - f that lies in the span of X. Takes O(n³) time.
    """
    bound, rows = _read(X, rows, kernel, is_cubic=True)
    count = len(bound.pool)
    labels = read_values("labels", labels, count)
    errors = read_values("predictions", predictions, count) - labels
    embedding = embed(bound.pool, bound.kernel, np.arange(count), solver="exact")
    features, variances = embedding.features, embedding.variances
    direction = coordinates(features, variances, errors)
    values, terms = contributions(variances, features[rows], direction)
    pool_loss, training_loss = float(np.mean(errors**2)), float(np.mean(errors[rows] ** 2))
    missed = np.mean((features @ direction - errors) ** 2) + abs(terms.sum() - pool_loss + training_loss)
    if missed > 1e-6 * (pool_loss + training_loss) + 1e-12 * np.mean(labels**2):
        raise InputError(
            f"Predictions less labels are no function of {bound.reported!r}: {missed:.3g} of a loss of "
            f"{pool_loss:.3g} is unaccounted for. Theorem 5 needs realizable labels: use the predictions of "
            "a model with this kernel and no intercept."
        )
    return Decomposition(values, terms, pool_loss, training_loss)


def coordinates(features: Array, variances: Array, values: Array) -> Array:
    """Return the shortest u with features @ u = values, where the features' covariance is diag(variances)."""
    moments = values @ features / len(features)
    return np.asarray(np.divide(moments, variances, out=np.zeros_like(moments), where=variances > 0))


def contributions(variances: Array, labelled: Array, direction: Array) -> tuple[Array, Array]:
    """Return λᵢ and ūᵢ² λᵢ, from the labelled rows' features and u, in the eigenbasis of the covariance."""
    values, vectors = np.linalg.eigh(np.diag(variances) - labelled.T @ labelled / len(labelled))
    order = np.argsort(-np.abs(values), kind="stable")
    return values[order], ((direction @ vectors) ** 2 * values)[order]


def _read(X: Any, rows: Any, kernel: Any, *, is_cubic: bool = False) -> tuple[Bound, Indices]:
    """Check the arguments. Work that `is_cubic` has no estimate to fall back on, so it must fit."""
    if hasattr(X, "columns") or isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(
            "nucal.theory takes arrays, not tables or files. Pass nucal.Encoder().fit_transform(frame) "
            "for the features that `select` uses, or numpy.asarray(frame) for the numbers as they are."
        )
    bound = bind(kernel, pool := ArrayPool(X))
    if is_cubic:
        require_memory(exact_bytes(len(pool)), "This", len(pool), "Use a sample of a few thousand rows")
    return bound, read_rows(rows, len(pool))


def read_rows(rows: Any, pool_size: int) -> Indices:
    positions = check_rows("rows", rows, pool_size, allow_repeats=True)
    if not len(positions):
        raise InputError("`rows` is empty, so nothing can be compared with the pool. Give at least one row.")
    return positions


def read_shares(weights: Any, count: int) -> Array:
    shares = np.ones(count) if weights is None else check_weights("weights", weights, count)
    shares /= shares.max()  # Their sum might overflow.
    return np.asarray(shares / shares.sum())


def read_values(what: str, values: Any, count: int) -> Array:
    """Return one finite number for each of `count` rows."""
    numbers = as_vector(what, values, count, "Give two classes as -1 and 1")
    if (bad := np.flatnonzero(~(np.abs(numbers) <= LARGEST_LABEL))).size:
        raise InputError(
            f"`{what}` is {numbers[bad[0]]} at position {bad[0]}. "
            f"Give finite numbers, no larger than {LARGEST_LABEL:g}."
        )
    return numbers


@dataclass(frozen=True)
class LossBound:
    """L_P ≤ `value` = L_Q + `divergence_term` + `misspecification`."""

    name: str
    theorem: int
    value: float
    divergence_term: float  # With its constant: 4Λ², or 4Λ²/3 for Theorem 6.
    misspecification: float | None  # An upper bound on η. If None, `value` holds for realizable labels only.
    is_vacuous: bool  # It promises no less than `Bounds.trivial_loss`.


@dataclass(frozen=True)
class Bounds:
    """Bounds on the pool's mean squared error under kernel ridge with no intercept. Iterate for all four."""

    discrepancy: LossBound
    mmd: LossBound
    nuclear: LossBound
    average: LossBound  # A mean over all directions of h - f, and so no guarantee for any one model.
    radius: float  # Λ
    regularisation: float
    training_loss: float | None  # L_Q. Without labels it is None, and the bounds are on L_P - L_Q.
    trivial_loss: float  # The most that predicting the middle of the labels' range can lose.
    is_estimate: bool = False  # The divergences were estimated from a sample.
    pool_loss: float | None = None  # L_P, if every label is known.
    misfit: tuple[float, float] | None = None  # The least max|f̃ - f| over the hypotheses lies between these.

    def __iter__(self) -> Iterator[LossBound]:
        return iter((self.discrepancy, self.mmd, self.nuclear, self.average))

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences on what the bounds do and do not say."""
        vacuous = [bound.name for bound in self if bound.is_vacuous]
        which = "All four bounds" if len(vacuous) == 4 else f"Some bounds ({', '.join(vacuous)})"
        refuted = self.misfit is not None and self.misfit[0] > 0
        said = {
            f"{which} are vacuous: always predicting the middle of the labels' range loses at most "
            f"{self.trivial_loss:.3g}, and they promise no better.": vacuous and self.trivial_loss > 0,
            "The labels so far are all the same, so the bounds are vacuous.": self.trivial_loss == 0,
            "With no labels given, the bounds are on the gap between the pool's loss and the training loss, "
            "for labels between -1 and 1.": self.training_loss is None,
            "The bounds assume that the model could fit every label exactly"
            + (", and the labels so far show that it cannot." if refuted else "."): self.pool_loss is None,
            "The average case is no guarantee for any one model.": not self.average.is_vacuous,
            "The divergences are estimates, so the bounds are too.": self.is_estimate,
        }
        return tuple(sentence for sentence, applies in said.items() if applies)

    def __str__(self) -> str:
        lines = (
            f"{bound.name} (Theorem {bound.theorem}): {bound.value:.4g}{', vacuous' * bound.is_vacuous}"
            for bound in self
        )
        return "\n".join([*lines, *self.remarks])


def hypothesis_radius(regularisation: float, largest_label: float = 1.0) -> float:
    """Return Λ = max|f| / √λ. Kernel ridge without an intercept always gives ‖h‖ ≤ Λ."""
    largest = check_positive("largest label", largest_label, or_zero=True)
    return largest / math.sqrt(check_positive("regularisation", regularisation))


def bounds(
    X: Any,
    rows: Any,
    *,
    labels: Any = None,
    pool_labels: Any = None,
    kernel: Any = None,
    regularisation: float | None = None,
    mmd_kernel: Any = None,
    solver: str = "auto",
    seed: int = 0,
) -> Bounds:
    """Bound the mean squared error on X of kernel ridge, without an intercept, fitted to `rows`.

    Parameters
    ----------
    labels : one number for each of `rows`. The bounds then hold if the pool's labels are realizable.
    pool_labels : instead, one for each row of X. The bounds then include η and hold outright. O(n³).
    regularisation : λ. By default chosen by leave-one-out error, or 0.001 if there are no labels.
    mmd_kernel : K′ of Theorem 1, with Λ′ = 4Λ²; by default the matched one. It needs `pool_labels`,
        as its η need not be zero even for realizable labels.
    solver, seed : as for `nucal.divergence`.
    """
    check_name("solver", solver, SOLVERS)
    bound, rows = _read(X, rows, kernel, is_cubic=pool_labels is not None)
    if labels is not None and pool_labels is not None:
        raise InputError("Both `labels` and `pool_labels` are given. Give only one of them.")
    if mmd_kernel is not None and pool_labels is None:
        raise InputError(
            "The bound for your own `mmd_kernel` depends on every label. Give `pool_labels`, "
            "or use nucal.theory.mmd for the divergence alone."
        )
    if mmd_kernel is not None and is_precomputed(as_kernel(mmd_kernel)) != is_precomputed(bound.reported):
        raise InputError("X cannot be both a Gram matrix and features. Precompute both kernels, or neither.")
    if pool_labels is not None:
        pool_labels = read_values("pool_labels", pool_labels, len(bound.pool))
        labels = pool_labels[rows]
    elif labels is not None:
        labels = read_values("labels", labels, len(rows))

    embedding = embed(bound.pool, bound.kernel, rows, solver=solver, seed=check_count("seed", seed))
    divergences, labelled = embedding.divergences(np.arange(len(rows))), bound.pool.take(rows)
    if mmd_kernel is not None:
        divergences["mmd"] = mmd(X, rows, kernel=mmd_kernel)
    found = bounds_from(divergences, bound.kernel, labelled, labels, regularisation, pool_labels)
    if pool_labels is not None:
        everyone = bound.pool.take(np.arange(len(pool_labels)))
        errors = _ridge(bound.kernel, labelled, labels, found.regularisation).predict(everyone) - pool_labels
        second = None if mmd_kernel is None else as_kernel(mmd_kernel)(X)
        found = _outright(found, gram(bound.kernel, everyone), second, pool_labels, errors**2)
    elif labels is not None:  # What the labelled rows cannot fit, the whole pool cannot either.
        least = misfit(gram(bound.kernel, labelled), labels, found.radius)[0]
        found = replace(found, misfit=(least, math.inf))
    return replace(found, is_estimate=embedding.is_estimate)


def bounds_from(
    divergences: Mapping[str, float],
    kernel: Kernel,
    rows: Matrix,
    labels: Array | None,
    regularisation: float | None = None,
    pool_labels: Array | None = None,
) -> Bounds:
    """Return the realizable bounds from divergences at hand. Several outputs have their mean loss."""
    penalty, loss = _REGULARISATION_WITHOUT_LABELS if regularisation is None else regularisation, None
    known = np.array([-1, 1])
    if labels is not None:
        model = _ridge(kernel, rows, labels, regularisation)
        penalty, loss = model.regularisation_, float(np.mean((model.predict(rows) - labels) ** 2))
        known = labels if pool_labels is None else pool_labels
    radius = hypothesis_radius(penalty, float(np.abs(known).max()))
    trivial = float(np.mean(np.ptp(known, axis=0) ** 2) / 4)

    def bound(name: str, theorem: int, divergence: float) -> LossBound:
        term = matched_radius(radius) * float(divergence)
        return LossBound(name, theorem, (loss or 0) + term, term, None, (loss or 0) + term >= trivial)

    worst_cases = bound("Discrepancy", 3, divergences["discrepancy"]), bound("MMD", 1, divergences["mmd"])
    nuclear = bound("Nuclear Discrepancy", 7, divergences["nuclear"])
    average = bound("Average case", 6, divergences["nuclear"] / 3)
    return Bounds(*worst_cases, nuclear, average, radius, penalty, loss, trivial)


def _ridge(kernel: Kernel, rows: Matrix, labels: Array, penalty: float | None) -> Any:
    from nucal.models.ridge import KernelRidge  # Selection imports this package, and needs no scikit-learn.

    return KernelRidge(kernel, regularisation=penalty, fit_intercept=False).fit(rows, labels)


def _outright(found: Bounds, matrix: Array, mmd_matrix: Array | None, labels: Array, losses: Array) -> Bounds:
    """Add η to the bounds, from the whole pool's Gram matrices, labels and losses."""
    low, high = misfit(matrix, labels, found.radius)
    # No hypothesis is further than √C from a label. Swapping f for one within ε ≤ √C of it lowers L_P by at
    # most 2√C ε - ε², and raises L_Q by at most 2√C ε + ε². The paper's 4Cε covers that only for C ≥ 1.
    reach = found.radius * math.sqrt(matrix.diagonal().max()) + float(np.abs(labels).max())
    etas = dict.fromkeys(CRITERIA, 4 * reach * high)
    if mmd_matrix is not None:
        etas["mmd"] = 2 * misfit(mmd_matrix, losses, matched_radius(found.radius))[1]
    for criterion, eta in etas.items():
        bound = getattr(found, criterion)
        value = bound.value + eta
        bound = replace(bound, value=value, misspecification=eta, is_vacuous=value >= found.trivial_loss)
        found = replace(found, **{criterion: bound})
    return replace(found, pool_loss=float(losses.mean()), misfit=(low, high))


def rademacher_term(
    X: Any, *, regularisation: float, kernel: Any = None, largest_label: float = 1.0, confidence: float = 0.95
) -> float:
    """Return what turns a bound on the pool's loss into one on the population's (the paper's footnote 1).

    With that `confidence` over an i.i.d. pool of n rows, every ‖h‖ ≤ Λ has

        L(h) ≤ L_P(h) + 4 √C Λ √(tr K) / n + 3 C √(log(2/δ) / 2n),    δ = 1 - confidence,

    where √C = Λ max √k(x, x) + max|f|. The kernel and λ must not depend on the pool, and the population
    must hold no larger label, nor a larger k(x, x) than the pool does.
    """
    if check_positive("confidence", confidence) >= 1:
        raise InputError(f"The confidence is {confidence}. Use a number between 0 and 1, such as 0.95.")
    radius = hypothesis_radius(regularisation, largest_label)
    bound, _ = _read(X, [0], kernel)
    lengths = np.concatenate(list(bound.pool.map(lambda block, _: diagonal(bound.kernel, block))))
    reach, count = radius * math.sqrt(lengths.max()) + largest_label, len(lengths)
    complexity = 4 * reach * radius * math.sqrt(lengths.sum()) / count
    return complexity + 3 * reach * reach * math.sqrt(math.log(2 / (1 - confidence)) / (2 * count))


def misfit(gram: Array, values: Array, radius: float) -> tuple[float, float]:
    """Return bounds from below and above on the least max|f̃(x) - value| over all ‖f̃‖ ≤ `radius`.

    The paper's η terms are made of it. Lawson's iteration shifts weight to the rows that a least-squares fit
    misses most. Each fit is feasible, so it bounds the optimum from above, and its Lagrangian from below.
    """
    low, high = 0.0, (largest := float(np.abs(values).max()))
    if not (largest and radius and gram.any()):
        return high, high
    features = pivoted_cholesky(gram)[0]
    weights = np.full(len(values), 1 / len(values))
    for _ in range(int(np.clip(_OPERATIONS / (features.size * features.shape[1]), 1, _MOST_STEPS))):
        errors, lagrangian = _weighted_fit(features, values, weights, radius)
        low, high = max(low, max(lagrangian, 0) ** 0.5), min(high, float(errors.max()))
        if high - low <= 1e-3 * high + 1e-7 * largest:
            break
        weights *= errors + 1e-9 * errors.max()
        weights /= weights.sum()
    return min(low, high), high


def _weighted_fit(features: Array, values: Array, weights: Array, radius: float) -> tuple[Array, float]:
    from scipy.optimize import brentq  # Slow to load, and selection imports this package.

    turned, variances = rotate(features, weights)
    moments = (weights * values) @ turned

    def excess(log_penalty: float) -> float:
        return float(np.linalg.norm(moments / (variances + np.exp(log_penalty)))) - radius * (1 - 1e-9)

    log_penalty = np.log(1e-15 * variances[0] + 1e-300)
    if excess(log_penalty) > 0:
        log_penalty = brentq(excess, log_penalty, np.log(2 * np.linalg.norm(moments) / radius))
    solution = moments / (variances + np.exp(log_penalty))
    errors = np.abs(turned @ solution - values)
    return errors, float(weights @ errors**2 + np.exp(log_penalty) * (solution @ solution - radius**2))
