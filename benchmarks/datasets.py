"""The labelled data that the benchmarks use."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

EMBEDDINGS = ("banking77", "trec", "mnist5k")
TABLES = {
    "pendigits": "classification",
    "satimage": "classification",
    "abalone": "regression",
    "airfoil": "regression",
    "concrete": "regression",
    "kin8nm": "regression",
    "tecator": "regression",
}
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.


@dataclass(frozen=True)
class Dataset:
    name: str
    task: str
    X: np.ndarray
    y: np.ndarray

    @property
    def classes(self):
        return len(np.unique(self.y)) if self.task == "classification" else None


def standardised(X):
    X = np.asarray(X, np.float64)
    X = X[:, X.std(axis=0) > 0]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def table(path, task):
    values = pd.read_csv(path).to_numpy(np.float64)
    labels = values[:, -1].astype(int) if task == "classification" else values[:, -1]
    return Dataset(path.stem, task, standardised(values[:, :-1]), labels)


def load(folder, name):
    """Return one of the main sets from a folder that holds embeddings/NAME.npz and tabular/NAME.csv."""
    if name in TABLES:
        return table(Path(folder, "tabular", f"{name}.csv"), TABLES[name])
    with np.load(Path(folder, "embeddings", f"{name}.npz")) as arrays:
        scale = 255 if arrays["X"].dtype == np.uint8 else 1
        return Dataset(name, "classification", arrays["X"].astype(np.float64) / scale, arrays["y"])


def main_sets(folder):
    return [load(folder, name) for name in (*EMBEDDINGS, *TABLES)]


def fashion():
    """Return the 70,000 images of Fashion-MNIST as float32 in [0, 1]."""

    def read(kind, header):
        files = (FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate(
            [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files]
        )

    images = read("images-idx3", 16).reshape(-1, 784)
    return Dataset("fashion", "classification", images.astype(np.float32) / 255, read("labels-idx1", 8))
