"""The page for a team: each person's queue, answers and undo, and the owner's disputes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nucal.errors import InputError
from nucal.labels.labels import Labels
from nucal.labels.slips import namesakes
from nucal.labels.values import CANNOT_LABEL, OWNER
from nucal.team.assignments import USUAL_OVERLAP, Team, differing
from nucal.web.form import Typed
from nucal.web.lineup import AHEAD, Picking, turns
from nucal.web.session import Session, Tab
from nucal.web.store import Entries, Store
from nucal.wording import announce

IDLE_SECONDS = 120  # After so long without an answer, a person's next rows pass to someone who is at work.


class TeamSession(Session):
    """Labellers borrow new rows from the one lineup, so nobody waits for a slower colleague.

    A shared row is awaited of a second person once the first has answered. That is in the labels file, as the
    rows of `select --labellers` are, and so either can carry on from the other.
    """

    def __init__(self, store: Store, picking: Picking, team: Team) -> None:
        announce(namesakes(store.labels.labellers, team.names))
        overlap = USUAL_OVERLAP * (len(team.names) > 1) if team.overlap is None else team.overlap
        self.names = team.names
        self._rng = np.random.default_rng([store.setup.seed, len(store.labels.asked), 1])
        self._queues: dict[str, list[int]] = defaultdict(list)
        self._offered: dict[str, set[int]] = defaultdict(set)  # These may be answered even if they passed on.
        self._passed: dict[str, set[int]] = defaultdict(set)  # Skipped in this sitting.
        self._active: dict[str, float] = {}  # When each labeller was last at work.
        self._shared: set[int] = set()
        self._sharing, self._decoys = turns(overlap, self._rng), turns(overlap, self._rng)
        self._rows: dict[str, dict[int, None]] = defaultdict(dict)  # So that no poll reads everyone's.
        self._index(store.labels, store.labels.answers)
        super().__init__(store, picking)

    @property
    def skipped(self) -> list[int]:
        due = {row for who in self.names for row in self._due(who)}
        return [row for row in super().skipped if row not in due]

    def skipped_by(self, who: str) -> list[int]:
        return [row for row in self._open(who) if row in self._passed[who]] + ([] if who else self.skipped)

    def labels_of(self, who: str) -> Labels:
        labels = self.store.labels
        return labels if who == OWNER else labels.showing(self._theirs(who))

    def upcoming(self, who: str) -> list[int]:
        """Return the rows that are awaited of a labeller and then new ones, or the owner's disputes."""
        lineup, queue, due = self.lineup, self._queues[who], self._due(who)
        queue[:] = [row for row in queue if row in due or row in lineup.lent]
        if not queue:
            self._active[who] = time.monotonic()
        queue += islice((row for row in due if row not in queue), max(AHEAD - len(queue), 0))
        while who and len(queue) < AHEAD and lineup.upcoming:
            queue.append(row := lineup.lend())
            if not lineup.askings[row].is_holdout and next(self._sharing):
                self._shared.add(row)
            # A suggestion would make two people agree. Decoys hide which rows are shared.
            if row in self._shared or next(self._decoys):
                lineup.blind.add(row)
        self._offered[who].update(queue)
        return queue[:AHEAD]

    def relieve(self, who: str) -> None:
        """Give a labeller the new rows of anyone who is away, which a holdout or an audit may wait for."""
        away = [name for name in self._active if time.monotonic() - self._active[name] > IDLE_SECONDS]
        for other in away if who and who not in away else ():
            if rows := [row for row in self._queues[other] if row in self.lineup.lent]:
                with self.store.changing():
                    self._queues[other] = [row for row in self._queues[other] if row not in rows]
                    self._queues[who] += rows

    def retrace(self, tab: Tab, way: str) -> int | None:
        row, who = super().retrace(tab, way), tab.who
        if row is not None and row in self.store.labels.answers:
            self._note(who, row)
            if way == "undo" and row in self._passed[who]:
                self._passed[who].remove(row)
                self._queues[who] = [row, *(other for other in self._queues[who] if other != row)]
        return row

    def ask_skipped(self, who: str = OWNER) -> None:
        self._passed[who].clear()
        if not who:
            super().ask_skipped()

    def tally(self) -> list[dict[str, Any]]:
        """Return how many rows each labeller has answered, and how many are waiting for them."""
        answers = self.store.labels.answers.values()
        counts = Counter((who, label is None) for said in answers for who, label in said.items())
        return [{"name": who, "done": counts[who, False], "waiting": counts[who, True]} for who in self.names]

    def _index(self, labels: Labels, rows: Iterable[int]) -> None:
        for row in rows:
            for who in labels.answers.get(row, ()):
                self._rows[who][row] = None

    def _follow(self, entries: Entries) -> None:
        super()._follow(entries)
        self._index(self.store.labels, entries)

    def _theirs(self, who: str) -> dict[int, Any]:
        answers = self.store.labels.answers
        return {row: answers[row][who] for row in self._rows[who] if who in answers.get(row, ())}

    def _open(self, who: str) -> list[int]:
        """Return the rows that are awaited of a labeller, or that the owner has to settle."""
        if who:
            awaited = (row for row, label in self._theirs(who).items() if label is None)
            return [row for row in awaited if row not in self.lineup.askings]
        labels = self.store.labels
        disputed = differing(labels)
        return [
            row
            for row, said in labels.answers.items()
            if said.get(OWNER) is None
            and (row in disputed or (CANNOT_LABEL in said.values() and row in labels.values))
        ]

    def _due(self, who: str) -> dict[int, None]:
        return dict.fromkeys(row for row in self._open(who) if row not in self._passed[who])

    def _give(self, who: str, row: int, answer: Typed, in_turn: bool) -> None:
        """The owner's answer to a row that no labeller has is like anyone's who labels alone."""
        answers, entry = self.store.labels.answers, self._entry(row)
        if not (who or row in answers):
            return super()._give(who, row, answer, in_turn)
        if who and row not in self._offered[who] and who not in answers.get(row, ()):
            raise InputError(f"Row {row} is not one of yours.")
        entry = replace(entry.saying(who, answer, self._next_place(entry)), is_skipped=False)
        if who and row in self._shared and len(entry.answers) == 1:
            others = [name for name in self.names if name != who]
            entry = entry.saying(others[self._rng.integers(len(others))], None, None)
        self.store.commit({row: entry}, who=who)
        self.lineup.remove(row)
        return self._note(who, row)

    def _note(self, who: str, row: int) -> None:
        """A person has just dealt with a row, and passed it over if they left it with no answer."""
        self._passed[who].add(row) if self.answer_of(who, row) is None else self._passed[who].discard(row)
        self._active[who] = time.monotonic()
