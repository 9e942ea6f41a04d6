"""Uncertainty sampling misses a small cluster that nucal's selection finds.

Run: python examples/sampling_bias.py [picture.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import nucal
from nucal.adaptive import Learner, Uncertainty

BUDGET = 20


def make_pool(seed):
    """Two large clusters that touch, and 5% of the rows hidden behind the wrong one."""
    cluster = np.repeat([0, 1, 2], [190, 190, 20])
    centres, spreads = np.array([[-1.5, 0], [1.5, 0], [-6, 0]]), np.array([0.7, 0.7, 0.3])
    X = centres[cluster] + spreads[cluster, None] * np.random.default_rng(seed).normal(size=(400, 2))
    return X, (cluster > 0).astype(int), cluster == 2


def choose(X, y, seed):
    unsure = Learner(X, Uncertainty(LogisticRegression()), seed=seed).run(lambda row: y[row], BUDGET)
    return {"Uncertainty sampling": unsure.labelled, "nucal.select": nucal.select(X, BUDGET).indices}


def main(path="sampling-bias.png", pools=20):
    """Count the pools in which each learner labels a row of the small cluster, and draw the last pool."""
    figure, found = Figure(figsize=(8, 1.9), layout="constrained"), {}
    for seed in range(pools):
        X, y, hidden = make_pool(seed)
        for place, (name, rows) in enumerate(choose(X, y, seed).items(), 1):
            found[name] = found.get(name, 0) + int(hidden[rows].any())
            if seed == pools - 1:
                draw(figure.add_subplot(1, 2, place), name, X, y, rows)
    figure.savefig(path, dpi=100)
    for name, count in found.items():
        print(f"{name} found the small cluster in {count} of {pools} pools.")
    return found


def draw(axes, name, X, y, rows):
    colours = np.array(["#0072B2", "#D55E00"])[y]
    axes.scatter(*X.T, s=8, c=colours, alpha=0.35, linewidths=0)
    axes.scatter(*X[rows].T, s=40, c=colours[rows], edgecolors="black")
    axes.set(title=f"{name}: {len(rows)} labels", xticks=[], yticks=[], aspect="equal")


if __name__ == "__main__":
    main(*sys.argv[1:2])
