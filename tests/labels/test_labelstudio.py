"""The flat exports in fixtures/ were made from the JSON ones by label-studio-sdk 2.1.6's converter."""

import json
import shutil
from pathlib import Path

import pytest
from cli_tools import read, write

from nucal import InputError

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def _pool(_in_an_empty_folder):
    shutil.copy(FIXTURES / "version1-pool.csv", "pool.csv")


def export(*results, **more):
    """Write an export of one task, row 0, with one annotation."""
    task = json.loads((FIXTURES / "labelstudio-choices.json").read_text())[0]
    task["annotations"] = [{"result": [{"from_name": name, "value": value} for name, value in results]}]
    Path("export.json").write_text(json.dumps([task | more]))
    return "export.json"


def test_the_import_file_carries_the_row_and_key_but_no_label(run):
    picks = run("select pool.csv --budget 3").rows
    run("select pool.csv --budget 3 -o tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    assert [task["data"]["nucal_row"] for task in tasks] == [int(pick["nucal_row"]) for pick in picks]
    assert [task["data"]["nucal_key"] for task in tasks] == [pick["nucal_key"] for pick in picks]
    assert tasks[0]["data"].keys() == picks[0].keys() - {"nucal_label"}


@pytest.mark.parametrize("form", [".json", ".min.json", ".csv"])
@pytest.mark.parametrize("id", [None, "id"])
@pytest.mark.parametrize(
    ("control", "expected"),
    [("choices", {0: "cat", 1: "NA", 5: "cat"}), ("number", {0: 2.5, 1: 0.0, 5: -1.234})],
)
def test_every_export_gives_the_same_labels(form, id, control, expected, gather):
    found = gather(FIXTURES / f"labelstudio-{control}{form}", id=id)
    assert found.values == expected
    assert (found.covered.tolist(), found.holdout.tolist()) == ([0, 1, 2], [5])
    assert found.unlabellable.tolist() == ([3] if form == ".json" else [])  # Flat exports drop skipped tasks.


def test_a_tasks_id_is_never_taken_for_a_rows(gather):
    write("pool.csv", [{**row, "id": 100 + number} for number, row in enumerate(read("pool.csv"), start=1)])
    with pytest.raises(InputError, match="gone"):
        gather(FIXTURES / "labelstudio-choices.min.json", id="id")


@pytest.mark.parametrize(
    ("results", "label"),
    [
        ([("stars", {"rating": 4})], 4),
        ([("kind", {"taxonomy": [["animal", "cat"]]})], "animal / cat"),
        ([("word", {"text": ["cat"]})], "cat"),
        ([("remark", {"text": ["unsure"]}), ("kind", {"choices": ["cat"]})], "cat"),
        ([("size", {"number": 3}), ("nucal_label", {"choices": ["cat"]})], "cat"),
        ([], None),
    ],
)
def test_the_kinds_of_answer(results, label, gather):
    assert gather(export(*results)).of([0]) == [label]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([("kind", {"choices": ["cat", "dog"]})], "several labels at once"),
        ([("kind", {"choices": ["cat"]}), ("size", {"number": 3})], "several questions"),
        ([("span", {"start": 0, "end": 2, "text": "a", "labels": ["b"]})], "regions or spans"),
        ([("kind", "cat")], "not laid out as Label Studio"),
    ],
)
def test_answers_that_are_not_one_label_are_refused(results, message, gather):
    with pytest.raises(InputError, match=message):
        gather(export(*results))


def test_a_models_predictions_are_not_labels(gather):
    guess = [{"result": [{"from_name": "kind", "value": {"choices": ["cat"]}}]}]
    assert gather(export(annotations=[], predictions=guess, drafts=guess)).values == {}


def test_an_answer_hidden_by_a_column_of_the_same_name_is_refused(gather):
    rows = read(FIXTURES / "labelstudio-choices.csv")
    write("export.csv", [{name: cell for name, cell in row.items() if name != "kind"} for row in rows])
    with pytest.raises(InputError, match="no new field"):
        gather("export.csv")


@pytest.mark.parametrize("text", ["[]", '[{"data": {"a"', "[{}, 3]", "[{}]", "{}"])
def test_broken_json_is_refused(text, refused):
    Path("export.json").write_text(text)
    assert "'export.json'" in refused("predict pool.csv --labels export.json")
