import doctest
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sample_tables import all_rows, dense, features, mixed_frame, treatments
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nucal
from nucal import Encoder, InputError, kernels
from nucal.features import encoder as encoder_module
from nucal.features.encoded import encode
from nucal.features.inputs import encode_target
from nucal.features.treatments.values import exact_sum
from nucal.messages import TableWarning

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=100)
SHUFFLED = RNG.permutation(100)


def test_the_docstring_example():
    assert doctest.testmod(encoder_module) == (0, 4)


def test_each_kind_of_column_is_recognised():
    assert treatments(mixed_frame().assign(same=3, word="x", blank=None)) == {
        **dict.fromkeys(["id", "same", "word", "blank"], "left out"),
        **dict.fromkeys(["price", "count"], "number"),
        **{"city": "category", "joined": "date", "active": "boolean", "note": "text"},
    }


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_wine])
def test_an_ordinary_table_of_numbers_is_standardised(load):
    frame = load(as_frame=True).data
    np.testing.assert_allclose(
        Encoder().fit_transform(frame), StandardScaler().fit_transform(frame), atol=1e-12
    )


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-200), (0, 1e200), (1e9, 1)])
def test_any_scale_is_standardised(offset, scale):
    expected = (NOISE - NOISE.mean()) / NOISE.std()
    np.testing.assert_allclose(
        features(pd.DataFrame({"x": offset + scale * NOISE}))[:, 0], expected, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(5))
def test_sums_are_exact(seed):
    rng = np.random.default_rng(seed)
    values = np.append(rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300), [0, 5e-324])
    assert exact_sum(values) == sum(map(Fraction, values))


@pytest.mark.parametrize("ordinary", [NOISE, np.where(NOISE > 0.5, NOISE, 0)])
def test_wild_values_neither_flatten_their_column_nor_swamp_the_distance(ordinary):
    scores = features(pd.DataFrame({"x": [*ordinary, -9999, 1e6, 1e300]}))[:, 0]
    np.testing.assert_allclose(scores[:100], (ordinary - ordinary.mean()) / ordinary.std(), atol=1e-12)
    assert -6 < scores[100] < -5 < 5 < scores[101] < scores[102] < 6


def test_a_lone_value_in_a_constant_column_does_not_swamp_the_distance():
    assert features(pd.DataFrame({"x": np.arange(2000) == 7}).astype(int)).max() == pytest.approx(10)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_table_of_identical_rows_is_still_a_pool(rows):
    assert features(pd.DataFrame({"a": [3] * rows, "b": "x"})).tolist() == [[0]] * rows


def test_missing_cells_get_the_mean():
    frame = pd.DataFrame({"x": ["1", "n/a", "3", "", "#DIV/0!"], "ok": [True, None, False, True, True]})
    assert encode(frame).warnings == ()
    assert features(frame).T.tolist() == [[-1, 0, 1, 0, 0], [1, 0.75, 0, 1, 1]]
    assert features(frame, encoder=Encoder(scale=False))[:, 0].tolist() == [1, 2, 3, 2, 2]


@pytest.mark.parametrize("stray", ["about 5", "inf", "300 g"])
def test_a_cell_unlike_its_column_is_named(stray):
    frame = pd.DataFrame({"weight": [f"{value:.2f} kg" for value in NOISE]})
    fitted = Encoder().fit(frame)
    frame.loc[42, "weight"] = stray
    for use in (Encoder().fit_transform, fitted.transform):
        with pytest.warns(
            TableWarning, match=f"'weight' has (1 cell.*'{stray}' at row 42|.*row 42, such as '{stray}')"
        ):
            assert use(frame)[42, 0] == 0


