"""From labels to a fitted model and its scores, with no pass over the pool."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.features.encoded import Encoded, rows_to_predict
from nucal.features.inputs import leaks
from nucal.kernels.base import Kernel, as_kernel, is_precomputed
from nucal.kernels.binding import bind
from nucal.messages import InputError, announce, listing
from nucal.models.answers import Answers, Familiarity, Opinions
from nucal.models.committee.blend import Committee
from nucal.models.committee.survey import FEW_ROWS, Survey
from nucal.models.fitting import (
    Fitted,
    Measuring,
    blaming,
    fit_auto,
    fit_classifier,
    fit_regressor,
    fit_tuned_svm,
    fresh_copy,
    has_own_std,
    narrowed,
)
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.models.scores import ClassScores, Score, accuracy, rmse, rmse_interval
from nucal.models.sharing import shared
from nucal.models.targets import FEWEST_LABELS, Targets, can_fit
from nucal.pools import Pool, sample_rows
from nucal.prediction.guesses import against_labels
from nucal.prediction.informed import Informed, fit_informed
from nucal.prediction.learned import ROUGH_BELOW, Learned
from nucal.progress import track
from nucal.validation import check_name

if TYPE_CHECKING:
    from nucal.features.plan import Plan
    from nucal.prediction.tuned import Tuned

MODELS = ("auto", "ridge", "svm", "tuned")
_FOLDS = 5
_SURVEYED_ROWS = 1000
_NO_DEVIATION = "This model gives no standard deviation, so each row gets its typical error."


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that is needed to answer for new rows. Call it with a block of features."""

    answer: Callable[[Matrix], Answers]
    plan: "Plan | None"  # How a table becomes features. An array needs none.
    width: int
    columns: Indices | None = None  # Of a Gram matrix, the training rows'.
    familiarity: Familiarity | None = None  # For a model that has none of its own.
    tuned: "Tuned | None" = None  # It reads the texts, so only `at` and `revised` hear it.

    def opinions(self, encoded: Encoded, rows: Indices | None = None) -> Opinions | None:
        """Return the guesses for some or all rows, if this model weighs any."""
        return self.answer.reader.read(encoded.table, rows) if isinstance(self.answer, Informed) else None

    def at(self, encoded: Encoded, rows: Indices) -> Answers:
        """Answer for some rows of a table, from their features and their guesses."""
        return self.revised(self(taken(encoded.pool, rows), self.opinions(encoded, rows)), encoded, rows)

    def revised(self, answers: Answers, encoded: Encoded, rows: Indices) -> Answers:
        return self.tuned.revised(answers, self.plan, encoded, rows) if self.tuned else answers

    def __call__(self, X: Matrix, opinions: Opinions | None = None) -> Answers:
        X = X if self.columns is None else X[:, self.columns]
        answers = self.answer(X, opinions) if isinstance(self.answer, Informed) else self.answer(X)
        if isinstance(self.answer, Committee) and self.answer.errors and self.plan:
            # The encoding hides how far out a wild number lies, and so how wrong its prediction may be.
            hidden = self.answer.errors.slope * self.plan.pulled_in(X)
            return answers.widened(np.where(np.asarray(answers.unfamiliar), hidden, 0), self.answer.floor / 2)
        if self.familiarity is None:
            return answers
        return replace(answers, unfamiliar=self.familiarity.nearest(X)[1] > self.familiarity.reach)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Learned):
    """A fitted model with its scores. `predictor` answers for any rows of features."""

    predictor: Predictor
    sample: Matrix | None = field(default=None, metadata={"saved": False})  # Of the pool, for `importance`.
    told: dict[int, Any] = field(default_factory=dict, metadata={"saved": False})  # The holdout's labels too.
    # The rows of `told` that hold a team's consensus.
    weighed: Indices = field(default_factory=lambda: np.empty(0, np.intp), metadata={"saved": False})

    def encode(self, rows: Any) -> Encoded:
        """Return other rows, in any form that a pool may have, encoded as the pool was."""
        return rows_to_predict(rows, self.predictor.plan, self.predictor.width)

    def for_pool(self, pool: Pool) -> tuple["Fit", Pool]:
        """Return the fit and the rows that predict its own pool best.

        A Gram matrix holds k(x, x) for its own rows, so ridge can give those a standard deviation.
        """
        if self.kernel is None or not is_precomputed(self.kernel) or not isinstance(self.model, KernelRidge):
            return self, pool
        assert self.leave_one_out is not None
        bound = bind(self.kernel, pool)
        ridge = clone(self.model).set_params(kernel=bound.kernel, regularisation=self.model.regularisation_)
        answer = Measuring(ridge.fit(bound.pool.take(self.rows), self.labels), self.leave_one_out.value)
        notes = tuple(note for note in self.notes if note != _NO_DEVIATION)
        return replace(self, predictor=Predictor(answer, None, 1), notes=notes), bound.pool


