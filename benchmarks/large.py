"""Speed and memory on large pools, each beside a peer in the same run with the same threads.

    python benchmarks/large.py [images] [million] [sparse] [quality]

"images" and "quality" need Debian's dataset-fashion-mnist; "million" writes 1.7 GB to a temporary folder.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from measure import best_time, time_and_memory
from protocol import ratio, shown
from scipy import sparse

import nucal

TASKS = (None, "classification", "regression")


def images():
    import peers

    X = datasets.fashion().X
    for rows, rivals in ((10_000, (peers.max_herding, peers.typiclust)), (70_000, (peers.typiclust,))):
        ours = {task: best_time(partial(nucal.select, X[:rows], 100, task=task)) for task in TASKS}
        print(f"100 of {rows:,} x 784:", ", ".join(f"task={task} {s:.2f} s" for task, s in ours.items()))
        for rival in rivals:
            seconds = best_time(
                partial(rival, X[:rows], 100, 0), repeats=1 if rival is peers.max_herding else 3
            )
            print(f"  {rival.__name__}: {seconds:.1f} s, {seconds / ours[None]:.1f} times the default's")


def write_mixture(path, rows, width=384, clusters=200):
    """Write clusters of uneven size and spread, one after another, and return each row's cluster."""
    rng = np.random.default_rng(0)
    labels = np.sort(rng.choice(clusters, rows, p=rng.dirichlet(np.full(clusters, 0.5))))
    centres, spreads = rng.normal(size=(clusters, width)), rng.uniform(0.3, 1.2, size=(clusters, 1))
    X = np.lib.format.open_memmap(path, "w+", np.float32, (rows, width))
    for start in range(0, rows, 20_000):
        own = labels[start : start + 20_000]
        noise = rng.standard_normal((len(own), width), np.float32)
        X[start : start + 20_000] = centres[own] + spreads[own] * noise
    X.flush()
    return labels


def selecting(path, budget, options):
    return partial(nucal.select, path, budget, **options)


def assignment_pass(X):
    chosen = np.array(X[:1000])
    products = np.empty((10_000, 1000), np.float32)
    for start in range(0, len(X), 10_000):
        np.matmul(X[start : start + 10_000], chosen.T, out=products)


def million():
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.npy"), Path(folder, "small.npy")
        labels = write_mixture(large, 1_000_000)
        write_mixture(small, 100_000)
        product = best_time(partial(assignment_pass, np.load(large, mmap_mode="r")), repeats=2)
        print(f"One product of 1,000,000 x 384 with 1,000 rows: {product:.1f} s")
        runs = [(large, 1000, {"task": task}) for task in TASKS]
        runs += [(small, 1000, {}), (large, 100, {}), (large, 10_000, {})]
        runs += [(large, 1000, {"strategy": "nuclear", "refine": refine}) for refine in (False, True)]
        for path, budget, options in runs:
            seconds, peak = time_and_memory(selecting, path, budget, options)
            cost = f"{seconds:.1f} s, {seconds / product:.2f} products, {peak / 1e9:.2f} GB"
            print(f"  {budget:,} of {path.stem} {options}: {cost}")
        for budget in (100, 1000):
            owed = np.flatnonzero(np.bincount(labels) * budget >= 2 * len(labels))
            reached = np.isin(owed, labels[nucal.select(large, budget).indices]).sum()
            print(f"  budget {budget:,}: {reached} of the {len(owed)} clusters that hold 2/budget got a pick")


def selecting_sparse():
    X = sparse.random_array((1187, 25_000), density=0.004, format="csr", rng=0)
    return partial(nucal.select, X, 1000)


def sparse_rows():
    seconds, peak = time_and_memory(selecting_sparse)
    print(f"1,000 of 1,187 x 25,000 sparse rows: {seconds:.1f} s, {peak / 1e9:.2f} GB")


def quality():
    """Compare the models that the picks give with those from 3,000 random rows solved exactly."""
    sets = [datasets.fashion(), datasets.from_r("ggplot2/diamonds", "price", "regression", log=True)]
    for data in sets:

        def subsample(X, budget, *, labelled, labels, seed, task=data.task):
            rows = np.random.default_rng([seed, 9]).choice(len(X), 3000, replace=False)
            return rows[nucal.select(X[rows], budget, task=task, solver="exact").indices]

        budgets = (30, 100, 300, 1000)
        strategies = {"whole": "auto", "subsample": subsample}
        options = {"random_draws": 1, "extra_budgets": (), "max_test": 5000, "n_jobs": -1}
        result = nucal.compare(
            data.X, data.y, strategies=strategies, budgets=budgets, task=data.task, **options
        )
        errors = dict(zip(result.strategies, result.errors.swapaxes(0, 1), strict=True))
        print(f"{data.name}, error over the subsample's:", shown(*ratio([errors], "whole", 0, "subsample")))
        for place, budget in enumerate(budgets):
            one = {name: values[:, :, [place]] for name, values in errors.items()}
            print(f"  {budget}:", shown(*ratio([one], "whole", 0, "subsample")))


if __name__ == "__main__":
    parts = {"images": images, "million": million, "sparse": sparse_rows, "quality": quality}
    for name in sys.argv[1:] or parts:
        parts[name]()
