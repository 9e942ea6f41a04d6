"""Doing once the work that models have in common.

A committee's members measure the same distances, and the models of fifty tags differ only in their labels.
So each step that does not depend on the labels is marked `shared`, and each model is written as if alone.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from nucal.arrays import Matrix, slices

Step = TypeVar("Step", bound=Callable[..., Any])
_MOST_BYTES = 2**29  # Beyond this, the results that were used longest ago are forgotten.

# By call: its result, the size of that, and its arguments, held so that no other object takes their ids.
_calls: ContextVar[dict[Hashable, tuple[Any, int, Any]] | None] = ContextVar("calls", default=None)


@contextmanager
def sharing(*, afresh: bool = False) -> Iterator[None]:
    """Let `shared` steps remember their results until the outermost such block ends, or this one `afresh`."""
    token = _calls.set({} if afresh or _calls.get() is None else _calls.get())
    try:
        yield
    finally:
        _calls.reset(token)


def shared(step: Step) -> Step:
    """Mark a pure function of positional arguments. Nobody may write to those, or to its result."""

    @wraps(step)
    def remembering(*arguments: Any) -> Any:
        if (calls := _calls.get()) is None:
            return step(*arguments)
        key = step, *map(_key, arguments)
        if (call := calls.pop(key, None)) is None:
            call = (result := step(*arguments)), _size(result), arguments
            while sum(size for _, size, _ in calls.values()) > _MOST_BYTES:
                del calls[next(iter(calls))]
        calls[key] = call
        return call[0]

    return cast(Step, remembering)


@shared
def strips(X: Matrix) -> list[tuple[slice, Matrix, Matrix]]:
    """Cut half of all pairs of rows into strips, the same objects for every step: places, rows, columns."""
    return [(part, X[part], X[: part.stop]) for part in slices(X.shape[0], 256)]


def _size(result: Any) -> int:
    """Return the bytes of an array, or of those in a tuple or an object."""
    parts = result if isinstance(result, tuple) else getattr(result, "__dict__", {}).values()
    return sum(getattr(part, "nbytes", 0) for part in (result, *parts))


def _key(argument: Any) -> Hashable:
    """Vectors go by their values. Matrices are too large to compare, so they go by identity."""
    if isinstance(argument, np.ndarray) and argument.ndim == 1:
        return argument.dtype, argument.tobytes()
    try:
        hash(argument)
    except TypeError:
        return id, id(argument)
    return cast(Hashable, argument)
