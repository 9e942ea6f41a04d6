import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nucal
from nucal import InputError, compare
from nucal.kernels import Gaussian, Precomputed

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3))
Y = np.sin(X[:, 0]) + X[:, 1]
CLASSES = np.where(Y > 0, "yes", "no")
QUICK = {"budgets": [4, 9], "repeats": 2, "random_draws": 1, "extra_budgets": (), "strategies": ["mmd"]}

NAN_FROM_ANY = {"func": np.asarray, "inverse_func": lambda y: y * np.nan, "check_inverse": False}


def run(rows=X, labels=Y, **options):
    return compare(rows, labels, **QUICK | options)


def next_rows(X, budget, *, labelled, labels, seed):
    return np.arange(len(labelled), len(labelled) + budget)


@pytest.mark.parametrize("strategy", ["nuclear", "mmd", "discrepancy", "kcenter", "kmeans", "auto"])
def test_errors_are_those_of_doing_it_by_hand(strategy):
    result = run(strategies=[strategy], seed=3, max_pool=50, max_test=20)
    assert result.strategies == ("random", strategy)
    for repeat in range(2):
        order = np.random.default_rng([3, repeat]).permutation(100)
        test, pool = order[:35][:20], order[35:][:50]
        for place, budget in enumerate([4, 9]):
            picks = nucal.select(X[pool], budget, strategy=strategy, task="regression", seed=3000009 + repeat)
            rows = pool[picks.indices]
            error = np.mean((nucal.KernelRidge().fit(X[rows], Y[rows]).predict(X[test]) - Y[test]) ** 2)
            assert result.errors[0, 1, repeat, place] == pytest.approx(error)


def test_a_callable_sees_the_pool_and_only_the_labels_it_has_paid_for():
    calls = []

    def spy(X, budget, *, labelled, labels, seed):
        calls.append((X.copy(), budget, labelled.tolist(), labels.tolist(), seed))
        X[:] = 0
        return list(range(len(labelled), len(labelled) + budget))

    rows = X.astype(np.float32)
    run(rows, CLASSES, strategies=[spy], budgets=[2, 8], rounds=3, repeats=1, seed=1)
    pool = np.random.default_rng([1, 0]).permutation(100)[35:]
    assert [(call[1], len(call[2])) for call in calls] == [(1, 0), (1, 1), (3, 0), (3, 3), (2, 6)]
    for seen, _, labelled, labels, seed in calls:
        np.testing.assert_array_equal(seen, rows[pool], strict=True)
        assert (labels, seed) == (CLASSES[pool[labelled]].tolist(), 1000003)


def test_label_driven_names_take_five_rounds(monkeypatch):
    sizes = []

    def recording(name, task, kernel, X, budget, **options):
        sizes.append(budget)
        return next_rows(X, budget, **options)

    monkeypatch.setattr("nucal.experiments.compare._built_in", recording)
    run(strategies="adaptive", budgets=10, repeats=1)
    assert sizes == [2] * 5


def test_several_models_are_scored_on_the_same_picks():
    both = run(labels=CLASSES, model={"ours": None, "logistic": LogisticRegression()}, budgets=[1, 9])
    alone = run(labels=CLASSES, model=LogisticRegression(), budgets=[1, 9])
    assert both.curve("mmd", model="logistic").mean == pytest.approx(alone.curve("mmd").mean)
    assert (both.task, both.models) == ("classification", ("ours", "logistic"))
    assert both.to_frame().query("model == 'logistic'").error.tolist() == alone.errors.ravel().tolist()


def test_the_model_settles_the_task_and_whole_pools_tie():
    result = run(labels=(Y > 0).astype(int), model=Ridge(), budgets=[65], repeats=3)
    assert result.task == "regression"
    assert result.win_tie_loss("mmd") == (0, 1, 0)
    assert result.ratio("mmd").value == pytest.approx(1)
    assert result.labels_saved("mmd")[0].saved == 0


def test_sparse_rows_and_gram_matrices_give_the_same_errors():
    kernel = Gaussian(2)
    expected = run(kernel=kernel).errors
    assert run(sparse.csr_array(X), kernel=kernel).errors == pytest.approx(expected)
    assert run(kernel(X), kernel=Precomputed()).errors == pytest.approx(expected)


def test_a_frame_is_read_by_position():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": CLASSES}, index=np.zeros(100, int))
    result = run(frame, pd.Series(Y, index=frame.index))
    assert result.errors == pytest.approx(run(nucal.Encoder().fit_transform(frame)).errors, rel=1e-4)


