"""Simulated labelling on data whose labels are known, to see which strategy saves the most."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from nucal.adaptive.learner import Uncertainty
from nucal.adaptive.version_space import split_separators
from nucal.arrays import Array, Indices, Matrix, distinct_rows
from nucal.experiments.comparison import RECALL, Comparison, SearchComparison
from nucal.experiments.running import TEST_SHARE, run_all, split_rows
from nucal.features.encoded import Encoded, encode
from nucal.features.options import EncodeOptions
from nucal.find.aim import read_aim
from nucal.find.picks import run_find
from nucal.find.rule import first_stop
from nucal.kernels.base import Kernel, is_precomputed
from nucal.kernels.binding import require_square
from nucal.messages import InputError, TableWarning, listing
from nucal.models.auto import AutoClassifier, AutoRegressor
from nucal.models.committee.survey import Survey
from nucal.models.fitting import blaming, fit_to_classes, kernel_for, narrowed, seeded
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
from nucal.models.svm import SVM
from nucal.models.targets import label_list, read_targets
from nucal.picking.select import select
from nucal.pools import ArrayPool
from nucal.progress import showing_progress
from nucal.selection.named import STRATEGIES
from nucal.validation import check_count, check_description, check_name, check_positive, check_rows

DEFAULT_STRATEGIES = ("auto", "nuclear", "kmeans")
_BASELINE = "random"
_LABEL_DRIVEN, _LABEL_DRIVEN_ROUNDS = ("adaptive", "uncertainty", "version-space"), 5
_NAMES = (*STRATEGIES, *_LABEL_DRIVEN)
# Plain greedy: the picks for a smaller budget, or an earlier round, begin those for a larger one.
_NESTED = ("nuclear", "discrepancy", "mmd", "variance", "coverage", "kcenter")
_BUDGETS = (10, 20, 50, 100, 200)
_LARGEST_EXTRA_BUDGET = 1000
_SHARES = (0.02, 0.05, 0.1, 0.2, 0.5)  # Of the pool: the default budgets of a search.
_BEST = 100
_SMALLEST_BATCH, _GROWTH = 10, 10  # By default a search reads a tenth as many rows again, or ten, at a time.

_Pick = Callable[..., Any]


def compare(
    X: Any,
    y: Any,
    *,
    strategies: Iterable[str | Callable[..., Any]] | Mapping[str, Any] = DEFAULT_STRATEGIES,
    budgets: Iterable[int] | int | None = None,
    repeats: int = 10,
    task: str | None = None,
    model: Any = None,
    kernel: Any = None,
    encoder: Any = None,
    rounds: int | None = None,
    test_share: float = TEST_SHARE,
    max_pool: int | None = None,
    max_test: int | None = None,
    random_draws: int = 5,
    extra_budgets: Iterable[int] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    cache: str | os.PathLike[str] | None = None,
    find: Any = None,
    describe: str | None = None,
) -> Any:
    """Hide the labels `y`, let each strategy pick, fit a model to the picks, and measure its test error.

    Parameters
    ----------
    X, y : rows, as `select` takes them, and a label for every one. X must not hold the label.
    strategies : names, and callables `(X, budget, *, labelled, labels, seed)` that return `budget` new
        positions in X; in a list, or a dict by name. Random picks are always the baseline.
    budgets : numbers of labels. By default those of 10, 20, 50, 100 and 200 that are within half the pool.
    repeats : random splits into a pool and a test set. Every strategy sees the same ones.
    task : "classification" or "regression"; by default what the model or else the labels suggest.
    model : a scikit-learn estimator, or a dict of them to be scored on the same picks. None is kernel ridge.
        Or one or more of the names "auto", "ridge", "svm", "linear" and "forest".
    kernel : for the named strategies, and for kernel ridge.
    encoder : an unfitted `Encoder`, if X is a table.
    rounds : a budget is spent in this many equal parts, each with the labels so far in sight.
        By default 5 for the named strategies that look at labels, and 1 for all others.
    test_share, max_pool, max_test : the share of rows set aside for testing, and caps on the rows used.
    random_draws : the baseline is the mean of this many random sets in each split.
    extra_budgets : where else to try random picks, so that labels saved can be read off their curve.
        By default half the smallest budget, and two and three times the largest, up to 1,000 labels.
    seed, n_jobs, progress : the result depends on the seed, and not on the number of workers.
    cache : a folder for finished runs, from which an interrupted comparison resumes.
    find, describe : simulate a search, as `select` makes it, and count what it finds beside random reading.
    """
    check_description(describe, find)
    is_tailored = any(given is not None for given in (model, max_pool, max_test, cache))
    if find is not None and (is_tailored or strategies != DEFAULT_STRATEGIES):
        raise InputError(
            "A search is simulated on all the rows, beside random reading. With --find, leave out "
            "--strategy, --model, --max-pool, --max-test and --cache."
        )
    repeats, seed = check_count("number of repeats", repeats, least=1), check_count("seed", seed)
    rounds = None if rounds is None else check_count("number of rounds", rounds, least=1)
    draws, models = check_count("number of random draws", random_draws, least=1), _read_models(model)
    seeds = range(seed * 1000003, seed * 1000003 + repeats)
    for one in [*models.values()] * 2:  # A later model may settle the kernel, which the earlier must suit.
        kernel = kernel_for(one, kernel)
    with showing_progress(progress):
        encoded = encode(X, kernel=kernel, options=EncodeOptions.of(encoder))
        if find is not None:
            return _search(encoded, y, find, describe, budgets, rounds, seeds, n_jobs)
        declared = next(filter(None, map(_task_of, models.values())), None)
        labels, task = _read_labels(y, len(encoded.pool), declared if task is None else task)
        models = dict(_ready(name, one, task, encoded.kernel) for name, one in models.items())
        set_aside, pool_size, test_size = _sizes(len(labels), test_share, max_pool, max_test)
        sizes, random_sizes = _read_budgets(budgets, extra_budgets, pool_size)

        def split(repeat: int) -> _Split:
            pool, test = split_rows(len(labels), set_aside, seed, repeat)
            return _Split.of(encoded, labels, pool[:pool_size], test[:test_size], task, seeds[repeat])

        runs = {_BASELINE: partial(_random_errors, models, random_sizes, draws)}
        for name, what in _read_strategies(strategies).items():
            pick = what if callable(what) else partial(_built_in, what, task, encoded.kernel)
            count = rounds or (_LABEL_DRIVEN_ROUNDS if what in _LABEL_DRIVEN else 1)
            runs[name] = partial(_errors, models, sizes, name, pick, None if what in _NESTED else count)
        results = run_all(runs, map(split, range(repeats)), repeats, "Comparing", n_jobs, cache)

    baseline, *others = (own.swapaxes(0, 1) for own in results.values())
    errors = np.stack([baseline[:, :, np.isin(random_sizes, sizes)], *others], axis=1)
    return Comparison(
        task, tuple(models), tuple(runs), sizes, errors, random_sizes, baseline, pool_size, test_size
    )


def _read_labels(y: Any, count: int, task: str | None) -> tuple[Array, str]:
    targets = read_targets(y, count, task)
    if (blank := np.setdiff1d(np.arange(count), targets.known)).size:
        raise InputError(
            f"{len(blank):,} of the {count:,} labels are missing (row {listing(blank)}). "
            "A comparison needs every label: leave those rows out."
        )
    labels = targets.labels
    if (labels == labels[0]).all():
        raise InputError(
            f"Every label is {listing(labels[:1])}, so there is nothing to learn. Check the labels."
        )
    if targets.classes is not None and (labels.dtype == object or (labels % 1).any()):
        labels = labels.astype(str)  # Classifiers take neither fractions nor mixed types for classes.
    return labels, targets.task


def _sizes(count: int, test_share: Any, max_pool: Any, max_test: Any) -> tuple[int, int, int]:
    """Return how many rows are set aside for testing, and the sizes of the pool and the test set."""
    aside = round(min(check_positive("test share", test_share), 1) * count)
    if not 0 < aside < count:
        raise InputError(
            f"A test share of {test_share} sets aside {aside:,} of {count:,} rows. "
            "Use a share between 0 and 1 that leaves rows both for the pool and for testing."
        )
    pool_cap = count if max_pool is None else check_count("largest pool", max_pool, least=1)
    test_cap = count if max_test is None else check_count("largest test set", max_test, least=1)
    return aside, min(count - aside, pool_cap), min(aside, test_cap)


def _check_budgets(budgets: Any, pool_size: int, *more: int) -> Array:
    """Return one or more numbers of labels, together with any `more`, rising."""
    budgets = budgets.tolist() if isinstance(budgets, np.ndarray) else budgets
    given = budgets if isinstance(budgets, Iterable) and not isinstance(budgets, str) else [budgets]
    sizes = np.unique([check_count("budget", size, least=1) for size in (*given, *more)])
    if not len(sizes):
        raise InputError("`budgets` is empty. Give at least one number of labels, such as [20, 50].")
    if sizes[-1] > pool_size:
        raise InputError(
            f"Cannot pick {sizes[-1]:,} rows: without any test rows and unlabelled ones, the pool has "
            f"{pool_size:,}. Use budgets of {pool_size:,} or less."
        )
    return sizes


def _read_budgets(budgets: Any, extra: Any, pool_size: int) -> tuple[Array, Array]:
    """Return the budgets, and those at which random picks are tried."""
    usual = [size for size in _BUDGETS if 2 * size <= pool_size] or [(pool_size + 1) // 2]
    sizes = _check_budgets(usual if budgets is None else budgets, pool_size)
    if extra is None:
        most = max(sizes[-1], min(pool_size, _LARGEST_EXTRA_BUDGET))
        extra = [(sizes[0] + 1) // 2, min(2 * sizes[-1], most), min(3 * sizes[-1], most)]
    return sizes, _check_budgets(extra, pool_size, *sizes)


@dataclass(frozen=True, eq=False)
class _Split:
    """A pool to pick from, and test rows on which to score a model that is fitted to the picks alone."""

    pool: Matrix
    labels: Array
    test: Matrix
    test_labels: Array
    task: str
    is_precomputed: bool  # If so, the columns of both matrices are the pool's rows.
    seed: int

    @classmethod
    def of(cls, encoded: Encoded, labels: Array, pool: Indices, test: Indices, task: str, seed: int) -> Self:
        X = encoded.pool.take(np.concatenate([pool, test]))
        if is_matrix := encoded.kernel is not None and is_precomputed(encoded.kernel):
            require_square(encoded.pool.shape)
            X = X[:, pool]
        return cls(X[: len(pool)], labels[pool], X[len(pool) :], labels[test], task, is_matrix, seed)

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(ArrayPool(self.pool), self.seed)

    def errors(self, models: Mapping[str, Any], picks: list[Indices]) -> Array:
        """Return the (models, picks) test errors."""
        return np.array([[self._error(*named, np.sort(rows)) for rows in picks] for named in models.items()])

    def _error(self, name: str, model: Any, rows: Indices) -> float:
        with blaming(name, len(rows), "Use larger budgets, or change the model"):
            predicted = np.asarray(self._predict(model, rows)).reshape(self.test_labels.shape)
            if self.task == "classification":
                return float(np.mean(predicted != self.test_labels))
            if not np.isfinite(predicted).all():
                raise ValueError("it predicts NaN or infinity")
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


def _random_errors(models: Mapping[str, Any], budgets: Array, draws: int, split: _Split) -> Array:
    """Return the (models, budgets) test errors of random picks, averaged over `draws`."""
    orders = (rng.permutation(len(split.labels)) for rng in np.random.default_rng(split.seed).spawn(draws))
    errors = [split.errors(models, [order[:budget] for budget in budgets]) for order in orders]
    return np.asarray(np.mean(errors, axis=0))


def _errors(
    models: Mapping[str, Any], budgets: Array, name: str, pick: _Pick, rounds: int | None, split: _Split
) -> Array:
    """Return a strategy's (models, budgets) test errors. With no `rounds`, one order serves every budget."""
    if rounds is None:
        order = _spend(name, pick, split, int(budgets[-1]), 1)
        return split.errors(models, [order[:budget] for budget in budgets])
    return split.errors(models, [_spend(name, pick, split, n, min(rounds, n)) for n in budgets.tolist()])


