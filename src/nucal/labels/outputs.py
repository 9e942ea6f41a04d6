"""The files that nucal writes for a user. What cannot be made again is never lost, even with --force."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from nucal.labels import tools
from nucal.labels.picks import KEY, LABELLERS, PREDICTION, loosely, property_in
from nucal.labels.reading import Sheet, read_sheets
from nucal.messages import InputError, announce
from nucal.tables import writing
from nucal.tables.formats.source import open_source
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions, Table

_LARGE_BYTES, _LARGEST_LABELS_BYTES = 10**6, 10**8
_NO_PAGES = {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".pdf", ".png"}


class Outputs:
    """Made before any slow work, so that a name which cannot be used is refused at once."""

    def __init__(
        self,
        paths: Iterable[Path | None],
        report: Path | None = None,
        *,
        inputs: Iterable[Path | None] = (),
        force: bool,
        keep_old: bool = True,
    ) -> None:
        self._keep_old = keep_old
        if report is not None and (str(report) == "-" or report.suffix.lower() in _NO_PAGES):
            raise InputError(f"The report is a web page, not {str(report)!r}. End its name in .html.")
        self._inputs, self._force = [path for path in inputs if path is not None], force
        files = [path for path in (*paths, report) if path is not None]
        for path in () if force else files:
            if not self._is_input(path) and _holds_labels(path):
                raise InputError(
                    f"{path} already exists, and holds labels. Write to another name, "
                    "or add --force to replace it and keep a copy."
                )
        writing.check_outputs(files, self._inputs, force=force)

    def table(self, path: Path, columns: writing.Columns, pool: Table | None = None) -> None:
        """Write in the format that the name's ending asks for. Picks may be .json, for Label Studio."""
        if path.suffix.lower() == ".json" and KEY in columns:
            self.text(path, tools.import_json(columns, pool))
        else:
            self._write(writing.write_table, path, columns)

    def parts(self, path: Path, parts: Iterable[Any]) -> None:
        self._write(writing.write_parts, path, parts)

    def text(self, path: Path, text: str | bytes) -> None:
        self._write(writing.write_atomically, path, text)

    def _is_input(self, path: Path) -> bool:
        return any(writing.is_same_file(path, source) for source in self._inputs)

    def _write(self, write: Callable[..., None], path: Path, content: Any) -> None:
        """If this replaces an input or labels with something else, leave the old file beside it."""
        would_keep = self._force and self._keep_old and path.is_file()
        if not (would_keep and (self._is_input(path) or _holds_labels(path))):
            write(path, content, force=self._force)
            return
        names = (Path(f"{path}.bak{number}") for number in chain([""], count(2)))
        backup = next(name for name in names if not os.path.lexists(name))
        try:
            _copy(path, backup)
            write(path, content, force=self._force)
        finally:
            if backup.exists() and filecmp.cmp(backup, path, shallow=False):
                backup.unlink()
            elif backup.exists():
                held = "was an input" if self._is_input(path) else "held labels"
                announce([f"{path} {held}, so the old file is kept as {backup}."])


def file_name(who: str) -> str:
    return re.sub(r"[^\w@.-]", "_", who)


def path_for(path: Path, who: str) -> Path:
    """Return the name of a labeller's own file, such as picks-ann.csv."""
    return path.with_stem(f"{path.stem}-{file_name(who)}")


def _copy(path: Path, backup: Path) -> None:
    try:
        os.link(path.resolve(), backup)  # Takes no disk space; and `path` is replaced, never rewritten.
    except OSError:
        try:
            shutil.copy2(path, backup)
        except BaseException:
            backup.unlink(missing_ok=True)
            raise


def _holds_labels(path: Path) -> bool:
    """Tell whether a file may hold labels that someone has entered."""
    if not path.is_file() or path.suffix == ".html" or path.stat().st_size > _LARGEST_LABELS_BYTES:
        return False
    try:
        if _is_large_prediction(path):  # As sheets, millions of rows would take gigabytes.
            return False
        sheets = read_sheets(path, open_source(path), None, ReadOptions(), check_quotes=False)
    except (InputError, OSError):
        return False
    sheet = Sheet(path.name, [record for sheet in sheets for record in sheet.records])
    if tools.is_task_list(sheet.records):
        return any(map(tools.holds_labels, sheet.records))
    names = set(map(loosely, sheet.headings))
    ours = [name for name in sheet.headings if property_in(name) is not None or name == LABELLERS]
    if KEY not in names:
        return bool(ours or "label" in names) and not any(name.startswith(PREDICTION) for name in names)
    return not ours or any(cell.strip() for name in ours for cell in sheet.cells[name])


def _is_large_prediction(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".csv", ".tsv") and path.stat().st_size > _LARGE_BYTES:
        with suppress(InputError):
            names = read_table(path).columns
            return KEY not in map(loosely, names) and any(name.startswith(PREDICTION) for name in names)
    return False
