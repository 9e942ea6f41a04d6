"""Several labels for a row, as properties or tags."""

import json
from pathlib import Path

import pandas as pd
import pytest
from cli_tools import positions, read, write

from nucal import Campaign, InputError

pytestmark = [pytest.mark.usefixtures("pool"), pytest.mark.filterwarnings("ignore::nucal.messages.Note")]


def test_properties_come_from_columns_and_files_each_with_its_task_and_gaps(pool, gather):
    write("pool.csv", [{**row, "size": i + 0.5 if i < 2 else ""} for i, row in enumerate(pool[0])])
    write("mine.csv", [{"id": "p001", "Kind": "a", "by": "me"}, {"id": "p002", "Kind": "b", "by": "me"}])
    write("more.csv", [{"id": "p003", "nucal_label_size": "?"}, {"id": "p004", "nucal_label_size": ""}])
    found = gather("mine.csv", "more.csv", id="id", properties="size,kind")
    assert found.values == {0: {"size": 0.5}, 1: {"size": 1.5, "kind": "a"}, 2: {"kind": "b"}}
    size, kind = found.split().values()
    assert (size.task, size.values, size.pending.tolist()) == ("regression", {0: 0.5, 1: 1.5}, [2, 4])
    assert (kind.task, kind.pending.tolist(), kind.unlabellable.tolist()) == ("classification", [0, 4], [3])


def test_picks_with_properties_need_no_flag_and_their_columns_are_no_features(pool, run, gather):
    write("pool.csv", [{**row, "a": "", "b": 2.5 if i == 0 else ""} for i, row in enumerate(pool[0])])
    run("select pool.csv --budget 3 --properties a,b -o picks.csv")
    picks = read("picks.csv")
    assert list(picks[0])[:3] == ["nucal_row", "nucal_label_a", "nucal_label_b"]
    write("picks.csv", [{**pick, "nucal_label_a": "x"} for pick in picks])
    assert gather("picks.csv").values == {0: {"b": 2.5}} | {row: {"a": "x"} for row in positions(picks)}
    again = "select pool.csv --budget 3 --labels picks.csv"
    assert run(again).out == run(f"{again} --properties a,b").out


def test_a_mistyped_property_is_pointed_out(gather):
    write("pool.csv", [{"x": x, "solubility": x / 2} for x in range(5)])
    gather(properties="solubilty")
    assert "Did you mean 'solubility'?" in gather.notes[0]


def test_a_label_that_names_no_property_is_refused_unless_there_is_only_one(gather):
    write("mine.csv", [{"id": "p001", "nucal_label": "x"}])
    assert gather("mine.csv", id="id", properties=["a"]).values == {1: {"a": "x"}}
    with pytest.raises(InputError, match=r"id 'p001' .* none of the properties 'a', 'b'"):
        gather("mine.csv", id="id", properties=["a", "b"])


@pytest.mark.parametrize(
    "given",
    [
        [{"a": 1.5}, {"a": 2.5, "b": "x"}],
        {"a": [1.5, 2.5], "b": [None, "x"]},
        pd.DataFrame({"b": [None, "x"], "a": [1.5, 2.5]}),
        [[1.5, None], [2.5, "x"]],
    ],
)
def test_telling_properties(given):
    campaign = Campaign("pool.csv", properties=["a", "b"])
    campaign.tell([4, 2], given)
    assert campaign.labels.values == {4: {"a": 1.5}, 2: {"a": 2.5, "b": "x"}}
    campaign.tell(4, {"b": "y"})
    for wrong, message in (({"a": 9.5}, "replace=True"), ({"c": 1}, "Unknown property"), (3, "dict by name")):
        with pytest.raises(InputError, match=message):
            campaign.tell(4, wrong)
    campaign.tell(2, {"a": None}, replace=True)
    campaign.tell(7, "?")
    assert campaign.labels.values == {4: {"a": 1.5, "b": "y"}, 2: {"b": "x"}}
    assert campaign.labels.unlabellable.tolist() == [7]


