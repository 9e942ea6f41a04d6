"""One run of the experiment in Section 5 of the paper, and the choice of its hyperparameters."""

import math
from dataclasses import dataclass

import numpy as np

from nucal.arrays import Array, Indices
from nucal.experiments.simulation import TEST_SHARE, split_rows
from nucal.kernels import Gaussian, Kernel
from nucal.kernels.base import gram
from nucal.kernels.distances import median_of_pairs, squared_distances
from nucal.kernels.standard import decay
from nucal.models.ridge import RidgePath
from nucal.pools import ArrayPool, sample_rows
from nucal.selection.named import SEARCHES
from nucal.selection.request import Request, gather
from nucal.selection.search import Problem, solve
from nucal.theory.quantities import contributions, coordinates

MOST_ROWS = 1000
QUERIES = 50
FEWEST_ROWS = math.ceil(QUERIES / (1 - TEST_SHARE))
SETTINGS = ("realizable", "agnostic")
# The last is the MMD at the model's own bandwidth σ, as was customary, in place of the matched σ/√2.
LEARNERS = ("random", "nuclear", "discrepancy", "mmd", "mmd-customary")
DECOMPOSED_AT = (1, 5, 10, 20, 30, 40, 50)
EIGENVALUE_GROUPS = {
    "1": slice(0, 1),
    "2 to 9": slice(1, 9),
    "10 to 49": slice(9, 49),
    "50 on": slice(49, None),
}

_SEARCH_LABELS = 25
_SEARCH_DRAWS = 100
_SEARCH_BANDWIDTHS = 2.0 ** np.linspace(-4, 2, 25)  # In median distances.
_SEARCH_PENALTIES = np.logspace(-5, -0.2, 13)  # In steps of 0.4 decades, like the values of Table 4.


@dataclass(frozen=True, eq=False)
class Task:
    """Standardised rows, their labels in each of the settings, and the model."""

    X: Array
    labels: Array  # (rows, settings)
    bandwidth: float
    regularisation: float

    @classmethod
    def of(cls, X: Array, y: Array, bandwidth: float, regularisation: float) -> "Task":
        """The realizable labels are the outputs of the model when fitted to everything."""
        matrix = gram(Gaussian(bandwidth), X)
        realizable = matrix @ _dual(matrix, y, regularisation)
        return cls(X, np.column_stack([realizable, y]), bandwidth, regularisation)


def prepare(X: Array, y: Array) -> tuple[Array, Array]:
    """Keep at most 1,000 rows, always the same ones, and standardise every column that varies."""
    rows = sample_rows(len(y), MOST_ROWS, np.random.default_rng(0))
    X = X[rows].astype(np.float64)
    return (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf), y[rows]


def search_hyperparameters(X: Array, y: Array, seed: int) -> Array:
    """Return the (σ, λ) with which 25 random labels best predict all other rows, on average."""
    distances = squared_distances(X, X)
    bandwidths = median_of_pairs(distances) * _SEARCH_BANDWIDTHS
    losses = np.zeros((len(bandwidths), len(_SEARCH_PENALTIES)))
    for rng in np.random.default_rng(seed).spawn(_SEARCH_DRAWS):
        order = rng.permutation(len(y))
        known, others = np.split(y[order, None], [_SEARCH_LABELS])
        to_known = distances[np.ix_(order, order[:_SEARCH_LABELS])]
        for loss, bandwidth in zip(losses, bandwidths, strict=True):
            among, cross = np.split(decay(to_known.copy(), 2 * bandwidth**2), [_SEARCH_LABELS])
            path = RidgePath(among, known, np.ones(_SEARCH_LABELS), fit_intercept=False)
            duals = np.hstack([path.solve(penalty)[0] for penalty in _SEARCH_PENALTIES])
            loss += ((cross @ duals - others) ** 2).mean(axis=0)
    row, column = np.unravel_index(losses.argmin(), losses.shape)
    return np.array([bandwidths[row], _SEARCH_PENALTIES[column]])


_RESULT = np.dtype(
    [
        ("errors", float, (len(SETTINGS), len(LEARNERS), QUERIES)),
        ("contributions", float, (len(DECOMPOSED_AT), len(EIGENVALUE_GROUPS))),
    ]
)


def run_once(task: Task, seed: int, run: int) -> Array:
    """Return a record of every learner's test errors, and of the random learner's error decomposition.

    No learner looks at a label, so the two settings share their picks.
    """
    count, kernel = len(task.X), Gaussian(task.bandwidth)
    pool, test = split_rows(count, round(TEST_SHARE * count), seed, run)
    problem = _problem(task.X[pool], kernel)  # Its factorisation is made once, for all who need it.
    picks = {name: solve(problem, SEARCHES[name]) for name in ("nuclear", "discrepancy", "mmd")}
    # The learner squares its kernel, which divides the bandwidth by √2.
    wider = _problem(task.X[pool], Gaussian(task.bandwidth * math.sqrt(2)))
    picks["mmd-customary"] = solve(wider, SEARCHES["mmd"])
    picks["random"] = np.arange(QUERIES)  # The pool is in random order.

    result = np.zeros((), _RESULT)
    for place, name in enumerate(LEARNERS):
        predictions = _prefix_predictions(task, pool[picks[name]], test)
        result["errors"][:, place] = ((predictions - task.labels[test, None]) ** 2).mean(axis=0).T
    result["contributions"] = _decomposed(task, problem, pool, picks["random"])
    return result


def _problem(X: Array, kernel: Kernel) -> Problem:
    return gather(Request(ArrayPool(X), QUERIES, np.empty(0, np.intp), given_kernel=kernel))[0]


def _dual(matrix: Array, labels: Array, regularisation: float) -> Array:
    return np.linalg.solve(matrix + regularisation * len(matrix) * np.eye(len(matrix)), labels)


def _prefix_predictions(task: Task, picks: Indices, rows: Indices) -> Array:
    """Return (rows, queries, settings): what the model predicts after each query."""
    kernel, chosen = Gaussian(task.bandwidth), task.X[picks]
    among, duals = gram(kernel, chosen), np.zeros((QUERIES, QUERIES, len(SETTINGS)))
    for size in range(1, QUERIES + 1):
        duals[:size, size - 1] = _dual(among[:size, :size], task.labels[picks[:size]], task.regularisation)
    return np.tensordot(gram(kernel, task.X[rows], chosen), duals, axes=1)


def _decomposed(task: Task, problem: Problem, pool: Indices, picks: Indices) -> Array:
    spectrum = problem.points.spectrum
    features = spectrum.features[problem.candidates]
    errors = (_prefix_predictions(task, pool[picks], pool) - task.labels[pool, None])[:, :, 0]
    sums = []
    for size in DECOMPOSED_AT:
        direction = coordinates(features, spectrum.variances, errors[:, size - 1])
        _, terms = contributions(spectrum.variances, features[picks[:size]], direction)
        sums.append([terms[group].sum() for group in EIGENVALUE_GROUPS.values()])
    return np.array(sums)
