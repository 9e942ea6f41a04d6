"""What `predict` returns: a fitted model's answers for some rows, and what those depend on."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.labels.picks import (
    FINAL,
    FINAL_FROM,
    PREDICTION,
    as_cell,
    copied_to_predictions,
    label_cells,
    prediction_columns,
)
from nucal.messages import listing
from nucal.models.answers import Answers, Asked, Opinions, answer_pool
from nucal.models.committee.blend import Committee
from nucal.models.committee.survey import column_variances
from nucal.models.scores import shown
from nucal.pools import Pool, sample_rows
from nucal.prediction.changed_rows import allowing_for_changes
from nucal.prediction.fit import Fit, Predictor
from nucal.prediction.guesses import count_overruled, overruled
from nucal.prediction.learned import Learned, best_score
from nucal.prediction.several import Models
from nucal.report.page import Origin
from nucal.results import Framer, as_frame, short_repr
from nucal.tables.table import Table, cells_of
from nucal.tables.writing import Columns

LEAST_SUSPICION = 0.05  # A label with a lower chance of being wrong is not worth a look.
_UNFAMILIAR = "nucal_unfamiliar"
_SOURCES = np.array(["model", "label", "consensus"], object)
_GOOD_ACCURACY = 0.9
_MANY_ROWS = 20  # Fewer may well be all of one class.

Words = dict[Any, list[str]]

_SHUFFLED_ROWS = 200
_WORDS = 10
_WORD = re.compile(r"\w[\w'’]*")
_MOST_COLUMNS = 500  # Of a wider array, those of greatest variance are tried.
_MOST_TEXTS = 5000


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Learned):
    """A model's answer for every row, and how far to trust it. `numpy.asarray` gives the predictions."""

    predictions: Array  # (n,) classes as they were given, or numbers. The model's, for labelled rows too.
    final: Array  # (n,) the row's label where it has one, and otherwise its prediction.
    is_labelled: Array  # (n,) whether `final` is a label.
    confidence: Array | None  # (n,) the chance that the class is right. None for regression.
    std: Array | None  # (n,) the standard deviation of a label about the prediction. None for classes.
    is_of_pool: bool  # False if the rows predicted are those of `on`.
    runner_up: Array | None  # (n,) the next likeliest class. None if the model gives no scores.
    interval: Array | None  # (n, 2) the ends of a 95% interval for each row's measurement.
    unfamiliar: Array | None  # (n,) whether it is unlike any labelled row. None for a Gram matrix.
    # Rows that could not be encoded. Their predictions mean nothing, and are blank in frames and files.
    skipped: Indices
    _fit: Fit
    _counts: Counter[Any]  # What `notes_on` needs to know of these rows.
    _cells: Framer | None
    _probabilities: Array | Callable[[], Array | None] | None
    _words: Callable[[], dict[Any, list[str]]] | None

    @cached_property
    def probabilities(self) -> Array | None:
        """(n, classes) chances, in the order of `classes`. None if the model gives no scores."""
        return self._probabilities() if callable(self._probabilities) else self._probabilities

    @cached_property
    def importance(self) -> dict[Any, float]:
        """Each column's share of what the answers depend on, largest first. An array's go by position."""
        return importance_of(self._fit)

    @cached_property
    def words(self) -> dict[Any, list[str]]:
        """The words of any text that go most with each predicted class, or with "higher" and "lower"."""
        return {} if self._words is None else self._words()

    def __repr__(self) -> str:
        score = best_score(self)
        scored = f"{score.method} {score.metric} {shown(score.metric, score.value)}" if score else "no score"
        return short_repr(self, f"{len(self):,} rows from {len(self.rows):,} labels", self.task, scored)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cells": None, "_words": None}

    def columns(self, probabilities: bool = False) -> dict[str, Array]:
        """Return the answers for each row, under their headings in frames and files."""
        columns = {"prediction": self.predictions, "confidence": self.confidence, "std": self.std}
        if self.interval is not None:
            columns |= {"low": self.interval[:, 0], "high": self.interval[:, 1]}
        columns["unfamiliar"] = self.unfamiliar
        if probabilities and self.classes is not None and self.probabilities is not None:
            columns["runner_up"] = self.runner_up
            names = (f"probability_{as_cell(name)}" for name in self.classes.tolist())
            columns |= dict(zip(names, self.probabilities.T, strict=True))
        sources = self.is_labelled * (1 + np.isin(np.arange(len(self)), self._fit.weighed))
        columns |= {"final": self.final, "final_from": _SOURCES[sources]}
        return {f"nucal_{name}": values for name, values in columns.items() if values is not None}

    def cells(self, probabilities: bool = False) -> dict[str, list[Any]]:
        """Return `columns` as a file holds them: classes and marks as text, and chances rounded."""

        def written(heading: str, values: Array) -> list[Any]:
            if self.classes is not None and heading in (PREDICTION, FINAL, "nucal_runner_up"):
                return list(map(cache(as_cell), values.tolist()))
            if heading == FINAL_FROM:
                return list(values)
            if values.dtype == bool:
                return ["yes" if marked else "no" for marked in values.tolist()]
            return list((values if self.classes is None else values.astype(float).round(6)).tolist())

        cells = {heading: written(heading, values) for heading, values in self.columns(probabilities).items()}
        for heading, row in product(cells.keys() - {_UNFAMILIAR}, self.skipped):
            cells[heading][row] = "" if isinstance(cells[heading][row], str) else None
        return cells

    def to_frame(self, probabilities: bool = False) -> Any:
        """Return the predictions as a pandas frame, with the rows' own index and columns.

        `probabilities` adds the runner-up, and a column for each class.
        """
        return as_frame(self._cells, np.arange(len(self)), self._answers(probabilities))

    def _columns(self, origin: Origin, probabilities: bool) -> Columns:
        return _beside_rows(self.cells(probabilities), origin)

    def _answers(self, probabilities: bool) -> dict[str, Array]:
        """Return `columns`, with nothing in the rows that were skipped."""
        columns = self.columns(probabilities)
        for heading in columns.keys() - {_UNFAMILIAR} if self.skipped.size else ():
            kind = float if columns[heading].dtype.kind == "f" else object
            columns[heading] = columns[heading].astype(kind)
            columns[heading][self.skipped] = None
        return columns

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model and the encoding to one file, which `nucal.load` opens."""
        _save(Models({"": self._fit}), path, force)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.predictions, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.predictions)


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Models[Prediction]):
    """A `Prediction` for each property or tag, by its name. A tag's classes are False and True."""

    _told: Mapping[int, Any] = field(default_factory=dict)  # Rows' own tags, some of which may have no model.

    @property
    def final(self) -> list[frozenset[str] | None] | dict[str, Array]:
        """Each row's own tags where it is labelled, or else `tags`. For properties, each one's `final`."""
        if (tags := self.tags) is None:
            return {name: part.final for name, part in self.items()}
        for row, own in self._told.items():  # A team's consensus may differ from its vote.
            tags[row] = own.difference(self) | {name for name, part in self.items() if part.final[row]}
        return tags

    @property
    def tags(self) -> list[frozenset[str] | None] | None:
        """The tags that are predicted for each row, or None for one that was skipped. None for properties."""
        if not self.has_tags:
            return None
        marks = np.column_stack([part.predictions for part in self.values()])
        names = np.array(list(self), object)
        skipped = set(next(iter(self.values())).skipped.tolist())
        return [
            None if row in skipped else frozenset(names[own.astype(bool)]) for row, own in enumerate(marks)
        ]

    def cells(self, probabilities: bool = False) -> dict[str, list[Any]]:
        """Return the answers as a file holds them."""
        columns = self._joined(lambda part: part.cells(probabilities or self.has_tags))
        for heading in (PREDICTION, FINAL) if self.has_tags else ():
            columns[heading] = ["" if tags is None else as_cell(tags) for tags in columns[heading]]
        return columns

    def to_frame(self, probabilities: bool = False) -> Any:
        """Return the predictions as a pandas frame, with the rows' own index and columns."""
        first = next(iter(self.values()))
        columns = self._joined(lambda part: part._answers(probabilities or self.has_tags))
        return as_frame(first._cells, np.arange(len(first)), columns)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write all the models to one file, which `nucal.load` opens."""
        fits = {name: part._fit for name, part in self.items()}
        _save(Models(fits, self.notes, self.has_tags), path, force)

    def _columns(self, origin: Origin, probabilities: bool) -> Columns:
        return _beside_rows(self.cells(probabilities), origin)

    def _joined(self, of: Callable[[Prediction], Mapping[str, Any]]) -> dict[str, Any]:
        """A property has all its columns under its name. Tags share one column, and each has its chance."""
        each = {name: of(part) for name, part in self.items()}
        if not self.has_tags:
            named = {f"{heading}_{name}": cells for name in each for heading, cells in each[name].items()}
            return dict(sorted(named.items(), key=lambda column: column[0].startswith(FINAL)))
        chances = {
            f"nucal_probability_{name}": own.get("nucal_probability_true") for name, own in each.items()
        }
        first = next(iter(each.values()))
        shared = {_UNFAMILIAR: first.get(_UNFAMILIAR), FINAL: self.final, FINAL_FROM: first[FINAL_FROM]}
        return {PREDICTION: self.tags} | {name: c for name, c in (chances | shared).items() if c is not None}


def predicted(fit: Fit, rows: Encoded, *, is_of_pool: bool = False) -> Prediction:
    """Return a model's answers for all of `rows`, block by block."""
    fit, pool = fit.for_pool(rows.pool) if is_of_pool else (fit, rows.pool)
    return _predicted_together([fit], rows, pool, is_of_pool)[0]


