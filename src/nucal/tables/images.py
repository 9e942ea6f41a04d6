"""A column of images: where their files are, and their pixels."""

import hashlib
import io
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nucal.arrays import Array
from nucal.messages import InputError, optional_module
from nucal.tables.cache import file_hashes

Cell = str | bytes  # A path, or the file itself.
# For each kind of image with over 8 bits, the value that is white.
Whites = Mapping[str, float]

MOST_PIXELS = 150_000_000
KINDS = "JPEG, PNG, WebP, TIFF, BMP, GIF, PNM, AVIF or HEIC"
HEIC_SUFFIXES = {".heic", ".heif"}
# Pillow's decoders, with the endings of their files. Some other decoders run programs.
_FORMATS = {"JPEG": (".jpg", ".jpeg", ".jfif"), "TIFF": (".tif", ".tiff"), "PPM": (".pgm", ".ppm")}
_FORMATS |= {name: (f".{name.lower()}",) for name in ("PNG", "WEBP", "BMP", "GIF", "AVIF")}
SUFFIXES = HEIC_SUFFIXES.union(*_FORMATS.values())
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_MOST_DRAFTED = 4  # A JPEG may be this many times over the limit, as it is shrunk while it is read.
_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_ORIENTATION, _PHOTOMETRIC = 0x0112, 0x0106
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}
_PILLOWS_SETTINGS = threading.Lock()  # They are global, and the page makes thumbnails on several threads.


class BadImageError(InputError):
    """One image cannot be read. The message quotes its name and says why."""


def reads_heic() -> bool:
    return find_spec("pillow_heif") is not None


def is_image(content: bytes) -> bool:
    with suppress(BadImageError), ImageColumn("", Path()).opened(content):
        return True
    return False


@dataclass(frozen=True)
class ImageColumn:
    """A column of images or of their paths, and the folder from which the relative ones start."""

    name: str
    folder: Path

    def path(self, cell: str) -> Path:
        exact = self.folder / os.path.expanduser(cell.replace("\0", ""))
        # A table may have been written on Windows, or with spaces after its commas.
        return exact if os.path.exists(exact) else self.folder / cell.strip().replace("\\", "/")

    def hashes(self, cells: Sequence[Cell]) -> list[bytes | None]:
        """Return each image's SHA-256, or None if there is no such file."""
        of_files = iter(file_hashes([self.path(cell) for cell in cells if isinstance(cell, str)]))
        return [next(of_files) if isinstance(cell, str) else hashlib.sha256(cell).digest() for cell in cells]

    def contents(self, column: Any) -> Any:
        """Return the hash of each file, which stands for its path in a key. A missing file keeps its path."""
        from nucal.tables import cells

        own = cells.contents(column)
        hashes = zip(self.hashes(own), own, strict=True)
        return cells.from_texts(f"sha256 {found.hex()}" if found else str(cell) for found, cell in hashes)

    def whites(self, cells: Iterable[Cell]) -> dict[str, float]:
        """Choose one white for all images of a kind, so that a dim one stays dimmer than the rest."""
        whites: dict[str, float] = {}
        for cell in cells:
            with suppress(BadImageError), self.opened(cell) as (image, file):
                if (values := _deep_values(image, file)) is not None:
                    whites[_kind(image)] = max(_white(values), whites.get(_kind(image), 0))
        return whites

    def open(self, cell: Cell, side: int, whites: Whites | None) -> Any:
        """Return an image as upright 8-bit RGB, shrunk if need be to `side` pixels each way.

        With None for `whites`, it is read as it was for the models that were saved without them.
        """
        from PIL import Image, ImageOps

        with self.opened(cell, side) as (opened, file):
            image = _in_8_bits(opened, file, whites)
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            # A bare copy: Pillow would write the other tags again after turning, and fail on a mistyped one.
            image = Image.frombytes("RGB", image.size, image.convert("RGB").tobytes())
            with suppress(Exception), _PILLOWS_SETTINGS, warnings.catch_warnings(action="ignore"):
                image.getexif()[_ORIENTATION] = int(opened.getexif().get(_ORIENTATION, 1))
        image = ImageOps.exif_transpose(image)
        image.thumbnail((side, side))
        return image

    @contextmanager
    def opened(self, cell: Cell, side: int = 1) -> Iterator[tuple[Any, BinaryIO]]:
        """Yield an image whose pixels are yet to be read, and its file. Any failure is a `BadImageError`."""
        from PIL import Image

        name = repr(cell[-200:]) if isinstance(cell, str) else f"{len(cell):,} bytes"
        if isinstance(cell, str) and not os.path.isfile(path := self.path(cell)):
            raise BadImageError(f"{name} (no such file in {str(path.parent)[-200:]!r})")
        try:
            # Given a path, Pillow maps a plain TIFF and garbles a turned one.
            with path.open("rb") if isinstance(cell, str) else io.BytesIO(cell) as file:
                image = _open(file)
                pixels = image.width * image.height
                image.draft(None, (side, side))
                if max(image.width * image.height, pixels / _MOST_DRAFTED) > MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield image, file
        except Image.DecompressionBombError as error:
            raise BadImageError(f"{name} (over {MOST_PIXELS:,} pixels)") from error
        except (PermissionError, ImportError) as error:
            raise BadImageError(f"{name} ({getattr(error, 'strerror', error)})") from error
        except Exception as error:  # Pillow's decoders raise many kinds.
            raise BadImageError(f"{name} (damaged, or not {KINDS})") from error


