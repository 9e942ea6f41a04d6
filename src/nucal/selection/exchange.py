"""The resolvent carried through swaps, at a fixed weight for each member. `resolvent` has the notation."""

from contextlib import nullcontext
from functools import partial

import numpy as np
from scipy.linalg import get_blas_funcs

from nucal.arrays import Array
from nucal.parallel import sharing_threads
from nucal.selection.resolvent import Resolvent

_COSTLY_VALUES = 2**20


class Exchange:
    """gₛ for all options while every member weighs 1/size, so that a change of member has rank one.

    It keeps H = T⁻¹ G(Q, ·) and T⁻¹, with zeros for empty slots. Trying a swap takes O(options) a node.
    """

    def __init__(self, resolvent: Resolvent, members: list[int]) -> None:
        self.resolvent, size = resolvent, resolvent.size
        nodes, options = resolvent.own.shape
        self.members = np.zeros(size, np.intp)
        self.gains = resolvent.own.copy()
        self.state = np.zeros((nodes, size, options + size), resolvent.dtype)  # H and T⁻¹, side by side.
        self.solved, self.inverse = self.state[:, :, :options], self.state[:, :, options:]
        self.used = len(members)  # Slots are filled in order.
        if count := len(members):
            self.members[:count] = members
            resolvent.fill(self.solved[:, :count], members)
            for node, cross in enumerate(self.solved[:, :count]):
                self.inverse[node, :count, :count] = np.linalg.inv(size * np.eye(count) - cross[:, members])
                solved = self.inverse[node, :count, :count] @ cross
                self.gains[node] += (solved * cross).sum(axis=0)
                cross[:] = solved

    def changes(self, without: int | None = None) -> Array:
        """Return the change that each option would make, once the member in slot `without` is gone."""
        gains = self.gains
        if without is not None:
            gains = gains - self.solved[:, without] ** 2 / self.inverse[:, without, without, None]
        return self.resolvent.total(gains, self.resolvent.size)

    def put(self, slot: int, option: int) -> None:
        """Make `option` the member in `slot`, in place of any that is there."""
        self.used = max(self.used, slot + 1)
        columns = np.empty_like(self.gains)
        # The threads take a node each. Those of NumPy's BLAS and of SciPy's would fight as they take turns.
        with sharing_threads() if self.state.size > _COSTLY_VALUES else nullcontext(map) as each:
            self.resolvent.fill(columns[:, None], [option], each)
            list(each(partial(self._update, slot, option), self.state[:, : self.used], self.gains, columns))
        self.members[slot] = option

    def _update(self, slot: int, option: int, state: Array, gains: Array, column: Array) -> None:
        """Make both rank-one changes at a node in one product, as passes over `state` take the time."""
        used, options, dtype = self.used, len(gains), gains.dtype
        left, right = np.zeros((2, used), dtype), np.zeros((2, state.shape[1]), dtype)
        if pivot := state[slot, options + slot]:
            right[0] = state[slot]
            left[0] = -right[0, options : options + used] / pivot
            gains -= right[0, :options] ** 2 / pivot
        links = column[self.members[:used]]
        right[1] = links @ state + (links @ left[0]) * right[0]
        right[1, :options] += column
        right[1, options + slot] = 1
        pivot = self.resolvent.size - gains[option]
        left[1] = right[1, options : options + used] / pivot
        gains += right[1, :options] ** 2 / pivot
        get_blas_funcs("gemm", (state,))(1, right.T, left, 1, state.T, overwrite_c=True)