def _predicted_together(fits: list[Fit], rows: Encoded, pool: Pool, is_of_pool: bool) -> list[Prediction]:
    asked = [Asked(fit.predictor, fit.predictor.opinions(rows), bool(fit.predictor.tuned)) for fit in fits]
    is_ours = all(isinstance(fit.predictor.answer, Committee) for fit in fits)
    each = zip(fits, asked, answer_pool(pool, *asked, is_thread_safe=is_ours), strict=True)
    return [_prediction(fit, rows, pool, own.opinions, answers, is_of_pool) for fit, own, answers in each]


def _prediction(
    fit: Fit, rows: Encoded, pool: Pool, opinions: Opinions | None, answers: Answers, is_of_pool: bool
) -> Prediction:
    classes, skipped = fit.classes, rows.skipped
    answers = allowing_for_changes(answers, fit.predictor, rows)
    answers = fit.predictor.revised(answers, rows, np.arange(len(pool)))
    predictions = answers.values if classes is None else classes[answers.values]
    told = fit.told if is_of_pool else {}
    is_labelled = np.zeros(len(pool), bool)
    is_labelled[list(told)] = True
    if answers.unfamiliar is not None:
        answers.unfamiliar[skipped] = True
    is_put_off = answers.runner_up is not None and answers.probabilities is None
    later = partial(_all_probabilities, fit.predictor, pool, opinions)
    learned = {own.name: getattr(fit, own.name) for own in fields(Learned)}
    counts: Counter[Any] = Counter(count_overruled(opinions, answers, is_labelled))
    counts["unfamiliar"] = 0 if answers.unfamiliar is None else answers.unfamiliar.sum() - len(skipped)
    counts.update({} if classes is None else dict(enumerate(np.bincount(answers.values))))
    advice = rows.plan.advice() if is_of_pool and rows.plan and _has_room(fit) else []
    learned["notes"] = (*notes_on(fit, counts, skipped), *advice)
    return Prediction(
        **learned,
        predictions=predictions,
        final=_with_labels(predictions, told),
        is_labelled=is_labelled,
        confidence=None if classes is None else answers.spread,
        std=answers.spread if classes is None else None,
        is_of_pool=is_of_pool,
        runner_up=None if classes is None or answers.runner_up is None else classes[answers.runner_up],
        interval=answers.interval,
        unfamiliar=answers.unfamiliar,
        skipped=skipped,
        _fit=fit,
        _counts=counts,
        _cells=cells_of(rows.table),
        _probabilities=later if is_put_off else answers.probabilities,
        _words=words_of(rows, answers.values, classes),
    )


