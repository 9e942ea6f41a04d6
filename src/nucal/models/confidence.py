"""How sure to be of each answer and of each label, from what the other labels say about its row."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import t as student

from nucal.arrays import Array, Indices, Matrix
from nucal.kernels.distances import squared_distances
from nucal.models.sharing import shared
from nucal.pools import sample_rows

_USUAL_RATE = 0.02  # Of wrong labels, before any are seen,
_USUAL_WEIGHT = 50  # and how many labels that belief is worth.
_WILD_SCALE = 10
_MOST_JUDGED = 400
_MOST_MATES = 1200
_FIRMNESS = np.array([4, 0.1, 0.1])  # Of the prior that only the members' chances count.
_SHARPNESSES = 2 ** np.arange(-1, 5.6, 0.25)

# Prior means and deviations for the weights of a row's signs: on being right, and on being of a new class.
_RIGHT = np.array([(-1, 0, 5, 1, 0), (1, 0, 2, 2, 0.7)])
_NEW = np.array([(-2, 0, 0, 0, 4), (3, 0, 0, 0, 6)])
# How much each of `corrections` counts. benchmarks/trust.py fits these to pools whose labels are known.
_CORRECTIONS = np.array([0.91, -2.33, 0.86, -0.63, 1.42, 0.36, -0.73, -1.19, 0.89, -2.24, 0.79, 0.2, -0.19])


def softmax(scores: Array, axis: int = 1) -> Array:
    """SciPy's takes twice as long for a few hundred rows, and a fit calls this dozens of times."""
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(odds / odds.sum(axis, keepdims=True))


@dataclass(frozen=True)
class Calibration:
    """The chance that a predicted class is right, as a logistic function of its lead over the runner-up."""

    slope: float
    offset: float

    def __call__(self, leads: Array) -> Array:
        return np.asarray(expit(self.slope * leads + self.offset))

    @classmethod
    def fit(cls, leads: Array, right: Array, classes: int) -> "Calibration":
        """Fit to predictions of rows that were left out, with Platt's guard against false certainty."""
        unit = float(np.abs(leads).mean())
        hits = int(right.sum())
        if unit == 0:  # The model gives no scores, so every row gets its hit rate.
            return cls(0.0, float(np.log((hits + 1) / (len(right) - hits + 1))))
        goals = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))
        design = np.column_stack([leads / unit, np.ones(len(leads))])

        def loss(parameters: Array) -> tuple[float, Array]:
            logits = design @ parameters
            return float((np.logaddexp(0, logits) - goals * logits).sum()), (expit(logits) - goals) @ design

        # A longer lead is never worse. A tie is an even chance between two classes, and no better among more.
        limits = [(0.05, 50), (0 if classes == 2 else -np.log(classes), 0)]
        slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=limits).x
        return cls(float(slope / unit), float(offset))


def with_classmates(left_out: Array, X: Matrix, codes: Indices) -> Array:
    """Return left-out chances that also heed each row's mean distance to the other rows of each class.

    Among many classes the members' chances cannot tell an unlikely class from an absurd one. Distances can.
    """
    count, size = left_out.shape
    given = np.eye(size)[codes]
    mates = given.sum(axis=0) - given
    # Of many labels, each class's first few in a random order stand for it.
    order = np.random.default_rng(0).permutation(count)
    places = (given[order].cumsum(axis=0) * given[order]).sum(axis=1)
    some = np.sort(order[places <= max(np.sort(places)[:_MOST_MATES][-1], 2)])
    compared = given[some].sum(axis=0) - given * np.isin(np.arange(count), some)[:, None]
    distances = np.where(mates > 0, _distances(X, some) @ given[some] / np.maximum(compared, 1), np.nan)
    excess = distances - np.nanmin(distances, axis=1, keepdims=True)
    farness = np.nan_to_num(excess / (np.nanmean(excess) or 1), nan=1)
    evidence = np.stack([np.log(left_out + 1e-9), -farness, np.log(mates + 0.5)], axis=-1)
    judged = sample_rows(count, _MOST_JUDGED, np.random.default_rng(0))
    judged = judged[mates[judged, codes[judged]] > 0]
    signs = np.ascontiguousarray(
        (evidence[judged] - evidence[judged, codes[judged], None]).transpose(1, 0, 2)
    )

    def loss(weights: Array) -> tuple[float, Array]:
        chances, strays = softmax(signs @ weights, axis=0), weights - [1, 0, 0]
        right = (1 - _USUAL_RATE) * chances[codes[judged], np.arange(len(judged))]
        likelihoods = right + _USUAL_RATE / size
        slopes = (chances * (right / likelihoods)).ravel() @ signs.reshape(-1, 3)
        return strays**2 @ _FIRMNESS - np.log(likelihoods).sum(), 2 * strays * _FIRMNESS + slopes

    found = minimize(loss, [1.0, 0, 0], jac=True, method="L-BFGS-B").x
    return np.asarray(softmax(evidence @ found.round(2), axis=1))


