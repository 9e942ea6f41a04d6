"""nucal label"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from nucal.cli.flags import LABELS, PICKING, POOL, REQUIRED, Several, flag, switch
from nucal.cli.job import Job, runs_job
from nucal.cli.terminal import print_lines, say
from nucal.messages import InputError, plural
from nucal.tables.writing import check_format, check_outputs, is_same_file

HOLDOUT_SHARE = 0.05
NOT_SOUGHT = "other"
_OUTPUT = "The picks file to keep: .csv, .tsv, .xlsx or .parquet. If it exists, the page carries on."
_SHARE = f"The share of random rows, for an honest score: {HOLDOUT_SHARE}, or 0 with --find or --accuracy."


@runs_job(
    POOL,
    flag("-o --output FILE", _OUTPUT, Path, REQUIRED),
    LABELS,
    flag("--holdout-share SHARE", _SHARE, float),
    *PICKING,
    flag("--labellers A,B", "Print a private link for each of them, and one for you as the owner.", Several),
    flag("--overlap SHARE", "The share of rows that go to two labellers. By default 0.2.", float),
    flag("--host ADDRESS", "Where to listen. 0.0.0.0 opens the page to the network.", str, "127.0.0.1"),
    flag("--public-url URL", "Where a proxy or a container shows the page, with any path.", str, ""),
    flag("--port N", "The port to try first. 0 is any free one.", int, 8642),
    switch("--no-browser", "Only print the address."),
    running=(),
)
def label(job: Job, pool: Path, labellers: Several | None, overlap: float | None, **given: Any) -> None:
    """Label in the browser, one row at a time.

    Example: nucal label pool.csv -o labels.csv
    """
    from nucal.campaign.guarantee import check_classes
    from nucal.campaign.setup import open_campaign
    from nucal.labels.journal import beside
    from nucal.team.assignments import Team
    from nucal.web.labels_file import locked
    from nucal.web.lineup import Picking
    from nucal.web.links import Links
    from nucal.web.server import serve
    from nucal.web.session import Session, TeamSession
    from nucal.web.store import Store

    output, port, share = job.output, given["port"], given["holdout_share"]
    if share is None:
        share = 0 if given["find"] or given["accuracy"] else HOLDOUT_SHARE
    picking = Picking(share, **{each.name: given[each.name] for each in PICKING if each.name in given})
    if output is None or (output.exists() and not output.is_file()) or is_same_file(output, pool):
        cause = "is the pool" if output and output.is_file() else "names none"
        raise InputError(f"The page keeps its labels in a file of their own, but -o {cause}. Try labels.csv.")
    check_format(output)
    check_outputs([output], [pool], force=True)
    if not 0 <= port < 2**16:
        raise InputError(f"There is no port {port}. Give --port a number from 0 to 65535.")
    names, task = _classes(job.given)
    team = Team.of(labellers, overlap) if labellers or overlap is not None else None
    if team and picking.cost:
        raise InputError("The page cannot count a team's costs. Leave out --cost or --labellers.")
    links = Links(beside(output, "address"), team.names if team else (), given["host"], given["public_url"])
    earlier = [source for source in job.labels if not is_same_file(Path(source), output)]

    def on_ready() -> None:
        where = "Keep the first link, and send each person theirs." if team else "The page is at"
        say(f"Each label is saved to {output} at once. Ctrl-C stops. {where}")
        owner = "(owner)" if team else ""
        print_lines(f"{links.of(who)}  {who or owner}".strip() + "\n" for who in links.tokens)

    with locked(output):
        store = Store(*open_campaign(pool, earlier, **job.keywords | {"task": task}), output, names)
        session = TeamSession(store, picking, team) if team else Session(store, picking)
        if picking.accuracy:
            check_classes(store.labels)
        store.setup.warn_of_other_flags(store.labels)
        if output.exists():
            say(f"Carrying on with {output}: {store.labels.tally()}.")
        with suppress(KeyboardInterrupt, SystemExit):  # Closing the terminal stops the page as Ctrl-C does.
            serve(session, links, port=port, browser=not given["no_browser"], on_ready=on_ready)
        store.write_file()
        if trouble := store.unread or store.unwritten:
            raise InputError(f"{output} is not up to date, and the same command carries on. {trouble}")
        say(f"Stopped, with {plural(len(store.labels.values), 'label')}. The same command carries on.")


def _classes(given: dict[str, Any]) -> tuple[list[str], str | None]:
    """Return the classes to offer, with the one that is sought first, and the task that the flags imply."""
    from nucal.features.priors import read_classes

    task, find, declared = given["task"], given["find"], read_classes(given["classes"] or None)
    if declared and given["properties"]:
        raise InputError("Each of the properties has values of its own. Drop --classes.")
    if find in ("highest", "lowest") and task != "classification" and not declared:
        return [], "regression"
    names = list(map(str, read_classes([find, *declared])))
    if find is not None and not find.strip():
        raise InputError("A class cannot be blank. Name the one to seek with --find.")
    if (names or given["accuracy"]) and task == "regression":
        raise InputError("Measurements have no classes. Drop --task regression, or the flag that needs some.")
    if find is not None and not given["tags"] and len(names) == 1 and names[0].casefold() != NOT_SOUGHT:
        names.append(NOT_SOUGHT)
    return names, task or ("classification" if names or given["accuracy"] else None)
