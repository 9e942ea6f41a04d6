"""nucal reproduce: the paper's experiment, with its figures and its table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nucal.cli.options import Force, Jobs, Scheduler, Seed, flag
from nucal.cli.terminal import print_lines, say
from nucal.errors import InputError

if TYPE_CHECKING:
    from nucal.experiments.datasets import DataSet

_PAGE = "report.html"


def reproduce(
    data: Annotated[
        Path | None, flag("--data", "DIR", "CSV files of numbers, each with two classes in a column 'label'.")
    ] = None,
    openml: Annotated[bool, Option("--openml", help="Download the paper's twelve sets from OpenML.")] = False,
    only: Annotated[list[str] | None, flag("--only", "NAME", "Run just this data set. Repeatable.")] = None,
    runs: Annotated[int, flag("--runs", "N", "Random splits of each set.")] = 100,
    search: Annotated[
        bool, Option("--search", help="Search for the hyperparameters even of sets that the paper lists.")
    ] = False,
    output: Annotated[Path, flag("--output", "DIR", "The folder for the results.", "-o")] = Path(
        "reproduction"
    ),
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Run the experiment of the Nuclear Discrepancy paper.

    With neither --data nor --openml, nothing is downloaded and two generated sets are used.
    If it is interrupted, the same command carries on where it stopped.
    """
    from nucal.experiments import reproduction
    from nucal.pools.cluster import connected
    from nucal.tables.writing import check_outputs, write_atomically, write_table

    if output.is_dir():
        check_outputs([output / name for name in (_PAGE, *reproduction.FILES)], force=force)
    sets, source = _read(data, openml, only or [])
    say(source)
    with connected(scheduler, with_joblib=True):
        outcomes = reproduction.reproduce(
            sets, runs=runs, search=search, seed=seed, n_jobs=jobs, cache=output / "runs"
        )

    page = reproduction.reproduce_page(outcomes, source)
    for name, columns in reproduction.raw_tables(outcomes).items():
        write_table(output / name, columns, force=force)
    write_atomically(output / _PAGE, page, force=force)
    print_lines([reproduction.summary(outcomes) + "\n"])
    say(f"The figures are in {output / _PAGE}, with the raw results beside it.")


def _read(folder: Path | None, openml: bool, only: list[str]) -> "tuple[list[DataSet], str]":
    from nucal.experiments import datasets

    if folder and openml:
        raise InputError("--data and --openml both say where the data come from. Give only one of them.")
    if folder:
        return datasets.from_folder(folder, only), f"The data come from the folder {folder.resolve().name}."
    if openml:
        return datasets.from_openml(only), "The data come from OpenML, and differ a little from the paper's."
    return datasets.generated(only), (
        "Nothing was downloaded: twonorm and ringnorm are generated from Breiman's definitions. "
        "For all twelve sets of the paper, use --data or --openml."
    )