@shared
def _distances(X: Matrix, some: Indices) -> Array:
    return np.sqrt(squared_distances(X, X[some]))


def sharpness(left_out: Array, targets: Array) -> float:
    """Return the most probable inverse temperature of a softmax, from scores for one-hot `targets`."""
    rows, usual = np.flatnonzero(has_classmates(targets)), 3.25 * np.log(targets.shape[1] + 2)
    rows = rows[sample_rows(len(rows), _MOST_JUDGED, np.random.default_rng(0))]
    chances = softmax(_SHARPNESSES[:, None, None] * np.ascontiguousarray(left_out[rows].T), axis=1)
    logs = np.einsum("scr,rc->sr", np.log(chances + 1e-300), targets[rows])
    fits = np.log(np.exp(logs) + np.exp(-6)).sum(axis=1)  # So that one wrong label cannot flatten the rest.
    return float(_SHARPNESSES[np.argmin(2 * np.log(_SHARPNESSES / usual) ** 2 - fits)])


def has_classmates(targets: Array) -> Array:
    """Mark all but a class's only label, which is always missed when left out, and so says nothing."""
    return np.asarray((targets > 0) @ (targets > 0).sum(axis=0) > 1)


def true_classes(left_out: Array, codes: Indices) -> Array:
    """Return (labels, classes) chances of each row's true class, given its label and left-out chances."""
    count, classes = left_out.shape
    given = np.eye(classes, dtype=bool)[codes]
    # Left out, a class's only label cannot be foreseen. Its chance is that of a new class, as by Good and
    # Turing, and less where the row looks like a known class.
    alone = np.bincount(codes)[codes] == 1
    chances = left_out + 1e-6
    others = np.where(given, 0, left_out)
    chances[alone, codes[alone]] += alone.mean() * (1 - others.max(axis=1)[alone])
    rate = _USUAL_RATE
    for _ in range(20):  # EM for the rate of wrong labels.
        posterior = chances * np.where(given, 1 - rate, rate / (classes - 1))
        posterior /= posterior.sum(axis=1, keepdims=True)
        rate = (posterior[~given].sum() + _USUAL_RATE * _USUAL_WEIGHT) / (count + _USUAL_WEIGHT)
    return posterior


def wild_chances(residuals: Array) -> Array:
    """Return the chance that each left-out residual comes from errors ten times as wide as the usual."""
    sizes = np.abs(residuals)
    scores = sizes / (max(1.5 * float(np.median(sizes)), 0.5 * float(sizes.mean())) or 1)
    odds = student.logpdf(scores, 1, scale=_WILD_SCALE) - student.logpdf(scores, 8)
    return np.asarray(expit(odds + np.log(_USUAL_RATE)))


