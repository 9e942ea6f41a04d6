"""A row as the page shows it: prose, fields, and a picture if it has one."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices
from nucal.campaign.setup import Setup
from nucal.messages import InputError
from nucal.tables.notation import read_number, read_turns
from nucal.tables.table import thumbnail

if TYPE_CHECKING:
    from nucal.tables.cells import Block

Card = dict[str, Any]

MOST_FIELDS = 300
MOST_BARS = 1024
_FEW_NUMBERS = 40
_PROSE_CHARACTERS = 80
_PIXEL = re.compile(r"(?i)(?:pixel|pix|px)[_ ]?(?:([0-9]+)[_ x])?([0-9]+)")
_MOST_CARDS = 2000
# By atomic number: middle tones, which can be read on a light page and, inverted, on a dark one.
_ATOM_COLOURS = {
    7: (0.1, 0.4, 0.9),
    8: (0.85, 0.2, 0.15),
    9: (0, 0.55, 0.55),
    16: (0.65, 0.5, 0),
    17: (0, 0.55, 0.2),
}


class Cards:
    def __init__(self, setup: Setup) -> None:
        encoded = setup.encoded
        self._table, self._pool, self._id = encoded.table, encoded.pool, setup.reading.id
        self._treatments = {report.name: report.treatment for report in encoded.columns}
        # A guess would sway the answer on a row that must have no suggestion.
        hidden = {*setup.reading.unkeyed, *self._table.vector_columns, *setup.guess_columns}
        self._pixels, self._width = _pixel_grid([n for n in self._table.columns if n not in hidden])
        self._drawn = next((n for n, how in self._treatments.items() if how in ("molecule", "image")), None)
        self._shown = [name for name in self._table.columns if name not in hidden.union(self._pixels)]
        self.groupings = [name for name, how in self._treatments.items() if how == "category"]
        self.has_text_model = bool(setup.encoding.embed) and "text" in self._treatments.values()
        self._made: dict[int, Card] = {}

    def of(self, rows: Sequence[int]) -> list[Card]:
        cards = {row: card for row in rows if (card := self._made.get(row))}
        if new := [row for row in rows if row not in cards]:
            lines = (dict(zip(self._table.columns, line, strict=True)) for line in self._table.cells(new))
            cards |= {row: self._card(row, cells) for row, cells in zip(new, lines, strict=True)}
            self._made = cards | (self._made if len(self._made) < _MOST_CARDS else {})
        return [cards[row] for row in rows]

    def picture(self, row: int, size: int) -> tuple[bytes, str]:
        """Return a row's molecule, or its photo at most `size` pixels a side, and the media type."""
        if self._drawn is None:
            raise InputError("The rows of this pool have no pictures.")
        if self._treatments[self._drawn] == "image":
            return thumbnail(self._table, row, size), "image/jpeg"
        cell = self._table.cells([row])[0][self._table.columns.index(self._drawn)]
        return _molecule(cell), "image/svg+xml"

    def search(self, query: str) -> Indices:
        """Return the rows that hold every word or quoted phrase of the query, in any column."""
        row, terms = read_query(query)
        if row is not None:
            return np.array([row] if row < len(self._table) else [], np.intp)
        if not (terms and self._shown):
            return np.arange(0 if terms else len(self._table))
        found = self._table.map(partial(_matches, terms), self._shown)  # type: ignore[attr-defined]
        return np.concatenate(list(found))

    def _card(self, row: int, cells: dict[str, str]) -> Card:
        card: Card = {"row": row, "id": cells.get(self._id or ""), "prose": [], "fields": [], "picture": None}
        names = [name for name in self._shown if name != self._id or name == self._drawn]
        for name in names[:MOST_FIELDS]:
            is_long = len(cells[name]) > _PROSE_CHARACTERS and " " in cells[name]
            is_prose = cells[name].strip() and (self._treatments.get(name) == "text" or is_long)
            pairs = read_turns(cells[name]) or [(name, cells[name])]
            card["prose" if is_prose else "fields"] += map(list, pairs)
        if len(names) > MOST_FIELDS:
            card["fields"].append(["…", f"{len(names) - MOST_FIELDS:,} more columns"])
        if self._drawn:
            card["picture"] = {"kind": self._treatments[self._drawn]}
        elif self._pixels:
            values = [(read_number(cells[name]) or (0,))[0] for name in self._pixels]
            card["picture"] = {"kind": "pixels", "width": self._width, "values": values}
        elif not names:
            card |= _of_numbers(self._pool.take(np.array([row])))
        return card


def read_query(query: str) -> tuple[int | None, list[str]]:
    """Return the row that a query such as #12 names, and its words and quoted phrases."""
    number = re.fullmatch(r"#([0-9]{1,12})", query.strip())
    terms = re.findall(r'["“”„]([^"“”„]+)["“”„]?|([^\s"“”„]+)', query)
    return int(number[1]) if number else None, [phrase or word for phrase, word in terms]


def _of_numbers(features: Any) -> Card:
    """Show a row that has no names: as an image if it could be one, else by its values."""
    values: Array = (features.toarray() if sparse.issparse(features) else features)[0]
    side = math.isqrt(len(values))
    if side >= 8 and side**2 == len(values) <= 2**16 and values.min() >= 0 and not sparse.issparse(features):
        return {"picture": {"kind": "pixels", "width": side, "values": _rounded(values)}}
    if len(values) <= _FEW_NUMBERS or sparse.issparse(features):
        places = np.flatnonzero(values)[:MOST_FIELDS] if len(values) > _FEW_NUMBERS else range(len(values))
        return {"fields": [[f"column {place}", f"{values[place]:.6g}"] for place in places]}
    return {"picture": {"kind": "bars", "count": len(values), "values": _rounded(values[:MOST_BARS])}}


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def _pixel_grid(names: list[str]) -> tuple[list[str], int]:
    """Return the columns pixel_0_0 to pixel_7_7, or pixel0 to pixel783, line by line, and their width."""
    places = {name: (int(at[1] or 0), int(at[2])) for name in names if (at := _PIXEL.fullmatch(name))}
    lines, across = ({place[axis] for place in places.values()} for axis in (0, 1))
    width = len(across) if len(lines) > 1 else math.isqrt(len(places))
    height = len(lines) if len(lines) > 1 else width
    if min(width, height) < 4 or width * height != len(places):
        return [], 0
    return sorted(places, key=places.__getitem__), width


def _matches(words: list[str], block: "Block", first_row: int) -> Indices:
    import pyarrow.compute as pc

    from nucal.tables import cells

    texts = [cells.as_text(cells.column_of(block, name)) for name in block.column_names]
    hits = [[cells.flags(pc.match_substring(t, word, ignore_case=True)) for t in texts] for word in words]
    return first_row + np.flatnonzero(np.any(hits, axis=1).all(axis=0))


def _molecule(smiles: str) -> bytes:
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    molecule = Chem.MolFromSmiles(smiles.strip())
    if molecule is None:
        raise InputError(f"{smiles[:60]!r} is no valid SMILES, so it cannot be drawn.")
    drawer = rdMolDraw2D.MolDraw2DSVG(-1, -1)  # No larger than the molecule, which then fills a small screen.
    style: Any = drawer.drawOptions()
    style.clearBackground, style.scalingFactor = False, 30
    style.updateAtomPalette(_ATOM_COLOURS)
    rdMolDraw2D.PrepareAndDrawMolecule(drawer, molecule)
    drawer.FinishDrawing()
    return str(drawer.GetDrawingText()).encode()
