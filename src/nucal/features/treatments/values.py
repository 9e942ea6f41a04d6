"""Columns of plain values: numbers, dates and booleans, with one feature each, vectors and categories."""

import math
import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nucal.arrays import Array, Matrix
from nucal.features.treatments.base import Oddities, Sort, Treatment, is_commonest
from nucal.messages import InputError, plural
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable, Spelling
from nucal.tables.notation import is_abridged

# A value is wild if it lies further from the middle 90% than this many times their range.
# For normal data that is 18 standard deviations.
WILD_RANGES = 5
# Wild values are put just past the ordinary ones, but at least this many standard deviations out.
WILD_SCORE = 5
# The few other values of a nearly constant column get at most this score; standardising gives up to √n.
RARE_SCORE = 10
_TINY_SHARE = 0.03  # Of the median. Zeros that fill gaps lie below it, and so do percentages as fractions.
_BATCHING = 5  # New rows may share a value this many times as often as the pool's do, as within one year.
_FEWEST_TO_JUDGE = 10
_LARGEST = 1e150  # Its square is still finite.
_HALF_BITS = 27
_MOST_VARIANCE = 1.001  # Unit vectors vary by up to 1, which is also what a standardised number does.
_TRUTH = {"true": 1, "yes": 1, "y": 1, "t": 1, "1": 1, "false": 0, "no": 0, "n": 0, "f": 0, "0": 0}

MOST_CATEGORIES = 2000
_LONGEST_CODE = 3


def exact_sum(values: Array) -> Fraction:
    """Add up to 2²⁶ finite floats with no rounding: halves of mantissas of one exponent add exactly."""
    mantissas, exponents = np.frexp(values)
    lowest = int(exponents.min(initial=0))
    high = np.floor(mantissas * 2.0**_HALF_BITS)
    low = (mantissas * 2.0**_HALF_BITS - high) * 2.0**_HALF_BITS
    highs, lows = (np.bincount(exponents - lowest, half).tolist() for half in (high, low))
    pairs = enumerate(zip(highs, lows, strict=True))
    total = sum(((int(top) << _HALF_BITS) + int(rest)) << shift for shift, (top, rest) in pairs)
    return total * Fraction(2) ** (lowest - 2 * _HALF_BITS)


@dataclass(frozen=True)
class Moments:
    """Of a column's ordinary values, exact in any order or blocks; `wild` and `missing` count the others."""

    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    wild: int = 0
    missing: int = 0
    low: float = np.inf
    high: float = -np.inf

    def __add__(self, other: "Moments") -> "Moments":
        added = ("count", "total", "squares", "wild", "missing")
        sums = {name: getattr(self, name) + getattr(other, name) for name in added}
        return Moments(**sums, low=min(self.low, other.low), high=max(self.high, other.high))

    @cached_property
    def mean(self) -> float:
        return float(self.total / self.count)

    @property
    def deviation(self) -> float:
        variance = float(self.squares / self.count - (self.total / self.count) ** 2)
        return math.sqrt(max(variance, 0.0))


