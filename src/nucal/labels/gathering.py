"""All the labels so far, from any mix of files and columns, each on its row of the pool."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from nucal.labels import slips, tools
from nucal.labels.files import Entry, LabelFile, read_label_frame
from nucal.labels.journal import Merge, read_with_journal
from nucal.labels.labels import Asking, Labels, Population
from nucal.labels.matching import Matcher
from nucal.labels.picks import CONSENSUS, PREDICTION, label_heading, loosely, property_in
from nucal.labels.reading import LabelSource, Reading, property_columns
from nucal.labels.record import Asked, Event, Record
from nucal.labels.values import (
    BLANK,
    CANNOT_LABEL,
    LIKE_MISSING,
    OWNER,
    Answer,
    Renaming,
    class_of,
    read_labels,
    trimmed,
)
from nucal.messages import InputError, Note, announce, first_few, listing, plural
from nucal.tables.notation import read_number

_WHOLE_POOL = 0.9
_FEW_LABELLED = 0.25

Said = dict[str | LabelFile, list[Answer]]  # By source: a column of the pool, or a file.


def gather_labels(reading: Reading, sources: Sequence[LabelSource]) -> Record:
    """Read the sources, find each label's row, and merge them."""
    pool, task, notes = reading.pool, reading.task, list[str]()
    renaming = Renaming(reading.rename, reading.tags, reading.unlabelled)
    owners = _read(reading, sources, renaming)
    files = [source for source in owners if isinstance(source, LabelFile)]
    names = _all_properties(reading, files)
    held = property_columns(pool, names.values())

    def property_of(name: str) -> str:
        """A lone property also takes the labels that name none."""
        return names.get(loosely(name), min(names.values()) if len(names) == 1 else "")

    said: Said = {source: [] for source in [*(column for column in held if column not in owners), *owners]}
    categorical = {property_of(name) for file in files for name in file.categorical}
    for column in (source for source in said if isinstance(source, str)):
        name = property_of(held.get(column, ""))
        said[column] = _in_column(reading, column, name, owners.get(column), renaming, notes)
        if pool.path is None and getattr(pool, "hints", {}).get(column) == "categorical":
            categorical.add(name)
    notes += (note for file in files for note in file.sheet.notes)

    # The columns that the picks were made without are only a guess at how their keys were made.
    recorded = {entry.asking.round for file in files for entry in file.entries}
    formerly = sorted({name for round in recorded for name in round.ignored} & set(pool.columns))
    ignored = list(dict.fromkeys([*reading.ignored, *held, *formerly]))
    reading = replace(reading, unkeyed=[*reading.unkeyed, *held], ignored=ignored)
    matcher = Matcher(reading, {answer.row for answer in chain(*said.values())}, notes)
    found = matcher.match(files)
    for file, rows in found.items():
        said[file] = list(_in_file(file, rows, property_of))

    answers = _standing(reading, list(_without_echoes(said)), list(names.values()), notes)
    are_repeats = not (reading.correct or reading.tags or any(answer.who for answer in answers))
    doubts = slips.doubts_about_sources(answers, _WHOLE_POOL * len(pool), task, are_repeats=are_repeats)
    events = *_askings(reading, found), *answers
    blank = Labels(properties=tuple(names.values()), has_tags=reading.tags)
    told = {} if task else {property_of(name): kind for file in files for name, kind in file.tasks.items()}
    record, merged = Record(events, blank, task, frozenset(categorical), stated=told).settled()
    announce([*notes, *merged], Note)
    doubts += chain.from_iterable(matcher.passed_over(file, found[file], answers) for file in files)
    doubts += _near_misses(record.labels, [column for column in pool.columns if column not in held], held)
    doubts += slips.namesakes(record.labels.labellers)
    announce([*doubts, *renaming.unused(reading.renamed), *slips.doubtful_classes(record.labels)])
    return record


def _read(reading: Reading, sources: Sequence[LabelSource], renaming: Renaming) -> dict[str | LabelFile, str]:
    """Return the columns and the files in order, each with any labeller that the user gave for it."""
    owners: dict[str | LabelFile, str] = {}
    for what, who in sources:
        if isinstance(what, str):
            owners[what] = who
        elif isinstance(what, Merge):
            owners |= dict.fromkeys(what.files(reading), who)
        elif isinstance(what, Path):
            owners |= dict.fromkeys(read_with_journal(what, reading), who)
        else:
            owners |= dict.fromkeys(read_label_frame(what, reading), who)
    files = [source for source in owners if isinstance(source, LabelFile)]
    named = {(entry.who, file.sheet.has_annotators) for file in files for entry in file.entries if entry.who}
    # Label Studio names even someone who works alone, and they are the owner.
    is_alone = not (reading.who or any(owners.values())) and len(named) == 1 and named.pop()[1]

    def tidied(file: LabelFile, who: str) -> LabelFile:
        """Picks that are all one labeller's are so throughout, added lines too, unless `who` is another."""
        asked = {entry.who for entry in file.entries if entry.key}
        own, entries = asked.pop() if len(asked) == 1 else OWNER, []
        for entry in file.entries:
            labels = {name: new for name, old in entry.labels.items() if (new := renaming(old)).text}
            labeller = (who or own) if entry.who in (OWNER, own) else entry.who
            entries.append(replace(entry, labels=labels, who=OWNER if is_alone else labeller))
        return _without_filler(replace(file, entries=entries), len(reading.pool))

    return {source if isinstance(source, str) else tidied(source, who): who for source, who in owners.items()}


