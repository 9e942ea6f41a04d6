"""Reading a file of labels: filled-in picks, a Label Studio export, or a user's own ids and labels."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from nucal.errors import InputError, listing, unknown_name
from nucal.labels import keys_v1, picks, tools
from nucal.labels.picks import (
    KEY,
    LABEL,
    LABELLERS,
    ROW,
    WHO,
    label_heading,
    loosely,
    own_headings,
    property_in,
)
from nucal.labels.rounds import Asking, Round
from nucal.labels.sheets import Line, Sheet, as_text, read_sheets
from nucal.labels.values import OWNER, Label, labels_from_values, read_labels, tags_in, trimmed
from nucal.models.targets import is_blank
from nucal.tables.formats.source import open_source
from nucal.tables.notation import read_number
from nucal.tables.table import ReadOptions, Table, fold_name
from nucal.tables.writing import unescape

_SHOWN = (picks.CONSENSUS, picks.CONFIDENCE, picks.STD)  # These only help the owner to rule: none is kept.
REMARKS = re.compile(r"(note|remark|comment)s?")


@dataclass(frozen=True)
class Expected:
    """What the user has said of the labels."""

    id: str | None  # The pool's column of ids, or `ROW` for positions.
    properties: Sequence[str] = ()
    has_tags: bool = False
    tag_separator: str | None = None
    who: str | None = None  # The column that names each line's labeller.
    label_columns: Sequence[str] = ()

    @property
    def tagging(self) -> str | None:
        """The mark between tags, "" if that is to be found out, or None if the labels are no tags."""
        return (self.tag_separator or "") if self.has_tags else None


@dataclass(frozen=True)
class LabelColumns:
    """A file's own spelling of each heading, or "" if it lacks that column."""

    labels: dict[str, str]  # By property, or else under "".
    id: str
    ours: dict[str, str]  # `LABEL` and all of `BOOKKEEPING`.
    own: dict[str, str]  # The pool's columns, by their names in the pool.
    spare: list[str]  # The rest: the user's own, or the pool's under names that it no longer has.


def find_columns(
    file: str, cells: Mapping[str, list[str]], pool: Table, expected: Expected, chosen: str = ""
) -> LabelColumns:
    """Find our columns among a file's `cells`. `chosen` is a column of labels that the user has named."""
    id, properties, copies = expected.id, expected.properties, own_headings(pool)
    names, filled = list(cells), {name: any(map(str.strip, own)) for name, own in cells.items()}
    spellings = {loosely(name): name for name in reversed(names)} | {name: name for name in names}

    def find(heading: str) -> str:
        return spellings.get(heading) or spellings.get(loosely(heading), "")

    # Picks from before the optional columns show a pool's column of such a name with no prefix.
    former = {name for name in copies if fold_name(name) in picks.OPTIONAL or property_in(name)}
    headings = copies | {name: name for name in former if not find(copies[name])}
    pools = set(headings.values())
    ours = {name: "" if find(name) in pools else find(name) for name in (LABEL, *picks.BOOKKEEPING)}
    key, label = ours[KEY], ours[LABEL]
    id_column = "" if id is None else find(headings.get(id, id))
    if not (key or id_column):
        raise _nothing_to_match_by(file, names, id, is_array=not headings)
    own = {name: find(heading) for name, heading in headings.items() if find(heading)}
    # In picks, a column of the pool is a copy for the user to read, even if it is called `label`.
    others = [name for name in names if name != id_column and not (key and name in own.values())]
    labels = {found: name for name in names if name not in pools and (found := property_in(name))}
    if properties:
        ways = {name: [find(label_heading(name)), find(name) * (find(name) in others)] for name in properties}
        best = {
            name: max(filter(None, way), key=filled.__getitem__) for name, way in ways.items() if any(way)
        }
        labels = {name: heading for name, heading in labels.items() if heading not in best.values()} | best
    if filled.get(label) and not properties:
        labels = {"": label}
    elif filled.get(label) or not labels:
        others = [name for name in others if not loosely(name).startswith("nucal_")]
        is_ours = properties or any(filled[name] for name in names if property_in(name) is not None)
        passed_over = copies.values() if KEY in cells else ()
        marked = "" if is_ours else chosen or tools.marked_column(cells, passed_over)
        labels[""] = marked or label or _guess_label(file, names, others, own)
    used = {*labels.values(), *ours.values(), *own.values()}
    own = {name: heading for name, heading in own.items() if heading not in labels.values()}
    spare = [name for name in names if name not in used and not name.startswith(_SHOWN)]
    return LabelColumns(labels, id_column, ours, own, spare)


