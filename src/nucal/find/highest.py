"""Promising measurements, by a Gaussian process and upper confidence bounds.

Within a batch, each pick counts as measured at its mean, which lowers the uncertainty of rows like it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.stats import skew, yeojohnson

from nucal.arrays import Array, Indices, Matrix, slices, squared_norms
from nucal.find.classes import kernel_scores
from nucal.kernels.base import Gaussian, Kernel, Linear, Matern, diagonal, gram
from nucal.kernels.distances import median_of_pairs, squared_distances
from nucal.models.committee.process import learn_metric
from nucal.pools import sample_rows
from nucal.progress import track
from nucal.selection.request import Request

_PRIOR_WIDTH = 0.7  # How far, in natural logarithms, a column's scale is expected to lie from the others'.
_TRUST = 0.5

_OPTIMISM = 1.2  # Standard deviations above the mean.
# A top value gets about e times as likely with each such step in the mean, which is worth e times the cost.
_PRICE = 0.4
_MOST_LABELS = 1500
_TUNING_LABELS = 300
_MOST_RESCALED = 64  # Columns. Beyond this, few labels cannot tell which ones matter.
_UNCERTAIN_ROWS = 4000  # Only so many of the highest means have their variance computed.
_SHORTLIST = 1000, 3000  # Rows that a batch is built from: ten times its size, within these limits.
_NEAR_COPY = 0.005  # As a share of the median squared distance in the shortlist.

_Scaling = Callable[[Matrix], Matrix]


@dataclass(frozen=True, eq=False)
class Process:
    """The posterior of a Gaussian process whose prior covariance is 1 + `kernel`, on standardised values."""

    scaling: _Scaling
    kernel: Kernel
    noise: float
    X: Matrix
    factor: Array
    heights: Array

    @classmethod
    def of(cls, request: Request, rows: Indices, values: Array) -> "Process":
        """Fit to values of which higher is better."""
        rng, values = request.rng(5), _normalised(values)
        if len(rows) > _MOST_LABELS:  # The best half matters most; a sample of the rest keeps the contrast.
            best, rest = np.split(np.argsort(-values, kind="stable"), [_MOST_LABELS // 2])
            kept = np.concatenate([best, rest[sample_rows(len(rest), _MOST_LABELS // 2, rng)]])
            rows, values = rows[kept], values[kept]
        X, few = request.pool.take(rows), sample_rows(len(rows), _TUNING_LABELS, rng)
        scaling, terms = _prior(request, X[few], values[few])
        X = scaling(X)
        *weights, noise = _likeliest_weights(np.array([gram(term, X[few]) for term in terms]), values[few])
        kernel = reduce(add, (weight * term for weight, term in zip(weights, terms, strict=True)))
        factor = np.linalg.cholesky(1 + gram(kernel, X) + noise * np.eye(len(rows)))
        return cls(scaling, kernel, noise, X, factor, cho_solve((factor, True), values))

    def means(self, block: Matrix, first_row: int) -> Array:
        scores = kernel_scores(self.kernel, self.X, self.heights, self.scaling(block), first_row)
        return np.asarray(scores + self.heights.sum())

    def explained(self, scaled: Matrix) -> Array:
        """Return V, such that the posterior covariance of these rows is the prior's less VᵀV."""
        return np.asarray(solve_triangular(self.factor, 1 + gram(self.kernel, self.X, scaled), lower=True))


def upper_bounds(request: Request, process: Process) -> tuple[Array, Array]:
    """Return each row's mean and upper bound, less any price of its cost. Low means stand for both."""
    means = np.concatenate(list(track(request.pool.map(process.means), "Scoring rows")))
    free = request.free
    if request.costs is not None:
        means[free] -= _PRICE * np.log(request.costs[free])
    bounds = means.copy()
    rows = np.sort(free[np.argsort(-means[free], kind="stable")[:_UNCERTAIN_ROWS]])
    X = process.scaling(request.pool.take(rows))
    for part in slices(len(rows), 2000):
        variances = 1 + diagonal(process.kernel, X[part]) - squared_norms(process.explained(X[part]).T)
        bounds[rows[part]] += _OPTIMISM * np.sqrt(variances.clip(0))
    return means, bounds


def promising_batch(request: Request, process: Process, pending: Indices) -> Indices:
    """Pick `request.budget` rows, as if the `pending` ones were already in the batch."""
    means, bounds = upper_bounds(request, process)
    free = request.free
    ranked = free[np.argsort(-bounds[free], kind="stable")]
    listed = ranked[: int(np.clip(10 * request.budget, *_SHORTLIST))]
    pending = pending[np.argsort(-means[pending], kind="stable")[: _SHORTLIST[0]]]
    rows = np.concatenate([pending, listed])
    X = process.scaling(request.pool.take(rows))
    prior, explained = gram(process.kernel, X), process.explained(X)
    count = min(request.budget, len(listed), _SHORTLIST[0])
    covariance = 1 + prior - explained.T @ explained
    picks = rows[believer(means[rows], covariance, process.noise, _near_copies(prior), len(pending), count)]
    return np.concatenate([picks, ranked[~np.isin(ranked, picks)][: request.budget - count]])


