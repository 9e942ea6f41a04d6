"""From whatever a user calls a pool to rows of features."""

from dataclasses import dataclass
from typing import Any

from nucal.errors import InputError
from nucal.kernels import Kernel
from nucal.kernels.binding import as_kernel
from nucal.pools import ArrayPool, Pool


@dataclass(frozen=True, eq=False)
class Encoded:
    """A pool as features, with the kernel to use on them and the way they were made."""

    pool: Pool
    kernel: Kernel | None  # The caller's, else the one that the encoding calls for, else None.

    def alike(self, data: Any, what: str) -> Pool:
        """Return other rows, such as a target or rows to predict, encoded as the pool was."""
        other = data if isinstance(data, Pool) else ArrayPool(data, what)
        if other.shape[1] != self.pool.shape[1]:
            raise InputError(
                f"The {what} has {other.shape[1]} columns and the pool has {self.pool.shape[1]}. "
                "Give both the same columns."
            )
        return other


def encode(data: Any, *, kernel: Any = None) -> Encoded:
    """Return `data` as features. Arrays are used as they are; an `Encoded` passes through."""
    chosen = None if kernel is None else as_kernel(kernel)
    if isinstance(data, Encoded):
        return data if chosen is None else Encoded(data.pool, chosen)
    return Encoded(data if isinstance(data, Pool) else ArrayPool(data), chosen)
