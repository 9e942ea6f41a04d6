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

Step = TypeVar("Step", bound=Callable[..., Any])
_MOST_BYTES = 2**29  # Of arrays. Beyond this, those that were used longest ago are forgotten.

# By call, its result and its arguments, which are held so that no other object takes their ids.
_calls: ContextVar[dict[Hashable, tuple[Any, Any]] | None] = ContextVar("calls", default=None)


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
            call = step(*arguments), arguments
            while _size(call) and sum(map(_size, calls.values())) > _MOST_BYTES:
                del calls[next(iter(calls))]
        calls[key] = call
        return call[0]

    return cast(Step, remembering)


def _size(call: tuple[Any, Any]) -> int:
    return getattr(call[0], "nbytes", 0)


def _key(argument: Any) -> Hashable:
    """Vectors go by their values. Matrices are too large to compare, so they go by identity."""
    if isinstance(argument, np.ndarray) and argument.ndim == 1:
        return argument.dtype, argument.tobytes()
    try:
        hash(argument)
    except TypeError:
        return id, id(argument)
    return cast(Hashable, argument)
