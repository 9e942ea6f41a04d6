"""Kernel ridge regression for every penalty at once, from one eigenproblem."""

from dataclasses import dataclass

import numpy as np

from nucal.arrays import Array, Indices, Matrix, distinct_rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows with copies merged, which leaves the fit as it is.

    It keeps leave-one-out honest, as no row is predicted from its own copy, and makes a weight of 2 the
    same as a row given twice.
    """

    rows: Indices  # (m,) the first of each set of copies; rows without weight are left out.
    group: Indices  # (n,) each given row's place in `rows`, or -1 if it has no weight.
    targets: Array  # (m, outputs) weighted means.
    weights: Array  # (m,) summing to one.
    scatter: Array  # (outputs,) the variance of targets among copies.
    count: int  # Given rows that have weight.

    @classmethod
    def merge(cls, X: Matrix, targets: Array, weights: Array) -> "Sample":
        weights = weights / weights.max()
        kept = np.flatnonzero(weights > 1e-100)
        first, place = distinct_rows(X[kept])
        shares = weights[kept] / weights.sum()
        totals = np.bincount(place, shares)
        means = np.zeros((len(first), targets.shape[1]))
        np.add.at(means, place, (shares / totals[place])[:, None] * targets[kept])
        scatter = shares @ (targets[kept] - means[place]) ** 2 * len(kept) / max(len(kept) - len(first), 1)
        group = np.full(len(weights), -1)
        group[kept] = place
        return cls(kept[first], group, means, totals, scatter, len(kept))


class RidgePath:
    """Minimise Σ wᵢ (h(xᵢ) + b - yᵢ)² + λ‖h‖² for any λ, where the weights sum to one.

    With S = diag(√w), the solution is α = S G S y, where G = V diag(1 / (s + λ)) Vᵀ comes from the
    eigenpairs of SKS. A free intercept b confines these to the directions orthogonal to √w.
    """

    def __init__(self, gram: Array, targets: Array, weights: Array, fit_intercept: bool) -> None:
        self.targets = targets
        self.weights = weights / weights.sum()
        self.fit_intercept = fit_intercept
        self.roots = np.sqrt(self.weights)
        self.size = float(self.weights @ np.diag(gram))  # What rounding errors are relative to.
        # The weights that define the origin: the mean row with an intercept, else zero.
        self._origin = self.weights if fit_intercept else np.zeros(len(gram))
        self._row_means = gram @ self._origin
        self._offset = self._origin @ targets
        matrix = self._centred(gram) * self.roots * self.roots[:, None]
        if fit_intercept:  # Make √w the lowest eigenvector, well apart from the others, and drop it.
            matrix -= np.outer(self.roots * (self.size or 1), self.roots)
        values, vectors = np.linalg.eigh(matrix)
        self.values = np.maximum(values[int(fit_intercept) :], 0)
        self.vectors = np.ascontiguousarray(vectors[:, int(fit_intercept) :])
        self._projections = self.vectors.T @ (self.roots[:, None] * (targets - self._offset))

    def solve(self, penalty: float) -> tuple[Array, Array]:
        """Return α, (m, outputs), and b, (outputs,)."""
        dual = self.roots[:, None] * (self.vectors @ (self._projections / (self.values + penalty)[:, None]))
        dual -= np.outer(self._origin, dual.sum(axis=0))  # Σα = 0 with an intercept, also after rounding.
        return dual, self._offset - self._row_means @ dual

    def residuals(self, penalties: Array) -> Array:
        """Return (m, penalties, outputs): each target less its prediction once its weight is set to zero."""
        inverse = 1 / (self.values[:, None] + penalties)
        shape = (len(self.targets), len(penalties), self.targets.shape[1])
        if not len(inverse):
            return np.full(shape, np.nan)
        scaled = inverse[:, :, None] * self._projections[:, None]
        dual = (self.vectors @ scaled.reshape(len(inverse), -1)).reshape(shape)
        dual /= (self._precisions(inverse) * self.roots[:, None])[:, :, None]
        return np.asarray(dual)

    def surprise(self, penalties: Array, unit: float) -> Array:
        """Return each penalty's marginal likelihood at its best scale, as a squared error in `unit`s."""
        variances = self.values[:, None] + penalties
        misfit = ((self._projections / unit) ** 2).sum(axis=1) @ (1 / variances)
        return np.asarray(misfit * np.exp(np.log(variances).mean(axis=0)))

    def amplitude(self, penalty: float) -> Array:
        """Return (outputs,): the prior variance at which leave-one-out z-scores have a mean square of one."""
        precisions = self._precisions(1 / (self.values + penalty)) * self.weights
        return np.asarray(precisions @ self.residuals(np.array([penalty]))[:, 0] ** 2 / len(precisions))

    def variance(self, penalty: float, cross: Array, own: Array) -> Array:
        """Return the posterior variance of h + b under a unit prior, from k(x, training rows) and k(x, x)."""
        prior = own - 2 * cross @ self._origin + self._row_means @ self._origin
        explained = ((self._centred(cross) * self.roots) @ self.vectors) ** 2 @ (1 / (self.values + penalty))
        return np.asarray(np.maximum(prior - explained, 0) + penalty * self.fit_intercept)

    def _precisions(self, inverse: Array) -> Array:
        return np.asarray(self.vectors**2 @ inverse)

    def _centred(self, cross: Array) -> Array:
        shifted = cross - self._row_means
        shifted -= (shifted @ self._origin)[:, None]
        return np.asarray(shifted)
