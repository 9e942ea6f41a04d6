"""Files of records: JSON, molecules in .smi and SDF, and references in RIS and PubMed's format.

Nested objects in JSON give columns such as "user.age".
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from string import ascii_uppercase, digits
from typing import Any

from nucal.messages import InputError, listing, optional_module
from nucal.pools import Blocks, Part, run
from nucal.progress import track
from nucal.tables import cells, limits
from nucal.tables.columnar import ColumnTable, checked_block, held_table
from nucal.tables.formats.delimited import read_delimited, spans
from nucal.tables.formats.grid import held, read_as_names
from nucal.tables.formats.source import Source
from nucal.tables.notation import has_smiles_letters, read_turns
from nucal.tables.table import ReadOptions, fold_name

JSON_LINES = (".jsonl", ".ndjson")
_CHAT_KEYS = ("messages", "conversations")
_DECODER = json.JSONDecoder(strict=False)
_NO_RECORD = re.compile(rb"\s*(//.*|#.*|```.*)?\s*")
_ARRAY_START = re.compile(rb"\s*(```\w*\s*)?(?=\[\s*[{\[\]\"])")

_FIELD = re.compile(r"\S+(?: \|[^|]*\|)?")  # CXSMILES have a space before their |extension|.
_RECORD_END = re.compile(r"^\${4}[^\n]*\n?", re.MULTILINE)
_PADDING = re.compile(r"\A\n+(?=(?:.*\n){3}[ \d]{6,}V[23]000)")  # Blank lines above the title.
_MOLECULE_END = re.compile(r"^M  END[^\n]*", re.MULTILINE)
# A header, and the lines up to an empty one or to the next header that has a name.
_DATA_ITEM = re.compile(r"^[ \t]*>(.*)((?:\n(?!> +<.*>).+)*)", re.MULTILINE)
_HEADING = re.compile(r"smi|structure|mol", re.IGNORECASE)

# Each column, and the tags that exporters use for it. Other tags name their own columns.
# Keys are made of these names and cells, so they must stay as they are.
_RIS_COLUMNS = {
    "title": ("TI", "T1", "CT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1"),
    "journal": ("JF", "T2", "JO", "JA"),
    "keywords": ("KW",),
    "doi": ("DO",),
    "url": ("UR",),
    "notes": ("N1",),
    "type": ("TY",),
}
_PUBMED_COLUMNS = {
    "title": ("TI", "BTI"),
    "abstract": ("AB", "OAB"),
    "authors": ("FAU", "AU"),
    "year": ("DP",),
    "journal": ("JT", "TA"),
    "keywords": ("OT", "MH"),
    "doi": ("DOI",),
    "type": ("PT",),
}
_PUBMED_FIELD = re.compile(r"^([A-Z]{2,4}) {0,2}- *(.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_PROSE = ("title", "abstract")
_TAGS = [first + second for first in ascii_uppercase for second in ascii_uppercase + digits]


def read_json(source: Source) -> ColumnTable:
    if _is_one_array(source):
        text = source.text().strip().removeprefix("```json").strip("`")
        return held_table(source.name, _fields(source, _decoded(source, text, 0)))
    parts: list[Part] = [partial(_read_lines, source, span) for span, _ in spans(source, 0)]
    parts, portable = (held(parts), False) if source.is_held else (parts, source.scratch is None)
    shapes = list(track(run(_shape, parts, [None] * len(parts), portable), "Reading", len(parts)))
    columns = tuple(dict.fromkeys(name for _, names in shapes for name in names))
    return ColumnTable(source.name, Blocks(parts, [size for size, _ in shapes], portable), columns=columns)


def _is_one_array(source: Source) -> bool:
    """Tell one list of rows from lines of records, or from lines that are each a list of a chat's turns."""
    if not _ARRAY_START.match(source.read(0, 4096).removeprefix(codecs.BOM_UTF8)):
        return False
    head = source.read(0, limits.MAX_CELL_BYTES).removeprefix(codecs.BOM_UTF8)
    lines = (line.strip(b", \t") for line in head.splitlines() if not _NO_RECORD.fullmatch(line))
    first, second = next(lines, b""), next(lines, b"")
    if not (first.endswith(b"]") and second.startswith(b"[")):
        return True
    return source.suffix == ".json" and first.startswith(b"[{") and not read_turns(first.decode())


def _shape(part: Part, _: None) -> list[tuple[int, list[str]]]:
    return [(len(block), block.column_names) for block in part()]


def _decoded(source: Source, text: str, start: int, line: int = 0) -> Any:
    """`text` is `line` lines below the byte `start`."""
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        line += source.line_at(start) + getattr(error, "lineno", 1) - 1
        why = getattr(error, "msg", "too deeply nested")
        raise InputError(
            f"Line {line:,} of {source.name} is not valid JSON ({why}). "
            'Write one record on each line, such as {"text": "hello", "size": 3}.'
        ) from error


