"""nucal select"""

from pathlib import Path
from typing import Annotated

from typer import Option

import nucal
from nucal.cli import options
from nucal.cli.options import TableFlags, flag, reads_table
from nucal.cli.outputs import Outputs
from nucal.cli.terminal import say
from nucal.errors import InputError
from nucal.tables.export import check_format

_STRATEGIES = "auto, nuclear, discrepancy, mmd, variance, coverage, random, kmeans or kcenter."
_OUTPUT = "The picks: .csv, .tsv, .xlsx, .parquet, or .json for Label Studio. Standard output if not given."


@reads_table
def select(
    pool: options.PoolFile,
    *,
    budget: Annotated[int, flag("--budget", "N", "How many rows to pick.")],
    output: Annotated[Path | None, flag("--output", "FILE", _OUTPUT, "-o")] = None,
    labels: Annotated[list[str] | None, options.LABELS] = None,
    holdout: Annotated[int, flag("--holdout", "N", "Add N random rows, for an honest score.")] = 0,
    candidates: Annotated[
        str | None, flag("--candidates", "COL", "Pick only rows with yes, true or 1 in this column.")
    ] = None,
    target: options.Target = None,
    strategy: Annotated[str, flag("--strategy", "NAME", _STRATEGIES)] = "auto",
    task: options.Task = None,
    adaptive: Annotated[bool, Option("--adaptive", help="Let the labels so far steer the picks.")] = False,
    refine: Annotated[
        bool | None,
        Option("--refine/--no-refine", help="Swap picks while that helps. Only auto does unasked."),
    ] = None,
    kernel: options.KernelName = None,
    bandwidth: options.Bandwidth = None,
    solver: options.Solver = "auto",
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    force: options.Force = False,
    flags: TableFlags,
) -> None:
    """Choose the rows to label.

    Example: nucal select pool.csv --budget 50 -o picks.csv
    """
    sources, output = labels or [], options.file_or_none(output)
    for_label_studio = output is not None and output.suffix.lower() == ".json"
    if not for_label_studio:
        check_format(output, budget + holdout)
    outputs = Outputs([output], report, inputs=[pool, target, *map(Path, sources)], force=force)
    if adaptive and not sources:
        raise InputError(
            "--adaptive learns from labels. Add --labels FILE, or leave it out in the first round."
        )

    from nucal.cli import loading
    from nucal.selection.strategies import STRATEGIES
    from nucal.tables import labelstudio
    from nucal.tables.cluster import connected
    from nucal.tables.picks import marked_rows, picks_columns
    from nucal.tables.picks_holdout import plan_round
    from nucal.validation import SOLVERS, check_name

    check_name("strategy", strategy, STRATEGIES)
    check_name("solver", solver, SOLVERS)
    if adaptive and strategy != "auto":
        raise InputError(f"The strategy {strategy!r} never looks at labels. Drop --strategy or --adaptive.")
    chosen_kernel = options.kernel_from(kernel, bandwidth)
    loading.check_one_stream(pool, target, *sources)
    with connected(scheduler):
        loaded = loading.load(pool, sources, flags, task, candidates)
        table, known = loaded.table, loaded.labels
        allowed = None if candidates is None else marked_rows(table, candidates)
        plan = plan_round(table, known, allowed, loaded.unkeyed, budget=budget, holdout=holdout, seed=seed)
        target_rows = None if target is None else loading.read_rows(target, flags)
        encoded = loading.features(table, loaded.flags, chosen_kernel)
        if adaptive and not known.values:
            say("No label is filled in yet, so --adaptive has nothing to go by.")
            adaptive = False
        if adaptive:
            loading.explain_task(known)
        selection = nucal.select(
            encoded,
            budget,
            strategy=strategy,
            task=known.task if adaptive else task,
            labelled=known.covered,
            labels=known.of(known.covered) if adaptive else None,
            candidates=allowed,
            exclude=plan.excluded,
            refine=refine,
            solver=solver,
            target=target_rows,
            seed=seed,
        )
        id = loaded.flags.encoding.id
        picks = picks_columns(table, selection.indices, plan.holdout, unkeyed=loaded.unkeyed, id=id)
        if output is not None and for_label_studio:
            outputs.text(output, labelstudio.import_json(picks))
        else:
            outputs.table(output, picks)
        say(*_summary(selection, holdout, output, for_label_studio))
        if holdout and (allowed is not None or target is not None):
            say("The holdout is drawn from the rows that may be picked, so its score speaks only for those.")
        if report is not None:
            from nucal.report.pages import selection_page

            page = selection_page(
                encoded,
                selection,
                labelled=known.covered,
                holdout=plan.holdout,
                target=target_rows,
                table=table,
                source=pool.name,
                seed=seed,
            )
            outputs.report(report, page)


def _summary(
    selection: "nucal.Selection", holdout: int, output: Path | None, for_label_studio: bool
) -> list[str]:
    method = [
        f"strategy {selection.strategy}",
        *["refined"] * selection.refined,
        f"{selection.solver} solver",
    ]
    extra = f", and drew {holdout:,} more at random as a holdout" if holdout else ""
    lines = [f"Picked {len(selection.indices):,} row(s) ({', '.join(method)}){extra}."]
    if for_label_studio:
        lines.append(f"Wrote {output}. Import it in Label Studio, label, and pass the export as --labels.")
    elif output is not None:
        lines.append(f"Wrote {output}. Fill in nucal_label (? if you cannot), and pass the file as --labels.")
    return lines
