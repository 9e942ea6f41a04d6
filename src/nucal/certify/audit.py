"""An audit: frozen labels and the draws since, as the column nucal_audit holds them. A stored format.

Each drawn row has the cell `a1-AUDIT.STEP`. The first rows of a step, and if there is room the last too, go
on with `-PART.PARTS-` and a part of the step's record, which is JSON, deflated and in URL-safe base 64.
Nothing here needs a model, so the verdict and the labels that it covers are the same in every release.
"""

import base64
import hashlib
import json
import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices, slices
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.picks import AUDIT
from nucal.labels.values import as_cell, class_of
from nucal.messages import InputError
from nucal.tables.table import Table

RISK = 0.05
_FIRST_SHARE = 0.85  # Each audit takes this share of the risk that those before it have left.
_HIGHEST_STAKE = 0.9
_CELL = re.compile(r"a1-([1-9][0-9]?)\.([1-9][0-9]{0,6})(?:-([0-9]{1,6})\.([0-9]{1,6})-([\w=-]*))?")
_LATER_VERSION = re.compile(r"a([2-9]|[1-9][0-9]+)-")
_MOST_CHARACTERS = 30_000  # A spreadsheet's cell holds 32,767.
_MOST_BYTES = 2**30


@dataclass(frozen=True)
class Frozen:
    """The labels that an audit is about, and the pool that they belong to."""

    classes: list[Any]
    codes: list[int]  # For each row of the pool, its place in `classes`.
    columns: list[str]  # Those that `digest` covers.
    digest: str


@dataclass(frozen=True)
class Step:
    """One round's draws, in order."""

    closed: list[int]  # The rows that could no longer be drawn, other than by having been drawn.
    rows: list[int]
    chances: list[float]
    stakes: list[float]
    doubts: list[float]  # The model's. They only correct its later doubts.
    frozen: Frozen | None = None  # In the first step.
    follows: str = ""  # The `mark` of the step before. Its chances hold only after that very step.
    expected: float = 0  # The sum of the model's doubts about the rows that could be drawn.

    @cached_property
    def mark(self) -> str:
        drawn = json.dumps([self.follows, self.closed, self.rows, self.frozen and self.frozen.codes])
        return hashlib.sha256(drawn.encode()).hexdigest()[:16]

    def cells(self, audit: int, step: int) -> list[str]:
        """Return the cell of each drawn row."""
        record = json.dumps(asdict(self), default=as_cell)
        text = base64.urlsafe_b64encode(zlib.compress(record.encode())).decode()
        pieces = [text[part] for part in slices(len(text), _MOST_CHARACTERS)]
        parts = [f"-{number}.{len(pieces)}-{piece}" for number, piece in enumerate(pieces, 1)]
        spare = len(self.rows) - len(parts)
        if spare < 0:
            raise InputError(
                f"This round stores the audit's labels in its lines, which takes {len(parts):,} of them. "
                f"Use --budget {2 * len(parts)} or more."
            )
        copy = parts if spare >= len(parts) else []  # So that deleting one line loses nothing.
        return [f"a1-{audit}.{step}{part}" for part in (*parts, *[""] * (spare - len(copy)), *copy)]


