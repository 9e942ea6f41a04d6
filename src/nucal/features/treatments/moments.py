"""Means and variances that are the same to the last bit, however rows are ordered or cut into blocks."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nucal.arrays import Array

_HALF_BITS = 27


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
    """Of a column's ordinary values; `wild` and `missing` count the others."""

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
