"""Which rows to label."""

from typing import Any

from nucal.api.inputs import bind_with_target
from nucal.progress import showing_progress
from nucal.selection.request import Request
from nucal.selection.result import Selection
from nucal.selection.strategies import MOST_SWEEPS, STRATEGIES, run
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
    """Choose `budget` rows of the pool to label."""
    check_name("strategy", strategy, STRATEGIES)
    check_name("solver", solver, SOLVERS)
    if task is not None:
        check_name("task", task, TASKS)
    with showing_progress(progress):
        encoded = encode(pool, kernel=kernel)
        count = len(encoded.pool)
        bound, target = bind_with_target(encoded, target)
        request = Request(
            bound.pool,
            bound.kernel,
            check_count("budget", budget),
            check_rows("labelled", labelled, count),
            None if candidates is None else check_rows("candidates", candidates, count, allow_repeats=True),
            check_rows("exclude", exclude, count, allow_repeats=True),
            target,
            check_count("seed", seed),
        )
        check_budget(budget, request.remaining)
        sweeps = MOST_SWEEPS if refine is True else int(refine or 0)
        if strategy == "auto":
            strategy, sweeps = "variance", 2
        return run(request, strategy, sweeps=sweeps, solver=solver, reported=bound.reported)
