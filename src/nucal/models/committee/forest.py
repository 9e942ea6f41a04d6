"""Extremely randomised trees, flattened to arrays."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices
from nucal.models.committee.views import Seen

_TREES = 60
_FOLDS = 10
_COSTLY = 6000  # Columns times classes. Beyond it trees are slow, and seldom of use.
_MOST_TRIED = 64  # Columns tried at a split.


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
    forest = Forest(
        roots,
        np.concatenate([tree.feature for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        np.concatenate(
            [np.where(pair < 0, -1, pair + root) for pair, root in zip(pairs, roots, strict=True)]
        ),
    )
    leaves = forest.leaves(rows)
    inside, outside = (
        sparse.csr_array(
            (np.ones(mask.sum()), (np.nonzero(mask)[0], leaves[mask])), (count, leaves.max() + 1)
        )
        for mask in (~unseen, unseen)
    )
    values = inside.T @ targets / inside.sum(axis=0)[:, None]
    return forest, values, outside @ values / unseen.sum(axis=1)[:, None]
