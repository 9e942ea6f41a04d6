import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC, LinearSVC

import nucal
from nucal import InputError
from nucal.kernels import Gaussian, Precomputed

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
AMOUNTS = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=600)
NAMES = np.array(["low", "middle", "high"])[np.digitize(AMOUNTS, [-0.6, 0.6])]
ROWS = np.arange(60)


@pytest.mark.parametrize(
    "model", [None, "svm", LogisticRegression(), LinearSVC(), RandomForestClassifier(8), nucal.SVM(C=10)]
)
def test_every_model_gives_classes_and_a_useful_confidence(model):
    result = nucal.predict(X, ROWS, NAMES[ROWS], model=model)
    right = result.predictions == NAMES
    assert (result.task, result.std, result.classes.tolist()) == (
        "classification",
        None,
        ["high", "low", "middle"],
    )
    assert right.mean() > 0.55
    assert result.confidence.mean() == pytest.approx(right.mean(), abs=0.15)
    assert result.confidence[right].mean() > result.confidence[~right].mean()
    assert float(result.leave_one_out) == np.mean(result.left_out == NAMES[ROWS])
    assert not hasattr(model, "classes_")


def test_confidence_is_calibrated_on_digits():
    pixels, digits = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).choice(len(digits), 150, replace=False)
    result = nucal.predict(pixels, rows, digits[rows])
    assert result.predictions.dtype.kind == "i"
    for third in np.array_split(np.argsort(result.confidence), 3):
        assert result.confidence[third].mean() == pytest.approx(
            np.mean((result.predictions == digits)[third]), abs=0.1
        )


def test_standard_deviations_cover_the_errors_and_grow_away_from_the_labels():
    result = nucal.predict(X, ROWS, [f"{amount:.6f}" for amount in AMOUNTS[ROWS]])
    assert (result.task, result.confidence) == ("regression", None)
    assert "measurements (regression), because they are numbers with fractions" in result.notes[0]
    assert 0.85 < np.mean(np.abs(np.asarray(result) - AMOUNTS) < 2 * result.std) < 1
    assert nucal.predict(X, ROWS, AMOUNTS[ROWS], on=X[:1] + 20).std[0] > 2 * np.median(result.std)


@pytest.mark.parametrize(("model", "y"), [(LinearRegression(), AMOUNTS), (LogisticRegression(), NAMES)])
def test_leave_one_out_is_by_refitting(model, y):
    rows = np.arange(20)[::-1]
    expected = cross_val_predict(model, X[rows], y[rows], cv=LeaveOneOut())
    assert nucal.predict(X, rows, y[rows], model=model).left_out.tolist() == pytest.approx(expected.tolist())


def test_the_svms_quick_cross_validation_is_that_of_the_svm():
    tuned = nucal.predict(X, ROWS, NAMES[ROWS], model="svm")
    plain = nucal.predict(X, ROWS, NAMES[ROWS], model=tuned.model)
    assert tuned.left_out.tolist() == plain.left_out.tolist()
    assert tuned.confidence == pytest.approx(plain.confidence, abs=0.01)


@pytest.mark.parametrize("y", [AMOUNTS, NAMES])
def test_a_holdout_is_scored_and_never_trained_on(y):
    rows, held = np.arange(160), np.arange(60, 160)
    result = nucal.predict(X, rows, y[rows], holdout=held)
    assert result.predictions.tolist() == nucal.predict(X, ROWS, y[ROWS]).predictions.tolist()
    found = result.predictions[held]
    expected = np.mean(found == y[held]) if y is NAMES else np.sqrt(np.mean((found - y[held]) ** 2))
    assert result.holdout.value == pytest.approx(expected)
    assert result.holdout.interval[0] < expected < result.holdout.interval[1]
    assert result.summary()[-3:-1] == [str(result.holdout), str(result.leave_one_out)]
    assert "use_holdout=True" in result.summary()[-1]


def test_a_class_seen_only_in_the_holdout_counts_as_missed():
    result = nucal.predict(np.arange(6.0)[:, None], range(6), list("bbacca"), holdout=[2, 5])
    assert (result.classes.tolist(), result.holdout.value) == (["b", "c"], 0)


