"""Rounds of our own selection that use the labels so far.

For classes, each row counts by the model's doubt about it. For measurements, directions count by how much
the labels depend on them. The default strategy then runs on the pool so reweighted. Class names
and guesses lead the picks from the first round on.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.features.encoded import Encoded
from nucal.features.priors import class_key
from nucal.kernels.base import Gaussian, Kernel, as_kernel
from nucal.labels.values import tags_in
from nucal.models.answers import Answers, Asked, answer_pool
from nucal.models.committee.blend import Committee
from nucal.models.committee.members import Expansion
from nucal.models.committee.survey import Seen, Survey, column_variances
from nucal.models.confidence import sharpness, softmax
from nucal.models.fitting import by_class, fit_auto, fresh_copy, scorer
from nucal.models.ridge import KernelRidgeClassifier
from nucal.models.targets import Targets, can_fit, is_blank, read_targets
from nucal.prediction.fit import fit_default
from nucal.prediction.informed import Informed
from nucal.selection.auto import run_auto
from nucal.selection.request import Request, Selection, gather
from nucal.selection.search import Problem

_FEWEST_LABELS = 5
_OVERSAMPLING = 8
_MOST_SCORED = 50_000
_FOCUS = 3
_MOST_DISPUTED = 10
_LEAST_PLAIN = 0.05  # The members may yet be wrong about a column that they ignore.
_SETTLED_CLASS = 10  # With fewer labels than this for each class, the model's doubts count for less.
_TRIALS = 20  # Times the chance that the guesses are useless: how many picks put the surer ones to the test.


def run_round(request: Request, model: Any = None) -> Selection:
    """Run one round. `model` is a classifier whose doubts take the place of the default model's."""
    targets = read_targets(request.labels, len(request.labelled), request.task)
    if len(targets.known) < _FEWEST_LABELS:
        return run_auto(request)
    request, X = replace(request, task=targets.task), request.pool.take(request.labelled[targets.known])
    if not can_fit(X, targets.values):
        return run_auto(request)  # Such labels say nothing about where to look.
    if model is not None:
        own = fresh_copy(model, request.seed)
        chances = scorer(own, lambda rows: np.asarray(own.predict_proba(rows), np.float64), X, targets)
        doubt = partial(_chance_of_error, chances)
    elif request.given_kernel is not None:
        if targets.classes is None:
            return run_auto(request)  # Under a settled kernel, a variance does not depend on the labels.
        doubt = partial(_chance_of_error, _ridge_chances(X, targets, request.kernel))
    else:
        survey, kernel = Survey.of(request.features, request.seed), as_kernel(request.own_kernel)
        committee = fit_auto(survey, kernel, X, targets.values, targets.classes).model.committee_
        if targets.classes is None:
            return run_auto(replace(request, own_kernel=None), partial(_gather_as_seen, committee))
        doubt = partial(_closeness, replace(committee, confidence=None), focus=_FOCUS)
    trust = min(1.0, len(targets.values) / len(np.unique(targets.values)) / _SETTLED_CLASS)
    return run_auto(request, partial(_gather_doubtful, lambda rows: doubt(rows) ** trust))


def _closeness(model: Callable[[Matrix], Answers], rows: Matrix, focus: int = 1) -> Array:
    """Weigh rows by how close their two likeliest classes are, as a close call teaches most."""
    second, first = np.sort(np.asarray(model(rows).probabilities), axis=1)[:, -2:].T
    return np.asarray((1 + 1e-3 - first + second).round(9) ** focus)


def _chance_of_error(chances: Callable[[Matrix], Array], rows: Matrix) -> Array:
    sure = np.concatenate([chances(rows[part]).max(axis=1) for part in slices(rows.shape[0], 4096)])
    return np.asarray(1 + 1e-6 - sure)


def _ridge_chances(X: Matrix, targets: Targets, kernel: Kernel) -> Callable[[Matrix], Array]:
    """Return a function that gives each class's chance, from scores calibrated on the left-out ones."""
    model = KernelRidgeClassifier(kernel=kernel).fit(X, targets.values)
    left_out = by_class(np.nan_to_num(model.leave_one_out_)) / 2  # As far apart as a member's scores.
    factor = sharpness(left_out, np.eye(left_out.shape[1])[targets.values]) / 2
    return lambda rows: softmax(factor * by_class(model.decision_function(rows)))


