"""From a table to its `Plan`, with warnings of columns that perhaps should not be features, or should be.

Nothing here depends on how the table is cut into blocks.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing
from nucal.features.options import EncodeOptions, column_names
from nucal.features.plan import Plan, tally
from nucal.features.treatments.base import ColumnReport, Constant, Treatment, left_out
from nucal.features.treatments.choosing import LOOKS_LIKE_ID, Chooser, may_name_an_id, names_an_id, words_in
from nucal.features.treatments.embedded import Photo, Sentence
from nucal.features.treatments.molecules import Molecule
from nucal.features.treatments.quantities import Number
from nucal.pools import sample_rows
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable
from nucal.tables.formats.grid import is_monotonic
from nucal.tables.notation import looks_like_smiles
from nucal.wording import as_typed, plural

_FEWEST_ROWS = 30
_TRIAL_CELLS = 100
_JUDGED_COLUMNS = 50
_IMAGE = re.compile(r"(?!https?:).+\.(jpe?g|png|tiff?|bmp|webp|gif)", re.IGNORECASE)
_HASH = re.compile(r"[0-9a-f{}-]+", re.IGNORECASE)
_SPECTRAL_AXIS = re.compile(
    r"wave.?(length|num)|raman|chemical.shift|lambda|λ|2.?(theta|θ)|\bm/?z\b|^\W*(nm|[µμu]m|cm\W*[1¹]|1/cm)\W*$",
    re.IGNORECASE,
)
_TIMES = {"time", "timestamp", "t", "ts", "date", "year", "month", "week", "day", "hour", "epoch", "step"}
_LABELS = {"label", "labels", "target", "class", "y", "outcome", "response", "truth", "gold", "annotation"}
_VALUE_LETTERS = 3  # What one number or category says of a row, in letters of text.


def _doubts(
    table: ColumnTable, treatments: list[Treatment], samples: dict[str, Column], reports: list[ColumnReport]
) -> list[str]:
    """`treatments` and `reports` are of the columns that no flag names; `samples` of all that are judged."""
    worded = [r for r in reports if r.treatment in ("text", "category") or r.detail == LOOKS_LIKE_ID]
    texts = {r.name: _some_texts(samples[r.name]) for r in worded if cells.is_text(samples[r.name])}
    unread = {name: warning for name in texts if (warning := _wants_a_flag(name, texts[name]))}
    dropped = {r.name: texts[r.name] for r in worded if r.treatment == "left out" and r.name in texts}
    return [
        *_like_labels(table, treatments),
        *_like_counters(table, treatments, samples),
        *_like_spectra(table, treatments, samples),
        *unread.values(),
        *([] if unread else _most_is_left_out(dropped, samples, reports)),
    ]


def _like_labels(table: ColumnTable, treatments: Sequence[Treatment]) -> Iterator[str]:
    has_axes = "x" in (name.lower() for name in table.columns)
    labels = [t.name for t in treatments if _names_a_label(t.name) and not (has_axes and t.name in "yY")]
    if labels:
        yield (
            f"Column {listing(labels)} looks like the label, but is used as a feature. "
            "If it is the label, leave it out with --ignore."
        )


def _names_a_label(name: str) -> bool:
    words = words_in(name)
    return (len(words) == 1 and words[0] in _LABELS) or words[-1] in ("label", "labels", "target", "truth")


def _like_counters(
    table: ColumnTable, treatments: Sequence[Treatment], samples: dict[str, Column]
) -> Iterator[str]:
    for treatment in treatments:
        if isinstance(treatment, Number) and len(treatments) > 1:
            values = np.unique(treatment.values(samples[treatment.name]))
            is_count = values[0] in (0, 1) and (values == np.round(values)).all()
            fits = 0.99 * len(table) - 1 <= values[-1] - values[0] < len(table)
            if is_count and fits and len(values) == len(samples[treatment.name]) >= _FEWEST_ROWS:
                yield (
                    f"Column {treatment.name!r} counts the rows, but is used as a feature. "
                    "If it is an id, name it with --id."
                )


def _like_spectra(
    table: ColumnTable, treatments: Sequence[Treatment], samples: dict[str, Column]
) -> Iterator[str]:
    """Look for an ordered first column with the name of an axis, or with smooth curves beside it."""
    if len(treatments) < 4 or len(table) < 10 or table.options.transpose:
        return
    numbers = [t for t in treatments if isinstance(t, Number)]
    if len(numbers) < len(treatments) or numbers[0].name not in table.columns[:2]:
        return
    name, numbers = numbers[0].name, numbers[:_JUDGED_COLUMNS]
    if len({len(samples[t.name]) for t in numbers}) > 1:
        return
    axis, *others = (t.values(samples[t.name]) for t in numbers)
    if not is_monotonic(axis[~np.isnan(axis)]) or _TIMES.intersection(words_in(name)):
        return
    if _SPECTRAL_AXIS.search(name) or (axis[0] not in (0, 1) and _are_alike_curves(np.array(others))):
        yield (
            f"Each column of {table.name} looks like a spectrum along {name!r}, but it is rows that are "
            "picked and predicted. If the samples are the columns, turn the table round with --transpose."
        )


def _are_alike_curves(curves: Array) -> bool:
    curves = curves[:, ~np.isnan(curves).any(axis=0)]
    if len(curves) < 5 or curves.shape[1] < _FEWEST_ROWS:
        return False
    with np.errstate(all="ignore"):
        roughness = np.diff(curves).var(axis=1) / curves.var(axis=1)
        sizes = curves.std(axis=1)
        are_smooth = np.quantile(roughness, 0.9) < 0.2
        return bool(are_smooth and np.quantile(sizes, 0.9) < 10 * np.quantile(sizes, 0.1))


def _some_texts(sample: Column) -> list[str]:
    return [text.strip() for text in cells.strings(cells.spread(sample, _TRIAL_CELLS))]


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


def _most_is_left_out(
    dropped: dict[str, list[str]], samples: dict[str, Column], reports: Sequence[ColumnReport]
) -> Iterator[str]:
    """Sequences, addresses and the like are single words that all differ, as ids are."""
    lost = {name: _letters(texts) for name, texts in dropped.items() if not _are_serials(name, texts)}
    if not lost:
        return
    kinds = {report.name: report.treatment for report in reports}
    used = [name for name in samples if kinds.get(name) != "left out"]
    values = {name for name in used if kinds.get(name) in ("number", "date", "boolean", "category")}
    kept = sum(_VALUE_LETTERS if name in values else _letters(_some_texts(samples[name])) for name in used)
    if used and sum(lost.values()) >= 3 * kept:
        yield (
            f"Column {listing(lost)} holds most of what is written about each row, but is left out because "
            f"it looks like an id. The rows are told apart only by {listing(used)}. "
            "To use it, name it with --text; if it is an id, with --id."
        )


def _letters(texts: list[str]) -> float:
    return sum(map(len, texts)) / max(len(texts), 1)


def _are_serials(name: str, texts: list[str]) -> bool:
    stems = {re.sub(r"\d+", "", text) for text in texts}
    is_hashed = all(_HASH.fullmatch(text) and not text.isalpha() for text in texts)
    return names_an_id(name) or may_name_an_id(name) or is_hashed or 4 * len(stems) <= len(texts) + 3


SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS = 500
_FEWEST_FILLED = 30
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


def fit(
    table: ColumnTable,
    options: EncodeOptions,
    *,
    raw: bool = False,
    precomputed: bool = False,
    priors: Sequence[str] = (),
) -> Plan:
    """Kinds, vocabularies and the bounds of wild values come from a sample; the rest from every row.

    With `priors`, the columns of guesses and confidences, a table needs no features.
    """
    roles = _roles(table, options) | dict.fromkeys(priors, "prior")
    subjects = [plural for role, plural in _SUBJECTS.items() if role in roles.values()]
    outcomes: dict[str, Treatment | ColumnReport] = {}
    for name in table.columns:
        if (role := roles.get(name, table.hints.get(name))) in _LEFT_OUT_AS:
            outcomes[name] = left_out(name, _LEFT_OUT_AS[role])
        elif subjects and name not in roles:
            outcomes[name] = left_out(name, f"only the {' and '.join(subjects)} count")
    photos = [name for name, role in roles.items() if role == "image"]  # A sample of them could be huge.
    samples = _samples(table, [name for name in table.columns if name not in outcomes and name not in photos])
    samples |= table.take([0], photos) if photos else {}
    embed = None if options.embed is None else os.fspath(options.embed)
    text_model = None if "images" in subjects else embed
    chooser = Chooser(bool(options.scale), raw, precomputed, text_model, len(table))
    for name, sample in samples.items():
        role = roles.get(name, "category type" if table.hints.get(name) == "categorical" else None)
        if role == "smiles":
            outcomes[name] = Molecule.of(name, sample)
        elif role == "image":
            outcomes[name] = Photo.of(name, embed, table)
        else:
            outcomes[name] = chooser.choose(name, sample, table.spellings[name], role)
    drafts = [draft for draft in outcomes.values() if isinstance(draft, Treatment) and draft.needs_tally]
    totals, warnings = tally(table, drafts)
    outcomes |= {draft.name: draft.fitted(totals[draft.name]) for draft in drafts}
    if all(outcomes[n] in (left_out(n, "constant"), left_out(n, "empty")) for n in samples):
        outcomes |= {name: Constant(name) for name in list(samples)[:1]}
    ordered = [outcomes[name] for name in table.columns]
    if options.scale and not raw and sum(isinstance(outcome, Treatment) for outcome in ordered) > 1:
        ordered = [item.beside_others() if isinstance(item, Treatment) else item for item in ordered]
    used = [item for item in ordered if isinstance(item, Treatment)]
    treatments = tuple(replace(item, profile=item.profiled(samples[item.name])) for item in used)
    warnings += [doubt for item in treatments for doubt in item.doubts(samples[item.name])]
    reports = tuple(item.report() if isinstance(item, Treatment) else item for item in ordered)
    unnamed = [treatment for treatment in treatments if treatment.name not in roles]
    doubted = _doubts(table, unnamed, samples, [report for report in reports if report.name not in roles])
    if priors and not treatments:
        treatments = (Constant(priors[0]),)
    if not treatments:
        raise _no_features(table, reports, doubted)
    if embed and not any(isinstance(treatment, Sentence | Photo) for treatment in treatments):
        raise InputError(
            f"{table.name} has no column of free text to embed. Name one with --text, or images with --image."
        )
    return Plan(treatments, reports, (*warnings, *doubted), bool(options.skip_bad_rows)).on(options.device)


def _roles(table: ColumnTable, options: EncodeOptions) -> dict[str, str]:
    roles: dict[str, str] = {}
    ignored = [table.find(name) for name in column_names(options.ignore)]
    has_own = table.images and options.image is None and table.images.name not in ignored
    own = [(table.images.name, "image")] if table.images and has_own else []
    for given, role in [*options.roles(), *own]:
        name = table.find(given)
        earlier = roles.setdefault(name, role)
        if earlier == "id":  # An id may be a feature too: a molecule, or a text.
            roles[name] = role
        elif earlier != role:
            raise InputError(f"Column {name!r} is named by both --{earlier} and --{role}. Keep one of them.")
    for name, hint in table.hints.items():  # A format's own roles, which any flag but --id overrides.
        is_open = hint == "text" or (hint == "smiles" and options.smiles is None)
        if is_open and roles.get(name, "id") == "id":
            roles[name] = hint
    return roles


def _samples(table: ColumnTable, columns: Sequence[str]) -> dict[str, Column]:
    """Draw rows by position alone. Of a column that is nearly empty there, fetch every filled cell."""
    size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // max(len(columns), 1), _FEWEST_SAMPLE_ROWS))
    samples = table.take(sample_rows(len(table), size, np.random.default_rng(0)), columns) if columns else {}
    scarce = [name for name in columns if len(cells.filled(samples[name])) < _FEWEST_FILLED]
    if scarce and size < len(table):
        blocks = list(table.map(_filled_cells, scarce))
        for place, name in enumerate(scarce):
            if len(filled := cells.joined([block[place] for block in blocks])):
                samples[name] = filled
    return samples


def _filled_cells(block: cells.Block, _first_row: int) -> list[Column]:
    return [cells.filled(cells.column_of(block, name)) for name in block.column_names]


def _no_features(table: ColumnTable, reports: Sequence[ColumnReport], doubted: Sequence[str]) -> InputError:
    reasons = ", ".join(f"{report.name!r}: {report.detail}" for report in reports[:5])
    cure = " ".join(doubted) or "Name one to use with --text, --categorical, --numeric, --smiles or --image."
    return InputError(
        f"{table.name} has no column that tells its {plural(len(table), 'row')} apart ({reasons}). {cure}"
    )
