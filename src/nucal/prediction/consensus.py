"""The best label for each row from its labellers' answers, with the model as a prior.

This makes new values and leaves `Labels` alone, so whatever judges the model goes on reading the plain vote.
The holdout has no part in a consensus that a model learns from.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from operator import ne
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.messages import InputError, plural
from nucal.models.answers import Opinions
from nucal.models.scores import ClassScores, accuracy, rmse
from nucal.models.sources import ClassConsensus, ValueConsensus
from nucal.models.targets import Targets, number_classes, read_targets
from nucal.prediction.fit import Fit, Predictor, check_enough, check_model, fit_default, fit_rows, task_of

_MOST_REFITTED = 1000  # With more rows, a second pass takes too long.
_LEAST_CHANCE = 0.02  # A class with less is not taught.


@dataclass(frozen=True, eq=False)
class Consensus:
    """Of one column of labels."""

    rows: Indices
    labellers: tuple[str, ...]
    opinions: Opinions  # Their answers for `rows`, as places in `classes` or as measurements.
    classes: Array | None
    found: ClassConsensus | ValueConsensus
    # The model behind it, if the labels were enough for one, with the labels that it learned.
    taught: tuple[Predictor, Targets] | None = None

    @property
    def by_row(self) -> dict[int, Any]:
        found, classes = self.found, np.asarray(self.classes)
        values = found.values if isinstance(found, ValueConsensus) else classes[found.chances.argmax(axis=1)]
        return dict(zip(self.rows.tolist(), values.tolist(), strict=True))

    def lessons(self, among: Array) -> Targets:
        """Return what a model is to learn of some of the rows: the consensus, with its uncertainty."""
        if isinstance(self.found, ValueConsensus):
            return Targets(np.arange(among.sum()), self.found.lessons[among], None, "")
        names = np.asarray(self.classes).tolist()
        chances = [
            {names[code]: own[code] for code in np.flatnonzero(own >= min(_LEAST_CHANCE, own.max()))}
            for own in self.found.chances[among]
        ]
        classes, codes = number_classes([max(own, key=own.__getitem__) for own in chances])
        return Targets(np.arange(len(codes)), codes, classes, "", chances=np.array(chances, object))

    def gains(self, encoded: Encoded, fresh: Indices) -> tuple[Array, Array]:
        """Return what one more answer from each labeller is worth: for `rows`, and for `fresh` ones."""
        found = self.found
        if isinstance(found, ValueConsensus):
            return found.gains(found.variances), found.gains(np.full(len(fresh), found.model_variance))
        logs = np.zeros((len(fresh), found.chances.shape[1]))
        if self.taught and len(fresh):
            predictor, targets = self.taught
            logs = self._logs(predictor.at(encoded, fresh).probabilities, targets)
        return found.gains(found.chances), found.gains(found.trust(logs))

    def _logs(self, chances: Array | None, targets: Targets) -> Array:
        """Return a model's log chances for all classes, of which it may know only some."""
        same = np.asarray(targets.classes, object)[:, None] == np.asarray(self.classes, object)
        modesty = 0.01 + np.mean(~same.any(axis=0)) / 4
        return np.asarray(np.log((1 - modesty) * (chances @ same) + modesty / same.shape[1]))


def tabled(said: dict[Any, Any], shape: tuple[int, int], task: str | None) -> tuple[Array, Targets]:
    """Return labels by (row, column) as a table of class numbers or measurements, with NaN for none."""
    targets, table = read_targets(list(said.values()), len(said), task), np.full(shape, np.nan)
    table[[row for row, _ in said], [column for _, column in said]] = targets.values
    return table, targets


