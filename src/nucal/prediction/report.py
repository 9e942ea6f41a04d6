"""The pages of predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.kernels.binding import bind
from nucal.models.scores import Score, shown
from nucal.pools import sample_rows
from nucal.prediction.learned import best_score, telling_left_out
from nucal.prediction.result import LEAST_SUSPICION, Prediction, Predictions
from nucal.prediction.several import findings
from nucal.report.figures import BLUE, COLOURS, GREY, PALE, chart, legend_below, new_axes, plain
from nucal.report.page import Origin, Picture, Section, Tile, as_cells, listed_rows, shortened
from nucal.report.pool import MOST_MARKED, Map, flatten, measured_curve, pool_page, shuffled
from nucal.tables.table import Table

_MOST_TILES = 8
_MOST_COLUMNS = 24
_MOST_CONFUSED = 15
_DOUBTFUL_ROWS = 15
_LOW = 5.4, 3.0  # The size of a low figure.
_PALETTE = *COLOURS[:6], COLOURS[7], "#8C564B", "#6A3D9A", "#A6D854"  # Black is for the rings.
_CLASS_HEADER = "Class", "Labels", "Recall", "Precision", "Most often taken for"


def prediction_page(found: Prediction, origin: Origin) -> str:
    """Return the page that shows the predictions and how far to trust them."""
    encoded, seed = origin.encoded, origin.seed
    bound = bind(encoded.kernel, encoded.pool)
    marked = sample_rows(len(found.rows), MOST_MARKED, np.random.default_rng(seed))
    flat = flatten(bound, found.rows[marked], seed, encoded.is_text)
    certainty, least_sure = _doubts(found, encoded.table if found.is_of_pool else None)
    pictures = [_prediction_map(flat, found, marked), certainty]
    if len(found.rows):
        pictures.insert(1, measured_curve(bound, shuffled(found.rows, seed), None, seed))
        pictures.append(_left_out_against_labels(found) if found.classes is None else _class_shares(found))
    tiles = [(f"{len(found):,}", "rows predicted"), (f"{len(found.rows):,}", "labels trained on")]
    tiles += score_tiles(best_score(found))
    sections = [
        Section("How far to trust it", found.summary()),
        *_class_scores(found),
        _suspects(found, encoded.table),
        least_sure,
        *_what_matters(found),
        listed_rows("Labelled rows", found.rows, encoded.table, _label_cells(found, slice(None))),
    ]
    return pool_page("Predictions", origin, tiles, pictures, *sections)


def several_page(results: Predictions, origin: Origin) -> str:
    """Return the page of a prediction for each property or tag."""
    sections, tiles = [Section("Notes", results._remarks())], []
    pictures: list[Picture] = []
    for name, found in results.items():
        title = shortened(name, 40)
        tiles += [(value, f"{title}: {what}") for value, what in score_tiles(best_score(found))]
        if found.classes is None and len(pictures) < _MOST_TILES:
            pictures.append(_left_out_against_labels(found, f"{title}. "))
        sections.append(Section(title, findings(found, results.has_tags)))
        details = [*_class_scores(found)[:1], _suspects(found, origin.table), *_what_matters(found)]
        sections += [replace(part, is_minor=True) for part in details]
    title = f"Predictions for each {'tag' if results.has_tags else 'property'}"
    return pool_page(title, origin, tiles[:_MOST_TILES], pictures, *sections)


def score_tiles(score: Score | None) -> list[Tile]:
    if score is None:
        return []
    name = "RMSE" if score.metric == "rmse" else score.metric
    return [(shown(score.metric, score.value), f"{score.method} {name}")]


def labels_to_check(suspects: Indices, suspicion: Array, table: Table, **more: list[str]) -> Section:
    """List the suspects that are worth a look, with `more` columns of cells."""
    rows = suspects[suspicion >= LEAST_SUSPICION]
    extra = {"Chance that it is wrong": [f"{chance:.0%}" for chance in suspicion[: len(rows)]], **more}
    about = "The labels that are most likely to be wrong, worst first."
    return listed_rows("Labels to check", rows, table, extra, about)


def _suspects(found: Prediction, table: Table) -> Section:
    order = np.argsort(found.rows)
    places = order[np.searchsorted(found.rows, found.suspects, sorter=order)]
    return labels_to_check(found.suspects, found.suspicion, table, **_label_cells(found, places))


def _label_cells(found: Prediction, places: Indices | slice) -> dict[str, list[str]]:
    return {
        "Label": as_cells(found.labels[places], "15g"),
        "Predicted when left out": as_cells(found.left_out[places]),
    }


def _class_scores(found: Prediction) -> list[Section]:
    if (scores := found.class_scores) is None or not (found.holdout or telling_left_out(found)):
        return []
    names = [shortened(name, 40) for name in scores.classes.tolist()]
    counts, recall, precision = scores.confusion, scores.recall, scores.precision
    missed = counts - np.diag(counts.diagonal())
    each = []
    for place, (name, wrong) in enumerate(zip(names, missed, strict=True)):
        shares = ("–" if np.isnan(own[place]) else f"{own[place]:.0%}" for own in (recall, precision))
        each.append((name, counts[place].sum(), *shares, names[wrong.argmax()] if wrong.any() else ""))
    worst = np.sort(np.argsort(-(missed.sum(axis=0) + missed.sum(axis=1)), kind="stable")[:_MOST_CONFUSED])
    cut = [f"These are the {len(worst)} classes that are confused most."] * (len(worst) < len(names))
    about = (
        f"These are {scores.method} scores. Recall is the share of a class that is found, "
        "and precision the share of its predictions that are right."
    )
    header = ["Label", *(names[place] for place in worst)]
    confusion = [(names[row], *(count or "" for count in counts[row, worst].tolist())) for row in worst]
    return [
        Section("Each class", [about], _CLASS_HEADER, each),
        Section("Confusion", ["A row is a label, and a column a prediction.", *cut], header, confusion),
    ]


def _what_matters(found: Prediction) -> list[Section]:
    columns = found.importance.items() if len(found.importance) > 1 else ()
    shares = [(shortened(name, 60), f"{share:.0%}") for name, share in columns if share >= 0.005]
    words = [(shortened(name, 60), shortened(", ".join(own), 200)) for name, own in found.words.items()]
    return [
        Section("Which columns matter", (), ["Column", "Share"], shares[:_MOST_COLUMNS]),
        Section("Which words matter", (), ["Prediction", "Words that go with it"], words),
    ]


def _doubts(found: Prediction, table: Table | None) -> tuple[Picture, Section]:
    """Draw how the confidences, or the standard deviations, are spread, and list the least sure rows."""
    if found.std is None:
        name, values, top, sign = "Confidence", np.asarray(found.confidence), 1, 1
    else:
        name, values, top, sign = "Standard deviation", found.std, 1.05 * found.std.max() or 1, -1
    axes = new_axes(_LOW)
    axes.hist(values, bins=40, range=(0, top), color=BLUE)
    basis = "judging by its errors on left-out labels" if len(found.rows) else "which no label has tested"
    drawn = chart(axes, f"How sure the model is of each row, {basis}.", xlabel=name, ylabel="Rows")
    order = np.argsort(sign * values, kind="stable")
    rows = (order[~np.isin(order, found.rows)] if found.is_of_pool else order)[:_DOUBTFUL_ROWS]
    extra = {"Prediction": as_cells(found.predictions[rows]), name: as_cells(values[rows], "2g")}
    return drawn, listed_rows("Least sure predictions", rows, table, extra)


def _prediction_map(flat: Map, found: Prediction, marked: Indices) -> Picture:
    """Colour the pool by its predictions, and the labelled rows at the places `marked` by their labels."""
    colours = _colouring(axes := new_axes(), found)
    flat.draw(axes, color=colours(found.predictions[flat.sample]) if found.is_of_pool else PALE, alpha=0.55)
    rings = colours(found.labels[marked])
    flat.mark(axes, found.rows[marked], color=rings, edgecolors="black", linewidths=0.7)
    what = "The pool, coloured by prediction" if found.is_of_pool else "The pool"
    return chart(axes, f"{what}; ringed rows show their labels. {flat.caption}")


def _colouring(axes: Any, found: Prediction) -> Callable[[Array], Any]:
    """Draw a key, and return what turns labels into its colours. The classes with most labels get one."""
    if found.classes is None:
        ends = found.labels if len(found.labels) else found.predictions
        scale = axes.scatter([], [], c=[], cmap="viridis", vmin=min(ends), vmax=max(ends))
        axes.figure.colorbar(scale, shrink=0.8).ax.tick_params(labelsize=9)
        return lambda values: scale.to_rgba(values)
    counts = np.array([np.sum(found.labels == name) for name in found.classes.tolist()])
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(_PALETTE)])
    colours = dict(zip(found.classes[commonest].tolist(), _PALETTE, strict=False))
    for name, colour in colours.items():
        axes.scatter([], [], s=30, color=colour, label=plain(name, 18))
    if others := len(counts) - len(colours):
        axes.scatter([], [], s=30, color=PALE, label=f"{others} others")
    legend_below(axes.figure)
    return lambda names: [colours.get(name, PALE) for name in names.tolist()]


def _left_out_against_labels(found: Prediction, title: str = "") -> Picture:
    axes, ends = new_axes(_LOW), [found.labels.min(), found.labels.max()]
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.scatter(found.labels, found.left_out, s=14, color=BLUE, alpha=0.8, linewidths=0)
    caption = f"{title}Each label against its prediction by a model that had not seen it."
    return chart(axes, caption, xlabel="Label", ylabel="Prediction when left out")


def _class_shares(found: Prediction) -> Picture:
    """Draw the commonest classes' shares among the predictions and among the labels."""
    axes, names = new_axes(_LOW), np.asarray(found.classes).tolist()
    groups = found.predictions, found.labels
    shares = 100 * np.array([[np.mean(rows == name) for name in names] for rows in groups])
    drawn = np.argsort(-shares[0], kind="stable")[:12]
    axes.barh(np.arange(len(drawn)) - 0.2, shares[0, drawn], 0.4, color=BLUE, label="predictions")
    axes.barh(np.arange(len(drawn)) + 0.2, shares[1, drawn], 0.4, color=GREY, label="labels")
    axes.set_yticks(range(len(drawn)), [plain(names[place], 24) for place in drawn])
    axes.invert_yaxis()
    legend_below(axes.figure)
    is_all = len(drawn) == len(names)
    which = "Each class" if is_all else f"The {len(drawn)} commonest of {len(names)} classes"
    return chart(axes, f"{which}, among the predictions and among the labels.", xlabel="Share (%)")
