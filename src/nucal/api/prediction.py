"""What `predict` returns, and how it reads in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.kernels import Kernel
from nucal.labels.picks import PREDICTION, as_cell
from nucal.models.scores import Score, shown
from nucal.results import Framer, as_frame, short_repr
from nucal.wording import worded


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for every row, and how far to trust it. `numpy.asarray` gives the predictions."""

    predictions: Array  # (n,) classes as they were given, or numbers. The model's, for labelled rows too.
    confidence: Array | None  # (n,) the chance that the class is right. None for regression.
    std: Array | None  # (n,) the standard deviation of a label about the prediction. None for classes.
    is_of_pool: bool  # False if the rows predicted are those of `on`.
    task: str
    classes: Array | None  # Those that the model has seen, sorted.
    model: Any  # The fitted estimator. It takes encoded features, or precomputed values against `rows`.
    kernel: Kernel | None  # As used. None for a model that is not nucal's.
    rows: Indices  # The rows that it was fitted to.
    labels: Array  # Their labels.
    left_out: Array  # Their predictions when each was left out.
    leave_one_out: Score  # Of `left_out`. Chosen rows are not a random test set, so it may err either way.
    holdout: Score | None  # Of the random rows that were kept from the model.
    notes: tuple[str, ...]  # What was decided, and what to beware of.
    _cells: Framer | None = None

    def __repr__(self) -> str:
        score = self.holdout or self.leave_one_out
        scored = f"{score.method} {score.metric} {shown(score.metric, score.value)}"
        return short_repr(self, f"{len(self):,} rows from {len(self.rows):,} labels", self.task, scored)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cells": None}

    def columns(self) -> dict[str, Array]:
        """Return the answers for each row, under their headings in frames and files."""
        columns = {"prediction": self.predictions, "confidence": self.confidence, "std": self.std}
        return {f"nucal_{name}": values for name, values in columns.items() if values is not None}

    def cells(self) -> dict[str, list[Any]]:
        """Return `columns` as a file holds them: classes as text, and chances rounded."""
        columns = self.columns()
        if self.confidence is None:
            return {heading: values.tolist() for heading, values in columns.items()}
        return {
            PREDICTION: list(map(as_cell, columns.pop(PREDICTION).tolist())),
            **{heading: values.astype(float).round(6).tolist() for heading, values in columns.items()},
        }

    def to_frame(self) -> Any:
        """Return the predictions as a pandas frame, with the rows' own index and columns."""
        return as_frame(self._cells, np.arange(len(self)), self.columns())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.predictions, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.predictions)

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        kind = "measurements" if self.classes is None else f"{len(self.classes):,} classes"
        warning = (
            "Chosen rows are not a random test set, so that score may be too high or too low for other rows."
        )
        advice = worded("For an honest score, select and label a holdout of random rows (--holdout N).")
        return [
            f"Fitted {type(self.model).__name__} to {len(self.rows):,} labels ({kind}).",
            *self.notes,
            str(self.leave_one_out),
            warning,
            advice if self.holdout is None else str(self.holdout),
        ]
