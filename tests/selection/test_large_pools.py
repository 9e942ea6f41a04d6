"""The approximate solvers and the planner."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from definitions import CRITERIA, DIVERGENCES, definition, gaussian
from scipy import sparse

import nucal
from nucal import resources
from nucal.kernels import Cosine, Gaussian, Laplacian, Linear, Precomputed, Tanimoto
from nucal.selection import auto, named, planner
from nucal.selection.named import STRATEGIES
from nucal.selection.nuclear import RoughNuclear
from nucal.selection.planner import apportion
from nucal.selection.search import Points
from nucal.theory import covariance


@pytest.fixture
def small_limits(monkeypatch):
    """Shrink the samples, cells and rank, so that a pool of thousands takes the path of one of millions."""
    monkeypatch.setattr(auto, "AUTO_ROWS", 400)
    monkeypatch.setattr(auto, "AUTO_CELLS", planner.CellLimits(300, 30))
    monkeypatch.setattr(named, "sample_size", lambda request: planner.sample_size(request, 400))
    monkeypatch.setattr(named, "cell_limits", lambda *_: planner.CellLimits(300, 30, rank=100))


def clusters(sizes, width=8, spreads=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = rng.normal(size=(len(labels), width)) * np.broadcast_to(spreads, len(sizes))[labels, None]
    return 10 * rng.normal(size=(len(sizes), width))[labels] + noise, labels


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cells_respect_labelled_rows_and_candidates(small_limits, strategy, form):
    X, labels = clusters([900, 500, 300, 300])
    labelled, candidates = np.arange(0, 900, 30), np.arange(0, 2000, 3)
    options = {"labelled": labelled, "candidates": candidates, "refine": strategy in CRITERIA}
    selection = nucal.select(form(X), 36, strategy=strategy, solver="approximate", **options)
    assert len(set(selection.indices) & (set(candidates) - set(labelled))) == 36
    if strategy != "random":
        assert (selection.solver, selection.is_estimate) == ("approximate", True)
        assert np.count_nonzero(labels[selection.indices] == 0) <= 9  # It has nearly its share already.


@pytest.mark.parametrize("strategy", ["auto", "nuclear", "kmeans"])
@pytest.mark.parametrize("kernel", [Laplacian(), Linear(), Cosine(), Tanimoto(), Precomputed()])
def test_cells_take_any_kernel(small_limits, strategy, kernel):
    X, labels = clusters([300, 200, 200])
    pool = gaussian(X, X, 10) if kernel == Precomputed() else X
    picks = nucal.select(pool, 35, strategy=strategy, kernel=kernel, solver="approximate").indices
    assert len(set(picks)) == 35
    assert np.bincount(labels[picks]).min() >= 5


def test_cells_and_low_rank_keep_most_of_the_exact_gain(small_limits):
    X, _ = clusters([250, 150, 100], width=12)
    value = definition("nuclear", gaussian(X, X, 4))
    exact, rough = (
        value(nucal.select(X, 40, strategy="nuclear", kernel=Gaussian(4), refine=True, solver=solver).indices)
        for solver in ("exact", "approximate")
    )
    random = np.mean([value(np.random.default_rng(seed).permutation(500)[:40]) for seed in range(5)])
    assert (random - rough) / (random - exact) > 0.85


def test_scores_at_low_rank_follow_the_definition_with_a_direction_for_each_residual():
    X = np.random.default_rng(0).normal(size=(40, 5))
    points = Points(X, Gaussian(1.5), np.full(40, 1 / 40), rank=10)
    spectrum, members = points.spectrum, [3, 8, 21]
    F = np.c_[spectrum.features, np.diag(np.sqrt(spectrum.residuals))]
    A = np.diag(np.r_[spectrum.variances, spectrum.residuals / 40])
    search = RoughNuclear(points, np.arange(40), 3)
    for member in (3, 30, 21):
        search.add(member)
    search.put(1, 8)

    def norm(rows):
        return np.abs(np.linalg.eigvalsh(A - F[rows].T @ F[rows] / 3)).sum()

    others = np.setdiff1d(np.arange(40), members)
    expected = [norm([8, 21, row]) - norm([8, 21]) for row in others]
    assert search.scores(np.ones(40, bool), without=0)[others] == pytest.approx(expected, abs=2e-3)


def test_the_budget_is_shared_by_mass_in_every_prefix():
    turns = apportion(np.array([0.6, 0.3, 0.1]), [0, 0, 0], [99, 99, 99], 20)
    assert np.bincount(turns[:10]).tolist() == [6, 3, 1]
    assert np.bincount(turns).tolist() == [12, 6, 2]
    assert np.bincount(apportion(np.array([0.6, 0.3, 0.1]), [6, 0, 0], [99, 2, 99], 4)).tolist() == [1, 2, 1]


@pytest.mark.parametrize("task", [None, "classification", "regression"])
@pytest.mark.parametrize(("width", "spread"), [(3, 0.02), (3, 2), (60, 0.02), (60, 6)])
def test_a_cluster_with_two_picks_share_gets_one_in_a_sorted_pool(small_limits, task, width, spread):
    X, labels = clusters([9000, 6000, 4000, 1000], width, [2, 0.5, 1, spread], seed=1)
    assert set(labels[nucal.select(X, 40, task=task).indices]) == {0, 1, 2, 3}


def test_a_pool_of_nearly_all_copies_is_searched_for_its_distinct_rows():
    X = np.zeros((60_000, 2))
    X[1000::2000] = np.random.default_rng(0).normal(size=(30, 2))
    picks = nucal.select(X, 33).indices
    assert len(np.unique(X[picks[:31]], axis=0)) == 31
    assert len(set(picks)) == 33


@pytest.mark.parametrize("strategy", ["auto", "nuclear", "coverage"])
def test_a_target_that_resembles_a_sliver_of_the_pool_is_matched(small_limits, strategy):
    X, labels = clusters([30_000, 800])
    picks = nucal.select(X[:30_100], 40, strategy=strategy, target=X[30_100:]).indices
    assert np.mean(labels[picks] == 1) >= 0.9


def test_threads_do_not_change_the_picks(small_limits):
    X, _ = clusters([2000, 1000, 500])
    assert nucal.select(X, 60, n_jobs=1).indices.tolist() == nucal.select(X, 60, n_jobs=2).indices.tolist()


def test_wide_sparse_rows_are_never_made_dense(small_limits):
    X = sparse.random_array((2000, 500_000), density=2e-5, format="csr", rng=0)
    tracemalloc.start()
    picks = nucal.select(X, 40).indices
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(picks)) == 40
    assert peak < 8 * 500_000 * 50  # Fifty dense rows.


@pytest.mark.slow
@pytest.mark.parametrize("criterion", DIVERGENCES)
@pytest.mark.parametrize(("landmarks", "least"), [(100, 0.75), (400, 0.95), (700, 1 - 1e-3)])
def test_estimates_are_marked_and_rise_to_the_truth(monkeypatch, criterion, landmarks, least):
    monkeypatch.setattr(covariance, "LANDMARKS", landmarks)
    X, _ = clusters([400, 200, 100], width=20)
    options = {"kernel": Gaussian(5), "solver": "approximate"}
    selection = nucal.select(X, 70, strategy="mmd" if criterion == "discrepancy" else criterion, **options)
    truth = definition(criterion, gaussian(X, X, 5))
    estimate = nucal.divergence(X, selection.indices, criterion=criterion, **options)
    assert estimate.is_estimate
    assert least < estimate.value / truth(selection.indices) < 1 + 1e-3
    if selection.strategy == criterion:
        for size in (1, 33, 70):
            assert least < selection.objective[size - 1] / truth(selection.indices[:size]) < 1.01


def test_mmd_needs_no_matrix_to_be_exact():
    X = np.random.default_rng(0).normal(size=(4200, 2))
    selection = nucal.select(X, 3, strategy="mmd", kernel=Gaussian(1))
    squares, picks = gaussian(X, X, 0.5**0.5), selection.indices
    assert selection.solver == "exact"
    assert picks[0] == squares.mean(axis=1).argmax()
    expected = squares.mean() - 2 * squares[picks].mean() + squares[np.ix_(picks, picks)].mean()
    assert selection.objective[-1] == pytest.approx(np.sqrt(expected))


@pytest.mark.parametrize("strategy", ["auto", "nuclear"])
def test_an_exact_solver_that_cannot_fit_is_refused(strategy):
    X = np.random.default_rng(0).normal(size=(2_000_000, 1))
    with pytest.raises(nucal.InputError, match=r"[\d,.]+ GB of memory for 2,000,000 rows.*'approximate'"):
        nucal.select(X, 5, strategy=strategy, solver="exact")
    with pytest.raises(nucal.InputError, match="GB of memory"):
        nucal.divergence(X, [1], solver="exact")


def test_the_planner_heeds_free_memory(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2500, 2))
    monkeypatch.setattr(resources, "free_bytes", lambda: 10**8)
    assert nucal.select(X, 3, strategy="coverage").solver == "approximate"


def test_the_planner_heeds_the_spectrum():
    rng = np.random.default_rng(0)
    flat = Points(rng.normal(size=(2000, 100)), Gaussian(5), np.full(2000, 1 / 2000))
    steep = replace(flat, rows=rng.normal(size=(2000, 2)))
    assert planner.cell_limits("nuclear", flat, 300, True).rank is None
    assert planner.cell_limits("nuclear", steep, 300, True).rank == planner.RANK
