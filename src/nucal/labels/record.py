"""What happened, in order: rows were asked for, and answers were given. `Labels` is derived from it."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self, TypeAlias

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing
from nucal.labels.in_memory import by_property, categorical_columns, contradiction, labellers_of
from nucal.labels.labels import Labels
from nucal.labels.rounds import UNASKED, Asking
from nucal.labels.slips import doubtful_classes, refuse_error_cells, refuse_words_among_measurements
from nucal.labels.spreadsheets import SERIAL_DATES
from nucal.labels.values import (
    BLANK,
    CANNOT_LABEL,
    LIKE_MISSING,
    OWNER,
    Answer,
    Label,
    Renaming,
    as_cell,
    class_of,
    labels_from_values,
    tags_in,
    trimmed,
)
from nucal.models.targets import CATEGORIES, LASTING_REASONS, Targets, is_blank, read_targets, task_of_numbers
from nucal.validation import LARGEST_LABEL
from nucal.wording import announce, plural

_LITERAL = re.compile(r"0|-?[1-9][0-9]{0,14}|true|false")
_MOST_ROWS = 2**40  # A labeller's own row is the pool's, less a multiple of this.
_FAMILIAR_USES = 3  # A rarer class may yet turn out to be a misspelling.


@dataclass(frozen=True, slots=True)
class Asked:
    """A row came up, or how it did was put right. With None it is as if it never had."""

    row: int
    asking: Asking | None


Event: TypeAlias = Asked | Answer


@dataclass(frozen=True)
class Familiar:
    """What it takes to read one more answer in a column, without reading the others again."""

    classes: Mapping[Label, Any] = field(default_factory=dict)  # In steady use under one spelling, or tags.
    numbers: Array | None = None  # All the labels, if they are numbers. Whole ones tell the task by spread.
    spare: Counter[Any] = field(default_factory=Counter)  # The uses that a class can lose and stay steady.

    def without(self, value: Any, task: str | None, reason: str) -> "Familiar | None":
        """Return the same with a label taken back, or None if the others might then be read otherwise."""
        if value == CANNOT_LABEL or (task == "regression" and not reason):
            return self
        lost = Counter(value if isinstance(value, frozenset) else [value])
        is_settled = not reason or reason in LASTING_REASONS
        return replace(self, spare=self.spare - lost) if is_settled and lost <= self.spare else None


@dataclass(frozen=True, eq=False)
class Record:
    """Events are appended and never changed: a correction, a rename and an undo are later answers.

    Each method returns a new record, so one that is refused leaves nothing half done.
    """

    events: tuple[Event, ...] = ()
    labels: Labels = field(default_factory=Labels)  # What the events come to.
    task: str | None = None  # As the user gave it.
    categorical: frozenset[str] = frozenset()  # The columns of labels whose type says that they are classes.
    familiar: Mapping[str, Familiar] = field(default_factory=dict)  # By column.
    stated: Mapping[str, str] = field(default_factory=dict)  # Tasks by column, which overrule `task`.

    @property
    def answers(self) -> list[Answer]:
        """Those that stand: not corrected since, nor of a row that was withdrawn, nor the owner's blanks."""
        standing: dict[int, list[Answer]] = {}
        for event in self.events:
            if isinstance(event, Answer):
                earlier = standing.get(event.row, [])
                standing[event.row] = [*(old for old in earlier if not event.overrules(old)), event]
            elif event.asking is None:
                standing.pop(event.row, None)
        return [
            answer for answers in standing.values() for answer in answers if answer.label.text or answer.who
        ]

    def plus(self, events: Iterable[Event]) -> Self:
        """Return the record with more events. Those that cannot change how others are read cost little."""
        events = tuple(events)
        longer = replace(self, events=self.events + events)
        labels = replace(self.labels, asked=_asked(self.labels.asked, events))
        is_withdrawn = any(isinstance(event, Asked) and event.asking is None for event in events)
        answers = [event for event in events if isinstance(event, Answer)]
        if not is_withdrawn and (quick := with_familiar(labels, answers, self.familiar)):
            return replace(longer, labels=quick[0], familiar=quick[1])
        settled, _ = replace(longer, labels=labels).settled()
        announce(doubtful_classes(settled.labels, since=self.labels))
        return settled

    def settled(self) -> tuple[Self, list[str]]:
        """Return the record with its labels derived from all its events, and notes on how they were read."""
        blank = replace(self.labels, asked=_asked({}, self.events))
        labels, familiar, notes = settle(blank, self.answers, self.task, self.categorical, self.stated)
        return replace(self, labels=labels, familiar=familiar), notes

    def asking(self, rows: Mapping[int, Asking | None]) -> Self:
        return self.plus(map(Asked, rows, rows.values()))

    def assigned(self, rows: Mapping[str, Iterable[int]]) -> Self:
        """Return the record with each labeller asked for their rows. On a known row, that is asking again."""
        blanks = [Answer(int(row), "", BLANK, who) for who in rows for row in rows[who]]
        asked: dict[int, Asking] = {}
        for blank in (blank for blank in blanks if blank.row in self.labels.values):
            asking = asked.get(blank.row, self.labels.asked[blank.row])
            asked[blank.row] = replace(asking, again=asking.again | {blank.who})
        return self.plus([*map(Asked, asked, asked.values()), *blanks])

    def told(
        self,
        rows: list[int],
        given: Any,
        *,
        who: Any = None,
        correct: bool = False,
        renaming: Renaming | None = None,
    ) -> Self:
        """Return the record with a program's labels, each read as it would be from a file.

        A row's properties are a dict or a line of a frame, and those left out stay as they are. Its tags are
        a set, a list or `a; b`. `who` is a labeller, or one for each row, or None for the owner. Only with
        `correct` may anyone's earlier answer change.
        """
        pairs = zip(rows, labellers_of(rows, who), strict=True)
        lines, now = dict(zip(pairs, by_property(self.labels, given, len(rows)), strict=True)), time.time()
        events: list[Event] = [Asked(row, UNASKED) for row in rows if row not in self.labels.asked]
        for column in self.labels.properties or [""]:
            cells = {pair: line[column] for pair, line in lines.items() if column in line}
            filled = {pair: cell for pair, cell in cells.items() if not is_blank(cell)}
            read = dict(zip(filled, labels_from_values(list(filled.values())), strict=True))
            for pair in cells:
                label = BLANK if pair not in read else renaming(read[pair]) if renaming else read[pair]
                answer = Answer(pair[0], column, label, pair[1], when=now, corrects=True)
                if correct or self._is_news(answer):
                    events.append(answer)
        categorical = self.categorical | categorical_columns(given)
        if categorical != self.categorical:
            return replace(self, categorical=categorical, familiar={}).plus(events).settled()[0]
        return self.plus(events)

    def _is_news(self, answer: Answer) -> bool:
        """Tell whether an answer fills a gap, and refuse one that contradicts what the same person said."""
        old, label = self.labels.answer(answer.row, answer.who), answer.label
        old = None if old == CANNOT_LABEL else old.get(answer.column) if isinstance(old, dict) else old
        if old is not None and label.text and not is_same_label(old, label):
            new = label.text if label.given is None else label.given
            raise contradiction(answer.row, old, new, answer.who)
        return old is None and bool(label.text)


