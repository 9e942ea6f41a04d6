"""Labelled data for experiments: two-class sets from a folder, OpenML or a formula, and arrays' labels."""

import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing
from nucal.experiments.running import TEST_SHARE
from nucal.pools import sample_rows
from nucal.progress import track
from nucal.tables import limits
from nucal.tables.reading import read_table
from nucal.tables.table import Table, fold_name
from nucal.validation import check_name

MOST_ROWS = 1000
QUERIES = 50
FEWEST_ROWS = math.ceil(QUERIES / (1 - TEST_SHARE))
# The columns of Table 1, in each setting.
PAIRS = (("discrepancy", "mmd"), ("nuclear", "discrepancy"), ("nuclear", "mmd"))


@dataclass(frozen=True)
class Published:
    """What the paper prints, to be used as settings (Table 4) or shown beside our own results (Table 1)."""

    columns: int  # Those that vary.
    bandwidth: float
    log_regularisation: float
    openml_id: int
    realizable: str  # Win/tie/loss for each of PAIRS.
    agnostic: str

    def counts(self, setting: str, pair: tuple[str, str]) -> tuple[int, ...]:
        return tuple(map(int, getattr(self, setting).split()[PAIRS.index(pair)].split("/")))


PUBLISHED = {
    "vehicles": Published(18, 5.270, -3.0, 54, "0/10/0 0/10/0 0/10/0", "3/7/0 0/9/1 1/9/0"),
    "heart": Published(13, 5.906, -1.8, 49, "0/3/7 10/0/0 7/3/0", "0/10/0 0/10/0 0/10/0"),
    "sonar": Published(60, 7.084, -2.6, 40, "0/1/9 10/0/0 4/6/0", "0/3/7 8/2/0 3/7/0"),
    "thyroid": Published(5, 1.720, -2.6, 40682, "0/10/0 1/9/0 1/9/0", "0/10/0 2/8/0 2/8/0"),
    "ringnorm": Published(20, 1.778, -3.0, 1496, "0/0/10 10/0/0 10/0/0", "0/1/9 7/0/3 1/1/8"),
    "ionosphere": Published(33, 4.655, -2.2, 59, "0/0/10 10/0/0 10/0/0", "1/3/6 0/8/2 0/7/3"),
    "diabetes": Published(8, 2.955, -1.4, 37, "0/9/1 4/6/0 5/3/2", "1/9/0 0/7/3 0/8/2"),
    "twonorm": Published(20, 5.299, -2.2, 1507, "0/1/9 10/0/0 10/0/0", "0/7/3 5/5/0 7/3/0"),
    "banana": Published(2, 0.645, -2.2, 1460, "0/3/7 7/3/0 0/10/0", "2/8/0 2/8/0 6/4/0"),
    "german": Published(20, 4.217, -1.4, 31, "0/1/9 10/0/0 10/0/0", "1/9/0 1/9/0 2/8/0"),
    "splice": Published(60, 9.481, -2.6, 46, "1/9/0 9/1/0 8/2/0", "0/8/2 6/4/0 3/7/0"),
    "breast": Published(9, 4.217, -1.8, 15, "1/0/9 10/0/0 10/0/0", "0/6/4 2/8/0 1/9/0"),
}


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    X: Array  # Standardised.
    y: Array  # -1 or 1.

    @classmethod
    def of(cls, name: str, X: Array, is_positive: Array) -> "DataSet":
        """Keep at most 1,000 rows, always the same ones, and standardise every column that varies."""
        if len(X) < FEWEST_ROWS:
            raise InputError(
                f"{name!r} has {len(X)} rows, and the protocol needs {FEWEST_ROWS} for 50 queries and a "
                "test set. Use more rows, or nucal compare with smaller budgets."
            )
        rows = sample_rows(len(X), MOST_ROWS, np.random.default_rng(0))
        X = X[rows].astype(np.float64)
        scales = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        return cls(name, (X - X.mean(axis=0)) / scales, np.where(is_positive[rows], 1.0, -1.0))

    @property
    def published(self) -> Published | None:
        """The paper's entry, if this set has the name and the width of one of its twelve."""
        entry = PUBLISHED.get(self.name)
        return entry if entry and entry.columns == self.X.any(axis=0).sum() else None