@pytest.mark.parametrize(
    ("name", "values", "treatment"),
    [
        ("id", SHUFFLED * 37, "left out"),
        ("customerID", SHUFFLED + 1000, "left out"),
        ("Unnamed: 0", SHUFFLED * 3, "left out"),
        ("sample", np.arange(100), "left out"),
        ("order_no", SHUFFLED * 991, "left out"),
        ("file", [f"img_{i}.png" for i in SHUFFLED], "left out"),
        ("tweet", SHUFFLED * 7919 + 10**18, "left out"),
        ("store_id", SHUFFLED % 5, "category"),
        ("zip", [f"{i % 7:05}" for i in SHUFFLED], "category"),
        ("rooms", [["1", "2", "3", "4+"][i % 4] for i in SHUFFLED], "category"),
        ("country", [["United States of America", "Peru"][i % 2] for i in SHUFFLED], "category"),
        ("temperature", np.arange(200, 300), "number"),
        ("dose", np.arange(1, 101), "number"),
        ("year", np.arange(1900, 2000), "number"),
        ("income", SHUFFLED * 997, "number"),
        ("reynolds_number", SHUFFLED * 500, "number"),
        ("refractive_index", NOISE, "number"),
        ("acid", SHUFFLED + 50, "number"),
        ("atoms", (SHUFFLED + 1) * 6e23, "number"),
        ("review", [f"这个产品{chr(0x4E00 + i)}很好用" for i in SHUFFLED], "text"),
        ("title", [f"Part {i}" for i in SHUFFLED], "text"),
    ],
)
def test_ids_are_told_from_measurements(name, values, treatment):
    assert treatments(pd.DataFrame({name: values, "other": NOISE}))[name] == treatment


def test_warnings_on_labels_and_row_counts():
    frame = pd.DataFrame({"a": NOISE, "Label": SHUFFLED % 2, "step": np.arange(100)})
    with pytest.warns(TableWarning) as caught:
        nucal.select(frame, 2, strategy="random")
    assert [
        "'Label' looks like the label" in str(caught[0].message),
        "'step' counts" in str(caught[1].message),
    ] == [True] * 2
    assert Encoder(ignore="label", numeric=["step"]).fit(frame).warnings_ == ()
    assert Encoder().fit(pd.DataFrame({"x": NOISE, "y": NOISE**2})).warnings_ == ()


def test_options_overrule_the_guess():
    encoder = Encoder(id="count", ignore=["note"], numeric="id", text=["city"], categorical=["active"])
    found = treatments(mixed_frame(), encoder=encoder)
    wanted = {"count": "left out", "note": "left out", "id": "number", "city": "text", "active": "category"}
    assert wanted.items() <= found.items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["prize"]}, "Did you mean 'price'"),
        ({"text": "city", "numeric": "city"}, r"both Encoder.text=.* and Encoder.numeric="),
        ({"numeric": "note"}, "holds no numbers"),
        ({"ignore": list(mixed_frame().columns)}, "no column that tells"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Encoder(**options).fit(mixed_frame())


def test_categories_merge_slips_of_typing_but_not_short_codes():
    encoder = Encoder().fit(pd.DataFrame({"c": ["Oslo", " oslo ", "OSLO.", "Aa", "AA", "NA", None, "Oslo"]}))
    assert encoder.get_feature_names_out().tolist() == ["c=AA", "c=Aa", "c=NA", "c=oslo"]
    assert encoder.transform(pd.DataFrame({"C": ["oslo", "new"]})).tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]


def test_text_is_tf_idf_of_three_letter_pieces():
    rng = np.random.default_rng(0)
    texts = [" ".join("".join(rng.choice(list("abcdéfghK"), 5)) for _ in range(i % 9)) for i in range(80)]
    expected = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True).fit_transform(texts)
    found = Encoder().fit_transform(texts)
    assert sparse.issparse(found)
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-12)
    assert isinstance(Encoder().fit_transform(mixed_frame()), np.ndarray)


def test_vectors_are_not_rescaled_by_dimension(tmp_path):
    X = (RNG.normal(size=(100, 3)) * [1, 10, 100]).astype(np.float32)
    frame = pd.DataFrame({"id": SHUFFLED, "embedding": list(X)})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.assign(embedding=X.tolist()).to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.csv"):
        np.testing.assert_array_equal(features(source), X)
    assert features(frame).dtype == np.float32
    beside = features(frame.assign(size=NOISE))[:, :3]
    np.testing.assert_allclose(beside, X / np.sqrt(X.var(axis=0).sum()), rtol=1e-5)


