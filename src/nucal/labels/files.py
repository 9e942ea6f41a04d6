"""Reading a file or frame of labels: filled-in picks, a tool's export, or a user's own ids and labels."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nucal.labels import keys_v1, picks, tools
from nucal.labels.labels import Asking, Round
from nucal.labels.picks import KEY, LABEL, LABELLERS, ROW, WHO, label_heading, loosely, property_in
from nucal.labels.reading import Reading, Sheet, read_sheets
from nucal.labels.values import Label, labels_from_values, names_among, read_labels, tags_in, trimmed
from nucal.messages import InputError, listing, unknown_name
from nucal.models.targets import is_blank
from nucal.tables.formats.source import open_source
from nucal.tables.notation import read_number
from nucal.tables.table import ReadOptions, Table, fold_name
from nucal.tables.writing import unescape

REMARKS = re.compile(r"(note|remark|comment)s?")
_SHOWN = (picks.CONSENSUS, picks.CONFIDENCE, picks.STD)  # These only help the owner to rule: none is kept.
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?|([0-9]{1,3}(?:[., '\xa0][0-9]{3}){1,5})")
_ANY_KEY = re.compile(r"(k[0-9])[0-9a-z]{8,}")
_FRAME = "`labels`"
_round = lru_cache(256)(Round.read)  # Its lines repeat its flags.


@dataclass(frozen=True, eq=False)
class Entry:
    """One line of a labels file."""

    place: str  # For messages, as in "nucal_row 7".
    where: str  # The same with the file's name.
    labels: dict[str, Label]  # By property, or else under "". Blanks are left out.
    key: str  # "" if it has none; so for `id`.
    id: str
    position: int | None
    asking: Asking
    shown: dict[str, str]  # The pool's columns that the file has too, by their names in the pool.
    who: str


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A sheet, with its own spelling of each heading, or "" if it lacks that column."""

    sheet: Sheet
    id: str | None  # The pool's column that its ids are from, or `ROW` for positions.
    id_heading: str
    headings: dict[str, str]  # Of the labels: by property, or else under "".
    ours: dict[str, str]  # `LABEL` and all of `BOOKKEEPING`.
    own: dict[str, str]  # The pool's columns, by their names in the pool.
    spare: list[str]  # The rest: the user's own, or the pool's under names that it no longer has.
    entries: Sequence[Entry] = ()
    categorical: frozenset[str] = frozenset()  # The properties, or "", that a frame types as categories.
    tasks: Mapping[str, str] = field(default_factory=dict)  # Any that the page was told, as for `headings`.

    @property
    def name(self) -> str:
        return self.sheet.name

    def shows(self, start: str) -> bool:
        """Tell whether it has a heading that starts so, and that is not the pool's."""
        return any(name.startswith(start) for name in self.sheet.headings if name not in self.own.values())


def read_label_file(
    path: Path, reading: Reading, through: Callable[[list[Sheet]], list[Sheet]] = list
) -> list[LabelFile]:
    """Read the labels in `path`, which may be several files put end to end, once they have gone `through`.

    The reading flags describe the pool, so they are used only if the file cannot be read without them.
    """
    try:
        source = open_source(path)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error
    flagged, errors = reading.options, []
    plain = ReadOptions(decimal=flagged.decimal, encoding="utf-8" if flagged.encoding else None)
    for options in dict.fromkeys([plain, flagged]):
        try:
            sheets = [tools.as_picks(one, reading) for one in read_sheets(path, source, reading.id, options)]
            return [from_sheet(sheet, reading) for sheet in through(sheets)]
        except InputError as error:
            errors.append(error)
    raise errors[-1 if flagged.encoding else 0]


