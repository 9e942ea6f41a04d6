"""Drawing a holdout: rows that are each as likely as any other, to score a model or correct an estimate.

A uniform sample is cut into cells of like rows, all of one size, and one row is drawn from each. Whatever
the cells are, each sampled row has the same chance, and so has each free row.
"""

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, used_columns
from nucal.kernels.factors import leading_axes
from nucal.messages import InputError
from nucal.selection.planner import two_means
from nucal.selection.request import Request
from nucal.selection.search import Points, coordinates

_STREAM = 0x686F6C64  # Keeps the draw independent of every other use of the same seed.
_CELL_ROWS = 50  # Larger cells would remove at most another fiftieth of the variance.
_SAMPLED_ROWS = 20_000
_LANDMARKS = 256
_COMPONENTS = 32
_WHITENING = 0.3
_MOST_HALVINGS = 512
_EXCHANGING_CELLS = 128
_EXCHANGES = 12


def draw_holdout(request: Request, count: int) -> Indices:
    """Return `count` free rows, spread over the pool, in an order that makes the first few a fair draw too.

    Draw it before the picks. Drawn after them, it would lack just the rows that are most typical.
    """
    if not count:
        return np.empty(0, np.intp)
    if request.budget + count > request.remaining:
        raise InputError(
            f"Cannot pick {request.budget} rows and hold out {count} more: only {request.remaining} are left "
            f"to choose from. Make --budget and --holdout add up to {request.remaining} or less."
        )
    # Each round draws afresh.
    used = len(request.labelled) + len(request.excluded)
    rng = np.random.default_rng([request.seed, _STREAM, used])
    size = min(request.remaining // count, _CELL_ROWS, max(_SAMPLED_ROWS // count, 2))
    rows = request.sample(count * size, rng)
    cells = rows.reshape(count, size)
    if count > 1 and size > 1:
        cells = rows[equal_cells(_placed(request, rows, rng), size, rng)]
    # Steps of the golden ratio keep each prefix spread out, and a random start keeps it fair.
    steps = np.argsort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1))
    return np.asarray(cells[(steps + rng.integers(count)) % count, rng.integers(size, size=count)])


def equal_cells(points: Array, size: int, rng: np.random.Generator) -> Indices:
    """Return (cells, size) places in `points`: balanced k-means, with like cells next to each other."""
    from scipy.optimize import linear_sum_assignment

    cells = _in_order(points, np.arange(len(points)), size).reshape(-1, size)
    for near in np.array_split(cells, -(-len(cells) // _EXCHANGING_CELLS)):
        for _ in range(_EXCHANGES):
            centres = points[near].mean(axis=1)
            for offered in rng.permuted(near, axis=1, out=near).T:  # One row of each cell.
                offered[:] = offered[linear_sum_assignment(-(centres @ points[offered].T).round(9))[1]]
    return cells


def _in_order(points: Array, rows: Indices, size: int) -> Indices:
    """Order the rows by halving them again and again, always at a whole number of cells."""
    cells = len(rows) // size
    if cells == 1 or len(rows) * _MOST_HALVINGS <= len(points):
        return rows
    order, middle = two_means(points[rows])
    halves = np.split(rows[order], [size * np.clip(round(middle / size), 1, cells - 1)])
    return np.concatenate([_in_order(points, half, size) for half in halves])


def _placed(request: Request, rows: Indices, rng: np.random.Generator) -> Array:
    """Return the rows' leading principal components, partly whitened so that the first do not rule alone."""
    if request.has_kernel:
        X = coordinates(Points(request.pool.take(rows), request.kernel, np.ones(len(rows))), _LANDMARKS)
    else:
        X = request.features.take(rows)
    X = used_columns(X).astype(np.float64) if sparse.issparse(X) else X - X.mean(axis=0, dtype=np.float64)
    X /= abs(X).max() or 1
    scores = X @ leading_axes(X, rng.normal(size=(len(rows), _COMPONENTS + 8)), steps=3)
    left, spreads, _ = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    scales = (spreads[:_COMPONENTS] / (spreads[0] or 1)) ** (1 - _WHITENING)
    left *= np.sign(rng.normal(size=len(left)) @ left)  # The signs must not depend on rounding.
    return np.asarray(left[:, :_COMPONENTS] * scales * len(rows) ** 0.5)