def _read_lines(source: Source, span: range) -> list[cells.Block]:
    lines = source.read(span.start, len(span)).removeprefix(codecs.BOM_UTF8).splitlines()
    texts = {n: line.decode() for n, line in enumerate(lines) if not _NO_RECORD.fullmatch(line)}
    records = [_decoded(source, text.rstrip(", \t"), span.start, n) for n, text in texts.items()]
    if len(span) == source.size and len(records) == 1 and _is_whole_table(records[0], source.suffix):
        raise InputError(
            f"{source.name} is one JSON object that seems to hold a whole table. Save the list of records "
            'alone, as pandas does with to_json(orient="records"). If it is one row, put [ ] around it.'
        )
    return [checked_block(source.name, _fields(source, records))]


def _is_whole_table(lone: Any, suffix: str) -> bool:
    """Tell {"data": [records]} and a dict of columns from a file of one record, which may be a chat."""
    if not isinstance(lone, dict):
        return False
    nested = [cell for key, cell in lone.items() if isinstance(cell, list | dict) and key not in _CHAT_KEYS]
    has_rows = any(isinstance(cell, list) and cell and isinstance(cell[0], list | dict) for cell in nested)
    if len(nested) < len(lone):
        return has_rows and suffix not in JSON_LINES
    lengths = set(map(len, nested))
    return has_rows or (len(lengths) == 1 and max(lengths) > 1)


def _fields(source: Source, records: list[Any]) -> dict[str, cells.Column]:
    rows = [dict(_flat(record if isinstance(record, dict) else {"value": record})) for record in records]
    rows = [row for row in rows if row]
    names = dict.fromkeys(name for row in rows for name in row)
    limits.check_columns(source.name, len(names))
    limits.check_sheet(source.name, len(rows), len(names), "Give the records the same keys.")
    return {cells.spell(name): cells.from_values([row.get(name) for row in rows]) for name in names}


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = prefix + (key.strip() or "unnamed")
        is_taken = isinstance(value, dict) and any(f"{key}.{inner}" in record for inner in value)
        if isinstance(value, dict) and not is_taken and name.count(".") < 10:
            yield from _flat(value, name + ".")
        else:
            yield name, value


def read_smi(source: Source, options: ReadOptions) -> ColumnTable:
    """Read it as delimited text, so that each SMILES, valid or not, keeps its spelling and so its key."""
    lines = _lines(source.read(0, 2**16))[options.skip_rows or 0 :][:100] or [""]
    first = re.split(r"[\s,;]", lines[0].strip())[0].strip('"')
    has_header = not has_smiles_letters(first) if options.header is None else options.header
    # A name may hold any mark, and a heading may hold spaces, but a SMILES holds neither.
    starts = "".join(line.split(" ")[0] for line in lines[: 1 + has_header])
    marks = (mark for mark in "\t,;" if mark in starts and mark in lines[0])
    separator = options.separator or next(marks, None)
    separator = None if separator == " " and "\t" in lines[0] else separator  # Any white space.
    if separator is None and options.header is not False:
        widths = {len(_FIELD.findall(line)) for line in lines[: 1 if has_header else None]}
        source = source.rewritten(_with_tabs(source, widths.pop() if len(widths) == 1 else 2))
        options = replace(options, quotes=False)
    names = () if has_header or options.header is False else ("smiles", "name")
    table = read_delimited(source, replace(options, separator=separator or "\t", header=has_header), names)
    named = [name for name in table.columns if "smi" in name.lower()]
    if has_header and options.header is None and not any(map(_HEADING.search, table.columns)):
        table.notes += (read_as_names(source.name),)
    if table.columns[0] == "smiles" and not has_header:
        table.aliases = dict(zip(("column_1", "column_2"), table.columns, strict=False))
    table.hints[(named or table.columns)[0]] = "smiles"
    return table


def _lines(data: bytes) -> list[str]:
    lines = (line.decode("utf-8-sig", "replace") for line in data.splitlines())
    return [line for line in lines if line.strip() and not line.startswith("#")]


def _with_tabs(source: Source, width: int) -> Iterator[bytes]:
    """Cut each line at spaces into `width` cells. The last is a name, which may have spaces of its own."""
    for span, _ in spans(source, 0):
        rows = []
        for line in _lines(source.read(span.start, len(span))):
            fields = _FIELD.findall(line)
            rows.append("\t".join([*fields[: width - 1], " ".join(fields[width - 1 :])]) + "\n")
        yield "".join(rows).encode()


