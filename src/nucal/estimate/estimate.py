"""From a few labels to each class's share of the pool, or a measurement's mean.

The model is cross-fitted. Every row, labelled or not, is dealt to a fold and predicted by the model that was
fitted to the other folds' labels. So errors on labelled rows are a true sample of those on the rest, which a
model's own leave-one-out answers are not: they are tuned on, and treat copies of a row differently.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.estimate.design import Design, Domain, raked, worst_of_measurements, worst_of_shares
from nucal.estimate.result import Estimate
from nucal.features.encoded import Encoded
from nucal.features.inputs import read_groups
from nucal.labels.labels import Labels, Population
from nucal.messages import InputError, worded
from nucal.models.answers import PART_ROWS, Opinions
from nucal.models.sharing import shared, sharing
from nucal.models.targets import Targets, can_fit, read_targets
from nucal.pools import sample_rows
from nucal.prediction.fit import Predictor, fit_default, taken
from nucal.prediction.guesses import against_labels, counted
from nucal.progress import track
from nucal.resources import small_fits
from nucal.validation import check_positive

_FOLDS = 5
_FEWEST_FITTED = 8
_MOST_FITTED = 1000
_FEWEST_SUMMED = 30_000
_FEWEST_OF_PART = 200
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
    among: Labels | None = None,
) -> Estimate:
    """Count the labelled rows exactly, predict the others, and correct that by the holdout's errors.

    `by` is a column, or one group for each row. `width` is that wanted of the interval, from end to end.
    The labels of a tag are `among` those of all tags, which share one pass over the pool.
    """
    rows, count = labels.known, len(encoded.pool)
    if not len(rows):
        raise InputError(
            "There is nothing to estimate from, as no row is labelled. Select rows with --holdout N, fill in "
            "their labels, and pass them as --labels."
        )
    targets, truths = _read(encoded.about(labels.tag), labels)
    classes = None if targets.classes is None else targets.classes.tolist()
    width = _check_width(width, classes)
    names, groups = ([""], np.zeros(count, np.intp)) if by is None else _read_by(encoded, by)
    design = Design.of(labels, population)

    # A part is the rows of one group that the holdout could reach, or those that it could not.
    parts = (2 * groups + ~design.reached).astype(np.int16)
    sizes = np.bincount(parts, minlength=2 * len(names))
    unlabelled, part_of = sizes - np.bincount(parts[rows], minlength=len(sizes)), parts[rows]
    parts[rows] = len(sizes)
    predicted, left_out = _totals(encoded, among or labels, parts, unlabelled, seed)[labels.tag or ""]
    encoded = encoded.about(labels.tag)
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


def _read(encoded: Encoded, labels: Labels) -> tuple[Targets, Array]:
    """Return the labels, also as (labelled, outputs). A last column stands for classes that none names."""
    targets = encoded.widened(read_targets(labels.of(labels.known), len(labels.known), labels.task))
    values, classes = targets.values, targets.classes
    return targets, values[:, None] if classes is None else np.eye(len(classes) + 1)[values]


@dataclass(frozen=True, eq=False)
class _CrossFit:
    """Models of one column of labels. Their answers shrink to the labels' mean, wholly so with no models."""

    mean: Array  # (outputs,)
    left_out: Array  # (labelled, outputs) after shrinking.
    models: tuple[Model, ...] = ()  # One for each fold.
    trust: float = 0.0
    wanted: float = 0.0  # How many rows of the pool to predict.


