"""From a caller's pool, kernel and target to ones that fit each other."""

from typing import Any

from nucal.errors import InputError
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import Bound, bind
from nucal.pools import Pool
from nucal.tables.encoded import Encoded


def bind_with_target(encoded: Encoded, target: Any) -> tuple[Bound, Pool | None]:
    """Bind the kernel to the pool, and encode the target, if there is one, as the pool was."""
    if target is not None and encoded.kernel is not None and is_precomputed(encoded.kernel):
        raise InputError(
            "A precomputed kernel has no values for a target's rows. Pass the pool and the target as "
            "features, with the kernel as Custom(function)."
        )
    return bind(encoded.kernel, encoded.pool), None if target is None else encoded.alike(target, "target")