def _without_filler(file: LabelFile, size: int) -> LabelFile:
    """A list of nearly the whole pool is like a column of it: its blanks are rows that nobody has picked."""
    filled = [entry for entry in file.entries if entry.key or entry.labels]
    if len(file.entries) < _WHOLE_POOL * size or len(filled) == len(file.entries):
        return file
    note = f"{file.name} lists the whole pool or nearly, so its rows with no label may still be picked."
    return replace(file, entries=filled, sheet=replace(file.sheet, notes=(*file.sheet.notes, note)))


def _all_properties(reading: Reading, files: list[LabelFile]) -> dict[str, str]:
    """Return the properties that were named and those that the files have, by their loose spellings."""
    names: dict[str, str] = {}
    for name in filter(None, chain(reading.property_names, *(file.headings for file in files))):
        names.setdefault(loosely(name), name)
    if reading.tags and (names or reading.task == "regression"):
        other = f"the properties {listing(names.values())}" if names else "--task regression"
        raise InputError(f"Tags are one column of classes, so --tags cannot go with {other}. Drop one.")
    if reading.id and loosely(reading.id) in names:
        raise InputError(f"{reading.id!r} cannot be both the id and a property. Drop it from --properties.")
    return names


def _near_misses(labels: Labels, features: list[str], held: Mapping[str, str]) -> Iterator[str]:
    """A property that is mistyped would leave its column among the features."""
    unused = (name for name, part in labels.by_column().items() if name and not part.values)
    for name in (name for name in unused if name not in held.values()):
        for near in get_close_matches(name, features, 1, 0.75):
            yield f"The property {name!r} has no labels, and is no column of the pool. Did you mean {near!r}?"


def _in_column(
    reading: Reading, column: str, name: str, who: str | None, renaming: Renaming, notes: list[str]
) -> list[Answer]:
    """Return the answers for the property `name` that are in a column of the pool."""
    pool, source = reading.pool, f"column {column!r}"
    cells = tools.plain_labels(source, column, pool.columns, pool.column, reading, notes)
    filled = {row: cell for row, cell in enumerate(cells) if trimmed(cell)}
    # R and databases write a word where others leave a blank. Elsewhere NA may well be a class.
    present = {row: cell for row, cell in filled.items() if trimmed(cell).casefold() not in LIKE_MISSING}
    if len(present) < len(filled) == len(pool) and (
        len(present) < _FEW_LABELLED * len(pool) or all(map(read_number, set(present.values())))
    ):
        absent, filled = plural(len(filled) - len(present), "cell"), present
        notes.append(f"Took {absent} of {source} given as NA or the like for blanks.")
    nearby = chain.from_iterable(pool.cells(range(min(len(pool), 50))))
    cells, decimal = list(filled.values()), reading.options.decimal
    labels = read_labels(f"The {source}", cells, pool.separator, decimal, nearby)
    is_signed = not who and reading.who in pool.columns
    people = pool.column(str(reading.who)) if is_signed else [who or OWNER] * len(pool)
    return [
        Answer(row, name, label, trimmed(people[row]), place=f"row {row} in {source}", heading=column)
        for row, label in zip(filled, map(renaming, labels), strict=True)
        if label.text
    ]


def _in_file(
    file: LabelFile, rows: Mapping[Entry, int], property_of: Callable[[str], str]
) -> Iterator[Answer]:
    for name in dict.fromkeys(chain(file.headings, *(entry.labels for entry in rows))):
        heading, column = file.headings.get(name, label_heading(name)), property_of(name)
        of, own = f" ({name!r})" if name else "", heading if property_in(heading) is None else ""
        for entry, row in rows.items():
            if label := entry.labels.get(name):
                yield Answer(row, column, label, entry.who, place=entry.where + of, heading=own)


