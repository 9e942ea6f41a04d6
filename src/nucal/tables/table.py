"""What every source of rows offers once it is read, and what a user can say about the reading."""

import copy
import io
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from nucal.arrays import Array, Indices
from nucal.messages import InputError, unknown_name
from nucal.results import Framer
from nucal.tables.images import ImageColumn

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
DATE_ORDERS = ("day-first", "month-first")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each option settles something that is otherwise told from the file."""

    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    quotes: bool | None = None  # Whether quotes enclose cells, or are part of the text.
    transpose: bool = False
    # No flag. Labels need a workbook's #DIV/0! as text; in a pool it must stay blank, as keys count it so.
    error_cells: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATORS.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise InputError(f"The separator is {separator!r}. Use one character, such as ';', or 'tab'.")
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None and self.decimal not in DECIMAL_MARKS:
            raise unknown_name("decimal mark", self.decimal, ["point", "comma"])
        if self.dates is not None and self.dates not in DATE_ORDERS:
            raise unknown_name("date order", self.dates, DATE_ORDERS)
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows is {self.skip_rows}. Use a whole number of 0 or more.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, UnicodeError):
                known = ["utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "shift_jis", "gb18030"]
                raise unknown_name("encoding", self.encoding, known) from None


AS_FOUND = ReadOptions()
Rows = Indices | Sequence[int]


@dataclass(eq=False, repr=False)
class Table(ABC):
    """Rows as the user gave them, wherever they are kept. The defaults are those of an array."""

    name: str  # For messages: a file's name, or words such as "The data frame".
    _: KW_ONLY
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # Sentences on what the reader skipped or assumed.
    # What a format says of a column: "categorical", "index", "smiles", "text", "name" or "aside".
    hints: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # Other names that `find` takes for columns.
    separator: str | None = None
    index: Any = None  # A pandas frame's.
    images: ImageColumn | None = None
    path: Path | None = None  # Where it was read from, and how.
    options: ReadOptions = AS_FOUND

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def transposed(self) -> "Table":
        """Return the table with its columns as rows."""

    @property
    def vector_columns(self) -> tuple[str, ...]:
        """The columns whose cells are lists of numbers."""
        return ()

    @property
    def image_paths(self) -> str | None:
        """The column that names the files of the images, unless the table holds the images themselves."""
        return None

    def image(self, row: int, side: int) -> Any:
        """Return a row's image, upright and at most `side` pixels each way."""
        raise InputError(f"{self.name} has no images.")

    def take(self, rows: Rows, names: Sequence[str]) -> dict[str, Any]:
        """Return some columns of `rows`, as Arrow arrays."""
        return {}

    def cells(self, rows: Rows) -> list[list[str]]:
        """Return the cells of `rows` as they were written, with "" for an empty one."""
        return [[] for _ in rows]

    def column(self, name: str, rows: Rows | None = None) -> list[str]:
        """Return the same of one column, by default in all rows."""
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


def cells_of(table: Table) -> Framer | None:
    """Return what sets columns beside a table's own. An array has none, so no result holds on to it."""
    return partial(_beside_cells, table) if table.columns else None


def _beside_cells(table: Table, rows: Indices, columns: dict[str, Any]) -> Any:
    """Return `columns`, then the table's own cells of `rows`, under its index or else the rows' positions."""
    import pandas as pd

    own = table.take(rows, table.columns)
    cells = {name: column.to_pandas() for name, column in own.items() if name not in columns}
    frame = pd.DataFrame({**columns, **cells})
    return frame.set_axis(rows if table.index is None else table.index[rows])


def thumbnail(table: Table, row: int, size: int) -> bytes:
    """Return a row's image as an upright JPEG of at most `size` pixels a side, with none of its metadata."""
    image, written = table.image(row, size), io.BytesIO()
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
