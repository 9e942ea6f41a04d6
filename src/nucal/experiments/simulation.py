"""One split of labelled data: let a strategy pick, fit on the picks alone, and score on the test rows."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from nucal.adaptive.learner import Uncertainty
from nucal.adaptive.version_space import split_separators
from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.errors import InputError, listing
from nucal.kernels import Kernel
from nucal.kernels.base import is_precomputed
from nucal.models.auto import AutoClassifier, AutoRegressor
from nucal.models.committee.survey import Survey
from nucal.models.fitting import blaming, fit_to_classes, narrowed, seeded
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.models.svm import SVM
from nucal.picking.select import select
from nucal.pools import ArrayPool
from nucal.selection.named import STRATEGIES
from nucal.validation import check_name, check_rows

BASELINE = "random"
LABEL_DRIVEN_ROUNDS = 5

# Plain greedy: the picks for a smaller budget, or an earlier round, begin those for a larger one.
_NESTED = {"nuclear", "discrepancy", "mmd", "variance", "coverage", "kcenter"}
TEST_SHARE = 0.35


def _label_free(X: Matrix, budget: int, *, labels: Array, **options: Any) -> Indices:
    return select(X, budget, **options).indices


def _adaptive(X: Matrix, budget: int, *, labels: Array, **options: Any) -> Indices:
    return select(X, budget, labels=labels if len(labels) else None, **options).indices


def _for_classes(
    name: str, X: Matrix, budget: int, *, task: str, kernel: Kernel | None, **given: Any
) -> Indices:
    if task != "classification":
        raise InputError(f"The strategy {name!r} needs classes, but the task is {task}. Use 'adaptive'.")
    return (Uncertainty(kernel=kernel) if name == "uncertainty" else split_separators)(X, budget, **given)


# Each is called as a user's strategy is, with `task` and `kernel` besides.
LABEL_DRIVEN: dict[str, Callable[..., Any]] = {
    "adaptive": _adaptive,
    "uncertainty": partial(_for_classes, "uncertainty"),
    "version-space": partial(_for_classes, "version-space"),
}


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    pick: Callable[..., Any]
    rounds: int
    is_nested: bool = False

    def picks(self, X: Matrix, y: Array, budgets: Array, seed: int) -> list[Indices]:
        """Return the rows that are labelled by the time each of the rising `budgets` is spent."""
        if self.is_nested:
            order = self._reach(X, y, int(budgets[-1]), seed)
            return [order[:budget] for budget in budgets]
        return [self._reach(X, y, int(budget), seed) for budget in budgets]

    def _reach(self, X: Matrix, y: Array, budget: int, seed: int) -> Indices:
        labelled = np.empty(0, np.intp)
        rounds = min(self.rounds, budget)
        for done in range(1, rounds + 1):
            size = -(-budget * done // rounds) - len(labelled)
            # Copies, since a user's strategy may write to what it is given.
            answer = self.pick(X.copy(), size, labelled=labelled.copy(), labels=y[labelled], seed=seed)
            labelled = np.concatenate([labelled, self._checked(answer, size, labelled, len(y))])
        return labelled

    def _checked(self, answer: Any, size: int, labelled: Indices, pool_size: int) -> Indices:
        who = f"The strategy {self.name!r}"
        try:
            rows = check_rows("picks", getattr(answer, "indices", answer), pool_size)
        except InputError as error:
            raise InputError(f"{who} returned picks that cannot be used: {error}") from error
        if len(rows) != size:
            raise InputError(
                f"{who} returned {len(rows)} rows for a budget of {size}. Make it return {size}."
            )
        if (again := np.intersect1d(rows, labelled)).size:
            raise InputError(f"{who} picked row {listing(again)} again. Make it return only new positions.")
        return rows


def read_contenders(given: Any, *, rounds: int | None, task: str, kernel: Kernel | None) -> list[Contender]:
    """Return the strategies besides the baseline, from names and callables in a list or a dict."""
    strategies = []
    for name, what in _named(given).items():
        if callable(what):
            _check_signature(name, what)
            strategy = Contender(name, what, rounds or 1)
        elif check_name("strategy", what, [*STRATEGIES, *LABEL_DRIVEN]) in LABEL_DRIVEN:
            pick = partial(LABEL_DRIVEN[what], task=task, kernel=kernel)
            strategy = Contender(name, pick, rounds or LABEL_DRIVEN_ROUNDS)
        else:
            pick = partial(_label_free, strategy=what, task=task, kernel=kernel)
            strategy = Contender(name, pick, 1 if what in _NESTED else rounds or 1, what in _NESTED)
        if name != BASELINE:
            strategies.append(strategy)
        elif what != BASELINE:
            raise InputError(f"{BASELINE!r} is the name of the baseline. Give your strategy another name.")
    return strategies


def _check_signature(name: str, pick: Callable[..., Any]) -> None:
    try:
        inspect.signature(pick).bind(None, 1, labelled=None, labels=None, seed=0)
    except TypeError as error:
        raise InputError(
            f"The strategy {name!r} cannot be called: {error}. "
            "Make it take (X, budget, *, labelled, labels, seed)."
        ) from error
    except ValueError:
        pass  # Compiled functions may have no signature to check.


def _named(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): what for name, what in given.items()}
    named: dict[str, Any] = {}
    for what in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        function = what.func if isinstance(what, partial) else what
        name = stem = what if isinstance(what, str) else getattr(function, "__name__", type(what).__name__)
        count = 1
        while callable(what) and (name in named or name in STRATEGIES or name in LABEL_DRIVEN):
            name = f"{stem} {(count := count + 1)}"
        named[name] = what
    return named


def split_rows(count: int, test_rows: int, seed: int, repeat: int) -> tuple[Indices, Indices]:
    """Return the pool's rows and the test rows, each in random order."""
    order = np.random.default_rng([seed, repeat]).permutation(count)
    return order[test_rows:], order[:test_rows]


