"""What happened, in order: rows were asked for, and answers were given. `Labels` is derived from it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self, TypeAlias

import numpy as np

from nucal.arrays import Array
from nucal.labels import slips
from nucal.labels.labels import UNASKED, Asking, Labels
from nucal.labels.picks import property_in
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
from nucal.messages import InputError, announce, first_few, listing, plural, unknown_name
from nucal.models.targets import (
    CATEGORIES,
    LASTING_REASONS,
    Targets,
    is_blank,
    label_list,
    read_targets,
    task_of_numbers,
)
from nucal.tables.reading import is_frame
from nucal.validation import LARGEST_LABEL

_LITERAL = re.compile(r"0|-?[1-9][0-9]{0,14}|true|false")
_FAMILIAR_USES = 3  # A rarer class may yet turn out to be a misspelling.


@dataclass(frozen=True, slots=True)
class Asked:
    """A row came up, or how it did was put right. With None it is as if it never had."""

    row: int
    asking: Asking | None


Event: TypeAlias = Asked | Answer
Values: TypeAlias = dict[tuple[int, str, str], Any]  # By the `subject` of their answers.


@dataclass(frozen=True)
class Familiar:
    """How a column of answers was read, which tells how to read more without reading those again."""

    task: str | None  # None if there are no labels to tell by.
    reason: str = ""  # Why this task, if it was not given.
    numbers: Array | None = None  # All the labels, if they are numbers. Whole ones tell the task by spread.
    classes: Mapping[Label, Any] = field(default_factory=dict)  # In steady use under one spelling, or tags.
    spare: Counter[Any] = field(default_factory=Counter)  # The uses that a class can lose and stay steady.

    def value(self, label: Label, has_tags: bool) -> Any:
        """Return what a label comes to, or None unless it is like many before it."""
        if has_tags:
            tags = frozenset(self.classes.get(Label(tag, tag)) for tag in tags_in(label.text))
            return None if None in tags or not self.classes else tags
        if self.task != "regression":
            return self.classes.get(label)
        if not label.is_number or label.doubt or re.match("0[0-9]", label.text):
            return None
        number = float(label.plain)
        could_be_date = number.is_integer() and int(number) in SERIAL_DATES
        return None if could_be_date or abs(number) > LARGEST_LABEL else number

    def changed(self, lost: Counter[Any], gained: list[str]) -> Self | None:
        """Return the same after some labels went and came, or None if the rest might be read otherwise."""
        if not self.reason or self.reason in LASTING_REASONS:
            is_safe = lost <= self.spare or (self.task == "regression" and not self.reason)
            return replace(self, spare=self.spare - lost if lost else self.spare) if is_safe else None
        if lost or self.numbers is None:
            return None
        numbers = np.append(self.numbers, np.array(gained, float))
        still_holds = task_of_numbers(numbers) == (self.task, self.reason)
        return replace(self, numbers=numbers) if still_holds else None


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
                kept = (old for old in earlier if not (event.corrects and old.subject == event.subject))
                standing[event.row] = [*kept, event]
            elif event.asking is None:
                standing.pop(event.row, None)
        return [answer for own in standing.values() for answer in own if answer.label.text or answer.who]

    def plus(self, events: Iterable[Event]) -> Self:
        """Return the record with more events. Those that cannot change how others are read cost little."""
        events = tuple(events)
        labels = replace(self.labels, asked=_asked(self.labels.asked, events))
        longer = replace(self, events=self.events + events, labels=labels)
        is_withdrawn = any(isinstance(event, Asked) and event.asking is None for event in events)
        if not is_withdrawn and (quick := longer._updated([e for e in events if isinstance(e, Answer)])):
            return quick
        settled, _ = longer.settled()
        announce(slips.doubtful_classes(settled.labels, since=self.labels))
        return settled

    def settled(self) -> tuple[Self, list[str]]:
        """Return the record with its labels derived from all its events, and notes on how they were read."""
        answers, labels = self.answers, self.labels
        slips.refuse_error_cells(answers)
        said: dict[int, dict[str, Any]] = defaultdict(dict)
        for answer in answers:  # A label outranks a question mark, which outranks a blank.
            said[answer.row].setdefault(answer.who, None)
            if answer.label.text == CANNOT_LABEL:
                said[answer.row][answer.who] = CANNOT_LABEL
        familiar, notes = {}, []
        for name in labels.properties or [""]:
            own = [a for a in answers if a.column == name and a.label.text not in ("", CANNOT_LABEL)]
            task = self.stated.get(name, self.task)
            is_typed = task is None and name in self.categorical and not labels.has_tags
            task = "classification" if is_typed else task
            values, usual, remarks = _merge_tags(own) if labels.has_tags else _merge(own, task)
            familiar[name] = replace(usual, reason=CATEGORIES) if is_typed else usual
            notes += [f"In {name!r}: {note}" if name else note for note in remarks]
            for (row, _, who), value in values.items():
                said[row][who] = _with(said[row][who], name, value)
        tasks = {name: (usual.task, usual.reason) for name, usual in familiar.items()}
        kinds = {task for task, _ in tasks.values()}
        task, reason = tasks.pop("", (kinds.pop() if len(kinds) == 1 else None, ""))
        blank = replace(labels, asked=_asked({}, self.events), values={}, refused=frozenset(), answers={})
        labels = replace(blank, task=task, reason=reason, tasks=tasks).with_answers(said)
        return replace(self, labels=labels, familiar=familiar), notes

    def _updated(self, answers: list[Answer]) -> Self | None:
        """Return what `settled` would after these last answers, or None if the earlier must be read again."""
        labels, familiar = self.labels, dict(self.familiar)
        said = {a.row: {OWNER: labels.answer(a.row), **labels.answers.get(a.row, {})} for a in answers}
        lost, gained = Counter[Any](), defaultdict[str, list[str]](list)
        for answer in answers:
            name, label, known = answer.column, answer.label, said[answer.row].get(answer.who)
            if known is not None and (not isinstance(known, dict) or name in known):
                if name or not answer.corrects:
                    return None
                lost.update(known if isinstance(known, frozenset) else {known} - {CANNOT_LABEL})
                known = None
            if label.text == CANNOT_LABEL and not name:
                known = CANNOT_LABEL
            elif label.text:
                if name not in familiar or (value := familiar[name].value(label, labels.has_tags)) is None:
                    return None
                gained[name].append(label.plain)
                known = _with(known, name, value)
            said[answer.row][answer.who] = known
        for name in gained.keys() | ({""} if lost else set()):
            if name not in familiar or not (usual := familiar[name].changed(lost, gained[name])):
                return None
            familiar[name] = usual
        return replace(self, labels=labels.with_answers(said), familiar=familiar)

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
        pairs = zip(rows, _labellers_of(rows, who), strict=True)
        lines = dict(zip(pairs, _by_property(self.labels, given, len(rows)), strict=True))
        events: list[Event] = [Asked(row, UNASKED) for row in rows if row not in self.labels.asked]
        for column in self.labels.properties or [""]:
            cells = {pair: line[column] for pair, line in lines.items() if column in line}
            labels = labels_from_values(list(cells.values()))
            for ((row, name), cell), label in zip(cells.items(), labels, strict=True):
                label = BLANK if is_blank(cell) else renaming(label) if renaming else label
                answer = Answer(row, column, label, name, corrects=True)
                if correct or self._is_news(answer):
                    events.append(answer)
        categorical = self.categorical | _categorical_columns(given)
        if categorical != self.categorical:
            return replace(self, categorical=categorical, familiar={}).plus(events).settled()[0]
        return self.plus(events)

    def _is_news(self, answer: Answer) -> bool:
        """Tell whether an answer fills a gap, and refuse one that contradicts what the same person said."""
        old, label = self.labels.answer(answer.row, answer.who), answer.label
        old = None if old == CANNOT_LABEL else old.get(answer.column) if isinstance(old, dict) else old
        if old is not None and label.text and not _is_same_label(old, label):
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


def _with(known: Any, name: str, value: Any) -> Any:
    """Return what someone has said of a row, once the property `name` or the whole of it has this value."""
    return {**(known if isinstance(known, dict) else {}), name: value} if name else value


def _merge(answers: list[Answer], task: str | None) -> tuple[Values, Familiar, list[str]]:
    """Average measurements, and require classes to agree."""
    if not answers:
        return {}, Familiar(task), []
    # A tie between spellings goes to the first in this order: the latest labeller's, or the lowest row's.
    turns = {subject: n for n, subject in enumerate(dict.fromkeys(a.subject for a in answers if a.who), 1)}
    answers = sorted(answers, key=lambda a: (-turns.get(a.subject, 0), a.row, a.label.typed))
    counted = _without_copies(answers)
    # Among measurements NA can only mean that there is none. Among classes it is a name like any other.
    present = [answer for answer in counted if answer.label.text.casefold() not in LIKE_MISSING]
    slips.refuse_words_among_measurements(present, task)
    targets, absent = _targets(present, task), len(counted) - len(present)
    if targets.classes is not None:
        spellings, notes = _spellings(counted, answers)
        reason = _targets(counted, task).reason if absent else targets.reason
        are_numbers = all(answer.label.is_number for answer in counted)
        numbers = np.array([answer.label.plain for answer in counted], float) if are_numbers else None
        values = _as_values(spellings, answers)
        familiar = Familiar(targets.task, reason, numbers, *_steady(answers, values))
        return _agreed(answers, values, task), familiar, notes
    if doubt := next((answer.label.doubt for answer in answers if answer.label.doubt), None):
        raise InputError(doubt)
    measured = defaultdict(list)
    for answer, value in zip(present, targets.values.tolist(), strict=True):
        measured[answer.subject].append(value)
    notes = [f"Took {plural(absent, 'measurement')} given as NA or the like for blanks."] * bool(absent)
    if repeated := [row for (row, *_), values in measured.items() if len(values) > 1]:
        notes.append(f"Averaged the repeated measurements of row {listing(repeated)}.")
    means = {subject: fmean(values) for subject, values in measured.items()}
    return means, Familiar(targets.task, targets.reason, targets.values), notes


def _merge_tags(answers: list[Answer]) -> tuple[Values, Familiar, list[str]]:
    """Tags are spelt as classes are, and two sets for one row must agree."""
    each = [replace(a, label=Label(tag, tag)) for a in answers for tag in tags_in(a.label.text)]
    spellings, notes = _spellings(each, each)
    sets, respelt = {}, []
    for answer in answers:
        text = as_cell(tags := frozenset(spellings[class_of(tag)] for tag in tags_in(answer.label.text)))
        sets[class_of(text)] = tags
        respelt.append(replace(answer, label=Label(text, text)))
    task = "classification"
    return _agreed(respelt, sets, task), Familiar(task, "", None, *_steady(each, spellings)), notes


def _steady(answers: list[Answer], values: Mapping[str, Any]) -> tuple[dict[Label, Any], Counter[Any]]:
    """Return the `classes` and the `spare` uses for a `Familiar`."""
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
    rows = Counter(label for _, label in {(answer.subject, answer.label) for answer in answers})
    plain = (label for label in classes if len(uses[class_of(label.text)]) == 1)
    return classes, +Counter({classes[label]: rows[label] - _FAMILIAR_USES for label in plain})


def _targets(answers: list[Answer], task: str | None) -> Targets:
    try:
        return read_targets([answer.label.plain for answer in answers], len(answers), task)
    except InputError as error:
        slip = next((answer for answer in answers if not answer.label.is_number), None)
        raise InputError(f"{error} The first is at {slip.where}." if slip else str(error)) from error


def _without_copies(answers: list[Answer]) -> list[Answer]:
    """Count a row's value as often as any one source gives it, so that a copy of a file adds nothing."""
    given, counted = Counter[Any](), dict[Any, Answer]()
    for answer in answers:
        claim = *answer.subject, _rounded(answer.label.plain)
        given[*claim, answer.source] += 1
        counted.setdefault((*claim, given[*claim, answer.source]), answer)
    return list(counted.values())


