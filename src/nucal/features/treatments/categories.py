"""Categories, one-hot."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix
from nucal.features.treatments.base import Oddities, Sort, Treatment
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.wording import plural

MOST_CATEGORIES = 2000
_LONGEST_CODE = 3


def fold(text: str) -> str:
    """Merge slips of typing. Short codes keep their case, which may be all that tells Aa from AA."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())
    if text.endswith(".0") and text[:-2].lstrip("-").isdigit():  # As pandas writes whole numbers with gaps.
        return text[:-2]
    return text.casefold().removesuffix(".") if len(text) > _LONGEST_CODE else text


def _unpadded(value: str) -> str:
    return found[1] if (found := re.fullmatch(r"0*([0-9]+)(?:\.0+)?", value)) else value


def count_values(column: Column) -> Counter[str]:
    """Count the folded cells; "" stands for the empty ones."""
    counts: Counter[str] = Counter()
    for found in cells.as_text(column).value_counts().to_pylist():
        counts[fold(found["values"])] += found["counts"]
    return counts


def commonest(counts: dict[str, int], most: int) -> tuple[str, ...]:
    """Return the `most` commonest in alphabetical order, whatever order they were counted in."""
    return tuple(sorted(sorted(filter(None, counts), key=lambda value: (-counts[value], value))[:most]))


@dataclass(frozen=True, eq=False)
class Category(Treatment):
    """An empty cell, or a value that was not kept, has zeros throughout."""

    values: tuple[str, ...] = ()  # Set in the draft if they are too many to count over a whole table.
    others: int = 0
    missing: int = 0

    kind = "category"
    is_sparse = True
    row_values = 1

    @classmethod
    def drafted(cls, name: str, sample: Column) -> Self:
        counts = count_values(sample)
        return cls(name, commonest(counts, MOST_CATEGORIES) if len(counts) > MOST_CATEGORIES else ())

    def tally(self, column: Column, _first_row: int) -> tuple[Counter[Any], int, list[str]]:
        """Count each value, and under None those that the draft has ruled out. No cell is unreadable."""
        counts = count_values(column)
        kept = Counter({value: counts[value] for value in ("", *self.values)}) if self.values else counts
        return kept + Counter({None: len(column) - kept.total()}), 0, []

    def fitted(self, total: Counter[str]) -> Self | str:
        if len(total) == 1:
            return "empty" if "" in total else "constant"
        values = commonest(total, MOST_CATEGORIES)
        others = total.total() - sum(total[value] for value in ("", *values))
        return replace(self, values=values, others=others, missing=total[""])

    def _codes(self, column: Column) -> Array:
        """Return each cell's place among the values, or -1. A code may have lost or gained zeros."""
        stripped = Counter(map(_unpadded, self.values))
        places = {_unpadded(v): place for place, v in enumerate(self.values) if stripped[_unpadded(v)] == 1}
        places |= {value: place for place, value in enumerate(self.values)}

        def code(text: str) -> int:
            return places.get(value := fold(text), places.get(_unpadded(value), -1))

        return cells.each_distinct(column, code, np.int32)

    def oddities(self, column: Column) -> Oddities:
        blank = cells.is_blank(column)
        return {"blank": blank, "new": ~blank & (self._codes(column) < 0)}

    def profiled(self, sample: Column) -> dict[Sort, float]:
        """New values turn up about as often as values that were seen only once (Good and Turing)."""
        shares = super().profiled(sample)
        lone = sum(count == 1 for count in count_values(sample).values())
        return shares | {"new": min(shares["new"] + lone / len(sample), 1)}

    def features(self, column: Column, first_row: int) -> Matrix:
        codes = self._codes(column)
        rows = np.flatnonzero(codes >= 0).astype(np.int32)
        ones = np.ones(len(rows))
        return sparse.csr_array((ones, (rows, codes[rows])), shape=(len(column), len(self.values)))

    def feature_names(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values]

    def detail(self) -> str:
        detail = f"one-hot, {plural(len(self.values), 'value')}"
        detail += f"; {self.others:,} cells with rarer values count as missing" * bool(self.others)
        return detail + f"; {self.missing:,} missing" * bool(self.missing)
