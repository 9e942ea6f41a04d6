"""All the labels so far, from any mix of files and columns, each on its row of the pool."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from nucal.arrays import Indices
from nucal.errors import InputError, listing, unknown_name
from nucal.labels import slips, tools
from nucal.labels.files import Entry, Expected, LabelFile
from nucal.labels.in_memory import read_label_frame
from nucal.labels.journal import Merge, read_with_journal
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.matching import Evidence, match
from nucal.labels.picks import label_heading, loosely, property_in
from nucal.labels.record import Asked, Event, Record
from nucal.labels.rounds import Asking, Population
from nucal.labels.slips import namesakes
from nucal.labels.values import (
    BLANK,
    CANNOT_LABEL,
    LIKE_MISSING,
    OWNER,
    Answer,
    Renaming,
    class_of,
    names_among,
    read_labels,
    trimmed,
)
from nucal.tables.notation import read_number
from nucal.tables.reading import is_frame
from nucal.tables.table import ReadOptions, Table, fold_name
from nucal.wording import Note, announce, first_few, plural

_WHOLE_POOL = 0.9
_FEW_LABELLED = 0.25


def split_sources(pool: Table, sources: Any) -> tuple[dict[str, int], list[Any], dict[str | Path, str]]:
    """Sort sources into the pool's columns, and files or frames. A name that is both is a column.

    Each column comes with the number of files and frames that were named before it. Last come the
    labellers of the columns and paths that were given as in ann=first.csv.
    """
    several = sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    names = {fold_name(name) for name in pool.columns}
    columns: dict[str, int] = {}
    others: list[Any] = []
    owners: dict[str | Path, str] = {}
    for source in several:
        given = source
        if isinstance(source, str) and not (fold_name(source) in names or os.path.exists(source)):
            who, _, rest = map(str.strip, source.partition("="))
            if who and rest:
                given, own = rest, pool.find(rest) if fold_name(rest) in names else Path(rest)
                if owners.setdefault(own, who) != who:
                    raise InputError(f"{rest!r} is given for both {owners[own]!r} and {who!r}. Keep one.")
        if is_frame(given) or isinstance(given, Mapping):
            others.append(given)
        elif not isinstance(given, str | os.PathLike):
            raise InputError(
                "`labels` takes files, columns of the pool, and a Series, dict or frame of labels by id. "
                "To give a list of labels with their rows, use tell(rows, labels)."
            )
        elif fold_name(source := os.fspath(given)) in names and isinstance(given, str):
            columns[pool.find(source)] = len(others)
        elif source == "-" or (os.path.exists(source) and not os.path.isdir(source)):
            if Path(source) not in (other for other in others if isinstance(other, Path)):
                others.append(Path(source))
        elif pool.columns and not Path(source).suffix and os.sep not in source:
            raise InputError(f"There is no file {source!r}. {unknown_name('column', source, pool.columns)}")
        else:
            raise InputError(f"There is no file of labels {source!r}, nor such a column. Check the name.")
    return columns, others, owners


def property_columns(pool: Table, properties: Iterable[str]) -> dict[str, str]:
    """Return the pool's columns that hold properties, each with its property. They are no features."""
    names = {fold_name(name): name for name in properties}
    return {column: names[fold_name(column)] for column in pool.columns if fold_name(column) in names}


