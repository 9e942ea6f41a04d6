"""The labels as they stand, which the page and other programs both change."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from nucal.campaign.campaign import Campaign, campaign_of
from nucal.campaign.setup import Setup
from nucal.labels.labels import Asking, Labels
from nucal.labels.record import Record
from nucal.labels.values import OWNER
from nucal.messages import InputError, first_few, plural
from nucal.tables.table import DECIMAL_MARKS
from nucal.web.form import Form, Typed, answer_of, as_typed, in_words
from nucal.web.labels_file import LabelsFile


@dataclass(frozen=True)
class Entry:
    """All that is kept of one row."""

    asking: Asking
    answers: Mapping[str, Typed] = field(default_factory=dict)  # By person. None is for one that is awaited.
    is_skipped: bool = False

    @classmethod
    def of(cls, labels: Labels, row: int, is_skipped: bool = False) -> Self:
        said = {**labels.answers.get(row, {}), OWNER: labels.answer(row)}
        answers = {who: as_typed(label) for who, label in said.items() if who or label is not None}
        return cls(labels.asked[row], answers, is_skipped)

    @property
    def is_answered(self) -> bool:
        return any(answer is not None for answer in self.answers.values())

    def saying(self, who: str, answer: Typed, place: int | None) -> Self:
        """Return the entry with one person's answer changed. A row's first answer gives it that `place`."""
        after = replace(self, answers={**self.answers, who: answer})
        order = None if not after.is_answered else self.asking.order if self.is_answered else place
        return replace(after, asking=replace(self.asking, order=order))


Entries: TypeAlias = Mapping[int, Entry | None]  # None is for a row that has not come up.


class Store:
    """Shared by all threads, under `lock`. A change is in the journal before it is in `record`.

    `record` is replaced and never altered, so that slow work can go on with it outside the lock.
    """

    def __init__(self, setup: Setup, record: Record, path: Path, classes: Iterable[str]) -> None:
        self.lock = threading.Condition()  # Notified of each change.
        self._filing = threading.RLock()  # Held while the file is read or written. Take it before `lock`.
        self.version = 0  # Of all that the page shows.
        self.changes = 0  # To answers and skips. What was worked out at another count may be false now.
        self.notice = 0, ""  # The latest for all tabs, with its version.
        self.clashes: list[str] = []  # On edits to the file that the user may not have meant.
        self.unread = self.unwritten = ""  # Why the file cannot be taken in, or written.
        self.on_commit: Callable[[Entries], None] = lambda _: None
        self.pending: set[int] = set()
        self.passed_over: set[int] = set()  # Those that were skipped, in this sitting or another.
        self.last_order = 0
        self.file = LabelsFile(path, setup)
        self.setup = self.file.open(record)
        self._priors = priors = self.setup.priors  # Before any class was renamed here.
        self.record = replace(record, task=priors.task) if priors else record
        if self.setup.known["classes"] != setup.known["classes"]:  # They were recalled, so offer them too.
            classes = [*list(classes)[:1], *self.file.journal.settings["classes"]]
        decimal = DECIMAL_MARKS.get(setup.reading.options.decimal or "")
        self.form = Form.resumed(self.file.journal.settings, classes, decimal)
        self._carry_on()

    @property
    def labels(self) -> Labels:
        return self.record.labels

    @property
    def is_written(self) -> bool:
        return not (self.file.is_behind or self.file.is_touched)

    def campaign(self) -> Campaign:
        return campaign_of(self.setup, self.record)

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock:
            self.version += 1
            self.lock.notify_all()
            yield

    def entries(self, rows: Iterable[int]) -> Entries:
        labels, skipped = self.labels, self.passed_over
        return {row: Entry.of(labels, row, row in skipped) if row in labels.asked else None for row in rows}

    def commit(self, entries: Entries, form: Form | None = None, who: str = "") -> None:
        """Make a change. If it cannot be saved, nothing changes."""
        old, form = self.labels, form or self.form
        record = self._with(entries, form.tasks)
        counts = self.form.counts if form.tasks == self.form.tasks else {}
        form = replace(form, counts=counts).updated(record.labels, old, entries.keys())
        kept = {row: entry for row, entry in entries.items() if entry}
        skipped = {row for row, entry in kept.items() if entry.is_skipped}
        self.file.save(record.labels, entries.keys(), skipped, who, **form.stored(record.labels))
        if form.renamed != self.form.renamed:
            self._rename_priors(form.renamed)
        # Only a holdout's draw changes no verdict. An audit's may begin a new audit, of other labels.
        is_draw = all(e and e == Entry(e.asking) and not e.asking.audit for e in entries.values())
        self.changes += not (is_draw and form == self.form and old.asked.keys().isdisjoint(entries))
        self.record, self.form = record, form
        self.passed_over = self.passed_over.difference(entries) | skipped
        self.pending = self.pending.difference(entries) | {r for r, e in kept.items() if not e.is_answered}
        if any(old.asked[row].order for row in entries if row in old.asked):
            self.last_order = max((asking.order or 0 for asking in self.labels.asked.values()), default=0)
        else:
            self.last_order = max([self.last_order, *(entry.asking.order or 0 for entry in kept.values())])
        self.on_commit(entries)

    def take_in_edits(self) -> None:
        """Merge what another program has changed in the file. Labelling goes on even if that fails."""
        if not self.file.is_touched:
            return
        with self._filing, self.changing():
            try:
                with self.file.edited(self.form.tasks) as found:
                    if found:
                        self._take_in(*found)
                self.unread = ""
            except InputError as error:
                self.unread = (
                    f"Another program has changed {self.file.path}, which is left alone until that can be "
                    f"taken in. {error} Your labels are safe meanwhile. If you move the file away, the page "
                    "writes them all to a new one."
                )

    def write_file(self) -> None:
        """Bring the picks file up to date, without holding up the tabs."""
        with self._filing:
            self.take_in_edits()
            with self.lock:
                if self.unread or not self.file.is_behind:
                    return
                draft = self.file.draft(self.labels)
            try:
                done, trouble = self.file.write(*draft), ""
                with self.changing():
                    self.file.journal.append(**done)
                self.take_in_edits()
            except InputError as error:
                trouble = f"{error} Your labels are safe meanwhile, and the page keeps trying."
            if trouble != self.unwritten:
                with self.changing():
                    self.unwritten = trouble

    def _carry_on(self) -> None:
        """The file repeats the labels of earlier files, and has the last word on any that were changed."""
        task, columns = self.record.task, ["", *self.labels.properties, *self.form.tasks]
        tasks = dict.fromkeys(columns, task) if task else self.form.tasks
        with self.file.edited(tasks) as found:
            saved, self.clashes = found or (Labels(), [])
            self.passed_over = self.file.skipped
            entries = self._read(self.labels)
            for row, entry in self._read(saved).items():  # Other people's answers may have come since.
                given = entries.get(row, entry)
                said = {who: a for who, a in given.answers.items() if who != OWNER}
                entries[row] = replace(
                    entry,
                    asking=replace(entry.asking, again=entry.asking.again | given.asking.again),
                    answers=said | {w: a for w, a in entry.answers.items() if a is not None or w not in said},
                )
            properties = tuple(dict.fromkeys([*self.labels.properties, *saved.properties]))
            shaped = replace(self.labels, properties=properties, has_tags=bool(self.setup.reading.tags))
            self.record = replace(self.record, labels=shaped).settled()[0]
            self.commit(entries, self.form.settled(self._with(entries, tasks).labels, task))
        self._rename_priors(self.form.renamed)

    def _rename_priors(self, renamed: Mapping[str, str]) -> None:
        """Or the model would go on predicting a declared class under a name that is no more."""
        if self._priors:
            old = self._priors.declared
            declared = {renamed.get(str(name), name): about for name, about in old.items()}
            self.setup = self.setup.with_priors(replace(self._priors, declared=declared))

    def _take_in(self, saved: Labels, clashes: list[str]) -> None:
        theirs = self._read(saved)
        ours = self.entries(theirs)
        edits = {row: entry for row, entry in theirs.items() if entry != ours[row]}
        blanked = [
            f"row {row} was {in_words(answer_of(self.labels, row))!r}"
            for row in edits
            if row in self.labels.values and not edits[row].is_answered
        ]
        self.commit(edits)
        self.clashes += clashes
        if len(blanked) > 1:  # A slip can clear a whole column, and a passing notice could be missed.
            self.clashes.append(
                f"{len(blanked):,} labels were blanked in {self.file.path.name}: {first_few(blanked)}. "
                "If that was a slip, undo it in the spreadsheet and save again."
            )
        if edits:
            words = f"Took in the changes to {plural(len(edits), 'row')} of {self.file.path.name}."
            self.notice = self.version, words

    def _read(self, labels: Labels) -> dict[int, Entry]:
        """A row gets its place in the order when it is answered, whatever place was planned for it."""
        entries = {}
        for row, asking in labels.asked.items():
            entry = Entry.of(labels, row)
            asking = replace(asking, stamp=None, order=asking.order if entry.is_answered else None)
            entries[row] = Entry(asking, entry.answers, row in self.passed_over and not entry.is_answered)
        return entries

    def _with(self, entries: Entries, tasks: Mapping[str, str]) -> Record:
        """Return the record with these entries, and with these tasks by column."""
        record, is_reread, told = self.record, tasks != self.record.stated, dict[str, dict[int, Any]]()
        for row, former in self.entries(entries).items():
            new, old = (entry.answers if entry else {} for entry in (entries[row], former))
            for who in {**old, **new} if entries[row] else ():
                if is_reread or who not in old or new.get(who) != old[who]:
                    answer: Any = new.get(who)
                    if isinstance(answer, dict):  # The properties that it leaves out are blanked.
                        answer = dict.fromkeys(self.labels.properties) | answer
                    told.setdefault(who, {})[row] = answer
        record = record.asking({row: entry.asking if entry else None for row, entry in entries.items()})
        if is_reread:
            record = replace(record, task=tasks.get(""), stated=tasks, familiar={})
        for who, answers in told.items():
            record = record.told(list(answers), list(answers.values()), who=who or None, correct=True)
        return record.settled()[0] if is_reread else record
