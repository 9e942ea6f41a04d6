"""A first look at every option, by a coarse rule in single precision. `resolvent` has the notation."""

import numpy as np

from nucal.arrays import Array, slices
from nucal.parallel import Map
from nucal.selection.resolvent import Resolvent

_ROUNDING = 8  # Units in the last place, for a sum of products.
_STRIP = 40


class Screen:
    """Keeps G(Q, s) for all options while the set grows."""

    def __init__(self, resolvent: Resolvent) -> None:
        self.resolvent = resolvent
        nodes, options = resolvent.own.shape
        self.table = np.empty((nodes, resolvent.size, options), resolvent.dtype)
        self.squares = np.zeros((nodes, options))  # ‖G(Q, s)‖²
        self.filled = 0

    def changes(self, members: list[int], each: Map = map) -> tuple[Array, Array]:
        """Return the change that each option would make as the next member, and what rounding may add."""
        resolvent, size = self.resolvent, len(members)
        resolvent.fill(fresh := self.table[:, self.filled : size], members[self.filled :], each)
        self.squares += (np.abs(fresh) ** 2).sum(axis=1)
        blocks = resolvent.block[:, :size, :size]
        blocks[:, self.filled :] = fresh[:, :, members]
        blocks[:, :, self.filled :] = blocks[:, self.filled :].mT.copy()
        self.filled = size

        systems = np.array_split((size + 1) * np.eye(size) - blocks, 2)
        inverses = np.concatenate(list(each(_invert, systems)), dtype=resolvent.dtype)
        gains = resolvent.own + list(each(_quadratic_forms, inverses, self.table[:, :size]))
        # An error E in G moves g by at most ‖E‖ (1 + ‖T⁻¹ G(Q, s)‖²). The product adds the last term.
        norms = _norms(inverses)
        doubts = (np.abs(resolvent.own) + _norms(blocks)) * (1 + norms**2 * self.squares)
        doubts += norms * self.squares
        shares = _ROUNDING * np.finfo(resolvent.dtype).eps * doubts / np.abs(size + 1 - gains)
        # A determinant that may have lost half its size says nothing.
        errors = resolvent.rule.weights @ np.where(shares < 0.5, 2 * shares, np.inf)
        return resolvent.total(gains, size + 1), errors


def _quadratic_forms(matrix: Array, columns: Array) -> Array:
    """Return xᵀ A x for each column, from only the upper half of the symmetric A."""
    total = np.zeros(columns.shape[1], columns.dtype)
    for rows in slices(len(matrix), _STRIP):
        strip = matrix[rows, rows.start :].copy()
        strip[:, len(strip) :] *= 2
        products = strip @ columns[rows.start :]
        products *= columns[rows]
        total += products.sum(axis=0)
    return total


def _norms(matrices: Array) -> Array:
    """Return a column of Frobenius norms."""
    return np.sqrt([[np.vdot(matrix, matrix).real] for matrix in matrices], dtype=float)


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
