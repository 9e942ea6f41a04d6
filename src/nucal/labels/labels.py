"""What is true now of each row and of the round in which it came up, as derived from a `Record`."""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from statistics import fmean, mode
from typing import Any, Self

import numpy as np

from nucal.arrays import Indices
from nucal.labels.keys import Keys
from nucal.labels.values import CANNOT_LABEL, OWNER, as_cell
from nucal.messages import as_flags, as_typed, plural
from nucal.results import short_repr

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


@dataclass(frozen=True, eq=False)
class Labels:
    """Rows are positions in the pool. Each that has come up is known, pending or unlabellable.

    A label is a class or a number; a dict of numbers or classes by name if there are `properties`; or a
    frozenset of text if `has_tags`. Where labellers have answered, it is the owner's ruling or else their
    vote: it never rests on a model.
    """

    asked: Mapping[int, Asking] = field(default_factory=dict)  # Every row that has come up, in that order.
    values: Mapping[int, Any] = field(default_factory=dict)  # The label of each known row.
    refused: frozenset[int] = frozenset()  # The unlabellable rows.
    task: str | None = None  # None if it was not given, and no label tells or the properties differ.
    reason: str = ""  # Why this task, if it was not given.
    properties: tuple[str, ...] = ()
    has_tags: bool = False
    tasks: Mapping[str, tuple[str | None, str]] = field(default_factory=dict)  # By property, with its reason.
    declared: tuple[str, ...] = ()  # Tags that count although no row may have them yet.
    tag: str | None = None  # The tag that single labels were split off for.
    # For the rows that labellers have, each one's label, "?", or None while it is awaited. "" is the owner.
    answers: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def known(self) -> Indices:
        """The rows that have a label, the holdout's included. This and the sets below are rising."""
        return _rising(self.values)

    @cached_property
    def pending(self) -> Indices:
        """The rows that were asked for and are still to do, the holdout's included."""
        return _rising(self.asked.keys() - self.values.keys() - self.refused)

    @cached_property
    def last_answered(self) -> int:
        """The latest place in the order of asking whose row has a label, or 0."""
        return max((self.asked[row].order or 0 for row in self.values), default=0)

    @cached_property
    def skipped(self) -> Indices:
        """The pending rows that were passed over for later ones, or that have no place in the order."""
        return _rising(r for r in self.pending.tolist() if (self.asked[r].order or 0) <= self.last_answered)

    @cached_property
    def holdout(self) -> Indices:
        """The rows that were drawn at random, known or pending. No model is trained on them."""
        return _rising({row for row, asking in self.asked.items() if asking.is_holdout} - self.refused)

    @cached_property
    def unlabellable(self) -> Indices:
        """The rows that were marked with a question mark."""
        return _rising(self.refused)

    @cached_property
    def covered(self) -> Indices:
        """The rows that a model is trained on, or will be. Later picks need not stand for them."""
        return np.setdiff1d(_rising(self.asked.keys() - self.refused), self.holdout)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """Every tag that a row has, that a labeller gave, or that is declared, sorted."""
        used = frozenset().union(*self.every_label()) if self.has_tags else frozenset()
        folded = set(map(str.casefold, used))
        return tuple(sorted(used.union(tag for tag in self.declared if tag.casefold() not in folded)))

    @cached_property
    def labellers(self) -> tuple[str, ...]:
        """Everyone who has answered or was asked to, sorted."""
        return tuple(sorted(set().union(*self.answers.values()) - {OWNER}))

    @cached_property
    def is_shared(self) -> bool:
        """Whether at least two labellers have given labels."""
        return len({who for row in self.answers for who in self.given(row)}) > 1

    @cached_property
    def tests(self) -> Indices:
        """The rows whose labels judge a model, and so must owe nothing to it."""
        return _rising(row for row, asking in self.asked.items() if asking.is_drawn)

    @cached_property
    def tied(self) -> Indices:
        """The rows whose labellers have no leading class, and the owner has given no ruling."""
        votes = {row: Counter(map(as_cell, self.given(row).values())) for row in self.answers}
        tops = {row: [count for _, count in own.most_common(2)] for row, own in votes.items() if len(own) > 1}
        ties = (row for row, (first, second) in tops.items() if first == second and self.answer(row) is None)
        return _rising(() if self.task == "regression" else ties)

    def every_label(self) -> list[Any]:
        """Return each label that anyone has given, in place of the votes."""
        alone = [label for row, label in self.values.items() if row not in self.answers]
        return alone + [label for said in self.answers.values() for label in _filled(said).values()]

    def given(self, row: int) -> dict[str, Any]:
        """Return the labels that a row has from its labellers, by name."""
        return {who: label for who, label in _filled(self.answers.get(row, {})).items() if who != OWNER}

    def answer(self, row: int, who: str = OWNER) -> Any:
        """Return a labeller's own answer for a row, or the owner's ruling: a label, "?" or None."""
        if row in self.answers or who != OWNER:
            return self.answers.get(row, {}).get(who)
        return CANNOT_LABEL if row in self.refused else self.values.get(row)

    def awaited(self, who: str) -> list[int]:
        """Return the rows that a labeller was asked for and has still to do."""
        return [row for row, said in self.answers.items() if who in said and said[who] is None]

    def split(self) -> dict[str, "Labels"]:
        """Return single labels for each property or tag. Those that are single already come under "".

        A tag's values are booleans. A row that lacks a property is pending there.
        """
        single = replace(self, properties=(), has_tags=False, tasks={}, declared=())
        if self.has_tags:
            return {
                tag: replace(single._part(methodcaller("__contains__", tag)), tag=tag) for tag in self.tags
            }
        parts = {}
        for name in self.properties:
            task, reason = self.tasks.get(name, (self.task, ""))
            parts[name] = replace(single._part(methodcaller("get", name)), task=task, reason=reason)
        return parts or {"": self}

    def _part(self, take: Callable[[Any], Any]) -> Self:
        values = {row: part for row, label in self.values.items() if (part := take(label)) is not None}
        answers = {
            row: {**said, **{who: take(label) for who, label in _filled(said).items()}}
            for row, said in self.answers.items()
        }
        return replace(self, values=values, answers=answers)

    def by_column(self) -> dict[str, "Labels"]:
        """Return the labels as they are typed: a column for each property, or else one, under ""."""
        return self.split() if self.properties else {"": self}

    @property
    def rounds(self) -> int:
        return max((asking.round.number or 0 for asking in self.asked.values()), default=0)

    def of(self, rows: Iterable[int]) -> list[Any]:
        """Return the labels of `rows`, with None for those that have none."""
        return [self.values.get(row) for row in rows]

    def next_round(
        self, picks: Iterable[int], holdout: Iterable[int], chance: float | None, round: Round
    ) -> dict[int, Asking]:
        """Return how the rows of one more round are asked for, numbered after all so far."""
        last = max((asking.order or 0 for asking in self.asked.values()), default=0)
        picked = Asking(replace(round, number=self.rounds + 1))
        drawn = replace(picked, is_holdout=True, chance=chance)
        new = dict.fromkeys(picks, picked) | dict.fromkeys(holdout, drawn)
        return {int(row): replace(how, order=last + n) for n, (row, how) in enumerate(new.items(), 1)}

    def with_round(
        self,
        picks: Iterable[int],
        holdout: Iterable[int] = (),
        chance: float | None = None,
        round: Round = UNASKED.round,
    ) -> Self:
        """Return these labels with the rows of one more round pending."""
        return replace(self, asked={**self.asked, **self.next_round(picks, holdout, chance, round)})

    def with_values(self, values: Mapping[int, Any], refused: Iterable[int] = ()) -> Self:
        """Return these labels with some set as they are given. None makes a row pending."""
        refused = frozenset(refused)
        changed = {**values, **dict.fromkeys(refused)}
        known, new = {**self.values, **changed}, {row: UNASKED for row in changed if row not in self.asked}
        for row in (row for row, label in changed.items() if label is None):
            del known[row]
        return replace(
            self,
            asked={**self.asked, **new} if new else self.asked,
            values=known,
            refused=self.refused.difference(values) | refused,
        )

    def with_answers(self, answers: Mapping[int, Mapping[str, Any]]) -> Self:
        """Return these labels with all that has been said of some rows, and what that comes to."""
        if not answers:
            return self
        values, refused, shared = {}, [], {}
        for row, said in answers.items():
            if is_shared := said.keys() != {OWNER}:
                shared[row] = said = {who: label for who, label in said.items() if who or label is not None}
            if said.get(OWNER) == CANNOT_LABEL or all(label == CANNOT_LABEL for label in said.values()):
                refused.append(row)
            else:
                values[row] = self._vote(_filled(said), self.task) if is_shared else said[OWNER]
        labels = self.with_values(dict(sorted(values.items())), refused)
        return replace(labels, answers={**self.answers, **shared}) if shared else labels

    def _vote(self, given: dict[str, Any], task: str | None) -> Any:
        """The owner decides, or else the mean or the most votes. A tie goes to the first labeller by name."""
        labels = [given[who] for who in sorted(given)]
        if labels and isinstance(labels[0], dict):
            parts = {p: {who: said[p] for who, said in given.items() if p in said} for p in self.properties}
            return {name: self._vote(part, self.tasks[name][0]) for name, part in parts.items() if part}
        if OWNER in given or not given:
            return given.get(OWNER)
        if self.has_tags:
            votes = Counter(tag for tags in labels for tag in tags)
            return frozenset(tag for tag in votes if 2 * votes[tag] + (tag in labels[0]) > len(labels))
        return fmean(labels) if task == "regression" else mode(labels)

    def showing(self, answers: Mapping[int, Any]) -> Self:
        """Return labels that hold just these answers, each a label, "?" or None."""
        refused = frozenset(row for row, label in answers.items() if label == CANNOT_LABEL)
        values = {row: label for row, label in answers.items() if label is not None and row not in refused}
        return replace(self, values=values, refused=refused, answers={})

    def without(self, rows: Iterable[int]) -> Self:
        """Return these labels as if `rows` had never come up."""
        gone = set(rows)
        return replace(
            self,
            asked={row: asking for row, asking in self.asked.items() if row not in gone},
            values={row: label for row, label in self.values.items() if row not in gone},
            refused=self.refused - gone,
            answers={row: said for row, said in self.answers.items() if row not in gone},
        )

    def tally(self) -> str:
        """Return how many rows are in each state, in words."""
        held = len(np.intersect1d(self.known, self.holdout))
        done = len(self.known) - held
        others = {
            "still to do": len(self.covered) - done,
            "labelled in the holdout": held,
            "still to do in the holdout": len(self.holdout) - held,
            "that cannot be labelled": len(self.refused),
        }
        parts = [f"{count:,} {what}" for what, count in others.items() if count]
        parts += [f"with {plural(len(self.labellers), 'labeller')}"] * bool(self.answers)
        return ", ".join([f"{plural(done, 'row')} labelled"] * bool(done or not parts) + parts)

    def __repr__(self) -> str:
        return short_repr(self, self.tally())


def _rising(rows: Iterable[int]) -> Indices:
    return np.array(sorted(rows), np.intp)


def _filled(said: Mapping[str, Any]) -> dict[str, Any]:
    return {who: label for who, label in said.items() if label is not None and label != CANNOT_LABEL}
