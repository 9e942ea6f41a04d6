"""What a caller gives beside the pool, checked against it: a target, rows, labels, costs and groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import lgamma, log
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded, encode_alike
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import Bound, bind
from nucal.messages import InputError, announce, listing, plural
from nucal.models.sharing import shared
from nucal.models.targets import is_blank, label_list
from nucal.pools import BLOCK_VALUES, Pool, sample_rows
from nucal.selection.request import Limits, Request, as_written
from nucal.tables.table import Table
from nucal.validation import check_count, check_positive, check_rows

if TYPE_CHECKING:  # It brings in Arrow, which plain arrays do not need.
    from nucal.features.plan import Plan

_MOST_ROWS = 1000  # Of the labelled, and of the rest.
_FEWEST_ROWS = 8
# On fewer rows, an honest feature often parts the classes, or orders the measurements, without a fault.
_FEWEST_FOR_TWO_CLASSES = 20
_FEWEST_FOR_ORDER = 40
_BY_CHANCE = 1e-3
_UNEXPLAINED = 1e-5  # The share of variance that rounding may leave.


def encode_target(encoded: Encoded, target: Any) -> Pool | None:
    """Encode the target, if there is one, as the pool was."""
    if target is None:
        return None
    if encoded.kernel is not None and is_precomputed(encoded.kernel):
        raise InputError(
            "A precomputed kernel has no values for a target's rows. Pass the pool and the target as "
            "features, with the kernel as Custom(function)."
        )
    return encode_alike(target, "target", encoded.plan, encoded.pool.shape[1]).pool


def bind_with_target(encoded: Encoded, target: Any) -> tuple[Bound, Pool | None]:
    return bind(encoded.kernel, encoded.pool), encode_target(encoded, target)


def check_positions(
    what: str, rows: Any, table: Table, labels: Any = None, *, allow_repeats: bool = False
) -> Indices:
    """Return positions in the pool, with a warning if they seem to be values of its frame's index."""
    positions = check_rows(what, rows, len(table), allow_repeats=allow_repeats)
    index = table.index
    is_index = hasattr(rows, "get_indexer") or (
        hasattr(labels, "iloc") and list(labels.index) == positions.tolist()
    )
    if is_index and index is not None and index[positions].tolist() != positions.tolist():
        cause = "comes from a pandas index, but is read as positions"
        cure = "Pass frame.index.get_indexer(...), or give Campaign the labels as a Series."
        announce([f"`{what}` {cause}, and the frame's index is not in that order. {cure}"])
    return positions


def warn_of_leaks(encoded: Encoded, rows: Indices, labels: Any) -> None:
    """Warn of features that give the labels away. Blank labels are passed over."""
    pairs = zip(rows, label_list(labels, len(rows)), strict=True)
    known = {row: label for row, label in pairs if not is_blank(label)}
    announce(leaks(encoded, np.array(list(known), np.intp), list(known.values())))


def read_limits(table: Table, request: Request, budget: Any, cost: Any, group: Any, per_group: Any) -> Limits:
    """Return the limits on a request's picks. `budget` is read only if there is a `cost`."""
    if (group is None) != (per_group is None):
        raise InputError("--group COL and --per-group N go together. Give both, or neither.")
    limits = Limits()
    if cost is not None:
        funds = as_written(check_positive("budget", budget, or_zero=True))
        limits = Limits(costs := _read_costs(table, cost, request.free), funds)
        if request.remaining and 0 < funds < as_written(least := costs[request.free].min()):
            raise InputError(
                f"A budget of {float(funds):g} buys no row: the cheapest costs {least:g}. Raise --budget."
            )
    if group is None:
        return limits
    names, groups = read_groups(table, "group", group)
    if "" in names:  # Rows with no patient are not all one patient's.
        blank = groups == names.index("")
        groups[blank] = len(names) + np.arange(np.count_nonzero(blank))
    return replace(limits, groups=groups, per_group=check_count("cap for each group", per_group, least=1))


def funds_left(limits: Limits, holdout: Indices, request: Request) -> float:
    """Return what is left for picks after the holdout, which to be fair is drawn whatever it costs."""
    if (cost := limits.cost_of(holdout)) > limits.funds:
        raise InputError(
            f"The holdout of {len(holdout):,} rows costs {float(cost):,.12g}, which is more than the budget "
            f"of {float(limits.funds):,.12g}. With --cost the budget pays for both picks and holdout, so "
            "raise --budget or lower --holdout."
        )
    assert limits.costs is not None
    others = limits.costs[np.setdiff1d(request.free, holdout)]
    left = limits.funds - cost
    return float(left) if len(others) and left >= as_written(others.min()) else 0.0


