"""How far a classifier's error on some rows is from its error on the pool, on average over classifiers.

Let the classifier h and the labels f be the signs of independent Gaussian processes with kernel k, and let
w be the pool's weights less the rows'. Then L_P - L_Q = -½ Σ w h f, and its mean square is
¼ Σᵢⱼ wᵢ wⱼ ρ(xᵢ, xⱼ)², where ρ = Arcsine(k).
"""

import math
from typing import Any

import numpy as np

from nucal.arrays import Indices, stack
from nucal.kernels import Arcsine
from nucal.kernels.binding import Bound
from nucal.pools import Pool, sample_rows
from nucal.theory.arguments import read_pool, read_rows
from nucal.theory.measures import quadratic_form


def zero_one_gap(pool: Any, rows: Any, *, kernel: Any = None) -> float:
    """Return the root mean square of L_P - L_Q under the zero-one loss, where Q is `rows` of the pool.

    The mean is over classifiers and labellings that are the signs of independent Gaussian processes with
    `kernel`. The result is half the MMD under Arcsine(kernel)², and so at most half the Nuclear Discrepancy
    under Arcsine(kernel). It promises nothing of a classifier that was fitted to `rows`.
    Takes O(n²) time, a block at a time.

    >>> round(zero_one_gap([[1, 0], [0, 1]], [0], kernel="linear"), 4)
    0.3536
    """
    bound = read_pool(pool, kernel)
    return sampled_gap(bound, read_rows(rows, len(bound.pool)), None, len(bound.pool), seed=0)


def sampled_gap(bound: Bound, rows: Indices, target: Pool | None, most: int, seed: int) -> float:
    """Return the gap from `rows` and at most `most` of the other rows. Its square has no bias."""
    rng = np.random.default_rng([seed, 8])
    rows, counts = np.unique(rows, return_counts=True)
    if target is None:
        total, others = len(bound.pool), len(bound.pool) - len(rows)
        ranks = sample_rows(others, most, rng)
        X = bound.pool.take(np.r_[rows, ranks + np.searchsorted(rows - np.arange(len(rows)), ranks, "right")])
    else:
        total = others = len(target)
        X = stack([bound.pool.take(rows), target.take(sample_rows(others, most, rng))])
    drawn = X.shape[0] - len(rows)
    weights = np.zeros(
        (X.shape[0], 2)
    )  # Those of the rows, and those of the sample that stands for the rest.
    weights[: len(rows), 0] = (target is None) / total - counts / counts.sum()
    weights[len(rows) :, 1] = others / total / max(drawn, 1)
    signs = Arcsine(bound.kernel)
    forms = quadratic_form(signs * signs, X, weights)
    square = forms.sum()
    if drawn < others:  # A row meets itself, with ρ = 1, in more of the sample's pairs than of the pool's.
        square -= ((others / total) ** 2 - forms[1, 1]) * (1 - drawn / others) / (drawn - 1)
    return math.sqrt(max(square, 0)) / 2
