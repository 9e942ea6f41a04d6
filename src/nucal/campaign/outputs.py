"""A campaign's results as tables and pages."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nucal.campaign.setup import Setup
from nucal.errors import InputError
from nucal.labels.labels import Labels
from nucal.labels.picks import answer_columns, picks_columns
from nucal.report import origin
from nucal.selection.request import Selection
from nucal.tables.table import Table
from nucal.tables.writing import Columns


@dataclass(frozen=True, eq=False)
class Origin:
    """What a result was made from."""

    setup: Setup
    labels: Labels
    other: Table | None  # The target, or the rows that were predicted in the pool's place.

    @property
    def predicted(self) -> Table:
        return self.setup.table if self.other is None else self.other

    @property
    def plain(self) -> origin.Origin:
        setup, roles = self.setup, self.setup.roles
        facts = setup.priors, setup.seed, roles.id, setup.keys
        return origin.Origin(setup.table, self.labels, self.other, *facts, lambda: setup.encoded)

    def columns(self, result: Any, now: Labels, probabilities: bool) -> Columns:
        """Return a result's table. Picks carry any labels that they have `now`."""
        if hasattr(result, "_columns"):
            return dict(result._columns(self.plain, probabilities))
        roles = self.setup.roles
        if isinstance(result, Selection) and result.assignments:
            return self.answers(now, result.assignments)
        if isinstance(result, Selection):
            rows = [*result.indices.tolist(), *result.holdout.tolist()]
            return picks_columns(self.setup.keys, now, rows, roles.id)
        if not hasattr(result, "to_frame"):
            raise InputError(f"The {type(result).__name__} is no table. Write it with report().")
        frame = result.to_frame()
        return dict(frame.astype(object).where(frame.notna(), None).to_dict("list"))

    def answers(self, labels: Labels, rows: Mapping[str, Iterable[int]]) -> Columns:
        """Return a line for each of some labellers' rows, with any answer of theirs."""
        asked, roles = [(int(row), who) for who in rows for row in rows[who]], self.setup.roles
        return answer_columns(self.setup.keys, labels, asked, roles.id)

    def page(self, result: Any) -> str:
        """Return a result's page."""
        if hasattr(result, "_page"):
            return str(result._page(self.plain))
        # These bring in matplotlib, which is slow to load.
        from nucal.assessment.report import assessment_page, history_page
        from nucal.picking.report import selection_page
        from nucal.prediction.report import prediction_page, several_page

        setup, labels = self.setup, self.labels
        source = setup.table.path.name if setup.table.path else ""
        # Each is put off, since a search's page needs no features, and those may be slow to make.
        pages: dict[str, Callable[[], str]] = {
            "Selection": lambda: selection_page(
                setup.encoded,
                result,
                labelled=labels.covered,
                guesses=self._guesses(),
                target=self.other,
                source=source,
                seed=setup.seed,
            ),
            "Prediction": lambda: prediction_page(setup.encoded, result, source=source, seed=setup.seed),
            "Predictions": lambda: several_page(setup.encoded, result, source=source),
            "Assessment": lambda: assessment_page(setup.encoded, result, source=source, seed=setup.seed),
            "History": lambda: history_page(result, source),
        }
        return pages[type(result).__name__]()

    def _guesses(self) -> list[str]:
        from nucal.prediction.guesses import so_far

        return list(so_far(self.setup.priors, self.setup.table, self.labels))