def test_tags_are_sets_and_a_blank_is_still_to_do(gather):
    cells = ["a; b", "B;a ;", "b", "none", "-", "", "?", "['a', 'c; d']"]
    write("mine.csv", [{"id": f"p{row:03}", "label": cell} for row, cell in enumerate(cells)])
    found = gather("mine.csv", id="id", tags=True)
    assert found.of(range(8)) == [{"a", "b"}, {"a", "b"}, {"b"}, set(), set(), None, None, {"a", "c; d"}]
    assert found.split()["a"].values == {0: True, 1: True, 2: False, 3: False, 4: False, 7: True}
    assert (found.pending.tolist(), found.unlabellable.tolist()) == ([5], [6])
    gather("mine.csv", id="id")
    assert any("'a; b' looks like a list of tags" in note for note in gather.notes)


def test_telling_tags():
    campaign = Campaign("pool.csv", tags=True)
    campaign.tell([0, 1, 2], [["a", "b"], "b", set()])
    campaign.tell(3, ["a", "c"])
    campaign.tell(0, "B; a")
    with pytest.raises(InputError, match="replace=True"):
        campaign.tell(2, {"a"})
    assert campaign.labels.values == {0: {"a", "b"}, 1: {"b"}, 2: set(), 3: {"a", "c"}}
    with pytest.raises(InputError, match="tags=True"):
        Campaign("pool.csv").tell(0, {"a"})


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    ("options", "given"),
    [
        ({}, ["=a", "007", "1-2"]),
        ({}, [1.234, 2.0, -1e-7]),
        ({}, [True, False, True]),
        ({"tags": True}, [{"a", "=b"}, set(), {"c; d"}]),
        ({"properties": ["a", "Log P"]}, [{"a": "x"}, {"a": "y", "Log P": 1.5}, {"Log P": 2.0}]),
    ],
)
def test_saving_and_reopening_gives_the_same_labels(ending, options, given):
    first = Campaign("pool.csv", **options)
    first.export(first.select(4, holdout=2, strategy="random"), "picks.csv")
    write("picks.csv", [{**pick, "remarks": f"=me {n}"} for n, pick in enumerate(read("picks.csv"))])
    campaign = Campaign("pool.csv", "picks.csv", **options)
    campaign.tell(list(campaign.labels.asked)[1:5], ["?", *given])
    campaign.select(2, strategy="random")
    campaign.save(f"all.{ending}")
    before, after = campaign.labels, Campaign("pool.csv", f"all.{ending}", tags="tags" in options).labels
    assert list(after.asked.items()) == list(before.asked.items())
    for field in ("values", "refused", "task", "properties", "has_tags", "tasks"):
        assert getattr(after, field) == getattr(before, field)


def exports(answers):
    """Write what Label Studio exports for tasks.json, with these answers by control, in its three forms."""
    tasks, flat = json.loads(Path("tasks.json").read_text()), []
    for number, (task, given) in enumerate(zip(tasks, answers, strict=True)):
        task["annotations"] = [{"result": [{"from_name": n, "value": v} for n, v in given.items()]}]
        cells = {
            n: v["choices"][0] if len(v.get("choices", ())) == 1 else v if "choices" in v else [v]
            for n, v in given.items()
        }
        flat.append(task["data"] | cells | {"id": number, "annotator": 1, "annotation_id": number})
    Path("full.json").write_text(json.dumps(tasks))
    Path("min.json").write_text(json.dumps(flat))
    pd.DataFrame(flat).map(lambda c: json.dumps(c) if isinstance(c, list | dict) else c).to_csv(
        "flat.csv", index=False
    )
    return ["full.json", "min.json", "flat.csv"], [task["data"]["nucal_row"] for task in tasks]


def test_label_studios_multiple_choices_are_tags(run, gather):
    run("select pool.csv --budget 2 --holdout 1 -o tasks.json")
    files, rows = exports([{"topic": {"choices": ["a", "b"]}}, {"topic": {"choices": ["b"]}}, {}])
    for file in files:
        found = gather(file, tags=True)
        assert found.of(rows) == [{"a", "b"}, {"b"}, set()]
        assert found.asked == gather("tasks.json").asked


@pytest.mark.parametrize("prefix", ["", "nucal_label_"])
def test_label_studios_questions_are_properties(prefix, run, gather):
    run("select pool.csv --budget 2 --properties size,kind -o tasks.json")
    size, kind = f"{prefix}size", f"{prefix}kind"
    files, rows = exports([{size: {"number": 1.5}, kind: {"choices": ["a"]}}, {kind: {"choices": ["b"]}}])
    for file in files:
        found = gather(file, properties=() if prefix else "size,kind")
        assert found.of(rows) == [{"size": 1.5, "kind": "a"}, {"kind": "b"}]
