"""Before a round of picks: drawing its holdout, and listing the rows that it must not pick."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from nucal.arrays import Indices
from nucal.errors import InputError
from nucal.tables.labels import Labels
from nucal.tables.table import KeyForm, Table
from nucal.validation import check_count

_STREAM = 0x686F6C64  # Keeps the draw independent of every other use of the same seed.


@dataclass(frozen=True, eq=False)
class Round:
    holdout: Indices  # New in this round, in random order: labelling only the first few is fair too.
    excluded: Indices  # Neither to be picked nor counted as covered.


def plan_round(
    pool: Table,
    labels: Labels,
    candidates: Indices | None,
    unkeyed: Collection[str],
    *,
    budget: int,
    holdout: int,
    seed: int,
) -> Round:
    """Draw the holdout first. Drawn after the picks, it would lack just the rows that are most typical."""
    budget, holdout = check_count("budget", budget), check_count("holdout", holdout)
    excluded = np.union1d(labels.holdout, _with_copies(pool, labels, unkeyed))
    is_free = np.full(len(pool), candidates is None)
    if candidates is not None:
        is_free[candidates] = True
    is_free[labels.covered] = is_free[excluded] = False
    free = np.flatnonzero(is_free)
    if holdout and budget + holdout > len(free):
        raise InputError(
            f"Cannot pick {budget} rows and hold out {holdout} more: only {len(free)} are left to choose "
            f"from. Make --budget and --holdout add up to {len(free)} or less."
        )
    used = len(labels.covered) + len(excluded)  # So that each round draws afresh.
    rng = np.random.default_rng([check_count("seed", seed), _STREAM, used])
    drawn = rng.choice(free, holdout, replace=False)
    return Round(drawn, np.union1d(excluded, drawn))


def _with_copies(pool: Table, labels: Labels, unkeyed: Collection[str]) -> Indices:
    """A row that cannot be labelled leaves a gap, which its copies would otherwise be picked to fill."""
    if not len(labels.unlabellable):
        return labels.unlabellable
    copies = pool.copies(labels.unlabellable, KeyForm(frozenset(unkeyed)))
    return np.setdiff1d([row for row, _ in copies], labels.covered)
