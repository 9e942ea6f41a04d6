"""Labels that a program holds, and pools with columns named like ours."""

import numpy as np
import pandas as pd
import pytest
from cli_tools import read, write

from nucal import Campaign, InputError
from nucal.labels.labels import UNASKED

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.Note")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "ref": [f"r{n}" for n in range(30)],
        "x": rng.normal(size=30).astype("f4"),
        "when": pd.date_range("2024-01-01 10:30", periods=30, freq="37h"),
        "ok": rng.random(30) < 0.5,
    }
    return pd.DataFrame(columns, index=rng.permutation(30))


def test_ids_may_be_a_column_or_the_index_on_either_side(frame):
    series = pd.Series({"r7": "a", "r2": "b"}, name="kind").rename_axis("ref")
    for pool in (frame, frame.set_index("ref")):
        for source in (series, dict(series), series.to_frame(), series.reset_index()):
            assert Campaign(pool, source, id="ref").labels.values == {7: "a", 2: "b"}
    assert Campaign(frame, {frame.index[4]: 1.5}).labels.values == {4: 1.5}


@pytest.mark.parametrize("change", [lambda f: f, lambda f: f[::-1], lambda f: f.reset_index(drop=True)])
@pytest.mark.parametrize("id", [None, "ref"])
def test_picks_as_a_frame_can_be_filled_in_and_passed_back(change, id, frame, recwarn):
    selection = Campaign(frame, id=id).select(4, holdout=2)
    picks = selection.to_frame()
    picks["nucal_label"] = picks["ref"].where(picks["nucal_row"] != selection.indices[0])
    found = Campaign(frame, change(picks), id=id).labels
    assert found.values == {row: f"r{row}" for row in picks["nucal_row"][1:]}
    assert (found.pending.tolist(), set(found.holdout)) == ([selection.indices[0]], set(selection.holdout))
    assert not [warning for warning in recwarn if "Edited" in str(warning.message)]


def test_a_frames_cells_give_away_an_index_that_was_reset(frame):
    with pytest.raises(InputError, match="the rows seem to have moved"):
        Campaign(frame.reset_index(drop=True), frame[:5].assign(label="a"))


def test_a_categorical_type_means_classes(frame):
    codes = pd.Series([110, 250, 470, 980], frame.index[:4], dtype="category")
    for campaign in (Campaign(frame, codes), Campaign(frame.assign(code=codes), "code")):
        campaign.tell(9, 333)
        assert campaign.labels.task == "classification"
        assert campaign.labels.values == {0: 110, 1: 250, 2: 470, 3: 980, 9: 333}


@pytest.mark.parametrize(
    ("values", "kind"),
    [([True, False], "boolean"), ([3, 4], "Int64"), ([1.234, 2.345], float), (["a", "NA"], "string")],
)
def test_typed_labels_keep_their_type(values, kind, frame):
    column = pd.Series(values, frame.index[:2], dtype=kind)
    for pool, source in ((frame, column), (frame, column.to_frame("y")), (frame.assign(y=column), "y")):
        found = Campaign(pool, source).labels.values
        assert found == dict(enumerate(values))
        assert type(found[0]) is type(values[0])


def test_dicts_and_sets_by_id(frame):
    assert Campaign(frame, {"r1": {"a": 1.5}, "r2": {"b": "x"}}, id="ref").labels.properties == ("a", "b")
    found = Campaign(frame, {"r1": {"a", "b"}, "r2": [], "r3": ["a"]}, id="ref", tags=True).labels
    assert found.values == {1: {"a", "b"}, 2: set(), 3: {"a"}}


@pytest.mark.parametrize(
    "name", ["nucal_round", "nucal_order", "nucal_chance", "nucal_flags", "nucal_label_a"]
)
def test_a_pools_column_is_not_taken_for_one_of_ours(name, run, gather):
    write("pool.csv", [{"x": x, name: 1} for x in range(9)])
    run("select pool.csv --budget 2 -o picks.csv")
    picks = [{**pick, "nucal_label": "a"} for pick in read("picks.csv")]
    assert [asking.order for asking in gather(write("picks.csv", picks)).asked.values()] == [1, 2]
    first_form = ["nucal_row", "nucal_label", "x", f"pool_{name}", "nucal_key"]
    write(
        "old.csv", [{column.removeprefix("pool_"): pick[column] for column in first_form} for pick in picks]
    )
    found = gather("old.csv")
    assert found.values == {int(pick["x"]): "a" for pick in picks}
    assert set(found.asked.values()) == {UNASKED}
