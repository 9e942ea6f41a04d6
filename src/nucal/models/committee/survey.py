"""What the unlabelled rows teach, worked out once for a pool: views of a row, a graph and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nucal.arrays import Array, Indices, Matrix, distinct_rows, slices, squared_norms
from nucal.kernels.distances import median_of_pairs, squared_distances
from nucal.kernels.factors import orthonormal
from nucal.models.sharing import shared
from nucal.pools import Pool, sample_rows

COMPONENTS = 50
_MOST_COLUMNS = 512
_MOST_PROJECTED = 20_000
_KNOTS = 129
_RANKED_ROWS = 2000

_NEIGHBOURS = 12
_LARGE_POOL = 50_000  # With more rows, the time to answer for them all counts in the design.
_CELLS, _NEARBY = 256, 256
_GROUPS = 96
_MODES = 192
# Added to the Laplacian. In few dimensions a cluster is many links across, so labels must spread farther.
_SHIFT, _WIDE_SHIFT = 0.003, 0.02
_FALL = 4.0
_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_DIMENSIONS = 20
_MIXTURE_ROWS = 2000
_MOST_ROWS = 5000
_MOST_VALUES = 2**24
FEW_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Views:
    """What a sample of the pool says about its columns."""

    columns: Indices  # (c,) those of greatest variance, for members that judge each column.
    knots: Array  # (c, knots) their quantiles.
    levels: Array  # (c, knots) each quantile's mid-rank, of unit variance for a column without ties.
    projected: Indices  # (p,) the columns that the principal components use.
    axes: Array  # (p, components)
    offset: Array  # (components,) the mean row's projection.
    spreads: Array  # (components,) standard deviations, falling.

    @classmethod
    def of(cls, X: Matrix, rng: np.random.Generator) -> "Views":
        variances = column_variances(X)
        order = np.argsort(-variances, kind="stable")[: max(np.count_nonzero(variances), 1)]
        columns, projected = np.sort(order[:_MOST_COLUMNS]), np.sort(order[:_MOST_PROJECTED])
        knots, levels = _quantiles(dense(X[:: -(-X.shape[0] // _RANKED_ROWS)][:, columns]))
        return cls(columns, knots, levels, projected, *_principal_axes(X[:, projected], rng))


@dataclass(frozen=True, eq=False)
class Seen:
    """Some float64 rows. Each view of them is made when a member first asks for it."""

    views: Views
    features: Matrix

    @staticmethod
    @shared
    def of(views: Views, X: Matrix, rows: Indices) -> "Seen":
        """Return some distinct rows of X, in rising order."""
        return Seen(views, (X if len(rows) == X.shape[0] else X[rows]).astype(np.float64, copy=False))

    @cached_property
    def columns(self) -> Array:
        return dense(self.features[:, self.views.columns])

    @cached_property
    def ranks(self) -> Array:
        each = zip(self.columns.T, self.views.knots, self.views.levels, strict=True)
        return np.array([np.interp(*column) for column in each]).T

    @cached_property
    def components(self) -> Array:
        used = self.views.projected
        X = self.features if len(used) == self.features.shape[1] else self.features[:, used]
        return np.asarray(X @ self.views.axes - self.views.offset)


def dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def column_variances(X: Matrix) -> Array:
    if sparse.issparse(X):
        return np.asarray(np.maximum(X.multiply(X).mean(axis=0) - X.mean(axis=0) ** 2, 0))
    return np.asarray((X - X[0]).var(axis=0))  # Exactly zero for a constant column.


def _quantiles(X: Array) -> tuple[Array, Array]:
    ordered = np.sort(X.T, axis=1)
    knots = ordered[:, np.linspace(0, len(X) - 1, _KNOTS).round().astype(int)]
    ranks = [
        np.searchsorted(values, at, "left") + np.searchsorted(values, at, "right")
        for values, at in zip(ordered, knots, strict=True)
    ]
    return knots, np.array(ranks) / len(X) * np.sqrt(3)


def _principal_axes(X: Matrix, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Find them by subspace iteration, which never makes sparse rows dense."""
    mean, width = X.mean(axis=0), X.shape[1]
    centred, shift = (X, mean) if sparse.issparse(X) else (X - mean, np.zeros(width))
    basis = np.eye(width) if width <= 2 * COMPONENTS else rng.normal(size=(width, COMPONENTS + 20))
    for _ in range(4 if width > 2 * COMPONENTS else 0):
        basis = np.linalg.qr(centred.T @ (centred @ basis - shift @ basis))[0]
    scores = centred @ basis - shift @ basis
    variances, turns = np.linalg.eigh(scores.T @ scores / len(scores))
    count = np.clip(np.count_nonzero(variances > 1e-10 * variances[-1]), 1, COMPONENTS)
    axes = basis @ turns[:, ::-1][:, :count]
    axes *= np.sign(rng.normal(size=width) @ axes)  # So that rounding has no say in their directions.
    return axes, mean @ axes, np.sqrt(variances[::-1][:count]) if variances[-1] > 0 else np.ones(1)


