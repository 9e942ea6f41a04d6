"""The reading that select, predict and assess share: the pool, its labels and its features."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nucal.cli.options import TableFlags
from nucal.cli.terminal import say, warn
from nucal.errors import InputError
from nucal.kernels import Kernel
from nucal.tables.encoded import Encoded, encode
from nucal.tables.labels import Labels, gather_labels, split_sources
from nucal.tables.picks import ROW
from nucal.tables.reading import read_table
from nucal.tables.table import Table
from nucal.validation import TASKS, check_name

if TYPE_CHECKING:
    from nucal.tables.treatments.base import ColumnReport

_MOST_LINES = 15
_MOST_NAMES = 40


@dataclass(frozen=True, eq=False)
class Loaded:
    table: Table
    labels: Labels
    unkeyed: list[str]  # The columns of labels and of candidates, which change between rounds.
    flags: TableFlags  # With those columns ignored.


def load(
    path: Path, sources: Iterable[str], flags: TableFlags, task: str | None, candidates: str | None = None
) -> Loaded:
    """Read the pool and put its labels on their rows."""
    if task is not None:
        check_name("task", task, TASKS)
    table = read_rows(path, flags)
    columns, files = split_sources(table, sources)
    unkeyed = columns if candidates is None else [*columns, table.find(candidates)]
    ignored = list(dict.fromkeys([*map(table.find, flags.encoding.ignore), *unkeyed]))
    id = flags.encoding.id
    by_position = id == ROW and ROW not in table.columns
    id = id if id is None or by_position else table.find(id)
    labels = gather_labels(
        table, columns, files, options=flags.reading, id=id, unkeyed=unkeyed, ignored=ignored, task=task
    )
    if columns or files:
        say(*labels.notes, _tally(labels))
    encoding = replace(flags.encoding, ignore=tuple(ignored), id=None if by_position else id)
    return Loaded(table, labels, unkeyed, replace(flags, encoding=encoding))


def read_rows(path: Path, flags: TableFlags) -> Table:
    """Read a table, and pass on what the reader skipped or assumed."""
    table = read_table(path, flags.reading)
    say(*table.notes)
    return table


def check_one_stream(*sources: Path | str | None) -> None:
    """Refuse to read standard input twice."""
    if [str(source) for source in sources].count("-") > 1:
        raise InputError("Standard input (-) is named twice, but can be read only once. Give one as a file.")


def _tally(labels: Labels) -> str:
    done = sum(label is not None for label in labels.of(labels.covered))
    held = sum(label is not None for label in labels.of(labels.holdout))
    others = {
        "still to do": len(labels.covered) - done,
        "labelled in the holdout": held,
        "still to do in the holdout": len(labels.holdout) - held,
        "that cannot be labelled": len(labels.unlabellable),
    }
    counts = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    return f"Labels: {done:,} row(s) labelled{counts}."


def explain_task(labels: Labels) -> None:
    """Say what the labels were taken for, if the user did not."""
    if labels.reason:
        kind = "classes" if labels.task == "classification" else "measurements"
        say(
            f"The labels are taken as {kind} ({labels.task}), because {labels.reason}. --task overrides that."
        )


def features(table: Table, flags: TableFlags, kernel: Kernel | None) -> Encoded:
    """Encode a table, and say what became of each column."""
    encoded = encode(table, kernel=kernel, encoder=flags.encoding, warn=False)
    rows, width = encoded.pool.shape
    if encoded.columns:
        say(f"{table.name}: {rows:,} rows; {len(encoded.columns):,} column(s) give {width:,} feature(s).")
        say(*_treatments(encoded.columns))
    else:
        say(f"{table.name}: {rows:,} rows of {width:,} numbers, used as they are.")
    warn(*encoded.warnings)
    return encoded


def _treatments(columns: "Sequence[ColumnReport]") -> list[str]:
    """Give each column a line; or if they are many, each treatment."""
    names = [" ".join(column.name.split()) for column in columns]
    ways = [f"{c.treatment} ({c.detail})" if c.detail else c.treatment for c in columns]
    if len(columns) <= _MOST_LINES:
        width = min(max(map(len, names)), 30)
        return [f"  {name:{width}}  {way}" for name, way in zip(names, ways, strict=True)]
    if len(set(ways)) > 2 * _MOST_LINES:
        ways = [column.treatment for column in columns]
    alike = defaultdict(list)
    for name, way in zip(names, ways, strict=True):
        alike[way].append(name)
    return [f"  {way}: {_some(group)}" for way, group in alike.items()]


def _some(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:5])}, ..., {names[-1]} ({len(names):,} columns)"
