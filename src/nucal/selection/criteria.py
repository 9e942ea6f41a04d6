"""The criteria besides the Nuclear Discrepancy: the MMD, coverage, variance and the Discrepancy."""

import numpy as np
from scipy.linalg.blas import dsymv

from nucal.arrays import Array, Indices, slices
from nucal.selection.search import TIE, Points, Search, Spectrum

NOISE = 0.1
_PRODUCT_POINTS = 25  # For each member.

_FIRST_STEP = 3e-4
_KRYLOV_STEPS = 4
_NEAR = 0.1  # Of the shift.
_SLACK = 1e-9  # For rounding, which the division by a small ‖φ⊥‖² magnifies.


class MMD(Search):
    """Minimise ‖M‖_F, which is kernel herding on the squared kernel of Theorem 2.

    One pass gives each option's mean of k² over the pool; a pick costs one row of k².
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        blocks = (points.against(rows) ** 2 for rows in slices(len(points), 2**22 // len(points)))
        self.pool_means = np.concatenate([block @ points.weights for block in blocks])[options]
        self.member_sums = points.diagonal[options] ** 2 / 2  # An option meets itself once, others twice.
        self.tolerance = 0.05 * TIE * self.scale**2

    def _squares_with(self, option: int) -> Array:
        return np.asarray(self.points.against(self.options[[option]])[0, self.options] ** 2)

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        sums = self.member_sums - (0 if without is None else self._squares_with(self.members[without]))
        return np.asarray(sums / (len(self.members) + (without is None)) - self.pool_means)

    def put(self, slot: int, option: int) -> None:
        leaving = self._squares_with(self.members[slot]) if slot < len(self.members) else 0
        self.member_sums += self._squares_with(option) - leaving
        super().put(slot, option)


class Coverage(Search):
    """Maximise Σₓ wₓ max over members of k(x, member), which is facility location.

    Each option's gain is kept, and corrected only for the rows whose nearest member changes. So the
    greedy takes O(points² log size) in all, and a sweep of swaps O(points²).
    """

    def __init__(self, points: Points, options: Indices, size: int) -> None:
        super().__init__(points, options, size)
        self.gram = points.gram if len(options) == len(points) else points.gram[:, options]
        self.tolerance = 5 * TIE * self.scale
        self.floor = min(float(self.gram.min()), 0.0)
        self.likeness = np.full((size + 1, len(points)), self.floor)  # A row for each slot, and one to spare.
        self.best = np.full(len(points), self.floor)
        self.gains = points.weights @ self.gram - self.floor

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is None:
            return np.asarray(-self.gains)
        rows, second = self._orphans(without)
        return np.asarray(-self.gains - self._gain_between(rows, second, self.best[rows]))

    def put(self, slot: int, option: int) -> None:
        best = self.best.copy()
        if slot < len(self.members):
            rows, second = self._orphans(slot)
            best[rows] = second
        super().put(slot, option)
        self.likeness[slot] = self.gram[:, option]
        np.maximum(best, self.likeness[slot], out=best)
        fallen, risen = np.flatnonzero(best < self.best), np.flatnonzero(best > self.best)
        self.gains += self._gain_between(fallen, best[fallen], self.best[fallen])
        self.gains -= self._gain_between(risen, self.best[risen], best[risen])
        self.best = best

    def _orphans(self, slot: int) -> tuple[Indices, Array]:
        """Return the rows whose nearest member is in `slot`, and their likeness to the next nearest."""
        rows = np.flatnonzero(self.likeness[slot] == self.best)
        others = self.likeness[:, rows]
        others[slot] = self.floor
        return rows, others.max(axis=0)

    def _gain_between(self, rows: Indices, low: Array, high: Array) -> Array:
        """Return how much more each option gains on `rows` if they are covered to `low` and not to `high`."""
        weights = self.points.weights[rows]
        total = np.full(len(self.options), -weights @ low)
        for part in slices(len(rows), 2**16 // len(self.options)):
            block = self.gram[rows[part]]
            total += weights[part] @ block.clip(low[part, None], high[part, None], out=block)
        return total


class Variance(Search):
    """Minimise the pool's mean posterior variance under a Gaussian process.

    That is Σₓ wₓ C(x, x), where C = K - K(·, Q) T⁻¹ K(Q, ·) and T = K(Q, Q) + νI.
    ν is `noise` times the mean of k(x, x). Option s lowers the sum by Σₓ wₓ C(x, s)² / (C(s, s) + ν).
    Both terms are kept for every option, and follow each change of member, which has rank one.
    A new member takes O(options * points), and trying a swap O(options * size).
    """

    def __init__(self, points: Points, options: Indices, size: int, noise: float = NOISE) -> None:
        super().__init__(points, options, size)
        self.gram = points.gram if len(options) == len(points) else points.gram[options]
        self.tolerance = 50 * TIE * self.scale
        self.spread = np.einsum("ij,ij,j->i", self.gram, self.gram, points.weights)  # Σₓ wₓ C(x, s)²
        self.doubt = points.gram.diagonal()[options] + noise * self.scale  # C(s, s) + ν
        self.columns = np.zeros((size, len(options)))  # K(Q, ·)
        self.images = np.zeros((size, len(options)))  # K(Q, ·) W K
        self.inverse = np.zeros((size, size))  # T⁻¹, with zeros for an empty slot
        # K W K in one product, once that is cheaper than a pass over K for each member.
        self.product = None
        if self.gram is points.gram and len(points) < _PRODUCT_POINTS * size:
            halves = self.gram * np.sqrt(points.weights)
            self.product = halves @ halves.T
        self.removal: tuple[Array, Array] = self.spread, self.doubt  # Without the member last put to trial.

    def scores(self, allowed: Array, without: int | None = None) -> Array:
        if without is None:
            return np.asarray(-self.spread / self.doubt)
        mixture = self.inverse[without] / np.sqrt(self.inverse[without, without])
        self.removal = spread, doubt = self._shifted(mixture, +1)
        return np.asarray(-spread / doubt)

    def put(self, slot: int, option: int) -> None:
        if slot < len(self.members):
            self.spread, self.doubt = self.removal
            self.inverse -= np.outer(self.inverse[slot], self.inverse[slot] / self.inverse[slot, slot])
            self.inverse[slot] = self.inverse[:, slot] = 0
        super().put(slot, option)
        used, weighted = len(self.members), self.points.weights * self.gram[option]
        whole = self.gram is self.points.gram
        self.columns[slot] = self.gram[option, self.options]
        if self.product is not None:
            self.images[slot] = self.product[option]
        else:
            self.images[slot] = dsymv(1.0, self.gram.T, weighted) if whole else self.gram @ weighted
        mixture = -(self.inverse[:used, :used] @ self.columns[:used, option])
        mixture[slot] = 1
        mixture /= np.sqrt(self.doubt[option])
        self.spread, self.doubt = self._shifted(mixture, -1)
        self.inverse[:used, :used] += np.outer(mixture, mixture)

    def _shifted(self, mixture: Array, sign: int) -> tuple[Array, Array]:
        """Return (spread, doubt) for C + sign * aaᵀ, where a = K(·, Q) mixture."""
        used = len(mixture)
        direction, image = mixture @ self.columns[:used], mixture @ self.images[:used]
        at_members = image[self.members]
        through = image - self.inverse[:used, :used] @ at_members @ self.columns[:used]  # C W a
        spread = self.spread + direction * (2 * sign * through + direction * (mixture @ at_members))
        return spread, self.doubt + sign * direction**2


class Discrepancy(Search):
    """Minimise max|λ(M)|, where M = diag(μ) - c Σ φφᵀ over the members and the candidate.

    It bisects on τ, asking of all candidates at once whether ‖M‖₂ ≤ τ.
    """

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
