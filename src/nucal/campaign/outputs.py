"""A campaign's results as tables and pages."""

from collections.abc import Mapping
from typing import Any

from nucal.errors import InputError
from nucal.report.origin import Origin
from nucal.selection.request import Selection
from nucal.tables.writing import Columns


def result_table(result: Any, origin: Origin, probabilities: bool) -> Columns:
    if isinstance(result, Selection):
        rows = [*result.indices.tolist(), *result.holdout.tolist()]
        return origin.answers(result.assignments) if result.assignments else origin.picks(rows)
    if hasattr(result, "_columns"):
        return dict(result._columns(origin, probabilities))
    if not hasattr(result, "to_frame"):
        raise InputError(f"The {type(result).__name__} is no table. Write it with report().")
    frame = result.to_frame()
    return dict(frame.astype(object).where(frame.notna(), None).to_dict("list"))


def result_page(result: Any, origin: Origin) -> str:
    if hasattr(result, "_page"):
        return str(result._page(origin))
    # These bring in matplotlib, which is slow to load.
    from nucal.picking.report import selection_page
    from nucal.prediction.report import prediction_page, several_page

    if isinstance(result, Selection):
        return selection_page(result, origin)
    if isinstance(result, Mapping):
        return several_page(origin.encoded, result, source=origin.source)  # type: ignore[arg-type]
    return prediction_page(origin.encoded, result, source=origin.source, seed=origin.seed)
