"""The labelling page's journal, which is a stored format, and the merging of a picks file with it.

The journal holds each version of each line of the picks file, as cells by heading, less the pool's own. So
a line finds its row as any line of picks does, by its key. In the file, a line names the version that it
shows. A cell that still equals that version is no edit, however long ago the file was opened.
"""

import hashlib
import json
import math
import os
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nucal.labels.files import LabelFile, find_columns, read_label_file, whole_number
from nucal.labels.picks import ANSWER, KEY, ROW, label_heading, loosely, property_in
from nucal.labels.reading import Reading, Sheet
from nucal.labels.spreadsheets import fits, fragility
from nucal.labels.values import class_of, read_labels, trimmed
from nucal.messages import InputError, announce, plural
from nucal.tables.notation import read_number
from nucal.tables.writing import escape, unescape, write_atomically

Cells = dict[str, str]  # By heading. Blanks may be left out.

FORMAT = 1
LISTED, SKIPPED, WITHDRAWN = "listed", "skipped", "withdrawn"


@dataclass(frozen=True)
class Version:
    number: int  # From 1.
    line: int  # The number of the line's first version.
    cells: Cells
    state: str = LISTED
    who: str = ""
    time: float = field(default_factory=time.time)


def beside(path: Path, ending: str) -> Path:
    """Return the hidden file that belongs to a picks file."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.{ending}")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Journal:
    """All of a journal, in memory. Only the holder of the picks file's lock may append.

    On disk each append is one line of JSON, so a reader needs no lock, and a crash can tear only the last.
    """

    def __init__(self, picks: Path) -> None:
        self.path = beside(picks, "journal")
        self.start_afresh()
        try:
            self._load(self.path.read_bytes() if self.path.exists() else b"")
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"Cannot read the page's journal {self.path}: {error}. If you move it away, the "
                "labels file alone carries on."
            ) from error

    def start_afresh(self) -> None:
        """Forget everything. On disk, that happens with the next append."""
        self.versions: list[Version] = []
        self.lines: dict[int, Version] = {}  # The latest version of each.
        self.withdrawn: dict[str, int] = {}  # Lines by key, for their rows to take up again.
        self.seen: dict[str, dict[int, Cells]] = defaultdict(dict)  # What `Merge` last met on a line.
        self.settings: dict[str, Any] = {"name": f"j{secrets.token_hex(3)}", "written": 0}
        self._size = 0  # Of the whole lines on disk.

    @property
    def is_ahead(self) -> bool:
        """Whether it has versions that were never written to the picks file."""
        return bool(len(self.versions) > self.settings["written"])

    @property
    def listed(self) -> list[Version]:
        return [version for version in self.lines.values() if version.state != WITHDRAWN]

    @property
    def tasks(self) -> dict[str, str]:
        """What the page was told that the labels are: by property, or else under ""."""
        return {column: task for column, task in self.settings.get("tasks", {}).items() if task}

    def stamp(self, version: Version) -> str:
        """Return a version's number with the journal's name, as text that no spreadsheet changes."""
        return f"{self.settings['name']}-{version.number}"

    def filled(self, line: int, cells: Cells) -> Cells:
        """Return a line's cells with its stamp, and with a cell for each label even if that is blank."""
        blanks = dict.fromkeys([ROW, *map(label_heading, self.settings.get("tasks", [""]))], "")
        return blanks | cells | {ANSWER: self.stamp(self.lines[line])}

    def version(self, stamp: str) -> Version | None:
        name, _, digits = stamp.strip().lower().partition("-")
        number = whole_number(digits) if name == self.settings["name"] else None
        return self.versions[number - 1] if number and number <= len(self.versions) else None

    def append(
        self, versions: Iterable[Version] = (), seen: Iterable[tuple[str, int, Cells]] = (), **settings: Any
    ) -> None:
        """Return once all of this is on disk. If that fails, none of it is."""
        changed = {
            name: value for name, value in settings.items() if (name, value) not in self.settings.items()
        }
        versions, seen = list(versions), list(seen)
        line = _line(versions, seen, changed)
        try:
            if self._size and self.path.exists() and self.path.stat().st_size >= self._size:
                with self.path.open("r+b") as file:
                    file.seek(self._size)
                    if b"\n" in file.read():  # This takes a drive without locks.
                        raise InputError(f"Another nucal label has written to {self.path}. Stop this one.")
                    file.truncate(file.seek(self._size))
                    file.write(line)
                    file.flush()
                    os.fsync(file.fileno())
                self._size += len(line)
            else:  # It is new, or was deleted meanwhile.
                met = [(name, *item) for name, editions in self.seen.items() for item in editions.items()]
                whole = _line(self.versions, met, self.settings | {"format": FORMAT}) + line
                write_atomically(self.path, whole, force=True)
                self._size = len(whole)
        except OSError as error:
            raise InputError(
                f"Cannot write the page's journal {self.path}: {error.strerror}. Is the disk full?"
            ) from error
        self._remember(versions, seen, changed)

    def _remember(
        self, versions: list[Version], seen: list[tuple[str, int, Cells]], settings: dict[str, Any]
    ) -> None:
        self.versions += versions
        for version in versions:
            self.lines[version.line] = version
            if version.state == WITHDRAWN:
                self.withdrawn[version.cells[KEY]] = version.line
            elif self.withdrawn.get(version.cells[KEY]) == version.line:
                del self.withdrawn[version.cells[KEY]]
        self.settings = self.settings | settings
        for name, edition, cells in seen:
            self.seen[name][edition] = cells

    def _load(self, content: bytes) -> None:
        self._size = content.rfind(b"\n") + 1
        for entry in map(json.loads, content[: self._size].splitlines()):
            if entry["settings"].get("format", FORMAT) > FORMAT:
                raise ValueError("it is of a later release. Upgrade nucal")
            self._remember([Version(**v) for v in entry["versions"]], entry["seen"], entry["settings"])


