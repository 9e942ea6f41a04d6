"""Label Studio's formats: its import JSON out, and its JSON, JSON-MIN and CSV exports in."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

from nucal.errors import InputError, listing
from nucal.labels.picks import BOOKKEEPING, CANNOT_LABEL, LABEL
from nucal.tables.export import Columns

Record: TypeAlias = dict[str, Any]

# What the flat exports add to a task's data. In JSON-MIN they replace any field of the same name.
_EXPORTED = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_OPTIONALLY_EXPORTED = {"agreement", "history"}
_ANSWER_KINDS = ("choices", "number", "rating", "taxonomy", "text")
_RENAME = f"In the labelling setup, give the tag that holds the label the name {LABEL}"


def import_json(columns: Columns) -> str:
    """Return picks as tasks. They have no label field: in a CSV export it would replace the annotation."""
    names = [name for name in columns if name != LABEL]
    rows = zip(*(columns[name] for name in names), strict=True)
    tasks = [{"data": dict(zip(names, row, strict=True))} for row in rows]
    return json.dumps(tasks, ensure_ascii=False, indent=1) + "\n"


def is_task_list(records: list[Record]) -> bool:
    """Recognise the full JSON export, and the import file."""
    return all(isinstance(record.get("data"), dict) for record in records)


def is_flat_export(names: Collection[str]) -> bool:
    """Recognise JSON-MIN and CSV by their fields."""
    return sum(name in names for name in ("annotator", "annotation_id", "lead_time")) >= 2


def from_tasks(file: str, tasks: list[Record]) -> list[Record]:
    """Return each task's data with its label, once for each annotation."""
    try:
        annotations = [[_answers(found) for found in annotations_of(task)] for task in tasks]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not laid out as Label Studio's JSON. Export it again.") from error
    control = _label_control(file, [answers for task in annotations for answers in task if answers])
    records = []
    for task, found in zip(tasks, annotations, strict=True):
        labels = [_label(file, answers.get(control, [])) for answers in found if answers is not None]
        unannotated = CANNOT_LABEL if found else task["data"].get(LABEL)  # Skipped, or not reached.
        records += [{**task["data"], LABEL: label} for label in labels or [unannotated]]
    return records


def annotations_of(task: Record) -> Any:
    return task.get("annotations") or task.get("completions") or []


def _answers(annotation: Record) -> dict[str, list[Record]] | None:
    """Return the values given to each control, or None if the task was skipped."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return None
    answers: dict[str, list[Record]] = {}
    for result in annotation.get("result") or []:
        if "value" in result:
            answers.setdefault(str(result.get("from_name")), []).append({**result["value"]})
    return answers


def _label_control(file: str, annotations: Iterable[Mapping[str, list[Record]]]) -> str:
    controls = {name: values[0] for answers in annotations for name, values in answers.items()}
    if not controls or LABEL in controls:
        return LABEL
    # Free text beside another answer is a comment.
    names = [name for name, value in controls.items() if set(value) != {"text"}] or list(controls)
    if len(names) > 1:
        raise InputError(f"{file} answers several questions: {listing(names)}. {_RENAME}.")
    return names[0]


def from_flat_export(file: str, records: list[Record], own: Collection[str], is_csv: bool) -> list[Record]:
    """Return the rows of JSON-MIN or CSV with their label. `own` are the headings of the pool's columns."""
    annotated = [record for record in records if record.get("annotation_id", True) not in (None, "")]
    filled = dict.fromkeys(name for r in annotated for name, value in r.items() if value not in (None, ""))
    known = {*BOOKKEEPING, *_EXPORTED, *_OPTIONALLY_EXPORTED, *own}
    names = [LABEL] if LABEL in filled else [name for name in filled if name not in known]
    if not names and not is_csv and "label" in filled:  # In JSON-MIN an answer replaces data of its name.
        names = ["label"]
    if annotated and len(names) != 1:
        found = f"several fields that could hold the label: {listing(names)}" if names else "no new field"
        raise InputError(f"{file} is a Label Studio export with {found}. {_RENAME}, or export as JSON.")
    done = set(map(id, annotated))
    return [
        {name: value for name, value in record.items() if name not in _EXPORTED}
        | {LABEL: _label(file, _unpacked(record.get(names[0]))) if id(record) in done else None}
        for record in records
    ]


def _unpacked(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("[{", '{"')):  # CSV holds all but single choices as JSON.
        try:
            cell = json.loads(cell)
        except ValueError:
            return [cell]
    return cell if isinstance(cell, list) else [cell]


def _label(file: str, values: list[Any]) -> Any:
    """Return the one class or number among a control's values."""
    labels = [label for value in values for label in _labels_in(file, value)]
    if len(labels) > 1:
        raise InputError(
            f"{file} gives one row several labels at once: {listing(labels)}. "
            'nucal takes one label for each row: keep one, and set choice="single".'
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
