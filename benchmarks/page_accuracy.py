"""banking77 through the labelling page, beside five rounds: python benchmarks/page_accuracy.py DATA

The page's holdout counts among its labels, and the rounds have none. Both are scored on the rows that
neither labelled. The page's picks depend on its timing, so it wants a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nucal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_tools import Server

ROUNDS = 5


def by_page(pool, truth, labels, pace, seed):
    output = pool.with_name(f"labels{seed}.csv")
    arguments = f"{pool.name} -o {output.name} --seed {seed}"
    with Server(arguments, cwd=pool.parent, stderr=subprocess.DEVNULL) as server:
        for _ in range(labels):
            due = time.perf_counter() + 1 / pace
            server.answer_next(truth)
            time.sleep(max(due - time.perf_counter(), 0))
    return nucal.Campaign(pool, output, seed=seed)


def by_rounds(pool, truth, labels, seed):
    """As `nucal select --budget N`, and then four times with `--labels ... --adaptive`."""
    campaign = nucal.Campaign(pool, seed=seed)
    for number, part in enumerate(np.array_split(range(labels), ROUNDS)):
        rows = campaign.select(len(part), adaptive=number > 0).indices
        campaign.tell(rows, truth[rows])
    return campaign


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds embeddings/")
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--pace", type=float, default=1, help="labels a second")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--vectors", action="store_true", help="use the MiniLM vectors, not the texts")
    given = parser.parse_args()
    texts = pd.read_csv(given.data / "embeddings" / "banking77_text.csv")
    truth = texts["label"].to_numpy(object)
    with tempfile.TemporaryDirectory() as folder:
        if given.vectors:
            np.save(pool := Path(folder, "pool.npy"), np.load(given.data / "embeddings/banking77.npz")["X"])
        else:
            texts[["text"]].to_csv(pool := Path(folder, "pool.csv"), index=False)
        for seed in given.seeds:
            page = by_page(pool, truth, given.labels, given.pace, seed)
            rounds = by_rounds(pool, truth, given.labels, seed)
            unseen = np.setdiff1d(range(len(truth)), [*page.labels.known, *rounds.labels.known])
            ours, theirs = (np.mean((c.predict().predictions == truth)[unseen]) for c in (page, rounds))
            print(f"seed {seed}: page {ours:.1%} ({page.labels.rounds} rounds), five rounds {theirs:.1%}")
