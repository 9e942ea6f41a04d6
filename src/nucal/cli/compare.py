"""nucal compare: which strategy would have saved labels, on data that are already labelled."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from nucal.cli import options
from nucal.cli.options import TableFlags, flag, kernel_from, reads_table
from nucal.cli.outputs import Outputs
from nucal.cli.terminal import print_lines, say
from nucal.errors import InputError

if TYPE_CHECKING:
    from nucal.tables.encoded import Encoded

Jobs = Annotated[int, flag("--jobs", "N", "Worker processes; -1 is one for each core.")]

_MOST_ROWS = 5000


@reads_table
def compare(
    data: Annotated[Path, Argument(metavar="DATA", help="Labelled rows, in any format that select reads.")],
    label: Annotated[
        str,
        flag("--label", "COL", "The column of labels. For an array: an array in its .npz, or a .npy file."),
    ],
    strategy: Annotated[
        list[str] | None,
        flag(
            "--strategy",
            "NAME,...",
            "To compare with random picks. [default: auto,nuclear,kmeans]",
            "--strategies",
        ),
    ] = None,
    budget: Annotated[
        list[str] | None,
        flag("--budget", "N,...", "Numbers of labels. [default: 10,20,50,100,200]", "--budgets"),
    ] = None,
    repeats: Annotated[int, flag("--repeats", "N", "Random splits into a pool and a test set.")] = 10,
    task: options.Task = None,
    model: Annotated[
        list[str] | None, flag("--model", "NAME,...", "ridge (the default), svm, linear or forest.")
    ] = None,
    kernel: options.KernelName = None,
    bandwidth: options.Bandwidth = None,
    rounds: Annotated[
        int | None, flag("--rounds", "N", "To spend a budget in. [default: 5 if labels are used, else 1]")
    ] = None,
    max_pool: Annotated[int, flag("--max-pool", "N", "The most rows in a pool.")] = _MOST_ROWS,
    max_test: Annotated[int, flag("--max-test", "N", "The most rows in a test set.")] = _MOST_ROWS,
    output: Annotated[Path | None, flag("--output", "FILE", "Also write every test error.", "-o")] = None,
    report: options.Report = None,
    cache: Annotated[
        Path | None, flag("--cache", "DIR", "Keep finished runs here, and resume from them.")
    ] = None,
    seed: options.Seed = 0,
    jobs: Jobs = -1,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    *,
    flags: TableFlags,
) -> None:
    """See which strategy saves the most labels, on labelled data.

    Example: nucal compare data.csv --label class --report compare.html
    """
    from nucal.experiments import compare as comparing
    from nucal.experiments.simulation import named_model
    from nucal.tables.cluster import connected
    from nucal.tables.export import check_format

    outputs = Outputs([output], report, inputs=[data, Path(label)], force=force)
    check_format(output)
    with connected(scheduler, with_joblib=True):
        encoded, labels, task = _read(data, label, task, kernel_from(kernel, bandwidth), flags)
        result = comparing.compare(
            encoded,
            labels,
            strategies=_items(strategy) or comparing.DEFAULT_STRATEGIES,
            budgets=list(map(_whole, _items(budget))) or None,
            repeats=repeats,
            task=task,
            model=dict(named_model(name, task, encoded.kernel) for name in _items(model)) or None,
            rounds=rounds,
            max_pool=max_pool,
            max_test=max_test,
            seed=seed,
            n_jobs=jobs,
            cache=cache,
        )
    print_lines([f"{result}\n"])
    if result.pool_size + result.test_size < len(labels):
        say(f"Each split uses only some of the {len(labels):,} rows; --max-pool and --max-test allow more.")
    if output:
        outputs.table(output, result.to_frame().to_dict("list"))
    if report:
        from nucal.report.compare_page import compare_page

        outputs.report(report, compare_page(result, data.name))


def _items(values: list[str] | None) -> list[str]:
    """Let an option be repeated, or hold a list with commas."""
    return [item.strip() for value in values or () for item in value.split(",")]


def _whole(item: str) -> Any:
    return int(item) if item.isdecimal() else item  # The library says what is wrong with anything else.


def _read(
    path: Path, label: str, task: str | None, kernel: Any, flags: TableFlags
) -> "tuple[Encoded, Any, str]":
    """Return the labelled rows as features, their labels, and the task."""
    from nucal.cli.loading import explain_task, features, read_rows
    from nucal.experiments.datasets import label_array
    from nucal.models.targets import read_targets
    from nucal.pools import ArrayPool
    from nucal.tables.labels import gather_labels

    table = read_rows(path, flags)
    if not table.columns:
        labels = label_array(path, label)
        return features(table, flags, kernel), labels, read_targets(labels, len(table), task).task
    column = table.find(label)
    found = gather_labels(table, [column], [], options=flags.reading, task=task)
    if not (found.values and found.task):
        raise InputError(f"The column {column!r} holds no labels. Name one that is filled in.")
    ignored = {*map(table.find, flags.encoding.ignore), column}
    encoded = features(
        table, replace(flags, encoding=replace(flags.encoding, ignore=sorted(ignored))), kernel
    )
    say(*found.notes)
    explain_task(found)
    if unlabelled := len(table) - len(found.covered):
        say(f"Left out {unlabelled:,} of the {len(table):,} rows, which have no label.")
        encoded = replace(encoded, pool=ArrayPool(encoded.pool.take(found.covered)))
    return encoded, found.of(found.covered), found.task
