"""nucal predict"""

import tempfile
from pathlib import Path
from typing import Any

import nucal
from nucal.cli.flags import LABELS, POOL, READING, flag, switch
from nucal.cli.job import STANDARD_OUTPUT, Job, runs_job
from nucal.cli.terminal import print_lines, say
from nucal.messages import InputError
from nucal.tables.writing import check_format

_MOST_CLASSES = 12
_MOST_COLUMNS = 5
_OUTPUT = "The predictions: .csv, .tsv, .xlsx, .parquet, or - for standard output."
_WITH_LOAD = {"pool", "output", "probabilities", "load", "seed", "scheduler", "force"}  # The rest are to fit.
_WITH_LOAD |= {"id", "embed", "device", "skip_bad_rows", *(each.name for each in READING)}


@runs_job(
    POOL,
    LABELS,
    flag("-o --output FILE", _OUTPUT, Path, STANDARD_OUTPUT),
    flag("--on NEW", "Predict this file's rows instead of the pool's.", Path),
    switch("--probabilities", "Also write the runner-up, and each class's chance."),
    flag("--save MODEL", "Also write the model to this file.", Path),
    flag("--load MODEL", "Predict with this saved model, and no labels.", Path),
    flag("--model NAME", "auto (the default), ridge, or for classes svm or tuned."),
    switch("--use-holdout", "Learn from the holdout too, and score it by cross-validation."),
)
def predict(job: Job, pool: Path, on: Path | None, save: Path | None, load: Path | None, **how: Any) -> None:
    """Fit a model to the labels, and predict every row.

    Example: nucal predict pool.csv --labels picks.csv -o predictions.csv
    """
    check_format(job.output)
    job.checked([job.output, save], pool, on, load)
    if load:
        _predict_with_saved(job, load, pool, how["probabilities"])
        return
    from nucal.campaign.campaign import origin_of, setup_of

    with job.opened(pool) as campaign:
        table = setup_of(campaign).table
        check_format(job.output, 0 if on else len(table))
        found = campaign.predict(model=how["model"], on=on, use_holdout=how["use_holdout"] or None)
        if save:
            found.save(save, force=job.force)
            say(f"Wrote the model to {save}. Give it to nucal predict as --load.")
        other = origin_of(campaign, found).other
        wrote = f"Wrote {len(table if other is None else other):,} predictions to {job.output}."
        job.write(campaign, found, *found.summary(), *_details(found, bool(table.columns)), wrote=wrote)


def _details(prediction: Any, has_columns: bool) -> list[str]:
    """Return the scores of a few classes, and the columns that matter. The report has all."""
    from nucal.prediction.learned import telling_left_out

    if not isinstance(prediction, nucal.Prediction):
        return []
    scores = prediction.class_scores if prediction.holdout or telling_left_out(prediction) else None
    shares = list(prediction.importance.items()) if has_columns else []
    lines = str(scores).splitlines() if scores is not None and len(scores.classes) <= _MOST_CLASSES else []
    if len(shares) > 1:
        leading = (f"{name!r} ({share:.0%})" for name, share in shares[:_MOST_COLUMNS] if share >= 0.01)
        lines.append(f"The answers depend most on {', '.join(leading)}.")
    return lines


def _predict_with_saved(job: Job, model: Path, rows: Path, probabilities: bool) -> None:
    from nucal.pools import connected

    given, output = job.given, job.output
    if fitting := [name.replace("_", "-") for name in given if given[name] and name not in _WITH_LOAD]:
        raise InputError(f"--load takes a model that is fitted already. Leave out --{fitting[0]}.")
    saved = nucal.load(model, **{name: given[name] for name in ("embed", "skip_bad_rows", "device")})
    # Standard output gets the lines only once all are made, so that a failure prints none.
    with connected(given["scheduler"]), tempfile.TemporaryDirectory(prefix="nucal-") as folder:
        table, path = job.read(rows), output or Path(folder, "predictions.csv")
        findings = saved.export(table, path, probabilities=probabilities, id=given["id"], force=job.force)
        if output is None:
            with path.open(encoding="utf-8-sig", newline="") as lines:
                print_lines(lines)
    say(*findings, *[f"Wrote {len(table):,} predictions to {output}."] * (output is not None))