def read_label_frame(source: Any, reading: Reading) -> list[LabelFile]:
    """Match a frame by its keys or its column of ids. Else its index holds the ids, as in a Series."""
    frame, pool, id = _as_frame(source, reading), reading.pool, reading.id
    if frame.empty:
        return []
    if {KEY, loosely(id or KEY)}.isdisjoint(map(loosely, frame.columns)):
        if id is not None and id in pool.columns:
            frame = frame.assign(**{id: frame.index})
        elif (index := getattr(pool.index, "name", None)) in frame.columns and index != frame.index.name:
            positions = _positions(frame.set_index(index).index, pool)
            id, frame = ROW, frame.drop(columns=index).assign(**{ROW: positions})
        elif ROW in frame.columns and frame.index.tolist() == list(range(len(frame))):
            id = ROW  # Picks whose index was reset.
        else:
            id, frame = ROW, frame.assign(**{ROW: _positions(frame.index, pool)})
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    file = from_sheet(Sheet(_FRAME, records, is_frame=True), replace(reading, id=id))
    typed = (name for name, heading in file.headings.items() if frame[heading].dtype == "category")
    return [replace(file, categorical=frozenset(typed))]


def _as_frame(source: Any, reading: Reading) -> Any:
    import pandas as pd

    if isinstance(source, Mapping):
        source = pd.Series(source, dtype=object)
    frame = source if hasattr(source, "iloc") else source.to_pandas()
    if frame.ndim == 2:
        return frame.rename(columns=str)
    if any(isinstance(label, Mapping) for label in frame):
        lines = [
            {label_heading(str(name)): value for name, value in label.items()}
            if isinstance(label, Mapping)
            else {LABEL: label}
            for label in frame
        ]
        return pd.DataFrame(lines, frame.index, dtype=object)
    return frame.to_frame(label_heading(frame.name if frame.name in reading.property_names else ""))


def _positions(ids: Any, pool: Table) -> Any:
    """With no column of ids, they are the values of the pool's pandas index, or else positions."""
    import pandas as pd

    index = pd.RangeIndex(len(pool)) if pool.index is None else pool.index
    if not index.is_unique:
        raise InputError(
            f"The pool's index repeats {listing(index[index.duplicated()].unique())}, so it cannot say which "
            "row a label is for. Call reset_index() on the pool, or name a column of ids with --id."
        )
    positions = index.get_indexer(ids)
    if (lost := ids[np.flatnonzero(positions < 0)]).size:
        what = f"positions from 0 to {len(pool) - 1}" if pool.index is None else "in the pool's index"
        raise InputError(
            f"The index of {_FRAME} holds {listing(lost)}, which are not {what}. "
            "If they are from a column of ids, name it with --id."
        )
    return positions


def from_sheet(sheet: Sheet, reading: Reading) -> LabelFile:
    """Read the lines of a sheet, as picks or as ids with labels."""
    sheet, chosen = _by_labeller(sheet, reading)
    file, cells, notes = find_columns(sheet, reading, chosen), sheet.cells, list(sheet.notes)
    if (single := file.headings.get("")) and property_in(single) is None and not chosen:
        notes.append(f"The labels of {file.name} were read from its column {single!r}.")
    labels, dropped = {}, set()
    for name, heading in file.headings.items():
        plain = tools.plain_labels(file.name, heading, cells, cells.__getitem__, reading, notes)
        changed = {line for line, cell in enumerate(plain) if cell != cells[heading][line]}
        if sheet.is_frame:
            values = [plain[n] if n in changed else line[heading] for n, line in enumerate(sheet.records)]
            labels[name] = labels_from_values(values)
        else:
            labels[name] = _typed_labels(file, plain, reading.options.decimal)
        if not file.ours[KEY] and len(file.headings) == 1:  # These are no picks, so may still be picked.
            dropped = {line for line in changed if not plain[line]}
    entries: list[Entry] = []
    for line in (line for line in range(len(sheet.records)) if line not in dropped):
        said = {name: column[line] for name, column in labels.items() if column[line].text}
        entries += _entries(file, line, said)
    return replace(file, sheet=replace(sheet, notes=tuple(notes)), entries=entries)


def _by_labeller(sheet: Sheet, reading: Reading) -> tuple[Sheet, str]:
    """Return a line for each answer, and the heading of its label if the user named one.

    Several label columns are a labeller's each, and any label under our own heading is then a ruling.
    """
    if not ((wanted := names_among(reading.label_column)) or reading.who):
        return sheet, ""
    names = {loosely(name): name for name in sheet.headings}
    if KEY in names:  # In picks, the pool's columns are only copies.
        names = {loose: name for loose, name in names.items() if name not in reading.headings.values()}
    found = [names[loosely(name)] for name in wanted if loosely(name) in names]
    lacking = [name for name in wanted if loosely(name) not in names]
    if lacking and (found or names.keys().isdisjoint([KEY, LABEL])):
        raise InputError(f"In {sheet.name}: {unknown_name('column', lacking[0], names.values())}")
    named, expanded = names.get(loosely(reading.who or WHO)), []
    heading = names.get(LABEL, found[0]) if found else ""
    for line in sheet.records:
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
    return replace(sheet, records=expanded), heading


