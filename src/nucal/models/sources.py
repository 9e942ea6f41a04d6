"""Weighing sources of opinion by how they err on the labels.

A source gives some rows a guess, perhaps with a confidence. A model gives every row an answer from its
features. Their weights are the most probable ones given the labels, under a prior that trusts a guess. The
likelihood is that of each label given its row's opinions, so rows may be picked by those opinions.

Labellers are sources too, but have no labels to be judged by. EM finds how each one errs (Dawid and Skene,
1979), from the others' answers and a model's for the same rows. It fits the weighings that guesses get, and
a row's consensus is what those make of its answers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax, stdtrit
from scipy.stats import poisson

from nucal.arrays import Array, Indices
from nucal.models.answers import NORMAL_95, Answers, Opinions
from nucal.pools import sample_rows

_SLOPE = 0.8  # The usual rise in a guess's log odds with its sureness.
_RIGHT = 0.8  # The prior deviation of a guess's log odds of being right,
_CONFUSION = 0.6  # of those of one class, given one guess,
_FACTOR = 0.6  # and of the logarithm of a slope, or of a model's weight.
_FEW_CLASSES = 6
_MOST_CHANCES = 2**21
_CAUTION = 6.0  # With n labels, a guess is kept unless another class leads it by this / √n in log odds.
_SKILLS = np.array([0, 0.5, 0.75, 1, 1.5, 2])  # As multiples of the usual log odds.
_USELESS = 0.3  # The chance that a source has no skill, before any label is seen.

_STEPS = 30
# Priors, each worth so many answers. A labeller starts like the team, and alike for every class.
_TEAM_ANSWERS, _OWN_ANSWERS, _CLASS_ANSWERS = 5, 6, 20
_USUAL_SKILL = 0.9  # A team's chance of knowing the class, before any answer is seen.
_MOST_WEIGHT = 1.4  # Of a model, while no row has two answers.
_USUAL_BLINDNESS, _BLINDNESS_ROWS = 0.05, 100


def judged(hits: Array, expected: Array | float, size: int) -> tuple[float, float]:
    """Return the chance that a source is useless, and its trust, from whether some guesses were right.

    `expected` is each guess's chance without the source, whose skill multiplies the odds of that.
    """
    chances = expit(logit(expected) + _SKILLS[:, None] * _usual_odds(size))
    prior = np.where(_SKILLS, (1 - _USELESS) / (len(_SKILLS) - 1), _USELESS)
    posterior = softmax(np.log(prior) + np.log(np.where(hits, chances, 1 - chances) + 1e-12).sum(axis=1))
    return min(float(posterior[0]), 0.999), min(float(posterior @ _SKILLS / (prior @ _SKILLS)), 1) ** 2


def _usual_odds(size: int) -> float:
    """Return what a guess that is right three times in four adds to the log odds of its class."""
    return float(1 + np.log(max(size - 1, 1)))


@dataclass(frozen=True, eq=False)
class ClassWeighing:
    """A row's log odds are a sum: of the models' log chances, weighted, and of a term for each source."""

    tables: Array  # (sources, classes + 1, classes) what each guess adds to each class. The last is no guess.
    slopes: Array  # (sources,) what a unit of sureness adds to the class that is guessed.
    weights: Array  # (2, models) for rows without a guess, and with one.
    caution: float = 0.0  # The lead in log odds that it takes to overrule a guess.

    def scores(self, opinions: Opinions, models: Array) -> Array:
        """Return (rows, classes) log odds, up to a constant, from the (models, rows, classes) log chances."""
        scores = np.einsum("rm,mrc->rc", self.weights[opinions.is_guessed.astype(int)], models)
        rows, sources, codes = opinions.said
        np.add.at(scores, rows, self.tables[sources, codes] - self.tables[sources, -1])
        np.add.at(scores, (rows, codes), self.slopes[sources] * opinions.sureness[rows, sources])
        return np.asarray(scores + self.tables[:, -1].sum(axis=0))

    def __call__(self, opinions: Opinions, models: Array) -> Answers:
        scores, rows = self.scores(opinions, models), np.flatnonzero(opinions.is_guessed)
        guesses = opinions[rows].vote(True).astype(np.intp)
        leads = scores.max(axis=1)[rows] - scores[rows, guesses]
        scores[rows, guesses] += np.where(leads < self.caution, leads + 1e-3, 0)
        return Answers.of_probabilities(softmax(scores, axis=1), None)

    @classmethod
    def fit(
        cls, opinions: Opinions, models: Array, truths: Indices, weights: Array, trust: Array
    ) -> "ClassWeighing":
        """Fit to labelled rows, which the `models` had not seen.

        Those start with these `weights`, and each source with its `trust`, from 0 to 1, of the usual say.
        """
        size, sources = models.shape[2], opinions.guesses.shape[1]
        caution = _CAUTION * trust.max(initial=0) ** 2 / np.sqrt(len(truths)) if len(truths) else np.inf
        some = sample_rows(len(truths), _MOST_CHANCES // size, np.random.default_rng(0))
        opinions, models, truths = opinions[some], models[:, some], truths[some]
        codes, guessed = _codes(opinions, size), opinions.is_guessed
        spreads = np.array([_table_spreads(own, truths, size) for own in codes.T]).reshape(-1, size + 1, size)
        spreads, diagonal = spreads * trust[:, None, None], np.arange(size)
        free = np.nonzero(spreads)
        cuts = np.cumsum([len(free[0]), sources, sources, len(models)])
        # Sources tend to err on the same rows, so together they start with less than the sum of their trust.
        right = _usual_odds(size) / np.sqrt(max(sources, 1))

        def weighing(deviations: Array) -> ClassWeighing:
            cells, rights, *logs = np.split(deviations, cuts)
            tables = np.zeros_like(spreads)
            tables[free] = spreads[free] * cells
            tables[:, diagonal, diagonal] += (trust * (right + _RIGHT * rights))[:, None]
            # As factors, neither sureness nor a model can count backwards, as they would on few labels.
            slopes, alone, beside = (np.exp(_FACTOR * own.clip(-20, 20)) for own in logs)
            return cls(tables, _SLOPE * trust * slopes, weights * [alone, beside], float(caution))

        def loss(deviations: Array) -> tuple[float, Array]:
            trial = weighing(deviations)
            logs = log_softmax(trial.scores(opinions, models), axis=1)
            errors, rows = np.exp(logs), np.arange(len(truths))
            errors[rows, truths] -= 1
            by_cell = np.zeros_like(spreads)
            np.add.at(by_cell, (np.arange(sources), codes), errors[:, None])
            by_guess = np.where(codes < size, errors[rows[:, None], codes % size], 0)
            slopes = [
                spreads[free] * by_cell[free],
                _RIGHT * trust * by_guess.sum(axis=0),
                _FACTOR * trial.slopes * (by_guess * opinions.sureness).sum(axis=0),
                *(_FACTOR * trial.weights * np.einsum("mrc,rc,gr->gm", models, errors, [~guessed, guessed])),
            ]
            return deviations @ deviations / 2 - logs[rows, truths].sum(), deviations + np.concatenate(slopes)

        return weighing(_most_probable(loss, cuts[-1] + len(models), jac=True))


def _codes(opinions: Opinions, size: int) -> Indices:
    return np.nan_to_num(opinions.guesses, nan=size).astype(np.intp)


def _table_spreads(guesses: Indices, truths: Indices, size: int) -> Array:
    """Return each cell's prior deviation. Among many classes, only a confusion that recurs counts."""
    if size <= _FEW_CLASSES:
        return np.full((size + 1, size), _CONFUSION)
    counts = np.bincount(guesses * size + truths, minlength=(size + 1) * size).reshape(-1, size)
    by_chance = poisson.isf(0.1 / size**2, counts.sum(axis=1) / size + 1e-9)
    spreads = np.where(counts > np.maximum(by_chance, 1)[:, None], np.log(size) / 2, 0)
    np.fill_diagonal(spreads, _CONFUSION)
    return spreads


