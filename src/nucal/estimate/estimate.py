"""From a few labels to each class's share of the pool, or a measurement's mean.

The model is cross-fitted. Every row, labelled or not, is dealt to a fold and predicted by the model that was
fitted to the other folds' labels. So errors on labelled rows are a true sample of those on the rest, which a
model's own leave-one-out answers are not: they are tuned on, and treat copies of a row differently.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices
from nucal.errors import InputError
from nucal.estimate.design import Design, Domain, raked, worst_of_measurements, worst_of_shares
from nucal.estimate.result import Estimate
from nucal.features.encoded import Encoded
from nucal.features.inputs import read_groups
from nucal.labels.labels import Labels
from nucal.labels.rounds import Population
from nucal.models.answers import Opinions
from nucal.models.targets import Targets, read_targets
from nucal.pools import sample_rows
from nucal.prediction.fit import Predictor, fit_default
from nucal.prediction.guesses import against_labels, counted
from nucal.progress import track
from nucal.validation import check_positive
from nucal.wording import worded

_FOLDS = 5
_FEWEST_FITTED = 8
_MOST_FITTED = 1000
_FEWEST_SUMMED = 30_000
_FEWEST_OF_PART = 200
_BATCH_ROWS = 8192
_MOST_GROUPS = 1000
_LEAST_CORRECTION = 2 / 3  # Times the holdout's share of the labels.
_PRIOR_DRAWS = 10  # With so many holdout rows, a group's own correction counts for half.

Model = Callable[[Matrix, Indices], Array]  # From rows' features and positions to (rows, outputs).


def estimate(
    encoded: Encoded,
    labels: Labels,
    *,
    population: Population,
    by: Any = None,
    width: float | None = None,
    seed: int = 0,
) -> Estimate:
    """Count the labelled rows exactly, predict the others, and correct that by the holdout's errors.

    `by` is a column, or one group for each row. `width` is that wanted of the interval, from end to end.
    """
    rows, count = labels.known, len(encoded.pool)
    if not len(rows):
        raise InputError(
            "There is nothing to estimate from, as no row is labelled. Select rows with --holdout N, fill in "
            "their labels, and pass them as --labels."
        )
    encoded = encoded.about(labels.tag)
    targets = encoded.widened(read_targets(labels.of(rows), len(rows), labels.task))
    classes = None if targets.classes is None else targets.classes.tolist()
    width = _check_width(width, classes)
    names, groups = ([""], np.zeros(count, np.intp)) if by is None else _read_by(encoded, by)
    # One more column, of zeros, stands for any class that no label names.
    truths = targets.values[:, None] if classes is None else np.eye(len(classes) + 1)[targets.values]
    design = Design.of(labels, population)

    # A part is the rows of one group that the holdout could reach, or those that it could not.
    parts = (2 * groups + ~design.reached).astype(np.int16)
    sizes = np.bincount(parts, minlength=2 * len(names))
    unlabelled, part_of = sizes - np.bincount(parts[rows], minlength=len(sizes)), parts[rows]
    parts[rows] = len(sizes)
    predicted, left_out = predict_totals(encoded, rows, targets, truths, parts, unlabelled, seed)
    errors, telling = truths - left_out, design.drawn & design.reached[rows]
    worst = worst_of_shares(left_out) if classes else worst_of_measurements(truths, left_out)

    def domain(chosen: slice) -> Domain:
        inside = np.isin(part_of, np.arange(len(sizes))[chosen])
        sums = int(unlabelled[chosen].sum()), predicted[chosen].sum(axis=0)
        return Domain(*sums, errors[inside], design.rounds[inside], telling[inside], worst, bool(classes))

    def result(pair: list[Domain], guess: Array, inside: Array) -> Estimate:
        size = int(inside.sum()) + pair[0].unlabelled + pair[1].unlabelled
        ends = pair[0].bounds() + pair[1].bounds()
        ends = np.array([np.minimum(ends[0], guess), np.maximum(ends[1], guess)])
        more = None if width is None or pair[1].unlabelled else pair[0].draws_for(width * size, errors)
        if more and size < count:  # A holdout is drawn over the whole pool, and only some of it falls here.
            more = int(np.ceil(more / pair[0].unlabelled * (count - len(rows))))
        known = truths[inside].sum(axis=0)
        has_interval = design.drawn.any() or size == inside.sum()
        held = int(design.drawn[inside].sum())
        figures = known + guess, known + ends if has_interval else None
        return Estimate.of(classes, *figures, size, int(inside.sum()), held, width, more)

    whole = [domain(slice(first, None, 2)) for first in (0, 1)]
    guess = whole[0].guess(_LEAST_CORRECTION * design.drawn.mean()) + whole[1].guess(0)
    found = result(whole, guess, np.ones(len(rows), bool))
    notes = (
        *map(worded, design.notes(labels)),
        *counted(encoded, classes),
        *against_labels(encoded.priors, encoded.table, rows, targets, design.drawn),
    )
    found = replace(found, notes=notes)
    if by is None:
        return found
    pairs = [[domain(slice(part, part + 1)) for part in (2 * g, 2 * g + 1)] for g in range(len(names))]
    own = [a.guess(a.drawn.sum() / (len(a.drawn) + _PRIOR_DRAWS)) + b.guess(0) for a, b in pairs]
    guesses = raked(np.array(own), unlabelled.reshape(-1, 2).sum(axis=1), guess, are_classes=bool(classes))
    largest_first = np.argsort(-sizes.reshape(-1, 2).sum(axis=1), kind="stable")
    results = {names[g]: result(pairs[g], guesses[g], part_of // 2 == g) for g in largest_first}
    return replace(found, by=encoded.table.find(by) if isinstance(by, str) else "group", groups=results)


def _check_width(width: Any, classes: list[Any] | None) -> float | None:
    if width is None:
        return None
    if check_positive("width", width) >= 1 and classes is not None:
        raise InputError(f"The width is {width:g}, but shares run from 0 to 1. For 5 points, use 0.05.")
    return float(width)


def _read_by(encoded: Encoded, by: Any) -> tuple[list[Any], Indices]:
    names, groups = read_groups(encoded.table, "by", by)
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"--by gives {len(names):,} groups, and a holdout can say little about more than "
            f"{_MOST_GROUPS:,}. Use a column with fewer different values."
        )
    return names, groups


def predict_totals(
    encoded: Encoded, rows: Indices, targets: Targets, truths: Array, parts: Array, sizes: Array, seed: int
) -> tuple[Array, Array]:
    """Return (parts, outputs) sums of predictions, and (labelled, outputs) left-out ones.

    `truths` are the labels of `rows` as outputs. `parts` gives each row's part, or len(sizes) if it is
    labelled. Predictions shrink to the labels' mean, and wholly so with too little to learn from.
    """
    mean = truths.mean(axis=0)
    flat_sums, flat = np.outer(sizes, mean), np.tile(mean, (len(rows), 1))
    if len(rows) < _FEWEST_FITTED or not sizes.any() or not np.ptp(targets.values):
        return flat_sums, flat
    rng = np.random.default_rng(seed)
    folds = rng.integers(_FOLDS, size=len(parts), dtype=np.int8)
    folds[rows] = rng.permutation(len(rows)) % _FOLDS
    X, left_out, models = encoded.pool.take(rows), np.empty_like(truths), list[Model]()
    for fold in track(range(_FOLDS), "Fitting"):
        own, others = np.flatnonzero(folds[rows] == fold), np.flatnonzero(folds[rows] != fold)
        others = others[sample_rows(len(others), _MOST_FITTED, rng)]
        if encoded.can_start or (np.ptp(targets.values[others]) and len(distinct_rows(X[others])[0]) > 1):
            predictor = fit_default(encoded, rows[others], targets.among(others), seed)[1]
            seen = np.asarray(truths[others].any(axis=0))
            seen[:-1] |= targets.is_closed  # Then it answers for every class but the unnamed one.
            models.append(partial(_outputs, predictor, predictor.opinions(encoded), seen))
        else:
            models.append(partial(_constant, truths[others].mean(axis=0)))
        left_out[own] = models[-1](X[own], rows[own])

    # The models count as far as their left-out answers bear them out, so useless features cost little.
    unit = np.abs(truths - mean).max()
    centred = (left_out - left_out.mean(axis=0)) / unit
    trust = np.clip(np.vdot(centred, (truths - mean) / unit) / (np.vdot(centred, centred) or 1), 0, 1)
    if not trust:
        return flat_sums, flat
    # Of a large pool a sample will do, so large that it adds only a hundredth to the holdout's variance.
    ratio = np.vdot(centred, centred) / max(np.sum(((truths - left_out) / unit) ** 2), 1e-12)
    wanted = max(100 * len(rows) * ratio, _FEWEST_SUMMED) / sizes.sum()
    rates = np.append(np.maximum(wanted, _FEWEST_OF_PART / sizes.clip(1)), 0)
    parts = np.where(rng.random(len(parts)) < rates[parts], parts, len(sizes))
    scales = sizes / np.bincount(parts, minlength=len(sizes))[: len(sizes)].clip(1)
    blocks = encoded.pool.map(partial(_sum_block, models, folds, parts, flat_sums.shape))
    sums = scales[:, None] * sum(track(blocks, "Predicting"))
    return trust * sums + (1 - trust) * flat_sums, trust * left_out + (1 - trust) * flat


def _outputs(predictor: Predictor, opinions: Opinions | None, seen: Array, X: Matrix, rows: Indices) -> Array:
    answers = predictor(X, None if opinions is None else opinions[rows])
    outputs = np.zeros((X.shape[0], len(seen)))
    outputs[:, seen] = answers.values[:, None] if answers.probabilities is None else answers.probabilities
    return outputs


def _constant(mean: Array, X: Matrix, _rows: Indices) -> Array:
    return np.tile(mean, (X.shape[0], 1))


def _sum_block(
    models: list[Model], folds: Array, parts: Array, shape: tuple[int, ...], block: Matrix, start: int
) -> Array:
    span, sums = slice(start, start + block.shape[0]), np.zeros(shape)
    for fold, model in enumerate(models):
        rows = np.flatnonzero((folds[span] == fold) & (parts[span] < len(sums)))
        for some in slices(len(rows), _BATCH_ROWS):
            np.add.at(sums, parts[span][rows[some]], model(block[rows[some]], start + rows[some]))
    return sums