def _asked(before: Mapping[int, Asking], events: Iterable[Event]) -> Mapping[int, Asking]:
    """Return every row that has come up, in that order."""
    events = [event for event in events if isinstance(event, Asked) or event.row not in before]
    asked = dict(before) if events else {}
    for event in events:
        if isinstance(event, Answer):
            asked.setdefault(event.row, UNASKED)
        elif event.asking is None:
            asked.pop(event.row, None)
        else:
            asked[event.row] = event.asking
    return asked if events else before


@dataclass(frozen=True)
class Merged:
    values: dict[int, Any]
    task: str | None  # None if there are no labels to tell by.
    reason: str  # Why this task, if it was not given.
    notes: list[str]
    familiar: Familiar = Familiar()


def settle(
    labels: Labels,
    answers: list[Answer],
    task: str | None,
    categorical: Collection[str] = (),
    stated: Mapping[str, str] = {},
) -> tuple[Labels, dict[str, Familiar], list[str]]:
    """Return `labels` with the values that `answers` come to, in place of its own, and notes.

    `categorical` names the properties ("" for single labels) whose type says that they are classes, and
    `stated` has any tasks that were given for single ones.
    """
    refuse_error_cells(answers)
    # Labellers may differ, so each one's answers for a row are read as a row of their own, numbered below 0.
    named = dict.fromkeys((answer.row, answer.who) for answer in answers if answer.who)
    places = {(row, who): row - _MOST_ROWS * place for place, (row, who) in enumerate(named, 1)}
    answers = [
        replace(answer, row=places[answer.row, answer.who], place=answer.where) if answer.who else answer
        for answer in answers
        if answer.label.text
    ]
    parts = {}
    for name in labels.properties or [""]:
        own = [answer for answer in answers if answer.column == name and answer.label.text != CANNOT_LABEL]
        if labels.has_tags:
            parts[name] = _merge_tags(own)
        elif name in stated:
            parts[name] = merge(own, stated[name])
        elif task is None and name in categorical:
            parts[name] = replace(merge(own, "classification"), reason=CATEGORIES)
        else:
            parts[name] = merge(own, task)
    if labels.properties:
        values: dict[int, Any] = {}
        for name, part in parts.items():
            for row, value in part.values.items():
                values.setdefault(row, {})[name] = value
        tasks = {part.task for part in parts.values()}
        notes = [f"In {name!r}: {note}" for name, part in parts.items() for note in part.notes]
        whole = Merged(values, tasks.pop() if len(tasks) == 1 else None, "", notes)
        labels = replace(labels, tasks={name: (part.task, part.reason) for name, part in parts.items()})
    else:
        whole = parts[""]
    refused = {answer.row for answer in answers if answer.label.text == CANNOT_LABEL} - whole.values.keys()
    values = whole.values | dict.fromkeys(sorted(refused), CANNOT_LABEL)
    said: dict[int, dict[str, Any]] = {}
    for (row, who), place in places.items():
        said.setdefault(row, {OWNER: values.pop(row)} if row in values else {})[who] = values.pop(place, None)
    emptied = replace(
        labels, values={}, refused=frozenset(), answers={}, task=whole.task, reason=whole.reason
    )
    familiar = {name: part.familiar for name, part in parts.items()}
    return emptied.with_values(values, refused & values.keys()).with_answers(said), familiar, whole.notes


