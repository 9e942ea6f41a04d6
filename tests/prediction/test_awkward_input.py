"""Input at the edges, for every public function: the right answer, or an InputError that explains."""

from decimal import Decimal

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import nucal
from nucal import InputError, adaptive, resources, theory
from nucal.integrations import modal_strategy
from nucal.kernels import Gaussian

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)
GRAM = Gaussian(1.0)(X)
ROWS = np.arange(0, 60, 4)
MANY = np.arange(3000.0)[:, None]


def compared(data, labels=Y, **options):
    return nucal.compare(
        data, labels, strategies="mmd", budgets=25, repeats=1, random_draws=1, **options
    ).errors


def asked(data, strategy):
    return strategy(data, 3, labelled=ROWS, labels=Y[ROWS]).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nucal.select(X, 10**400), "whole number"),
        (lambda: nucal.select([[10**400], [1]], 1), "not a table of numbers"),
        (lambda: nucal.divergence(X, [0, 1], weights=np.array([1j, 1])), "not a list of numbers"),
        (lambda: nucal.predict(X, [0, 1, 2], [1e300, 0.5, 10**400]), "finite numbers up to"),
        (lambda: theory.bounds(X, [0, 1], labels=[1e300, 1]), "no larger than"),
        (lambda: nucal.KernelRidge().fit(X, 1.5), "at least 1 dimension"),
        (lambda: nucal.SVM().fit({}, Y), "real number"),
        (lambda: nucal.SVM(C=1e300).fit(X, Y), "math.inf"),
        (lambda: adaptive.thresholds([[1], [1, 2]]), "nested unevenly"),
        (lambda: adaptive.VersionSpace(GRAM + np.arange(60)), "not their scores"),
        (lambda: modal_strategy(None, None), "must be 2-D"),
        (lambda: compared(X, encoder="onehot"), "nucal.Encoder"),
        (lambda: compared(GRAM, kernel="precomputed", model=SVC()), "SVC takes features"),
        (lambda: compared(X, kernel="linear", model=SVC(kernel="precomputed")), "SVC takes a Gram matrix"),
        (
            lambda: compared(sparse.csr_array(X), model=HistGradientBoostingClassifier()),
            "dense data is required",
        ),
        (lambda: nucal.predict(X, ROWS, Y[ROWS], model=SVC(kernel="precomputed")), "must be square"),
        (lambda: asked(X, adaptive.Uncertainty(SVC(kernel="precomputed"))), "must be square"),
        (lambda: asked(X, adaptive.Uncertainty(KNeighborsClassifier(20))), "failed on 15 labels"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: nucal.divergence(MANY, range(2000)),
        lambda: nucal.reweight(MANY, range(2000)),
        lambda: nucal.SVM().fit(MANY, np.arange(3000) % 2),
        lambda: theory.spectrum(MANY, [0]),
        lambda: theory.decompose(MANY, [0], MANY[:, 0], MANY[:, 0]),
        lambda: theory.bounds(MANY, [0], pool_labels=MANY[:, 0]),
    ],
)
def test_work_that_cannot_fit_is_refused_with_a_cure_that_exists(call, monkeypatch):
    monkeypatch.setattr(resources, "free_bytes", lambda: 10**8)
    with pytest.raises(InputError, match=r"GB of memory.*(few thousand|fewer)"):
        call()


def test_repeated_rows_are_weights():
    rows, options = np.repeat([3, 1], [200_000, 100_000]), {"criterion": "mmd"}
    expected = nucal.divergence(X, [3, 1], weights=[1.6e308, 0.8e308], **options).value
    assert nucal.divergence(X, rows, **options).value == pytest.approx(expected)
    assert nucal.reweight(X, rows, **options).unweighted == pytest.approx(expected)


@pytest.mark.parametrize(("seed", "width"), [(48, 500), (116, 50)])
def test_rows_that_the_kernel_can_hardly_tell_apart_can_be_weighted(seed, width):
    pool = np.random.default_rng(seed).normal(size=(40, 1)).round(4) * 1e-3
    found = nucal.reweight(pool, range(10), kernel=Gaussian(width * 1e-3))
    assert found.gap <= found.value <= found.unweighted


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e4)])
def test_a_linear_svm_is_tuned_alike_at_any_scale_and_origin(scale, shift):
    plain, moved = (
        nucal.predict(Z, ROWS, Y[ROWS], model="svm", kernel="linear") for Z in (X, scale * X + shift)
    )
    assert moved.left_out.tolist() == plain.left_out.tolist()
    assert moved.predictions.tolist() == plain.predictions.tolist()


def test_a_model_that_takes_a_gram_matrix_makes_the_pool_one():
    on_matrix, on_features = SVC(kernel="precomputed"), SVC(gamma=0.5)
    assert compared(GRAM, model=on_matrix) == pytest.approx(
        compared(X, kernel=Gaussian(1.0), model=on_features)
    )
    assert asked(GRAM, adaptive.Uncertainty(on_matrix)) == asked(X, adaptive.Uncertainty(on_features))


def test_the_model_fitted_to_a_gram_matrix_takes_kernel_values():
    found = nucal.predict(GRAM, ROWS, X[ROWS, 0], kernel="precomputed")
    assert found.model.predict(GRAM[:, found.rows]) == pytest.approx(found.predictions)


@pytest.mark.filterwarnings("error")
def test_compare_suits_its_data_to_scikit_learn():
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    assert compared(wide, model=SVC()) == pytest.approx(compared(X, model=SVC()))
    compared(X, np.arange(60) % 40, model=LogisticRegression())


def test_one_label_of_any_type_can_be_told():
    learner = adaptive.Learner(X)
    learner.tell(0, Decimal("1.5"))
    learner.tell(1, np.array(2.5))
    assert learner.labels == [1.5, 2.5]