def predicted_each(fits: Models[Fit], rows: Encoded, *, is_of_pool: bool = False) -> Prediction | Predictions:
    """Return every model's answers: for single labels a `Prediction`, and otherwise `Predictions`."""
    if all(fit.predictor.columns is None for fit in fits.values()):
        each = _predicted_together([*fits.values()], rows, rows.pool, is_of_pool)
    else:  # Of a Gram matrix, each model may want its own form.
        each = [predicted(fit, rows, is_of_pool=is_of_pool) for fit in fits.values()]
    parts = dict(zip(fits, each, strict=True))
    return parts[""] if "" in parts else Predictions(parts, fits.notes, fits.has_tags)


def _beside_rows(cells: Columns, origin: Origin) -> Columns:
    table = origin.table if origin.other is None else origin.other
    labels = label_cells(origin.labels, range(len(table))) if origin.other is None else {}
    return prediction_columns(table, {**cells, **labels}, copied_to_predictions(table, origin.id))


def _save(fits: Models[Fit], path: str | os.PathLike[str], force: bool) -> None:
    from nucal.prediction.model_file import write  # It brings in Arrow, which plain arrays do not need.

    write(fits, Path(path), force)


def _all_probabilities(predictor: Predictor, pool: Pool, opinions: Opinions | None) -> Array | None:
    return answer_pool(pool, Asked(predictor, opinions, in_full=True))[0].probabilities


def _with_labels(predictions: Array, told: dict[int, Any]) -> Array:
    """A holdout's label may be of a class, and so of a type, that the model has not seen."""
    has_text = predictions.dtype == object or any(isinstance(label, str) for label in told.values())
    labels = np.array(list(told.values()), object if has_text else None)
    final = predictions.astype(np.result_type(predictions, labels) if told else predictions.dtype)
    final[list(told)] = labels
    return final


