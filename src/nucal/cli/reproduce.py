"""nucal reproduce: the paper's experiment, with its figures and its table."""

from pathlib import Path
from typing import Any

from nucal.cli.flags import FORCE, JOBS, SCHEDULER, SEED, Several, flag, switch, takes
from nucal.cli.terminal import print_lines, say
from nucal.messages import InputError

_PAGE = "report.html"


@takes(
    flag("--data DIR", "CSV files of numbers, each with two classes in a column 'label'.", Path),
    switch("--openml", "Download the paper's twelve sets from OpenML."),
    flag("--only NAME", "Run just this data set. Repeatable.", Several),
    flag("--runs N", "Random splits of each set.", int, 100),
    switch("--search", "Search for the hyperparameters even of sets that the paper lists."),
    flag("-o --output DIR", "The folder for the results.", Path, Path("reproduction")),
    SEED,
    JOBS,
    SCHEDULER,
    FORCE,
)
def reproduce(output: Path, jobs: int, scheduler: str | None, force: bool, **options: Any) -> None:
    """Run the experiment of the Nuclear Discrepancy paper.

    With neither --data nor --openml, nothing is downloaded and two generated sets are used.
    If it is interrupted, the same command carries on where it stopped.
    """
    from nucal.experiments import reproduction
    from nucal.pools import connected
    from nucal.tables.writing import check_outputs, write_atomically, write_table

    if output.is_dir():
        check_outputs([output / name for name in (_PAGE, *reproduction.FILES)], force=force)
    sets, source = _read(options.pop("data"), options.pop("openml"), options.pop("only") or [])
    say(source)
    with connected(scheduler, with_joblib=True):
        outcomes = reproduction.reproduce(sets, n_jobs=jobs, cache=output / "runs", **options)

    page = reproduction.reproduce_page(outcomes, source)
    for name, columns in reproduction.raw_tables(outcomes).items():
        write_table(output / name, columns, force=force)
    write_atomically(output / _PAGE, page, force=force)
    print_lines([reproduction.summary(outcomes) + "\n"])
    say(f"The figures are in {output / _PAGE}, with the raw results beside it.")


def _read(folder: Path | None, openml: bool, only: list[str]) -> tuple[list[Any], str]:
    """Return the data sets, and a sentence on where they come from."""
    from nucal.experiments.reproduction import from_folder, from_openml, generated

    if folder and openml:
        raise InputError("--data and --openml both say where the data come from. Give only one of them.")
    if folder:
        return from_folder(folder, only), f"The data come from the folder {folder.resolve().name}."
    if openml:
        return from_openml(only), "The data come from OpenML, and differ a little from the paper's."
    return generated(only), (
        "Nothing was downloaded: twonorm and ringnorm are generated from Breiman's definitions. "
        "For all twelve sets of the paper, use --data or --openml."
    )
