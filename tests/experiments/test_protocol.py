import numpy as np
import pytest
from definitions import definition, gaussian
from sklearn.kernel_ridge import KernelRidge

import nucal
from nucal.experiments import reproduction as protocol
from nucal.experiments.reproduction import DECOMPOSED_AT, LEARNERS, PAIRS, PUBLISHED, DataSet, Task
from nucal.kernels import Gaussian

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 4))[RNG.permutation(100) % 90]  # With copies, as some of the paper's sets have.
Y = np.sign(X[:, 0] * X[:, 1])
WIDTH, PENALTY = 1.5, 1e-2


def fitted(rows, labels, width=WIDTH, penalty=PENALTY):
    return KernelRidge(alpha=penalty * len(rows), kernel="rbf", gamma=0.5 / width**2).fit(
        X[rows], labels[rows]
    )


@pytest.fixture(scope="module")
def run():
    order = np.random.default_rng([4, 7]).permutation(100)
    realizable = fitted(np.arange(100), Y).predict(X)
    return protocol.run_once(Task.of(X, Y, WIDTH, PENALTY), 4, 7), order[35:], order[:35], realizable


def greedy(value, count):
    picks = []
    for _ in range(count):
        picks.append(min(set(range(65)) - set(picks), key=lambda row: value([*picks, row])))
    return picks


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_run_is_the_papers_protocol_done_slowly(run, learner):
    result, pool, test, realizable = run
    K = gaussian(X[pool], X[pool], WIDTH)
    if learner == "random":
        picks = list(range(50))
    elif learner == "mmd-customary":
        picks = greedy(lambda rows: K[np.ix_(rows, rows)].mean() - 2 * K[rows].mean(), 50)
    else:
        picks = nucal.select(X[pool], 50, strategy=learner, kernel=Gaussian(WIDTH)).indices
        assert (X[pool[picks[:3]]] == X[pool[greedy(definition(learner, K), 3)]]).all()
    for setting, labels in enumerate([realizable, Y]):
        for size in (1, 2, 17, 50):
            error = np.mean((fitted(pool[picks[:size]], labels).predict(X[test]) - labels[test]) ** 2)
            assert result["errors"][setting, LEARNERS.index(learner), size - 1] == pytest.approx(error)


def test_the_groups_of_eigenvalues_are_those_of_the_decomposition(run):
    result, pool, _, labels = run
    for size, groups in zip(DECOMPOSED_AT, result["contributions"], strict=True):
        predictions = fitted(pool[:size], labels).predict(X[pool])
        found = nucal.theory.decompose(
            X[pool], range(size), predictions, labels[pool], kernel=Gaussian(WIDTH)
        )
        assert groups == pytest.approx([part.sum() for part in np.split(found.contributions, [1, 9, 49])])
        assert groups.sum() == pytest.approx(found.pool_loss - found.training_loss)


def test_preparing_caps_the_rows_and_survives_a_constant_column():
    raw = np.c_[np.arange(1500.0), np.full(1500, 0.1)]
    data = DataSet.of("set", raw, raw[:, 0] >= 1400)
    assert (data.X[:, 0].mean(), data.X[:, 0].std()) == pytest.approx((0, 1))
    assert (len(set(data.X[:, 0])), data.X[:, 1].any()) == (1000, False)
    assert data.X[data.y > 0, 0].min() > data.X[data.y < 0, 0].max()


def test_the_search_finds_the_best_on_its_grid(monkeypatch):
    factors, penalties = np.array([0.1, 0.5, 3]), np.array([1e-5, 1e-2, 1])
    for name, value in {"DRAWS": 4, "BANDWIDTHS": factors, "PENALTIES": penalties}.items():
        monkeypatch.setattr(protocol, f"_SEARCH_{name}", value)
    orders = [rng.permutation(100) for rng in np.random.default_rng(0).spawn(4)]
    distances = np.linalg.norm(X[:, None] - X, axis=2)

    def loss(pair):
        return sum(np.mean((fitted(o[:25], Y, *pair).predict(X[o[25:]]) - Y[o[25:]]) ** 2) for o in orders)

    grid = [
        (factor * np.median(distances[distances > 0]), penalty) for factor in factors for penalty in penalties
    ]
    assert protocol.search_hyperparameters(X, Y, 0) == pytest.approx(min(grid, key=loss))


def test_the_copy_of_table_1_adds_up_to_its_summary_row():
    totals = [
        np.sum([entry.counts(setting, pair) for entry in PUBLISHED.values()], axis=0).tolist()
        for setting in protocol.SETTINGS
        for pair in PAIRS
    ]
    assert totals == [[2, 47, 71], [91, 29, 0], [75, 43, 2], [8, 81, 31], [33, 78, 9], [26, 81, 13]]