@dataclass(frozen=True, eq=False)
class Bets:
    """Bets against each number of errors that the frozen labels may hold.

    Rows are drawn one by one without replacement. Row i has the chance q and the stake x < 1, and their
    product c is the same for all rows. If R of the rows that could be drawn are wrong, then wealth times
    (1 - x * wrong) / (1 - c * R) keeps its mean. So by Ville's inequality, the wealth that is bet against the
    true count ever reaches 1 / risk with a chance of at most that risk, however the chances were chosen.

    Each array has an entry for every draw. What is not known counts against the bettor.
    """

    chances: Array
    stakes: Array
    wrong: Array  # 1 if the row's label showed its frozen one to be wrong.
    unanswered: Array  # 1 if it has no label.
    found: Array  # How many of the rows that could be drawn have since proved wrong.
    outside: Array  # How many of the rows that still have no label could not be drawn.

    def against_many(self, errors: int) -> Array:
        """Return the log wealth after each draw, if the unlabelled rows hold at least so many errors."""
        lost = np.log1p(-self.stakes) * (self.wrong + self.unanswered)
        return np.cumsum(lost - np.log1p(-self._expected_loss(errors)))

    def against_few(self, errors: int) -> Array:
        """Return the log wealth of the opposite bets, if the unlabelled rows hold at most so many errors."""
        price = np.log1p(self.chances * self.stakes * (self.found + errors))
        return np.cumsum(np.log1p(self.stakes) * self.wrong - price)

    def slope(self, errors: int) -> float:
        """Return what the last of `against_many` gains by each further error that is found."""
        return float(np.sum(self.chances * self.stakes / (1 - self._expected_loss(errors))))

    def interval(self, unlabelled: int, risk: float) -> tuple[int, int]:
        """Return the fewest and the most errors among so many unlabelled rows that no bet has ruled out."""
        counts, goal = range(unlabelled + 1), -np.log(risk)
        high = bisect_left(counts, True, lo=1, key=lambda n: self.against_many(n).max(initial=0) >= goal) - 1
        low = bisect_left(counts, True, hi=high, key=lambda n: self.against_few(n).max(initial=0) < goal)
        return low, high

    def _expected_loss(self, errors: int) -> Array:
        drawable = self.found + (errors - self.outside).clip(0)
        return np.asarray((self.chances * self.stakes * drawable).clip(max=_HIGHEST_STAKE))


@dataclass(frozen=True, eq=False)
class Audit:
    number: int  # From 1. Each freezes labels of its own.
    classes: list[Any]  # As the labels now spell them.
    codes: Indices
    steps: tuple[Step, ...]
    is_cut: bool = False  # Whether there are later steps, which do not count because one is lost.

    @property
    def risk(self) -> float:
        return risk_of(self.number)

    @cached_property
    def rows(self) -> Indices:
        return self.joined("rows").astype(np.intp)

    @cached_property
    def left_at(self) -> Indices:
        """For each row of the pool, the first draw that could not take it. Past the last if it is open."""
        left_at, start = np.full(len(self.codes), len(self.rows) + 1), 0
        for step in self.steps:
            left_at[step.closed] = start
            left_at[step.rows] = start + 1 + np.arange(len(step.rows))
            start += len(step.rows)
        return left_at

    @property
    def is_open(self) -> Array:
        """Marks the rows that the next step may draw."""
        return self.left_at > len(self.rows)

    def joined(self, field: str) -> Array:
        return np.array([value for step in self.steps for value in getattr(step, field)])

    def doubts_for(self, expected: float) -> Array:
        """Return the draws' doubts, scaled to a model that expects so many errors among the open rows."""
        since, parts = 0.0, []
        for step in reversed(self.steps):
            since += sum(step.doubts)
            scale = expected / max(step.expected - since, expected / 10, 1e-9) if step.expected else 1
            parts.append(scale * np.array(step.doubts))
        return np.concatenate(parts[::-1]).clip(1e-4, 0.998)

    def checked(self, labels: Labels) -> tuple[Array, Array]:
        """Return for each row 1 if its frozen label has proved wrong, and 1 if it has no label."""
        wrong, unknown, rows = np.zeros(len(self.codes)), np.ones(len(self.codes)), labels.known
        wrong[rows] = [self.classes[self.codes[row]] != labels.values[row] for row in rows.tolist()]
        unknown[rows] = 0
        return wrong, unknown

    def bets(self, wrong: Array, unknown: Array) -> Bets:
        def gone(marks: Array) -> Array:
            return np.bincount(self.left_at, marks).cumsum()[: len(self.rows)]

        drawn = self.joined("chances"), self.joined("stakes"), wrong[self.rows], unknown[self.rows]
        return Bets(*drawn, wrong.sum() - gone(wrong), gone(unknown))

    def interval(self, labels: Labels) -> tuple[int, int]:
        """Return the fewest and the most wrong final labels that the draws allow."""
        wrong, unknown = self.checked(labels)
        low, high = self.bets(wrong, unknown).interval(int(unknown.sum()), self.risk)
        return low, max(high, int(unknown[self.steps[0].closed].sum()))  # No draw could speak for those.

    def final(self, labels: Labels) -> list[Any]:
        """Return each row's label, or else its frozen one."""
        return [labels.values.get(row, self.classes[code]) for row, code in enumerate(self.codes.tolist())]


