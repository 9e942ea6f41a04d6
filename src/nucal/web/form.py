"""What the page asks of each row: a class, a number, tags or properties, and the key of each class."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from nucal.errors import InputError
from nucal.labels.labels import Labels
from nucal.labels.values import CANNOT_LABEL, trimmed
from nucal.web.entries import Answer, as_text

KEYS = "1234567890"


@dataclass(frozen=True)
class Form:
    task: str | None  # None until a flag, a label or the user settles it.
    is_fixed: bool  # Whether a flag did.
    declared: tuple[str, ...] = ()  # The classes that are offered even if no row has them.
    counts: Mapping[str, int] = field(default_factory=dict)  # By class or tag, in order of first use.
    keys: Mapping[str, str] = field(default_factory=dict)  # By class. A class keeps its key.

    def updated(self, labels: Labels) -> Self:
        """Return the form with the classes or tags of these labels."""
        used = Counter(name for row in labels.asked for name in names_in(labels.values.get(row)))
        if self.task == "regression" or labels.properties:
            used.clear()
        spelt = {name.casefold(): name for name in used}
        counts = {spelt.get(name.casefold(), name): 0 for name in self.declared} | used
        return replace(self, counts=counts, keys=_keys(counts, self.keys))

    def renamed(self, old: str, new: str) -> Self:
        """Return the form with the key and the place of `old` passed on, unless `new` has its own."""
        declared = tuple(dict.fromkeys(new if name == old else name for name in self.declared))
        keys = {new if name == old else name: key for name, key in self.keys.items()}
        return replace(self, declared=declared, keys=self.keys if new in self.keys else keys)

    def settled_by(self, answer: Answer) -> Self:
        """Let the first label decide: one digit is more often a class, and other numbers measurements."""
        if self.task or not isinstance(answer, str) or answer == CANNOT_LABEL:
            return self
        is_measured = is_number(answer) and not re.fullmatch(r"[0-9]|0[0-9]+", answer)
        return replace(self, task="regression" if is_measured else "classification")

    def checked(self, answer: Any, labels: Labels) -> Answer:
        """Return the page's answer, if it is of the kind that this form asks for."""
        if answer is None or answer == CANNOT_LABEL:
            return None if answer is None else CANNOT_LABEL
        shape = dict if labels.properties else list if labels.has_tags else str
        if not isinstance(answer, shape):
            raise InputError("That is not the kind of label that this page asks for. Reload the page.")
        given: Any = answer
        for text in given.values() if shape is dict else given if shape is list else [given]:
            if not isinstance(text, str) or not trimmed(text):
                raise InputError("A label cannot be blank. Skip the row instead.")
            if self.task == "regression" and not is_number(text):
                raise InputError(f"{text[:40]!r} is not a number. Write it as in 0.5 or 1e-3.")
        return answer

    def view(self, labels: Labels) -> dict[str, Any]:
        kind = "numbers" if self.task == "regression" else "classes"
        is_plain = not (labels.properties or labels.has_tags)
        return {
            "kind": kind if is_plain else "tags" if labels.has_tags else "properties",
            "isOpen": is_plain and self.task is None,
            "canSwitch": is_plain and not self.is_fixed and all(map(is_number, self.counts)),
            "classes": [
                {"name": name, "count": count, "key": self.keys.get(name)}
                for name, count in self.counts.items()
            ],
            "digitsAreText": _digits_are_text(self.counts),
            "properties": [
                _property(name, part, self.task) for name, part in labels.by_column().items() if name
            ],
        }


def names_in(label: Any) -> list[str]:
    """Return a label's class or its tags."""
    return [] if label is None else sorted(label) if isinstance(label, frozenset) else [as_text(label)]


def is_number(text: str) -> bool:
    try:
        return text.isascii() and "_" not in text and math.isfinite(float(text))
    except ValueError:
        return False


def _property(name: str, labels: Labels, task: str | None) -> dict[str, Any]:
    is_measured = (task or (labels.values and labels.task)) == "regression"
    classes = [] if is_measured else sorted(set(map(as_text, labels.values.values())))
    return {"name": name, "isNumber": is_measured, "classes": classes}


def _digits_are_text(names: Iterable[str]) -> bool:
    """Beside a class called 12, the key 1 would label a row halfway through the name."""
    return any(len(name) > 1 and name.isdigit() for name in names)


def _keys(names: Mapping[str, int], former: Mapping[str, str]) -> dict[str, str]:
    """Give each of a few classes a digit: the one that it had, or that it starts with, or the next."""
    if len(names) > len(KEYS) or _digits_are_text(names):
        return {}
    owners = {name: name for name in names if len(name) == 1 and name in KEYS}
    for choices in (lambda name: former.get(name, ""), lambda name: name[0], lambda name: KEYS):
        for name in names:
            free = [key for key in choices(name) if key in KEYS and key not in owners]
            if free and name not in owners.values():
                owners[free[0]] = name
    return {name: key for key, name in owners.items()}
