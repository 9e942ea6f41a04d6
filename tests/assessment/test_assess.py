import numpy as np
import pytest
from scipy import sparse

import nucal
from nucal import InputError
from nucal.assessment import assess
from nucal.kernels import Gaussian, Linear, Precomputed
from nucal.selection import chance

rng = np.random.default_rng(0)
X = np.vstack([rng.normal(size=(80, 2)), rng.normal(12, 0.3, size=(20, 2))])
AMOUNTS = np.sin(X[:, 0])
PICKS = nucal.select(X, 12, strategy="nuclear").indices


def linear_nuclear(pool, rows):
    return np.abs(np.linalg.eigvalsh(pool.T @ pool / len(pool) - pool[rows].T @ pool[rows] / len(rows))).sum()


def test_chosen_rows_beat_random_ones_and_more_would_help():
    found = nucal.assess(X, PICKS, labels=AMOUNTS[PICKS])
    for criterion, value in found.divergences.items():
        assert value == pytest.approx(nucal.divergence(X, PICKS, criterion=criterion).value)
        assert found.percentiles[criterion] <= 5
    assert found.random_equivalent > 20
    assert [gain.labels for gain in found.gains] == [3, 6, 12]
    assert (
        0.2
        < found.gains[-1].share
        == pytest.approx(1 - found.gains[-1].divergence / found.divergences["nuclear"], abs=1e-3)
    )
    assert found.trend.with_all == nucal.predict(X, PICKS, AMOUNTS[PICKS]).leave_one_out.value
    assert found.trend.with_all < found.trend.with_half
    assert not found.is_estimate
    assert "estimated" not in " ".join(found.summary())


@pytest.mark.parametrize("seed", range(3))
def test_the_comparison_with_random_sets_matches_a_plain_simulation(seed):
    generator = np.random.default_rng(seed)
    pool = generator.normal(size=(300, 12))
    found = nucal.assess(pool, range(20), kernel=Linear(), seed=seed)

    def simulated(size):
        return np.array(
            [linear_nuclear(pool, generator.choice(300, size, replace=False)) for _ in range(200)]
        )

    own = linear_nuclear(pool, np.arange(20))
    assert found.percentiles["nuclear"] == pytest.approx(100 * np.mean(simulated(20) < own), abs=20)
    assert simulated(found.random_equivalent).mean() == pytest.approx(own, rel=0.08)
    for size, value, random in zip(found.curve.sizes, found.curve.values, found.curve.random, strict=True):
        assert size > 20 or value == pytest.approx(linear_nuclear(pool, np.arange(size)), rel=1e-3)
        assert size < 5 or random == pytest.approx(simulated(size).mean(), rel=0.15)


def test_a_large_pool_is_estimated():
    pool = np.random.default_rng(0).normal(size=(30_000, 3))
    rows = nucal.select(pool[:600], 30, strategy="nuclear", kernel=Linear()).indices
    found = nucal.assess(pool, rows, kernel=Linear())
    assert found.is_estimate
    assert found.divergences["nuclear"] == pytest.approx(linear_nuclear(pool, rows), abs=0.03)
    assert "(estimated)" in found.summary()[0]
    assert found.random_equivalent > 100


def test_rows_are_worth_their_number_where_all_sets_are_alike():
    found = nucal.assess(np.arange(5000.0)[:, None], range(20), kernel=Gaussian(0.01))
    assert found.random_equivalent == 20
    assert set(found.percentiles.values()) == {50}


def test_a_missed_cluster_is_the_first_region():
    found = nucal.assess(X, range(15))
    assert found.regions[0].row >= 80
    assert found.regions[0].share == pytest.approx(0.2)
    assert found.regions[0].remoteness > 3
    assert found.percentiles["nuclear"] > 80
    assert found.random_equivalent < 13


def test_a_target_takes_the_pools_place():
    found = nucal.assess(X, range(80, 90), target=X[80:] + 0.01)
    assert found.divergences["mmd"] == pytest.approx(
        nucal.divergence(X, range(80, 90), criterion="mmd", target=X[80:] + 0.01).value
    )
    assert (found.percentiles["nuclear"], found.random_equivalent, found.is_extrapolated) == (0, 100, True)


def test_bounds_rest_on_the_rows_that_have_labels_and_are_called_vacuous():
    found = nucal.assess(X, PICKS, labels=[*AMOUNTS[PICKS[:8]], None, np.nan, "", None], regularisation=0.01)
    expected = nucal.theory.bounds(X, PICKS[:8], labels=AMOUNTS[PICKS[:8]], regularisation=0.01)
    assert [bound.value for bound in found.bounds] == pytest.approx([bound.value for bound in expected])
    assert [line for line in found.summary() if "vacuous" in line] == [
        "All four bounds on kernel ridge's mean squared error are vacuous."
    ]
    assert "blank labels (4)" in " ".join(found.notes)


