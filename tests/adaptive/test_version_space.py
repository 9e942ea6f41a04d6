import math

import numpy as np
import pytest

from nucal import InputError
from nucal.adaptive import ContradictionError, Learner, VersionSpace, separators, thresholds


@pytest.mark.parametrize("count", [1, 2, 7, 8, 21])
def test_binary_search_finds_every_threshold_in_log_many_labels(count):
    x = np.random.default_rng(count).normal(size=count)
    space, asked = VersionSpace(thresholds(x, classes=("low", "high"))), []
    for cut in [*x, np.inf]:
        truth = np.where(x >= cut, "high", "low")
        learner = Learner(x, space).run(truth.__getitem__)
        inferred = space.infer(learner.labelled, learner.labels)
        assert learner.done
        assert inferred.implied.all()
        assert inferred.labels.tolist() == truth.tolist()
        asked.append(len(learner.labelled))
    assert max(asked) == math.ceil(math.log2(count + 1))


def test_with_a_tenth_of_the_labels_flipped_it_ends_close():
    x, misses = np.arange(300.0), []
    space = VersionSpace(thresholds(x), noise=0.1)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = x >= rng.integers(300)
        learner = Learner(x, space).run((truth ^ (rng.random(300) < 0.1)).__getitem__, 40)
        inferred = space.infer(learner.labelled, learner.labels)
        assert inferred.posterior.min() > 0
        misses.append((inferred.labels != truth).sum())
    assert np.median(misses) == 0
    assert max(misses) <= 5


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("seed", range(5))
def test_each_pick_splits_the_mass_best(seed, noise):
    rng = np.random.default_rng(seed)
    H, prior = rng.integers(3, size=(200, 12)), rng.random(200)
    learner = Learner(np.eye(12), VersionSpace(H, prior=prior, noise=noise))
    learner.tell([4, 9], H[0, [4, 9]])
    mass = prior * np.where(H[:, [4, 9]] == H[0, [4, 9]], 1 - noise, noise / 2).prod(axis=1)
    assert learner.strategy.infer([4, 9], learner.labels).posterior == pytest.approx(mass / mass.sum())

    def agreeing(rows):
        return mass @ (H[:, None, rows] == H[None, :, rows]).all(axis=2) @ mass

    picks = [*learner.ask(2), *learner.ask()]
    for t, pick in enumerate(picks):
        scores = {row: agreeing([*picks[:t], row]) for row in range(12) if row not in [4, 9, *picks[:t]]}
        assert scores[pick] == pytest.approx(min(scores.values()))


def test_a_faint_hypothesis_still_keeps_a_label_open_and_an_impossible_one_does_not():
    space = VersionSpace([[0, 0, 0], [0, 1, 0], [0, 0, 1]], prior=[1, 1e-300, 0])
    assert space.infer([], []).implied.tolist() == [True, False, True]
    assert Learner(np.eye(3), space).ask(3).tolist() == [1]


def test_a_contradiction_names_just_the_labels_at_fault_and_records_nothing():
    x = list(range(10))
    learner = Learner(x, VersionSpace(thresholds(x)))
    learner.tell([0, 9, 3], [0, 1, 1])
    with pytest.raises(ContradictionError, match="row 3 is 1 and row 6 is 0") as caught:
        learner.tell([1, 6], [0, 0])
    assert caught.value.rows == (3, 6)
    assert learner.labelled.tolist() == [0, 9, 3]
    learner.tell([3, 6], [0, 0], replace=True)
    assert learner.ask().tolist() == [7]


def test_separators_pass_through_the_origin_in_every_direction():
    X = np.array([[1.0, 0], [7, 0], [-1, 0], [0.5, 0.75**0.5]])
    H = separators(X, 4000, classes=(-1, 1))
    assert (H[:, 0] == H[:, 1]).all()
    assert (H[:, 0] == -H[:, 2]).all()
    assert np.mean(H[:, 0] != H[:, 3]) == pytest.approx(60 / 180, abs=0.03)


def test_a_separator_is_found_with_few_labels():
    X = np.random.default_rng(0).normal(size=(300, 3))
    H = separators(X, 1024)
    learner = Learner(X, VersionSpace(H)).run(H[17].__getitem__)
    assert learner.strategy.infer(learner.labelled, learner.labels).labels.tolist() == H[17].tolist()
    assert len(learner.labelled) <= 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VersionSpace([0, 1]), r"shape \(2,\)"),
        (lambda: VersionSpace([[0, 1], [0]]), "differ in length"),
        (lambda: VersionSpace([[0, np.nan]]), "missing"),
        (lambda: VersionSpace([[0, 1]], noise=0.5), "below 0.5"),
        (lambda: VersionSpace([[0, 1]], prior=[1, 2]), "prior"),
        (lambda: VersionSpace([[0, 1]]).infer([0], [-1]), "label -1; they give 0, 1"),
        (lambda: Learner(np.eye(3), VersionSpace([[0, 1]])), "pool has 3 rows"),
        (lambda: thresholds(np.eye(2)), "one column"),
        (lambda: thresholds([1, 2], classes=(1, 2, 3)), "two classes"),
        (lambda: separators(np.eye(2), classes=(1, 1)), "different labels"),
        (lambda: separators(np.eye(2), 10**14), "GB of memory"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