def with_familiar(
    labels: Labels, answers: list[Answer], familiar: Mapping[str, Familiar]
) -> tuple[Labels, dict[str, Familiar]] | None:
    """Return what `settle` would with these answers too, or None if that needs the earlier ones read again.

    It does not if each answer is like many before it, and so is any label that it corrects.
    """
    new: dict[int, dict[str, Any]] = {}
    numbers, updated = defaultdict(list), dict(familiar)
    for answer in answers:
        row, column, who = answer.row, answer.column, answer.who
        if row not in new:
            ruling = labels.answer(row)
            new[row] = dict(labels.answers.get(row, {} if ruling is None else {OWNER: ruling}))
        known, usual = new[row].get(who), updated.get(column, Familiar())
        task, reason = labels.tasks.get(column, (labels.task, labels.reason))
        if known is not None and (not isinstance(known, dict) or column in known):
            if column or not answer.corrects or not (rest := usual.without(known, task, reason)):
                return None
            updated[column], known = rest, None
            del new[row][who]
        if answer.label.text == CANNOT_LABEL and not column:
            new[row][who] = CANNOT_LABEL
        elif answer.label.text:
            if (value := _value(answer.label, task, usual.classes, labels.has_tags)) is None:
                return None
            if reason and reason not in LASTING_REASONS:
                numbers[column].append(answer.label.plain)
            new[row][who] = {**(known or {}), column: value} if column else value
        elif who:
            new[row][who] = known
    for column, more in numbers.items():  # The task that was guessed must still hold.
        if (earlier := familiar.get(column, Familiar()).numbers) is None:
            return None
        every = np.append(earlier, np.array(more, float))
        if task_of_numbers(every) != labels.tasks.get(column, (labels.task, labels.reason)):
            return None
        updated[column] = replace(updated[column], numbers=every)
    alone = {row: said.get(OWNER) for row, said in new.items() if said.keys() <= {OWNER}}
    refused = [row for row, label in alone.items() if label == CANNOT_LABEL]
    after = labels.with_values(alone, refused) if alone else labels
    return after.with_answers({row: said for row, said in new.items() if row not in alone}), updated


