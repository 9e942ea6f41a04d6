"""One split of labelled data: reveal the picked labels, fit on those alone, and score on the test rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.errors import InputError
from nucal.experiments.contenders import Contender
from nucal.kernels import Kernel
from nucal.kernels.base import is_precomputed
from nucal.models.adapters import blaming, fit_to_classes, narrowed, seeded
from nucal.models.auto import AutoClassifier, AutoRegressor
from nucal.models.committee.survey import Survey
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.pools import ArrayPool
from nucal.validation import check_name

TEST_SHARE = 0.35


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

    from nucal.models.svm import SVM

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