@dataclass(frozen=True)
class Range:
    """Where a column's ordinary values lie: within `below` and `above`, in `step`s from `centre`."""

    centre: float = 0.0
    step: float = 1.0
    below: float = -_LARGEST
    above: float = _LARGEST
    is_nearly_constant: bool = False

    @classmethod
    def of(cls, sample: Array, *, fenced: bool) -> "Range":
        values = np.sort(np.clip(sample[~np.isnan(sample)], -1e306, 1e306))
        centre = values[len(values) // 2] if len(values) else 0.0
        gaps = np.sort(np.abs(values[values != centre] - centre))
        step = gaps[len(gaps) // 2] if len(gaps) else 1.0
        if not fenced or len(values) < _FEWEST_TO_JUDGE:
            return cls(centre, step)
        tail = max(len(values) // 20, 1)
        low, high = values[tail], values[-1 - tail]
        is_nearly_constant = bool(low == high)
        if not is_nearly_constant and 2 * len(gaps) > len(values):
            reach = WILD_RANGES * (high - low)
        elif len(gaps) > 2:  # Mostly one value, such as zero: the others are judged among themselves.
            reach = WILD_RANGES * max(gaps[-1 - max(len(gaps) // 10, 1)], high - low)
        else:
            reach = np.inf
        below, above = ((edge - centre) / step for edge in (low - reach, high + reach))
        return cls(centre, step, max(below, -_LARGEST), min(above, _LARGEST), is_nearly_constant)

    def steps(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray((values - self.centre) / self.step)


@dataclass(frozen=True, eq=False)
class Quantity(Treatment):
    """One value a row. Missing cells get the mean. It is drafted from a sample, then fitted to every row."""

    scale: bool = True
    spelling: Spelling = field(default_factory=Spelling)
    keep_constant: bool = False
    must_be_complete: bool = False
    range: Range = Range()
    moments: Moments = Moments()

    @abstractmethod
    def values(self, column: Column) -> Array:
        """Return a new float64 array, with NaN where a cell has no value."""

    @abstractmethod
    def _how(self) -> str:
        """Return how the values are read and scaled, for a report."""

    def drafted(self, sample: Column) -> Self:
        return replace(self, range=Range.of(self.values(sample), fenced=self.scale))

    def placed(self, table: ColumnTable) -> Self:
        return replace(self, spelling=table.spellings[self.name].or_as_in(self.spelling))

    def tally(self, column: Column, first_row: int) -> tuple[Moments, int, list[str]]:
        """Return a block's moments, how many of its cells cannot be read, and the first three of those."""
        steps = self.range.steps(self.values(column))
        usual = steps[(steps >= self.range.below) & (steps <= self.range.above)]
        missing = int(np.isnan(steps).sum())
        unread = np.flatnonzero(np.isnan(steps) & ~cells.is_missing(column)).tolist() if missing else []
        shown = [f"{cells.spell_cell(column[i])[:40]!r} at row {first_row + i}" for i in unread[:3]]
        sums = len(usual), exact_sum(usual), exact_sum(usual**2), len(steps) - len(usual) - missing, missing
        return Moments(*sums, usual.min(initial=np.inf), usual.max(initial=-np.inf)), len(unread), shown

    def fitted(self, total: Moments) -> Self | str:
        """Return the finished treatment, or why the column is left out after all."""
        if not total.count:
            return f"holds no {self.kind}"
        if total.low == total.high and not self.keep_constant:
            return "constant"
        return replace(self, moments=total)

    def oddities(self, column: Column) -> Oddities:
        values, missing = self.values(column), cells.is_missing(column)
        return {"unread": np.isnan(values) & ~missing, "blank": missing, **self._odd_values(column, values)}

    def _odd_values(self, column: Column, values: Array) -> Oddities:
        return {}

    def features(self, column: Column, first_row: int) -> Matrix:
        values = self.values(column)
        missing = np.isnan(values)
        if self.must_be_complete and missing.any():
            raise InputError(
                f"Column {self.name!r} has no number at row {first_row + missing.argmax()} "
                "(counting from 0). A precomputed kernel needs every entry: fill it in."
            )
        if self.scale:
            values = self._scores(self.range.steps(values))
        values[missing] = 0 if self.scale else self.range.centre + self.range.step * self.moments.mean
        return values[:, None]

    @cached_property
    def _deviation(self) -> float:
        furthest = max(self.moments.high - self.moments.mean, self.moments.mean - self.moments.low)
        return max(self.moments.deviation, self.range.is_nearly_constant * furthest / RARE_SCORE) or 1.0

    def _sides(self) -> Iterator[tuple[int, float, float]]:
        """Yield each side's sign, its fence, and the size of the score at which its wild values start."""
        moments = self.moments
        for side, fence, end in (-1, self.range.below, moments.low), (1, self.range.above, moments.high):
            yield side, fence, max(WILD_SCORE, side * (end - moments.mean) / self._deviation)

    def _scores(self, steps: Array) -> Array:
        scores = (np.clip(steps, self.range.below, self.range.above) - self.moments.mean) / self._deviation
        for side, fence, start in self._sides():
            wild = side * steps > side * fence
            # Less than one more deviation holds them all, still in their order.
            scores[wild] = side * (start + (1 - 1 / (1 + np.log1p(side * (steps[wild] - fence)))))
        return np.asarray(scores)

    def pulled_in(self, scores: Array) -> Array:
        """Return by about how many deviations each value lay beyond its score: the inverse of `_scores`."""
        lost = np.zeros(len(scores))
        for side, _, start in self._sides() if self.scale else ():
            beyond = side * scores - start
            # A new value inside the fence keeps its own score, which may be higher than any wild one's.
            lost += (beyond < 1) * np.expm1(1 / (1 - beyond.clip(0, 0.9)) - 1) / self._deviation
        return lost

    def detail(self) -> str:
        remarks = {
            self._how(): True,
            "nearly constant, so scaled down": self.scale and self._deviation > self.moments.deviation,
            f"{self.moments.wild:,} far out, pulled in": self.moments.wild,
            f"{self.moments.missing:,} missing, given the mean": self.moments.missing,
        }
        return "; ".join(remark for remark, holds in remarks.items() if holds)


@dataclass(frozen=True, eq=False)
class Number(Quantity):
    unit: str = ""

    kind = "number"

    def values(self, column: Column) -> Array:
        return cells.as_numbers(column, self.spelling.sure_decimal(self.name), self.unit)

    def _odd_values(self, column: Column, values: Array) -> Oddities:
        # 12.5% is read as 0.125, which is wrong if the pool held 12.5.
        percent = np.isfinite(values) & cells.is_text(column)
        percent &= cells.flags(pc.match_substring(column, "%")) if percent.any() else False
        is_respelt = 2 * self._is_outside(100 * values[percent]).sum() < percent.sum()
        steps = self.range.steps(values)
        found: Oddities = {
            "percent": percent & is_respelt,
            "outside": self._is_outside(values),
            "far": (steps < self.range.below) | (steps > self.range.above),
            "tiny": np.abs(values) < _TINY_SHARE * abs(self.range.centre),
        }
        return {**found, "same": is_commonest(values)} if "same" in (self.profile or {}) else found

    def profiled(self, sample: Column) -> dict[Sort, float]:
        same = float(is_commonest(self.values(sample)).mean())
        return super().profiled(sample) | {"same": min(_BATCHING * same, 1)}

    def _is_outside(self, values: Array) -> Array:
        steps = self.range.steps(values)
        return np.asarray((steps < self.moments.low) | (steps > self.moments.high))

    def _how(self) -> str:
        extras = f"; in {self.unit}" * bool(self.unit) + "; decimal commas" * (self.spelling.decimal == ",")
        return ("standardised" if self.scale else "as it is") + extras


class Date(Quantity):
    kind = "date"

    def values(self, column: Column) -> Array:
        return cells.as_dates(column, self.spelling.sure_order(self.name))

    def _how(self) -> str:
        order = f"; {self.spelling.order.replace('-', ' ')}" if self.spelling.has_order else ""
        return f"as time, standardised{order}"


class Boolean(Quantity):
    kind = "boolean"

    def values(self, column: Column) -> Array:
        if pa.types.is_boolean(column.type):
            return cells.as_numbers(column.cast(pa.int8()), ".")
        return cells.each_distinct(column, lambda text: _TRUTH.get(text.strip().lower()), np.float64)

    def _how(self) -> str:
        return "0 or 1"


@dataclass(frozen=True, eq=False)
class Vector(Treatment):
    """Missing vectors and entries get the mean. Dimensions are never rescaled one by one."""

    mean: Array
    variance: float = 0.0
    factor: float = 1.0

    kind = "vector"

    @classmethod
    def of(cls, name: str, sample: Column) -> Self | str:
        lists, lengths = _lists(name, sample)
        if not lengths.any():
            return "empty"
        width = int(np.bincount(lengths[lengths > 0]).argmax())
        values = _matrix(lists.filter(lengths == width), width)
        known = np.isfinite(values)
        sums = np.sum(values, axis=0, where=known, dtype=np.float64)
        mean = (sums / np.maximum(known.sum(axis=0), 1)).astype(values.dtype)
        squares = np.sum((values - mean) ** 2, where=known, dtype=np.float64)
        return cls(name, mean, float(squares / len(values)))

    def beside_others(self) -> Self:
        """Shrink the vectors, all by one factor, if they would swamp the other columns."""
        return replace(self, factor=self.variance**-0.5) if self.variance > _MOST_VARIANCE else self

    def features(self, column: Column, first_row: int) -> Matrix:
        (lists, lengths), width = _lists(self.name, column), len(self.mean)
        is_unread = cells.is_blank(lists) & ~cells.is_missing(column)
        is_wrong = is_unread | ~np.isin(lengths, (0, width))
        values = np.tile(self.mean, (len(column), 1))
        if not is_wrong.any():
            values[lengths > 0] = _matrix(lists, width)
            is_wrong = np.isinf(values).any(axis=1)
        if is_wrong[row := int(is_wrong.argmax())]:
            raise InputError(
                f"Column {self.name!r} holds vectors of {width} numbers, but has "
                f"{'infinity' if lengths[row] == width else lengths[row]} at row {first_row + row} "
                "(counting from 0). Correct that cell, or empty it."
            )
        np.copyto(values, self.mean, where=np.isnan(values))
        values *= self.factor
        return values

    def oddities(self, column: Column) -> Oddities:
        is_empty = cells.is_list(column) and _lists(self.name, column)[1] == 0
        return {"blank": cells.is_missing(column) | is_empty}

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(len(self.mean))]

    def detail(self) -> str:
        how = "as they are" if self.factor == 1 else f"all times {self.factor:.3g}, to count as one column"
        return f"{len(self.mean):,} numbers, {how}"


def _lists(name: str, column: Column) -> tuple[Column, Array]:
    """Return the cells as lists of numbers, and their lengths."""
    lists = cells.as_lists(column)
    for text in filter(is_abridged, cells.strings(column.filter(lists.is_null()))):
        raise InputError(
            f"Column {name!r} holds vectors that were cut short when they were printed, such as "
            f"{' '.join(text.split())[:70]!r}, so most of their numbers are gone. Save them again as "
            "Parquet or .npy, or turn each into a list with .tolist() first; or --ignore the column."
        )
    return lists, np.asarray(pc.list_value_length(lists).fill_null(0))


def _matrix(lists: Column, width: int) -> Array:
    flat = lists.flatten()
    flat = flat if pa.types.is_floating(flat.type) else flat.cast(pa.float64(), safe=False)
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(-1, width)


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
