"""Other tools' files: how each marks a label, a blank and a rejection, and Label Studio's tasks."""

import base64
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, takewhile
from operator import eq
from typing import Any
from urllib.parse import unquote

from nucal.labels.picks import BOOKKEEPING, KEY, LABEL, LABELLERS, ROW, WHO, label_heading, property_in
from nucal.labels.reading import Line, Reading, Sheet
from nucal.labels.values import CANNOT_LABEL, as_cell, trimmed
from nucal.messages import InputError, as_typed, listing, plural
from nucal.tables.images import BadImageError
from nucal.tables.notation import read_list
from nucal.tables.table import Table, thumbnail
from nucal.tables.writing import Columns

Cells = list[str]
_NOT_YET = re.compile(
    r"(?:un|not(?:[ _]yet)?[ _])(?:labell?ed|annotated|screened)|not[ _](?:yet[ _])?(?:seen|reviewed)", re.I
)
# doccano's CSV has the first. A semicolon always parts tags.
_JOINERS = ("#", "||", "|", ",", "，", "、", "\n", "\t", "><")
# Around all the tags of a cell: as PostgreSQL, R, Stack Exchange and bare lists have them.
_WRAPPED = re.compile(r"(?:c?\(|[\[{<|])(.*)[)\]}>|]", re.DOTALL)

Answers = dict[str, list[Any]]  # The values that one annotation gives, by control or by heading.
Annotation = tuple[Line, Any, Answers]  # A task's data, an annotator if it has one, and their answers.

_KNOWN = "nucal_known"  # In a task's data, a label that it had when it was written.
_IMAGE = "nucal_image"  # The field of a task's photo, if the pool has a column called image.
_IMAGE_SIDE = 800
_EMBEDDED = "data:image/jpeg;base64,"
_ADDRESS = re.compile(r"(/data/(upload|local-files)/|[a-z0-9-]+://).*\.[A-Za-z]{3,4}")
_UPLOAD = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-")
# What the flat exports add to a task's data. In JSON-MIN they replace any field of the same name.
_EXPORTED = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_OPTIONALLY_EXPORTED = {"agreement", "history"}
_ANSWER_KINDS = ("choices", "number", "rating", "taxonomy", "text")
_RENAME = (
    f"In the labelling setup, give the tag that holds the label the name {LABEL} "
    "(or, for several answers, list their names with --properties)"
)


@dataclass(frozen=True)
class Tool:
    """A tool is known by a `field` that it adds to each row, or by a `mark` that it puts in the notes."""

    name: str
    heading: str = ".*"  # A pattern for the column of its labels.
    field: str = "{}"  # In which {} stands for that column.
    verdicts: tuple[str, ...] = ()  # What that field may say of the label. Only the first accepts it.
    mark: str = ""  # A pattern, whose group holds the decisions.
    decision: str = r"\S+"  # A pattern for each of those. They must agree.
    blanks: tuple[str, ...] = ()

    def wrote(self, heading: str, names: Collection[str], column: Callable[[str], Cells]) -> bool:
        if not re.fullmatch(self.heading, heading) or (field := self.field.format(heading)) not in names:
            return False
        if self.verdicts:
            said = list(filter(None, _unlisted(column(field))))
            return 2 * sum(map(self.verdicts.__contains__, said)) > len(said)
        return any(map(re.compile(self.mark).search, column(heading)))

    def labels(self, heading: str, column: Callable[[str], Cells], has_tags: bool) -> Cells:
        cells = list(map(self.label, column(heading)))
        if not self.verdicts:
            return cells
        # A rejection says what a row is not. That is a class only if every row was asked the same question.
        asked, said = set(cells) - {""}, _unlisted(column(self.field.format(heading)))
        is_one_question = len(asked) == 1 and read_list(min(asked)) is None and not has_tags
        forms = {self.verdicts[0]: "{}", "reject": "not {}" * is_one_question}
        return [
            cell and forms.get(verdict, "").format(cell) for cell, verdict in zip(cells, said, strict=True)
        ]

    def label(self, cell: str) -> str:
        said = (
            re.findall(self.decision, " ".join(re.findall(self.mark, cell))) if self.mark else [trimmed(cell)]
        )
        return said[0] if len(set(said)) == 1 and said[0] not in self.blanks else ""


