"""The default model: the committee as scikit-learn estimators that extend kernel ridge, one of its members.

Each member's share and calibration come from its answers for rows left out.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax, stdtrit
from scipy.stats import skew

from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.kernels.base import Kernel, Radial, is_precomputed, parts
from nucal.messages import InputError
from nucal.models.answers import NORMAL_95, Familiarity
from nucal.models.committee import members
from nucal.models.committee.blend import Committee, Errors, Seat, Warp
from nucal.models.committee.members import Candidate, Expansion
from nucal.models.committee.process import MOST_FACTORED
from nucal.models.committee.survey import Seen, Survey
from nucal.models.confidence import (
    Confidence,
    Evidence,
    has_classmates,
    sharpness,
    true_classes,
    wild_chances,
    with_classmates,
)
from nucal.models.estimator import as_input_errors, check_classes, require_fit_memory
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier, _Ridge
from nucal.models.sharing import shared, sharing
from nucal.pools import ArrayPool
from nucal.validation import check_matrix

_BLENDING_FREEDOM = 2  # The shares are fitted to the left-out errors too.
# Of the largest. A member with less is not worth its time, on a small pool and on a large one.
_LEAST_SHARE = 0.02, 0.1
_SKEWED = 0.4


def _for_classes(
    survey: Survey, rows: Seen, ridge: Candidate, kernel: Kernel, targets: Array, group: Indices
) -> tuple[Committee, Array, Array]:
    """Return the committee for one-hot `targets`, its left-out answers, and the suspicion of each label."""
    merged = _merged(targets, group)
    candidates = [ridge, *members.for_classes(survey, rows, merged, kernel)]
    candidates += members.trees(survey, rows, merged, candidates)
    seats = [Seat(c.member, 0, sharpness(c.left_out, merged)) for c in candidates]
    on_pool = {seat.member: seat.member.scores(survey.few) for seat in seats}
    familiarity, gaps = Familiarity.of(rows.features, survey.few.features)
    _, pool_gaps, distances = familiarity.nearest(survey.few.features)
    favours = [_favour(seat.output(on_pool[seat.member]), survey.few_neighbours) for seat in seats]
    kept, left_out, _ = _blended(survey, seats, candidates, merged, np.array(favours))
    codes = merged.argmax(axis=1)
    chances = true_classes(with_classmates(left_out, rows.features, codes)[group], targets.argmax(axis=1))
    committee = Committee(rows.views, kept, familiarity, _merged(chances, group))
    by_member = {candidate.member: candidate.left_out for candidate in candidates}
    own = Evidence(*committee.blended([by_member[seat.member] for seat in kept]), gaps)
    is_new = ~familiarity.is_copy(distances)
    others = Evidence(*committee.blended([on_pool[seat.member][is_new] for seat in kept]), pool_gaps[is_new])
    confidence = Confidence.fit(own, others if is_new.any() else own, codes)
    return replace(committee, confidence=confidence), left_out[group], (chances * (1 - targets)).sum(axis=1)


def _for_measurements(
    survey: Survey, rows: Seen, ridge: Candidate, targets: Array, group: Indices
) -> tuple[Committee, Array, Array]:
    """Return the same for a column of measurements."""
    merged, (warp, floor) = _merged(targets, group), _warp_and_floor(targets[:, 0])
    candidates = [ridge, *members.for_measurements(survey, rows, merged)]
    candidates += members.trees(survey, rows, merged, candidates)
    seats = [Seat(c.member, 0, 1) for c in candidates]
    for warped in members.smooth(survey, rows, warp(merged)) if warp.shift is not None else ():
        factor = float(np.exp(warp(merged)).sum() / np.exp(warped.left_out.clip(max=warp.ceiling)).sum())
        candidates.append(warped)
        seats.append(Seat(replace(warped.member, name=f"log {warped.member.name}"), 0, factor, warp))
    kept, left_out, freedom = _blended(survey, seats, candidates, merged)
    left_out = np.maximum(left_out, floor)[group]
    familiarity, gaps = Familiarity.of(rows.features, survey.few.features)
    gaps = np.minimum(gaps, familiarity.reach)[group]
    errors, residuals = _errors(targets[:, 0], left_out[:, 0], gaps, warp, freedom)
    errors = replace(errors, slope=errors.spread / float(rows.views.spreads[0]))
    committee = Committee(rows.views, kept, familiarity, errors=errors, floor=floor)
    return committee, left_out, wild_chances(residuals)


def _merged(values: Array, group: Indices) -> Array:
    """Average over the copies of each row, so that no row is predicted from its own copy when left out."""
    merged = np.zeros((group.max() + 1, values.shape[1]))
    np.add.at(merged, group, values / np.bincount(group)[group, None])
    return merged


def _blended(
    survey: Survey, seats: list[Seat], candidates: list[Candidate], targets: Array, favours: Array | float = 1
) -> tuple[tuple[Seat, ...], Array, float]:
    """Share out the vote by left-out squared error. Return the seats, their blend and its fitted parameters.

    Shares follow error ** (-√n / 2), far softer than a likelihood, as picked rows are no fair test.
    """
    judged = has_classmates(targets) if targets.shape[1] > 1 else np.ones(len(targets), bool)
    count, unit = max(int(judged.sum()), 1), float(targets.std()) or 1.0
    outputs = np.array([seat.output(c.left_out) for seat, c in zip(seats, candidates, strict=True)])
    freedoms = np.array([c.freedom for c in candidates])
    errors = (((outputs - targets)[:, judged] / unit) ** 2).mean(axis=2).sum(axis=1) / count
    # Getting a few classes right is often luck, so every member starts with half a mistake.
    losses = np.log(errors + (2 / count if targets.shape[1] > 1 else 1e-20)) + _optimism(freedoms, count)
    shares = softmax(np.log(favours * np.array([c.prior for c in candidates])) - np.sqrt(count) / 2 * losses)
    shares[shares < _LEAST_SHARE[survey.is_large] * shares.max()] = 0
    shares /= shares.sum()
    kept = (replace(seat, share=float(share)) for seat, share in zip(seats, shares, strict=True) if share)
    return tuple(kept), np.tensordot(shares, outputs, 1), float(shares @ freedoms)


def _optimism(freedom: Array | float, count: int) -> Array:
    """Return by how much fitted parameters flatter the log of the left-out squared error."""
    return np.asarray(2.5 * freedom / count * (1 + freedom / count))


def _favour(chances: Array, neighbours: Indices) -> float:
    """Favour a member that is sure of the unlabelled rows and seldom parts neighbours among them."""
    impurity = 1 - float(np.mean(np.sum(chances**2, axis=1)))
    answers = chances.round(9).argmax(axis=1)
    by_chance = 1 - float(np.sum((np.bincount(answers) / len(answers)) ** 2))
    cut = (np.mean(answers[neighbours] != answers[:, None]) + 0.001) / (by_chance + 0.001)
    return float(1 / np.sqrt(impurity + 0.003) / (cut + 0.005))


def _warp_and_floor(y: Array) -> tuple[Warp, float]:
    """Return the logarithm that best undoes a skew, and a least prediction, if no value is negative."""
    if y.min() < 0 or np.ptp(y) <= 1e-6 * y.max() or skew(y / y.max()) < _SKEWED:
        return Warp(), -np.inf
    shifts = y.mean() * np.array([0, 0.01, 0.03, 0.1, 0.3, 1])[int(y.min() == 0) :]
    shift = float(min(shifts, key=lambda shift: abs(skew(np.log(y + shift)))))
    return Warp(shift, float(np.log(y.max() + shift) + 3)), float(y.min() / 4)


def _errors(y: Array, left_out: Array, gaps: Array, warp: Warp, freedom: float) -> tuple[Errors, Array]:
    """Return the likeliest model of the left-out errors, and those errors standardised by it."""
    count, typical = len(y), float(np.mean(gaps**2))
    trials = []
    for scale in dict.fromkeys([Warp(), warp]):
        residuals = scale(y) - scale(left_out)
        bias = 0.0 if scale.shift is None else float(residuals.mean())
        jacobian = 0.0 if scale.shift is None else float(scale(y).mean())
        for growth in (0, 0.3, 1, 3):
            widths = np.sqrt(1 + growth * gaps**2 / typical)
            scores = (residuals - bias) / widths
            size = float(np.linalg.norm(scores)) / np.sqrt(count) + 1e-300
            loss = np.log(size) + np.log(widths).mean() + jacobian + np.log1p(growth) / count
            trials.append((loss, Errors(scale, bias, size, growth / typical, float(y.std()), 0), scores))
    _, errors, scores = min(trials, key=lambda trial: trial[0])
    deviation = max(errors.deviation, np.quantile(np.abs(scores), 0.95) / NORMAL_95)
    optimism = min(float(_optimism(freedom + _BLENDING_FREEDOM, count)) / 2, 0.5)
    widening = np.exp(optimism) * stdtrit(count, 0.975) / NORMAL_95
    return replace(errors, deviation=float(deviation * widening)), scores


class _Auto(_Ridge):
    """`kernel_`, `bandwidth_`, `regularisation_`, `dual_coef_` and `intercept_` are the ridge member's.

    Predictions and `leave_one_out_` are the whole committee's. `shares_` gives each member's say.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit with X itself for the pool."""
        with as_input_errors():
            X, y = self._validated(X, y)
        if sample_weight is not None or is_precomputed(self._given_kernel()):
            raise InputError("The default model takes features, and no weights. Use the ridge model.")
        X = check_matrix("array X", X)
        return self.fit_within(Survey.of(ArrayPool(X), 0), X, y)

    @sharing()
    def fit_within(self, survey: Survey, X: Matrix, y: Array, soft: Array | None = None) -> Self:
        """Fit to labelled rows of the surveyed pool, and to any (labels, classes) `soft` chances."""
        kernel, columns, count = self._given_kernel(), self._columns(y), len(y)
        columns, self.n_features_in_ = columns if soft is None else soft, X.shape[1]
        require_fit_memory("The default model", count, 8 * count**2 + 64 * count * min(count, MOST_FACTORED))
        first, group = shared(distinct_rows)(X)
        if len(first) < 2:
            raise InputError("All labelled rows have the same features. Label rows that differ.")
        rows = Seen.of(survey.sample.views, X, first)
        ridge, self.regularisation_ = members.ridge(rows, _merged(columns, group), kernel, self._search())
        self.committee_, left_out, self.suspicion_ = (
            _for_classes(survey, rows, ridge, kernel, columns, group)
            if columns.shape[1] > 1
            else _for_measurements(survey, rows, ridge, columns, group)
        )
        (basis,), (dual,) = ridge.member.bases, ridge.member.coefficients
        assert isinstance(basis, Expansion)
        self.shares_ = {seat.member.name: seat.share for seat in self.committee_.seats}
        self.kernel_ = basis.kernel
        self.bandwidth_ = next((k.bandwidth for k in parts(basis.kernel) if isinstance(k, Radial)), None)
        origin = self._as_scores(np.zeros_like(dual[:1]))
        self.dual_coef_ = self._as_scores(dual[group] / np.bincount(group)[group, None]) - origin
        self.intercept_ = self._as_scores(ridge.member.intercept[None])[0]
        self.leave_one_out_ = self._as_scores(left_out)
        return self

    def _columns(self, y: Array) -> Array:
        """Return the labels as the committee takes them."""
        with as_input_errors():
            return np.asarray(check_matrix("array y", np.asarray(y, np.float64)[:, None]))

    def _as_scores(self, columns: Array) -> Array:
        """Return the committee's outputs as kernel ridge gives its own."""
        return columns[:, 0]


class AutoRegressor(_Auto, KernelRidge):
    """The default model for measurements."""

    def _scores(self, X: Matrix) -> Array:
        return self.committee_(X).values

    def _with_deviations(self, X: Matrix) -> tuple[Array, Array]:
        answers = self.committee_(X)
        return answers.values, answers.spread


class AutoClassifier(_Auto, KernelRidgeClassifier):
    """The default model for classes. Its scores are probabilities, stretched to run from -1 to 1."""

    def predict_proba(self, X: Any) -> Array:
        """Return (n, classes) probabilities."""
        return np.asarray(self.committee_(self._read(X)).probabilities)

    def _scores(self, X: Matrix) -> Array:
        return self._as_scores(np.asarray(self.committee_(X).probabilities))

    def _columns(self, y: Array) -> Array:
        check_classes(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("The default model needs two classes. Label more rows, or use the ridge model.")
        return np.asarray(np.eye(len(self.classes_))[codes])

    def _as_scores(self, columns: Array) -> Array:
        return np.asarray((2 * (columns[:, 1] if len(self.classes_) == 2 else columns) - 1).round(12))
