"""A saved model writes its predictions block by block, and they are those of the whole table at once."""

import os
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import nucal
from nucal import InputError
from nucal.cli.main import main
from nucal.prediction import saved

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")


def shops(count, seed):
    rng = np.random.default_rng(seed)
    a, b, area = *rng.normal(size=(2, count)), rng.choice(["north", "south", "west"], count)
    kind = np.where(a + (area == "west") > 0, "busy", "calm")
    guess = np.where(rng.random(count) < 0.8, kind, "calm")
    frame = pd.DataFrame({"id": [f"s{row}" for row in range(count)], "a": a, "b": b, "area": area})
    tags = np.where(b > 0, np.char.add(kind, ";big"), kind)
    return frame.assign(guess=guess), {"classes": kind, "guesses": kind, "numbers": a - b, "tags": tags}


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    """The new rows have a changed column in some blocks only, and their first accent in the last."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nucal.tables.columnar.BLOCK_ROWS", 70)
    monkeypatch.setattr("nucal.pools.TASK_ROWS", 100)
    new = shops(400, 1)[0]
    new.loc[150:300, "a"] = None
    new.loc[399, "id"] = "Zürich"
    new.to_parquet("new.parquet", row_group_size=330)


def fitted(kind="classes"):
    frame, labels = shops(80, 0)
    options = {"tags": {"tags": True}, "guesses": {"guess": "guess"}}.get(kind, {})
    campaign = nucal.Campaign(frame.assign(y=labels[kind]), "y", encoder=nucal.Encoder(id="id"), **options)
    campaign.predict(model="ridge").save("model")
    return nucal.load("model")


def heard(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return work(), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("kind", ["classes", "numbers", "tags", "guesses"])
def test_the_file_the_findings_and_the_warnings_are_those_of_the_whole_table(kind):
    model = fitted(kind)
    whole, warned = heard(lambda: model.predict("new.parquet"))
    assert "has no value in 151 of 400 rows (from row 150" in warned[0]
    assert heard(lambda: model.export("new.parquet", "out.parquet", probabilities=True)) == (
        whole.summary(),
        warned,
    )
    written, expected = pd.read_parquet("out.parquet"), pd.DataFrame(whole.cells(probabilities=True))
    pd.testing.assert_frame_equal(written[expected.columns], expected, atol=1e-9)
    assert written.nucal_row.tolist() == list(range(400))
    assert written.id.tolist() == pd.read_parquet("new.parquet").id.tolist()


def test_text_and_a_bad_cell_in_the_last_block_get_the_answers_of_the_whole_table():
    frame, labels = shops(400, 2)
    frame["note"] = [f"a {kind} day for shop number {row}" for row, kind in enumerate(labels["classes"])]
    pool = frame[:80].assign(y=labels["classes"][:80])
    nucal.Campaign(pool, "y", encoder=nucal.Encoder(id="id", text="note")).predict().save("model")
    frame.assign(b=[*frame.b[:-1], "oops"]).to_csv("new.csv", index=False)
    whole, warned = heard(lambda: nucal.load("model").predict("new.csv"))
    assert "from row 399, such as 'oops'" in warned[0]
    assert heard(lambda: nucal.load("model").export("new.csv", "out.parquet"))[1] == warned
    expected = pd.DataFrame(whole.cells())
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[expected.columns], expected, atol=2e-6)
    assert whole.unfamiliar[-1]


def test_every_format_has_the_same_rows_and_a_large_table_keeps_only_its_id(monkeypatch, capsys):
    monkeypatch.setattr("nucal.labels.picks.MOST_COPIED_CELLS", 100)
    fitted()
    for output in ("out.parquet", "out.csv", "out.xlsx", "-"):
        assert main(["predict", "new.parquet", "--load", "model", "--id", "id", "-o", output]) == 0
    expected = pd.read_parquet("out.parquet")
    assert [name for name in expected if not name.startswith("nucal")] == ["id"]
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
    pd.testing.assert_frame_equal(pd.read_excel("out.xlsx", engine="calamine"), expected)
    assert Path("out.csv").read_text(encoding="utf-8") == "\ufeff" + capsys.readouterr().out


def test_an_unknown_id_is_refused_when_it_is_all_that_would_be_copied(monkeypatch):
    monkeypatch.setattr("nucal.labels.picks.MOST_COPIED_CELLS", 100)
    with pytest.raises(InputError, match="Did you mean 'id'"):
        fitted().export("new.parquet", "out.csv", id="idd")


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_large_predictions_are_replaced_unread_but_large_labels_are_kept(output, monkeypatch):
    monkeypatch.setattr("nucal.labels.outputs._LARGE_BYTES", 0)
    model, labels = fitted(), pd.DataFrame({"id": ["s0", "s1"], "label": ["busy", "calm"]})
    labels.to_csv(output) if output.endswith("csv") else labels.to_parquet(output)
    model.export("new.parquet", output, force=True)
    monkeypatch.delattr("nucal.labels.outputs.read_sheets")
    model.export("new.parquet", output, force=True, probabilities=True)
    assert [path.name for path in Path().glob("*.bak*")] == [f"{output}.bak"]


def test_an_array_is_exported_in_blocks_too(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    nucal.predict(X, range(40), X[:40, 0], model="ridge").save("model")
    monkeypatch.setattr("nucal.pools.BLOCK_VALUES", 200)
    nucal.load("model").export(X, "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").nucal_prediction, nucal.load("model").predict(X))


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "-"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failure_half_way_leaves_the_old_file_and_prints_no_row(output, error, monkeypatch, capsys):
    def failing(path, columns, first_row, as_part=saved.as_part):
        if first_row > 200:
            raise error
        return as_part(path, columns, first_row)

    fitted()
    Path(output).write_text("old")
    before = sorted(os.listdir())
    monkeypatch.setattr(saved, "as_part", failing)
    assert main(["predict", "new.parquet", "--load", "model", "-o", output, "--force"]) != 0
    assert (sorted(os.listdir()), Path(output).read_text(), capsys.readouterr().out) == (before, "old", "")


def test_bad_rows_are_named_by_their_place_in_the_table_and_skipped_ones_are_blank():
    chains = pd.DataFrame({"smiles": ["C" * (1 + row % 9) + "O" * (row % 2) for row in range(200)]})
    campaign = nucal.Campaign(chains[:18], encoder=nucal.Encoder(smiles="smiles"))
    campaign.tell(range(18), np.arange(18) / 7)
    campaign.predict(model="ridge").save("model")
    chains.loc[150, "smiles"] = "C(("
    with pytest.raises(InputError, match="at row 150 "):
        nucal.load("model").export(chains, "out.parquet")
    chains.loc[:69, "smiles"] = "C(("  # The whole of the first block.
    with pytest.warns(UserWarning, match="71 rows will be left out"):
        nucal.load("model", skip_bad_rows=True).export(chains, "out.parquet")
    blank = pd.read_parquet("out.parquet").nucal_prediction.isna()
    assert np.flatnonzero(blank).tolist() == [*range(70), 150]


def test_the_guesses_of_a_large_table_are_described_from_a_sample(monkeypatch, caplog):
    model = fitted("guesses")
    monkeypatch.setattr("nucal.prediction.guesses._MOST_READ", 50)
    with caplog.at_level("INFO", "nucal"):
        model.export("new.parquet", "out.csv")
    assert caplog.messages[-2:] == [
        "The guesses are described from a random 50 of the 400 rows.",
        "Guesses in 'guess': 50 understood.",
    ]


@pytest.mark.slow
def test_a_cluster_writes_the_same_bytes():
    model, command = fitted(), ["predict", "new.parquet", "--load", "model", "--probabilities"]
    assert main([*command, "-o", "here.csv"]) == 0
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        assert main([*command, "-o", "there.csv", "--scheduler", cluster.scheduler_address]) == 0
        assert cluster.scheduler.n_tasks >= 5
        with cluster.get_client():
            model.export(dd.read_parquet(Path("new.parquet").absolute()), "frame.csv", probabilities=True)
    assert Path("here.csv").read_bytes() == Path("there.csv").read_bytes() == Path("frame.csv").read_bytes()