def fit_rows(
    encoded: Encoded,
    given: Indices,
    targets: Targets,
    holdout: Indices,
    model: Any,
    seed: int,
    use_holdout: bool | None,
) -> Fit:
    """Fit a model to the `given` rows, in their order, and score it on their holdout. Some may be blank.

    `use_holdout` says whether it learns from the holdout too. None means only if the rest are too few.
    """
    labelled, pool, kernel = given[targets.known], encoded.pool, as_kernel(encoded.kernel)
    announce(leaks(encoded, labelled, targets.labels))
    if is_precomputed(kernel):
        bind(kernel, pool)  # Refuses what is no Gram matrix.
    held, targets = np.isin(labelled, holdout), encoded.widened(targets)
    if use_holdout is None and held.any():
        use_holdout = bool(held.all()) or not can_fit(pool.take(labelled[~held]), targets.values[~held])
    is_refitted = bool(use_holdout and held.any())
    used = ~held | is_refitted
    rows, training = labelled[used], targets.among(targets.known[used])
    if not encoded.can_start:
        check_enough(training, "" if used.all() else " outside the holdout")
    fitted, predictor = fit_default(encoded, rows, training, seed, model)
    predictor, sample = _with_sample(predictor, encoded, rows, seed)
    notes = _notes(training, len(given) - len(labelled), fitted)
    is_untuned = predictor.tuned is not None and predictor.tuned.weights is None
    is_default = (model == "auto" or is_untuned) and len(rows) >= (ROUGH_BELOW if encoded.can_start else 0)
    is_wanted = held.any() if targets.classes is None else is_default
    on_pool = _unlabelled_spreads(predictor, encoded, labelled, seed) if is_wanted else np.empty(0)

    # For each label, an answer and its spread by a model that had not seen it.
    unseen, spreads = np.zeros_like(targets.values), np.zeros(len(labelled))
    unseen[used] = _among_all(fitted.left_out, targets, used)
    if is_refitted:
        notes.append("The model has learned from the holdout too, so that was scored by cross-validation.")
        unseen[held], spreads[held] = _cross_validated(encoded, labelled, targets, held, model, seed)
    elif held.any():
        answers = predictor.at(encoded, labelled[held])
        unseen[held], spreads[held] = _among_all(answers.values, targets, used), answers.spread
    score = _holdout_score(unseen, targets, held, used, (spreads[held], on_pool)) if held.any() else None

    by_class, scored = None, held if score else used
    if targets.classes is not None and (best := score or fitted.score):
        by_class = ClassScores.of(unseen[scored], targets.values[scored], targets.classes, best.method)
    compared = tuple(against_labels(encoded.priors, encoded.table, labelled, targets, held, unseen))
    worst_first = np.argsort(-fitted.suspicion, kind="stable")
    tuned = kernel if is_precomputed(kernel) else getattr(fitted.model, "kernel_", None)
    return Fit(
        predictor=predictor,
        sample=sample,
        _compared=compared,
        told=dict(zip(labelled.tolist(), targets.labels.tolist(), strict=True)),
        task=training.task,
        classes=training.classes,
        model=fitted.model,
        kernel=tuned if isinstance(tuned, Kernel) else None,
        rows=rows,
        labels=training.labels,
        left_out=fitted.left_out if training.classes is None else training.classes[fitted.left_out],
        leave_one_out=fitted.score,
        holdout=score,
        notes=(*notes, *compared),
        suspects=rows[worst_first],
        suspicion=fitted.suspicion[worst_first],
        class_scores=by_class,
        expected_accuracy=float(on_pool.mean()) if by_class and on_pool.size else None,
    )


