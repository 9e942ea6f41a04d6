"""A fitted committee. It is plain data, and answers for new rows without the pool."""

from dataclasses import dataclass

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.models.answers import NORMAL_95, PART_ROWS, Answers, Familiarity
from nucal.models.committee.members import Member
from nucal.models.committee.survey import Seen, Views
from nucal.models.confidence import Confidence, Evidence, softmax
from nucal.models.sharing import sharing
from nucal.pools import BLOCK_VALUES


@dataclass(frozen=True)
class Warp:
    """log(y + shift), which makes skewed values symmetric; or with no shift, y itself."""

    shift: float | None = None
    ceiling: float = np.inf  # On the logarithm, so that no member's extrapolation explodes.

    def __call__(self, values: Array) -> Array:
        return values if self.shift is None else np.log(values + self.shift)

    def undone(self, warped: Array, factor: float = 1.0) -> Array:
        return warped if self.shift is None else factor * np.exp(warped.clip(max=self.ceiling)) - self.shift


@dataclass(frozen=True, eq=False)
class Seat:
    """A member, its share of the blend, and how its scores become probabilities or values."""

    member: Member
    share: float
    factor: float  # Multiplies class scores before a softmax, or takes a warped member's median to a mean.
    warp: Warp = Warp()

    def output(self, scores: Array) -> Array:
        if scores.shape[1] > 1:
            return softmax(self.factor * scores)
        return self.warp.undone(scores, self.factor)


@dataclass(frozen=True, eq=False)
class Errors:
    """How far labels lie from predictions: about normally under `warp`, and farther at wider gaps."""

    warp: Warp
    bias: float
    deviation: float  # At a gap of zero.
    growth: float  # The variance is deviation² (1 + growth gap²).
    spread: float  # The labels' own standard deviation, which is added for unfamiliar rows,
    slope: float  # and how fast values could change with distance beyond the labelled rows.

    def around(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        """Return standard deviations and 95% intervals."""
        deviations = self.deviation * np.sqrt(1 + self.growth * gaps**2)
        centres = self.warp(values) + self.bias
        ends = self.warp.undone(centres[:, None] + NORMAL_95 * np.outer(deviations, [-1, 1]))
        if self.warp.shift is not None:
            deviations = (values + self.warp.shift) * np.sqrt(np.expm1(np.minimum(deviations**2, 4)))
        return deviations, ends


@dataclass(frozen=True, eq=False)
class Committee:
    """Call it with rows of features. `answer_pool` does so for a whole pool."""

    views: Views
    seats: tuple[Seat, ...]
    familiarity: Familiarity
    true_classes: Array | None = None  # (labelled rows, classes) chances, allowing for wrong labels.
    errors: Errors | None = None  # For measurements.
    floor: float = -np.inf  # No measurement is predicted to be less.
    confidence: Confidence | None = None  # For classes. Without it, the blend is taken at its word.

    def __call__(self, X: Matrix) -> Answers:
        parts = slices(X.shape[0], min(PART_ROWS, BLOCK_VALUES // self.familiarity.rows.shape[0]))
        return Answers.joined([self._answer(X, part) for part in parts])

    def blended(self, scores: list[Array]) -> tuple[Array, Array]:
        """Return the blend of the members' outputs, and that of their `scores`."""
        pairs = list(zip(self.seats, scores, strict=True))
        outputs = sum(seat.share * seat.output(own) for seat, own in pairs)
        return np.asarray(outputs), np.asarray(sum(seat.share * own for seat, own in pairs))

    @sharing()
    def _answer(self, X: Matrix, part: slice) -> Answers:
        rows = Seen.of(self.views, X, np.arange(part.start, part.stop))
        blend, scores = self.blended([seat.member.scores(rows) for seat in self.seats])
        places, gaps, distances = self.familiarity.nearest(rows.features)
        reach, trust = self.familiarity.reach, self.familiarity.trust(gaps)
        if self.errors is None:
            assert self.true_classes is not None
            if self.confidence is None:
                trust *= 1 - 0.5 / len(self.true_classes)  # Few labels are never grounds for certainty.
            else:
                blend = self.confidence(Evidence(blend, scores, gaps))
            blend = trust[:, None] * blend + (1 - trust[:, None]) / blend.shape[1]
            # The members have learned a labelled row's label by heart, whether or not it is right.
            known = self.familiarity.is_copy(distances)
            blend[known] = (blend[known] + self.true_classes[places[known]]) / 2
            return Answers.of_probabilities(blend, gaps > reach)
        values = np.maximum(blend[:, 0], self.floor)
        std, interval = self.errors.around(values, np.minimum(gaps, reach))
        extra = self.errors.spread * (1 - trust) + self.errors.slope * np.maximum(distances - reach, 0)
        return Answers(values, std, gaps > reach, interval=interval).widened(extra, self.floor / 2)
