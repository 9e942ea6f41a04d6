"""What every strategy owes its caller, on awkward input too."""

import pickle

import numpy as np
import pandas as pd
import pytest
from definitions import CRITERIA, gaussian
from scipy import sparse
from scipy.spatial.distance import cdist

import nucal
from nucal import InputError
from nucal.kernels import Gaussian, Linear, Precomputed
from nucal.selection.named import STRATEGIES

X = np.random.default_rng(0).normal(size=(60, 4))


def picks(pool, budget=8, **options):
    return nucal.select(pool, budget, **options).indices.tolist()


@pytest.mark.parametrize("solver", ["exact", "approximate"])
@pytest.mark.parametrize("strategy", STRATEGIES)
class TestEveryStrategy:
    @pytest.fixture
    def options(self, strategy, solver):
        return {"strategy": strategy, "solver": solver}

    @pytest.mark.parametrize(
        ("pool", "kernel", "budget"),
        [
            (np.r_[np.ones((8, 2)), [[0, 3]]], None, 6),
            (np.ones((10, 10)), Precomputed(), 8),
            (np.eye(7), Precomputed(), 7),
            (np.zeros((5, 2)), Linear(), 5),
            (np.zeros((5, 2)), None, 3),
            (sparse.csr_array((5, 3)), None, 3),
            (np.ones((1, 1)), None, 1),
            (X, None, 0),
        ],
    )
    def test_degenerate_pools_give_distinct_rows(self, options, pool, kernel, budget):
        refine = options["strategy"] in CRITERIA and budget % 2 == 1
        selection = nucal.select(pool, budget, kernel=kernel, refine=refine, **options)
        assert len(set(selection.indices)) == budget
        if selection.objective is not None:
            assert selection.objective.shape == (budget,)
            assert np.isfinite(selection.objective).all()

    def test_the_form_of_the_pool_does_not_matter(self, options):
        expected = picks(X, **options)
        assert picks(np.c_[X, np.full(len(X), 1e9)], **options) == expected
        assert picks(sparse.csc_matrix(X), **options) == expected
        assert picks(np.asfortranarray(X), **options) == expected
        assert picks(X.tolist(), **options) == expected

    def test_float32_far_from_the_origin_picks_as_float64(self, options):
        far = (X * 0.05 + 1e4).astype(np.float32)
        assert picks(far, **options) == picks(far.astype(np.float64), **options)

    def test_rounds_never_return_a_row(self, options):
        labelled = []
        for _ in range(4):
            labelled += picks(X, 15, labelled=labelled, **options)
        assert sorted(labelled) == list(range(60))

    def test_only_candidates_that_are_not_excluded_are_picked(self, options):
        found = picks(X, 7, candidates=range(20, 30), labelled=[20, 3], exclude=[21, 25, 40], **options)
        assert sorted(found) == [22, 23, 24, 26, 27, 28, 29]
        assert sorted(picks(X[:6], 3, labelled=[4], exclude=[0, 2], **options)) == [1, 3, 5]

    def test_the_callers_arrays_stay_as_they_are(self, options):
        for pool, kernel in ((X.copy(), None), (gaussian(X, X, 1), Precomputed())):
            labelled = np.array([9, 2])
            pool.flags.writeable = labelled.flags.writeable = False
            assert len(picks(pool, kernel=kernel, labelled=labelled, **options)) == 8


def test_the_seed_drives_chance():
    for strategy in ("random", "kmeans"):
        assert picks(X, strategy=strategy, seed=1) == picks(X, strategy=strategy, seed=1)
        assert picks(X, strategy=strategy, seed=1) != picks(X, strategy=strategy, seed=2)


def test_a_frame_gives_positions_whatever_its_index():
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert picks(frame.set_axis([7, 3] * 30)) == picks(frame) == picks((X - X.mean(axis=0)) / X.std(axis=0))


@pytest.mark.parametrize("strategy", CRITERIA)
def test_ties_go_to_the_lowest_row(strategy):
    assert picks(np.eye(9), 9, strategy=strategy, kernel=Precomputed()) == list(range(9))
    angles = np.arange(200) * np.pi / 100
    circle = np.c_[np.cos(angles), np.sin(angles)]
    assert (
        picks(circle, 1, strategy=strategy, n_jobs=1) == picks(circle, 1, strategy=strategy, n_jobs=2) == [0]
    )


def test_only_the_papers_learner_picks_copies():
    varied = np.random.default_rng(0).normal(size=(801, 5))
    pool = np.r_[varied[:800], np.tile(varied[800], (200, 1))]
    assert sum(row >= 800 for row in picks(pool, 50)) == 1
    assert sum(row >= 800 for row in picks(pool, 50, labelled=[900])) == 0
    assert [row for row in picks(pool, 50, strategy="nuclear") if row >= 800] == list(range(800, 810))


def test_kcenter_is_kennard_stone():
    distances = cdist(X, X)
    expected = sorted(np.unravel_index(distances.argmax(), distances.shape))
    while len(expected) < 12:
        expected.append(distances[expected].min(axis=0).argmax())
    assert picks(X, 12, strategy="kcenter") == expected
    assert picks(X, 7, strategy="kcenter", labelled=expected[:5]) == expected[5:]
    assert picks(X @ X.T, 12, strategy="kcenter", kernel=Precomputed()) == expected