class Evidence(NamedTuple):
    """What the committee makes of some rows."""

    chances: Array  # (rows, classes) the blend of the members' probabilities,
    scores: Array  # and that of their raw scores.
    gaps: Array  # (rows,) to the nearest labelled row.

    @property
    def best(self) -> tuple[Indices, Indices]:
        """The place of each row's likeliest class. Ties go to the first."""
        return np.arange(len(self.chances)), self.chances.round(12).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Confidence:
    """The chance that the committee's class is right, as a logistic function of a row's `signs`.

    It is capped by the chance that the row's class has a label at all. As Good and Turing saw, the labels
    that are their class's only one show what rows of an unseen class are like.
    """

    weights: Array  # (signs,)
    usual_gap: float  # The labelled rows' median gap to each other,
    gap_range: float  # and how widely the logarithms of the pool's gaps range.
    novelty: Array  # (signs,) the weights for being of an unseen class,
    most_novel: float  # and the most that this chance can be.

    def signs(self, rows: Evidence) -> Array:
        """Return for each row: one, its class's log odds, lead and score, and how remote the row is."""
        best, rivals = rows.best, rows.scores.copy("K")
        rivals[best] = -np.inf
        odds, scores = logit(rows.chances[best].clip(0.007, 0.9999)), rows.scores[best]
        leads = (scores - rivals.max(axis=1)).clip(-0.1, 1.2)
        remoteness = np.log(np.maximum(rows.gaps / self.usual_gap, 1e-9)) / self.gap_range
        return np.transpose([np.ones(len(odds)), odds, leads, scores.clip(0, 1.2), remoteness.clip(-2, 1)])

    def __call__(self, rows: Evidence) -> Array:
        """Return the chances, with the best class's set to this confidence. The classes keep their order."""
        best, even = rows.best, 1 / rows.chances.shape[1]
        top, signs = rows.chances[best], self.signs(rows)
        wanted = np.minimum(expit(signs @ self.weights), 1 - self.most_novel * expit(signs @ self.novelty))
        # Less confidence moves all chances towards an even guess, and more is taken from the other classes.
        kept = ((wanted - even) / np.maximum(top - even, 1e-12)).clip(0.05, 1)
        rest = np.minimum((1 - wanted) / np.maximum(1 - top, 1e-12), 1)
        chances = rest[:, None] * (even + kept[:, None] * (rows.chances - even))
        chances[best] += 1 - rest
        return np.asarray(chances)

    @classmethod
    def fit(cls, left_out: Evidence, unlabelled: Evidence, codes: Indices) -> "Confidence":
        """Fit to the labelled rows when left out, and to a sample of the others."""
        low, high = np.log(np.quantile(unlabelled.gaps, [0.1, 0.9]) + 1e-300)
        usual_gap, alone = float(np.median(left_out.gaps)) or 1.0, np.bincount(codes)[codes] == 1
        # Picks seek out new classes, and leave few rows as remote as they are. Random rows leave half.
        most_novel = min(2 * float(np.mean(unlabelled.gaps > usual_gap)), float(alone.any()))
        draft = cls(_RIGHT[0], usual_gap, max(float(high - low), 0.01), _NEW[0], most_novel)
        signs = draft.signs(left_out)
        weights = _CORRECTIONS @ corrections(signs, left_out.chances, unlabelled.chances, codes)
        novelty = _logistic(signs, alone, *_NEW) if most_novel else draft.novelty
        return replace(draft, weights=weights, novelty=novelty)


def corrections(signs: Array, left_out: Array, unlabelled: Array, codes: Indices) -> Array:
    """Return (terms, signs): weights for the signs, which add up to a calibration for the unlabelled rows.

    The left-out answers alone would mislead. Picked rows are harder than the rest, and harder still once
    left out. A class's only label is always missed, though such labels also tell of classes not yet seen.
    """
    hits, alone = left_out.round(12).argmax(axis=1) == codes, np.bincount(codes)[codes] == 1
    of_all = _logistic(signs, hits, *_RIGHT)
    of_known = _logistic(signs[~alone], hits[~alone], *_RIGHT) if alone.any() else of_all
    doubt, doubts = 1 - unlabelled.max(axis=1).mean(), 1 - left_out[~alone].max(axis=1)
    # How much harder than the pool the labelled rows are: zero for random ones, and high after rounds.
    hardness = np.log((doubts.sum() + doubt + 0.02) / (len(doubts) + 1) / (doubt + 0.005)).clip(0, 2)
    fewness, novelty = 3 / np.sqrt(len(codes)), alone.mean()
    one, odds, lead, score, remoteness = np.eye(signs.shape[1])
    return np.array(
        [
            of_known,
            fewness * of_known,
            fewness * of_all,
            novelty**2 * of_all,
            fewness * odds,
            one,
            fewness * one,
            novelty * one,
            novelty**2 * one,
            novelty**2 * remoteness,
            hardness * lead,
            hardness * score,
            np.log(left_out.shape[1]) * score,
        ]
    )


def _logistic(signs: Array, hits: Array, usual: Array, spread: Array) -> Array:
    """Return the most probable weights of a logistic regression, under a normal prior."""
    scaled, deviations = signs * spread, np.zeros(len(usual))
    for _ in range(100):
        chances = expit(signs @ usual + scaled @ deviations)
        curvature = scaled.T * (chances * (1 - chances)) @ scaled + np.eye(len(usual))
        step = np.linalg.solve(curvature, (chances - hits) @ scaled + deviations)
        if (reach := np.abs(np.append(scaled @ step, step)).max()) < 1e-7:
            break
        deviations -= step * np.log1p(reach) / reach  # Newton's step, so shortened that it must descend.
    return np.asarray(usual + spread * deviations)
