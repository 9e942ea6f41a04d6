"""Lower bounds on ‖M‖₂ for all candidates, which leave the Discrepancy's bisection only a few to test."""

import numpy as np

from nucal.arrays import Array
from nucal.selection.points import Spectrum

_KRYLOV_STEPS = 4
_SLACK = 1e-9  # For rounding, which the division by a small ‖φ⊥‖² magnifies.


class RitzBounds:
    """With A = diag(μ) - c Σ φφᵀ over the members, no compression of A - c φφᵀ has a larger norm than it.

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
