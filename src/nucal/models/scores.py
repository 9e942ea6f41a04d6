"""How good predictions are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri

from nucal.arrays import Array
from nucal.messages import plural

_TAIL = 0.025
_SHOWN_CLASSES = 10
_MOST_UNSEEN_OUTLIERS = 10
_HEAVIEST_TAILS = 9
_EXTREMES = 5


@dataclass(frozen=True)
class Score:
    """How well a model predicted labels that it was not fitted to. `float()` gives the value."""

    metric: str  # "accuracy" or "rmse".
    value: float
    baseline: float  # The same for always answering the scored rows' commonest class, or the labels' mean.
    count: int  # Rows scored.
    # Such as "leave-one-out", "10-fold cross-validation", "holdout" or "cross-validated holdout".
    method: str
    interval: tuple[float, float] | None = None  # 95%, for rows that were drawn at random.

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        name, guess = ("accuracy", "commonest class") if self.metric == "accuracy" else ("RMSE", "mean")
        ends = [shown(self.metric, end) for end in self.interval or ()]
        interval = f" (95% interval {ends[0]} to {ends[1]})" if ends else ""
        rows = plural(self.count, "row")
        return (
            f"{self.method.capitalize()} {name} on {rows}: {shown(self.metric, self.value)}"
            f"{interval}. Always answering the {guess} gives {shown(self.metric, self.baseline)}."
        )


def shown(metric: str, value: float) -> str:
    """Return an accuracy or an error as text."""
    if metric == "accuracy":
        return f"{value:.1%}"
    return f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:.3g}"


def accuracy(predicted: Array, truth: Array, method: str, worth: float = 1.0) -> Score:
    """Score class numbers; a holdout gets Wilson's interval, in which a row is `worth` so many fresh ones."""
    count, share = worth * len(truth), float(np.mean(predicted == truth))
    baseline = float(np.bincount(truth).max() / len(truth))
    z = float(ndtri(1 - _TAIL))
    middle = (count * share + z * z / 2) / (count + z * z)
    reach = z * (count * share * (1 - share) + z * z / 4) ** 0.5 / (count + z * z)
    interval = (max(min(middle - reach, share), 0.0), min(max(middle + reach, share), 1.0))
    return Score("accuracy", share, baseline, len(truth), method, interval if "holdout" in method else None)


def rmse(predicted: Array, truth: Array, trained_on: Array, method: str) -> Score:
    """Score measurements. `rmse_interval` gives a holdout its interval."""
    guess = (trained_on if len(trained_on) else truth).mean()
    value, baseline = (float(np.sqrt(np.mean((truth - answer) ** 2))) for answer in (predicted, guess))
    return Score("rmse", value, baseline, len(truth), method)


def rmse_interval(
    errors: Array, held: Array, labels: Array, deviations: tuple[Array, Array], worth: float = 1.0
) -> tuple[float, float]:
    """Return the chi-squared interval of the `held` errors' RMSE, widened for what few rows tend to miss.

    `errors` and `labels` are those of all labelled rows. `deviations` are the model's standard deviations
    for the held rows and for a sample of the pool. Simulations on skewed targets set the constants.
    """
    own, count = errors[held], worth * np.count_nonzero(held)
    square, tails = np.mean(own**2), max(1.0, _tails(own), _tails(errors[~held]))
    freedom = max(count / tails**1.6, min(count, 2))
    low, high = square * freedom / chdtri(freedom, [_TAIL, 1 - _TAIL])
    usual = count / chdtri(count, 1 - _TAIL)
    # One outlier leaves so few degrees of freedom that the upper end would allow for dozens like it.
    high = min(high, square * usual + _MOST_UNSEEN_OUTLIERS * np.max(errors**2) / count)
    # The holdout may lack the rows that the model is least sure of, and the tails of the errors.
    if deviations[0].all() and deviations[1].size:
        square = max(square, np.mean((own / deviations[0]) ** 2) * np.mean(deviations[1] ** 2))
    high = max(high, square * usual * np.exp(4 * np.sqrt((min(tails, _HEAVIEST_TAILS) - 1) / max(count, 10))))
    # One row in n lies beyond all n labels. If those have a long tail, it may be missed by as much again.
    extremes = np.sort(np.abs(labels - np.median(labels)))[-_EXTREMES - 1 :]
    beyond = np.clip(_tails(labels - labels.mean()) - 1, 0, 3) * np.mean((extremes - extremes[0]) ** 2)
    return float(np.sqrt(low)), float(np.sqrt(high + beyond / len(labels)))


def _tails(errors: Array) -> float:
    """Return the relative variance of the squares, over that of normal errors."""
    squares = errors**2
    return float(np.var(squares / squares.mean())) / 2 if squares.any() else 0.0


@dataclass(frozen=True, eq=False)
class ClassScores:
    """How each class fared, among labels that the model was not fitted to."""

    classes: Array
    confusion: Array  # (classes, classes) counts. A row is a label, and a column a prediction.
    method: str  # As in `Score`.

    @classmethod
    def of(cls, predicted: Array, truth: Array, classes: Array, method: str) -> "ClassScores":
        counts = np.bincount(truth * len(classes) + predicted, minlength=len(classes) ** 2)
        return cls(classes, counts.reshape(len(classes), -1), method)

    @property
    def recall(self) -> Array:
        """The share of each class's rows that were predicted as it; NaN if it has none."""
        return self._right_among(self.confusion.sum(axis=1))

    @property
    def precision(self) -> Array:
        """The share of the rows predicted as each class that are of it; NaN if there are none."""
        return self._right_among(self.confusion.sum(axis=0))

    def _right_among(self, totals: Array) -> Array:
        return np.asarray(self.confusion.diagonal() / np.where(totals, totals, np.nan))

    def __str__(self) -> str:
        """Return a table of the classes with the most rows missed, and what those were taken for."""
        missed = self.confusion - np.diag(self.confusion.diagonal())
        worst = np.sort(np.argsort(-missed.sum(axis=1), kind="stable")[:_SHOWN_CLASSES])
        names = [repr(name) for name in self.classes.tolist()]
        width = max(len("Class"), *(len(names[place]) for place in worst))
        lines = [f"{'Class':{width}}  Labels  Recall  Precision  Most often taken for"]
        for place in worst:
            shares = self.recall[place], self.precision[place]
            recall, precision = ("-" if np.isnan(share) else f"{share:.0%}" for share in shares)
            other = missed[place].argmax()
            mistake = f"{names[other]} ({missed[place, other]:,})" if missed[place].any() else ""
            count = self.confusion[place].sum()
            line = f"{names[place]:{width}}  {count:6,}  {recall:>6}  {precision:>9}  {mistake}"
            lines.append(line.rstrip())
        which = "each class" if len(worst) == len(names) else f"the {len(worst)} classes most often missed"
        return "\n".join([f"{self.method.capitalize()} scores for {which}:", *lines])
