"""Budgets in the user's own units, and caps on the picks from one group, around any way to pick."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count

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
    account, first = _Account(limits, request), None
    for tries in count(1):
        open_rows = account.open_rows()
        wanted = account.expected(open_rows)
        if first is not None and not wanted:
            break
        asked = min(wanted * 2 ** max(tries - _PATIENCE, 0), len(open_rows))
        selection = pick(_continued(request, account.picks, open_rows, asked, limits.costs))
        first = first or selection
        for row in selection.indices.tolist():
            account.offer(row)
    assert first is not None
    picks = np.array(account.picks, np.intp)
    return replace(
        first,
        indices=picks,
        spent=None if limits.costs is None else float(limits.cost_of(picks)),
        _curve=first._curve if np.array_equal(picks, first.indices) else None,
    )


class _Account:
    """The picks so far, and what they leave of the funds and of each group's cap."""

    def __init__(self, limits: Limits, request: Request) -> None:
        self.limits, self.budget, self.funds = limits, request.budget, limits.funds
        self.picks: list[int] = []
        self.rows = request.free
        self.places = np.empty(0, np.intp)  # How many more picks each group may have.
        if (groups := limits.groups) is not None:
            held = np.bincount(groups[request.labelled], minlength=groups.max() + 1)
            self.places = (limits.per_group - held).clip(0)
        if limits.costs is None and self.budget > (most := self._most(self.rows)):
            raise InputError(
                f"Cannot pick {self.budget:,} rows with at most {limits.per_group:,} from each group: only "
                f"{most:,} more fit, counting earlier picks. Lower --budget, or raise --per-group."
            )

    def open_rows(self) -> Indices:
        """Return the rows that would still fit."""
        rows = self.rows[~np.isin(self.rows, self.picks)]
        if self.limits.groups is not None:
            rows = rows[self.places[self.limits.groups[rows]] > 0]
        if self.limits.costs is not None:
            ceiling = float(self.funds)
            ceiling = ceiling if as_written(ceiling) <= self.funds else np.nextafter(ceiling, 0)
            rows = rows[self.limits.costs[rows] <= ceiling]
        self.rows = rows
        return rows

    def expected(self, rows: Indices) -> int:
        """Return how many more of `rows` will be picked: with costs, a guess that errs a little high."""
        if self.limits.costs is None:
            return self.budget - len(self.picks)
        if not len(rows):
            return 0
        costs, funds = np.sort(self.limits.costs[rows]), float(self.funds)
        affordable = np.searchsorted(costs.cumsum(), funds * (1 + 1e-9), "right")
        usual = costs[0] / np.mean(costs[0] / costs)  # The harmonic mean, as cheap rows are favoured.
        usual = min(usual, self.limits.costs[self.picks].mean()) if self.picks else usual
        return int(min(funds / usual + 2, affordable, self._most(rows)))

    def offer(self, row: int) -> None:
        """Take the row if it fits."""
        groups, cost = self.limits.groups, self.limits.cost_of(np.array([row]))
        is_done = self.limits.costs is None and len(self.picks) == self.budget
        if is_done or cost > self.funds or (groups is not None and not self.places[groups[row]]):
            return
        self.picks.append(row)
        self.funds -= cost
        if groups is not None:
            self.places[groups[row]] -= 1

    def _most(self, rows: Indices) -> int:
        if self.limits.groups is None:
            return len(rows)
        sizes = np.bincount(self.limits.groups[rows], minlength=len(self.places))
        return int(np.minimum(sizes, self.places).sum())


def _continued(
    request: Request, picks: list[int], rows: Indices, budget: int, costs: Array | None
) -> Request:
    """Return the request for `budget` more of `rows`, once `picks` are pending."""
    labels = request.labels
    if picks and labels is not None:
        labels = [*label_list(labels, len(request.labelled)), *[None] * len(picks)]
    is_even = costs is None or not len(rows) or np.ptp(costs[rows]) == 0
    return replace(
        request,
        budget=budget,
        labelled=np.concatenate([request.labelled, np.array(picks, np.intp)]),
        labels=labels,
        candidates=rows,
        costs=None if is_even else costs,
    )