def _guess_label(file: str, names: list[str], others: list[str], own: Mapping[str, str]) -> str:
    others = [name for name in others if not REMARKS.fullmatch(fold_name(name))]
    called_label = [name for name in others if fold_name(name) == "label"]
    for guess in (others, called_label, [name for name in others if name not in own.values()]):
        if len(guess) == 1:
            return guess[0]
    raise InputError(
        f"Cannot tell which column of {file} holds the labels: it has {listing(names, 8)}. "
        f"Name it with --label-column, or head it {LABEL}. If several are a labeller's each, name them all "
        "there; if one names the labeller, give it to --who; and name several properties with --properties."
    )


def _nothing_to_match_by(file: str, names: list[str], id: str | None, is_array: bool) -> InputError:
    lacks = f"no {KEY} column" if id is None else f"neither {KEY} nor {id!r} as a column"
    if ROW in names:
        cure = f"If the pool's rows have not moved, --id {ROW} matches by position"
    elif is_array:
        cure = f"Head a column of positions in the pool (from 0) {ROW}, and add --id {ROW}"
    elif id is not None:
        cure = f"Head its column of ids {id!r}"
    else:
        cure = "Name a column of ids in both files with --id"
    return InputError(
        f"{file} has {lacks}, so its labels cannot be matched to rows. It has {listing(names, 8)}. "
        f"{cure}; or use a file that nucal select wrote."
    )