def _line(versions: list[Version], seen: list[tuple[str, int, Cells]], settings: dict[str, Any]) -> bytes:
    entry = {"settings": settings, "versions": list(map(vars, versions)), "seen": seen}
    return json.dumps(entry).encode() + b"\n"


@dataclass(frozen=True)
class _Line:
    """A line of the picks file."""

    cells: Cells  # Its own, under the journal's headings.
    copies: Cells  # Those that it has from the pool.
    version: Version | None  # The one that its stamp names.
    marks: list[tuple[Any, ...]]


class Merge:
    """One reading of a picks file, which gives the journal's lines with the file's edits made to them.

    A spreadsheet never learns of later versions, so what was last `seen` on each of its lines is kept, and a
    second save repeats no edit. Its edition, the latest version that it shows, tells it from other copies.
    """

    def __init__(self, path: Path, journal: Journal, *, is_running: bool = False) -> None:
        self.path, self._journal, self._is_running = path, journal, is_running
        self.is_ours = True  # False for another campaign's file, which is then read as it stands.
        self.seen: list[tuple[str, int, Cells]] = []
        self.clashes: list[str] = []

    def files(self, reading: Reading) -> list[LabelFile]:
        files = read_label_file(self.path, reading, lambda sheets: self._merged(sheets, reading))
        return [replace(file, tasks=self._journal.tasks) for file in files] if self.is_ours else files

    def _lines(self, sheet: Sheet, reading: Reading) -> Iterator[_Line]:
        file, own = find_columns(sheet, reading), {}
        copied = {name: sheet.cells[name] for name in sheet.headings if name in file.own.values()}
        labels = {heading: label_heading(name) for name, heading in file.headings.items()}
        for name in (name for name in sheet.headings if name not in copied):
            heading = labels.get(name, loosely(name) if loosely(name).startswith("nucal_") else name)
            own[heading] = list(map(unescape, sheet.cells[name]))
        versions = list(map(self._journal.version, own.get(ANSWER, [""] * len(sheet.records))))
        decimal = reading.options.decimal or self._journal.settings.get("decimal")
        for name in file.headings:
            heading = label_heading(name)
            if (task := self._journal.tasks.get(name)) != "classification":
                shown = [version.cells.get(heading, "") if version else None for version in versions]
                own[heading] = list(_with_points(sheet, own[heading], shown, decimal, task))
        for line, version in enumerate(versions):
            cells, copies = ({name: part[name][line] for name in part} for part in (own, copied))
            row = whole_number(cells.get(ROW, ""))
            if not (cells.get(KEY) or copies.get(reading.id or "")) and row in range(len(reading.pool)):
                cells[KEY] = reading.keys.of([int(row or 0)])[0]
            yield _Line(cells, copies, version, _marks(cells | copies, reading.id))

    def _merged(self, sheets: list[Sheet], reading: Reading) -> list[Sheet]:
        journal = self._journal
        lines = _by_name(line for sheet in sheets for line in self._lines(sheet, reading))
        edition = max((line.version.number for line in lines.values() if line.version), default=0)
        is_stamped = any(line.cells.get(ANSWER) for line in lines.values())
        is_known = 2 * len(lines.keys() & journal.seen.keys()) > len(lines)
        self.is_ours, self.clashes = edition > 0 or is_known or (self._is_running and not is_stamped), []
        self.seen = [
            (name, edition, line.cells)
            for name, line in lines.items()
            if not line.version or name in journal.seen or _edits(line.cells, [line.version.cells])
        ]
        if not (self.is_ours and journal.versions):
            return sheets

        _refuse_renumbered_copies(self.path, [line.cells for line in lines.values()])
        latest = reversed(journal.lines.values())  # So that the first line with a mark keeps it.
        by_mark = {mark: version for version in latest for mark in _marks(version.cells, reading.id)}
        now = {version.line: dict(version.cells) for version in journal.listed}
        copies, added, behind = {}, [], 0
        for name, line in lines.items():
            cells, version, seen = line.cells, line.version, journal.seen.get(name, {})
            if version and cells.get(KEY, "").strip().lower() not in ("", version.cells[KEY]):
                version = None  # The stamp was copied from another line.
            if (found := version or next(filter(None, map(by_mark.get, line.marks)), None)) is None:
                added.append(line.copies | _escaped(cells | {ANSWER: ""}))
                continue
            number, current = found.line, journal.lines[found.line].cells
            earlier = [version.cells] if version else [v.cells for v in journal.versions if v.line == number]
            blank: list[Cells] = [] if version else [{}]
            bases = [seen[edition]] if edition in seen else [*earlier, *seen.values(), *blank]
            if edits := self._taken(cells, bases, now.get(number, {}), current[ROW]):
                now[number] = now.get(number, current) | edits
            copies[number] = line.copies
            behind += _labels_differ(cells, now.get(number, {}))

        records = {number: _escaped(journal.filled(number, cells)) for number, cells in now.items()}
        lacking = [record for number, record in records.items() if number not in copies]
        behind += sum(_labels_differ(record, {}) for record in lacking)
        name = sheets[0].name if sheets else self.path.name
        note = (
            f"{name} is behind the labelling page's journal in {plural(behind, 'row')}, and the journal was "
            f"followed. To remove a label, blank its cell. To use the file alone, delete {journal.path}."
        )
        listed = [*(records[number] | copies[number] for number in copies if number in records), *added]
        merged = Sheet(name, listed, (note,) * bool(behind and not self._is_running))
        unseen = Sheet(f"the journal of {self.path.name}", lacking, is_unseen=True)
        return [sheet for sheet in (merged, unseen) if sheet.records]

    def _taken(self, cells: Cells, bases: list[Cells], now: Cells, row: str) -> Cells:
        """Return the edits to make. Where both changed a label the file wins, unless it only blanked it."""
        taken = {}
        for heading, cell in _edits(cells, bases).items():
            ours = now.get(heading, "")
            is_clash = not any(is_same_cell(ours, base.get(heading, "")) for base in bases)
            if is_same_cell(cell, ours):
                continue
            if trimmed(cell) or not is_clash:
                taken[heading] = cell
            if is_clash and property_in(heading) is not None:
                self.clashes.append(
                    f"Row {row} was changed both on the page, to {_quoted(ours)}, and in {self.path.name}, "
                    f"to {_quoted(cell)}. It now has {_quoted(taken.get(heading, ours))}."
                )
        return taken


