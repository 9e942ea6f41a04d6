"""The time and memory that the default model takes, beside kernel ridge in the same run.

    python benchmarks/predicting.py [command] [million]

"million" writes 1.5 GB to a temporary folder.
"""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from large import write_mixture
from measure import time_and_memory

import nucal

LABELS = 300


def labelled_pool(folder, size):
    """Write a pool, and return its path, some rows, and their classes and measurements."""
    path = Path(folder, "pool.npy")
    clusters = write_mixture(path, size)
    rows = np.sort(np.random.default_rng(0).choice(size, LABELS, replace=False))
    X = np.load(path, mmap_mode="r")[rows]
    return path, rows, {"classification": clusters[rows] % 20, "regression": np.sin(X[:, 0]) + X.mean(axis=1)}


def processor_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "nucal", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command(folder):
    path, rows, by_task = labelled_pool(folder, 20_000)
    for task, labels in by_task.items():
        picks = Path(folder, "labels.csv")
        picks.write_text("nucal_row,nucal_label\n" + "".join(map("{},{}\n".format, rows, labels)))
        run = partial(
            processor_seconds,
            "predict",
            path,
            "--labels",
            picks,
            "--id",
            "nucal_row",
            "--task",
            task,
            "--model",
        )
        ridge, auto = run("ridge"), run("auto")
        print(f"20,000 x 384, {task}: {auto:.1f} s of processor time, {auto / ridge:.1f} times ridge's")


def predicting(path, rows, labels, task):
    return partial(nucal.predict, path, rows, labels, task=task)


def million(folder):
    path, rows, by_task = labelled_pool(folder, 1_000_000)
    for task, labels in by_task.items():
        seconds, memory = time_and_memory(predicting, path, rows, labels, task)
        print(f"1,000,000 x 384, {task}: {seconds:.0f} s, {memory / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("command", "million"):
        with tempfile.TemporaryDirectory() as scratch:
            {"command": command, "million": million}[name](scratch)
