"""Features that give the labels away, told by their content."""

from collections.abc import Iterable, Sequence
from math import lgamma, log
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices
from nucal.errors import listing
from nucal.features.encoded import Encoded
from nucal.kernels.base import is_precomputed
from nucal.pools import BLOCK_VALUES, sample_rows

_MOST_ROWS = 1000  # Of the labelled, and of the rest.
_FEWEST_ROWS = 8
# On fewer rows, an honest feature often parts the classes, or orders the measurements, without a fault.
_FEWEST_FOR_TWO_CLASSES = 20
_FEWEST_FOR_ORDER = 40
_BY_CHANCE = 1e-3
_UNEXPLAINED = 1e-5  # The share of variance that rounding may leave.


def leaks(encoded: Encoded, rows: Indices, labels: Sequence[Any] | Array) -> list[str]:
    """Warn of columns that are filled in only on the labelled `rows`, or that repeat their `labels`.

    Each of `rows` has a label. At most 2,000 rows of features are fetched, and the table is not read.
    """
    pool, rng, rows = encoded.pool, np.random.default_rng(0), np.asarray(rows, np.intp)
    if len(rows) < _FEWEST_ROWS or (encoded.kernel is not None and is_precomputed(encoded.kernel)):
        return []
    is_sparse = encoded.plan.is_sparse if encoded.plan else sparse.issparse(pool.take(rows[:1]))
    if is_sparse and not encoded.plan:  # Its columns are words or bits, which a search for rows may favour.
        return []
    size = _MOST_ROWS if is_sparse else min(_MOST_ROWS, max(BLOCK_VALUES // pool.shape[1], 50))
    kept = sample_rows(len(rows), size, rng)
    others = np.setdiff1d(sample_rows(len(pool), size + len(rows), rng), rows)
    others = others[sample_rows(len(others), size, rng)]
    names, widths, zero_is_blank = _columns(encoded)
    if len(names) < 2:
        return []
    # A random line turns each column's features into one number.
    places = np.arange(pool.shape[1]), np.repeat(np.arange(len(names)), widths)
    line = sparse.csr_array((rng.uniform(1, 2, pool.shape[1]), places))
    values = (sparse.csr_array(pool.take(np.append(rows[kept], others))) @ line).toarray()
    values[zero_is_blank & (values == 0)] = np.nan
    known, rest = values[: len(kept)], values[len(kept) :]
    only_labelled = _filled_only_if_labelled(known, rest)
    copies = _repeat_the_labels(known, rest, np.asarray(labels)[kept], widths == 1) & ~only_labelled
    cure = "leave it out with --ignore" if encoded.plan else "remove it from the array"
    return [
        f"Column {listing(names[found])} {sign}, but is used as a feature. If it came with the labels or was "
        f"made from them, {cure}, or scores and intervals will look better than they are."
        for found, sign in [
            (only_labelled, "is filled in on the labelled rows and hardly anywhere else"),
            (copies, "matches the labels on every labelled row, up to naming or scale"),
        ]
        if found.any()
    ]


def _columns(encoded: Encoded) -> Iterable[Array]:
    """Return each column's name, its number of features, and whether zeros there stand for a blank."""
    if not encoded.plan:
        width = encoded.pool.shape[1]
        return np.arange(width), np.ones(width, np.intp), np.zeros(width, bool)
    # A blank gets the mean, which is 0 once standardised, or else no category or word.
    spans = encoded.plan.spans.items()
    facts = [(t.name, len(span), t.is_sparse or getattr(t, "scale", False)) for t, span in spans]
    return map(np.array, zip(*facts, strict=True))


def _filled_only_if_labelled(known: Array, rest: Array) -> Array:
    """The other rows are blank, or hold one stand-in such as 0, -1 or "to do"."""
    if len(rest) < _FEWEST_ROWS:
        return np.zeros(known.shape[1], bool)
    usual = np.sort(rest, axis=0)[len(rest) // 2]
    is_blank = np.isnan(usual)
    here, elsewhere = ((~np.isnan(part) & (part != usual)).mean(axis=0) for part in (known, rest))
    enough = np.maximum(np.where(is_blank, 0.3, 0.8), 6 / len(known))
    return np.asarray((here >= enough) & (elsewhere <= here / 20))


def _repeat_the_labels(known: Array, rest: Array, labels: Array, is_number: Array) -> Array:
    is_measured = labels.dtype.kind in "iuf"
    levels, codes = np.unique(labels if is_measured else labels.astype(str), return_inverse=True)
    order = np.argsort(codes)
    starts = np.searchsorted(codes[order], np.arange(len(levels)))
    low, high = (extreme.reduceat(known[order], starts) for extreme in (np.fmin, np.fmax))
    is_filled = np.isnan(known).mean(axis=0) < 0.2
    found = np.zeros(known.shape[1], bool)
    for place in np.flatnonzero(is_filled & ~(low < high).any(axis=0)):
        found[place] = _is_renaming(known[:, place], rest[:, place], codes, known.shape[1])
    if is_measured:
        rises = ~(np.fmax.accumulate(high)[:-1] > low[1:]).any(axis=0)
        falls = ~(np.fmin.accumulate(low)[:-1] < high[1:]).any(axis=0)
        for place in np.flatnonzero(is_filled & is_number & (rises | falls)):
            found[place] |= _is_rescaling(known[:, place], labels.astype(float))
    return found


def _is_renaming(column: Array, rest: Array, codes: Array, tries: int) -> bool:
    """Given one value for each class: the values must differ, hardly by chance, and be the pool's too."""
    codes, column, rest = codes[~np.isnan(column)], column[~np.isnan(column)], rest[~np.isnan(rest)]
    counts = np.unique_counts(codes).counts
    if (len(counts) == 2 and len(column) < _FEWEST_FOR_TWO_CLASSES) or len(np.unique(column)) != len(counts):
        return False
    # The share of the labels' orders that the column would match, under any naming of equally large classes.
    namings = np.unique_counts(counts).counts
    log_chance = sum(map(lgamma, [*(counts + 1), *(namings + 1)])) - lgamma(len(column) + 1)
    return log_chance < log(_BY_CHANCE / tries) and 2 * np.isin(rest, column).sum() >= len(rest)


def _is_rescaling(column: Array, labels: Array) -> bool:
    """Given a column in the labels' order: it must be so for many, or lie on a line."""
    labels, column = labels[~np.isnan(column)], column[~np.isnan(column)]
    distinct = min(len(np.unique(column)), len(np.unique(labels)))
    if distinct < _FEWEST_ROWS:
        return False
    explained = np.corrcoef(column / abs(column).max(), labels / abs(labels).max())[0, 1] ** 2
    return bool(explained > 1 - _UNEXPLAINED or distinct >= _FEWEST_FOR_ORDER)
