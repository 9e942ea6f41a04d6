"""Picks that seek the rows of one class, or the highest or lowest measurements."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.adaptive.find_aim import Aim, read_aim
from nucal.adaptive.find_class import class_scores
from nucal.adaptive.find_highest import Process, promising_batch, upper_bounds
from nucal.arrays import Array
from nucal.errors import InputError
from nucal.features.encoded import Encoded
from nucal.features.search import views_of
from nucal.kernels import Linear
from nucal.selection.auto import run_auto
from nucal.selection.request import Request
from nucal.selection.result import Selection

_FEWEST_MEASUREMENTS = 3


def run_find(request: Request, encoded: Encoded, find: Any, describe: str | None = None) -> Selection:
    """Pick the most promising rows. While there is nothing to go by, explore by the default strategy."""
    aim = _aim(request, encoded, find, describe)
    if not (request.budget and _has_lead(aim, describe)):
        return run_auto(replace(request, labels=None, task="regression" if aim.sign else "classification"))
    if aim.sign:
        process = _process(request, aim)
        picks = promising_batch(request, process, np.delete(request.labelled, aim.known))
        return Selection(
            picks, "find", request.bound.reported if request.has_kernel else process.kernel, "exact", False
        )
    # Ties go by chance: the stopping rule needs an order no worse than a random one, and pools come sorted.
    free = request.rng(6).permutation(request.free)
    picks = free[np.argsort(-_class_scores(request, encoded, aim, describe)[free], kind="stable")]
    kernel = request.bound.reported if request.has_kernel else views_of(encoded)[0].kernel or Linear()
    return Selection(picks[: request.budget].copy(), "find", kernel, "exact", False)


def find_scores(request: Request, encoded: Encoded, find: Any, describe: str | None = None) -> Array | None:
    """Return a score for each row of the pool, on no fixed scale, or None if there is nothing to go by."""
    aim = _aim(request, encoded, find, describe)
    if not _has_lead(aim, describe):
        return None
    if aim.sign:
        return upper_bounds(request, _process(request, aim))[1]
    return _class_scores(request, encoded, aim, describe)


def _aim(request: Request, encoded: Encoded, find: Any, describe: Any) -> Aim:
    if request.target is not None:
        raise InputError("A search seeks rows of the pool itself. Leave out --target or --find.")
    aim = read_aim(find, request.labels, len(request.labelled))
    if describe is None:
        return aim
    if not (isinstance(describe, str) and describe.strip()):
        raise InputError(f"The description is {describe!r}. Give --describe some words.")
    if aim.sign:
        raise InputError(
            f"A description helps to find a class, not the {aim.name} values. Leave out --describe."
        )
    if not any(view.described for view in views_of(encoded)):
        cure = "Leave out --kernel" if encoded.given_kernel else "Name one with --text"
        raise InputError(
            f"A description is matched to the words of a text column, and none is in use. {cure}, or leave "
            "out --describe."
        )
    return aim


def _has_lead(aim: Aim, describe: str | None) -> bool:
    if aim.sign:
        return len(aim.values) >= _FEWEST_MEASUREMENTS and bool(np.ptp(aim.values))
    return describe is not None or bool(aim.values.any())


def _process(request: Request, aim: Aim) -> Process:
    order = np.argsort(request.labelled[aim.known])  # So that the order of the labels makes no difference.
    return Process.of(request, request.labelled[aim.known][order], aim.sign * aim.values[order])


def _class_scores(request: Request, encoded: Encoded, aim: Aim, describe: str | None) -> Array:
    order = np.argsort(request.labelled[aim.known])
    rows = request.labelled[aim.known][order]
    return class_scores(views_of(encoded), rows, aim.values[order], describe, request.rng(5))
