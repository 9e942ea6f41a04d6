"""How good the labels so far are, how well their rows stand for the pool, and what more would gain."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices
from nucal.assessment.result import Assessment, Gain, LearningCurve, Region, Trend
from nucal.features.encoded import Encoded, encode
from nucal.features.inputs import bind_with_target, check_positions
from nucal.kernels.base import diagonal, gram
from nucal.labels.labels import Labels
from nucal.messages import InputError
from nucal.models.targets import Targets, can_fit, read_targets
from nucal.pools import sample_rows
from nucal.prediction.consensus import fit_team
from nucal.prediction.fit import fit_default, fit_rows
from nucal.prediction.learned import Learned, best_score, is_guessing, score_lines, telling_left_out
from nucal.prediction.predict import check_holdout
from nucal.prediction.several import fit_each
from nucal.progress import showing_progress, track
from nucal.resources import in_threads
from nucal.selection.chance import APART_ROWS, MOST_ROWS, Chance, Curve
from nucal.theory.covariance import EXACT_ROWS
from nucal.theory.quantities import bounds_from, sampled_gap
from nucal.validation import SOLVERS, check_count, check_name, check_positive

_MOST_FURTHER = 200
_FORECAST_ROWS = 1500
_GAP_ROWS = 1500  # Of a large pool, besides the labelled ones.
_REGION_ROWS = 2000
_MOST_REGIONS = 5

MOST_LABELS = 4000
_FEWEST_FOR_A_TREND = 10
_CONFIDENCE_ROWS = 1000
_FEWEST = 5
_MOST_SCORED = 500
_LABELS_PER_POINT = 150  # A smaller subset is drawn up to three times.
_NO_FEATURES = "The pool has no features, so there is no telling how well these rows stand for it."
# Doubling the labels lowers the log of the error by about a + b log(a guess's error / the model's).
# These are (a, b) for the usual fall, and for the least and the most that about nine doublings in ten are in.
_FALLS = {
    "accuracy": np.array([(0.06, 0.19), (-0.12, 0), (0.35, 0.7)]),
    "rmse": np.array([(0.03, 0.12), (-0.1, 0), (0.22, 0.35)]),
}


class Coverage:
    """Judges rows against the pool, or against a target."""

    def __init__(self, encoded: Encoded, regularisation: Any, target: Any, solver: str, seed: int) -> None:
        self.encoded, self.seed, self.solver = encoded, seed, check_name("solver", solver, SOLVERS)
        self.penalty = None if regularisation is None else check_positive("regularisation", regularisation)
        self.bound, self.target = bind_with_target(encoded, target)
        self.pool, self.kernel = self.bound.pool, self.bound.kernel
        self.population = self.target or self.pool
        self.is_large = len(self.pool) > EXACT_ROWS and solver != "exact"

    def assessment(self, given: Indices, targets: Targets) -> Assessment:
        """Return an assessment of the `given` rows that says nothing of a model."""
        rows, notes = given, []
        if len(given) > MOST_ROWS and self.is_large:
            kept = sample_rows(len(given), MOST_ROWS, np.random.default_rng([self.seed, 5]))
            rows, targets = given[kept], targets.among(kept)
            notes.append(
                f"Only a random {MOST_ROWS:,} of the {len(given):,} rows count in the divergences and bounds."
            )
        regions, count = self._least_covered(given), len(rows)
        can_grow = regions and rows is given and count < len(self.pool)
        further = self._further_rows(rows) if can_grow else rows[:0]
        chance = Chance(self.bound, np.concatenate([rows, further]), self.target, self.solver, self.seed)
        embedding = chance.embedding
        divergences = embedding.divergences(np.arange(count))
        percentiles, sets = chance.percentiles(count, divergences)
        equivalent, is_measured = chance.equivalent(count)
        if chance.is_apart:
            notes.append("The random sets share most of their rows, so a narrow lead over them means little.")
        curve, gains = _forecast(chance, count, len(further))

        known, values, gap = targets.known, targets.values if targets.known.size else None, None
        if known.size and targets.classes is not None:
            values = np.where(targets.values[:, None] == np.arange(len(targets.classes)), 1.0, -1.0)
            most = _GAP_ROWS if embedding.is_estimate else len(self.population)
            gap = sampled_gap(self.bound, rows[known], self.target, most, self.seed)
        # A model is fitted to the rows that have labels, so its bounds rest on those rows' divergences.
        fitted = embedding.divergences(known) if 0 < len(known) < count else divergences
        bounds = bounds_from(fitted, self.kernel, self.pool.take(rows[known]), values, self.penalty)
        return Assessment(
            rows=rows,
            divergences=divergences,
            percentiles=percentiles,
            random_sets=sets,
            random_equivalent=equivalent,
            is_extrapolated=not is_measured,
            regions=regions,
            gains=gains,
            trend=None,
            bounds=replace(bounds, is_estimate=embedding.is_estimate),
            curve=curve,
            kernel=self.bound.reported,
            is_estimate=embedding.is_estimate or rows is not given,
            notes=(*notes, *self._notes(targets, count)),
            zero_one_gap=gap,
        )

    def _further_rows(self, rows: Indices) -> Indices:
        """Pick as many rows again from a sample, by the MMD, which needs no eigenproblem."""
        rng, kernel, pool = np.random.default_rng([self.seed, 6]), self.kernel, self.pool
        drawn = sample_rows(len(pool), _FORECAST_ROWS + len(rows), rng)
        options = np.sort(rng.permutation(np.setdiff1d(drawn, rows))[:_FORECAST_ROWS])
        X = pool.take(options)
        squares, sums = gram(kernel, X) ** 2, np.sum(gram(kernel, X, pool.take(rows)) ** 2, axis=1)
        if self.target is not None:
            means = np.mean(gram(kernel, X, self.target.sample(_FORECAST_ROWS, rng)) ** 2, axis=1)
        else:  # The other options stand for the unlabelled rows that were not drawn.
            others = (len(pool) - len(rows) - 1) / max(len(options) - 1, 1)
            means = (sums + others * squares.sum(axis=1) + (1 - others) * squares.diagonal()) / len(pool)
        sums += squares.diagonal() / 2
        budget = _MOST_FURTHER // 2 if len(rows) > APART_ROWS else np.clip(len(rows), 10, _MOST_FURTHER)
        picks = []
        for count in len(rows) + 1 + np.arange(min(budget, len(options))):
            scores = sums / count - means
            picks.append(int(np.argmax(scores <= scores.min() + 1e-12 * means.max())))
            sums += squares[picks[-1]]
            sums[picks[-1]] = np.inf
        return options[picks]

    def _least_covered(self, rows: Indices) -> tuple[Region, ...]:
        """Return the regions where a label would most shorten the way to the nearest one, in kernel space."""
        rng = np.random.default_rng([self.seed, 4])
        drawn = sample_rows(len(self.pool), _REGION_ROWS, rng)
        centres, labelled = self.pool.take(drawn), self.pool.take(rows)
        X = centres if self.target is None else self.target.sample(_REGION_ROWS, rng)
        lengths = diagonal(self.kernel, X)

        def distances_from(Y: Matrix) -> Any:
            return (diagonal(self.kernel, Y)[:, None] + lengths - 2 * gram(self.kernel, Y, X)).clip(0)

        nearest = [distances_from(labelled[part]).min(axis=0) for part in slices(len(rows), _REGION_ROWS)]
        left = gaps = np.min(nearest, axis=0)
        regions, distances, rounding = [], distances_from(centres), 1e-9 * lengths.mean()
        for _ in range(_MOST_REGIONS):
            gains = np.maximum(left - distances, 0).mean(axis=1)
            if gains.max() <= rounding:
                break
            best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
            members = distances[best] < left - rounding
            remoteness = float(gaps[members].mean() / gaps.mean())
            regions.append(Region(int(drawn[best]), float(members.mean()), remoteness))
            left = np.where(members, 0, left)  # Regions do not overlap.
        return tuple(regions)

    def _notes(self, targets: Targets, count: int) -> Iterator[str]:
        if targets.known.size and targets.reason:
            yield targets.decision
        if 0 < (blanks := count - len(targets.known)) < count:
            yield f"Rows with blank labels ({blanks:,}) count as covered, not in the bounds."
        if self.target is not None:
            yield "The target takes the pool's place in every figure; random rows are drawn from the pool."
        if len(self.population) > _REGION_ROWS:
            yield f"The regions and their shares are estimated from {_REGION_ROWS:,} random rows."


def _forecast(chance: Chance, count: int, further: int) -> tuple[Curve, tuple[Gain, ...]]:
    steps = sorted({-(-further // part) for part in ((1,) if count > APART_ROWS else (4, 2, 1))} - {0})
    marks = tuple(count + step for step in (0, *steps))
    curve = chance.curve(count + further, marks)
    # Equal weights can make a further row raise the divergence, though a label can always go unused.
    now, *later = np.minimum.accumulate(curve.values[np.searchsorted(curve.sizes, marks)]).tolist()
    gains = (Gain(s, v, 1 - v / now if now > 0 else 0.0) for s, v in zip(steps, later, strict=True))
    return curve, tuple(gains)


def assess(
    pool: Any,
    rows: Any,
    *,
    labels: Any = None,
    task: str | None = None,
    holdout: Any = None,
    kernel: Any = None,
    regularisation: float | None = None,
    target: Any = None,
    solver: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> Assessment:
    """Judge the default model on the labels of `rows`, and how well they stand for the pool or `target`.

    Parameters
    ----------
    labels, task : as for `nucal.predict`. A row with a blank label counts as covered.
    holdout : those of `rows` that were drawn at random. They score the model, and count for nothing else.
    regularisation : the λ of the bounds. By default chosen by leave-one-out error, or 0.001 without labels.
    kernel, solver, seed : as for `nucal.divergence`. Beyond 4,000 rows the divergences are estimates.
    """
    seed = check_count("seed", seed)
    with showing_progress(progress):
        encoded = encode(pool, kernel=kernel)
        given = check_positions("rows", rows, encoded.table, labels)
        holdout = check_holdout(holdout, given, len(encoded.pool))
        targets = read_targets([None] * len(given) if labels is None else labels, len(given), task)
        order = np.flatnonzero(~np.isin(given, holdout))
        return _assess(Coverage(encoded, regularisation, target, solver, seed), given, targets, order)


def assess_labels(
    encoded: Encoded, labels: Labels, regularisation: float | None, target: Any, solver: str, seed: int
) -> Assessment:
    """Assess a campaign's labels. Properties and tags each get their scores."""
    given = np.concatenate([labels.covered, labels.holdout])
    is_several = bool(labels.properties or labels.has_tags)
    targets = read_targets([None] * len(given) if is_several else labels.of(given), len(given), labels.task)
    # These rows are sorted, and the first of a pool may be unlike the rest.
    order = np.random.default_rng(seed).permutation(len(labels.covered))
    team = labels if labels.is_shared else None
    assessment = _assess(Coverage(encoded, regularisation, target, solver, seed), given, targets, order, team)
    if is_several:
        with suppress(InputError):  # Too few labels for any model.
            fits = fit_each(encoded, labels, seed=seed, use_holdout=None)
            return replace(assessment, _opening=tuple(fits.summary()))
    return assessment