class _Responses(Tool):
    """A tool that lists a record for each annotator, with their value."""

    def label(self, cell: str) -> str:
        records = (record for record in read_list(trimmed(cell)) or () if isinstance(record, dict))
        values = [r.get("value") for r in records if r.get("status", "submitted") == "submitted"]
        said = {json.dumps(v) if isinstance(v, list) else as_cell(v) for v in values if v is not None}
        return said.pop() if len(said) == 1 else ""


_RAYYAN = r'(?:RAYYAN-INCLUSION: *|^ *)\{([^}]*=> *"(?:Included|Excluded|Maybe)"[^}]*)\}'
_PRODIGY = ("accept", "reject", "ignore")
# Where several fit a file, the first says which column holds the labels.
TOOLS = (
    Tool("ASReview", mark=r"\b(ASReview_(?:relevant|irrelevant|not_seen))\b", blanks=("ASReview_not_seen",)),
    Tool("ASReview", "asreview_label", blanks=("-1", "-1.0")),
    Tool("ASReview", r"label|(\w+_)?included?(_\w+)?", "asreview_ranking", blanks=("-1", "-1.0")),
    Tool("Rayyan", mark=_RAYYAN, decision=r'=> *"(\w+)"', blanks=("Maybe",)),
    Tool("Prodigy", "accept", "answer", _PRODIGY),
    Tool("Prodigy", "label", "answer", _PRODIGY),
    Tool("Prodigy", "answer", "_input_hash", blanks=("ignore",)),
    Tool("Argilla", r".*\.responses", "{}.status", ("submitted", "draft", "discarded")),
    Tool("Argilla", "annotation", "status", ("Validated", "Default", "Edited", "Discarded")),
    _Responses("Argilla", mark=r"""^\[\{(?=.*["']user_id["']:).*["']value["']:"""),
    Tool("doccano", "label|cats", "Comments"),
)


def marked_column(columns: Mapping[str, Cells], passed_over: Collection[str]) -> str:
    """Return the one column in which a known tool has put its labels, or ""."""
    for tool in TOOLS:
        if found := [h for h in columns.keys() - passed_over if tool.wrote(h, columns, columns.__getitem__)]:
            return found[0] if len(found) == 1 else ""
    return ""


def plain_labels(
    source: str,
    heading: str,
    names: Collection[str],
    column: Callable[[str], Cells],
    reading: Reading,
    notes: list[str],
) -> Cells:
    """Return a column of labels as nucal writes them. `column` gives the cells of any of `names`."""
    column = cache(column)
    cells, joiner = column(heading), reading.tag_separator
    tool = next((tool for tool in TOOLS if tool.wrote(heading, names, column)), None)
    if is_ours := property_in(heading) is not None:
        cells = _stored(cells, tool, reading.tags)
    else:
        cells = tool.labels(heading, column, reading.tags) if tool else cells
        cells = ["" if _NOT_YET.fullmatch(trimmed(cell)) else cell for cell in cells]
        cells = _unwrapped(cells) if reading.tags else _unlisted(cells)
    if blanked := [old for old, new in zip(column(heading), cells, strict=True) if trimmed(old) and not new]:
        why = f"{tool.name} has no accepted or agreed decision" if tool else f"it says {blanked[0]!r}"
        notes.append(f"In {source}, took {plural(len(blanked), 'row')} for which {why} as not yet labelled.")
    if reading.tags and not (joiner or is_ours) and (joiner := _joiner(cells)):
        keep = as_typed({"tag_separator": ";"})
        notes.append(f"In {source}, parted tags at {joiner!r}. If it is part of a tag, add {keep}.")
    return _parted(cells, joiner) if joiner else cells


