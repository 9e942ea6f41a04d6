"""Which rows to label."""

from typing import Any

import numpy as np

from nucal.api.inputs import bind_with_target
from nucal.errors import InputError
from nucal.parallel import thread_limit
from nucal.progress import showing_progress
from nucal.selection.auto import SWEEPS, run_auto
from nucal.selection.request import Request
from nucal.selection.result import Selection
from nucal.selection.strategies import MOST_SWEEPS, SEARCHES, STRATEGIES, run
from nucal.tables.encoded import encode
from nucal.validation import SOLVERS, TASKS, check_budget, check_count, check_name, check_rows


def select(
    pool: Any,
    budget: int,
    *,
    strategy: str = "auto",
    task: str | None = None,
    kernel: Any = None,
    labelled: Any = None,
    labels: Any = None,
    candidates: Any = None,
    exclude: Any = None,
    refine: bool | int | None = None,
    solver: str = "auto",
    target: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Selection:
    """Choose `budget` rows of the pool to label, most useful first. Rows are positions, from 0.

    Args:
        pool: An array or sparse matrix, used as it is, or a table, which goes through `Encoder`.
            Either may be a path, or a Dask collection.
        strategy: "auto" is whatever measures best, and may improve between releases. "nuclear",
            "discrepancy" and "mmd" are the learners of Viering et al.; "variance" and "coverage" are two
            more criteria; "random", "kmeans" and "kcenter" (Kennard-Stone) are baselines.
        task: "classification" or "regression", which lets "auto" do better.
        kernel: One from `nucal.kernels`. By default a Gaussian at half the median distance, or for "auto"
            one of its own.
        labelled: Rows that have a label, or will. They count as covered, and are not picked.
        labels: One for each of `labelled`, with None for any still to do. "auto" then uses what they say.
        candidates: The only rows that may be picked. The picks still stand for the whole pool.
        exclude: Rows that may not be picked, and do not count as covered.
        refine: True to swap picks until no swap helps (at most 100 sweeps), or a number of sweeps.
            By default none for a named strategy, and two for "auto".
        solver: "exact", "approximate" (samples, cells and low rank), or "auto" to go by size.
        target: Other rows, in the pool's form, for the picks to stand for in place of the pool.
        seed: Drives every use of chance.
        n_jobs: The most threads to use; -1 is every core. By default, as many as BLAS has.
        progress: Whether to show a bar, on a terminal, for anything slow.

    >>> select([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]], 2, strategy="coverage", refine=True).indices
    array([1, 4])
    """
    check_name("strategy", strategy, STRATEGIES)
    check_name("solver", solver, SOLVERS)
    if task is not None:
        check_name("task", task, TASKS)
    if labels is not None and strategy != "auto":
        raise InputError(f"The strategy {strategy!r} never looks at labels. Leave them out, or use 'auto'.")
    budget, seed, sweeps = check_count("budget", budget), check_count("seed", seed), _sweeps(refine, strategy)
    with showing_progress(progress), thread_limit(n_jobs):
        encoded = encode(pool, kernel=kernel)
        count = len(encoded.pool)
        labelled = check_rows("labelled", labelled, count)
        if candidates is not None:
            candidates = check_rows("candidates", candidates, count, allow_repeats=True)
        exclude = check_rows("exclude", exclude, count, allow_repeats=True)
        bound, target = bind_with_target(encoded, target)
        request = Request(bound.pool, bound.kernel, budget, labelled, candidates, exclude, target, seed)
        check_budget(budget, request.remaining)
        if strategy != "auto":
            return run(request, strategy, sweeps=sweeps, solver=solver, reported=bound.reported)
        given = None if encoded.kernel is None else bound.reported
        if labels is None:
            return run_auto(request, task=task, given_kernel=given, sweeps=sweeps, solver=solver)
        from nucal.adaptive.rounds import run_round  # It brings in scikit-learn, which is slow to load.

        return run_round(request, labels, task=task, given_kernel=given, sweeps=sweeps, solver=solver)


def _sweeps(refine: Any, strategy: str) -> int:
    if refine is None:
        return SWEEPS if strategy == "auto" else 0
    if isinstance(refine, bool | np.bool_):
        refine = MOST_SWEEPS if refine else 0
    sweeps = check_count("number of sweeps in `refine`", refine)
    if sweeps and strategy != "auto" and strategy not in SEARCHES:
        raise InputError(f"The baseline {strategy!r} has no criterion to refine. Leave `refine` out.")
    return sweeps
