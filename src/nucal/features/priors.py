"""What the user knows before any label: the classes' names, and columns of guesses, as they really come."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.options import column_names
from nucal.messages import InputError, announce, listing, log, plural, worded
from nucal.models.answers import Opinions
from nucal.models.targets import Targets, detect_task, is_blank, number_classes
from nucal.tables.notation import read_number
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions, Table, fold_name

_WRAPPING = " \t\r\"'`*“”‘’„«»[]{}"
_HEADING = "(?:label|answer|class|category|rating|tag)s?"
_PREAMBLE = re.compile(rf"^(the )?({_HEADING}|score|confidence)( is:?|\W*:)\s*", re.I)
_ASIDE = re.compile(r"<think>.*?</think>|```(\w*\n)?", re.S)
_VALUE = r"""["']\s*:\s*(\[.*?\]|".*?"|'.*?'|[^,}]+)"""
# Where a structured answer has its class: in a field of JSON so named, else in the first, or in an element.
_FIELDS = [
    re.compile(pattern, re.I | re.S)
    for pattern in (
        rf"""\{{.*?["']{_HEADING}{_VALUE}""",
        rf"""\{{\s*["']\w+{_VALUE}""",
        rf".*?<{_HEADING}>(.*?)</",
    )
]
# A class with a number or "This is" before it, or with a confidence, a scale or a reason after it.
_DRESSED = re.compile(
    r"(?:\d+[.)] |(?:the|this|it) (?:\w+ ){0,2}is (?:an? )?)?(.+?)"
    r"(?: \((?:confidence:? )?[\d.]+%?\)| stars?|/5|/10|(?:[,.:]| [-–—]) (?:it|this|the|because|since)\b.*)?"
)
_TRUTHS = {"no": 0, "false": 0, "0": 0, "yes": 1, "true": 1, "1": 1}
_WILD = 100  # A guess is wild at this many times the range of the usual ones.
# A refusal, a failure, or more words than a class's name has.
_NO_NAME = re.compile(
    r"i['’]m |i (am|can|do|apol)|as an ai|sorry\b|unable to|(n/a|nan|null|error|\?)$|(\S+ ){8}"
)
_CODE = re.compile(r"([+-]?\d+|true|false)$")
_SURENESS = {"very low": 0.3, "low": 0.5, "medium": 0.7, "moderate": 0.7, "high": 0.9, "very high": 0.97}
_RARE = 0.003  # Undeclared, a rarer wording is no class, unless many are so rare.


def _answer_in(cell: str) -> str:
    """Return a cell from its answer on, without any code fence, JSON, markup or "Answer:" around that."""
    text = _ASIDE.sub("", unicodedata.normalize("NFC", cell)).strip()
    text = next((found[1] for pattern in _FIELDS if (found := pattern.match(text))), text)
    if re.fullmatch(r"\[\s*\]", text):
        return "none"
    return _PREAMBLE.sub("", text.lstrip(_WRAPPING)).lstrip(_WRAPPING + "\n")


def cleaned(cell: str) -> str:
    """Return the first line of a cell's answer, without any quotes and full stop."""
    return _answer_in(cell).partition("\n")[0].rstrip(_WRAPPING + ".!,;:。")


def class_key(name: Any) -> str:
    """Return what all spellings of a class share."""
    text = " ".join(cleaned(str(name)).rstrip("?").casefold().replace("_", " ").split())
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", text) or str(name).strip()


def _undressed(key: str, known: Collection[str], has_tags: bool) -> list[str]:
    """Return the `known` keys that a longer wording stands for, as "1. cat" does, or for tags "a and b"."""
    bare = [found[1]] if (found := _DRESSED.fullmatch(key)) else []
    joined = list(filter(None, re.split("(?:^| )and ", key))) if has_tags else []
    return next((keys for keys in (bare, joined) if key not in keys and all(k in known for k in keys)), [])


def _meanings(keys: Collection[str]) -> dict[str, Any]:
    """Among nothing but words for yes and no, such as "true" and 0, those of one meaning are one class."""
    return dict(_TRUTHS) if _TRUTHS.keys() >= set(keys) else {key: key for key in keys}


@dataclass(frozen=True, eq=False)
class GuessColumn:
    """How to read one source, in the pool or in any other table."""

    name: str
    confidence: str | None = None
    decimal: str = "."
    renamed: dict[str, str] = field(default_factory=dict)  # New names, by the keys of the old.
    top: float = 1.0  # The confidence that means certainty. For logarithms it is 0.
    median: float = 0.0  # Of the confidences' log odds in the pool.

    def names(self, cell: str, has_tags: bool, known: Collection[str] = ()) -> dict[str, str]:
        """Return the class or the tags in a cell, as they are spelt, by their keys.

        A wording that is not among the `known` keys may stand for some that are.
        """
        parts: list[str] = []
        known = {*known, *self.renamed} if self.renamed else known
        for part in _tags_in(cell) if has_tags else [cell]:
            key = class_key(part)
            parts += (key not in known and _undressed(key, known, has_tags)) or [part]
        spelt = (self.renamed.get(class_key(part), cleaned(part)) for part in parts)
        return {class_key(name): name for name in spelt if name}

    def number(self, cell: str) -> float:
        found = read_number(cleaned(cell), self.decimal)
        return found[0] if found and abs(found[0]) < 1e100 else np.nan

    def log_odds(self, cell: str) -> float:
        """Read a confidence: 0.9, 90, 90%, a mark out of 5 or 10, a logarithm, or a word such as "high"."""
        if np.isnan(chance := self.number(cell)):
            chance = _SURENESS.get(class_key(cell), np.nan)
        elif not self.top:
            chance = np.exp(min(chance, 1))
        elif "%" not in cell and chance >= 1:
            chance /= self.top if self.top > 1 or chance == 1 else 100
        return float(np.log(1 / np.clip(1 - chance, 0.005, 0.995) - 1)) if 0 <= chance <= 1 else np.nan

    def warn_of_changes(self, table: Table) -> None:
        """Say if other rows than the pool's lack the confidences, or have them on another scale."""
        odds = _each(self.log_odds, _filled(table, name := self.confidence))
        if name and not _has(table, name):
            announce([f"These rows have no column {name!r}, so each guess gets the usual confidence."])
        elif self.fitted(table).top != self.top and np.sum(abs(odds - self.median) < 2) < len(odds) / 2:
            cure = "Write them as they were in the pool, or as 90%, or the answers will be off."
            announce([f"The confidences in {name!r} seem to be on another scale here. {cure}"])

    def fitted(self, table: Table) -> "GuessColumn":
        """Settle the confidences' scale, and say which of them cannot be read."""
        cells = _filled(table, self.confidence)
        bare = _each(self.number, [cell for cell in set(cells) if "%" not in cell])
        top = 0.0 if (bare < 0).any() and not (bare > 0).any() else 1.0
        if (bare > 1).any() and not ((bare > 0) & (bare < 1)).any():
            top = next((most for most in (5.0, 10.0) if not (bare > most).any()), 100.0)
        odds = _each(replace(self, top=top).log_odds, cells)
        if unread := [cells[row] for row in np.flatnonzero(np.isnan(odds))]:
            text = f"Column {self.confidence!r} has {plural(len(unread), 'cell')} with no confidence in it"
            announce([f"{text}: {_some(unread)}. Write 0.9, 90 or 90%. Such rows get the usual confidence."])
        return replace(self, top=top, median=float(np.nanmedian(odds)) if len(unread) < len(cells) else 0.0)


@dataclass(frozen=True, eq=False)
class GuessReader:
    """Turns a table's guesses into opinions on one column of labels."""

    columns: tuple[GuessColumn, ...]
    classes: tuple[str, ...] | None  # As text. None for measurements.
    tag: str | None = None  # With one, a guess is a list of `tags`, and the classes are False and True.
    tags: tuple[str, ...] = ()

    def read(self, table: Table, rows: Indices | None = None) -> Opinions:
        """Read `rows`, or all. A column that the table lacks says nothing."""
        count = len(table) if rows is None else len(rows)

        def cells(name: str | None) -> list[str]:
            return table.column(name, rows) if name and count and _has(table, name) else [""] * count

        guesses, sureness = np.empty((2, count, len(self.columns)))
        for place, column in enumerate(self.columns):
            guesses[:, place] = _each(self.parser(column), cells(column.name))
            sureness[:, place] = _each(column.log_odds, cells(column.confidence)) - column.median
        return Opinions(guesses, np.nan_to_num(sureness))

    def account_for(self, table: Table, *, is_pool: bool) -> None:
        """Say how many of a table's guesses are understood, and warn of any that will mislead."""
        for column in (column for column in self.columns if _has(table, column.name)):
            cells = _filled(table, column.name)
            guesses = _each(self.parser(column), cells)
            unread = Counter(compress(cells, np.isnan(guesses)))
            understood, examples = len(cells) - unread.total(), _some(dict(unread.most_common()))
            parts = [f"{understood:,} understood"]
            parts += [f"{len(table) - len(cells):,} blank"] * (len(table) > len(cells))
            parts += [f"{unread.total():,} not understood ({examples})"] * bool(unread)
            log.info(f"Guesses in {column.name!r}: {', '.join(parts)}.")
            if unread.total() > understood:
                cure = "Check --guess, and give --classes or --task as the guesses have them."
                cure = cure if is_pool else "Word them as they were in the pool."
                announce([f"Most guesses in {column.name!r} were not understood, such as {examples}. {cure}"])
            if self.classes is None and understood and (wild := _some(compress(cells, _are_wild(guesses)))):
                cure = "They are used. If they are failures, blank them, as they sway other rows' answers."
                announce([f"Some guesses in {column.name!r} lie far from all others: {wild}. {cure}"])
            if not is_pool:
                column.warn_of_changes(table)

    def parser(self, column: GuessColumn) -> Callable[[str], float]:
        """Return the function from a cell to a measurement, a class number, or NaN."""
        if self.classes is None:
            return column.number
        if self.tag is not None:
            own, known = class_key(self.tag), {"none", *map(class_key, self.tags)}
            return lambda cell: (
                own in keys if (keys := known & column.names(cell, True, known).keys()) else np.nan
            )
        exact = {name: place for place, name in enumerate(self.classes) if not column.renamed}
        meanings = _meanings(keys := list(map(class_key, self.classes)))
        places = {meanings[key]: place for place, key in enumerate(keys)}
        loose = {key: places[meaning] for key, meaning in meanings.items() if meaning in places}
        return lambda cell: exact.get(cell, loose.get("".join(column.names(cell, False, loose)), np.nan))


@dataclass(frozen=True, eq=False)
class Priors:
    """A pool's prior knowledge. It goes with the encoded pool, so that every model of that pool has it."""

    declared: dict[Any, str]  # The classes or tags that the user named, each with any description.
    guessed: tuple[Any, ...]  # Without those, the ones that the guesses name.
    columns: tuple[GuessColumn, ...]
    task: str
    has_tags: bool = False
    tag: str | None = None  # The one in question.
    renamed: tuple[str, ...] = ()  # The old names of those declared or guessed classes that have new ones.

    @property
    def names(self) -> tuple[Any, ...]:
        return (*self.declared, *self.guessed)

    @property
    def column_names(self) -> list[str]:
        return [name for column in self.columns for name in (column.name, column.confidence) if name]

    def widened(self, targets: Targets) -> Targets:
        """Return the labels as places among all classes. Those are spelt as the labels are, if any is."""
        if targets.classes is None or targets.is_closed:
            return targets
        given = targets.labels.tolist()
        keys, are_text = set(map(class_key, set(given))), any(isinstance(label, str) for label in given)
        meanings = _meanings({*keys, *map(class_key, self.names)})
        seen = {meanings[key] for key in keys}
        others = [
            str(name) if are_text else name for name in self.names if meanings[class_key(name)] not in seen
        ]
        classes, codes = number_classes([*given, *([False, True] if self.tag else others)])
        return replace(targets, values=codes[: len(given)], classes=classes, is_closed=True)

    def reader(self, classes: Iterable[Any] | None) -> GuessReader:
        names = None if classes is None else tuple(map(str, classes))
        return GuessReader(self.columns, names, self.tag, tuple(map(str, self.names)) if self.tag else ())

    def wordings(self, classes: Iterable[Any]) -> list[str]:
        """Return the text that stands for each class, or nothing if the declared ones have no words."""
        described = {class_key(name): about for name, about in self.declared.items()}
        if not any(about or not _CODE.match(name) for name, about in described.items()):
            return []
        pairs = ((key, described.get(key, "")) for key in map(class_key, classes))
        return [
            about if about and _CODE.match(key) else f"{key}: {about}".rstrip(": ") for key, about in pairs
        ]

    def warn_of_strays(self, labels: Iterable[Any]) -> None:
        """Name the labels, or their tags, that are outside the declared classes."""
        keys = set(map(class_key, self.declared))
        each = (own for label in set(labels) - {None} for own in (label if self.has_tags else [label]))
        if keys and (strays := sorted({label for label in each if class_key(label) not in keys}, key=str)):
            cure = "They are kept. Add them to --classes, or mend them with --rename."
            announce([f"Some labels are not among the declared classes: {listing(strays)}. {cure}"])


def read_priors(
    table: Table, known: tuple[Any, Any, Any], task: str | None, has_tags: bool, decimal: str, renames: Any
) -> Priors | None:
    """Read `Campaign`'s classes, guess and confidence, and say how many guesses were understood."""
    (classes, guess, confidence), renamed = known, {class_key(old): new for old, new in renames.items()}
    given = read_classes(classes)
    declared = {renamed.get(class_key(name), name): about for name, about in given.items()}
    if len(given) == 1:
        log.info(f"The one class {listing(given)} tells a model nothing. If it is a file, check its path.")
    declared.pop("", None)  # A name that --unlabelled takes for a blank.
    declared = declared if len(declared) > 1 else {}  # One name fixes no set, and tells nothing apart.
    guesses, confidences = (list(map(table.find, column_names(given))) for given in (guess, confidence))
    if len(confidences) > len(guesses):
        raise InputError("A confidence is that of a guess. Give a --guess for each --confidence, in order.")
    if len({*guesses, *confidences}) < len(guesses) + len(confidences):
        raise InputError("A column is named twice by --guess and --confidence. Name each once.")
    if declared and task == "regression":
        raise InputError("Measurements have no classes. Leave out --classes, or --task regression.")
    if not (declared or guesses):
        return None
    pairs = zip_longest(guesses, confidences)
    columns = tuple(GuessColumn(*pair, decimal, renamed).fitted(table) for pair in pairs)
    every = Counter(cell for name in guesses for cell in _filled(table, name))
    task = "classification" if declared or has_tags else task or _task_of(columns[0], every)
    guessed = () if declared or task == "regression" else _classes_among(columns[0], every, has_tags)
    cells = [*map(str, given), *every] if renamed else []
    met = {key for cell in cells for key in GuessColumn("").names(cell, has_tags, renamed)}
    old_names = tuple(old for old in renames if class_key(old) in met)
    priors = Priors(declared, guessed, columns, task, has_tags, renamed=old_names)
    names = None if task == "regression" else priors.names
    replace(priors, tag="any" if has_tags else None).reader(names).account_for(table, is_pool=True)
    if guessed:
        log.info(worded(f"The guesses name {listing(guessed)}. To fix the set, give --classes."))
    return priors


def read_classes(given: Any) -> dict[Any, str]:
    """Return each class with its description, from names, "A,B", a dict, or a file."""
    if isinstance(given, str | os.PathLike):
        is_file = os.path.isfile(given) or re.fullmatch(r"[^,]*\.(txt|csv|tsv|xlsx|json)", str(given))
        found = read_classes(_classes_in(Path(given)) if is_file else str(given).split(","))
        return dict(zip(_typed(list(found)), found.values(), strict=True))
    if not isinstance(given, Iterable | None):
        raise InputError(f"The classes are {given!r}. Give their names, or a dict from name to description.")
    classes: dict[str, tuple[Any, str]] = {}
    described = given if isinstance(given, Mapping) else dict.fromkeys(() if given is None else given)
    for name, about in (pair for pair in described.items() if not is_blank(pair[0])):
        name = name.strip() if isinstance(name, str) else np.asarray(name).tolist()
        classes.setdefault(str(name).casefold(), (name, "" if is_blank(about) else str(about).strip()))
    if "?" in classes:
        raise InputError("A class cannot be blank, and ? marks a row that cannot be labelled. Rename it.")
    return dict(classes.values())


def _classes_in(path: Path) -> dict[Any, Any]:
    """Read lines of "name" or "name: description", a JSON list or dict, or a table of the two."""
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        table = read_table(path, ReadOptions(header=False))
        lines = [(line[0], " ".join(line[1:])) for line in table.cells(range(len(table)))]
        has_header = class_key(lines[0][0]) in ("name", "class", "label", "category", "tag", "intent")
        return dict(lines[1:] if has_header else lines)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() != ".json":
            return dict(line.replace("\t", ": ").partition(": ")[::2] for line in text.splitlines())
        return found if isinstance(found := json.loads(text), dict) else dict.fromkeys(found)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the classes in {path}: {error}. It takes UTF-8 text.") from error


def _task_of(column: GuessColumn, cells: Counter[str]) -> str:
    numbers = {cell: number for cell in cells if not np.isnan(number := column.number(cell))}
    words = sum(cells[cell] for cell in cells.keys() - numbers.keys() if not _NO_NAME.match(class_key(cell)))
    if sum(map(cells.__getitem__, numbers)) <= words or any(re.match(r"0\d", cell) for cell in numbers):
        return "classification"
    task, reason = detect_task([numbers[cell] for cell in numbers for _ in range(min(cells[cell], 20))])
    log.info(worded(f"The guesses are taken for {task}, because {reason}. --task overrides that."))
    return task


def _classes_among(column: GuessColumn, cells: Counter[str], has_tags: bool) -> tuple[Any, ...]:
    """Return the classes that guesses name, each in its commonest spelling, without refusals and strays."""
    counts, spellings = Counter[str](), dict[str, str]()
    for cell, _ in cells.most_common():
        for key, name in column.names(cell, has_tags).items():
            spellings.setdefault(key, key if _CODE.match(key) else name)
    spellings = {class_key(name): name for name in column.renamed.values()} | spellings
    wordings = {*spellings, *column.renamed}
    plain = {key for key in wordings if not _undressed(key, wordings, has_tags)}
    for cell, count in cells.items():
        names = column.names(cell, has_tags, plain)
        is_refusal = any(_NO_NAME.match(name.casefold()) for name in names.values())
        for key in () if is_refusal else names.keys() - ["none"] * has_tags:
            counts[key] += count
    common = [key for key, count in counts.items() if count > max(_RARE * counts.total(), 1)]
    # The first of these sets that accounts for enough of the guesses.
    sets = (list(filter(_CODE.match, counts)), 0.5), (common, 0.97), (list(counts), 0)
    kept = next(keys for keys, share in sets if sum(map(counts.__getitem__, keys)) >= share * counts.total())
    meanings = _meanings(kept)
    commonest = {meanings[key]: key for key in sorted(kept, key=counts.__getitem__)}
    return tuple(_typed([spellings[key] for key in sorted(commonest.values())]))


def _tags_in(cell: str) -> list[str]:
    """Split the first paragraph of an answer at commas, semicolons and lines, without any bullets."""
    parts = re.split("[;,\n]", re.split(r"\n\s*\n", _answer_in(cell))[0])
    return [re.sub(r"^\s*[-•] ", "", part) for part in parts]


def _are_wild(guesses: Array) -> Array:
    low, high = np.nanpercentile(guesses, [5, 95], method="nearest")
    return np.asarray((abs(guesses - low) > _WILD * (high - low)) & (high > low))


def _has(table: Table, column: str) -> bool:
    return fold_name(column) in map(fold_name, table.columns)


def _filled(table: Table, column: str | None) -> list[str]:
    return list(filter(str.strip, table.column(column))) if column and _has(table, column) else []


def _each(parse: Callable[[str], float], cells: list[str]) -> Array:
    values = {cell: parse(cell) for cell in set(cells)}
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def _typed(names: list[Any]) -> list[Any]:
    """Return names that are all whole numbers as such, as labels would be."""
    return list(map(int, names)) if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(n)) for n in names) else names


def _some(cells: Iterable[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in list(dict.fromkeys(cells))[:3])