def _stored(cells: Cells, tool: Tool | None, has_tags: bool) -> Cells:
    """Picks hold labels as they were given, but early releases copied other tools' cells into them."""
    if tool and tool.mark:
        return [tool.label(cell) if re.search(tool.mark, cell) else cell for cell in cells]
    lists = [] if has_tags else [cell for cell in cells if re.fullmatch(r'\[("[^"]*")?\]', cell)]
    are_copied = len(lists) > sum(map(bool, cells)) / 2 and set(lists) != {"[]"}
    plain = dict(zip(lists, _unlisted(lists), strict=True)) if are_copied else {}
    return [plain.get(cell, cell) for cell in cells]


def _unlisted(cells: Cells) -> Cells:
    """In a column of lists, one item is a class, however often it is given. An empty list is a blank."""
    lists = {cell: read_list(trimmed(cell)) for cell in set(cells) if trimmed(cell)}
    if None in lists.values():
        return ["" if lists.get(cell) == [] else cell for cell in cells]
    items = {cell: set(map(as_cell, own or [""])) for cell, own in lists.items()}
    return [min(items[cell]) if len(items.get(cell, ())) == 1 else cell for cell in cells]


def _unwrapped(cells: Cells) -> Cells:
    """Take off the brackets that all cells have, but for those of JSON and Python, which `tags_in` reads."""
    others = {cell: _WRAPPED.fullmatch(trimmed(cell)) for cell in set(cells) if trimmed(cell)}
    others = {cell: found for cell, found in others.items() if read_list(trimmed(cell)) is None}
    bare = {cell: re.sub('"([^",]*)"', r"\1", found[1]) or "[]" for cell, found in others.items() if found}
    return [bare.get(cell, cell) for cell in cells] if len(bare) == len(others) else cells


def _joiner(cells: Cells) -> str | None:
    """Return the mark between tags, if the parts that it gives turn up in other labels too."""
    distinct = {trimmed(cell) for cell in cells if read_list(trimmed(cell)) is None}
    for mark in () if any(";" in cell for cell in distinct) else _JOINERS:
        parts = [[part.strip().casefold() for part in cell.split(mark)] for cell in distinct]
        uses = Counter(part for own in parts for part in set(own))
        recur = [all(uses[part] > 1 for part in own) for own in parts if len(own) > 1 and all(own)]
        if 2 * sum(recur) > len(recur):
            return mark
    return None


def _parted(cells: Cells, mark: str) -> Cells:
    """A mark at either end, or before another, belongs to its tag, as in C#."""
    between = re.compile(rf"(?<=[^;]){re.escape(mark)}(?=[^;{re.escape(mark)}])")
    return [cell if read_list(trimmed(cell)) else between.sub(";", cell) for cell in cells]


def import_json(columns: Columns, pool: Table | None = None) -> str:
    """Return picks as tasks. No field is named as a label: in a CSV export it would replace the answer."""
    data = {
        name if property_in(name) is None else name.replace(LABEL, _KNOWN, 1): cells
        for name, cells in columns.items()
        if property_in(name) is None or property_in(name) or any(cell not in (None, "") for cell in cells)
    }
    if pool is not None and pool.images:
        data[_IMAGE if "image" in data else "image"] = [_embedded(pool, row) for row in columns[ROW]]
    tasks = [{"data": dict(zip(data, row, strict=True))} for row in zip(*data.values(), strict=True)]
    return json.dumps(tasks, ensure_ascii=False, indent=1) + "\n"


def _embedded(pool: Table, row: int) -> str:
    """Return a photo as an address that holds the photo itself, which any server can show with no setup."""
    with suppress(BadImageError):
        return _EMBEDDED + base64.b64encode(thumbnail(pool, row, _IMAGE_SIDE)).decode()
    return _EMBEDDED


