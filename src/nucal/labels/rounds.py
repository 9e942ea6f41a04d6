"""How rows came to be asked for, which rows a round drew among, and how a picks file says so."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nucal.arrays import Indices
from nucal.labels.keys import Keys
from nucal.wording import as_flags, as_typed

NO_FLAGS = "defaults"
REPEATABLE = ("ignore", "text", "categorical", "numeric")
LIMITS = ("candidates", "cost", "per_group")
_GUESSING = "guess", "confidence"
_FLAG = re.compile(r"--(no-)?(.+)")

# These four are part of the stored format.
_CELL = re.compile(r"c1-([0-9]{1,12})-([0-9a-f]{32})")
_BUCKETS = 32
_MOST_HASHED = 5000  # Of more rows only a sample is hashed, by position, so their order counts.
_SAMPLE = 1000

_MOST_SPOILT = 12  # Unrelated rows spoil 30 buckets, and a few edited ones two each.


@dataclass(frozen=True, slots=True)
class Census:
    """A short digest of some rows' keys, by which a changed pool can be told from the same."""

    size: int
    sums: str  # A hexadecimal digit for each bucket of keys.

    def __str__(self) -> str:
        return f"c1-{self.size}-{self.sums}"

    @classmethod
    def read(cls, cell: str) -> Self | None:
        found = _CELL.fullmatch(cell.lower())
        return found and cls(int(found[1]), found[2])

    @classmethod
    def of(cls, keys: Keys, rows: Indices) -> Self:
        hashed = rows if len(rows) <= _MOST_HASHED else rows[np.arange(_SAMPLE) * len(rows) // _SAMPLE]
        hashes = np.array([int(key[-8:], 16) for key in keys.of(hashed)], np.int64)
        sums = np.bincount(hashes % _BUCKETS, 1 + hashes // _BUCKETS % 15, _BUCKETS) % 16
        return cls(len(rows), "".join(f"{int(total):x}" for total in sums))

    @property
    def follows_order(self) -> bool:
        return self.size > _MOST_HASHED

    @property
    def edits(self) -> int:
        """So many of its rows may have been mended or removed since, and the rest still count as the same."""
        return math.ceil(self.size / 200)

    def is_like(self, now: Self) -> bool:
        spoilt = sum(ours != theirs for ours, theirs in zip(self.sums, now.sums, strict=True))
        return spoilt <= min(2 * self.edits, _MOST_SPOILT)


@dataclass(frozen=True, eq=False)
class Population:
    """The rows that can be drawn now: the pool's, or its `candidates`."""

    size: int  # Of the pool.
    keys: Keys
    candidates: Indices | None = None
    _counted: dict[range | None, Census] = field(default_factory=dict)

    @property
    def census(self) -> Census:
        return self._census(range(self.size) if self.candidates is None else None)

    def rows_of(self, then: Census) -> Indices | None:
        """Return where the rows of an earlier census are now, or None if that cannot be told.

        They are sought as the whole pool, as the candidates, and as the pool before it grew at an end.
        """
        count = min(then.size, self.size)
        spans: list[range | None] = [range(self.size), range(count), range(self.size - count, self.size)]
        for span in spans if self.candidates is None else [spans[0], None, *spans[1:]]:
            rows = self._rows(span)
            if 0 <= then.size - len(rows) <= then.edits and then.is_like(self._census(span)):
                return rows
        return None

    def _rows(self, span: range | None) -> Indices:
        return np.unique(np.asarray(self.candidates)) if span is None else np.arange(span.start, span.stop)

    def _census(self, span: range | None) -> Census:
        if span not in self._counted:
            self._counted[span] = Census.of(self.keys, self._rows(span))
        return self._counted[span]


@dataclass(frozen=True, slots=True)
class Round:
    """One call for rows. An interval or a stopping rule takes only the rounds that it can vouch for.

    What a file does not say is left at its default, and so vouches for nothing.
    """

    number: int | None = None  # From 1.
    flags: str | None = None  # Those that made its features.
    sought: str | None = None  # The class or extreme that its picks were ranked by.
    is_random: bool = False  # Whether its picks were drawn uniformly.
    limits: frozenset[str] = frozenset()  # Those of `LIMITS` that kept its picks from some rows.
    among: Census | None = None  # The pool or the candidates, as they were then.

    @classmethod
    def read(cls, number: int | None, cell: str, among: str) -> Self:
        """Undo `cell`. One that is no longer a list of flags says nothing of the picks."""
        try:
            pairs = _pairs(cell)
        except ValueError:
            return cls(number, cell, among=Census.read(among))
        given = dict(pairs)
        features = [pair for pair in pairs if pair[0] not in (*LIMITS, "find", "strategy")]
        return cls(
            number,
            (" ".join(as_flags(dict([pair]))[0] for pair in features) or NO_FLAGS) if cell else None,
            given.get("find"),
            given.get("strategy") == "random",
            frozenset(given.keys() & LIMITS),
            Census.read(among),
        )

    @property
    def cell(self) -> str | None:
        """The flags for the features and for the picks, as a picks file holds them."""
        ways: dict[str, Any] = {name: True for name in LIMITS if name in self.limits}
        ways |= {"strategy": "random"} if self.is_random else {}
        ways |= {} if self.sought is None else {"find": self.sought}
        features = [] if self.flags in (None, NO_FLAGS) else [str(self.flags)]
        return " ".join([*features, *as_flags(ways)]) or self.flags

    @property
    def ignored(self) -> list[str]:
        """The columns that its features were made without."""
        with suppress(ValueError):
            return [value for name, value in _pairs(self.flags) if name == "ignore"]
        return []

    def reached(self, population: Population) -> bool:
        """Tell whether it could have drawn any row that can be drawn now."""
        if self.among is None:  # Earlier releases took no census.
            return "candidates" not in self.limits or population.candidates is not None
        rows = population.rows_of(self.among)
        if rows is None or population.candidates is None:
            return rows is not None and len(rows) == population.size
        return set(population.candidates.tolist()) <= set(rows.tolist())


@dataclass(frozen=True, slots=True)
class Asking:
    """How one row came up. The defaults are those of a row that was labelled unasked."""

    round: Round = Round()
    order: int | None = None  # From 1, over all rounds.
    is_holdout: bool = False
    chance: float | None = None  # That a holdout row had of being drawn in its round.
    extras: tuple[tuple[str, str], ...] = ()  # The headings and cells that the user added to its line.
    stamp: str | None = None  # Which answer in the page's journal its line showed.
    audit: str | None = None  # For a row that an audit drew, its part of that audit's record.
    again: frozenset[str] = frozenset()  # The labellers who were asked because its label was in doubt.

    @property
    def is_drawn(self) -> bool:
        """Whether the row was drawn by chance, to judge the model."""
        return self.is_holdout or bool(self.audit)


UNASKED = Asking()


def as_recorded(options: Mapping[str, Any]) -> str:
    return " ".join(as_flags(options)) or NO_FLAGS


def differences(rounds: Iterable[Round], options: Mapping[str, Any], unkeyed: list[str]) -> list[str]:
    """Return a warning for each set of flags in the picks that gives other features than `options` do.

    Recorded flags are only ever shown, never obeyed: a file must not start a download.
    """
    now, moot = set(_pairs(as_recorded(options))), {("ignore", name) for name in unkeyed}
    warnings = []
    for flags in dict.fromkeys(round.flags for round in rounds if round.flags):
        with suppress(ValueError):  # A cell that is no longer a list of flags says nothing.
            then = set(_pairs(flags))
            then -= {("ignore", column) for name, column in then if name in _GUESSING}  # Implied by those.
            lacking, added = _typed(then - now - moot), _typed(now - then - moot)
            ways = [f"with {lacking}, which is missing here"] if lacking else []
            ways += [f"without {added}"] if added else []
            if ways:
                warnings.append(
                    f"The picks were made {', and '.join(ways)}. Other features give other picks and "
                    "predictions, so give the same options each time, unless you mean to change them."
                )
    return warnings


def _pairs(flags: str | None) -> list[tuple[str, Any]]:
    """Undo `as_recorded`, as pairs of a keyword and one value: text, or a boolean for a switch."""
    words, pairs = shlex.split(flags) if flags and flags != NO_FLAGS else [], []
    while words:
        if not (flag := _FLAG.fullmatch(words.pop(0))):
            raise ValueError(flags)
        has_value = bool(words) and not words[0].startswith("--")
        pairs.append((flag[2].replace("-", "_"), words.pop(0) if has_value else not flag[1]))
    return pairs


def _typed(pairs: set[tuple[str, Any]]) -> str:
    values = defaultdict(list)
    for name, value in sorted(pairs, key=str):
        values[name].append(value)
    return as_typed(
        {name: given if name in (*REPEATABLE, *_GUESSING) else given[0] for name, given in values.items()}
    )