def test_kmeans_takes_the_middle_of_each_cluster_that_has_no_label():
    pool = np.array([0, 1, 2, 100, 101, 102, 103, 104, 200, 201, 202.5])[:, None]
    assert picks(pool, 3, strategy="kmeans")[0] == 5
    assert sorted(picks(pool, 2, strategy="kmeans", labelled=[3])) == [1, 9]


def test_a_selection_records_what_ran_and_survives_pickling():
    pool = X.copy()
    selection = nucal.select(pool, 4, strategy="nuclear", kernel=lambda A, B: A @ B.T, refine=2)
    pool[:] = 0
    assert (selection.strategy, selection.solver, selection.refined) == ("nuclear", "exact", True)
    assert selection.objective[-1] == pytest.approx(
        nucal.divergence(X, selection.indices, kernel=Linear()).value
    )
    plain = nucal.select(X, 4, strategy="mmd")
    assert pickle.loads(pickle.dumps(plain)).objective.tolist() == plain.objective.tolist()
    assert nucal.select(X, 4, strategy="kcenter").objective is None


def with_value(value):
    pool = X.copy()
    pool[17, 2] = value
    return pool


@pytest.mark.parametrize(
    ("pool", "budget", "options", "message"),
    [
        (with_value(np.nan), 3, {}, "NaN at row 17, column 2"),
        (sparse.csc_array(with_value(np.inf)), 3, {}, "infinity at row 17, column 2"),
        (np.ma.masked_invalid(with_value(np.nan)), 3, {}, "NaN at row 17, column 2"),
        (np.empty((0, 3)), 1, {}, "empty"),
        ([], 1, {}, "empty"),
        (X[:, 0], 1, {}, r"shape \(60,\).*reshape"),
        (X * 1j, 1, {}, "complex"),
        (X * 1e200, 1, {}, "too large"),
        (X, -1, {}, "budget is -1"),
        (X, 2.5, {}, "budget is 2.5"),
        (X, True, {}, "budget is True"),
        (X, 59, {"labelled": [1, 2]}, "Cannot pick 59 rows: only 58.*58 or less"),
        (X, 3, {"labelled": [60]}, "holds 60, but the pool has 60 rows"),
        (X, 3, {"candidates": [-1]}, "holds -1"),
        (X, 3, {"labelled": [1.5]}, "not whole"),
        (X, 3, {"labelled": [4, 4]}, "row 4 more than once"),
        (X, 3, {"candidates": X[:, 0] > 0}, "flatnonzero"),
        (X, 3, {"strategy": "nucular"}, "Did you mean 'nuclear'"),
        (X, 3, {"solver": "exakt"}, "Did you mean 'exact'"),
        (X, 3, {"task": "regress"}, "Did you mean 'regression'"),
        (X, 3, {"kernel": "gausian"}, "Did you mean 'gaussian'"),
        (X, 3, {"kernel": Gaussian}, r"Call it: Gaussian\(\)"),
        (X, 3, {"refine": -1}, "sweeps.* is -1"),
        (X, 3, {"strategy": "kmeans", "refine": True}, "no criterion to refine"),
        (X, 3, {"seed": -1}, "seed is -1"),
        (X, 3, {"n_jobs": 0}, "jobs.* is 0"),
        (X, 3, {"target": X[:, :2]}, "2 columns.*4"),
        (X, 3, {"kernel": Precomputed()}, "square.*60 x 4"),
        (np.triu(np.ones((4, 4))), 2, {"kernel": Precomputed()}, r"not symmetric: entry \(0, 1\)"),
        (cdist(X, X), 3, {"kernel": Precomputed()}, "not positive semi-definite"),
        (X, 3, {"kernel": cdist}, "not positive semi-definite"),
        (X @ X.T, 3, {"kernel": Precomputed() + Linear()}, "Combine the matrices"),
    ],
)
def test_bad_input_names_cause_and_cure(pool, budget, options, message):
    with pytest.raises(InputError, match=message):
        nucal.select(pool, budget, **options)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "empty"),
        ([99], {}, "holds 99"),
        ([1], {"criterion": "mdd"}, "Did you mean 'mmd'"),
        ([1, 2], {"weights": [1]}, "for 2 rows"),
        ([1, 2], {"weights": [1, -1]}, "-1.0 at position 1"),
    ],
)
def test_divergence_refuses_bad_input(rows, options, message):
    with pytest.raises(InputError, match=message):
        nucal.divergence(X, rows, **options)


@pytest.mark.parametrize("strategy", ["auto", "nuclear", "discrepancy", "mmd", "variance", "coverage"])
def test_kernel_values_of_any_size_give_the_same_picks_or_are_refused(strategy):
    rows = np.random.default_rng(0).normal(size=(30, 4))

    def picks(scale):
        return nucal.select(rows * scale, 3, strategy=strategy, kernel="linear").indices.tolist()

    assert picks(1e-45) == picks(1) == picks(1e45)
    for scale, word in ((1e100, "large"), (1e-100, "small")):
        with pytest.raises(nucal.InputError, match=f"too {word}"):
            picks(scale)


@pytest.mark.parametrize("function", [len, lambda a, b: a @ b, lambda A, B: "x"])
def test_a_function_that_gives_no_matrix_of_pairs_is_refused(function):
    with pytest.raises(nucal.InputError, match="matrix of all pairs"):
        nucal.select(np.arange(12.0).reshape(6, 2), 2, kernel=function)
