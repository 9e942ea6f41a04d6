"""The steps around the one call that a command makes on a `Campaign`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nucal
from nucal.cli import flags
from nucal.cli.flags import Command
from nucal.cli.terminal import print_lines, say
from nucal.features.options import EncodeOptions
from nucal.messages import InputError
from nucal.tables.writing import csv_lines

if TYPE_CHECKING:
    from nucal.labels.outputs import Outputs
    from nucal.tables.table import Table

STANDARD_OUTPUT = Path("-")


def runs_job(*own: Parameter, running: Iterable[Parameter] = flags.RUNNING) -> Callable[[Command], Command]:
    """Give a command its `own` flags and the shared ones. It gets a `Job`, and what that leaves."""
    passed = {each.name for each in own} - {"labels", "output", "candidates"}

    def declare(command: Command) -> Command:
        @flags.takes(*own, *running, flags.SEED, *flags.LABELLING, *flags.ENCODING, *flags.READING)
        @wraps(command)
        def run(**given: Any) -> None:
            from nucal.validation import check_description

            check_description(given.get("describe"), given.get("find"))
            command(Job(given), **{name: given[name] for name in passed})

        return run

    return declare


class Job:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given  # Every flag's value, by its keyword.
        self.labels: list[str] = given.get("labels") or []
        self.force: bool = given.get("force", False)
        self.prints_table = given.get("output") in (STANDARD_OUTPUT, Path("/dev/stdout"))
        self.output: Path | None = None if self.prints_table else given.get("output")

    @property
    def keywords(self) -> dict[str, Any]:
        """Those for `Campaign`. A column of costs is ignored from the start, as earlier picks record it."""
        encoding, cost = self._values(*flags.ENCODING), self.given.get("cost")
        encoder = EncodeOptions(scale=not encoding.pop("no_scale"), **encoding)
        if cost is not None and cost not in dict(encoder.roles()):
            encoder = replace(encoder, ignore=[*(encoder.ignore or ()), cost])
        made = {"encoder": encoder, "kernel": self._kernel(), "candidates": self.given.get("candidates")}
        return self._values(flags.SEED, *flags.LABELLING, *flags.READING) | made

    def checked(self, outputs: Iterable[Path | None], *inputs: Path | str | None) -> "Outputs":
        """Refuse, before any slow work, a name that cannot be written to."""
        from nucal.campaign.setup import paths_among
        from nucal.labels.outputs import Outputs

        read = paths_among(*inputs, *self.labels)
        return Outputs(outputs, self.given["report"], inputs=read, force=self.force)

    def read(self, path: Path) -> "Table":
        from nucal.features.encoded import read_noting
        from nucal.tables.table import ReadOptions

        return read_noting(path, ReadOptions(**self._values(*flags.READING)))

    @contextmanager
    def opened(self, pool: Path, *, needs_labels: bool = True) -> Iterator["nucal.Campaign"]:
        """Yield the campaign, with its files read on the Dask scheduler if one is named."""
        from nucal.pools import connected

        if needs_labels and not any(map(self.given.get, ("labels", "properties", "classes", "guess"))):
            raise InputError("This needs labels. Add --labels with a file, or a column of the pool.")
        with connected(self.given["scheduler"]):
            yield nucal.Campaign(pool, self.labels, **self.keywords)

    def write(self, campaign: "nucal.Campaign", result: Any, *remarks: str, wrote: str = "") -> None:
        """Write any table that is asked for, the remarks, and any report. `wrote` is said of a file."""
        from nucal.campaign.campaign import table_of

        probabilities = self.given.get("probabilities", False)
        if self.prints_table:
            print_lines(csv_lines(table_of(campaign, result, probabilities)))
        elif self.output:
            campaign.export(result, self.output, force=self.force, probabilities=probabilities)
        say(*remarks, *[wrote] * bool(wrote and self.output))
        if self.given["report"]:
            campaign.report(result, self.given["report"], force=self.force)

    def _values(self, *group: Parameter) -> dict[str, Any]:
        return {each.name: self.given[each.name] for each in group}

    def _kernel(self) -> Any:
        from nucal.kernels.base import Radial, as_kernel

        name, bandwidth = self.given.get("kernel"), self.given.get("bandwidth")
        if bandwidth is None:
            return name
        if not isinstance(kernel := as_kernel(name), Radial):
            raise InputError(f"The {name} kernel has no bandwidth. Drop --bandwidth or --kernel.")
        return replace(kernel, bandwidth=bandwidth)
