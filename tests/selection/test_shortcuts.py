"""The bounds and caches that spare the exact learners work, against plain eigenvalues."""

import numpy as np
import pytest
from definitions import definition, gaussian, random_problem

import nucal
from nucal.kernels import Gaussian, Linear
from nucal.pools import ArrayPool
from nucal.selection import auto, nuclear, objective
from nucal.selection.criteria import RitzBounds, _count_below
from nucal.selection.nuclear import Nuclear
from nucal.selection.request import Request, gather
from nucal.theory.quadrature import rule


def problem_of(X, kernel, budget):
    return gather(Request(ArrayPool(X), budget, np.empty(0, np.intp), given_kernel=kernel))[0]


def eigenvalues(spectrum, members, share):
    chosen = spectrum.features[members]
    return np.linalg.eigvalsh(np.diag(spectrum.variances) - share * chosen.T @ chosen)


@pytest.mark.parametrize("seed", range(18))
def test_ritz_bounds_never_exceed_the_discrepancy(seed):
    X, kernel, _ = random_problem(seed)
    spectrum = problem_of(X, kernel, 1).points.spectrum
    bounds, rng, count = RitzBounds(spectrum), np.random.default_rng(seed), len(spectrum.features)
    for size in (0, 1, 5, 4):
        members, share = rng.integers(count, size=size).tolist(), 1 / (size + 1)
        exact = [np.abs(eigenvalues(spectrum, [*members, s], share)).max() for s in range(count)]
        assert np.all(bounds(members, share) <= exact)


@pytest.mark.parametrize("seed", range(9))
def test_eigenvalues_are_counted_rightly_even_at_a_pole(seed):
    X, kernel, _ = random_problem(seed)
    spectrum, members = problem_of(X, kernel, 1).points.spectrum, [0, 0, 0][: seed % 4]
    options, share, top = np.arange(len(spectrum.features)), 1 / (len(members) + 1), spectrum.variances[0]
    spectra = np.array([eigenvalues(spectrum, [*members, s], share) for s in options])
    for shift in (-top, -top / 10, top / 3, top, spectrum.variances[:2].min()):
        counts = _count_below(spectrum, members, share, shift, options)
        assert np.all((spectra < shift - 1e-12 * top).sum(axis=1) <= counts)
        assert np.all(counts <= (spectra < shift + 1e-12 * top).sum(axis=1))


@pytest.mark.parametrize("bandwidth", [0.3, 1.5, 6])
def test_the_screen_stays_within_its_errors_and_the_cache_may_overflow(bandwidth, monkeypatch):
    monkeypatch.setattr(nuclear, "_KEPT_VALUES", 5000)
    X = np.random.default_rng(0).normal(size=(130, 6))
    points = problem_of(X, Gaussian(bandwidth), 41).points
    search, members = Nuclear(points, np.arange(130), 41), list(range(40))
    for member in members:
        search.add(member)
    scores = search.scores(np.arange(130) >= 40)
    spectra = np.array([eigenvalues(points.spectrum, [*members, s], 1 / 41) for s in range(130)])
    exact = np.abs(spectra).sum(axis=1) - np.abs(eigenvalues(points.spectrum, members, 1 / 41)).sum()
    assert np.abs(spectra).max() <= search.reach
    assert exact[scores.argmin()] == pytest.approx(exact[40:].min(), abs=1e-12)

    search.screen.refresh(np.arange(130), np.zeros(130))
    changes, rounding = search.screen.changes()
    assert search.screen.table.dtype == np.complex64
    assert np.all(np.abs(changes - exact) <= search._errors(0, 41))
    for _ in range(2):
        in_double = search._resolvent(0).changes(members, np.arange(130), 41)
        assert np.all(np.abs(changes - in_double) <= rounding)


@pytest.mark.parametrize("kernel", [Gaussian(0.3), Gaussian(1.5), Gaussian(6), Linear(), 1e-9 * Gaussian(2)])
def test_gains_that_are_not_refreshed_drift_no_further_than_their_bounds(kernel):
    rng = np.random.default_rng(0)
    points, everyone = problem_of(rng.normal(size=(90, 6)), kernel, 40).points, np.arange(90)
    coarse = rule(5e-3, points.scale / 40, points.diagonal.max())
    screen = nuclear.Screen(nuclear.Resolvent(points.spectrum.rough, coarse, 40))
    in_double, members, drifts = nuclear.Resolvent(points.spectrum, coarse, 40), [], []
    for count in range(1, 41):
        screen.follow(members)
        some = everyone[rng.random(90) < (0.2 if members else 1)]
        screen.refresh(some, np.zeros(len(some)))
        changes, errors = screen.changes()
        drifts.append(np.abs(changes - in_double.changes(members, everyone, count)) / errors)
        members.append(int(rng.integers(90)))
    assert 0.1 < np.max(drifts) <= 1


@pytest.mark.parametrize(("budget", "refine"), [(50, False), (15, True)])
@pytest.mark.slow
def test_threads_and_blocks_leave_the_picks_as_they_are(budget, refine, monkeypatch):
    X = np.random.default_rng(2).normal(size=(300, 8))
    alone = nucal.select(X, budget, strategy="nuclear", refine=refine, n_jobs=1).indices
    monkeypatch.setattr(nuclear, "_COSTLY_STATE", 0)
    monkeypatch.setattr(nuclear, "_COSTLY_VALUES", 0)
    monkeypatch.setattr(nuclear, "_SMALL_PRODUCT", 100)
    shared = nucal.select(X, budget, strategy="nuclear", refine=refine, n_jobs=2).indices
    assert shared.tolist() == alone.tolist()


def test_a_rough_start_still_ends_where_no_swap_helps(monkeypatch):
    monkeypatch.setattr(nuclear, "_COSTLY", 0)
    monkeypatch.setattr(nuclear, "_ORDERED_EXACTLY", 5)
    X = np.random.default_rng(1).normal(size=(40, 4))
    value = definition("nuclear", gaussian(X, X, 1.3))
    picks = nuclear.refine_nuclear(problem_of(X, Gaussian(1.3), 8), 100).tolist()
    others = set(range(40)) - set(picks)
    assert value(picks) <= min(value([*picks[:i], row, *picks[i + 1 :]]) for i in range(8) for row in others)
    assert len(others) == 32
    for step in range(5):
        assert value(picks[: step + 1]) == min(value([*picks[:step], row]) for row in picks[step:])


def test_a_campaign_makes_the_defaults_matrix_once(monkeypatch):
    made, make = [], objective.structure_matrix
    monkeypatch.setattr(auto, "_COSTLY_POINTS", 50)
    monkeypatch.setattr(objective, "structure_matrix", lambda *given: made.append(1) or make(*given))
    X = np.random.default_rng(0).uniform(size=(150, 3))
    campaign = nucal.Campaign(X)
    first, second = campaign.select(5).indices, campaign.select(6).indices
    assert len(made) == 1
    assert second.tolist() == nucal.select(X, 6, labelled=first).indices.tolist()
