"""The error that one budget buys when picks heed costs, over that when they ignore them.

Usage: python benchmarks/estimate_costs.py DATA [REPEATS]
"""

import sys

import numpy as np
from datasets import main_sets
from protocol import print_table
from scipy.stats import gmean, rankdata

import nucal

POOL_ROWS = 800
MEAN_COSTS = 30  # The budget.


def costs_for(X, rng):
    """Return costs that are unrelated to the rows, and costs that rise tenfold across the pool."""
    along = rankdata(X @ rng.normal(size=X.shape[1])) / len(X)
    return {"unrelated": rng.lognormal(0, 0.7, len(X)), "rising across the pool": 10**along}


def error(data, X, y, picks):
    model = nucal.KernelRidgeClassifier() if data.classes else nucal.KernelRidge()
    predicted = model.fit(X[picks], y[picks]).predict(X)
    return np.mean(predicted != y) if data.classes else np.sqrt(np.mean((predicted - y) ** 2))


def trial(data, rng):
    """Yield the errors with costs heeded and ignored, for each kind of cost."""
    rows = rng.permutation(len(data.y))[:POOL_ROWS]
    X, y = data.X[rows], data.y[rows]
    plain = nucal.select(X, MEAN_COSTS, task=data.task).indices  # On average, these cost the budget.
    for kind, costs in costs_for(X, rng).items():
        heeding = nucal.select(X, costs[plain].sum(), cost=costs, task=data.task).indices
        yield kind, (error(data, X, y, heeding), error(data, X, y, plain))


def main(folder, repeats="3"):
    ratios = {}
    for data in main_sets(folder):
        trials = [dict(trial(data, rng)) for rng in np.random.default_rng(0).spawn(int(repeats))]
        ratios[data.name] = [np.divide(*np.mean([one[kind] for one in trials], axis=0)) for kind in trials[0]]
    ratios["all"] = gmean(list(ratios.values()))
    lines = [[name, *(f"{ratio:.2f}" for ratio in row)] for name, row in ratios.items()]
    print_table("Error when costs are heeded, over that when they are ignored", ["set", *trials[0]], lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