def gather_labels(
    pool: Table,
    columns: Mapping[str, int],
    sources: Sequence[Any],
    candidates: Indices | None,
    *,
    options: ReadOptions,
    id: str | None = None,
    unkeyed: Collection[str] = (),
    ignored: Collection[str] = (),
    renamed: Collection[str] = (),
    task: str | None = None,
    properties: str | Iterable[str] | None = (),
    tags: bool = False,
    tag_separator: str | None = None,
    correct: bool = False,
    rename: Mapping[Any, Any] | Iterable[str] | None = None,
    unlabelled: Any = None,
    who: str | None = None,
    label_column: Any = None,
    owners: Mapping[str | Path, str] = {},
) -> Record:
    """Read, match and merge what `split_sources` returns. The last keywords are as the flags say.

    `unkeyed` and `ignored` are the columns left out of keys and of features, besides `property_columns`.
    `renamed` are the old names that `rename` has met among the declared and guessed classes.
    """
    named = property_names(pool, properties)
    expected = Expected(id, named, tags, tag_separator, who, names_among(label_column))
    if tag_separator is not None and not (tags and tag_separator):
        raise InputError("--tag-separator takes the mark between tags, and goes with --tags. Give both.")
    renaming = Renaming(rename, tags, unlabelled)
    read = [
        (place, file)
        for place, s in enumerate(sources)
        for file in (
            read_with_journal(s, pool, expected, options, unkeyed)
            if isinstance(s, Path | Merge)
            else [read_label_frame(s, pool, expected)]
        )
    ]
    signed = {place: owners.get(s, OWNER) for place, s in enumerate(sources) if isinstance(s, Path)}
    files = [
        _without_filler(_respelt(file, renaming, signed.get(place, OWNER)), pool) for place, file in read
    ]
    files = files if who or owners else _without_lone_annotator(files)
    names = _all_properties(expected, files, task)
    held = property_columns(pool, names.values())
    only = next(iter(names.values())) if len(names) == 1 else ""  # It takes the labels that name no property.
    notes, categorical = [], {names.get(loosely(name), only) for file in files for name in file.categorical}
    said: list[tuple[float, list[Answer]]] = []
    for column in {**held, **columns}:
        filled, remarks = _filled_cells(pool, column, expected)
        notes += remarks
        name = held.get(column, only)
        own = _in_column(pool, column, name, filled, options, renaming)
        if column in owners or who in pool.columns:
            people = [owners[column]] * len(pool) if column in owners else pool.column(str(who))
            own = [replace(answer, who=trimmed(people[answer.row])) for answer in own]
        said.append((columns.get(column, 0) - 0.5, own))
        if pool.path is None and getattr(pool, "hints", {}).get(column) == "categorical":
            categorical.add(name)
    evidence = Evidence(pool, [*unkeyed, *held])
    # The columns that the picks were made without are only a guess at how their keys were made.
    recorded = {entry.asking.round for file in files for entry in file.entries}
    formerly = sorted({name for round in recorded for name in round.ignored} & set(pool.columns))
    left_out = list(dict.fromkeys([*ignored, *held, *formerly]))
    rows, remarks = match(evidence, files, left_out, {v.row for _, answers in said for v in answers})
    notes += [*(note for file in files for note in file.notes), *remarks]
    in_files = _without_echoes({file: _in_file(file, rows, names, only) for file in files}, said)
    said += zip((place for place, _ in read), in_files, strict=True)
    said.sort(key=lambda source: source[0])
    answers = [
        replace(answer, source=number) if number else answer
        for number, (_, own) in enumerate(said)
        for answer in own
    ]
    strays = (answer for answer in answers if not answer.column and answer.label.text != CANNOT_LABEL)
    if names and (stray := next(strays, None)):
        raise InputError(
            f"The label of {stray.where} is for none of the properties {listing(names.values())}. "
            f"Head its column {label_heading('NAME')}, or list that column in --properties."
        )
    answers, remarks = slips.without_failed_lookups(answers)
    rulings, is_team = [answer for answer in answers if not answer.who], any(answer.who for answer in answers)
    answers, corrections = _latest(answers, correct, task) if correct or is_team else (answers, [])
    if is_team and rulings:
        remarks.append(f"Took {plural(len(rulings), 'label')} with no labeller's name as the owner's ruling.")
    entries = (entry for file in files for entry in file.entries if entry in rows)
    awaited = [Answer(rows[e], "", BLANK, e.who) for e in entries if e.who and e.key and not e.labels]
    doubts = slips.doubts_about_sources(
        answers, _WHOLE_POOL * len(pool), task, are_repeats=not (correct or tags or is_team)
    )
    population = Population(len(pool), Keys(pool, frozenset([*unkeyed, *held])), candidates)
    asked = _asked([pair for file in files for pair in _askings(file, rows, population)])
    events: tuple[Event, ...] = *map(Asked, asked, asked.values()), *awaited, *answers
    blank = Labels(properties=tuple(names.values()), has_tags=tags)
    told = {names.get(loosely(name), only): kind for file in files for name, kind in file.tasks.items()}
    unsettled = Record(events, blank, task, frozenset(categorical), stated={} if task else told)
    record, merged = unsettled.settled()
    labels = record.labels
    announce([*notes, *remarks, *corrections, *merged], Note)
    doubts += chain.from_iterable(evidence.passed_over(file, rows, answers) for file in files)
    doubts += [*_near_misses(pool, labels, held), *namesakes(labels.labellers)]
    announce([*doubts, *renaming.unused(renamed), *slips.doubtful_classes(labels)])
    return record


