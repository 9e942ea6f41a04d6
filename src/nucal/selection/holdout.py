"""Drawing a holdout: rows that are each as likely as any other, to score a model or correct an estimate."""

import numpy as np

from nucal.arrays import Indices
from nucal.errors import InputError
from nucal.selection.request import Request

_STREAM = 0x686F6C64  # Keeps the draw independent of every other use of the same seed.


def draw_holdout(request: Request, count: int) -> Indices:
    """Return `count` free rows in random order, so that labelling only the first few is fair too.

    Draw it before the picks. Drawn after them, it would lack just the rows that are most typical.
    """
    if count and request.budget + count > request.remaining:
        raise InputError(
            f"Cannot pick {request.budget} rows and hold out {count} more: only {request.remaining} are left "
            f"to choose from. Make --budget and --holdout add up to {request.remaining} or less."
        )
    used = len(request.labelled) + len(
        () if request.excluded is None else request.excluded
    )  # Each round draws afresh.
    rng = np.random.default_rng([request.seed, _STREAM, used])
    return request.free_rows(rng.choice(request.remaining, count, replace=False))