def test_sparse_rows_and_a_gram_matrix_give_the_same_findings():
    kernel, labels = Gaussian(2.0), np.where(AMOUNTS[PICKS] > 0, "up", "down")
    expected = nucal.assess(X, PICKS, labels=labels, kernel=kernel).summary()
    for data, used in [(sparse.csr_array(X), kernel), (kernel(X), Precomputed())]:
        assert nucal.assess(data, PICKS, labels=labels, kernel=used).summary() == expected


@pytest.mark.parametrize(
    ("pool", "rows", "kernel"),
    [
        (X[:9], range(9), None),
        (np.ones((6, 2)), [1, 2], None),
        (X[:1], [0], None),
        (np.zeros((4, 2)), [0], Linear()),
    ],
)
def test_nothing_is_left_to_gain_once_the_rows_match_the_pool(pool, rows, kernel):
    found = nucal.assess(pool, rows, labels=["same"] * len(rows), kernel=kernel)
    assert found.divergences["nuclear"] == pytest.approx(0, abs=1e-9)
    assert found.percentiles["nuclear"] == 50
    assert (found.regions, found.gains, found.trend) == ((), (), None)
    assert "nan" not in " ".join(found.summary()).split()
    assert "all the same" in found.bounds.remarks[0]


def test_more_labels_never_promise_less():
    for seed in range(6):
        pool = np.random.default_rng(seed).uniform(size=(30, 1))
        shares = [gain.share for gain in nucal.assess(pool, nucal.select(pool, 10).indices).gains]
        assert [0, *shares] == sorted([0, *shares])


def test_very_many_rows_of_a_large_pool_are_sampled(monkeypatch):
    monkeypatch.setattr(assess, "MOST_ROWS", 15)
    monkeypatch.setattr(assess, "EXACT_ROWS", 50)
    found = nucal.assess(X, range(60), labels=AMOUNTS[:60])
    assert found.is_estimate
    assert "Only a random 15 of the 60" in found.notes[0]
    assert found.trend.with_all == nucal.predict(X, range(60), AMOUNTS[:60]).leave_one_out.value


def test_it_opens_with_the_holdouts_score_and_names_a_wrong_label():
    rows, held = np.arange(0, 100, 2), np.arange(0, 100, 10)
    labels = np.where(rows >= 80, "far", "near")
    labels[rows == 14] = "far"
    found = nucal.assess(X, rows, labels=labels, holdout=held)
    predicted = nucal.predict(X, rows, labels, holdout=held)
    assert (found.holdout, found.leave_one_out) == (predicted.holdout, predicted.leave_one_out)
    assert found.summary()[0] == str(predicted.holdout)
    assert found.rows.tolist() == np.setdiff1d(rows, held).tolist()
    assert found.suspects.tolist() == predicted.suspects.tolist()
    assert found.suspects[0] == 14
    assert any("worst first: row 14" in line for line in found.summary())
    assert found.learning_curve.counts[-1] == 40
    assert found.confidence == pytest.approx(np.delete(predicted.confidence, rows).mean())
    assert found.zero_one_gap == pytest.approx(nucal.theory.zero_one_gap(X, found.rows))
    assert found.unseen_chance == 0


def test_classes_seen_once_give_the_chance_of_unseen_ones():
    found = nucal.assess(X, range(10), labels=[*"aaaabbbcd", None])
    assert found.unseen_chance == pytest.approx(2 / 9)
    assert "That holds for random rows" in " ".join(found.summary())
    measured = nucal.assess(X, PICKS, labels=AMOUNTS[PICKS])
    assert (measured.unseen_chance, measured.zero_one_gap, measured.confidence) == (None, None, None)


def test_many_rows_are_compared_with_random_ones_in_a_basis_of_their_own(monkeypatch):
    monkeypatch.setattr(chance, "APART_ROWS", 10)
    pool = np.random.default_rng(0).normal(size=(5000, 8))
    rows = nucal.select(pool[:300], 40, strategy="mmd", kernel=Linear()).indices
    found = nucal.assess(pool, rows, kernel=Linear())
    assert found.divergences["nuclear"] == pytest.approx(linear_nuclear(pool, rows), rel=1e-3)
    random = np.mean([linear_nuclear(pool, np.arange(start, start + 40)) for start in range(0, 5000, 40)])
    assert found.curve.random[found.curve.sizes == 40] == pytest.approx(random, rel=0.15)
    assert "share most of their rows" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "nothing to assess"),
        ([0], {"holdout": [1]}, "not among `rows`"),
        ([0, 0], {}, "more than once"),
        ([0, 1], {"labels": [1]}, "1 labels for 2 rows"),
        ([0], {"regularisation": -1}, "regularisation is -1"),
    ],
)
def test_bad_input(rows, options, message):
    with pytest.raises(InputError, match=message):
        nucal.assess(X, rows, **options)
