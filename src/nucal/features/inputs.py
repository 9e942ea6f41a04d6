"""What a caller gives beside the pool, made to fit it: a target, rows, labels, costs and groups."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.features.encoded import Encoded, encode_alike
from nucal.features.leaks import leaks
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import Bound, bind
from nucal.models.targets import is_blank, label_list
from nucal.pools import Pool
from nucal.selection.limits import Limits, as_written
from nucal.selection.request import Request
from nucal.tables.table import Table
from nucal.validation import check_count, check_positive, check_rows
from nucal.wording import announce, plural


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
