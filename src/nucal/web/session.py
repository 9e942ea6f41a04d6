"""What people do at the page, alone or in a team, and its undoing."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any

import numpy as np

from nucal.campaign.campaign import Campaign, campaign_of
from nucal.labels.labels import UNASKED, Asking, Labels, Round
from nucal.labels.slips import namesakes
from nucal.labels.values import CANNOT_LABEL, OWNER, trimmed
from nucal.messages import InputError, announce
from nucal.team.assignments import USUAL_OVERLAP, Team, differing
from nucal.validation import TASKS, check_name
from nucal.web.cards import Card, Cards
from nucal.web.form import Form, Typed, answer_of, as_typed, in_words
from nucal.web.lineup import AHEAD, Lineup, Picking, turns
from nucal.web.store import Entries, Entry, Store

RANDOM_ROWS = 20
IDLE_SECONDS = 120  # After so long without an answer, a person's next rows pass to someone who is at work.
_TRAIL = 3


@dataclass(frozen=True)
class Step:
    """A change that can be undone, and done again."""

    words: str
    before: Entries
    after: Entries
    forms: tuple[Form, Form] | None = None  # Before and after, if it changed the form.
    row: int | None = None  # That was answered.
    shown: Typed = None  # What that row then showed.
    lined_up: Asking | None = None  # How that row was waiting, if it was.
    was_in_turn: bool = False


@dataclass
class Tab:
    """One person's place at the page. It undoes only what was done there."""

    who: str = OWNER
    done: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)
    notice: tuple[int, str] = 0, ""  # The latest, with its version.

    def note(self, step: Step) -> None:
        self.done.append(step)
        self.undone.clear()


