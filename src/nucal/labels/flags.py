"""The encoding flags that picks record, so that a later round or prediction does not differ unawares."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nucal.labels.labels import Labels
from nucal.wording import as_flags, as_typed

NO_FLAGS = "defaults"
_WAYS_OF_PICKING = ("candidates", "cost", "per_group", "find")  # These change no feature.
REPEATABLE = ("ignore", "text", "categorical", "numeric")


def recorded(options: Mapping[str, Any]) -> str:
    return " ".join(as_flags(options)) or NO_FLAGS


def differences(labels: Labels, options: Mapping[str, Any], unkeyed: list[str]) -> list[str]:
    """Return a warning for each set of flags in the picks that gives other features than `options` do.

    Recorded flags are only ever shown, never obeyed: a file must not start a download.
    """
    now, moot = _pairs(recorded(options)), {("ignore", name) for name in unkeyed}
    warnings = []
    for flags in dict.fromkeys(asking.flags for asking in labels.asked.values() if asking.flags):
        with suppress(ValueError):  # A cell that is no longer a list of flags says nothing.
            then = {pair for pair in _pairs(flags) if pair[0] not in _WAYS_OF_PICKING}
            lacking, added = _typed(then - now - moot), _typed(now - then - moot)
            ways = [f"with {lacking}, which is missing here"] if lacking else []
            ways += [f"without {added}"] if added else []
            if ways:
                warnings.append(
                    f"The picks were made {', and '.join(ways)}. Other features give other picks and "
                    "predictions, so give the same options each time, unless you mean to change them."
                )
    return warnings


def values_of(keyword: str, flags: str | None) -> list[Any]:
    """Return what a round's flags give for a keyword: text, or True for a switch."""
    try:
        return [value for name, value in _pairs(flags or NO_FLAGS) if name == keyword]
    except ValueError:
        return []


def _pairs(flags: str) -> set[tuple[str, Any]]:
    """Undo `recorded`, as pairs of a keyword and one value."""
    words, pairs = [] if flags == NO_FLAGS else shlex.split(flags), set()
    while words:
        if not (flag := words.pop(0)).startswith("--"):
            raise ValueError(flag)
        name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
        has_value = bool(words) and not words[0].startswith("--")
        pairs.add((name, words.pop(0) if has_value else not flag.startswith("--no-")))
    return pairs


def _typed(pairs: set[tuple[str, Any]]) -> str:
    values = defaultdict(list)
    for name, value in sorted(pairs, key=str):
        values[name].append(value)
    return as_typed({name: given if name in REPEATABLE else given[0] for name, given in values.items()})
