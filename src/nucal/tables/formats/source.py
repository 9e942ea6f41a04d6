"""The bytes of a file, unpacked and open to reading at any place."""

import gzip
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nucal.errors import InputError
from nucal.tables import limits
from nucal.tables.scratch import Scratch

PIECE_BYTES = 2**22


@dataclass(frozen=True)
class Source:
    name: str  # Quoted, for messages.
    suffix: str
    path: Path
    scratch: Scratch | None = None  # Set if `path` is our copy, which other machines cannot see.

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def read(self, start: int, count: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(count)

    def pieces(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")

    def line_at(self, offset: int) -> int:
        """Return the number, from 1, of the line that holds the byte at `offset`."""
        starts = range(0, offset, PIECE_BYTES)
        pieces = (self.read(start, min(PIECE_BYTES, offset - start)) for start in starts)
        return 1 + sum(piece.count(b"\n") or piece.count(b"\r") for piece in pieces)

    def rewritten(self, pieces: Iterable[bytes]) -> "Source":
        """Return the same source with other content, in a temporary file."""
        scratch = Scratch()
        scratch.append(b"")
        for piece in pieces:
            scratch.append(piece)
        return replace(self, path=scratch.path, scratch=scratch)

    @contextmanager
    def archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise damaged(self.name, error) from error


def damaged(name: str, error: BaseException) -> InputError:
    return InputError(f"{name} is damaged or cut short ({str(error)[:200]!r}). Save or copy it again.")


def open_source(path: Path) -> Source:
    """Open a file, a pipe or "-" for standard input, and undo gzip."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    source = Source(repr(str(path)), suffix, path.absolute())
    if str(path) == "-":
        source = replace(source, name="Standard input")
        source = source.rewritten(iter(partial(sys.stdin.buffer.read, PIECE_BYTES), b""))
    elif not path.is_file():
        if path.is_char_device() and path.name != "stdin":
            raise InputError(f"{source.name} is a device. Give a file, or - for standard input.")
        source = source.rewritten(source.pieces())
    if source.read(0, 2) == b"\x1f\x8b":
        source = source.rewritten(_unpacked(source))
    if not source.size:
        raise InputError(f"{source.name} is empty: it has 0 bytes. Check the step that made it.")
    return source


def _unpacked(source: Source) -> Iterator[bytes]:
    total = 0
    try:
        with source.path.open("rb") as packed, gzip.open(packed) as file:
            while piece := file.read(PIECE_BYTES):
                total += len(piece)
                limits.check_unpacked(source.name, packed.tell(), total, limits.MAX_STREAM_BYTES)
                yield piece
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise damaged(source.name, error) from error
