"""nucal assess"""

from pathlib import Path
from typing import Annotated

import nucal
from nucal.cli import options
from nucal.cli.options import TableFlags, number_flag, reads_table
from nucal.cli.outputs import Outputs
from nucal.cli.terminal import print_findings
from nucal.errors import InputError


@reads_table
def assess(
    pool: options.PoolFile,
    *,
    labels: Annotated[list[str], options.LABELS],
    target: options.Target = None,
    task: options.Task = None,
    kernel: options.KernelName = None,
    bandwidth: options.Bandwidth = None,
    regularisation: Annotated[
        float | None,
        number_flag("--regularisation", "R", "Of the kernel ridge model that the bounds are for."),
    ] = None,
    solver: options.Solver = "auto",
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    force: options.Force = False,
    flags: TableFlags,
) -> None:
    """See whether more labels are worth it.

    Tells how well the labelled rows stand for the pool.

    Example: nucal assess pool.csv --labels picks.csv
    """
    outputs = Outputs([], report, inputs=[pool, target, *map(Path, labels)], force=force)

    import numpy as np

    from nucal.cli import loading
    from nucal.tables.cluster import connected
    from nucal.validation import SOLVERS, check_count, check_name

    check_name("solver", solver, SOLVERS)
    chosen_kernel = options.kernel_from(kernel, bandwidth)
    loading.check_one_stream(pool, target, *labels)
    with connected(scheduler):
        loaded = loading.load(pool, labels, flags, task)
        known = loaded.labels
        if not len(known.covered):
            raise InputError(
                "There is nothing to assess: no row is labelled or picked, other than a holdout or rows "
                "marked ?. Run nucal select, and pass its picks as --labels."
            )
        target_rows = None if target is None else loading.read_rows(target, flags)
        encoded = loading.features(loaded.table, loaded.flags, chosen_kernel)
        # The curve follows the rows' order, and the first rows of a sorted pool are unlike the rest.
        rows = np.random.default_rng(check_count("seed", seed)).permutation(known.covered)
        assessment = nucal.assess(
            encoded,
            rows,
            labels=known.of(rows) if known.values else None,
            task=known.task,
            regularisation=regularisation,
            target=target_rows,
            solver=solver,
            seed=seed,
        )
        print_findings(assessment.summary())
        if report is not None:
            from nucal.report.pages import assessment_page

            page = assessment_page(encoded, assessment, table=loaded.table, source=pool.name, seed=seed)
            outputs.report(report, page)
