"""Which column of a labels file is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from nucal.errors import InputError, listing
from nucal.labels.picks import CHANCE, FLAGS, HOLDOUT, KEY, LABEL, ORDER, ROUND, ROW
from nucal.tables.table import fold_name

_REMARKS = re.compile(r"(note|remark|comment)s?")


@dataclass(frozen=True)
class LabelColumns:
    """A file's own spelling of each heading, or "" if it lacks that column."""

    label: str
    key: str
    id: str
    row: str
    holdout: str
    asking: tuple[str, ...]  # The round, order, chance and flags.
    own: dict[str, str]  # The pool's columns, by their names in the pool.
    spare: list[str]  # The rest: the user's own, or the pool's under names that it no longer has.


def loosely(name: str) -> str:
    """Return a heading without what people change when they tidy it: "Nucal Key" is nucal_key."""
    return fold_name(name).replace(" ", "_")


def find_columns(file: str, names: list[str], headings: Mapping[str, str], id: str | None) -> LabelColumns:
    """Find our columns among `names`. `headings` gives the heading that picks have for each pool column."""
    spellings = {loosely(name): name for name in reversed(names)} | {name: name for name in names}

    def find(heading: str) -> str:
        return spellings.get(heading) or spellings.get(loosely(heading), "")

    pools = set(headings.values())
    key, label, row, holdout = ("" if find(n) in pools else find(n) for n in (KEY, LABEL, ROW, HOLDOUT))
    id_column = "" if id is None else find(headings.get(id, id))
    if not (key or id_column):
        raise _nothing_to_match_by(file, names, id, is_array=not headings)
    own = {name: find(heading) for name, heading in headings.items() if find(heading)}
    if not label:
        others = [name for name in names if name != id_column and not loosely(name).startswith("nucal_")]
        # In picks, a column of the pool is a copy for the user to read, even if it is called `label`.
        label = _guess_label(file, names, [n for n in others if not (key and n in own.values())], own)
    asking = tuple("" if find(n) in pools else find(n) for n in (ROUND, ORDER, CHANCE, FLAGS))
    used = {label, key, row, holdout, *asking, *own.values()}
    own = {name: heading for name, heading in own.items() if heading != label}
    return LabelColumns(label, key, id_column, row, holdout, asking, own, [n for n in names if n not in used])


def _guess_label(file: str, names: list[str], others: list[str], own: Mapping[str, str]) -> str:
    others = [name for name in others if not _REMARKS.fullmatch(fold_name(name))]
    called_label = [name for name in others if fold_name(name) == "label"]
    for guess in (others, called_label, [name for name in others if name not in own.values()]):
        if len(guess) == 1:
            return guess[0]
    raise InputError(
        f"Cannot tell which column of {file} holds the labels: it has {listing(names, 8)}. "
        f"Name that column {LABEL}."
    )


def _nothing_to_match_by(file: str, names: list[str], id: str | None, is_array: bool) -> InputError:
    lacks = f"no {KEY} column" if id is None else f"neither {KEY} nor {id!r} as a column"
    if ROW in names:
        cure = f"If the pool's rows have not moved, --id {ROW} matches by position"
    elif is_array:
        cure = f"Head a column of positions in the pool (from 0) {ROW}, and add --id {ROW}"
    elif id is not None:
        cure = f"Head its column of ids {id!r}"
    else:
        cure = "Name a column of ids in both files with --id"
    return InputError(
        f"{file} has {lacks}, so its labels cannot be matched to rows. It has {listing(names, 8)}. "
        f"{cure}; or use a file that nucal select wrote."
    )
