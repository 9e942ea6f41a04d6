"""From whatever a user calls a pool to rows of features, and what became of each column."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.options import EncodeOptions
from nucal.features.priors import Priors
from nucal.kernels.base import Cosine, Kernel, as_kernel
from nucal.messages import InputError, Note, announce, listing, plural, worded
from nucal.models.targets import Targets
from nucal.pools import Pool
from nucal.selection.request import Request
from nucal.tables.formats.arrays import ArrayTable
from nucal.tables.reading import read_table
from nucal.tables.table import AS_FOUND, ReadOptions, Table

if TYPE_CHECKING:  # These bring in Arrow, which plain arrays do not need.
    from nucal.features.plan import Change, Plan
    from nucal.features.treatments.base import ColumnReport

T = TypeVar("T")

_TO_PREDICT = "table to predict"
_MOST_LINES = 15
_MOST_NAMES = 40


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table with its features, and the way they were made."""

    table: Table
    pool: Pool
    given_kernel: Kernel | None  # The caller's.
    plan: "Plan | None" = None  # An array needs none.
    changes: tuple["Change", ...] = ()  # How these rows differ from the pool that the plan was fitted to.
    priors: Priors | None = None

    def about(self, tag: str | None) -> "Encoded":
        """Return these rows, with what was known beforehand of one tag."""
        return replace(self, priors=replace(self.priors, tag=tag)) if self.priors and tag else self

    @property
    def is_text(self) -> Array:
        """Marks the features of free text. For an array it is empty."""
        spans = self.plan.spans if self.plan else {}
        return np.repeat([t.kind == "text" for t in spans], list(map(len, spans.values()))).astype(bool)

    @property
    def is_featureless(self) -> bool:
        """Whether no column tells the rows apart, as in a pool of nothing but guesses."""
        return self.plan is not None and all(t.kind == "constant" for t in self.plan.treatments)

    @cached_property
    def can_start(self) -> bool:
        """Whether guesses, or names beside text, let a model predict from no labels."""
        if (priors := self.priors) is None:
            return False
        has_guesses = priors.columns and (priors.names or priors.task == "regression")
        return bool(has_guesses or (priors.wordings(priors.names) and self.is_text.any()))

    def widened(self, targets: Targets) -> Targets:
        """Return the labels among all the classes that were known beforehand too."""
        return targets if self.priors is None else self.priors.widened(targets)

    @property
    def kernel(self) -> Kernel | None:
        """The caller's kernel, else the one that the encoding calls for, else None."""
        return self.given_kernel or (self.plan.kernel if self.plan else None)

    @property
    def columns(self) -> tuple["ColumnReport", ...]:
        return self.plan.columns if self.plan else ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(worded, self.plan.warnings)) if self.plan else ()

    @property
    def skipped(self) -> Indices:
        """The rows that could not be encoded. They keep their places, but are not to be picked or fitted."""
        return self.plan.skipped(self.pool) if self.plan else np.empty(0, np.intp)

    def request(self, budget: int, labelled: Indices, labels: Any = None, **settings: Any) -> Request:
        """Return the request for picks among these rows."""
        own = self.plan.kernel if self.plan else None
        return Request(
            self.pool, budget, labelled, labels, given_kernel=self.given_kernel, own_kernel=own, **settings
        )


def encode(
    data: Any,
    *,
    kernel: Any = None,
    options: EncodeOptions | None = None,
    candidates: Indices | None = None,
    priors: Priors | None = None,
) -> Encoded:
    """Return `data` as features, and warn of what looks amiss. Arrays are used as they are.

    A row that cannot be encoded is an error if it is among `candidates`, which by default are all rows.
    """
    given = None if kernel is None else as_kernel(kernel)
    if isinstance(data, Encoded):
        return data if given is None else replace(data, given_kernel=given)
    table: Any = read_noting(data)
    plan = fit_plan(table, options or EncodeOptions(), given, priors.column_names if priors else ())
    return Encoded(table, plan.pool(table, candidates) if plan else table.pool, given, plan, priors=priors)


def fit_plan(
    table: Any, options: EncodeOptions, kernel: Kernel | None = None, priors: Sequence[str] = ()
) -> "Plan | None":
    """Return the plan for a table with columns, and give its warnings. An array has none."""
    if isinstance(table, ArrayTable):
        for name, _ in options.roles():
            table.find(name)
        if options.embed is not None:
            raise InputError(f"{table.name} is an array, so it has no text to embed. Leave out --embed.")
        return None
    from nucal.features.planning import fit

    plan = fit(table, options, as_kernel(kernel), priors)
    announce(plan.warnings)
    return plan


def read_noting(data: Any, options: ReadOptions = AS_FOUND) -> Table:
    """Read any rows, and pass on what the reader skipped or assumed."""
    table = read_table(data.pool if isinstance(data, Encoded) else data, options)
    announce(table.notes if table is not data else (), Note)
    return table


