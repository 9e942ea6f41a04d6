"""The peak memory of a saved model on a large Parquet file, alone and on a local Dask cluster.

The table has ten numbers, two of them with gaps, a category and an id. The model is fitted to labels of
three classes. Memory is the most that was ever resident, as the system counts it, with the
interpreter and libraries. Each case's answers are compared with the first's, row by row. Not for Windows.

    python benchmarks/saved.py FOLDER [--rows N] [--model NAME] [--pool N] [--labels N]
        [--cases CASE ...] [--layouts LAYOUT ...]
"""

import argparse
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from distributed import Client, LocalCluster
from protocol import print_table
from pyarrow import csv, parquet

LAYOUTS = {"default": None, "huge": 2**26}  # Rows in a group. Arrow's default is 1,048,576.
CASES = "parquet", "csv", "python", "dask"
UNIT = 1 if sys.platform == "darwin" else 1024
# A new process starts with its parent's peak, so a small one stands between.
MEASURING = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
"""
FROM_PYTHON = """
import sys, nucal, pyarrow.parquet as parquet, pyarrow as pa
found = nucal.load(sys.argv[1]).predict(sys.argv[2])
columns = {"nucal_prediction": found.predictions, "nucal_confidence": found.confidence}
parts = (pa.table({k: v[i : i + 2**16] for k, v in columns.items()}) for i in range(0, len(found), 2**16))
with parquet.ParquetWriter(sys.argv[3], (first := next(parts)).schema) as writer:
    writer.write_table(first)
    for part in parts:
        writer.write_table(part)
"""


def customers(count, seed):
    rng = np.random.default_rng(seed)
    X, region = rng.normal(size=(10, count)), rng.integers(12, size=count)
    score = X[0] + X[1] * X[2] + np.sin(2 * X[3]) + region % 3 - 1 + rng.normal(0, 0.3, count)
    gaps = rng.random(count) < 0.05
    columns = {f"x{i}": pa.array(X[i].round(4), mask=gaps if i > 7 else None) for i in range(10)}
    columns["region"] = pa.array([f"region {letter}" for letter in "ABCDEFGHIJKL"]).take(region)
    ids = pa.array(np.char.add("C", (10**8 + np.arange(count)).astype("U9")))
    return pa.table({"id": ids, **columns}), np.array(["low", "mid", "high"])[np.digitize(score, [-1, 1])]


def prepare(model, path, given, group_rows):
    import nucal

    pool, labels = customers(given.pool, 0)
    campaign = nucal.Campaign(pool, encoder=nucal.Encoder(id="id"))
    campaign.tell(range(given.labels), labels[: given.labels])
    campaign.predict(model=given.model).save(model, force=True)
    parquet.write_table(customers(given.rows, 1)[0], path, row_group_size=group_rows)


def differing(first, other):
    """Count the rows in which any column of `other` differs. Files round confidences to six places."""
    expected = parquet.read_table(first)
    found = csv.read_csv(other) if other.suffix == ".csv" else parquet.read_table(other)
    assert len(found) == len(expected)
    differs = np.zeros(len(found), bool)
    for name in found.column_names:
        own, right = found[name].to_numpy(), expected[name].to_numpy()
        differs |= (own.round(6) if own.dtype == float else own) != right
    return int(differs.sum())


def apart(work, *arguments):
    with ProcessPoolExecutor(1) as process:
        return process.submit(work, *arguments).result()


def own_peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@contextmanager
def local_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def measured(*arguments):
    peak, seconds = subprocess.check_output([sys.executable, "-c", MEASURING, *map(str, arguments)]).split()
    return f"{int(peak) * UNIT / 1e6:,.0f}", f"{float(seconds):.0f}"


def rows_for(given, layout):
    folder = given.folder.absolute()
    model, path, first = folder / "model.nucal", folder / "big.parquet", None
    apart(prepare, model, path, given, LAYOUTS[layout])
    for case in given.cases:
        output, workers = folder / f"{case}.{'csv' if case == 'csv' else 'parquet'}", ""
        output.unlink(missing_ok=True)
        command = "-m", "nucal", "predict", path, "--load", model, "--id", "id", "-o", output
        if case == "python":
            figures = measured("-c", FROM_PYTHON, model, path, output)
        elif case == "dask":
            with local_cluster() as client:
                figures = measured(*command, "--scheduler", client.scheduler.address)
                workers = ", ".join(f"{peak * UNIT / 1e6:,.0f}" for peak in client.run(own_peak).values())
        else:
            figures = measured(*command)
        yield layout, case, *figures, workers, f"{apart(differing, first, output):,}" if first else ""
        first = first or output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the files, which take about 2 GB")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--pool", type=int, default=20_000, help="the rows of the model's own pool")
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="the first must be parquet")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    given = parser.parse_args()
    rows = (row for layout in given.layouts for row in rows_for(given, layout))
    header = "Row groups", "Case", "Peak MB", "CPU seconds", "Workers' peak MB", "Rows that differ"
    print_table(f"{given.rows:,} rows", header, rows)


if __name__ == "__main__":
    main()
