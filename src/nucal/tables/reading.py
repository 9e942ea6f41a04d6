"""From a path, a frame or an array to a `Table`. Each reader is imported only when it is needed."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nucal.messages import InputError
from nucal.tables.formats.arrays import ArrayTable, read_npy, read_npz
from nucal.tables.formats.source import PICKLE, Source, open_source, refused
from nucal.tables.formats.unicode import as_utf8
from nucal.tables.table import AS_FOUND, ReadOptions, Table

_REFUSED_STARTS = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): PICKLE,
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected Excel file",
    (b"%PDF-",): "a PDF",
    (b"\x89HDF",): "an HDF5 file",
    (b"ARROW1",): "an Arrow file",
    (b"SQLite format",): "a database",
    (b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY", b"7z\xbc\xaf"): "packed with something other than gzip",
}
# Ovid and Cochrane put a few lines above the first record. An open quote there would be a cell of CSV.
_RIS = re.compile(r'\s*+(?:(?:[^"\r\n]|"[^"\r\n]*")++\s++){0,12}?TY +- ')
_SDF = re.compile(r"(?:[^\r\n]*(?:\r\n|\r|\n)){3}[ \d]{6,}V[23]000")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^\r\n]*"\s*:')
# Read as a table, each of their lines would be a row.
_OTHER_REFERENCES = {
    r"FN .*\s+VR 1": "Web of Science's plain",
    r"%0 \w.*\s+%": "EndNote's",
    r"(?:[^\n@,]*\n){0,6}@[A-Za-z]+\s*\{[^\n]*\s+\w+\s*=": "BibTeX",
}


def read_table(source: Any, options: ReadOptions = AS_FOUND) -> Table:
    """Read a file ("-" is standard input), a folder, a data frame, texts or an array."""
    if isinstance(source, Table):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        table = _read_path(path, options) if path else ArrayTable("The pool", source)
    except OSError as error:
        cause = f"Cannot read {os.fspath(source)!r}: {error.strerror or error}"
        raise InputError(f"{cause}. Check the path, and that the file is whole.") from error
    # A file's array with named fields is a frame too.
    if isinstance(table, ArrayTable) and (is_frame(table.data) or _holds_texts(source)):
        from nucal.tables.formats.frames import read_frame, read_texts

        table = read_frame(table.data) if is_frame(table.data) else read_texts(source)
    table = replace(table, options=options).transposed() if options.transpose else table
    return replace(table, path=path, options=options)


def is_frame(data: Any) -> bool:
    """Tell a pandas, polars, Arrow or Dask table, or one column of it, without importing any of them."""
    libraries = {kind.__module__.split(".")[0] for kind in type(data).__mro__}
    if libraries & {"dask", "dask_expr"}:
        return not hasattr(data, "chunks")
    has_fields = bool(getattr(getattr(data, "dtype", None), "names", None))
    return has_fields or bool(libraries & {"pandas", "polars", "pyarrow"})


def _holds_texts(data: Any) -> bool:
    """Tell a list of texts, or of chats, which are lists of records."""
    is_flat = isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim == 1)
    return is_flat and any(
        isinstance(row, str) or (isinstance(row, list) and row and isinstance(row[0], dict)) for row in data
    )


def _read_path(path: Path, options: ReadOptions) -> Table:
    if path.is_dir():
        from nucal.tables.formats import folders, frames

        return frames.read_folder(path) or folders.read_files(path, options.encoding)
    source = open_source(path)
    start = source.read(0, 16)
    if start.startswith(b"\x93NUMPY"):
        return read_npy(source)
    if start.startswith(b"PK\x03\x04"):
        return _read_archive(source, options)
    if start.startswith(b"PAR1\x15") or source.suffix in (".parquet", ".pq"):
        from nucal.tables.formats.frames import read_parquet

        return read_parquet(source.name, [(source, {})])
    if source.suffix in (".pkl", ".pickle", ".joblib"):
        raise refused(source, PICKLE)
    for starts, kind in _REFUSED_STARTS.items():
        if start.startswith(starts):
            raise refused(source, kind)
    if source.suffix in (".npy", ".npz"):
        raise refused(source, f"not the {source.suffix} file that its name says")
    source, notes = as_utf8(source, options.encoding)
    table = _read_text(source, options)
    return replace(table, notes=(*notes, *table.notes))


def _read_text(source: Source, options: ReadOptions) -> Table:
    from nucal.tables.formats import delimited, records

    head = source.read(0, 4096).decode("utf-8-sig", "replace")
    if source.suffix == ".ris" or _RIS.match(head):
        return records.read_ris(source)
    if re.match(r"\s*PMID- *\d", head):
        return records.read_pubmed(source)
    if source.suffix in (".sdf", ".sd") or _SDF.match(head):
        return records.read_sdf(source)
    if source.suffix in (".smi", ".smiles", ".ism", ".can", ".cxsmiles"):
        return records.read_smi(source, options)
    if source.suffix in (".json", *records.JSON_LINES) or _JSON.match(head):
        return records.read_json(source)
    for start, kind in _OTHER_REFERENCES.items():
        if re.match(start, head.lstrip()):
            raise InputError(f"{source.name} holds references in {kind} format. Export them as RIS or CSV.")
    table = delimited.read_delimited(source, options)
    if {"PT", "AU", "TI", "AB"} <= set(table.columns):  # Web of Science's tags.
        table.hints = dict.fromkeys(table.columns, "aside") | {"TI": "text", "AB": "text"}
    return table


def _read_archive(source: Source, options: ReadOptions) -> Table:
    with source.archive() as archive:
        members = archive.namelist()
    if all(member.endswith(".npy") for member in members):
        return read_npz(source)
    if "xl/workbook.xml" not in members:
        raise InputError(f"{source.name} is a zip file, but not xlsx or .npz. Unpack it, or save it as xlsx.")
    from nucal.tables.formats.workbook import read_workbook

    return read_workbook(source, options)
