"""From a table to its `Plan`, with warnings of columns that perhaps should not be features, or should be.

Nothing here depends on how the table is cut into blocks.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array
from nucal.features.options import EncodeOptions, column_names
from nucal.features.plan import Plan
from nucal.features.treatments.base import ColumnReport, Constant, Treatment, Worded, turns_to_read
from nucal.features.treatments.embedded import DEFAULT_MODEL, Embedded, Photo, Sentence
from nucal.features.treatments.molecules import Molecule
from nucal.features.treatments.text import UNSPACED, Text
from nucal.features.treatments.values import Boolean, Category, Date, Number, Quantity, Vector, count_values
from nucal.kernels.base import Kernel, is_precomputed, wants_raw_features
from nucal.messages import InputError, as_typed, listing, plural
from nucal.pools import sample_rows
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable
from nucal.tables.formats.grid import is_monotonic
from nucal.tables.notation import is_abridged, looks_like_smiles, read_number, read_vector

Outcomes = dict[str, Treatment | str]  # Each column's treatment, or why it is left out.
Samples = dict[str, Column]

SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS = 500
_FEWEST_ROWS = 30  # By which to judge a column.
_LEFT_OUT_AS = {
    "id": "the id",
    "ignore": "ignored",
    "name": "the file's name",
    "prior": "a guess or its confidence, weighed apart",
    "index": "the frame's index",
    "aside": "only the title and abstract count",
}
# Beside a column of these, another is a feature only if an option names it.
_SUBJECTS = {"smiles": "molecules", "image": "images"}

_JUDGED_CELLS = 100
_JUDGED_COLUMNS = 50
_IMAGE = re.compile(r"(?!https?:).+\.(jpe?g|png|tiff?|bmp|webp|gif)", re.IGNORECASE)
_HASH = re.compile(r"[0-9a-f{}-]+", re.IGNORECASE)
_SPECTRAL_AXIS = re.compile(
    r"wave.?(length|num)|raman|chemical.shift|lambda|λ|2.?(theta|θ)|\bm/?z\b|^\W*(nm|[µμu]m|cm\W*[1¹]|1/cm)\W*$",
    re.IGNORECASE,
)
_TIMES = {"time", "timestamp", "t", "ts", "date", "year", "month", "week", "day", "hour", "epoch", "step"}
_LABEL = re.compile(r"(.* )?(labels?|target|truth)|class|y|outcome|response|gold|annotation")
_VALUE_LETTERS = 3  # What one number or category says of a row, in letters of text.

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


def fit(table: ColumnTable, options: EncodeOptions, kernel: Kernel, priors: Sequence[str] = ()) -> Plan:
    """Kinds, vocabularies and the bounds of wild values come from a sample; the rest from every row.

    With `priors`, the columns of guesses and confidences, a table needs no features.
    """
    roles = _roles(table, options) | dict.fromkeys(priors, "prior")
    outcomes, samples = _drafted(table, roles, options, kernel)
    outcomes, warnings = _tallied(table, outcomes)
    if samples and all(outcomes[name] in ("constant", "empty") for name in samples):
        first = next(iter(samples))
        outcomes[first] = Constant(first)
    used = [own for own in outcomes.values() if isinstance(own, Treatment)]
    used = [replace(treatment, profile=treatment.profiled(samples[treatment.name])) for treatment in used]
    if len(used) > 1 and options.scale and not wants_raw_features(kernel):
        used = [treatment.beside_others() for treatment in used]
    warnings += [doubt for t in used if isinstance(t, Sentence) for doubt in t.doubts(samples[t.name])]
    warnings += _doubts(table, {name: outcomes[name] for name in samples if name not in roles}, samples)
    if not (used or priors):
        reasons = ", ".join(f"{name!r}: {outcomes[name]}" for name in table.columns[:5])
        cause = f"{table.name} has no column that tells its {plural(len(table), 'row')} apart ({reasons})"
        cure = "Name one to use with --text, --categorical, --numeric, --smiles or --image."
        raise InputError(f"{cause}. {' '.join(warnings) or cure}")
    if options.embed and not any(isinstance(treatment, Embedded) for treatment in used):
        cure = "Name one with --text, or images with --image."
        raise InputError(f"{table.name} has no column of free text to embed. {cure}")
    ways = {treatment.name: (treatment.kind, treatment.detail()) for treatment in used}
    ways |= {name: ("left out", why) for name, why in outcomes.items() if isinstance(why, str)}
    reports = tuple(ColumnReport(name, *ways[name]) for name in table.columns)
    treatments = tuple(used or [Constant(priors[0])])
    return Plan(treatments, reports, tuple(warnings), bool(options.skip_bad_rows)).on(options.device)


def _roles(table: ColumnTable, options: EncodeOptions) -> dict[str, str]:
    given = options.roles()
    ignored = map(table.find, column_names(options.ignore))
    if table.images and options.image is None and table.images.name not in ignored:
        given.append((table.images.name, "image"))
    roles: dict[str, str] = {}
    for column, role in given:
        # An id may be a feature too: a molecule, or a text.
        if (earlier := roles.get(name := table.find(column), role)) not in ("id", role):
            raise InputError(f"Column {name!r} is named by both --{earlier} and --{role}. Keep one of them.")
        roles[name] = role
    for name, hint in table.hints.items():  # A format's own roles, which any flag but --id overrides.
        is_open = hint == "text" or (hint == "smiles" and options.smiles is None)
        if is_open and roles.get(name, "id") == "id":
            roles[name] = hint
    return roles


def _drafted(
    table: ColumnTable, roles: dict[str, str], options: EncodeOptions, kernel: Kernel
) -> tuple[Outcomes, Samples]:
    """Return a draft for each column, and a sample of each that was not left out unseen."""
    subjects = " and ".join(plural for role, plural in _SUBJECTS.items() if role in roles.values())
    outcomes: Outcomes = {}
    for name in table.columns:
        if (role := roles.get(name, table.hints.get(name))) in _LEFT_OUT_AS:
            outcomes[name] = _LEFT_OUT_AS[role]
        elif subjects and name not in roles:
            outcomes[name] = f"only the {subjects} count"
        elif role == "image":  # A sample of these could be huge.
            outcomes[name] = Photo.of(name, os.fspath(options.embed or DEFAULT_MODEL), table)
    samples = _samples(table, [name for name in table.columns if name not in outcomes])
    options = replace(options, embed=None) if "images" in subjects else options
    for name, sample in samples.items():
        role = roles.get(name, "category type" if table.hints.get(name) == "categorical" else None)
        if role == "smiles":
            outcomes[name] = Molecule.of(name, sample)
        else:
            outcomes[name] = Chooser(name, sample, table, options, kernel).choose(role)
    samples |= {name: cells.from_texts([]) for name, role in roles.items() if role == "image"}
    return {name: outcomes[name] for name in table.columns}, samples


def _samples(table: ColumnTable, columns: Sequence[str]) -> Samples:
    """Draw rows by position alone. Of a column that is nearly empty there, fetch every filled cell."""
    size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // max(len(columns), 1), _FEWEST_SAMPLE_ROWS))
    samples = table.take(sample_rows(len(table), size, np.random.default_rng(0)), columns) if columns else {}
    if size >= len(table):
        return samples
    scarce = [name for name in columns if len(cells.filled(samples[name])) < _FEWEST_ROWS]
    totals = table.totals([(name, lambda column, _: ([cells.filled(column)],)) for name in scarce])
    found = {name: cells.joined(blocks) for name, (blocks,) in zip(scarce, totals, strict=True)}
    return samples | {name: filled for name, filled in found.items() if len(filled)}


def _tallied(table: ColumnTable, outcomes: Outcomes) -> tuple[Outcomes, list[str]]:
    """Fit the drafts that need every row, and warn of cells that they cannot read."""
    drafts = [draft for draft in outcomes.values() if isinstance(draft, Quantity | Category)]
    totals = dict(zip(drafts, table.totals([(draft.name, draft.tally) for draft in drafts]), strict=True))
    return outcomes | {draft.name: draft.fitted(total) for draft, (total, _, _) in totals.items()}, [
        f"Column {draft.name!r} has {plural(unread, 'cell')} unlike the rest, taken as missing: "
        f"{', '.join(shown[:3])} (counting from 0). Correct them, or use --categorical or --text."
        for draft, (_, unread, shown) in totals.items()
        if unread
    ]


def _doubts(table: ColumnTable, outcomes: Outcomes, samples: Samples) -> Iterator[str]:
    """`outcomes` are of the columns that no flag names, and `samples` of all that were judged."""
    used = [own for own in outcomes.values() if isinstance(own, Treatment)]
    axes = ("y", "Y") if "x" in map(str.lower, table.columns) else ()
    labels = [t.name for t in used if _LABEL.fullmatch(" ".join(words_in(t.name))) and t.name not in axes]
    if labels:
        yield (
            f"Column {listing(labels)} looks like the label, but is used as a feature. "
            "If it is the label, leave it out with --ignore."
        )
    numbers = {t.name: t.values(samples[t.name]) for t in used if isinstance(t, Number)}
    for name in numbers:
        if len(used) > 1 and _counts_rows(numbers[name], len(table)):
            yield f"Column {name!r} counts the rows, but is a feature. If it is an id, name it with --id."
    if len(numbers) == len(used) >= 4 and _are_spectra(table, numbers):
        yield (
            f"Each column of {table.name} looks like a spectrum along {used[0].name!r}, but rows are "
            "picked and predicted. If the samples are the columns, turn the table round with --transpose."
        )
    worded = [t.name for t in used if isinstance(t, Worded | Category)]
    worded += [name for name in outcomes if outcomes[name] == LOOKS_LIKE_ID]
    texts = {name: _some_texts(samples[name]) for name in worded if cells.is_text(samples[name])}
    flags = list(filter(None, starmap(_wants_a_flag, texts.items())))
    yield from flags or _most_is_left_out(outcomes, texts, samples)


def _counts_rows(values: Array, rows: int) -> bool:
    """Tell whether a sample is of distinct whole numbers, from 0 or 1 to about the number of rows."""
    is_count = values.min() in (0, 1) and 0.99 * rows - 1 <= np.ptp(values) < rows
    return is_count and (values % 1 == 0).all() and len(np.unique(values)) == len(values) >= _FEWEST_ROWS


def _are_spectra(table: ColumnTable, numbers: dict[str, Array]) -> bool:
    """Look for an ordered first column with the name of an axis, or with smooth curves of one size by it."""
    name, (axis, *others) = next(iter(numbers)), list(numbers.values())[:_JUDGED_COLUMNS]
    if len(table) < 10 or table.options.transpose or name not in table.columns[:2]:
        return False
    if _TIMES.intersection(words_in(name)) or not is_monotonic(axis[~np.isnan(axis)]):
        return False
    if any(len(curve) != len(axis) for curve in others):  # A nearly empty column has a sample of its own.
        return False
    return bool(_SPECTRAL_AXIS.search(name)) or (axis[0] not in (0, 1) and _are_alike(np.array(others)))


def _are_alike(curves: Array) -> bool:
    curves = curves[:, ~np.isnan(curves).any(axis=0)]
    if len(curves) < 5 or curves.shape[1] < _FEWEST_ROWS:
        return False
    with np.errstate(all="ignore"):
        roughness = np.quantile(np.diff(curves).var(axis=1) / curves.var(axis=1), 0.9)
        small, large = np.quantile(curves.std(axis=1), [0.1, 0.9])
    return bool(roughness < 0.2 and large < 10 * small)


def _some_texts(sample: Column) -> list[str]:
    return [text.strip() for text in cells.strings(cells.spread(sample, _JUDGED_CELLS))]


def _wants_a_flag(name: str, texts: list[str]) -> str | None:
    starts = [text.partition(" ")[0] for text in texts]  # A name may follow a SMILES.
    molecules = set(filter(looks_like_smiles, starts))
    # Codes such as NO, CO and ON are SMILES by chance.
    structured = sum(bool(re.search(r"[(=\d]", molecule)) for molecule in molecules)
    is_chemistry = "smi" in name.lower() or 4 * structured > len(molecules)
    if sum(start in molecules for start in starts) > 0.7 * len(texts) and len(molecules) > 2 and is_chemistry:
        what, flag = "SMILES, but is not read as molecules", "smiles"
    elif sum(bool(_IMAGE.fullmatch(text)) for text in texts) > 0.7 * len(texts):
        what, flag = "the paths of images, but the images are not looked at", "image"
    else:
        return None
    return f"Column {name!r} holds {what}. Use {as_typed({flag: name})}, or --ignore the column."


def _most_is_left_out(outcomes: Outcomes, texts: dict[str, list[str]], samples: Samples) -> Iterator[str]:
    """Sequences, addresses and the like are single words that all differ, as ids are."""

    def letters(name: str) -> float:
        if isinstance(outcomes.get(name), Quantity | Category):
            return _VALUE_LETTERS
        own = _some_texts(samples[name])
        return sum(map(len, own)) / max(len(own), 1)

    lost = [name for name in texts if outcomes[name] == LOOKS_LIKE_ID and not _are_serials(name, texts[name])]
    used = [name for name in samples if not isinstance(outcomes.get(name), str)]
    if lost and used and sum(map(letters, lost)) >= 3 * sum(map(letters, used)):
        yield (
            f"Column {listing(lost)} holds most of what is written about each row, but is left out because "
            f"it looks like an id. The rows are told apart only by {listing(used)}. "
            "To use it, name it with --text; if it is an id, with --id."
        )


def _are_serials(name: str, texts: list[str]) -> bool:
    stems = {re.sub(r"\d+", "", text) for text in texts}
    is_hashed = all(_HASH.fullmatch(text) and not text.isalpha() for text in texts)
    return names_an_id(name) or may_name_an_id(name) or is_hashed or 4 * len(stems) <= len(texts) + 3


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
