"""The candidates for a committee, each fitted to the labels with its answers for rows left out."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.kernels.base import Gaussian, Kernel, Laplacian, Matern, resolve
from nucal.models.committee.process import Process, learn_metric, similarities, tuning_rows, weigh_parts
from nucal.models.committee.survey import Graph, Mixtures, Seen, Survey
from nucal.models.ridge import Grid
from nucal.models.sharing import shared
from nucal.pools import sample_rows

_TREES = 60
_FOLDS = 10
_COSTLY = 6000  # Columns times classes. Beyond it trees are slow, and seldom of use.
_MOST_TRIED = 64  # Columns tried at a split.
_MOST_MANHATTAN = 64  # Columns. With more, that member is slow and overfits.
_MOST_WHITENED = 30
_TREES_FROM = 3  # Labels for each class.
_WIDE, _MANY_LABELS = 128, 1000
_MOST_SCREENED, _SHUFFLES, _CLEARLY = 1000, 7, 1.5
_CUTS = 12**0.5 * np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # Ranks run from 0 to √12.


@dataclass(frozen=True, eq=False)
class Forest:
    """A basis with a column for each leaf, in which a row has 1 / trees at each leaf that it reaches."""

    roots: Indices  # (trees,) nodes.
    columns: Indices  # (nodes,) which rank a node tests.
    thresholds: Array  # (nodes,)
    children: Indices  # (nodes, 2) where rows at most, and above, the threshold go. Negative at a leaf.

    def __call__(self, rows: Seen) -> sparse.csr_array:
        leaves = self.leaves(rows)
        starts = np.arange(len(leaves) + 1) * len(self.roots)
        shares = np.full(leaves.size, 1 / len(self.roots))
        shape = len(leaves), np.count_nonzero(self.children[:, 0] < 0)
        return sparse.csr_array((shares, leaves.ravel(), starts), shape=shape)

    def leaves(self, rows: Seen) -> Indices:
        """Return (rows, trees) leaf numbers."""
        ranks = np.ascontiguousarray(rows.ranks, np.float32)
        is_leaf, children = self.children[:, 0] < 0, self.children.ravel()
        nodes = np.tile(self.roots, len(ranks))
        starts = np.repeat(np.arange(len(ranks)) * ranks.shape[1], len(self.roots))
        moving = np.flatnonzero(~is_leaf[nodes])
        while moving.size:
            at = nodes[moving]
            above = ranks.take(starts[moving] + self.columns[at]) > self.thresholds[at]
            nodes[moving] = at = children[2 * at + above]
            moving = moving[~is_leaf[at]]
        return np.asarray((np.cumsum(is_leaf) - 1)[nodes].reshape(len(ranks), -1))


def grow_forest(rows: Seen, targets: Array, rng: np.random.Generator) -> tuple[Forest, Array, Array]:
    """Return a forest, its leaves' mean targets, and each row's answer by the trees that did not see it."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

    ranks, count = np.ascontiguousarray(rows.ranks, np.float32), len(targets)
    folds = min(_FOLDS, count)
    wanted = _TREES if ranks.shape[1] * targets.shape[1] <= _COSTLY else _TREES // 3
    unseen = np.column_stack(
        [rng.permutation(count)[:, None] % folds == np.arange(folds) for _ in range(wanted // folds)]
    )
    is_measured = targets.shape[1] == 1
    kind, y = (ExtraTreeRegressor, targets[:, 0]) if is_measured else (ExtraTreeClassifier, targets.argmax(1))
    tried = min(-(-ranks.shape[1] // 2), _MOST_TRIED)
    state = np.random.RandomState(rng.integers(2**32))
    with config_context(skip_parameter_validation=True, assume_finite=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        trees = [
            kind(max_features=tried, random_state=state).fit(ranks, y, 1.0 - out, check_input=False).tree_
            for out in unseen.T
        ]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    pairs = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    children = [np.where(pair < 0, -1, pair + root) for pair, root in zip(pairs, roots, strict=True)]
    columns, thresholds = [tree.feature for tree in trees], [tree.threshold for tree in trees]
    forest = Forest(roots, *map(np.concatenate, (columns, thresholds, children)))
    leaves = forest.leaves(rows)
    shape = count, leaves.max() + 1
    inside, outside = (
        sparse.csr_array((np.ones(mask.sum()), (np.nonzero(mask)[0], leaves[mask])), shape)
        for mask in (~unseen, unseen)
    )
    values = inside.T @ targets / inside.sum(axis=0)[:, None]
    return forest, values, outside @ values / unseen.sum(axis=1)[:, None]


@dataclass(frozen=True, eq=False)
class Expansion:
    """A basis of kernel values against the labelled rows, in one view and under a learned metric."""

    view: str  # "features", "columns", "ranks" or "components".
    kernel: Kernel
    centres: Matrix  # The labelled rows in that view, stretched.
    stretch: Array | None = None  # A factor for each column, or a matrix to multiply by.

    @classmethod
    @shared
    def at(cls, rows: Seen, view: str, kernel: Kernel, stretch: Array | None = None) -> "Expansion":
        return cls(view, kernel, _stretched(getattr(rows, view), stretch), stretch)

    @shared
    def __call__(self, rows: Seen) -> Array:
        return similarities(self.kernel, self.place(rows), self.centres)

    def place(self, rows: Seen) -> Matrix:
        return _stretched(getattr(rows, self.view), self.stretch)


def _stretched(X: Matrix, stretch: Array | None) -> Matrix:
    if stretch is not None and sparse.issparse(X):
        return sparse.csr_array((X.data * stretch[X.indices], X.indices, X.indptr), shape=X.shape)
    return X if stretch is None else X * stretch if stretch.ndim == 1 else X @ stretch


Basis = Expansion | Graph | Mixtures | Forest


@dataclass(frozen=True, eq=False)
class Member:
    """A linear model on one or more bases."""

    name: str
    bases: tuple[Basis, ...]
    coefficients: tuple[Array, ...]  # For each basis, (its width, outputs).
    intercept: Array  # (outputs,)

    def scores(self, rows: Seen) -> Array:
        terms = zip(self.bases, self.coefficients, strict=True)
        # With each class's scores together in memory, all that follows is several times faster.
        return np.asfortranarray(sum(basis(rows) @ weights for basis, weights in terms) + self.intercept)


@dataclass(frozen=True, eq=False)
class Candidate:
    member: Member
    left_out: Array  # (labels, outputs)
    freedom: float = 0.0  # Parameters that were fitted to all labels, and so flatter `left_out`.
    prior: float = 1.0  # Its weight before the labels are heard.


def _process(name: str, basis: Expansion, targets: Array, noise: float | None = None) -> Candidate:
    dual, intercept, left_out = Process.of(basis.kernel, basis.centres).fit(targets, noise)
    return Candidate(Member(name, (basis,), (dual,), intercept), left_out)


def ridge(rows: Seen, targets: Array, kernel: Kernel, grid: Grid) -> tuple[Candidate, float]:
    """Return kernel ridge, tuned as it is on its own, and its regularisation."""
    some = tuning_rows(len(targets))
    count, X = len(some), Seen.of(rows.views, rows.features, some).features
    tuned = grid.run(kernel, X, targets[some], np.full(count, 1 / count))
    basis = Expansion.at(rows, "features", tuned.kernel)
    noise = count * max(tuned.penalty, 1e-12 * (1 + tuned.path.size))
    prior = 1 if kernel == Gaussian() else 3  # An encoding's own kernel knows its field.
    return replace(_process("ridge", basis, targets, noise), prior=prior), noise / len(targets)


def for_classes(survey: Survey, rows: Seen, targets: Array, kernel: Kernel) -> Iterator[Candidate]:
    """Yield the processes, besides ridge, for one-hot `targets`."""
    plain, modes, graph, clusters = _pool_priors(survey, rows, kernel)
    shares = survey.mixtures(rows)

    dual, intercept, left_out = graph.fit(targets)
    coefficients = survey.modes @ (modes.T @ (0.6 * dual)), shares.T @ (0.4 * dual)
    yield Candidate(Member("graph", (survey.graph, survey.mixtures), coefficients, intercept), left_out)

    dual, intercept, left_out = clusters.fit(targets)
    coefficients = dual, shares.T @ (0.5 * dual)
    yield Candidate(Member("clusters", (plain, survey.mixtures), coefficients, intercept), left_out)

    yield from _weighed(survey, rows, targets)


@shared
def _pool_priors(survey: Survey, rows: Seen, kernel: Kernel) -> tuple[Expansion, Array, Process, Process]:
    """Return a rough kernel's basis, the rows' modes in the graph, and the priors of each with clusters."""
    own = Matern(0, survey.median_distance) if kernel == Gaussian() else resolve(kernel, survey.few.features)
    modes, shares = survey.graph(rows) @ survey.modes, survey.mixtures(rows)
    graph = Process.of(None, rows.features, 0.6**0.5 * modes, 0.4**0.5 * shares)
    clusters = Process.of(own, rows.features, 0.5**0.5 * shares)
    return Expansion.at(rows, "features", own), modes, graph, clusters


def for_measurements(survey: Survey, rows: Seen, targets: Array) -> Iterator[Candidate]:
    """Yield the processes, besides ridge, for (labels, 1) `targets`."""
    yield from smooth(survey, rows, targets)
    yield (ranked := _learned(survey, rows, targets, "ranks", Matern(1), 1.0))
    if len(rows.views.columns) <= _MOST_MANHATTAN:
        yield _rough(rows, targets, ranked)
    yield from _weighed(survey, rows, targets)


def _weighed(survey: Survey, rows: Seen, targets: Array) -> Iterator[Candidate]:
    """If the features have parts, yield a process for which the labels have weighed them."""
    if survey.parts is not None:
        stretch, noise = weigh_parts(rows.features, targets, survey.parts)
        basis = Expansion.at(rows, "features", Gaussian(0.5**0.5), stretch)
        yield replace(_process("parts", basis, targets, noise), freedom=1, prior=3)


def smooth(survey: Survey, rows: Seen, targets: Array) -> Iterator[Candidate]:
    """Yield smooth processes on the half-whitened principal components, and on the columns."""
    spreads = rows.views.spreads
    half_white = np.where(np.arange(len(spreads)) < _MOST_WHITENED, spreads**-0.5, 0)
    yield _learned(survey, rows, targets, "components", Matern(2), 0.7, half_white)
    yield _learned(survey, rows, targets, "columns", Matern(2), 0.8, turns=True)


def _learned(
    survey: Survey,
    rows: Seen,
    targets: Array,
    view: str,
    kernel: Matern,
    spread: float,
    scales: Array | float = 1.0,
    turns: bool = False,
) -> Candidate:
    """Fit a process with a length scale for each column of a view."""
    scales = scales / (np.sqrt((getattr(survey.few, view) * scales).var(axis=0).sum()) or 1)
    metric = learn_metric(getattr(rows, view) * scales, targets[:, 0], kernel, spread, turns)
    stretch = scales * metric.scales
    stretch = stretch if metric.turn is None else stretch[:, None] * metric.turn
    basis = Expansion.at(rows, view, kernel, stretch)
    return replace(_process(view, basis, targets, max(metric.noise, 1e-9)), freedom=metric.freedom)


def _rough(rows: Seen, targets: Array, ranked: Candidate) -> Candidate:
    """Fit a process on the Manhattan distance between ranks, which like trees allows steps in each column."""
    (learned,) = ranked.member.bases
    assert isinstance(learned, Expansion)
    assert learned.stretch is not None
    scales = np.sqrt(learned.stretch)
    basis = Expansion.at(rows, "ranks", 3 * Laplacian(2.3 * float(scales.sum())), scales)
    return replace(_process("steps", basis, targets), freedom=ranked.freedom)


def trees(survey: Survey, rows: Seen, targets: Array, others: list[Candidate]) -> Iterator[Candidate]:
    """Yield the forest, which is the slowest member both to fit and to ask.

    On many columns it seldom helps. So where its time would tell, the `others` must have missed something:
    on a large pool, with many labels, and for two classes, which may be one tag of fifty.
    """
    count, outputs = targets.shape
    if outputs > 1 and count < _TREES_FROM * outputs:
        return
    if len(rows.views.columns) > _WIDE and (survey.is_large or count > _MANY_LABELS or outputs == 2):
        errors = min((targets - other.left_out for other in others), key=np.linalg.norm)
        if not _has_a_cut(rows, errors):
            return
    forest, values, left_out = grow_forest(rows, targets, np.random.default_rng(survey.seed))
    member = Member("trees", (forest,), (values,), np.zeros(outputs))
    yield Candidate(member, left_out, prior=2 if outputs > 1 else 1)  # The others err alike.


def _has_a_cut(rows: Seen, errors: Array) -> bool:
    """Tell whether one cut of one column explains these errors clearly better than it does shuffled ones."""
    rng = np.random.default_rng(0)
    some = sample_rows(len(errors), _MOST_SCREENED, rng)
    errors = errors[some] / (np.abs(errors).max() or 1)
    trials = np.hstack([errors, *(rng.permutation(errors) for _ in range(_SHUFFLES))])
    gains = (trials.T.astype(np.float32) @ _cuts(rows, some)) ** 2
    best = gains.reshape(_SHUFFLES + 1, errors.shape[1], -1).sum(axis=1).max(axis=1)
    return bool(best[0] > _CLEARLY * best[1:].max())


@shared
def _cuts(rows: Seen, some: Indices) -> Array:
    """Return (rows, cuts): on which side of each cut a row lies, centred and of unit length."""
    ranks = Seen.of(rows.views, rows.features, some).ranks
    sides = np.hstack([ranks > level for level in _CUTS]).astype(np.float32)
    sides -= sides.mean(axis=0)
    return np.asarray(sides / np.sqrt(squared_norms(sides.T) + 1e-9))
