"""nucal's selection inside other libraries' loops. Importing this needs none of them but scikit-learn."""

import numbers
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

from nucal.arrays import Array, Indices, fingerprints, stack
from nucal.features.encoded import encode
from nucal.messages import InputError
from nucal.picking.select import select
from nucal.pools import Pool
from nucal.validation import as_numbers, check_count

if TYPE_CHECKING:
    from nucal.integrations.scikit_activeml import SkactivemlStrategy

__all__ = ["SelectionSplit", "SkactivemlStrategy", "modal_strategy"]


def modal_strategy(
    learner: Any, X_pool: Any, n_instances: int = 1, *, adaptive: bool = False, **options: Any
) -> tuple[Indices, Array]:
    """Query the rows that `nucal.select` picks: `ActiveLearner(estimator, query_strategy=modal_strategy)`.

    It works from zero labels, and whether or not the rows that were taught are deleted from `X_pool`.
    With `adaptive`, their labels guide the picks. Other options, such as `strategy`, go to `select`.
    Returns positions in `X_pool`, best first, and scores that count down to 1.
    """
    member = getattr(learner, "learner_list", [learner])[0]  # A committee teaches all its members alike.
    if not hasattr(X_pool, "iloc"):
        X_pool = as_numbers("pool", X_pool)
    taught, count = getattr(member, "X_training", None), X_pool.shape[0]
    budget, kernel = check_count("n_instances", n_instances), options.pop("kernel", None)
    encoded = encode(X_pool if taught is None else _joined(X_pool, taught), kernel=kernel)
    labelled = np.arange(count, len(encoded.pool))
    if len(labelled) and count - len(labelled) >= budget and (within := _still_in(encoded.pool, count)).size:
        encoded, labelled = encode(X_pool, kernel=kernel), within
    labels = np.ravel(member.y_training) if adaptive and len(labelled) else None
    picks = select(encoded, budget, labelled=labelled, labels=labels, **options).indices
    return picks, np.arange(len(picks), 0.0, -1)


def _joined(X_pool: Any, taught: Any) -> Any:
    if hasattr(X_pool, "iloc"):
        import pandas

        return pandas.concat([X_pool, pandas.DataFrame(taught, columns=X_pool.columns)], ignore_index=True)
    return stack([part if sparse.issparse(part) else np.asarray(part) for part in (X_pool, taught)])


def _still_in(pool: Pool, count: int) -> Indices:
    """Match each row after the first `count` with a copy of its own among those; nothing unless all match."""
    keys, copies = fingerprints(pool.take(np.arange(len(pool)))).tolist(), defaultdict(list)
    for row in reversed(range(count)):
        copies[keys[row]].append(row)
    found = [copies[key].pop() for key in keys[count:] if copies[key]]
    return np.array(found if len(found) == len(pool) - count else [], np.intp)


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


def __getattr__(name: str) -> Any:
    if name == "SkactivemlStrategy":  # Its base class is scikit-activeml's.
        from nucal.integrations.scikit_activeml import SkactivemlStrategy

        return SkactivemlStrategy
    raise AttributeError(f"module 'nucal.integrations' has no attribute {name!r}")
