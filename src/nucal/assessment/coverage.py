"""How well some rows stand for a pool, where they leave gaps, and what further rows would gain."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.assessment.result import Gain, Region
from nucal.kernels import Kernel
from nucal.kernels.base import diagonal, gram
from nucal.kernels.binding import Bound
from nucal.models.targets import Targets
from nucal.pools import Pool, sample_rows
from nucal.selection.chance import APART_ROWS, MOST_ROWS, Chance, Curve
from nucal.theory.covariance import EXACT_ROWS
from nucal.theory.quantities import Bounds, bounds_from, sampled_gap

_MOST_FURTHER = 200
_FORECAST_ROWS = 1500
_GAP_ROWS = 1500  # Of a large pool, besides the labelled ones.
_REGION_ROWS = 2000
_MOST_REGIONS = 5


def coverage_fields(
    bound: Bound,
    given: Indices,
    targets: Targets,
    target: Pool | None,
    regularisation: float | None,
    solver: str,
    seed: int,
) -> dict[str, Any]:
    """Return the fields of an `Assessment` on how well the `given` rows stand for the pool."""
    rows, notes = given, []
    if len(given) > MOST_ROWS and len(bound.pool) > EXACT_ROWS and solver != "exact":
        kept = sample_rows(len(given), MOST_ROWS, np.random.default_rng([seed, 5]))
        rows, targets = given[kept], targets.among(kept)
        notes.append(
            f"Only a random {MOST_ROWS:,} of the {len(given):,} rows count in the divergences and bounds."
        )
    uncovered = _least_covered(bound, given, target, seed)
    can_grow = uncovered and rows is given and len(rows) < len(bound.pool)
    further = _further_rows(bound, rows, target, seed) if can_grow else rows[:0]
    chance = Chance(bound, np.concatenate([rows, further]), target, solver, seed)
    divergences = chance.embedding.divergences(np.arange(len(rows)))
    percentiles, sets = chance.percentiles(len(rows), divergences)
    equivalent, measured = chance.equivalent(len(rows))
    if chance.is_apart:
        notes.append("The random sets share most of their rows, so a narrow lead over them means little.")
    curve, gains = _forecast(chance, len(rows), len(further))

    X = bound.pool.take(rows[targets.known] if targets.known.size else rows)
    # A model is fitted to the rows that have labels, so its bounds rest on those rows' divergences.
    fitted = chance.embedding.divergences(targets.known) if X.shape[0] < len(rows) else divergences
    bounds = _bounds(fitted, bound.kernel, X, targets, regularisation)
    gap = None
    if targets.classes is not None and targets.known.size:
        most = _GAP_ROWS if chance.embedding.is_estimate else len(bound.pool if target is None else target)
        gap = sampled_gap(bound, rows[targets.known], target, most, seed)
    return {
        "rows": rows,
        "divergences": divergences,
        "percentiles": percentiles,
        "random_sets": sets,
        "random_equivalent": equivalent,
        "is_extrapolated": not measured,
        "regions": uncovered,
        "gains": gains,
        "bounds": replace(bounds, is_estimate=chance.embedding.is_estimate),
        "curve": curve,
        "kernel": bound.reported,
        "is_estimate": chance.embedding.is_estimate or rows is not given,
        "notes": (*notes, *_notes(targets, len(rows), bound, target)),
        "zero_one_gap": gap,
    }


def _further_rows(bound: Bound, rows: Indices, target: Pool | None, seed: int) -> Indices:
    """Pick as many rows again from a sample, by the MMD, which needs no eigenproblem."""
    rng, kernel = np.random.default_rng([seed, 6]), bound.kernel
    drawn = sample_rows(len(bound.pool), _FORECAST_ROWS + len(rows), rng)
    options = np.sort(rng.permutation(np.setdiff1d(drawn, rows))[:_FORECAST_ROWS])
    X = bound.pool.take(options)
    squares, sums = gram(kernel, X) ** 2, np.sum(gram(kernel, X, bound.pool.take(rows)) ** 2, axis=1)
    if target is not None:
        sample = target.take(sample_rows(len(target), _FORECAST_ROWS, rng))
        means = np.mean(gram(kernel, X, sample) ** 2, axis=1)
    else:  # The other options stand for the unlabelled rows that were not drawn.
        others = (len(bound.pool) - len(rows) - 1) / max(len(options) - 1, 1)
        means = (sums + others * squares.sum(axis=1) + (1 - others) * squares.diagonal()) / len(bound.pool)
    sums += squares.diagonal() / 2
    budget = _MOST_FURTHER // 2 if len(rows) > APART_ROWS else np.clip(len(rows), 10, _MOST_FURTHER)
    picks = []
    for count in len(rows) + 1 + np.arange(min(budget, len(options))):
        scores = sums / count - means
        picks.append(int(np.argmax(scores <= scores.min() + 1e-12 * means.max())))
        sums += squares[picks[-1]]
        sums[picks[-1]] = np.inf
    return options[picks]


def _forecast(chance: Chance, count: int, further: int) -> tuple[Curve, tuple[Gain, ...]]:
    steps = sorted({-(-further // part) for part in ((1,) if count > APART_ROWS else (4, 2, 1))} - {0})
    marks = tuple(count + step for step in (0, *steps))
    curve = chance.curve(count + further, marks)
    # Equal weights can make a further row raise the divergence, though a label can always go unused.
    now, *later = np.minimum.accumulate(curve.values[np.searchsorted(curve.sizes, marks)]).tolist()
    gains = (Gain(s, v, 1 - v / now if now > 0 else 0.0) for s, v in zip(steps, later, strict=True))
    return curve, tuple(gains)


def _bounds(
    divergences: dict[str, float], kernel: Kernel, X: Matrix, targets: Targets, regularisation: float | None
) -> Bounds:
    values: Array | None = None
    if targets.known.size:
        values = targets.values
        if targets.classes is not None:
            values = np.where(values[:, None] == np.arange(len(targets.classes)), 1.0, -1.0)
    return bounds_from(divergences, kernel, X, values, regularisation)


def _notes(targets: Targets, count: int, bound: Bound, target: Pool | None) -> list[str]:
    notes = [targets.decision] if targets.known.size and targets.reason else []
    if 0 < len(targets.known) < count:
        blanks = count - len(targets.known)
        notes.append(f"Rows with blank labels ({blanks:,}) count as covered, not in the bounds.")
    if target is not None:
        notes.append(
            "The target takes the pool's place in every figure; random rows are drawn from the pool."
        )
    if len(bound.pool if target is None else target) > _REGION_ROWS:
        notes.append(f"The regions and their shares are estimated from {_REGION_ROWS:,} random rows.")
    return notes


def _least_covered(bound: Bound, rows: Indices, target: Pool | None, seed: int) -> tuple[Region, ...]:
    """Return the regions where a label would most shorten the way to the nearest one, in kernel space."""
    rng = np.random.default_rng([seed, 4])
    drawn = sample_rows(len(bound.pool), _REGION_ROWS, rng)
    centres = bound.pool.take(drawn)
    X = centres if target is None else target.take(sample_rows(len(target), _REGION_ROWS, rng))
    labelled, gaps = bound.pool.take(rows), np.full(X.shape[0], np.inf)
    for part in slices(len(rows), _REGION_ROWS):
        gaps = np.minimum(gaps, _squared_distances(bound.kernel, labelled[part], X).min(axis=0))
    distances, typical = _squared_distances(bound.kernel, centres, X), gaps.mean()
    rounding = 1e-9 * diagonal(bound.kernel, X).mean()
    regions, left = [], gaps
    for _ in range(_MOST_REGIONS):
        gains = np.maximum(left - distances, 0).mean(axis=1)
        if gains.max() <= rounding:
            break
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        members = distances[best] < left - rounding
        regions.append(Region(int(drawn[best]), float(members.mean()), float(gaps[members].mean() / typical)))
        left = np.where(members, 0, left)  # Regions do not overlap.
    return tuple(regions)


def _squared_distances(kernel: Kernel, X: Matrix, Y: Matrix) -> Array:
    squares = diagonal(kernel, X)[:, None] + diagonal(kernel, Y) - 2 * gram(kernel, X, Y)
    return np.asarray(np.maximum(squares, 0))
