"""The Nuclear Discrepancy learner, with no eigenproblem for any candidate.

A coarse quadrature rule scores every candidate. Each rule comes with a bound on its error, so all that
are beyond it can be dropped, and finer rules settle the rest. Most picks need only the first two.

With A = diag(μ) - c Σ φφᵀ over the members, option s changes ‖M‖* by Σⱼ wⱼ log|1 - c gₛ(itⱼ)|, where
gₛ(z) = φₛᵀ (A - z)⁻¹ φₛ. With G(a, b) = φₐᵀ (diag(μ) - z)⁻¹ φ_b, Woodbury's identity gives

    gₛ = G(s, s) + G(s, Q) T⁻¹ G(Q, s),        T = I/c - G(Q, Q).

Arrays have the nodes on their first axis.
"""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy.linalg import get_blas_funcs

from nucal.arrays import Array, Indices, slices
from nucal.resources import Map, sharing_threads
from nucal.selection.criteria import MMD
from nucal.selection.search import TIE, Picking, Points, Problem, Search, Spectrum, solve
from nucal.theory.quadrature import Rule, rule

_KEPT_VALUES = 2**22
_BLOCK_VALUES = 2**22
_COSTLY_STATE = 2**20
_SMALL_PRODUCT = 10**6  # Multiplications. Up to here, OpenBLAS does not first copy the factors.
_ROUNDING = 8  # Units in the last place, for a sum of products.
_NEGLIGIBLE = 0.02  # Of the rule's own error.

ACCURACIES = (5e-3, 5e-5, 1e-8, 1e-13)
_SWAP_LEVEL = 1
_COSTLY_VALUES = 2**21
_CLOSE = 2e-4  # Of a member's weight: well above what single precision loses.
_COSTLY = 5e9  # Candidates times members cubed, to which the greedy's work is proportional.
# Threshold accepting: for one sweep a member gives way even to a slightly worse option.
_HANDICAP = 0.02
_ORDERED_EXACTLY = 100