def as_picks(sheet: Sheet, reading: Reading) -> Sheet:
    """Return an export as a line of picks for each annotation, and any other sheet as it is."""
    own = set(reading.headings.values())
    if is_task_list(sheet.records):
        annotations = list(_from_tasks(sheet, reading.property_names))
    elif len((sheet.records[0].keys() - own) & {"annotator", "annotation_id", "lead_time"}) >= 2:
        annotations = list(_from_flat_export(sheet, own, reading.property_names))
    else:
        return sheet
    lines, photos = [], _Photos(sheet.name, reading.pool, reading.id)
    for data, annotator, answers in annotations:
        line = photos.named(data)
        known = {name.replace(_KNOWN, LABEL, 1): line.pop(name) for name in data if name.startswith(_KNOWN)}
        line |= known if any(map(property_in, known)) else {LABEL: line.get(LABEL)} | known
        if isinstance(annotator, dict):  # Else it is a number or an address.
            annotator = annotator.get("email") or annotator.get("id")
        if (who := line.get(WHO) or annotator) not in (None, ""):
            line[WHO] = who
        for heading, values in answers.items():
            if values or reading.tags:
                line[heading] = _label(sheet.name, values, reading.tags)
        lines.append(line)
    is_signed = any(WHO in data or LABELLERS in data for data, *_ in annotations)
    return replace(sheet, records=lines, has_annotators=not is_signed)


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and bool(_ADDRESS.fullmatch(value) or value.startswith(_EMBEDDED))


@dataclass(frozen=True)
class _Photos:
    """Finds the pool's photos by the addresses that Label Studio has for them."""

    file: str
    pool: Table
    id: str | None

    def named(self, data: Line) -> Line:
        """Return a task's data with its photo's id if that is needed, and without the photo itself."""
        start = "" if self.pool.images else "/data/"  # Without photos, only an upload's address is no cell.
        addresses = {name: v for name, v in data.items() if _is_address(v) and v.startswith(start)}
        rest = {name: value for name, value in data.items() if name not in addresses}
        if addresses and KEY not in rest and self.id is None and (paths := self.pool.image_paths):
            raise InputError(f"{self.file} knows its photos by name. Add {as_typed({'id': paths})}.")
        if not addresses or KEY in rest or self.id in rest or self.id not in self.pool.columns:
            return {name: value for name, value in data.items() if not str(value).startswith(_EMBEDDED)}
        return rest | {self.id: self.pool.column(self.id, [self._row(next(iter(addresses.values())))])[0]}

    @cached_property
    def _paths(self) -> dict[str, dict[int, list[str]]]:
        paths: dict[str, dict[int, list[str]]] = defaultdict(dict)
        for row, path in enumerate(self.pool.column(self.pool.image_paths or str(self.id))):
            parts = _from_the_end(path)
            paths[parts[0]][row] = parts
        return paths

    def _row(self, address: str) -> int:
        parts = _from_the_end(unquote(_UPLOAD.sub("", address)))
        shared = {
            row: sum(takewhile(bool, map(eq, parts, own))) for row, own in self._paths[parts[0]].items()
        }
        rows = [row for row, count in shared.items() if count == max(shared.values())]
        if len(rows) != 1:
            raise InputError(
                f"The photo {address[-200:]!r} in {self.file} has the name of {plural(len(rows), 'photo')} "
                "in the pool, so its label cannot be matched. Delete that task, or rename the photos."
            )
        return rows[0]


def _from_the_end(path: str) -> list[str]:
    """An upload's name has underscores for its spaces, and lacks most other marks."""
    parts = re.split(r"[/\\]|\?d=", unicodedata.normalize("NFC", path))
    return [re.sub(r"[^-\w.]", "", part.strip().replace(" ", "_")) for part in reversed(parts)]


def is_task_list(records: list[Line]) -> bool:
    """Recognise the full JSON export, and the import file."""
    return all(isinstance(record.get("data"), dict) for record in records)


def holds_labels(task: Line) -> bool:
    known = (value for name, value in task["data"].items() if name.startswith(_KNOWN))
    return bool(_annotations_of(task)) or any(value not in (None, "") for value in known)


