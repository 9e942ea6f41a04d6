"""What `assess` returns, and how it reads in words."""

from dataclasses import dataclass, field

import numpy as np

from nucal.arrays import Array, Indices
from nucal.kernels import Kernel
from nucal.models.scores import Score, shown
from nucal.prediction.learned import no_suspects
from nucal.prediction.result import LEAST_SUSPICION
from nucal.results import short_repr
from nucal.selection.chance import Curve
from nucal.theory.quantities import Bounds

NAMES = {"nuclear": "Nuclear Discrepancy", "mmd": "MMD", "discrepancy": "Discrepancy"}
_NAMED_SUSPECTS = 3, 10  # The fewest and the most.


@dataclass(frozen=True)
class Region:
    """The rows that are nearer to one unlabelled row than to any labelled row."""

    row: int  # That row's position in the pool.
    share: float  # Of the pool, or of the target.
    remoteness: float  # Their mean squared distance to a labelled row, over that of all rows.


@dataclass(frozen=True)
class Gain:
    """What some more well-chosen labels would do."""

    labels: int
    divergence: float  # The lowest Nuclear Discrepancy found with at most so many.
    share: float  # Of the present one that they would remove.


@dataclass(frozen=True)
class Trend:
    """The default model's leave-one-out score with all the labels, and its score with a random half."""

    metric: str  # "accuracy" or "rmse".
    with_half: float
    with_all: float


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Scores on labels that the model was not fitted to."""

    metric: str  # "accuracy" or "rmse".
    counts: Indices  # About an eighth, a quarter and a half of the labels, and then all.
    scores: Array  # The last is the leave-one-out score.
    doubled: float  # The forecast for twice as many labels, on the same scale.
    # The usual range of that. None if there is no telling, and `doubled` is then the last score.
    doubled_interval: tuple[float, float] | None = None
    is_telling: bool = True  # False if so many classes have one label that the scores are bound to be poor.


@dataclass(frozen=True, eq=False)
class Assessment:
    """How good a model the labels give, and how well their rows stand for a pool.

    Lower divergences and percentiles are better. What needs labels is None, or empty, without enough.
    """

    rows: Indices  # Outside the holdout, unless there are no others.
    divergences: dict[str, float]  # By criterion: "nuclear", "discrepancy" and "mmd".
    percentiles: dict[str, float]  # By criterion: the percentage of random sets of that size that are lower.
    random_sets: int  # How many were drawn.
    random_equivalent: int  # So many random rows have, on average, the same Nuclear Discrepancy.
    is_extrapolated: bool  # Whether that is more rows than were tried.
    regions: tuple[Region, ...]  # The least covered, worst first.
    gains: tuple[Gain, ...]
    trend: Trend | None
    bounds: Bounds
    curve: Curve  # Over `rows` in their order, and on over the labels of `gains`.
    kernel: Kernel  # As used, with any bandwidth that was chosen for the caller.
    is_estimate: bool  # Whether the divergences, and all that follows from them, come from a sample.
    notes: tuple[str, ...]
    holdout: Score | None = None  # The default model's, as in a `Prediction`.
    leave_one_out: Score | None = None
    confidence: float | None = None  # For classes: the model's mean on unlabelled rows.
    learning_curve: LearningCurve | None = None
    unseen_chance: float | None = None  # Good and Turing's, that a further row is of a new class.
    suspects: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # Rows, likeliest wrong first.
    suspicion: Array = field(default_factory=lambda: np.empty(0))  # The chance that each of those is wrong.
    zero_one_gap: float | None = None  # For classes: see `nucal.theory.zero_one_gap`.
    _opening: tuple[str, ...] = ()  # Sentences to start with, on the model's score or each property's.
    _best: Score | None = None  # The one score to go by.
    _has_features: bool = True  # Without any, the divergences and bounds mean nothing.

    def __repr__(self) -> str:
        return short_repr(self, f"{len(self.rows):,} rows, as good as {self.random_equivalent:,} random ones")

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        if not self._has_features:
            return [*about_model(self), *self.notes]
        estimated = " (estimated)" * self.is_estimate
        lines = about_model(self) + [
            f"{name}{estimated}: {self.divergences[key]:.4g}; {self.percentiles[key]:.0f}% of "
            f"{self.random_sets} random sets of that size do better."
            for key, name in NAMES.items()
        ]
        lines += about_random_sets(self)
        extrapolated = " (extrapolated)" * self.is_extrapolated
        lines.append(
            f"These {len(self.rows):,} rows match the pool as well as about {self.random_equivalent:,} "
            f"random rows would{extrapolated}, by the Nuclear Discrepancy."
        )
        if self.regions:
            regions = ", ".join(f"row {region.row} ({region.share:.1%})" for region in self.regions)
            lines.append(f"Least covered, with their shares of the rows, are the regions around {regions}.")
        lines += outlook(self)
        return [*lines, *about_gap(self), *_about_bounds(self.bounds), *self.notes]


def about_model(found: Assessment) -> list[str]:
    """Return the sentences on how good the model is, what more labels would bring, and which to check."""
    lines = list(found._opening)
    if found.leave_one_out and not found.holdout:
        lines.append("Only a random holdout measures the score fairly.")
    if (curve := found.learning_curve) and len(curve.counts) > 1:
        lines += _about_curve(curve)
    if (unseen := found.unseen_chance) is not None:
        chance = f"about {unseen:.1%}" if unseen else "small, as none has just one label"
        lines.append(
            f"The chance that the next row is of a class not yet seen is {chance} (Good-Turing). "
            "That holds for random rows. Picks seek out new classes, so after them it is usually less."
        )
    if worth_a_look := int(np.count_nonzero(found.suspicion >= LEAST_SUSPICION)):
        doubtful = int(np.count_nonzero(found.suspicion > 0.5))
        count = min(np.clip(doubtful, *_NAMED_SUSPECTS), worth_a_look)
        named = zip(found.suspects[:count], found.suspicion[:count], strict=True)
        rows = ", ".join(f"row {row} ({chance:.0%})" for row, chance in named)
        more = f", and {doubtful - count:,} more above 50%" * bool(doubtful > count)
        lines.append(f"The labels most likely to be wrong, worst first: {rows}{more}.")
    elif found.leave_one_out:
        lines.append(no_suspects(found.leave_one_out))
    return lines


def _about_curve(curve: LearningCurve) -> list[str]:
    lines, is_share = [], curve.metric == "accuracy"
    if curve.is_telling:
        points = zip(curve.scores, curve.counts, strict=True)
        steps = ", ".join(f"{shown(curve.metric, score)} with {count:,}" for score, count in points)
        caveat = " Picks are harder than random rows, so theirs shows only the trend." * is_share
        name = "Accuracy" if is_share else "RMSE"
        lines.append(f"{name} on labels left out, by the number of labels: {steps}.{caveat}")
    if curve.doubled_interval is None:
        return [*lines, "Until it beats guessing, nucal cannot tell whether more labels would help."]
    scores = np.array([curve.scores[-1], curve.doubled, *curve.doubled_interval])
    now, then, *ends = 1 - scores if is_share else scores
    if now > 0:
        lines.append(
            f"Doubling the labels to {2 * curve.counts[-1]:,} typically takes {1 - then / now:.0%} off the "
            f"{'errors' if is_share else 'RMSE'}, but anything from no gain "
            f"to {1 - min(ends) / now:.0%} is usual."
        )
    return lines


def about_random_sets(found: Assessment) -> list[str]:
    """Return why random sets may match the pool better, if most do."""
    return [
        "That random sets do better is no fault. These figures ask how well the rows mirror the pool, and "
        "picks for a model seek the odd and the doubtful rows instead."
    ] * (max(found.percentiles.values()) > 50)


def outlook(found: Assessment) -> list[str]:
    """Return the sentence on how much closer more labels would come to the pool."""
    steps = ", ".join(f"{gain.share:.0%} with {gain.labels:,} more" for gain in found.gains)
    return [f"Further well-chosen labels would lower the Nuclear Discrepancy by about {steps}."] * bool(steps)


def about_gap(found: Assessment) -> list[str]:
    """Return the sentence on the zero-one loss."""
    if found.zero_one_gap is None:
        return []
    return [
        f"Zero-one gap{' (estimated)' * found.is_estimate}: a classifier's error on these rows typically "
        f"differs from its error on all rows by {100 * found.zero_one_gap:.1f} points. That is a mean over "
        "random two-class rules and labellings, and no promise for a model that was fitted to these rows."
    ]


def _about_bounds(bounds: Bounds) -> list[str]:
    if all(bound.is_vacuous for bound in bounds):
        return ["All four bounds on kernel ridge's mean squared error are vacuous."]
    values = ", ".join(f"{b.name} {b.value:.3g}{' (vacuous)' * b.is_vacuous}" for b in bounds)
    return [f"Bounds on kernel ridge's mean squared error: {values}.", *bounds.remarks]
