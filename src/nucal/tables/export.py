"""Tables on their way out, as CSV, TSV, xlsx or Parquet, with users' text kept as text."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from nucal.errors import InputError
from nucal.tables.writing import opened_atomically

# For each column's name, a list of its cells: text, Python numbers, or None for a blank.
Columns: TypeAlias = Mapping[str, list[Any]]

XLSX_ROWS = 1_048_575
XLSX_CELL_CHARACTERS = 32_767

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
    suffix = path.suffix.lower()
    with opened_atomically(path, force=force) as file:
        if suffix == ".xlsx":
            file.write(_workbook(columns))
        elif suffix == ".parquet":
            _write_parquet(file, columns)
        else:
            _write_text(file, columns, "\t" if suffix == ".tsv" else ",")


def csv_lines(columns: Columns, separator: str = ",") -> Iterator[str]:
    """Yield the header and each row as a line of CSV, with formulas escaped."""
    rows: Iterable[Iterable[Any]] = chain([columns], zip(*columns.values(), strict=True))
    return (separator.join(map(_field, row)) + "\n" for row in rows)


def _field(cell: Any) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = escape(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_text(file: BinaryIO, columns: Columns, separator: str) -> None:
    # Excel garbles accents without a byte order mark, but some programs trip over one: so only when needed.
    if not all(cell.isascii() for cell in chain(columns, *columns.values()) if isinstance(cell, str)):
        file.write("\ufeff".encode())
    file.writelines(line.encode("utf-8", "replace") for line in csv_lines(columns, separator))


def _write_parquet(file: BinaryIO, columns: Columns) -> None:
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(dict(columns)), file)


def _workbook(columns: Columns) -> bytes:
    import xlsxwriter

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
            _write_cell(sheet, 0, place, name, heading)
            for row, cell in enumerate(cells, start=1):
                _write_cell(sheet, row, place, cell, text)
    return buffer.getvalue()


def _write_cell(sheet: Any, row: int, column: int, cell: Any, text_format: Any) -> None:
    if cell is None or cell == "":
        sheet.write_blank(row, column, None, text_format)
    elif not isinstance(cell, str):
        sheet.write_number(row, column, cell)
    elif len(cell) > XLSX_CELL_CHARACTERS:
        sheet.write_string(row, column, cell[: XLSX_CELL_CHARACTERS - 1] + "…", text_format)
    else:
        sheet.write_string(row, column, cell, text_format)