def _rounded(plain: str) -> str:
    try:
        return f"{float(plain):.12g}"  # A spreadsheet drops the last digits of a copy.
    except ValueError:
        return plain.casefold()


def _is_same_label(one: Any, second: Label) -> bool:
    if isinstance(one, frozenset):
        return set(map(class_of, one)) == set(map(class_of, tags_in(second.text)))
    (first,) = labels_from_values([one])
    return class_of(first.text) == class_of(second.text) or _rounded(first.plain) == _rounded(second.plain)


def _as_values(spellings: dict[str, str], answers: list[Answer]) -> dict[str, Any]:
    """Return each class as a program gave it, or as a number or boolean, if all are then of one kind."""
    values = {
        name: json.loads(text) if _LITERAL.fullmatch(text) else text for name, text in spellings.items()
    }
    values |= {class_of(a.label.text): a.label.given for a in answers if a.label.given is not None}
    kinds = set(map(type, values.values()))
    return values if kinds <= {int, float} or (len(kinds) == 1 and kinds != {str}) else spellings


def _spellings(counted: list[Answer], answers: list[Answer]) -> tuple[dict[str, str], list[str]]:
    """Return the commonest spelling of each class, and notes on what was merged or looks amiss."""
    uses = Counter(answer.label.text for answer in counted)
    typed = defaultdict(list)
    for cell in dict.fromkeys(answer.label.typed for answer in answers):
        typed[class_of(trimmed(cell))].append(cell)
    chosen = {name: max(map(trimmed, ways), key=uses.__getitem__) for name, ways in typed.items()}
    notes = []
    if merged := [f"{listing(ways)} as {chosen[name]!r}" for name, ways in typed.items() if len(ways) > 1]:
        notes.append(f"Merged labels that differ only in how they are typed: {first_few(merged, 5)}.")
    if missing := [chosen[name] for name in chosen if name in LIKE_MISSING]:
        notes.append(f"{listing(missing)} is taken as a class. For a row with no label yet, leave a blank.")
    padded = [name for name in chosen if re.fullmatch("0+[1-9][0-9]*", name) and name.lstrip("0") in chosen]
    if padded:
        notes.append(
            f"{padded[0]!r} and {padded[0].lstrip('0')!r} are taken as different classes. "
            "If a spreadsheet dropped the zeros, put them back."
        )
    return chosen, notes


