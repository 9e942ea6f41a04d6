"""Simulated labelling on data whose labels are known, to see which strategy saves the most."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing
from nucal.experiments import simulation
from nucal.experiments.comparison import Comparison
from nucal.experiments.running import Job, check_cache, digest, run_jobs
from nucal.experiments.search import compare_search
from nucal.experiments.simulation import BASELINE, TEST_SHARE, Split, read_contenders, split_rows
from nucal.features.encoded import Encoded, encode
from nucal.features.options import EncodeOptions
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import require_square
from nucal.models.fitting import kernel_for
from nucal.models.targets import read_targets
from nucal.parallel import check_jobs
from nucal.progress import showing_progress
from nucal.validation import check_count, check_description, check_positive

DEFAULT_STRATEGIES = ("auto", "nuclear", "kmeans")
_BUDGETS = (10, 20, 50, 100, 200)
_LARGEST_EXTRA_BUDGET = 1000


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
    if find is not None:
        if strategies != DEFAULT_STRATEGIES or any(
            given is not None for given in (model, max_pool, max_test, cache)
        ):
            raise InputError(
                "A search is simulated on all the rows, beside random reading. With --find, leave out "
                "--strategy, --model, --max-pool, --max-test and --cache."
            )
        with showing_progress(progress):
            encoded = encode(X, kernel=kernel, options=EncodeOptions.of(encoder))
            return compare_search(
                encoded,
                y,
                find,
                describe=describe,
                budgets=budgets,
                rounds=rounds,
                repeats=repeats,
                seed=seed,
                n_jobs=n_jobs,
            )
    check_description(describe, find)
    repeats, seed = check_count("number of repeats", repeats, least=1), check_count("seed", seed)
    rounds = None if rounds is None else check_count("number of rounds", rounds, least=1)
    draws = check_count("number of random draws", random_draws, least=1)
    names = [model] if isinstance(model, str) else model if isinstance(model, list | tuple) else []
    n_jobs, folder = check_jobs(n_jobs), check_cache(cache)
    models = simulation.read_models(None if names else model)
    for one in [*models.values()] * 2:  # A later model may settle the kernel, which the earlier must suit.
        kernel = kernel_for(one, kernel)
    with showing_progress(progress):
        encoded = encode(X, kernel=kernel, options=EncodeOptions.of(encoder))
        declared = next(filter(None, map(simulation.task_of, models.values())), None)
        labels, task = _read_labels(y, len(encoded.pool), declared if task is None else task)
        models = dict(simulation.named_model(name, task, encoded.kernel) for name in names) or models
        models = simulation.for_task(models, task, encoded.kernel)
        chosen = read_contenders(strategies, rounds=rounds, task=task, kernel=encoded.kernel)
        _, pool_size, test_size = shape = _sizes(labels, test_share, max_pool, max_test)
        splits = _splits(encoded, labels, task, shape, seed, repeats)
        sizes, random_sizes = _read_budgets(budgets, extra_budgets, pool_size)

        runs = {BASELINE: partial(simulation.random_errors, models=models, draws=draws, budgets=random_sizes)}
        for one in chosen:
            runs[one.name] = partial(simulation.strategy_errors, models=models, strategy=one, budgets=sizes)
        jobs = _jobs(splits, runs, _keys(runs) if folder else {})
        results = run_jobs(jobs, repeats * len(runs), "Comparing", n_jobs=n_jobs, cache=folder)

    baseline, *others = (np.stack(results[place :: len(runs)], axis=1) for place in range(len(runs)))
    errors = np.stack([baseline[:, :, np.isin(random_sizes, sizes)], *others], axis=1)
    return Comparison(
        task, tuple(models), tuple(runs), sizes, errors, random_sizes, baseline, pool_size, test_size
    )


def _splits(
    encoded: Encoded, labels: Array, task: str, sizes: tuple[int, int, int], seed: int, repeats: int
) -> Iterator[Split]:
    set_aside, pool_size, test_size = sizes
    is_matrix = encoded.kernel is not None and is_precomputed(encoded.kernel)
    if is_matrix:
        require_square(encoded.pool.shape)
    for repeat in range(repeats):
        pool, test = split_rows(len(labels), set_aside, seed, repeat)
        pool, test = pool[:pool_size], test[:test_size]
        X = encoded.pool.take(np.concatenate([pool, test]))
        X = X[:, pool] if is_matrix else X
        parts = X[: len(pool)], labels[pool], X[len(pool) :], labels[test]
        yield Split(*parts, task, is_matrix, seed * 1000003 + repeat)


def _jobs(splits: Iterable[Split], runs: Mapping[str, Any], keys: Mapping[str, str]) -> Iterator[Job]:
    for split in splits:
        data = digest(split) if keys else None
        for name, run in runs.items():
            yield (partial(run, split), digest(data, keys[name]) if data and name in keys else None)


def _keys(runs: Mapping[str, Any]) -> dict[str, str]:
    keys = {name: key for name, run in runs.items() if (key := digest(run))}
    if unknown := [name for name in runs if name not in keys]:
        warnings.warn(
            f"The runs of {listing(unknown)} are not cached: the strategy or a model refers to something "
            "that cannot be pickled, so a change to it would go unnoticed.",
            stacklevel=3,
        )
    return keys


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


def _sizes(labels: Array, test_share: Any, max_pool: Any, max_test: Any) -> tuple[int, int, int]:
    """Return how many rows are set aside for testing, and the sizes of the pool and the test set."""
    count = len(labels)
    aside = round(min(check_positive("test share", test_share), 1) * count)
    if not 0 < aside < count:
        raise InputError(
            f"A test share of {test_share} sets aside {aside:,} of {count:,} rows. "
            "Use a share between 0 and 1 that leaves rows both for the pool and for testing."
        )
    pool_cap = count if max_pool is None else check_count("largest pool", max_pool, least=1)
    test_cap = count if max_test is None else check_count("largest test set", max_test, least=1)
    return aside, min(count - aside, pool_cap), min(aside, test_cap)


def _read_budgets(budgets: Any, extra: Any, pool_size: int) -> tuple[Array, Array]:
    """Return the budgets, and those at which random picks are tried."""
    if budgets is None:
        budgets = [size for size in _BUDGETS if 2 * size <= pool_size] or [(pool_size + 1) // 2]
    sizes = _counts(budgets, pool_size)
    if not sizes:
        raise InputError("`budgets` is empty. Give at least one number of labels, such as [20, 50].")
    if extra is None:
        most = max(sizes[-1], min(pool_size, _LARGEST_EXTRA_BUDGET))
        extra = [(sizes[0] + 1) // 2, min(2 * sizes[-1], most), min(3 * sizes[-1], most)]
    return np.array(sizes), np.array(sorted({*sizes, *_counts(extra, pool_size)}))


def _counts(budgets: Any, pool_size: int) -> list[int]:
    budgets = budgets.tolist() if isinstance(budgets, np.ndarray) else budgets
    given = budgets if isinstance(budgets, Iterable) and not isinstance(budgets, str) else [budgets]
    sizes = sorted({check_count("budget", size, least=1) for size in given})
    if sizes and sizes[-1] > pool_size:
        raise InputError(
            f"Cannot pick {sizes[-1]:,} rows: with the test rows set aside, the pool has {pool_size:,}. "
            f"Use budgets of {pool_size:,} or less."
        )
    return sizes