@shared
def _totals(
    encoded: Encoded, labels: Labels, parts: Array, sizes: Array, seed: int
) -> dict[str, tuple[Array, Array]]:
    """Return for each tag, or under "", (parts, outputs) sums of predictions and the left-out ones.

    `parts` gives each row's part, or len(sizes) if it is labelled.
    """
    rng, rows = np.random.default_rng(seed), labels.known
    folds = rng.integers(_FOLDS, size=len(parts), dtype=np.int8)
    folds[rows] = rng.permutation(len(rows)) % _FOLDS
    taught = [np.flatnonzero(folds[rows] != fold) for fold in range(_FOLDS) if sizes.any()]
    taught = [others[sample_rows(len(others), _MOST_FITTED, rng)] for others in taught]
    with small_fits(len(labels.tags), len(rows)):
        fits = {
            own.tag or "": _cross_fit(encoded.about(own.tag), own, folds[rows], taught, seed)
            for own in track(labels.split().values(), "Fitting")
        }
    sums = [np.outer(sizes, (1 - fit.trust) * fit.mean) for fit in fits.values()]
    if wanted := max(fit.wanted for fit in fits.values()):
        rates = np.append(np.maximum(wanted / sizes.sum(), _FEWEST_OF_PART / sizes.clip(1)), 0)
        parts = np.where(rng.random(len(parts)) < rates[parts], parts, len(sizes))
        scales = sizes / np.bincount(parts, minlength=len(sizes))[: len(sizes)].clip(1)
        work = partial(_sum_block, list(fits.values()), folds, parts, len(sizes))
        blocks = zip(*track(encoded.pool.map(work), "Predicting"), strict=True)
        sums = [flat + scales[:, None] * sum(own) for flat, own in zip(sums, blocks, strict=True)]
    return {tag: (own, fit.left_out) for (tag, fit), own in zip(fits.items(), sums, strict=True)}


def _cross_fit(encoded: Encoded, labels: Labels, folds: Array, taught: list[Indices], seed: int) -> _CrossFit:
    """Fit a model to each set of `taught` labels, to answer for that fold."""
    rows, (targets, truths) = labels.known, _read(encoded, labels)
    mean = truths.mean(axis=0)
    flat = _CrossFit(mean, np.tile(mean, (len(rows), 1)))
    if len(rows) < _FEWEST_FITTED or not taught or not np.ptp(targets.values):
        return flat
    left_out, models = np.empty_like(truths), list[Model]()
    for fold, others in enumerate(taught):
        if encoded.can_start or can_fit(taken(encoded.pool, rows[others]), targets.values[others]):
            predictor = fit_default(encoded, rows[others], targets.among(others), seed)[1]
            seen = np.asarray(truths[others].any(axis=0))
            seen[:-1] |= targets.is_closed  # Then it answers for every class but the unnamed one.
            models.append(partial(_outputs, predictor, predictor.opinions(encoded), seen))
        else:
            models.append(partial(_constant, truths[others].mean(axis=0)))
        own = rows[folds == fold]
        left_out[folds == fold] = models[-1](taken(encoded.pool, own), own)

    # The models count as far as their left-out answers bear them out, so useless features cost little.
    unit = np.abs(truths - mean).max()
    centred = (left_out - left_out.mean(axis=0)) / unit
    trust = np.clip(np.vdot(centred, (truths - mean) / unit) / (np.vdot(centred, centred) or 1), 0, 1)
    # Of a large pool a sample will do, so large that it adds only a hundredth to the holdout's variance.
    ratio = np.vdot(centred, centred) / max(np.sum(((truths - left_out) / unit) ** 2), 1e-12)
    wanted = max(100 * len(rows) * ratio, _FEWEST_SUMMED)
    shrunk = trust * left_out + (1 - trust) * mean
    return _CrossFit(mean, shrunk, tuple(models), trust, wanted) if trust else flat


def _outputs(predictor: Predictor, opinions: Opinions | None, seen: Array, X: Matrix, rows: Indices) -> Array:
    answers = predictor(X, None if opinions is None else opinions[rows])
    outputs = np.zeros((X.shape[0], len(seen)))
    outputs[:, seen] = answers.values[:, None] if answers.probabilities is None else answers.probabilities
    return outputs


def _constant(mean: Array, X: Matrix, _rows: Indices) -> Array:
    return np.tile(mean, (X.shape[0], 1))


def _sum_block(
    fits: list[_CrossFit], folds: Array, parts: Array, count: int, block: Matrix, start: int
) -> list[Array]:
    span, sums = slice(start, start + block.shape[0]), [np.zeros((count, len(fit.mean))) for fit in fits]
    for fold in range(_FOLDS):
        rows = np.flatnonzero((folds[span] == fold) & (parts[span] < count))
        for some in (rows[part] for part in slices(len(rows), PART_ROWS)):
            X = block[some]
            with sharing(afresh=True):
                for fit, own in zip(fits, sums, strict=True):
                    if fit.models:
                        np.add.at(own, parts[span][some], fit.trust * fit.models[fold](X, start + some))
    return sums
