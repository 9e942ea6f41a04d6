"""How the columns of new rows differ from those that a model was fitted to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import listing
from nucal.features.plan import Plan
from nucal.features.treatments.base import Sort, Treatment
from nucal.tables.cells import Column, column_of
from nucal.tables.columnar import ColumnTable
from nucal.wording import plural

_WITHOUT_PROFILE = 0.25  # Of a model that stored none, only a change in most rows is told.
_EXAMPLES = 3
_RESPELL, _REFIT = "Write them as the pool did", "or label some such rows and fit again"
_UNIT = f"Check its unit, {_REFIT}"
# Each sort's sign, its cure, and the share that is usual even if the pool had none.
# Rows are told of once, under the first sort that they all have.
_SORTS: dict[Sort, tuple[str, str, float]] = {
    "unread": ("has cells unlike the pool's, taken as missing,", _RESPELL, 0),
    "blank": ("has no value", "Fill them in", 0),
    "percent": ("has percent signs, so that 12% is read as 0.12,", _RESPELL, 0),
    "new": ("has values unlike any in the pool", f"{_RESPELL}, {_REFIT}", 0),
    "same": ("has one and the same value", "Check that none was lost", 0.2),
    "outside": ("lies outside the range that it had in the pool", _UNIT, 0.25),
    "far": ("lies far from all its usual values", "Clear any code for a gap", 0.03),
    "tiny": ("is near zero, as it seldom was in the pool,", _UNIT, 0.1),
}
FAULTS = ("unread", "blank", "percent")  # Such cells were lost or respelt, and are not just other values.


@dataclass(frozen=True, eq=False)
class Change:
    """One way in which one column has changed."""

    treatment: Treatment
    sort: Sort
    features: range
    warning: str

    def marks(self, table: Any) -> Array:
        """Mark the rows that have it, in the table where it was found or in any block of that."""
        name, oddities = self.treatment.name, self.treatment.oddities
        blocks = table.map(lambda block, _: oddities(column_of(block, name))[self.sort], [name])
        return np.concatenate(list(blocks))


def find_changes(table: ColumnTable, plan: Plan) -> Iterator[Change]:
    """Compare each column with its profile, in a plan that is adapted to this table."""
    totals = table.totals([(treatment.name, partial(_odd_rows, treatment)) for treatment in plan.treatments])
    for treatment, (shared, firsts) in zip(plan.treatments, totals, strict=True):
        told: list[Sort] = []
        for sort, (sign, cure, by_chance) in _SORTS.items():
            count = shared[sort, sort]
            usual = 0 if sort == "unread" else (treatment.profile or {}).get(sort, _WITHOUT_PROFILE)
            is_told = any(shared[sort, earlier] == count for earlier in told)
            if is_told or not _is_more(count, len(table), max(usual, by_chance)):
                continue
            told.append(sort)
            rows = [row for own, row in firsts if own == sort][:_EXAMPLES]
            examples = dict.fromkeys(text[:40] for text in table.column(treatment.name, rows) if text.strip())
            where = f"from row {rows[0]}" + f", such as {listing(examples)}" * bool(examples)
            warning = (
                f"Column {treatment.name!r} has changed: it {sign} in {count:,} of "
                f"{plural(len(table), 'row')} ({where}). Results for those rows are less sure. {cure}."
            )
            yield Change(treatment, sort, plan.spans[treatment], warning)


def _odd_rows(treatment: Treatment, column: Column, first_row: int) -> tuple[Counter[Any], list[Any]]:
    """Return how many rows each pair of sorts shares, and the first rows of each sort."""
    odd = {sort: marks for sort, marks in treatment.oddities(column).items() if marks.any()}
    shared = Counter({(one, other): int(np.sum(odd[one] & odd[other])) for one, other in product(odd, odd)})
    return shared, [(sort, first_row + row) for sort in odd for row in np.flatnonzero(odd[sort])[:_EXAMPLES]]


def _is_more(count: int, rows: int, usual: float) -> bool:
    """Tell whether `count` of `rows` is far above the `usual` share, and by more than chance."""
    excess = count / rows - usual
    return bool(excess > max(min(usual, (1 - usual) / 2), 3 * (usual * (1 - usual) / rows) ** 0.5))
