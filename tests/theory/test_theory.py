import cvxpy
import numpy as np
import pandas as pd
import pytest
from definitions import random_problem

import nucal
from nucal import InputError, theory
from nucal.kernels import Gaussian, Laplacian, Linear, Polynomial, Precomputed
from nucal.theory.quantities import bounds_from, misfit

SEEDS = range(27)
X = np.random.default_rng(0).normal(size=(30, 3))
ROWS = [3, 9, 14, 20, 27]


def realizable(seed):
    """Return a problem with some rows, and labels from an f of norm one."""
    X, kernel, K = random_problem(seed)
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(K), rng.integers(1, len(K)), replace=False)
    dual = rng.normal(size=len(K))
    return X, kernel, K, rows, K @ dual / np.sqrt(dual @ K @ dual)


def ridge_predictions(K, rows, labels, penalty):
    system = K[np.ix_(rows, rows)] + penalty * len(rows) * np.eye(len(rows))
    return K[:, rows] @ np.linalg.solve(system, labels[rows])


def linear_M(X, rows):
    return X.T @ X / len(X) - X[rows].T @ X[rows] / len(rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_spectrum_is_that_of_KD_and_gives_the_matched_mmd(seed):
    X, kernel, K, rows, _ = realizable(seed)
    scale = K.diagonal().max()
    values = theory.spectrum(X, rows, kernel=kernel)
    signed = 1 / len(K) - np.bincount(rows, minlength=len(K)) / len(rows)
    padded = np.concatenate([values, np.zeros(len(K) - len(values))])
    assert np.sort(padded) == pytest.approx(np.sort(np.linalg.eigvals(K * signed).real), abs=1e-7 * scale)
    assert (np.diff(np.abs(values)) <= 0).all()
    from_sums = theory.mmd(X, rows, kernel=theory.matched_kernel(kernel))
    assert from_sums == pytest.approx(np.linalg.norm(values), abs=1e-7 * scale)


def test_the_mmd_takes_its_kernel_as_it_is_and_weights_count_as_repeats():
    gap = X.mean(axis=0) - X[[1, 1, 1, 2]].mean(axis=0)
    assert theory.mmd(X, [1, 2], kernel=Linear(), weights=[3, 1]) == pytest.approx(np.linalg.norm(gap))
    assert theory.spectrum(X, [1, 2], weights=[3, 1]) == pytest.approx(theory.spectrum(X, [1, 1, 1, 2]))


@pytest.mark.parametrize(
    "kernel", [Gaussian(), Gaussian(2), Laplacian(2), Linear(), Polynomial(3, 2)], ids=str
)
def test_the_matched_kernel_is_the_square(kernel):
    assert theory.matched_kernel(kernel)(X) == pytest.approx(kernel(X) ** 2)


def test_the_constants():
    assert theory.matched_kernel(Gaussian(2)) == Gaussian(2 / np.sqrt(2))
    assert theory.hypothesis_radius(0.01, 3) == pytest.approx(30)
    assert theory.matched_radius(3) == 36


@pytest.mark.parametrize("seed", SEEDS)
def test_each_bound_holds_when_realizable(seed):
    X, kernel, K, rows, labels = realizable(seed)
    penalty = np.abs(labels[rows]).max() ** 2 / 1.01  # So that Λ only just holds f.
    losses = (ridge_predictions(K, rows, labels, penalty) - labels) ** 2
    found = theory.bounds(X, rows, labels=labels[rows], kernel=kernel, regularisation=penalty)
    assert found.training_loss == pytest.approx(losses[rows].mean())
    slack = 1e-9 * K.diagonal().max()
    chain = [losses.mean(), found.discrepancy.value, found.mmd.value, found.nuclear.value]
    assert (np.diff(chain) >= -slack).all()
    assert found.misfit[0] == 0
    full = theory.bounds(X, rows, pool_labels=labels, kernel=kernel, regularisation=penalty)
    assert full.pool_loss == pytest.approx(losses.mean())
    assert full.misfit[1] < 1e-5 * np.abs(labels).max()


def test_the_discrepancy_term_is_attained():
    found = theory.bounds(X, ROWS, kernel=Linear(), regularisation=0.04)
    values, vectors = np.linalg.eigh(linear_M(X, ROWS))
    losses = (X @ (2 * 5 * vectors[:, np.abs(values).argmax()])) ** 2
    assert found.discrepancy.value == pytest.approx(abs(losses.mean() - losses[ROWS].mean()))
    assert found.nuclear.value == pytest.approx(100 * np.abs(values).sum())


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_misspecification_is_needed_and_is_enough(size):
    pool, rows = np.tile(X[:4], (5, 1)), [0, 1, 2, 3]  # The rows stand for the pool exactly.
    labels = size * (np.arange(20) >= 4)
    found = theory.bounds(pool, rows, pool_labels=labels, regularisation=0.01, mmd_kernel=Gaussian())
    assert found.misfit == pytest.approx((size / 2, size / 2), rel=0.01)
    for bound in (found.discrepancy, found.mmd, found.nuclear):
        assert bound.value - bound.misspecification < found.pool_loss <= bound.value


@pytest.mark.parametrize("seed", range(9))
def test_each_bound_holds_for_any_labels_and_any_mmd_kernel(seed):
    X, kernel, K, rows, _ = realizable(seed)
    labels = np.random.default_rng(seed).choice([-0.01, 0.01], len(K))
    for second in (None, kernel):
        options = {"kernel": kernel, "regularisation": K.diagonal().max(), "mmd_kernel": second}
        found = theory.bounds(X, rows, pool_labels=labels, **options)
        assert found.pool_loss <= min(found.discrepancy.value, found.mmd.value, found.nuclear.value)


@pytest.mark.parametrize("radius", [0.3, 3, 30])
@pytest.mark.parametrize("kernel", [Linear(), Gaussian(2)], ids=str)
def test_the_misfit_brackets_a_convex_solvers_optimum(kernel, radius):
    labels = np.sign(X[:, 0]) + 0.1 * X[:, 1]
    values, vectors = np.linalg.eigh(kernel(X))
    w = cvxpy.Variable(len(X))
    error = cvxpy.norm_inf(vectors * np.sqrt(values.clip(0)) @ w - labels)
    best = cvxpy.Problem(cvxpy.Minimize(error), [cvxpy.norm(w) <= radius]).solve()
    low, high = misfit(kernel(X), labels, radius)
    assert low - 1e-6 <= best <= high + 1e-6
    assert high - low < 0.02 * best + 1e-6


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_theorem_6_holds_for_the_absolute_gap_by_sampling(columns):
    rng = np.random.default_rng(columns)
    pool = rng.normal(size=(30, columns))
    found = theory.bounds(pool, ROWS, kernel=Linear(), regularisation=0.25)
    u = rng.normal(size=(40_000, columns))
    u *= (
        2 * found.radius * rng.random((len(u), 1)) ** (1 / columns) / np.linalg.norm(u, axis=1, keepdims=True)
    )
    losses = (u @ pool.T) ** 2
    gap = np.abs(losses.mean(axis=1) - losses[:, ROWS].mean(axis=1)).mean()
    if columns == 1:  # The ball is then the box of the proof, and the bound is met.
        assert gap == pytest.approx(found.average.value, rel=0.02)
    else:
        assert gap < found.average.value


def test_theorem_6_holds_under_a_gaussian_kernel():
    rng = np.random.default_rng(0)
    found = theory.bounds(X, ROWS, kernel=Gaussian(1), regularisation=0.25)
    u = rng.normal(size=(5000, len(X)))
    u *= 2 * found.radius * rng.random((len(u), 1)) ** (1 / len(X)) / np.linalg.norm(u, axis=1, keepdims=True)
    losses = (u @ np.linalg.cholesky(Gaussian(1)(X)).T) ** 2
    assert 0 < np.abs(losses.mean(axis=1) - losses[:, ROWS].mean(axis=1)).mean() < found.average.value


def test_a_vacuous_bound_is_called_so_and_a_useful_one_is_not():
    labels = np.sign(X[:, 0])
    loose = theory.bounds(X, ROWS, labels=labels[ROWS], regularisation=1e-3)
    assert all(bound.is_vacuous for bound in loose)
    assert "All four bounds are vacuous" in str(loose)
    tight = theory.bounds(X, range(30), labels=labels, regularisation=1e-3)
    assert "vacuous" not in str(tight)
    clash = theory.bounds(np.ones((2, 1)), [0, 1], labels=[-1, 1], regularisation=1)
    assert "show that it cannot" in str(clash)


def test_bounds_from_divergences_at_hand_agree():
    kernel, labels = Gaussian(2), np.sign(X[ROWS, 0])
    divergences = {
        name: nucal.divergence(X, ROWS, criterion=name, kernel=kernel).value
        for name in ("nuclear", "mmd", "discrepancy")
    }
    expected = [bound.value for bound in theory.bounds(X, ROWS, labels=labels, kernel=kernel)]
    found = bounds_from(divergences, kernel, X[ROWS], np.c_[labels, -labels])
    assert [bound.value for bound in found] == pytest.approx(expected)


def test_the_rademacher_term_covers_the_worst_hypothesis_and_shrinks():
    def unit_rows(count, seed):
        rows = np.random.default_rng(seed).normal(size=(count, 3))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    terms = [theory.rademacher_term(unit_rows(n, 0), kernel=Linear(), regularisation=1) for n in (100, 400)]
    assert terms[0] == pytest.approx(4 * 2 / 10 + 3 * 4 * np.sqrt(np.log(40) / 200))
    assert terms[1] == pytest.approx(terms[0] / 2)
    for seed in range(20):
        pool = unit_rows(400, seed)
        assert 4 * np.linalg.eigvalsh(np.eye(3) / 3 - pool.T @ pool / 400).max() < terms[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_decomposition_sums_to_the_gap(seed):
    X, kernel, K, rows, labels = realizable(seed)
    predictions = ridge_predictions(K, rows, labels, 1e-3 * K.diagonal().max())
    losses = (predictions - labels) ** 2
    found = theory.decompose(X, rows, predictions, labels, kernel=kernel)
    gap = losses.mean() - losses[rows].mean()
    assert found.contributions.sum() == pytest.approx(gap, rel=1e-6, abs=1e-12 * K.diagonal().max())


def test_each_term_is_that_of_section_9_9():
    everything, kernel = np.vstack([X, X + 0.5]), Gaussian(1)  # f also rests on rows outside the pool.
    dual = np.random.default_rng(0).normal(size=60)
    K, cross = kernel(X), kernel(everything, X)
    values, vectors = np.linalg.eig((K * (1 / 30 - np.isin(np.arange(30), ROWS) / 5)).T)
    projections = dual @ cross @ vectors / np.sqrt(np.einsum("ij,ik,kj->j", vectors, K, vectors))
    found = theory.decompose(X, ROWS, np.zeros(30), dual @ cross, kernel=kernel)
    assert found.contributions == pytest.approx((projections**2 * values)[np.argsort(-np.abs(values))])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.spectrum(X, []), "is empty"),
        (lambda: theory.spectrum(pd.DataFrame(X), [0]), "takes arrays"),
        (lambda: theory.mmd(X, [30], kernel=Linear()), "has 30 rows"),
        (lambda: theory.bounds(X, ROWS, labels=X[:, 0]), "for 5 rows"),
        (lambda: theory.bounds(X, [0], labels=["cat"]), "as -1 and 1"),
        (lambda: theory.bounds(X, [0], labels=[np.nan]), "nan at position 0"),
        (lambda: theory.bounds(X, [0], labels=[1], pool_labels=X[:, 0]), "only one"),
        (lambda: theory.bounds(X, [0], mmd_kernel=Linear()), "Give `pool_labels`"),
        (lambda: theory.bounds(X, [0], pool_labels=X[:, 0], mmd_kernel=Precomputed()), "both a Gram matrix"),
        (lambda: theory.bounds(X, [0], regularisation=0), "regularisation is 0"),
        (lambda: theory.decompose(X, ROWS, X[:, 0], X[:, 1] ** 2, kernel=Linear()), "needs realizable"),
        (lambda: theory.rademacher_term(X, regularisation=1, confidence=95), "between 0 and 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