def test_good_picks_save_labels_and_the_summary_says_so():
    centres = 10 * np.eye(8)
    classes = np.arange(240) % 8
    rows = centres[classes] + np.random.default_rng(0).normal(size=(240, 8)) / 4
    options = {"budgets": [4, 8], "model": KNeighborsClassifier(1), "repeats": 5, "random_draws": 3}
    result = compare(rows, classes, strategies=["nuclear"], **options)
    assert result.random_budgets.tolist() == [2, 4, 8, 16, 24]
    assert result.win_tie_loss("nuclear").losses == 0
    assert result.curve("nuclear", against="random").high[1] < 0
    saving = result.labels_saved("nuclear")[1]
    assert (saving.relation, saving.random_labels, saving.high) == ("more than", 24, np.inf)
    assert "> 16" in str(result)


@pytest.mark.slow
def test_workers_do_not_change_the_numbers():
    options = {"strategies": ["kmeans", lambda *a, **k: np.arange(a[1])], "model": RandomForestRegressor(3)}
    np.testing.assert_array_equal(run(**options).errors, run(**options, n_jobs=2).errors)


def test_callables_get_distinct_names():
    twin = lambda *arguments, **options: next_rows(*arguments, **options)  # noqa: E731
    assert run(strategies=[twin, twin, "random"]).strategies == ("random", "<lambda>", "<lambda> 2")


@pytest.fixture
def runs(monkeypatch):
    """The runs that were really made; the run numbered `runs.stop` is interrupted."""
    real = nucal.experiments.running._on_one_thread

    class Runs(list):
        stop = None

    def counted(*arguments):
        if len(made) == made.stop:
            raise KeyboardInterrupt
        made.append(arguments)
        return real(*arguments)

    made = Runs()
    monkeypatch.setattr("nucal.experiments.running._on_one_thread", counted)
    return made


def test_an_interrupted_comparison_resumes(tmp_path, runs):
    runs.stop = 3
    with pytest.raises(KeyboardInterrupt):
        run(cache=tmp_path)
    runs.stop = None
    resumed = run(cache=tmp_path)
    assert len(runs) == 4
    next(tmp_path.iterdir()).write_bytes(b"\x93NUMPY damaged")
    np.testing.assert_array_equal(run(cache=tmp_path).errors, resumed.errors)
    assert len(runs) == 5
    np.testing.assert_array_equal(run().errors, resumed.errors)


def starting_at(first):
    return {"mine": lambda X, budget, **_: first + np.arange(budget)}


@pytest.mark.parametrize(
    "change",
    [
        {"rows": X + np.eye(100, 3)},
        {"labels": Y + np.eye(100)[0]},
        {"seed": 1},
        {"budgets": [4, 10]},
        {"model": Ridge(2)},
        {"rounds": 2},
        {"max_test": 10},
        {"random_draws": 2},
        {"strategies": starting_at(1)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_cached_run_is_not_reused_for_anything_else(tmp_path, change):
    base = {"strategies": starting_at(0), "model": Ridge(1)}
    if "rounds" in change:
        base["strategies"] = ["kmeans"]
    before = run(**base, cache=tmp_path).errors
    after = run(**base | change, cache=tmp_path).errors
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(after, run(**base | change).errors)


def test_what_cannot_be_hashed_is_not_cached(tmp_path):
    counter = (number for number in range(100))
    with pytest.warns(UserWarning, match="'mine' are not cached"):
        run(strategies={"mine": lambda X, budget, **_: next(counter) + np.arange(budget)}, cache=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["nucler"]}, "Did you mean 'nuclear'"),
        ({"strategies": {"random": next_rows}}, "name of the baseline"),
        ({"strategies": [lambda X, b, **_: [0] * b]}, "'<lambda>'.* row 0 more than once"),
        ({"strategies": [lambda X, b, **_: None]}, "0 rows for a budget of 4"),
        ({"strategies": [lambda X, b, **_: np.arange(b) + 65]}, "the pool has 65 rows"),
        ({"strategies": [lambda X, b, **_: np.arange(b)], "rounds": 2}, "picked row 0, 1 again"),
        ({"strategies": [lambda X, b: np.arange(b)]}, "labelled, labels, seed"),
        ({"budgets": [66]}, "the pool has 65"),
        ({"budgets": [2.5]}, "whole number"),
        ({"budgets": []}, "is empty"),
        ({"repeats": 0}, "repeats is 0"),
        ({"test_share": 35}, "between 0 and 1"),
        ({"n_jobs": 0}, "jobs.* is 0"),
        ({"labels": Y[:99]}, "99 labels for 100 rows"),
        ({"labels": np.where(np.arange(100) == 7, np.nan, Y)}, r"missing \(row 7\)"),
        ({"labels": np.ones(100)}, "nothing to learn"),
        ({"model": Ridge}, r"Ridge\(\)"),
        ({"model": 3}, "lacks fit or predict"),
        ({"model": Ridge(), "task": "classification"}, "is for regression"),
        ({"model": {"a": Ridge(), "b": LogisticRegression()}}, "is for classification"),
        ({"model": TransformedTargetRegressor(**NAN_FROM_ANY)}, "predicts NaN"),
        ({"model": KNeighborsRegressor(5)}, "failed on 4 labels"),
        ({"kernel": Precomputed()}, "must be square"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)
