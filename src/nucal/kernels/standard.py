"""The kernels on rows of features, and those whose matrix the caller supplies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix, inner_products, squared_norms
from nucal.errors import InputError
from nucal.kernels.base import Kernel, UnitDiagonal
from nucal.kernels.distances import manhattan_distances, median_distance, over_distances, squared_distances
from nucal.pools import Pool
from nucal.validation import check_count, check_positive


@dataclass(frozen=True)
class Radial(UnitDiagonal):
    """A kernel that falls from 1 with distance, at a rate set by `bandwidth`."""

    bandwidth: float | None = None

    def __post_init__(self) -> None:
        if self.bandwidth is not None:
            object.__setattr__(self, "bandwidth", check_positive("bandwidth", self.bandwidth))

    def _fitted(self, pool: Pool) -> Kernel:
        return type(self)(self.bandwidth or median_distance(pool, manhattan=isinstance(self, Laplacian)) / 2)


def decay(distances: Array, scale: float) -> Array:
    """Turn distances into exp(-distance / scale), in place."""
    distances /= -max(scale, 1e-300)
    np.maximum(distances, -300, out=distances)  # Products of smaller values are subnormal, and slow.
    return np.exp(distances, out=distances)


class Gaussian(Radial):
    """k(x, y) = exp(-‖x - y‖² / 2σ²). σ is `bandwidth`; by default half the median non-zero distance."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return self._at(squared_distances(X, Y))

    def _at(self, squared: Array) -> Array:
        """Return k at these squared distances, which it overwrites."""
        assert self.bandwidth is not None
        return decay(squared, 2 * self.bandwidth * self.bandwidth)


class Laplacian(Radial):
    """k(x, y) = exp(-‖x - y‖₁ / σ). σ is `bandwidth`; by default half the median non-zero ‖x - y‖₁."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        assert self.bandwidth is not None
        return decay(manhattan_distances(X, Y), self.bandwidth)


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, y) = x·y."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return inner_products(X, Y)

    def _diagonal(self, X: Matrix) -> Array:
        return squared_norms(X)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """k(x, y) = (x·y + offset) ** degree."""

    degree: int = 2
    offset: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_count("degree", self.degree, least=1))
        object.__setattr__(self, "offset", check_positive("offset", self.offset, or_zero=True))

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return (inner_products(X, Y) + self.offset) ** self.degree

    def _diagonal(self, X: Matrix) -> Array:
        return (squared_norms(X) + self.offset) ** self.degree


def _ratio(products: Array, divisor: Array, left_norms: Array, right_norms: Array) -> Array:
    """Divide in place. Rows of zeros, which give 0/0, count as like each other and unlike all others."""
    np.divide(products, divisor, out=products, where=divisor != 0)
    products[np.ix_(left_norms == 0, right_norms == 0)] = 1
    return products


@dataclass(frozen=True)
class Cosine(UnitDiagonal):
    """k(x, y) = x·y / (‖x‖ ‖y‖). A row of zeros has 1 with its like and 0 with all others."""

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        left, right = np.sqrt(squared_norms(X)), np.sqrt(squared_norms(Y))
        return _ratio(inner_products(X, Y), np.outer(left, right), left, right)


@dataclass(frozen=True)
class Tanimoto(UnitDiagonal):
    """k(x, y) = x·y / (‖x‖² + ‖y‖² - x·y): for fingerprints, bits shared over bits set in either.

    A row of zeros has 1 with its like and 0 with all others.
    """

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        products, left, right = inner_products(X, Y), squared_norms(X), squared_norms(Y)
        return _ratio(products, left[:, None] + right - products, left, right)


@dataclass(frozen=True)
class Custom(Kernel):
    """Any `function(X, Y)` that returns the (len(X), len(Y)) kernel matrix of two float64 sets of rows.

    Sparse rows arrive sparse. `check` tests whether the function is a kernel.
    """

    function: Callable[[Any, Any], Any]

    _is_trusted = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom needs a function(X, Y), not {self.function!r}. Pass a callable.")

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        wanted = X.shape[0], Y.shape[0]
        cure = f"Make it take two sets of rows and return the matrix of all pairs, here {wanted}."
        try:
            result = self.function(X.copy(), Y.copy())  # Copies, in case the function writes to its input.
            values = np.array(result.toarray() if sparse.issparse(result) else result, np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"The kernel function failed: {str(error).rstrip('.')}. {cure}") from error
        if values.shape != wanted:
            raise InputError(f"The kernel function returned the shape {values.shape}. {cure}")
        return values


@dataclass(frozen=True)
class Matern(UnitDiagonal):
    """The Matérn kernel with ν = `order` + 1/2, whose functions have `order` derivatives: 0, 1 or 2.

    It is for rows that a learned metric has already stretched.
    """

    order: int
    bandwidth: float = 1.0

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return self._at(squared_distances(X, Y))

    def _at(self, squared: Array) -> Array:
        r = np.sqrt(squared, out=squared)
        if self.order == 0:
            return decay(r, self.bandwidth)
        r *= (2 * self.order + 1) ** 0.5 / self.bandwidth
        rising = r + 1 if self.order == 1 else (r / 3 + 1) * r + 1
        return np.asarray(np.multiply(rising, decay(r, 1), out=rising))

    def with_slopes(self, squared: Array) -> tuple[Array, Array]:
        """For orders 1 and 2, return k at these squared distances, and a multiple of its derivative by them.

        The derivative is -1 / (2 `bandwidth`²) times the second array.
        """
        r = np.sqrt(squared * ((2 * self.order + 1) / self.bandwidth**2))
        falling = decay(r.copy(), 1)
        first = (1 + r) * falling
        return (first, 3 * falling) if self.order == 1 else (first + r * r / 3 * falling, 5 / 3 * first)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The pool is itself the (n, n) Gram matrix.

    A model takes the training rows' matrix in `fit`, and an (m, n) matrix against them in `predict`.
    """

    _is_precomputed = True
    _is_trusted = False

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        return np.array(X) if isinstance(X, np.ndarray) else np.asarray(X.toarray())

    def _diagonal(self, X: Matrix) -> Array:
        return np.array(X.diagonal())


@dataclass(frozen=True, eq=False)
class Lookup(Kernel):
    """A checked Gram matrix as a kernel, so that every solver can treat it like any other.

    A row holds its own number, or if the matrix is that of some `anchors`, goes by the nearest of them.
    """

    matrix: Matrix = field(repr=False)
    anchors: Matrix = field(default=None, repr=False)

    def _places(self, X: Matrix) -> Array:
        return X[:, 0].astype(np.intp) if self.anchors is None else over_distances(np.argmin, X, self.anchors)

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        values = self.matrix[np.ix_(self._places(X), self._places(Y))]
        return np.asarray(values if isinstance(values, np.ndarray) else values.toarray(), np.float64)

    def _diagonal(self, X: Matrix) -> Array:
        return np.asarray(self.matrix.diagonal()[self._places(X)], np.float64)
