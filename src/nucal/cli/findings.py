"""nucal assess, estimate and agreement, which print what the labels show."""

from pathlib import Path
from typing import Any

from nucal.cli.flags import ACCURACY, FIND, LABELS, POOL, SOLVER, TARGET, flag
from nucal.cli.job import Job, runs_job
from nucal.cli.terminal import print_findings, say
from nucal.tables.writing import check_format

_WIDTH = "Say how many more labels an interval this wide would take, such as 0.05 for 5 points of a share."
_RULINGS = "Write the rows with their consensus, the disputed first. A label filled in there is a ruling."


@runs_job(
    POOL,
    LABELS,
    FIND,
    flag("--recall R", "The share of its rows that --find must reach.", float, 0.95),
    ACCURACY,
    flag("--candidates COL", "The column that the search kept within, if any."),
    TARGET,
    flag("--regularisation R", "Of the kernel ridge model that the bounds are for.", float),
    SOLVER,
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
    POOL,
    LABELS,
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
    POOL,
    LABELS,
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
