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
from nucal.features.treatments.sentences import Sentence
from nucal.pools import sample_rows
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable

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


def fit(table: ColumnTable, options: EncodeOptions, *, raw: bool = False, precomputed: bool = False) -> Plan:
    """Kinds, vocabularies and the bounds of wild values come from a sample; the rest from every row."""
    roles = _roles(table, options)
    outcomes: dict[str, Treatment | ColumnReport] = {}
    for name in table.columns:
        if (role := roles.get(name, table.hints.get(name))) in _LEFT_OUT_AS:
            outcomes[name] = left_out(name, _LEFT_OUT_AS[role])
        elif "smiles" in roles.values() and name not in roles:
            outcomes[name] = left_out(name, "only the molecules count")
    samples = _samples(table, [name for name in table.columns if name not in outcomes])
    embed = None if options.embed is None else os.fspath(options.embed)
    chooser = Chooser(bool(options.scale), raw, precomputed, embed, len(table))
    for name, sample in samples.items():
        role = roles.get(name, "category type" if table.hints.get(name) == "categorical" else None)
        if role == "smiles":
            outcomes[name] = Molecule.of(name, sample)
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
    _require_features(table, treatments, reports, embed)
    unnamed = [treatment for treatment in treatments if treatment.name not in roles]
    return Plan(
        treatments, reports, (*warnings, *doubts(table, unnamed, samples)), bool(options.skip_bad_rows)
    )


def _roles(table: ColumnTable, options: EncodeOptions) -> dict[str, str]:
    roles: dict[str, str] = {}
    for given, role in options.roles():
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


def _require_features(
    table: ColumnTable, treatments: Sequence[Treatment], reports: Sequence[ColumnReport], embed: str | None
) -> None:
    if not treatments:
        reasons = ", ".join(f"{report.name!r}: {report.detail}" for report in reports[:5])
        raise InputError(
            f"{table.name} has no column that tells its {len(table):,} row(s) apart ({reasons}). "
            "Name one to use with --text, --categorical, --numeric or --smiles."
        )
    if embed and not any(isinstance(treatment, Sentence) for treatment in treatments):
        raise InputError(f"{table.name} has no column of free text to embed. Name one with --text.")
