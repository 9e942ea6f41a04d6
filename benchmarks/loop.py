"""The whole loop, five rounds of 30 labels and the default model, beside the best pair of other tools.

    python benchmarks/loop.py DATA_FOLDER main|further|other|untouched [peers]

"peers" only fills the cache with the other tools' results, which do not depend on nucal.
"""

import sys
import warnings
from functools import partial

import numpy as np
from datasets import GROUPS
from protocol import error, logistic, print_table, ratio, remembered, shown, splits
from scipy import sparse

import nucal

ROUND, BUDGETS, SPLITS = 30, (30, 150), 5
RANDOM_BUDGETS = (30, 75, 150, 300, 600, 1200)
POOL_ROWS, TEST_ROWS = 1200, 800


def ours(data, X, y, pool_rows, seed):
    """Every model sees the features of the test rows, as the graph methods must. None may pick them."""
    rows, errors = np.empty(0, int), []
    while len(rows) < BUDGETS[-1]:
        told = {"labelled": rows, "labels": y[rows]} if len(rows) else {}
        rows = np.append(rows, nucal.select(X[:pool_rows], ROUND, task=data.task, seed=seed, **told).indices)
        if len(rows) in BUDGETS:
            found = y[rows[:1]]
            if np.ptp(y[rows]):
                found = nucal.predict(X, rows, y[rows], task=data.task).predictions[pool_rows:]
            errors.append(error(data, found, y[pool_rows:]))
    return errors


def peer_picks(data, X, y, seed):
    import peers
    from rounds import margin
    from skactiveml.pool import GreedySamplingX

    herded = peers.Peer(peers.max_herding_at_median, longest=BUDGETS[-1])
    picks = {
        name: [np.array(peer(X, budget, seed=seed)) for budget in BUDGETS]
        for name, peer in (("TypiClust", peers.Peer(peers.typiclust)), ("MaxHerding", herded))
    }
    if data.classes:
        name, rows = "MaxHerding, then margins", picks["MaxHerding"][0]
        while len(rows) < BUDGETS[-1]:
            rows = np.append(rows, margin(logistic, X, ROUND, labelled=rows, labels=y[rows], seed=seed))
    else:
        unknown = np.full(len(X), np.nan)
        name, rows = "GreedySamplingX", GreedySamplingX(random_state=seed).query(X, unknown, batch_size=150)
    return picks | {name: [rows[:budget] for budget in BUDGETS]}


def peer_models(data, X):
    """Return functions from labelled rows and their labels to a prediction for every row."""
    import graphlearning
    from sklearn import ensemble, gaussian_process, neighbors, semi_supervised
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    def fitting(model):
        return lambda rows, labels: model.fit(X[rows], labels).predict(X)

    if not data.classes:
        kernel = 1.0 * Matern(np.sqrt(X.var(axis=0).sum()), nu=2.5) + WhiteKernel(0.1)
        return {
            "forest": fitting(ensemble.RandomForestRegressor(random_state=0)),
            "boosting": fitting(ensemble.GradientBoostingRegressor(random_state=0)),
            "Gaussian process": fitting(gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)),
        }
    distances, near = neighbors.NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=(near, distances + 1e-9))
    ring = sparse.eye(len(X), k=1) + sparse.eye(len(X), k=-1)
    graph = graph + 1e-4 * ring  # Their solvers do not converge unless the graph is connected.

    def spreading(rows, labels):
        known = np.full(len(X), -1)
        known[rows] = labels
        return semi_supervised.LabelSpreading("knn", n_neighbors=10, alpha=0.8).fit(X, known).transduction_

    return {
        "logistic": fitting(logistic(X)),
        "forest": fitting(ensemble.RandomForestClassifier(random_state=0)),
        "LabelSpreading": spreading,
        "Poisson": lambda rows, labels: graphlearning.ssl.poisson(graph).fit_predict(rows, labels),
        "Laplace": lambda rows, labels: graphlearning.ssl.laplace(graph).fit_predict(rows, labels),
    }