def _open(file: BinaryIO) -> Any:
    from PIL import Image

    formats = list(_FORMATS)
    file.seek(4)
    if file.read(8).startswith(_HEIC_BRANDS):
        optional_module("pillow_heif", needed_for="HEIC", extra="heic").register_heif_opener()
        formats = ["HEIF"]
    with _PILLOWS_SETTINGS, warnings.catch_warnings(action="ignore"):  # Of faulty tags.
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # The caller has its own.
        try:
            return Image.open(file, formats=formats)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _kind(image: Any) -> str:
    return f"{image.format} {image.mode[0]}"


def _deep_values(image: Any, file: BinaryIO) -> Array | None:
    """Return the pixels of an image with over 8 bits, from zero up. Pillow would clip or cut them."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        return np.asarray(values - min(values.min(), 0))
    layouts = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in image.tile]
    if not layouts or not str(raw := layouts[0][0]).startswith("RGB") or raw[-4:] not in _OTHER_BYTE:
        return None
    # Of colour, Pillow keeps each value's high byte. Told the other byte order, it keeps the low one.
    low, swapped = _open(file), raw[:-4] + _OTHER_BYTE[raw[-4:]]
    low.tile = [tile._replace(args=(swapped, *own[1:])) for tile, own in zip(low.tile, layouts, strict=True)]
    return np.asarray(256 * np.asarray(image, np.float32) + np.asarray(low))[..., :3]


def _white(values: Array) -> float:
    """Return the top of the depth that the values fill. It has no jumps, and ignores a few hot pixels."""
    peak = float(np.quantile(values, 0.999, method="higher"))
    peaks = [level * share for level in _WHITE_LEVELS for share in (0.5, 1)]
    return max(peak, float(np.interp(peak, peaks, np.repeat(_WHITE_LEVELS, 2))))


def _in_8_bits(image: Any, file: BinaryIO, whites: Whites | None) -> Any:
    from PIL import Image

    if (whites is None and image.mode[0] not in "IF") or (values := _deep_values(image, file)) is None:
        return image
    if whites is None:
        values *= 255 / next(level for level in (*_WHITE_LEVELS, values.max()) if level >= values.max())
        return Image.fromarray(values.round().astype(np.uint8))
    values = (values / max(_white(values), whites.get(_kind(image), 0))).clip(0, 1)
    if image.format == "TIFF" and image.tag_v2.get(_PHOTOMETRIC) == 0:  # Zero is white.
        values = 1 - values
    scaled = Image.fromarray((255 * values).round().astype(np.uint8))
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled
