"""What is probably not meant as a label: error cells, bounds, codes for a gap, and misspelt classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import combinations, takewhile
from operator import eq

import numpy as np

from nucal.labels.labels import Labels
from nucal.labels.spreadsheets import ERROR_CELL, FAILED_LOOKUP, SERIAL_DATES, is_written_date
from nucal.labels.values import CANNOT_LABEL, LIKE_MISSING, NO_TAGS, Answer, Label, as_cell, class_of, tags_in
from nucal.messages import InputError, as_typed, first_few, listing, plural
from nucal.models.targets import detect_task

_JOINER = r"(?<=.)[,|#/+&，、\n]+(?=.)"
_ANY_JOINER = rf"(?<=\w)[ :]+(?=\w)|{_JOINER}"  # Between tags. Classes often share words.
_MANY_EMPTY = 0.1
_LONGEST_NAME = 100
_MOST_WARNINGS = 10
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_BOUND = re.compile(r"[<>≤≥⩽⩾＜＞]|=[<>]|[0-9.,]+\+$")
_GAP_CODE = re.compile(r"-1|-9+|-100")
_GAP_WORDS = ("todo", "to do", "tbd", "pending", "undecided", "unread", "unseen", "unreviewed", "skipped")
_LIKE_BLANKS = {*_GAP_WORDS, *LIKE_MISSING, NO_TAGS, "-", "--", ".", "[]", "maybe", "unsure", "unknown"}


def doubtful_classes(labels: Labels, since: Labels | None = None) -> list[str]:
    """Return warnings, but for those that the labels gave at an earlier point, `since`."""
    old = set() if since is None else set(_doubts(since))
    return [doubt for doubt in _doubts(labels) if doubt not in old][:_MOST_WARNINGS]


def _doubts(labels: Labels) -> Iterator[str]:
    for part in labels.by_column().values():
        values = part.every_label()
        uses = Counter(tag for tags in values for tag in tags) if part.has_tags else Counter(values)
        if spoilt := _spoilt(uses, part.task):
            yield (
                f"A spreadsheet may have made {listing(spoilt)} out of a label such as 1-2, SEPT2 or 1E5. If "
                "so, put it back with --rename, and label in an xlsx file, whose cells stay text."
            )
        names = Counter({name: count for name, count in uses.items() if isinstance(name, str)})
        for rare, common in misspellings(names).items():
            cure = as_typed({"rename": f"{rare}={common}"})
            yield f"{rare!r} looks like a misspelling of {common!r}. If it is, add {cure}."
        if not labels.properties and (example := next(_lists(names, part.has_tags), None)):
            text = "" if len(tags_in(example)) > 1 else example
            joiner = re.search(_JOINER, text) or re.search(_ANY_JOINER, text)
            flags: dict[str, object] = {} if part.has_tags else {"tags": True}
            cure = as_typed(flags | ({"tag_separator": joiner[0]} if joiner else {}))
            doubt = f"The label {example!r} looks like a list of tags, but is taken as one."
            yield f"{doubt} If it is, add {cure}."


def _spoilt(uses: Counter[object], task: str | None) -> list[object]:
    texts = {label: as_cell(label).removesuffix(".0") for label in uses}
    long = {label: text for label, text in texts.items() if len(text) == 5 and text.isdecimal()}
    serials = [label for label, text in long.items() if int(text) in SERIAL_DATES]
    rest = [text for label, text in texts.items() if label not in serials]
    # Beside other long numbers, they are numbers among their like.
    if not rest or any(re.match(r"-?\d{4}", text) for text in rest):
        serials = []
    classes = () if task == "regression" else texts
    return serials + [c for c in classes if is_written_date(texts[c]) or _SCIENTIFIC.fullmatch(texts[c])]


def _lists(names: Counter[str], has_tags: bool) -> Iterator[str]:
    """Yield the names that are made of others. With a mark but ";", their parts must be in use elsewhere."""
    parts = {
        name: [part.strip().casefold() for tag in tags_in(name) for part in re.split(_JOINER, tag)]
        for name in names
    }
    uses = Counter(part for own in parts.values() for part in set(own))
    for name, own in parts.items():
        shared = [uses[part] > 1 and not part.isdigit() for part in own]
        is_joined = re.search("[#|,]." if any(shared) else "[#|].", name) if has_tags else tags_in(name)[1:]
        words = re.split(_ANY_JOINER, name) if has_tags else []
        if (len(own) > 1 and (all(shared) or is_joined)) or (len(words) > 1 and set(words) <= names.keys()):
            yield name


def misspellings(uses: Counter[str]) -> dict[str, str]:
    """Return the likely spelling of each name that is one slip of the hand away from a commoner one."""
    plain = {name: _plain(name) for name in uses if len(name) <= _LONGEST_NAME}
    # Names that are one slip apart are the same, once a letter is dropped from either or both.
    alike = defaultdict(set)
    for name, text in plain.items():
        for place in range(len(text) + 1):
            alike[text[:place] + text[place + 1 :]].add(name)
    found = {}
    pairs = {
        (uses[common], common, rare)
        for group in alike.values()
        for rare in group
        for common in group
        if uses[rare] < uses[common] and (uses[rare] <= 2 or 3 * uses[rare] <= uses[common])
    }
    for _, common, rare in sorted(pairs):
        if _is_slip(plain[rare], plain[common]):
            found[rare] = common
    return found


def _plain(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold().strip("\"'.,;:"))


def _is_slip(typed: str, meant: str) -> bool:
    """Short names, codes and opposites differ on purpose: cat and car, type 1 and 2, (a)typical."""
    if re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    if typed.replace(" ", "") == meant.replace(" ", ""):
        return any(map(str.isalpha, meant))
    start = sum(takewhile(bool, map(eq, typed, meant)))
    end = sum(takewhile(bool, map(eq, reversed(typed[start:]), reversed(meant[start:]))))
    wrong, right = typed[start : len(typed) - end], meant[start : len(meant) - end]
    before, after = re.split(r"[\W_]", meant[:start])[-1], re.split(r"[\W_]", meant[len(meant) - end :])[0]
    word = before + right + after
    is_swap = len(wrong) == 2 and wrong == right[::-1]
    is_code = not (word + wrong).replace(" ", "").isalpha() or re.fullmatch("[ivx]*[a-d]?|.", word)
    if is_code or not (is_swap or max(len(wrong), len(right)) == 1) or (not before and wrong + right == "a"):
        return False
    if is_swap or before[-1:] == wrong + right:
        return len(meant) >= 3
    if wrong and right:
        return len(meant) >= 15 or (bool(before) and len(word) >= (6 if word == meant else 4))
    return len(meant) >= 10 or len(word) >= (6 if not before else 5 if word == meant else 4)


def like_blanks(answers: list[Answer], labels: Labels) -> Counter[str]:
    """Count the rows that were never picked, and whose label is one that people also write for none."""
    names = {text: class_of(text) for text in {answer.label.text for answer in answers}}
    if set(names.values()) - {"", CANNOT_LABEL} in ({"-1", "1"}, {"-1", "+1"}, {"-", "+"}):
        return Counter()
    words = _LIKE_BLANKS - ({NO_TAGS, "-"} if labels.has_tags else set())
    doubted = {text for text, name in names.items() if name in words or _GAP_CODE.fullmatch(name)}
    found = (a for a in answers if a.label.text in doubted and not labels.asked[a.row].order)
    return Counter({answer.row: answer.label.text for answer in found}.values())


def likely_meant_as(name: str, uses: Counter[object]) -> list[str]:
    """Return the labels that may stand for this class: one slip of the hand away, or a stray "yes"."""
    meant = _plain(name)
    others = {label: _plain(label) for label in uses if isinstance(label, str) and _plain(label) != meant}
    return [
        label
        for label, typed in others.items()
        if _is_slip(typed, meant) or (typed in ("yes", "y") and uses[label] <= 2)
    ]


def _cells(answers: list[Answer]) -> str:
    return first_few(f"{answer.label.text[:40]!r} at {answer.where}" for answer in answers)


def refuse_error_cells(answers: list[Answer]) -> None:
    if errors := [answer for answer in answers if ERROR_CELL.fullmatch(answer.label.text)]:
        raise InputError(
            f"A spreadsheet's errors stand in for {plural(len(errors), 'label')}: {_cells(errors)}. "
            "Mend or clear them."
        )


def without_failed_lookups(answers: list[Answer], notes: list[str]) -> list[Answer]:
    """A class that is really called #N/A has an apostrophe before it, as text has in a spreadsheet."""
    if failed := [answer for answer in answers if answer.label.text in FAILED_LOOKUP]:
        notes.append(f"Took {plural(len(failed), 'failed lookup')} for blanks: {_cells(failed)}.")
    meant = {f"'{name}": Label(name, name) for name in FAILED_LOOKUP}
    kept = (answer for answer in answers if answer.label.text not in FAILED_LOOKUP)
    return [replace(a, label=meant[a.label.text]) if a.label.text in meant else a for a in kept]


