"""Classes that are probably not meant: misspellings, lists of tags, and what spreadsheets make of codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nucal.errors import listing
from nucal.labels.labels import Labels
from nucal.labels.spreadsheets import SERIAL_DATES, is_written_date
from nucal.labels.values import as_cell, tags_in
from nucal.wording import as_typed

_LONGEST_NAME = 100
_MOST_WARNINGS = 10
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")


def doubtful_classes(labels: Labels, since: Labels | None = None) -> list[str]:
    """Return warnings, but for those that the labels gave at an earlier point, `since`."""
    old = set() if since is None else set(_doubts(since))
    return [doubt for doubt in _doubts(labels) if doubt not in old][:_MOST_WARNINGS]


def _doubts(labels: Labels) -> Iterator[str]:
    for part in labels.by_column().values():
        values = part.values.values()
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
            cure = (
                "Put semicolons between tags."
                if part.has_tags
                else "If it is, add --tags, and put ; between them."
            )
            yield f"The label {example!r} looks like a list of tags, but is taken as one. {cure}"


def _spoilt(uses: Counter[object], task: str | None) -> list[object]:
    texts = {label: as_cell(label).removesuffix(".0") for label in uses}
    serials = [
        label
        for label, text in texts.items()
        if len(text) == 5 and text.isdecimal() and int(text) in SERIAL_DATES
    ]
    rest = [text for label, text in texts.items() if label not in serials]
    if not rest or any(
        re.match(r"-?\d{4}", text) for text in rest
    ):  # Then they are numbers among their like.
        serials = []
    if task == "regression":
        return serials
    return serials + [
        label for label, text in texts.items() if is_written_date(text) or _SCIENTIFIC.fullmatch(text)
    ]


def _lists(names: Counter[str], has_tags: bool) -> Iterator[str]:
    """Yield the names that are made of others. With commas or bars, every part must be in use elsewhere."""
    parts = {
        name: [part.strip().casefold() for tag in tags_in(name) for part in re.split("[,|]", tag)]
        for name in names
    }
    uses = Counter(part for own in parts.values() for part in set(own))
    for name, own in parts.items():
        shared = [uses[part] > 1 and not part.isdigit() for part in own]
        if len(own) > 1 and (all(shared) or (not has_tags and len(tags_in(name)) > 1)):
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


def _shared_start(one: str, other: str) -> int:
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _is_slip(typed: str, meant: str) -> bool:
    """Short names, codes and opposites differ on purpose: cat and car, type 1 and 2, (a)typical."""
    if re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    if typed.replace(" ", "") == meant.replace(" ", ""):
        return any(map(str.isalpha, meant))
    start = _shared_start(typed, meant)
    end = _shared_start(typed[start:][::-1], meant[start:][::-1])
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
