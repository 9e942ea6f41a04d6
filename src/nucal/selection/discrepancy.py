"""The Discrepancy learner: bisect on τ, asking of all candidates at once whether ‖M‖₂ ≤ τ."""

import numpy as np

from nucal.arrays import Array, Indices
from nucal.selection.search import TIE, Points, Search, Spectrum

_FIRST_STEP = 3e-4
_KRYLOV_STEPS = 4
_NEAR = 0.1  # Of the shift.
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

        def within(limit: float, options: Indices) -> Indices:
            options = options[bounds[options] <= limit]
            for shift, wanted in ((-limit, 0), (limit, len(spectrum.variances))):
                if len(options) and shift < spectrum.variances.max():  # No eigenvalue is above that.
                    options = options[_count_below(spectrum, members, share, shift, options) == wanted]
            return options

        alive = np.flatnonzero(allowed)
        low, high = max(float(bounds[alive].min()), 0.0), np.inf
        step = _FIRST_STEP * low + self.precision
        while len(alive) > 1 and high - low > self.precision + TIE * low:
            # Gallop up from the lowest bound, which is close, until the best is bracketed.
            guess = low + step if high == np.inf else (low + high) / 2
            step *= 4
            if len(passed := within(guess, alive)):
                high, alive = guess, passed
            else:
                low = guess
        if len(alive) > 1:  # Ties that the last cut happened to fall between are ties all the same.
            alive = within(high + self.precision, np.flatnonzero(allowed))
        return self.only(alive, 0)


def _count_below(
    spectrum: Spectrum, members: list[int], share: float, shift: float, options: Indices
) -> Indices:
    """Count the eigenvalues of M below `shift` for each option, through a matrix about the size of the set.

    M - shift has as many negative eigenvalues as [[μ - shift, Φᵀ], [Φ, I/c]]. Directions whose μ is far from
    the shift are eliminated from that matrix, and the option's row of Φ then adds one last pivot.
    """
    gaps, chosen = spectrum.variances - shift, spectrum.features[members]
    near = np.abs(gaps) < _NEAR * abs(shift)
    inverse = np.divide(1, gaps, out=np.zeros(len(gaps)), where=~near)
    # A near direction gets a row of its own, scaled so that it is of the others' size.
    scale, weighted = np.sqrt(1 / share / abs(shift)), chosen * inverse
    links, block = scale * chosen[:, near], np.eye(len(chosen)) / share - weighted @ chosen.T
    values, vectors = np.linalg.eigh(np.block([[np.diag(scale**2 * gaps[near]), links.T], [links, block]]))
    rows = spectrum.features[options]
    borders = np.hstack([scale * rows[:, near], -rows @ weighted.T]) @ vectors
    pivots = 1 / share - rows**2 @ inverse - borders**2 @ (1 / np.where(values, values, TIE))
    return np.asarray(np.count_nonzero(inverse < 0) + np.count_nonzero(values < 0) + (pivots < 0))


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
