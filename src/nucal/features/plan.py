"""A fitted encoding: the treatment of each column, their features, and the rows that cannot be encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix
from nucal.errors import InputError, listing
from nucal.features.embedding.networks import check_device
from nucal.features.treatments.base import ColumnReport, Fallible, Treatment, Worded
from nucal.features.treatments.embedded import Embedded
from nucal.features.treatments.molecules import Molecule
from nucal.features.treatments.quantities import Quantity
from nucal.features.treatments.text import Text
from nucal.kernels import Kernel, Tanimoto
from nucal.pools import BLOCK_VALUES, Pool
from nucal.pools.blocks import derived_pool
from nucal.tables import cells
from nucal.tables.columnar import ColumnTable, on_columns
from nucal.tables.table import fold_name
from nucal.wording import announce, plural

# The result is sparse if over this many features are one-hot or text, and they outnumber the others.
DENSE_WIDTH = 256
_SHOWN_FAULTS = 5
_NAMED_ROWS = 20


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
