"""The exact learners, `assess` and the default strategy, beside one factorisation or an earlier nucal.

A factorisation forms the kernel matrix of 3,000 embeddings and calls `numpy.linalg.eigh`, which no exact
learner can do without. With --against, the `src` folder of another checkout runs the same cases.

    python benchmarks/limit.py DATA_FOLDER [CASE ...] [--against SRC] [--cpu]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import partial

import datasets
import numpy as np
from protocol import print_table

import nucal


def exact(folder, name, budget, **options):
    X = datasets.load(folder, name).X[:3000]

    def outcome(picks):
        if options.get("refine"):
            return f"objective {nucal.divergence(X, picks.indices).value:.5f}"
        return f"picks {picks.indices @ np.arange(1, budget + 1)}"  # A checksum, to compare by eye.

    return partial(nucal.select, X, budget, solver="exact", **options), outcome


def assess(folder, count, labels):
    data, rng = datasets.load(folder, "banking77"), np.random.default_rng(0)
    X, y = np.resize(data.X, (count, data.X.shape[1])), np.resize(data.y, count)
    X[len(data.y) :] += rng.normal(0, 0.02, X[len(data.y) :].shape)  # Further rows are noisy copies.
    rows = rng.permutation(count)[:labels]
    work = partial(nucal.assess, X, rows, labels=y[rows], task="classification")
    return work, lambda found: f"Nuclear Discrepancy {found.divergences['nuclear']:.3f}"


def default(_folder, task):
    return partial(nucal.select, datasets.fashion().X[:10_000], 100, task=task), lambda _: ""


CASES = {
    **{
        f"{strategy}-{name}": partial(exact, name=name, budget=200, strategy=strategy)
        for strategy in ("nuclear", "discrepancy")
        for name in ("banking77", "trec")
    },
    "refine": partial(exact, name="banking77", budget=300, strategy="nuclear", refine=True),
    "assess-1000": partial(assess, count=6000, labels=1000),
    "assess-3000": partial(assess, count=20_000, labels=3000),
    **{f"default-{task}": partial(default, task=task) for task in (None, "classification", "regression")},
}


def factorisation(folder):
    X = datasets.load(folder, "banking77").X[:3000]
    return lambda: np.linalg.eigh(nucal.kernels.Gaussian(0.6)(X)), lambda _: ""


def timed(case, folder, clock):
    """Return the least seconds of up to three runs, and a word on the result."""
    (work, outcome), times = case(folder), []
    while len(times) < 3 and sum(times) < 8:
        start, result = clock(), work()
        times.append(clock() - start)
    return min(times), outcome(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--against")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    run = partial(timed, folder=given.folder, clock=time.process_time if given.cpu else time.perf_counter)
    nucal.assess(np.eye(12), range(6), labels=list("aabbcc"))  # So that no import is timed.
    if given.alone:
        return print(json.dumps(run(CASES[given.cases[0]])))
    unit, _ = run(factorisation)

    def row(name):
        seconds, outcome = run(CASES[name])
        if not given.against:
            return name, f"{seconds:.1f}", f"{seconds / unit:.2f}", outcome, ""
        command = [sys.executable, __file__, given.folder, name, "--alone", *["--cpu"] * given.cpu]
        theirs, other = json.loads(
            subprocess.check_output(command, env=os.environ | {"PYTHONPATH": given.against})
        )
        return (
            name,
            f"{seconds:.1f}",
            f"{seconds / unit:.2f}",
            outcome,
            f"{theirs / seconds:.1f} times as long; {other}",
        )

    header = "Case", "Seconds", "Factorisations", "Result", "The other checkout"
    return print_table(f"One factorisation takes {unit:.1f} s", header, (row(name) for name in given.cases))


if __name__ == "__main__":
    main()
