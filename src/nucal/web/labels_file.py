"""Where the page keeps its labels: at once in the journal, and a moment later in the picks file."""

import os
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nucal.campaign.setup import Setup
from nucal.labels.gathering import gather_labels
from nucal.labels.journal import (
    LISTED,
    SKIPPED,
    WITHDRAWN,
    Cells,
    Journal,
    Merge,
    Version,
    beside,
    digest,
    warn_if_renamed,
)
from nucal.labels.labels import Labels
from nucal.labels.picks import ANSWER, KEY, ROW, WHO, label_heading, laid_out, own_columns
from nucal.labels.reading import LabelSource
from nucal.labels.record import Record
from nucal.labels.values import CANNOT_LABEL
from nucal.messages import InputError, Note, announce
from nucal.tables.writing import Columns, opened_atomically, write_atomically, write_table
from nucal.web.form import as_text

_SETTLING_SECONDS = 0.1  # Half of a line could pass for an edit.


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the system's lock on a file beside `path`. It ends with the process, however that ends."""
    lock = FileLock(beside(path, "lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another nucal label is writing to {path}. Stop it, or use its page.") from None
    except (OSError, NotImplementedError) as error:
        announce([f"{path} cannot be locked ({error}), so take care to run only one nucal label on it."])
    try:
        yield
    finally:
        lock.release()


class LabelsFile:
    """A row's cells and key are fetched only once. No version of the file is written over unread."""

    def __init__(self, path: Path, setup: Setup) -> None:
        self.path, self._setup = path, setup
        self.journal = Journal(path)
        self._headings = list(own_columns(setup.table, [], setup.reading.id))
        self._copied: dict[int, tuple[str, list[str]]] = {}
        self._lines: dict[int, int] = {}  # In the journal, by row.
        self._known: bytes | None = None  # What the file held when it was last taken in or written.
        self._is_ours = False  # Whether that is just what the page last wrote.
        self._status: tuple[int, ...] | None = None  # When it was last looked at.
        self._guessed: list[str] = []  # The columns that any start took for guesses or confidences.
        self._merge: Merge | None = None  # Read, and not yet in the journal.

    @property
    def is_touched(self) -> bool:
        """Whether another program may have changed the file. This costs the same at any size."""
        return self._stat() != self._status

    @property
    def is_behind(self) -> bool:
        return self.journal.is_ahead or (bool(self._lines) and not self._is_ours)

    @property
    def skipped(self) -> set[int]:
        return {row for row, line in self._lines.items() if self.journal.lines[line].state == SKIPPED}

    def place(self, row: int) -> float:
        """Return a number that rises with the order in which rows first came up."""
        return self._lines.get(row, float("inf"))

    def latest(self, row: int) -> int:
        """Return the number of a row's last change."""
        return self.journal.lines[self._lines[row]].number

    def fetch(self, rows: Iterable[int]) -> None:
        """Fetch ahead what the lines of these rows will need. On a large pool it may take a pass."""
        if new := [row for row in rows if row not in self._copied]:
            columns = own_columns(self._setup.table, new, self._setup.reading.id).values()
            for place, (row, key) in enumerate(zip(new, self._setup.reading.keys.of(new), strict=True)):
                self._copied[row] = key, [column[place] for column in columns]

    def cells(self, row: int) -> list[str]:
        return self._copied[row][1]

    def open(self, record: Record) -> Setup:
        """Return the setup to carry on with, which has the tags, classes and guesses of the last start.

        Part with the journal if the file is another campaign's, or is gone after it had every answer.
        """
        setup, rounds = self._setup, set()
        if not self._bytes() and self.journal.listed and not self.journal.is_ahead:
            self._set_aside(f"{self.path} is gone or empty, so the page starts afresh.")
        elif not self._bytes() and self.journal.listed:
            self._write_journal_to(self.path)
            self.journal.append(digest=digest(self._bytes() or b""))
            cause = f"{self.path} is gone, but never had the page's last answers, so it is written again."
            announce([f"{cause} To start afresh, stop the page and move the file away."])
        if self._bytes():
            merge = Merge(self.path, self.journal)
            files = merge.files(setup.reading)
            if any(cells.get(WHO) for *_, cells in merge.seen):  # The page's labels would be rulings.
                raise InputError(
                    f"{self.path} has a labeller's own rows. Give it as --labels, name them with "
                    "--labellers, and keep the page's labels in another file."
                )
            warn_if_renamed(self.path, files)
            rounds = {entry.asking.round for file in files for entry in file.entries}
            if self.journal.versions and not merge.is_ours:
                self._set_aside(f"{self.path} is not the file that the page last kept, and is used as it is.")
        was_tagged = self.journal.listed and self.journal.settings.get("tags")
        if was_tagged or any("--tags" in (round.flags or "").split() for round in rounds):
            setup = setup.reading_with(tags=True)
        if record.task in (None, task := self.journal.tasks.get("")) and not record.labels.properties:
            setup = _recalling(setup, task, self.journal.settings.get("known", setup.known))
        # Former guesses would otherwise change every key, and be shown beside rows that must be blind.
        self._guessed = sorted({*self.journal.settings.get("guessed", ()), *setup.guess_columns})
        free = setup.unassigned.union(setup.encoding.ignore)
        self._setup = setup.without_guesses([name for name in self._guessed if name in free])
        return self._setup

    @contextmanager
    def edited(self, tasks: Mapping[str, str]) -> Iterator[tuple[Labels, list[str]] | None]:
        """Yield all the labels and any clashes, if another program has changed the file. Then `save` them.

        Unless the block ends well, the changes count as unread, and nothing is written over them.
        """
        is_running = self._status is not None
        self._status, held = self._stat(), self._bytes()
        if held in (None, self._known) or not (held or is_running):
            self._know(held)
            yield None
            return
        if is_running:
            time.sleep(_SETTLING_SECONDS)
        merge = Merge(self.path, self.journal, is_running=is_running)
        if not held or held != self._bytes():
            raise InputError("It is empty, or is still being written.")
        # The file corrects the pool's own columns. Read as classes, its cells stay as they were typed.
        reading = replace(self._setup.reading, task=tasks.get("", "classification"), correct=True)
        record = gather_labels(reading, [LabelSource(merge)])
        labels = replace(record, task=tasks.get(""), stated=tasks).settled()[0].labels
        if is_running and not merge.is_ours:
            raise InputError("It is now the file of another campaign.")
        stamps = {row: self.journal.version(asking.stamp or "") for row, asking in labels.asked.items()}
        self._lines |= {row: version.line for row, version in stamps.items() if version}
        self._merge = merge
        try:
            yield labels, merge.clashes
        finally:
            self._merge = None
        self._know(held)

    def save(
        self, labels: Labels, rows: Collection[int], skipped: Collection[int], who: str = "", **settings: Any
    ) -> None:
        """Return once the journal has these rows as `labels` do. The other rows add nothing to the cost."""
        settings |= {"known": self._setup.known, "guessed": self._guessed}
        journal, lines, versions = self.journal, dict[int, int](), list[Version]()
        numbers, now = count(len(journal.versions) + 1), self._as_cells(labels, rows)
        unplaced, taken = self._unplaced() if self._merge else {}, set[int]()
        for row in rows:
            key = self._copied[row][0]
            line = self._lines.get(row) or unplaced.pop(key, None) or journal.withdrawn.get(key)
            old = journal.lines.get(line) if line and line not in taken else None
            state = WITHDRAWN if row not in now else SKIPPED if row in skipped else LISTED
            cells = now.get(row, {ROW: str(row), KEY: key})
            if old is None or (old.cells, old.state) != (cells, state):
                number = next(numbers)
                old = Version(number, old.line if old else number, cells, state, who)
                versions.append(old)
            lines[row] = old.line
            taken.add(old.line)
        for key in unplaced.keys() & {self._copied[row][0] for row in now}:  # A second line for one row.
            old = journal.lines[unplaced[key]]
            versions.append(Version(next(numbers), old.line, {ROW: old.cells[ROW], KEY: key}, WITHDRAWN))
        if versions or self._merge or not settings.items() <= journal.settings.items():
            journal.append(versions, self._merge.seen if self._merge else (), **settings)
        self._lines |= lines
        for row in lines.keys() - now.keys():
            del self._lines[row]

    def draft(self, labels: Labels) -> tuple[Labels, dict[int, Version], int]:
        """Return what `write` needs, so that it can go on while more is saved."""
        versions = {row: self.journal.lines[line] for row, line in self._lines.items()}
        return labels, versions, len(self.journal.versions)

    def write(self, labels: Labels, versions: dict[int, Version], number: int) -> dict[str, Any]:
        """Write the file, and return what the journal should remember of that. Keep another's as a copy."""
        settings, known = self.journal.settings, self._known
        done: dict[str, Any] = {"written": number}
        if known and not self._is_ours:
            # One copy is enough, as the journal keeps all that it took in. Other files are left alone.
            backup = _free_name(f"{self.path}.bak", settings.get("backup"))
            write_atomically(backup, known, force=True)
            done["backup"] = digest(known)
        if not versions:  # A table with no rows could not be read again.
            if self._is_ours and known == self._bytes():
                self.path.unlink(missing_ok=True)
            return done
        rows = sorted(versions, key=lambda row: (labels.asked[row].order or float("inf"), versions[row].line))
        columns = self._columns(labels, rows) | {ANSWER: [self.journal.stamp(versions[row]) for row in rows]}
        for name, part in labels.by_column().items():
            if part.task == "regression" and self.path.suffix.lower() in (".csv", ".tsv"):
                columns[label_heading(name)] = list(map(_unmistakable, columns[label_heading(name)]))
        content = _rendered(self.path, columns)
        if known and self.path.suffix.lower() == ".xlsx":
            from nucal.tables.formats.workbook import with_other_sheets

            content = with_other_sheets(content, known)
        with opened_atomically(self.path, force=True) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Now, so that next to no time passes between the check and the swap.
            if self._bytes() not in (None, known):
                self._status = ()
                raise InterruptedError("another program is changing it")
        self._known, self._is_ours = content, True
        return done | {"digest": digest(content)}

    def _know(self, held: bytes | None) -> None:
        if held != self._known:
            self._known, self._is_ours = held, digest(held or b"") == self.journal.settings.get("digest")

    def _columns(self, labels: Labels, rows: list[int]) -> dict[str, list[Any]]:
        keys, lines = zip(*map(self._copied.__getitem__, rows), strict=True)
        own = dict(zip(self._headings, map(list, zip(*lines, strict=True)), strict=True))
        return laid_out(labels, rows, own, list(keys))

    def _as_cells(self, labels: Labels, rows: Collection[int]) -> dict[int, Cells]:
        """Return the lines of those rows that have come up. Of the pool's columns only the id is kept."""
        self.fetch(rows)
        if not (listed := [row for row in rows if row in labels.asked]):
            return {}
        few = replace(labels, values={row: labels.values[row] for row in listed if row in labels.values})
        copied = set(self._headings) - {self._setup.reading.headings.get(self._setup.reading.id or "")}
        columns = {name: cells for name, cells in self._columns(few, listed).items() if name not in copied}
        lines = (dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True))
        filled = ({name: str(cell) for name, cell in own.items() if cell not in (None, "")} for own in lines)
        return dict(zip(listed, filled, strict=True))

    def _unplaced(self) -> dict[str, int]:
        placed = set(self._lines.values())
        return {old.cells[KEY]: old.line for old in self.journal.listed if old.line not in placed}

    def _set_aside(self, reason: str) -> None:
        if self.journal.listed:
            self._write_journal_to(former := _free_name(f"{self.path}.old"))
            announce([f"{reason} The labels from before are in {former}, and --labels would add them."])
        self.journal.start_afresh()

    def _write_journal_to(self, path: Path) -> None:
        lines = [self.journal.filled(version.line, version.cells) for version in self.journal.listed]
        headings = dict.fromkeys(chain(*lines))
        write_table(path, {name: [line.get(name, "") for line in lines] for name in headings}, force=True)

    def _stat(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return (0,)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _bytes(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            cure = "Close any program that has it open."
            raise InputError(f"Cannot read {self.path}: {error.strerror}. {cure}") from error


def _recalling(setup: Setup, task: str | None, former: dict[str, list[Any]]) -> Setup:
    """Take up the last start's --classes, --guess and --confidence, where they are not given anew."""
    given = setup.known
    known = {flag: given[flag] or former[flag] for flag in given}
    for flag in ("guess", "confidence"):
        if not given[flag] and not setup.unassigned.issuperset(known[flag]):
            announce([f"The last start's --{flag} is dropped: its column is gone, or has another role."])
            known[flag] = []
    if known["guess"] != former["guess"]:  # The confidences were those of other guesses.
        known["confidence"] = given["confidence"]
    if not (recalled := [f"--{flag}" for flag in known if known[flag] != given[flag]]):
        return setup
    announce([f"The page keeps the last start's {' and '.join(recalled)}."], Note)
    return setup.knowing(task, dict(known["classes"]), known["guess"], known["confidence"])


def _unmistakable(cell: Any) -> Any:
    return cell if cell in (None, "", CANNOT_LABEL) else as_text(float(cell))


def _rendered(path: Path, columns: Columns) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_table(draft := Path(folder, path.name), columns, force=False)
        return draft.read_bytes()


def _free_name(stem: str, spent: str | None = None) -> Path:
    """Return the first of the numbered names that no file has, or whose file has the digest `spent`."""
    paths = (Path(f"{stem}{number}") for number in chain([""], count(2)))
    return next(path for path in paths if not path.exists() or digest(path.read_bytes()) == spent)
