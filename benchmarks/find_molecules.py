"""The share of the best hundred compounds, with ties, that some plates hold: ours against a greedy forest's.

python benchmarks/find_molecules.py DATA_FOLDER [REPEATS]

Both start from the same random plate. The last column starts from nucal's own first plate instead.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

import nucal
from nucal.features.encoded import encode
from nucal.features.options import EncodeOptions

# File, column, aim, plate and rounds. The lowest hlm and rlm are hundreds of ties at the assay's limit.
SEARCHES = [
    ("enamine10k", "score", "lowest", 104, 6),
    *[("adme", column, "highest", 96, 3) for column in ("hlm", "rlm", "mdr1", "solubility")],
    *[("adme", column, "lowest", 96, 3) for column in ("mdr1", "solubility")],
    ("chembl234", "pki", "highest", 96, 3),
]


def by_nucal(encoded, values, find, read, plate, total, seed):
    while len(read) < total:
        picks = nucal.select(encoded, plate, find=find, labelled=read, labels=values[read], seed=seed)
        read = np.append(read, picks.indices)
    return read


def by_forest(bits, merits, read, plate, total, seed):
    """The forest has scikit-learn's settings but for its size, and takes its highest predictions."""
    while len(read) < total:
        scores = RandomForestRegressor(50, random_state=seed).fit(bits[read], merits[read]).predict(bits)
        scores[read] = -np.inf
        read = np.append(read, np.argsort(-scores)[:plate])
    return read


def main(folder, repeats=5):
    print(f"{'search':30}{'random':>8}{'forest':>8}{'nucal':>8}{'own start':>11}")
    morgan = GetMorganGenerator(radius=2, fpSize=2048)
    for name, column, find, plate, rounds in SEARCHES:
        frame = pd.read_csv(Path(folder, "molecules", f"{name}.csv")).dropna(subset=column)
        encoded = encode(frame[["smiles"]], options=EncodeOptions(smiles="smiles"))
        bits = [morgan.GetFingerprintAsNumPy(Chem.MolFromSmiles(smiles)) for smiles in frame["smiles"]]
        bits, values = sparse.csr_matrix(np.array(bits), dtype=np.float32), frame[column].to_numpy()
        merits = values if find == "highest" else -values
        is_best, shares = merits >= np.sort(merits)[-100], []
        for seed in range(int(repeats)):
            start = np.random.default_rng(100 + seed).choice(len(frame), plate, replace=False)
            plan = plate, plate * rounds, seed
            reads = [by_nucal(encoded, values, find, first, *plan) for first in (start, start[:0])]
            reads.insert(0, by_forest(bits, merits, start, *plan))
            shares.append([is_best[read].sum() / is_best.sum() for read in reads])
        forest, ours, own = np.mean(shares, axis=0)
        title, chance = f"{name}, {find} {column}", plate * rounds / len(frame)
        print(f"{title:30}{chance:8.1%}{forest:8.1%}{ours:8.1%}{own:11.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
