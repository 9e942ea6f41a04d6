"""A tree of plain values, arrays and known classes as one zip file: a JSON description and .npy arrays.

Nothing is pickled. Reading makes only the classes that the caller lists, and runs nothing from the file.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nucal.errors import InputError
from nucal.tables import limits

FORMAT = "nucal model"
VERSION = 1
_DESCRIPTION = "model.json"


class Stored(NamedTuple):
    """A class that a file may hold, with the attributes that are kept of it."""

    kind: type
    fields: tuple[str, ...]


class UnstorableError(TypeError):
    """Its argument is a value of no class that a file may hold."""


def pack(tree: Any, classes: Mapping[str, Stored]) -> bytes:
    """Return the file's bytes. The same tree always gives the same bytes."""
    names = {stored.kind: name for name, stored in classes.items()}
    arrays: dict[int, tuple[int, Any]] = {}  # By identity, so that a shared array is stored once.

    def described(value: Any) -> Any:
        if type(value) in names:
            fields = classes[name := names[type(value)]].fields
            return {"class": name, "fields": {field: described(getattr(value, field)) for field in fields}}
        if isinstance(value, np.generic):
            return described(value.item())
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if np.isfinite(value) else {"float": str(value)}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": list(map(described, value.tolist()))}
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
        if sparse.issparse(value):
            rows = value if value.format == "csr" else value.tocsr()
            return {"sparse": list(map(described, (rows.data, rows.indices, rows.indptr, rows.shape)))}
        if type(value) is Fraction:
            return {"fraction": [hex(value.numerator), hex(value.denominator)]}
        if type(value) in (tuple, list):
            return {type(value).__name__: list(map(described, value))}
        if type(value) is dict:
            return {"dict": [[described(key), described(item)] for key, item in value.items()]}
        raise UnstorableError(value)

    description = {"format": FORMAT, "version": VERSION, "content": described(tree)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description), zipfile.ZIP_DEFLATED)
        for number, array in arrays.values():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{number}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def unpack(path: Path, classes: Mapping[str, Stored]) -> Any:
    """Return the tree in a file, or refuse one that is damaged, foreign or from a later release."""
    name = repr(str(path))
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked(name, path.stat().st_size, size, limits.MAX_ARCHIVE_BYTES)
            description = json.loads(archive.read(_DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError("another format")
            if description["version"] > VERSION:
                raise _too_new(name, f"has version {description['version']} of the format")
            return _Reader(name, archive, classes).value(description["content"])
    except InputError:
        raise
    except Exception as error:  # Damage can surface anywhere in zipfile, zlib, json or NumPy.
        raise damaged(name, error) from error


def damaged(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} is damaged, or is not a model that nucal saved ({str(error)[:100]!r}). "
        "Copy it again, or save the model again from its pool and labels."
    )


def _too_new(name: str, sign: str) -> InputError:
    return InputError(f"{name} {sign}, so a later release of nucal saved it. Upgrade nucal.")


class _Reader:
    def __init__(self, name: str, archive: zipfile.ZipFile, classes: Mapping[str, Stored]) -> None:
        self._name, self._archive, self._classes = name, archive, classes

    def value(self, described: Any) -> Any:
        match described:
            case {"class": str(name), "fields": dict(fields)}:
                return self._instance(name, fields)
            case {"array": int(number)}:
                return np.load(io.BytesIO(self._archive.read(f"{number}.npy")), allow_pickle=False)
            case {"objects": list(items)}:
                return np.fromiter(map(self.value, items), object, len(items))
            case {"sparse": [*parts, shape]}:
                matrix = sparse.csr_array(tuple(map(self.value, parts)), shape=self.value(shape))
                matrix.check_format()  # SciPy would follow a wrong index out of its arrays.
                return matrix
            case {"float": str(text)}:
                return float(text)
            case {"fraction": [str(top), str(bottom)]}:
                return Fraction(int(top, 16), int(bottom, 16))
            case {"tuple": list(items)}:
                return tuple(map(self.value, items))
            case {"list": list(items)}:
                return list(map(self.value, items))
            case {"dict": list(pairs)}:
                return {self.value(key): self.value(item) for key, item in pairs}
            case None | bool() | int() | float() | str():
                return described
        raise ValueError("an unknown kind of value")

    def _instance(self, name: str, fields: dict[str, Any]) -> Any:
        if name not in self._classes:
            raise _too_new(self._name, f"holds a {name[:40]!r}, which this release does not know")
        stored = self._classes[name]
        if fields.keys() != set(stored.fields):
            raise ValueError(f"{name} has other fields")
        instance: Any = object.__new__(stored.kind)
        vars(instance).update({field: self.value(item) for field, item in fields.items()})
        return instance