def read_sdf(source: Source) -> ColumnTable:
    """Each record gives its SMILES, its title as `name`, and its properties."""
    base = optional_module("rdkit.rdBase", needed_for="An SDF file", extra="smiles")
    chemistry = optional_module("rdkit.Chem", needed_for="An SDF file", extra="smiles")
    records = _RECORD_END.split(re.sub(r"\r\n?", "\n", source.text()))
    records = records if records[-1].strip() else records[:-1]
    with base.BlockLogs():
        rows = [_compound(source, number, record, chemistry) for number, record in enumerate(records, 1)]
    bad = [row for row, own in enumerate(rows, 1) if not own["smiles"]]
    if len(bad) == len(rows):
        raise InputError(f"RDKit finds no molecule in {source.name}. Check that it is SDF, and whole.")
    note = f"RDKit cannot read the molecule of record {listing(bad, 20)} in {source.name} (counting from 1)"
    notes = (f"{note}, so its SMILES is blank.",) if bad else ()
    return _table(source, list(dict.fromkeys(chain(*rows))), rows, notes=notes, hints={"smiles": "smiles"})


def _table(source: Source, names: list[str], rows: list[dict[str, str]], **about: Any) -> ColumnTable:
    limits.check_sheet(source.name, len(rows), len(names))
    columns = {name: cells.from_texts(row.get(name, "") for row in rows) for name in names}
    return held_table(source.name, columns, **about)


def _compound(source: Source, number: int, record: str, chemistry: Any) -> dict[str, str]:
    """RDKit reads only the molecule: its own reader of data lines can run on into the next record."""
    structure, *data = _MOLECULE_END.split(_PADDING.sub("", record))
    if len(data) > 1:
        raise InputError(f"Record {number:,} of {source.name} holds two molecules. End each with $$$$.")
    molecule = chemistry.MolFromMolBlock(structure + "M  END\n")
    row = {"smiles": "" if molecule is None else chemistry.MolToSmiles(molecule)}
    row["name"] = structure.partition("\n")[0].strip()
    for header, value in _DATA_ITEM.findall("".join(data)):
        name = (named[1] if (named := re.search("<(.*)>", header)) else header).strip()
        if not name.startswith("_"):  # RDKit's private properties.
            row[f"{name}_2" if fold_name(name) in ("smiles", "name") else name or "unnamed"] = value[1:]
    return row


def read_ris(source: Source) -> ColumnTable:
    import rispy

    text = _text(source)
    # rispy keeps only the first line of a repeated tag, unless it is told to make a list.
    tags = {tag: tag for tag in _TAGS}
    records = rispy.loads(text, mapping=tags, list_tags=set(tags) - {"TY"}, delimiter_tags_mapping={})
    _require_all(source, text, len(records))
    return _references(source, records, _RIS_COLUMNS)


def read_pubmed(source: Source) -> ColumnTable:
    records: list[dict[str, Any]] = []
    for tag, value in _PUBMED_FIELD.findall(_text(source).lstrip()):
        if tag == "PMID":
            records.append({})
        if tag in ("AID", "LID") and value.rstrip().endswith("[doi]"):
            records[-1]["DOI"] = value.split()[0]
        else:
            records[-1].setdefault(tag, []).append(value[:4] if tag == "DP" else " ".join(value.split()))
    return _references(source, records, _PUBMED_COLUMNS)


def _text(source: Source) -> str:
    """Exports that were joined have a byte order mark at the start of each."""
    return re.sub(r"\r\n?", "\n", source.text().replace("\ufeff", ""))


def _references(source: Source, records: list[Any], columns: dict[str, tuple[str, ...]]) -> ColumnTable:
    rows = []
    for record in records:
        lines = {tag: list(filter(None, [v] if isinstance(v, str) else v)) for tag, v in record.items()}
        row = {}
        for name, tags in columns.items():
            if tag := next(filter(lines.get, tags), None):
                row[name] = (" " if name in _PROSE else "; ").join(lines.pop(tag))
        rows.append(row | {tag: "; ".join(values) for tag, values in lines.items() if values})
    present = set(chain(*rows))
    names = [*filter(present.__contains__, _RIS_COLUMNS), *sorted(present - _RIS_COLUMNS.keys())]
    hints = {name: "text" if name in _PROSE else "aside" for name in names}
    return _table(source, names, rows, hints=hints if present.intersection(_PROSE) else {})


def _require_all(source: Source, text: str, count: int) -> None:
    """rispy passes over a record that lacks its first or last line."""
    marks = list(re.finditer(r"^(TY|ER) +-", text, re.MULTILINE))
    odd = (mark for place, mark in enumerate(marks) if mark[0] != ("TY  -", "ER  -")[place % 2])
    if len(marks) != 2 * count or not count:
        mark = next(odd, marks[-1] if marks else None)
        line = text.count("\n", 0, mark.start() if mark else 0) + 1
        raise InputError(
            f"{source.name} is not whole RIS near line {line:,}: each record starts with a line 'TY  - ' "
            "and ends with a line 'ER  - '. Mend it there, or export it again."
        )