def refuse_words_among_measurements(answers: list[Answer], task: str | None) -> None:
    """However many cells say `>10` or `ND`, the numbers beside them do not become classes."""
    numbers = [answer.label.plain for answer in answers if answer.label.is_number]
    others = [answer for answer in answers if not answer.label.is_number]
    if task == "classification" or not (numbers and others):
        return
    bounds = [answer for answer in others if _BOUND.match(answer.label.text)]
    words = {answer.label.text for answer in others} - {answer.label.text for answer in bounds}
    distinct = len(set(numbers))
    is_varied = distinct > 2 * len(words) and (bool(bounds) or distinct > max(len(numbers) / 2, 4))
    if is_varied and (task or detect_task(numbers)[0]) == "regression":
        has_columns = len({answer.heading for answer in answers} - {""}) > 1
        several = " If the columns are different properties, name them with --properties." * has_columns
        what = "only bounds" if not words else "no numbers"
        raise InputError(
            f"The labels are measurements, but {len(others):,} of them are {what}: {_cells(others)}. Put a "
            "number in their place, there or with --rename; or leave them out, with blanks or --unlabelled. "
            f"If all the labels name classes, add --task classification.{several}"
        )


def doubts_about_sources(
    answers: list[Answer], whole: float, task: str | None, *, are_repeats: bool
) -> list[str]:
    """Stop at what is probably a misreading. If the user has stated the task, only return warnings.

    A source with `whole` labels covers the pool. With `are_repeats`, a row's measurements will be averaged.
    """
    answers = [answer for answer in answers if answer.label.text != CANNOT_LABEL]
    doubts = [*_gap_codes(answers, whole, task), *(_unlike_columns(answers, task) if are_repeats else ())]
    if (empty := sum(answer.label.text == "[]" for answer in answers)) > _MANY_EMPTY * len(answers):
        doubts.append(
            f"{empty:,} of {len(answers):,} labels are [], and are taken to mean that nothing applies. Some "
            f"tools write that for a row with no label yet: if so, add {as_typed({'unlabelled': '[]'})}."
        )
    return doubts