def _most_probable(loss: Callable[[Array], object], count: int, *, jac: bool) -> Array:
    found = minimize(loss, np.zeros(count), jac=jac, method="L-BFGS-B", tol=1e-7)
    return np.asarray(found.x.round(4))  # So that rounding in the features has no say.


@dataclass(frozen=True, eq=False)
class ValueWeighing:
    """A row's value is a weighted mean: of the models' values, and of the guesses, linearly corrected."""

    offsets: Array  # (sources,)
    gains: Array  # (sources,) a guess g stands for offset + gain g.
    slopes: Array  # (sources,) what a unit of sureness adds to the log of a guess's weight.
    weights: Array  # (sources + models,)
    variance: float  # Of a label about the mean, for a row whose weights sum to one.
    usual: tuple[float, float] = 0, 1  # The value and the deviation of a row that nothing speaks for.

    def pooled(self, opinions: Opinions, models: Array) -> tuple[Array, Array]:
        """Return each row's mean and total weight, from the (models, rows) values."""
        guesses = self.offsets + self.gains * opinions.guesses
        sure = np.where(np.isnan(guesses), 0, np.exp(self.slopes * opinions.sureness))
        weights = self.weights * np.column_stack([sure, np.ones(models.shape[::-1])])
        gaps, totals = np.column_stack([guesses, models.T]) - self.usual[0], weights.sum(axis=1) + 1e-100
        return self.usual[0] + np.nansum(weights * gaps, axis=1) / totals, totals

    def __call__(self, opinions: Opinions, models: Array, deviations: Array) -> Answers:
        """`deviations` are the models' own, which serve for the rows that have no guess."""
        values, totals = self.pooled(opinions, models)
        own = np.average(deviations, 0, self.weights[len(self.gains) :]) if len(models) else self.usual[1]
        spread = np.where(opinions.is_guessed, np.sqrt(self.variance / totals), own)
        return Answers.of_normal(values, spread)

    @classmethod
    def fit(
        cls, opinions: Opinions, models: Array, truths: Array, shares: Array, centre: float, unit: float
    ) -> "ValueWeighing":
        """Fit as for classes. The models start with these `shares`. `centre` and `unit` are typical."""
        sources, guessed = opinions.guesses.shape[1], opinions.is_guessed
        cuts = np.cumsum([sources, sources, sources, sources + len(shares)])
        # With no label, a guess stands as it is.
        start = np.append(np.ones(sources) / max(sources, 1), shares * (len(truths) / 100 + 1e-12))
        start[sources:] /= 1 + len(truths) / 50

        def weighing(deviations: Array) -> ValueWeighing:
            shifts, stretches, slopes, weights, (noise,) = np.split(deviations, cuts)
            gains, weights = 1 + 0.3 * stretches, start * np.exp(weights.clip(-20, 20))
            offsets = centre * (1 - gains) + 0.4 * unit * shifts
            variance = unit**2 * np.exp(noise.clip(-30, 30) - 0.7) * weights.sum()
            slopes = 0.3 + 0.3 * slopes.clip(-1, 10)
            return cls(offsets, gains, slopes, weights, float(variance), (centre, unit))

        def loss(deviations: Array) -> float:
            trial = weighing(deviations)
            values, totals = trial.pooled(opinions, models)
            squares = ((truths - values) / unit) ** 2
            others = squares[~guessed].mean() + 1e-12 if not guessed.all() else 1.0
            variances = np.where(guessed, trial.variance / totals / unit**2, others)
            misfit = (squares / variances + np.log(variances)).sum() / 2
            # The prior has heavy tails, so that the labels can show a source to be far off.
            return float(misfit + 2 * np.log1p(deviations**2 / 3).sum())

        found = weighing(_most_probable(loss, cuts[-1] + 1, jac=False))
        count = int(guessed.sum()) + 3
        widening = (stdtrit(count, 0.975) / NORMAL_95) ** 2 * (1 + (2 * sources + len(shares)) / count)
        return replace(found, variance=float(found.variance * widening))


