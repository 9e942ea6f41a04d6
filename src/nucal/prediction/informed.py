"""A model that starts from prior knowledge.

Up to three models answer from a row's features: one fitted to the labels, one to the guesses, which spreads
them to rows that have none, and one to the classes' names. They are weighed with the row's own guesses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nucal.arrays import Array, Indices, Matrix, distinct_rows, fingerprints, slices
from nucal.features.encoded import Encoded
from nucal.features.priors import GuessReader, class_key
from nucal.models.answers import Answers, Opinions
from nucal.models.committee.survey import Survey
from nucal.models.fitting import Fitted, cross_fitted, dealt
from nucal.models.names import Names
from nucal.models.sources import ClassWeighing, ValueWeighing, judged
from nucal.models.targets import Targets, can_fit
from nucal.pools import sample_rows

Fitter = Callable[[Indices, Targets, Any], Fitted]  # Fits a model, by name or as given, to rows of the pool.
Verdict = tuple[float, float]  # The chance that a source is useless, and how far it is trusted.
_SPREAD_BESIDE = 0.3  # The weight that the model of the guesses starts with, beside a guess.
_FOLDS = 5
_MOST_TAUGHT = 1000  # Guesses or labels that the models of the guesses and of the names learn from.
_MOST_REFITTED = 500  # With more labels, weights that have seen a row flatter it too little to matter.
_BLOCK_CHANCES = 2**21
_NAME_LABELS = 3  # What a name is worth in labels, and a label to the model of the names.
_JUDGING_LABELS = 20, 30  # Between these, a source's benefit of the doubt fades.
_DROPPED = "On the labels, {} do no better than chance, so they are not used."


@dataclass(frozen=True, eq=False)
class Voice:
    """One model, with its answers in terms of all the classes."""

    answer: Callable[[Matrix], Answers]
    merging: Matrix | None = None  # (its classes, all classes) ones and zeros. None for measurements.
    modesty: float = 0.0  # The chance that is shared evenly, since it may not have seen a row's class.
    prints: Array | None = None  # Sorted fingerprints of rows whose guesses it has learned by heart,
    left_out: Array | None = None  # and its chances or values for those when they are left out.

    def __call__(self, X: Matrix) -> tuple[Array, Answers]:
        """Return log chances or values, with the model's own answers."""
        answers = self.answer(X)
        said = np.array(answers.values if self.merging is None else _chances(answers, self.merging.shape[0]))
        if self.prints is not None and self.left_out is not None:
            prints = fingerprints(X.astype(np.float64))
            known = np.isin(prints, self.prints)
            said[known] = self.left_out[np.searchsorted(self.prints, prints[known])]
        return self.widened(said), answers

    def widened(self, said: Array) -> Array:
        if self.merging is None:
            return said
        chances = (1 - self.modesty) * (said @ self.merging) + self.modesty / self.merging.shape[1]
        return np.asarray(np.log(chances + 1e-12))


