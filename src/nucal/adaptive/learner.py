"""The ask-and-tell loop."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from nucal.adaptive.strategies import History, Rounds, Strategy
from nucal.arrays import Indices
from nucal.errors import InputError
from nucal.models.targets import is_blank, label_list
from nucal.validation import check_count, check_rows


class Learner:
    """Ask which rows of `pool` to label, tell it their labels, and repeat. No row is asked for twice.

    `strategy` is `Rounds()` by default, or `Uncertainty()` or a `VersionSpace`. Only `candidates`, if given,
    are asked for. Rows are positions in the pool.

    >>> from nucal.adaptive import VersionSpace, thresholds
    >>> x = np.arange(7.0)
    >>> Learner(x, VersionSpace(thresholds(x))).run(lambda row: int(x[row] > 4)).labelled
    array([3, 5, 4])
    """

    def __init__(
        self, pool: Any, strategy: Strategy | None = None, *, candidates: Any = None, seed: int = 0
    ) -> None:
        if not isinstance(strategy, Strategy | None):
            raise InputError(
                f"The strategy is {strategy!r}. Use Rounds(), Uncertainty() or VersionSpace(...)."
            )
        self.strategy = Rounds() if strategy is None else strategy
        self._encoded = self.strategy._encode(pool)
        count = len(self._encoded.pool)
        self._candidates = (
            None
            if candidates is None
            else np.unique(check_rows("candidates", candidates, count, allow_repeats=True))
        )
        self._seed = check_count("seed", seed)
        self._told: dict[int, Any] = {}  # None for a row that is still to do.
        self.strategy._check(self._history(self._told))

    @property
    def labelled(self) -> Indices:
        """The rows whose labels are known, in the order in which they came up."""
        return np.array([row for row, label in self._told.items() if label is not None], np.intp)

    @property
    def labels(self) -> list[Any]:
        """One label for each of `labelled`."""
        return [label for label in self._told.values() if label is not None]

    @property
    def pending(self) -> Indices:
        """The rows that were asked for and still have no label."""
        return np.array([row for row, label in self._told.items() if label is None], np.intp)

    @property
    def done(self) -> bool:
        """Whether nothing is left to ask: every row has been asked for, or its label is implied."""
        history = self._history(self._told)
        return not history.free.size or self.strategy._is_settled(history)

    def ask(self, count: int = 1) -> Indices:
        """Return the next `count` rows to label, best first; fewer if fewer are left or worth asking for."""
        history = self._history(self._told)
        count = min(check_count("count", count), len(history.free))
        rows = self.strategy._pick(history, count) if count else np.empty(0, np.intp)
        self._told.update(dict.fromkeys(rows.tolist()))
        return rows

    def tell(self, rows: Any, labels: Any, *, replace: bool = False) -> None:
        """Record the label of one row, or those of several, asked for or not. A blank one stays to do.

        Changing a known label takes `replace=True`. If anything is refused, nothing is recorded.
        """
        if isinstance(rows, int | np.integer):
            rows = [rows]
        if isinstance(labels, str | bytes) or not np.iterable(labels):
            labels = [labels[()] if isinstance(labels, np.ndarray) else labels]
        positions = check_rows("rows", rows, len(self._encoded.pool)).tolist()
        told = dict(self._told)
        for row, label in zip(positions, label_list(labels, len(positions)), strict=True):
            new = None if is_blank(label) else label
            if told.get(row) is None or replace:
                told[row] = new
            elif new is not None and new != told[row]:
                raise InputError(
                    f"Row {row} has the label {told[row]!r}, and is now given {new!r}. "
                    "To correct it, pass replace=True."
                )
        self.strategy._check(self._history(told))
        self._told = told

    def run(self, oracle: Callable[[int], Any], budget: int | None = None, *, batch_size: int = 1) -> Self:
        """Ask and tell, with `oracle(row)` for each label, until `budget` more are asked for or it is done.

        The oracle may return None for a row that it cannot label. If it fails, its answers so far are kept.
        """
        if not callable(oracle):
            raise InputError("The oracle is not a function. Pass one that takes a row and returns its label.")
        left = len(self._encoded.pool) if budget is None else check_count("budget", budget)
        batch_size = check_count("batch size", batch_size, least=1)
        while (rows := self.ask(min(batch_size, left))).size:
            for row in rows.tolist():
                self.tell(row, oracle(row))
            left -= len(rows)
        return self

    def _history(self, told: dict[int, Any]) -> History:
        rows = np.array(list(told), np.intp)
        return History(self._encoded, rows, list(told.values()), self._candidates, self._seed)
