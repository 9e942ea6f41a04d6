"""From a table to its `Plan`. Nothing here depends on how the table is cut into blocks."""

import os
from collections.abc import Sequence

import numpy as np

from nucal.errors import InputError
from nucal.features.doubts import doubts
from nucal.features.options import EncodeOptions
from nucal.features.plan import Plan, tally
from nucal.features.treatments.base import ColumnReport, Constant, Treatment, left_out
from nucal.features.treatments.choosing import Chooser
from nucal.features.treatments.molecules import Molecule
from nucal.features.treatments.photos import Photo
from nucal.features.treatments.sentences import Sentence
from nucal.pools import sample_rows
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable
from nucal.wording import plural

SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS = 500
_FEWEST_FILLED = 30
_LEFT_OUT_AS = {
    "id": "the id",
    "ignore": "ignored",
    "index": "the frame's index",
    "aside": "only the title and abstract count",
}
# Beside a column of these, another is a feature only if an option names it.
_SUBJECTS = {"smiles": "molecules", "image": "images"}


def fit(table: ColumnTable, options: EncodeOptions, *, raw: bool = False, precomputed: bool = False) -> Plan:
    """Kinds, vocabularies and the bounds of wild values come from a sample; the rest from every row."""
    roles = _roles(table, options)
    subjects = [plural for role, plural in _SUBJECTS.items() if role in roles.values()]
    outcomes: dict[str, Treatment | ColumnReport] = {}
    for name in table.columns:
        if (role := roles.get(name, table.hints.get(name))) in _LEFT_OUT_AS:
            outcomes[name] = left_out(name, _LEFT_OUT_AS[role])
        elif subjects and name not in roles:
            outcomes[name] = left_out(name, f"only the {' and '.join(subjects)} count")
    samples = _samples(table, [name for name in table.columns if name not in outcomes])
    embed = None if options.embed is None else os.fspath(options.embed)
    chooser = Chooser(
        bool(options.scale), raw, precomputed, None if "images" in subjects else embed, len(table)
    )
    for name, sample in samples.items():
        role = roles.get(name, "category type" if table.hints.get(name) == "categorical" else None)
        if role == "smiles":
            outcomes[name] = Molecule.of(name, sample)
        elif role == "image":
            outcomes[name] = Photo.of(name, embed)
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
    treatments = tuple(item for item in ordered if isinstance(item, Treatment))
    reports = tuple(item.report() if isinstance(item, Treatment) else item for item in ordered)
    unnamed = [treatment for treatment in treatments if treatment.name not in roles]
    doubted = doubts(table, unnamed, samples, [report for report in reports if report.name not in roles])
    if not treatments:
        raise _no_features(table, reports, doubted)
    if embed and not any(isinstance(treatment, Sentence | Photo) for treatment in treatments):
        raise InputError(
            f"{table.name} has no column of free text to embed. Name one with --text, or images with --image."
        )
    return Plan(treatments, reports, (*warnings, *doubted), bool(options.skip_bad_rows))


def _roles(table: ColumnTable, options: EncodeOptions) -> dict[str, str]:
    roles: dict[str, str] = {}
    own = [(table.images.name, "image")] if table.images and options.image is None else []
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
    samples = table.take(sample_rows(len(table), size, np.random.default_rng(0)), columns)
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
