"""What a model says about each row, gathered block by block."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from nucal.arrays import Array, Indices, Matrix
from nucal.pools import Pool
from nucal.progress import track

NORMAL_95 = 1.959964
_MOST_EXACT = 2**23  # More probabilities than this are kept in single precision,
_MOST_KEPT = 2**26  # and more than this only on request.


@dataclass(frozen=True, eq=False)
class Answers:
    """Each field has an entry for every row."""

    values: Array  # Class numbers, or measurements.
    spread: Array  # The confidence in a class, or a measurement's standard deviation.
    unfamiliar: Array | None = None
    runner_up: Indices | None = None
    probabilities: Array | None = None  # (rows, classes)
    interval: Array | None = None  # (rows, 2)

    @classmethod
    def of_probabilities(cls, probabilities: Array, unfamiliar: Array | None) -> "Answers":
        rounded, rows = probabilities.round(12), np.arange(len(probabilities))  # Ties go to the first class.
        best = rounded.argmax(axis=1)
        rounded[rows, best] = -1
        return cls(best, probabilities[rows, best], unfamiliar, rounded.argmax(axis=1), probabilities)

    def widened(self, extra: Array, least: float) -> "Answers":
        """Return measurements with a further, independent deviation. No interval reaches below `least`."""
        assert self.interval is not None
        values = self.values[:, None]
        reaches = np.hypot(self.interval - values, NORMAL_95 * extra[:, None])
        interval = np.maximum(values + reaches * [-1, 1], least)
        return replace(self, spread=np.hypot(self.spread, extra), interval=interval)

    @classmethod
    def joined(cls, parts: Iterable["Answers"], count: int) -> "Answers":
        """Put the answers for `count` rows end to end, holding one part at a time."""
        whole: dict[str, Array] = {}
        start = 0
        for part in parts:
            for field in fields(cls):
                if (values := getattr(part, field.name)) is not None:
                    if not start:
                        whole[field.name] = np.empty((count, *values.shape[1:]), values.dtype)
                    whole[field.name][start : start + len(values)] = values
            start += len(part.values)
        return cls(**whole)


def answer_pool(model: Callable[[Matrix], Answers], pool: Pool, *, in_full: bool = False) -> Answers:
    """Return a model's answers for every row. Probabilities that would fill the memory need `in_full`."""
    blocks = pool.map(partial(_answer_block, model, len(pool), in_full))
    return Answers.joined(track(blocks, "Predicting"), len(pool))


def _answer_block(
    model: Callable[[Matrix], Answers], count: int, in_full: bool, block: Matrix, _start: int
) -> Answers:
    answers = model(block)
    if answers.probabilities is None or (size := count * answers.probabilities.shape[1]) <= _MOST_EXACT:
        return answers
    is_kept = in_full or size <= _MOST_KEPT
    return replace(answers, probabilities=answers.probabilities.astype(np.float32) if is_kept else None)