@dataclass(frozen=True, eq=False)
class Trust:
    """Turns a model's log chances into a prior.

    A model that learned from noisy labels is too modest about most rows, and quite wrong about a few.
    """

    shares: Array  # (classes,) among the answers. Sharpening these too would wipe out the rarer classes.
    most: float  # That the weight may be.
    weight: float = 1.0  # Of what the model adds to the shares' logarithms.
    blindness: float = _USUAL_BLINDNESS  # The share of rows about which it knows nothing.

    def __call__(self, model: Array) -> Array:
        return np.asarray((1 - self.blindness) * self._sharpened(model) + self.blindness * self.shares)

    def likelier(self, model: Array, chances: Array) -> "Trust":
        """Take a step of EM, given the chances of the truth. The weight's is a Newton step."""
        own, news = self._sharpened(model), model - np.log(self.shares)
        seen = chances * (1 - self.blindness) * own / self(model)
        sighted, means = seen.sum(axis=1), (own * news).sum(axis=1)
        slope = (seen * news).sum() - sighted @ means - (self.weight - 1)
        curvature = sighted @ ((own * news**2).sum(axis=1) - means**2) + 1
        weight = np.clip(self.weight + np.clip(slope / curvature, -0.3, 0.3), 0, self.most)
        blindness = ((1 - sighted).sum() + _USUAL_BLINDNESS * _BLINDNESS_ROWS) / (len(own) + _BLINDNESS_ROWS)
        return replace(self, weight=float(weight), blindness=float(blindness))

    def _sharpened(self, model: Array) -> Array:
        return np.asarray(softmax(self.weight * model + (1 - self.weight) * np.log(self.shares), axis=1))