def _agreed(answers: list[Answer], values: dict[str, Any], task: str | None) -> Values:
    said: Values = defaultdict(dict)
    for answer in answers:
        said[answer.subject].setdefault(class_of(answer.label.text), answer)
    if not (disputed := [list(classes.values()) for classes in said.values() if len(classes) > 1]):
        return {subject: values[min(classes)] for subject, classes in said.items()}
    first, rest = disputed[0], [rivals[0].row for rivals in disputed[1:]]
    row, who, are_apart = first[0].row, first[0].who, len({answer.source for answer in first}) > 1
    headings = {answer.heading for answer in first} - {""}
    could_average = task is None and all(answer.label.is_number for answer in first)
    sentences = {
        f"So has row {listing(rest)}.": rest,
        f"Both are from {who!r}.": who,
        "Keep one, and correct or clear the rest.": True,
        "With --correct, a later source wins over an earlier one.": are_apart,
        "If each is one labeller's, put their name before it, as in ann=first.csv.": are_apart and not who,
        "If they are different labellers', name their column with --who.": not (are_apart or who),
        "If the columns are different properties, name them with --properties.": len(headings) > 1,
        "If they are measurements, --task regression averages them.": could_average,
    }
    claims = " and ".join(f"{answer.label.text!r} ({answer.where})" for answer in first[:4])
    advice = " ".join(sentence for sentence, applies in sentences.items() if applies)
    raise InputError(f"Row {row} of the pool has conflicting labels: {claims}. {advice}")


