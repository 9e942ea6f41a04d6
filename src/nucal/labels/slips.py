"""Cells in a column of labels that are no labels: error cells, bounds, and codes for a gap."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from nucal.errors import InputError, listing
from nucal.labels.spreadsheets import ERROR_CELL, FAILED_LOOKUP
from nucal.labels.values import CANNOT_LABEL, Vote, class_of
from nucal.models.targets import detect_task
from nucal.wording import as_typed, plural

_BOUND = re.compile(r"[<>≤≥⩽⩾＜＞]|=[<>]|[0-9.,]+\+$")
_GAP_CODE = re.compile(r"-1|-9+|-100")


def places(items: Iterable[str], most: int = 10) -> str:
    """Join the first few phrases, whose users' text is quoted already."""
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _cells(votes: list[Vote]) -> str:
    return places(f"{vote.label.text[:40]!r} at {vote.where}" for vote in votes)


def refuse_error_cells(votes: list[Vote]) -> None:
    if errors := [vote for vote in votes if ERROR_CELL.fullmatch(vote.label.text)]:
        raise InputError(
            f"A spreadsheet's errors stand in for {plural(len(errors), 'label')}: {_cells(errors)}. "
            "Mend or clear them."
        )


def without_failed_lookups(votes: list[Vote]) -> tuple[list[Vote], list[str]]:
    failed = [vote for vote in votes if vote.label.text in FAILED_LOOKUP]
    note = f"Took {plural(len(failed), 'failed lookup')} for blanks: {_cells(failed)}."
    return [vote for vote in votes if vote.label.text not in FAILED_LOOKUP], [note] * bool(failed)


def refuse_words_among_measurements(votes: list[Vote], task: str | None) -> None:
    """However many cells say `>10` or `ND`, the numbers beside them do not become classes."""
    numbers = [vote.label.plain for vote in votes if vote.label.is_number]
    others = [vote for vote in votes if not vote.label.is_number]
    if task == "classification" or not (numbers and others):
        return
    bounds = [vote for vote in others if _BOUND.match(vote.label.text)]
    words = {vote.label.text for vote in others} - {vote.label.text for vote in bounds}
    distinct = len(set(numbers))
    is_varied = distinct > 2 * len(words) and (bool(bounds) or distinct > max(len(numbers) / 2, 4))
    if is_varied and (task or detect_task(numbers)[0]) == "regression":
        columns = {vote.column for vote in votes} - {""}
        several = " If the columns are different properties, name them with --properties." * (
            len(columns) > 1
        )
        what = "only bounds" if not words else "no numbers"
        raise InputError(
            f"The labels are measurements, but {len(others):,} of them are {what}: {_cells(others)}. Put a "
            "number in their place, there or with --rename; or leave them out, with blanks or --unlabelled. "
            f"If all the labels name classes, add --task classification.{several}"
        )


def doubts_about_sources(
    votes: list[Vote], whole: float, task: str | None, *, are_repeats: bool
) -> list[str]:
    """Stop at what is probably a misreading. If the user has stated the task, only return warnings.

    A source with `whole` labels covers the pool. With `are_repeats`, a row's measurements will be averaged.
    """
    votes = [vote for vote in votes if vote.label.text != CANNOT_LABEL]
    doubts = [*_gap_codes(votes, whole), *(_unlike_columns(votes) if are_repeats else ())]
    for doubt, is_likely, settling in doubts:
        if is_likely and task is None:
            raise InputError(f"{doubt} If not, add {settling}.")
    return [doubt for doubt, _, _ in doubts]


def _gap_codes(votes: list[Vote], whole: float) -> Iterator[tuple[str, bool, str]]:
    """In a column with no blanks, a lone negative code often marks the rows that have no label."""
    sources: dict[tuple[int, str], list[Vote]] = defaultdict(list)
    for vote in votes:
        sources[vote.source, vote.name].append(vote)
    for own in sources.values():
        uses = Counter(class_of(vote.label.plain) for vote in own) if len(own) >= whole else Counter()
        negative = [label for label in uses if label.startswith("-")]
        if len(negative) == 1 and _GAP_CODE.fullmatch(code := negative[0]) and set(uses) - {"-1", "1"}:
            first = next(vote for vote in own if class_of(vote.label.plain) == code)
            doubt = (
                f"{uses[code]:,} of {len(own):,} labels are {code}, from {first.where} on. If that marks "
                f"rows with no label, add {as_typed({'unlabelled': int(code)})}."
            )
            yield doubt, 2 * uses[code] > len(own), "--task classification or --task regression"


def _unlike_columns(votes: list[Vote]) -> Iterator[tuple[str, bool, str]]:
    """Replicates agree on the rows that they share, and lie in the same range."""
    columns: dict[str, dict[int, float]] = defaultdict(dict)
    for vote in votes:
        if vote.column and not vote.name and vote.label.is_number:
            columns[vote.column][vote.row] = float(vote.label.plain)
    for (one, first), (other, second) in combinations(columns.items(), 2):
        a, b = np.array(list(first.values())), np.array(list(second.values()))
        if min(len(a), len(b)) < 2 or detect_task([*a, *b])[0] != "regression":
            continue
        gaps = np.array([first[row] - second[row] for row in first.keys() & second.keys()])
        shift, spread = (a.mean() - b.mean()) ** 2, a.var(ddof=1) + b.var(ddof=1)
        if len(gaps) > 2:  # Lin's concordance is below a half.
            differ = np.mean(gaps**2) > (spread + shift) / 2
        else:
            differ = (
                min(len(a), len(b)) > 2 - len(gaps)
                and shift > 2 * spread
                and (a.max() < b.min() or b.max() < a.min())
            )
        if differ:
            doubt = (
                f"The columns {listing([one, other])} look like two properties (their means are "
                f"{a.mean():.4g} and {b.mean():.4g}), and not like repeats to be averaged. To predict each, "
                "name them with --properties."
            )
            yield doubt, True, "--task regression"