def _assess(
    coverage: Coverage, given: Indices, targets: Targets, order: Indices, team: Labels | None = None
) -> Assessment:
    """`order` has the places among `given` that the curve follows. The other rows are the holdout."""
    if not len(given):
        raise InputError(
            "There is nothing to assess: no row is labelled or picked, other than any marked ?. "
            "Select some rows first, and pass those picks."
        )
    holdout = np.delete(given, order)
    order = order if len(order) else np.random.default_rng(coverage.seed).permutation(len(given))
    halves: list[Callable[[], Any]] = [
        partial(_model_fields, coverage, given, targets, holdout, team),
        partial(coverage.assessment, given[order], targets.among(order)),
    ]
    # The halves take about as long as each other, unless an exact factorisation wants every thread.
    done = in_threads(lambda half: half(), halves, pays := bool(targets.known.size and coverage.is_large))
    model, found = track(done, "Assessing", len(halves)) if pays else done
    has_features = not coverage.encoded.is_featureless
    notes = (*model.pop("notes"), *(found.notes if has_features else [_NO_FEATURES]))
    return cast(Assessment, replace(found, **model, notes=notes, _has_features=has_features))


def _model_fields(
    coverage: Coverage, given: Indices, targets: Targets, holdout: Indices, team: Labels | None
) -> dict[str, Any]:
    """Return the fields of an `Assessment` on the model."""
    encoded, seed, labelled = coverage.encoded, coverage.seed, given[targets.known]
    fields: dict[str, Any] = {"notes": []}
    if targets.classes is not None and len(labelled):
        fields["unseen_chance"] = float(np.sum(np.bincount(targets.values) == 1) / len(labelled))

    held, rng = np.isin(labelled, holdout), np.random.default_rng([seed, 7])
    if len(used := np.flatnonzero(~held)) > MOST_LABELS:
        fields["notes"] += [f"The model is fitted to a random {MOST_LABELS:,} of the {len(used):,} labels."]
    kept = np.union1d(used[sample_rows(len(used), MOST_LABELS, rng)], np.flatnonzero(held))
    rows = labelled[kept]
    if not (len(rows) and (encoded.can_start or can_fit(encoded.pool.take(rows), targets.values[kept]))):
        return fields

    if team is None:
        fit = fit_rows(encoded, rows, targets.among(targets.known[kept]), holdout, "auto", seed, None)
    else:  # The model is the one that predicts, and its learning curve goes by the vote.
        fit = fit_team(encoded, team.without(np.delete(labelled, kept)), seed=seed, use_holdout=None)
        fit = replace(fit, labels=np.array(team.of(fit.rows)))
    if coverage.target is not None and targets.classes is not None:
        on_target = fit.predictor(coverage.target.sample(_CONFIDENCE_ROWS, rng))
        fit = replace(fit, expected_accuracy=float(on_target.spread.mean()))
    fields |= {name: getattr(fit, name) for name in ("holdout", "leave_one_out", "suspects", "suspicion")}
    fields.update(confidence=fit.expected_accuracy, _opening=tuple(score_lines(fit)), _best=best_score(fit))
    fields["notes"] += fit._compared
    curve = fields["learning_curve"] = learning_curve(encoded, fit, seed)
    if curve and len(curve.scores) > 1:
        fields["trend"] = Trend(curve.metric, *curve.scores[-2:].tolist())
    return fields


