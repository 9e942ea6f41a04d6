"""How much of the exact refined solver's gain over random picks the approximate solver keeps.

The approximate solver's rank, cell size and rows for each pick depend on the budget and the spectrum
alone, so these 3,000 rows get the same as a million would.

    python benchmarks/approximation.py DATA_FOLDER
"""

import sys
import time

import numpy as np
from datasets import load

import nucal


def main(folder):
    print("| Pool | Budget | Random | Exact | Approximate | Share kept | Exact, s | Approximate, s |")
    print("| --- " * 8 + "|")
    rng = np.random.default_rng(0)
    for name in ("banking77", "mnist5k", "kin8nm"):
        X = load(folder, name).X[:3000]
        for budget in (50, 300):
            values, seconds = [], []
            for solver in ("exact", "approximate"):
                start = time.perf_counter()
                picks = nucal.select(X, budget, strategy="nuclear", refine=True, solver=solver).indices
                seconds.append(time.perf_counter() - start)
                values.append(nucal.divergence(X, picks, solver="exact").value)
            draws = [rng.choice(len(X), budget, replace=False) for _ in range(3)]
            random = np.mean([nucal.divergence(X, rows, solver="exact").value for rows in draws])
            share = (random - values[1]) / (random - values[0])
            cells = [f"{value:.4f}" for value in (random, *values)] + [f"{share:.3f}"]
            print(
                "|", " | ".join([name, str(budget), *cells, *(f"{s:.1f}" for s in seconds)]), "|", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1])
