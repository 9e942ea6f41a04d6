"""Estimates from 100 labels, beside a plain random sample and ppi-python (pip install ppi-python).

Usage: python benchmarks/estimate.py DATA [--group main] [--repeats 20] [--methods ...]
"""

import argparse
from functools import partial

import numpy as np
from datasets import GROUPS, Dataset
from protocol import MOST_POOL_ROWS, print_table, remembered
from scipy.stats import gmean

import nucal
from nucal.estimate.estimate import estimate
from nucal.features.encoded import encode
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels, Population
from nucal.selection.holdout import draw_holdout

LABELS = 100
FOLDS = 5


def outputs(data):
    """Return a column for each class, or the measurement."""
    return 1.0 * (data.y[:, None] == np.unique(data.y) if data.classes else data.y[:, None])


def ours(picks, data, encoded, seed):
    """Do as a Campaign does, but with one survey of the pool for all repeats."""
    holdout = draw_holdout(encoded.request(picks, np.empty(0, int), seed=seed), LABELS - picks)
    chosen = nucal.select(encoded, picks, task=data.task, exclude=holdout, seed=seed).indices
    answers = {int(row): data.y[row].item() for row in (*chosen, *holdout)}
    labels = Labels(task=data.task).with_round(chosen, holdout).with_values(answers)
    found = estimate(encoded, labels, population=Population(len(encoded.pool), Keys(encoded.table)))
    if not data.classes:
        return np.array([[found.value, *found.interval]])
    return np.array([[found.value[name], *found.interval[name]] for name in np.unique(data.y).tolist()])


def predicted(data, encoded, rows):
    if not np.ptp(data.y[rows]):  # One class, so there is no model.
        return np.tile(outputs(data)[rows[0]], (len(data.y), 1))
    found = nucal.predict(encoded, rows, data.y[rows], task=data.task)
    if not data.classes:
        return found.predictions[:, None]
    return found.probabilities @ (found.classes[:, None] == np.unique(data.y))


def ppi(data, encoded, seed):
    """PPI++: half of a random sample trains nucal's model, and half corrects it."""
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    train, held, rest = np.split(np.random.default_rng(seed).permutation(len(data.y)), [LABELS // 2, LABELS])
    answers = predicted(data, encoded, train)
    arguments = outputs(data)[held], answers[held], answers[rest]
    return np.column_stack([ppi_mean_pointestimate(*arguments), *ppi_mean_ci(*arguments, alpha=0.05)])


def cross_ppi(data, encoded, seed):
    """Cross-prediction: all of a random sample both trains nucal's model and corrects it."""
    from ppi_py import crossppi_mean_ci, crossppi_mean_pointestimate

    rows, rest = np.split(np.random.default_rng(seed).permutation(len(data.y)), [LABELS])
    folds = np.array_split(rows, FOLDS)
    answers = np.array([predicted(data, encoded, np.setdiff1d(rows, fold)) for fold in folds])
    left_out = np.concatenate([own[fold] for own, fold in zip(answers, folds, strict=True)])
    columns = zip(outputs(data)[rows].T, left_out.T, answers[:, rest].T, strict=True)
    return np.array(
        [
            np.hstack([crossppi_mean_pointestimate(*one), *crossppi_mean_ci(*one, alpha=0.05)])
            for one in columns
        ]
    )


METHODS = {
    **{f"{picks}+{LABELS - picks}": partial(ours, picks) for picks in (0, 20, 50)},
    "ppi": ppi,
    "cross-ppi": cross_ppi,
}


def pooled(data, useless):
    """Return a pool of the set's rows. Useless features are the real ones, dealt out to other rows."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data.y))[:MOST_POOL_ROWS]
    return Dataset(data.name, data.task, data.X[rng.permutation(rows) if useless else rows], data.y[rows])


def scores(data, runs):
    """Return the squared error and the width, over those of a plain random sample, and the coverage."""
    values, lows, highs = np.moveaxis(np.array(runs), -1, 0)
    truth = outputs(data).mean(axis=0)
    plain = outputs(data).var(axis=0, ddof=1) * (1 / LABELS - 1 / len(data.y))  # Exact, so not simulated.
    return (
        ((values - truth) ** 2).sum(axis=1).mean() / plain.sum(),
        np.mean((lows <= truth + 1e-12) & (truth - 1e-12 <= highs)),
        np.median((highs - lows).sum(axis=1)) / (3.92 * np.sqrt(plain)).sum(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--group", choices=GROUPS, default="main")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--useless", action="store_true", help="Shuffle the features among the rows.")
    options = parser.parse_args()
    found = {}
    for whole in GROUPS[options.group][0](options.folder):
        data = pooled(whole, options.useless)
        encoded, found[data.name] = encode(data.X), []
        for name in options.methods:
            work = [partial(METHODS[name], data, encoded, seed) for seed in range(options.repeats)]
            runs = [remembered(f"estimate-{name}-{seed}", data, run) for seed, run in enumerate(work)]
            found[data.name].append(scores(data, runs))
    table = np.array(list(found.values()))
    titles = ("Squared error over a plain sample's", "Coverage", "Width over a plain sample's")
    for title, figures, mean in zip(titles, np.moveaxis(table, -1, 0), (gmean, np.mean, gmean), strict=True):
        lines = [*zip(found, figures, strict=True), ("all", mean(figures, axis=0))]
        print_table(
            title, ["set", *options.methods], [[name, *(f"{x:.3f}" for x in row)] for name, row in lines]
        )


if __name__ == "__main__":
    main()
