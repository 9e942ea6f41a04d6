"""Choosing a bandwidth and a regularisation by exact leave-one-out error.

On a few labels the lowest error is often a fluke that extrapolates wildly. Two mild guards answer that,
and fade as labels grow in number or clarity: a share of the marginal likelihood, and a pull towards
the median distance for the bandwidth and a tenth of the mean eigenvalue for the regularisation.
"""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from nucal.arrays import Array, Matrix
from nucal.kernels.base import Kernel, gram, parts, replace_parts, resolve
from nucal.kernels.distances import manhattan_distances, median_of_pairs, squared_distances
from nucal.kernels.standard import Gaussian, Laplacian, Radial, decay
from nucal.models.ridge_solver import RidgePath
from nucal.pools import sample_rows

_LIKELIHOOD_SHARE = 0.25
_BANDWIDTH_PULL = 0.5  # On n log(loss), per squared octave.
_PENALTY_PULL = 0.2  # The same, per squared decade.
_BANDWIDTH_ROWS = 1000  # With more rows, the bandwidth is chosen on a sample of them.
_WIDEST = 4  # 2⁴ median distances: by then a Gaussian is as good as linear.
_NARROWEST = -9


@dataclass(frozen=True, eq=False)
class Tuned:
    kernel: Kernel
    penalty: float
    path: RidgePath
    loss: float


@dataclass(frozen=True, eq=False)
class Grid:
    """What is left to choose, and among what."""

    penalties: Array  # Candidates for λ, as multiples of the mean eigenvalue; the first wins a tie.
    fixed_penalty: float | None
    fit_intercept: bool

    def run(self, kernel: Kernel, X: Matrix, targets: Array, weights: Array) -> Tuned:
        """Fill in whatever was left open. The rows of X are distinct, and their weights positive."""
        if not any(map(_is_open, parts(kernel))) or len(targets) < 3:
            kernel = resolve(kernel, X)
        elif len(targets) <= _BANDWIDTH_ROWS:
            return self._over_bandwidths(_Family(kernel, X), targets, weights)
        else:
            rows = sample_rows(len(targets), _BANDWIDTH_ROWS, np.random.default_rng(0))
            kernel = self._over_bandwidths(_Family(kernel, X[rows]), targets[rows], weights[rows]).kernel
        return self._over_penalties(kernel, gram(kernel, X), targets, weights)

    def _over_bandwidths(self, family: "_Family", targets: Array, weights: Array) -> Tuned:
        def attempt(octave: float) -> tuple[float, float, Tuned]:
            tuned = self._over_penalties(*family.at(2.0**octave), targets, weights)
            return tuned.loss * np.exp(_BANDWIDTH_PULL * octave**2 / len(targets)), octave, tuned

        # Starting at the median distance makes it the answer when the labels cannot tell.
        coarse = min(map(attempt, sorted(range(family.narrowest, _WIDEST + 1), key=abs)), key=itemgetter(0))
        return min(coarse, attempt(coarse[1] + 0.5), attempt(coarse[1] - 0.5), key=itemgetter(0))[2]

    def _over_penalties(self, kernel: Kernel, matrix: Array, targets: Array, weights: Array) -> Tuned:
        path = RidgePath(matrix, targets, weights, self.fit_intercept)
        if self.fixed_penalty is None:
            mean = path.values.sum() / len(targets) or path.size or 1.0
            penalties = self.penalties * mean
        else:
            penalties = np.array([self.fixed_penalty])
        penalties = np.maximum(penalties, 1e-13 * path.size)  # Any less, and rounding would be fitted.
        if len(targets) < 3:  # Too few to judge by: take the middle of the range.
            return Tuned(kernel, float(penalties[len(penalties) // 2]), path, np.inf)
        unit = float(np.abs(targets).max()) or 1.0  # So that no square overflows or vanishes.
        residuals = path.residuals(penalties) / unit
        errors = path.weights @ np.einsum("npo,npo->np", residuals, residuals)
        losses = errors ** (1 - _LIKELIHOOD_SHARE) * path.surprise(penalties, unit) ** _LIKELIHOOD_SHARE
        if self.fixed_penalty is None:
            losses *= np.exp(_PENALTY_PULL * np.log10(self.penalties / 0.1) ** 2 / len(targets))
        best = int(np.argmax(losses <= losses.min() * (1 + 1e-9)))
        return Tuned(kernel, float(penalties[best]), path, float(losses[best]))


def _is_open(part: Kernel) -> bool:
    return isinstance(part, Radial) and part.bandwidth is None


class _Family:
    """A kernel's matrices on fixed rows, as its open bandwidths run over multiples of the median distance."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X = kernel, X
        self.distances: dict[type, Array] = {}
        self.medians: dict[type, float] = {}
        self.narrowest = 0  # In octaves: below half the gap to its neighbour, a row sees no other.
        for kind in {type(part) for part in parts(kernel) if _is_open(part)}:
            squared = kind is not Laplacian
            with np.errstate(over="ignore", invalid="ignore"):
                distances = (squared_distances if squared else manhattan_distances)(X, X)
            self.distances[kind] = distances
            self.medians[kind] = median_of_pairs(distances, squared=squared)
            gap = np.median(np.partition(distances, 1, axis=1)[:, 1]) ** (0.5 if squared else 1)
            octave = np.log2(max(gap / 2 / self.medians[kind], 2.0**_NARROWEST))
            self.narrowest = min(self.narrowest, int(np.floor(octave + 1e-9)))

    def at(self, factor: float) -> tuple[Kernel, Array]:
        def widen(part: Kernel) -> Kernel:
            if isinstance(part, Radial) and part.bandwidth is None:
                return replace(part, bandwidth=factor * self.medians[type(part)])
            return part

        kernel = replace_parts(self.kernel, widen)
        if not isinstance(kernel, Radial):
            return kernel, gram(kernel, self.X)
        width = factor * self.medians[type(kernel)]
        scale = 2 * width * width if isinstance(kernel, Gaussian) else width
        return kernel, decay(self.distances[type(kernel)].copy(), scale)
