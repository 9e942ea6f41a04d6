"""The flags and the steps around the one call that a command makes on a `Campaign`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import nucal
from nucal.cli import options
from nucal.cli.options import Command, TableFlags, flag, number_flag
from nucal.cli.terminal import print_lines
from nucal.errors import InputError
from nucal.tables.writing import csv_lines

if TYPE_CHECKING:
    from nucal.kernels import Kernel
    from nucal.tables.table import Table

_KERNELS = "gaussian, laplacian, linear, polynomial, cosine, tanimoto or precomputed."
_BANDWIDTH = "Of the gaussian or laplacian kernel. Taken from the data if not given."


@dataclass(kw_only=True)
class Job:
    """Each field is a flag of every command that is decorated with `runs_job`."""

    task: options.Task = None
    kernel: Annotated[str | None, flag("--kernel", "NAME", _KERNELS)] = None
    bandwidth: Annotated[float | None, number_flag("--bandwidth", "B", _BANDWIDTH)] = None
    seed: options.Seed = 0
    scheduler: options.Scheduler = None
    report: Annotated[Path | None, flag("--report", "FILE.html", "Also write a page that works offline.")] = (
        None
    )
    force: options.Force = False
    flags: TableFlags

    def check_files(self, outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
        """Refuse, before any slow work, a name that cannot be written to."""
        from nucal.campaign.setup import paths_among
        from nucal.labels.outputs import Outputs

        Outputs(outputs, self.report, inputs=paths_among(*inputs), force=self.force)

    @property
    def has_start(self) -> bool:
        return any(self.flags[name] for name in ("properties", "classes", "guess"))

    def required(self, labels: list[str] | None) -> list[str]:
        """Return the sources of labels. There may be none if other flags give something to start from."""
        if not (labels or self.has_start):
            raise InputError("Missing option '--labels'. Name a file of labels, or a column of the pool.")
        return labels or []

    def read(self, path: Path) -> "Table":
        """Read a table as the reading flags say."""
        from nucal.features.encoded import read_noting
        from nucal.tables.table import ReadOptions

        reading = {name: self.flags[name] for name in options.names_in(options.ReadingFlags)}
        return read_noting(path, ReadOptions(**reading))

    def campaign(self, pool: Any, labels: list[str], **keywords: Any) -> "nucal.Campaign":
        keywords = self.flags | {"task": self.task, "kernel": self._kernel(), "seed": self.seed} | keywords
        return nucal.Campaign(pool, labels, **keywords)

    @contextmanager
    def opened(self, pool: Path, labels: list[str], **keywords: Any) -> Iterator["nucal.Campaign"]:
        """Yield the campaign, with its files read on the Dask scheduler if one is named."""
        from nucal.pools.cluster import connected

        with connected(self.scheduler):
            yield self.campaign(pool, labels, **keywords)

    def write_table(
        self, campaign: "nucal.Campaign", result: Any, output: Path | None, probabilities: bool = False
    ) -> None:
        """Write a result's table to `output`, or as CSV to standard output."""
        from nucal.campaign.campaign import table_of

        if output is None:
            print_lines(csv_lines(table_of(campaign, result, probabilities)))
        else:
            campaign.export(result, output, force=self.force, probabilities=probabilities)

    def write_report(self, campaign: "nucal.Campaign", result: Any) -> None:
        if self.report is not None:
            campaign.report(result, self.report, force=self.force)

    def _kernel(self) -> "Kernel | None":
        """Return the kernel that --kernel and --bandwidth ask for, or None to leave it open."""
        from nucal.kernels.binding import as_kernel
        from nucal.kernels.standard import Radial

        if self.bandwidth is None:
            return None if self.kernel is None else as_kernel(self.kernel)
        if not isinstance(kernel := as_kernel(self.kernel), Radial):
            raise InputError(
                f"The {self.kernel} kernel has no bandwidth. Drop --bandwidth, or use --kernel gaussian."
            )
        return replace(kernel, bandwidth=self.bandwidth)


def runs_job(command: Command) -> Command:
    """Give a command the flags of `Job` and of `reads_table`, as its keyword-only parameter `job`."""
    return options.reads_table(options.with_flags(command, "job", [Job], Job))
