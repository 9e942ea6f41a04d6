"""A first look at every option, by a coarse rule in single precision. `resolvent` has the notation."""

import numpy as np

from nucal.arrays import Array
from nucal.selection.resolvent import Resolvent

_ROUNDING = 8  # Units in the last place, for a sum of products.


class Screen:
    """Keeps G(Q, s) for all options while the set grows."""

    def __init__(self, resolvent: Resolvent) -> None:
        self.resolvent = resolvent
        nodes, options = resolvent.own.shape
        self.table = np.empty((nodes, resolvent.size, options), resolvent.dtype)
        self.squares = np.zeros((nodes, options))  # ‖G(Q, s)‖²
        self.filled = 0

    def changes(self, members: list[int]) -> tuple[Array, Array]:
        """Return the change that each option would make as the next member, and what rounding may add."""
        resolvent, size = self.resolvent, len(members)
        resolvent.fill(fresh := self.table[:, self.filled : size], members[self.filled :])
        self.squares += (np.abs(fresh) ** 2).sum(axis=1)
        blocks = resolvent.block[:, :size, :size]
        blocks[:, self.filled :] = fresh[:, :, members]
        blocks[:, :, self.filled :] = blocks[:, self.filled :].mT.copy()
        self.filled = size

        gains, doubts = resolvent.own.copy(), np.abs(resolvent.own)
        inverses = _invert((size + 1) * np.eye(size) - blocks).astype(resolvent.dtype)
        for node, (cross, block, inverse) in enumerate(
            zip(self.table[:, :size], blocks, inverses, strict=True)
        ):
            solved = inverse @ cross
            parts = solved.view(doubts.dtype)
            lengths = np.einsum("ij,ij->j", parts, parts)
            # An error E in G moves g by at most ‖E‖ (1 + ‖T⁻¹ G(Q, s)‖²). The product adds the last term.
            doubts[node] = (doubts[node] + _norm(block)) * (1 + lengths[::2] + lengths[1::2])
            doubts[node] += _norm(inverse) * self.squares[node]
            solved *= cross
            gains[node] += solved.sum(axis=0)
        shares = _ROUNDING * np.finfo(resolvent.dtype).eps * doubts / np.abs(size + 1 - gains)
        # A determinant that may have lost half its size says nothing.
        errors = resolvent.rule.weights @ np.where(shares < 0.5, 2 * shares, np.inf)
        return resolvent.total(gains, size + 1), errors


def _norm(matrix: Array) -> float:
    return float(np.sqrt(np.vdot(matrix, matrix).real))


def _invert(T: Array) -> Array:
    """Invert complex symmetric matrices by halves, in a third of the time that LAPACK takes.

    Each leading block is T for fewer members, so it is no nearer to singular than the node allows.
    """
    if (half := T.shape[1] // 2) < 16:
        return np.linalg.inv(T)
    first, below = _invert(T[:, :half, :half]), T[:, half:, :half]
    solved = first @ below.mT
    second = _invert(T[:, half:, half:] - below @ solved)
    corner = -solved @ second
    return np.block([[first - corner @ solved.mT, corner], [corner.mT, second]])
