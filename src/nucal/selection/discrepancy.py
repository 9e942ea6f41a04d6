"""The Discrepancy learner: bisect on τ, asking of all candidates at once whether ‖M‖₂ ≤ τ."""

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.search import TIE, Points, Search, Spectrum

_FIRST_STEP = 3e-4
_KRYLOV_STEPS = 4
_SLACK = 1e-9  # For rounding, which the division by a small ‖φ⊥‖² magnifies.


class Discrepancy(Search):
    """Minimise max|λ(M)|, where M = diag(μ) - c Σ φφᵀ over the members and the candidate."""

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.spectrum = points.spectrum.of(options)
        self.tolerance = 0.0  # The bisection settles ties itself.
        self.precision = TIE * self.scale
        self.bounds = RitzBounds(self.spectrum)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        members = self.others(without)
        spectrum, share = self.spectrum, 1 / (len(members) + 1)
        bounds = self.bounds(members, share)
        if 2 * len(members) > len(spectrum.variances):
            spectrum, members = spectrum.less(members, share), []
        tests = _Tests(spectrum, members, share, bounds)
        alive = np.flatnonzero(allowed)
        known = np.zeros((2, len(alive)), bool)  # The ends of the spectrum that pass from `low` up.
        low, high = max(float(bounds[alive].min()), 0.0), np.inf
        step = _FIRST_STEP * low + self.precision
        while len(alive) > 1 and high - low > self.precision + TIE * low:
            # Gallop up from the lowest bound, which is close, until the best is bracketed.
            guess = low + step if high == np.inf else (low + high) / 2
            step *= 4
            passed = tests.run(guess, alive, known)
            if (both := passed.all(axis=0)).any():
                high, alive, known = guess, alive[both], known[:, both]
            else:
                low, known = guess, passed
        if len(alive) > 1:  # Ties that the last cut happened to fall between are ties all the same.
            alive = np.flatnonzero(allowed)
            known = np.zeros((2, len(alive)), bool)
            alive = alive[tests.run(high + self.precision, alive, known).all(axis=0)]
        scores = np.full(len(allowed), np.inf)
        scores[alive] = 0
        return scores


class _Tests:
    """Whether -τ ≤ λ(M) and whether λ(M) ≤ τ, for many candidates, through matrices the size of the set."""

    def __init__(self, spectrum: Spectrum, members: list[int], share: float, bounds: Array) -> None:
        self.spectrum, self.features, self.variances = spectrum, spectrum.features, spectrum.variances
        self.chosen = spectrum.features[members]
        self.count, self.bounds = 1 / share, bounds

    def run(self, limit: float, options: Indices, known: Array) -> Array:
        """Return the ends that each option is shown to pass. One that fails the first skips the second."""
        passed, possible = known.copy(), self.bounds[options] <= limit
        for end, test in enumerate((self._none_below, self._none_above)):
            if (unknown := possible & ~known[end] & passed[:end].all(axis=0)).any():
                passed[end, unknown] = test(limit, options[unknown])
        return passed

    def _none_below(self, limit: float, options: Indices) -> Array | bool:
        """M + τ is positive definite just when I/c - Φ (μ + τ)⁻¹ Φᵀ is, with the candidate last in Φ."""
        shifted = self.variances + limit
        if shifted.min() <= 0 or (whitened := self._whiten(-1 / shifted)) is None:
            return False
        return np.asarray(self._pivots(options, -1 / shifted, whitened)[0] > 0)

    def _none_above(self, limit: float, options: Indices) -> Array | bool:
        """Eliminate the directions with μ < τ/2 from τ - M, far from any pole, and test what is left."""
        head = self.variances > limit / 2
        if np.count_nonzero(self.variances > limit) > len(self.chosen) + 1:
            return False
        if self.variances.max() <= limit:
            return True
        inverse = np.divide(1, limit - self.variances, out=np.zeros(len(head)), where=~head)
        whitened = self._whiten(inverse)
        assert whitened is not None
        top = whitened[:, head]
        values, vectors = np.linalg.eigh(np.diag(limit - self.variances[head]) + top.T @ top)
        if values[0] >= 0 or (len(values) > 1 and values[1] <= 0):
            return bool(values[0] >= 0)  # A rank-one term lifts at most one eigenvalue past zero.
        pivots, overlaps = self._pivots(options, inverse, whitened)
        lift = (self.features[np.ix_(options, head)] - overlaps @ top) @ vectors
        return np.asarray(pivots + lift**2 @ (1 / values) <= 0)

    def _whiten(self, inverse: Array) -> Array | None:
        """Return L⁻¹Φ, where L Lᵀ = I/c + Φ diag(inverse) Φᵀ, or None if there is no such L."""
        if not len(self.chosen):
            return self.chosen
        block = (self.chosen * inverse) @ self.chosen.T
        block.flat[:: len(block) + 1] += self.count
        try:  # SciPy has a BLAS of its own, whose threads would fight NumPy's in this loop.
            return np.asarray(np.linalg.inv(np.linalg.cholesky(block)) @ self.chosen)
        except np.linalg.LinAlgError:
            return None

    def _pivots(self, options: Indices, inverse: Array, whitened: Array) -> tuple[Array, Array]:
        """Return the next pivot of that Cholesky factorisation for each candidate, and its row of L."""
        # With most options asked for, it is cheaper to answer for all than to copy their features.
        taken, kept = (
            (slice(None), options) if 2 * len(options) > len(self.features) else (options, slice(None))
        )
        overlaps = (self.features[taken] @ (whitened * inverse).T)[kept]
        own = (self.spectrum.squares[taken] @ inverse)[kept]
        return self.count + own - np.einsum("ij,ij->i", overlaps, overlaps), overlaps


