"""How well the labelled rows stand for the pool, and whether more are worth having."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.api.assessment import Assessment, Gain, Trend
from nucal.api.inputs import bind_with_target, check_positions
from nucal.api.select import select
from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.errors import InputError
from nucal.features.encoded import encode
from nucal.kernels import Kernel
from nucal.kernels.binding import Bound, as_kernel
from nucal.models.fitting import fit_classifier, fit_regressor
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.models.targets import Targets, read_targets
from nucal.pools import ArrayPool, Pool, sample_rows
from nucal.progress import showing_progress
from nucal.theory import regions
from nucal.theory.bound_results import Bounds
from nucal.theory.chance import MOST_ROWS, Chance, Curve
from nucal.theory.covariance import EXACT_ROWS
from nucal.theory.loss_bounds import bounds_from
from nucal.validation import SOLVERS, check_count, check_name, check_positive

_MOST_FURTHER = 200
_FORECAST_ROWS = 3000
_FEWEST_FOR_A_TREND = 10
_HALVES = 6


def assess(
    pool: Any,
    rows: Any,
    *,
    labels: Any = None,
    task: str | None = None,
    kernel: Any = None,
    regularisation: float | None = None,
    target: Any = None,
    solver: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> Assessment:
    """Judge how well `rows`, which are positions in the pool, stand for it or for `target`.

    Parameters
    ----------
    labels, task : as for `nucal.predict`. Only the bounds and the trend use them. A row with a blank label
        counts as covered.
    regularisation : the λ of the bounds. By default chosen by leave-one-out error, or 0.001 without labels.
    kernel, solver, seed : as for `nucal.divergence`. Beyond 4,000 rows the divergences are estimates.
    """
    check_name("solver", solver, SOLVERS)
    seed = check_count("seed", seed)
    if regularisation is not None:
        regularisation = check_positive("regularisation", regularisation)
    with showing_progress(progress):
        encoded = encode(pool, kernel=kernel)
        given = check_positions("rows", rows, encoded.table, labels)
        if not len(given):
            raise InputError(
                "`rows` is empty, so there is nothing to assess. Select and label some rows first."
            )
        targets = read_targets([None] * len(given) if labels is None else labels, len(given), task)
        bound, target = bind_with_target(encoded, target)

        rows, notes = given, []
        if len(given) > MOST_ROWS and len(bound.pool) > EXACT_ROWS and solver != "exact":
            kept = sample_rows(len(given), MOST_ROWS, np.random.default_rng([seed, 5]))
            rows, targets = given[kept], targets.among(kept)
            notes.append(f"Only a random {MOST_ROWS:,} of the {len(given):,} rows were assessed.")
        uncovered = regions.least_covered(bound, given, target, seed)
        further = _further_rows(bound, rows, target, seed) if uncovered and rows is given else rows[:0]
        chance = Chance(bound, np.concatenate([rows, further]), target, solver, seed)
        divergences = chance.embedding.divergences(np.arange(len(rows)))
        percentiles, sets = chance.percentiles(len(rows), divergences)
        equivalent, measured = chance.equivalent(len(rows))
        curve, gains = _forecast(chance, len(rows), len(further))

        X = bound.pool.take(rows[targets.known] if targets.known.size else rows)
        # A model is fitted to the rows that have labels, so its bounds rest on those rows' divergences.
        fitted = chance.embedding.divergences(targets.known) if X.shape[0] < len(rows) else divergences
        bounds = _bounds(fitted, bound.kernel, X, targets, regularisation)
        # The trend is that of `predict`, which tunes any bandwidth that was left open.
        tunable = as_kernel(encoded.kernel) if bound.pool is encoded.pool else bound.kernel
        return Assessment(
            rows=rows,
            divergences=divergences,
            percentiles=percentiles,
            random_sets=sets,
            random_equivalent=equivalent,
            is_extrapolated=not measured,
            regions=uncovered,
            gains=gains,
            trend=_trend(tunable, X, targets, seed),
            bounds=replace(bounds, is_estimate=chance.embedding.is_estimate),
            curve=curve,
            kernel=bound.reported,
            is_estimate=chance.embedding.is_estimate or rows is not given,
            notes=(*notes, *_notes(targets, len(rows), bound, target)),
        )


def _further_rows(bound: Bound, rows: Indices, target: Pool | None, seed: int) -> Indices:
    """Pick as many rows again from a sample, by the MMD, which needs no eigenproblem."""
    rng = np.random.default_rng([seed, 6])
    drawn = sample_rows(len(bound.pool), _FORECAST_ROWS, rng)
    every = np.concatenate([rows, np.setdiff1d(drawn, rows)])
    budget = min(max(len(rows), 10), _MOST_FURTHER, len(every) - len(rows))
    population = (
        bound.pool.take(drawn)
        if target is None
        else target.take(sample_rows(len(target), _FORECAST_ROWS, rng))
    )
    picks = select(
        ArrayPool(bound.pool.take(every)),
        budget,
        strategy="mmd",
        kernel=bound.kernel,
        labelled=np.arange(len(rows)),
        target=ArrayPool(population),
        solver="exact",
    )
    return every[picks.indices]


def _forecast(chance: Chance, count: int, further: int) -> tuple[Curve, tuple[Gain, ...]]:
    steps = sorted({-(-further // part) for part in (4, 2, 1)} - {0})
    marks = tuple(count + step for step in (0, *steps))
    curve = chance.curve(count + further, marks)
    # Equal weights can make a further row raise the divergence, though a label can always go unused.
    now, *later = np.minimum.accumulate(curve.values[np.searchsorted(curve.sizes, marks)]).tolist()
    return curve, tuple(
        Gain(s, v, 1 - v / now if now > 0 else 0.0) for s, v in zip(steps, later, strict=True)
    )


def _bounds(
    divergences: dict[str, float], kernel: Kernel, X: Matrix, targets: Targets, regularisation: float | None
) -> Bounds:
    values: Array | None = None
    if targets.known.size:
        values = targets.values
        if targets.classes is not None:
            values = np.where(values[:, None] == np.arange(len(targets.classes)), 1.0, -1.0)
    return bounds_from(divergences, kernel, X, values, regularisation)


def _trend(kernel: Kernel, X: Matrix, targets: Targets, seed: int) -> Trend | None:
    count, (first, group) = len(targets.values), distinct_rows(X)
    if len(first) < _FEWEST_FOR_A_TREND or len(np.unique(targets.values)) < 2:
        return None

    def fitted(kernel: Kernel, part: Indices) -> Any:
        if targets.classes is None:
            return fit_regressor(KernelRidge(kernel), X[part], targets.values[part], seed)
        seen, codes = np.unique(targets.values[part], return_inverse=True)
        return fit_classifier(KernelRidgeClassifier(kernel), X[part], codes, seen, seed)

    whole, rng = fitted(kernel, np.arange(count)), np.random.default_rng([seed, 7])
    halves = [np.flatnonzero(rng.permutation(len(first))[group] % 2) for _ in range(_HALVES)]
    scores = [fitted(whole.model.kernel_, half).score.value for half in halves]
    return Trend(whole.score.metric, float(np.mean(scores)), whole.score.value)


def _notes(targets: Targets, count: int, bound: Bound, target: Pool | None) -> list[str]:
    notes = [targets.decision] if targets.known.size and targets.reason else []
    if 0 < len(targets.known) < count:
        notes.append(
            f"Rows with blank labels ({count - len(targets.known):,}) count as covered, not in the bounds."
        )
    if target is not None:
        notes.append(
            "The target takes the pool's place in every figure; random rows are drawn from the pool."
        )
    if len(bound.pool if target is None else target) > regions.SAMPLE_ROWS:
        notes.append(f"The regions and their shares are estimated from {regions.SAMPLE_ROWS:,} random rows.")
    return notes