def generated(only: Sequence[str] = ()) -> list[DataSet]:
    """Return ringnorm and twonorm as Breiman (1996) defines them: always the same 1,000 rows of each."""
    rng, shift = np.random.default_rng(0), 1 / np.sqrt(20)
    first = np.arange(MOST_ROWS)[:, None] % 2 == 0
    ring, two = rng.normal(size=(2, MOST_ROWS, 20))
    sets = {
        "ringnorm": np.where(first, 2 * ring, ring + shift),
        "twonorm": two + np.where(first, 2 * shift, -2 * shift),
    }
    return [DataSet.of(name, sets[name], first[:, 0]) for name in _chosen(list(sets), only)]


def from_folder(folder: Path, only: Sequence[str] = ()) -> list[DataSet]:
    """Read every CSV file: numbers, and two classes in the column `label`, or else in the last one."""
    paths = {path.stem: path for path in folder.glob("*.[cC][sS][vV]") if not path.name.startswith(".")}
    if not paths:
        found = "holds no .csv file" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {found}. Give a folder with one CSV file for each data set.")
    names = [name for name in PUBLISHED if name in paths] + sorted(paths.keys() - PUBLISHED)
    return [_from_table(name, read_table(paths[name])) for name in _chosen(names, only)]


def _from_table(name: str, table: Table) -> DataSet:
    label = next((column for column in table.columns if fold_name(column) == "label"), table.columns[-1])
    cure = "The paper's protocol takes numbers and two classes; nucal compare takes any table."
    features = [column for column in table.columns if column != label]
    if not features:
        raise InputError(f"{table.name} has only the column {label!r}. {cure}")
    X = np.column_stack([table.numbers(column) for column in features])
    if not np.isfinite(X).all():
        row, place = np.argwhere(~np.isfinite(X))[0]
        raise InputError(f"{table.name} has no number in row {row} (from 0) of {features[place]!r}. {cure}")
    numbers = table.numbers(label)
    labels = numbers if np.isfinite(numbers).all() else np.char.strip(table.column(label))
    classes = np.unique(labels).tolist()
    if len(classes) != 2 or "" in classes:
        raise InputError(f"The column {label!r} of {table.name} holds {listing(classes)}. {cure}")
    return DataSet.of(name, X, labels == classes[1])


def from_openml(only: Sequence[str] = ()) -> list[DataSet]:
    """Fetch the paper's sets through scikit-learn, which keeps them in its own cache."""
    from sklearn.datasets import fetch_openml

    sets = []
    for name in track(_chosen(list(PUBLISHED), only), "Fetching"):
        try:
            fetched = fetch_openml(data_id=PUBLISHED[name].openml_id, as_frame=True, n_retries=1)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot fetch {name!r} from OpenML: {error}. Check the connection, or use --data."
            ) from error
        sets.append(_from_frame(name, fetched.data, fetched.target))
    return sets


def _from_frame(name: str, frame: Any, target: Any) -> DataSet:
    """Number the categories, drop incomplete rows, and set the commonest class against the rest."""
    for column in frame.select_dtypes("category"):
        values = frame[column].cat.set_categories(list("AGCT")) if name == "splice" else frame[column]
        frame = frame.assign(**{column: values.cat.codes.where(values.notna())})
    commonest = target.value_counts().index
    kept = frame.notna().all(axis=1) & target.isin(commonest[:2] if name == "vehicles" else commonest)
    return DataSet.of(name, frame[kept].to_numpy(np.float64), (target[kept] == commonest[0]).to_numpy())


def label_array(data: Path, name: str) -> Array:
    """Return the labels of an array file: the array `name` in the same .npz, or else the .npy file `name`."""
    cure = "Give --label the name of an array in the same .npz file, or the path of a .npy file."
    try:
        if data.is_file() and zipfile.is_zipfile(data):
            with zipfile.ZipFile(data) as archive:
                if f"{name}.npy" in archive.namelist():
                    size = archive.getinfo(f"{name}.npy").file_size
                    limits.check_unpacked(data.name, data.stat().st_size, size, limits.MAX_ARCHIVE_BYTES)
                    return np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
        return np.array(np.lib.format.open_memmap(name, mode="r"))
    except FileNotFoundError:
        raise InputError(f"{data} is an array, and no labels called {name!r} go with it. {cure}") from None
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the labels {name!r}: {str(error).rstrip('.')}. {cure}") from error


def _chosen(names: list[str], only: Sequence[str]) -> list[str]:
    wanted = {check_name("data set", name, names) for name in only}
    return [name for name in names if name in wanted or not only]
