"""The points that a criterion sees, what is asked of it, and the one greedy loop and one swap loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nucal.arrays import Array, Indices, Matrix
from nucal.errors import InputError
from nucal.kernels import Kernel
from nucal.kernels.base import diagonal, gram
from nucal.kernels.factors import diagonalise, low_rank_features, rotate
from nucal.kernels.structure import nearest
from nucal.progress import track
from nucal.theory.covariance import single

_SINGLE_RANGE = 1e5
_EXTREME = 1e100  # The criteria multiply up to three kernel values.

# Scores closer than this share of their scale differ by rounding alone.
TIE = 2e-13


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Features in which the pool's covariance is diag(variances).

    At a low rank, what a point's features miss of k(x, x) is kept as a direction of its own.
    """

    features: Array  # (points, rank)
    variances: Array  # (rank,)
    residuals: Array | None = None  # (points,) the squared length along a point's own direction
    residual_variances: Array | None = None  # (points,) the pool's variance along it

    def of(self, points: Indices) -> "Spectrum":
        """Keep only some points; the covariance stays the whole pool's."""
        if len(points) == len(self.features):
            return self
        own = [None if part is None else part[points] for part in (self.residuals, self.residual_variances)]
        return Spectrum(self.features[points], self.variances, *own)

    def less(self, members: list[int], share: float) -> "Spectrum":
        """Diagonalise diag(variances) - share * Σ φφᵀ over `members`, at full rank. O(points * rank²)."""
        chosen = self.features[members]
        values, vectors = np.linalg.eigh(np.diag(self.variances) - share * (chosen.T @ chosen))
        return Spectrum(self.features @ vectors, values)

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
        lengths = np.einsum("ij,ij->i", self.features, self.features)
        return np.asarray(lengths if self.residuals is None else lengths + self.residuals)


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

    @cached_property
    def gram(self) -> Array:
        return gram(self.kernel, self.rows)

    @cached_property
    def diagonal(self) -> Array:
        return diagonal(self.kernel, self.rows)

    @cached_property
    def neighbours(self) -> Indices:
        """Each point's nearest, by the kernel's distance."""
        lengths = self.gram.diagonal()
        return nearest(lambda rows: lengths[rows, None] + lengths - 2 * self.gram[rows], len(self))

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
            return Spectrum(*diagonalise(matrix, self.weights))
        features, residuals = low_rank_features(self.kernel, self.rows, self.rank)
        return Spectrum(*rotate(features, self.weights), residuals, self.weights * residuals)


class Search(ABC):
    """A criterion's running state while a set grows to `size` members, and while members are replaced.

    Members are positions in `options`, the points that can be in the set. Scores cover all options and are
    lower for better ones. Only those that are `allowed` are read, and one that cannot win may be infinite.
    """

    tolerance: float

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        self.points = points
        self.scale = points.scale
        self.options = options
        self.size = size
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


Criterion = Callable[[Points, Indices, int], Search]


@dataclass(frozen=True, eq=False)
class Problem:
    """Pick `budget` of the candidates. Copies of a row are the same point, listed once for each."""

    points: Points
    labelled: Indices  # The point of each labelled row.
    candidates: Indices  # The point of each row that may be picked; ties go to the first.
    budget: int
    costs: Array | None = None  # Of each candidate. Only for a criterion whose scores are its gains, negated.

    def among(self, places: Indices) -> "Problem":
        """Return the problem with only some of its candidates."""
        costs = None if self.costs is None else self.costs[places]
        return replace(self, candidates=self.candidates[places], costs=costs)


class Picking:
    """A search, with the account of which candidates are taken. Picks are positions among the candidates."""

    def __init__(self, problem: Problem, criterion: Criterion, first_picks: Sequence[int] = ()) -> None:
        options, option_of = np.unique(
            np.concatenate([problem.labelled, problem.candidates]), return_inverse=True
        )
        labelled, self.option_of = np.split(option_of, [len(problem.labelled)])
        self.search = criterion(problem.points, options, len(labelled) + problem.budget)
        for option in labelled:
            self.search.add(int(option))
        self.problem = problem
        self.picks: list[int] = []
        self.barred = np.zeros(len(self.option_of))  # Infinite for the candidates that are taken.
        self.copies_left = np.bincount(self.option_of, minlength=len(options))
        for pick in first_picks:
            self.take(pick)

    def take(self, pick: int) -> None:
        self._mark(pick, taken=True)
        self.picks.append(pick)
        self.search.add(int(self.option_of[pick]))

    def grow(self) -> None:
        """Add the best candidate, or the best for its cost, again and again, until the budget is spent."""
        costs = self.problem.costs
        rates = 1.0 if costs is None else costs.min() / costs
        for _ in track(range(self.problem.budget - len(self.picks)), "Picking"):
            self.take(self._best(self.search.scores(self.copies_left > 0)[self.option_of] * rates)[0])

    def swap(self, sweeps: int) -> None:
        """Offer each pick's place to every candidate that is no dearer, until no swap helps or sweeps end."""
        count, unchanged = len(self.picks), 0
        for turn in track(range(sweeps * count), "Refining"):
            unchanged = 1 if self._improve(turn % count) else unchanged + 1
            if unchanged == count:
                return

    def _improve(self, place: int) -> bool:
        old, slot = self.picks[place], len(self.problem.labelled) + place
        self._mark(old, taken=False)
        scores = self.search.scores(self.copies_left > 0, without=slot)
        offers, costs = scores[self.option_of], self.problem.costs
        new, limit = self._best(offers if costs is None else np.where(costs <= costs[old], offers, np.inf))
        helps = bool(scores[self.option_of[old]] > limit + self.search.tolerance)
        if helps:
            self.picks[place] = new
            self.search.put(slot, int(self.option_of[new]))
        self._mark(self.picks[place], taken=True)
        return helps

    def _best(self, scores: Array) -> tuple[int, float]:
        """Return the first free candidate that ties for the best score, and the worst score that ties."""
        free = scores + self.barred
        limit = free.min() + self.search.tolerance
        if not np.isfinite(limit):
            raise FloatingPointError(f"{type(self.search).__name__} gave no finite score.")
        return int((free <= limit).argmax()), limit

    def _mark(self, pick: int, *, taken: bool) -> None:
        self.barred[pick] = np.inf if taken else 0
        self.copies_left[self.option_of[pick]] += -1 if taken else 1


def solve(
    problem: Problem, criterion: Criterion, sweeps: int = 0, order_by: Criterion | None = None
) -> Indices:
    """Return positions among the candidates, most useful first: the greedy's, after `sweeps` of swaps."""
    picking = Picking(problem, criterion)
    picking.grow()
    if not sweeps:
        return np.array(picking.picks, np.intp)
    picking.swap(sweeps)
    picks = np.sort(np.array(picking.picks, np.intp))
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
