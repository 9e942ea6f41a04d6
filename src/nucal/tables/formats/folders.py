"""A folder of files, each of which is a row."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nucal.messages import InputError, listing, plural
from nucal.tables import cells, images
from nucal.tables.columnar import ColumnTable, held_table
from nucal.tables.formats.source import Source, natural_order
from nucal.tables.formats.unicode import as_utf8

FILE = "file"
_TEXT_SUFFIXES = {".txt", ".md"}
_REFERENCES = re.compile(r"\ufeff?(FN .*\s+VR 1|PT\tAU\t|TY  - |PMID- )")


def read_files(folder: Path, encoding: str | None) -> ColumnTable:
    """Return a row for each image in a folder and those within it, or else for each text file."""
    name, files = repr(str(folder)), sorted(_visible_files(folder), key=natural_order)
    counts = Counter(path.suffix.lower() for path in files)
    unread = set() if images.reads_heic() else counts.keys() & images.HEIC_SUFFIXES
    kinds = (counts.keys() & images.SUFFIXES) - unread
    cure = ' To read HEIC, in your clone of nucal: pip install ".[heic]"' * bool(unread)
    wanted = kinds or (set() if unread else counts.keys() & _TEXT_SUFFIXES)
    if not wanted:
        raise InputError(
            f"{name} is a folder with no Parquet files, no .txt or .md files, and no images that can be read "
            f"({images.KINDS}).{cure or ' Give a file, or a folder of those.'}"
        )
    rows = [path for path in files if path.suffix.lower() in wanted]
    try:
        columns = {FILE: cells.from_texts([path.as_posix() for path in rows])}
    except UnicodeEncodeError as error:
        raise InputError(f"In {name}, the name {error.object!r} is not UTF-8. Rename that file.") from error
    others = listing(suffix for suffix, _ in counts.most_common() if suffix not in wanted)
    note = f"In {name}, passed over {plural(len(files) - len(rows), 'file')} of other kinds: {others}.{cure}"
    notes = (note,) * bool(others)
    if kinds:
        column = images.ImageColumn(FILE, folder.absolute())
        return held_table(name, columns, notes=notes, images=column, typed={FILE})
    texts, guesses = zip(*(_text(Source(folder / path), encoding) for path in rows), strict=True)
    if all(map(_REFERENCES.match, texts)):
        raise InputError(f"The files in {name} are exports of references. Join them into one file.")
    notes += tuple(guess for own in guesses for guess in own)[:3]
    columns["text"] = cells.from_texts(texts)
    return held_table(name, columns, notes=notes, hints={FILE: "name", "text": "text"})


def _text(source: Source, encoding: str | None) -> tuple[str, list[str]]:
    source, notes = as_utf8(source, encoding) if source.size else (source, [])
    return source.text().strip(), notes


def _visible_files(folder: Path) -> Iterator[Path]:
    """Follow links to folders, but enter no folder twice. One that cannot be listed is an error."""

    def stop(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename!r}: {error.strerror}. Allow that, or move the folder.")

    seen = set()
    for place, inner, names in os.walk(folder, onerror=stop, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield from (Path(place, name).relative_to(folder) for name in names if not name.startswith("."))
