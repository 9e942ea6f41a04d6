"""What a caller asks for and within what limits, the rows that a solver fetches, and the answer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, distinct_rows, stack
from nucal.kernels import Kernel
from nucal.kernels.binding import Bound, bind
from nucal.kernels.distances import over_distances
from nucal.messages import InputError
from nucal.models.targets import label_list
from nucal.pools import Pool, sample_rows
from nucal.results import Framer, as_frame, short_repr
from nucal.selection.search import Points, Problem

SWEEPS = 2  # Of swaps, in the default strategy.
_SEARCHED = 50_000
_SOUGHT = 2001

_PATIENCE = 3  # After so many tries, each asks for twice as many picks as the last, and keeps the first.


@dataclass(frozen=True, eq=False)
class Request:
    """All of one call, checked: pick `budget` rows to stand, with `labelled`, for the pool or `target`.

    Every way to pick is a function from a `Request` to a `Selection`.
    """

    features: Pool
    budget: int
    labelled: Indices  # Rows that have a label, or will.
    labels: Any = None  # One for each of `labelled`, blank while it is still to do; or None to ignore them.
    _: KW_ONLY
    task: str | None = None
    given_kernel: Kernel | None = None  # The caller's.
    own_kernel: Kernel | None = None  # The one that the features call for, as those of molecules do.
    candidates: Indices | None = None  # None for every row.
    excluded: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    target: Pool | None = None
    costs: Array | None = None  # By row, if gains are to be weighed by them. `pick_within` sets them.
    sweeps: int = SWEEPS
    solver: str = "auto"
    seed: int = 0

    @property
    def has_kernel(self) -> bool:
        """Whether the caller or the features have settled the kernel."""
        return (self.given_kernel or self.own_kernel) is not None

    @cached_property
    def bound(self) -> Bound:
        return bind(self.given_kernel or self.own_kernel, self.features)

    @property
    def pool(self) -> Pool:
        """The rows as `kernel` takes them: the features, or for a Gram matrix its row numbers."""
        return self.bound.pool

    @property
    def kernel(self) -> Kernel:
        return self.bound.kernel

    @property
    def population(self) -> Pool:
        return self.pool if self.target is None else self.target

    @cached_property
    def is_free(self) -> Array:
        """Whether each row may be picked."""
        is_free = np.full(len(self.features), self.candidates is None)
        if self.candidates is not None:
            is_free[self.candidates] = True
        is_free[np.append(self.labelled, self.excluded).astype(np.intp)] = False
        return is_free

    @property
    def free(self) -> Indices:
        """The rows that may be picked, rising."""
        return np.flatnonzero(self.is_free)

    @property
    def remaining(self) -> int:
        return int(np.count_nonzero(self.is_free))

    def sample(self, most: int, rng: np.random.Generator) -> Indices:
        """Return at most so many random rows that may be picked, rising."""
        return self.free[sample_rows(self.remaining, most, rng)]

    def rng(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])


def gather(
    request: Request, size: int | None = None, extra: Indices | None = None
) -> tuple[Problem, Indices]:
    """Return the problem on all rows, or on a sample of `size`, and the pool row of each of its candidates.

    `extra` rows are candidates whether or not they were drawn.
    """
    rng, pool, target = request.rng(), request.pool, request.target
    drawn = sample_rows(len(request.population), size or len(request.population), rng)
    free = drawn[request.is_free[drawn]] if target is None else np.empty(0, np.intp)
    if len(free) < (wanted := min(request.remaining, size // 2 if size else request.remaining)):
        free = np.union1d(free, request.sample(size or wanted, rng))
    if target is not None and size and len(free) < request.remaining:
        # A target may resemble only a sliver of the pool, so look for its like in a far larger sample.
        sought, searched = drawn[:: size // _SOUGHT + 1], request.sample(_SEARCHED, request.rng(3))
        free = np.union1d(free, searched[over_distances(np.argmin, target.take(sought), pool.take(searched))])
    if request.costs is not None and size and len(free) < request.remaining:
        # Bargains may be too rare for a uniform sample, so draw more, with chances inverse to their costs.
        waits = request.rng(5).exponential(request.costs[request.free])
        free = np.union1d(free, request.free[waits <= np.quantile(waits, min(size // 4 / len(waits), 1))])
    if extra is not None:
        free = np.union1d(free, extra)

    fetched = np.unique(np.concatenate([free, request.labelled, *([drawn] if target is None else [])]))
    X = pool.take(fetched)
    standing = np.searchsorted(fetched, drawn) if target is None else len(fetched) + np.arange(len(drawn))
    if target is not None:
        X = stack([X, target.take(drawn)])
    first, point_of = distinct_rows(X)
    weights = np.bincount(point_of[standing], minlength=len(first)) / len(drawn)
    points = Points(X if len(first) == X.shape[0] else X[first], request.kernel, weights)
    labelled, candidates = (point_of[np.searchsorted(fetched, rows)] for rows in (request.labelled, free))
    return Problem(points, labelled, candidates, request.budget), free


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows to label, and how they were chosen."""

    indices: Indices  # (budget,) positions in the pool, most useful first
    strategy: str  # As used: never "auto".
    kernel: Kernel  # As used, with any bandwidth that was chosen for the caller.
    solver: str  # "exact" or "approximate"
    refined: bool
    _curve: Callable[[], Array] | None = field(default=None, repr=False)
    holdout: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # Drawn at random by a Campaign.
    _cells: Framer | None = None
    spent: float | None = None  # What the picks and the holdout cost, if rows have costs.
    _label_headings: tuple[str, ...] = ("nucal_label",)
    # In a team's round, each labeller's rows, the holdout's included. Second opinions come last in `indices`.
    assignments: dict[str, Indices] = field(default_factory=dict)

    def __repr__(self) -> str:
        holdout = [f"{len(self.holdout):,} in the holdout"] * bool(len(self.holdout))
        spent = [] if self.spent is None else [f"{self.spent:,.12g} spent"]
        picked = f"{len(self.indices):,} rows by {self.strategy}"
        return short_repr(self, picked, *holdout, *spent, indices=self.indices)

    def to_frame(self) -> Any:
        """Return the picks and then any holdout as a pandas frame, with the pool's own index and columns."""
        rows = np.concatenate([self.indices, self.holdout])
        marks: dict[str, Any] = {}
        if self.assignments:  # A line for each answer.
            rows = np.concatenate(list(self.assignments.values()))
            marks["nucal_who"] = [who for who, own in self.assignments.items() for _ in own]
        marks |= {"nucal_holdout": np.isin(rows, self.holdout)} if len(self.holdout) else {}
        return as_frame(self._cells, rows, dict.fromkeys(self._label_headings, [None] * len(rows)) | marks)

    @cached_property
    def objective(self) -> Array | None:
        """The criterion after each pick (lower is better). Computed on first use.

        It is None for a baseline, and when costs or caps made the picks take several searches.
        """
        values = None if self._curve is None else self._curve()
        object.__setattr__(self, "_curve", None)  # It holds on to rows of the pool.
        return values

    @property
    def is_estimate(self) -> bool:
        """Whether `objective` is estimated from a sample of the pool."""
        return self.solver != "exact"

    def __getstate__(self) -> dict[str, Any]:
        return {"objective": self.objective, **self.__dict__, "_cells": None}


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
