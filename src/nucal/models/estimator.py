"""What our scikit-learn estimators share: reading their input, and their kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from nucal.arrays import Array, Matrix
from nucal.kernels.base import Kernel, Radial, as_kernel, is_precomputed, is_trusted, parts, replace_parts
from nucal.kernels.binding import bind
from nucal.messages import InputError
from nucal.pools import ArrayPool
from nucal.resources import fits
from nucal.validation import check_matrix, check_positive

_READING: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class _InputTypeError(InputError, TypeError):
    """scikit-learn's checks ask for a TypeError where a cell is no number at all."""


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Keep scikit-learn's wording, which its checks and its users know, under our own type."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        if "value of NA" in str(error):
            raise InputError("Some labels are missing (pandas.NA). Leave those rows out.") from error
        raise (_InputTypeError if isinstance(error, TypeError) else InputError)(str(error)) from error


def require_fit_memory(model: str, rows: int, needed: float) -> None:
    """Refuse to fit a model that needs more bytes than are free."""
    if not fits(needed):
        raise InputError(
            f"{model} would need about {needed / 1e9:,.0f} GB of memory for {rows:,} rows, "
            "which is more than is free. Fit it to fewer, such as those that nucal.select picks."
        )


def check_classes(y: Array) -> None:
    if y.dtype == object and len({isinstance(label, str) for label in y}) + any(v is None for v in y) > 1:
        raise InputError(
            "`y` mixes text and numbers, or has missing labels. Give every row a label of one type."
        )
    values = np.array(y.tolist())  # Whole numbers in an object array are classes too.
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        raise InputError("Unknown label type: continuous. Give classes, or use KernelRidge for amounts.")


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    """A model with the parameters `kernel` and `bandwidth`, the second of which a grid search can set."""

    kernel: Any
    bandwidth: float | None
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        by_name = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.pairwise = is_precomputed(self.kernel) if isinstance(self.kernel, Kernel) else by_name
        return tags

    def _check_intercept(self) -> None:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"`fit_intercept` is {self.fit_intercept!r}. Use True or False.")

    def _given_kernel(self) -> Kernel:
        kernel = as_kernel(self.kernel)
        if self.bandwidth is None:
            return kernel
        width = check_positive("bandwidth", self.bandwidth)
        if not any(isinstance(part, Radial) for part in parts(kernel)):
            raise InputError(f"{kernel!r} has no bandwidth to set to {width:g}. Leave `bandwidth` out.")
        return replace_parts(kernel, lambda k: replace(k, bandwidth=width) if isinstance(k, Radial) else k)

    def _check_kernel(self, kernel: Kernel, X: Matrix) -> None:
        if not is_trusted(kernel):
            bind(kernel, ArrayPool(X))  # Refuses what is no kernel.

    def _validated(self, *data: Any, **options: Any) -> Any:
        return validate_data(self, *data, **options, **_READING)

    def _read(self, X: Any) -> Matrix:
        check_is_fitted(self)
        with as_input_errors():
            X = self._validated(X, reset=False)
        return check_matrix("array X", X)