class Resolvent:
    """G at the nodes of a rule, in the precision of the features, for sets of at most `size` members."""

    def __init__(self, spectrum: Spectrum, rule: Rule, size: int) -> None:
        self.features, self.rule, self.size = spectrum.features, rule, size
        self.dtype = dtype = np.result_type(self.features, np.complex64)
        inverse = 1 / (spectrum.variances[:, None] - 1j * rule.nodes)
        self.parts = inverse.astype(dtype).view(self.features.dtype)  # Real products are half the work.
        self.residuals = spectrum.residuals / (spectrum.residual_variances - 1j * rule.nodes[:, None])
        self.own = (self.residuals + (spectrum.squares @ self.parts).view(dtype).T).astype(dtype)  # G(s, s)
        self.block = np.empty((len(rule.nodes), size, size), dtype)  # G(Q, Q)
        self.members = np.full(size, -1)  # Those that the block is for, and their features.
        self.chosen = np.empty_like(self.features, shape=(size, len(inverse)))
        # The same options contend pick after pick, so each keeps its G(Q, s), and the members that it is for.
        cached = lru_cache(_KEPT_VALUES // (len(rule.nodes) * size + 1))
        self.kept = cached(lambda _: (np.empty((len(rule.nodes), size), dtype), np.full(size, -1)))

    def column(self, option: int, each: Map = map) -> Array:
        """Return G(s, option) for all options."""
        values = _thin_product(self.features, self.features[option, :, None] * self.parts, each)
        values[:, option] += self.residuals[:, option]
        return values

    def _against(self, option: int, size: int) -> Array:
        """Return G(Q, option) for the first `size` members, computing only what is not kept."""
        values, known = self.kept(option)
        if (stale := np.flatnonzero(known[:size] != self.members[:size])).size:
            part = slice(stale[0], stale[-1] + 1)
            inside = _thin_product(self.chosen[part], self.features[option, :, None] * self.parts)
            values[:, part] = inside + self.residuals[:, [option]] * (self.members[part] == option)
            known[part] = self.members[part]
        return values[:, :size]

    def changes(
        self, members: list[int], options: Indices, count: float, without: int | None = None, each: Map = map
    ) -> Array:
        """Return the change that each option would make, when every member weighs 1/count."""
        size = len(members)
        blocks, stale = self.block[:, :size, :size], np.flatnonzero(self.members[:size] != members)
        self.members[:size] = members
        self.chosen[stale] = self.features[self.members[stale]]
        # The block is symmetric, so a member that only new ones follow leaves the rest of its row to them.
        ends = np.where(size - stale == np.arange(len(stale), 0, -1), stale + 1, size)
        for slot, end, row in zip(stale, ends, each(self._against, self.members[stale], ends), strict=True):
            blocks[:, slot, :end] = blocks[:, :end, slot] = row

        def correction(block: Array, cross: Array) -> Array:
            system = -block
            system.flat[:: size + 1] += count
            if without is not None:
                system[without] = system[:, without] = cross[without] = 0
                system[without, without] = 1
            return np.asarray((np.linalg.solve(system, cross) * cross).sum(axis=0))

        gains = self.own[:, options]
        for part in slices(len(options), _BLOCK_VALUES // (len(gains) * (size + 1))):
            crosses = np.dstack(list(each(partial(self._against, size=size), options[part])))
            gains[:, part] += list(each(correction, blocks, crosses))
        return self.total(gains, count)

    def total(self, gains: Array, count: float) -> Array:
        """Return Σⱼ wⱼ log|1 - gⱼ/count|."""
        real, imaginary = count - gains.real.astype(float), gains.imag.astype(float)
        return np.asarray(self.rule.weights @ np.log((real**2 + imaginary**2) / count**2 + 1e-300) / 2)


class Screen:
    """A first look at every option, by a coarse rule in single precision. It keeps x = G(Q, s) as Q grows.

    With a new member, T⁻¹ gains a term of rank one, which takes one pass over x. As all weights fall, T also
    grows by I, which moves g by about ‖T⁻¹x‖². That drift is only bounded, until an option is refreshed.
    """

    def __init__(self, resolvent: Resolvent) -> None:
        self.resolvent = resolvent
        nodes, options = resolvent.own.shape
        self.size, self.unit = 0, _ROUNDING * np.finfo(resolvent.dtype).eps
        self.table = np.empty((nodes, resolvent.size, options), resolvent.dtype)
        self.inverses: dict[int, Array] = {}  # T⁻¹ by node
        self.gains = resolvent.own.astype(complex)
        # ‖x‖², and bounds on ‖T⁻¹x‖, on how far each gain has drifted, and on the rounding in G.
        self.squares, self.lengths, self.drift, self.rounding = np.zeros((4, nodes, options))

    def follow(self, members: list[int], each: Map = map) -> None:
        """Take in the members that have been added."""
        resolvent, known, size = self.resolvent, self.size, len(members)
        self.size, blocks = size, resolvent.block[:, :size, :size]
        for slot in range(known, size):
            self.table[:, slot] = resolvent.column(members[slot], each)
            self.squares += np.abs(self.table[:, slot]) ** 2
            blocks[:, slot] = blocks[:, :, slot] = self.table[:, slot, members]

        def at(node: int) -> None:
            system = (size + 1) * np.eye(size) - blocks[node]
            self.inverses[node] = inverse = _invert(system).astype(resolvent.dtype)
            self.rounding[node] = self.unit * (np.abs(resolvent.own[node]) + np.linalg.norm(blocks[node]))
            if size != known + 1:
                self.drift[node] = np.inf
                return
            last = inverse[-1] / np.sqrt(inverse[-1, -1])
            along, reach = last @ self.table[node, :size], np.linalg.norm(last)
            norm = np.linalg.norm(inverse, np.inf)  # For a symmetric matrix, this bounds the spectral norm.
            grown = (1 + norm + reach**2) * self.lengths[node]
            self.gains[node] += along**2
            self.drift[node] += grown * self.lengths[node] + self.unit * reach**2 * self.squares[node]
            self.lengths[node] = np.minimum(grown + reach * np.abs(along), norm * np.sqrt(self.squares[node]))

        list(each(at, range(len(blocks))))

    def changes(self, errors: Array | float = 0) -> tuple[Array, Array]:
        """Return each option's change as the next member, and its error bound with `errors` added."""
        # An error E in G moves g by at most ‖E‖ (1 + ‖T⁻¹x‖²).
        shares = (self.rounding * (1 + self.lengths**2) + self.drift) / np.abs(self.size + 1 - self.gains)
        # A determinant that may have lost half its size says nothing.
        doubts = self.resolvent.rule.weights @ np.where(shares < 0.5, shares + 2 * shares**2, np.inf)
        return self.resolvent.total(self.gains, self.size + 1), errors + doubts

    def refresh(self, options: Indices, errors: Array, each: Map = map) -> None:
        """Make these options' gains afresh, at the nodes where their drift matters beside their `errors`."""

        def at(node: int, weight: float) -> None:
            bearable = _NEGLIGIBLE * errors * np.abs(self.size + 1 - self.gains[node, options])
            stale, inverse = options[weight * self.drift[node, options] > bearable], self.inverses[node]
            columns = self.table[node, : self.size].take(stale, axis=1)
            solved = inverse @ columns
            self.gains[node, stale] = self.resolvent.own[node, stale] + (solved * columns).sum(axis=0)
            self.lengths[node, stale] = np.linalg.norm(solved, axis=0)
            self.drift[node, stale] = self.unit * np.linalg.norm(inverse) * self.squares[node, stale]

        list(each(at, range(len(self.table)), self.resolvent.rule.weights))


def _thin_product(rows: Array, parts: Array, each: Map = map) -> Array:
    """Return (rows @ parts)ᵀ, where `parts` holds a few complex columns as pairs of real ones.

    A few rows at a time take a third as long as one product, in which BLAS mostly copies `rows`.
    """
    height = max(_SMALL_PRODUCT // parts.size, 8)
    whole = len(rows) - len(rows) % (2 * height)
    halves = rows[:whole].reshape(2, -1, height, len(parts))
    values = np.concatenate([*each(np.matmul, halves, [parts, parts]), rows[whole:] @ parts], axis=None)
    return np.asarray(values.view(np.result_type(values, np.complex64)).reshape(len(rows), -1).T)


def _invert(T: Array) -> Array:
    """Invert a complex symmetric matrix in place, by halves, in half the time that LAPACK takes.

    Each leading block is T for fewer members, so it is no nearer to singular than the node allows.
    """
    if (half := len(T) // 2) < 16:
        T[:] = np.linalg.inv(T)
        return T
    first, below, second = T[:half, :half], T[half:, :half], T[half:, half:]
    solved = below @ _invert(first)
    second -= solved @ below.T
    below[:] = -_invert(second) @ solved
    first -= solved.T @ below
    T[:half, half:] = below.T
    return T


class Exchange:
    """gₛ for all options while every member weighs 1/size, so that a change of member has rank one.

    It keeps H = T⁻¹ G(Q, ·) and T⁻¹, with zeros for empty slots. Trying a swap takes O(options) a node.
    """

    def __init__(self, resolvent: Resolvent, members: list[int]) -> None:
        self.resolvent, size = resolvent, resolvent.size
        (nodes, options), count = resolvent.own.shape, len(members)
        self.members, self.gains = list(members), resolvent.own.copy()
        self.state = np.zeros((nodes, size, options + size), resolvent.dtype)  # H and T⁻¹, side by side.
        self.solved, self.inverse = self.state[:, :, :options], self.state[:, :, options:]
        with sharing_threads(self.state.size > _COSTLY_STATE) as each:
            for slot, column in enumerate(each(resolvent.column, members)):
                self.solved[:, slot] = column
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
        self.members[slot : slot + 1] = [option]
        # The threads take a node each. Those of NumPy's BLAS and of SciPy's would fight as they take turns.
        with sharing_threads(self.state.size > _COSTLY_STATE) as each:
            used, columns = self.state[:, : len(self.members)], self.resolvent.column(option, each)
            list(each(partial(self._update, slot, option), used, self.gains, columns))

    def _update(self, slot: int, option: int, state: Array, gains: Array, column: Array) -> None:
        """Make both rank-one changes at a node in one product, as passes over `state` take the time."""
        used, options, dtype = len(state), len(gains), gains.dtype
        left, right = np.zeros((2, used), dtype), np.zeros((2, state.shape[1]), dtype)
        if pivot := state[slot, options + slot]:
            right[0] = state[slot]
            left[0] = -right[0, options : options + used] / pivot
            gains -= right[0, :options] ** 2 / pivot
        links = column[self.members]
        links[slot] = 0
        right[1] = links @ state + (links @ left[0]) * right[0]
        right[1, :options] += column
        right[1, options + slot] = 1
        pivot = self.resolvent.size - gains[option]
        left[1] = right[1, options : options + used] / pivot
        gains += right[1, :options] ** 2 / pivot
        get_blas_funcs("gemm", (state,))(1, right.T, left, 1, state.T, overwrite_c=True)


class Nuclear(Search):
    """Minimise Σ|λ(M)|, where M = diag(μ) - c Σ φφᵀ over the members and the candidate."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.spectrum = points.spectrum.of(options)
        self.tolerance = TIE * self.scale
        self.largest = max(self.scale, float(self.spectrum.lengths.max()))
        self.overlaps = np.zeros(2)  # Σ φᵀ diag(μ) φ over the members, and Σ k² over their pairs.
        self.swaps = 0
        self._set_rules(0, 0.0)

    def _set_rules(self, horizon: int, reach: float) -> None:
        """Use rules for sets of up to `horizon` members, whose |λ| are at most `reach`."""
        self.horizon, self.reach = horizon, reach
        self.resolvents: dict[int, Resolvent] = {}
        self.screen: Screen | None = None
        self.exchange: Exchange | None = None

    def put(self, slot: int, option: int) -> None:
        if slot == len(self.members):
            new = self.spectrum.features[option]
            # Not by BLAS, whose threads would then spin, and hold up those of the next pick.
            kernel = np.einsum("ij,j->i", self.spectrum.features[self.members], new)
            self.overlaps += new**2 @ self.spectrum.variances, 2 * kernel @ kernel + (new @ new) ** 2
        else:
            self.swaps += 1
        if self.swaps % max(self.size, 50) == 0:
            self.exchange = None  # Start afresh now and then, so that rounding cannot build up.
        if self.exchange is not None:
            self.exchange.put(slot, option)
        super().put(slot, option)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is not None:
            return self._scores_in_place_of(without, allowed)
        count, alive = len(self.members) + 1, np.flatnonzero(allowed)
        # The narrower the spectrum, the fewer nodes a rule needs.
        if (reach := self._reach(count)) > self.reach or count > self.horizon:
            horizon = self.size
            while horizon // 4 >= count + 8:  # New rules mean new tables, so the last change comes early.
                horizon //= 4
            self._set_rules(horizon, min(1.2 * reach, self.largest))
        if len(alive) <= 2 * count or not self._woodbury_pays(len(alive)):
            return self._settle(alive, first_level=0, without=None)
        if self.screen is None:
            self.screen = Screen(Resolvent(self.spectrum.rough, self._rule(0), self.horizon))
        # The products are too small for BLAS to share out well, but the nodes are independent.
        with sharing_threads(self.spectrum.features.size > _COSTLY_VALUES) as each:
            self.screen.follow(self.members, each)
            errors = self._errors(0, count)
            alive = self._contenders(alive, *self.screen.changes(errors))
            self.screen.refresh(alive, errors[alive], each)
            return self._settle(self._contenders(alive, *self.screen.changes(errors)), 1, None, each)

    def _reach(self, count: int) -> float:
        """Bound |λ(M)| with any candidate or none, through the Frobenius norm."""
        variances = self.spectrum.variances
        square = variances @ variances - 2 * self.overlaps[0] / count + self.overlaps[1] / count**2
        reach = np.sqrt(max(square, 0)) + self.spectrum.lengths.max() / count + 1e-7 * self.largest
        return self.largest if self.spectrum.residuals.any() else min(float(reach), self.largest)

    def _scores_in_place_of(self, slot: int, allowed: Array) -> Array:
        if self.exchange is None:
            self._set_rules(self.size, self.largest)
            self.exchange = Exchange(self._resolvent(_SWAP_LEVEL), self.members)
        changes, errors = self.exchange.changes(slot), self._errors(_SWAP_LEVEL, self.size)
        alive = self._contenders(np.flatnonzero(allowed), changes, errors)
        if self.members[slot] not in alive:
            return changes  # A swap surely helps, so it need not be the very best one.
        return self._settle(alive, _SWAP_LEVEL + 1, without=slot)

    def _settle(self, alive: Indices, first_level: int, without: int | None, each: Map = map) -> Array:
        """Narrow `alive` down with ever finer rules."""
        count, changes = len(self.members) + (without is None), np.zeros(len(self.options))
        is_direct = len(alive) > 1 and not self._woodbury_pays(len(alive))
        turned = self.spectrum.less(self.others(without), 1 / count) if is_direct else None
        for level in range(first_level, len(ACCURACIES)):
            if len(alive) == 1:
                break
            if turned is None:
                changes[alive] = self._resolvent(level).changes(self.members, alive, count, without, each)
            else:
                resolvent = Resolvent(turned.of(alive), self._rule(level), 0)
                changes[alive] = resolvent.total(resolvent.own, count)
            alive = self._contenders(alive, changes, self._errors(level, count))
        return self.only(alive, changes[alive])

    def _contenders(self, alive: Indices, changes: Array, errors: Array) -> Indices:
        """Return those of `alive` that may be best, from all options' changes and bounds on their errors."""
        return alive.compress((changes - errors)[alive] <= (changes + errors)[alive].min() + self.tolerance)

    def _woodbury_pays(self, asking: int) -> bool:
        """Tell whether Woodbury's identity is cheaper than diagonalising M, as it is for a small set."""
        (options, rank), size = self.spectrum.features.shape, len(self.members)
        woodbury = 40 * size**2 * (asking + 6 * size)
        return bool(self.spectrum.residuals.any()) or woodbury < 8 * rank**3 + 2 * options * rank**2

    def _rule(self, level: int) -> Rule:
        return rule(ACCURACIES[level], self.scale / self.horizon, self.reach)

    def _resolvent(self, level: int) -> Resolvent:
        if level not in self.resolvents:
            self.resolvents[level] = Resolvent(self.spectrum, self._rule(level), self.horizon)
        return self.resolvents[level]

    def _errors(self, level: int, count: int) -> Array:
        used = self._rule(level)
        return np.asarray(used.relative / count * self.spectrum.lengths + used.absolute)


class RoughNuclear(Search):
    """One coarse rule, with every member at its final weight, so that a new one is a change of rank one.

    It serves approximate refinement, and starts that of large sets, where the exact greedy is costly.
    Scores are in single precision, and close calls in double, so that rounding decides nothing.
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        spectrum, self.unit = points.spectrum.of(options), self.scale / size
        largest = max(float(spectrum.variances[0]), float(spectrum.lengths.max()) / size, self.unit)
        self.resolvent = Resolvent(spectrum, rule(3e-3, self.unit, 2 * largest), size)
        self.exchange = Exchange(Resolvent(spectrum.rough, self.resolvent.rule, size), [])
        self.tolerance = 1e-7 * self.unit
        self.handicap = 0.0  # A member gives way to an option that is worse by less than this many units.

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        handicaps = np.zeros(len(allowed))
        if without is not None:
            handicaps[self.members[without]] = self.handicap * self.unit
        scores = self.exchange.changes(without) + handicaps
        close = np.flatnonzero(allowed & (scores <= scores[allowed].min() + _CLOSE * self.unit))
        if len(close) > 1:
            scores[close] = self.resolvent.changes(self.members, close, self.size, without) + handicaps[close]
        return scores

    def put(self, slot: int, option: int) -> None:
        self.exchange.put(slot, option)
        super().put(slot, option)


def refine_nuclear(problem: Problem, sweeps: int) -> Indices:
    """Return picks that no swap improves, most useful first, as `solve(problem, Nuclear, sweeps)` does."""
    if len(problem.candidates) * problem.budget**3 < _COSTLY or sweeps < 3:
        return solve(problem, Nuclear, sweeps)
    rough = Picking(problem, RoughNuclear).grow()
    assert isinstance(rough.search, RoughNuclear)
    rough.search.handicap = _HANDICAP
    rough.swap(1)
    rough.search.handicap = 0.0
    picks = np.sort(Picking(problem, Nuclear, rough.swap(sweeps).picks).swap(sweeps).picks)
    # Put them in greedy order. Late places matter least and cost most, so the MMD fills those.
    chosen = problem.among(picks)
    early = solve(replace(chosen, budget=min(problem.budget, _ORDERED_EXACTLY)), Nuclear)
    return picks[Picking(chosen, MMD, early.tolist()).grow().picks]