def encode_alike(data: Any, what: str, plan: "Plan | None", width: int) -> Encoded:
    """Encode `data` by a plan that was fitted to other rows, or check it against an array's width."""
    table: Any = read_noting(data)
    if not isinstance(table, ArrayTable):
        adapted, changes = _adapted(table, what, plan, width)
        return Encoded(table, adapted.pool(table), None, plan, changes)
    if plan and not isinstance(table.data, Pool):
        raise _unlike(what, "is an array, but the pool is a table whose columns are encoded")
    if (pool := table.as_pool(what)).shape[1] != width:
        raise _unlike(what, f"has {pool.shape[1]} columns and the pool has {width}")
    return Encoded(table, pool, None, plan)


def _adapted(table: Any, what: str, plan: "Plan | None", width: int) -> tuple["Plan", tuple["Change", ...]]:
    """Return the plan for another table, and warn of how that differs from the pool."""
    from nucal.features.plan import FAULTS, find_changes

    if plan is None:  # The pool is an array, so nothing may be rescaled. For a cosine nothing is.
        own: Any = fit_plan(table, EncodeOptions(), Cosine())
        if unfit := [t.name for t in own.treatments if t.kind in ("category", "text", "date")]:
            raise _unlike(what, f"has no numbers in the column {listing(unfit)}, but the pool is an array")
        if own.width != width:
            raise _unlike(what, f"has {own.width} columns and the pool has {width}")
        return own, ()
    adapted = plan.adapted(table, what)
    changes = tuple(find_changes(table, adapted))
    # A target is meant to differ from the pool, and an encoder's caller expects new categories.
    told = [change.warning for change in changes if what == _TO_PREDICT or change.sort in FAULTS]
    announce(f"In the {what}: {warning}" for warning in (*adapted.warnings, *told))
    return adapted, changes


def _unlike(what: str, how: str) -> InputError:
    return InputError(f"The {what} {how}. Give both as tables, or both as arrays, with the same columns.")


def rows_to_predict(data: Any, plan: "Plan | None", width: int) -> Encoded:
    """Return other rows with their features. Several models can share the result."""
    return data if isinstance(data, Encoded) else encode_alike(data, _TO_PREDICT, plan, width)


def map_to_predict(
    work: Callable[[Encoded, int], T], table: Any, plan: "Plan | None", width: int
) -> Iterator[T]:
    """Yield work(block, first_row) over `rows_to_predict`, which are never all encoded at once.

    Spellings, changes and bad rows are judged on the whole table. `work` may run on a Dask worker.
    """
    if isinstance(table, ArrayTable):
        pool = rows_to_predict(table, plan, width).pool
        yield from pool.map(lambda block, first_row: work(encode(block), first_row))
        return
    from nucal.tables.columnar import held_table

    adapted, changes = _adapted(table, _TO_PREDICT, plan, width)
    held = partial(held_table, table.name, options=table.options, hints=table.hints, images=table.images)

    def on_block(block: Any, first_row: int) -> tuple[T, Indices]:
        own = held(dict(zip(block.column_names, block.columns, strict=True)))
        pool = adapted.encoded(own, first_row)
        return work(Encoded(own, pool, None, plan, changes), first_row), first_row + adapted.skipped(pool)

    skipped = []
    for result, bad in table.map(on_block, table.columns):
        skipped.append(bad)
        if len(bad) and not adapted.skip_bad_rows:
            break
        yield result
    adapted.name_bad_rows(table, np.concatenate(skipped))


def column_lines(encoded: Encoded) -> list[str]:
    """Give each column a line; or if they are many, each treatment."""
    (rows, width), columns, source = encoded.pool.shape, encoded.columns, encoded.table.name
    if not columns:
        return [f"{source}: {rows:,} rows of {width:,} numbers, used as they are."]
    features = "no features" if encoded.is_featureless else plural(width, "feature")
    heading = f"{source}: {rows:,} rows; {plural(len(columns), 'column')}, as {features}."
    names = [" ".join(column.name.split()) for column in columns]
    ways = [f"{c.treatment} ({c.detail})" if c.detail else c.treatment for c in columns]
    if len(columns) <= _MOST_LINES:
        widest = min(max(map(len, names)), 30)
        return [heading, *(f"  {name:{widest}}  {way}" for name, way in zip(names, ways, strict=True))]
    if len(set(ways)) > 2 * _MOST_LINES:
        ways = [column.treatment for column in columns]
    alike = defaultdict(list)
    for name, way in zip(names, ways, strict=True):
        alike[way].append(name)
    return [heading, *(f"  {way}: {_some(group)}" for way, group in alike.items())]


def _some(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:5])}, ..., {names[-1]} ({len(names):,} columns)"