def fit_default(
    encoded: Encoded, rows: Indices, targets: Targets, seed: int, model: Any = "auto"
) -> tuple[Fitted, Predictor]:
    """Fit the model, with no warnings and no holdout. `targets` go with `rows`, and are `encoded.widened`."""
    if model == "tuned":
        from nucal.prediction.tuned import fit_tuned, tunable_network  # It brings in Arrow.

        network = tunable_network(encoded, targets)
        fitted, predictor = fit_default(encoded, rows, targets, seed)
        fitted, tuned = fit_tuned(network, encoded, rows, targets, fitted, seed)
        return fitted, replace(predictor, tuned=tuned)
    columns = rows if is_precomputed(as_kernel(encoded.kernel)) else None
    bare = partial(_fit_to_labels, encoded, seed)
    if encoded.priors is None:
        fitted = bare(rows, targets, model)
    else:
        fitted = fit_informed(encoded, rows, targets, seed, model, bare)
    return fitted, Predictor(fitted.answer, encoded.plan, encoded.pool.shape[1], columns)


def _fit_to_labels(encoded: Encoded, seed: int, rows: Indices, targets: Targets, model: Any) -> Fitted:
    kernel, X = as_kernel(encoded.kernel), taken(encoded.pool, rows)
    values, classes = targets.values, targets.classes
    # A caller's kernel says which rows are alike, so nothing of that is left for the committee to learn.
    model = "ridge" if model == "auto" and encoded.given_kernel is not None else model
    X = X if model == "auto" else narrowed(X, rows if is_precomputed(kernel) else None)
    if len(shared(distinct_rows)(X)[0]) == 1:
        raise InputError(
            f"All {len(rows):,} labelled rows have the same features, so nothing tells their labels apart. "
            "Label rows that differ, and check which columns were left out."
        )
    if model == "auto":
        return fit_auto(Survey.of(encoded.pool, seed), kernel, X, values, classes, targets.soft)
    if model == "svm":
        if classes is not None:
            return fit_tuned_svm(kernel, X, values, classes, seed)
        why = f", because {targets.reason}" if targets.reason else ""
        raise InputError(
            f"The SVM predicts classes, but the labels are taken as measurements{why}. "
            "Use the ridge model, or set the task to classification."
        )
    if model == "ridge":
        model = KernelRidge(kernel) if classes is None else KernelRidgeClassifier(kernel)
    cure = "Change its settings, label more rows, or leave `model` out"
    with blaming(type(model).__name__, len(rows), cure):
        if classes is None:
            return fit_regressor(model, X, values, seed)
        return fit_classifier(model, X, values, classes, seed)


@shared
def taken(pool: Pool, rows: Indices) -> Matrix:
    """Return rows as one object for all tags, whose models can then share their work on them."""
    return pool.take(rows)


def check_model(model: Any, seed: int) -> Any:
    if model is None or isinstance(model, str):
        return check_name("model", "auto" if model is None else model, MODELS)
    return fresh_copy(model, seed)


def task_of(model: Any, task: str | None) -> str | None:
    if isinstance(model, str):
        return task
    own = "classification" if is_classifier(model) else "regression" if is_regressor(model) else task
    if task not in (None, own):
        raise InputError(f"The task is {task!r}, but {type(model).__name__} is for {own}. Leave one out.")
    return own


def check_enough(training: Targets, where: str = "") -> None:
    """Refuse labels that are too few or too alike for a model."""
    values, classes = training.values, training.classes
    if len(values) < FEWEST_LABELS:
        raise InputError(
            f"Too few labels to predict from: {len(values)}{where}, and a model needs at least "
            f"{FEWEST_LABELS}. Fill in more labels, or select more rows and label them; 20 make a start."
        )
    if (values == values[0]).all():
        only = listing(training.labels[:1].tolist())
        kind = "value" if classes is None else "class"
        raise InputError(
            f"All {len(values):,} labels{where} are {only}, and one {kind} "
            "gives a model nothing to tell apart. Select and label more rows, passing these as already "
            "labelled, until another appears; or label a row that you know to differ."
        )


