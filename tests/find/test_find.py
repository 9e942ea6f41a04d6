import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nucal
from nucal import InputError
from nucal.features.encoded import encode
from nucal.find.aim import read_aim
from nucal.find.classes import View, class_scores, ridge_duals, views_of
from nucal.find.highest import _OPTIMISM, Process, _surprise, believer, upper_bounds
from nucal.find.picks import run_find
from nucal.kernels import Gaussian
from nucal.messages import TableWarning
from nucal.pools import ArrayPool

NO_ROWS = np.empty(0, np.intp)


def picks(encoded, budget, rows, labels, find, describe=None, **settings):
    request = encoded.request(budget, np.asarray(rows, np.intp), labels, **settings)
    return run_find(request, encoded, find, describe).indices


def with_rare_cluster(count=400):
    X = np.random.default_rng(0).normal(size=(count, 5))
    X[:20] = 0.3 * X[:20] + 3
    return X


def papers(count=200):
    """The first twelve are about otters."""
    rng = np.random.default_rng(0)
    common = ["".join(rng.choice(list("bcdfgaiu"), 7)) for _ in range(150)]
    texts = [" ".join(rng.choice(common, 20)) for _ in range(count)]
    texts[:12] = [f"{text} River otters hunting {text[:7]}" for text in texts[:12]]
    return pd.DataFrame({"title": [" ".join(rng.choice(common, 5)) for _ in texts], "abstract": texts})


def test_duals_solve_weighted_ridge_with_an_intercept():
    rng = np.random.default_rng(0)
    X, targets, weights = rng.normal(size=(30, 8)) / 3, rng.random(30) < 0.3, rng.random(30)
    design = np.column_stack([X, np.ones(30)])
    normal = design.T @ (weights[:, None] * design) + np.diag([1] * 8 + [0])
    expected = np.linalg.solve(normal, design.T @ (weights * targets))[:-1]
    duals = ridge_duals([sparse.csr_array(X[:, :3]), X[:, 3:]], targets, weights)
    assert X.T @ duals == pytest.approx(expected, abs=3e-3)


def test_scores_match_kernel_ridge_on_the_summed_kernel():
    rng = np.random.default_rng(1)
    X, Z, rows, is_sought = (
        rng.normal(size=(80, 3)),
        rng.normal(size=(80, 4)),
        np.arange(25),
        np.arange(25) < 5,
    )
    K = 0.5 * Gaussian(1.0)(X) + 0.1 * Z @ Z.T
    weights = 25 * np.where(is_sought, 0.5 / 5, 0.02 / 20)
    system = np.block([[K[:25, :25] + np.diag(1 / weights), np.ones((25, 1))], [np.ones(25), 0]])
    duals = np.linalg.solve(system, np.append(is_sought, 0))[:-1] * np.where(is_sought, 1, 2 / 3)
    near = Gaussian(1.0)(X, X[:25])
    mean = 0.5 * near @ np.linalg.solve(near[:25], near.mean(axis=0)) + 0.1 * Z @ Z.mean(axis=0)
    views = [View(ArrayPool(X), 0.5, Gaussian(1.0)), View(ArrayPool(Z), 0.1)]
    scores = class_scores(views, rows, is_sought, None, rng)
    assert scores == pytest.approx(K[:, :25] @ duals - duals.sum() * mean, abs=5e-3)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("rows", "labels"), [([0], ["a"]), ([0, 50, 60, 70], ["a", "b", "c", None])])
def test_one_example_leads_to_its_cluster(form, rows, labels):
    assert set(picks(encode(form(with_rare_cluster())), 19, rows, labels, "a")) == set(range(1, 20))


@pytest.mark.parametrize("find", [1, "highest"])
def test_blocks_and_gram_matrices_give_the_same_picks(find):
    array = pytest.importorskip("dask.array")
    X, rows, labels = with_rare_cluster(120), [0, 30, 40, 50], [1, 0, -1, 0]
    assert (
        picks(encode(array.from_array(X, (17, 5))), 9, rows, labels, find)
        == picks(encode(X), 9, rows, labels, find)
    ).all()
    by_matrix = picks(encode(Gaussian(3.0)(X), kernel="precomputed"), 9, rows, labels, find)
    assert (by_matrix == picks(encode(X, kernel=Gaussian(3.0)), 9, rows, labels, find)).all()


