"""Select, label, predict, assess, and again."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from cli_tools import fill, flats, messages, points, positions, read, shuffled, write

import nucal
from nucal.picking.select import pick


def column(rows, name="nucal_prediction"):
    return [row[name] for row in rows]


def test_two_rounds_on_text(run):
    rows, truth = messages()
    write("pool.csv", rows)
    run("select pool.csv --budget 9 --holdout 20 -o first.csv")
    fill("first.csv", truth)
    assert "nuclear" in run("assess pool.csv --labels first.csv").out.lower()
    run("select pool.csv --budget 9 --labels first.csv --adaptive -o second.csv")
    fill("second.csv", truth)
    assert len({*positions(read("first.csv")), *positions(read("second.csv"))}) == 38

    outcome = run("predict pool.csv --labels first.csv second.csv")
    assert positions(outcome.rows) == list(range(150))
    assert np.mean(np.array(column(outcome.rows)) == truth) > 0.95
    assert all(0 <= float(cell) <= 1 for cell in column(outcome.rows, "nucal_confidence"))
    assert "to 18 labels" in outcome.err
    assert "Holdout accuracy on 20 rows" in outcome.err
    with_all = run("predict pool.csv --labels first.csv second.csv --use-holdout --model ridge").err
    assert "to 38 labels" in with_all
    assert "Cross-validated holdout accuracy on 20 rows" in with_all


@pytest.mark.slow
def test_two_rounds_on_a_messy_table_that_grows_and_is_reordered(run):
    rows, rents = flats()
    write("pool.csv", rows[:150], delimiter=";", encoding="cp1252")
    run("select pool.csv --id ref --budget 20 --task regression -o first.csv --report select.html")
    first = shuffled(read(fill("first.csv", [str(rent).replace(".", ",") for rent in rents])))
    write("first.csv", [{**row, "ref": int(row["ref"])} for row in first], delimiter=";")

    order = shuffled(range(200))
    rows, rents = [rows[row] for row in order], [rents[row] for row in order]
    write("pool.csv", rows)
    run("select pool.csv --id ref --budget 20 --labels first.csv -o second.csv")
    assert not set(column(read(fill("second.csv", rents)), "ref")) & set(column(first, "ref"))

    both = "pool.csv --id ref --labels first.csv --labels second.csv"
    run(f"assess {both} --report assess.html")
    run(f"predict {both} -o rents.csv --report predict.html")
    predicted = read("rents.csv")
    assert column(predicted, "ref") == column(rows, "ref")
    given = {row: float(cell) for row, cell in enumerate(column(predicted, "nucal_label")) if cell}
    assert (len(given), given) == (40, {row: rents[row] for row in given})
    assert np.sqrt(np.mean((np.array(column(predicted), float) - rents) ** 2)) < 0.4 * np.std(rents)
    assert all(float(cell) > 0 for cell in column(predicted, "nucal_std"))
    for name in ("select", "assess", "predict"):
        assert "pool.csv" in Path(f"{name}.html").read_text()


def test_holdout_labels_change_the_score_but_no_prediction(pool, run):
    run("select pool.csv --budget 8 --holdout 10 -o picks.csv")
    held = positions(read("picks.csv"))[8:]
    fill("picks.csv", pool[1], to="right.csv")
    fill(
        "picks.csv", ["other" if row in held else label for row, label in enumerate(pool[1])], to="wrong.csv"
    )
    right, wrong = (run(f"predict pool.csv --labels {name}.csv") for name in ("right", "wrong"))
    for name in ("nucal_prediction", "nucal_confidence"):
        assert column(right.rows, name) == column(wrong.rows, name)
    assert "Holdout accuracy on 10 rows: 100.0%" in right.err
    assert "Holdout accuracy on 10 rows: 0.0%" in wrong.err


def test_a_holdout_row_stays_one_when_its_label_is_copied_to_the_pool(pool, run, gather):
    run("select pool.csv --budget 3 --holdout 4 -o picks.csv")
    write("pool.csv", [{**row, "kind": label} for row, label in zip(*pool, strict=True)])
    found = gather("kind", "picks.csv")
    assert found.holdout.tolist() == sorted(positions(read("picks.csv"))[3:])
    assert len(found.covered) == 36


def test_only_adaptive_passes_the_labels_on(labelled, run, monkeypatch):
    requests = []

    def noting(encoded, request, wish):
        requests.append(request)
        return pick(encoded, request, wish)

    monkeypatch.setattr("nucal.campaign.campaign.pick", noting)
    run("select pool.csv --budget 2 --labels picks.csv")
    run("select pool.csv --budget 2 --labels picks.csv --adaptive")
    fill("picks.csv", [""] * 40)
    assert "nothing to go by" in run("select --labels picks.csv pool.csv --budget 2 --adaptive").err
    assert requests[0].labels is requests[2].labels is None
    assert requests[1].labels == [labelled[1][row] for row in requests[1].labelled]


@pytest.mark.parametrize("model", ["ridge", "svm"])
def test_another_file_is_predicted_with_the_pools_encoding(model, pool, run):
    write("pool.csv", [{**row, "kind": pool[1][i] if i < 12 else ""} for i, row in enumerate(pool[0])])
    rows, truth = points(30, seed=1)
    right = [{"y": r["y"], "x": r["x"]} for r, side in zip(rows, truth, strict=True) if side == "right"]
    write("new.csv", right)
    predicted = run(f"predict pool.csv --id id --labels kind --on new.csv --model {model}").rows
    assert list(predicted[0]) == [
        "nucal_row",
        "nucal_prediction",
        "nucal_confidence",
        "y",
        "x",
        "nucal_unfamiliar",
        "nucal_final",
        "nucal_final_from",
    ]
    assert column(predicted) == ["right"] * len(right)


def test_the_task_can_be_overridden(labelled, run):
    fill("picks.csv", [int(side == "right") for side in labelled[1]])
    assert set(column(run("predict pool.csv --labels picks.csv").rows)) == {"0", "1"}
    assert "nucal_std" in run("predict pool.csv --labels picks.csv --task regression").rows[0]


@pytest.mark.parametrize(("label", "message"), [("", "Too few labels"), ("?", "Too few"), ("a", "one class")])
def test_labels_that_teach_nothing_get_advice(label, message, labelled, refused):
    fill("picks.csv", [label] * 40)
    assert message in refused("predict pool.csv --labels picks.csv")


def test_assess_prints_what_the_function_finds(run, refused):
    X = np.random.default_rng(0).normal(size=(50, 3))
    np.save("pool.npy", X)
    run("select pool.npy --budget 6 --holdout 3 -o picks.csv")
    expected = nucal.assess(X, sorted(positions(read("picks.csv"))[:6])).summary()
    assert run("assess pool.npy --labels picks.csv").out.splitlines() == expected
    assert "nothing to assess" in refused(f"assess pool.npy --labels {fill('picks.csv', ['?'] * 50)}")


@pytest.mark.slow
def test_the_demo_reports_what_its_files_show(run, refused, monkeypatch):
    monkeypatch.setattr("nucal.cli.experiments.RANDOM_DRAWS", 2)
    printed = run("demo 'my demo'").out
    assert "already exists" in refused("demo 'my demo'")
    enter, *commands, _, _, page = printed.split("Try next:\n")[1].splitlines()
    assert page.split()[:3] == ["nucal", "label", "pool.csv"]
    monkeypatch.chdir(shlex.split(enter)[1])
    truth, picked = column(read("answers.csv"), "digit"), positions(read("picks.csv"))
    assert set(column(read("picks.csv"), "nucal_label")) == {""}
    assert column(read("labels.csv"), "nucal_label") == [truth[row] for row in picked]
    predicted = column(run("predict pool.csv --labels labels.csv").rows)
    assert predicted == column(read("predictions.csv"))
    accuracy = np.delete(np.array(predicted) == truth, picked).mean()
    ours, by_chance = re.findall(r"picks +([\d.]+)%", printed)
    assert ours == f"{100 * accuracy:.1f}"
    assert float(ours) > float(by_chance)
    assert "<html" in Path("report.html").read_text()
    for command in commands:
        assert "Usage" in run(f"{command.split(maxsplit=1)[1]} --help").out  # Its flags are parsed first.
