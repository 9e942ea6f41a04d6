"""nucal select, predict, assess, estimate and agreement, each of which makes one call on a campaign."""

import tempfile
from pathlib import Path
from typing import Any

import nucal
from nucal.cli import flags
from nucal.cli.flags import REQUIRED, Several, flag, switch
from nucal.cli.job import STANDARD_OUTPUT, Job, runs_job
from nucal.cli.terminal import print_findings, print_lines, say
from nucal.messages import InputError, plural
from nucal.tables.writing import check_format

_STRATEGIES = "auto, nuclear, discrepancy, mmd, variance, coverage, random, kmeans or kcenter."
_PICKS = "The picks: .csv, .tsv, .xlsx, .parquet, .json for Label Studio, or - for standard output."
_OVERLAP = "The share of new rows that two labellers get. By default 0.2, until some rows are shared."

_MOST_CLASSES = 12
_MOST_COLUMNS = 5
_PREDICTIONS = "The predictions: .csv, .tsv, .xlsx, .parquet, or - for standard output."
_WITH_LOAD = {"pool", "output", "probabilities", "load", "seed", "scheduler", "force"}  # The rest are to fit.
_WITH_LOAD |= {"id", "embed", "device", "skip_bad_rows", *(each.name for each in flags.READING)}

_WIDTH = "Say how many more labels an interval this wide would take, such as 0.05 for 5 points of a share."
_RULINGS = "Write the rows with their consensus, the disputed first. A label filled in there is a ruling."


@runs_job(
    flags.POOL,
    flag("--budget N", "How many rows to pick, or with --cost how much to spend.", float, REQUIRED),
    flag("-o --output FILE", _PICKS, Path, STANDARD_OUTPUT),
    flags.LABELS,
    flag("--holdout N", "Add N random rows, for an honest score.", int, 0),
    switch("--adaptive", "Let the labels so far steer the picks."),
    *flags.PICKING,
    flags.TARGET,
    flag("--labellers A,B", "Write a file for each of them. The budget then counts answers.", Several),
    flag("--overlap SHARE", _OVERLAP, float),
    flag("--strategy NAME", _STRATEGIES, str, "auto"),
    switch("--refine/--no-refine", "Swap picks while that helps. Only auto does unasked."),
    flags.SOLVER,
)
def select(job: Job, pool: Path, budget: float, **options: Any) -> None:
    """Choose the rows to label.

    Example: nucal select pool.csv --budget 50 -o picks.csv
    """
    from nucal.labels.outputs import path_for
    from nucal.labels.values import names_among
    from nucal.validation import check_count

    output, team = job.output, names_among(options["labellers"])
    advice = f"Fill in nucal_label (? if you cannot), and pass the file{'s' * bool(team)} as --labels."
    if output and output.suffix.lower() == ".json":
        advice = "Import it in Label Studio, label, and pass the export as --labels."
    else:
        check_format(output, options["holdout"] + (0 if options["cost"] else check_count("budget", budget)))
    files = {who: path_for(output, who) for who in team} if output else {}
    job.checked(files.values() or [output], pool, options["target"])
    with job.opened(pool, needs_labels=options["adaptive"]) as campaign:
        picks = campaign.select(budget, **options)
        counts = {file: len(picks.assignments[who]) for who, file in files.items()}
        shares = (f"{file} ({count:,})" for file, count in counts.items() if count)
        job.write(campaign, picks, *_summary(picks), wrote=f"Wrote {', '.join(shares) or output}. {advice}")


def _summary(picks: "nucal.Selection") -> list[str]:
    count, holdout = len(picks.indices), len(picks.holdout)
    method = f"strategy {picks.strategy}, {'refined, ' * picks.refined}{picks.solver} solver"
    extra = f", and drew {holdout:,} more at random as a holdout" if holdout else ""
    lines = [f"Picked {plural(count, 'row')} ({method}){extra}."]
    if holdout and not count:
        lines = [f"Drew {plural(holdout, 'row')} at random as a holdout."]
    return lines if picks.spent is None else [*lines, f"These rows cost {picks.spent:,.12g} in all."]


@runs_job(
    flags.POOL,
    flags.LABELS,
    flag("-o --output FILE", _PREDICTIONS, Path, STANDARD_OUTPUT),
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


@runs_job(
    flags.POOL,
    flags.LABELS,
    flags.FIND,
    flag("--recall R", "The share of its rows that --find must reach.", float, 0.95),
    flags.ACCURACY,
    flag("--candidates COL", "The column that the search kept within, if any."),
    flags.TARGET,
    flag("--regularisation R", "Of the kernel ridge model that the bounds are for.", float),
    flags.SOLVER,
)
def assess(job: Job, pool: Path, **options: Any) -> None:
    """See whether more labels are worth it, or a search can stop.

    Tells how good the model is and what more labels would bring; with --find, whether a search can stop; with
    --accuracy, whether enough of the final labels are shown to be right.

    Example: nucal assess pool.csv --labels picks.csv
    """
    job.checked([], pool, options["target"])
    with job.opened(pool, needs_labels=options["accuracy"] is None) as campaign:
        print_findings((result := campaign.assess(**options)).summary())
        job.write(campaign, result)


@runs_job(
    flags.POOL,
    flags.LABELS,
    flag("--by COL", "Also estimate for each value of this column."),
    flag("--width W", _WIDTH, float),
    flag("-o --output FILE", "Also write the figures as a table: .csv, .tsv, .xlsx or .parquet.", Path),
    flag("--candidates COL", "The column that the holdout was drawn within, if any."),
)
def estimate(job: Job, pool: Path, **options: Any) -> None:
    """Estimate each class's share, or a mean and total.

    The 95% intervals come from the holdout, and hold however poor the model is.

    Example: nucal estimate pool.csv --labels picks.csv --by region
    """
    check_format(job.output)
    job.checked([job.output], pool)
    with job.opened(pool) as campaign:
        print_findings((result := campaign.estimate(**options)).summary())
        job.write(campaign, result, wrote=f"Wrote the table to {job.output}.")


@runs_job(
    flags.POOL,
    flags.LABELS,
    flag("-o --output FILE", _RULINGS, Path),
    flag("--answers FILE", "Write a line for each answer, with its labeller.", Path),
)
def agreement(job: Job, pool: Path, answers: Path | None) -> None:
    """Say how well the labellers agree, how each errs, and which rows are disputed.

    Example: nucal agreement pool.csv --labels picks-*.csv --report agreement.html
    """
    from nucal.campaign.campaign import origin_of

    check_format(job.output)
    check_format(answers)
    outputs = job.checked([job.output, answers], pool)
    with job.opened(pool) as campaign:
        print_findings((result := campaign.agreement()).summary())
        if answers:
            outputs.table(answers, origin_of(campaign, result).answers())
            say(f"Wrote every answer to {answers}.")
        ruling = "To settle a row, fill in nucal_label, and add the file to --labels."
        job.write(campaign, result, wrote=f"Wrote {job.output}. {ruling}")
