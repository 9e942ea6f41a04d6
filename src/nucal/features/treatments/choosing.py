"""Which treatment suits a column, judged from a sample of its cells."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.features.treatments import names
from nucal.features.treatments.base import ColumnReport, Treatment, left_out
from nucal.features.treatments.categories import Category, count_values
from nucal.features.treatments.quantities import Boolean, Date, Number
from nucal.features.treatments.sentences import Sentence
from nucal.features.treatments.text import UNSPACED, Text
from nucal.features.treatments.vectors import Vector
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.numbers import read_number
from nucal.tables.printed_vectors import is_abridged, read_vector
from nucal.tables.spelling import Spelling

LOOKS_LIKE_ID = "looks like an id"
_FEW_VALUES = 12
_MANY_VALUES = 50
_TRIAL_CELLS = 300
_ID_DIGITS = 1e15
_LARGE_ID = 2000
_FILE_NAME = re.compile(r"\d\.[A-Za-z]{2}")  # 12.png is not twelve of some unit.


@dataclass(frozen=True)
class Chooser:
    scale: bool
    raw: bool  # The kernel gives the numbers themselves a meaning, so that even constant ones count.
    precomputed: bool
    embed: str | None
    table_rows: int

    def choose(
        self, name: str, sample: Column, spelling: Spelling, role: str | None
    ) -> Treatment | ColumnReport:
        """`role` is the option that names the column, or "category type" if a frame says so."""
        if role == "text":
            return self._text(name, sample)
        if role == "categorical":
            return Category(name).drafted(sample)
        filled = cells.filled(sample)
        if role == "numeric":
            number = self._number(name, filled, spelling)
            if np.isnan(number.values(filled)).all():
                raise InputError(f"Column {name!r} holds no numbers. Leave it out of --numeric.")
            return number.drafted(sample)
        if not len(filled):
            return left_out(name, "empty")
        found = self._typed(name, sample, filled, spelling)
        if self.precomputed and not isinstance(found, Number | Boolean | Vector):
            return left_out(name, "not part of the matrix")
        if role and isinstance(found, Number):
            return Category(name).drafted(sample)
        return found or self._worded(name, sample)

    def _typed(
        self, name: str, sample: Column, filled: Column, spelling: Spelling
    ) -> Treatment | ColumnReport | None:
        """Return the treatment for vectors, booleans, numbers or dates, if the column holds those."""
        if cells.is_list(filled):
            return Vector.of(name, sample)
        if cells.plain_numbers(filled, spelling.decimal) is not None:
            return self._numbered(name, sample, filled, spelling)
        trial = filled.take(np.arange(0, len(filled), len(filled) // _TRIAL_CELLS + 1))
        texts = cells.as_text(trial).to_pylist()
        if _are_vectors(texts):
            return Vector.of(name, sample)
        if _is_boolean(filled, 1 if self.raw else 2):
            return Boolean(name, scale=False, keep_constant=self.raw).drafted(sample)
        if 2 * sum(bool(read_number(text)) and not _FILE_NAME.search(text) for text in texts) > len(texts):
            return self._numbered(name, sample, filled, spelling)
        if np.isfinite(cells.as_dates(trial, spelling.order)).mean() > 0.7:
            return Date(name, spelling=spelling).drafted(sample)
        return None

    def _number(self, name: str, filled: Column, spelling: Spelling) -> Number:
        unit = ""
        if cells.is_text(filled) and cells.plain_numbers(filled, spelling.decimal) is None:
            units = Counter(cells.each_distinct(filled, lambda text: (read_number(text) or (0, None))[1]))
            units.pop(None, None)
            unit = min(units, key=lambda found: (-units[found], found), default="")
        return Number(name, self.scale and not self.raw, spelling, self.raw, self.precomputed, unit=unit)

    def _numbered(
        self, name: str, sample: Column, filled: Column, spelling: Spelling
    ) -> Treatment | ColumnReport | None:
        number = self._number(name, filled, spelling)
        values = cells.as_numbers(filled, spelling.decimal, number.unit)
        values = values[~np.isnan(values)]
        distinct = len(np.unique(values))
        is_mixed = len(values) / len(filled) < (0.5 if distinct > _FEW_VALUES else 0.9)
        if is_mixed and cells.plain_numbers(filled) is None:
            return None
        if len(values) and (values == np.round(values)).all():
            if _is_code(filled, values) or names.names_an_id(name):
                return self._worded(name, sample)
            if self._numbers_the_rows(name, values, distinct):
                return left_out(name, LOOKS_LIKE_ID)
        return number.drafted(sample)

    def _numbers_the_rows(self, name: str, values: Array, distinct: int) -> bool:
        """Values alone cannot tell a row number from a day or a dose, so the name must agree."""
        if distinct < max(0.9 * len(values), 3):
            return False
        is_dense = np.ptp(values) < 1.2 * self.table_rows
        if names.may_name_an_id(name) and values.min() >= 0 and (is_dense or np.median(values) > _LARGE_ID):
            return True
        return names.names_a_row(name) or (bool(is_dense) and names.names_a_counter(name))

    def _worded(self, name: str, sample: Column) -> Treatment | ColumnReport:
        counts = count_values(sample)
        del counts[""]
        distinct, share = len(counts), len(counts) / max(counts.total(), 1)
        words = sum(n * (text.count(" ") + 1 + len(UNSPACED.findall(text)) / 2) for text, n in counts.items())
        words /= max(counts.total(), 1)
        if names.names_an_id(name) and share > 0.5 and distinct > 1:
            return left_out(name, LOOKS_LIKE_ID)
        is_varied = (words >= 1.5 and share > 0.5 and distinct > _FEW_VALUES) or (words >= 3 and share > 0.5)
        is_long = (words >= 3 and distinct > _MANY_VALUES) or words >= 6
        if distinct > 1 and (is_varied or is_long):
            return self._text(name, sample)
        has_digits = all(any(map(str.isdigit, text)) for text in counts)
        if share > 0.9 and distinct > (2 if has_digits else _FEW_VALUES):
            return left_out(name, LOOKS_LIKE_ID)
        return Category(name).drafted(sample)

    def _text(self, name: str, sample: Column) -> Treatment | ColumnReport:
        return Sentence.of(name, self.embed) if self.embed else Text.of(name, sample)


def _are_vectors(texts: list[str]) -> bool:
    """Outside square brackets, numbers are a vector only if they are as many in nearly every cell."""
    vectors = {text: read_vector(text) for text in texts}
    found = [text for text in texts if vectors[text] is not None or is_abridged(text)]
    if 2 * len(found) <= len(texts):
        return False
    lengths = Counter(len(vectors[text] or ()) for text in found)
    return max(lengths.values()) >= 0.9 * len(found) or all(text.lstrip().startswith("[") for text in found)


def _is_boolean(filled: Column, fewest: int) -> bool:
    words = pc.unique(pc.utf8_lower(pc.utf8_trim_whitespace(cells.as_text(filled))))
    if len(words) > 4:
        return False
    found = set(words.to_pylist())
    return len(found) >= fewest and (
        found <= {"true", "false", "yes", "no"} or found in ({"y", "n"}, {"t", "f"})
    )


def _is_code(filled: Column, values: Array) -> bool:
    """Leading zeros mark a code, and so do more digits than any count has (6e23 is a measurement)."""
    is_long = bool((np.abs(values) > _ID_DIGITS).all())
    if not cells.is_text(filled):
        return is_long and pa.types.is_integer(filled.type)
    pattern = r"^\s*-?[0-9]+\s*$" if is_long else r"^\s*0[0-9]+\s*$"
    matches = cells.flags(pc.match_substring_regex(filled, pattern))
    return bool(matches.all() if is_long else matches.any())
