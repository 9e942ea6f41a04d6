"""Writing files whole or not at all, and tables as CSV, TSV, xlsx or Parquet whose text stays text."""

import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from nucal.messages import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = (), *, force: bool) -> None:
    """Refuse, before any slow work, outputs that could not be written or would destroy something."""
    sources = [path for path in inputs if path is not None]
    seen: list[Path] = []
    for path in outputs:
        if path is None or _is_device(path):
            continue
        if any(is_same_file(path, other) for other in seen):
            raise InputError(f"Two outputs would both be written to {path}. Give each its own name.")
        if not force and any(is_same_file(path, source) for source in sources):
            raise InputError(
                f"{path} is an input of this command. Write to another name, or add --force to replace it."
            )
        if path.suffix.lower() == ".parquet" and any(_real(s) in _real(path).parents for s in sources):
            raise InputError(f"{path} would become part of the folder that is read. Write it outside.")
        _check_place(path, force)
        seen.append(path)


def make_folder(path: Path) -> None:
    """Create a folder for outputs, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot make the folder {path}: {reason}. Choose another place.") from error


def write_atomically(path: str | os.PathLike[str], data: bytes | str, *, force: bool) -> None:
    """Write `data` (text as UTF-8) to `path`. If that fails, any file that was there stays whole."""
    with opened_atomically(Path(path), force=force) as file:
        file.write(data.encode("utf-8", "replace") if isinstance(data, str) else data)


@contextmanager
def opened_atomically(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """Yield a file whose contents take the name `path` only if the block ends well."""
    try:
        with path.open("wb") if _is_device(path) else _draft_of(path, force) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there was changed. "
            "Make room, close any program that has the file open, or write somewhere else."
        ) from error


@contextmanager
def _draft_of(path: Path, force: bool) -> Iterator[BinaryIO]:
    _check_place(path, force)
    final = _real(path)  # Through a symbolic link, not over it.
    draft = final.with_name(f".nucal-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _check_place(path, force)  # Again: the name may have been taken in the meantime.
        os.replace(draft, final)
        _sync_folder(final.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a new name outlast a power cut. Windows and some file systems do not open or sync folders."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _check_place(path: Path, force: bool) -> None:
    final = _real(path)
    if final.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {final.parent}. Create it first.")
    if final.exists() and not force:
        raise InputError(f"{path} already exists. Write to another name, or add --force to replace it.")
    if not os.access(final.parent, os.W_OK) or (final.exists() and not os.access(final, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied. Write somewhere else.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def is_same_file(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else _real(path) == _real(other)


def _is_device(path: Path) -> bool:
    """Tell whether `path` is something like /dev/null or a pipe, which must not be replaced by a file."""
    return path.is_char_device() or path.is_fifo()


# For each column's name, a list of its cells: text, Python numbers, or None for a blank.
Columns: TypeAlias = Mapping[str, list[Any]]

XLSX_ROWS = 1_048_575
XLSX_CELL_CHARACTERS = 32_767
_HELD_BYTES = 2**25

# Names that promise a format which is not written. Any other unknown ending gets CSV.
_UNWRITTEN = {".xls", ".xlsm", ".ods", ".json", ".jsonl", ".npy", ".npz", ".gz", ".zip", ".html"}

# Apostrophes that are already there count too, so that the escape can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_SIGNED_NUMBER = re.compile(r" *[+-][.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?%? *")
# Whichever separator a spreadsheet splits on, no part of a cell may become a cell of its own.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def escape(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _is_risky(cell) else cell


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and _is_risky(cell[1:]) else cell


def _is_risky(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell)


def check_format(path: Path | None, rows: int = 0) -> None:
    """Refuse a name whose format `write_table` does not write, or that cannot hold `rows` rows."""
    suffix = path.suffix.lower() if path else ""
    if suffix in _UNWRITTEN:
        raise InputError(f"Cannot write {path} as {suffix}. End its name in .csv, .tsv, .xlsx or .parquet.")
    if suffix == ".xlsx" and rows > XLSX_ROWS:
        raise InputError(
            f"Cannot write {rows:,} rows to {path}: a sheet holds {XLSX_ROWS:,}. Use .csv or .parquet."
        )


def write_table(path: Path, columns: Columns, *, force: bool) -> None:
    """Write `columns` atomically, in the format that the name's ending asks for."""
    check_format(path, max(map(len, columns.values())))
    write_parts(path, [as_part(path, columns)], force=force)


def as_part(path: Path, columns: Columns, first_row: int = 0) -> Any:
    """Return some rows of a table in the compact form that `write_parts` takes for this name's format."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return columns
    if suffix == ".parquet":
        import pyarrow

        return pyarrow.table(dict(columns))
    lines = csv_lines(columns, "\t" if suffix == ".tsv" else ",")
    return "".join(islice(lines, first_row > 0, None)).encode("utf-8", "replace")


def write_parts(path: Path, parts: Iterable[Any], *, force: bool) -> None:
    """Write a table atomically from its parts, holding one at a time unless it is a workbook."""
    write = {".xlsx": _write_workbook, ".parquet": _write_parquet}.get(path.suffix.lower(), _write_text)
    with opened_atomically(path, force=force) as file:
        write(file, iter(parts))


def csv_lines(columns: Columns, separator: str = ",") -> Iterator[str]:
    """Yield the header and each row as a line of CSV, with formulas escaped."""
    rows: Iterable[Iterable[Any]] = chain([columns], zip(*columns.values(), strict=True))
    return (separator.join(map(_field, row)) + "\n" for row in rows)


def _field(cell: Any) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = escape(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_text(file: BinaryIO, parts: Iterator[bytes]) -> None:
    """Excel garbles accents without a byte order mark, but some programs trip over one: so only if needed."""
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as spool:
        is_ascii = True
        for part in parts:
            is_ascii &= part.isascii()
            spool.write(part)
        file.write(b"" if is_ascii else "\ufeff".encode())
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _write_parquet(file: BinaryIO, parts: Iterator[Any]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    first = next(parts)  # Its numbers may all be blank, which leaves them with no type.
    schema = pa.schema(f.with_type(pa.float64()) if f.type == pa.null() else f for f in first.schema)
    with parquet.ParquetWriter(file, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part.cast(schema))


def _write_workbook(file: BinaryIO, parts: Iterator[Columns]) -> None:
    import xlsxwriter

    columns: dict[str, list[Any]] = {}
    for name, cells in chain.from_iterable(part.items() for part in parts):
        columns.setdefault(name, []).extend(cells)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # So that equal tables give equal bytes.
        sheet = book.add_worksheet("nucal")
        sheet.freeze_panes(1, 0)
        # Blank cells are formatted as text too, so that a label typed as 007 or 1-2 stays as typed.
        text = book.add_format({"num_format": "@"})
        heading = book.add_format({"num_format": "@", "bold": True})
        for place, (name, cells) in enumerate(columns.items()):
            width = max(len(str(cell)) for cell in [name, *cells[:200]])
            sheet.set_column(place, place, min(width + 3, 60))
            for row, cell in enumerate([name, *cells]):
                if cell is None or cell == "":
                    sheet.write_blank(row, place, None, text)
                elif isinstance(cell, str):
                    is_long = len(cell) > XLSX_CELL_CHARACTERS
                    fitting = cell[: XLSX_CELL_CHARACTERS - 1] + "…" if is_long else cell
                    sheet.write_string(row, place, fitting, text if row else heading)
                else:
                    sheet.write_number(row, place, cell)
    file.write(buffer.getvalue())
