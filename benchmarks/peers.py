"""Other tools' ways to choose rows, as strategies for `nucal.compare`, with their picks cached on disk."""

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from skactiveml import pool as activeml
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

CACHE = Path(__file__).with_name(".cache") / "peers"
VERSIONS = [version(name) for name in ("scikit-activeml", "apricot-select", "scikit-learn")]


def _query(strategy, X, budget):
    return strategy.query(X, np.full(len(X), np.nan), batch_size=budget)


def max_herding(X, budget, seed, classes=None):
    """As published: rows scaled to unit length, and gamma = 1."""
    return _query(activeml.MaxHerding(metric_dict={"gamma": 1}, random_state=seed), X, budget)


def max_herding_at_median(X, budget, seed, classes=None):
    """On the rows as they are, with the median distance as bandwidth, which suits tables better."""
    distances = pairwise_distances(X)
    gamma = 0.5 / np.median(distances[distances > 0]) ** 2
    strategy = activeml.MaxHerding(normalize_samples=False, metric_dict={"gamma": gamma}, random_state=seed)
    return _query(strategy, X, budget)


def typiclust(X, budget, seed, classes=None):
    return _query(activeml.TypiClust(random_state=seed), X, budget)


def probcover(X, budget, seed, classes=None):
    """As published: rows scaled to unit length, and the radius chosen knowing the number of classes."""
    return _query(activeml.ProbCover(n_classes=classes, random_state=seed), normalize(X), budget)


def coreset(X, budget, seed, classes=None):
    return _query(activeml.CoreSet(random_state=seed), X, budget)


def facility_location(X, budget, seed, classes=None):
    from apricot import FacilityLocationSelection

    return FacilityLocationSelection(budget, metric="euclidean", random_state=seed).fit(X).ranking


def kennard_stone(X, budget, seed, classes=None):
    """The two rows farthest apart, then always the row farthest from those taken."""
    distances = pairwise_distances(X)
    picks = list(np.unravel_index(distances.argmax(), distances.shape))
    while len(picks) < budget:
        gaps = distances[picks].min(axis=0)
        gaps[picks] = -1
        picks.append(gaps.argmax())
    return picks[:budget]


def nearest_to_centres(X, budget, seed, classes=None):
    picks = []
    for distances in KMeans(budget, random_state=seed).fit_transform(X).T:
        distances[picks] = np.inf
        picks.append(distances.argmin())
    return picks


@dataclass(frozen=True)
class Peer:
    """A peer as a strategy. A greedy one runs once, to `longest`; smaller budgets take its first picks."""

    choose: Callable
    classes: int | None = None
    longest: int = 0

    def __call__(self, X, budget, *, labelled=(), labels=None, seed=0):
        X = np.ascontiguousarray(X, np.float64)
        count = min(max(budget, self.longest), len(X))
        key = repr((X.shape, count, int(seed), self.classes, VERSIONS)).encode()
        path = CACHE / f"{self.choose.__name__}-{hashlib.sha256(key + X.tobytes()).hexdigest()[:24]}.npy"
        if not path.exists():
            with warnings.catch_warnings(action="ignore"):
                picks = np.asarray(self.choose(X, count, int(seed), self.classes))
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path.with_suffix(".part.npy"), picks)
            path.with_suffix(".part.npy").replace(path)
        # Some peers name a row twice when rows repeat; random rows make up their budget.
        spare = np.random.default_rng(seed).permutation(len(X))
        return list(dict.fromkeys([*np.load(path)[:budget].tolist(), *spare.tolist()]))[:budget]


def peers(classes, longest=300):
    """Return the peers by name, for a data set with that many classes (None for regression)."""
    return {
        "MaxHerding": Peer(max_herding, longest=longest),
        "MaxHerding at the median": Peer(max_herding_at_median, longest=longest),
        "TypiClust": Peer(typiclust),
        "ProbCover": Peer(probcover, classes, longest),
        "CoreSet": Peer(coreset, longest=longest),
        "apricot": Peer(facility_location, longest=longest),
        "Kennard-Stone": Peer(kennard_stone, longest=longest),
        "k-means": Peer(nearest_to_centres),
    }