def _from_tasks(sheet: Sheet, properties: Sequence[str]) -> Iterator[Annotation]:
    try:
        tasks = [[(a.get("completed_by"), _answers(a)) for a in _annotations_of(t)] for t in sheet.records]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{sheet.name} is not laid out as Label Studio's JSON. Export it again.") from error
    controls = {name: values[0] for _, said in chain(*tasks) for name, values in (said or {}).items()}
    # Free text beside another answer is a comment.
    questions = [name for name, value in controls.items() if set(value) != {"text"}] or list(controls)
    headings = _named_controls(controls, properties)
    if not headings and len(questions) > 1:
        raise InputError(f"{sheet.name} answers several questions: {listing(questions)}. {_RENAME}.")
    headings = headings or dict.fromkeys(questions or [LABEL], LABEL)
    skipped = {heading: [CANNOT_LABEL] for heading in headings.values()}
    for task, annotations in zip(sheet.records, tasks, strict=True):
        done = [
            (annotator, {heading: answers.get(name, []) for name, heading in headings.items()})
            for annotator, answers in annotations
            if answers is not None
        ]
        for annotator, answers in done or [(who, skipped) for who, _ in annotations] or [(None, {})]:
            yield task["data"], annotator, answers


def _annotations_of(task: Line) -> Any:
    return task.get("annotations") or task.get("completions") or []


def _answers(annotation: Line) -> Answers | None:
    """Return the values given to each control, or None if the task was skipped."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return None
    answers: Answers = {}
    for result in annotation.get("result") or []:
        if "value" in result:
            answers.setdefault(str(result.get("from_name")), []).append({**result["value"]})
    return answers


def _named_controls(names: Collection[str], properties: Sequence[str]) -> Mapping[str, str]:
    """Return the heading for each control whose name says that it holds labels."""
    ours = {name: name for name in names if property_in(name) is not None}
    return ours | {name: label_heading(name) for name in properties if name in names}


def _from_flat_export(sheet: Sheet, own: Collection[str], properties: Sequence[str]) -> Iterator[Annotation]:
    """Read JSON-MIN or CSV, where an answer is a field like any other."""
    annotated = [record for record in sheet.records if record.get("annotation_id", True) not in (None, "")]
    filled = dict.fromkeys(name for r in annotated for name, value in r.items() if value not in (None, ""))
    known = {*BOOKKEEPING, *_EXPORTED, *_OPTIONALLY_EXPORTED, *own}
    known |= {name for name, value in sheet.records[0].items() if _is_address(value) and name != LABEL}
    names = [name for name in filled if name not in known and not name.startswith(_KNOWN)]
    if not names and sheet.is_json and "label" in filled:  # In JSON-MIN an answer replaces data of its name.
        names = ["label"]
    headings = _named_controls(names, properties)
    if annotated and not headings and len(names) != 1:
        found = f"several fields that could hold the label: {listing(names)}" if names else "no new field"
        raise InputError(f"{sheet.name} is a Label Studio export with {found}. {_RENAME}, or export as JSON.")
    headings, done = headings or dict.fromkeys(names, LABEL), set(map(id, annotated))
    for record in sheet.records:
        data = {name: value for name, value in record.items() if name not in (*_EXPORTED, *headings)}
        answers = {heading: _unpacked(record.get(name)) for name, heading in headings.items()}
        yield (data, record.get("annotator"), answers) if id(record) in done else (data, None, {})


def _unpacked(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("[{", '{"')):  # CSV holds all but single choices as JSON.
        with suppress(ValueError):
            cell = json.loads(cell)
    return cell if isinstance(cell, list) else [cell] * (cell not in (None, ""))


def _label(file: str, values: list[Any], has_tags: bool) -> Any:
    """Return the one class or number among a control's values, or all as tags."""
    labels = [label for value in values for label in _labels_in(file, value)]
    if has_tags:
        return as_cell(set(labels))
    if len(labels) > 1:
        raise InputError(
            f"{file} gives one row several labels at once: {listing(labels)}. "
            'If they are tags, add --tags. Otherwise keep one, and set choice="single".'
        )
    return labels[0] if labels else None


def _labels_in(file: str, value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return [value]
    kind = next((kind for kind in _ANSWER_KINDS if kind in value), None)
    if kind is None or "start" in value:
        raise InputError(
            f"{file} marks regions or spans ({listing(value)}), but nucal takes one label for each row. "
            "Label with Choices, Number, Rating, Taxonomy or TextArea."
        )
    answers = value[kind] if isinstance(value[kind], list) else [value[kind]]
    return [" / ".join(map(str, answer)) if isinstance(answer, list) else answer for answer in answers]
