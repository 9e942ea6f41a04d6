"""The bytes of a file, unpacked and open to reading at any place."""

import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO

from nucal.errors import InputError
from nucal.pools import cluster
from nucal.pools.blocks import Scratch
from nucal.tables import limits

PIECE_BYTES = 2**22
HELD_BYTES = 2**25


@dataclass(frozen=True)
class Source:
    name: str  # Quoted, for messages.
    suffix: str
    path: Path
    scratch: Scratch | None = None  # Set if `path` is our copy, which other machines cannot see.
    stamp: tuple[int, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", self._current_stamp())

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def open(self) -> BinaryIO:
        self.check()
        return self.path.open("rb")

    def check(self) -> None:
        """Refuse a file that is no longer as it was at first: large ones are read several times."""
        if not self.path.exists():
            raise InputError(
                f"{self.name} is not found at {str(self.path)!r} any more. "
                "Leave it in place; Dask workers must see it at the same path."
            )
        if self._current_stamp() != self.stamp:
            raise InputError(f"{self.name} changed while it was in use. Run again when it is complete.")

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def is_shared(self) -> bool:
        """Whether there are workers that can read the file for themselves."""
        return self.scratch is None and cluster.is_connected()

    @property
    def is_held(self) -> bool:
        """Whether to keep the parsed file in memory."""
        return self.size <= HELD_BYTES and not self.is_shared

    def read(self, start: int, count: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(count)

    def text(self) -> str:
        """Return all the text, without a byte order mark, for a format that is not read in blocks."""
        limits.check_unpacked(self.name, self.size, self.size, limits.MAX_WORKBOOK_BYTES)
        return self.read(0, self.size).decode("utf-8-sig")

    def pieces(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from in_pieces(file)

    def line_at(self, offset: int) -> int:
        """Return the number, from 1, of the line that holds the byte at `offset`."""
        starts = range(0, offset, PIECE_BYTES)
        pieces = (self.read(start, min(PIECE_BYTES, offset - start)) for start in starts)
        return 1 + sum(piece.count(b"\n") or piece.count(b"\r") for piece in pieces)

    def rewritten(self, pieces: Iterable[bytes]) -> "Source":
        """Return the same source with other content, in a temporary file."""
        return _copy(self.name, self.suffix, pieces)

    @contextmanager
    def archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise damaged(self.name, error) from error


def in_pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def _copy(name: str, suffix: str, pieces: Iterable[bytes]) -> Source:
    scratch = Scratch()
    for piece in pieces:
        scratch.append(piece)
    return Source(name, suffix, scratch.path, scratch)


def damaged(name: str, error: BaseException) -> InputError:
    return InputError(f"{name} is damaged or cut short ({str(error)[:200]!r}). Save or copy it again.")


def open_source(path: Path) -> Source:
    """Open a file, a pipe or "-" for standard input, and undo gzip."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    name = repr(str(path))
    if str(path) == "-":
        source = _copy("Standard input", suffix, in_pieces(sys.stdin.buffer))
    elif path.is_file():
        source = Source(name, suffix, path.absolute())
    elif path.is_char_device() or path.is_block_device():
        raise InputError(f"{name} is a device. Give a file, or - for standard input.")
    else:
        with path.open("rb") as pipe:
            source = _copy(name, suffix, in_pieces(pipe))
    if source.read(0, 2) == b"\x1f\x8b":
        source = source.rewritten(_unpacked(source))
    if not source.size:
        raise InputError(f"{source.name} is empty: it has 0 bytes. Check the step that made it.")
    return source


def _unpacked(source: Source) -> Iterator[bytes]:
    total = 0
    try:
        with source.open() as packed, gzip.open(packed) as file:
            while piece := file.read(PIECE_BYTES):
                total += len(piece)
                limits.check_unpacked(source.name, packed.tell(), total, limits.MAX_STREAM_BYTES)
                yield piece
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise damaged(source.name, error) from error


def natural_order(path: Path) -> list[Any]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [(int(piece), piece) if place % 2 else piece for place, piece in enumerate(pieces)]
