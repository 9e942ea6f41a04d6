"""Picks that seek the rows of one class, or the highest or lowest measurements."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nucal.arrays import Array
from nucal.features.encoded import Encoded
from nucal.find.aim import Aim, class_key, read_aim
from nucal.find.classes import class_scores, views_of
from nucal.find.highest import Process, promising_batch
from nucal.kernels import Linear
from nucal.messages import InputError
from nucal.models.answers import Asked, answer_pool
from nucal.prediction.rounds import informed_model
from nucal.selection.auto import run_auto
from nucal.selection.request import Request, Selection

_FEWEST_MEASUREMENTS = 3
_EVEN_EXAMPLES = 5


def run_find(request: Request, encoded: Encoded, find: Any, describe: str | None = None) -> Selection:
    """Pick the most promising rows. While there is nothing to go by, explore by the default strategy."""
    aim = _aim(request, encoded, find, describe)
    expected = _expected(request, encoded, aim) if request.budget and encoded.can_start else None
    if not (request.budget and (expected is not None or _has_lead(aim, describe))):
        return run_auto(replace(request, labels=None, task="regression" if aim.sign else "classification"))
    order = np.argsort(request.labelled[aim.known])  # So that the order of the labels makes no difference.
    rows, values = request.labelled[aim.known][order], aim.values[order]
    if aim.sign and expected is None:
        process = Process.of(request, rows, aim.sign * values)
        picks = promising_batch(request, process, np.delete(request.labelled, aim.known))
        kernel = request.bound.reported if request.has_kernel else process.kernel
        return Selection(picks, "find", kernel, "exact", False)
    # Ties go by chance: the stopping rule needs an order no worse than a random one, and pools come sorted.
    free, views = request.rng(6).permutation(request.free), views_of(encoded)
    gains = np.zeros(len(free))
    if not aim.sign and _has_lead(aim, describe):
        gains = class_scores(views, rows, values, describe, request.rng(5))[free]
    if expected is not None:  # The search's own model is made for rare classes, and gains on the prior's.
        examples = 0 if aim.sign else values.sum() + (describe is not None)
        gains = _standard(expected[free]) + examples / (examples + _EVEN_EXAMPLES) * _standard(gains)
    if request.costs is not None:
        gains = _rough_chances(gains) / request.costs[free]
    kernel = request.bound.reported if request.has_kernel else views[0].kernel or Linear()
    picks = free[np.argsort(-gains, kind="stable")[: request.budget]]
    return Selection(picks, "find", kernel, "exact", False)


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


def _expected(request: Request, encoded: Encoded, aim: Aim) -> Array | None:
    """Return each row's promise by what was known beforehand, unless that says nothing of the aim."""
    assert encoded.priors is not None
    tag = aim.name if encoded.priors.has_tags else None
    model = informed_model(encoded.about(tag), request, "ridge")
    classes, wanted = list(map(class_key, model.reader.classes or ())), class_key(True if tag else aim.name)
    if model.doubt == 1 or not (wanted in classes if classes else aim.sign):
        return None
    (answers,) = answer_pool(encoded.pool, Asked(model, model.reader.read(encoded.table), in_full=True))
    if answers.probabilities is None:
        return np.asarray(aim.sign * answers.values + answers.spread)
    return np.asarray(logit(answers.probabilities[:, classes.index(wanted)].clip(1e-6, 1 - 1e-6)), float)


def _standard(scores: Array) -> Array:
    return np.asarray((scores - scores.mean()) / (scores.std() or 1.0))


def _has_lead(aim: Aim, describe: str | None) -> bool:
    if aim.sign:
        return len(aim.values) >= _FEWEST_MEASUREMENTS and bool(np.ptp(aim.values))
    return describe is not None or bool(aim.values.any())


def _rough_chances(scores: Array) -> Array:
    """The chances if scores were normal, and a class of 4% lay two standard deviations above the rest."""
    return np.asarray(expit(2 * _standard(scores) - 5))