def _value(label: Label, task: str | None, familiar: Mapping[Label, Any], has_tags: bool) -> Any:
    if has_tags:
        tags = frozenset(familiar.get(Label(tag, tag)) for tag in tags_in(label.text))
        return None if None in tags or not familiar else tags
    if task != "regression":
        return familiar.get(label)
    if not label.is_number or label.doubt or re.match("0[0-9]", label.text):
        return None
    number = float(label.plain)
    could_be_date = number.is_integer() and int(number) in SERIAL_DATES
    return None if could_be_date or abs(number) > LARGEST_LABEL else number


def _familiar(answers: list[Answer], values: Mapping[str, Any], numbers: Array | None = None) -> Familiar:
    uses: dict[str, Counter[Label]] = defaultdict(Counter)
    for label, count in Counter(answer.label for answer in answers).items():
        uses[class_of(label.text)][label] = count
    classes = {
        label: values[name]
        for name, ways in uses.items()
        if ways.total() >= _FAMILIAR_USES
        and len({way.typed for way in ways}) == 1
        and len({way.given for way in ways} - {None}) <= 1
        for label in ways
    }
    rows = Counter(label for _, label in {(answer.row, answer.label) for answer in answers})
    plain = (label for label in classes if len(uses[class_of(label.text)]) == 1)
    return Familiar(classes, numbers, +Counter({classes[one]: rows[one] - _FAMILIAR_USES for one in plain}))


def _merge_tags(answers: list[Answer]) -> Merged:
    """Tags are spelt as classes are, and two sets for one row must agree."""
    each = [
        replace(answer, label=Label(tag, tag)) for answer in answers for tag in tags_in(answer.label.text)
    ]
    spellings, notes = _spellings(each, each)
    sets, respelt = {}, []
    for answer in answers:
        tags = frozenset(spellings[class_of(tag)] for tag in tags_in(answer.label.text))
        text = as_cell(tags)
        sets[class_of(text)] = tags
        respelt.append(replace(answer, label=Label(text, text)))
    agreed = _agreed(respelt, sets, "classification")
    return Merged(agreed, "classification", "", notes, _familiar(each, spellings))


def merge(answers: list[Answer], task: str | None) -> Merged:
    """Average measurements, and require classes to agree. The order of `answers` makes no difference."""
    answers = sorted(answers, key=lambda answer: (answer.row, answer.label.typed))
    counted = _without_copies(answers)
    # Among measurements NA can only mean that there is none. Among classes it is a name like any other.
    present = [answer for answer in counted if answer.label.text.casefold() not in LIKE_MISSING]
    refuse_words_among_measurements(present, task)
    targets = _targets(present, task)
    are_numbers = all(answer.label.is_number for answer in counted)
    numbers = np.array([answer.label.plain for answer in counted], float) if are_numbers else None
    if targets.classes is None:
        absent = len(counted) - len(present)
        notes = [f"Took {plural(absent, 'measurement')} given as NA or the like for blanks."] * bool(absent)
        return replace(_averaged(answers, present, targets, notes), familiar=Familiar(numbers=targets.values))
    if not answers:
        return Merged({}, task, "", [])
    spellings, notes = _spellings(counted, answers)
    reason = targets.reason if len(present) == len(counted) else _targets(counted, task).reason
    values = _as_values(spellings, answers)
    familiar = _familiar(answers, values, numbers)
    return Merged(_agreed(answers, values, task), targets.task, reason, notes, familiar)


def _targets(answers: list[Answer], task: str | None) -> Targets:
    try:
        return read_targets([answer.label.plain for answer in answers], len(answers), task)
    except InputError as error:
        slip = next((answer for answer in answers if not answer.label.is_number), None)
        raise InputError(f"{error} The first is at {slip.where}." if slip else str(error)) from error


def _averaged(answers: list[Answer], counted: list[Answer], targets: Targets, notes: list[str]) -> Merged:
    if doubt := next((answer.label.doubt for answer in answers if answer.label.doubt), None):
        raise InputError(doubt)
    measured = defaultdict(list)
    for answer, value in zip(counted, targets.values.tolist(), strict=True):
        measured[answer.row].append(value)
    if repeated := [row % _MOST_ROWS for row, values in measured.items() if len(values) > 1]:
        notes = [*notes, f"Averaged the repeated measurements of row {listing(repeated)}."]
    means = {row: fmean(values) for row, values in measured.items()}
    return Merged(means, targets.task, targets.reason, notes)


