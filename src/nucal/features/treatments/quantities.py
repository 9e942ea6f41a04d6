"""Numbers, dates and booleans, which give one feature each, and vectors of numbers."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucal.arrays import Array, Matrix
from nucal.errors import InputError
from nucal.features.treatments.base import (
    BLANK,
    FAR,
    OUTSIDE,
    PERCENT,
    SAME,
    TINY,
    UNREAD,
    ColumnReport,
    Treatment,
    is_commonest,
    left_out,
)
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable, Spelling
from nucal.tables.notation import is_abridged

_HALF_BITS = 27

# Unit vectors vary by up to 1, which is also what a standardised number does.
_MOST_VARIANCE = 1.001


def exact_sum(values: Array) -> Fraction:
    """Add up to 2²⁶ finite floats with no rounding: halves of mantissas of one exponent add exactly."""
    if not values.size:
        return Fraction(0)
    mantissas, exponents = np.frexp(values)
    lowest = int(exponents.min())
    high = np.floor(mantissas * 2.0**_HALF_BITS)
    low = (mantissas * 2.0**_HALF_BITS - high) * 2.0**_HALF_BITS
    highs, lows = (np.bincount(exponents - lowest, half).tolist() for half in (high, low))
    pairs = enumerate(zip(highs, lows, strict=True))
    total = sum(((int(top) << _HALF_BITS) + int(rest)) << shift for shift, (top, rest) in pairs)
    return total * Fraction(2) ** (lowest - 2 * _HALF_BITS)


@dataclass(frozen=True)
class Moments:
    """Of a column's ordinary values, exact in any order or blocks; `wild` and `missing` count the others."""

    count: int
    total: Fraction
    squares: Fraction
    low: float
    high: float
    wild: int
    missing: int

    @classmethod
    def of(cls, values: Array, wild: int, missing: int) -> "Moments":
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(len(values), exact_sum(values), exact_sum(values**2), low, high, wild, missing)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            min(self.low, other.low),
            max(self.high, other.high),
            self.wild + other.wild,
            self.missing + other.missing,
        )

    @property
    def mean(self) -> float:
        return float(self.total / self.count)

    @property
    def deviation(self) -> float:
        variance = float(self.squares / self.count - (self.total / self.count) ** 2)
        return math.sqrt(max(variance, 0.0))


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

