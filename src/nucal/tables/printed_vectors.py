"""Vectors as Python and its libraries print them."""

import re
from contextlib import suppress

from nucal.tables.numbers import read_number

_BRACKETS = str.maketrans("[](){}<>,", " " * 9)
# Not a Spark sparse vector, (size, [places], [values]).
_ENCLOSED = re.compile(r"(?!\(\d+, ?\[)(?:[\[{]|[A-Za-z_.\d]*\(|<tf\.).*[\])}>]", re.DOTALL)
# All that is no number: calls such as np.float32( or array('f', and keywords such as dtype=float32.
_WRAPPING = re.compile(
    r"\barray\('\w',|\b[A-Za-z_][\w.]*+(?:\(|: )|\bnumpy=|\b[a-z_]++=(?:\([\d, ]*\)|<\w+>|'[^']*'|[\w.]+)"
)
_CONSTANTS = {"null": "nan", "None": "nan", "True": "1", "False": "0"}
_FRACTION = r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?"
_BARE = re.compile(rf"{_FRACTION}(?:(?:[,;]\s*|\s+)(?:{_FRACTION}|-?\d(?:e-\d+)?)){{7,}}+")
_GAP = re.compile(r"\.\.\.|…")
_EXCEL_CELL = 32_000  # A spreadsheet cuts a longer cell short.


def read_vector(text: str) -> list[float] | None:
    """Read a vector in any brackets, or eight or more fractions without. Nested lists are flattened."""
    if (vector := read_bracketed(text)) is not None:
        return vector
    return _numbers(text.replace(";", " ")) if _BARE.fullmatch(text.strip()) else None


def read_bracketed(text: str) -> list[float] | None:
    """Read "[1, 2]", "[1 2]", "(1, 2)", "tensor([1., 2.], device='cpu')", "[np.float32(1)]" and the like."""
    text = text.strip()
    if not _ENCLOSED.fullmatch(text) or (text[0] == "(" and read_number(text)):  # (1,234) is a loss.
        return None
    if text.count("(") != text.count(")"):  # (0, 5] is an interval.
        return None
    vector = _numbers(text)
    # One number in round brackets is "Smith(2020)".
    return vector if vector is None or len(vector) > 1 or "[" in text else None


def is_abridged(text: str) -> bool:
    """Tell a vector that was printed with "..." for some of its numbers, or that a spreadsheet cut short."""
    head, *rest = _GAP.split(text.strip(), maxsplit=1)
    if not (rest or len(text) > _EXCEL_CELL) or not _ENCLOSED.match(head + "]"):
        return False
    if not rest:
        return text.count("[") > text.count("]") and bool(_numbers(head[:200].rpartition(" ")[0]))
    return "[" in head and bool(_numbers(head.rstrip("-+e.")))


def _numbers(text: str) -> list[float] | None:
    items = (_WRAPPING.sub(" ", text) if "(" in text else text).translate(_BRACKETS).split()
    with suppress(ValueError):
        return list(map(float, map(_CONSTANTS.get, items, items)))
    return None
