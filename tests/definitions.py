"""Slow, plain definitions that the fast paths are tested against. They share no code with nucal."""

import numpy as np
from scipy.spatial.distance import cdist

from nucal import kernels

DIVERGENCES = ("nuclear", "discrepancy", "mmd")
CRITERIA = (*DIVERGENCES, "variance", "coverage")


def gaussian(X, Y, bandwidth):
    return np.exp(-cdist(X, Y, "sqeuclidean") / (2 * bandwidth**2))


def definition(criterion, K, pool_weights=None):
    """Return the criterion as a function of the labelled rows, for the Gram matrix K."""
    n = len(K)
    p = np.full(n, 1 / n) if pool_weights is None else pool_weights
    values, vectors = np.linalg.eigh(K)
    F = vectors * np.sqrt(values * (values > 4e-15 * values[-1]))  # The root of rounding noise is not small.
    scale = p @ np.diag(K)

    def value(rows, weights=None):
        rows = list(rows)
        if criterion == "coverage":
            return scale - p @ K[:, rows].max(axis=1)
        if criterion == "variance":
            solved = np.linalg.solve(K[np.ix_(rows, rows)] + 0.1 * scale * np.eye(len(rows)), K[rows])
            return scale - p @ (K[rows] * solved).sum(axis=0)
        q = np.bincount(rows, np.ones(len(rows)) / len(rows) if weights is None else weights, n)
        eigenvalues = np.linalg.eigvalsh(F.T * (p - q) @ F)
        return np.linalg.norm(eigenvalues, {"nuclear": 1, "mmd": 2, "discrepancy": np.inf}[criterion])

    return value


def random_problem(seed, most_rows=36):
    """Return (X, kernel, K): any kernel, at any scale, often with copies or of low rank."""
    rng = np.random.default_rng(seed)
    n, d = int(rng.integers(5, most_rows)), int(rng.choice([1, 2, 5, 40]))
    scale = 10.0 ** rng.choice([-6, -2, 0, 0, 3, 6])
    X = rng.normal(size=(n, d)) + 3 * rng.integers(0, 2, size=(n, 1))
    if rng.random() < 0.25:
        X = X.round()
    if rng.random() < 0.4:
        X = X[rng.integers(0, n, size=n)]
    width = scale * np.sqrt(d) * rng.choice([0.1, 0.5, 1, 10])
    X = X * scale
    products = X @ X.T
    choice = seed % 9
    if choice == 0:
        return X, kernels.Linear(), products
    if choice == 1:
        return X, kernels.Polynomial(3, scale**2), (products + scale**2) ** 3
    if choice == 2:
        return X, kernels.Laplacian(width), np.exp(-cdist(X, X, "cityblock") / width)
    if choice == 3:
        X = X + scale / 7
        return X, kernels.Cosine(), 1 - cdist(X, X, "cosine")
    if choice == 4:
        X = np.c_[X > 0, np.ones(n)]
        return X, kernels.Tanimoto(), 1 - cdist(X > 0, X > 0, "jaccard")
    if choice == 5:
        return products, kernels.Precomputed(), products
    G = gaussian(X, X, width)
    if choice == 6:
        kernel = scale**2 * kernels.Gaussian(width) + kernels.Linear() * kernels.Gaussian(width)
        return X, kernel, scale**2 * G + products * G
    return X, kernels.Gaussian(width), G
