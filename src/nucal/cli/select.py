"""nucal select"""

from pathlib import Path
from typing import Any

import nucal
from nucal.cli.flags import LABELS, PICKING, POOL, REQUIRED, SOLVER, TARGET, Several, flag, switch
from nucal.cli.job import STANDARD_OUTPUT, Job, runs_job
from nucal.messages import plural
from nucal.tables.writing import check_format

_STRATEGIES = "auto, nuclear, discrepancy, mmd, variance, coverage, random, kmeans or kcenter."
_OUTPUT = "The picks: .csv, .tsv, .xlsx, .parquet, .json for Label Studio, or - for standard output."
_OVERLAP = "The share of new rows that two labellers get. By default 0.2, until some rows are shared."


@runs_job(
    POOL,
    flag("--budget N", "How many rows to pick, or with --cost how much to spend.", float, REQUIRED),
    flag("-o --output FILE", _OUTPUT, Path, STANDARD_OUTPUT),
    LABELS,
    flag("--holdout N", "Add N random rows, for an honest score.", int, 0),
    switch("--adaptive", "Let the labels so far steer the picks."),
    *PICKING,
    TARGET,
    flag("--labellers A,B", "Write a file for each of them. The budget then counts answers.", Several),
    flag("--overlap SHARE", _OVERLAP, float),
    flag("--strategy NAME", _STRATEGIES, str, "auto"),
    switch("--refine/--no-refine", "Swap picks while that helps. Only auto does unasked."),
    SOLVER,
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
