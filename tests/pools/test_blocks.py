"""Large tables, made small by cutting them into tiny blocks and sampling few of their rows."""

import os
import socket
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cli_tools import read, write
from distributed import LocalCluster
from joblib import Parallel, delayed
from sample_tables import all_rows, dense, features, mixed_frame, quietly_encoded
from scipy import sparse

import nucal
from nucal import InputError
from nucal.cli.main import main
from nucal.features import plan, planning
from nucal.features.encoded import encode
from nucal.labels.keys import Keys
from nucal.pools import BlockPool, connected, current_client
from nucal.tables import columnar
from nucal.tables.formats import arrays, delimited
from nucal.tables.reading import read_table

X = np.random.default_rng(0).normal(size=(300, 5))


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(planning, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(delimited, "PART_BYTES", 5000)
    monkeypatch.setattr("nucal.tables.formats.source.HELD_BYTES", 0)
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 77)
    monkeypatch.setattr(arrays, "PART_VALUES", 400)
    monkeypatch.setattr("nucal.pools.IN_MEMORY_BYTES", 0)


@pytest.fixture
def sources(tmp_path):
    frame = mixed_frame(300).sort_values("price", ignore_index=True)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=90)
    lazy = dd.from_pandas(frame, npartitions=4)
    files = {suffix: tmp_path / f"t.{suffix}" for suffix in ("csv", "jsonl", "parquet")}
    return frame, {**files, "dask": lazy}


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("dense_width", [0, 256])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "dask"])
def test_features_are_the_same_whatever_the_blocks(sources, monkeypatch, kind, dense_width):
    monkeypatch.setattr(plan, "DENSE_WIDTH", dense_width)
    frame, others = sources
    expected = features(frame)
    pool = encode(others[kind]).pool
    blocks = list(pool.map(lambda block, first_row: (first_row, block)))
    assert len(blocks) > 3
    assert sparse.issparse(blocks[0][1]) == (dense_width == 0)
    assert [first for first, _ in blocks] == np.cumsum([0] + [b.shape[0] for _, b in blocks[:-1]]).tolist()
    np.testing.assert_array_equal(np.vstack([dense(block) for _, block in blocks]), expected)
    for rows in ([299, 0, 150, 0], []):
        np.testing.assert_array_equal(dense(pool.take(np.array(rows, int))), expected[rows])


@pytest.mark.usefixtures("tiny_blocks")
def test_a_sorted_table_is_scaled_by_all_of_its_rows():
    values = np.sort(X[:, 0])
    scores = features(pd.DataFrame({"x": values}))[:, 0]
    np.testing.assert_allclose(scores, (values - values.mean()) / values.std(), atol=1e-12)


@pytest.mark.usefixtures("tiny_blocks")
def test_what_the_sample_misses_is_not_misread(tmp_path):
    row = np.setdiff1d(np.arange(300), planning.sample_rows(300, 100, np.random.default_rng(0)))[-1]
    frame = pd.DataFrame({"x": X[:, 0].astype(str), "flag": 0, "kind": "usual", "rare": "", "big": "1.000"})
    frame.loc[row] = ["oops", 1, "other", "here", "2,5"]
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";")
    encoded = quietly_encoded(tmp_path / "t.csv", encoder=nucal.Encoder(scale=False))
    assert f"'oops' at row {row}" in encoded.warnings[0]
    assert all_rows(encoded.pool)[[0, row], 1:].tolist() == [[0, 0, 1, 0, 1000], [1, 1, 0, 1, 2.5]]


@pytest.mark.usefixtures("tiny_blocks")
def test_a_file_that_changes_while_in_use_is_refused(sources):
    frame, others = sources
    table = read_table(others["csv"])
    frame[:200].to_csv(others["csv"], index=False)
    with pytest.raises(InputError, match="changed while"):
        features(table)


def test_dask_collections_with_uneven_or_unknown_chunks():
    lazy = da.from_array(X, chunks=((100, 0, 7, 193), (2, 3)))
    np.testing.assert_array_equal(features(lazy), X)
    np.testing.assert_array_equal(features(lazy[lazy[:, 0] > 0]), X[X[:, 0] > 0])
    with pytest.raises(InputError, match="NaN at row 250, column 3"):
        encode(da.where(lazy == X[250, 3], np.nan, lazy))
    frame = pd.DataFrame({"a": np.sort(X[:, 0]), "b": X[:, 1]})
    filtered = dd.from_pandas(frame, npartitions=4).query("a > 0")
    np.testing.assert_array_equal(features(filtered), features(frame.query("a > 0")))


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
    ) as started:
        yield started


