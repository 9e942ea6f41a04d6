import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from nucal import InputError
from nucal.pools import ArrayPool, forced_repeats
from nucal.tables.formats import arrays
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions


@pytest.fixture
def _large(monkeypatch):
    monkeypatch.setattr("nucal.tables.formats.source.HELD_BYTES", 0)
    monkeypatch.setattr(arrays, "BLOCK_VALUES", 200)
    monkeypatch.setattr(arrays, "_SEEK_BYTES", 50)


@pytest.mark.usefixtures("_large")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["<f4", ">f8", "<i2", "?"])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_large_npy_file_gives_its_rows(order, kind, transpose):
    rng = np.random.default_rng(0)
    matrix = rng.integers(0, 4, (150, 7)).astype(kind, order=order)
    np.save("t.npy", matrix)
    pool = pickle.loads(pickle.dumps(read_table("t.npy", ReadOptions(transpose=transpose)).pool))
    matrix = matrix.T if transpose else matrix
    assert isinstance(pool, arrays.NpyPool)
    assert np.array_equal(np.vstack(list(pool.map(lambda block, _: block))), matrix)
    for count in (0, 1, 9, 400):
        rows = rng.integers(len(matrix), size=count)
        assert np.array_equal(pool.take(rows), matrix[rows])


@pytest.mark.usefixtures("_large")
def test_a_npy_file_that_is_rewritten_in_use_is_named():
    np.save("t.npy", np.ones((5000, 8)))
    pool = read_table("t.npy").pool
    sums = pool.map(lambda block, _: (np.save("t.npy", np.ones((2, 8))), block.sum())[1])
    assert next(sums) == 200
    for use in (lambda: next(sums), lambda: pool.take([4999])):
        with pytest.raises(InputError, match="changed while it was in use"):
            use()


@pytest.mark.parametrize("seed", range(5))
def test_rows_have_equal_hashes_if_they_are_equal(seed):
    rows = np.random.default_rng(seed).choice([0.0, -0.0, 1, -1, 2, 1e300], (400, 3))
    for form in (rows, sparse.csr_array(rows)):
        hashes = ArrayPool(form).fingerprints()
        assert np.array_equal(hashes[:, None] == hashes, (rows[:, None] == rows).all(axis=2))


def test_repeats_are_named_only_if_they_are_forced():
    pool = ArrayPool([[0.0], [0], [0], [1], [1], [2]])

    def warned(picks, labelled=(), free=range(6)):
        return forced_repeats(pool, np.array(picks), np.array(labelled, int), lambda: np.array(free))

    assert warned([0, 3, 5]) == warned([0, 1]) == []
    assert "Only 3 of the 6 rows" in warned([0, 1, 3, 5])[0]
    assert "Only 1 of the 3 rows" in warned([0, 1], free=range(3))[0]
    assert "1 of the 3 picks" in warned([1, 3, 5], [0], range(1, 6))[0]


def test_the_command_says_how_few_rows_are_distinct(run):
    shutil.copy(Path(__file__).parents[1] / "cases" / "dups.csv", ".")
    assert "Warning: Only 2 of the" in run("select dups.csv --budget 6").err
    assert "Warning" not in run("select dups.csv --budget 2").err
