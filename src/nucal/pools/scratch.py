"""Temporary files that last as long as something refers to them."""

import shutil
import tempfile
import weakref
from pathlib import Path

from nucal.errors import InputError


class Scratch:
    """A file in a private temporary folder."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="nucal-")
        self.path = Path(folder, "data")
        self.path.touch()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)

    def append(self, data: bytes | memoryview) -> int:
        """Add `data` at the end, and return where it starts."""
        try:
            with self.path.open("ab") as file:
                start = file.tell()
                file.write(data)
        except OSError as error:
            raise InputError(
                f"Cannot write a temporary file in {tempfile.gettempdir()!r}: {error.strerror}. "
                "Make room there, or set TMPDIR to another folder."
            ) from error
        return start
