"""Whether the paper's learners classify better under the Arcsine kernel, on the paper's twelve sets.

The protocol is that of `nucal reproduce` with the sets' own labels, but the score is the share of test rows
that the sign of kernel ridge gets wrong. Only the kernel that picks changes; the model stays Gaussian.

    python benchmarks/zero_one.py DATA_FOLDER [RUNS]
"""

import sys
from pathlib import Path

import numpy as np
from protocol import print_table, ratio, shown
from scipy.stats import ttest_rel

import nucal
from nucal.experiments.reproduction import from_folder
from nucal.kernels import Arcsine, Gaussian

LEARNERS = ("nuclear", "mmd", "discrepancy")
BUDGETS = range(5, 51, 5)


def run_once(data, seed):
    """Return each learner's test errors at the budgets, and the gap of its 50 picks."""
    kernel, penalty = Gaussian(data.published.bandwidth), 10**data.published.log_regularisation
    pool, test = np.split(np.random.default_rng(seed).permutation(len(data.y)), [round(0.65 * len(data.y))])
    X, y = data.X[pool], data.y[pool]
    picks = {"random": np.arange(BUDGETS[-1])}
    for learner in LEARNERS:
        for name, used in ((learner, kernel), (f"{learner}, Arcsine", Arcsine(kernel))):
            picks[name] = nucal.select(X, BUDGETS[-1], strategy=learner, kernel=used).indices

    def error(rows):
        dual = np.linalg.solve(kernel(X[rows]) + penalty * len(rows) * np.eye(len(rows)), y[rows])
        return np.mean((kernel(data.X[test], X[rows]) @ dual > 0) != (data.y[test] > 0))

    errors = {name: [error(rows[:budget]) for budget in BUDGETS] for name, rows in picks.items()}
    return errors, {name: nucal.theory.zero_one_gap(X, rows, kernel=kernel) for name, rows in picks.items()}


def win_tie_loss(sets, learner):
    """Count the sets on which Arcsine's error, summed over the budgets, differs in a paired t-test."""
    tests = [ttest_rel(s[learner][0].sum(axis=1), s[f"{learner}, Arcsine"][0].sum(axis=1)) for s in sets]
    signs = [np.sign(test.statistic) if test.pvalue < 0.05 else 0 for test in tests]
    return "/".join(str(signs.count(sign)) for sign in (1, 0, -1))


def main(folder, runs=5):
    sets, gaps = {}, []
    for data in from_folder(Path(folder, "paper")):
        errors, own_gaps = zip(*(run_once(data, seed) for seed in range(int(runs))), strict=True)
        sets[data.name] = {name: np.array([[run[name] for run in errors]]) for name in errors[0]}
        gaps += own_gaps

    def against(chosen, learner):
        return shown(*ratio(chosen, f"{learner}, Arcsine", 0, against=learner))

    every = list(sets.values())
    rows = [(name, *(against([found], learner) for learner in LEARNERS)) for name, found in sets.items()]
    rows.append(("all", *(against(every, learner) for learner in LEARNERS)))
    rows.append(("win/tie/loss", *(win_tie_loss(every, learner) for learner in LEARNERS)))
    print_table("Error under Arcsine over error under the Gaussian", ("Set", *LEARNERS), rows)
    rows = [
        (name, shown(*ratio(every, name, 0)), f"{np.mean([run[name] for run in gaps]):.4f}")
        for name in gaps[0]
    ]
    print_table("Beside random picks", ("Learner", "Error over random's", "Gap at 50 labels"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
