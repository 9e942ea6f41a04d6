import numpy as np
import pytest
from scipy import sparse
from scipy.stats import chisquare

from nucal.features.encoded import encode
from nucal.kernels import Precomputed, Tanimoto
from nucal.selection.holdout import draw_holdout, equal_cells

NONE = np.empty(0, np.intp)


def clusters(count=10, size=30):
    rng = np.random.default_rng(0)
    names = rng.permutation(np.repeat(np.arange(count), size))
    return 10 * np.eye(count)[names] + rng.random((len(names), count)), names


def test_every_free_row_is_as_likely_as_any_other_in_every_place():
    # A tight cluster, a loose one and an outlier, with a count that does not divide the free rows.
    X = np.r_[np.zeros(7), np.arange(5.0), 1000][:, None]
    encoded, seen = encode(X), np.zeros((3, 13))
    for seed in range(250):
        request = encoded.request(0, np.array([2]), excluded=np.array([9]), seed=seed)
        drawn = draw_holdout(request, 3)
        assert len(set(drawn)) == 3
        seen[np.arange(3), drawn] += 1
    assert not seen[:, [2, 9]].any()
    seen = np.delete(seen, [2, 9], axis=1)
    assert min(chisquare(counts).pvalue for counts in (*seen, seen.sum(axis=0))) > 0.005


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "tanimoto", "huge"])
def test_each_cluster_gets_its_share(form):
    X, names = clusters()
    encoded = {
        "dense": lambda: encode(X),
        "sparse": lambda: encode(sparse.csr_array(X)),
        "precomputed": lambda: encode(X @ X.T, kernel=Precomputed()),
        "tanimoto": lambda: encode(X, kernel=Tanimoto()),
        "huge": lambda: encode(X * 1e100),
    }[form]()
    drawn = draw_holdout(encoded.request(0, NONE), 20)
    assert np.bincount(names[drawn]).tolist() == [2] * 10


def test_the_first_rows_are_spread_too():
    encoded = encode(np.arange(400.0)[:, None])
    errors = [draw_holdout(encoded.request(0, NONE, seed=seed), 20)[:8].mean() - 199.5 for seed in range(20)]
    assert np.mean(np.square(errors)) < 0.8 * np.arange(400).var() / 8


@pytest.mark.parametrize(("cells", "size"), [(2, 2), (7, 3), (140, 2)])
def test_cells_share_out_all_rows_equally(cells, size):
    rng = np.random.default_rng(0)
    found = equal_cells(rng.normal(size=(cells * size, 3)), size, rng)
    assert found.shape == (cells, size)
    assert sorted(found.ravel()) == list(range(cells * size))


@pytest.mark.parametrize("count", [0, 1, 5, 11, 20])
def test_identical_rows_and_any_count(count):
    assert len(set(draw_holdout(encode(np.ones((20, 2))).request(0, NONE), count))) == count
