"""Which rows to label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nucal.features.encoded import Encoded, encode
from nucal.features.inputs import check_positions, encode_target, funds_left, read_limits, warn_of_leaks
from nucal.features.options import EncodeOptions
from nucal.messages import InputError, announce
from nucal.pools import forced_repeats
from nucal.progress import showing_progress
from nucal.resources import thread_limit
from nucal.selection.auto import run_auto
from nucal.selection.holdout import draw_holdout
from nucal.selection.named import MOST_SWEEPS, SEARCHES, STRATEGIES, run_named
from nucal.selection.request import SWEEPS, Request, Selection, as_written, pick_within
from nucal.tables.table import cells_of
from nucal.validation import SOLVERS, TASKS, check_budget, check_count, check_description, check_name


def select(
    pool: Any,
    budget: float,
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
    find: Any = None,
    describe: str | None = None,
    cost: Any = None,
    group: Any = None,
    per_group: int | None = None,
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
        find: A class whose rows to seek, or "highest" or "lowest" for measurements. `labels` lead the search.
        describe: For text, words that describe what `find` seeks.
        cost: A column, which is then no feature, or a positive number for each row. `budget` is in those
            units, and is spent by gain for each unit of cost.
        group, per_group: A column, or a name for each row, and the most rows that any one group may have
            among the picks and `labelled`.
        seed: Drives every use of chance.
        n_jobs: The most threads to use; -1 is every core. By default, as many as BLAS has.
        progress: Whether to show a bar, on a terminal, for anything slow.

    >>> select([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]], 2, strategy="coverage", refine=True).indices
    array([1, 4])
    """
    wish = Wish(budget, 0, strategy, refine, solver, target, find, describe, cost, group, per_group)
    task = None if task is None else check_name("task", task, TASKS)
    with showing_progress(progress), thread_limit(n_jobs):
        options = EncodeOptions(ignore=cost if isinstance(cost, str) else ())
        encoded = encode(pool, kernel=kernel, options=options)
        positions = partial(check_positions, table=encoded.table, allow_repeats=True)
        request = encoded.request(
            0,
            check_positions("labelled", labelled, encoded.table, labels),
            labels,
            task=task,
            candidates=None if candidates is None else positions("candidates", candidates),
            excluded=np.union1d(positions("exclude", exclude), encoded.skipped),
            seed=check_count("seed", seed),
        )
        return pick(encoded, request, wish)


@dataclass(frozen=True)
class Wish:
    """The arguments that `select` and `Campaign.select` share, checked before any slow work."""

    budget: Any
    holdout: int = 0
    strategy: str = "auto"
    refine: bool | int | None = None
    solver: str = "auto"
    target: Any = None
    find: Any = None
    describe: str | None = None
    cost: Any = None
    group: Any = None
    per_group: int | None = None

    def __post_init__(self) -> None:
        check_name("strategy", self.strategy, STRATEGIES)
        check_name("solver", self.solver, SOLVERS)
        check_count("holdout", self.holdout)
        check_description(self.describe, self.find)
        _ = self.count, self.sweeps

    @property
    def count(self) -> int:
        """How many rows to pick, unless their costs decide that."""
        return check_count("budget", self.budget) if self.cost is None else 0

    @property
    def sweeps(self) -> int:
        if self.refine is None:
            return SWEEPS if self.strategy == "auto" else 0
        if isinstance(self.refine, bool | np.bool_):
            sweeps = MOST_SWEEPS if self.refine else 0
        else:
            sweeps = check_count("number of sweeps in `refine`", self.refine)
        if sweeps and self.strategy != "auto" and self.strategy not in SEARCHES:
            raise InputError(
                f"The baseline {self.strategy!r} has no criterion to refine. Leave `refine` out."
            )
        return sweeps


def pick(encoded: Encoded, request: Request, wish: Wish) -> Selection:
    """Draw any holdout and make the picks. `request` says which rows are taken, and with what labels."""
    way = _way_to_pick(encoded, wish, by_labels=request.labels is not None)
    target = encode_target(encoded, wish.target)
    request = replace(request, budget=wish.count, target=target, sweeps=wish.sweeps, solver=wish.solver)
    limits = read_limits(encoded.table, request, wish.budget, wish.cost, wish.group, wish.per_group)
    drawn = draw_holdout(request, int(wish.holdout))
    if len(drawn):
        if wish.cost is not None:
            limits = replace(limits, funds=as_written(funds_left(limits, drawn, request)))
        request = replace(request, excluded=np.union1d(request.excluded, drawn))
    check_budget(request.budget, request.remaining)
    if request.labels is not None:
        warn_of_leaks(encoded, request.labelled, request.labels)
    selection = pick_within(limits, way, request)
    if not (encoded.priors and encoded.priors.columns):  # Guesses tell rows of the same features apart.
        announce(forced_repeats(request.features, selection.indices, request.labelled, lambda: request.free))
    spent = None if wish.cost is None else float(limits.cost_of(np.append(selection.indices, drawn)))
    return replace(selection, holdout=drawn, spent=spent, _cells=cells_of(encoded.table))


def _way_to_pick(encoded: Encoded, wish: Wish, *, by_labels: bool) -> Callable[[Request], Selection]:
    """Choose the strategy. Those that look at labels are imported here, as scikit-learn is slow to load."""
    strategy, find = wish.strategy, wish.find
    if strategy != "auto":
        if by_labels or find is not None:
            raise InputError(
                f"The strategy {strategy!r} never looks at labels. Leave them out, or use --strategy auto."
            )
        return partial(run_named, strategy)
    if find is not None:
        from nucal.find.picks import run_find

        return partial(run_find, encoded=encoded, find=find, describe=wish.describe)
    if by_labels or encoded.can_start:
        from nucal.prediction.rounds import run_informed, run_round

        return partial(run_informed, encoded=encoded) if encoded.can_start else run_round
    return run_auto