def _has_room(fit: Fit) -> bool:
    """Tell whether better features could make a model much better."""
    return len(fit.rows) >= _MANY_ROWS and bool(np.mean(fit.left_out == fit.labels) < _GOOD_ACCURACY)


def notes_on(fit: Fit, counts: Counter[Any], skipped: Indices) -> tuple[str, ...]:
    """Return what to beware of in a model's answers. Their `counts`, by class and sort, add over blocks."""
    notes = [*fit.notes, *([fit.predictor.tuned.note] if fit.predictor.tuned else [])]
    classes = [] if fit.classes is None else fit.classes.tolist()
    answered = {name: counts[code] for code, name in enumerate(classes) if counts[code]}
    if len(answered) == 1 and sum(answered.values()) >= _MANY_ROWS:
        notes.append(
            f"The model answers {listing(answered)} for every row, so it has not learned "
            "to tell the classes apart. Label more rows of the other classes."
        )
    if count := counts["unfamiliar"]:
        notes.append(f"Rows unlike any labelled one, whose predictions are guesses: {count:,} (unfamiliar).")
    if skipped.size:
        notes.append(f"Rows that could not be encoded have no prediction: {listing(skipped.tolist())}.")
    return (*notes, *overruled(fit.predictor.answer, counts))


def importance_of(fit: Fit) -> dict[Hashable, float]:
    """Return each column's share of the squared change in the answers when it is shuffled, largest first."""
    if fit.sample is None:
        return {}
    if plan := fit.predictor.plan:
        columns: dict[Hashable, Any] = {treatment.name: span for treatment, span in plan.spans.items()}
    else:
        places = np.argsort(-column_variances(fit.sample), kind="stable")[:_MOST_COLUMNS].tolist()
        columns = {place: place for place in places}
    X = fit.sample[:: -(-fit.sample.shape[0] // _SHUFFLED_ROWS)]
    shuffled = X[np.random.default_rng(0).permutation(X.shape[0])]
    before, changes = fit.predictor(X), {}
    for name, features in columns.items():
        swapped = np.isin(np.arange(X.shape[1]), features).astype(float)
        mixed = X * (1 - swapped) + shuffled * swapped
        after = fit.predictor(sparse.csr_array(mixed) if sparse.issparse(X) else mixed)
        changes[name] = _change(before, after)
    total = sum(changes.values()) or 1.0
    return {name: changes[name] / total for name in sorted(changes, key=lambda name: -changes[name])}


def _change(before: Answers, after: Answers) -> float:
    """Leave out unfamiliar rows, or any column with a few extreme values would seem to matter."""
    if before.probabilities is not None:
        changes = np.sum((before.probabilities - after.probabilities) ** 2, axis=1)
    elif before.interval is not None:
        changes = (before.values - after.values) ** 2
    else:
        changes = before.values != after.values
    if before.unfamiliar is not None and after.unfamiliar is not None:
        changes = changes[~(before.unfamiliar | after.unfamiliar)]
    return float(changes.sum())


def words_of(rows: Encoded, values: Array, classes: Array | None) -> Callable[[], Words] | None:
    """Return the call that finds the telling words, if there is text. It keeps no features alive."""
    names = [column.name for column in rows.columns if column.treatment == "text"]
    places = [rows.table.columns.index(name) for name in names if name in rows.table.columns]
    return partial(_telling_words, rows.table, places, values, classes) if places else None


def _telling_words(table: Table, places: list[int], values: Array, classes: Array | None) -> Words:
    """Return the words in the columns at `places` that are most correlated with each answer."""
    drawn = sample_rows(len(values), _MOST_TEXTS, np.random.default_rng(0))
    if classes is None:
        titles, groups = ["higher", "lower"], np.outer(values[drawn] / (values[drawn].std() or 1), [1, -1])
    else:
        titles, groups = classes.tolist(), values[drawn, None] == np.arange(len(classes))
    texts = (" ".join(cells[place] for place in places).casefold() for cells in table.cells(drawn))
    coder = MultiLabelBinarizer(sparse_output=True)
    has = sparse.csr_array(coder.fit_transform(map(_WORD.findall, texts)))
    shares = has.mean(axis=0)
    scores = has.T @ (groups - groups.mean(axis=0)) / np.sqrt(shares * (1 - shares) + 1e-9)[:, None]
    scores[has.sum(axis=0) < 2] = 0
    return {
        title: [coder.classes_[word] for word in np.argsort(-own, kind="stable")[:_WORDS] if own[word] > 1e-6]
        for title, own in zip(titles, scores.T, strict=True)
    }
