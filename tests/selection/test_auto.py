"""The default strategy: its kernels, its blend of criteria and its safeguards."""

import numpy as np
import pytest
from definitions import definition, gaussian
from scipy import sparse
from sklearn.datasets import load_digits, make_moons

import nucal
from nucal.kernels import Gaussian, Linear
from nucal.kernels.structure import Structure, graph_features, main_components, nearest
from nucal.selection.auto import Multiscale, reach_every_cluster
from nucal.selection.search import Points, Problem

X = np.random.default_rng(0).uniform(size=(70, 4))


def neighbours_of(rows):
    distances = ((rows[:, None] - rows) ** 2).sum(axis=2)
    return nearest(distances.__getitem__, len(rows))


def test_multiscale_is_a_mean_of_gaussians():
    parts = zip((0.59, 0.29, 0.09, 0.03), (2, 1, 0.5, 0.25), strict=True)
    assert Multiscale(0.8)(X) == pytest.approx(sum(share * gaussian(X, X, 0.8 * f) for share, f in parts))


def test_graph_features_give_the_regularised_graph_kernel():
    rows = make_moons(300, noise=0.05, random_state=0)[0]
    links = np.zeros((300, 300))
    links[np.arange(300)[:, None], np.argsort(((rows[:, None] - rows) ** 2).sum(axis=2))[:, :10]] = 1
    links += links.T
    root = np.linalg.inv(1.1 * np.eye(300) - links / np.sqrt(np.outer(links.sum(1), links.sum(1))))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    full, low = (graph_features(neighbours_of(rows), rank) for rank in (300, 128))
    assert np.abs(full @ full.T - root @ root.T).max() < 1e-9
    assert np.abs(low @ low.T - root @ root.T).mean() < 0.01


def test_main_components_of_wide_rows_are_those_of_their_narrow_form():
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(300, 4)))[0].T
    weights = np.random.default_rng(2).dirichlet(np.ones(70))
    narrow = main_components(X, weights)
    for wide in (X @ rotation, sparse.csr_array(X @ rotation)):
        found = main_components(wide, weights)
        assert gaussian(found, found, 1) == pytest.approx(gaussian(narrow, narrow, 1), abs=1e-8)


def test_a_rare_word_keeps_rows_apart_in_either_form():
    words = sparse.random_array((400, 600), density=0.02, rng=0).toarray()
    words = np.c_[words, np.zeros(400)]
    words[1] = words[0]
    words[1, -1] = 1
    likeness = Structure()(words)
    assert likeness[0, 1] < 0.97  # By the main components alone it is 0.997.
    assert np.abs(Structure()(sparse.csr_array(words)) - likeness).max() < 1e-8


def test_the_kernel_that_a_selection_records_is_a_kernel():
    assert nucal.kernels.check(nucal.select(X, 3).kernel, X)


def test_with_no_task_no_swap_improves_the_blend():
    selection = nucal.select(X, 6, refine=True)
    trends = selection.kernel.right(X)
    coverage = definition("coverage", Structure()(X))

    def value(rows):
        solved = np.linalg.solve(trends[np.ix_(rows, rows)] + 0.02 * np.eye(len(rows)), trends[rows])
        return coverage(rows) + 4 * (1 - (trends[rows] * solved).sum(axis=0).mean())

    picks = selection.indices.tolist()
    assert selection.strategy == "coverage+variance"
    assert selection.objective == pytest.approx([value(picks[:size]) for size in range(1, 7)])
    swaps = [[*picks[:i], row, *picks[i + 1 :]] for i in range(6) for row in range(70) if row not in picks]
    assert value(picks) <= min(map(value, swaps))


@pytest.mark.parametrize(("task", "name"), [("classification", "coverage"), ("regression", "variance")])
def test_a_given_kernel_is_used_as_it_is(task, name):
    selection = nucal.select(X, 6, task=task, kernel=Linear())
    assert (selection.strategy, selection.kernel) == (name, Linear())
    named = nucal.select(X, 6, strategy=name, kernel=Linear(), refine=2)
    assert selection.indices.tolist() == named.indices.tolist()


@pytest.mark.parametrize("task", [None, "classification", "regression"])
def test_outliers_get_no_more_than_their_share(task):
    rng = np.random.default_rng(0)
    pool = np.r_[rng.normal(size=(570, 3)), 40 * rng.normal(size=(30, 3))]
    assert np.count_nonzero(nucal.select(pool, 100, task=task).indices >= 570) <= 5


def test_a_cluster_without_a_pick_takes_the_last_spare_one():
    rows = np.r_[np.linspace(0, 1, 40), np.linspace(50, 51, 21)][:, None]
    problem = Problem(Points(rows, Gaussian(1), np.full(61, 1 / 61)), np.empty(0, int), np.arange(61), 4)
    assert reach_every_cluster(problem, np.array([20, 5, 35, 12])).tolist() == [20, 5, 35, 50]
    assert reach_every_cluster(problem, np.array([20, 5, 44, 12])).tolist() == [20, 5, 44, 12]


def test_the_default_needs_fewer_labels_than_random_picks():
    digits = load_digits()
    result = nucal.compare(digits.data, digits.target, strategies=["auto"], budgets=[30], repeats=2, n_jobs=1)
    random, ours = result.errors[0].mean(axis=(1, 2))
    assert ours < 0.6 * random