def listed(given: Any) -> Any:
    """Let one row or label stand for a list of one."""
    if not _is_several(given):
        return [given[()] if isinstance(given, np.ndarray) else given]
    return given


def contradiction(row: int, old: Any, new: Any, who: str = OWNER) -> InputError:
    return InputError(
        f"Row {row} has the label {old!r}{f' from {who!r}' * bool(who)}, and is now given {new!r}. "
        "To correct it, pass replace=True."
    )


def _labellers_of(rows: list[int], who: Any) -> list[str]:
    """Return the labeller of each row, from one name or a name for each. None is the owner."""
    if who is None:
        return [OWNER] * len(rows)
    given = list(who) if _is_several(who) else [who] * len(rows)
    names = ["" if is_blank(name) else trimmed(str(name)) for name in given]
    if len(names) != len(rows) or not all(names):
        raise InputError("`who` takes a labeller's name, or one for each row. Leave it out for a ruling.")
    if twice := [pair for pair, count in Counter(zip(rows, names, strict=True)).items() if count > 1]:
        raise InputError(f"Row {twice[0][0]} is given twice for {twice[0][1]!r}. Keep one of those answers.")
    return names


def _categorical_columns(given: Any) -> set[str]:
    """Return the columns of a frame whose type is categorical, or "" for such a Series."""
    kinds = {"": given.dtype} if hasattr(given, "dtype") else getattr(given, "dtypes", {})
    named = kinds.items() if hasattr(kinds, "items") else ()
    return {property_in(str(name)) or str(name) for name, kind in named if str(kind) == "category"}


