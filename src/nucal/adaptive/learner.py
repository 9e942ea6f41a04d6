"""The ask-and-tell loop, what it asks of a strategy, and the two strategies that rest on a fitted model."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from nucal.arrays import Indices
from nucal.features.encoded import Encoded, encode
from nucal.kernels.binding import require_square
from nucal.labels.labels import Labels
from nucal.labels.record import contradiction, listed
from nucal.messages import InputError
from nucal.models.fitting import fresh_copy, is_pairwise, kernel_for, leads, scorer
from nucal.models.svm import SVM
from nucal.models.targets import is_blank, label_list, read_targets
from nucal.prediction.rounds import run_round
from nucal.selection.request import Request
from nucal.validation import TASKS, check_budget, check_count, check_name, check_rows


def _drawn(request: Request, count: int, among: Indices) -> Indices:
    return request.rng(len(request.labelled)).choice(among, count, replace=False)


class Strategy(ABC):
    """A rule for the next rows to label, given the labels so far. It keeps no state of its own."""

    def __call__(
        self, X: Any, budget: int, *, labelled: Any = None, labels: Any = None, seed: int = 0
    ) -> Indices:
        """Return `budget` new positions in X, as `nucal.compare` asks of a strategy.

        If fewer rows are worth asking for, random ones make up the number.
        """
        encoded = self._encode(X)
        rows = check_rows("labelled", labelled, len(encoded.pool))
        given = [None] * len(rows) if labels is None else label_list(labels, len(rows))
        budget = check_budget(budget, len(encoded.pool) - len(rows))
        request = encoded.request(budget, rows, given, seed=check_count("seed", seed))
        self._check(request)
        picks = self._pick(request) if budget else rows[:0]
        return np.append(picks, _drawn(request, budget - len(picks), np.setdiff1d(request.free, picks)))

    def _encode(self, data: Any) -> Encoded:
        is_flat = isinstance(data, list | tuple | range) and all(isinstance(x, numbers.Real) for x in data)
        if is_flat or (isinstance(data, np.ndarray) and data.ndim == 1):
            data = np.reshape(data, (-1, 1))  # The values that thresholds are laid over.
        return encode(data, kernel=kernel_for(getattr(self, "model", None), getattr(self, "kernel", None)))

    @abstractmethod
    def _pick(self, request: Request) -> Indices:
        """Return free rows, best first: at most the budget, which is positive and can be met."""

    @abstractmethod
    def _check(self, request: Request) -> None:
        """Refuse a pool or labels that this strategy cannot take."""

    def _open_rows(self, request: Request) -> Indices:
        """Return the free rows that could teach something."""
        return request.free


@dataclass(frozen=True)
class Rounds(Strategy):
    """nucal's own selection, guided by the labels so far, as in `nucal.select(..., labels=...)`.

    If you will train a classifier of your own, pass it as `model`, so that its doubts guide the picks.
    It needs `predict_proba`.
    """

    model: Any = None
    _: KW_ONLY
    task: str | None = None
    kernel: Any = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_name("task", self.task, TASKS)
        if self.model is None:
            return
        model = fresh_copy(self.model, 0)
        if self.task == "regression" or is_pairwise(model) or not hasattr(model, "predict_proba"):
            raise InputError(
                f"{type(model).__name__} cannot guide these rounds. Leave `model` out, or for classes "
                "use a classifier that takes features and has predict_proba."
            )

    @property
    def _task(self) -> str | None:
        return self.task if self.model is None else "classification"

    def _check(self, request: Request) -> None:
        read_targets(request.labels, len(request.labelled), self._task)

    def _pick(self, request: Request) -> Indices:
        return run_round(replace(request, task=self._task), self.model).indices


@dataclass(frozen=True)
class Uncertainty(Strategy):
    """Ask for the rows whose two likeliest classes are closest; at random until two classes are seen.

    `model` is any scikit-learn classifier with `predict_proba` or `decision_function`. By default it is
    `SVM(kernel, C=10)`, with any open bandwidth taken from the pool.
    """

    model: Any = None
    _: KW_ONLY
    kernel: Any = None

    def __post_init__(self) -> None:
        if self.model is None:
            return
        if self.kernel is not None:
            raise InputError("`kernel` is for the default SVM. Leave it out, or give it to your model.")
        model = fresh_copy(self.model, 0)
        has_scores = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
        if not (is_classifier(model) and has_scores):
            raise InputError(
                f"{type(model).__name__} gives no scores for classes. "
                "Use a classifier with predict_proba or decision_function."
            )

    def _check(self, request: Request) -> None:
        if is_pairwise(self.model):
            require_square(request.features.shape)
        read_targets(request.labels, len(request.labelled), "classification")

    def _pick(self, request: Request) -> Indices:
        targets, free = read_targets(request.labels, len(request.labelled), "classification"), request.free
        if targets.classes is None or len(targets.classes) < 2:
            return _drawn(request, request.budget, free)
        if self.model is None:
            pool, model = request.pool, SVM(request.kernel, C=10.0)
        else:
            pool, model = request.features, fresh_copy(self.model, request.seed)
        rows = request.labelled[targets.known]
        columns = rows if is_pairwise(model) else None
        lead = scorer(model, partial(leads, model), pool.take(rows), targets, columns)
        gaps = np.concatenate(list(pool.map(lambda X, _: lead(X))))[free]
        return free[np.argsort(gaps.round(10), kind="stable")[: request.budget]]  # Ties go to the lowest row.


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
            raise InputError(f"The strategy is {strategy!r}. Use Rounds(), Uncertainty() or a VersionSpace.")
        self.strategy = Rounds() if strategy is None else strategy
        self._encoded = self.strategy._encode(pool)
        if candidates is not None:
            candidates = check_rows("candidates", candidates, len(self._encoded.pool), allow_repeats=True)
        self._options = {"candidates": candidates, "seed": check_count("seed", seed)}
        self._labels = Labels()
        self.strategy._check(self._request(self._labels))

    @property
    def labelled(self) -> Indices:
        """The rows whose labels are known, in the order in which they came up."""
        return np.array([row for row in self._labels.asked if row in self._labels.values], np.intp)

    @property
    def labels(self) -> list[Any]:
        """One label for each of `labelled`."""
        return self._labels.of(self.labelled)

    @property
    def pending(self) -> Indices:
        """The rows that were asked for and still have no label."""
        return np.array([row for row in self._labels.asked if row not in self._labels.values], np.intp)

    @property
    def done(self) -> bool:
        """Whether nothing is left to ask: every row has been asked for, or its label is implied."""
        return not self.strategy._open_rows(self._request(self._labels)).size

    def ask(self, count: int = 1) -> Indices:
        """Return the next `count` rows to label, best first; fewer if fewer are left or worth asking for."""
        count = min(check_count("count", count), self._request(self._labels).remaining)
        rows = self.strategy._pick(self._request(self._labels, count)) if count else np.empty(0, np.intp)
        self._labels = self._labels.with_round(rows)
        return rows

    def tell(self, rows: Any, labels: Any, *, replace: bool = False) -> None:
        """Record the label of one row, or those of several, asked for or not. A blank one stays to do.

        Changing a known label takes `replace=True`. If anything is refused, nothing is recorded.
        """
        positions = check_rows("rows", listed(rows), len(self._encoded.pool)).tolist()
        changed = {}
        for row, label in zip(positions, label_list(listed(labels), len(positions)), strict=True):
            old, new = self._labels.values.get(row), None if is_blank(label) else label
            if replace or old is None:
                changed[row] = new
            elif new is not None and new != old:
                raise contradiction(row, old, new)
        told = self._labels.with_values(changed)
        self.strategy._check(self._request(told))
        self._labels = told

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

    def _request(self, labels: Labels, budget: int = 0) -> Request:
        rows = np.array(list(labels.asked), np.intp)
        return self._encoded.request(budget, rows, labels.of(rows), **self._options)
