"""What a kernel is, and how kernels combine."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.errors import InputError
from nucal.pools import ArrayPool, Pool
from nucal.validation import check_matrix, check_positive


class Kernel(ABC):
    """A symmetric, positive semi-definite similarity between rows. Wrap your own in `Custom`."""

    __array_ufunc__ = None  # So that numpy.float64(2) * kernel reaches __rmul__.

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """Return the (len(X), len(Y)) float64 matrix of k(x, y), for dense or sparse rows.

        Y defaults to X. A bandwidth that was left open is taken from Y.
        """
        left = check_matrix("array X", X)
        right = left if Y is None or Y is X else check_matrix("array Y", Y)
        if left.shape[1] != right.shape[1] and not is_precomputed(self):
            raise InputError(f"X has {left.shape[1]} columns and Y has {right.shape[1]}. Give both the same.")
        return gram(resolve(self, right), left, right)

    def diag(self, X: Any) -> Array:
        """Return k(x, x) for each row of X, without forming the matrix."""
        rows = check_matrix("array X", X)
        return diagonal(resolve(self, rows), rows)

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return Product(self, other)
        if isinstance(other, numbers.Real):
            return Multiple(check_positive("factor of a kernel", other), self)
        return NotImplemented

    __rmul__ = __mul__

    @abstractmethod
    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        """Return a new array of k(x, y), for checked float64 rows."""

    def _diagonal(self, X: Matrix) -> Array:
        blocks = (X[rows] for rows in slices(X.shape[0], 128))
        return np.concatenate([np.diag(self._matrix(block, block)) for block in blocks])

    def _fitted(self, pool: Pool) -> Kernel:
        """Return this kernel with whatever it left open chosen from the pool."""
        return self

    # Whether the kernel's input is its own matrix; and whether it is positive semi-definite by construction.
    _is_precomputed = False
    _is_trusted = True


class UnitDiagonal(Kernel):
    """A kernel with k(x, x) = 1."""

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel
    _combine: ClassVar[Callable[..., Array]]

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        values = self.left._matrix(X, Y)
        others = values if self.left == self.right else self.right._matrix(X, Y)
        return self._combine(values, others, out=values)

    def _diagonal(self, X: Matrix) -> Array:
        return self._combine(self.left._diagonal(X), self.right._diagonal(X))


class Sum(_Pair):
    _combine = np.add

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(_Pair):
    _combine = np.multiply

    def __repr__(self) -> str:
        return f"{_as_factor(self.left)} * {_as_factor(self.right)}"


@dataclass(frozen=True, repr=False)
class Multiple(Kernel):
    factor: float
    kernel: Kernel

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return self.factor * self.kernel._matrix(X, Y)

    def _diagonal(self, X: Matrix) -> Array:
        return self.factor * self.kernel._diagonal(X)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_as_factor(self.kernel)}"


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)


def _inner(kernel: Kernel) -> dict[str, Kernel]:
    return {name: field for name, field in vars(kernel).items() if isinstance(field, Kernel)}


def parts(kernel: Kernel) -> list[Kernel]:
    """Return the basic kernels that a sum, product or multiple is made of."""
    return [part for inner in _inner(kernel).values() for part in parts(inner)] or [kernel]


def replace_parts(kernel: Kernel, change: Callable[[Kernel], Kernel]) -> Kernel:
    """Return the same expression with `change` applied to each basic kernel."""
    inner = {name: replace_parts(own, change) for name, own in _inner(kernel).items()}
    return replace(kernel, **inner) if inner else change(kernel)  # type: ignore[type-var]


def is_precomputed(kernel: Kernel) -> bool:
    return any(part._is_precomputed for part in parts(kernel))


def is_trusted(kernel: Kernel) -> bool:
    """Tell whether the kernel's matrices are positive semi-definite by construction."""
    return all(part._is_trusted for part in parts(kernel))


def resolve(kernel: Kernel, data: Pool | Matrix) -> Kernel:
    """Return the kernel with every open bandwidth chosen from `data`."""
    pool = data if isinstance(data, Pool) else ArrayPool(data)
    return replace_parts(kernel, lambda part: part._fitted(pool))


def gram(kernel: Kernel, X: Matrix, Y: Matrix | None = None) -> Array:
    """Return a new float64 matrix of a resolved kernel on checked rows: `kernel(X, Y)` without its checks."""
    left = X.astype(np.float64, copy=False)
    right = left if Y is None or Y is X else Y.astype(np.float64, copy=False)
    if not (left.shape[0] and right.shape[0]):
        return np.zeros((left.shape[0], right.shape[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        return _finite(kernel, kernel._matrix(left, right))


def diagonal(kernel: Kernel, X: Matrix) -> Array:
    """Return k(x, x) of a resolved kernel on checked rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _finite(kernel, kernel._diagonal(X.astype(np.float64, copy=False)))


def _finite(kernel: Kernel, values: Array) -> Array:
    if not np.isfinite(values.sum()):
        raise InputError(
            f"The kernel {kernel!r} gives NaN or infinity on these rows. "
            "Scale the features to smaller numbers, or use another kernel."
        )
    return values