_TRUTH = {"true": 1, "yes": 1, "y": 1, "t": 1, "1": 1, "false": 0, "no": 0, "n": 0, "f": 0, "0": 0}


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
        if not len(values):
            return cls()
        centre = values[len(values) // 2]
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
            return cls(centre, step, is_nearly_constant=is_nearly_constant)
        below, above = ((edge - centre) / step for edge in (low - reach, high + reach))
        return cls(centre, step, max(below, -_LARGEST), min(above, _LARGEST), is_nearly_constant)

    def steps(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray((values - self.centre) / self.step)


@dataclass(frozen=True, eq=False)
class Quantity(Treatment):
    """One value a row. Missing cells get the mean."""

    scale: bool = True
    spelling: Spelling = field(default_factory=Spelling)
    keep_constant: bool = False
    must_be_complete: bool = False
    range: Range = Range()
    moments: Moments | None = None

    needs_tally = True
    kind: ClassVar[str]

    @abstractmethod
    def values(self, column: Column) -> Array:
        """Return a new float64 array, with NaN where a cell has no value."""

    def drafted(self, sample: Column) -> Self:
        return replace(self, range=Range.of(self.values(sample), fenced=self.scale))

    def placed(self, table: ColumnTable) -> Self:
        return replace(self, spelling=table.spellings[self.name].or_as_in(self.spelling))

    def tally(self, column: Column) -> tuple[Moments, Array | None]:
        steps = self.range.steps(self.values(column))
        missing = np.isnan(steps)
        ordinary = steps[(steps >= self.range.below) & (steps <= self.range.above)]
        absent = int(missing.sum())
        moments = Moments.of(ordinary, len(steps) - len(ordinary) - absent, absent)
        return moments, missing & ~cells.is_missing(column) if absent else None

    def oddities(self, column: Column) -> dict[str, Array]:
        values, missing = self.values(column), cells.is_missing(column)
        return {UNREAD: np.isnan(values) & ~missing, BLANK: missing} | self._odd_values(column, values)

    def _odd_values(self, column: Column, values: Array) -> dict[str, Array]:
        return {}

    def fitted(self, total: Moments) -> Self | ColumnReport:
        if not total.count:
            return left_out(self.name, f"holds no {self.kind}")
        if total.low == total.high and not self.keep_constant:
            return left_out(self.name, "constant")
        return replace(self, moments=total)

    def features(self, column: Column, first_row: int) -> Matrix:
        assert self.moments is not None
        values = self.values(column)
        missing = np.isnan(values)
        if self.must_be_complete and missing.any():
            raise InputError(
                f"Column {self.name!r} has no number at row {first_row + missing.argmax()} "
                "(counting from 0). A precomputed kernel needs every entry: fill it in."
            )
        if self.scale:
            values = self._scores(self.range.steps(values), self.moments)
        values[missing] = 0 if self.scale else self.range.centre + self.range.step * self.moments.mean
        return values[:, None]

    def _deviation(self, moments: Moments) -> float:
        furthest = max(moments.high - moments.mean, moments.mean - moments.low)
        return max(moments.deviation, self.range.is_nearly_constant * furthest / RARE_SCORE) or 1.0

    def _scores(self, steps: Array, moments: Moments) -> Array:
        mean, deviation = moments.mean, self._deviation(moments)
        scores = (np.clip(steps, self.range.below, self.range.above) - mean) / deviation
        for side, fence, edge in ((-1, self.range.below, moments.low), (1, self.range.above, moments.high)):
            if (wild := side * steps > side * fence).any():
                # Less than one more deviation holds them all, still in their order.
                beyond = 1 - 1 / (1 + np.log1p(side * (steps[wild] - fence)))
                scores[wild] = side * (max(WILD_SCORE, side * (edge - mean) / deviation) + beyond)
        return np.asarray(scores)

    def pulled_in(self, scores: Array) -> Array:
        """Return by about how many deviations each value lay beyond its score: the inverse of `_scores`."""
        assert self.moments is not None
        moments, deviation = self.moments, self._deviation(self.moments)
        lost = np.zeros(len(scores))
        for side, edge in ((-1, moments.low), (1, moments.high)) if self.scale else ():
            beyond = side * scores - max(WILD_SCORE, side * (edge - moments.mean) / deviation)
            # A new value inside the fence keeps its own score, which may be higher than any wild one's.
            lost += (beyond < 1) * np.expm1(1 / (1 - beyond.clip(0, 0.9)) - 1) / deviation
        return lost

    def report(self) -> ColumnReport:
        assert self.moments is not None
        details = [self._how()]
        if self.scale and self._deviation(self.moments) > self.moments.deviation:
            details.append("nearly constant, so scaled down")
        if self.moments.wild:
            details.append(f"{self.moments.wild:,} far out, pulled in")
        if self.moments.missing:
            details.append(f"{self.moments.missing:,} missing, given the mean")
        return ColumnReport(self.name, self.kind, "; ".join(details))

    def _how(self) -> str:
        return "standardised" if self.scale else "as it is"


@dataclass(frozen=True, eq=False)
class Number(Quantity):
    unit: str = ""

    kind = "number"

    def values(self, column: Column) -> Array:
        return cells.as_numbers(column, self.spelling.sure_decimal(self.name), self.unit)

    def _odd_values(self, column: Column, values: Array) -> dict[str, Array]:
        # 12.5% is read as 0.125, which is wrong if the pool held 12.5.
        percent = np.isfinite(values) & cells.is_text(column)
        percent &= cells.flags(pc.match_substring(column, "%")) if percent.any() else False
        is_respelt = 2 * self._is_outside(100 * values[percent]).sum() < percent.sum()
        is_tiny = np.abs(values) < _TINY_SHARE * abs(self.range.centre)
        steps = self.range.steps(values)
        return {
            PERCENT: percent & is_respelt,
            OUTSIDE: self._is_outside(values),
            FAR: (steps < self.range.below) | (steps > self.range.above),
            TINY: is_tiny,
        } | ({SAME: is_commonest(values)} if SAME in (self.profile or {}) else {})

    def profiled(self, sample: Column) -> dict[str, float]:
        same = float(is_commonest(self.values(sample)).mean())
        return super().profiled(sample) | {SAME: min(_BATCHING * same, 1)}

    def _is_outside(self, values: Array) -> Array:
        assert self.moments is not None
        steps = self.range.steps(values)
        return np.asarray((steps < self.moments.low) | (steps > self.moments.high))

    def _how(self) -> str:
        extras = [f"in {self.unit}"] * bool(self.unit) + ["decimal commas"] * (self.spelling.decimal == ",")
        return "; ".join([super()._how(), *extras])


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


def _lengths(lists: Column) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0))


