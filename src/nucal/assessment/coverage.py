"""How well some rows stand for a pool, where they leave gaps, and what further rows would gain."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Indices, Matrix, slices
from nucal.assessment.result import Assessment, Gain, Region
from nucal.features.encoded import Encoded
from nucal.features.inputs import bind_with_target
from nucal.kernels.base import diagonal, gram
from nucal.models.targets import Targets
from nucal.pools import sample_rows
from nucal.selection.chance import APART_ROWS, MOST_ROWS, Chance, Curve
from nucal.theory.covariance import EXACT_ROWS
from nucal.theory.quantities import bounds_from, sampled_gap
from nucal.validation import SOLVERS, check_name, check_positive

_MOST_FURTHER = 200
_FORECAST_ROWS = 1500
_GAP_ROWS = 1500  # Of a large pool, besides the labelled ones.
_REGION_ROWS = 2000
_MOST_REGIONS = 5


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
