"""How the columns of new rows differ from those that a model was fitted to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nucal.arrays import Array
from nucal.errors import listing
from nucal.features.plan import Plan
from nucal.features.treatments.base import BLANK, FAR, NEW, OUTSIDE, PERCENT, SAME, TINY, UNREAD, Treatment
from nucal.tables import cells
from nucal.tables.columnar import ColumnTable
from nucal.wording import plural

_WITHOUT_PROFILE = 0.25  # Of a model that stored none, only a change in most rows is told.
_EXAMPLES = 3
_REFIT = "or label some such rows and fit again"


class _Sort(NamedTuple):
    sign: str
    cure: str
    is_fault: bool = False  # Whether the cells were lost or respelt, and are not just other values.
    by_chance: float = 0  # So large a share is usual, even if the pool had none.


# Rows are told of once, under the first sort that they all have.
_SORTS = {
    UNREAD: _Sort("has cells unlike the pool's, taken as missing,", "Write them as the pool did", True),
    BLANK: _Sort("has no value", "Fill them in", True),
    PERCENT: _Sort("has percent signs, so that 12% is read as 0.12,", "Write them as the pool did", True),
    NEW: _Sort("has values unlike any in the pool", f"Write them as the pool did, {_REFIT}"),
    SAME: _Sort("has one and the same value", "Check that none was lost", by_chance=0.2),
    OUTSIDE: _Sort(
        "lies outside the range that it had in the pool", f"Check its unit, {_REFIT}", by_chance=0.25
    ),
    FAR: _Sort("lies far from all its usual values", "Clear any code for a gap", by_chance=0.03),
    TINY: _Sort("is near zero, as it seldom was in the pool,", f"Check its unit, {_REFIT}", by_chance=0.1),
}


@dataclass(frozen=True, eq=False)
class Change:
    """One way in which one column has changed."""

    treatment: Treatment
    sort: str
    features: range
    warning: str

    @property
    def is_fault(self) -> bool:
        return _SORTS[self.sort].is_fault

    def marks(self, table: Any) -> Array:
        """Mark the rows that have it, in the table where it was found or in any block of that."""
        return np.concatenate(list(table.map(self._marks, [self.treatment.name])))

    def _marks(self, block: cells.Block, _first_row: int) -> Array:
        return self.treatment.oddities(cells.column_of(block, self.treatment.name))[self.sort]


def find_changes(table: ColumnTable, plan: Plan) -> list[Change]:
    """Compare each column with its profile, in a plan that is adapted to this table."""
    counts: Counter[tuple[int, str, str]] = Counter()
    firsts: dict[tuple[int, str], list[int]] = defaultdict(list)
    for block in table.map(partial(_odd_rows, plan.treatments), [t.name for t in plan.treatments]):
        for place, sort, rows, shared in block:
            counts.update({(place, sort, other): count for other, count in shared.items()})
            firsts[place, sort] = (firsts[place, sort] + rows)[:_EXAMPLES]
    changes: list[Change] = []
    for place, sort in filter(firsts.__contains__, product(range(len(plan.treatments)), _SORTS)):
        treatment, count = plan.treatments[place], counts[place, sort, sort]
        usual = 0 if sort == UNREAD else (treatment.profile or {}).get(sort, _WITHOUT_PROFILE)
        is_told = (c.treatment is treatment and counts[place, sort, c.sort] == count for c in changes)
        if _is_more(count, len(table), max(usual, _SORTS[sort].by_chance)) and not any(is_told):
            warning = _warning(table, treatment.name, sort, count, firsts[place, sort])
            changes.append(Change(treatment, sort, plan.spans[treatment], warning))
    return changes


def _odd_rows(treatments: Sequence[Treatment], block: cells.Block, first: int) -> list[Any]:
    """Return for each column and sort its first rows, and how many rows it shares with each sort."""
    found = []
    for place, treatment in enumerate(treatments):
        oddities = treatment.oddities(cells.column_of(block, treatment.name))
        for sort, marks in oddities.items():
            if len(rows := np.flatnonzero(marks)):
                shared = {other: np.count_nonzero(own[rows]) for other, own in oddities.items()}
                found.append((place, sort, (first + rows[:_EXAMPLES]).tolist(), shared))
    return found


def _is_more(count: int, rows: int, usual: float) -> bool:
    """Tell whether `count` of `rows` is far above the `usual` share, and by more than chance."""
    excess = count / rows - usual
    return bool(excess > max(min(usual, (1 - usual) / 2), 3 * (usual * (1 - usual) / rows) ** 0.5))


def _warning(table: ColumnTable, name: str, sort: str, count: int, rows: list[int]) -> str:
    sign, cure, *_ = _SORTS[sort]
    examples = dict.fromkeys(text[:40] for text in table.column(name, rows) if text.strip())
    such = f", such as {listing(examples)}" * bool(examples)
    return (
        f"Column {name!r} has changed: it {sign} in {count:,} of {plural(len(table), 'row')} (from row "
        f"{rows[0]}{such}). Results for those rows are less sure. {cure}."
    )
