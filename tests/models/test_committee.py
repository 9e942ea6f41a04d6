"""The committee's parts against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, rankdata

import nucal
from nucal.kernels.base import Gaussian, Linear, Matern
from nucal.models.answers import Familiarity
from nucal.models.committee import members, process, survey
from nucal.models.committee.survey import Seen, Views, _ranked
from nucal.models.sharing import shared, sharing


def seen(X):
    return Seen(Views.of(X, np.random.default_rng(0)), X)


def test_left_out_answers_are_those_of_refitting_without_the_row():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(15, 3)), rng.normal(size=(15, 2))
    K = Matern(1)(X)
    dual, intercept, left_out = process.Process.of(Matern(1), X).fit(Y, 0.2)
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
    dual, intercept, left_out = process.Process.of(None, features, features).fit(Y)
    K = features @ features.T
    noise = np.median((Y - K @ dual - intercept) / dual)
    inverse = np.linalg.inv(K + 1 + noise * np.eye(count))
    assert dual == pytest.approx(inverse @ (Y - Y.mean(axis=0)), abs=1e-6)
    assert left_out == pytest.approx(Y - dual / inverse.diagonal()[:, None], abs=1e-6)
    by_kernel = process.Process.of(Linear(), features).fit(Y)
    for ours, plain in zip((dual, intercept, left_out), by_kernel, strict=True):
        assert ours == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("kernel", "noise"), [(Gaussian(3.0), 1e-3), (Matern(0, 4.0), 0.1)])
def test_the_fit_to_many_labels_is_close_to_the_exact_one(monkeypatch, form, kernel, noise):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(1300, 8))
    Y = 1e-30 * (np.sin(X[:, :2]) + 0.1 * rng.normal(size=(1300, 2)))
    prior = process.Process.of(kernel, form(X), X[:, :1])
    dual, _, left_out = prior.fit(Y, noise)
    monkeypatch.setattr(process, "MOST_FACTORED", 0)
    quick_dual, _, quick_left_out = prior.fit(Y, noise)
    size = np.linalg.norm(Y - left_out)
    assert np.linalg.norm(quick_dual - dual) < 0.03 * np.linalg.norm(dual)
    assert np.linalg.norm(quick_left_out - left_out) < 0.2 * size
    assert np.linalg.norm(Y - quick_left_out) / size == pytest.approx(1, abs=0.05)
    worst = np.argsort(-np.linalg.norm(Y - left_out, axis=1))[:20]
    assert np.linalg.norm((quick_left_out - left_out)[worst]) < 0.05 * np.linalg.norm((Y - left_out)[worst])


def test_a_labelled_rows_gap_is_to_the_nearest_of_the_others():
    X = np.random.default_rng(11).normal(size=(600, 3))
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    assert Familiarity.of(X, X)[1] == pytest.approx(np.sort(distances)[:, 1])


@pytest.mark.parametrize("classes", [2, 10])
def test_many_labels_that_mean_nothing_are_scored_as_chance(classes):
    rng = np.random.default_rng(classes)
    X, y = rng.normal(size=(2200, 140)), rng.integers(classes, size=2200)
    score = nucal.predict(X, np.arange(2100), y[:2100]).leave_one_out
    assert score.value < score.baseline + 0.02


def test_cells_find_nearly_all_of_a_rows_neighbours():
    rng = np.random.default_rng(8)
    X = rng.normal(size=(3300, 6)) + 3 * rng.normal(size=(10, 6)).repeat(330, axis=0)[rng.permutation(3300)]
    rows = seen(X[:3000])
    graph, new = survey.Graph.of(rows), Seen(rows.views, X[3000:])
    squared = ((graph.place(new)[:, None] - graph.nodes) ** 2).sum(axis=2)
    weights = (np.exp(-4 * squared / np.sort(squared)[:, [11]]) - np.exp(-4)).clip(0)
    weights /= weights.sum(axis=1, keepdims=True)
    assert graph(new).toarray() == pytest.approx(weights, abs=1e-4)
    assert np.abs(graph.in_cells(rng)(new).toarray() - weights).sum(axis=1).mean() < 0.02


def test_on_many_columns_trees_are_grown_if_one_column_decides(monkeypatch):
    X, grown = np.random.default_rng(9).normal(size=(300, 200)), []
    grow = members.grow_forest
    monkeypatch.setattr(members, "grow_forest", lambda *given: grown.append(1) or grow(*given))
    nucal.predict(X, np.arange(100), X[:100].sum(axis=1) > 0)
    assert not grown
    assert np.mean(nucal.predict(X, np.arange(100), X[:100, 7] > 0).predictions == (X[:, 7] > 0)) > 0.9


def test_a_shared_step_is_taken_once_within_a_block_and_forgotten_after():
    calls, X = [], np.ones((2, 2))
    step = shared(lambda matrix, rows: calls.append(1) or matrix[rows])
    with sharing():
        assert step(X, np.arange(1)) is step(X, np.arange(1))
        assert step(X + 1, np.arange(1))[0, 0] == 2
        assert len(step(X, np.arange(2))) == 2
    step(X, np.arange(1))
    assert len(calls) == 4


def test_tags_share_their_work_and_get_the_answers_that_they_would_alone(monkeypatch):
    X, rows, searches = np.random.default_rng(10).normal(size=(400, 4)), np.arange(60), []
    links = survey.Graph.links
    monkeypatch.setattr(survey.Graph, "links", lambda *given: searches.append(1) or links(*given))

    def results(names):
        campaign, before = nucal.Campaign(X, tags=True), len(searches)
        campaign.tell(rows, [{name for name in names if x["abc".index(name)] > 0} for x in X[rows]])
        return campaign.predict()["c"], campaign.estimate()["c"], len(searches) - before

    together, alone = results("abc"), results("c")
    assert together[0].probabilities == pytest.approx(nucal.predict(X, rows, X[rows, 2] > 0).probabilities)
    assert together[1].summary() == alone[1].summary()
    assert together[2] < 1.5 * alone[2]


@pytest.mark.parametrize("width", [12, 800, 2001])
@pytest.mark.parametrize("values", [5, 10**6])
def test_the_last_neighbour_s_distance_is_that_of_a_full_sort(width, values):
    squared = np.random.default_rng(0).integers(values, size=(30, width)).astype(float)
    squared[:5].sort()
    squared[5:10] = squared[:5, ::-1]
    assert np.array_equal(_ranked(squared, 11), np.sort(squared)[:, 11])


@pytest.mark.parametrize("large_pool", [50_000, 500])
def test_class_names_need_no_label_on_any_size_of_graph(large_pool, monkeypatch):
    monkeypatch.setattr(survey, "_LARGE_POOL", large_pool)
    rng = np.random.default_rng(0)
    words = {"animals": ["dog", "horse", "sheep", "goat", "wolf"], "vehicles": ["car", "bus", "van", "taxi"]}
    truth = rng.choice(list(words), 1200)
    texts = [f"there were {' and '.join(rng.choice(words[name], 9))}" for name in truth]
    campaign = nucal.Campaign(texts, classes=list(words), encoder=nucal.Encoder(text="text"))
    assert np.mean(campaign.predict().final == truth) > 0.95
    assert len(campaign.select(5).indices) == 5
