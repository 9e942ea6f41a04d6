"""A fitted encoding: each column's treatment, the rows that it cannot encode, and how new rows differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise, product, starmap
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.features.networks import check_device
from nucal.features.treatments.base import ColumnReport, Fallible, Sort, Treatment, Worded
from nucal.features.treatments.embedded import Embedded
from nucal.features.treatments.molecules import Molecule
from nucal.features.treatments.text import Text
from nucal.features.treatments.values import Quantity
from nucal.kernels import Kernel, Tanimoto
from nucal.messages import InputError, announce, listing, plural
from nucal.pools import BLOCK_VALUES, Pool, derived_pool
from nucal.tables import cells
from nucal.tables.cells import Column, column_of
from nucal.tables.columnar import ColumnTable, on_columns
from nucal.tables.table import fold_name

# The result is sparse if over this many features are one-hot or text, and they outnumber the others.
DENSE_WIDTH = 256
_SHOWN_FAULTS = 5
_NAMED_ROWS = 20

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
class Plan:
    treatments: tuple[Treatment, ...]
    columns: tuple[ColumnReport, ...]
    warnings: tuple[str, ...]
    skip_bad_rows: bool = False

    @cached_property
    def spans(self) -> dict[Treatment, range]:
        """The places of each treatment's features."""
        ends = accumulate((len(treatment.feature_names()) for treatment in self.treatments), initial=0)
        return dict(zip(self.treatments, starmap(range, pairwise(ends)), strict=True))

    @property
    def width(self) -> int:
        return self.spans[self.treatments[-1]].stop

    @cached_property
    def is_sparse(self) -> bool:
        wide = sum(len(span) for treatment, span in self.spans.items() if treatment.is_sparse)
        return wide > max(DENSE_WIDTH, self.width - wide)

    def pulled_in(self, X: Matrix) -> Array:
        """Return how far each row of features was moved by pulling in its wild numbers."""
        numbers = {span.start: t for t, span in self.spans.items() if isinstance(t, Quantity)}
        columns = X[:, list(numbers)]
        columns = columns.toarray() if sparse.issparse(columns) else columns
        moves = (t.pulled_in(column) ** 2 for t, column in zip(numbers.values(), columns.T, strict=True))
        return np.sqrt(sum(moves, np.zeros(X.shape[0])))

    @property
    def kernel(self) -> Kernel | None:
        """The kernel that these features call for, unless plain distance suits them."""
        return Tanimoto() if any(report.treatment == "molecule" for report in self.columns) else None

    def advice(self) -> list[str]:
        """Offer a sentence model, if at least half of the columns are text without one. English ones lead."""
        texts = [treatment for treatment in self.treatments if isinstance(treatment, Text)]
        is_mostly_text = 2 * len(texts) >= len(self.treatments)
        return [max(texts, key=attrgetter("digest")).advice()] if is_mostly_text else []

    def on(self, device: Any) -> "Plan":
        """Return the plan with any text or image model on a device. None is the CPU."""
        device = check_device(device)
        moved = (t.on(device) if isinstance(t, Embedded) else t for t in self.treatments)
        return replace(self, treatments=tuple(moved))

    def features(self, block: cells.Block, first_row: int) -> Matrix:
        parts = [t.features(cells.column_of(block, t.name), first_row) for t in self.treatments]
        if not self.is_sparse:
            parts = [part.toarray() if sparse.issparse(part) else part for part in parts]
            return parts[0] if len(parts) == 1 else np.hstack(parts)
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")

    def of_texts(self, texts: Sequence[str]) -> Matrix:
        """Return the features of rows that have these texts in each text column, and zeros for the rest."""
        column = cells.from_texts(texts)
        parts = [
            t.features(column, 0) if isinstance(t, Worded) else (len(texts), len(span))
            for t, span in self.spans.items()
        ]
        return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")

    def pool(self, table: ColumnTable, candidates: Indices | None = None) -> Pool:
        """Encode a table that has this plan's columns and spelling. Only `candidates` must be good rows."""
        placed = replace(self, treatments=tuple(treatment.placed(table) for treatment in self.treatments))
        pool = placed.encoded(table)
        placed.name_bad_rows(table, placed.skipped(pool), candidates)
        return pool

    def encoded(self, table: ColumnTable, first_row: int = 0) -> Pool:
        """Encode the table that this plan is placed on, or the block of it that starts at `first_row`."""
        names = [treatment.name for treatment in self.treatments]
        row_values = sum(t.row_values for t in self.treatments) if self.is_sparse else self.width
        step = min(max(BLOCK_VALUES // row_values, 256), *(t.most_rows for t in self.treatments))
        make = partial(on_columns, lambda block, row: self.features(block, first_row + row), names)
        pool = derived_pool(table.blocks_of(names), make, step, self.width, row_values)
        parts = np.concatenate([treatment.parts for treatment in self.treatments])
        pool.parts = parts if parts.any() else None
        return pool

    def skipped(self, pool: Pool) -> Indices:
        """Return the rows that could not be encoded, of any pool that this plan made."""
        if not (marks := [span[-1] for t, span in self.spans.items() if isinstance(t, Fallible)]):
            return np.empty(0, np.intp)

        def marked(block: Matrix, first_row: int) -> Array:
            return first_row + np.flatnonzero(block[:, marks].sum(axis=1))

        return pool.kept(("marked", *marks), lambda: np.concatenate(list(pool.map(marked))))

    def name_bad_rows(self, table: ColumnTable, bad: Indices, needed: Indices | None = None) -> None:
        """Stop if a `needed` row is bad (None needs them all), or if every row is. Warn of any others."""
        if len(bad) == len(table):
            raise InputError(f"{self._faults(table, bad)}. That is every row: check the column.")
        if not self.skip_bad_rows and len(blocking := bad if needed is None else np.intersect1d(bad, needed)):
            cure = "Correct those rows, or leave them out with --skip-bad-rows."
            raise InputError(f"{self._faults(table, blocking)}. {cure}")
        if len(bad):
            announce([f"{self._faults(table, bad)}. {plural(len(bad), 'row')} will be left out."])

    def _faults(self, table: ColumnTable, rows: Indices) -> str:
        fallible = [t for t in self.treatments if isinstance(t, Fallible)]
        shown = table.take(rows[:_SHOWN_FAULTS], [t.name for t in fallible])
        faults = [fault for t in fallible for fault in map(t.fault, cells.contents(shown[t.name])) if fault]
        columns = " or ".join(f"{t.kind} in column {t.name!r}" for t in fallible)
        where = f"row {listing(rows.tolist(), _NAMED_ROWS)} (counting from 0)"
        return f"Cannot read the {columns} at {where}: {', '.join(faults)}"

    def adapted(self, table: ColumnTable, what: str) -> "Plan":
        """Return the plan for another table, whose columns may differ in order, case and spelling."""
        present = {fold_name(name): name for name in table.columns}
        present |= {name: name for name in table.columns}
        names = {t.name: present.get(t.name) or present.get(fold_name(t.name), "") for t in self.treatments}
        if table.images:  # A folder's one column stands for the pool's images, whatever it is called.
            names |= {c.name: table.images.name for c in self.columns if c.treatment == "image"}
        is_unnamed = "unnamed" in table.hints.values() or table.columns == ("column_1",)
        if is_unnamed and len(names) == 1:  # So do a list and plain lines, for a lone column.
            names = dict.fromkeys(names, table.columns[0])
        if absent := [name for name, found in names.items() if not found]:
            raise InputError(
                f"The {what} lacks the column {listing(absent)}, which the pool's features use. Add it; or "
                "start again from the pool and its labels, with that column left out."
            )
        treatments = [replace(t, name=names[t.name]).placed(table) for t in self.treatments]
        warnings = [doubt for t in treatments if isinstance(t, Molecule) for doubt in t.drift()]
        return replace(self, treatments=tuple(treatments), warnings=tuple(warnings))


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
