"""nucal label"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from nucal.cli import options
from nucal.cli.options import TableFlags, flag, number_flag, reads_table
from nucal.cli.terminal import print_lines, say
from nucal.errors import InputError
from nucal.tables.writing import check_format, check_outputs, is_same_file
from nucal.wording import announce, plural

PORT = 8642
HOLDOUT_SHARE = 0.05
NOT_SOUGHT = "other"
_EXPOSED = "Others on that network could read the rows and the links. Prefer an HTTPS proxy or an SSH tunnel."

_OUTPUT = "The picks file to keep: .csv, .tsv, .xlsx or .parquet. If it exists, the page carries on."
_SHARE = f"The share of random rows, for an honest score: {HOLDOUT_SHARE}, or 0 with --find or --accuracy."
_LABELLERS = "Print a private link for each of these people, and one for you as the owner."
_OVERLAP = "The share of rows that go to two labellers. By default 0.2."
_HOST = "The address to listen on. 0.0.0.0 opens the page to the network."
_PUBLIC = "The address at which a proxy or a container shows the page, with any path."


@reads_table
def label(
    pool: options.PoolFile,
    *,
    output: Annotated[Path, flag("--output", "FILE", _OUTPUT, "-o")],
    find: options.Find = None,
    describe: options.Describe = None,
    accuracy: options.Accuracy = None,
    labels: Annotated[list[str] | None, options.LABELS] = None,
    holdout_share: Annotated[float | None, number_flag("--holdout-share", "SHARE", _SHARE)] = None,
    candidates: options.Candidates = None,
    cost: options.Cost = None,
    group: options.Group = None,
    per_group: options.PerGroup = None,
    task: options.Task = None,
    seed: options.Seed = 0,
    labellers: Annotated[list[str] | None, flag("--labellers", "A,B", _LABELLERS)] = None,
    overlap: Annotated[float | None, number_flag("--overlap", "SHARE", _OVERLAP)] = None,
    host: Annotated[str, flag("--host", "ADDRESS", _HOST)] = "127.0.0.1",
    public_url: Annotated[str | None, flag("--public-url", "URL", _PUBLIC)] = None,
    port: Annotated[int, flag("--port", "N", "The port to try first. 0 is any free one.")] = PORT,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    flags: TableFlags,
) -> None:
    """Label in the browser, one row at a time.

    Example: nucal label pool.csv -o labels.csv
    """
    from nucal.features.priors import read_classes
    from nucal.labels.journal import beside
    from nucal.team.assignments import Team
    from nucal.validation import check_description, check_share
    from nucal.web.links import LOOPBACK, Links

    share = (0 if find or accuracy else HOLDOUT_SHARE) if holdout_share is None else holdout_share
    if not 0 <= share <= 0.5:
        raise InputError(f"--holdout-share is {share:g}. Give a share from 0 to 0.5, such as 0.1.")
    if not 0 <= port < 2**16:
        raise InputError(f"There is no port {port}. Give --port a number from 0 to 65535.")
    _check_output(output, pool)
    if (classes := flags["classes"]) and flags["properties"]:
        raise InputError("Each of the properties has values of its own. Drop --classes.")
    declared = read_classes(classes) if classes else {}
    names, task = _classes(list(map(str, declared)), find, task, is_single=not flags["tags"])
    check_description(describe, find)
    if accuracy is not None:
        if find or share or cost or group or task == "regression":
            raise InputError(
                "--accuracy is for classes, and chooses the rows by itself. Leave out --find, "
                "--holdout-share, --cost, --group and --task regression."
            )
        accuracy, task = check_share("accuracy", accuracy), "classification"
    team = Team.of(labellers, overlap) if labellers or overlap is not None else None
    if team and cost:
        raise InputError("The page cannot count a team's costs. Leave out --cost or --labellers.")
    links = Links(beside(output, "address"), team.names if team else (), host, public_url or "")
    flags = options.leaving_out(cost, flags)
    earlier = [source for source in labels or [] if not is_same_file(Path(source), output)]

    from nucal.campaign.guarantee import check_classes
    from nucal.campaign.setup import open_campaign
    from nucal.web.labels_file import locked
    from nucal.web.lineup import Picking
    from nucal.web.server import serve
    from nucal.web.session import Session
    from nucal.web.store import Store
    from nucal.web.team import TeamSession

    with locked(output):
        setup, record = open_campaign(pool, earlier, task=task, seed=seed, candidates=candidates, **flags)
        store = Store(setup, record, output, names)
        picking = Picking(share, find, describe, cost, group, per_group, accuracy)
        session = TeamSession(store, picking, team) if team else Session(store, picking)
        if accuracy:
            check_classes(store.labels)
        store.setup.warn_of_other_flags(store.labels)
        if output.exists():
            say(f"Carrying on with {output}: {store.labels.tally()}.")

        def on_ready() -> None:
            if links.host not in LOOPBACK:
                announce([f"The page is open at {host} over plain HTTP, which is unencrypted. {_EXPOSED}"])
            where = "Keep the first link, and send each person theirs." if team else "The page is at"
            say(f"Each label is saved to {output} at once. Ctrl-C stops. {where}")
            print_lines(
                f"{links.of(who)}  {who or '(owner)' * bool(team)}".strip() + "\n" for who in links.tokens
            )

        with suppress(KeyboardInterrupt, SystemExit):  # Closing the terminal stops the page as Ctrl-C does.
            serve(session, links, port=port, browser=not no_browser, on_ready=on_ready)
        store.write_file()
        if trouble := store.unread or store.unwritten:
            raise InputError(f"{output} is not up to date, and the same command carries on. {trouble}")
        say(f"Stopped, with {plural(len(store.labels.values), 'label')}. The same command carries on.")


def _check_output(output: Path, pool: Path) -> None:
    if options.file_or_none(output) is None or (output.exists() and not output.is_file()):
        raise InputError(f"The page keeps its labels in a file, and {output} is none. Try -o labels.csv.")
    if is_same_file(output, pool):
        raise InputError(f"{output} is the pool. Keep the labels in another file, as with -o labels.csv.")
    check_format(output)
    check_outputs([output], [pool], force=True)


def _classes(
    names: list[str], find: str | None, task: str | None, *, is_single: bool
) -> tuple[tuple[str, ...], str | None]:
    """Return the classes to offer, with the one that is sought first, and the task that they imply."""
    if find in ("highest", "lowest") and task != "classification" and not names:
        return (), "regression"
    if find is not None:
        names = [find.strip(), *names]
    unique = {name.casefold(): name for name in reversed(names)}
    names = [name for name in dict.fromkeys(names) if name in unique.values()]
    if {"", "?"} & set(names):
        raise InputError("A class cannot be blank, and ? marks a row that cannot be labelled. Rename it.")
    if names and task == "regression":
        raise InputError("Measurements have no classes. Drop --task regression, or the names of classes.")
    if find is not None and is_single and len(names) == 1 and names[0].casefold() != NOT_SOUGHT:
        names.append(NOT_SOUGHT)
    return tuple(names), task or ("classification" if names else None)
