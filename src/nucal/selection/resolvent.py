"""How much each option would change ‖M‖*, by one quadrature rule.

With A = diag(μ) - c Σ φφᵀ over the members, option s changes the norm by Σⱼ wⱼ log|1 - c gₛ(itⱼ)|, where
gₛ(z) = φₛᵀ (A - z)⁻¹ φₛ. With G(a, b) = φₐᵀ (diag(μ) - z)⁻¹ φ_b, Woodbury's identity gives

    gₛ = G(s, s) + G(s, Q) T⁻¹ G(Q, s),        T = I/c - G(Q, Q).

Arrays have the nodes on their first axis.
"""

from functools import cached_property, partial
from itertools import repeat

import numpy as np
from scipy.linalg import get_blas_funcs

from nucal.arrays import Array, Indices, slices
from nucal.parallel import Map, sharing_threads
from nucal.selection.search import Spectrum
from nucal.theory.quadrature import Rule

_KEPT_VALUES = 2**22
_BLOCK_VALUES = 2**22
_CACHED_VALUES = 2**16
_NARROW = 16
_FEW_PAIRS = 32  # An option that lacks more gets a matrix product of its own.
_ROUNDING = 8  # Units in the last place, for a sum of products.
_STRIP = 40
_COSTLY_VALUES = 2**20


class Resolvent:
    """G at the nodes of a rule, in the precision of the features, for sets of at most `size` members."""

    def __init__(self, spectrum: Spectrum, rule: Rule, size: int) -> None:
        self.spectrum, self.rule, self.size = spectrum, rule, size
        self.dtype = np.result_type(spectrum.features, np.complex64)
        self.inverse = (1 / (spectrum.variances[:, None] - 1j * rule.nodes)).astype(self.dtype)
        self.block = np.empty((len(rule.nodes), size, size), self.dtype)  # G(Q, Q)
        self.stored = np.full(size, -1)  # The members that the block is for.
        # The same options contend pick after pick, so G(Q, s) is cached, on line s modulo their number.
        lines = min(len(spectrum.features), _KEPT_VALUES // (len(rule.nodes) * size + 1) + 1)
        self.values = np.empty((lines, size, len(rule.nodes)), self.dtype)
        self.tags = np.zeros((lines, size), np.int64)  # Which pair each value is for.

    @cached_property
    def own(self) -> Array:
        """G(s, s) for all options."""
        everyone = np.arange(len(self.spectrum.features))
        return np.ascontiguousarray(self._pairs(everyone, everyone).T)

    def _pairs(self, left: Indices, right: Indices) -> Array:
        """Return G(left[i], right[i]), of shape (pairs, nodes)."""
        features = self.spectrum.features
        values = np.empty((len(left), len(self.rule.nodes)), self.dtype)
        for part in slices(len(left), _CACHED_VALUES // features.shape[1]):
            products = features[left[part]]
            products *= features[right[part]]
            values[part] = _real_times_complex(products, self.inverse)
        values[left == right] += self._residual(left[left == right])
        return values

    def _residual(self, options: Indices) -> Array | float:
        lengths, variances = self.spectrum.residuals, self.spectrum.residual_variances
        if lengths is None or variances is None:
            return 0.0
        return np.asarray(lengths[options, None] / (variances[options, None] - 1j * self.rule.nodes))

    def fill(self, table: Array, members: list[int], each: Map = map) -> None:
        """Write G(members, s) for all options into `table`, of shape (nodes, members, options)."""
        features, chosen = self.spectrum.features, np.array(members, np.intp)
        quarters = [features] if each is map else np.array_split(features, 4)
        for part in slices(len(chosen), _BLOCK_VALUES // 2 // (max(features.shape) * len(table))):
            scaled = features[chosen[part]].T[:, :, None] * self.inverse[:, None]
            scaled = np.ascontiguousarray(scaled).reshape(len(scaled), -1)
            columns = np.concatenate(list(each(_real_times_complex, quarters, repeat(scaled))))
            columns = columns.reshape(len(features), -1, len(table))
            columns[chosen[part], np.arange(columns.shape[1])] += self._residual(chosen[part])
            table[:, part] = columns.T

    def between(self, members: Indices, options: Indices, each: Map = map) -> Array:
        """Return G(members, options), of shape (nodes, members, options)."""
        features = self.spectrum.features
        lines, tags = options % len(self.tags), 1 + options[:, None] * len(features) + members
        values = self.values[lines, : len(members)]
        missing = self.tags[lines, : len(members)] != tags
        if (is_new := missing.sum(axis=1) > _FEW_PAIRS).any():
            chosen, parts = features[members], self.inverse.view(features.dtype)

            def compute(new: int) -> None:
                first, scaled = missing[new].argmax(), features[options[new], :, None] * parts
                values[new, first:] = (chosen[first:] @ scaled).view(self.dtype)
                values[new, first:][members[first:] == options[new]] += self._residual(options[[new]])

            list(each(compute, np.flatnonzero(is_new)))
        i, slots = np.nonzero(missing & ~is_new[:, None])
        values[i, slots] = self._pairs(options[i], members[slots])
        i, slots = np.nonzero(missing)
        self.values[lines[i], slots], self.tags[lines[i], slots] = values[i, slots], tags[i, slots]
        return values.T

    def changes(
        self, members: list[int], options: Indices, count: float, without: int | None = None, each: Map = map
    ) -> Array:
        """Return the change that each option would make, when every member weighs 1/count."""
        chosen, size = np.array(members, np.intp), len(members)
        stale = np.flatnonzero(self.stored[:size] != chosen)
        fresh = self.between(chosen, chosen[stale], each)
        self.block[:, :size, stale], self.block[:, stale, :size] = fresh, fresh.transpose(0, 2, 1)
        self.stored[:size] = chosen

        def correction(block: Array, cross: Array) -> Array:
            system = -block[:size, :size]
            system.flat[:: size + 1] += count
            if without is not None:
                system[without] = system[:, without] = cross[without] = 0
                system[without, without] = 1
            return np.asarray((np.linalg.solve(system, cross) * cross).sum(axis=0))

        gains = self._pairs(options, options).T
        for part in slices(len(options), _BLOCK_VALUES // (len(gains) * (size + 1))):
            gains[:, part] += list(each(correction, self.block, self.between(chosen, options[part], each)))
        return self.total(gains, count)

    def total(self, gains: Array, count: float) -> Array:
        """Return Σⱼ wⱼ log|1 - gⱼ/count|."""
        real, imaginary = count - gains.real.astype(float), gains.imag.astype(float)
        return np.asarray(self.rule.weights @ np.log((real**2 + imaginary**2) / count**2 + 1e-300) / 2)


def _real_times_complex(real: Array, complex_: Array) -> Array:
    """Return real @ complex_ by one real matrix product, which is half the work of a complex one."""
    right = np.ascontiguousarray(complex_).view(real.dtype)
    if right.shape[1] > _NARROW or real.size < 8 * _CACHED_VALUES:
        return np.asarray(real @ right).view(complex_.dtype)
    # BLAS would spend most of its time copying `real`, which it does not do for a few rows at a time.
    whole = len(real) - len(real) % _NARROW
    strips = real[:whole].reshape(-1, _NARROW, real.shape[1]) @ right
    return np.vstack([strips.reshape(whole, right.shape[1]), real[whole:] @ right]).view(complex_.dtype)


class Screen:
    """A first look at every option, by a coarse rule in single precision. It keeps G(Q, s) as Q grows."""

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
        with sharing_threads(self.state.size > _COSTLY_VALUES) as each:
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