def _spend(name: str, pick: _Pick, split: _Split, budget: int, rounds: int) -> Indices:
    X, y, labelled = split.pool, split.labels, np.empty(0, np.intp)
    for done in range(1, rounds + 1):
        size = -(-budget * done // rounds) - len(labelled)
        # Copies, since a user's strategy may write to what it is given.
        answer = pick(X.copy(), size, labelled=labelled.copy(), labels=y[labelled], seed=split.seed)
        try:
            rows = check_rows("picks", getattr(answer, "indices", answer), len(y))
            if len(rows) != size:
                raise InputError(f"It gave {len(rows)} rows for a budget of {size}. Make it return {size}.")
            if (again := np.intersect1d(rows, labelled)).size:
                raise InputError(f"It picked row {listing(again)} again. Make it return only new positions.")
        except InputError as error:
            raise InputError(f"The picks of the strategy {name!r} cannot be used. {error}") from error
        labelled = np.append(labelled, rows)
    return labelled


def _built_in(name: str, task: str, kernel: Kernel | None, X: Matrix, budget: int, **given: Any) -> Any:
    """Pick by a named strategy, from what a user's own would be given."""
    if name in STRATEGIES or name == "adaptive":
        labels = given.pop("labels")
        given |= {"strategy": name} if name in STRATEGIES else {"labels": labels if len(labels) else None}
        return select(X, budget, task=task, kernel=kernel, **given)
    if task != "classification":
        raise InputError(f"The strategy {name!r} needs classes, but the task is {task}. Use 'adaptive'.")
    return (Uncertainty(kernel=kernel) if name == "uncertainty" else split_separators)(X, budget, **given)


def _read_strategies(given: Any) -> dict[str, Any]:
    """Return the strategies besides the baseline by title, from names and callables in a list or a dict."""
    named = {str(name): what for name, what in given.items()} if isinstance(given, Mapping) else _named(given)
    if named.pop(_BASELINE, _BASELINE) != _BASELINE:
        raise InputError(f"{_BASELINE!r} is the name of the baseline. Give your strategy another name.")
    for name, what in named.items():
        if not callable(what):
            check_name("strategy", what, _NAMES)
            continue
        try:
            with suppress(ValueError):  # Compiled functions may have no signature to check.
                inspect.signature(what).bind(None, 1, labelled=None, labels=None, seed=0)
        except TypeError as error:
            cure = "Make it take (X, budget, *, labelled, labels, seed)"
            raise InputError(f"The strategy {name!r} cannot be called: {error}. {cure}.") from error
    return named


def _named(given: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for what in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        function = what.func if isinstance(what, partial) else what
        name = stem = what if isinstance(what, str) else getattr(function, "__name__", type(what).__name__)
        count = 1
        while callable(what) and (name in named or name in _NAMES):
            name = f"{stem} {(count := count + 1)}"
        named[name] = what
    return named


def _read_models(given: Any) -> dict[str, Any]:
    """Return models by title. Ours stay names until the task is known, and None is kernel ridge."""
    if isinstance(given, str | list | tuple) and given:
        return {str(name): str(name) for name in ([given] if isinstance(given, str) else given)}
    if not isinstance(given, Mapping):
        given = {"kernel ridge" if given is None else type(given).__name__: given}
    if not given:
        raise InputError("`model` is an empty dict. Give at least one model, or None for kernel ridge.")
    for model in given.values():
        if isinstance(model, type):
            raise InputError(f"The model is the class {model.__name__}. Call it: {model.__name__}().")
        if model is not None and not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(f"The model {model!r} lacks fit or predict. Use a scikit-learn estimator.")
    return {str(name): model for name, model in given.items()}


def _ready(title: str, model: Any, task: str, kernel: Kernel | None) -> tuple[str, Any]:
    """Return a model's title and an unfitted estimator, if it suits the task."""
    if task == "classification":
        auto, ridge, forest = AutoClassifier(kernel), KernelRidgeClassifier(kernel), RandomForestClassifier()
        linear = "logistic regression", LogisticRegression(max_iter=1000)
    else:
        auto, ridge, forest = AutoRegressor(kernel), KernelRidge(kernel), RandomForestRegressor()
        linear = "linear ridge", RidgeCV(np.logspace(-4, 4, 17))
    ours = {
        "auto": ("auto", ridge if kernel and is_precomputed(kernel) else auto),
        "ridge": ("kernel ridge", ridge),
        "svm": ("SVM", SVM(kernel)),
        "linear": linear,
        "forest": ("random forest", forest),
    }
    if isinstance(model, str):
        title, model = ours[check_name("model", model, ours)]
    if _task_of(model) not in (None, task):
        raise InputError(f"The model {title!r} is for {_task_of(model)}, but the task is {task}. Change one.")
    return title, ridge if model is None else clone(model, safe=False)


def _task_of(model: Any) -> str | None:
    """Return the task that a model declares, if it does."""
    if not isinstance(model, BaseEstimator):
        return None
    return "classification" if is_classifier(model) else "regression" if is_regressor(model) else None


def _search(
    encoded: Encoded, y: Any, find: Any, describe: Any, budgets: Any, rounds: Any, seeds: range, n_jobs: Any
) -> SearchComparison:
    """Hide the labels `y` and search from nothing, among the rows whose label is not blank.

    The largest budget is spent in `rounds` equal batches, or by default in batches that grow. Without
    budgets, a class is searched to the end. The best measurements are the top hundred, or top tenth if fewer.
    """
    labels = np.array(label_list(y, len(encoded.pool)), object)
    aim = read_aim(find, labels, len(labels))
    count, is_sought = len(aim.known), np.zeros(len(labels), bool)
    if not count or (aim.values == aim.values[0]).all():
        raise InputError(
            f"Seeking {aim.name!r} tells no rows apart: the labels are "
            f"{listing(dict.fromkeys(labels[aim.known])) or 'blank'}. Check --find and the labels."
        )
    if aim.sign:
        values = aim.sign * aim.values
        is_sought[aim.known] = values >= np.sort(values)[-min(_BEST, -(-count // 10))]
    else:
        is_sought[aim.known] = aim.values
    shares = _SHARES[:-2] if aim.sign else _SHARES
    usual = [max(int(float(f"{share * count:.1g}")), 1) for share in shares]
    sizes = _check_budgets(usual if budgets is None else budgets, count)
    most = count if budgets is None and not aim.sign else int(sizes[-1])
    batch = -(-most // rounds) if rounds else 0

    def search(seed: int) -> Array:
        """Return whether each row read was a sought one."""
        # The first picks hardly depend on the seed, so they come from a random half: each search starts anew.
        half = np.random.default_rng(seed).permutation(aim.known)[: max(count // 2, batch, _SMALLEST_BATCH)]
        read, among = np.empty(0, np.intp), np.sort(half)
        while len(read) < most and is_sought[read].sum() < is_sought.sum():
            size = min(batch or max(_SMALLEST_BATCH, len(read) // _GROWTH), most - len(read))
            request = encoded.request(size, read, labels[read], candidates=among, seed=seed)
            with warnings.catch_warnings(action="ignore", category=TableWarning):  # No example is seen yet.
                read, among = np.append(read, run_find(request, encoded, find, describe).indices), aim.known
        return np.pad(is_sought[read], (0, most - len(read)))

    hits = run_all({"find": search}, seeds, len(seeds), "Searching", n_jobs)["find"]
    stops = np.array([first_stop(run, RECALL) for run in hits]) if most == count and not aim.sign else None
    return SearchComparison(aim.name, int(is_sought.sum()), count, sizes, hits.cumsum(axis=1), stops)
