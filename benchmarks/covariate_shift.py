"""Do the weights of `nucal.reweight` lower test error when the labelled rows are unlike the target?

Run: python benchmarks/covariate_shift.py DATA [--repeats 10]

Each row joins the target with the chance sigmoid(1.5 z), where z is its standardised place along the
first principal axis, with a random sign; the rest are the source. A model is fitted to 100 random source
rows, weighted to match 300 unlabelled target rows, and tested on other target rows. "true" weights are
the ratio of the two densities, which a user would not know.
"""

import argparse

import numpy as np
from datasets import TABLES, load
from scipy.special import expit

import nucal

LABELS, TARGET_ROWS, TEST_ROWS, STRENGTH = 100, 300, 1000, 1.5
CRITERIA = ("nuclear", "discrepancy", "mmd")
MODELS = ("linear", "Gaussian", "Gaussian, tuned without the weights")
SETS = [name for name in TABLES if name != "tecator"]  # That one has too few rows to split in three.


def one_run(data, rng):
    """Return test errors, (models, weightings), with equal weights first."""
    z = data.X @ np.linalg.eigh(data.X.T @ data.X)[1][:, -1]
    z *= STRENGTH * rng.choice([-1, 1]) / z.std()
    in_target = rng.random(len(z)) < expit(z)
    source = rng.choice(np.flatnonzero(~in_target), LABELS, replace=False)
    target, test = np.split(
        rng.permutation(np.flatnonzero(in_target))[: TARGET_ROWS + TEST_ROWS], [TARGET_ROWS]
    )
    X, y = data.X[source], data.y[source]
    errors = []
    matched = [nucal.reweight(X, range(LABELS), criterion=c, target=data.X[target]).weights for c in CRITERIA]
    ridge = nucal.KernelRidgeClassifier if data.classes else nucal.KernelRidge
    tuned = ridge().fit(X, y)
    for model in (ridge("linear"), ridge(), ridge(tuned.kernel_, regularisation=tuned.regularisation_)):
        guesses = [model.fit(X, y, w).predict(data.X[test]) for w in (None, *matched, np.exp(z[source]))]
        errors.append(
            [np.mean(g != data.y[test] if data.classes else (g - data.y[test]) ** 2) for g in guesses]
        )
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder that holds tabular/NAME.csv")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    sets = [load(arguments.data, name) for name in SETS]
    errors = np.array([[one_run(data, run) for run in rng.spawn(arguments.repeats)] for data in sets])
    logs = np.log(errors[..., 1:] / errors[..., :1])  # (sets, repeats, models, weightings)
    for place, model in enumerate(MODELS):
        print(f"\nKernel ridge, {model}: test error over that with equal weights (geometric means)\n")
        print("| Set |", " | ".join([*CRITERIA, "true"]), "|\n" + "| --- " * 5 + "|")
        ratios = logs[:, :, place]
        for name, row in zip(SETS, np.exp(ratios.mean(axis=1)), strict=True):
            print(f"| {name} |", " | ".join(f"{ratio:.2f}" for ratio in row), "|")
        means = ratios.mean(axis=(0, 1))
        reaches = 1.96 * np.sqrt(ratios.var(axis=1, ddof=1).sum(axis=0) / arguments.repeats) / len(SETS)
        cells = (f"{m:.2f} ({m / r:.2f} to {m * r:.2f})" for m, r in np.exp([means, reaches]).T)
        print("| all (95% interval) |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
