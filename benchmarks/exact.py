"""The exact learners against the paper's method, for 50 picks from the first 650 rows of twonorm.

The paper's method takes the eigenvalues of KD for every candidate of every pick. That would take an
hour, so a random sample of (pick, candidate) pairs is timed and scaled up.

    python benchmarks/exact.py DATA_FOLDER
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from measure import best_time, time_and_memory
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

import nucal
from nucal.kernels import Gaussian

ROWS, BUDGET, BANDWIDTH, SAMPLED = 650, 50, 5.299, 40


def papers_seconds(K, picks):
    rng, times = np.random.default_rng(0), []
    for step in rng.integers(BUDGET, size=SAMPLED):
        rows = [*picks[:step], rng.choice(np.setdiff1d(np.arange(ROWS), picks[:step]))]
        D = np.full(ROWS, 1 / ROWS)
        D[rows] -= 1 / len(rows)
        times.append(best_time(partial(np.linalg.eigvals, K * D), repeats=2))
    return np.mean(times) * sum(ROWS - step for step in range(BUDGET))


def side_by_side(X):
    def select(strategy):
        return nucal.select(X, BUDGET, strategy=strategy, kernel=Gaussian(BANDWIDTH)).indices

    form = partial(rbf_kernel, X, gamma=0.5 / BANDWIDTH**2)
    paper = papers_seconds(form(), select("nuclear"))
    print(f"  the paper's method: {paper:,.0f} s, scaled up from {SAMPLED} candidates")
    for strategy in ("nuclear", "discrepancy"):
        seconds = best_time(partial(select, strategy), repeats=7)
        print(f"  {strategy}: {seconds:.3f} s, {paper / seconds:,.0f} times faster")
    mmd, theirs, ours = (
        best_time(f, 100) for f in (partial(select, "mmd"), form, partial(Gaussian(BANDWIDTH), X))
    )
    print(f"  mmd: {mmd * 1e3:.1f} ms")
    print(f"    {mmd / theirs:.1f} times scikit-learn's kernel matrix, {mmd / ours:.1f} times ours")


def larger(strategy):
    X = np.random.default_rng(0).normal(size=(3000, 20))
    return partial(nucal.select, X, 200, strategy=strategy, solver="exact")


def main(folder):
    X = np.loadtxt(Path(folder, "paper", "twonorm.csv"), delimiter=",", skiprows=1)[:ROWS, :-1]
    for threads in (1, None):
        print(f"Threads: {threads or 'all'}")
        with threadpool_limits(threads):
            side_by_side(X)
    for strategy in ("nuclear", "discrepancy", "mmd"):
        seconds, peak = time_and_memory(larger, strategy)
        print(f"200 of 3,000, {strategy}: {seconds:.1f} s, {peak / 1e9:.2f} GB")
    command = [Path(sys.executable).with_name("nucal"), "--help"]
    seconds = best_time(partial(subprocess.run, command, capture_output=True, check=True), 10)
    print(f"nucal --help: {seconds:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
