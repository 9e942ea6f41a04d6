"""nucal predict"""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nucal
from nucal.cli import options
from nucal.cli.job import Job, runs_job
from nucal.cli.options import flag
from nucal.cli.terminal import print_lines, say
from nucal.errors import InputError
from nucal.tables.writing import check_format

_MOST_CLASSES = 12
_MOST_COLUMNS = 5
_OUTPUT = "The predictions: .csv, .tsv, .xlsx or .parquet. Standard output if not given."


@runs_job
def predict(
    pool: options.PoolFile,
    *,
    labels: options.Labels = None,
    output: Annotated[Path | None, flag("--output", "FILE", _OUTPUT, "-o")] = None,
    on: Annotated[Path | None, flag("--on", "NEW", "Predict this file's rows instead of the pool's.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write the runner-up, and each class's chance.")
    ] = False,
    save: Annotated[Path | None, flag("--save", "MODEL", "Also write the model to this file.")] = None,
    load: Annotated[
        Path | None, flag("--load", "MODEL", "Predict with this saved model, and no labels.")
    ] = None,
    model: Annotated[
        str | None, flag("--model", "NAME", "auto (the default), ridge, or for classes svm or tuned.")
    ] = None,
    use_holdout: Annotated[
        bool, Option("--use-holdout", help="Learn from the holdout too, and score it by cross-validation.")
    ] = False,
    job: Job,
) -> None:
    """Fit a model to the labels, and predict every row.

    Example: nucal predict pool.csv --labels picks.csv -o predictions.csv
    """
    output = options.file_or_none(output)
    check_format(output)
    job.check_files([output, save], [pool, on, load, *(labels or [])])
    if load is not None:
        _refuse_fitting(job, labels=labels, on=on, save=save, model=model, use_holdout=use_holdout)
        _predict_with_saved(load, pool, output, probabilities, job)
        return
    from nucal.campaign.campaign import origin_of, setup_of

    with job.opened(pool, job.required(labels)) as campaign:
        check_format(output, len(setup_of(campaign).table) if on is None else 0)
        prediction = campaign.predict(model=model, on=on, use_holdout=use_holdout or None)
        if save is not None:
            prediction.save(save, force=job.force)
        job.write_table(campaign, prediction, output, probabilities)
        say(*prediction.summary(), *_details(prediction, bool(setup_of(campaign).table.columns)))
        if output is not None:
            origin = origin_of(campaign, prediction)
            rows = origin.table if origin.other is None else origin.other
            say(f"Wrote {len(rows):,} predictions to {output}.")
        if save is not None:
            say(f"Wrote the model to {save}. Give it to nucal predict as --load.")
        job.write_report(campaign, prediction)


def _details(prediction: Any, has_columns: bool) -> list[str]:
    """Return the scores of a few classes, and the columns that matter. The report has all."""
    from nucal.prediction.learned import telling_left_out

    if not isinstance(prediction, nucal.Prediction):
        return []
    scores = prediction.class_scores if prediction.holdout or telling_left_out(prediction) else None
    shares = list(prediction.importance.items()) if has_columns else []
    lines = str(scores).splitlines() if scores is not None and len(scores.classes) <= _MOST_CLASSES else []
    if len(shares) > 1:
        leading = ", ".join(
            f"{name!r} ({share:.0%})" for name, share in shares[:_MOST_COLUMNS] if share >= 0.01
        )
        lines.append(f"The answers depend most on {leading}.")
    return lines


def _refuse_fitting(job: Job, **own: Any) -> None:
    """Refuse the flags that only a new fit could use."""
    fitting = own | {name: getattr(job, name) for name in ("task", "kernel", "bandwidth", "report")}
    fitting |= {name: job.flags[name] for name in options.names_in(options.LabelFlags)}
    encoding = job.flags["encoder"].stated().keys() - {"id", "embed", "skip_bad_rows"}
    if given := [*(name for name, value in fitting.items() if value), *sorted(encoding)]:
        name = "no-scale" if given[0] == "scale" else given[0].replace("_", "-")
        raise InputError(f"--load takes a model that is fitted already. Leave out --{name}.")


def _predict_with_saved(model: Path, rows: Path, output: Path | None, probabilities: bool, job: Job) -> None:
    from nucal.pools.cluster import connected

    encoder = job.flags["encoder"]
    saved = nucal.load(model, embed=encoder.embed, skip_bad_rows=encoder.skip_bad_rows, device=encoder.device)
    # Standard output gets the lines only once all are made, so that a failure prints none.
    with connected(job.scheduler), tempfile.TemporaryDirectory(prefix="nucal-") as folder:
        table, path = job.read(rows), output or Path(folder, "predictions.csv")
        findings = saved.export(table, path, probabilities=probabilities, id=encoder.id, force=job.force)
        if output is None:
            with path.open(encoding="utf-8-sig", newline="") as lines:
                print_lines(lines)
    say(*findings, *[f"Wrote {len(table):,} predictions to {output}."] * (output is not None))
