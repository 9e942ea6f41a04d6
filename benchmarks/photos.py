"""Accuracy on 600 photos of flowers from a few labels, with nucal's picks and with random ones.

python benchmarks/photos.py DATA_FOLDER
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import print_table

import nucal
from nucal.features.encoded import encode

BUDGETS = (5, 10, 20)
DRAWS = 10


def accuracy(encoded, truth, rows):
    """Score the photos that have no label."""
    right = nucal.predict(encoded, rows, truth[rows]).predictions == truth
    return np.delete(right, rows).mean()


def main(folder):
    with tempfile.TemporaryDirectory() as unpacked, zipfile.ZipFile(folder / "flowers.zip") as archive:
        archive.extractall(unpacked)
        encoded = encode(Path(unpacked, "flowers"))
    kinds = pd.read_csv(folder / "flowers_labels.csv", index_col="file").label
    truth, rng, lines = kinds[encoded.table.column("file")].to_numpy(), np.random.default_rng(0), []
    for budget in BUDGETS:
        ours = accuracy(encoded, truth, nucal.select(encoded, budget).indices)
        random = [
            accuracy(encoded, truth, rng.choice(len(truth), budget, replace=False)) for _ in range(DRAWS)
        ]
        lines.append(
            [budget, f"{ours:.1%}", f"{np.mean(random):.1%} ({min(random):.1%} to {max(random):.1%})"]
        )
    print_table("Accuracy on the unlabelled photos", ["Labels", "nucal's picks", "Random picks"], lines)


if __name__ == "__main__":
    main(Path(sys.argv[1], "photos"))
