"""Giving classes and tags other names, as --rename and --unlabelled do."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from nucal.errors import InputError
from nucal.labels.values import (
    BLANK,
    CANNOT_LABEL,
    Label,
    as_cell,
    class_of,
    labels_from_values,
    tags_in,
    trimmed,
)

_PAIR = re.compile(r"(.+)(?<![<>])=(.*)", re.DOTALL)  # The sign in `<=50` belongs to its name.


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
        if not self._has_tags or label.text == CANNOT_LABEL or self._new.get(class_of(label.text)) is BLANK:
            return self._single(label)
        tags = (self._single(Label(tag, tag)).text for tag in tags_in(label.text))
        text = as_cell(
            {tag for new in tags for tag in ([new] if new in self._met.values() else tags_in(new))}
        )
        return Label(text, text)

    def unused(self) -> list[str]:
        """Return a warning for each old name that no label had."""
        warnings = []
        for name, old in self._old.items():
            if name not in self._met:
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