def _by_property(labels: Labels, given: Any, count: int) -> list[dict[str, Any]]:
    """Return what each of `count` rows is given, by property, or else under ""."""
    if not (labels.properties or labels.has_tags):
        each = [given] if isinstance(given, Mapping | set | frozenset) else listed(given)
        if isinstance(each, list) and each and isinstance(each[0], Mapping | set | frozenset):
            raise InputError(
                "A row takes one label here, so give a flat list of them. For dicts of properties open the "
                "campaign with --properties, and for sets of tags with --tags."
            )
        return [{"": label} for label in label_list(each, count)]
    each = _one_for_each_row(labels, given, count)
    if len(each) != count:
        raise InputError(f"There are {len(each):,} labels for {count:,} rows. Give one for each, in order.")
    if labels.has_tags:
        return [{"": frozenset(tags) if _is_several(tags) else tags} for tags in each]
    return [_properties(labels.properties, label) for label in each]


def _is_several(given: Any) -> bool:
    return np.iterable(given) and not isinstance(given, str | bytes)


def _one_for_each_row(labels: Labels, given: Any, count: int) -> list[Any]:
    if is_frame(given):
        given = given if hasattr(given, "iloc") else given.to_pandas()
        if given.ndim == 2:
            given = {name: column.tolist() for name, column in given.items()}
        elif count == 1 and set(given.index) <= set(labels.properties):
            given = given.to_dict()
    if isinstance(given, Mapping):
        if labels.has_tags:
            raise InputError("Give each row's tags as a set, a list or text such as 'a; b'.")
        if not given or not all(map(_is_several, given.values())):
            return [given]
        if (lengths := set(map(len, given.values()))) != {count}:
            raise InputError(f"There are {listing(lengths)} labels for {count:,} rows. Give one for each.")
        return [dict(zip(given, line, strict=True)) for line in zip(*given.values(), strict=True)]
    if not _is_several(given) or isinstance(given, set | frozenset):
        return [given]
    each = list(given)
    return [each] if count == 1 != len(each) and not any(map(_is_several, each)) else each


def _properties(names: tuple[str, ...], label: Any) -> dict[str, Any]:
    if not isinstance(label, Mapping):
        is_for_all = not _is_several(label) and (is_blank(label) or trimmed(str(label)) == CANNOT_LABEL)
        values = [label] * len(names) if is_for_all else list(listed(label))
        if len(values) != len(names) or isinstance(label, set | frozenset):
            raise InputError(f"The properties are {listing(names)}. Give a dict by name, not {label!r}.")
        label = dict(zip(names, values, strict=True))
    given = [property_in(str(name)) or str(name) for name in label]
    if unknown := [name for name in given if name not in names]:
        raise unknown_name("property", unknown[0], names)
    return dict(zip(given, label_list(list(label.values()), len(given)), strict=True))
