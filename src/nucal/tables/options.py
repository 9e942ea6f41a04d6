"""What a user can say about how a table is read."""

import codecs
from dataclasses import dataclass

from nucal.errors import InputError, unknown_name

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
                codecs.getincrementaldecoder(self.encoding)
            except (LookupError, UnicodeError):
                known = ["utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "shift_jis", "gb18030"]
                raise unknown_name("encoding", self.encoding, known) from None