class Session:
    """One run of the page: each change goes to the store, and the rows to come follow suit.

    Whoever changes it holds the store's lock.
    """

    names: tuple[str, ...] = ()  # Of a team's labellers.

    def __init__(self, store: Store, picking: Picking) -> None:
        self.store, self.picking, self.cards = store, picking, Cards(store.setup)
        self.tabs: dict[tuple[str, str], Tab] = {}  # By person and id.
        self.answered = 0
        self.withdrawn: dict[tuple[str, int], Typed] = {}  # By person and row, answers that were undone.
        self.checked: set[int] = set()  # Rows whose labels were looked at a second time.
        self.costs = picking.limits(store.setup, store.labels).costs
        rng = np.random.default_rng([store.setup.seed, len(store.labels.asked)])
        self.lineup = Lineup(picking.share, store.labels.rounds, rng)
        store.on_commit = self._follow
        self.ask_skipped()

    @property
    def skipped(self) -> list[int]:
        """The rows that are still to do, and are not lined up."""
        return sorted(self.store.pending - self.lineup.askings.keys(), key=self.store.file.place)

    def skipped_by(self, who: str) -> list[int]:
        return self.skipped

    def upcoming(self, who: str) -> list[int]:
        return self.lineup.upcoming

    def labels_of(self, who: str) -> Labels:
        """Return the labels that a person may see."""
        return self.store.labels

    def answer_of(self, who: str, row: int) -> Typed:
        """Return the answer that a person would be changing. Without a team, that is any earlier vote."""
        labels = self.store.labels
        return as_typed(labels.answer(row, who)) if self.names else answer_of(labels, row)

    def shown(self, rows: list[int], who: str = OWNER) -> list[Card]:
        """Return the rows' cards, each with a person's answer and any that they undid.

        The owner of a team also sees what each labeller `said`.
        """
        answers, cards = self.store.labels.answers if self.names and who == OWNER else {}, []
        for row, card in zip(rows, self.cards.of(rows), strict=True):
            said = [(name, as_typed(a)) for name, a in answers.get(row, {}).items() if name and a is not None]
            own = {"answer": self.answer_of(who, row), "withdrawn": self.withdrawn.get((who, row))}
            cards.append(card | own | {"said": sorted(said)})
        return cards

    def trail(self, tab: Tab) -> list[str]:
        """Return the tab's last few changes in words, less any answer that has been changed since."""
        last = tab.done[-_TRAIL:]
        return [s.words for s in last if s.row is None or self.answer_of(tab.who, s.row) == s.shown]

    def campaign(self) -> Campaign:
        """Return a campaign in which the rows lined up are pending, and come after all that are answered."""
        with self.store.lock:
            record, places = self.store.record, count(self.store.last_order + 1)
            waiting = {row: replace(how, order=next(places)) for row, how in self.lineup.askings.items()}
        return campaign_of(self.store.setup, record.asking(waiting))

    def answer(self, tab: Tab, row: int, answer: Any, was: Any, in_turn: bool) -> None:
        """Label a row, or with None skip it or clear its label. `was` is the answer that the page saw."""
        store, who = self.store, tab.who
        answer, now = store.form.read(answer, store.labels), self.answer_of(who, row)
        if now not in (was, answer):
            raise InputError(
                f"Row {row} was changed meanwhile, in another tab or in the file, and now has "
                f"{in_words(now)}. That was kept. You can change it under Review."
            )
        before, is_second_look = store.entries([row]), who == OWNER and row in store.labels.values
        if answer is not None and answer == _answers(before[row]).get(who):
            tab.note(Step(f"row {row}: kept {in_words(now)}", {}, {}, row=row, shown=now))
        else:
            lined_up = None if who else self.lineup.askings.get(row)  # A labeller's row stays theirs.
            in_turn = in_turn and lined_up is not None and row in self.upcoming(who)
            self._give(who, row, answer, in_turn)
            self.answered += 1
            words = f"row {row}: {'skipped' if answer is None else in_words(answer)}"
            after, shown = store.entries([row]), self.answer_of(who, row)
            tab.note(Step(words, before, after, None, row, shown, lined_up, in_turn))
        if is_second_look:
            self.checked.add(row)

    def retrace(self, tab: Tab, way: str) -> int | None:
        """Undo or redo the tab's last step with a new change, and return its row if it was an answer.

        What someone else has changed since is never touched, nor are others' answers to the same row.
        """
        source, goal, order = (tab.done, tab.undone, -1) if way == "undo" else (tab.undone, tab.done, 1)
        if not source:
            raise InputError(f"There is nothing to {way}.")
        step, store, who = source[-1], self.store, tab.who

        def at_stake(entry: Entry | None) -> object:
            return _answers(entry) if step.row is None else _answers(entry).get(who)

        left, wanted = (step.before, step.after)[::order]
        form_left, form = (step.forms or (store.form, store.form))[::order]
        now = store.entries(left)
        changed = [f"row {row}" for row in left if at_stake(now[row]) != at_stake(left[row])]
        if changed := changed + ["the classes"] * (form_left != store.form):
            source.pop()
            raise InputError(f"Cannot {way} {step.words}: another tab or the file has changed {changed[0]}.")
        store.commit({row: self._restored(step, who, wanted[row], now[row]) for row in wanted}, form, who)
        goal.append(source.pop())
        tab.notice = store.version, f"{'Undid' if way == 'undo' else 'Redid'} {step.words}."
        if way == "undo" and (row := step.row) is not None:
            if who == OWNER:
                self.checked.discard(row)
            if self.answer_of(who, row) is None:
                self.withdrawn[who, row] = step.shown
            if step.lined_up and not self._entry(row).is_answered:
                self.lineup.put_back(row, store.labels.asked.get(row, step.lined_up), step.was_in_turn)
        return step.row

    def rename(self, tab: Tab, old: str, new: str) -> None:
        """Rename a class or a tag. If the new name is another's, the two are merged."""
        form, priors = self.store.form, self.store.setup.priors
        others = {name.casefold(): name for name in form.classes if name != old}
        new = others.get(trimmed(new).casefold(), trimmed(new))
        if old not in form.classes:
            raise InputError(f"There is no class {old!r} any more. Choose another.")
        if new in ("", CANNOT_LABEL):
            raise InputError(f"A class cannot be called {new!r}. Give it another name.")
        if old.casefold() == (self.picking.find or "").casefold():
            raise InputError(f"{old!r} is the class that --find seeks. Start without that to rename it.")
        if priors and priors.columns and old.casefold() in (str(n).casefold() for n in priors.names):
            raise InputError(f"The guesses name {old!r}, and would be lost. Rename it in their column.")

        def renamed(answer: Typed) -> Typed:
            if isinstance(answer, list):
                return sorted({new if tag == old else tag for tag in answer})
            return new if answer == old else answer

        words = f"merging {old!r} into" if new in others.values() else f"renaming {old!r} to"
        self._reform(tab, f"{words} {new!r}", renamed, form.renaming(old, new))

    def switch(self, tab: Tab, task: str, column: str) -> None:
        """Take the labels, or a property's values, as classes or as measurements."""
        form, labels = self.store.form, self.store.labels
        if column not in labels.by_column() or not form.can_switch(column):
            raise InputError("The kind of label is settled. To change it, start again with --task.")
        form = replace(form, tasks={**form.tasks, column: check_name("task", task, TASKS)})

        def reread(answer: Typed) -> Typed:
            if isinstance(answer, dict) and column in answer:
                return answer | {column: form.value(column, answer[column])}
            is_value = isinstance(answer, str) and answer != CANNOT_LABEL
            return form.value(column, answer) if is_value else answer

        kind = "numbers" if task == "regression" else "classes"
        self._reform(tab, f"taking {column or 'the labels'} as {kind}", reread, form)

    def ask_skipped(self, who: str = OWNER) -> None:
        """Line up every pending row, in the order in which they were drawn."""
        self.lineup.add((row, self.store.labels.asked[row]) for row in self.skipped)

    def ask_random(self, tab: Tab) -> None:
        """Give the holdout the next turns, to narrow the intervals of the score and the estimates."""
        self.lineup.owed, self.lineup.is_last = RANDOM_ROWS, False  # The caps bind only picks.
        when = f"follow the next {len(ahead)}" if (ahead := self.lineup.upcoming) else "are next"
        tab.notice = self.store.version, f"{RANDOM_ROWS} random rows {when}."

    def line_up(self, askings: Mapping[int, Asking], wanted: int) -> None:
        """Add a round. Picks enter the file only when they are answered, but a draw is recorded whole."""
        store, lineup = self.store, self.lineup
        lineup.round, lineup.is_last = lineup.round + 1, not askings
        fresh = [
            (row, replace(asking, round=replace(asking.round, number=lineup.round), order=None))
            for row, asking in askings.items()
            if row not in store.labels.asked and row not in lineup.askings
        ]
        if any(asking.is_drawn for asking in askings.values()):
            drawn = {row: Entry(asking) for row, asking in fresh}
            for row, entry in store.entries(askings).items():
                if entry and (audit := askings[row].audit):  # It was looked up meanwhile.
                    drawn[row] = replace(entry, asking=replace(entry.asking, audit=audit))
            store.commit(drawn)
        else:
            fresh, lineup.spare = fresh[:wanted], dict(fresh[wanted:])
        lineup.add(fresh)

    def _follow(self, entries: Entries) -> None:
        """Keep the rows to come in step with a change."""
        for row, entry in ((row, entry) for row, entry in entries.items() if entry):
            self.lineup.round = max(self.lineup.round, entry.asking.round.number or 0)
            if entry.is_answered or entry.is_skipped:
                self.lineup.remove(row)
                self.withdrawn.pop((OWNER, row), None)
            elif row in self.lineup.askings:
                self.lineup.askings[row] = entry.asking

    def _give(self, who: str, row: int, answer: Typed, in_turn: bool) -> None:
        store, entry, moved = self.store, self._entry(row), dict[int, Entry]()
        is_old = row in store.passed_over or (row in store.labels.asked and row not in self.lineup.askings)
        place = self._next_place(entry)
        if not (answer is None or in_turn or is_old):
            asking, moved = self._looked_up(row, entry.asking)
            entry, place = replace(entry, asking=asking), None
        entry = replace(entry.saying(who, answer, place), is_skipped=answer is None)
        store.commit({row: entry} | moved, who=who)

    def _entry(self, row: int) -> Entry:
        return self.store.entries([row])[row] or Entry(self.lineup.askings.get(row, UNASKED))

    def _next_place(self, entry: Entry) -> int | None:
        return None if entry.asking.round.number is None else self.store.last_order + 1

    def _looked_up(self, row: int, asking: Asking) -> tuple[Asking, dict[int, Entry]]:
        """Return how a row that the user chose is recorded, and new entries for the holdout rows that wait.

        The user may have taken any of those, and so they are a fair draw only of the rows that are left. They
        count as a later round than this row, which in turn follows the holdout rows that had their turn.
        """
        store, asked, number = self.store, self.store.labels.asked, self.lineup.round + 1
        chosen = replace(asking, round=Round(), order=None, is_holdout=False, chance=None)
        if not (asking.is_holdout or any(other.is_holdout for other in asked.values())):
            return chosen, {}
        waiting = [r for r in store.pending - store.passed_over if asked[r].is_holdout and r != row]
        draws = sorted({asked[other].round.number or 0 for other in waiting})
        moved = {}
        for other in waiting:
            later = number + 1 + draws.index(asked[other].round.number or 0)
            moved[other] = Entry(replace(asked[other], round=replace(asked[other].round, number=later)))
        return replace(chosen, round=Round(number)), moved

    def _reform(self, tab: Tab, words: str, change: Callable[[Typed], Typed], form: Form) -> None:
        """Change the form, and every answer with it. With another task, all are read again."""
        former, entries = self.store.form, {}
        for row in self.store.labels.values:
            entry = Entry.of(self.store.labels, row)
            answers = {who: change(answer) for who, answer in entry.answers.items()}
            if answers != entry.answers or form.tasks != former.tasks:
                entries[row] = replace(entry, answers=answers)
        before = self.store.entries(entries)
        self.store.commit(entries, form, tab.who)
        tab.note(Step(words, before, self.store.entries(entries), (former, self.store.form)))

    def _restored(self, step: Step, who: str, then: Entry | None, now: Entry | None) -> Entry | None:
        """A line keeps its notes, its labellers and its part in an audit, and no place is given twice."""
        now = now or Entry(step.lined_up or UNASKED)
        if then is None and not (now.asking.extras or now.asking.audit or now.answers.keys() - {OWNER}):
            return None
        then = then or Entry(step.lined_up or UNASKED)
        if step.row is None:
            return replace(now, answers=then.answers)
        place = then.asking.order
        if place and any(place == other.order for other in self.store.labels.asked.values()):
            place = self.store.last_order + 1
        if who == OWNER:  # Only the owner's answers change how a row came up.
            kept = {name: getattr(now.asking, name) for name in ("order", "extras", "audit")}
            now = Entry(replace(then.asking, **kept), now.answers, then.is_skipped)
        return now.saying(who, then.answers.get(who), place)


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


def _answers(entry: Entry | None) -> Mapping[str, Typed]:
    return entry.answers if entry else {}