def property_names(pool: Table, given: str | Iterable[str] | None) -> list[str]:
    """Split `a,b` at its commas, unless a column is called that."""
    return names_among(given, pool.columns)


def _all_properties(expected: Expected, files: list[LabelFile], task: str | None) -> dict[str, str]:
    """Return the properties that were named and those that the files have, by their loose spellings."""
    names: dict[str, str] = {}
    for name in filter(None, chain(expected.properties, *(file.headings for file in files))):
        names.setdefault(loosely(name), name)
    if expected.has_tags and (names or task == "regression"):
        other = f"the properties {listing(names.values())}" if names else "--task regression"
        raise InputError(f"Tags are one column of classes, so --tags cannot go with {other}. Drop one.")
    if expected.id and loosely(expected.id) in names:
        raise InputError(f"{expected.id!r} cannot be both the id and a property. Drop it from --properties.")
    return names


def _near_misses(pool: Table, labels: Labels, held: Mapping[str, str]) -> list[str]:
    """A property that is mistyped would leave its column among the features."""
    others = [column for column in pool.columns if column not in held]
    return [
        f"The property {name!r} has no labels, and the pool has no such column. Did you mean {near[0]!r}?"
        for name, part in (labels.split() if labels.properties else {}).items()
        if not part.values
        and name not in held.values()
        and (near := get_close_matches(name, others, 1, 0.75))
    ]


def _respelt(file: LabelFile, renaming: Renaming, who: str) -> LabelFile:
    """Picks that are all one labeller's are so throughout, added lines too, unless `who` names another."""
    asked = {entry.who for entry in file.entries if entry.key}
    own = asked.pop() if len(asked) == 1 else OWNER
    entries = [
        replace(
            entry,
            who=(who or own) if entry.who in (OWNER, own) else entry.who,
            labels={name: new for name, old in entry.labels.items() if (new := renaming(old)).text},
        )
        for entry in file.entries
    ]
    return replace(file, entries=entries)


def _without_lone_annotator(files: list[LabelFile]) -> list[LabelFile]:
    """Label Studio names even someone who works alone, and they are the owner."""
    named = {(entry.who, file.has_annotators) for file in files for entry in file.entries if entry.who}
    if len(named) != 1 or not named.pop()[1]:
        return files
    return [replace(file, entries=[replace(entry, who=OWNER) for entry in file.entries]) for file in files]


def _in_file(file: LabelFile, rows: Mapping[Entry, int], names: Mapping[str, str], only: str) -> list[Answer]:
    answers = []
    for name in dict.fromkeys(chain(file.headings, *(entry.labels for entry in file.entries))):
        heading = file.headings.get(name, label_heading(name))
        of, own = f" ({name!r})" if name else "", heading if property_in(heading) is None else ""
        column = names.get(loosely(name), only)
        answers += [
            Answer(rows[entry], column, entry.labels[name], entry.who, place=entry.where + of, heading=own)
            for entry in file.entries
            if entry in rows and name in entry.labels
        ]
    return answers


def _without_echoes(
    files: Mapping[LabelFile, list[Answer]], columns: list[tuple[float, list[Answer]]]
) -> list[list[Answer]]:
    """Return each file's answers. What nucal wrote of a team's answers must not overrule them.

    A file for rulings has copies, which may be out of date. Predictions have votes, which are no rulings.
    """
    sources = [own for file, own in files.items() if not file.is_for_rulings] + [own for _, own in columns]
    original = {(answer.row, answer.column, answer.who) for answer in chain(*sources) if answer.who}
    answered = {answer.row for answer in chain(*sources, *files.values()) if answer.who}
    for file, own in files.items():
        if file.has_predictions and any(not answer.who and answer.row in answered for answer in own):
            raise InputError(
                f"{file.name} holds predictions, and its labels repeat your team's votes, which would all "
                "become rulings. Leave it out, or delete those lines. To rule, use nucal agreement -o."
            )
    return [
        [a for a in own if not (file.is_for_rulings and (a.row, a.column, a.who) in original)]
        for file, own in files.items()
    ]


