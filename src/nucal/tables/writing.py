"""Writing files so that nothing is lost: whole or not at all, and over nothing unless forced."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nucal.errors import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = (), *, force: bool) -> None:
    """Refuse, before any slow work, outputs that could not be written or would destroy something."""
    sources = [path for path in inputs if path is not None]
    seen: list[Path] = []
    for path in outputs:
        if path is None or _is_device(path):
            continue
        if any(is_same_file(path, other) for other in seen):
            raise InputError(f"Two outputs would both be written to {path}. Give each its own name.")
        if not force and any(is_same_file(path, source) for source in sources):
            raise InputError(
                f"{path} is an input of this command. Write to another name, or add --force to replace it."
            )
        if path.suffix.lower() == ".parquet" and any(_real(s) in _real(path).parents for s in sources):
            raise InputError(f"{path} would become part of the folder that is read. Write it outside.")
        _check_place(path, force)
        seen.append(path)


def make_folder(path: Path) -> None:
    """Create a folder for outputs, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot make the folder {path}: {reason}. Choose another place.") from error


def write_atomically(path: str | os.PathLike[str], data: bytes | str, *, force: bool) -> None:
    """Write `data` (text as UTF-8) to `path`. If that fails, any file that was there stays whole."""
    with opened_atomically(Path(path), force=force) as file:
        file.write(data.encode("utf-8", "replace") if isinstance(data, str) else data)


@contextmanager
def opened_atomically(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """Yield a file whose contents take the name `path` only if the block ends well."""
    try:
        if _is_device(path):
            with path.open("wb") as file:
                yield file
        else:
            _check_place(path, force)
            with _draft_of(path, force) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there was changed. "
            "Make room, close any program that has the file open, or write somewhere else."
        ) from error


@contextmanager
def _draft_of(path: Path, force: bool) -> Iterator[BinaryIO]:
    final = _real(path)  # Through a symbolic link, not over it.
    draft = final.with_name(f".nucal-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _check_place(path, force)  # Again: the name may have been taken in the meantime.
        os.replace(draft, final)
        _sync_folder(final.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a new name outlast a power cut. Windows and some file systems do not open or sync folders."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _check_place(path: Path, force: bool) -> None:
    final = _real(path)
    if final.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {final.parent}. Create it first.")
    if final.exists() and not force:
        raise InputError(f"{path} already exists. Write to another name, or add --force to replace it.")
    if not os.access(final.parent, os.W_OK) or (final.exists() and not os.access(final, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied. Write somewhere else.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def is_same_file(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else _real(path) == _real(other)


def _is_device(path: Path) -> bool:
    """Tell whether `path` is something like /dev/null or a pipe, which must not be replaced by a file."""
    return path.is_char_device() or path.is_fifo()
