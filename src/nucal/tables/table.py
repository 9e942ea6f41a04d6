"""What every source of rows offers once it is read."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from nucal.arrays import Array, Indices
from nucal.errors import InputError, unknown_name

if TYPE_CHECKING:
    from nucal.tables.formats.images import ImageColumn

Rows = Indices | Sequence[int]


class Table(ABC):
    """Rows as the user gave them, wherever they are kept."""

    name: str  # For messages: a file's name, or words such as "The data frame".
    columns: tuple[str, ...] = ()  # An array has none.
    notes: tuple[str, ...] = ()  # Sentences on what the reader skipped or assumed.
    separator: str | None = None
    index: Any = None  # A pandas frame's.
    aliases: Mapping[str, str] = MappingProxyType({})  # Other names that `find` takes for columns.
    path: Path | None = None  # Where it was read from.
    images: "ImageColumn | None" = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def transposed(self) -> "Table":
        """Return the table with its columns as rows."""

    @property
    def vector_columns(self) -> tuple[str, ...]:
        """The columns whose cells are lists of numbers."""
        return ()

    def take(self, rows: Rows, names: Sequence[str]) -> dict[str, Any]:
        """Return some columns of `rows`, as Arrow arrays."""
        return {}

    def cells(self, rows: Rows) -> list[list[str]]:
        """Return the cells of `rows` as they were written, with "" for an empty one."""
        return [[] for _ in rows]

    def column(self, name: str) -> list[str]:
        """Return every cell of one column, as it was written."""
        raise self._unknown(name)

    def numbers(self, name: str) -> Array:
        """Return one column as float64, with NaN where a cell is blank or is no number."""
        raise self._unknown(name)

    def find(self, name: Any) -> str:
        """Return the column that `name` means, forgiving case and outer spaces."""
        if str(name) in self.columns:
            return str(name)
        alike = [column for column in self.columns if fold_name(column) == fold_name(str(name))]
        if not alike and str(name) in self.aliases:
            return self.aliases[str(name)]
        if len(alike) != 1:
            raise self._unknown(name)
        return alike[0]

    def _unknown(self, name: Any) -> InputError:
        several = [fold_name(piece) for piece in str(name).split(",")]
        if len(several) > 1 and set(map(fold_name, self.columns)).issuperset(several):
            return InputError(f"{name!r} is a list of columns. Name one at a time, repeating the option.")
        if self.columns:
            return unknown_name("column", name, self.columns)
        return InputError(
            f"{self.name} is an array, so it has no column {name!r}. "
            "Leave that option out, or give a table with named columns."
        )


def fold_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def distinct_names(names: Iterable[Any]) -> list[str]:
    """Trim the names; call an empty one column_N, and number repeats as name_2, name_3."""
    given = [str(name).strip() for name in names]
    taken = set(given)
    last_number: dict[str, int] = {}
    result = []
    for position, name in enumerate(given, 1):
        unique = stem = name or f"column_{position}"
        if stem in last_number or not name:
            while unique in taken:
                last_number[stem] = last_number.get(stem, 1) + 1
                unique = f"{stem}_{last_number[stem]}"
        last_number.setdefault(stem, 1)
        taken.add(unique)
        result.append(unique)
    return result
