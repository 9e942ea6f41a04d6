"""The points that a criterion sees, what is asked of it, and the one greedy loop and one swap loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from nucal.arrays import Array, Indices, Matrix
from nucal.kernels.base import Gaussian, Kernel, Linear, diagonal, gram
from nucal.kernels.factors import diagonalise, low_rank_features, pivoted_cholesky, rotate
from nucal.messages import InputError
from nucal.progress import track
from nucal.theory.covariance import single

_SINGLE_RANGE = 1e5
_KEPT_POINTS = 2000
_EXTREME = 1e100  # The criteria multiply up to three kernel values.

# Scores closer than this share of their scale differ by rounding alone.
TIE = 2e-13
_LOOSE_TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Features in which the pool's covariance is diag(variances).

    At a low rank, what a point's features miss of k(x, x) is kept as a direction of its own.
    """

    features: Array  # (points, rank)
    variances: Array  # (rank,)
    residuals: Array  # (points,) the squared length along a point's own direction
    residual_variances: Array  # (points,) the pool's variance along it

    def of(self, points: Indices) -> "Spectrum":
        """Keep only some points; the covariance stays the whole pool's."""
        if len(points) == len(self.features):
            return self
        own = self.residuals[points], self.residual_variances[points]
        return Spectrum(self.features[points], self.variances, *own)

    def less(self, members: list[int], share: float) -> "Spectrum":
        """Diagonalise diag(variances) - share * Σ φφᵀ over `members`, at full rank. O(points * rank²)."""
        chosen = self.features[members]
        values, vectors = np.linalg.eigh(np.diag(self.variances) - share * (chosen.T @ chosen))
        return replace(self, features=self.features @ vectors, variances=values)

    @cached_property
    def rough(self) -> "Spectrum":
        """The same in single precision, unless the kernel's values are too far from 1 for its range."""
        if self.variances.sum() < 1 / _SINGLE_RANGE or self.lengths.max() > _SINGLE_RANGE:
            return self
        return replace(self, features=single(self.features))

    @cached_property
    def squares(self) -> Array:
        return np.square(self.features)

    @cached_property
    def lengths(self) -> Array:
        """k(x, x) for each point."""
        return np.asarray(self.squares.sum(axis=1) + self.residuals)


@dataclass(frozen=True, eq=False)
class Points:
    """Distinct rows under a resolved kernel. What criteria ask of them is computed once, on first use."""

    rows: Matrix
    kernel: Kernel
    weights: Array  # They sum to one; a row that may be picked but need not be stood for has zero.
    rank: int | None = None  # The most directions that `spectrum` may have.

    def __len__(self) -> int:
        return len(self.weights)

    def given(self, matrix: Array) -> "Points":
        """Return these points with a Gram matrix that was made some other way."""
        points = replace(self)
        points.__dict__.update(gram=matrix, diagonal=matrix.diagonal())
        return points

    def against(self, some: Indices | slice) -> Array:
        """Return some rows of the Gram matrix, without forming a large one."""
        is_kept = "gram" in self.__dict__ or len(self) <= _KEPT_POINTS
        return self.gram[some] if is_kept else gram(self.kernel, self.rows[some], self.rows)

    @cached_property
    def gram(self) -> Array:
        return gram(self.kernel, self.rows)

    @cached_property
    def diagonal(self) -> Array:
        return diagonal(self.kernel, self.rows)

    @cached_property
    def scale(self) -> float:
        """The pool's mean k(x, x), against which rounding is judged."""
        largest = float(self.diagonal.max()) or 1.0
        if not 1 / _EXTREME < largest < _EXTREME:
            raise InputError(
                f"The kernel's values, up to {largest:.3g}, are too {'small' if largest < 1 else 'large'} "
                "to compute with. Scale the features or the kernel to bring them nearer to 1."
            )
        return float(self.weights @ self.diagonal) or largest

    @cached_property
    def spectrum(self) -> Spectrum:
        if self.rank is None or len(self) <= self.rank:
            # A matrix that is made only for this is not kept.
            matrix = self.gram if "gram" in self.__dict__ else gram(self.kernel, self.rows)
            return Spectrum(*diagonalise(matrix, self.weights), *np.zeros((2, len(self))))
        features, residuals = low_rank_features(self.kernel, self.rows, self.rank)
        return Spectrum(*rotate(features, self.weights), residuals, self.weights * residuals)


class Search(ABC):
    """A criterion's running state while a set grows to `size` members, and while members are replaced.

    Members are positions in `options`, the points that can be in the set. Scores cover all options and are
    lower for better ones. Only those that are `allowed` are read, and one that cannot win may be infinite.
    """

    tolerance: float

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        self.points, self.scale, self.options, self.size = points, points.scale, options, size
        self.members: list[int] = []

    @abstractmethod
    def scores(self, allowed: Array, without: int | None = None) -> Array:
        """Score each option as the next member, or in place of members[without], which is itself allowed."""

    def put(self, slot: int, option: int) -> None:
        """Make `option` the member in `slot`: the first empty one, or the one that was last scored."""
        self.members[slot : slot + 1] = [option]

    def add(self, option: int) -> None:
        self.put(len(self.members), option)

    def others(self, without: int | None) -> list[int]:
        return [member for slot, member in enumerate(self.members) if slot != without]

    def only(self, winners: Indices, scores: Array | float) -> Array:
        """Return scores for all options, which are infinite but for the `winners`."""
        everyone = np.full(len(self.options), np.inf)
        everyone[winners] = scores
        return everyone


