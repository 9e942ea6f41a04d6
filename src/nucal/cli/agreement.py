"""nucal agreement"""

from pathlib import Path
from typing import Annotated

from nucal.cli import options
from nucal.cli.job import Job, runs_job
from nucal.cli.options import flag
from nucal.cli.terminal import print_findings, say
from nucal.tables.writing import check_format

_OUTPUT = "Write the rows with their consensus, the disputed first. A label filled in there is a ruling."
_ANSWERS = "Write a line for each answer, with its labeller."


@runs_job
def agreement(
    pool: options.PoolFile,
    *,
    labels: options.Labels = None,
    output: Annotated[Path | None, flag("--output", "FILE", _OUTPUT, "-o")] = None,
    answers: Annotated[Path | None, flag("--answers", "FILE", _ANSWERS)] = None,
    job: Job,
) -> None:
    """Say how well the labellers agree, how each errs, and which rows are disputed.

    Example: nucal agreement pool.csv --labels picks-*.csv --report agreement.html
    """
    from nucal.campaign.campaign import origin_of, setup_of
    from nucal.labels.outputs import Outputs

    labels, output = job.required(labels), options.file_or_none(output)
    check_format(output)
    check_format(answers)
    job.check_files([output, answers], [pool, *labels])
    with job.opened(pool, labels) as campaign:
        result = campaign.agreement()
        print_findings(result.summary())
        if output is not None:
            campaign.export(result, output, force=job.force)
            say(f"Wrote {output}. To settle a row, fill in nucal_label, and add the file to --labels.")
        if answers is not None:
            Outputs([answers], inputs=setup_of(campaign).inputs, force=job.force).table(
                answers, origin_of(campaign, result).answers()
            )
            say(f"Wrote every answer to {answers}.")
        job.write_report(campaign, result)