@dataclass(frozen=True, eq=False)
class ClassConsensus:
    chances: Array  # (rows, classes) of the truth.
    confusions: Array  # (labellers, answers, truths) the chance of each answer, given each truth.
    trust: Trust

    @classmethod
    def fit(cls, opinions: Opinions, model: Array, rulings: Array) -> "ClassConsensus":
        """Fit to the answers, the model's (rows, classes) left-out log chances, and rulings or NaN."""
        size, sources = model.shape[1], opinions.guesses.shape[1]
        is_ruled = ~np.isnan(rulings)
        (rows, people, codes), ruled = opinions.said, np.flatnonzero(is_ruled & ~_hunted(opinions, rulings))
        # With no row answered twice, a poor model looks like poor labellers, so the model is held back.
        compared = len(rows) + len(ruled) - len(np.union1d(rows, ruled))
        uses = np.bincount(np.append(codes, rulings[ruled].astype(int)), minlength=size) + 0.5
        trust = Trust(uses / uses.sum(), _MOST_WEIGHT + compared / 10)
        tables = np.tile(2 * np.eye(size + 1, size), (sources, 1, 1))
        for _ in range(_STEPS):
            weighing = ClassWeighing(tables, np.zeros(sources), np.ones((2, 1)))
            chances = softmax(weighing.scores(opinions, np.log(trust(model))[None]), axis=1)
            chances[ruled] = np.eye(size)[rulings[ruled].astype(int)]
            np.add.at(counts := np.zeros((sources, size, size)), (people, codes), chances[rows])
            confusions = _confusions(counts)
            tables[:, :size], trust = np.log(confusions), trust.likelier(model, chances)
        chances[is_ruled] = np.eye(size)[rulings[is_ruled].astype(int)]
        return cls(chances, confusions, trust)

    def gains(self, chances: Array) -> Array:
        """Return (rows, labellers): by how much one more answer is expected to lower a row's impurity."""
        after = [(chances**2 @ own.T**2 / (chances @ own.T)).sum(axis=1) for own in self.confusions]
        return np.asarray(np.transpose(after) - (chances**2).sum(axis=1, keepdims=True))


def _hunted(opinions: Opinions, rulings: Array) -> Array:
    """Mark the rulings on undisputed rows, unless most of those confirm the answer.

    An owner who rules only where an answer is wrong would make the labellers look wrong everywhere.
    """
    least, most = np.fmin.reduce(opinions.guesses, axis=1), np.fmax.reduce(opinions.guesses, axis=1)
    is_undisputed = (least == most) & ~np.isnan(rulings)
    return np.asarray(is_undisputed & (2 * np.sum(is_undisputed & (rulings == most)) <= is_undisputed.sum()))