def find_columns(sheet: Sheet, reading: Reading, chosen: str = "") -> LabelFile:
    """Return a file that has no entries yet. `chosen` is a column of labels that the user has named."""
    id, properties, copies = reading.id, reading.property_names, reading.headings
    names, filled = sheet.headings, {name: any(map(str.strip, own)) for name, own in sheet.cells.items()}
    spellings = {loosely(name): name for name in reversed(names)} | {name: name for name in names}

    def find(heading: str) -> str:
        return spellings.get(heading) or spellings.get(loosely(heading), "")

    # Picks from before the optional columns show a pool's column of such a name with no prefix.
    former = {name for name in copies if fold_name(name) in picks.OPTIONAL or property_in(name)}
    headings = copies | {name: name for name in former if not find(copies[name])}
    pools = set(headings.values())
    ours = {name: "" if find(name) in pools else find(name) for name in (LABEL, *picks.BOOKKEEPING)}
    key, label = ours[KEY], ours[LABEL]
    id_heading = "" if id is None else find(headings.get(id, id))
    if not (key or id_heading):
        raise _nothing_to_match_by(sheet, reading)
    own = {name: find(heading) for name, heading in headings.items() if find(heading)}
    # In picks, a column of the pool is a copy for the user to read, even if it is called `label`.
    others = [name for name in names if name != id_heading and not (key and name in own.values())]
    labels = {found: name for name in names if name not in pools and (found := property_in(name))}
    ways = {name: [find(label_heading(name)), find(name) * (find(name) in others)] for name in properties}
    best = {name: max(filter(None, way), key=filled.__getitem__) for name, way in ways.items() if any(way)}
    labels = {name: heading for name, heading in labels.items() if heading not in best.values()} | best
    if filled.get(label) and not properties:
        labels = {"": label}
    elif filled.get(label) or not labels:
        is_ours = properties or any(filled[name] for name in names if property_in(name) is not None)
        passed_over = copies.values() if KEY in names else ()
        marked = "" if is_ours else chosen or tools.marked_column(sheet.cells, passed_over)
        labels[""] = marked or label or _guess_label(sheet, others, own)
    used = {*labels.values(), *ours.values(), *own.values()}
    own = {name: heading for name, heading in own.items() if heading not in labels.values()}
    spare = [name for name in names if name not in used and not name.startswith(_SHOWN)]
    return LabelFile(sheet, id, id_heading, labels, ours, own, spare)


def _guess_label(sheet: Sheet, others: list[str], own: Mapping[str, str]) -> str:
    others = [n for n in others if not (loosely(n).startswith("nucal_") or REMARKS.fullmatch(fold_name(n)))]
    called_label = [name for name in others if fold_name(name) == "label"]
    for guess in (others, called_label, [name for name in others if name not in own.values()]):
        if len(guess) == 1:
            return guess[0]
    raise InputError(
        f"Cannot tell which column of {sheet.name} holds the labels: it has {listing(sheet.headings, 8)}. "
        f"Name it with --label-column, or head it {LABEL}. If several are a labeller's each, name them all "
        "there; if one names the labeller, give it to --who; and name several properties with --properties."
    )


def _nothing_to_match_by(sheet: Sheet, reading: Reading) -> InputError:
    cure = f"Head its column of ids {reading.id!r}" if reading.id else "Name a column of ids with --id"
    if ROW in sheet.headings or not reading.pool.columns:
        cure = f"If the pool's rows have not moved, --id {ROW} matches by that column of positions (from 0)"
    return InputError(
        f"{sheet.name} has no column {KEY} or of ids, so its labels cannot be matched to rows. It has "
        f"{listing(sheet.headings, 8)}. {cure}; or use a file that nucal select wrote."
    )