def weigh(
    encoded: Encoded, labels: Labels, rows: Indices, seed: int, newcomers: tuple[str, ...] = ()
) -> Consensus:
    """Return the consensus for some known rows. The model has no say in those that test it."""
    encoded, labellers = encoded.about(labels.tag), tuple(sorted({*labels.labellers, *newcomers}))
    columns = {who: column for column, who in enumerate(("", *labellers))}
    said = {
        (place, columns[who]): label
        for place, row in enumerate(rows.tolist())
        for who, label in (labels.given(row) | {"": labels.answer(row)}).items()
        if label is not None
    }
    table, targets = tabled(said, (len(rows), 1 + len(labellers)), labels.task)
    opinions, rulings = Opinions(table[:, 1:], np.zeros_like(table[:, 1:])), table[:, 0]

    kind = ValueConsensus if targets.classes is None else ClassConsensus
    model = np.full(len(rows), np.nan)
    if targets.classes is not None:  # Until there is a model, the classes' shares stand in for one.
        model = np.tile(np.log(np.bincount(targets.values) / len(said)), (len(rows), 1))
    consensus = Consensus(rows, labellers, opinions, targets.classes, kind.fit(opinions, model, rulings))
    is_taught = ~np.isin(rows, labels.tests)
    with suppress(InputError):  # The labels are too few or too alike for a model.
        for _ in range(2 if len(rows) <= _MOST_REFITTED else 1):
            lessons = encoded.widened(consensus.lessons(is_taught))
            if not (encoded.can_start and is_taught.any()):
                check_enough(lessons)
            fitted, predictor = fit_default(encoded, rows[is_taught], lessons, seed)
            is_measured = targets.classes is None
            model[is_taught] = fitted.left_out if is_measured else consensus._logs(fitted.chances, lessons)
            found = kind.fit(opinions, model, rulings)
            consensus = replace(consensus, found=found, taught=(predictor, lessons))
    return consensus


def fit_team(
    encoded: Encoded, labels: Labels, *, model: Any = None, seed: int = 0, use_holdout: bool | None = False
) -> Fit:
    """Fit a model to one column of labels, or to a team's consensus. Every score is against the vote."""
    model = check_model(model, seed)
    task, about = task_of(model, labels.task), encoded.about(labels.tag)
    rows, held = np.setdiff1d(labels.known, labels.holdout), np.intersect1d(labels.known, labels.holdout)
    if not labels.without(held).is_shared:
        given = np.concatenate([labels.covered, labels.holdout])
        targets = read_targets(labels.of(given), len(given), task)
        return fit_rows(about, given, targets, labels.holdout, model, seed, use_holdout)
    consensus = weigh(encoded, replace(labels, task=task), rows, seed)
    lessons, given = consensus.lessons(np.ones(len(rows), bool)), np.append(rows, held)
    targets = read_targets([*lessons.labels.tolist(), *labels.of(held)], len(given), lessons.task)
    if lessons.chances is not None:
        certain = np.array([{label: 1} for label in labels.of(held)], object)
        targets = replace(targets, chances=np.append(lessons.chances, certain))
    found = fit_rows(about, given, targets, held, model, seed, use_holdout)

    votes, score, by_class = labels.of(found.rows), found.leave_one_out, found.class_scores
    note = f"The model learned from the consensus of {plural(len(labels.labellers), 'labeller')}"
    if found.classes is None:
        score = score and rmse(found.left_out, np.array(votes, float), np.array(votes, float), score.method)
    else:
        departures = sum(map(ne, votes, consensus.by_row.values()))
        note += f", which departs from their vote in {plural(departures, 'row')}"
        classes, codes = number_classes([*found.left_out.tolist(), *votes])
        predicted, voted = np.split(codes, 2)
        if score and not len(held):
            by_class = ClassScores.of(predicted, voted, classes, score.method)
        score = score and accuracy(predicted, voted, score.method)
    return replace(
        found,
        told=found.told | consensus.by_row,
        weighed=np.array([row for row in rows if labels.answer(row) is None], np.intp),
        leave_one_out=score,
        class_scores=by_class,
        notes=(f"{note}. Scores are against the vote, in which the model has no say.", *found.notes),
    )
