"""How much each option would change ‖M‖*, by one quadrature rule.

With A = diag(μ) - c Σ φφᵀ over the members, option s changes the norm by Σⱼ wⱼ log|1 - c gₛ(itⱼ)|, where
gₛ(z) = φₛᵀ (A - z)⁻¹ φₛ. With G(a, b) = φₐᵀ (diag(μ) - z)⁻¹ φ_b, Woodbury's identity gives

    gₛ = G(s, s) + G(s, Q) T⁻¹ G(Q, s),        T = I/c - G(Q, Q).

Arrays have the nodes on their first axis.
"""

from functools import cached_property

import numpy as np

from nucal.arrays import Array, Indices, slices
from nucal.selection.points import Spectrum
from nucal.theory.quadrature import Rule

_TABLE_VALUES = 2**25
_BLOCK_VALUES = 2**19


class Resolvent:
    """G at the nodes of a rule, for sets of at most `size` members."""

    def __init__(self, spectrum: Spectrum, rule: Rule, size: int) -> None:
        self.spectrum, self.rule, self.size = spectrum, rule, size
        self.inverse = 1 / (spectrum.variances[:, None] - 1j * rule.nodes)
        self.everyone = np.arange(len(spectrum.features))
        self.asked = 0  # Entries of G(Q, s) computed on demand so far.
        self.block = np.empty((len(rule.nodes), size, size), complex)  # G(Q, Q)
        self.table: Array | None = None  # G(Q, s) for all s, once that is the cheaper way.
        self.stored: list[int] = []

    @cached_property
    def own(self) -> Array:
        """G(s, s) for all options."""
        return self._own(self.everyone)

    def _own(self, options: Indices) -> Array:
        return np.ascontiguousarray(
            _real_times_complex(self.spectrum.features[options] ** 2, self.inverse).T
            + self._residual(options)
        )

    def _residual(self, options: Indices) -> Array | float:
        lengths, variances = self.spectrum.residuals, self.spectrum.residual_variances
        if lengths is None or variances is None:
            return 0.0
        return np.asarray(lengths[options] / (variances[options] - 1j * self.rule.nodes[:, None]))

    def column(self, member: int) -> Array:
        """Return G(member, s) for all options."""
        features = self.spectrum.features
        column = _real_times_complex(features, features[member, :, None] * self.inverse).T
        column[:, [member]] += self._residual(np.array([member]))
        return column

    def between(self, members: Indices, options: Indices) -> Array:
        """Return G(members, options), of shape (nodes, members, options)."""
        features, (rank, nodes) = self.spectrum.features, self.inverse.shape
        values = np.empty((nodes, len(members), len(options)), complex)
        chosen = features[members]
        for part in slices(len(options), _BLOCK_VALUES // (rank * max(len(members), 1))):
            pairs = chosen[:, None] * features[options[part]]
            products = _real_times_complex(pairs.reshape(-1, rank), self.inverse)
            values[:, :, part] = products.T.reshape(nodes, *pairs.shape[:2])
        if self.spectrum.residuals is not None:
            i, j = np.nonzero(members[:, None] == options)
            values[:, i, j] += self._residual(members[i])
        return values

    def changes(
        self, members: list[int], options: Indices, count: float, without: int | None = None
    ) -> Array:
        """Return the change that each option would make, when every member weighs 1/count."""
        self._store(members, len(options))
        size = len(members)
        kept = slice(size) if without is None else np.delete(np.arange(size), without)
        system = -self.block[:, kept][:, :, kept]
        np.einsum("mii->mi", system)[:] += count
        if self.table is None or 4 * len(options) < len(self.everyone):
            chosen = np.array(members, np.intp)[kept]
            gains = np.empty((len(system), len(options)), complex)
            for part in slices(len(options), _TABLE_VALUES // 8 // (len(system) * (size + 1))):
                some = options[part]
                cross = self.between(chosen, some) if self.table is None else self.table[:, kept][:, :, some]
                gains[:, part] = self._own(some) + (np.linalg.solve(system, cross) * cross).sum(axis=1)
            return self.total(gains, count)
        gains = self.own.copy()
        for node, (inverse, cross) in enumerate(zip(np.linalg.inv(system), self.table, strict=True)):
            solved = inverse @ cross[kept]
            solved *= cross[kept]
            gains[node] += solved.sum(axis=0)
        return np.asarray(self.total(gains, count)[options])

    def total(self, gains: Array, count: float) -> Array:
        """Return Σⱼ wⱼ log|1 - gⱼ/count|."""
        factors = 1 - gains / count
        return np.asarray(self.rule.weights @ np.log(factors.real**2 + factors.imag**2 + 1e-300) / 2)

    def _store(self, members: list[int], asking: int) -> None:
        """Bring the block, and the table if it pays, up to date with `members`."""
        nodes, size, options = len(self.block), len(members), len(self.everyone)
        self.asked += asking * size
        small = nodes * self.size * options <= _TABLE_VALUES
        if self.table is None and (asking > options / 2 or self.asked > size * options) and small:
            self.table, self.stored = np.empty((nodes, self.size, options), complex), []
        stale = [slot for slot in range(size) if self.stored[slot : slot + 1] != [members[slot]]]
        chosen = np.array(members, np.intp)
        if self.table is None:
            fresh = self.between(chosen[stale], chosen)
        else:
            for slot in stale:
                self.table[:, slot] = self.column(members[slot])
            fresh = self.table[:, np.array(stale, np.intp)[:, None], chosen]
        self.block[:, stale, :size] = fresh
        self.block[:, :size, stale] = fresh.transpose(0, 2, 1)
        self.stored = list(members)


class Exchange:
    """gₛ for all options while every member weighs 1/size, so that a change of member has rank one.

    It keeps H = T⁻¹ G(Q, ·) and T⁻¹, with zeros for empty slots. Trying a swap takes O(options) a node.
    """

    def __init__(self, resolvent: Resolvent, members: list[int]) -> None:
        self.resolvent, size = resolvent, resolvent.size
        nodes, options = resolvent.own.shape
        self.members = np.zeros(size, np.intp)
        self.gains = resolvent.own.copy()
        self.state = np.zeros((nodes, size, options + size), complex)  # H and T⁻¹, side by side.
        self.solved, self.inverse = self.state[:, :, :options], self.state[:, :, options:]
        if count := len(members):
            self.members[:count] = members
            for slot, member in enumerate(members):
                self.solved[:, slot] = resolvent.column(member)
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
        from scipy.linalg.blas import zgemm

        options = self.gains.shape[1]
        columns = self.resolvent.column(option)
        for state, gains, column in zip(self.state, self.gains, columns, strict=True):
            # Both rank-one changes go into one product, as passes over `state` are what takes the time.
            left, right = np.zeros((2, len(state)), complex), np.zeros((2, state.shape[1]), complex)
            if pivot := state[slot, options + slot]:
                right[0] = state[slot]
                left[0] = -right[0, options:] / pivot
                gains -= right[0, :options] ** 2 / pivot
            links = column[self.members]
            right[1] = links @ state + (links @ left[0]) * right[0]
            right[1, :options] += column
            right[1, options + slot] = 1
            pivot = len(state) - gains[option]
            left[1] = right[1, options:] / pivot
            gains += right[1, :options] ** 2 / pivot
            zgemm(1, right.T, left, 1, state.T, overwrite_c=True)
        self.members[slot] = option


def _real_times_complex(real: Array, complex_: Array) -> Array:
    """Return real @ complex_ by one real matrix product, which is half the work of a complex one."""
    return np.asarray(real @ np.ascontiguousarray(complex_).view(np.float64)).view(np.complex128)