def learning_curve(encoded: Encoded, fit: Learned, seed: int) -> LearningCurve | None:
    """Refit on random subsets of a model's labels, score on the others, and forecast for twice as many."""
    rows, score, rng = fit.rows, fit.leave_one_out, np.random.default_rng(seed)
    distinct, group = distinct_rows(encoded.pool.take(rows))  # Copies stay together.
    if score is None or len(distinct) < _FEWEST_FOR_A_TREND:
        return None
    targets = encoded.widened(read_targets(fit.labels, len(rows), fit.task))

    def loss(used: Array) -> float:
        """Fit to the labels that are marked, and score on some of the others."""
        training = targets.among(np.flatnonzero(used))
        others = rng.permutation(np.flatnonzero(~used))[:_MOST_SCORED]
        answers = fit_default(encoded, rows[used], training, seed)[1].at(encoded, rows[others]).values
        if training.classes is None:
            return float(np.mean((answers - targets.values[others]) ** 2))
        return float(np.mean(training.classes[answers] != targets.labels[others]))

    points, is_share = {}, fit.classes is not None
    for size in (size for part in (8, 4, 2) if (size := len(distinct) // part) >= _FEWEST):
        repeats = range(np.clip(_LABELS_PER_POINT // size, 1, 3))
        subsets = (rng.permutation(len(distinct))[group] < size for _ in repeats)
        if trials := [(used.sum(), loss(used)) for used in subsets if np.ptp(targets.values[used])]:
            count, mean = np.mean(trials, axis=0)
            points[round(count)] = 1 - mean if is_share else np.sqrt(mean)
    points[len(rows)] = score.value
    counts, scores = np.array(list(points)), np.array(list(points.values()))
    curve = LearningCurve(score.metric, counts, scores, score.value, None, telling_left_out(fit) is not None)
    if (shares := forecast(fit)) is None:
        return curve
    doubled, *ends = ((1 - shares * (1 - score.value)).clip(0) if is_share else shares * score.value).tolist()
    return replace(curve, doubled=doubled, doubled_interval=(min(ends), max(ends)))


def forecast(fit: Learned) -> Array | None:
    """Return the usual, most and least share of the error that twice the labels leave, if one can tell."""
    if (score := fit.leave_one_out) is None or is_guessing(fit):
        return None
    error, guess = score.value, score.baseline
    if score.metric == "accuracy":
        error, guess = 1 - (fit.expected_accuracy or error), 1 - guess
    return np.asarray(np.exp(_FALLS[score.metric] @ [-1, np.log(np.clip(error / guess, 0.02, 1))]))
