import csv
import hashlib
import io
import json
from email.message import Message
from urllib.error import URLError
from urllib.response import addinfourl

import numpy as np
import pytest
from scipy.stats import ttest_ind

from nucal.cli.main import main
from nucal.experiments import reproduction, running

FILES = {"report.html", "errors.csv", "decomposition.csv", "win-tie-loss.csv"}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Work in an empty folder, with OpenML replaced by the dict that is returned: address ending to bytes."""
    served = {}

    def urlopen(request, *_, **__):
        for ending, body in served.items():
            if request.full_url.endswith(ending):
                return addinfourl(io.BytesIO(body), Message(), request.full_url)
        raise URLError("no route to the stand-in")

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
    monkeypatch.setattr("sklearn.datasets._openml.time.sleep", lambda _: None)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "scikit-learn"))
    monkeypatch.setattr(reproduction, "_SEARCH_DRAWS", 2)
    monkeypatch.chdir(tmp_path)
    return served


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(reproduction, "reproduce_page", lambda *_: "a page")


def write_set(tmp_path, name, columns=2, rows=80, seed=0, edit=lambda text: text):
    X = np.random.default_rng(seed).normal(size=(rows, columns))
    lines = [",".join([*map(str, row), "yes" if row[0] > 0 else "no"]) for row in X]
    header = ",".join([*(f"x{i}" for i in range(columns)), "label"])
    (tmp_path / "data").mkdir(exist_ok=True)
    (tmp_path / "data" / f"{name}.csv").write_text(edit("\n".join([header, *lines])))


def reproduce(*options):
    return main(["reproduce", "--runs", "2", "--jobs", "1", "-o", "out", *options])


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_folder_gives_tables_figures_and_raw_results(tmp_path, capsys):
    write_set(tmp_path, "banana")
    write_set(tmp_path, "<b>$mine$", columns=3)
    assert reproduce("--data", "data", "--runs", "3") == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == FILES | {"runs"}
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("data:image/png") == 3
    assert ("&lt;b&gt;$mine$" in page, "<b>" in page) == (True, False)
    assert all(text in page for text in ("0.645", "Table 4", "search with 25", "expect more ties"))
    assert "(0/3/7)" in capsys.readouterr().out

    errors = rows_of(tmp_path / "out" / "errors.csv")
    assert len(errors) == 2 * 2 * 5 * 3
    for count in rows_of(tmp_path / "out" / "win-tie-loss.csv"):
        runs = [row for row in errors if all(row[key] == count[key] for key in ("data_set", "setting"))]
        first, second = (
            [
                [float(row[f"mse_{n}"]) for n in range(5, 51, 5)]
                for row in runs
                if row["learner"] == count[key]
            ]
            for key in ("learner", "against")
        )
        test = ttest_ind(first, second)
        assert int(count["wins"]) == np.sum((test.pvalue < 0.05) & (test.statistic < 0))


def test_it_resumes_and_never_overwrites(tmp_path, monkeypatch, capsys, no_page):
    write_set(tmp_path, "banana")
    real, calls = running._on_one_thread, []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(running, "_on_one_thread", interrupted_once)
    assert reproduce("--data", "data") == 130
    assert (reproduce("--data", "data"), len(calls)) == (0, 3)
    before = (tmp_path / "out" / "errors.csv").read_text()
    write_set(tmp_path, "banana", seed=1)
    assert reproduce("--data", "data") == 2
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / "out" / "errors.csv").read_text() == before
    assert (reproduce("--data", "data", "--force"), len(calls)) == (0, 5)
    assert (tmp_path / "out" / "errors.csv").read_text() != before


def test_with_no_data_it_generates_two_sets_and_says_so(monkeypatch, capsys, no_page):
    monkeypatch.setattr(reproduction, "MOST_ROWS", 80)
    assert reproduce() == 0
    out, err = capsys.readouterr()
    assert all(name in out for name in ("twonorm", "ringnorm"))
    assert "Nothing was downloaded" in err


def test_the_generated_sets_have_breimans_moments():
    ring, two = reproduction.generated()
    for data, spread, gap in ((ring, 2, -1), (two, 1, 4)):
        first, second = data.X[data.y > 0], data.X[data.y < 0]
        assert first.std() / second.std() == pytest.approx(spread, rel=0.03)
        assert (first.mean() - second.mean()) / second.std() == pytest.approx(gap / 20**0.5, abs=0.05)


def test_a_namesake_of_another_width_gets_no_published_figures(tmp_path):
    write_set(tmp_path, "heart")
    assert reproduction.from_folder(tmp_path / "data")[0].published is None


def serve(served, number, attributes, rows):
    """Offer a set as OpenML would. The last attribute is the class."""
    lines = [f"@attribute {name} {kind}" for name, kind in attributes.items()]
    arff = "\n".join(["@relation set", *lines, "@data", *(",".join(map(str, row)) for row in rows)]).encode()
    features = [
        {
            "index": str(place),
            "name": name,
            "data_type": "numeric" if kind == "numeric" else "nominal",
            "is_target": str(name == "class").lower(),
            "is_ignore": "false",
            "is_row_identifier": "false",
            "number_of_missing_values": "0",
        }
        for place, (name, kind) in enumerate(attributes.items())
    ]
    description = {
        "id": str(number),
        "name": "set",
        "version": "1",
        "description": "",
        "status": "active",
        "format": "ARFF",
        "url": f"http://127.0.0.1/files/{number}",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
    }
    served[f"/files/{number}"] = arff
    served[f"/data/{number}"] = json.dumps({"data_set_description": description}).encode()
    served[f"/features/{number}"] = json.dumps({"data_features": {"feature": features}}).encode()
    served[f"/qualities/{number}"] = json.dumps({"data_qualities": {"quality": []}}).encode()


def test_openml_sets_are_made_two_class_and_then_come_from_the_cache(offline, capsys, no_page):
    kinds = ["bus"] * 45 + ["saab"] * 44 + ["van"] * 30
    vehicles = [["?" if row == 0 else row, kind] for row, kind in enumerate(kinds)]
    serve(offline, 54, {"size": "numeric", "class": "{van,saab,bus}"}, vehicles)
    bases = [[base, kind] for base, kind in zip("AGCTN" * 20, ["N"] * 50 + ["EI", "IE"] * 25, strict=True)]
    serve(offline, 46, {"base": "{A,C,G,N,T}", "class": "{EI,IE,N}"}, bases)

    vehicle, splice = reproduction.from_openml(["vehicles", "splice"])
    assert vehicle.y.tolist() == [1] * 44 + [-1] * 44
    assert splice.y.tolist() == [1] * 40 + [-1] * 40
    assert splice.X[:4, 0] == pytest.approx(np.array([-3, -1, 1, 3]) / 5**0.5)
    offline.clear()
    assert reproduce("--openml", "--only", "vehicles") == 0
    assert reproduce("--openml", "--only", "sonar", "--force") == 2
    assert "Cannot fetch 'sonar' from OpenML" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        ({}, ["--openml"], "only one"),
        ({}, ["--runs", "1"], "2 or more"),
        ({}, ["--only", "min"], "Did you mean 'mine'"),
        ({}, ["--data", "nowhere"], "is not a folder"),
        ({}, ["-o", "data/mine.csv"], "Cannot make the folder"),
        ({"rows": 76}, [], "has 76 rows, and the protocol needs 77"),
        ({"edit": lambda text: text + "\n1,,no"}, [], "row 80 (from 0) of 'x1'"),
        ({"edit": lambda text: text + "\n1,2,maybe"}, [], "'maybe', 'no', 'yes'"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, written, options, message):
    write_set(tmp_path, "mine", **written)
    assert reproduce("--data", "data", *options) == 2
    assert message in capsys.readouterr().err
