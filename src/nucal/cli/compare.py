"""nucal compare: which strategy would have saved labels, on data that are already labelled."""

from pathlib import Path
from typing import Any

import nucal
from nucal.cli.flags import DESCRIBE, FIND, JOBS, REQUIRED, Several, argument, flag
from nucal.cli.job import Job, runs_job
from nucal.cli.terminal import print_lines, say
from nucal.tables.writing import check_format

_MOST_ROWS = 5000
_LABEL = "The column of labels. For an array: an array in its .npz, or a .npy file."
_STRATEGIES = "To compare with random picks. [default: auto,nuclear,kmeans]"


@runs_job(
    argument("data", "DATA", "Labelled rows, in any format that select reads."),
    flag("--label COL", _LABEL, str, REQUIRED),
    flag("--strategy --strategies NAME,...", _STRATEGIES, Several),
    flag("--budget --budgets N,...", "Numbers of labels. [default: 10,20,50,100,200]", Several),
    flag("--repeats N", "Random splits into a pool and a test set.", int, 10),
    flag("--model NAME,...", "ridge (the default), auto, svm, linear or forest.", Several),
    flag("--rounds N", "To spend a budget in. [default: 5 if labels are used, else 1]", int),
    flag("--max-pool N", f"The most rows in a pool. [default: {_MOST_ROWS}]", int),
    flag("--max-test N", f"The most rows in a test set. [default: {_MOST_ROWS}]", int),
    FIND,
    DESCRIBE,
    flag("-o --output FILE", "Also write every test error.", Path),
    flag("--cache DIR", "Keep finished runs here, and resume from them.", Path),
    JOBS,
)
def compare(job: Job, data: Path, label: str, jobs: int, **given: Any) -> None:
    """See which strategy saves the most labels, on labelled data.

    Example: nucal compare data.csv --label class --report compare.html
    """
    from nucal.pools import connected
    from nucal.tables.formats.arrays import label_array

    job.checked([job.output], data, label)
    check_format(job.output)
    options: dict[str, Any] = {} if given["find"] else {"max_pool": _MOST_ROWS, "max_test": _MOST_ROWS}
    options |= {name: _items(value) for name, value in given.items() if value is not None}
    with connected(job.given["scheduler"], with_joblib=True):
        table = job.read(data)
        campaign = nucal.Campaign(table, [table.find(label)] if table.columns else [], **job.keywords)
        if not table.columns:  # An array has no column of labels, so they come from beside it.
            campaign.tell(range(len(table)), label_array(data, label))
        result = campaign.compare(n_jobs=jobs, **options)
    print_lines([f"{result}\n"])
    count = len(campaign.labels.known)
    if isinstance(result, nucal.Comparison) and result.pool_size + result.test_size < count:
        say(f"Each split uses only some of the {count:,} rows; --max-pool and --max-test allow more.")
    job.write(campaign, result)


def _items(value: Any) -> Any:
    """Let a flag that can be repeated hold a list with commas too. The library checks each item."""
    if not isinstance(value, list):
        return value
    items = map(str.strip, ",".join(value).split(","))
    return [int(item) if item.isdecimal() else item for item in items]