def _typed_labels(file: LabelFile, cells: list[str], decimal: str | None) -> list[Label]:
    sheet, cells = file.sheet, list(map(unescape, cells))
    if sheet.separator:  # A lone quote at either end of a label is a stray, unless it could mean inches.
        lone = {cell for cell in cells if cell.count('"') == 1}
        is_opened = any(cell.startswith('"') for cell in lone)
        strays = {cell for cell in lone if is_opened or not cell[-2:-1].isdigit()}
        cells = [cell.strip('"') if cell in strays else cell for cell in cells]
    # The points in cells that nucal wrote say nothing of what a labeller means by a comma.
    typed = {*file.headings.values(), *(name for name in file.spare if not name.startswith("nucal_"))}
    context = (
        cell
        for heading, column in sheet.cells.items()
        for cell in column
        if heading in typed or "," in cell or sheet.separator == ";"
    )
    return read_labels(sheet.name, cells, sheet.separator, decimal, context)


def _entries(file: LabelFile, line: int, labels: dict[str, Label]) -> Iterator[Entry]:
    """Yield the entry of a line, and one for each labeller whose answer it holds."""
    row = {heading: column[line] for heading, column in file.sheet.cells.items()}
    cells = {name: row[heading].strip() if heading else "" for name, heading in file.ours.items()}
    who, answers = (trimmed(unescape(cells[name])) for name in (WHO, LABELLERS))
    key, position, chance = cells[KEY].lower(), cells[ROW], cells[picks.CHANCE]
    id = row[file.id_heading].strip() if file.id_heading else ""
    if not (key or id or labels or answers):
        return
    place = f"id {id!r}" if id else f"{ROW} {position[:20]}" if position else f"data row {line + 1}"
    where = f"{place} in {file.name}"
    if not (id or file.ours[KEY]):
        raise InputError(f"The label in {where} has no id. Fill it in, or delete that line.")
    key = _checked_key(where, key, id)
    if (is_holdout := picks.read_yes_no(mark := cells[picks.HOLDOUT])) is None:
        raise InputError(f"The {picks.HOLDOUT} of {where} is {mark[:40]!r}. Make it yes, or leave it blank.")
    drawn = read_number(chance, "," if "," in chance else ".")
    signature = f" ({who})" if who and key else ""  # Two labellers' notes on one pick are both kept.
    asking = Asking(
        _round(whole_number(cells[picks.ROUND]), unescape(cells[picks.FLAGS]), cells[picks.AMONG]),
        whole_number(cells[picks.ORDER]),
        is_holdout,
        drawn[0] if drawn and 0 < drawn[0] <= 1 else None,
        tuple((name + signature, unescape(row[name])) for name in file.spare if row[name]),
        stamp=cells[picks.ANSWER] or None,
        again=frozenset(tags_in(unescape(cells[picks.AGAIN]))),
        audit=cells[picks.AUDIT] or None,
    )
    shown = {name: row[heading] for name, heading in file.own.items()}
    for name, said in [(who, labels), *_read_answers(where, answers).items()]:
        yield Entry(place, where, said, key, id, whole_number(position), asking, shown, name)


def whole_number(cell: str) -> int | None:
    """Read a row number, however a spreadsheet has formatted it."""
    found = _WHOLE.fullmatch(cell)
    return int(found[1] or re.sub(r"\D", "", found[2])) if found else None


def _checked_key(where: str, key: str, row_id: str) -> str:
    if keys_v1.is_key(key):
        return key
    if (found := _ANY_KEY.fullmatch(key)) and found[1] > keys_v1.VERSION:
        raise InputError(f"The {KEY} of {where} has the later version {key[1]} of the format. Upgrade nucal.")
    if row_id:
        return ""
    raise InputError(
        f"The {KEY} of {where} is {repr(key[:40]) if key else 'blank'}, so its label cannot be matched to a "
        "row. Copy the key back from the picks as they were written, or name a column of ids with --id."
    )


def _read_answers(where: str, cell: str) -> dict[str, dict[str, Label]]:
    """Read a cell of `LABELLERS`: each person's labels, by property or else under ""."""
    try:
        parts = {who: a if isinstance(a, dict) else {"": a} for who, a in json.loads(cell or "{}").items()}
        return {who: {name: _label(a) for name, a in parts[who].items() if a is not None} for who in parts}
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