def _latest(answers: list[Answer], correct: bool, task: str | None) -> tuple[list[Answer], list[str]]:
    """With `correct`, keep each person's last source for a row.

    Within a source a labeller's last line stands, unless the lines are measurements to be averaged.
    """
    last = {(answer.row, answer.column, answer.who): answer for answer in answers}
    measured = {a.column for a in answers if task is None and a.label.is_number and float(a.label.plain) % 1}

    def is_replaced(old: Answer, new: Answer) -> bool:
        if old.source != new.source:
            return correct
        return bool(old.who) and old is not new and task != "regression" and old.column not in measured

    pairs = [(answer, last[answer.row, answer.column, answer.who]) for answer in answers]
    kept = [old for old, new in pairs if not is_replaced(old, new)]
    standing = {(answer.row, answer.column, answer.who, class_of(answer.label.plain)) for answer in kept}
    changes = {
        f"{old.label.text!r} to {new.label.text!r} (row {old.row}{f', by {old.who!r}' * bool(old.who)})": None
        for old, new in pairs
        if (old.row, old.column, old.who, class_of(old.label.plain)) not in standing
    }
    return kept, [f"Corrected {plural(len(changes), 'label')}: {first_few(changes)}."] * bool(changes)


def _askings(file: LabelFile, rows: Mapping[Entry, int], population: Population) -> list[tuple[int, Asking]]:
    """Return how a file's rows came up.

    A census cannot be checked once the pool's columns have changed, or a large pool's order. If the file's
    rows show such a change, and the pool has as many rows as it had, those are taken to be the same rows.
    """
    found = [(rows[entry], entry) for entry in file.entries if entry in rows]
    counted = [(row, entry) for row, entry in found if entry.asking.round.among]
    keys = population.keys.of([row for row, _ in counted]) if counted else []
    is_rekeyed = 2 * sum(key != entry.key for key, (_, entry) in zip(keys, counted, strict=True)) > len(keys)
    is_moved = any(entry.position not in (None, row) for row, entry in counted)

    def updated(asking: Asking) -> Asking:
        then = asking.round.among
        if then and (is_rekeyed or (is_moved and then.follows_order)) and then.size == population.census.size:
            return replace(asking, round=replace(asking.round, among=population.census))
        return asking

    return [(row, updated(entry.asking)) for row, entry in found]


def _asked(entries: list[tuple[int, Asking]]) -> dict[int, Asking]:
    """Return the rows in order of asking. One that is listed twice keeps its first, and stays held out."""
    asked: dict[int, Asking] = {}
    for row, asking in sorted(entries, key=lambda entry: (entry[1].order is None, entry[1].order)):
        first = asked.setdefault(row, asking)
        extras = tuple((dict(asking.extras) | dict(first.extras)).items())
        kept = asking if asking.is_holdout > first.is_holdout else first
        again, audit = first.again | asking.again, first.audit or asking.audit
        asked[row] = replace(kept, extras=extras, again=again, audit=audit)
    return asked


def _without_filler(file: LabelFile, pool: Table) -> LabelFile:
    """A list of nearly the whole pool is like a column of it: its blanks are rows that nobody has picked."""
    filled = [entry for entry in file.entries if entry.key or entry.labels]
    if len(file.entries) < _WHOLE_POOL * len(pool) or len(filled) == len(file.entries):
        return file
    note = f"{file.name} lists the whole pool or nearly, so its rows with no label may still be picked."
    return replace(file, entries=filled, notes=(*file.notes, note))


def _filled_cells(pool: Table, name: str, expected: Expected) -> tuple[dict[int, str], list[str]]:
    """R and databases write a word where others leave a blank. Elsewhere NA may well be a class."""
    cells, notes = tools.plain_labels(f"column {name!r}", name, pool.columns, pool.column, expected.tagging)
    filled = {row: cell for row, cell in enumerate(cells) if trimmed(cell)}
    present = {row: cell for row, cell in filled.items() if trimmed(cell).casefold() not in LIKE_MISSING}
    if len(present) < len(filled) == len(pool) and (
        len(present) < _FEW_LABELLED * len(pool) or all(map(read_number, set(present.values())))
    ):
        absent = len(pool) - len(present)
        note = f"Took {plural(absent, 'cell')} of column {name!r} given as NA or the like for blanks."
        return present, [*notes, note]
    return filled, notes


def _in_column(
    pool: Table, column: str, name: str, filled: dict[int, str], options: ReadOptions, renaming: Renaming
) -> list[Answer]:
    nearby = chain.from_iterable(pool.cells(range(min(len(pool), 50))))
    labels = read_labels(f"Column {column!r}", list(filled.values()), pool.separator, options.decimal, nearby)
    return [
        Answer(row, name, label, place=f"row {row} in column {column!r}", heading=column)
        for row, label in zip(filled, map(renaming, labels), strict=True)
        if label.text
    ]
