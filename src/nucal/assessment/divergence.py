"""How far some rows are from standing for a pool or a target, and the weights that bring them closest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array, distinct_rows
from nucal.features.encoded import encode
from nucal.features.inputs import bind_with_target, check_positions
from nucal.kernels import Kernel
from nucal.progress import showing_progress
from nucal.results import short_repr
from nucal.theory.covariance import CRITERIA, embed
from nucal.theory.quantities import read_rows, read_shares
from nucal.theory.reweighting import best_weights
from nucal.validation import SOLVERS, check_count, check_name


@dataclass(frozen=True)
class Divergence:
    """A divergence, without the factor 4Λ². `float()` gives its value."""

    value: float
    is_estimate: bool
    criterion: str
    kernel: Kernel  # As used, with any bandwidth that was chosen for the caller.

    def __float__(self) -> float:
        return self.value


def divergence(
    pool: Any,
    rows: Any,
    *,
    criterion: str = "nuclear",
    kernel: Any = None,
    weights: Any = None,
    target: Any = None,
    solver: str = "auto",
    seed: int = 0,
) -> Divergence:
    """Measure how far `rows`, which are positions in the pool, are from standing for it.

    With M = mean of φφᵀ over the pool - mean over `rows`, the criterion "nuclear" is Σ|λ(M)|, "mmd" is
    √Σλ² and "discrepancy" is max|λ|. `weights`, one for each row, make the second mean a weighted one;
    they are scaled to sum to one. `target` takes the pool's place in the first mean.

    Exact up to 4,000 rows, in O(n³) time. Beyond that, or with `solver="approximate"`, it is estimated
    from a sample drawn with `seed`.
    """
    check_name("criterion", criterion, CRITERIA)
    check_name("solver", solver, SOLVERS)
    seed = check_count("seed", seed)
    encoded = encode(pool, kernel=kernel)
    rows = read_rows(check_positions("rows", rows, encoded.table, allow_repeats=True), len(encoded.pool))
    rows, places = np.unique(rows, return_inverse=True)
    weights = np.bincount(places, read_shares(weights, len(places)))
    bound, target = bind_with_target(encoded, target)
    embedding = embed(bound.pool, bound.kernel, rows, target=target, solver=solver, seed=seed)
    value = embedding.divergence(criterion, np.arange(len(rows)), weights)
    return Divergence(value, embedding.is_estimate, criterion, bound.reported)


@dataclass(frozen=True, eq=False)
class Weights:
    """The best weights for some rows. `numpy.asarray` gives them."""

    weights: Array  # One for each row, in the order given: non-negative, and summing to one.
    value: float  # The divergence with these weights.
    gap: float  # Proved by duality: no weights bring the divergence below value - gap.
    unweighted: float  # The divergence with equal weights.
    criterion: str
    kernel: Kernel  # As used, with any bandwidth that was chosen for the caller.
    is_estimate: bool  # Whether the three figures are those of a sample of the pool or target.

    def __repr__(self) -> str:
        fall = f"{self.criterion} from {self.unweighted:.4g} to {self.value:.4g}"
        return short_repr(self, fall, weights=self.weights)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.weights, dtype=dtype, copy=copy)

    @property
    def effective_rows(self) -> float:
        """1 / Σw²: how many equally weighted labels would average out as much noise."""
        return float(1 / (self.weights @ self.weights))


def reweight(
    pool: Any,
    rows: Any,
    *,
    criterion: str = "nuclear",
    kernel: Any = None,
    target: Any = None,
    solver: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> Weights:
    """Find the weights on `rows` that minimise their divergence from the pool, or from `target`.

    The arguments are those of `nucal.divergence`. The problem is convex, and `gap` bounds the distance to
    its optimum. Copies of a row get equal weights. Beyond the cost of one divergence, it takes a few dozen
    eigenproblems of about three times the number of rows.

    >>> reweight([[0.0], [0.0], [0.0], [5.0]], [0, 3]).weights.round(3)
    array([0.75, 0.25])
    """
    check_name("criterion", criterion, CRITERIA)
    check_name("solver", solver, SOLVERS)
    seed = check_count("seed", seed)
    with showing_progress(progress):
        encoded = encode(pool, kernel=kernel)
        rows = read_rows(check_positions("rows", rows, encoded.table, allow_repeats=True), len(encoded.pool))
        bound, target = bind_with_target(encoded, target)
        first, group = distinct_rows(bound.pool.take(rows))
        embedding = embed(bound.pool, bound.kernel, rows[first], target=target, solver=solver, seed=seed)
        shares, lower = best_weights(embedding, criterion)
    copies, members = np.bincount(group), np.arange(len(first))
    weights = (shares / copies)[group]
    value, unweighted = (embedding.divergence(criterion, members, w) for w in (shares, copies / len(rows)))
    if unweighted <= value:
        weights, value = np.full(len(rows), 1 / len(rows)), unweighted
    gap = max(float(value - lower), 0.0)
    return Weights(weights, value, gap, unweighted, criterion, bound.reported, embedding.is_estimate)
