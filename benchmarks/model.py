"""The default model against kernel ridge on the same picks, and how far its answers can be trusted.

python benchmarks/model.py DATA_FOLDER main|further|other|untouched|tables
"""

import sys
import warnings
from functools import partial

import numpy as np
from datasets import GROUPS, table_sets
from protocol import BUDGETS, error, print_table, ratio, remembered, shown, splits

import nucal
from nucal.features.encoded import encode
from nucal.features.options import EncodeOptions

POOL_ROWS, SPLITS = 1500, 5
SWAPPED = 15  # Of 300 labels.


def measure(data, rows, seed):
    """Return figures for each budget, on the pool's unlabelled rows."""
    is_table = hasattr(data.X, "iloc")
    options = EncodeOptions(smiles="smiles") if is_table and "smiles" in data.X else None
    pool, y = encode(data.X.iloc[rows] if is_table else data.X[rows], options=options), data.y[rows]
    found = {name: [] for name in ("auto", "ridge", "trust", "by std", "caught")}
    for budget in (budget for budget in BUDGETS if budget <= 0.6 * len(y)):
        picks = nucal.select(pool, budget, task=data.task, seed=seed).indices
        rest = np.setdiff1d(np.arange(len(y)), picks)
        if not np.ptp(y[picks]):  # One class, so there is no model.
            for name, values in found.items():
                values.append(error(data, y[picks[:1]], y[rest]) if name in ("auto", "ridge") else np.nan)
            continue
        auto, ridge = (
            nucal.predict(pool, picks, y[picks], task=data.task, model=m) for m in ("auto", "ridge")
        )
        found["auto"].append(wrong := error(data, auto.predictions[rest], y[rest]))
        found["ridge"].append(error(data, ridge.predictions[rest], y[rest]))
        if data.classes:
            found["trust"].append(auto.confidence[rest].mean() - (1 - wrong))
            if budget == 300 and wrong <= 0.15:
                found["caught"].append(caught(pool, picks, y, seed))
        else:
            found["trust"].append(np.mean(((auto.interval[:, 0] <= y) & (y <= auto.interval[:, 1]))[rest]))
            found["by std"].append(np.mean((np.abs(auto.predictions - y) <= 1.96 * auto.std)[rest]))
    return found


def caught(pool, picks, y, seed):
    """Return the share of swapped labels that are among twice as many suspects."""
    rng, labels = np.random.default_rng(seed), y[picks]
    swapped = rng.choice(len(picks), SWAPPED, replace=False)
    labels[swapped] = [rng.choice(np.setdiff1d(y[picks], label)) for label in labels[swapped]]
    suspects = nucal.predict(pool, picks, labels, task="classification").suspects
    return np.isin(picks[swapped], suspects[: 2 * SWAPPED]).mean()


def run(data):
    with warnings.catch_warnings(action="ignore"):
        return [
            remembered(f"model-{seed}", data, partial(measure, data, rows, seed))
            for seed, (rows, _) in enumerate(splits(data, SPLITS, POOL_ROWS, 0))
        ]


def mean(results, name):
    values = [value for split in results for value in split[name] if not np.isnan(value)]
    return np.mean(values) if values else np.nan


def report(task, results):
    sets = {
        key: {name: np.array([[split[name] for split in found]]) for name in ("auto", "ridge")}
        for key, found in results.items()
    }
    titles = {"trust": "Confidence less accuracy", "caught": "Swaps caught"}
    if task == "regression":
        titles = {"trust": "Within the interval", "by std": "Within 1.96 std"}
    figures = np.array([[mean(found, name) for name in titles] for found in results.values()])
    rows = [
        [key, shown(*ratio([errors], "auto", 0, "ridge")), *own.round(3)]
        for (key, errors), own in zip(sets.items(), figures, strict=True)
    ]
    means = np.ma.masked_invalid(figures).mean(axis=0).round(3)
    rows.append(["All", shown(*ratio(list(sets.values()), "auto", 0, "ridge")), *means])
    print_table(task, ["Set", "Error over ridge's", *titles.values()], rows)
    if task == "classification":
        print(f"Mean size of a set's gap in confidence: {np.abs(figures[:, 0]).mean():.3f}")


def main(folder, group):
    sets = table_sets(folder) if group == "tables" else GROUPS[group][0](folder)
    for task in ("classification", "regression"):
        report(task, {data.name: run(data) for data in sets if data.task == task})


if __name__ == "__main__":
    main(*sys.argv[1:])
