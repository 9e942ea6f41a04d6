"""A query strategy for scikit-activeml."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, fingerprints
from nucal.messages import optional_module
from nucal.picking.select import select

_base = optional_module("skactiveml.base", needed_for="SkactivemlStrategy", extra="skactiveml")
_utils = optional_module("skactiveml.utils", needed_for="SkactivemlStrategy", extra="skactiveml")


@dataclass(eq=False, repr=False)
class SkactivemlStrategy(_base.SingleAnnotatorPoolQueryStrategy):  # type: ignore[misc, name-defined]
    """Query the rows that `nucal.select` picks. It needs no classifier, and works from zero labels.

    `strategy`, `task`, `kernel` and `refine` are those of `select`. With `adaptive`, the labels so far
    guide the picks. `missing_label` and `random_state` are scikit-activeml's; None is the seed 0.
    """

    strategy: str = "auto"
    _: KW_ONLY
    task: str | None = None
    kernel: Any = None
    refine: bool | int | None = None
    adaptive: bool = False
    missing_label: Any = np.nan
    random_state: Any = None

    def __post_init__(self) -> None:
        super().__init__(missing_label=self.missing_label, random_state=self.random_state)

    def query(
        self, X: Any, y: Any, candidates: Any = None, batch_size: int = 1, return_utilities: bool = False
    ) -> Any:
        """Return positions in X, or in `candidates` if those are given as rows of features.

        The utilities only rank the batch: its rows count down to 1, and other candidates have 0.
        """
        X, y, candidates, batch_size, return_utilities = self._validate_data(
            X, y, candidates, batch_size, return_utilities, reset=True
        )
        rows, places = self._transform_candidates(candidates, X, y, allow_only_unlabeled=True)
        known, width = _utils.is_labeled(y, self.missing_label_), len(X)
        labelled = np.flatnonzero(known)
        if places is None:  # The candidates come first, and stand in for their unlabelled copies in X.
            kept = known | ~np.isin(fingerprints(X.astype(float)), fingerprints(rows.astype(float)))
            X, places, width = np.concatenate([rows, X[kept]]), np.arange(len(rows)), len(rows)
            labelled = width + np.flatnonzero(known[kept])
        options = {name: getattr(self, name) for name in ("strategy", "task", "kernel", "refine")}
        is_drawn = isinstance(self.random_state, np.random.RandomState)
        options["seed"] = int(self.random_state_.randint(2**31) if is_drawn else self.random_state or 0)
        labels = y[known] if self.adaptive and known.any() else None
        picks = select(X, batch_size, labelled=labelled, labels=labels, candidates=places, **options).indices
        return (picks, _utilities(picks, places, width)) if return_utilities else picks


def _utilities(picks: Indices, candidates: Indices, width: int) -> Array:
    utilities = np.full((len(picks), width), np.nan)
    utilities[:, candidates] = 0
    utilities[:, picks] = np.where(np.tri(len(picks), k=-1), np.nan, np.arange(len(picks), 0, -1))
    return utilities
