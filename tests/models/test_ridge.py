import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, kernel_ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nucal import InputError, KernelRidge, KernelRidgeClassifier
from nucal.kernels import Cosine, Custom, Gaussian, Laplacian, Linear, Polynomial, Precomputed, Tanimoto

KERNELS = [
    Gaussian(1.5),
    Laplacian(3),
    Linear(),
    Polynomial(2, 1),
    Cosine(),
    Tanimoto(),
    Gaussian(1) + 0.5 * Linear(),
    Custom(lambda X, Y: X @ Y.T),
]


def by_definition(K, y, weights, penalty, intercept):
    """Return α and b that minimise Σ w (Kα + b - y)² + λ αᵀKα."""
    n = len(K)
    system = weights[:, None] * K + penalty * np.eye(n)
    if not intercept:
        return np.linalg.solve(system, weights[:, None] * y), 0
    bordered = np.block([[system, weights[:, None]], [np.ones(n), 0]])
    solution = np.linalg.solve(bordered, np.vstack([weights[:, None] * y, 0 * y[0]]))
    return solution[:n], solution[n]


def problem(seed=0, n=25):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.column_stack([np.sin(X[:, 0]) + 5, X[:, 1]]) + 0.1 * rng.normal(size=(n, 2))


@pytest.mark.slow
@parametrize_with_checks([KernelRidge(), KernelRidgeClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_fit_and_leave_one_out_match_the_definition(kernel, intercept):
    X, y = problem()
    X[7] = X[3]
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X))
    weights[5] = 0
    model = KernelRidge(kernel, regularisation=0.01, fit_intercept=intercept).fit(X, y, weights)
    K, shares = kernel(X), weights / weights.sum()
    dual, bias = by_definition(K, y, shares, 0.01, intercept)
    assert model.predict(X) == pytest.approx(K @ dual + bias, abs=1e-9)
    assert K @ model.dual_coef_ + model.intercept_ == pytest.approx(K @ dual + bias, abs=1e-9)
    for row in range(len(X)):
        dual, bias = by_definition(K, y, shares * (X[row] != X).any(axis=1), 0.01, intercept)
        assert model.leave_one_out_[row] == pytest.approx(K[row] @ dual + bias, abs=1e-8)


def test_without_an_intercept_it_is_the_papers_model():
    X, y = problem()
    ours = KernelRidge(bandwidth=2, regularisation=1e-3, fit_intercept=False).fit(X, y)
    theirs = kernel_ridge.KernelRidge(alpha=1e-3 * len(X), kernel="rbf", gamma=1 / 8).fit(X, y)
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_)


def test_the_deviation_is_the_gaussian_process_one():
    X, y = problem()
    new, kernel, n = problem(1)[0] * 2, Gaussian(1.5), len(X)
    _, std = KernelRidge(kernel, regularisation=0.01).fit(X, y[:, 0]).predict(new, return_std=True)
    flat = 1e6  # A very wide prior on the intercept.
    inverse, cross = np.linalg.inv(kernel(X) + flat + 0.01 * n * np.eye(n)), kernel(new, X) + flat
    variance = 1 + flat + 0.01 * n - np.einsum("ij,jk,ik->i", cross, inverse, cross)
    amplitude = np.mean((inverse @ y[:, 0]) ** 2 / np.diag(inverse))
    assert std == pytest.approx(np.sqrt(amplitude * variance), rel=5e-3)


def test_intervals_cover_new_labels():
    (X, y), (new, truth) = problem(0, 150), problem(1, 1000)
    mean, std = KernelRidge().fit(X, y).predict(new, return_std=True)
    assert 0.9 < np.mean(np.abs(truth - mean) < 1.96 * std) < 0.99


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_tuning_suits_lines_and_wiggles_at_any_scale(scale):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(20, 5)), rng.normal(size=(200, 5))
    assert KernelRidge().fit(X * scale, X.sum(1) + 100).score(new * scale, new.sum(1) + 100) > 0.999
    x, new = rng.uniform(size=(200, 1)), rng.uniform(0.02, 0.98, size=(200, 1))
    assert (
        KernelRidge().fit(x * scale, np.sin(80 * x[:, 0])).score(new * scale, np.sin(80 * new[:, 0])) > 0.99
    )


def test_the_guards_keep_a_fit_to_noise_nearer_the_mean(monkeypatch):
    def excess_error():
        rng = np.random.default_rng(0)
        fits = (KernelRidge().fit(rng.normal(size=(20, 4)), rng.normal(size=20)) for _ in range(60))
        return np.mean([np.mean(fit.predict(rng.normal(size=(100, 4))) ** 2) for fit in fits])

    guarded = excess_error()
    for name in ("_LIKELIHOOD_SHARE", "_BANDWIDTH_PULL", "_PENALTY_PULL"):
        monkeypatch.setattr(f"nucal.models.ridge.{name}", 0)
    assert guarded < 0.8 * excess_error()