@pytest.mark.parametrize("find", [1, "highest"])
def test_only_free_rows_are_picked(find):
    limits = {"candidates": np.arange(0, 400, 2), "excluded": np.array([2, 4])}
    found = picks(encode(with_rare_cluster()), 194, [0, 6, 50, 60], [1, None, 0, 0], find, **limits)
    assert sorted(found) == sorted(set(range(8, 400, 2)) - {50, 60})


def test_with_no_example_it_explores_by_the_default_strategy():
    X = with_rare_cluster()
    expected = nucal.select(X, 5, labelled=[50], task="classification").indices
    encoded = encode(X)
    assert (picks(encoded, 5, [50], [0], 1) == expected).all()


def test_rows_that_cannot_be_told_apart_come_in_random_order():
    assert picks(encode(np.ones((500, 2))), 50, [0, 1], [1, 0], 1).mean() > 150


def test_text_is_found_from_examples_or_from_a_description():
    encoded = encode(papers())
    assert (picks(encoded, 9, [0, 1, 2, 50], list("yyyn"), "y") < 12).sum() >= 8
    assert set(picks(encoded, 12, [], [], "y", "an otter that hunts")) == set(range(12))
    assert set(picks(encoded, 11, [0, 50], list("yn"), "y", "river otters")) == set(range(1, 12))
    assert views_of(encoded) is views_of(encoded)
    with pytest.warns(TableWarning, match="No word of the description"):
        picks(encoded, 3, [], [], "y", "zebra")


def test_other_columns_count_beside_text():
    frame = papers().assign(size=np.where(np.arange(200) >= 180, 9.0, np.linspace(0, 1, 200)))
    assert picks(encode(frame), 15, [195, 196, 197, 198, 199, 20, 30], list("yyyyynn"), "y").min() >= 180


def test_text_without_spaces_and_empty_cells():
    from nucal.features.options import EncodeOptions

    texts = [
        "水獭在河里捕鱼",
        "河里的水獭很多",
        "今天股票上涨",
        "股票市场下跌",
        "",
        None,
        "!!!",
        *map(str, range(30)),
    ]
    encoded = encode(pd.DataFrame({"note": texts}), options=EncodeOptions(text="note"))
    assert picks(encoded, 1, [0, 2], [1, 0], 1).tolist() == [1]
    assert set(picks(encoded, 2, [], [], 1, "股票")) == {2, 3}


@pytest.mark.parametrize(
    ("find", "labels", "expected"),
    [
        ("1", [1, 0, 1.0], [True, False, True]),
        (1, ["1.0", "0", "2"], [True, False, False]),
        (" SPAM", ["spam", "ham", "Spam"], [True, False, True]),
        ("true", [True, False], [True, False]),
        ("07", ["07", "7"], [True, False]),
        ("highest", ["highest", "low"], [True, False]),
        ("lowest", ["3", 1, None, 2.5], [3, 1, 2.5]),
        ("relevant", ["irrelevant", "not relevant"], [False, False]),
        ("include", ["exclude"], [False]),
    ],
)
@pytest.mark.filterwarnings("error", "ignore::nucal.messages.Note")
def test_the_class_is_matched_as_a_person_means_it(find, labels, expected):
    assert read_aim(find, labels, len(labels)).values.tolist() == expected


@pytest.mark.parametrize(
    ("find", "labels", "hint"),
    [("biling", ["billing", "x"], "'billing'"), ("yes", [0, 1], "are 0, 1"), ("higest", [1, 2], "'highest'")],
)
def test_a_likely_slip_gets_a_warning(find, labels, hint):
    with pytest.warns(TableWarning, match=hint):
        read_aim(find, labels, len(labels))


