"""From all that was said about each row to one label for it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from nucal.errors import InputError, listing
from nucal.labels.labels import Labels
from nucal.labels.slips import refuse_error_cells, refuse_words_among_measurements
from nucal.labels.values import (
    CANNOT_LABEL,
    LIKE_MISSING,
    Label,
    Vote,
    as_cell,
    class_of,
    labels_from_values,
    tags_in,
    trimmed,
)
from nucal.models.targets import Targets, read_targets
from nucal.wording import plural

CATEGORIES = "they are categories"
_LITERAL = re.compile(r"0|-?[1-9][0-9]{0,14}|true|false")


@dataclass(frozen=True)
class Merged:
    values: dict[int, Any]
    task: str | None  # None if there are no labels to tell by.
    reason: str  # Why this task, if it was not given.
    notes: list[str]


def settle(
    labels: Labels, votes: list[Vote], task: str | None, categorical: Collection[str] = ()
) -> tuple[Labels, list[str]]:
    """Return `labels` with the values that `votes` come to, in place of its own, and notes on them.

    `categorical` names the properties ("" for single labels) whose type says that they are classes.
    """
    refuse_error_cells(votes)
    parts = {}
    for name in labels.properties or [""]:
        own = [vote for vote in votes if vote.name == name and vote.label.text != CANNOT_LABEL]
        if labels.has_tags:
            parts[name] = _merge_tags(own)
        elif task is None and name in categorical:
            parts[name] = replace(merge(own, "classification"), reason=CATEGORIES)
        else:
            parts[name] = merge(own, task)
    if labels.properties:
        values: dict[int, Any] = {}
        for name, part in parts.items():
            for row, value in part.values.items():
                values.setdefault(row, {})[name] = value
        tasks = {part.task for part in parts.values()}
        notes = [f"In {name!r}: {note}" for name, part in parts.items() for note in part.notes]
        whole = Merged(values, tasks.pop() if len(tasks) == 1 else None, "", notes)
        labels = replace(labels, tasks={name: (part.task, part.reason) for name, part in parts.items()})
    else:
        whole = parts[""]
    refused = {vote.row for vote in votes if vote.label.text == CANNOT_LABEL} - whole.values.keys()
    emptied = replace(labels, values={}, refused=frozenset(), task=whole.task, reason=whole.reason)
    return emptied.with_values(whole.values, sorted(refused)), whole.notes


def _merge_tags(votes: list[Vote]) -> Merged:
    """Tags are spelt as classes are, and two sets for one row must agree."""
    each = [replace(vote, label=Label(tag, tag)) for vote in votes for tag in tags_in(vote.label.text)]
    spellings, notes = _spellings(each, each)
    sets, respelt = {}, []
    for vote in votes:
        tags = frozenset(spellings[class_of(tag)] for tag in tags_in(vote.label.text))
        text = as_cell(tags)
        sets[class_of(text)] = tags
        respelt.append(replace(vote, label=Label(text, text)))
    return Merged(_agreed(respelt, sets, "classification"), "classification", "", notes)


def merge(votes: list[Vote], task: str | None) -> Merged:
    """Average measurements, and require classes to agree. The order of `votes` makes no difference."""
    votes = sorted(votes, key=lambda vote: (vote.row, vote.label.typed))
    counted = _without_copies(votes)
    # Among measurements NA can only mean that there is none. Among classes it is a name like any other.
    present = [vote for vote in counted if vote.label.text.casefold() not in LIKE_MISSING]
    refuse_words_among_measurements(present, task)
    targets = _targets(present, task)
    if targets.classes is None:
        absent = len(counted) - len(present)
        notes = [f"Took {plural(absent, 'measurement')} given as NA or the like for blanks."] * bool(absent)
        return _averaged(votes, present, targets, notes)
    if not votes:
        return Merged({}, task, "", [])
    spellings, notes = _spellings(counted, votes)
    reason = targets.reason if len(present) == len(counted) else _targets(counted, task).reason
    return Merged(_agreed(votes, _as_values(spellings, votes), task), targets.task, reason, notes)


def _targets(votes: list[Vote], task: str | None) -> Targets:
    try:
        return read_targets([vote.label.plain for vote in votes], len(votes), task)
    except InputError as error:
        slip = next((vote for vote in votes if not vote.label.is_number), None)
        raise InputError(f"{error} The first is at {slip.where}." if slip else str(error)) from error


def _averaged(votes: list[Vote], counted: list[Vote], targets: Targets, notes: list[str]) -> Merged:
    if doubt := next((vote.label.doubt for vote in votes if vote.label.doubt), None):
        raise InputError(doubt)
    measured = defaultdict(list)
    for vote, value in zip(counted, targets.values.tolist(), strict=True):
        measured[vote.row].append(value)
    if repeated := [row for row, values in measured.items() if len(values) > 1]:
        notes = [*notes, f"Averaged the repeated measurements of row {listing(repeated)}."]
    means = {row: fmean(values) for row, values in measured.items()}
    return Merged(means, targets.task, targets.reason, notes)


def _without_copies(votes: list[Vote]) -> list[Vote]:
    """Count a row's value as often as any one source gives it, so that a copy of a file adds nothing."""
    given: Counter[tuple[int, str, int]] = Counter()
    counted: dict[tuple[int, str, int], Vote] = {}
    for vote in votes:
        value = _rounded(vote.label.plain)
        given[vote.row, value, vote.source] += 1
        counted.setdefault((vote.row, value, given[vote.row, value, vote.source]), vote)
    return list(counted.values())


