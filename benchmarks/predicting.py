"""The default model's speed at any size, each time as a ratio to another in the same run.

    python benchmarks/predicting.py [--cpu] [pool] [labels] [tags] [command] [million]

A pass is scikit-learn's rbf_kernel(pool, 300 rows). With --cpu, times are the processor's and not the
clock's. "command" and "million" run only if named. "million" writes 1.5 GB to a temporary folder.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from large import write_mixture
from measure import time_and_memory
from sklearn.metrics.pairwise import rbf_kernel

import nucal

LABELS = 300
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


def seconds(work, repeats=2):
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def mixture(folder, size):
    """Return a pool of 384 columns, each row's cluster, and the rows in a random order."""
    clusters = write_mixture(path := Path(folder, "pool.npy"), size)
    return np.load(path), clusters, np.random.default_rng(0).permutation(size)


def pool(folder):
    X, clusters, order = mixture(folder, 300_000)
    rows, labels = order[:LABELS], clusters[order[:LABELS]] % 10
    works = {
        "predict": partial(nucal.predict, rows=rows, labels=labels),
        "a round of 50": partial(nucal.select, budget=50, labelled=rows, labels=labels),
    }
    for kind in (np.float32, np.float64):
        X = X.astype(kind, copy=False)
        unit = seconds(partial(rbf_kernel, X, X[rows]))
        for name, work in works.items():
            taken = seconds(partial(work, X))
            print(f"300,000 x 384 of {X.dtype}, {name}: {taken:.2f} s, {taken / unit:.1f} passes", flush=True)


def labels(folder):
    X, clusters, order = mixture(folder, 12_000)
    for task, y in by_task(X, clusters, 10).items():
        few, many = (seconds(partial(nucal.predict, X, order[:n], y[order[:n]])) for n in (800, 8000))
        print(f"{task}: {few:.2f} s with 800 labels, and {many / few:.1f} times that with 8,000", flush=True)


def tags(folder):
    """Each tag is on the rows of a random fifth of the clusters."""
    X, clusters, order = mixture(folder, 20_000)
    has_tag = np.random.default_rng(1).random((clusters.max() + 1, 50)) < 0.2

    def run(call, count):
        campaign = nucal.Campaign(X, tags=True)
        own = [{f"tag{tag}" for tag in np.flatnonzero(has_tag[clusters[row], :count])} for row in rows]
        campaign.tell(rows, own)
        getattr(campaign, call)()

    rows = order[:LABELS]
    for call in ("predict", "estimate"):
        few, many = (seconds(partial(run, call, count)) for count in (5, 50))
        print(f"{call}: {few:.2f} s with 5 tags, and {many / few:.1f} times that with 50", flush=True)


def by_task(X, clusters, classes):
    return {"classification": clusters % classes, "regression": np.sin(X[:, 0]) + X.mean(axis=1)}


def labelled_pool(folder, size):
    """Write a pool, and return its path, some rows, and their classes and measurements."""
    path = Path(folder, "pool.npy")
    clusters = write_mixture(path, size)
    rows = np.sort(np.random.default_rng(0).choice(size, LABELS, replace=False))
    return path, rows, by_task(np.load(path, mmap_mode="r")[rows], clusters[rows], 20)


def processor_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "nucal", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command(folder):
    path, rows, answers = labelled_pool(folder, 20_000)
    for task, labels in answers.items():
        picks = Path(folder, "labels.csv")
        picks.write_text("nucal_row,nucal_label\n" + "".join(map("{},{}\n".format, rows, labels)))
        arguments = "predict", path, "--labels", picks, "--id", "nucal_row", "--task", task, "--model"
        ridge, auto = (processor_seconds(*arguments, model) for model in ("ridge", "auto"))
        print(f"20,000 x 384, {task}: {auto:.1f} s of processor time, {auto / ridge:.1f} times ridge's")


def predicting(path, rows, labels, task):
    return partial(nucal.predict, path, rows, labels, task=task)


def million(folder):
    path, rows, answers = labelled_pool(folder, 1_000_000)
    for task, labels in answers.items():
        taken, memory = time_and_memory(predicting, path, rows, labels, task)
        print(f"1,000,000 x 384, {task}: {taken:.0f} s, {memory / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (pool, labels, tags, command, million)}
    for name in [name for name in sys.argv[1:] if name != "--cpu"] or ("pool", "labels", "tags"):
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](scratch)