def _without_echoes(said: Said) -> Iterator[Answer]:
    """Yield the answers with their sources' numbers. What nucal wrote of a team's must not overrule them.

    A file for rulings has copies, which may be out of date. Predictions have votes, which are no rulings.
    """
    files = [source for source in said if isinstance(source, LabelFile)]
    for_rulings = [file for file in files if file.shows(CONSENSUS)]
    original = {a.subject for source in said if source not in for_rulings for a in said[source] if a.who}
    answered = {answer.row for answer in chain(*said.values()) if answer.who}
    for file in files:
        if file.shows(PREDICTION) and any(not answer.who and answer.row in answered for answer in said[file]):
            raise InputError(
                f"{file.name} holds predictions, and its labels repeat your team's votes, which would all "
                "become rulings. Leave it out, or delete those lines. To rule, use nucal agreement -o."
            )
    for number, (source, answers) in enumerate(said.items()):
        for answer in answers:
            if not (source in for_rulings and answer.subject in original):
                yield replace(answer, source=number) if number else answer


def _standing(
    reading: Reading, answers: list[Answer], properties: list[str], notes: list[str]
) -> list[Answer]:
    """Return the answers that are meant as labels, and that no later one corrects."""
    strays = (answer for answer in answers if not answer.column and answer.label.text != CANNOT_LABEL)
    if properties and (stray := next(strays, None)):
        raise InputError(
            f"The label of {stray.where} is for none of the properties {listing(properties)}. "
            f"Head its column {label_heading('NAME')}, or list that column in --properties."
        )
    answers = slips.without_failed_lookups(answers, notes)
    rulings = sum(not answer.who for answer in answers)
    if 0 < rulings < len(answers):
        notes.append(f"Took {plural(rulings, 'label')} with no labeller's name as the owner's ruling.")
    return _latest(reading, answers, notes) if reading.correct or rulings < len(answers) else answers


def _latest(reading: Reading, answers: list[Answer], notes: list[str]) -> list[Answer]:
    """With --correct, keep each person's last source for a row.

    Within a source a labeller's last line stands, unless the lines are measurements to be averaged.
    """
    task, last = reading.task, {answer.subject: answer for answer in answers}
    measured = {a.column for a in answers if task is None and a.label.is_number and float(a.label.plain) % 1}

    def is_replaced(old: Answer, new: Answer) -> bool:
        if old.source != new.source:
            return reading.correct
        return bool(old.who) and old is not new and task != "regression" and old.column not in measured

    kept = [old for old in answers if not is_replaced(old, last[old.subject])]
    standing = {(answer.subject, class_of(answer.label.plain)) for answer in kept}
    changes = []
    for old in (old for old in answers if (old.subject, class_of(old.label.plain)) not in standing):
        by = f", by {old.who!r}" if old.who else ""
        changes.append(f"{old.label.text!r} to {last[old.subject].label.text!r} (row {old.row}{by})")
    if changes := list(dict.fromkeys(changes)):
        notes.append(f"Corrected {plural(len(changes), 'label')}: {first_few(changes)}.")
    return kept


def _askings(reading: Reading, found: Mapping[LabelFile, Mapping[Entry, int]]) -> Iterator[Event]:
    """Yield the rows in order of asking, and who is awaited. A row listed twice stays held out."""
    population = Population(len(reading.pool), reading.keys, reading.candidates)
    listed = [pair for rows in found.values() for pair in _recounted(rows, population)]
    asked: dict[int, Asking] = {}
    for row, asking in sorted(listed, key=lambda pair: (pair[1].order is None, pair[1].order)):
        first = asked.setdefault(row, asking)
        extras = tuple((dict(asking.extras) | dict(first.extras)).items())
        kept = asking if asking.is_holdout > first.is_holdout else first
        again, audit = first.again | asking.again, first.audit or asking.audit
        asked[row] = replace(kept, extras=extras, again=again, audit=audit)
    yield from map(Asked, asked, asked.values())
    for entry, row in chain.from_iterable(rows.items() for rows in found.values()):
        if entry.who and entry.key and not entry.labels:
            yield Answer(row, "", BLANK, entry.who)


def _recounted(rows: Mapping[Entry, int], population: Population) -> Iterator[tuple[int, Asking]]:
    """Yield how each of a file's rows came up.

    A census cannot be checked once the pool's columns have changed, or a large pool's order. If the file's
    rows show such a change, and the pool has as many rows as it had, those are taken to be the same rows.
    """
    counted = {entry: row for entry, row in rows.items() if entry.asking.round.among}
    keys = population.keys.of(list(counted.values()))
    is_rekeyed = 2 * sum(key != entry.key for key, entry in zip(keys, counted, strict=True)) > len(keys)
    is_moved = any(entry.position not in (None, row) for entry, row in counted.items())
    for entry, row in rows.items():
        asking, then = entry.asking, entry.asking.round.among
        if then and (is_rekeyed or (is_moved and then.follows_order)) and then.size == population.census.size:
            asking = replace(asking, round=replace(asking.round, among=population.census))
        yield row, asking
