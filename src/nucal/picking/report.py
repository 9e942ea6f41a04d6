"""The page of a round of picks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nucal.features.encoded import Encoded
from nucal.features.inputs import bind_with_target
from nucal.report.page import Section, listed_rows
from nucal.report.pool import measured_curve, pool_map, pool_page, shuffled
from nucal.selection.request import Selection


def selection_page(
    encoded: Encoded,
    selection: Selection,
    *,
    labelled: Any = (),
    guesses: Sequence[str] = (),
    target: Any = None,
    source: str = "",
    seed: int = 0,
) -> str:
    """Return the page that shows which rows were picked, and how they compare with random ones."""
    picks, labelled, holdout = selection.indices, np.asarray(labelled, np.intp), selection.holdout
    table, picks = encoded.table, picks[~np.isin(picks, labelled)]  # Without any second opinions.
    bound, target = bind_with_target(encoded, target)
    groups = {"labelled": labelled, "picked": picks, "holdout": holdout}
    pictures = [pool_map(bound, groups, seed, encoded.is_text)]
    if len(chosen := np.concatenate([shuffled(labelled, seed), picks])):
        pictures.append(measured_curve(bound, chosen, target, seed, len(labelled)))
    counts = {
        "rows in the pool": encoded.pool,
        "picked": picks,
        "labelled before": labelled,
        "random holdout": holdout,
    }
    tiles = [(f"{len(rows):,}", meaning) for meaning, rows in counts.items() if len(rows)]
    tiles.append((selection.strategy.replace("+", " + "), f"strategy, by the {selection.solver} solver"))
    sections = [
        Section("The guesses so far", guesses),
        listed_rows("Picked rows", picks, table, {"Order": range(1, len(picks) + 1)}, "Most useful first."),
        listed_rows("Holdout rows", holdout, table, {}, "Drawn at random, to score the model with."),
    ]
    return pool_page("Rows to label", source, encoded, tiles, pictures, sections)
