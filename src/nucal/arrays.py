"""Array types, and the few operations that must treat dense and sparse rows alike."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]
# Rows of features: a 2-D float32 or float64 array, or a canonical CSR array. SciPy ships no types.
Matrix: TypeAlias = Any


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Put matrices one above the other; the result is sparse if any of them is."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def for_sklearn(X: Matrix) -> Matrix:
    """Return X; if it is sparse, with the 32-bit indices that most of scikit-learn insists on."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape) if sparse.issparse(X) else X


def squared_norms(X: Matrix) -> Array:
    """Return ‖x‖² for each row."""
    norms = X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
    return np.asarray(norms).ravel()


def inner_products(X: Matrix, Y: Matrix) -> Array:
    """Return X Yᵀ as a new dense array."""
    if not (sparse.issparse(X) and sparse.issparse(Y)):
        return np.ascontiguousarray(X @ Y.T)
    # A product of two sparse matrices is slow unless they are very sparse. So columns that most rows fill,
    # as word vectors do, go as dense ones, and perhaps the rest too, in parts that fit the cache.
    X, Y = X.tocsr(), Y.tocsr()
    is_full = np.bincount(Y.indices, minlength=Y.shape[1]) > max(Y.shape[0] // 2, 16)
    if is_full.any():
        full = X[:, is_full].toarray() @ Y[:, is_full].toarray().T
        return np.asarray(full + inner_products(X[:, ~is_full], Y[:, ~is_full]))
    if Y.nnz > 0.01 * Y.shape[0] * Y.shape[1]:
        parts = slices(Y.shape[0], max(2**18 // Y.shape[1], 16))
        return np.hstack([X @ Y[part].T.toarray(order="C") for part in parts])
    return np.ascontiguousarray((X @ Y.T).toarray())


def slices(count: int, size: int) -> Iterator[slice]:
    """Cut range(count) into consecutive slices of at most `size`, and at least one, items."""
    size = max(1, size)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def fingerprints(X: Matrix) -> Array:
    """Return a 16-byte digest for each row, equal just for rows of equal values."""
    if sparse.issparse(X):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        rows = (X.indices[s].astype(np.int64).tobytes() + X.data[s].tobytes() for s in spans)
    else:
        rows = (row.tobytes() for row in X + 0.0)  # Adding zero turns -0.0 into 0.0.
    return np.array([hashlib.sha256(row).digest()[:16] for row in rows], dtype="S16")


def distinct_rows(X: Matrix) -> tuple[Indices, Indices]:
    """Return (first, group): rising positions of the distinct rows, with X[first][group] equal to X."""
    _, first, group = np.unique(fingerprints(X), return_index=True, return_inverse=True)
    rising = np.sort(first)
    return rising, np.searchsorted(rising, first)[group]


def used_columns(X: Matrix) -> Matrix:
    """Return a sparse X without its empty columns, though with at least one; and a dense X as it is."""
    if not sparse.issparse(X):
        return X
    is_used = np.zeros(X.shape[1], bool)  # SciPy's own indexing takes many times as long.
    is_used[0] = is_used[X.indices] = True
    places = np.cumsum(is_used, dtype=X.indptr.dtype)
    return sparse.csr_array((X.data, places[X.indices] - 1, X.indptr), shape=(X.shape[0], places[-1]))