def risk_of(audit: int) -> float:
    """Return an audit's share of `RISK`. The shares of any number of audits add up to less than that."""
    return RISK * _FIRST_SHARE * (1 - _FIRST_SHARE) ** (audit - 1)


def pool_digest(table: Table, columns: Iterable[str]) -> str:
    """Return a hash of every row's key in order, leaving out all but those columns."""
    keys, digest = Keys(table, frozenset(table.columns).difference(columns)), hashlib.sha256()
    for part in slices(len(table), 8192):
        digest.update("".join(keys.of(np.arange(len(table))[part])).encode())
    return digest.hexdigest()[:32]


def read_audit(
    labels: Labels, size: int, digest: Callable[[tuple[str, ...]], str]
) -> tuple[Audit | None, int, list[str]]:
    """Return the latest audit that holds for this pool, how many were begun, and what is amiss with them.

    `digest` gives the pool's for some columns.
    """
    stored, notes = _stored(asking.audit for asking in labels.asked.values() if asking.audit), []
    for number in sorted(stored, reverse=True):
        steps, kept = stored[number], list[Step]()
        while (step := steps.get(len(kept) + 1)) and step.follows == (kept[-1].mark if kept else ""):
            kept.append(step)
        if is_cut := len(kept) < max(steps):
            effect = "it and those after it do not count" if kept else "that audit does not count"
            notes.append(
                f"Round {len(kept) + 1} of audit {number} is missing, damaged or there in two versions, so "
                f"{effect}. Give each picks file that was labelled, with its column {AUDIT} as it was."
            )
        if not (kept and (frozen := kept[0].frozen)):
            continue
        if len(frozen.codes) != size or digest(tuple(frozen.columns)) != frozen.digest:
            notes.append(
                f"The pool has changed since audit {number} froze the labels of its {len(frozen.codes):,} "
                "rows, so that audit does not count. Give the same rows in the same order, or audit again."
            )
            continue
        classes = _renamed(frozen, kept[0].closed, labels)
        return Audit(number, classes, np.array(frozen.codes), tuple(kept), is_cut), max(stored), notes
    return None, max(stored, default=0), notes


def _renamed(frozen: Frozen, closed: list[int], labels: Labels) -> list[Any]:
    """Return the frozen classes as the labels now name them.

    A file may spell a class otherwise. One that is gone has become what the rows that had it now say.
    """
    exact = {as_cell(name): name for name in dict.fromkeys(labels.values.values())}
    alike = {class_of(cell): name for cell, name in exact.items()}
    became: dict[int, list[Any]] = defaultdict(list)
    for row in set(closed) & labels.values.keys():
        became[frozen.codes[row]].append(labels.values[row])

    def now(code: int, name: Any) -> Any:
        successor = became[code][0] if len(set(became[code])) == 1 else name
        return exact.get(as_cell(name), alike.get(class_of(as_cell(name)), successor))

    return [now(code, name) for code, name in enumerate(frozen.classes)]


def _stored(cells: Iterable[str]) -> dict[int, dict[int, Step | None]]:
    """Return each audit's steps by number, with None for one that cannot be read."""
    parts: dict[tuple[int, int], set[tuple[int, str]]] = defaultdict(set)
    for cell in set(cells):
        if _LATER_VERSION.match(cell):
            raise InputError(f"The column {AUDIT} was written by a later nucal. Upgrade nucal to read it.")
        if found := _CELL.match(cell):
            parts[int(found[1]), int(found[2])].update([(int(found[3]), found[5])] if found[3] else [])
    stored: dict[int, dict[int, Step | None]] = defaultdict(dict)
    for (audit, step), own in parts.items():
        is_single = len(dict(own)) == len(own)
        stored[audit][step] = _step("".join(text for _, text in sorted(own))) if is_single else None
    return stored


@lru_cache(maxsize=4096)
def _step(text: str) -> Step | None:
    try:
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(text), _MOST_BYTES)
        fields = json.loads(content)
        frozen = fields.pop("frozen")
        return Step(**fields, frozen=frozen and Frozen(**frozen)) if inflater.eof else None
    except (ValueError, TypeError, KeyError, zlib.error):
        return None