@dataclass(frozen=True, eq=False)
class Split:
    pool: Matrix
    labels: Array
    test: Matrix
    test_labels: Array
    task: str
    is_precomputed: bool  # If so, the columns of both matrices are the pool's rows.
    seed: int

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(ArrayPool(self.pool), self.seed)

    def errors(self, models: Mapping[str, Any], picks: list[Indices]) -> Array:
        """Return the (models, picks) test errors."""
        return np.array(
            [[self._error(name, models[name], np.sort(rows)) for rows in picks] for name in models]
        )

    def _error(self, name: str, model: Any, rows: Indices) -> float:
        with blaming(name, len(rows), "Use larger budgets, or change the model"):
            predicted = np.asarray(self._predict(model, rows)).reshape(self.test_labels.shape)
        if self.task == "classification":
            return float(np.mean(predicted != self.test_labels))
        if not np.isfinite(predicted).all():
            raise InputError(
                f"The model {name!r} predicts NaN or infinity from {len(rows)} labels. Use another."
            )
        return float(np.mean((predicted - self.test_labels) ** 2))

    def _predict(self, model: Any, rows: Indices) -> Any:
        labels = self.labels[rows]
        if self.task == "classification" and (labels == labels[0]).all():
            return np.repeat(labels[:1], len(self.test_labels))  # Most classifiers refuse one class.
        model, columns = seeded(model, self.seed), rows if self.is_precomputed else None
        if isinstance(model, AutoClassifier | AutoRegressor):
            if len(distinct_rows(self.pool[rows])[0]) > 1:
                return model.fit_within(self._survey, self.pool[rows], labels).predict(self.test)
            model = (KernelRidgeClassifier if self.task == "classification" else KernelRidge)()
        fit_to_classes(model, narrowed(self.pool[rows], columns), labels)
        return model.predict(narrowed(self.test, columns).copy())


def strategy_errors(split: Split, models: Mapping[str, Any], strategy: Contender, budgets: Array) -> Array:
    """Return the (models, budgets) test errors of a strategy."""
    return split.errors(models, strategy.picks(split.pool, split.labels, budgets, split.seed))


def random_errors(split: Split, models: Mapping[str, Any], draws: int, budgets: Array) -> Array:
    """Return the (models, budgets) test errors of random picks, averaged over `draws`."""
    orders = (rng.permutation(len(split.labels)) for rng in np.random.default_rng(split.seed).spawn(draws))
    errors = [split.errors(models, [order[:budget] for budget in budgets]) for order in orders]
    return np.asarray(np.mean(errors, axis=0))


def read_models(given: Any) -> dict[str, Any]:
    """Return models by name; None stands for ours."""
    if not isinstance(given, Mapping):
        given = {"kernel ridge" if given is None else type(given).__name__: given}
    if not given:
        raise InputError("`model` is an empty dict. Give at least one model, or None for kernel ridge.")
    for model in given.values():
        if isinstance(model, type):
            raise InputError(f"The model is the class {model.__name__}. Call it: {model.__name__}().")
        if model is not None and not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(
                f"The model {model!r} lacks fit or predict. Use a scikit-learn estimator, or None."
            )
    return {str(name): model for name, model in given.items()}


def named_model(name: str, task: str, kernel: Kernel | None) -> tuple[str, Any]:
    """Return the title and the estimator of a model that the command line can name."""
    from sklearn import ensemble, linear_model

    classes = task == "classification"
    forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    auto = (
        None if kernel and is_precomputed(kernel) else (AutoClassifier if classes else AutoRegressor)(kernel)
    )
    models = {
        "auto": ("auto", auto),
        "ridge": ("kernel ridge", None),
        "svm": ("SVM", SVM(kernel)),
        "linear": ("logistic regression", linear_model.LogisticRegression(max_iter=1000))
        if classes
        else ("linear ridge", linear_model.RidgeCV(np.logspace(-4, 4, 17))),
        "forest": ("random forest", forest()),
    }
    return models[check_name("model", name, models)]


def task_of(model: Any) -> str | None:
    """Return the task that a model declares, if it does."""
    if not isinstance(model, BaseEstimator):
        return None
    return "classification" if is_classifier(model) else "regression" if is_regressor(model) else None


def for_task(models: Mapping[str, Any], task: str, kernel: Kernel | None) -> dict[str, Any]:
    """Return the models with ours filled in, if all of them suit the task."""
    for name, model in models.items():
        if task_of(model) not in (None, task):
            raise InputError(
                f"The model {name!r} is for {task_of(model)}, but the task is {task}. Change one."
            )
    ours = (KernelRidgeClassifier if task == "classification" else KernelRidge)(kernel)
    return {name: ours if model is None else clone(model, safe=False) for name, model in models.items()}