def _gather_doubtful(
    weigh: Callable[[Matrix], Array], request: Request, size: int | None, extra: Indices | None
) -> tuple[Problem, Indices]:
    """Weigh the rows by doubt. On a large pool, score a larger sample and keep mostly the doubtful rows."""
    problem, rows = gather(request, size and max(size, min(_OVERSAMPLING * size, _MOST_SCORED)), extra)
    points = problem.points
    doubts = weigh(points.rows)
    weights, kept = points.weights * doubts, np.ones(len(points), bool)
    if size and np.count_nonzero(weights) > size:
        # Priority sampling: a kept row stands for the rows like it that were dropped.
        luck = 1 / (1 - request.rng(4).random(len(points)))
        threshold = np.partition(weights * luck, -size - 1)[-size - 1]
        kept = weights * luck > threshold
        weights = np.maximum(weights, threshold) * kept
        fresh = np.setdiff1d(problem.candidates, problem.labelled)
        kept[problem.labelled] = kept[fresh[np.argsort(-(doubts * luck)[fresh])[: size // 2]]] = True
        if len(fresh) < problem.budget:  # Copies must make up the rest.
            kept[problem.candidates[: problem.budget]] = True
    place, open_ = np.cumsum(kept) - 1, kept[problem.candidates]
    points = replace(points, rows=points.rows[np.flatnonzero(kept)], weights=weights[kept] / weights.sum())
    labelled, candidates = place[problem.labelled], place[problem.candidates[open_]]
    return Problem(points, labelled, candidates, problem.budget), rows[open_]


def _gather_as_seen(
    committee: Committee, request: Request, size: int | None, extra: Indices | None
) -> tuple[Problem, Indices]:
    """Give the rows the mean of the members' squared distances, and more weight where the members differ."""
    problem, rows = gather(request, size, extra)
    points = problem.points
    seen = Seen(committee.views, points.rows.astype(np.float64))
    total, plain, parts = column_variances(seen.features).sum(), 1.0, []
    for seat in committee.seats:
        basis = seat.member.bases[0]
        if isinstance(basis, Expansion) and basis.stretch is not None:
            placed = basis.place(seen)
            parts.append(placed * np.sqrt(seat.share * total / (column_variances(placed).sum() or 1)))
            plain -= seat.share
    parts.append(seen.features * np.sqrt(max(plain, _LEAST_PLAIN)))
    is_sparse = sparse.issparse(seen.features)
    moved = sparse.hstack(list(map(sparse.csr_array, parts)), format="csr") if is_sparse else np.hstack(parts)
    disputes = np.var([seat.output(seat.member.scores(seen))[:, 0] for seat in committee.seats], axis=0)
    weights = points.weights * np.minimum(1 + disputes / (points.weights @ disputes or 1), _MOST_DISPUTED)
    return replace(problem, points=replace(points, rows=moved, weights=weights / weights.sum())), rows


def run_informed(request: Request, encoded: Encoded) -> Selection:
    """Pick the likeliest errors where most rows have a guess, and otherwise cover the rows in doubt."""
    plain, priors = run_auto if request.labels is None else run_round, encoded.priors
    if not (request.budget and priors):
        return plain(request)
    request = replace(request, task=priors.task)
    tags = map(str, priors.names) if priors.has_tags else [None]
    models = [informed_model(encoded.about(tag), request) for tag in tags]
    doubt, is_guessed = min(model.doubt for model in models), models[0].reader.read(encoded.table).is_guessed
    if doubt < 1 and is_guessed.mean() > 0.5 and request.target is None:
        return _likely_errors(request, encoded, models)
    if doubt > 0.5 or request.task == "regression":
        return plain(request)
    unseen = request.free[:0] if priors.has_tags else _of_unseen_classes(request, encoded, models[0])
    rest = replace(request, budget=request.budget - len(unseen), labelled=np.append(request.labelled, unseen))
    # The prior has found the clusters already, so plain distance says best what a label would mend.
    rest = replace(rest, own_kernel=request.own_kernel or Gaussian())
    weigh = partial(_gather_doubtful, lambda X: np.sum([_closeness(model, X) for model in models], axis=0))
    return _after(unseen, run_auto(rest, weigh))


def informed_model(encoded: Encoded, request: Request, model: str = "auto") -> Informed:
    """Fit to whatever labels a request has. Tags come to it as text, and a model for each must be quick."""
    assert encoded.priors is not None
    labels = [None] * len(request.labelled) if request.labels is None else request.labels
    if (tag := encoded.priors.tag) is not None:
        tagged = (None if is_blank(cell) else map(str.casefold, tags_in(str(cell))) for cell in labels)
        labels, model = [None if tags is None else tag.casefold() in tags for tags in tagged], "ridge"
    targets = encoded.widened(read_targets(labels, len(labels), encoded.priors.task))
    fitted, _ = fit_default(encoded, request.labelled[targets.known], targets, request.seed, model)
    return cast(Informed, fitted.answer)


def _likely_errors(request: Request, encoded: Encoded, models: list[Informed]) -> Selection:
    """While the guesses may be useless, some picks stand for the surer rows, which alone can show that."""
    free, gains = request.rng(6).permutation(request.free), np.zeros(len(encoded.pool))  # Ties go by chance.
    for model in models:
        opinions = model.reader.read(encoded.table)
        spread = answer_pool(encoded.pool, Asked(model, opinions))[0].spread
        gains += spread if request.task == "regression" else 1 - spread
    gains = gains.round(9) / (1 if request.costs is None else request.costs)
    ranked, can_learn = free[np.argsort(-gains[free], kind="stable")], bool(model.voices)
    if request.task == "regression" and can_learn:  # Every guess is a little wrong, so the picks must teach.
        return run_auto(replace(request, candidates=ranked[: max(len(free) // 2, request.budget)]))
    sure = free[(opinions.is_guessed & (opinions.sureness >= 0).all(axis=1))[free]]
    trials = min(round(_TRIALS * model.doubt * can_learn), request.budget, len(sure))
    tried = run_auto(replace(request, budget=trials, candidates=sure))
    worst = ranked[~np.isin(ranked, tried.indices)][: request.budget - trials]
    return replace(_after(worst, tried), strategy="doubt", refined=False)


def _of_unseen_classes(request: Request, encoded: Encoded, model: Informed) -> Indices:
    """Return the likeliest row of some classes that no label has, once chance should have brought them up."""
    labels = [class_key(label) for label in request.labels or () if not is_blank(label)]
    classes = list(map(class_key, model.reader.classes or ()))
    unseen = request.rng(7).permutation(np.flatnonzero(~np.isin(classes, labels)))[: request.budget // 4]
    if len(labels) < len(classes) or not len(unseen):
        return np.empty(0, np.intp)
    rows = request.sample(_MOST_SCORED // 4, request.rng(8))
    chances = np.asarray(model(encoded.pool.take(rows), model.reader.read(encoded.table, rows)).probabilities)
    return np.unique(rows[chances[:, unseen].argmax(axis=0)])


def _after(rows: Indices, selection: Selection) -> Selection:
    return replace(selection, indices=np.append(rows, selection.indices), _curve=None)
