"""Budgets in the user's own units, and caps on the picks from one group, around any way to pick."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError
from nucal.models.targets import label_list
from nucal.selection.request import Request, Selection

_PATIENCE = 3  # After so many tries, each asks for twice as many picks as the last, and keeps the first.


@dataclass(frozen=True, eq=False)
class Limits:
    """What picks must keep within, besides or in place of their number."""

    costs: Array | None = None  # By row, positive for those that may be picked.
    funds: Decimal = Decimal(0)  # Decimal, so that three rows at 0.1 fit within 0.3.
    groups: Indices | None = None  # By row, from 0.
    per_group: int = 0

    def cost_of(self, rows: Indices) -> Decimal:
        return sum(map(as_written, () if self.costs is None else self.costs[rows]), Decimal(0))


def as_written(amount: float) -> Decimal:
    return Decimal(repr(float(amount)))


def pick_within(limits: Limits, pick: Callable[[Request], Selection], request: Request) -> Selection:
    """Pick `request.budget` rows, or with costs as many as the funds buy, within each group's cap.

    Picks are kept in order while they fit. The rest are picked again among the rows that still do, with the
    kept ones counted as pending. `pick` is told the costs, and should weigh each gain by them.
    """
    if limits.costs is None and limits.groups is None:
        return pick(request)
    # With no costs each row costs one, and with no groups all rows are in one that has room for them.
    size, rows = len(request.features), request.free
    costs = np.ones(size) if limits.costs is None else limits.costs
    funds = Decimal(request.budget) if limits.costs is None else limits.funds
    groups, places = np.zeros(size, np.intp), np.array([size])
    if limits.groups is not None:
        groups, held = limits.groups, limits.groups[request.labelled]
        places = (limits.per_group - np.bincount(held, minlength=groups.max() + 1)).clip(0)

    picks: list[int] = []
    selections: list[Selection] = []
    while True:
        ceiling = float(funds) if as_written(float(funds)) <= funds else np.nextafter(float(funds), 0)
        rows = rows[~np.isin(rows, picks) & (places[groups[rows]] > 0) & (costs[rows] <= ceiling)]
        room = int(np.minimum(np.bincount(groups[rows], minlength=len(places)), places).sum())
        if limits.costs is None and room < funds:
            raise InputError(
                f"Cannot pick {request.budget:,} rows with at most {limits.per_group:,} from each group: "
                f"only {room:,} more fit, counting earlier picks. Lower --budget, or raise --per-group."
            )
        wanted = room and min(room, _affordable(costs[rows], costs[picks], float(funds)))
        if selections and not wanted:
            break
        asked = min(wanted * 2 ** max(len(selections) + 1 - _PATIENCE, 0), len(rows))
        selections.append(pick(_continued(request, picks, rows, asked, costs)))
        for row in selections[-1].indices.tolist():
            if as_written(costs[row]) <= funds and places[groups[row]]:
                picks.append(row)
                funds -= as_written(costs[row])
                places[groups[row]] -= 1
    curve = selections[0]._curve if picks == selections[0].indices.tolist() else None
    return replace(selections[0], indices=np.array(picks, np.intp), _curve=curve)


def _affordable(costs: Array, paid: Array, funds: float) -> int:
    """Guess how many rows with these `costs` the funds will buy, erring a little high."""
    costs = np.sort(costs)
    usual = costs[0] / np.mean(costs[0] / costs)  # The harmonic mean, as cheap rows are favoured.
    usual = min(usual, paid.mean()) if len(paid) else usual
    return int(min(funds / usual + 2, np.searchsorted(costs.cumsum(), funds * (1 + 1e-9), "right")))


def _continued(request: Request, picks: list[int], rows: Indices, budget: int, costs: Array) -> Request:
    """Return the request for `budget` more of `rows`, once `picks` are pending."""
    labels = request.labels
    if picks and labels is not None:
        labels = [*label_list(labels, len(request.labelled)), *[None] * len(picks)]
    labelled = np.concatenate([request.labelled, np.array(picks, np.intp)])
    uneven = costs if len(rows) and np.ptp(costs[rows]) else None
    return replace(request, budget=budget, labelled=labelled, labels=labels, candidates=rows, costs=uneven)
