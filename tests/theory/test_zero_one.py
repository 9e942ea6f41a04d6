"""The zero-one loss: the Arcsine kernel and the gap, against sampled classifiers."""

import pickle

import numpy as np
import pytest
from definitions import gaussian, random_problem
from scipy import sparse

import nucal
from nucal import InputError, theory
from nucal.kernels import Arcsine, Gaussian, Linear, Precomputed, check
from nucal.kernels.binding import bind
from nucal.pools import ArrayPool
from nucal.theory.quantities import sampled_gap

X = np.random.default_rng(0).normal(size=(40, 3))


def sampled_signs(K, rng, draws=40_000):
    values, vectors = np.linalg.eigh(K)
    processes = rng.normal(size=(draws, len(K))) @ (vectors * np.sqrt(values.clip(0))).T
    return np.where(processes * (np.diag(K) > 0) >= 0, 1, -1)


@pytest.mark.parametrize("seed", range(18))
def test_the_kernel_and_the_gap_match_sampled_classifiers(seed):
    pool, kernel, K = random_problem(seed)
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(K), size=4)
    h, f = sampled_signs(K, rng), sampled_signs(K, rng)
    assert Arcsine(kernel)(pool) == pytest.approx(h.T @ h.astype(float) / len(h), abs=0.025)
    assert check(Arcsine(kernel), pool)

    gap = theory.zero_one_gap(pool, rows, kernel=kernel)
    gaps = (h != f).mean(axis=1) - (h != f)[:, rows].mean(axis=1)
    assert gap == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=0.03, abs=1e-6)
    assert theory.zero_one_gap(sparse.csr_array(pool), rows, kernel=kernel) == pytest.approx(gap, abs=1e-7)
    mmd, nuclear = (
        nucal.divergence(pool, rows, criterion=name, kernel=Arcsine(kernel)).value
        for name in ("mmd", "nuclear")
    )
    assert gap == pytest.approx(mmd / 2, abs=1e-7)
    assert gap <= nuclear / 2 + 1e-7


def test_rows_of_zeros_share_one_sign():
    assert Arcsine(Linear())([[0, 0], [0, 0], [3, 1]]).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    pool, rng = np.r_[np.zeros((10, 3)), X[:10]], np.random.default_rng(0)
    wrong = sampled_signs(pool @ pool.T, rng) != sampled_signs(pool @ pool.T, rng)
    gaps = wrong.mean(axis=1) - wrong[:, 8:].mean(axis=1)
    # Both signs are +1 on the zeros, and a fair coin shared by them would give the same mean square.
    assert theory.zero_one_gap(pool, range(8, 20), kernel=Linear()) == pytest.approx(
        np.sqrt(np.mean(gaps**2)), rel=0.03
    )


def test_there_is_no_gap_once_every_row_is_labelled():
    assert theory.zero_one_gap(X, range(40)) == 0


def test_it_is_a_value_whose_open_bandwidth_is_filled_in():
    assert Arcsine() == Arcsine("gaussian") == pickle.loads(pickle.dumps(Arcsine(Gaussian())))
    assert repr(2 * Arcsine(Linear())) == "2.0 * Arcsine(Linear())"
    plain = nucal.select(X, 3, strategy="mmd").kernel
    assert nucal.select(X, 3, strategy="mmd", kernel=Arcsine()).kernel == Arcsine(plain)
    assert Arcsine()(X) == pytest.approx(np.arcsin(gaussian(X, X, plain.bandwidth)) * 2 / np.pi)
    assert theory.zero_one_gap(X, [1, 2]) == theory.zero_one_gap(X, [1, 2], kernel=plain)
    model = nucal.KernelRidgeClassifier(Arcsine()).fit(X, X[:, 0] > 0)
    assert model.kernel_ == Arcsine(Gaussian(model.bandwidth_))


def test_a_gram_matrix_serves_as_well_as_its_rows():
    K, rows = X @ X.T, np.arange(12)
    picks, labels = [], []
    for pool, kernel in [(X, Arcsine(Linear())), (K, Arcsine(Precomputed()))]:
        picks.append(nucal.select(pool, 6, strategy="nuclear", kernel=kernel).indices.tolist())
        labels.append(nucal.predict(pool, rows, X[rows, 0], kernel=kernel).labels)
    assert picks[0] == picks[1]
    assert labels[0] == pytest.approx(labels[1])
    with pytest.raises(InputError, match=r"needs k\(x, x\) for the new rows"):
        Arcsine(Precomputed())(K[20:, :20], K[:20, :20])


@pytest.mark.parametrize("has_target", [False, True])
def test_a_sample_gives_the_square_without_bias(has_target):
    bound, rows = bind(Gaussian(1.5), ArrayPool(X)), np.array([7, 3, 30, 12, 21])
    population = X[10:] + 0.5 if has_target else X
    target = ArrayPool(population) if has_target else None
    every = np.r_[population, X[rows]]
    weights = np.r_[np.full(len(population), 1 / len(population)), np.full(5, -0.2)]
    square = weights @ (np.arcsin(gaussian(every, every, 1.5)) * 2 / np.pi) ** 2 @ weights / 4
    assert sampled_gap(bound, rows, target, 40, 0) ** 2 == pytest.approx(square)
    estimates = [sampled_gap(bound, rows, target, 8, seed) ** 2 for seed in range(400)]
    assert np.mean(estimates) == pytest.approx(square, rel=0.04)


def test_bad_input():
    with pytest.raises(InputError, match="not a kernel"):
        Arcsine(3)
    with pytest.raises(InputError, match="with itself"):
        theory.zero_one_gap(X, [0], kernel=Arcsine(lambda A, B: -A @ B.T))
    with pytest.raises(InputError, match="`rows` is empty"):
        theory.zero_one_gap(X, [])