def read_groups(table: Table, what: str, given: Any) -> tuple[list[Any], Indices]:
    """Return the groups' names, with "" for blanks, and each row's place among them."""
    cells = table.column(given) if isinstance(given, str) else _by_row(table, what, given).tolist()
    places: dict[Any, int] = {}
    names = ("" if is_blank(cell) else cell.strip() if isinstance(cell, str) else cell for cell in cells)
    groups = np.array([places.setdefault(name, len(places)) for name in names], np.intp)
    return list(places), groups


def _read_costs(table: Table, given: Any, free: Indices) -> Array:
    if isinstance(given, str):
        name = table.find(given)
        costs, source = table.numbers(name), f"Column {name!r}"
    else:
        cells, source = _by_row(table, "cost", given), "`cost`"
        costs = cells.astype(np.float64) if cells.dtype.kind in "iuf" else np.array(list(map(_number, cells)))
    if (bad := free[~(np.isfinite(costs[free]) & (costs[free] > 0))]).size:
        cell = table.column(name)[bad[0]] if isinstance(given, str) else cells[bad[0]]
        held = "is blank" if is_blank(cell) else f"holds {str(cell)[:40]!r}"
        others = f", with no usable cost in {plural(len(bad) - 1, 'more row')}" if len(bad) > 1 else ""
        raise InputError(
            f"{source} {held} at row {bad[0]} (counting from 0){others}. Give each row that may be picked a "
            "cost above zero, or leave such rows out with --candidates."
        )
    return costs


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _by_row(table: Table, what: str, given: Any) -> Array:
    if hasattr(given, "iloc") and table.index is not None and not given.index.equals(table.index):
        if not (given.index.is_unique and table.index.isin(given.index).all()):
            raise InputError(
                f"The index of `{what}` does not match the pool's. Give it the pool's index, or pass "
                "its values alone, in the pool's order."
            )
        given = given.loc[table.index]
    values = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    if values.shape != (len(table),):
        raise InputError(
            f"`{what}` has the shape {values.shape}, and the pool has {len(table):,} rows. Give the name of "
            "a column, or one value for each row, in the pool's order."
        )
    return values


def leaks(encoded: Encoded, rows: Indices, labels: Sequence[Any] | Array) -> list[str]:
    """Warn of columns that are filled in only on the labelled `rows`, or that repeat their `labels`.

    Each of `rows` has a label. At most 2,000 rows of features are fetched, and the table is not read.
    """
    pool, plan, rows = encoded.pool, encoded.plan, np.asarray(rows, np.intp)
    if len(rows) < _FEWEST_ROWS or (encoded.kernel is not None and is_precomputed(encoded.kernel)):
        return []
    names, widths, _ = _columns(pool, plan)
    # A sparse array's columns are words or bits, which a search for rows may favour.
    if len(names) < 2 or (not plan and sparse.issparse(pool.take(rows[:1]))):
        return []
    kept, known, rest = _as_numbers(pool, plan, rows)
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


@shared
def _as_numbers(pool: Pool, plan: "Plan | None", rows: Indices) -> tuple[Indices, Array, Array]:
    """Return some places among `rows`, and one number for each column: in those rows, and in some others."""
    rng, (names, widths, zero_is_blank) = np.random.default_rng(0), _columns(pool, plan)
    size = _MOST_ROWS if plan and plan.is_sparse else min(_MOST_ROWS, max(BLOCK_VALUES // pool.shape[1], 50))
    kept = sample_rows(len(rows), size, rng)
    others = np.setdiff1d(sample_rows(len(pool), size + len(rows), rng), rows)
    others = others[sample_rows(len(others), size, rng)]
    # A random line turns each column's features into one number.
    places = np.arange(pool.shape[1]), np.repeat(np.arange(len(names)), widths)
    line = sparse.csr_array((rng.uniform(1, 2, pool.shape[1]), places))
    values = (sparse.csr_array(pool.take(np.append(rows[kept], others))) @ line).toarray()
    values[zero_is_blank & (values == 0)] = np.nan
    return kept, values[: len(kept)], values[len(kept) :]


def _columns(pool: Pool, plan: "Plan | None") -> Iterable[Array]:
    """Return each column's name, its number of features, and whether zeros there stand for a blank."""
    if not plan:
        width = pool.shape[1]
        return np.arange(width), np.ones(width, np.intp), np.zeros(width, bool)
    # A blank gets the mean, which is 0 once standardised, or else no category or word.
    spans = plan.spans.items()
    facts = [(t.name, len(span), t.is_sparse or getattr(t, "scale", False)) for t, span in spans]
    return map(np.array, zip(*facts, strict=True))


@shared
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
