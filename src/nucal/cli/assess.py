"""nucal assess"""

from typing import Annotated

from nucal.cli import options
from nucal.cli.options import TableFlags, number_flag, reads_table
from nucal.cli.running import check_outputs, opened, require_labels
from nucal.cli.terminal import print_findings


@reads_table
def assess(
    pool: options.PoolFile,
    *,
    labels: Annotated[list[str] | None, options.LABELS] = None,
    find: options.Find = None,
    recall: Annotated[
        float, number_flag("--recall", "R", "The share of its rows that --find must reach.")
    ] = 0.95,
    candidates: Annotated[
        str | None, options.flag("--candidates", "COL", "The column that the search kept within, if any.")
    ] = None,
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
    """See whether more labels are worth it, or a search can stop.

    Tells how good the model is and what more labels would bring; with --find, whether a search can stop.

    Example: nucal assess pool.csv --labels picks.csv
    """
    labels = require_labels(labels, flags)
    check_outputs([], report, [pool, target, *labels], force)
    chosen = options.kernel_from(kernel, bandwidth)
    with opened(
        pool, labels, scheduler, task=task, kernel=chosen, seed=seed, candidates=candidates, **flags
    ) as campaign:
        assessment = campaign.assess(
            find=find, recall=recall, target=target, regularisation=regularisation, solver=solver
        )
        print_findings(assessment.summary())
        if report is not None:
            campaign.report(assessment, report, force=force)