@pytest.fixture
def address(workers):
    return workers.scheduler_address


def picks(pool):
    return nucal.select(pool, 8, solver="approximate").indices.tolist()


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.slow
def test_a_cluster_runs_the_blocks_and_gives_the_local_picks(address, sources, tmp_path):
    np.save(tmp_path / "a.npy", X)
    frame, others = sources
    pairs = [(tmp_path / "a.npy", X), (da.from_array(X, chunks=70), X)]
    pairs += [(others[kind], frame) for kind in ("csv", "parquet", "dask")]
    expected = [picks(local) for _, local in pairs]
    with connected(address):
        pools = [encode(source).pool for source, _ in pairs]
        for pool in pools:
            assert os.getpid() not in pool.map(lambda *_: os.getpid())
        assert [picks(pool) for pool in pools] == expected
        assert Keys(read_table(others["csv"])).of([5, 250]) == Keys(read_table(frame)).of([5, 250])
    np.testing.assert_array_equal(all_rows(pools[2]), features(frame))  # It outlives the connection.


@pytest.mark.slow
def test_the_commands_say_the_same_on_a_cluster(workers, tmp_path, capsys):
    def run(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr().out

    pool, labels = tmp_path / "t.parquet", tmp_path / "picks.csv"
    pd.DataFrame(X[:120], columns=list("abcde")).to_parquet(pool, row_group_size=70)
    run("select", pool, "--budget", 12, "-o", labels)
    write(labels, [{**row, "nucal_label": "aab?"[i % 4]} for i, row in enumerate(read(labels))])
    for command, *flags in (["select", "--budget", 3, "--adaptive"], ["predict", "--on", pool], ["assess"]):
        words, before = [command, pool, "--labels", labels, *flags], workers.scheduler.n_tasks
        assert run(*words, "--scheduler", workers.scheduler_address) == run(*words)
        assert workers.scheduler.n_tasks > before


@pytest.mark.slow
def test_a_dask_pool_is_predicted_and_assessed_without_being_gathered(address, monkeypatch):
    large = np.random.default_rng(0).normal(size=(45_000, 2))
    rows, labels = np.arange(20), large[:20, 0]
    local = nucal.predict(large, rows, labels), nucal.assess(large, rows)
    taken, take = [], BlockPool.take
    monkeypatch.setattr(BlockPool, "take", lambda p, rows: taken.append(len(rows)) or take(p, rows))
    with connected(address):
        lazy = da.from_array(large, chunks=(25_000, 2))
        prediction, assessment = nucal.predict(lazy, rows, labels), nucal.assess(lazy, rows)
    np.testing.assert_allclose(prediction.predictions, local[0].predictions, atol=1e-9)
    assert assessment.summary() == local[1].summary()
    assert max(taken) < len(large) / 2


@pytest.mark.slow
def test_errors_on_workers_come_back_as_they_are(address):
    with connected(address), pytest.raises(InputError, match="infinity at row 0, column 0"):
        encode(da.full((9, 2), np.inf, chunks=3))


@pytest.mark.slow
def test_joblib_can_use_the_cluster(address):
    with connected(address, with_joblib=True):
        used = set(Parallel()(delayed(os.getpid)() for _ in range(4)))
        assert used <= set(current_client().run(os.getpid).values())


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.slow
def test_a_worker_killed_midway_changes_nothing(address, sources, tmp_path):
    def die_once(work, marker, block, first_row):
        if first_row > 100 and not marker.exists():
            marker.touch()
            os._exit(1)
        return work(block, first_row)

    frame, others = sources
    expected = picks(frame)
    with connected(address):
        pool = encode(others["csv"]).pool
        sweep = pool.map
        pool.map = lambda work: sweep(partial(die_once, work, tmp_path / "died"))
        np.testing.assert_array_equal(np.vstack(list(pool.map(lambda block, _: block))), features(frame))
        assert (tmp_path / "died").exists()
        assert picks(pool) == expected


def test_an_empty_address_is_refused():
    with pytest.raises(InputError, match="address is empty"), connected(""):
        pass


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr("nucal.pools.CONNECT_SECONDS", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"), connected(address):
            pass