def _gap_codes(answers: list[Answer], whole: float, task: str | None) -> Iterator[str]:
    """In a column with no blanks, a lone negative code or "todo" often marks the rows with no label."""
    sources: dict[tuple[int, str], list[Answer]] = defaultdict(list)
    for answer in answers:
        sources[answer.source, answer.column].append(answer)
    for own in sources.values():
        uses = Counter(class_of(answer.label.plain) for answer in own) if len(own) >= whole else Counter()
        negative = [label for label in uses if label.startswith("-")]
        is_code = len(negative) == 1 and _GAP_CODE.fullmatch(negative[0]) and set(uses) - {"-1", "1"}
        for code in negative if is_code else filter(uses.__contains__, _GAP_WORDS):
            first = next(answer for answer in own if class_of(answer.label.plain) == code)
            doubt = (
                f"{uses[code]:,} of {len(own):,} labels are {code}, from {first.where} on. If that marks "
                f"rows with no label, add {as_typed({'unlabelled': int(code) if is_code else code})}."
            )
            if is_code and 2 * uses[code] > len(own) and task is None:
                raise InputError(f"{doubt} If not, add --task classification or --task regression.")
            yield doubt


def _unlike_columns(answers: list[Answer], task: str | None) -> Iterator[str]:
    """Replicates agree on the rows that they share, and lie in the same range."""
    columns: dict[str, dict[int, float]] = defaultdict(dict)
    for answer in answers:
        if answer.heading and not answer.column and answer.label.is_number:
            columns[answer.heading][answer.row] = float(answer.label.plain)
    for (one, first), (other, second) in combinations(columns.items(), 2):
        a, b = np.array(list(first.values())), np.array(list(second.values()))
        if min(len(a), len(b)) < 2 or detect_task([*a, *b])[0] != "regression":
            continue
        gaps = np.array([first[row] - second[row] for row in first.keys() & second.keys()])
        shift, spread = (a.mean() - b.mean()) ** 2, a.var(ddof=1) + b.var(ddof=1)
        if len(gaps) > 2:  # Lin's concordance is below a half.
            differ = np.mean(gaps**2) > (spread + shift) / 2
        else:
            are_apart = a.max() < b.min() or b.max() < a.min()
            differ = min(len(a), len(b)) > 2 - len(gaps) and shift > 2 * spread and are_apart
        if differ:
            doubt = (
                f"The columns {listing([one, other])} look like two properties (their means are "
                f"{a.mean():.4g} and {b.mean():.4g}), and not like repeats to be averaged. To predict each, "
                "name them with --properties."
            )
            if task is None:
                raise InputError(f"{doubt} If not, add --task regression.")
            yield doubt


def namesakes(known: Sequence[str], invited: Sequence[str] = ()) -> list[str]:
    """Warn of names that differ only in case, or of a newcomer whose name is like that of someone absent."""
    absent = {name.casefold(): name for name in known if name not in invited}
    new = [name for name in invited if name not in known]
    alike = [(name, near) for name in new for near in get_close_matches(name.casefold(), absent, 1, 0.75)]
    pairs = alike if invited else [(name, name.casefold()) for name in known]
    return [
        f"{one!r} and {absent[other]!r} count as two labellers. If they are one, spell them alike."
        for one, other in pairs
        if one != absent[other]
    ]