class RitzBounds:
    """Lower bounds on ‖M‖₂ for all candidates, which leave the bisection only a few to test.

    With A = diag(μ) - c Σ φφᵀ over the members, no compression of A - c φφᵀ has a larger norm than it.

    This one is to the span of φ and of two vectors near A's extreme eigenvectors, which are carried over
    from pick to pick. The bound holds however rough they are.
    """

    def __init__(self, spectrum: Spectrum) -> None:
        self.spectrum = spectrum
        self.pool_means = spectrum.squares @ spectrum.variances  # φᵀ diag(μ) φ
        self.squared_kernel: dict[int, Array] = {}  # k(member, ·)²
        self.vectors = np.eye(len(spectrum.variances), 2)

    def __call__(self, members: list[int], share: float) -> Array:
        """Return a bound for each option, when it and every member weigh `share`."""
        features, lengths = self.spectrum.features, self.spectrum.lengths
        values, images = self._follow(features[members], share)
        fresh = [member for member in members if member not in self.squared_kernel]
        products = features @ np.hstack([self.vectors, images, features[fresh].T])
        along, pulled, kernel = np.split(products, [len(values), 2 * len(values)], axis=1)
        self.squared_kernel.update(zip(fresh, kernel.T**2, strict=True))
        own = self.pool_means - share * sum(self.squared_kernel[member] for member in members)  # φᵀAφ

        # φ⊥ is the part of φ outside the vectors. One that is too short to trust is left out.
        outside = lengths - (along**2).sum(axis=1)
        inverse = 1 / np.sqrt(np.where(outside > 1e-4 * lengths, outside, np.inf))
        links = pulled - along * values  # VᵀAφ⊥
        matrices = np.tile(np.diag([*values, 0.0]), (len(features), 1, 1))
        matrices[:, -1, :-1] = links * inverse[:, None]  # Only the lower half is read.
        matrices[:, -1, -1] = (own - (along * (pulled + links)).sum(axis=1)) * inverse**2
        compressed = np.column_stack([along, outside * inverse])
        matrices -= share * compressed[:, :, None] * compressed[:, None]
        slack = _SLACK * (self.spectrum.variances.max() + lengths.max())
        return np.asarray(np.abs(np.linalg.eigvalsh(matrices)).max(axis=1) - slack)

    def _follow(self, chosen: Array, share: float) -> tuple[Array, Array]:
        """Move V to the extreme Ritz vectors of a Krylov space, and return their Ritz values and AV."""

        def times(block: Array) -> Array:
            return np.asarray(
                self.spectrum.variances[:, None] * block - share * (chosen.T @ (chosen @ block))
            )

        blocks = [np.column_stack([self.vectors, chosen.sum(axis=0)])]
        for _ in range(_KRYLOV_STEPS):
            image = times(blocks[-1])
            blocks.append(image / (np.abs(image).max() or 1.0))
        basis = np.linalg.qr(np.hstack(blocks))[0]
        images = times(basis)
        values, turns = np.linalg.eigh(basis.T @ images)
        ends = sorted({0, len(values) - 1})
        self.vectors = basis @ turns[:, ends]
        return values[ends], images @ turns[:, ends]
