"""What a kernel is, how kernels combine, and those that nucal offers."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix, inner_products, slices, squared_norms
from nucal.kernels.distances import manhattan_distances, median_distance, over_distances, squared_distances
from nucal.messages import InputError
from nucal.pools import ArrayPool, Pool
from nucal.validation import check_count, check_matrix, check_name, check_positive

# The arcsine is vertical at ±1, where it would turn a rounding of 1e-16 into one of 1e-8.
_PARALLEL = 1 - 1e-14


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


@dataclass(frozen=True, repr=False)
class Arcsine(UnitDiagonal):
    """ρ(x, y) = (2/π) arcsin(k(x, y) / √(k(x, x) k(y, y))), where k is `kernel`.

    It is the mean of h(x) h(y) when h is the sign of a Gaussian process with kernel k. An open bandwidth
    is chosen as it is for k alone. A row with k(x, x) = 0 has 1 with its like and 0 with all others.

    >>> Arcsine("linear")([[1, 0], [1, 1], [-2, 0]]).round(2)
    array([[ 1. ,  0.5, -1. ],
           [ 0.5,  1. , -0.5],
           [-1. , -0.5,  1. ]])
    """

    kernel: Kernel = field(default_factory=Gaussian)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))

    def _matrix(self, X: Matrix, Y: Matrix) -> Array:
        if is_precomputed(self) and (X.shape != Y.shape or abs(X - Y).max() > 0):
            raise InputError(
                "Arcsine needs k(x, x) for the new rows, which a precomputed matrix against other rows "
                "lacks. Apply Arcsine(Precomputed()) to the Gram matrix of all rows, and pass parts of the "
                "result with Precomputed()."
            )
        values = self.kernel._matrix(X, Y)
        left = self._lengths(X)
        right = left if Y is X else self._lengths(Y)
        for rows in slices(len(values), 2**16 // len(right)):  # Blocks that stay in cache.
            block = values[rows]
            block /= left[rows, None]
            block /= right
            np.sign(block, out=block, where=np.abs(block) > _PARALLEL)
            np.arcsin(block, out=block)
            block /= np.pi / 2
        values[np.ix_(np.isinf(left), np.isinf(right))] = 1
        return values

    def _lengths(self, X: Matrix) -> Array:
        """Return √k(x, x), with infinity in place of zero, so that dividing by it gives zero."""
        squares = diagonal(self.kernel, X)
        if squares.min() < -1e-6 * squares.max():
            raise InputError(
                f"{self.kernel!r} gives a row the value {squares.min():.3g} with itself, "
                "so it is not a kernel. Use one that is positive semi-definite."
            )
        return np.sqrt(np.where(squares > 0, squares, np.inf))

    def __repr__(self) -> str:
        return f"Arcsine({self.kernel!r})"


_NAMED = Gaussian, Laplacian, Linear, Polynomial, Cosine, Tanimoto, Precomputed
KERNELS: dict[str, type[Kernel]] = {kind.__name__.lower(): kind for kind in _NAMED}


def as_kernel(kernel: Any) -> Kernel:
    """Accept a kernel, the name of one, a function(X, Y), or None for `Gaussian()`."""
    if kernel is None:
        return Gaussian()
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, str):
        return KERNELS[check_name("kernel", kernel, KERNELS)]()
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise InputError(f"The kernel is the class {kernel.__name__}. Call it: {kernel.__name__}().")
    if callable(kernel):
        return Custom(kernel)
    raise InputError(f"{kernel!r} is not a kernel. Use one from nucal.kernels, such as Gaussian().")


def wants_raw_features(kernel: Kernel) -> bool:
    """Tell whether rescaling a table's columns would change what the kernel means."""
    return any(isinstance(part, Cosine | Tanimoto | Precomputed) for part in parts(kernel))
