"""What is known of a fitted model, and which of its scores to go by."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from nucal.arrays import Array, Indices
from nucal.kernels import Kernel
from nucal.messages import plural, worded
from nucal.models.scores import ClassScores, Score, shown

ROUGH_BELOW = 10  # Labels.
_MOST_ALONE = 0.25  # The share of labels that may be their class's only one, if left-out scores are to tell.
_NO_HOLDOUT = "Chosen rows are not a random test set. To measure the score, label a holdout (--holdout N)."
_SHARP_EYED = 0.9  # With less left-out accuracy than this, many wrong labels go unnoticed.


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned:
    """What is known of a fitted model, whichever rows it answers for."""

    task: str
    classes: Array | None  # Those that are labelled, declared or guessed, sorted.
    # The estimator that was fitted to the labels, if there were enough. It takes encoded features, or
    # precomputed values against `rows`.
    model: Any
    kernel: Kernel | None  # As used. None for a model that is not nucal's.
    rows: Indices  # The rows that it was fitted to.
    labels: Array  # Their labels.
    left_out: Array  # Their predictions when each was left out.
    leave_one_out: Score | None  # Of `left_out`. Chosen rows are no fair test, so it may err either way.
    holdout: Score | None  # Of the random rows, each by a model that had not seen it.
    notes: tuple[str, ...]  # What was decided, and what to beware of.
    suspects: Indices  # `rows`, likeliest wrong first.
    suspicion: Array  # The chance that each of those is wrong.
    class_scores: ClassScores | None  # Recall, precision and confusion: on the holdout, or left out.
    # The default model's mean confidence on unlabelled rows: without a holdout, the best estimate there is.
    expected_accuracy: float | None = None
    _compared: tuple[str, ...] = ()  # Those of `notes` that compare the model with keeping the guesses.

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        kind = "measurements" if self.classes is None else f"{len(self.classes):,} classes"
        name = "the default model" if hasattr(self.model, "committee_") else type(self.model).__name__
        count = f"{plural(len(self.rows), 'label')} ({kind})"
        opening = (
            "Predicted from what was known beforehand, and" if self.model is None else f"Fitted {name} to"
        )
        lines = [f"{opening} {count}.", *self.notes, *score_lines(self, in_full=True)]
        if self.holdout is None:
            lines.append(worded(_NO_HOLDOUT))
        elif self.holdout.method == "holdout" and 4 * self.holdout.count >= len(self.rows):
            lines.append(
                worded("The model has not learned from the holdout. To let it, fit with --use-holdout.")
            )
        return lines


def telling_left_out(model: Learned) -> Score | None:
    """Return the left-out score, unless so many classes have one label that it is bound to be poor."""
    counts = [] if model.classes is None else list(Counter(model.labels.tolist()).values())
    is_bound_to_miss = counts.count(1) > min(len(counts) / 2, _MOST_ALONE * len(model.labels))
    return None if is_bound_to_miss else model.leave_one_out


def best_score(model: Learned) -> Score | None:
    """Return the one score to go by: the holdout's, else the expected accuracy, else the left-out score."""
    if model.holdout is None and model.leave_one_out and model.expected_accuracy is not None:
        return replace(model.leave_one_out, value=model.expected_accuracy, method="expected")
    return model.holdout or telling_left_out(model)


def guess_lines(model: Learned) -> tuple[str, ...]:
    """Return the sentences that compare a model with keeping the guesses."""
    return model._compared


def is_guessing(model: Learned) -> bool:
    """Tell whether the labels are enough to show that a model has learned, and yet do not."""
    score, holdout = telling_left_out(model), model.holdout
    if score is None or score.count < ROUGH_BELOW:
        return False
    if score.metric == "rmse":
        is_shown = holdout and holdout.interval and holdout.interval[1] < holdout.baseline
        return not is_shown and score.value > (1 - min(0.15, score.count**-0.5)) * score.baseline
    if holdout and holdout.interval and holdout.interval[0] > holdout.baseline:
        return False
    # Rounds pick close calls. A good model may only guess at those, and yet be rightly sure of the rest.
    is_sure = 1 - (model.expected_accuracy or 0) < 0.6 * (1 - score.baseline)
    luck = 2 * (score.baseline * (1 - score.baseline) / score.count) ** 0.5
    return not is_sure and score.value <= score.baseline + luck


def score_lines(model: Learned, *, in_full: bool = False) -> list[str]:
    """Return sentences on how good a model is, which lead with the best estimate."""
    best, left_out = best_score(model), telling_left_out(model)
    lines = [] if best is None else [str(best)]
    if best is not None and best.method == "expected":
        share = f"{min(best.value, 0.999):.1%}" if best.value > 0.99 else f"{best.value:.0%}"
        lines[0] = (
            f"Expect about {share} of the pool's unlabelled rows to be right. That is the model's own "
            "estimate: often within 5 points, but 15 or more off at times, above all with few labels."
        )
    if in_full and left_out is not None and left_out is not best:
        lines.append(str(left_out))
    if is_guessing(model):
        guess = "mean" if model.classes is None else "commonest class"
        lines.append(
            f"So far the model is not clearly better than guessing, which is to answer the {guess}. "
            "Check the labels, and that the columns could tell them."
        )
    return lines


def no_suspects(left_out: Score) -> str:
    """Say that no label looks wrong, and what a model with this score could not have noticed."""
    if left_out.metric == "rmse":
        error = shown("rmse", left_out.value)
        return f"No label looks wrong, but only one that is off by several times {error} would show."
    if left_out.value >= _SHARP_EYED:
        return "No label looks wrong."
    return "No label looks wrong, but that proves little: the model is too weak to notice many mistakes."
