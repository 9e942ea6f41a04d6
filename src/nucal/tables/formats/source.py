"""The bytes of a file, unpacked and open to reading at any place."""

import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO

from nucal.messages import InputError
from nucal.pools import Scratch, is_connected
from nucal.tables import limits

PIECE_BYTES = 2**22
HELD_BYTES = 2**25
PICKLE = "made of pickled Python objects, which nucal never opens because they can run code"


class Source:
    """The file at `given`, or else `pieces` under its name, in a copy that other machines cannot see."""

    def __init__(self, given: Path, pieces: Iterable[bytes] | None = None) -> None:
        self.given, self.name = given, "Standard input" if str(given) == "-" else repr(str(given))
        self.suffix = Path(given.name.lower().removesuffix(".gz")).suffix
        self.path, self.scratch = given.absolute(), None
        if pieces is not None:
            self.scratch = Scratch()
            self.path = self.scratch.path
            for piece in pieces:
                self.scratch.append(piece)
        self.size, self._modified = self._stamp()

    def _stamp(self) -> tuple[int, int]:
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
        if self._stamp() != (self.size, self._modified):
            raise InputError(f"{self.name} changed while it was in use. Run again when it is complete.")

    @property
    def is_shared(self) -> bool:
        """Whether there are workers that can read the file for themselves."""
        return self.scratch is None and is_connected()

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

    def pieces(self, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        return (self.read(start, min(PIECE_BYTES, stop - start)) for start in range(0, stop, PIECE_BYTES))

    def line_at(self, offset: int) -> int:
        """Return the number, from 1, of the line that holds the byte at `offset`."""
        return 1 + sum(piece.count(b"\n") or piece.count(b"\r") for piece in self.pieces(offset))

    def rewritten(self, pieces: Iterable[bytes]) -> "Source":
        return Source(self.given, pieces)

    @contextmanager
    def parsed(self, *damage: type[Exception]) -> Iterator[BinaryIO]:
        """Yield the open file to a library, whose errors of these kinds mean that the file is damaged."""
        damage += (zipfile.BadZipFile, zlib.error, EOFError)
        try:
            with self.open() as file:
                yield file
        except InputError:
            raise
        except damage as error:
            cause = f"{self.name} is damaged or cut short ({str(error)[:200]!r})"
            raise InputError(f"{cause}. Save or copy it again.") from error

    @contextmanager
    def archive(self) -> Iterator[zipfile.ZipFile]:
        with self.parsed(RuntimeError) as file, zipfile.ZipFile(file) as archive:
            yield archive


def in_pieces(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def refused(source: Source, kind: str) -> InputError:
    return InputError(f"{source.name} is {kind}. Save the data as CSV, Parquet, JSON Lines, xlsx or .npy.")


def open_source(path: Path) -> Source:
    """Open a file, a pipe or "-" for standard input, and undo gzip."""
    if str(path) == "-":
        source = Source(path, in_pieces(sys.stdin.buffer))
    elif path.is_char_device() or path.is_block_device():
        raise InputError(f"{str(path)!r} is a device. Give a file, or - for standard input.")
    else:
        with path.open("rb") as file:
            source = Source(path, None if path.is_file() else in_pieces(file))
    if source.read(0, 2) == b"\x1f\x8b":
        source = source.rewritten(_unpacked(source))
    if not source.size:
        raise InputError(f"{source.name} is empty: it has 0 bytes. Check the step that made it.")
    return source


def _unpacked(source: Source) -> Iterator[bytes]:
    with source.parsed(gzip.BadGzipFile) as packed, gzip.open(packed) as file:
        for piece in in_pieces(file):
            limits.check_unpacked(source.name, packed.tell(), file.tell(), limits.MAX_STREAM_BYTES)
            yield piece


def natural_order(path: Path) -> list[Any]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [(int(piece), piece) if place % 2 else piece for place, piece in enumerate(pieces)]