def read_with_journal(path: Path, reading: Reading) -> list[LabelFile]:
    """Read a labels file, with any answers that the page has saved and the file lacks."""
    try:
        journal = Journal(path) if path.is_file() and beside(path, "journal").exists() else None
    except InputError as error:
        announce([f"{path} may lack answers that the labelling page has saved. {error}"])
        journal = None
    if not journal:
        warn_if_renamed(path, files := read_label_file(path, reading))
        return files
    if not journal.is_ahead and journal.settings.get("digest") == digest(path.read_bytes()):
        return [replace(file, tasks=journal.tasks) for file in read_label_file(path, reading)]
    merge = Merge(path, journal)
    files = merge.files(reading)
    announce(merge.clashes)
    if journal.is_ahead and not merge.is_ours:
        lost = f"The labelling page saved answers for another file called {path}, and never wrote them there."
        announce([f"{lost} They are not used. Running nucal label on it puts them in a file."])
    return files


def warn_if_renamed(path: Path, files: list[LabelFile]) -> None:
    """A journal stays with the old name, and may have labels that the file never got or has lost."""
    stamps = {entry.asking.stamp for file in files for entry in file.entries if entry.asking.stamp}
    for hidden in beside(path, "journal").parent.glob(".?*.journal") if stamps else ():
        if (former := hidden.with_name(hidden.stem[1:])).exists():
            continue
        with suppress(InputError):  # One that cannot be read is most likely another file's.
            journal = Journal(former)
            edition = max((old.number for old in map(journal.version, stamps) if old), default=math.inf)
            if later := sum(new.number > edition and _labels_differ(new.cells, {}) for new in journal.listed):
                lack = f"{path} was called {former.name}, and lacks {plural(later, 'later label')}"
                announce([f"{lack} that the page saved. To have them, give the file that name again."])