@pytest.mark.parametrize(("model", "y"), [(None, AMOUNTS), (None, NAMES), ("svm", NAMES)])
def test_storage_blocks_and_a_gram_matrix_change_nothing(model, y, monkeypatch):
    kernel, pool, rows = Gaussian(1.5), X[:150], np.arange(100, 20, -2)
    expected = nucal.predict(pool, rows, y[rows], model=model, kernel=kernel)
    monkeypatch.setattr("nucal.pools.BLOCK_VALUES", 200)
    for data, used in [(sparse.csr_array(pool), kernel), (kernel(pool), Precomputed())]:
        result = nucal.predict(data, rows, y[rows], model=model, kernel=used)
        assert result.predictions.tolist() == pytest.approx(expected.predictions.tolist(), abs=1e-6)
        spread = "std" if y is AMOUNTS else "confidence"
        assert getattr(result, spread) == pytest.approx(getattr(expected, spread), abs=1e-3)
    other = nucal.predict(
        kernel(pool), rows, y[rows], model=model, kernel="precomputed", on=kernel(pool[:7], pool)
    )
    assert other.predictions.tolist() == pytest.approx(expected.predictions[:7].tolist(), abs=1e-6)


def test_a_users_model_on_a_gram_matrix():
    gram = Gaussian(1.0)(X[:100])
    result = nucal.predict(gram, ROWS, NAMES[ROWS], model=SVC(kernel="precomputed"), kernel=Precomputed())
    assert result.predictions.tolist() == SVC(gamma=0.5).fit(X[ROWS], NAMES[ROWS]).predict(X[:100]).tolist()
    with pytest.raises(InputError, match="takes features"):
        nucal.predict(gram, ROWS, NAMES[ROWS], model=SVC(), kernel=Precomputed())


def test_a_frame_is_encoded_and_new_rows_likewise():
    frame = pd.DataFrame({"size": X[:80, 0], "colour": ["red", "blue"] * 40}, index=[5] * 80)
    new = pd.DataFrame({"colour": ["blue", "red"], "size": [0.0, 0.0]})
    assert nucal.predict(frame, range(20), ["r", "b"] * 10, on=new).predictions.tolist() == ["b", "r"]


def test_a_dask_array_gives_the_same_predictions():
    import dask.array

    result = nucal.predict(dask.array.from_array(X, chunks=(170, 3)), ROWS, AMOUNTS[ROWS])
    assert result.predictions == pytest.approx(nucal.predict(X, ROWS, AMOUNTS[ROWS]).predictions)


@pytest.mark.parametrize("model", [None, "svm", LogisticRegression()])
@pytest.mark.parametrize("labels", [[0.5, 0.5, 1.5], ["a", "a", 2], [True, True, False]])
def test_three_labels_of_any_type_are_enough(model, labels):
    result = nucal.predict(X, range(4), [*labels, None], model=model, task="classification")
    assert set(result.predictions.tolist()) <= set(labels)
    assert result.rows.tolist() == [0, 1, 2]
    assert all(words in " ".join(result.notes) for words in ["still to do", "so few", "only one label"])


@pytest.mark.filterwarnings("error")
def test_many_classes_with_one_label_each_raise_no_warning():
    result = nucal.predict(X, range(32), [f"c{row % 17}" for row in range(32)], model=LogisticRegression())
    assert len(result.classes) == 17


def test_a_users_model_takes_sparse_rows_with_wide_indices():
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    expected = SVC().fit(X[ROWS], NAMES[ROWS]).predict(X)
    assert nucal.predict(wide, ROWS, NAMES[ROWS], model=SVC()).predictions.tolist() == expected.tolist()


def test_the_seed_drives_a_users_model():
    first, second = (nucal.predict(X, ROWS, NAMES[ROWS], model=RandomForestClassifier(3)) for _ in range(2))
    assert first.confidence.tolist() == second.confidence.tolist()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a"] * 4, {}, "All 4 labels are 'a'.*Select and label more rows"),
        (["a", "b", None, ""], {}, "Too few labels to predict from: 2"),
        ([None] * 4, {}, "Too few labels to predict from: 0"),
        (list("aaab"), {"holdout": [3], "use_holdout": False}, "All 3 labels outside the holdout"),
        (list("abab"), {"holdout": [9]}, "row 9, which is not among"),
        (list("abab"), {"model": "svn"}, "Did you mean 'svm'"),
        (list("abab"), {"model": SVC}, "Call it"),
        (list("abab"), {"model": SVC(C=-1)}, "'SVC' failed on 4 labels"),
        (list("abab"), {"model": 3}, "not a scikit-learn estimator"),
        (list("abab"), {"model": SVC(), "task": "regression"}, "SVC is for classification"),
        (list("abab"), {"on": X[:, :2]}, "2 columns"),
        ([0.1, 0.2, 0.3, 0.4], {"model": "svm"}, "The SVM predicts classes"),
    ],
)
def test_bad_input_says_what_to_do(labels, options, message):
    with pytest.raises(InputError, match=message):
        nucal.predict(X, range(4), labels, **options)


def test_labelled_rows_that_are_all_alike_are_refused():
    with pytest.raises(InputError, match="same features"):
        nucal.predict(np.ones((5, 2)), range(4), list("abab"))
