"""The committee's parts against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, rankdata

from nucal.kernels.standard import Matern
from nucal.models.committee import members, process, survey
from nucal.models.committee.survey import Seen, Views


def seen(X):
    return Seen(Views.of(X, np.random.default_rng(0)), X)


def test_left_out_answers_are_those_of_refitting_without_the_row():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(15, 3)), rng.normal(size=(15, 2))
    K = Matern(1)(X)
    dual, intercept, left_out = process.fit_process(K, Y, 0.2)
    for row in range(15):
        rest = np.delete(np.arange(15), row)
        solved = np.linalg.solve(K[np.ix_(rest, rest)] + 1 + 0.2 * np.eye(14), Y[rest] - Y.mean(axis=0))
        assert left_out[row] == pytest.approx((K[row, rest] + 1) @ solved + Y.mean(axis=0))
    assert K @ dual + intercept == pytest.approx(Y - 0.2 * dual)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_matern_is_scikit_learns(order):
    from sklearn.gaussian_process.kernels import Matern as Theirs

    X = np.random.default_rng(1).normal(size=(9, 3))
    assert Matern(order, 1.7)(X) == pytest.approx(Theirs(1.7, nu=order + 0.5)(X))


@pytest.mark.parametrize(("order", "settings"), [(1, 6), (2, 6), (2, 15)])
def test_the_gradient_of_the_likelihood_is_its_slope(order, settings):
    rng = np.random.default_rng(2)
    X, y, at = rng.normal(size=(25, 3)), rng.normal(size=25), rng.normal(size=settings) / 2
    slopes = approx_fprime(at, lambda t: process.negative_log_likelihood(t, X, y, Matern(order))[0], 1e-6)
    assert process.negative_log_likelihood(at, X, y, Matern(order))[1] == pytest.approx(slopes, abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [6, 150])
def test_views_give_ranks_and_principal_components(form, width):
    X = np.random.default_rng(3).exponential(size=(300, width)) * 0.8 ** np.arange(width)
    rows = seen(form(X))
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert np.abs(rows.components[:, :5]) == pytest.approx(np.abs(left * values)[:, :5], abs=1e-6)
    assert np.corrcoef(rows.ranks[:, 0], rankdata(X[:, 0]))[0, 1] > 0.9999


@pytest.mark.parametrize(("size", "tolerance"), [(100, 1e-6), (500, 0.03)])
def test_the_modes_give_the_regularised_laplacian_kernel(size, tolerance):
    found = survey.Graph.of(seen(np.random.default_rng(4).normal(size=(size, 2))))
    W = found.links(found.nodes).toarray()
    np.fill_diagonal(W, 1e-3)
    W += W.T
    roots = np.sqrt(W.sum(axis=1))
    F = np.linalg.inv(1.003 * np.eye(size) - W / np.outer(roots, roots)) / roots[:, None]
    F -= F.mean(axis=0)
    F /= np.linalg.norm(F, axis=1, keepdims=True)
    modes = found.modes(np.random.default_rng(0))
    assert np.sqrt(np.mean((modes @ modes.T - F @ F.T) ** 2)) < tolerance


def test_a_mixtures_quadratic_forms_are_its_log_densities():
    rng = np.random.default_rng(5)
    X, shares = rng.normal(size=(60, 3)), rng.dirichlet([1, 1], 60)
    monomials = survey._monomials(X)
    logs = monomials @ survey._log_densities(monomials.T @ shares, X.var(axis=0))
    counts = shares.sum(axis=0)
    scatters = [np.cov(X.T, aweights=own, ddof=0) * own.sum() for own in shares.T]
    pooled = (sum(scatters) + 3 * np.diag(X.var(axis=0))) / 63
    for own, count, scatter, found in zip(shares.T, counts, scatters, logs.T, strict=True):
        normal = multivariate_normal(own @ X / count, (scatter + 3 * pooled) / (count + 3))
        assert found == pytest.approx(
            normal.logpdf(X) + np.log(count + 1) + 1.5 * np.log(2 * np.pi), abs=2e-3
        )


def test_the_flat_forest_is_walked_as_trees_are_and_never_sees_a_left_out_label():
    rng = np.random.default_rng(6)
    rows, noise = seen(rng.normal(size=(120, 4))), rng.normal(size=(120, 1))
    trees, values, left_out = members.grow_forest(rows, noise, rng)
    numbers = np.cumsum(trees.children[:, 0] < 0) - 1

    def walk(node, ranks):
        while trees.children[node, 0] >= 0:
            node = trees.children[node, int(np.float32(ranks[trees.columns[node]]) > trees.thresholds[node])]
        return values[numbers[node], 0]

    answers = (trees(rows) @ values)[:, 0]
    assert answers[:5] == pytest.approx([np.mean([walk(n, r) for n in trees.roots]) for r in rows.ranks[:5]])
    assert np.corrcoef(answers, noise[:, 0])[0, 1] > 0.95
    assert abs(np.corrcoef(left_out[:, 0], noise[:, 0])[0, 1]) < 0.3


@pytest.mark.parametrize(("count", "width"), [(30, 50), (450, 20), (450, 500)])
def test_the_fit_to_features_is_the_fit_to_their_kernel(count, width):
    rng = np.random.default_rng(count + width)
    features = rng.normal(size=(count, width)) / width**0.5
    Y = features[:, :2] + 0.1 * rng.normal(size=(count, 2))
    dual, intercept, left_out = process.fit_linear_process(features, Y)
    K = features @ features.T
    noise = np.median((Y - K @ dual - intercept) / dual)
    inverse = np.linalg.inv(K + 1 + noise * np.eye(count))
    assert dual == pytest.approx(inverse @ (Y - Y.mean(axis=0)), abs=1e-6)
    assert left_out == pytest.approx(Y - dual / inverse.diagonal()[:, None], abs=1e-6)
    for ours, plain in zip((dual, intercept, left_out), process.fit_process(K, Y), strict=True):
        assert ours == pytest.approx(plain, abs=1e-6)
