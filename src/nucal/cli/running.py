"""The steps around the one call that a command makes on a `Campaign`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nucal
from nucal.cli.terminal import print_lines
from nucal.tables.export import csv_lines


def check_outputs(
    outputs: Iterable[Path | None], report: Path | None, inputs: Iterable[Path | str | None], force: bool
) -> None:
    """Refuse, before any slow work, a name that cannot be written to."""
    from nucal.campaign.opening import paths_among
    from nucal.labels.outputs import Outputs

    Outputs(outputs, report, inputs=paths_among(*inputs), force=force)


@contextmanager
def opened(pool: Path, labels: Any, scheduler: str | None, **keywords: Any) -> Iterator["nucal.Campaign"]:
    """Yield the campaign, with its files read on the Dask scheduler if one is named."""
    from nucal.pools.cluster import connected

    with connected(scheduler):
        yield nucal.Campaign(pool, labels, **keywords)


def write_result(campaign: "nucal.Campaign", result: Any, output: Path | None, force: bool) -> None:
    """Write a result's table to `output`, or as CSV to standard output."""
    if output is None:
        print_lines(csv_lines(campaign._columns(result)))
    else:
        campaign.export(result, output, force=force)
