"""Costly results kept between runs. The cache only saves time: if it is unusable, the work is done again."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_UNUSABLE = (sqlite3.Error, OSError, RuntimeError)


def cache_folder() -> Path:
    if chosen := os.environ.get("NUCAL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nucal")


@contextmanager
def _opened(name: str) -> Iterator[sqlite3.Connection]:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / f"{name}.sqlite", timeout=30)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, result BLOB)")
        yield connection


def cached(
    name: str, items: Mapping[bytes, T], make: Callable[[list[T]], Iterable[bytes | None]]
) -> dict[bytes, bytes]:
    """Return each item's result by its key. `make` gets those that lack one, and gives None to fail."""
    results: dict[bytes, bytes] = {}
    with suppress(*_UNUSABLE), _opened(name) as cache:
        for key in items:
            results |= cache.execute("SELECT key, result FROM results WHERE key = ?", (key,))
    if new := [key for key in items if key not in results]:
        made = zip(new, make([items[key] for key in new]), strict=True)
        fresh = {key: result for key, result in made if result is not None}
        with suppress(*_UNUSABLE), _opened(name) as cache:
            cache.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", fresh.items())
        results |= fresh
    return results


def file_hashes(paths: Sequence[Path]) -> list[bytes | None]:
    """Return each file's SHA-256, or None if it cannot be read. A file is read again only once it changes."""
    stamps = [stamp(path) for path in paths]
    files = {key: path for key, path in zip(stamps, paths, strict=True) if key}
    hashes = cached("files", files, lambda new: map(_hash, new))
    return [hashes.get(key) for key in stamps]


def stamp(path: Path) -> bytes:
    """Return something that changes whenever the file does, and is empty unless it is a regular file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            status = path.stat()
            facts = (
                str(path.absolute()),
                status.st_ino,
                status.st_size,
                status.st_mtime_ns,
                status.st_ctime_ns,
            )
            return hashlib.sha256(ascii(facts).encode()).digest()
    return b""


def _hash(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None
