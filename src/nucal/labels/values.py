"""A label as it was typed and as a number, the answer that holds it, and the renaming of classes."""

import difflib
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from nucal.labels.spreadsheets import BOOLEANS
from nucal.messages import InputError
from nucal.tables.notation import is_currency, possible_marks, read_list, read_number
from nucal.tables.table import DECIMAL_MARKS

CANNOT_LABEL = "?"
OWNER = ""  # Whose an answer is if it names no labeller.
NO_TAGS = "none"
LIKE_MISSING = {"na", "n/a", "#n/a", "nan", "null", "<na>"}
_WHOLE = re.compile(r"([+-]?[0-9]+)[.,]00?")
_PAIR = re.compile(r"(.+)(?<![<>])=(.*)", re.DOTALL)  # The sign in `<=50` belongs to its name.
_DOUBT = (
    "{} has the label {!r}, whose mark could set off decimals or thousands. Write it with no thousands mark "
    "or with a fourth decimal, or say which mark is the decimal one: --decimal point or --decimal comma."
)
_OTHER_WIDTH = re.compile("[\u3000\uff01-\uffee]+")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")  # As `Label.plain` writes one.


@dataclass(frozen=True, slots=True)
class Label:
    typed: str
    plain: str  # A number with a decimal point and nothing else, if the label is one. Else `text`.
    doubt: str | None = None  # Why `plain` is only a guess. It matters if the label is a measurement.
    given: Any = None  # The value itself, if a program gave it.

    @property
    def text(self) -> str:
        return trimmed(self.typed)

    @property
    def is_number(self) -> bool:
        return bool(_NUMBER.fullmatch(self.plain))


BLANK = Label("", "")


@dataclass(frozen=True, slots=True)
class Answer:
    """What one source said of one row. A blank that `corrects` takes a label back.

    A labeller's blank says that they are asked for the row.
    """

    row: int
    column: str  # Its property, or "" for a single label or tags.
    label: Label
    who: str = OWNER
    corrects: bool = False  # Whether it replaces what `who` said before, or stands beside that.
    source: int = 0  # The file or column, by its place among those that were named.
    place: str = ""  # Its line there, for messages.
    heading: str = ""  # The heading that it stood under, if that is the user's own.

    @property
    def where(self) -> str:
        return self.place or f"row {self.row}" + f" ({self.column!r})" * bool(self.column)

    @property
    def subject(self) -> tuple[int, str, str]:
        """Answers that share this must agree, or correct each other."""
        return self.row, self.column, self.who


def class_of(text: str) -> str:
    """Return what the spellings of one class have in common."""
    # Only the width of letters is forgiven: x² and x2 may well be two classes.
    text = _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    folded = unicodedata.normalize("NFC", text).casefold()
    return BOOLEANS.get(folded, folded)


def tags_in(text: str) -> list[str]:
    """Read `a; b`, or a list as a program writes it."""
    listed = read_list(text)
    parts = re.split("[;；]", text) if listed is None else list(map(str, listed))
    return [tag for tag in map(trimmed, parts) if tag.casefold() not in ("", "-", NO_TAGS)]


def as_cell(label: Any) -> str:
    """Return a class or some tags as text that is read back as the same."""
    if not isinstance(label, set | frozenset):
        return str(label).lower().removesuffix(".0") if isinstance(label, bool | float) else str(label)
    tags = sorted(map(str, label))
    text = "; ".join(tags) or NO_TAGS
    return text if tags_in(text) == tags else json.dumps(tags, ensure_ascii=False)


def trimmed(cell: str) -> str:
    """Return a cell without the spaces around it, be they visible or not."""
    return cell.strip().strip("\0\u200b\u2060\ufeff").strip()


def read_labels(
    source: str, cells: list[str], separator: str | None, decimal: str | None, context: Iterable[str] = ()
) -> list[Label]:
    """Read one column of labels. `context` is other cells that may show its decimal mark."""
    texts = set(map(trimmed, cells))
    unclear = [text for text in texts if possible_marks(text) == ".,"]
    seen = "," if "," in "".join(unclear) else "."
    mark = _decimal_mark(seen, texts, separator, decimal, context) if unclear else "."
    doubts = {text: _DOUBT.format(source, text) for text in unclear if seen in text and not mark}
    numbers = {text: found for text in texts if (found := read_number(text, mark or "."))}
    units = {unit for _, unit in numbers.values()}
    if len(units) > 1 and not (len(units - {""}) == 1 and is_currency(max(units))):  # As in 1st, 2nd, 3.
        numbers = {text: found for text, found in numbers.items() if not found[1]}
    plain = {text: repr(value) for text, (value, _) in numbers.items() if not text.isdigit()}
    labels = {c: Label(c, plain.get(trimmed(c), trimmed(c)), doubts.get(trimmed(c))) for c in set(cells)}
    return [labels[cell] for cell in cells]


