"""What a strategy minimises, and its value after each pick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from nucal.arrays import Array, Indices, stack
from nucal.kernels.base import Kernel, resolve
from nucal.kernels.structure import Structure, structure_matrix
from nucal.selection.criteria import NOISE
from nucal.selection.request import Request
from nucal.selection.search import Points, Problem
from nucal.theory.covariance import CRITERIA, EXACT_ROWS, Embedding, embed
from nucal.theory.quantities import quadratic_form

_ESTIMATED_SIZES = 60
_ESTIMATE_ROWS = 8000


@dataclass(frozen=True)
class Term:
    """A criterion under a kernel, and its weight in a sum of them."""

    criterion: str
    kernel: Kernel
    weight: float = 1
    noise: float = NOISE

    def on(self, points: Points) -> Points:
        """Return the same rows under this term's kernel."""
        own = replace(points, kernel=self.kernel)
        return own.given(structure_matrix(own.rows, own.weights)) if self.kernel == Structure() else own


def objective(
    terms: Sequence[Term], request: Request, problem: Problem, rows: Indices, picks: Indices, exact: bool
) -> Callable[[], Array]:
    """Return a function that gives the terms' sum after each of `picks`, which are positions in `rows`."""
    curve = partial(_estimated_curve, request, rows[picks])
    if exact:  # A copy of the points leaves their matrices behind, so that the result stays small.
        curve = partial(_curve, replace(problem.points), problem.members(picks), len(problem.labelled))
    return lambda: np.sum([term.weight * curve(term) for term in terms], axis=0)


def _curve(points: Points, members: Indices, labelled: int, term: Term) -> Array:
    """Return the criterion of members[:size] for each size above `labelled`."""
    points, sizes = term.on(points), np.arange(1, len(members) + 1)
    if term.criterion in CRITERIA and (term.criterion != "mmd" or len(points) <= EXACT_ROWS):
        embedding = Embedding(points.spectrum.features[members], points.spectrum.variances)
        return embedding.curve(term.criterion, sizes[labelled:])
    cross, weights = points.against(members), points.weights
    block, scale = cross[:, members], float(weights @ points.diagonal)
    if term.criterion == "mmd":  # Equation 17, which needs no n x n matrix.
        pool_term = quadratic_form(term.kernel * term.kernel, points.rows, weights[:, None]).item()
        own = (block**2).cumsum(axis=0).cumsum(axis=1).diagonal() / sizes**2
        values = np.sqrt(np.maximum(pool_term - 2 * np.cumsum(cross**2 @ weights) / sizes + own, 0))
    elif term.criterion == "coverage":
        values = scale - np.maximum.accumulate(cross, axis=0) @ weights
    else:
        factor = np.linalg.cholesky(block + term.noise * (scale or 1.0) * np.eye(len(block)))
        values = scale - np.cumsum(solve_triangular(factor, cross, lower=True) ** 2 @ weights)
    return np.asarray(values[labelled:])


def _estimated_curve(request: Request, picks: Indices, term: Term) -> Array:
    """Estimate the criterion after each pick, on a sample other than the one that gave the picks."""
    members, labelled = np.concatenate([request.labelled, picks]), len(request.labelled)
    pool, population, target = request.pool, request.population, request.target
    term = replace(term, kernel=resolve(term.kernel, population))
    if term.criterion not in CRITERIA:
        X = population.sample(_ESTIMATE_ROWS, request.rng(1))
        weights = np.repeat([0, 1 / X.shape[0]], [len(members), X.shape[0]])
        points = Points(stack([pool.take(members), X]), term.kernel, weights)
        return _curve(points, np.arange(len(members)), labelled, term)
    embedding = embed(pool, term.kernel, members, target=target, solver="approximate", seed=request.seed)
    knots = sizes = np.arange(labelled + 1, len(members) + 1)
    if len(sizes) > _ESTIMATED_SIZES:
        knots = np.unique(np.geomspace(sizes[0], sizes[-1], _ESTIMATED_SIZES).round().astype(np.intp))
    return np.asarray(np.interp(np.log(sizes), np.log(knots), embedding.curve(term.criterion, knots)))
