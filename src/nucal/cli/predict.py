"""nucal predict"""

from pathlib import Path
from typing import Annotated

from nucal.cli import options
from nucal.cli.options import TableFlags, flag, reads_table
from nucal.cli.running import check_outputs, opened, write_result
from nucal.cli.terminal import say
from nucal.tables.export import check_format

_OUTPUT = "The predictions: .csv, .tsv, .xlsx or .parquet. Standard output if not given."


@reads_table
def predict(
    pool: options.PoolFile,
    *,
    labels: Annotated[list[str], options.LABELS],
    output: Annotated[Path | None, flag("--output", "FILE", _OUTPUT, "-o")] = None,
    on: Annotated[Path | None, flag("--on", "NEW", "Predict this file's rows instead of the pool's.")] = None,
    task: options.Task = None,
    model: Annotated[
        str | None, flag("--model", "NAME", "auto (the default), ridge, or svm for classes.")
    ] = None,
    kernel: options.KernelName = None,
    bandwidth: options.Bandwidth = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    force: options.Force = False,
    flags: TableFlags,
) -> None:
    """Fit a model to the labels, and predict every row.

    Example: nucal predict pool.csv --labels picks.csv -o predictions.csv
    """
    output = options.file_or_none(output)
    check_format(output)
    check_outputs([output], report, [pool, on, *labels], force)
    chosen = options.kernel_from(kernel, bandwidth)
    with opened(pool, labels, scheduler, task=task, kernel=chosen, seed=seed, **flags) as campaign:
        check_format(output, len(campaign._table) if on is None else 0)
        prediction = campaign.predict(model=model, on=on)
        write_result(campaign, prediction, output, force)
        say(*prediction.summary())
        if output is not None:
            say(f"Wrote {len(prediction):,} predictions to {output}.")
        if report is not None:
            campaign.report(prediction, report, force=force)
