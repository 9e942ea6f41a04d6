"""What the features of molecules and of text gain over plainer ones.

python benchmarks/features.py DATA_FOLDER molecules|text [SPLITS]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import print_table, ratio, shown
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import nucal
from nucal.features.encoded import encode
from nucal.features.options import EncodeOptions
from nucal.pools import ArrayPool

BUDGETS = (50, 100, 300)
POOL_ROWS = 1000
PROPERTIES = [*(("adme", name) for name in ("hlm", "mdr1", "solubility", "rlm")), ("chembl234", "pki")]
TEXTS = [
    "embeddings/banking77_text.csv",
    "screening/atypicalantipsychotics.csv.gz",
    "screening/calciumchannelblockers.csv.gz",
]


def splits(rows, count):
    """Yield a pool, and the other rows to score on."""
    for seed in range(count):
        order = np.random.default_rng(seed).permutation(rows)
        size = min(POOL_ROWS, int(0.65 * len(rows)))
        yield order[:size], order[size:][:POOL_ROWS]


def nucal_predictions(encoded, X, y, pool, test):
    """Yield the predictions from nucal's picks and model at each budget, on the features X."""
    own = replace(encoded, pool=ArrayPool(X[pool]))
    for budget in BUDGETS:
        picks = nucal.select(own, budget, task="regression").indices
        yield nucal.predict(own, picks, y[pool[picks]], task="regression", on=ArrayPool(X[test])).predictions


def forest_predictions(X, y, pool, test):
    """The pool is shuffled, so its first rows are random picks."""
    for budget in BUDGETS:
        forest = RandomForestRegressor(100, max_features=0.3, random_state=0)
        yield forest.fit(X[pool[:budget]], y[pool[:budget]]).predict(X[test])


def molecules(folder, count):
    generator, read, sets = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048), {}, {}
    for file in dict(PROPERTIES):
        frame = pd.read_csv(folder / f"molecules/{file}.csv")
        encoded = encode(frame[["smiles"]], options=EncodeOptions(smiles="smiles"))
        bits = [generator.GetFingerprintAsNumPy(Chem.MolFromSmiles(text)) for text in frame.smiles]
        read[file] = frame, encoded, sparse.csr_matrix(np.array(bits, np.float32))
    for file, name in PROPERTIES:
        frame, encoded, bits = read[file]
        X, y, errors = sparse.csr_matrix(encoded.pool.take(np.arange(len(frame)))), frame[name].to_numpy(), {}
        for pool, test in splits(np.flatnonzero(~np.isnan(y)), count):
            ways = {
                "nucal": nucal_predictions(encoded, X, y, pool, test),
                "Forest on bits": forest_predictions(bits, y, pool, test),
                "Forest on nucal's features": forest_predictions(X, y, pool, test),
            }
            for way, guesses in ways.items():
                errors.setdefault(way, []).append([np.sqrt(np.mean((g - y[test]) ** 2)) for g in guesses])
        sets[f"{file} {name}"] = errors
    report("nucal's RMSE over that of random picks and a forest", sets)


def text(folder, count):
    sets = {}
    for file in TEXTS:
        frame = pd.read_csv(folder / file).fillna("")
        texts = frame.text if "text" in frame else frame.title + " " + frame.abstract
        encoded = encode(pd.DataFrame({"text": texts}), options=EncodeOptions(text="text"))
        X, y, errors = encoded.pool.take(np.arange(len(frame))), frame.label.to_numpy(), {}
        is_piece = np.arange(X.shape[1]) < len(encoded.plan.treatments[0].pieces)
        pieces = sparse.csr_array(normalize(X @ sparse.diags_array(is_piece.astype(float))))
        for pool, _ in splits(np.arange(len(y)), count):
            for way, features in {"nucal": X, "Pieces alone": pieces}.items():
                own = ArrayPool(features[pool])
                errors.setdefault(way, []).append([class_error(own, y[pool], budget) for budget in BUDGETS])
        sets[Path(file).name.split(".")[0]] = errors
    report("Error (1 - AUC for two classes) with words and pairs, over that with pieces alone", sets)


def class_error(pool, y, budget):
    """Label the first rows of a shuffled pool, the same for all features, and score the rest."""
    prediction = nucal.predict(pool, np.arange(budget), y[:budget], task="classification")
    if len(np.unique(y)) > 2:
        return np.mean(prediction.predictions[budget:] != y[budget:])
    return 1 - roc_auc_score(y[budget:], prediction.probabilities[budget:, -1])


def report(title, sets):
    arrays = {name: {way: np.array([runs]) for way, runs in errors.items()} for name, errors in sets.items()}
    others = list(next(iter(sets.values())))[1:]
    groups = {name: [errors] for name, errors in arrays.items()} | {"All": list(arrays.values())}
    rows = [
        [name, *(shown(*ratio(group, "nucal", 0, way)) for way in others)] for name, group in groups.items()
    ]
    print_table(title, ["Set", *others], rows)


if __name__ == "__main__":
    {"molecules": molecules, "text": text}[sys.argv[2]](Path(sys.argv[1]), int((sys.argv[3:] or [4])[0]))
