"""What the page asks of each row: a class, a number, tags or properties, and how what is typed is read."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from nucal.labels.labels import Labels
from nucal.labels.values import CANNOT_LABEL, as_cell, trimmed
from nucal.messages import InputError
from nucal.tables.notation import possible_marks, read_number

KEYS = "1234567890"
_SETTLED_USES = 3  # Another use of a rarer class could change how it is spelt.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)")

# A class, a number or "?"; a list of tags; or one of the first by property. None is for no answer yet.
Typed: TypeAlias = str | list[str] | dict[str, str] | None


@dataclass(frozen=True)
class Form:
    """A column is a property, or else ""."""

    tasks: Mapping[str, str] = field(default_factory=dict)  # By column. The page asks for the rest.
    is_fixed: bool = False  # Whether a flag gave the tasks.
    decimal: str | None = None  # The mark, if a flag ever gave it.
    declared: tuple[str, ...] = ()  # The classes that are offered even if no row has them.
    renamed: Mapping[str, str] = field(default_factory=dict)  # What became of the classes that are no more.
    keys: Mapping[str, str] = field(default_factory=dict, compare=False)  # By class, which keeps its key.
    # By column, how often each class or tag is used, in order of first use.
    counts: Mapping[str, Counter[str]] = field(default_factory=dict, compare=False)

    @classmethod
    def resumed(cls, stored: Mapping[str, Any], classes: Iterable[str], decimal: str | None) -> Self:
        """Return the form that a journal has `stored`, with what the flags now say."""
        renamed = stored.get("renamed", {})
        declared = [renamed.get(name, name) for name in classes] or stored.get("classes", ())
        return cls(
            tasks={column: task for column, task in stored.get("tasks", {}).items() if task},
            decimal=decimal or stored.get("decimal"),
            declared=tuple(dict.fromkeys(declared)),
            renamed=renamed,
            keys=stored.get("keys", {}),
        )

    def stored(self, labels: Labels) -> dict[str, Any]:
        return {
            "tasks": {column: self.tasks.get(column) for column in labels.properties or [""]},
            "tags": labels.has_tags,
            "decimal": self.decimal,
            "classes": list(self.declared),
            "renamed": self.renamed,
            "keys": self.keys,
        }

    @property
    def classes(self) -> dict[str, int]:
        """The classes or tags to offer, each with its count."""
        used = self.counts.get("", Counter())
        spelt = {name.casefold(): name for name in used}
        return {spelt.get(name.casefold(), name): 0 for name in self.declared} | used

    def count_of(self, name: str) -> int | None:
        """Return how many rows have a class or a tag, or None if the labels are no classes."""
        counts = (count for other, count in self.classes.items() if other.casefold() == name.casefold())
        return sum(counts) if self.tasks.get("") == "classification" else None

    def settled(self, labels: Labels, task: str | None) -> Self:
        """Return the form with a flag's task, or else with any that the labels leave no doubt about.

        Whole numbers may be classes or measurements, so the user is asked.
        """
        parts = labels.by_column()
        if task or labels.has_tags:
            return replace(self, tasks=dict.fromkeys(parts, task or "classification"), is_fixed=True)
        shown = {
            column: part.task
            for column, part in parts.items()
            if part.task and not all(_WHOLE.fullmatch(as_text(label)) for label in part.values.values())
        }
        return replace(self, tasks={**shown, **self.tasks})

    def updated(self, labels: Labels, old: Labels, rows: Collection[int]) -> Self:
        """Return the form for `labels`, which differ from `old` in these rows."""
        counts = {}
        for column in labels.properties or [""]:
            used = self.counts.get(column, Counter())
            added = [name for row in rows for name in names_of(labels, row, column)]
            gone = Counter(name for row in rows for name in names_of(old, row, column))
            if self.tasks.get(column) == "regression":
                counts[column] = Counter[str]()
            elif used and all(used[name] - gone[name] >= _SETTLED_USES for name in (*added, *gone)):
                counts[column] = used + Counter(added) - gone
            else:
                counts[column] = Counter(n for row in labels.asked for n in names_of(labels, row, column))
        counted = replace(self, counts=counts)
        return replace(counted, keys=_keys(counted.classes, self.keys))

    def renaming(self, old: str, new: str) -> Self:
        """Return the form with the key and the place of `old` passed on, unless `new` has its own."""

        def now(name: str) -> str:
            return new if name.casefold() == old.casefold() else name

        formers = [*self.renamed, *self.declared]
        return replace(
            self,
            declared=tuple(dict.fromkeys(map(now, self.declared))),
            renamed={name: to for name in formers if (to := now(self.renamed.get(name, name))) != name},
            keys=self.keys if new in self.keys else {now(name): key for name, key in self.keys.items()},
        )

    def number(self, typed: str) -> str:
        """Return a measurement as text that can be read in only one way."""
        text = unicodedata.normalize("NFKC", trimmed(typed))
        value, unit = read_number(text, self.decimal or ".") or (math.nan, "")
        if unit or not math.isfinite(value):
            raise InputError(f"{text[:40]!r} is not a plain number. Write it as in 1234, 0.5 or 1e-3.")
        if possible_marks(text) == ".," and self.decimal == (None if "," in text else ","):
            low, high = map(as_text, sorted(((read_number(text, mark) or [0])[0] for mark in ".,"), key=abs))
            hint = "" if self.decimal else ", or start with --decimal comma or --decimal point"
            raise InputError(f"{text} could mean {low} or {high}. Write one of those{hint}.")
        return as_text(value)

    def read(self, answer: Any, labels: Labels) -> Typed:
        """Return the page's answer as it is kept, if it is of the kind that this form asks for."""
        if answer is None or answer == CANNOT_LABEL:
            return None if answer is None else CANNOT_LABEL
        if not isinstance(answer, dict if labels.properties else list if labels.has_tags else str):
            raise InputError("That is not the kind of label that this page asks for. Reload the page.")
        if isinstance(answer, dict):
            return {column: self.value(column, text) for column, text in answer.items()} or None
        return sorted({self.value("", tag) for tag in answer}) if labels.has_tags else self.value("", answer)

    def value(self, column: str, text: Any) -> str:
        if not isinstance(text, str) or not trimmed(text):
            raise InputError("A label cannot be blank. Skip the row instead.")
        if column not in self.tasks:
            raise InputError(f"First say whether {column or 'the label'} is a class or a number.")
        return self.number(text) if self.tasks[column] == "regression" else trimmed(text)

    def can_switch(self, column: str) -> bool:
        names = self.counts.get(column, ()) if column else self.classes
        return not self.is_fixed and (column not in self.tasks or all(map(read_number, names)))

    def view(self, labels: Labels) -> dict[str, Any]:
        kind = "numbers" if self.tasks.get("") == "regression" else "tags" if labels.has_tags else "classes"
        return {
            "kind": "properties" if labels.properties else kind,
            "isOpen": not labels.properties and "" not in self.tasks,
            "canSwitch": not labels.properties and self.can_switch(""),
            "classes": [
                {"name": name, "count": count, "key": self.keys.get(name)}
                for name, count in self.classes.items()
            ],
            "digitsAreText": _digits_are_text(self.classes),
            "properties": [
                {
                    "name": name,
                    "isOpen": name not in self.tasks,
                    "isNumber": self.tasks.get(name) == "regression",
                    "classes": sorted(self.counts[name]),
                }
                for name in labels.properties
            ],
        }


