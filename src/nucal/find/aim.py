"""What `find` asks for, in the light of the labels so far."""

import difflib
import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.messages import InputError, Note, TableWarning, announce, listing
from nucal.models.targets import detect_task, is_blank, label_list, read_targets

SIGNS = {"highest": 1, "lowest": -1}
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)  # But not a code like 07.
_NEGATION = re.compile(r"^(ir|in|un|non|not|no)[\W_]*")


@dataclass(frozen=True, eq=False)
class Aim:
    name: str
    sign: int  # 1 for the highest measurements, -1 for the lowest, and 0 for a class.
    known: Indices  # The places of the labels that are filled in.
    values: Array  # For each of those, its measurement, or whether it is of the class.

    def best(self, count: int) -> Indices:
        """Return the places in `values` of the best measurements, best first."""
        return np.argsort(-self.sign * self.values, kind="stable")[:count]


def read_aim(find: Any, labels: Any, count: int) -> Aim:
    """Match `find` to `count` labels, whatever its case, and be it a number or a number's text."""
    find = find.item() if isinstance(find, np.generic) else find
    if not isinstance(find, str | numbers.Real) or is_blank(find):
        raise InputError(f"Cannot find {find!r}. Give --find one class, or 'highest' or 'lowest'.")
    given = [None] * count if labels is None else label_list(labels, count)
    keys = {label: class_key(label) for label in dict.fromkeys(given) if not is_blank(label)}
    known = np.flatnonzero([label in keys for label in given])
    wanted = class_key(find)
    if wanted not in keys.values():
        if isinstance(wanted, str) and wanted in SIGNS:
            return Aim(wanted, SIGNS[wanted], known, _measurements(wanted, [given[i] for i in known]))
        _doubt(find, keys, [given[i] for i in known])
    return Aim(str(find), 0, known, np.array([keys[given[i]] == wanted for i in known], bool))


def class_key(label: Any) -> Any:
    """Return what all spellings of a class share."""
    if isinstance(label, numbers.Real):
        return label
    text = " ".join(str(label).split()).casefold()
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() else float(text)
    return {"true": True, "false": False}.get(text, text)


def _measurements(find: str, labels: list[Any]) -> Array:
    labels = [int(label) if isinstance(label, bool) else label for label in labels]
    if words := [label for label in dict.fromkeys(labels) if isinstance(class_key(label), str)]:
        raise InputError(
            f"--find {find} needs measurements, but the labels hold {listing(words)}. Correct those, or "
            "give --find the class that you seek."
        )
    return read_targets(labels, len(labels), "regression").values


def _doubt(find: Any, keys: dict[Any, Any], labels: list[Any]) -> None:
    """A class that no label has may be rare, or a slip."""
    if not labels:
        return
    if detect_task(labels)[0] == "regression":
        raise InputError(
            f"The labels are measurements, and none is {find!r}. Use --find highest or --find lowest."
        )
    wanted = class_key(find)
    if not isinstance(wanted, str):
        is_unlike, near = all(isinstance(key, str) for key in keys.values()), []
    else:
        is_unlike = not any(isinstance(key, str) for key in keys.values())
        names = {
            k: label for label, k in keys.items() if isinstance(k, str) and _NEGATION.sub("", k) != wanted
        }
        names |= {name: name for name in SIGNS if is_unlike}
        near = [names[key] for key in difflib.get_close_matches(wanted, names, n=1, cutoff=0.8)]
    hint = f"Did you mean {near[0]!r}?" if near else f"The labels are {listing(keys)}."
    announce([f"No row is labelled {find!r} so far. {hint}"], TableWarning if near or is_unlike else Note)
