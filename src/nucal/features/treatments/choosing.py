"""Which treatment suits a column, judged from its name and a sample of its cells."""

import os
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array
from nucal.errors import InputError
from nucal.features.options import EncodeOptions
from nucal.features.treatments.base import Treatment, turns_to_read
from nucal.features.treatments.categories import Category, count_values
from nucal.features.treatments.embedded import Sentence
from nucal.features.treatments.quantities import Boolean, Date, Number, Vector
from nucal.features.treatments.text import UNSPACED, Text
from nucal.kernels.base import Kernel, is_precomputed
from nucal.kernels.binding import wants_raw_features
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable
from nucal.tables.notation import is_abridged, read_number, read_vector

LOOKS_LIKE_ID = "looks like an id"
_FEW_VALUES = 12
_MANY_VALUES = 50
_TRIAL_CELLS = 300
_ID_DIGITS = 1e15
_LARGE_ID = 2000
_SPELT_BYTES = re.compile(r"(?:\\x00|\\u0000){2}|\\x00\\x10JFIF|^data:[\w/]+;base64,|^(?:iVBORw0KGgo|/9j/4)")
_FILE_NAME = re.compile(r"\d\.[A-Za-z]{2}")  # 12.png is not twelve of some unit.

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
_ROW_NAMES = {"index", "idx", "row", "rownames", "unnamed", "nucal row"}  # No measurement is called so.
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
    last = words[-2] if len(words) > 1 and words[-1] in _SERIAL_WORDS else words[-1]
    if last in _ID_HINTS | _REGISTRIES or (last != words[-1] and last in _NUMBERED):
        return True
    return last.endswith("id") and not last.endswith(_WORDS_IN_ID)


def _numbers_rows(name: str, values: Array, rows: int) -> bool:
    """Distinct whole numbers may as well be days or doses, so the name must agree."""
    *others, last = words = words_in(name)
    is_dense = bool(np.ptp(values) < 1.2 * rows)
    if may_name_an_id(name) and values.min() >= 0 and (is_dense or np.median(values) > _LARGE_ID):
        return True
    if last in _SERIAL_WORDS:  # As in "ticket_no", but also in "reynolds_number".
        return is_dense or not others or others[-1] in _COUNTER_WORDS | _SERIAL_WORDS | {"order", "phone"}
    return " ".join(words) in _ROW_NAMES or (is_dense and last in _COUNTER_WORDS)


@dataclass
class Chooser:
    """Judges one column. Each method returns a draft of its treatment, or why it is left out."""

    name: str
    sample: Column
    table: ColumnTable
    options: EncodeOptions
    kernel: Kernel

    def __post_init__(self) -> None:
        self.filled, self.spelling = cells.filled(self.sample), self.table.spellings[self.name]
        self.is_raw = wants_raw_features(self.kernel)  # Then even constant numbers have a meaning.

    def choose(self, role: str | None) -> Treatment | str:
        """`role` is the option that names the column, or "category type" if a frame says so."""
        if role == "categorical":
            return Category.drafted(self.name, self.sample)
        is_unnamed_text = role is None and cells.is_text(self.sample)
        if is_unnamed_text and turns_to_read(self.filled):
            return self._text()
        if self.sample.type == cells.BYTES or (is_unnamed_text and _spells_bytes(self.filled)):
            return "holds bytes, which are no text"
        if role == "text":
            return self._text()
        if role == "numeric":
            if np.isnan(self._number().values(self.filled)).all():
                raise InputError(f"Column {self.name!r} holds no numbers. Leave it out of --numeric.")
            return self._number().drafted(self.sample)
        if not len(self.filled):
            return "empty"
        found = self._typed()
        if is_precomputed(self.kernel) and not isinstance(found, Number | Boolean | Vector):
            return "not part of the matrix"
        if role and isinstance(found, Number):
            return Category.drafted(self.name, self.sample)
        return found or self._worded()

    def _typed(self) -> Treatment | str | None:
        """Judge vectors, booleans, numbers or dates, if the column holds those."""
        if cells.plain_numbers(self.filled, self.spelling.decimal) is not None:
            return self._numbered()
        trial = cells.spread(self.filled, _TRIAL_CELLS)
        if cells.is_list(trial) or _are_vectors(texts := cells.strings(trial)):
            return Vector.of(self.name, self.sample)
        if _is_boolean(self.filled, 1 if self.is_raw else 2):
            return Boolean(self.name, scale=False, keep_constant=self.is_raw).drafted(self.sample)
        if 2 * sum(bool(read_number(text)) and not _FILE_NAME.search(text) for text in texts) > len(texts):
            return self._numbered()
        if np.isfinite(cells.as_dates(trial, self.spelling.order)).mean() > 0.7:
            return Date(self.name, spelling=self.spelling).drafted(self.sample)
        return None

    def _number(self) -> Number:
        unit = ""
        if cells.is_text(self.filled) and cells.plain_numbers(self.filled, self.spelling.decimal) is None:
            units = Counter(found[1] for found in cells.each_distinct(self.filled, read_number) if found)
            unit = min(units, key=lambda found: (-units[found], found), default="")
        scale = bool(self.options.scale) and not self.is_raw
        return Number(self.name, scale, self.spelling, self.is_raw, is_precomputed(self.kernel), unit=unit)

    def _numbered(self) -> Treatment | str | None:
        number = self._number()
        values = cells.as_numbers(self.filled, self.spelling.decimal, number.unit)
        values = values[~np.isnan(values)]
        distinct = len(np.unique(values))
        is_mixed = len(values) / len(self.filled) < (0.5 if distinct > _FEW_VALUES else 0.9)
        if is_mixed and cells.plain_numbers(self.filled) is None:
            return None
        if len(values) and (values == np.round(values)).all():
            if _is_code(self.filled, values) or names_an_id(self.name):
                return self._worded()
            if distinct >= max(0.9 * len(values), 3) and _numbers_rows(self.name, values, len(self.table)):
                return LOOKS_LIKE_ID
        return number.drafted(self.sample)

    def _worded(self) -> Treatment | str:
        counts = count_values(self.sample)
        del counts[""]
        distinct, share = len(counts), len(counts) / max(counts.total(), 1)
        words = sum(n * (text.count(" ") + 1 + len(UNSPACED.findall(text)) / 2) for text, n in counts.items())
        words /= max(counts.total(), 1)
        if names_an_id(self.name) and share > 0.5 and distinct > 1:
            return LOOKS_LIKE_ID
        is_varied = (words >= 1.5 and share > 0.5 and distinct > _FEW_VALUES) or (words >= 3 and share > 0.5)
        is_long = (words >= 3 and distinct > _MANY_VALUES) or words >= 6
        if distinct > 1 and (is_varied or is_long):
            return self._text()
        has_digits = all(any(map(str.isdigit, text)) for text in counts)
        if share > 0.9 and distinct > (2 if has_digits else _FEW_VALUES):
            return LOOKS_LIKE_ID
        return Category.drafted(self.name, self.sample)

    def _text(self) -> Treatment | str:
        turns = turns_to_read(self.filled)
        if model := self.options.embed:
            return Sentence.of(self.name, os.fspath(model), turns)
        return Text.of(self.name, self.sample, turns)


def _spells_bytes(filled: Column) -> bool:
    """Files get into text as base64, or as Python prints bytes."""
    texts = cells.strings(cells.spread(filled, _FEW_VALUES))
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
    found = set(words[:5].to_pylist())  # Five are too many in any case.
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
