"""Which column of a labels file is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nucal.errors import InputError, listing
from nucal.labels.picks import (
    CHANCE,
    FLAGS,
    HOLDOUT,
    KEY,
    LABEL,
    ORDER,
    ROUND,
    ROW,
    label_heading,
    property_in,
)
from nucal.tables.table import fold_name

_OPTIONAL = (ROUND, ORDER, CHANCE, FLAGS)
REMARKS = re.compile(r"(note|remark|comment)s?")


@dataclass(frozen=True)
class LabelColumns:
    """A file's own spelling of each heading, or "" if it lacks that column."""

    labels: dict[str, str]  # By property, or else under "".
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


def find_columns(
    file: str,
    filled: Mapping[str, bool],
    headings: Mapping[str, str],
    id: str | None,
    properties: Sequence[str],
) -> LabelColumns:
    """Find our columns. `filled` says of each of the file's whether it holds anything.

    `headings` gives the heading that picks have for each of the pool's columns.
    """
    names = list(filled)
    spellings = {loosely(name): name for name in reversed(names)} | {name: name for name in names}

    def find(heading: str) -> str:
        return spellings.get(heading) or spellings.get(loosely(heading), "")

    # Picks from before the optional columns show a pool's column of such a name with no prefix.
    headings = {
        name: name if not find(heading) and (fold_name(name) in _OPTIONAL or property_in(name)) else heading
        for name, heading in headings.items()
    }
    pools = set(headings.values())
    key, label, row, holdout, *asking = (
        "" if find(name) in pools else find(name) for name in (KEY, LABEL, ROW, HOLDOUT, *_OPTIONAL)
    )
    id_column = "" if id is None else find(headings.get(id, id))
    if not (key or id_column):
        raise _nothing_to_match_by(file, names, id, is_array=not headings)
    own = {name: find(heading) for name, heading in headings.items() if find(heading)}
    # In picks, a column of the pool is a copy for the user to read, even if it is called `label`.
    others = [name for name in names if name != id_column and not (key and name in own.values())]
    labels = {found: name for name in names if name not in pools and (found := property_in(name))}
    if properties:
        ways = {name: [find(label_heading(name)), find(name) * (find(name) in others)] for name in properties}
        chosen = {
            name: max(filter(None, ways[name]), key=filled.__getitem__) for name in ways if any(ways[name])
        }
        labels = {
            name: heading for name, heading in labels.items() if heading not in chosen.values()
        } | chosen
    if filled.get(label) and not properties:
        labels = {"": label}
    elif filled.get(label) or not labels:
        others = [name for name in others if not loosely(name).startswith("nucal_")]
        labels[""] = label or _guess_label(file, names, others, own)
    used = {*labels.values(), key, row, holdout, *asking, *own.values(), label}
    own = {name: heading for name, heading in own.items() if heading not in labels.values()}
    spare = [name for name in names if name not in used]
    return LabelColumns(labels, key, id_column, row, holdout, tuple(asking), own, spare)


def _guess_label(file: str, names: list[str], others: list[str], own: Mapping[str, str]) -> str:
    others = [name for name in others if not REMARKS.fullmatch(fold_name(name))]
    called_label = [name for name in others if fold_name(name) == "label"]
    for guess in (others, called_label, [name for name in others if name not in own.values()]):
        if len(guess) == 1:
            return guess[0]
    raise InputError(
        f"Cannot tell which column of {file} holds the labels: it has {listing(names, 8)}. "
        f"Name that column {LABEL}; or, if there are several, name them with --properties."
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
