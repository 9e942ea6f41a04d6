"""How good predictions are, and how sure of them to be."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, expit, ndtri

from nucal.arrays import Array

_TAIL = 0.025


@dataclass(frozen=True)
class Score:
    """How well a model predicted labels that it was not fitted to. `float()` gives the value."""

    metric: str  # "accuracy" or "rmse".
    value: float
    baseline: float  # The same for always answering the training labels' commonest class, or their mean.
    count: int  # Rows scored.
    method: str  # "leave-one-out", "10-fold cross-validation" or "holdout".
    interval: tuple[float, float] | None = None  # 95%, for rows that were drawn at random.

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        name, guess = ("accuracy", "commonest class") if self.metric == "accuracy" else ("RMSE", "mean")
        ends = [shown(self.metric, end) for end in self.interval or ()]
        interval = f" (95% interval {ends[0]} to {ends[1]})" if ends else ""
        rows = f"{self.count:,} row{'s' * (self.count != 1)}"
        return (
            f"{self.method.capitalize()} {name} on {rows}: {shown(self.metric, self.value)}"
            f"{interval}. Always answering the {guess} gives {shown(self.metric, self.baseline)}."
        )


def shown(metric: str, value: float) -> str:
    """Return an accuracy or an error as text."""
    return (
        f"{value:.1%}" if metric == "accuracy" else f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:.3g}"
    )


def accuracy(predicted: Array, truth: Array, trained_on: Array, method: str) -> Score:
    """Score class numbers; a holdout gets Wilson's interval."""
    count, share = len(truth), float(np.mean(predicted == truth))
    baseline = float(np.mean(truth == np.bincount(trained_on).argmax()))
    z = float(ndtri(1 - _TAIL))
    middle = (count * share + z * z / 2) / (count + z * z)
    reach = z * (count * share * (1 - share) + z * z / 4) ** 0.5 / (count + z * z)
    interval = (max(min(middle - reach, share), 0.0), min(max(middle + reach, share), 1.0))
    return Score("accuracy", share, baseline, count, method, interval if method == "holdout" else None)


def rmse(predicted: Array, truth: Array, trained_on: Array, method: str) -> Score:
    """Score measurements; a holdout gets a chi-squared interval, widened if the errors have heavy tails."""
    squares, count = (predicted - truth) ** 2, len(truth)
    value = float(np.sqrt(squares.mean()))
    baseline = float(np.sqrt(np.mean((truth - trained_on.mean()) ** 2)))
    spread = float(np.var(squares / value**2)) if value else 0.0  # 2 for normal errors.
    freedom = count * 2 / max(spread, 2)
    low, high = (value * float(np.sqrt(freedom / chdtri(freedom, tail))) for tail in (_TAIL, 1 - _TAIL))
    return Score("rmse", value, baseline, count, method, (low, high) if method == "holdout" else None)


@dataclass(frozen=True)
class Calibration:
    """The chance that a predicted class is right, as a logistic function of its lead over the runner-up."""

    slope: float
    offset: float

    def __call__(self, leads: Array) -> Array:
        return np.asarray(expit(self.slope * leads + self.offset))

    @classmethod
    def fit(cls, leads: Array, right: Array, classes: int) -> "Calibration":
        """Fit to predictions of rows that were left out, with Platt's guard against false certainty."""
        unit = float(np.abs(leads).mean())
        hits = int(right.sum())
        if unit == 0:  # The model gives no scores, so every row gets its hit rate.
            return cls(0.0, float(np.log((hits + 1) / (len(right) - hits + 1))))
        goals = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))
        design = np.column_stack([leads / unit, np.ones(len(leads))])

        def loss(parameters: Array) -> tuple[float, Array]:
            logits = design @ parameters
            return float((np.logaddexp(0, logits) - goals * logits).sum()), (expit(logits) - goals) @ design

        # A longer lead is never worse. A tie is an even chance between two classes, and no better among more.
        limits = [(0.05, 50), (0 if classes == 2 else -np.log(classes), 0)]
        slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=limits).x
        return cls(float(slope / unit), float(offset))
