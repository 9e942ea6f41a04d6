"""Images as rows: a folder of them, or a column of their paths."""

import copy
import io
import os
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from nucal.errors import InputError, listing
from nucal.pools.blocks import Blocks, Held
from nucal.tables import cells
from nucal.tables.cache import file_hashes
from nucal.tables.columnar import ColumnTable
from nucal.tables.formats.source import IMAGE_SUFFIXES, natural_order
from nucal.tables.options import ReadOptions
from nucal.tables.table import Table
from nucal.wording import plural

if TYPE_CHECKING:
    from PIL.Image import Image

FILE = "file"
MOST_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF")  # Pillow has other decoders, and some of them run programs.
_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_WARNING_FILTERS = threading.Lock()  # They are global, and the page makes thumbnails on several threads.


class BadImageError(InputError):
    """One image cannot be read. The message quotes its name and says why."""


@dataclass(frozen=True)
class ImageColumn:
    """A column of paths, and the folder from which the relative ones start."""

    name: str
    folder: Path

    def path(self, cell: str) -> Path:
        exact = self.folder / os.path.expanduser(cell.replace("\0", ""))
        # A table may have been written on Windows, or with spaces after its commas.
        return exact if os.path.exists(exact) else self.folder / cell.strip().replace("\\", "/")

    def contents(self, paths: cells.Column) -> cells.Column:
        """Return the hash of each file, which stands for its path in a key. A missing file keeps its path."""
        texts = cells.as_text(paths).to_pylist()
        hashes = zip(file_hashes([self.path(text) for text in texts]), texts, strict=True)
        return pa.array([f"sha256 {found.hex()}" if found else text for found, text in hashes], cells.TEXT)

    def open(self, cell: str, side: int) -> "Image":
        """Return an image as upright 8-bit RGB, shrunk if need be to `side` pixels each way."""
        from PIL import Image, ImageOps

        name, path = repr(cell[-200:]), self.path(cell)
        if not os.path.isfile(path):
            raise BadImageError(f"{name} (no such file in {str(path.parent)[-200:]!r})")
        try:
            with path.open("rb") as file:  # Given a path, Pillow maps a plain TIFF and garbles a turned one.
                with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):  # Of size, and faulty tags.
                    opened = Image.open(file, formats=_FORMATS)
                if opened.width * opened.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                opened.draft(None, (side, side))
                image = _as_rgb(ImageOps.exif_transpose(opened))
        except Image.DecompressionBombError as error:
            raise BadImageError(f"{name} (over {MOST_PIXELS:,} pixels)") from error
        except PermissionError as error:
            raise BadImageError(f"{name} (no permission to read it)") from error
        except Exception as error:  # Pillow's decoders raise many kinds.
            raise BadImageError(f"{name} (damaged, or not JPEG, PNG, WebP or TIFF)") from error
        image.thumbnail((side, side))
        return image


def _as_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow would clip at 255. Cameras fill 10 to 16 bits.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        values -= min(values.min(), 0)
        values *= 255 / next(level for level in (*_WHITE_LEVELS, values.max()) if level >= values.max())
        image = Image.fromarray(values.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail(table: Table, row: int, size: int) -> bytes:
    """Return a row's image as an upright JPEG of at most `size` pixels a side, with none of its metadata."""
    assert table.images is not None
    (cell,) = cells.as_text(table.take([row], [table.images.name])[table.images.name]).to_pylist()
    image, written = table.images.open(cell, size), io.BytesIO()
    image.info.clear()
    image.save(written, "JPEG", quality=85)
    return written.getvalue()


def with_images(table: Table, column: Any) -> Table:
    """Return the table with `column` as its images. Paths start from the table's file, if it has one."""
    name = table.find(column)
    if table.images and table.images.name == name:
        return table
    marked = copy.copy(table)
    marked.images = ImageColumn(name, table.path.absolute().parent if table.path else Path.cwd())
    return marked


def read_images(folder: Path, options: ReadOptions) -> ColumnTable | None:
    """Return a row for each image in a folder and those within it, or None if there is none."""
    name, files = repr(str(folder)), list(_visible_files(folder))
    others = Counter(path.suffix.lower() for path in files if path.suffix.lower() not in IMAGE_SUFFIXES)
    images = sorted((path for path in files if path.suffix.lower() in IMAGE_SUFFIXES), key=natural_order)
    if not images:
        return None
    try:
        block = pa.table({FILE: pa.array([path.as_posix() for path in images], cells.TEXT)})
    except UnicodeEncodeError as error:
        raise InputError(f"In {name}, the name {error.object!r} is not UTF-8. Rename that file.") from error
    kinds = listing(suffix for suffix, _ in others.most_common())
    count = plural(others.total(), "file")
    note = f"In {name}, passed over {count} other than JPEG, PNG, WebP or TIFF: {kinds}."
    blocks = Blocks([Held([block])], [len(block)], portable=False)
    table = ColumnTable(name, [FILE], blocks, options, notes=[note] if others else [], typed=[FILE])
    table.images = ImageColumn(FILE, folder.absolute())
    return table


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
