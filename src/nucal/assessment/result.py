"""What `assess` returns, in words and as a page."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nucal.arrays import Array, Indices
from nucal.assessment.history import AXIS_NAMES
from nucal.kernels import Kernel
from nucal.kernels.binding import bind
from nucal.models.scores import Score, shown
from nucal.prediction.learned import no_suspects
from nucal.prediction.report import labels_to_check, score_tiles
from nucal.prediction.result import LEAST_SUSPICION
from nucal.report.figures import BLUE, GREY, chart, new_axes
from nucal.report.page import Origin, Picture, Section, listed_rows
from nucal.report.pool import divergence_curve, pool_map, pool_page
from nucal.results import short_repr
from nucal.selection.chance import Curve
from nucal.tables.table import Table
from nucal.theory.quantities import Bounds

_NAMES = {"nuclear": "Nuclear Discrepancy", "mmd": "MMD", "discrepancy": "Discrepancy"}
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
        return [*_about_model(self), *(_about_coverage(self) if self._has_features else ()), *self.notes]

    def _page(self, origin: Origin) -> str:
        encoded, tiles, title = origin.encoded, score_tiles(self._best), "Are more labels worth it?"
        about = Section("How good the model is", list(_about_model(self)))
        model = [about, labels_to_check(self.suspects, self.suspicion, encoded.table)]
        notes = Section("Notes", self.notes)
        if not self._has_features:
            return pool_page(title, origin, tiles, [], *model, notes)
        groups = {"labelled": self.rows, "least covered": np.array([r.row for r in self.regions], np.intp)}
        pictures = [
            pool_map(bind(encoded.kernel, encoded.pool), groups, origin.seed, encoded.is_text),
            divergence_curve(self.curve, len(self.rows), self.kernel, self.is_estimate),
        ]
        if self.learning_curve and self.learning_curve.is_telling and self._best:
            pictures.insert(0, _drawn(self.learning_curve, self._best))
        extrapolated = " (extrapolated)" * self.is_extrapolated
        tiles.append((f"{len(self.rows):,}", f"chosen rows, of {len(encoded.pool):,}"))
        tiles.append((f"{self.random_equivalent:,}", f"random rows would do as well{extrapolated}"))
        chosen = listed_rows("Chosen rows", np.sort(self.rows), encoded.table, {})
        coverage = _coverage_sections(self, groups["least covered"], encoded.table)
        return pool_page(title, origin, tiles, pictures, *model, *coverage, notes, chosen)


def _about_model(found: Assessment) -> Iterator[str]:
    """Say how good the model is, what more labels would bring, and which to check."""
    yield from found._opening
    if found.leave_one_out and not found.holdout:
        yield "Only a random holdout measures the score fairly."
    if found.learning_curve and len(found.learning_curve.counts) > 1:
        yield from _about_curve(found.learning_curve)
    if (unseen := found.unseen_chance) is not None:
        chance = f"about {unseen:.1%}" if unseen else "small, as none has just one label"
        yield (
            f"The chance that the next row is of a class not yet seen is {chance} (Good-Turing). "
            "That holds for random rows. Picks seek out new classes, so after them it is usually less."
        )
    if worth_a_look := int(np.count_nonzero(found.suspicion >= LEAST_SUSPICION)):
        doubtful = int(np.count_nonzero(found.suspicion > 0.5))
        count = min(np.clip(doubtful, *_NAMED_SUSPECTS), worth_a_look)
        named = zip(found.suspects[:count], found.suspicion[:count], strict=True)
        rows = ", ".join(f"row {row} ({chance:.0%})" for row, chance in named)
        more = f", and {doubtful - count:,} more above 50%" * bool(doubtful > count)
        yield f"The labels most likely to be wrong, worst first: {rows}{more}."
    elif found.leave_one_out:
        yield no_suspects(found.leave_one_out)


def _about_curve(curve: LearningCurve) -> Iterator[str]:
    is_share = curve.metric == "accuracy"
    if curve.is_telling:
        points = zip(curve.scores, curve.counts, strict=True)
        steps = ", ".join(f"{shown(curve.metric, score)} with {count:,}" for score, count in points)
        caveat = " Picks are harder than random rows, so theirs shows only the trend." * is_share
        name = "Accuracy" if is_share else "RMSE"
        yield f"{name} on labels left out, by the number of labels: {steps}.{caveat}"
    scores = np.array([curve.scores[-1], curve.doubled, *(curve.doubled_interval or ())])
    now, then, *ends = 1 - scores if is_share else scores
    if not ends:
        yield "Until it beats guessing, nucal cannot tell whether more labels would help."
    elif now > 0:
        yield (
            f"Doubling the labels to {2 * curve.counts[-1]:,} typically takes {1 - then / now:.0%} off the "
            f"{'errors' if is_share else 'RMSE'}, but anything from no gain "
            f"to {1 - min(ends) / now:.0%} is usual."
        )


def _about_coverage(found: Assessment) -> Iterator[str]:
    """Say in sentences what `_coverage_sections` says in tables."""
    for key, name in _NAMES.items():
        yield (
            f"{name}{' (estimated)' * found.is_estimate}: {found.divergences[key]:.4g}; "
            f"{found.percentiles[key]:.0f}% of {found.random_sets} random sets of that size do better."
        )
    yield from _about_divergences(found)
    if regions := ", ".join(f"row {region.row} ({region.share:.1%})" for region in found.regions):
        yield f"Least covered, with their shares of the rows, are the regions around {regions}."
    if all(bound.is_vacuous for bound in found.bounds):
        yield "All four bounds on kernel ridge's mean squared error are vacuous."
    else:
        values = ", ".join(f"{b.name} {b.value:.3g}{' (vacuous)' * b.is_vacuous}" for b in found.bounds)
        yield from (f"Bounds on kernel ridge's mean squared error: {values}.", *found.bounds.remarks)


def _about_divergences(found: Assessment) -> Iterator[str]:
    if max(found.percentiles.values()) > 50:
        yield (
            "That random sets do better is no fault. These figures ask how well the rows mirror the pool, "
            "and picks for a model seek the odd and the doubtful rows instead."
        )
    yield (
        f"These {len(found.rows):,} rows match the pool as well as about {found.random_equivalent:,} "
        f"random rows would{' (extrapolated)' * found.is_extrapolated}, by the Nuclear Discrepancy."
    )
    if steps := ", ".join(f"{gain.share:.0%} with {gain.labels:,} more" for gain in found.gains):
        yield f"Further well-chosen labels would lower the Nuclear Discrepancy by about {steps}."
    if found.zero_one_gap is not None:
        yield (
            f"Zero-one gap{' (estimated)' * found.is_estimate}: a classifier's error on these rows typically "
            f"differs from its error on all rows by {100 * found.zero_one_gap:.1f} points. That is a mean "
            "over random two-class rules and labellings, and no promise for a model fitted to these rows."
        )


def _coverage_sections(found: Assessment, centres: Indices, table: Table) -> Iterator[Section]:
    value = "Estimate" if found.is_estimate else "Value"
    lines = [
        (name, f"{found.divergences[key]:.4g}", f"{found.percentiles[key]:.0f}% of {found.random_sets}")
        for key, name in _NAMES.items()
    ]
    header = "Divergence", value, "Random sets that do better"
    yield Section("Divergences", list(_about_divergences(found)), header, lines)
    regions = {
        "On the map": range(1, len(centres) + 1),
        "Share": [f"{region.share:.1%}" for region in found.regions],
        "Remoteness": [f"{region.remoteness:.1f}×" for region in found.regions],
    }
    about = (
        "Each row stands for a share of rows that are nearer to it than to any chosen row. Remoteness is "
        "their squared distance from the chosen rows, against the average."
    )
    yield listed_rows("Least covered regions", centres, table, regions, about)
    lines = [(b.name, f"{b.value:.4g}", "vacuous" if b.is_vacuous else "not vacuous") for b in found.bounds]
    header = "Bound", value, "Verdict"
    yield Section("Bounds on the mean squared error", found.bounds.remarks, header, lines)


def _drawn(curve: LearningCurve, best: Score) -> Picture:
    """Draw the left-out score against the number of labels, and the forecast from the best estimate on."""
    axes = new_axes()
    count, (scale, perfect) = curve.counts[-1], (100, 1) if curve.metric == "accuracy" else (1, 0)
    axes.plot(curve.counts, scale * curve.scores, "o-", color=GREY, label="on labels left out")
    if best.interval is not None:
        axes.plot([count, count], scale * np.array(best.interval), color=BLUE)
    name = best.method + ", with its 95% interval" * bool(best.interval)
    axes.plot(count, now := scale * best.value, "s", color=BLUE, label=name)
    if curve.doubled_interval is not None and (error := curve.scores[-1] - perfect):
        shares = (np.array([curve.doubled, *curve.doubled_interval]) - perfect) / error
        ahead, (then, low, high) = [count, 2 * count], scale * (perfect + shares * (best.value - perfect))
        axes.plot(ahead, [now, then], "--", color=BLUE, label="forecast, with its usual range")
        axes.fill_between(ahead, [now, low], [now, high], color=BLUE, alpha=0.15, linewidth=0)
    caption = "How the model has gained from its labels, and what twice as many should bring."
    return chart(axes, caption, xlabel="Labels", ylabel=AXIS_NAMES[curve.metric], xlim=(0, None))
