"""The default strategy against random picks on pools with outliers, many copies or rare classes.

    python benchmarks/hard_pools.py DATA_FOLDER

Each set is spoilt before it is split, so the test rows are as hard as the pool.
"""

import sys
from dataclasses import replace

import numpy as np
from datasets import load
from protocol import OURS, compare, errors_by_name, losses, print_table, ratio, remembered, shown

SETS = ("trec", "mnist5k", "pendigits", "satimage", "abalone", "concrete", "kin8nm")


def outliers(data, rng):
    """One row in twenty gets noise of five times the pool's spread, and keeps its label."""
    spoilt = rng.random((len(data.y), 1)) < 0.05
    return replace(data, X=data.X + 5 * spoilt * data.X.std(axis=0) * rng.normal(size=data.X.shape))


def gross_cells(data, rng):
    """One row in twenty has one cell that is off by 30 standard deviations."""
    X, rows = data.X.copy(), np.flatnonzero(rng.random(len(data.y)) < 0.05)
    columns = rng.integers(X.shape[1], size=len(rows))
    X[rows, columns] += 30 * rng.choice([-1, 1], len(rows)) * X.std(axis=0)[columns]
    return replace(data, X=X)


def near_copies(data, rng):
    """Half of the rows repeat twenty others, half of those exactly and half with slight noise."""
    count = len(data.y)
    repeats = rng.choice(rng.choice(count, 20), count)
    noise = 0.01 * data.X.std(axis=0) * rng.normal(size=data.X.shape) * rng.integers(2, size=(count, 1))
    return replace(data, X=np.r_[data.X, data.X[repeats] + noise], y=np.r_[data.y, data.y[repeats]])


def rare_classes(data, rng):
    """Every second class keeps a twentieth of its rows."""
    if not data.classes:
        return None
    kept = np.isin(data.y, np.unique(data.y)[::2]) | (rng.random(len(data.y)) < 0.05)
    return replace(data, X=data.X[kept], y=data.y[kept])


def run(data):
    return remembered("hard", data, lambda: compare(data, OURS, 5))


def main(folder):
    rows, worse = [], []
    for spoil in (outliers, gross_cells, near_copies, rare_classes):
        spoilt = (spoil(load(folder, name), np.random.default_rng(0)) for name in SETS)
        results = {data.name: run(data) for data in spoilt if data}
        sets = list(map(errors_by_name, results.values()))
        rows.append([spoil.__name__, *(shown(*ratio(sets, ours, m)) for ours in OURS for m in (0, 1))])
        for name, result in results.items():
            worse += [[spoil.__name__, name, ours, *loss] for ours in OURS for loss in losses(result, ours)]
    header = ["Pool", "Task, ridge", "Task, other", "No task, ridge", "No task, other"]
    print_table("Test error over random's", header, rows)
    header = ["Pool", "Set", "Picks", "Model", "Budget", "Ratio"]
    print_table("Where the interval lies above random", header, worse)


if __name__ == "__main__":
    main(sys.argv[1])