def believer(
    means: Array, covariance: Array, noise: float, is_near: Array, given: int, count: int
) -> Indices:
    """Return `count` positions to follow the first `given`, each with the highest bound given those before.

    A near-copy of earlier picks waits until no row is a near-copy of fewer.
    """
    variances, copies = covariance.diagonal().copy(), np.zeros(len(means))
    factor, picks = np.empty((given + count, len(means))), np.arange(given + count)
    for step in range(given + count):
        if step >= given:
            bounds = means + _OPTIMISM * np.sqrt(variances.clip(0))
            picks[step] = np.argmax(np.where(copies == copies.min(), bounds, -np.inf))
        pick = picks[step]
        factor[step] = covariance[pick] - factor[:step, pick] @ factor[:step]
        factor[step] /= np.sqrt(max(variances[pick], 0) + noise)
        variances -= factor[step] ** 2
        copies += is_near[pick]
        copies[pick] = np.inf
    return picks[given:]


def _near_copies(prior: Array) -> Array:
    distances = prior.diagonal()[:, None] + prior.diagonal() - 2 * prior
    return np.asarray(distances <= _NEAR_COPY * np.median(distances[::19]) + 1e-12)


def _normalised(values: Array) -> Array:
    """Standardise. Skewed values get a power transform first, or their tail would take up the model."""
    values = values / np.abs(values).max()
    values = (values - np.median(values)) / values.std()
    if abs(skew(values)) > 1:
        values = yeojohnson(values)[0]
    return np.asarray((values - values.mean()) / values.std())


def _prior(request: Request, X: Matrix, values: Array) -> tuple[_Scaling, list[Kernel]]:
    """Return how to scale rows, and the kernels to weigh, each with a mean k(x, x) of 1."""
    pool = request.pool
    sample = pool.kept("prior rows", lambda: pool.take(sample_rows(len(pool), 500, np.random.default_rng(0))))
    is_scaled = not (request.has_kernel or sparse.issparse(X))
    scales = column_relevance(X, values, sample) if is_scaled and X.shape[1] <= _MOST_RESCALED else 1.0
    centre = sample.mean(axis=0, dtype=np.float64)

    def scaling(rows: Matrix) -> Matrix:
        return (rows - centre) * scales if is_scaled else rows

    sample = scaling(sample)
    if request.has_kernel:
        terms = [request.kernel] if request.given_kernel else [request.kernel, Linear()]
    else:
        distances = squared_distances(sample, sample)
        median = median_of_pairs(distances) if distances.any() else 1.0
        terms = [Gaussian(median), Gaussian(median / 3), Linear()]
    return scaling, [1 / (diagonal(term, sample).mean() or 1.0) * term for term in terms]


def _likeliest_weights(grams: Array, values: Array) -> list[float]:
    """Return a weight for each kernel matrix and then the noise, at the mode of their posterior."""
    usual = np.log([*[1 / len(grams)] * len(grams), 0.15])
    bounds = [(-7, 5)] * len(usual)
    work = partial(_surprise, grams, values, usual)
    found = minimize(work, usual, method="L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 12})
    return list(map(float, np.exp(found.x.round(2))))  # Rounded, so that BLAS has no say in the picks.


def _surprise(grams: Array, values: Array, usual: Array, logs: Array) -> tuple[float, Array]:
    """The negative log posterior and its gradient, under a standard normal prior around `usual`."""
    weights, identity = np.exp(logs), np.eye(len(values))
    factor = cho_factor(1 + np.tensordot(weights[:-1], grams, 1) + weights[-1] * identity, lower=True)
    inverse = cho_solve(factor, identity)
    solved = inverse @ values
    slopes = (inverse - np.outer(solved, solved)) / 2
    value = (values @ solved + np.sum((logs - usual) ** 2)) / 2 + np.log(factor[0].diagonal()).sum()
    return float(value), weights * np.append(np.tensordot(grams, slopes), slopes.trace()) + logs - usual


def column_relevance(X: Array, values: Array, pool: Array) -> Array:
    """Return a factor for each column, such that the pool's total variance stays the same.

    The factors are the inverse length scales of a Gaussian process with a Matérn kernel, at their most
    probable values. They are only half applied, as the model that gets the labels may not share them.
    """
    variances = pool.var(axis=0, dtype=np.float64)
    if not (variances.any() and np.ptp(values)):
        return np.ones(X.shape[1])
    metric = learn_metric(X.astype(np.float64) / np.sqrt(variances.sum()), values, Matern(1), _PRIOR_WIDTH)
    scales = metric.scales**_TRUST
    return np.asarray(scales * np.sqrt(variances.sum() / (variances @ scales**2)))
