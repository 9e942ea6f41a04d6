"""Rows with equal features."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.pools.base import Pool

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def forced_repeats(pool: Pool, picks: Indices, labelled: Indices, free: Callable[[], Indices]) -> list[str]:
    """Return a warning if `picks` repeat rows because too few of the `free` rows are distinct.

    The pool is swept, and `free` called, only if some pick is a repeat.
    """
    if not len(picks):
        return []
    known, picked = np.split(row_hashes(pool.take(np.concatenate([labelled, picks]))), [len(labelled)])
    if len(np.setdiff1d(picked, known)) == len(picks):
        return []
    rows = free()
    distinct = len(np.setdiff1d(np.concatenate(list(pool.map(row_hashes)))[rows], known))
    if distinct >= len(picks):
        return []
    unlike = " and unlike the labelled ones" * bool(len(labelled))
    return [
        f"Only {distinct:,} of the {len(rows):,} rows to choose from {'is' if distinct == 1 else 'are'} "
        f"distinct{unlike}, so {len(picks) - len(np.setdiff1d(picked, known)):,} of the {len(picks):,} picks "
        "repeat another row's features. Ask for fewer, or add columns that tell the rows apart."
    ]


def row_hashes(block: Matrix, _first_row: int = 0) -> Array:
    """Return 64 bits for each row. Whole-number sums, unlike BLAS, give equal rows equal results."""
    if not sparse.issparse(block):
        return np.asarray(_mixed(block, np.arange(block.shape[1])).sum(axis=1, dtype=np.uint64))
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_mixed(block.data, block.indices))])
    return np.asarray(np.diff(totals[block.indptr]))


def _mixed(values: Array, columns: Array) -> Array:
    """Scramble each value with its column. Zeros stay zero."""
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # The sum turns -0 into 0.
    for factor in (_MIXER, (2 * columns.astype(np.uint64) + 1) * _MIXER, _MIXER):
        bits = (bits ^ (bits >> 32)) * factor
    return bits