def theirs(data, X, y, pool_rows, seed):
    def score(model, rows):
        if not data.classes:
            return error(data, model(rows, y[rows])[pool_rows:], y[pool_rows:])
        seen, codes = np.unique(y[rows], return_inverse=True)
        return error(data, seen[model(rows, codes)[pool_rows:]] if len(seen) > 1 else seen, y[pool_rows:])

    models, order = peer_models(data, X), np.random.default_rng(seed).permutation(pool_rows)
    found = {
        f"{picker} + {name}": [score(model, rows) for rows in sets]
        for picker, sets in peer_picks(data, X[:pool_rows], y, seed).items()
        for name, model in models.items()
    }
    for name in ("forest", "logistic" if data.classes else "boosting"):
        found[f"random + {name}"] = [score(models[name], order[:budget]) for budget in RANDOM_BUDGETS]
    return found


def over_splits(work, data):
    with warnings.catch_warnings(action="ignore"):
        return [
            remembered(
                f"loop-{work.__name__}-{seed}",
                data,
                partial(work, data, data.X[rows], data.y[rows], size, seed),
                uses_nucal=work is ours,
            )
            for seed, (rows, size) in enumerate(splits(data, SPLITS, POOL_ROWS, TEST_ROWS))
        ]


def run(data):
    """Return errors by name, each of shape (1, splits, budgets)."""
    peers = over_splits(theirs, data)
    found = {name: [split[name] for split in peers] for name in peers[0]} | {"nucal": over_splits(ours, data)}
    return {name: np.array([errors]) for name, errors in found.items()}


def random_labels_needed(data, errors):
    """Return how many random labels the better ordinary model needs to match nucal's last round.

    Nothing is extrapolated, so the answer lies between the smallest budget and the size of the pool.
    """
    _, pool_rows = next(splits(data, 1, POOL_ROWS, TEST_ROWS))
    curves = [values[0].mean(axis=0) for name, values in errors.items() if name.startswith("random")]
    curve, goal = np.minimum.accumulate(np.min(curves, axis=0)), errors["nucal"][0, :, -1].mean()
    return np.exp(np.interp(-goal, -curve, np.log(np.minimum(RANDOM_BUDGETS, pool_rows))))


def report(task, datasets):
    results = {data.name: run(data) for data in datasets}
    needed = {data.name: random_labels_needed(data, results[data.name]) for data in datasets}
    sets = list(results.values())
    pairs = [name for name in sets[0] if " + " in name and not name.startswith("random")]
    best = max(pairs, key=lambda name: ratio(sets, "nucal", 0, name)[0])
    rows = []
    for name, errors in results.items():
        own = max(pairs, key=lambda pair, errors=errors: ratio([errors], "nucal", 0, pair)[0])
        errors["each set's best pair"] = errors[own]
        ratios = (f"{ratio([errors], 'nucal', 0, rival)[0]:.2f}" for rival in (best, own))
        rows.append([name, *ratios, own, f"{needed[name]:.0f}"])
    header = ["Set", f"Over {best}", "Over its best", "Its best", "Random labels to match 150 (cap 1,200)"]
    print_table(f"{task}: nucal's error on each set", header, rows)
    print("Median random labels:", np.median(list(needed.values())).round())
    rivals = [best, "each set's best pair"]
    last = [{name: values[:, :, -1:] for name, values in errors.items()} for errors in sets]
    rows = [[rival, *(shown(*ratio(part, "nucal", 0, rival)) for part in (sets, last))] for rival in rivals]
    print_table(f"{task}: nucal's error over", ["Rival", "30 and 150 labels", "150 labels"], rows)


def main(folder, group, only=None):
    large_enough = [data for data in GROUPS[group][0](folder) if len(data.y) >= 700]
    if only == "peers":
        for data in large_enough:
            over_splits(theirs, data)
        return
    for task in ("classification", "regression"):
        report(task, [data for data in large_enough if data.task == task])


if __name__ == "__main__":
    main(*sys.argv[1:])
