"""From the `kernel` argument of a public function to a kernel that is ready for its pool."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import distinct_rows
from nucal.errors import InputError
from nucal.kernels.base import Kernel, gram, is_precomputed, is_trusted, parts, replace_parts, resolve
from nucal.kernels.checking import require_gram, require_square
from nucal.kernels.precomputed import Lookup, Precomputed
from nucal.kernels.standard import Cosine, Custom, Gaussian, Laplacian, Linear, Polynomial, Tanimoto
from nucal.pools import ArrayPool, Pool, sample_rows
from nucal.validation import check_name

KERNELS: dict[str, type[Kernel]] = {
    "gaussian": Gaussian,
    "laplacian": Laplacian,
    "linear": Linear,
    "polynomial": Polynomial,
    "cosine": Cosine,
    "tanimoto": Tanimoto,
    "precomputed": Precomputed,
}

# A larger Gram matrix, or a user's function on a larger pool, is checked on a sample of rows.
_CHECKED_MATRIX_ROWS = 6000
_CHECKED_FUNCTION_ROWS = 1000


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


@dataclass(frozen=True, eq=False)
class Bound:
    """A pool and a kernel that fit each other: `gram(kernel, pool.take(rows))` works for any rows."""

    pool: Pool
    kernel: Kernel
    reported: Kernel  # As the caller would write it, with any bandwidth filled in.


def bind(kernel: Any, pool: Pool) -> Bound:
    """Choose open bandwidths from the pool, and check a kernel that nucal cannot vouch for."""
    if kernel is None:
        default = pool.kept("default kernel", lambda: resolve(Gaussian(), pool))
        return Bound(pool, default, default)
    kernel = as_kernel(kernel)
    if is_precomputed(kernel):
        return _bind_matrix(kernel, pool)
    kernel = resolve(kernel, pool)
    if not is_trusted(kernel):
        rows = sample_rows(len(pool), _CHECKED_FUNCTION_ROWS, np.random.default_rng(0))
        require_gram(gram(kernel, pool.take(rows)), rows)
    return Bound(pool, kernel, kernel)


def _bind_matrix(kernel: Kernel, pool: Pool) -> Bound:
    if not all(isinstance(part, Precomputed) for part in parts(kernel)):
        raise InputError(
            f"{kernel!r} needs the pool to be both a Gram matrix and features. "
            "Combine the matrices yourself, and pass the result with Precomputed()."
        )
    require_square(pool.shape)
    matrix = pool.take(np.arange(len(pool)))
    lookup = Lookup(matrix)
    rows = sample_rows(len(pool), _CHECKED_MATRIX_ROWS, np.random.default_rng(0))
    require_gram(gram(lookup, rows[:, None]), rows)
    first, group = distinct_rows(matrix)  # Equal rows get one number, so that they are seen to be copies.
    numbers = ArrayPool(first[group, None].astype(np.float64))
    return Bound(numbers, replace_parts(kernel, lambda _: lookup), kernel)
