"""The page for a team: each person's queue, answers and undo, and the owner's disputes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from nucal.errors import InputError
from nucal.labels.labels import Labels
from nucal.labels.slips import namesakes
from nucal.labels.values import CANNOT_LABEL, OWNER
from nucal.team.assignments import USUAL_OVERLAP, Team, differing
from nucal.web.form import Typed, as_typed, in_words
from nucal.web.lineup import AHEAD, Picking, turns
from nucal.web.session import Session, Step, Tab
from nucal.web.store import Entries, Entry, Store
from nucal.wording import announce

IDLE_SECONDS = 120  # After so long without an answer, a person's next rows pass to someone who is at work.


@dataclass(frozen=True)
class Said(Step):
    """A change to one person's answer, which is undone whatever others have said since."""

    old: Typed = None
    new: Typed = None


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

    def answer_of(self, who: str, row: int) -> Typed:
        return as_typed(self.store.labels.answer(row, who))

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
        with self.store.lock:
            away = [name for name in self._active if time.monotonic() - self._active[name] > IDLE_SECONDS]
            for other in away if who and who not in away else ():
                if rows := [row for row in self._queues[other] if row in self.lineup.lent]:
                    with self.store.changing():
                        self._queues[other] = [row for row in self._queues[other] if row not in rows]
                        self._queues[who] += rows

    def answer(self, tab: Tab, row: int, answer: Any, was: Any, in_turn: bool) -> None:
        store, who = self.store, tab.who
        with store.changing():
            if not (who or row in store.labels.answers):
                super().answer(tab, row, answer, was, in_turn)
                return
            if who and row not in self._offered[who] and who not in store.labels.answers.get(row, ()):
                raise InputError(f"Row {row} is not one of yours.")
            answer, now = store.form.read(answer, store.labels), self.answer_of(who, row)
            if now != was and now != answer:
                raise InputError(f"Row {row} was changed meanwhile, to {in_words(now)}. That was kept.")
            self._say(who, row, answer)
            if not who:
                self.checked.add(row)
            self.answered += 1
            words = f"row {row}: {'skipped' if answer is None else in_words(answer)}"
            tab.note(Said(words, {}, {}, row=row, old=now, new=answer))

    def ask_skipped(self, who: str = OWNER) -> None:
        with self.store.changing():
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

    def _say(self, who: str, row: int, answer: Typed) -> None:
        store = self.store
        entry = store.entries([row])[row] or Entry(self.lineup.askings[row])
        answers = {**entry.answers, who: answer}
        if who and row in self._shared and len(answers) == 1:
            others = [name for name in self.names if name != who]
            answers[others[self._rng.integers(len(others))]] = None
        after, order = replace(entry, answers=answers, is_skipped=False), entry.asking.order
        if after.is_answered != entry.is_answered and entry.asking.round.number is not None:
            order = store.last_order + 1 if after.is_answered else None
        store.commit({row: replace(after, asking=replace(entry.asking, order=order))}, who=who)
        self._index(store.labels, [row])
        self.lineup.remove(row)
        self._passed[who].add(row) if answer is None else self._passed[who].discard(row)
        self._active[who] = time.monotonic()

    def _retrace(self, tab: Tab, way: str) -> Step:
        source, goal, order = (tab.done, tab.undone, -1) if way == "undo" else (tab.undone, tab.done, 1)
        if not (source and isinstance(step := source[-1], Said) and (row := step.row) is not None):
            return super()._retrace(tab, way)
        left, wanted = (step.old, step.new)[::order]
        if self.answer_of(tab.who, row) != left:
            source.pop()
            raise InputError(f"Cannot {way} {step.words}, as that answer has been changed since.")
        self._say(tab.who, row, wanted)
        if way == "undo" and wanted is None:
            self._passed[tab.who].discard(row)
            self._queues[tab.who] = [row, *(other for other in self._queues[tab.who] if other != row)]
            self.withdrawn[tab.who, row] = left
        goal.append(source.pop())
        tab.notice = self.store.version, f"{'Undid' if way == 'undo' else 'Redid'} {step.words}."
        return step