@pytest.mark.parametrize("kernel", [Gaussian(), Laplacian(), Gaussian() + Linear(), Gaussian() * Laplacian()])
def test_the_chosen_settings_give_the_same_model_again(kernel):
    X, y = problem()
    tuned = KernelRidge(kernel).fit(X, y)
    again = KernelRidge(tuned.kernel_, regularisation=tuned.regularisation_).fit(X, y)
    assert again.predict(X + 1) == pytest.approx(tuned.predict(X + 1))
    assert KernelRidge(kernel).fit(sparse.csr_array(X), y).predict(X) == pytest.approx(tuned.predict(X))


def test_many_rows_are_tuned_on_a_sample_and_fitted_in_full(monkeypatch):
    monkeypatch.setattr("nucal.models.ridge._BANDWIDTH_ROWS", 40)
    X, y = problem(0, 120)
    model = KernelRidge().fit(X, y)
    assert np.all(model.dual_coef_ != 0)
    assert model.score(*problem(1, 200)) > 0.9


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_the_unit_of_the_labels_changes_nothing(unit):
    X, y = problem()
    assert KernelRidge().fit(X, y * unit).predict(X) / unit == pytest.approx(
        KernelRidge().fit(X, y).predict(X)
    )


def test_copies_do_not_fool_the_tuning():
    X, y = problem()
    once, twice = KernelRidge().fit(X, y), KernelRidge().fit(np.vstack([X, X]), np.vstack([y, y]))
    assert twice.predict(X + 1) == pytest.approx(once.predict(X + 1))


def test_a_precomputed_kernel_equals_its_function_in_cross_validation():
    X, y = problem()
    X[4] = X[9]
    kernel = Polynomial(2, 1)
    expected = cross_val_score(KernelRidge(kernel), X, y)
    assert cross_val_score(KernelRidge(Precomputed()), kernel(X), y) == pytest.approx(expected)


def test_string_classes_in_a_pipeline_and_a_grid_search():
    wine = datasets.load_wine()
    names = wine.target_names[wine.target]
    grid = {"kernelridgeclassifier__bandwidth": [0.01, 3]}
    search = GridSearchCV(make_pipeline(StandardScaler(), KernelRidgeClassifier()), grid).fit(
        wine.data, names
    )
    assert search.best_estimator_[-1].bandwidth_ == 3
    assert search.best_score_ > 0.95
    assert set(search.predict(wine.data)) == set(names)


@pytest.mark.parametrize("labels", [["a"], ["a", "a"], ["a", "b"], ["a", "a", "b"], [True, False], [3, 1, 2]])
def test_a_handful_of_labels_come_back(labels):
    X = np.eye(3)[: len(labels)]
    assert KernelRidgeClassifier().fit(X, labels).predict(X).tolist() == labels


def test_a_vanishing_regularisation_gives_least_squares():
    X, y = problem()
    model = KernelRidge(Linear(), regularisation=1e-300, fit_intercept=False).fit(X, y)
    assert model.predict(X) == pytest.approx(X @ np.linalg.lstsq(X, y)[0], abs=0.02)


def test_too_many_rows_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("nucal.resources.free_bytes", lambda: 10**9)
    with pytest.raises(InputError, match="26 GB of memory for 20,000 rows"):
        KernelRidge().fit(np.arange(20_000.0)[:, None], np.arange(20_000.0))


def test_identical_rows_predict_their_mean():
    model = KernelRidge().fit(np.ones((4, 2)), [1, 2, 3, 6])
    assert model.predict([[1, 1], [5, 0]]) == pytest.approx([3, 3])
    assert np.isnan(model.leave_one_out_).all()


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (KernelRidge(), [[0, 1], [np.nan, 2]], [1, 2], "NaN at row 1, column 0"),
        (KernelRidge(), [[0], [1]], [1, np.nan], "NaN"),
        (KernelRidge(), [[0], [1]], ["a", "b"], "could not convert"),
        (KernelRidge(), [[0], [1]], [1], "inconsistent numbers"),
        (KernelRidge(bandwidth=-1), [[0], [1]], [1, 2], "bandwidth is -1"),
        (KernelRidge(regularisation=0), [[0], [1]], [1, 2], "regularisation is 0"),
        (KernelRidge(fit_intercept="no"), [[0], [1]], [1, 2], "True or False"),
        (KernelRidge(Linear(), bandwidth=2), [[0], [1]], [1, 2], "has no bandwidth"),
        (KernelRidge("gausian"), [[0], [1]], [1, 2], "Did you mean 'gaussian'"),
        (KernelRidge(Precomputed()), [[0, 1], [1, 0]], [1, 2], "not positive semi-definite"),
        (KernelRidgeClassifier(), [[0], [1]], [0.5, 0.7], "continuous"),
        (KernelRidgeClassifier(), [[0], [1]], ["a", None], "missing"),
        (KernelRidgeClassifier(), [[0], [1]], pd.Series(["a", None], dtype="string"), "missing"),
    ],
)
def test_bad_input_is_named(model, X, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)