@dataclass(frozen=True, eq=False)
class Vector(Treatment):
    """Missing vectors and entries get the mean. Dimensions are never rescaled one by one."""

    mean: Array
    variance: float = 0.0
    factor: float = 1.0

    @classmethod
    def of(cls, name: str, sample: Column) -> "Vector | ColumnReport":
        _refuse_abridged(name, sample)
        lists = cells.as_lists(sample)
        lengths = _lengths(lists)
        if not lengths.any():
            return left_out(name, "empty")
        width = int(np.bincount(lengths[lengths > 0]).argmax())
        values = _matrix(lists.filter(pa.array(lengths == width)), width)
        known = np.isfinite(values)
        sums = np.sum(values, axis=0, where=known, dtype=np.float64)
        mean = (sums / np.maximum(known.sum(axis=0), 1)).astype(values.dtype)
        squares = np.sum((values - mean) ** 2, where=known, dtype=np.float64)
        return cls(name, mean, float(squares / len(values)))

    def beside_others(self) -> "Vector":
        """Shrink the vectors, all by one factor, if they would swamp the other columns."""
        return replace(self, factor=self.variance**-0.5) if self.variance > _MOST_VARIANCE else self

    def features(self, column: Column, first_row: int) -> Matrix:
        lists, width = cells.as_lists(column), len(self.mean)
        lengths = _lengths(lists)
        wrong = (lengths != width) & (lengths > 0)
        if not cells.is_list(column):
            wrong |= cells.is_blank(lists) & ~cells.is_missing(column)
        if wrong.any():
            row = int(wrong.argmax())
            _refuse_abridged(self.name, column[row : row + 1])
            raise InputError(
                f"Column {self.name!r} holds vectors of {width} numbers, but has {lengths[row]} at row "
                f"{first_row + row} (counting from 0). Make them all one length, or empty that cell."
            )
        values = _matrix(lists, width).astype(self.mean.dtype, copy=False)
        if len(values) < len(lists):
            present, values = values, np.tile(self.mean, (len(lists), 1))
            values[lengths > 0] = present
        if np.isnan(values).any():
            values = np.where(np.isnan(values), self.mean, values)
        if (endless := np.isinf(values).any(axis=1)).any():
            raise InputError(
                f"Column {self.name!r} has infinity at row {first_row + endless.argmax()} (counting from 0). "
                "Replace it, or empty the cell."
            )
        return values * self.factor

    def oddities(self, column: Column) -> dict[str, Array]:
        return {BLANK: _lengths(column) == 0 if cells.is_list(column) else cells.is_missing(column)}

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(len(self.mean))]

    def report(self) -> ColumnReport:
        how = "as they are" if self.factor == 1 else f"all times {self.factor:.3g}, to count as one column"
        return ColumnReport(self.name, "vector", f"{len(self.mean):,} numbers, {how}")


def _refuse_abridged(name: str, column: Column) -> None:
    for text in filter(is_abridged, cells.filled(column)[:100].to_pylist() if cells.is_text(column) else ()):
        raise InputError(
            f"Column {name!r} holds vectors that were cut short when they were printed, such as "
            f"{' '.join(text.split())[:70]!r}, so most of their numbers are gone. Save them again as "
            "Parquet or .npy, or turn each into a list with .tolist() first; or --ignore the column."
        )


def _matrix(lists: Column, width: int) -> Array:
    flat = lists.flatten()
    flat = flat if pa.types.is_floating(flat.type) else flat.cast(pa.float64(), safe=False)
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(-1, width)