@dataclass(frozen=True, eq=False)
class Informed:
    """Call it with a block of features and the same rows' opinions, which `reader` gives."""

    voices: tuple[Voice, ...]
    weighing: ClassWeighing | ValueWeighing
    reader: GuessReader  # Of the sources that count.
    doubt: float = 1.0  # The chance that even the most trusted source, names or guesses, is of no use.
    remarks: tuple[str, ...] = ()

    def __call__(self, X: Matrix, opinions: Opinions | None = None) -> Answers:
        count, size = X.shape[0], len(self.reader.classes or [0])
        if opinions is None:
            opinions = Opinions(*(np.full((count, len(self.reader.columns)), fill) for fill in (np.nan, 0)))
        parts = slices(count, max(min(_BLOCK_CHANCES // size, 4096), 1))
        return Answers.joined([self._answer(X[part], opinions[part], size) for part in parts])

    def _answer(self, X: Matrix, opinions: Opinions, size: int) -> Answers:
        heard = [voice(X) for voice in self.voices]
        said = np.reshape([own for own, _ in heard], (len(heard), X.shape[0], size))
        if isinstance(self.weighing, ClassWeighing):
            answers = self.weighing(opinions, said)
        else:
            answers = self.weighing(opinions, said[:, :, 0], np.array([own.spread for _, own in heard]))
        # A row is unfamiliar if it has no guess, and no model knows its like.
        marks = [np.zeros(X.shape[0], bool) if own.unfamiliar is None else own.unfamiliar for _, own in heard]
        return replace(answers, unfamiliar=np.all([~opinions.is_guessed, *marks], axis=0))


class _Heard(NamedTuple):
    voice: Voice
    left_out: Array  # What it says of the labelled rows, without having seen their labels.
    strength: float  # About how many labels it is worth.


def fit_informed(
    encoded: Encoded, rows: Indices, targets: Targets, seed: int, model: Any, fit_bare: Fitter
) -> Fitted:
    """Fit to any number of labels, whose `targets` have all the classes. The answer is an `Informed`."""
    assert encoded.priors is not None
    classes, truths, X = targets.classes, targets.values, encoded.pool.take(rows)
    reader = encoded.priors.reader(None if classes is None else classes.tolist())
    bare, own = _learned(rows, X, targets, model, fit_bare)
    named, verdict = _named(encoded, targets, X, seed)
    verdicts = _verdicts(reader.read(encoded.table, rows), targets, own) + [verdict] * bool(named)
    doubts, trust = np.reshape(verdicts, (-1, 2)).T
    # A source loses its say only once the labels are enough to judge it, and give a model in its place.
    patience = 1.0 if own is None else np.interp(len(rows), _JUDGING_LABELS, [1, 0])
    is_kept = doubts <= 0.6 + 0.4 * patience
    sources = [*(f"the guesses in {column.name!r}" for column in reader.columns), "the classes' names"]
    remarks = tuple(map(_DROPPED.format, compress(sources, ~is_kept)))
    reader = replace(reader, columns=tuple(compress(reader.columns, is_kept)))
    trust = np.maximum(trust, patience)[is_kept][: len(reader.columns)]
    key = "votes", reader.columns, reader.classes, reader.tag
    votes = encoded.pool.kept(key, lambda: reader.read(encoded.table).vote(classes is not None))
    spread = _spread(encoded, votes, X, classes, "auto" if model == "auto" else "ridge", fit_bare, seed)
    heard = [one for one in (own, named if is_kept[-1:].all() else None, spread) if one is not None]

    is_spread, most = np.array([one is spread for one in heard], bool), trust.max(initial=0)
    strengths = np.array([one.strength for one in heard]) * np.where(is_spread, most, 1)
    weigh: Callable[..., ClassWeighing | ValueWeighing]
    if classes is None:
        known = np.append(votes[~np.isnan(votes)], truths)
        centre, unit = known.mean(), known.std() or 1
        weigh = partial(ValueWeighing.fit, shares=_shares(strengths), centre=centre, unit=unit)
    elif is_kept.any():  # A guess has seen the same row as the models, so beside one they count for less.
        beside = np.where(is_spread, _SPREAD_BESIDE * most, _shares(strengths * ~is_spread) * (1 - most / 2))
        weigh = partial(ClassWeighing.fit, weights=np.array([_shares(strengths), beside]), trust=trust)
    else:  # The labels' model stands as it is, with next to no chance for other classes.
        heard = [one._replace(voice=replace(one.voice, modesty=one.voice.modesty / 1000)) for one in heard]
        weigh = _as_it_is
    weighing, left_out = _weighed(weigh, reader.read(encoded.table, rows), heard, targets, seed)
    doubt = float(doubts[is_kept].min(initial=1))
    answer = Informed(tuple(one.voice for one in heard), weighing, reader, doubt, remarks)
    if not len(rows):
        return Fitted(None, answer, truths, None, np.empty(0))
    fitted = Fitted.of_values if classes is None else Fitted.of_chances
    return fitted(bare and bare.model, answer, left_out, truths, "cross-validation")


def _verdicts(opinions: Opinions, targets: Targets, own: _Heard | None) -> list[Verdict]:
    """Judge each source of classes by what it knows beyond the labels' own model.

    Only its surer half of guesses count: even a good source may know nothing where it says so.
    """
    if targets.classes is None:
        return [(0, 1)] * opinions.guesses.shape[1]
    verdicts, size = [], len(targets.classes)
    for guesses, sureness in zip(opinions.guesses.T, opinions.sureness.T, strict=True):
        rows = np.flatnonzero(~np.isnan(guesses) & (sureness >= 0))
        codes = guesses[rows].astype(np.intp)
        # Softened, or luck where the model is too sure of itself would pass for skill.
        expected = 1 / size if own is None else softmax(own.left_out / 2, axis=1)[rows, codes]
        verdicts.append(judged(codes == targets.values[rows], expected, size))
    return verdicts


def _as_it_is(_opinions: Opinions, models: Array, _truths: Array) -> ClassWeighing:
    return ClassWeighing(np.zeros((0, 1, models.shape[2])), np.zeros(0), np.ones((2, len(models))))


def _shares(strengths: Array) -> Array:
    return np.asarray(strengths / (strengths.sum() or 1))


def _weighed(
    weigh: Any, opinions: Opinions, heard: list[_Heard], targets: Targets, seed: int
) -> tuple[ClassWeighing | ValueWeighing, Array]:
    """Return the weighing, and each labelled row's chances or value by weights that had not seen it."""
    truths, sizes = targets.values, () if targets.classes is None else targets.classes.shape
    said = np.reshape([one.left_out.ravel() for one in heard], (len(heard), len(truths), *sizes))
    weighing = weigh(opinions, said, truths)

    def answered(held: Array) -> Array:
        is_refitted = len(truths) <= _MOST_REFITTED
        unseen = weigh(opinions[~held], said[:, ~held], truths[~held]) if is_refitted else weighing
        asked = opinions[held], said[:, held]
        return np.asarray(unseen(*asked).probabilities if sizes else unseen.pooled(*asked)[0])

    count = len(truths)
    return weighing, cross_fitted(answered, dealt(np.arange(count), _FOLDS, seed)) if count else truths


def _learned(
    rows: Indices, X: Matrix, targets: Targets, model: Any, fit_bare: Fitter
) -> tuple[Fitted | None, _Heard | None]:
    """Fit a model to labels or guesses, if they are enough for one."""
    if not can_fit(X, targets.values):
        return None, None
    fitted = fit_bare(rows, replace(targets, is_closed=False).among(targets.known), model)
    if targets.classes is None:
        return fitted, _Heard(Voice(fitted.answer), fitted.left_out, len(rows))
    size, (seen, codes) = len(targets.classes), np.unique(targets.values, return_inverse=True)
    voice = Voice(fitted.answer, sparse.eye_array(size, format="csr")[seen], size / (len(rows) + size) / 2)
    # Without its only label, the model would not know of a class at all.
    chances = np.asarray(fitted.chances) * (np.bincount(codes) > np.eye(len(seen))[codes])
    left_out = voice.widened(chances / (chances.sum(axis=1)[:, None] + 1e-12))
    return fitted, _Heard(voice, left_out, max(len(rows) - len(seen), 1))


def _spread(
    encoded: Encoded, votes: Array, X: Matrix, classes: Array | None, model: str, fit_bare: Fitter, seed: int
) -> _Heard | None:
    """Return the model of the pool's guesses, `votes`. It has seen no label, so it is fitted only once."""
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(votes)), encoded.skipped)
    rows = rows[sample_rows(len(rows), _MOST_TAUGHT, np.random.default_rng(seed))]
    values = votes[rows].astype(float if classes is None else int)

    def make() -> Voice | None:
        taught, targets = encoded.pool.take(rows), Targets(np.arange(len(rows)), values, classes, "")
        fitted, heard = _learned(rows, taught, targets, model, fit_bare)
        if fitted is None or heard is None:
            return None
        prints, first = np.unique(fingerprints(taught.astype(np.float64)), return_index=True)
        left_out = np.asarray(fitted.left_out if classes is None else fitted.chances)
        return replace(heard.voice, prints=prints, left_out=left_out[first])

    key = encoded.kernel, model, seed, classes is None or len(classes), rows.tobytes(), values.tobytes()
    if (voice := encoded.pool.kept(("spread", *key), make)) is None:
        return None
    return _Heard(voice, voice(X)[0] if X.shape[0] else np.empty(0), len(rows) / 2)


def _named(encoded: Encoded, targets: Targets, X: Matrix, seed: int) -> tuple[_Heard | None, Verdict]:
    """Return the model of the names, if the pool has text, and the verdict on them.

    For a tag, all other tags' chances count as its absence, and the labels are left to their own model.
    """
    priors, plan, truths = encoded.priors, encoded.plan, targets.values
    if priors is None or plan is None or targets.classes is None or not encoded.is_text.any():
        return None, (1, 0)
    size, tag = len(targets.classes), priors.tag
    wordings = tuple(priors.wordings(priors.names if tag else targets.classes.tolist()))
    is_tag = (int(class_key(name) == class_key(tag)) for name in priors.names)
    places = np.array(list(is_tag) if tag else range(size))
    if not (wordings and places.any()):
        return None, (1, 0)

    def make() -> tuple[Names, Voice]:
        names = Names.of(Survey.of(encoded.pool, seed), plan.of_texts(wordings), encoded.is_text)
        return names, Voice(names.fit(X[:0], truths[:0]), modesty=0.05 if tag else 0.01)

    names, voice = encoded.pool.kept(("names", seed, wordings), make)
    voice = replace(voice, merging=sparse.eye_array(size, format="csr")[places])
    said = voice(X)[0] if len(truths) else np.empty((0, size))
    guesses = said.argmax(axis=1)
    verdict = judged(guesses == truths, np.bincount(places)[guesses] / len(places), size)
    if tag or not len(truths):
        return _Heard(voice, said, _NAME_LABELS * len(wordings)), verdict

    def taught(used: Array) -> Voice:
        some = np.flatnonzero(used)[sample_rows(int(used.sum()), _MOST_TAUGHT, np.random.default_rng(seed))]
        return replace(voice, answer=names.fit(X[some], truths[some]))

    folds = dealt(distinct_rows(X)[1], _FOLDS, seed)
    said = cross_fitted(lambda held: taught(~held)(X[np.flatnonzero(held)])[0], folds)
    strength = _NAME_LABELS * (size + len(truths)) * max(verdict[1], 0.01)
    return _Heard(taught(np.ones(len(truths), bool)), said, strength), verdict


def _chances(answers: Answers, size: int) -> Array:
    """A model that gives only its class and a confidence shares the rest evenly."""
    if answers.probabilities is not None:
        return answers.probabilities
    is_given, sure = np.eye(size, dtype=bool)[answers.values], answers.spread[:, None]
    return np.where(is_given, sure, (1 - sure) / (size - 1))
