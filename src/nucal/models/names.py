"""A classifier that starts from the classes' names, and so needs no labels.

Each class starts at its name's features, and moves towards the unlabelled rows that it attracts and the rows
that are labelled with it. A Gaussian process then corrects what that still gets wrong on the labels.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.kernels import Gaussian, Linear
from nucal.models.answers import Answers
from nucal.models.committee.members import Basis, Expansion, Member
from nucal.models.committee.survey import Seen, Survey, Views, column_variances, dense

_STEPS = 4
_KEPT = 0.2  # The share of a class's score that stays its name's.
_LABEL_ROWS = 10  # A label pulls its class as hard as this many unlabelled rows.
_GRAPH = 0.7  # The weight of a row's place in the neighbour graph, beside that of its text.
_HEIGHT = 3.0  # The score that a label should have, in standard deviations.
# The process's bandwidth in medians, its noise, and the weight of the graph in it.
_WIDTH, _NOISE, _SPREAD = 0.35, 0.3, 0.5
_SMOOTHING = 0.35  # The share of a row's score that is its neighbours'.
_MODESTY = 0.5  # Classes are drawn apart by sharper chances than they deserve.


@dataclass(frozen=True, eq=False)
class NamedClasses:
    """A fitted model's answers."""

    views: Views
    member: Member

    def __call__(self, X: Matrix) -> Answers:
        scores = self.member.scores(Seen(self.views, X.astype(np.float64, copy=False)))
        return Answers.of_probabilities(softmax(scores, axis=1), None)


@dataclass(frozen=True, eq=False)
class Names:
    """The names beside a sample of the pool: all that does not depend on the labels."""

    survey: Survey
    is_text: Array  # (features,)
    directions: Array  # (classes, features) of unit length.
    neighbours: sparse.csr_array  # (nodes, nodes) takes the mean over each one's neighbours.

    @classmethod
    def of(cls, survey: Survey, names: Matrix, is_text: Array) -> "Names":
        centred = dense(names) - dense(names).mean(axis=0, dtype=np.float64)
        links = (survey.graph.links(survey.graph.nodes) > 0).astype(float)
        directions = centred / np.sqrt(squared_norms(centred) + 1e-24)[:, None]
        return cls(survey, is_text, directions, sparse.csr_array(links / links.sum(axis=1).clip(1)[:, None]))

    def fit(self, X: Matrix, codes: Indices) -> NamedClasses:
        """Fit to any number of labelled rows, and their class numbers."""
        graph, modes, nodes = self.survey.graph, self.survey.modes, self.survey.nodes
        size = len(self.directions)
        rows, labels = Seen(nodes.views, X.astype(np.float64)), np.eye(size)[codes]
        links, sharpness = graph(rows), np.log(size + 1)
        directions, by_node = self._settled(rows.features, links, _LABEL_ROWS * labels, sharpness)
        intercept = -nodes.features.mean(axis=0) @ directions.T
        terms = [(Expansion("features", Linear(), directions), np.eye(size))]
        if len(codes):
            near = Expansion.at(rows, "features", Gaussian(_WIDTH * self.survey.median_distance))
            placed = _SPREAD * (links @ modes)
            errors = _HEIGHT * labels - (rows.features @ directions.T + intercept + links @ by_node)
            dual = np.linalg.solve(near(rows) + placed @ placed.T + _NOISE * np.eye(len(codes)), errors)
            by_node = by_node + _SPREAD * modes @ (placed.T @ dual)
            terms.append((near, dual))
        scores = sum(basis(nodes) @ weights for basis, weights in terms) + intercept + by_node
        own, others = _MODESTY * sharpness * (1 - _SMOOTHING), _MODESTY * sharpness * _SMOOTHING
        bases: tuple[Basis, ...] = (*(basis for basis, _ in terms), graph)
        smoothed = own * by_node + others * (self.neighbours @ scores)
        coefficients = (*(own * weights for _, weights in terms), smoothed)
        return NamedClasses(nodes.views, Member("names", bases, coefficients, own * intercept))

    def _settled(self, X: Matrix, links: Matrix, pulls: Array, sharpness: float) -> tuple[Array, Array]:
        """Return each class's direction, and what each node adds to its score. Scores have unit variance."""
        nodes = self.survey.nodes.features
        mean = nodes.mean(axis=0)
        modes = _GRAPH * (np.sqrt(column_variances(nodes) @ self.is_text) or 1.0) * self.survey.modes

        def along(directions: Array) -> Array:
            return np.asarray(nodes @ directions.T - mean @ directions.T)

        names = self.directions / (along(self.directions).std() or 1)
        scores = along(names)
        for _ in range(_STEPS):
            chances = softmax(sharpness * scores, axis=1)
            totals = np.outer(chances.sum(axis=0) + pulls.sum(axis=0), mean)
            directions = ((nodes.T @ chances + X.T @ pulls).T - totals) * self.is_text
            places = modes.T @ (chances + links.T @ pulls)
            lengths = np.sqrt(squared_norms(directions) + squared_norms(places.T)) + 1e-6
            directions, by_node = directions / lengths[:, None], modes @ (places / lengths)
            scale = (1 - _KEPT) / ((along(directions) + by_node).std() + 1e-6)
            directions, by_node = scale * directions + _KEPT * names, scale * by_node
            scores = along(directions) + by_node
        return directions, by_node
