"""A scikit-learn splitter whose training set is nucal's selection."""

import numbers
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from nucal.arrays import Indices
from nucal.errors import InputError
from nucal.features.encoded import encode
from nucal.picking.select import select


@dataclass(eq=False, repr=False)
class SelectionSplit(BaseCrossValidator):  # type: ignore[misc]
    """One split: train on the rows that `nucal.select` picks, and test on the rest. It never looks at y.

    `train_size` is a number of rows, or a share between 0 and 1. The other arguments are those of `select`;
    `strategy="kcenter"` is Kennard-Stone. The rest are not a random test set, so their score may flatter.

    >>> [part.size for part in next(SelectionSplit(0.25).split(np.eye(8)))]
    [2, 6]
    """

    train_size: float = 0.75
    _: KW_ONLY
    strategy: str = "auto"
    task: str | None = None
    kernel: Any = None
    refine: bool | int | None = None
    seed: int = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Yield the training rows, most useful first, and the test rows, rising."""
        if groups is not None:
            raise InputError(
                "SelectionSplit cannot keep groups together. Leave `groups` out, or use GroupKFold."
            )
        encoded = encode(X, kernel=self.kernel)
        count = len(encoded.pool)
        options = {name: getattr(self, name) for name in ("strategy", "task", "refine", "seed")}
        train = select(encoded, self._budget(count), **options).indices
        yield train, np.setdiff1d(np.arange(count), train)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def _budget(self, count: int) -> int:
        size, budget = self.train_size, 0
        if isinstance(size, numbers.Integral) and not isinstance(size, bool):
            budget = int(size)
        elif isinstance(size, numbers.Real) and 0 < float(size) < 1:
            budget = int(float(size) * count + 1e-9)
        if not 0 < budget < count:
            raise InputError(
                f"A train_size of {size!r} cannot split {count} rows into two parts. "
                f"Use a whole number from 1 to {count - 1}, or a share between 0 and 1 that gives one."
            )
        return budget