def _rounded(plain: str) -> str:
    try:
        return f"{float(plain):.12g}"  # A spreadsheet drops the last digits of a copy.
    except ValueError:
        return plain.casefold()


def is_same_label(one: Any, other: Any) -> bool:
    first, second = labels_from_values([one, other])
    if isinstance(one, frozenset):
        return set(map(class_of, one)) == set(map(class_of, tags_in(second.text)))
    return class_of(first.text) == class_of(second.text) or _rounded(first.plain) == _rounded(second.plain)


def _as_values(spellings: dict[str, str], votes: list[Vote]) -> dict[str, Any]:
    """Return each class as a program gave it, or as a number or boolean, if all are then of one kind."""
    given = {class_of(vote.label.text): vote.label.given for vote in votes if vote.label.given is not None}
    values = {
        name: given.get(name, json.loads(text) if _LITERAL.fullmatch(text) else text)
        for name, text in spellings.items()
    }
    kinds = set(map(type, values.values()))
    return values if kinds <= {int, float} or (len(kinds) == 1 and kinds != {str}) else spellings


def _spellings(counted: list[Vote], votes: list[Vote]) -> tuple[dict[str, str], list[str]]:
    """Return the commonest spelling of each class, and notes on what was merged or looks amiss."""
    uses = Counter(vote.label.text for vote in counted)
    typed: dict[str, dict[str, None]] = defaultdict(dict)
    for label in dict.fromkeys(vote.label for vote in votes):
        typed[class_of(label.text)][label.typed] = None
    chosen = {name: max(map(trimmed, ways), key=uses.__getitem__) for name, ways in typed.items()}
    merged = [f"{listing(ways)} as {chosen[name]!r}" for name, ways in typed.items() if len(ways) > 1]
    notes = []
    if merged:
        rest = f"; and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        notes.append(f"Merged labels that differ only in how they are typed: {'; '.join(merged[:5])}{rest}.")
    if missing := [chosen[name] for name in chosen if name in LIKE_MISSING]:
        notes.append(f"{listing(missing)} is taken as a class. For a row with no label yet, leave a blank.")
    if padded := [
        name for name in chosen if re.fullmatch("0+[1-9][0-9]*", name) and name.lstrip("0") in chosen
    ]:
        notes.append(
            f"{padded[0]!r} and {padded[0].lstrip('0')!r} are taken as different classes. "
            "If a spreadsheet dropped the zeros, put them back."
        )
    return chosen, notes


def _agreed(votes: list[Vote], spellings: dict[str, Any], task: str | None) -> dict[int, Any]:
    said: dict[int, dict[str, Vote]] = defaultdict(dict)
    for vote in votes:
        said[vote.row].setdefault(class_of(vote.label.text), vote)
    disputed = [row for row, classes in said.items() if len(classes) > 1]
    if disputed:
        first = list(said[disputed[0]].values())
        claims = " and ".join(f"{vote.label.text!r} ({vote.where})" for vote in first[:4])
        others = f" So has row {listing(disputed[1:])}." if disputed[1:] else ""
        could_average = task is None and all(vote.label.is_number for vote in first)
        average = " If they are measurements, --task regression averages them." if could_average else ""
        cure = "Keep one, and correct or clear the rest."
        if len({vote.source for vote in first}) > 1:
            cure += " With --correct, a later source wins over an earlier one."
        if len({vote.column for vote in first} - {""}) > 1:
            cure += " If the columns are different properties, name them with --properties."
        raise InputError(
            f"Row {disputed[0]} of the pool has conflicting labels: {claims}.{others} {cure}{average}"
        )
    return {row: spellings[next(iter(classes))] for row, classes in said.items()}
