"""The encoding that every command and function shares, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nucal.arrays import Array, Matrix
from nucal.features.encoded import encode_alike, fit_plan, read_noting
from nucal.features.options import EncodeOptions, Parameters
from nucal.messages import InputError, listing, worded
from nucal.tables.table import Table, distinct_names


class Encoder(Parameters, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn a table into features in which each column has about an equal say.

    Numbers and dates are standardised, with far outliers pulled in and missing cells given the
    mean. Booleans become 0 or 1, categories one-hot, and free text TF-IDF and word vectors. A column
    of vectors is not rescaled by dimension. Id-like and constant columns are left out. The result is a
    NumPy array, or a SciPy CSR array when text or categories make it wide.

    `X` is a pandas, polars or Dask frame, the path of a table or of a folder of images,
    or a list of texts or of records.
    An array of numbers or a sparse matrix passes through as it is, as it does in `select`.

    Parameters
    ----------
    id, ignore : a column that names the rows, and other columns to leave out.
    text, categorical, numeric : columns to treat so, whatever they look like.
    scale : whether to standardise numbers. Turn it off if the columns share one unit.
    embed : a Hugging Face name, name@commit or a folder: a model for the images, or else for the text
        columns. A text model with an ONNX file needs the `embed` extra, and any other `torch`.
    smiles : a column of molecules, turned into fingerprints and descriptors for `kernels.Tanimoto()`.
        Other columns are then left out unless named above. Needs the `smiles` extra.
    image : a column of paths to images, which start from the table's file or else the working folder.
        Other columns are then left out unless named above. Needs the `torch` extra.
    skip_bad_rows : whether to go on past a molecule or image that cannot be read. A `Campaign` leaves
        such a row out. `transform` keeps it, with a 1 in the column's last feature, "unreadable".
    device : where torch runs and tunes the text or image model: "cuda" or "mps". By default the CPU.

    Attributes
    ----------
    columns_ : for each column, a record of its `name`, its `treatment` and a `detail`.
    warnings_ : sentences on unreadable cells, and on columns that look like the label.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": [7, 8, 9, 10], "size": [1, 1, 3, 3], "kind": list("abba")})
    >>> encoder = Encoder().fit(frame)
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'kind=a', 'kind=b']
    >>> encoder.transform(frame[:1]).tolist()
    [[-1.0, 1.0, 0.0]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose and fit a treatment for each column. `y` is not looked at."""
        table: Any = _as_table(X)
        self._plan = fit_plan(table, EncodeOptions.of(self))
        self.columns_ = self._plan.columns if self._plan else ()
        self.warnings_ = tuple(map(worded, self._plan.warnings)) if self._plan else ()
        self.n_features_in_ = len(table.columns) or table.pool.shape[1]
        self.feature_names_in_ = np.array(table.columns, dtype=object)
        if not table.columns:
            del self.feature_names_in_
        return self

    def transform(self, X: Any) -> Matrix:
        """Return the features of rows that have the fitted columns, in any order."""
        check_is_fitted(self)
        pool = encode_alike(_as_table(X), "table", self._plan, len(self.get_feature_names_out())).pool
        return pool.take(np.arange(len(pool)))

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        """Fit and transform, reading `X` once."""
        table: Any = _as_table(X)
        self.fit(table)
        pool = self._plan.pool(table) if self._plan else table.pool
        return pool.take(np.arange(len(pool)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return a name for each feature, such as "age", "city=oslo" or "note:car"."""
        check_is_fitted(self)
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise InputError(
                f"input_features should have length equal to the {self.n_features_in_} fitted columns, "
                f"but is {listing(input_features)}. Leave it out."
            )
        names = [f"x{i}" for i in range(self.n_features_in_)] if input_features is None else input_features
        if self._plan:
            names = distinct_names(name for t in self._plan.treatments for name in t.feature_names())
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_table(X: Any) -> Table:
    """Lists and arrays that hold more than numbers are tables too."""
    if isinstance(X, list | tuple | np.ndarray):
        cells = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        if cells.dtype.kind in "OUS" and any(isinstance(cell, str | bytes | dict) for cell in cells.flat):
            X = pd.DataFrame(cells.tolist())
    return read_noting(X)
