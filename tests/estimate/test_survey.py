from itertools import combinations

import numpy as np
import pytest

from nucal.estimate.design import Domain, correction, raked, worst_of_measurements, worst_of_shares


def test_rounds_combine_without_bias_when_picks_depend_on_labels():
    """Over every possible draw: a holdout, a pick that its labels steer, then another holdout."""
    errors, misses = np.array([9.0, 4, -3, 1, 0, -7, 2]), []
    for first in combinations(range(7), 2):
        left = [row for row in range(7) if row not in first]
        pick = (max if errors[list(first)].sum() > 0 else min)(left, key=errors.__getitem__)
        for second in combinations(set(left) - {pick}, 2):
            known = [*first, pick, *second]
            found = correction(errors[known, None], np.array([1, 1, 2, 3, 3]), np.arange(5) != 2, 7)
            misses.append(found.total[0] - np.delete(errors, known).sum())
    assert np.mean(misses) == pytest.approx(0, abs=1e-12)


def test_one_round_is_the_textbook_difference_estimator():
    errors = np.random.default_rng(0).normal(size=(10, 2))
    found = correction(errors, np.ones(10, int), np.ones(10, bool), 50)
    assert found.total == pytest.approx(40 * errors.mean(axis=0))
    assert found.size == pytest.approx(10 / (1 - 10 / 50))


def sampled(truths, predictions, count, rng, are_classes):
    """Return a domain from a uniform holdout, and the true sum over its unlabelled rows."""
    rows, rest = np.split(rng.permutation(len(truths)), [count])
    worst = (
        worst_of_shares(predictions[rows])
        if are_classes
        else worst_of_measurements(truths[rows], predictions[rows])
    )
    design = np.ones(count, int), np.ones(count, bool)
    domain = Domain(
        len(rest), predictions[rest].sum(axis=0), (truths - predictions)[rows], *design, worst, are_classes
    )
    return domain, truths[rest].sum(axis=0)


def coverage(truths, predictions, count, are_classes):
    rng, hits = np.random.default_rng(1), 0
    for _ in range(300):
        domain, truth = sampled(truths, predictions, count, rng, are_classes)
        low, high = domain.bounds()
        assert (low < high).all()
        hits += (low <= truth) & (truth <= high)
    return np.min(hits) / 300


@pytest.mark.parametrize("count", [1, 5, 100, 950])
@pytest.mark.parametrize("model", ["none", "wrong", "blind to the rare"])
def test_intervals_of_shares_hold_however_poor_the_model(model, count):
    truths = np.eye(4)[np.repeat(np.arange(4), [700, 270, 28, 2])]
    predictions = {
        "none": np.full((1000, 4), 0.25),
        "wrong": np.roll(truths, 1, axis=1),
        "blind to the rare": np.eye(4)[truths[:, 1].astype(int)],
    }[model]
    assert coverage(truths, predictions, count, True) >= 0.93


@pytest.mark.parametrize("missed", [20, 28, 35, 45, 60, 100])
def test_intervals_of_shares_hold_when_the_holdout_may_lack_the_model_s_errors(missed):
    truths = np.eye(2)[np.repeat([0, 1], [700, 300])]
    assert coverage(truths, np.eye(2)[np.repeat([0, 1], [700 + missed, 300 - missed])], 100, True) >= 0.92


def test_with_many_errors_an_interval_is_as_narrow_as_the_normal_one():
    rng = np.random.default_rng(0)
    truths = np.eye(2)[rng.integers(2, size=5000)]
    domain = sampled(truths, np.full((5000, 2), 0.5), 100, rng, True)[0]
    normal = 2 * 1.96 * 5000 * domain.errors.std(axis=0) * np.sqrt(1 / 100 - 1 / 5000)
    assert np.ptp(domain.bounds(), axis=0) == pytest.approx(normal, rel=0.02)


@pytest.mark.parametrize(("skew", "count"), [(0.1, 2), (0.1, 100), (1, 5), (1, 20), (1.5, 20), (1.5, 100)])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_of_skewed_means_hold(skew, count, sign):
    truths = sign * np.random.default_rng(0).lognormal(0, skew, (2000, 1))
    assert coverage(truths, np.full((2000, 1), np.median(truths)), count, False) >= 0.92


@pytest.mark.parametrize("are_classes", [True, False])
def test_the_labels_said_to_be_needed_give_about_that_width(are_classes):
    rng = np.random.default_rng(0)
    truths = np.eye(2)[rng.integers(2, size=3000)] if are_classes else rng.normal(5, 0.5, (3000, 1))
    predictions = 0 * truths + truths.mean(axis=0)
    first = sampled(truths, predictions, 100, rng, are_classes)[0]
    more = first.draws_for(200, first.errors)
    later = sampled(truths, predictions, 100 + more, rng, are_classes)[0]
    assert np.ptp(later.bounds(), axis=0).max() == pytest.approx(200, rel=0.12)
    assert first.draws_for(3000, first.errors) == 0
    assert first.draws_for(1e-9, first.errors) == 2900


def test_raked_groups_add_up_both_ways():
    sizes, total = np.array([10, 30, 0]), np.array([15.0, 25, 0])
    found = raked(np.array([[10.0, 0, 0], [20, 10, 0], [0, 0, 0]]), sizes, total, are_classes=True)
    assert found.sum(axis=0) == pytest.approx(total)
    assert found.sum(axis=1) == pytest.approx(sizes)
