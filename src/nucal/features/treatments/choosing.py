"""Which treatment suits a column, judged from its name and a sample of its cells."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.features.treatments.base import ColumnReport, Treatment, left_out, turns_to_read
from nucal.features.treatments.categories import Category, count_values
from nucal.features.treatments.embedded import Sentence
from nucal.features.treatments.quantities import Boolean, Date, Number, Vector
from nucal.features.treatments.text import UNSPACED, Text
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import Spelling
from nucal.tables.notation import is_abridged, read_number, read_vector

_ID_WORDS = {"id", "uuid", "guid", "uid", "identifier", "rowid", "userid", "isbn", "sku"}
_REGISTRIES = {"pmid", "pmcid", "issn", "orcid", "gtin", "mrn", "molregno", "seqn", "barcode"}
# Measurements have some of these names too: DOI is also a depth of invasion.
_ID_HINTS = {
    *("ids", "pmids", "pubmed", "pmc", "doi", "pui", "entrez", "accession"),
    *("ean", "upc", "asin", "ssn", "npi", "cik"),
}
_WORDS_IN_ID = (
    *("acid", "lipid", "fluid", "liquid", "solid", "humid", "valid", "rapid", "covid", "hybrid", "grid"),
    *("aid", "bid", "mid", "void", "roid", "noid", "loid", "oxid", "chlorid", "glycerid"),
)
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "ref", "reference", "code", "serial", "pk"}
_COUNTER_WORDS = {
    *("index", "idx", "row", "rownames", "line", "record", "entry", "obs", "observation", "unnamed"),
    *("sample", "case", "item", "subject", "patient", "participant", "respondent", "customer", "user"),
    *("ticket", "invoice", "account", "column"),
}
_NUMBERED = {"article", "document", "patent", "application", "registry", "catalog", "part", "covidence"}


def words_in(name: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return re.findall(r"[^\W\d_]+", parted.lower()) or [""]


def names_an_id(name: str) -> bool:
    words = words_in(name)
    return words[0] in _ID_WORDS or words[-1] in _ID_WORDS | _REGISTRIES


def may_name_an_id(name: str) -> bool:
    """As "CID", "tweetid" and "accession_no" do, but not "uricacid". The values must agree."""
    words = words_in(name)
    last = words[-2] if len(words) > 1 and names_a_serial(name) else words[-1]
    if last in _ID_HINTS | _REGISTRIES or (last != words[-1] and last in _NUMBERED):
        return True
    return last.endswith("id") and not last.endswith(_WORDS_IN_ID)


def names_a_serial(name: str) -> bool:
    """As "order_no" does; but so does "reynolds_number", so the values must agree."""
    return words_in(name)[-1] in _SERIAL_WORDS


def names_a_row(name: str) -> bool:
    """As "index", "Unnamed: 0" and "ticket_no" do, which no measurement is called."""
    words = words_in(name)
    if names_a_serial(name):
        return len(words) == 1 or words[-2] in _COUNTER_WORDS | _SERIAL_WORDS | {"order", "phone"}
    return words in (["index"], ["idx"], ["row"], ["rownames"], ["unnamed"], ["nucal", "row"])


LOOKS_LIKE_ID = "looks like an id"
_FEW_VALUES = 12
_MANY_VALUES = 50
_TRIAL_CELLS = 300
_ID_DIGITS = 1e15
_LARGE_ID = 2000
_SPELT_BYTES = re.compile(r"(?:\\x00|\\u0000){2}|\\x00\\x10JFIF|^data:[\w/]+;base64,|^(?:iVBORw0KGgo|/9j/4)")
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
        is_chat = role is None and cells.is_text(sample) and turns_to_read(sample)
        is_spelt = role is None and not is_chat and _spells_bytes(sample)
        if is_spelt or (sample.type == cells.BYTES and role != "categorical"):
            return left_out(name, "holds bytes, which are no text")
        if role == "text" or is_chat:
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
        trial = cells.spread(filled, _TRIAL_CELLS)
        texts = cells.strings(trial)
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
            if _is_code(filled, values) or names_an_id(name):
                return self._worded(name, sample)
            if self._numbers_the_rows(name, values, distinct):
                return left_out(name, LOOKS_LIKE_ID)
        return number.drafted(sample)

    def _numbers_the_rows(self, name: str, values: Array, distinct: int) -> bool:
        """Values alone cannot tell a row number from a day or a dose, so the name must agree."""
        if distinct < max(0.9 * len(values), 3):
            return False
        is_dense = np.ptp(values) < 1.2 * self.table_rows
        if may_name_an_id(name) and values.min() >= 0 and (is_dense or np.median(values) > _LARGE_ID):
            return True
        counts = names_a_serial(name) or words_in(name)[-1] in _COUNTER_WORDS
        return names_a_row(name) or (bool(is_dense) and counts)

    def _worded(self, name: str, sample: Column) -> Treatment | ColumnReport:
        counts = count_values(sample)
        del counts[""]
        distinct, share = len(counts), len(counts) / max(counts.total(), 1)
        words = sum(n * (text.count(" ") + 1 + len(UNSPACED.findall(text)) / 2) for text, n in counts.items())
        words /= max(counts.total(), 1)
        if names_an_id(name) and share > 0.5 and distinct > 1:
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
        return Sentence.of(name, self.embed, turns_to_read(sample)) if self.embed else Text.of(name, sample)


def _spells_bytes(sample: Column) -> bool:
    """Files get into text as base64, or as Python prints bytes."""
    texts = cells.strings(cells.spread(sample, _FEW_VALUES)) if cells.is_text(sample) else []
    return 2 * sum(bool(_SPELT_BYTES.search(text[:1000])) for text in texts) > len(texts)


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
    are_truths = found <= {"true", "false", "yes", "no"} or found in ({"y", "n"}, {"t", "f"})
    return are_truths and len(found) >= fewest


def _is_code(filled: Column, values: Array) -> bool:
    """Leading zeros mark a code, and so do more digits than any count has (6e23 is a measurement)."""
    is_long = bool((np.abs(values) > _ID_DIGITS).all())
    if not cells.is_text(filled):
        return is_long and pa.types.is_integer(filled.type)
    pattern = r"^\s*-?[0-9]+\s*$" if is_long else r"^\s*0[0-9]+\s*$"
    matches = cells.flags(pc.match_substring_regex(filled, pattern))
    return bool(matches.all() if is_long else matches.any())