def test_missing_vectors_get_the_mean_and_uneven_ones_are_refused():
    vectors = [[1, 2], None, [3, None], [2, 4]]
    assert features(pd.DataFrame({"v": vectors})).tolist() == [[1, 2], [2, 3], [3, 3], [2, 4]]
    assert features(pd.DataFrame({"v": [np.array([[1, 2]]), np.array([[3, 4]])]})).tolist() == [
        [1, 2],
        [3, 4],
    ]
    with pytest.raises(InputError, match="vectors of 2 numbers, but has 3 at row 4"):
        features(pd.DataFrame({"v": [*vectors, [1, 2, 3]]}))


@pytest.mark.parametrize(
    ("cell", "message"),
    [("[1, 1e999]", "has infinity at row 9"), ("lost", "has 0 at row 9"), ("[1. ... 9.]", "cut short")],
)
def test_a_cell_that_is_no_whole_vector_is_refused(cell, message):
    with pytest.raises(InputError, match=message):
        features(pd.DataFrame({"v": [*(f"[{n}, 1]" for n in range(9)), cell]}))


@pytest.mark.parametrize("kernel", ["tanimoto", "cosine", "precomputed", kernels.Cosine() + kernels.Linear()])
def test_nothing_is_rescaled_or_dropped_for_kernels_that_take_raw_numbers(kernel):
    X = np.array([[1, 1, 0], [1, 900, 0], [1, 0, 0]])
    np.testing.assert_array_equal(features(pd.DataFrame(X), kernel=kernel), X)
    np.testing.assert_array_equal(features(pd.DataFrame(X > 0), kernel=kernel), X > 0)


def test_a_gram_matrix_may_have_row_names_but_no_gaps():
    frame = pd.DataFrame({"name": ["a", "b"], "a": [1, 0.5], "b": [0.5, 1]})
    assert features(frame, kernel="precomputed").tolist() == [[1, 0.5], [0.5, 1]]
    with pytest.raises(InputError, match="'b' has no number at row 1"):
        features(frame.assign(b=[0.5, None]), kernel="precomputed")


def test_other_rows_are_encoded_as_the_pool_was(tmp_path):
    frame = mixed_frame()
    encoded = encode(frame)
    frame.iloc[:20, :0:-1].assign(extra=1).to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    np.testing.assert_array_equal(all_rows(encode_target(encoded, tmp_path / "t.csv")), features(frame)[:20])
    with pytest.raises(InputError, match="target lacks the column 'price'"):
        encode_target(encoded, frame.drop(columns="price"))
    with pytest.raises(InputError, match="target is an array"):
        encode_target(encoded, features(frame))
    assert all_rows(encode_target(encode(np.eye(2)), pd.DataFrame({"a": [5], "b": [7]}))).tolist() == [[5, 7]]


def test_new_rows_inherit_the_date_order():
    encoder = Encoder()
    fitted = encoder.fit_transform(pd.DataFrame({"day": ["01/02/2024", "01/13/2024"]}))
    assert encoder.transform(pd.DataFrame({"day": ["01/02/2024"]})) == fitted[0]


def test_it_behaves_as_a_scikit_learn_transformer():
    frame = mixed_frame(60)
    before = frame.copy()
    pipeline = make_pipeline(Encoder(ignore=["note"]), LogisticRegression())
    search = GridSearchCV(pipeline, {"encoder__scale": [True]}, cv=2).fit(frame, frame["count"] > 2500)
    assert search.best_score_ > 0.8
    encoder = clone(search.best_estimator_[0])
    with pytest.raises(NotFittedError):
        encoder.transform(frame)
    X = encoder.fit_transform(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(frame[7:8]), X[7:8])
    assert list(encoder.set_output(transform="pandas").transform(frame)) == list(
        encoder.get_feature_names_out()
    )
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("X", [np.diag([1.0, 50, 0]), sparse.eye_array(3), [[1, 2], [3, 4]]])
def test_arrays_pass_through(X):
    np.testing.assert_array_equal(dense(Encoder().fit(X).transform(X)), dense(X))
