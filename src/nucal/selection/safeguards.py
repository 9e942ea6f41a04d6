"""The default strategy's safeguards: outliers take few picks, and every distinct cluster gets one."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.kernels.distances import squared_distances
from nucal.kernels.neighbours import links
from nucal.selection.search import Problem

_COMPANY = 5  # A row with fewer rows than this around it is a stray.
_SCOUTS = 64


def strays(X: Matrix, weights: Array, radius: float, pick_share: float) -> Array:
    """Mark rows that have within `radius` fewer than five rows, and less than half a pick's share."""
    lonely = weights > 0
    scouts = slice(None, None, len(weights) // _SCOUTS + 1)  # These few rows clear nearly all.
    for others in (scouts, slice(None)):
        suspects = np.flatnonzero(lonely)
        for part in slices(len(suspects), 2**22 // len(weights[others])):
            near = squared_distances(X[suspects[part]], X[others]) <= radius**2
            lonely[suspects[part]] = (near.sum(axis=1) < _COMPANY) & (
                near @ weights[others] < 0.499 * pick_share
            )
    return np.asarray(lonely)


def reach_every_cluster(problem: Problem, picks: Indices) -> Indices:
    """Give a pick to each cluster that has a pick's share of the pool and no member, in place of a late pick.

    A cluster is a strongly connected part of the neighbour graph, which does not depend on how dense it is.
    """
    points, picks = problem.points, picks.copy()
    count, cluster_of = connected_components(links(points.neighbours), connection="strong")
    masses = np.bincount(cluster_of, points.weights).round(12)
    held = np.bincount(
        cluster_of[np.concatenate([problem.labelled, problem.candidates[picks]])], minlength=count
    )
    wanting = np.flatnonzero((held == 0) & (masses * (len(problem.labelled) + len(picks)) >= 1))
    for cluster in wanting[np.argsort(-masses[wanting], kind="stable")]:
        inside = np.flatnonzero(cluster_of[problem.candidates] == cluster)
        homes = cluster_of[problem.candidates[picks]]
        spare = np.flatnonzero((held[homes] > 1) | (masses[homes] < masses[cluster] / 2))
        if len(inside) and len(spare):
            likeness = points.gram[problem.candidates[inside]] @ (points.weights * (cluster_of == cluster))
            held[homes[spare[-1]]] -= 1
            held[cluster] += 1
            picks[spare[-1]] = inside[np.argmax(likeness >= likeness.max() - 1e-10 * abs(likeness.max()))]
    return picks
