"""nucal predict"""

from pathlib import Path
from typing import Annotated

import nucal
from nucal.cli import options
from nucal.cli.options import TableFlags, flag, reads_table
from nucal.cli.outputs import Outputs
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
    model: Annotated[str, flag("--model", "NAME", "ridge, or svm for classes.")] = "ridge",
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
    outputs = Outputs([output], report, inputs=[pool, on, *map(Path, labels)], force=force)

    from nucal.api.predict import MODELS
    from nucal.cli import loading
    from nucal.tables.cluster import connected
    from nucal.tables.picks import prediction_columns
    from nucal.validation import check_name

    check_name("model", model, MODELS)
    chosen_kernel = options.kernel_from(kernel, bandwidth)
    loading.check_one_stream(pool, on, *labels)
    with connected(scheduler):
        loaded = loading.load(pool, labels, flags, task)
        known = loaded.labels
        new = None if on is None else loading.read_rows(on, flags)
        predicted = loaded.table if new is None else new
        check_format(output, len(predicted))
        encoded = loading.features(loaded.table, loaded.flags, chosen_kernel)
        loading.explain_task(known)
        rows = [*known.covered.tolist(), *known.holdout.tolist()]
        prediction = nucal.predict(
            encoded,
            rows,
            known.of(rows),
            task=known.task,
            model=model,
            on=new,
            holdout=known.holdout,
            seed=seed,
        )
        columns = prediction_columns(
            predicted,
            prediction.predictions,
            confidence=prediction.confidence,
            std=prediction.std,
            labels=known.values if new is None else None,
            id=loaded.flags.encoding.id,
        )
        outputs.table(output, columns)
        say(*prediction.summary())
        if output is not None:
            say(f"Wrote {len(prediction):,} predictions to {output}.")
        if report is not None:
            from nucal.report.pages import prediction_page

            page = prediction_page(encoded, prediction, table=loaded.table, source=pool.name, seed=seed)
            outputs.report(report, page)
