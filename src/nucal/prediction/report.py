"""The pages of predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.kernels.binding import bind
from nucal.models.scores import Score, shown
from nucal.pools import sample_rows
from nucal.prediction.learned import best_score, telling_left_out
from nucal.prediction.result import LEAST_SUSPICION, Prediction, Predictions
from nucal.prediction.several import findings
from nucal.report.figures import COLOURS, GREY, PALE, legend_below, new_figure, picture, plain
from nucal.report.page import Picture, Section, as_cells, listed_rows, shortened
from nucal.report.pool import (
    MOST_MARKED,
    Map,
    dot_size,
    flatten,
    map_axes,
    measured_curve,
    pool_page,
    shuffled,
)
from nucal.tables.table import Table

_MOST_TILES = 8
_MOST_COLUMNS = 24
_MOST_CONFUSED = 15
_DOUBTFUL_ROWS = 15
_CLASS_HEADER = "Class", "Labels", "Recall", "Precision", "Most often taken for"


def prediction_page(encoded: Encoded, prediction: Prediction, *, source: str = "", seed: int = 0) -> str:
    """Return the page that shows the predictions and how far to trust them."""
    found, bound = prediction, bind(encoded.kernel, encoded.pool)
    marked = sample_rows(len(found.rows), MOST_MARKED, np.random.default_rng(seed))
    pictures = [
        _prediction_map(flatten(bound, found.rows[marked], seed, encoded.is_text), found, marked),
        _certainty(found),
    ]
    if len(found.rows):
        pictures.insert(1, measured_curve(bound, shuffled(found.rows, seed), None, seed))
        is_measured = found.classes is None
        pictures.append(_left_out_against_labels(found) if is_measured else _class_shares(found))
    tiles = [(f"{len(found):,}", "rows predicted"), (f"{len(found.rows):,}", "labels trained on")]
    tiles += score_tiles(best_score(found))
    sections = [
        Section("How far to trust it", found.summary()),
        *_class_scores(found),
        _suspects(found, encoded.table),
        _least_sure(found, encoded.table if found.is_of_pool else None),
        *_what_matters(found),
        listed_rows("Labelled rows", found.rows, encoded.table, _label_cells(found, slice(None))),
    ]
    return pool_page("Predictions", source, encoded, tiles, pictures, sections)


def several_page(encoded: Encoded, results: Predictions, *, source: str = "") -> str:
    """Return the page of a prediction for each property or tag."""
    sections, tiles = [Section("Notes", results._remarks())], []
    pictures: list[Picture] = []
    for name, found in results.items():
        title = shortened(name, 40)
        tiles += [(value, f"{title}: {what}") for value, what in score_tiles(best_score(found))]
        if found.classes is None and len(pictures) < _MOST_TILES:
            drawn = _left_out_against_labels(found)
            pictures.append(replace(drawn, caption=f"{title}. {drawn.caption}"))
        sections.append(Section(title, findings(found, results.has_tags)))
        details = [*_class_scores(found)[:1], _suspects(found, encoded.table), *_what_matters(found)]
        sections += [replace(part, is_minor=True) for part in details]
    title = f"Predictions for each {'tag' if results.has_tags else 'property'}"
    return pool_page(title, source, encoded, tiles[:_MOST_TILES], pictures, sections)


def score_tiles(score: Score | None) -> list[tuple[str, str]]:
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


def _spreads(found: Prediction) -> tuple[str, Array]:
    """Return how sure the model is of each row, with the name of that measure."""
    if found.std is None:
        return "Confidence", np.asarray(found.confidence)
    return "Standard deviation", found.std


def _least_sure(found: Prediction, table: Table | None) -> Section:
    name, values = _spreads(found)
    order = np.argsort(values if found.std is None else -values, kind="stable")
    rows = (order[~np.isin(order, found.rows)] if found.is_of_pool else order)[:_DOUBTFUL_ROWS]
    extra = {"Prediction": as_cells(found.predictions[rows]), name: as_cells(values[rows], "2g")}
    return listed_rows("Least sure predictions", rows, table, extra)


def _prediction_map(flat: Map, result: Prediction, shown: Indices) -> Picture:
    """Colour the pool by its predictions, and the labelled rows at the places `shown` by their labels."""
    figure, axes = map_axes()
    dots: dict[str, Any] = {"s": 9, "linewidths": 0, "alpha": 0.55, "color": PALE}
    rings: dict[str, Any] = {"s": dot_size(len(shown)), "edgecolors": "black", "linewidths": 0.7}
    labels = result.labels[shown]
    predicted = result.predictions[flat.sample] if result.is_of_pool else labels[:0]
    if result.classes is None:
        ends = labels if len(labels) else result.predictions
        scale = {"cmap": "viridis", "vmin": min(ends), "vmax": max(ends)}
        rings |= {"c": labels, **scale}
        dots |= {"c": predicted, "color": None, **scale} if result.is_of_pool else {}
    else:
        colours = _class_colours(axes, result)
        rings["color"] = [colours.get(name, PALE) for name in labels.tolist()]
        dots["color"] = [colours.get(name, PALE) for name in predicted.tolist()] or PALE
    axes.scatter(*flat.at(flat.sample), **dots)
    drawn = axes.scatter(*flat.at(result.rows[shown]), **rings)
    if result.classes is None:
        figure.colorbar(drawn, shrink=0.8).ax.tick_params(labelsize=9)
    else:
        legend_below(figure)
    what = "The pool, coloured by prediction" if result.is_of_pool else "The pool"
    return picture(figure, f"{what}; ringed rows show their labels. {flat.caption}")


def _class_colours(axes: Any, result: Prediction) -> dict[Any, str]:
    """Give the classes with most labels a colour and a line in the legend."""
    assert result.classes is not None
    palette = [colour for colour in (*COLOURS, "#8C564B", "#6A3D9A", "#A6D854") if colour != "#000000"]
    counts = np.array([np.sum(result.labels == name) for name in result.classes.tolist()])
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(palette)])
    colours = dict(zip(result.classes[commonest].tolist(), palette, strict=False))
    for name, colour in colours.items():
        axes.scatter([], [], s=30, color=colour, label=plain(name, 18))
    if len(counts) > len(colours):
        axes.scatter([], [], s=30, color=PALE, label=f"{len(counts) - len(colours)} others")
    return colours


def _certainty(result: Prediction) -> Picture:
    """Draw how the confidences, or the standard deviations, are spread."""
    figure, (axes,) = new_figure(size=(5.4, 3.0))
    name, values = _spreads(result)
    top = 1 if result.std is None else 1.05 * values.max() or 1
    axes.hist(values, bins=40, range=(0, top), color=COLOURS[0])
    axes.set(xlabel=name, ylabel="Rows")
    basis = "judging by its errors on left-out labels" if len(result.rows) else "which no label has tested"
    return picture(figure, f"How sure the model is of each row, {basis}.")


def _left_out_against_labels(found: Prediction) -> Picture:
    labels, left_out = found.labels, found.left_out
    figure, (axes,) = new_figure(size=(5.4, 3.0))
    ends = [labels.min(), labels.max()]
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.scatter(labels, left_out, s=14, color=COLOURS[0], alpha=0.8, linewidths=0)
    axes.set(xlabel="Label", ylabel="Prediction when left out")
    return picture(figure, "Each label against its prediction by a model that had not seen it.")


def _class_shares(result: Prediction) -> Picture:
    """Draw the commonest classes' shares among the predictions and among the labels."""
    assert result.classes is not None
    figure, (axes,) = new_figure(size=(5.4, 3.0))
    names, groups = result.classes.tolist(), (result.predictions, result.labels)
    shares = 100 * np.array([[np.mean(rows == name) for name in names] for rows in groups])
    shown = np.argsort(-shares[0], kind="stable")[:12]
    for offset, row, colour, label in [(-0.2, 0, COLOURS[0], "predictions"), (0.2, 1, GREY, "labels")]:
        axes.barh(np.arange(len(shown)) + offset, shares[row, shown], 0.4, color=colour, label=label)
    axes.set_yticks(range(len(shown)), [plain(names[place], 24) for place in shown])
    axes.set_xlabel("Share (%)")
    axes.invert_yaxis()
    legend_below(figure)
    is_all = len(shown) == len(names)
    which = "Each class" if is_all else f"The {len(shown)} commonest of {len(names)} classes"
    return picture(figure, f"{which}, among the predictions and among the labels.")