def as_text(value: Any) -> str:
    """Return a class or a number. 1.493 gains a zero, since in much of the world it would mean 1493."""
    text = as_cell(value)
    return f"{text}0" if isinstance(value, float) and possible_marks(text) == ".," else text


def as_typed(label: Any) -> Typed:
    if isinstance(label, frozenset):
        return sorted(label)
    if isinstance(label, Mapping):
        return {name: as_text(value) for name, value in label.items() if value is not None}
    return None if label is None else as_text(label)


def answer_of(labels: Labels, row: int) -> Typed:
    return CANNOT_LABEL if row in labels.refused else as_typed(labels.values.get(row))


def in_words(answer: Typed) -> str:
    if isinstance(answer, dict):
        return ", ".join(f"{name} {value}" for name, value in answer.items())
    if isinstance(answer, list):
        return "; ".join(answer) or "no tags"
    return "no label" if answer is None else "cannot be labelled" if answer == CANNOT_LABEL else answer


def names_of(labels: Labels, row: int, column: str = "") -> list[str]:
    """Return a row's class or its tags, and any others that its labellers gave."""
    names: list[str] = []
    for whole in (labels.values.get(row), *labels.answers.get(row, {}).values()):
        label = whole.get(column) if isinstance(whole, dict) else whole
        if label is not None and label != CANNOT_LABEL:
            names += sorted(label) if isinstance(label, frozenset) else [as_text(label)]
    return list(dict.fromkeys(names))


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
