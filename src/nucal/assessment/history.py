"""The model's score after each round of a campaign."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.messages import InputError, plural
from nucal.models.scores import Score, shown
from nucal.prediction.learned import best_score
from nucal.prediction.several import fit_each
from nucal.progress import track
from nucal.report.figures import BLUE, new_figure, picture, plain
from nucal.report.page import Origin, Section, page
from nucal.results import short_repr

AXIS_NAMES = {"accuracy": "Accuracy (%)", "rmse": "RMSE (lower is better)"}
_MOST_PANELS = 8


class Step(NamedTuple):
    name: str  # Of a property or tag.
    round: int
    labels: int  # That the model learned from.
    score: Score


@dataclass(frozen=True, eq=False)
class History:
    """What `Campaign.history` returns."""

    _steps: tuple[Step, ...]

    def __repr__(self) -> str:
        return short_repr(self, plural(len({step.round for step in self._steps}), "round"))

    def to_frame(self) -> Any:
        """Return a pandas frame with a line for each round, and for each property or tag by its `name`."""
        import pandas as pd

        columns = "name", "round", "labels", "metric", "score", "low", "high", "method"
        lines = [
            (*step, s.metric, s.value, *(s.interval or (None, None)), s.method) for *step, s in self._steps
        ]
        frame = pd.DataFrame(lines, columns=columns).astype({"low": float, "high": float})
        return frame if self._steps[0].name else frame.drop(columns="name")

    def plot(self) -> Any:
        """Return a matplotlib figure of the score against the number of labels."""
        frame = self.to_frame()
        parts = list(frame.groupby("name", sort=False) if "name" in frame else [("", frame)])[:_MOST_PANELS]
        figure, panels = new_figure(len(parts), size=(5.4, 1.5 + 2 * len(parts)))
        for axes, (name, part) in zip(panels, parts, strict=True):
            last = part.iloc[-1]
            scale = 100 if last.metric == "accuracy" else 1
            scores, *ends = scale * part[["score", "low", "high"]].T.to_numpy()
            axes.plot(part.labels, scores, "o-", color=BLUE)
            axes.fill_between(part.labels, *ends, color=BLUE, alpha=0.15, linewidth=0)
            axes.set(xlabel="Labels", ylabel=AXIS_NAMES[last.metric], xlim=(0, None))
            how = f"{last.method.capitalize()} score" + ", with its 95% interval" * ("holdout" in last.method)
            axes.set_title(f"{plain(name)}: {how}" if name else how, fontsize=10)
        return figure

    def _page(self, origin: Origin) -> str:
        lines = []
        for name, number, count, score in self._steps:
            value, *ends = (shown(score.metric, value) for value in (score.value, *(score.interval or ())))
            lines.append((f"{name} {number}", f"{count:,}", value, " to ".join(ends), score.method))
        table = Section("Scores", (), ["Round", "Labels", "Score", "95% interval", "Method"], lines)
        drawn = picture(self.plot(), "The score after each round.")
        return page("Round by round", origin.source, [], [drawn], [table])


def history(encoded: Encoded, labels: Labels, model: Any, seed: int) -> History:
    """Refit to the labels up to each round. All are scored on the whole holdout, so that they compare."""

    def scored(labels: Labels, round: int, use_holdout: bool | None) -> list[Step]:
        fits = fit_each(encoded, labels, model=model, seed=seed, use_holdout=use_holdout).items()
        return [Step(name, round, len(fit.rows), score) for name, fit in fits if (score := best_score(fit))]

    rounds = {row: labels.asked[row].round.number or 0 for row in labels.covered.tolist()}
    steps = []
    for last in track(sorted({rounds[row] for row in rounds.keys() & labels.values.keys()}), "Refitting"):
        earlier = labels.without(row for row, number in rounds.items() if number > last)
        with suppress(InputError):  # Too few labels or classes by then.
            steps += scored(earlier, last, use_holdout=False)
    if not steps:  # The holdout must teach too, as in `predict`. Failing that, the error says what it lacks.
        last = max((labels.asked[row].round.number or 0 for row in labels.values), default=0)
        steps = scored(labels, last, use_holdout=None)
    if not steps:
        raise InputError("No round has enough labels for a score. Label more rows.")
    return History(tuple(steps))