@pytest.mark.parametrize(
    ("find", "labels", "describe", "message"),
    [
        ("", [0, 1], None, "Cannot find"),
        (["a"], [0, 1], None, "Cannot find"),
        ("highest", ["a", "b"], None, "needs measurements"),
        ("best", [0.5, 1.5], None, "are measurements"),
        ("highest", [0.5, 1.5], "big", "not the highest"),
        (1, [0, 1], "big", "text column"),
        (1, [0, 1], " ", "some words"),
    ],
)
def test_bad_requests_are_refused(find, labels, describe, message):
    with pytest.raises(InputError, match=message):
        picks(encode(with_rare_cluster()), 2, [0, 1], labels, find, describe)


def test_bounds_match_the_posterior_by_definition():
    X = np.random.default_rng(0).normal(size=(60, 3))
    request = encode(X, kernel=Gaussian(1.5)).request(1, np.arange(15))
    process = Process.of(request, np.arange(15), X[:15, 0])
    K = 1 + process.kernel(X)
    solved = np.linalg.solve(K[:15, :15] + process.noise * np.eye(15), K[:15])
    means, bounds = upper_bounds(request, process)
    assert means == pytest.approx(K[:, :15] @ process.heights)
    assert np.corrcoef(means[:15], X[:15, 0])[0, 1] > 0.95
    assert (bounds - means)[15:] == pytest.approx(_OPTIMISM * np.sqrt(np.diag(K - K[:, :15] @ solved))[15:])


def test_the_gradient_of_the_weights_matches_differences():
    from scipy.optimize import approx_fprime

    rng = np.random.default_rng(0)
    X, logs = rng.normal(size=(12, 3)), rng.normal(size=3)
    fixed = np.array([Gaussian(1.0)(X), X @ X.T]), rng.normal(size=12), np.zeros(3)
    differences = approx_fprime(logs, lambda at: _surprise(*fixed, at)[0])
    assert _surprise(*fixed, logs)[1] == pytest.approx(differences, abs=1e-4)


def test_each_pick_has_the_highest_bound_given_those_before():
    rng = np.random.default_rng(0)
    K, means, before = Gaussian(1.0)(rng.normal(size=(40, 2))), rng.normal(size=40) / 5, [0, 1]
    for pick in believer(means, K, 0.1, np.eye(40, dtype=bool), 2, 8):
        solved = np.linalg.solve(K[np.ix_(before, before)] + 0.1 * np.eye(len(before)), K[before])
        bounds = means + _OPTIMISM * np.sqrt(np.diag(K - K[:, before] @ solved))
        assert pick == max(set(range(40)) - set(before), key=lambda row: bounds[row])
        before.append(pick)


@pytest.mark.parametrize(("find", "sign", "scale"), [("highest", 1, 1e-30), ("lowest", -1, 1e30)])
def test_a_few_rounds_find_the_best_rows(find, sign, scale):
    X = np.random.default_rng(0).normal(size=(800, 4))
    y, rows, encoded = -((X[:, :2] - 1) ** 2).sum(axis=1), NO_ROWS, encode(X + 1e6)
    for _ in range(4):
        rows = np.append(rows, picks(encoded, 20, rows, sign * scale * y[rows], find))
    assert np.isin(np.argsort(-y)[:20], rows).sum() >= 17


def test_a_batch_avoids_near_copies_of_itself_and_of_pending_rows():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 6)), 10, axis=0) + 0.01 * rng.normal(size=(1000, 6))
    rows, encoded = np.arange(0, 400, 10), encode(X)
    first = picks(encoded, 10, rows, X[rows, 0], "highest")
    second = picks(encoded, 10, [*rows, *first], [*X[rows, 0], *[None] * 10], "highest")
    assert len({*first // 10, *second // 10}) == 20
    assert X[first, 0].mean() > 1


@pytest.mark.parametrize("find", [1, "highest"])
def test_of_two_equal_rows_the_cheaper_is_picked(find):
    X, costs = np.tile(with_rare_cluster(100), (2, 1)), np.repeat([50.0, 1.0], 100)
    found = picks(encode(X), 8, [0, 1, 50, 60, 70], [1, 1, 0, 0, 0], find, costs=costs)
    assert ((found >= 100) & (found < 120)).all()