def _with_sample(predictor: Predictor, encoded: Encoded, rows: Indices, seed: int) -> tuple[Predictor, Any]:
    """Return a predictor that marks unfamiliar rows, and a sample of the pool. A Gram matrix has neither."""
    pool = encoded.pool
    if isinstance(predictor.answer, Committee):
        return predictor, Survey.of(pool, seed).few.features
    if predictor.columns is not None:
        return predictor, None
    sample = pool.sample(FEW_ROWS, np.random.default_rng(seed))
    if isinstance(predictor.answer, Informed):
        return predictor, None if predictor.answer.reader.columns else sample  # Guesses are no features.
    X = pool.take(rows)
    return replace(predictor, familiarity=Familiarity.of(X[distinct_rows(X)[0]], sample)[0]), sample


def _cross_validated(
    encoded: Encoded, rows: Indices, targets: Targets, held: Array, model: Any, seed: int
) -> tuple[Array, Array]:
    """Return an answer and its spread for each `held` row, from a model that learned from most other rows."""
    answers, spreads = np.zeros_like(targets.values), np.zeros(len(rows))
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(held))
    for fold in track(np.array_split(shuffled, min(_FOLDS, len(shuffled))), "Scoring the holdout"):
        used = np.setdiff1d(np.arange(len(rows)), fold)
        if encoded.can_start or can_fit(taken(encoded.pool, rows[used]), targets.values[used]):
            training, unfitted = targets.among(targets.known[used]), clone(model, safe=False)
            predictor = fit_default(encoded, rows[used], training, seed, unfitted)[1]
            found = predictor.at(encoded, rows[fold])
            answers[fold], spreads[fold] = _among_all(found.values, targets, used), found.spread
        else:
            answers[fold] = np.sort(targets.values[used])[len(used) // 2]
    return answers[held], spreads[held]


def _holdout_score(
    unseen: Array, targets: Targets, held: Array, used: Array, deviations: tuple[Array, Array]
) -> Score:
    """Score the `held` labels' answers. Those `used` were trained on."""
    method = "cross-validated holdout" if used.all() else "holdout"
    # Refits share most of their labels, so their scores vary more (Nadeau and Bengio).
    worth = 1 / (1 + np.sum(held & used) / len(used))
    answers, truths = unseen[held], targets.values
    if targets.classes is not None:
        return accuracy(answers, truths[held], method, worth)
    interval = rmse_interval(unseen - truths, held, truths, deviations, worth)
    return replace(rmse(answers, truths[held], truths[used], method), interval=interval)


def _among_all(answers: Array, targets: Targets, used: Array) -> Array:
    """Number the classes that a model of the `used` labels answers as they are numbered in `targets`."""
    is_renumbered = targets.classes is not None and not targets.is_closed
    return np.unique(targets.values[used])[answers] if is_renumbered else answers


def _unlabelled_spreads(predictor: Predictor, encoded: Encoded, labelled: Indices, seed: int) -> Array:
    """Return the confidences or standard deviations of a sample of the unlabelled rows, if there are any."""
    rng = np.random.default_rng([seed, 7])
    drawn = sample_rows(len(encoded.pool), _SURVEYED_ROWS + len(labelled), rng)
    drawn = rng.permutation(np.setdiff1d(drawn, np.append(labelled, encoded.skipped)))[:_SURVEYED_ROWS]
    return predictor.at(encoded, np.sort(drawn)).spread if drawn.size else np.empty(0)


def _notes(targets: Targets, blanks: int, fitted: Fitted) -> list[str]:
    notes = [targets.decision] if targets.reason else []
    if blanks:
        notes.append(f"Blank labels, which are still to do, were not trained on: {blanks:,}.")
    if len(targets.values) < ROUGH_BELOW:
        notes.append("With so few labels, every figure is rough. Select and label more rows.")
    if isinstance(fitted.answer, Informed):
        notes += fitted.answer.remarks
    elif targets.classes is None:
        if not has_own_std(fitted.model):
            notes.append(_NO_DEVIATION)
    elif (single := targets.classes[np.bincount(targets.values) == 1]).size:
        notes.append(
            f"A class with only one label is always missed when that is left out: {listing(single.tolist())}."
        )
    return notes