def _without_copies(answers: list[Answer]) -> list[Answer]:
    """Count a row's value as often as any one source gives it, so that a copy of a file adds nothing."""
    given: Counter[tuple[int, str, int]] = Counter()
    counted: dict[tuple[int, str, int], Answer] = {}
    for answer in answers:
        value = _rounded(answer.label.plain)
        given[answer.row, value, answer.source] += 1
        counted.setdefault((answer.row, value, given[answer.row, value, answer.source]), answer)
    return list(counted.values())


def _rounded(plain: str) -> str:
    try:
        return f"{float(plain):.12g}"  # A spreadsheet drops the last digits of a copy.
    except ValueError:
        return plain.casefold()


def is_same_label(one: Any, second: Label) -> bool:
    (first,) = labels_from_values([one])
    if isinstance(one, frozenset):
        return set(map(class_of, one)) == set(map(class_of, tags_in(second.text)))
    return class_of(first.text) == class_of(second.text) or _rounded(first.plain) == _rounded(second.plain)


def _as_values(spellings: dict[str, str], answers: list[Answer]) -> dict[str, Any]:
    """Return each class as a program gave it, or as a number or boolean, if all are then of one kind."""
    given = {
        class_of(answer.label.text): answer.label.given
        for answer in answers
        if answer.label.given is not None
    }
    values = {
        name: given.get(name, json.loads(text) if _LITERAL.fullmatch(text) else text)
        for name, text in spellings.items()
    }
    kinds = set(map(type, values.values()))
    return values if kinds <= {int, float} or (len(kinds) == 1 and kinds != {str}) else spellings


def _spellings(counted: list[Answer], answers: list[Answer]) -> tuple[dict[str, str], list[str]]:
    """Return the commonest spelling of each class, and notes on what was merged or looks amiss."""
    uses = Counter(answer.label.text for answer in counted)
    typed: dict[str, dict[str, None]] = defaultdict(dict)
    for label in dict.fromkeys(answer.label for answer in answers):
        typed[class_of(label.text)][label.typed] = None
    chosen = {name: max(map(trimmed, ways), key=uses.__getitem__) for name, ways in typed.items()}
    merged = [f"{listing(ways)} as {chosen[name]!r}" for name, ways in typed.items() if len(ways) > 1]
    notes = []
    if merged:
        rest = f"; and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        notes.append(f"Merged labels that differ only in how they are typed: {'; '.join(merged[:5])}{rest}.")
    if missing := [chosen[name] for name in chosen if name in LIKE_MISSING]:
        notes.append(f"{listing(missing)} is taken as a class. For a row with no label yet, leave a blank.")
    padded = [name for name in chosen if re.fullmatch("0+[1-9][0-9]*", name) and name.lstrip("0") in chosen]
    if padded:
        notes.append(
            f"{padded[0]!r} and {padded[0].lstrip('0')!r} are taken as different classes. "
            "If a spreadsheet dropped the zeros, put them back."
        )
    return chosen, notes


def _agreed(answers: list[Answer], spellings: dict[str, Any], task: str | None) -> dict[int, Any]:
    said: dict[int, dict[str, Answer]] = defaultdict(dict)
    for answer in answers:
        said[answer.row].setdefault(class_of(answer.label.text), answer)
    disputed = [row for row, classes in said.items() if len(classes) > 1]
    if disputed:
        first = list(said[disputed[0]].values())
        claims = " and ".join(f"{answer.label.text!r} ({answer.where})" for answer in first[:4])
        row, *rest = (row % _MOST_ROWS for row in disputed)
        others = f" So has row {listing(rest)}." if rest else ""
        could_average = task is None and all(answer.label.is_number for answer in first)
        average = " If they are measurements, --task regression averages them." if could_average else ""
        cure = "Keep one, and correct or clear the rest."
        if first[0].who:
            cure = (
                f"Both are from {first[0].who!r}. Keep one, or add --correct, by which a later source wins."
            )
        elif len({answer.source for answer in first}) > 1:
            cure += (
                " With --correct, a later source wins over an earlier one. If each is one labeller's, put "
                "their name before it, as in ann=first.csv."
            )
        else:
            cure += " If they are different labellers', name the column that says whose with --who."
        if len({answer.heading for answer in first} - {""}) > 1:
            cure += " If the columns are different properties, name them with --properties."
        raise InputError(f"Row {row} of the pool has conflicting labels: {claims}.{others} {cure}{average}")
    return {row: spellings[next(iter(classes))] for row, classes in said.items()}