def is_same_cell(cell: str, original: str) -> bool:
    """Tell whether only a spreadsheet has changed a cell. Rounding counts as the user's doing."""
    cell, original = trimmed(cell), trimmed(original)
    if class_of(cell) == class_of(original):
        return True
    numbers = read_number(cell), read_number(cell.replace(",", ".")), read_number(original)
    if own := numbers[-1]:
        return any(n and n[1] == own[1] and math.isclose(n[0], own[0], rel_tol=1e-9) for n in numbers[:2])
    return fragility(original) == "date" and fits(cell, original)


def _with_points(
    sheet: Sheet, cells: list[str], shown: list[str | None], decimal: str | None, task: str | None
) -> Iterator[str]:
    """Yield labels with decimal points, as they will stand beside the journal's. `shown` are the page's.

    The points that the page wrote itself say nothing of what is meant by a comma that was typed since.
    """
    is_kept = [old is not None and is_same_cell(new, old) for new, old in zip(cells, shown, strict=True)]
    typed = ["" if kept and "," not in cell else cell for cell, kept in zip(cells, is_kept, strict=True)]
    labels = read_labels(sheet.name, typed, sheet.separator, decimal, cells if sheet.separator == ";" else ())
    for cell, old, kept, label in zip(cells, shown, is_kept, labels, strict=True):
        if not label.doubt:
            yield label.plain if label.is_number and set(label.text) & set(".,") else cell
        elif not kept and task == "regression" and any(is_kept):
            raise InputError(label.doubt)
        else:
            yield str(old) if kept else cell


def _edits(cells: Cells, bases: list[Cells]) -> Cells:
    """Return the cells that no base has. A column of the user's own that is gone counts as blank."""
    dropped = {heading: "" for heading in bases[0] if not heading.startswith("nucal_")}
    return {
        heading: cell
        for heading, cell in (dropped | cells).items()
        if heading not in (ROW, KEY, ANSWER)
        and not any(cell == (old := base.get(heading, "")) or is_same_cell(cell, old) for base in bases)
    }


def _refuse_renumbered_copies(path: Path, lines: list[Cells]) -> None:
    """The key would take such a line's label to the row that it was copied from, in place of that row's."""
    rows: dict[tuple[str, str], int] = {}
    for cells in lines:
        mark, row = (cells.get(ANSWER, ""), cells.get(KEY, "")), whole_number(cells.get(ROW, ""))
        if all(mark) and row is not None and (other := rows.setdefault(mark, row)) != row:
            raise InputError(
                f"The lines for {ROW} {other} and {row} in {path.name} have the same {KEY}, as if one was "
                f"copied. On a line that you add, leave all but {ROW} and the label empty."
            )


def _labels_differ(one: Cells, other: Cells) -> bool:
    headings = (heading for heading in one | other if property_in(heading) is not None)
    return not all(is_same_cell(one.get(heading, ""), other.get(heading, "")) for heading in headings)


def _marks(cells: Mapping[str, str], id: str | None) -> list[tuple[Any, ...]]:
    """Return what may tell a line's row, surest first."""
    key, named = cells.get(KEY, "").strip().lower(), cells.get(id or "", "").strip()
    marks: list[tuple[Any, ...]] = [(KEY, whole_number(cells.get(ROW, "")), key), (KEY, key), (id, named)]
    return [mark for mark in marks if mark[-1]]


def _by_name(lines: Iterable[_Line]) -> dict[str, _Line]:
    """Give each line a name that stays the same however often its sheet is edited and saved."""
    named, counts = {}, Counter[str]()
    for line in lines:
        name = json.dumps([line.cells.get(ANSWER, ""), line.marks[:1]])
        counts[name] += 1
        named[f"{name} {counts[name]}"] = line
    return named


def _escaped(cells: Cells) -> dict[str, Any]:
    return {heading: escape(cell) for heading, cell in cells.items()}


def _quoted(cell: str) -> str:
    return repr(cell[:60]) if trimmed(cell) else "no label"