@dataclass(frozen=True, eq=False)
class Graph:
    """A basis that spreads each row over its nearest nodes, so a function on the nodes extends to any row."""

    scales: Array  # (components,) what each principal component is multiplied by.
    nodes: Array  # (m, components)
    cells: Array | None = None  # (cells, components) the centres of some clusters of nodes,
    nearby: Indices | None = None  # and (cells, nodes) where their rows seek neighbours. Else among all.

    @classmethod
    def of(cls, sample: Seen) -> "Graph":
        spreads = sample.views.spreads
        scales = (spreads / spreads[0]) ** -0.3 / spreads[0]  # Partly whitened.
        return cls(scales, _placed(sample.components, scales))

    def in_cells(self, rng: np.random.Generator) -> "Graph":
        """Return a graph that finds most of a row's neighbours in a tenth of the time."""
        cells = k_means(self.nodes, min(_CELLS, len(self.nodes)), rng)[1]
        squared = squared_distances(cells, self.nodes)
        remoteness = squared - squared.min(axis=0) / 2  # A node far from every centre may yet be near a row.
        return Graph(self.scales, self.nodes, cells, _least(remoteness, _NEARBY))

    @shared
    def __call__(self, rows: Seen) -> sparse.csr_array:
        links = self.links(self.place(rows))
        links.data /= np.repeat(links.sum(axis=1) + 1e-6, np.diff(links.indptr))
        return links

    def place(self, rows: Seen) -> Array:
        return _placed(rows.components, self.scales)

    def links(self, points: Array) -> sparse.csr_array:
        """Return weights that fall to zero at the last neighbour, so that no tie there matters."""
        nearby = np.arange(len(self.nodes))[None] if self.nearby is None else self.nearby
        if len(points) > (most := 2**20 // nearby.shape[1]):
            return sparse.vstack([self.links(points[part]) for part in slices(len(points), most)], "csr")
        cells = np.zeros(len(points), int) if self.cells is None else _scores(points, self.cells).argmin(1)
        extended = np.column_stack([-2 * points, squared_norms(points), np.ones(len(points))])
        squared = np.empty((len(points), nearby.shape[1]))
        for cell in np.unique(cells):
            own = (cells == cell).nonzero()[0]
            squared[own] = extended[own] @ self._extended.take(nearby[cell], 0).T
        farthest = _ranked(squared, min(_NEIGHBOURS, len(self.nodes)) - 1)
        i, j = np.divmod(np.flatnonzero(squared < farthest[:, None]), nearby.shape[1])
        shares = (squared[i, j].clip(0) + 1e-9) / (farthest[i].clip(0) + 1e-9)
        weights, starts = np.exp(-_FALL * shares) - np.exp(-_FALL), i.searchsorted(np.arange(len(points) + 1))
        return sparse.csr_array((weights, nearby[cells[i], j], starts), (len(points), len(self.nodes)))

    @cached_property
    def _extended(self) -> Array:
        return np.column_stack([self.nodes, np.ones(len(self.nodes)), squared_norms(self.nodes)])

    def modes(self, rng: np.random.Generator) -> Array:
        """Return a unit row for each node. Their products approximate the kernel (L + shift I)⁻², centred.

        L is the normalised Laplacian, whose slowest modes come from Chebyshev-filtered subspace iteration.
        """
        size = len(self.nodes)
        links = Graph(self.scales, self.nodes).links(self.nodes)  # Here the few that cells miss would matter.
        links.setdiag(1e-3)
        links = links + links.T
        scale = 1 / np.sqrt(links.sum(axis=1))
        walk = sparse.csr_array(links * scale * scale[:, None])
        basis = rng.normal(size=(size, _MODES)) if size > _MODES else np.eye(size)
        for _ in range(3 if size > _MODES else 0):
            for root in 0.6 * np.cos(np.pi * (np.arange(6) + 0.5) / 6) - 0.1:
                basis = (walk - root * sparse.eye_array(size)) @ basis
            basis = orthonormal(basis)
        values, vectors = np.linalg.eigh(basis.T @ (walk @ basis))
        shift = _WIDE_SHIFT if len(self.scales) == COMPONENTS else _SHIFT
        features = basis @ (vectors / (1 + shift - values)) * scale[:, None]
        return _unit(features - features.mean(axis=0))


def _placed(components: Array, scales: Array) -> Array:
    """In many dimensions, rows near the mean are everybody's neighbours, so only directions are compared."""
    return _unit(components * scales) if len(scales) == COMPONENTS else components * scales


def _ranked(squared: Array, rank: int) -> Array:
    """Return the entry of that rank, from 0, in each row."""
    count, width = squared.shape
    if width < 8 * _GROUPS:
        return np.partition(squared, rank)[:, rank]
    # The least entries of some groups of columns bound it from above, and leave few entries to sort.
    least = squared[:, : width - width % _GROUPS].reshape(count, width // _GROUPS, _GROUPS).min(axis=1)
    i, j = np.divmod(np.flatnonzero(squared <= _ranked(least, rank)[:, None]), width)
    return np.asarray(squared[i, j][np.lexsort((squared[i, j], i))][i.searchsorted(np.arange(count)) + rank])


def _least(squared: Array, count: int) -> Indices:
    """Return the places of each row's least entries. Those that differ only by rounding keep their order."""
    return np.argsort(squared.astype(np.float32), kind="stable")[:, :count].copy()


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """A basis of softened memberships. Two rows' product is about the chance that they share a cluster."""

    sizes: Indices  # (mixtures,) how many clusters each has.
    unit: float  # What the principal components are divided by.
    forms: Array  # (monomials, clusters) each cluster's log density, as a quadratic in the components.

    @classmethod
    def of(cls, components: Array, modes: Array, unit: float, rng: np.random.Generator) -> "Mixtures":
        """Fit by EM, starting from k-means on the graph's `modes`, which follow curved clusters."""
        step = -(-len(modes) // _MIXTURE_ROWS)
        points, modes = components[::step, :_DIMENSIONS] / unit, modes[::step]
        monomials = _monomials(points)
        sizes = np.minimum(_SIZES, len(points))
        forms = []
        for size in sizes:
            shares = np.eye(size)[k_means(modes, size, rng)[0]]
            for _ in range(20 if size < 6 else 6):
                form = _log_densities(monomials.T @ shares, points.var(axis=0) + 1e-9)
                shares = softmax(monomials @ form, axis=1)
                shares[shares < 1e-30] = 0  # Subnormal numbers are slow.
            forms.append(form)
        return cls(sizes, unit, np.hstack(forms))

    @shared
    def __call__(self, rows: Seen) -> Array:
        logs = self.forms.T / 2 @ _monomials(rows.components[:, :_DIMENSIONS] / self.unit).T
        for part in np.split(logs, np.cumsum(self.sizes)[:-1]):
            # A softmax in place. With no floor, the least shares would be subnormal numbers, which are slow.
            np.exp((part - part.max(axis=0)).clip(-40), out=part)
            part /= part.sum(axis=0) * np.sqrt(len(self.sizes))
        return np.asarray(logs.T)


def _monomials(points: Array) -> Array:
    """Return the upper triangle of zzᵀ for z = (1, point), which turns each step of EM into one product."""
    extended = np.ascontiguousarray(np.vstack([np.ones(len(points)), points.T]))
    return np.vstack([row * extended[place:] for place, row in enumerate(extended)]).T


def _log_densities(sums: Array, variances: Array) -> Array:
    """Take EM's M step from sums of monomials. Each covariance is shrunk towards the pooled one."""
    width, clusters = len(variances), sums.shape[1]
    i, j = np.triu_indices(width + 1)
    moments = np.zeros((clusters, width + 1, width + 1))
    moments[:, i, j] = moments[:, j, i] = sums.T
    counts = moments[:, 0, 0] + 1e-3
    means = moments[:, 0, 1:] / counts[:, None]
    scatters = moments[:, 1:, 1:] - counts[:, None, None] * means[:, :, None] * means[:, None]
    pooled = (scatters.sum(axis=0) + width * np.diag(variances)) / (counts.sum() + width)
    covariances = (scatters + width * pooled) / (counts + width)[:, None, None]
    centring = np.concatenate([-means[:, :, None], np.tile(np.eye(width), (clusters, 1, 1))], axis=2)
    forms = -centring.transpose(0, 2, 1) @ np.linalg.solve(covariances, centring) / 2
    forms[:, 0, 0] += np.log(counts + 1) - np.linalg.slogdet(covariances)[1] / 2
    return np.asarray((forms[:, i, j] * np.where(i == j, 1, 2)).T)


def k_means(points: Matrix, size: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """Return each row's cluster, and the clusters' centres, after a few steps."""
    centres = dense(points[rng.choice(points.shape[0], size, replace=False)])
    for _ in range(6):
        members = np.eye(size)[clusters := _scores(points, centres).round(9).argmin(axis=1)]
        centres = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    return clusters, centres


def _scores(points: Matrix, centres: Array) -> Array:
    """Return the squared distances, less a constant for each row."""
    return np.asarray(squared_norms(centres) + points @ (-2 * centres.T))


@dataclass(frozen=True, eq=False)
class Survey:
    """A bounded sample of a pool, with what members need of it. Each part is made when first asked for."""

    sample: Seen
    seed: int
    parts: Indices | None  # The pool's.
    is_large: bool  # Whether the pool is.

    @classmethod
    def of(cls, pool: Pool, seed: int) -> "Survey":
        def make() -> Survey:
            rng = np.random.default_rng(seed)
            first = pool.take(np.arange(min(len(pool), 50)))
            size = np.clip(_MOST_VALUES * first.shape[0] // max(first.size, 1), FEW_ROWS, _MOST_ROWS)
            X = pool.take(sample_rows(len(pool), size, rng)).astype(np.float64, copy=False)
            return cls(Seen(Views.of(X, rng), X), seed, pool.parts, len(pool) > _LARGE_POOL)

        return pool.kept(("survey", seed), make)

    @cached_property
    def few(self) -> Seen:
        """A smaller sample, for means and quantiles."""
        X = self.sample.features
        return Seen(self.sample.views, X[sample_rows(X.shape[0], FEW_ROWS, np.random.default_rng(self.seed))])

    @cached_property
    def nodes(self) -> Seen:
        """The sample's distinct rows, of which the graph is made."""
        X = self.sample.features
        first = distinct_rows(X)[0]
        return self.sample if len(first) == X.shape[0] else Seen(self.sample.views, X[first])

    @cached_property
    def few_neighbours(self) -> Indices:
        """(rows, neighbours) places in the smaller sample."""
        points = self.graph.place(self.few)
        squared = squared_distances(points, points)
        np.fill_diagonal(squared, np.inf)
        return _least(squared, min(5, len(points) - 1))

    @cached_property
    def median_distance(self) -> float:
        return median_of_pairs(squared_distances(self.few.features[::2], self.few.features[::2]))

    @cached_property
    def graph(self) -> Graph:
        graph = Graph.of(self.nodes)
        return graph.in_cells(np.random.default_rng(self.seed)) if self.is_large else graph

    @cached_property
    def modes(self) -> Array:
        return self.graph.modes(np.random.default_rng(self.seed))

    @cached_property
    def mixtures(self) -> Mixtures:
        unit = float(self.sample.views.spreads[0])
        return Mixtures.of(self.nodes.components, self.modes, unit, np.random.default_rng(self.seed))