Criterion = Callable[[Points, Indices, int], Search]


@dataclass(frozen=True, eq=False)
class Problem:
    """Pick `budget` of the candidates. Copies of a row are the same point, listed once for each."""

    points: Points
    labelled: Indices  # The point of each labelled row.
    candidates: Indices  # The point of each row that may be picked; ties go to the first.
    budget: int
    costs: Array | None = None  # Of each candidate. Only for a criterion whose scores are its gains, negated.

    @property
    def size(self) -> int:
        """How many members there will be, the labelled rows included."""
        return len(self.labelled) + self.budget

    def members(self, picks: Indices | Sequence[int]) -> Indices:
        """Return the points of the labelled rows, and then those of `picks` among the candidates."""
        return np.concatenate([self.labelled, self.candidates[picks]])

    def among(self, places: Indices) -> "Problem":
        """Return the problem with only some of its candidates."""
        costs = None if self.costs is None else self.costs[places]
        return replace(self, candidates=self.candidates[places], costs=costs)


class Picking:
    """A search, and the candidates that it has picked, as positions among them."""

    def __init__(self, problem: Problem, criterion: Criterion, first_picks: Sequence[int] = ()) -> None:
        options = np.union1d(problem.labelled, problem.candidates)
        self.problem, self.picks = problem, list(first_picks)
        self.option_of = np.searchsorted(options, problem.candidates)
        self.search = criterion(problem.points, options, problem.size)
        for option in np.searchsorted(options, problem.members(self.picks)).tolist():
            self.search.add(option)

    def grow(self) -> Self:
        """Add the best candidate, or the best for its cost, again and again, until the budget is spent."""
        costs = self.problem.costs
        rates = 1.0 if costs is None else costs.min() / costs
        for _ in track(range(self.problem.budget - len(self.picks)), "Picking"):
            self.picks.append(self._best(self._offers(self.picks) * rates))
            self.search.add(int(self.option_of[self.picks[-1]]))
        return self

    def swap(self, sweeps: int) -> Self:
        """Offer each pick's place to every candidate that is no dearer, until no swap helps or sweeps end."""
        picks, costs, unchanged = self.picks, self.problem.costs, 0
        for turn in track(range(sweeps * len(picks)), "Refining"):
            place = turn % len(picks)
            old, slot = picks[place], len(self.problem.labelled) + place
            offers = self._offers(picks[:place] + picks[place + 1 :], without=slot)
            if costs is not None:
                offers[costs > costs[old]] = np.inf
            if offers[old] > offers.min() + 2 * self.search.tolerance:
                picks[place], unchanged = self._best(offers), 0
                self.search.put(slot, int(self.option_of[picks[place]]))
            if (unchanged := unchanged + 1) == len(picks):
                break
        return self

    def _offers(self, taken: list[int], without: int | None = None) -> Array:
        """Score each candidate, with infinity for those that are taken."""
        is_free = np.bincount(taken, minlength=len(self.option_of)) == 0
        allowed = np.bincount(self.option_of[is_free], minlength=len(self.search.options)) > 0
        offers = np.where(is_free, self.search.scores(allowed, without)[self.option_of], np.inf)
        if not np.isfinite(offers.min()):
            raise FloatingPointError(f"{type(self.search).__name__} gave no finite score.")
        return offers

    def _best(self, offers: Array) -> int:
        """Return the first candidate that ties for the best score."""
        return int((offers <= offers.min() + self.search.tolerance).argmax())


def solve(
    problem: Problem, criterion: Criterion, sweeps: int = 0, order_by: Criterion | None = None
) -> Indices:
    """Return positions among the candidates, most useful first: the greedy's, after `sweeps` of swaps."""
    picks = np.array(Picking(problem, criterion).grow().swap(sweeps).picks, np.intp)
    if not sweeps:
        return picks
    picks.sort()
    return picks[solve(problem.among(picks), order_by or criterion)]


class Blend(Search):
    """Minimise Σ weight * criterion. Each criterion must give true scores, not just name its winners."""

    def __init__(
        self, terms: Sequence[tuple[float, Criterion, Points]], points: Points, options: Indices, size: int
    ) -> None:
        super().__init__(points, options, size)
        self.terms = [(weight, criterion(own, options, size)) for weight, criterion, own in terms]
        self.tolerance = sum(weight * search.tolerance for weight, search in self.terms)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        return np.asarray(sum(weight * search.scores(allowed, without) for weight, search in self.terms))

    def put(self, slot: int, option: int) -> None:
        super().put(slot, option)
        for _, search in self.terms:
            search.put(slot, option)


def coordinates(points: Points, most_landmarks: int = 2000) -> Matrix:
    """Return rows whose Euclidean distances order pairs as the kernel does."""
    if isinstance(points.kernel, Gaussian | Linear):
        return points.rows
    landmarks = points.rows[:: -(-len(points) // most_landmarks)]
    factor, pivots = pivoted_cholesky(gram(points.kernel, landmarks), tolerance=1e-13)
    if len(factor) == len(points) or not factor.any():
        return np.resize(factor, (len(points), factor.shape[1]))
    return solve_triangular(factor[pivots], gram(points.kernel, landmarks[pivots], points.rows), lower=True).T


def first_largest(values: Array) -> int:
    """Return the first place that only rounding keeps from being the largest."""
    top = values.max()
    return int((values >= top - _LOOSE_TIE * abs(top)).argmax())
