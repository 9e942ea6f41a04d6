"""A campaign's results as tables and pages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nucal
from nucal.campaign.opening import Roles
from nucal.errors import InputError
from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.labels.picks import picks_columns, prediction_columns
from nucal.selection.result import Selection
from nucal.tables.export import Columns
from nucal.tables.table import Table


@dataclass(frozen=True, eq=False)
class Showing:
    """What a result was made from."""

    table: Table
    roles: Roles
    labels: Labels
    other: Table | None  # The target, or the rows that were predicted in the pool's place.

    def columns(self, result: Any, now: Labels) -> Columns:
        """Return a result's table. Picks carry any labels that they have `now`."""
        table, roles = self.table, self.roles
        if isinstance(result, Selection):
            rows = [*result.indices.tolist(), *result.holdout.tolist()]
            return picks_columns(table, now, rows, roles.key_form, roles.id)
        if isinstance(result, nucal.Prediction):
            if self.other is None:
                return prediction_columns(table, result.cells(), self.labels, roles.id)
            return prediction_columns(self.other, result.cells(), None, roles.id)
        if not hasattr(result, "to_frame"):
            raise InputError(f"An {type(result).__name__} is no table. Write it with report().")
        return dict(result.to_frame().to_dict("list"))

    def page(self, result: Any, features: Callable[[], Encoded], seed: int) -> str:
        from nucal.report import (
            compare_page,
            pages,
            search_pages,
        )  # They bring in matplotlib, which is slow to load.

        source = path.name if (path := self.table.path) else ""
        if isinstance(result, Selection):
            return pages.selection_page(
                features(),
                result,
                labelled=self.labels.covered,
                target=self.other,
                source=source,
                seed=seed,
            )
        if isinstance(result, nucal.Prediction):
            return pages.prediction_page(features(), result, source=source, seed=seed)
        if isinstance(result, nucal.Assessment):
            return pages.assessment_page(features(), result, source=source, seed=seed)
        if isinstance(result, nucal.SearchAssessment):
            return search_pages.search_page(result, source)
        if isinstance(result, nucal.Comparison):
            return compare_page.compare_page(result, source)
        return search_pages.search_comparison_page(result, source)
