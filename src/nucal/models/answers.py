"""What a model says about each row, gathered block by block, and which rows are unfamiliar to it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from nucal.arrays import Array, Indices, Matrix, slices, squared_norms
from nucal.kernels.distances import squared_distances
from nucal.models.sharing import shared, sharing, strips
from nucal.pools import BLOCK_VALUES, Pool
from nucal.progress import track
from nucal.resources import in_threads

NORMAL_95 = 1.959964
PART_ROWS = 2048  # That are answered at a time.
_LEAST_COSINE = 0.02
_REACH = 2.0  # As a multiple of the gap that nine rows in ten are within.
_MOST_EXACT = 2**23  # More probabilities than this are kept in single precision,
_MOST_KEPT = 2**26  # and more than this only on request.


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A row's gap is its distance to the nearest labelled row. Beyond `reach`, the row is unfamiliar.

    Rows of one length, such as text, are never far apart, so their distance is divided by the cosine.
    """

    rows: Matrix  # The distinct labelled rows.
    by_angle: bool
    reach: float

    @classmethod
    @shared
    def of(cls, rows: Matrix, sample: Matrix) -> tuple["Familiarity", Array]:
        """Fit to a sample of the pool. Also return each labelled row's gap to the others."""
        norms = squared_norms(sample)
        low, high = np.quantile(norms, [0.1, 0.9])
        draft = cls(rows, bool(low > 0.95 * high), np.inf)
        own, pooled = draft._own_gaps(), draft.nearest(sample)[1]
        usual = min(float(np.quantile(gaps[gaps > 0], 0.9)) for gaps in (own, pooled) if gaps.any())
        # However densely the pool is labelled, a row within half its radius is no stranger.
        radius = float(np.sqrt(np.median(squared_distances(sample[:200], sample[:200])) / 2))
        return replace(draft, reach=max(_REACH * usual, radius / 2)), own

    @shared
    def nearest(self, X: Matrix) -> tuple[Indices, Array, Array]:
        """Return for each row its nearest labelled row, its gap, and its plain distance."""
        places, least = np.empty(X.shape[0], np.intp), np.empty(X.shape[0])
        for part in (parts := list(slices(X.shape[0], BLOCK_VALUES // self.rows.shape[0]))):
            squared = shared(squared_distances)(X[part] if len(parts) > 1 else X, self.rows)
            places[part], least[part] = squared.argmin(axis=1), squared.min(axis=1)
        return places, self._gaps(X, places, least), np.sqrt(least)

    def _own_gaps(self) -> Array:
        places, least = np.zeros(self.rows.shape[0], np.intp), np.full(self.rows.shape[0], np.inf)
        for part, *pair in strips(self.rows):
            squared = shared(squared_distances)(*pair).copy()
            np.fill_diagonal(squared[:, part], np.inf)
            for start, first, block in ((part.start, 0, squared), (0, part.start, squared.T)):
                closer = np.flatnonzero(block.min(axis=1) < least[start : part.stop])
                places[start + closer] = first + block[closer].argmin(axis=1)
                least[start + closer] = block[closer].min(axis=1)
        return self._gaps(self.rows, places, least)

    def _gaps(self, X: Matrix, places: Indices, squared: Array) -> Array:
        if not self.by_angle:
            return np.sqrt(squared)
        own, other = squared_norms(X.astype(np.float64, copy=False)), squared_norms(self.rows)[places]
        cosines = (own + other - squared) / (2 * np.maximum(own, other) + 1e-300)
        return np.asarray(np.sqrt(squared) / np.maximum(cosines, _LEAST_COSINE))

    def is_copy(self, distances: Array) -> Array:
        """Mark the rows that are labelled ones but for rounding, given their distances to the nearest."""
        return np.asarray(distances <= 1e-6 * self.reach)

    def trust(self, gaps: Array) -> Array:
        """Return a weight that is one for usual gaps, a half at `reach`, and soon near zero beyond."""
        return np.asarray(1 / (1 + ((gaps / self.reach).clip(0.7, 100) - 0.7) ** 2 / 0.09))


@dataclass(frozen=True, eq=False)
class Answers:
    """Each field has an entry for every row."""

    values: Array  # Class numbers, or measurements.
    spread: Array  # The confidence in a class, or a measurement's standard deviation.
    unfamiliar: Array | None = None
    runner_up: Indices | None = None
    probabilities: Array | None = None  # (rows, classes)
    interval: Array | None = None  # (rows, 2)

    @classmethod
    def of_probabilities(cls, probabilities: Array, unfamiliar: Array | None) -> "Answers":
        rounded, rows = probabilities.round(12), np.arange(len(probabilities))  # Ties go to the first class.
        best = rounded.argmax(axis=1)
        rounded[rows, best] = -1
        return cls(best, probabilities[rows, best], unfamiliar, rounded.argmax(axis=1), probabilities)

    @classmethod
    def of_normal(cls, values: Array, deviations: Array) -> "Answers":
        return cls(values, deviations, interval=values[:, None] + NORMAL_95 * np.outer(deviations, [-1, 1]))

    def widened(self, extra: Array, least: float) -> "Answers":
        """Return measurements with a further, independent deviation. No interval reaches below `least`."""
        assert self.interval is not None
        values = self.values[:, None]
        reaches = np.hypot(self.interval - values, NORMAL_95 * extra[:, None])
        interval = np.maximum(values + reaches * [-1, 1], least)
        return replace(self, spread=np.hypot(self.spread, extra), interval=interval)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Put the answers for several sets of rows end to end."""
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


@dataclass(frozen=True, eq=False)
class Opinions:
    """What the sources say of some rows."""

    guesses: Array  # (rows, sources) class numbers or measurements, and NaN where a source says nothing.
    sureness: Array  # (rows, sources) the log odds of each confidence, less the source's median; or 0.

    def __getitem__(self, rows: Array | slice) -> "Opinions":
        return Opinions(self.guesses[rows], self.sureness[rows])

    @cached_property
    def is_guessed(self) -> Array:
        return np.asarray(~np.isnan(self.guesses).all(axis=1))

    @cached_property
    def said(self) -> tuple[Indices, Indices, Indices]:
        """The row, source and class of each guess. In a crowd, each source has seen few of the rows."""
        rows, sources = np.nonzero(~np.isnan(self.guesses))
        return rows, sources, self.guesses[rows, sources].astype(np.intp)

    def vote(self, are_classes: bool) -> Array:
        """Return each row's guess: the sources' mean, or the class that most give, the surer first."""
        given = ~np.isnan(self.guesses)
        if not (are_classes and given.any()):
            return np.asarray(np.nansum(self.guesses, 1) / np.where(self.is_guessed, given.sum(1), np.nan))
        agreeing = self.guesses[:, :, None] == self.guesses[:, None]
        support = (agreeing * (3 + np.tanh(self.sureness / 2))[:, None]).sum(axis=2)
        return np.asarray(self.guesses[np.arange(len(support)), support.argmax(axis=1)])


@dataclass(frozen=True, eq=False)
class Asked:
    """A model that is to answer for a pool. Given the pool's `opinions`, it gets its rows' own."""

    model: Callable[..., Answers]
    opinions: Opinions | None = None
    in_full: bool = False  # Whether to keep probabilities that would fill the memory.

    def __call__(self, X: Matrix, start: int, count: int) -> Answers:
        opinions = () if self.opinions is None else (self.opinions[start : start + X.shape[0]],)
        answers = self.model(X, *opinions)
        if answers.probabilities is None or (size := count * answers.probabilities.shape[1]) <= _MOST_EXACT:
            return answers
        is_kept = self.in_full or size <= _MOST_KEPT
        return replace(answers, probabilities=answers.probabilities.astype(np.float32) if is_kept else None)


def answer_pool(pool: Pool, *models: Asked, is_thread_safe: bool = False) -> list[Answers]:
    """Return each model's answers for every row, in one pass that does their common work once."""
    blocks = track(pool.map(partial(_answer_block, models, len(pool), is_thread_safe)), "Predicting")
    return list(map(Answers.joined, zip(*chain.from_iterable(blocks), strict=True)))


def _answer_block(
    models: Sequence[Asked], count: int, is_thread_safe: bool, block: Matrix, start: int
) -> list[list[Answers]]:
    def answer(part: slice) -> list[Answers]:
        X = block[part]
        with sharing(afresh=True) if len(models) > 1 else nullcontext():
            return [model(X, start + part.start, count) for model in models]

    parts = list(slices(block.shape[0], PART_ROWS))
    return list(in_threads(answer, parts, is_thread_safe and len(parts) > 1))
