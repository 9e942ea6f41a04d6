"""The page of a round of picks."""

from collections.abc import Sized

import numpy as np

from nucal.features.inputs import bind_with_target
from nucal.prediction.guesses import so_far
from nucal.report.page import Origin, Section, listed_rows
from nucal.report.pool import measured_curve, pool_map, pool_page, shuffled
from nucal.selection.request import Selection


def selection_page(selection: Selection, origin: Origin) -> str:
    """Return the page that shows which rows were picked, and how they compare with random ones."""
    encoded, seed = origin.encoded, origin.seed
    picks, labelled, holdout = selection.indices, origin.labels.covered, selection.holdout
    table, picks = encoded.table, picks[~np.isin(picks, labelled)]  # Without any second opinions.
    bound, target = bind_with_target(encoded, origin.other)
    groups = {"labelled": labelled, "picked": picks, "holdout": holdout}
    pictures = [pool_map(bound, groups, seed, encoded.is_text)]
    if len(chosen := np.concatenate([shuffled(labelled, seed), picks])):
        pictures.append(measured_curve(bound, chosen, target, seed, len(labelled)))
    counts: dict[str, Sized] = {
        "rows in the pool": table,
        "picked": picks,
        "labelled before": labelled,
        "random holdout": holdout,
    }
    tiles = [(f"{len(rows):,}", meaning) for meaning, rows in counts.items() if len(rows)]
    tiles.append((selection.strategy.replace("+", " + "), f"strategy, by the {selection.solver} solver"))
    sections = [
        Section("The guesses so far", list(so_far(origin.priors, table, origin.labels))),
        listed_rows("Picked rows", picks, table, {"Order": range(1, len(picks) + 1)}, "Most useful first."),
        listed_rows("Holdout rows", holdout, table, {}, "Drawn at random, to score the model with."),
    ]
    return pool_page("Rows to label", origin, tiles, pictures, *sections)
