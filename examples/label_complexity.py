"""For homogeneous linear separators, labels grow with log(1/error) if chosen, and with 1/error if random.

Run: python examples/label_complexity.py [picture.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from nucal.adaptive import Learner, VersionSpace, separators

ERRORS = np.geomspace(0.3, 0.01, 7)


def labels_needed(hypotheses, truth, order):
    """Count the labels after which the hypotheses that still fit have, on average, at most each error."""
    errors = (hypotheses != truth).mean(axis=1)
    fitting, left = np.arange(len(hypotheses)), [errors.mean()]
    for row in order:
        fitting = fitting[hypotheses[fitting, row] == truth[row]]
        left.append(errors[fitting].mean())
    return [np.argmax(np.array(left) <= error) for error in ERRORS]


def main(path="label-complexity.png", rows=1000, count=20_000, trials=30):
    """Learn `trials` separators, each one of `count` sampled ones, of Gaussian rows in three dimensions."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    hypotheses = separators(X, count, seed=1)
    space, needed = VersionSpace(hypotheses), {"version space": [], "random labels": []}
    for truth in hypotheses[:trials]:
        asked = Learner(X, space).run(truth.__getitem__).labelled
        needed["version space"].append(labels_needed(hypotheses, truth, asked))
        needed["random labels"].append(labels_needed(hypotheses, truth, rng.permutation(rows)))
    means = {name: np.mean(counts, axis=0) for name, counts in needed.items()}

    figure = Figure(figsize=(8, 3), layout="constrained")
    both, close = figure.subplots(1, 2)
    both.plot(1 / ERRORS, means["random labels"], "o-", color="#7A828A", label="random labels")
    for axes, title in [(both, "Both"), (close, "The version space alone")]:
        axes.plot(1 / ERRORS, means["version space"], "o-", color="#0072B2", label="version space")
        axes.set(xscale="log", xlabel="1 / error", ylabel="Labels needed", title=title, ylim=(0, None))
    both.legend(frameon=False)
    figure.savefig(path, dpi=100)
    for name, counts in means.items():
        print(f"{name}: {counts[-1]:.1f} labels for an error of {ERRORS[-1]:.0%}")
    return means


if __name__ == "__main__":
    main(*sys.argv[1:2])
