"""How much each option would change ‖M‖*, by one quadrature rule.

With A = diag(μ) - c Σ φφᵀ over the members, option s changes the norm by Σⱼ wⱼ log|1 - c gₛ(itⱼ)|, where
gₛ(z) = φₛᵀ (A - z)⁻¹ φₛ. With G(a, b) = φₐᵀ (diag(μ) - z)⁻¹ φ_b, Woodbury's identity gives

    gₛ = G(s, s) + G(s, Q) T⁻¹ G(Q, s),        T = I/c - G(Q, Q).

Arrays have the nodes on their first axis.
"""

from functools import cached_property
from itertools import repeat

import numpy as np

from nucal.arrays import Array, Indices, slices
from nucal.parallel import Map
from nucal.selection.points import Spectrum
from nucal.theory.quadrature import Rule

_KEPT_VALUES = 2**22
_BLOCK_VALUES = 2**22
_CACHED_VALUES = 2**16
_NARROW = 16
_FEW_PAIRS = 32  # An option that lacks more gets a matrix product of its own.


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
