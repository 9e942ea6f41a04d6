"""One sheet of an xlsx workbook. Formulas are never run: their saved results are read."""

import io
import re
from functools import reduce
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nucal.messages import InputError, listing, unknown_name
from nucal.pools import Held
from nucal.tables import cells, limits
from nucal.tables.columnar import ColumnTable
from nucal.tables.formats.grid import HEAD_ROWS, find_layout, grid_table
from nucal.tables.formats.source import Source, in_pieces
from nucal.tables.table import ReadOptions

Sheet = list[list[Any]]

_FILLED_CELL = re.compile(rb"""c [^<>]{0,200}?\br=["']([A-Za-z]{1,7})([0-9]{1,12})["'][^<>/]{0,200}>""")
_ERROR_CELL = re.compile(
    rb"""c (?=[^<>]{0,200}?\bt=["']e["'])"""
    rb"""[^<>]{0,200}?\br=["']([A-Za-z]{1,7})([0-9]{1,12})["'][^<>/]{0,200}>"""
    rb"\s*(?:<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?\s*)?<(?:\w+:)?v>([^<]+)"
)
_MAIN_SHEET_FACTOR = 5
_AS_TEXT = b'<xf numFmtId="49" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>'


def read_workbook(source: Source, options: ReadOptions) -> ColumnTable:
    _check_size(source)
    with source.parsed(CalamineError) as file, CalamineWorkbook.from_filelike(file) as book:
        title, rows, notes = _chosen_sheet(source.name, book, options.sheet)
    if options.error_cells:  # calamine gives cells such as #DIV/0! as blanks.
        with source.archive() as archive:
            for letters, number, text in _ERROR_CELL.findall(archive.read(_part_of(archive, title))):
                rows[int(number) - 1][_column_number(letters) - 1] = text.decode(errors="replace")
    layout = find_layout(source.name, (list(map(cells.spell, row)) for row in rows), options)
    layout.notes[:0] = notes
    body = zip(*rows[layout.first_data_row :], strict=True)
    columns = (cells.from_values([None if cell == "" else cell for cell in column]) for column in body)
    block = pa.table({str(place): column for place, column in enumerate(columns)})
    return grid_table(source, [Held([block])], layout, None)


def _part_of(archive: ZipFile, title: str) -> str:
    book, links = (fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _chosen_sheet(name: str, book: CalamineWorkbook, wanted: str | None) -> tuple[str, Sheet, list[str]]:
    """Take the `wanted` sheet, else that of picks, else the one that is far larger than any other."""
    every = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        titles = [sheet.name for sheet in every if sheet.visible == SheetVisibleEnum.Visible]
    elif not (titles := [sheet.name for sheet in every if sheet.name.casefold() == wanted.casefold()]):
        raise unknown_name("sheet", wanted, [sheet.name for sheet in every])
    sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
    sizes = {title: sum(len(row) - row.count("") for row in rows) for title, rows in sheets.items()}
    titles = sorted(filter(sizes.__getitem__, sizes), key=sizes.__getitem__, reverse=True)
    if not titles:
        raise limits.empty(name)
    likely = [title for title in titles if any("nucal_label" in row for row in sheets[title][:HEAD_ROWS])]
    likely = likely or [title for title in titles if _MAIN_SHEET_FACTOR * sizes[title] > sizes[titles[0]]]
    if len(likely) > 1:
        raise InputError(f"{name} has tables on the sheets {listing(likely)}. Choose one with --sheet.")
    note = f"Read the sheet {likely[0]!r} of {name}. For another, use --sheet."
    return likely[0], sheets[likely[0]], [note] * (len(titles) > 1)


def _check_size(source: Source) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell could use up all memory."""
    with source.archive() as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check_unpacked(source.name, source.size, size, limits.MAX_WORKBOOK_BYTES)
        for member in members:
            height, width, tail = 0, 0, b""
            with archive.open(member) as file:
                for piece in in_pieces(file):
                    if found := _FILLED_CELL.findall(tail + piece):
                        letters, numbers = map(set, zip(*found, strict=True))
                        height = max(height, *map(int, numbers))
                        width = max(width, *map(_column_number, letters))
                        limits.check_sheet(source.name, height, width, "Clear stray cells, or save as CSV.")
                    tail = piece[-500:]


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)


def with_other_sheets(single: bytes, former: bytes) -> bytes:
    """Return the workbook `former` with its sheet of picks replaced by the one sheet of `single`.

    Its other sheets are copied byte for byte, and so keep their formulas, formats and charts.
    """
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(former)) as book:
            if len(book.sheet_names) < 2:
                return single
            title, *_ = _chosen_sheet("The workbook", book, None)
    except CalamineError:  # It is a workbook only by name.
        return single
    with ZipFile(io.BytesIO(single)) as ours, ZipFile(io.BytesIO(former)) as theirs:
        parts = {name: theirs.read(name) for name in theirs.namelist()}
        target = _part_of(theirs, title)
        sheet = ours.read("xl/worksheets/sheet1.xml")
        texts = re.findall(rb"<si>(.*?)</si>", ours.read("xl/sharedStrings.xml"), re.DOTALL)
    sheet = re.sub(rb't="s"><v>(\d+)</v>', lambda at: b't="inlineStr"><is>%s</is>' % texts[int(at[1])], sheet)
    style = b""
    if found := re.search(rb"<cellXfs[^>]*>(.*?)</cellXfs>", parts.get("xl/styles.xml", b""), re.DOTALL):
        styles = found[1] if _AS_TEXT in found[1] else found[1] + _AS_TEXT
        listed = b'<cellXfs count="%d">%s</cellXfs>' % (styles.count(b"<xf "), styles)
        parts["xl/styles.xml"] = parts["xl/styles.xml"].replace(found[0], listed)
        style = b' s="%d"' % styles.partition(_AS_TEXT)[0].count(b"<xf ")
    parts[target] = re.sub(rb'(<c r="\w+") s="\d+"', rb"\1" + style, sheet).replace(b' tabSelected="1"', b"")
    # Excel rebuilds its list of formulas if there is none, but calls a file damaged if it is out of date.
    parts.pop("xl/calcChain.xml", None)
    for name in ("[Content_Types].xml", "xl/_rels/workbook.xml.rels"):
        parts[name] = re.sub(rb"<[^<>]*calcChain[^<>]*/>", b"", parts[name])
    with ZipFile(merged := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return merged.getvalue()
