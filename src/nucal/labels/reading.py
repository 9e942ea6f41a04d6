"""What the user has said of the labels: where they are, and how they are to be read."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nucal.arrays import Indices
from nucal.errors import InputError, unknown_name
from nucal.labels.keys import Keys
from nucal.labels.picks import own_headings
from nucal.labels.values import OWNER, names_among
from nucal.tables.reading import is_frame
from nucal.tables.table import ReadOptions, Table, fold_name


@dataclass(frozen=True, eq=False)
class Reading:
    """How labels are read for a pool. The fields from `task` on are as their flags say."""

    pool: Table
    options: ReadOptions
    id: str | None  # The pool's column of ids, or `ROW` for positions.
    unkeyed: Sequence[str]  # The columns that keys leave out.
    ignored: Sequence[str]  # Those that features leave out.
    candidates: Indices | None
    renamed: Collection[str]  # The old names that `rename` has met among the declared and guessed classes.
    task: str | None = None
    properties: Any = None
    tags: bool = False
    tag_separator: str | None = None
    correct: bool = False
    rename: Any = None
    unlabelled: Any = None
    who: str | None = None
    label_column: Any = None

    def __post_init__(self) -> None:
        if self.tag_separator is not None and not (self.tags and self.tag_separator):
            raise InputError("--tag-separator takes the mark between tags, and goes with --tags. Give both.")

    @cached_property
    def property_names(self) -> list[str]:
        return names_among(self.properties, self.pool.columns)

    @cached_property
    def headings(self) -> dict[str, str]:
        return own_headings(self.pool)

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.pool, frozenset(self.unkeyed))


class Source(NamedTuple):
    what: Any  # The name of a pool's column, a `Path`, a frame or dict, or the page's `Merge`.
    who: str = OWNER  # Its labeller, if it was given as in ann=first.csv.


def list_sources(pool: Table, given: Any) -> list[Source]:
    """Return the sources in order, each once. A name that is both a column and a file is the column."""
    sources: dict[Any, Source] = {}
    for one in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        what, who = _source(pool, one)
        name = what if isinstance(what, str | Path) else len(sources)
        earlier = sources[name].who if name in sources else OWNER
        if who and earlier and who != earlier:
            raise InputError(f"{str(what)!r} is given for both {earlier!r} and {who!r}. Keep one.")
        sources[name] = Source(what, who or earlier)
    return list(sources.values())


def _source(pool: Table, given: Any) -> Source:
    if is_frame(given) or isinstance(given, Mapping):
        return Source(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            "`labels` takes files, columns of the pool, and a Series, dict or frame of labels by id. "
            "To give a list of labels with their rows, use tell(rows, labels)."
        )
    columns = set(map(fold_name, pool.columns)) if isinstance(given, str) else set()
    who, _, name = map(str.strip, os.fspath(given).partition("="))
    if not (who and name and isinstance(given, str)) or fold_name(given) in columns or os.path.exists(given):
        who, name = OWNER, os.fspath(given)
    if fold_name(name) in columns:
        return Source(pool.find(name), who)
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return Source(Path(name), who)
    if pool.columns and not Path(name).suffix and os.sep not in name:
        raise InputError(f"There is no file {name!r}. {unknown_name('column', name, pool.columns)}")
    raise InputError(f"There is no file of labels {name!r}, nor such a column. Check the name.")


def property_columns(pool: Table, properties: Iterable[str]) -> dict[str, str]:
    """Return the pool's columns that hold properties, each with its property. They are no features."""
    names = {fold_name(name): name for name in properties}
    return {column: names[fold_name(column)] for column in pool.columns if fold_name(column) in names}