_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?|([0-9]{1,3}(?:[., '\xa0][0-9]{3}){1,5})")
_ANY_KEY = re.compile(r"k([0-9])[0-9a-z]{8,}")
Through = Callable[[list[Sheet]], list[Sheet]]  # What becomes of a file's lines before they are read.
_round = lru_cache(256)(Round.read)  # Its lines repeat its flags.


@dataclass(frozen=True, eq=False)
class Entry:
    """One line of a labels file."""

    file: str
    place: str  # For messages, as in "nucal_row 7".
    labels: dict[str, Label]  # By property, or else under "". Blanks are left out.
    key: str  # "" if it has none; so for `id`.
    id: str
    position: int | None
    asking: Asking
    shown: dict[str, str]  # The pool's columns that the file has too, by their names in the pool.
    who: str = OWNER

    @property
    def where(self) -> str:
        return f"{self.place} in {self.file}"


@dataclass(frozen=True, eq=False)
class LabelFile:
    name: str
    id: str | None  # The pool's column that its ids are from, or `ROW` for positions.
    entries: list[Entry]
    notes: tuple[str, ...]
    spare: list[str]  # Headings that are neither ours nor the pool's.
    respelt: tuple[tuple[str, str], ...]  # The pool's names with headings that match only loosely.
    headings: Mapping[str, str]  # Of the labels: by property, or else under "".
    categorical: frozenset[str] = frozenset()  # The properties, or "", that a frame types as categories.
    tasks: Mapping[str, str] = field(default_factory=dict)  # Any that the page was told, as for `headings`.
    is_unseen: bool = False  # Whether its lines are only in a journal, where the user cannot delete them.
    has_annotators: bool = False  # As for a `Sheet`.
    is_for_rulings: bool = False  # Whether it shows a consensus, so that its labellers' answers are copies.
    has_predictions: bool = False


def read_label_file(
    path: Path, pool: Table, expected: Expected, options: ReadOptions, through: Through = list
) -> list[LabelFile]:
    """Read the labels in `path`, which may be several files put end to end.

    The reading flags describe the pool, so they are used only if the file cannot be read without them.
    """
    try:
        source = open_source(path)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error

    def read(options: ReadOptions) -> list[LabelFile]:
        sheets = [
            tools.as_picks(sheet, pool, expected.id, expected.properties, expected.has_tags)
            for sheet in read_sheets(path, source, expected.id, options)
        ]
        return [from_sheet(sheet, pool, expected, options.decimal) for sheet in through(sheets)]

    plain = ReadOptions(decimal=options.decimal, encoding="utf-8" if options.encoding else None)
    try:
        return read(plain)
    except InputError as error:
        if options == plain:
            raise
        try:
            return read(options)
        except InputError:
            if options.encoding:
                raise
            raise error from None


def is_filled_in(path: Path) -> bool:
    """Tell whether a file may hold labels that someone has entered."""
    try:
        sheets = read_sheets(path, open_source(path), None, ReadOptions(), check_quotes=False)
    except (InputError, OSError):
        return False
    records = [record for sheet in sheets for record in sheet.records]
    if tools.is_task_list(records):
        return any(map(tools.holds_labels, records))
    names = {loosely(name): name for name in chain.from_iterable(records)}
    ours = [name for name in names.values() if property_in(name) is not None or name == picks.LABELLERS]
    if KEY not in names:
        return bool(ours or "label" in names) and not any(name.startswith(picks.PREDICTION) for name in names)
    return not ours or any(as_text(record.get(name)).strip() for record in records for name in ours)


def from_sheet(
    sheet: Sheet, pool: Table, expected: Expected, decimal: str | None = None, given: list[Line] | None = None
) -> LabelFile:
    """Read lines of cells by heading. `given` holds the same lines as a program's own values."""
    name, notes, headings = sheet.name, sheet.notes, own_headings(pool)
    named = name, headings.values(), expected.who, expected.label_columns
    (records, chosen), given = by_labeller(sheet.records, *named), given and by_labeller(given, *named)[0]
    rows = [{column: as_text(value) for column, value in record.items()} for record in records]
    names = dict.fromkeys(chain.from_iterable(rows))
    cells = {column: [row.get(column, "") for row in rows] for column in names}
    columns = find_columns(name, cells, pool, expected, chosen)
    if (single := columns.labels.get("")) and property_in(single) is None and not chosen:
        notes = (*notes, f"The labels of {name} were read from its column {single!r}.")
    for heading in columns.labels.values():
        plain, remarks = tools.plain_labels(name, heading, names, cells.__getitem__, expected.tagging)
        notes = (*notes, *remarks)
        for line in (line for line, cell in enumerate(plain) if cell != cells[heading][line]):
            rows[line][heading] = (given or rows)[line][heading] = plain[line]
            if not (plain[line] or columns.ours[KEY] or len(columns.labels) > 1):
                rows[line].clear()  # It is no pick of ours, so the row may still be picked.

    def read(heading: str) -> list[Label]:
        if given is not None:
            return labels_from_values([record[heading] for record in given])
        context = (cell for row in rows for column, cell in row.items() if column != heading)
        typed = [unescape(row.get(heading, "")) for row in rows]
        if sheet.separator:
            typed = _without_stray_quotes(typed)
        return read_labels(name, typed, sheet.separator, decimal, context)

    labels = (
        {part: label for part, label in zip(columns.labels, line, strict=True) if label.text}
        for line in zip(*map(read, columns.labels.values()), strict=True)
    )
    entries = [entry for line in zip(count(1), rows, labels) for entry in _entries(name, *line, columns)]
    respelt = tuple(
        (own, heading)
        for own, heading in columns.own.items()
        if fold_name(heading) not in (fold_name(headings[own]), fold_name(own))
    )
    return LabelFile(
        name,
        expected.id,
        entries,
        notes,
        columns.spare,
        respelt,
        columns.labels,
        has_annotators=sheet.has_annotators,
        is_for_rulings=any(name.startswith(picks.CONSENSUS) for name in names),
        has_predictions=any(name.startswith(picks.PREDICTION) for name in names.keys() - headings.values()),
    )


def _without_stray_quotes(cells: list[str]) -> list[str]:
    """Drop a lone quote from either end of a label, unless it could stand for inches."""
    is_opened = any(cell.startswith('"') and cell.count('"') == 1 for cell in cells)
    return [
        cell.strip('"') if cell.count('"') == 1 and (is_opened or not cell[-2:-1].isdigit()) else cell
        for cell in cells
    ]


def _entries(
    file: str, line: int, row: dict[str, str], labels: dict[str, Label], columns: LabelColumns
) -> list[Entry]:
    """Return the entry of a line, and one for each labeller whose answer it holds."""
    cells = {name: row.get(heading, "") if heading else "" for name, heading in columns.ours.items()}
    who, answers = (trimmed(unescape(cells[name])) for name in (picks.WHO, picks.LABELLERS))
    cells = {name: cell.strip() for name, cell in cells.items()}
    key, position, chance = cells[KEY], cells[ROW], cells[picks.CHANCE]
    id = row.get(columns.id, "").strip() if columns.id else ""
    if not (key or id or labels or answers):
        return []
    place = f"id {id!r}" if id else f"{ROW} {position[:20]}" if position else f"data row {line}"
    where = f"{place} in {file}"
    if not (id or columns.ours[KEY]):
        raise InputError(f"The label in {where} has no id. Fill it in, or delete that line.")
    key = _checked_key(where, key.lower(), id)
    shown = {name: row.get(heading, "") for name, heading in columns.own.items()}
    drawn = read_number(chance, "," if "," in chance else ".")
    signature = f" ({who})" if who and key else ""  # Two labellers' notes on one pick are both kept.
    asking = Asking(
        _round(whole_number(cells[picks.ROUND]), unescape(cells[picks.FLAGS]), cells[picks.AMONG]),
        whole_number(cells[picks.ORDER]),
        _is_holdout(where, cells[picks.HOLDOUT]),
        drawn[0] if drawn and 0 < drawn[0] <= 1 else None,
        tuple((name + signature, unescape(row[name])) for name in columns.spare if row.get(name)),
        stamp=cells[picks.ANSWER] or None,
        again=frozenset(tags_in(unescape(cells[picks.AGAIN]))),
        audit=cells[picks.AUDIT] or None,
    )
    entry = Entry(file, place, labels, key, id, whole_number(position), asking, shown, who)
    theirs = [replace(entry, who=name, labels=own) for name, own in read_answers(where, answers).items()]
    return [entry, *theirs]


def whole_number(cell: str) -> int | None:
    """Read a row number, however a spreadsheet has formatted it."""
    found = _WHOLE.fullmatch(cell)
    return int(found[1] or re.sub(r"\D", "", found[2])) if found else None


def _checked_key(where: str, key: str, row_id: str) -> str:
    if keys_v1.is_key(key):
        return key
    if (found := _ANY_KEY.fullmatch(key)) and f"k{found[1]}" > keys_v1.VERSION:
        raise InputError(
            f"The {KEY} of {where} has version {found[1]} of the format, and this nucal reads up to "
            f"version {keys_v1.VERSION[1:]}. Upgrade nucal."
        )
    if row_id:
        return ""
    raise InputError(
        f"The {KEY} of {where} is {repr(key[:40]) if key else 'blank'}, so its label cannot be matched to a "
        "row. Copy the key back from the picks as they were written, or name a column of ids with --id."
    )


def _is_holdout(where: str, mark: str) -> bool:
    answer = picks.read_yes_no(mark)
    if answer is None:
        raise InputError(f"The {picks.HOLDOUT} of {where} is {mark[:40]!r}. Make it yes, or leave it blank.")
    return answer


def by_labeller(
    lines: list[Line], file: str, pools: Collection[str], who: str | None, label_columns: Sequence[str]
) -> tuple[list[Line], str]:
    """Return a line for each answer, and the heading of its label if the user named one.

    Several label columns are a labeller's each, and any label under our own heading is then a ruling.
    """
    if not (who or label_columns):
        return lines, ""
    names = {loosely(name): name for name in chain.from_iterable(lines)}
    if KEY in names:  # In picks, the pool's columns are only copies.
        names = {loose: name for loose, name in names.items() if name not in pools}
    found = [names[loosely(name)] for name in label_columns if loosely(name) in names]
    lacking = [name for name in label_columns if loosely(name) not in names]
    if lacking and (found or names.keys().isdisjoint([KEY, LABEL])):
        raise InputError(f"In {file}: {unknown_name('column', lacking[0], list(names.values()))}")
    named, expanded = names.get(loosely(who or WHO)), []
    heading = names.get(LABEL, found[0]) if found else ""
    for line in lines:
        rest = {name: cell for name, cell in line.items() if name not in (*found, named)}
        rest |= {WHO: line.get(named)} if named else {}
        answers = [
            rest | {heading: line[name]} | ({WHO: name} if len(found) > 1 else {})
            for name in found
            if not is_blank(line.get(name))
        ]
        if not (answers and is_blank(rest.get(heading))):
            expanded.append({heading: None} | rest if found else rest)
        expanded += answers
    return expanded, heading


def read_answers(where: str, cell: str) -> dict[str, dict[str, Label]]:
    """Read a cell of `LABELLERS`: each person's labels, by property or else under ""."""
    try:
        return {
            who: {
                name: _label(value)
                for name, value in (said if isinstance(said, dict) else {"": said}).items()
                if value is not None
            }
            for who, said in json.loads(cell or "{}").items()
        }
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise InputError(
            f'The {LABELLERS} of {where} is {cell[:60]!r}, but should be like {{"ann": "yes", "bob": null}}. '
            f"Put it back as it was written. To settle a row, fill in its {LABEL}."
        ) from None


@lru_cache(1024, typed=True)
def _label(value: Any) -> Label:
    """JSON's numbers have a point, whatever a spreadsheet has made of the other cells."""
    (label,) = read_labels("", [value], ",", None) if isinstance(value, str) else labels_from_values([value])
    return label
