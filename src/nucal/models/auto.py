"""The committee as scikit-learn estimators. They extend kernel ridge, which is one of its members."""

from typing import Any, Self

import numpy as np

from nucal.arrays import Array, Matrix
from nucal.errors import InputError
from nucal.kernels.base import is_precomputed, parts
from nucal.kernels.standard import Radial
from nucal.models.committee.members import Expansion
from nucal.models.committee.survey import Survey
from nucal.models.committee.training import train
from nucal.models.estimator import require_fit_memory
from nucal.models.ridge import KernelRidge, KernelRidgeClassifier, _Ridge
from nucal.pools import ArrayPool
from nucal.validation import check_matrix


class _Auto(_Ridge):
    """`kernel_`, `bandwidth_`, `regularisation_`, `dual_coef_` and `intercept_` are the ridge member's.

    Predictions and `leave_one_out_` are the whole committee's. `shares_` gives each member's say.
    """

    _survey: Survey | None = None

    def fit_within(self, survey: Survey, X: Matrix, y: Array) -> Self:
        """Fit to labelled rows of the surveyed pool. Plain `fit` takes X itself for the pool."""
        self._survey = survey
        try:
            return self.fit(X, y)  # type: ignore[no-any-return]
        finally:
            del self._survey

    def _fit(self, X: Matrix, targets: Array, sample_weight: Any) -> None:
        X, kernel = check_matrix("array X", X), self._given_kernel()
        columns = self._columns(targets)
        if sample_weight is not None or is_precomputed(kernel) or columns is None:
            raise InputError(
                "The default model takes features and one unweighted label for each row, of at least two "
                "classes if they are classes. Use the ridge model."
            )
        require_fit_memory("The default model", len(columns), 8 * 8 * len(columns) ** 2)
        training = train(self._survey or Survey.of(ArrayPool(X), 0), X, columns, kernel, self._search())
        (basis,), (dual,), group = training.ridge.bases, training.ridge.coefficients, training.group
        assert isinstance(basis, Expansion)
        self.committee_, self.suspicion_ = training.committee, training.suspicion
        self.shares_ = {seat.member.name: seat.share for seat in training.committee.seats}
        self.kernel_, self.regularisation_ = basis.kernel, training.regularisation
        self.bandwidth_ = next((k.bandwidth for k in parts(basis.kernel) if isinstance(k, Radial)), None)
        origin = self._as_scores(np.zeros_like(dual[:1]))
        self.dual_coef_ = self._as_scores(dual[group] / np.bincount(group)[group, None]) - origin
        self.intercept_ = self._as_scores(training.ridge.intercept[None])[0]
        self.leave_one_out_ = self._as_scores(training.left_out)

    def _columns(self, targets: Array) -> Array | None:
        """Return kernel ridge's targets as the committee takes them, if it does."""
        return targets[:, None] if targets.ndim == 1 else None

    def _as_scores(self, columns: Array) -> Array:
        """Undo `_columns`."""
        return columns[:, 0]


class AutoRegressor(_Auto, KernelRidge):
    """The default model for measurements."""

    def _scores(self, X: Matrix) -> Array:
        return self.committee_(X).values

    def _with_deviations(self, X: Matrix) -> tuple[Array, Array]:
        answers = self.committee_(X)
        return answers.values, answers.spread


class AutoClassifier(_Auto, KernelRidgeClassifier):
    """The default model for classes. Its scores are probabilities, stretched to run from -1 to 1."""

    def predict_proba(self, X: Any) -> Array:
        """Return (n, classes) probabilities."""
        return np.asarray(self.committee_(self._read(X)).probabilities)

    def _scores(self, X: Matrix) -> Array:
        return self._as_scores(np.asarray(self.committee_(X).probabilities))

    def _columns(self, targets: Array) -> Array | None:
        columns = np.column_stack([-targets, targets]) if targets.ndim == 1 else targets
        return (columns + 1) / 2 if len(self.classes_) > 1 else None

    def _as_scores(self, columns: Array) -> Array:
        return np.asarray((2 * (columns[:, 1] if len(self.classes_) == 2 else columns) - 1).round(12))