def labels_from_values(values: list[Any]) -> list[Label]:
    """Read labels that a program gave. Text is read as in a file, and anything else is taken as it is."""
    from nucal.tables.cells import spell

    values = [as_cell(value) if isinstance(value, set | frozenset) else value for value in values]
    values = [spell(value) if isinstance(value, list | np.ndarray) else value for value in values]
    texts = iter(read_labels("`labels`", [value for value in values if isinstance(value, str)], None, None))
    return [
        replace(next(texts), given=value)
        if isinstance(value, str)
        else Label(spell(value), spell(value), given=value)
        for value in values
    ]


def _decimal_mark(
    seen: str, texts: set[str], separator: str | None, decimal: str | None, context: Iterable[str]
) -> str | None:
    """Settle labels like 1,234, whose mark is `seen`. Other cells count last: another hand made them."""
    own, flagged = _sure_marks(texts), DECIMAL_MARKS.get(decimal or "")
    if len(own) == 1:
        return None if seen == flagged and seen not in own else own.pop()
    if not own and (seen == ",") == (separator == ";"):  # Semicolons between cells go with decimal commas.
        return seen
    others = {flagged} if flagged else own or _sure_marks(context)
    return others.pop() if len(others) == 1 else None


def _sure_marks(texts: Iterable[str]) -> set[str]:
    return set(map(possible_marks, texts)) & {".", ","}


class Renaming:
    """Changes labels one at a time, and remembers which it has met. Names are swapped, never chained."""

    def __init__(
        self, names: Mapping[Any, Any] | Iterable[str] | None, has_tags: bool, unlabelled: Any = None
    ) -> None:
        pairs = names if isinstance(names, Mapping) else dict(map(_pair, _several(names)))
        self._old = {_name(old): old for old in pairs}
        self._new = dict(zip(map(_name, pairs), labels_from_values(list(pairs.values())), strict=True))
        self._new |= dict.fromkeys(map(_name, _several(unlabelled)), BLANK)
        self._has_tags = has_tags
        self._met: dict[str, str] = {}

    def __call__(self, label: Label) -> Label:
        if not self._new:
            return label
        is_whole = label.text in (CANNOT_LABEL, "[]") or self._new.get(class_of(label.text)) is BLANK
        if is_whole or not self._has_tags:
            return self._single(label)
        tags = (self._single(Label(tag, tag)).text for tag in tags_in(label.text))
        parted = ([new] if new in self._met.values() else tags_in(new) for new in tags)
        text = as_cell(set(chain.from_iterable(parted)))
        return Label(text, text)

    @property
    def names(self) -> dict[str, str]:
        return {old: new.text for old, new in self._new.items()}

    def unused(self, met: Collection[str] = ()) -> list[str]:
        """Return a warning for each old name that no label had, and that was not `met` elsewhere."""
        warnings = []
        for name, old in self._old.items():
            if name not in self._met and name not in met:
                near = difflib.get_close_matches(name, self._met, n=1)
                hint = f" Did you mean {self._met[near[0]]!r}?" if near else ""
                warnings.append(f"No label is {old!r}, so there was nothing to rename.{hint}")
        return warnings

    def _single(self, label: Label) -> Label:
        name = class_of(label.text)
        self._met[name] = label.text
        return self._new.get(name, label)


def _name(label: Any) -> str:
    return class_of(trimmed(as_cell(label)))


def _several(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]


def _pair(text: Any) -> tuple[str, str]:
    if not (found := _PAIR.fullmatch(str(text))):
        raise InputError(f"Cannot tell what to rename in {text!r}. Write it as OLD=NEW.")
    return found[1], found[2]


def names_among(given: Any, whole: Collection[str] = ()) -> list[str]:
    """Split `a,b` at its commas, unless it is one of the `whole` names."""
    items = [given] if isinstance(given, str) else map(str, () if given is None else given)
    parts = (part for item in items for part in ([item] if item in whole else item.split(",")))
    return list(filter(None, map(str.strip, parts)))