def _confusions(counts: Array) -> Array:
    """Return each labeller's confusions from their expected counts, which borrow from the team's."""
    if (size := counts.shape[1]) == 1:
        return np.ones_like(counts)
    same, worth = np.eye(size), _CLASS_ANSWERS + 4 * size
    right, total = np.einsum("scc->s", counts), counts.sum(axis=(1, 2))
    usual = _USUAL_SKILL + (1 - _USUAL_SKILL) / size
    team = (right.sum() + _TEAM_ANSWERS * usual) / (total.sum() + _TEAM_ANSWERS)
    accuracy = ((right + _OWN_ANSWERS * team) / (total + _OWN_ANSWERS)).clip(1 / size, 0.995)[:, None, None]
    slips = (counts.sum(axis=0) + worth / size) * (1 - same)
    smoothed = counts + worth * (accuracy * same + (1 - accuracy) * slips / slips.sum(axis=0))
    return np.asarray(smoothed / smoothed.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class ValueConsensus:
    values: Array  # (rows,)
    variances: Array  # (rows,) of the truth about `values`.
    biases: Array  # (labellers,) by how much each one's answers are too high,
    noises: Array  # and their variance beyond that.
    model_variance: float  # Of the truth about the model's values.
    lessons: Array  # (rows,) what a model should learn: the answers, with a noisy row's drawn towards it.

    @classmethod
    def fit(cls, opinions: Opinions, model: Array, rulings: Array) -> "ValueConsensus":
        """Fit to the answers, the model's left-out values or NaN, and rulings or NaN."""
        answers, is_ruled = opinions.guesses, ~np.isnan(rulings)
        values = np.where(is_ruled, rulings, opinions.vote(False))
        # The model is one more source, and where it is silent the pool's mean stands in for it.
        centre, spread = float(values.mean()), float(values.var()) or 1.0
        means, silent = np.nan_to_num(model, nan=centre), np.where(np.isnan(model), centre, np.nan)
        sources = np.column_stack([answers, model, silent])
        heard, size = Opinions(sources, np.zeros(sources.shape)), answers.shape[1]
        counts, variances = (~np.isnan(sources)).sum(axis=0), np.where(is_ruled, 0, spread / 20)
        for _ in range(_STEPS):
            errors = sources - values[:, None]
            biases = np.nansum(errors, axis=0) / (counts + _OWN_ANSWERS)
            biases[size:] = 0
            biases[:size] -= 0 if is_ruled.any() else np.average(biases[:size], weights=counts[:size])
            squares = np.nansum((errors - biases) ** 2 + variances[:, None], axis=0)
            team = squares[:size].sum() / counts[:size].sum() + 1e-9 * spread
            noises = (squares + 2 * np.append(np.full(size, team), [spread, spread])) / (counts + 2)
            weighing = ValueWeighing(-biases, np.ones(size + 2), np.zeros(size + 2), 1 / noises, 1.0)
            values, precisions = weighing.pooled(heard, np.empty((0, len(model))))
            values, variances = np.where(is_ruled, rulings, values), np.where(is_ruled, 0, 1 / precisions)
        # Every row's error then has the same variance, which is what the models assume.
        alone = replace(weighing, weights=np.append(1 / noises[:size], [1e-9 / spread] * 2))
        said, precisions = alone.pooled(heard, np.empty((0, len(model))))
        errors = noises[size] + 1 / precisions
        kept = np.sqrt(np.quantile(errors, 0.25) / errors).clip(max=1)
        lessons = np.where(is_ruled, rulings, means + kept * (said - means))
        if ((~np.isnan(answers)).sum(axis=1) + is_ruled).max() < 2:  # Nothing shows that anyone errs.
            values = lessons = np.where(is_ruled, rulings, opinions.vote(False))
        return cls(values, variances, biases[:size], noises[:size], float(noises[size]), lessons)

    def gains(self, variances: Array) -> Array:
        """Return (rows, labellers): by how much one more answer lowers a row's variance, over the model's."""
        return np.asarray(variances[:, None] ** 2 / (variances[:, None] + self.noises) / self.model_variance)
