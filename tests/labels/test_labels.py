"""What labels mean: classes, measurements, repeats, and spreadsheets' ways of saving them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from cli_tools import fill, positions, read, shuffled, write

from nucal import InputError

pytestmark = pytest.mark.usefixtures("pool")


def sheet(name, *pairs, **dialect):
    return write(name, [{"id": f"p{row:03}", "nucal_label": label} for row, label in pairs], **dialect)


@pytest.fixture
def values(gather):
    def values(labels, delimiter=",", **options):
        found = gather(sheet("mine.csv", *enumerate(labels), delimiter=delimiter), id="id", **options)
        return found.of(range(len(labels)))

    return values


@pytest.mark.parametrize(
    "labels",
    [["NA", "None", "null", "nan"], ["007", "7", "010"], ["1st", "2nd", "3"], ["+1", "-1"], ["1,000", "few"]],
)
def test_labels_stay_as_they_were_typed(labels, values):
    assert values(labels) == labels


def test_blanks_markers_and_escapes(values, gather):
    assert values(["a", " ", " ? ", "'=b", "why?"]) == ["a", None, None, "=b", "why?"]
    found = gather("mine.csv", id="id")
    assert (found.covered.tolist(), found.unlabellable.tolist()) == ([0, 1, 3, 4], [2])


def test_a_label_outranks_the_marker_which_outranks_a_blank(gather):
    found = gather(sheet("a.csv", (0, "?"), (1, "?")), sheet("b.csv", (0, "cat"), (1, "")), id="id")
    assert (found.values, found.covered.tolist(), found.unlabellable.tolist()) == ({0: "cat"}, [0], [1])


def test_spellings_are_merged_with_a_note(values, gather):
    assert values(["Cat", "cat ", "cat", "é", "E\u0301", "é\u200b"]) == ["cat"] * 3 + ["é"] * 3
    gather("mine.csv", id="id")
    assert "'Cat', 'cat ', 'cat' as 'cat'" in gather.notes[0]
    assert values(["1", "1.0", "1", "0"]) == [1, 1, 1, 0]


def test_conflicting_classes_name_the_row_and_the_files(gather):
    with pytest.raises(InputError, match=r"Row 3 .*'cat' \(id 'p003' in 'a.csv'\) and 'dog' \(.*'b.csv'\)"):
        gather(sheet("a.csv", (3, "cat"), (4, "Dog")), sheet("b.csv", (3, "dog"), (4, "dog")), id="id")


def test_whole_numbers_conflict_unless_they_are_measurements(gather):
    sheet("a.csv", (0, 1), (0, 2), (1, 1))
    with pytest.raises(InputError, match="task='regression' averages"):
        gather("a.csv", id="id")
    assert gather("a.csv", id="id", task="regression").values == {0: 1.5, 1: 1}


def test_repeats_are_averaged_but_copies_count_once(gather):
    sheet("a.csv", (0, 1.5), (1, 2.0), (1, 2.0), (1, 5.0), (2, 0.1 + 0.2))
    sheet("b.csv", (0, 4.5), (2, 0.5))
    shutil.copy("a.csv", "copy.csv")
    sheet("resaved.csv", (2, "0,3"), (1, "2"), (0, "1,50"), delimiter=";")
    found = gather("a.csv", "b.csv", "a.csv", "./a.csv", "copy.csv", "resaved.csv", id="id")
    assert found.values == pytest.approx({0: 3.0, 1: 3.0, 2: 0.4})
    assert tuple(gather.notes) == ("Averaged the repeated measurements of row 0, 1, 2.",)


@pytest.mark.parametrize(
    ("labels", "delimiter", "expected"),
    [
        (["1,5", "-2,25", "1.234,5"], ";", [1.5, -2.25, 1234.5]),
        (["1,234", "2,345", "7"], ";", [1.234, 2.345, 7]),
        (["1.234", "2.345", "7"], ",", [1.234, 2.345, 7]),
        (["1,234", "2.5", "1e-3"], ",", [1234, 2.5, 0.001]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["$1,200.50", "$3", "4"], ",", [1200.5, 3, 4]),
        (["1.5 kg", "2 kg"], ",", [1.5, 2]),
    ],
)
def test_measurements_as_people_write_them(labels, delimiter, expected, values):
    assert values(labels, delimiter) == expected


def test_a_truly_ambiguous_number_asks_for_the_flag(values):
    labels = ["1,234", "2,345", "3,456"]
    with pytest.raises(InputError, match=r"'1,234'.*decimal="):
        values(labels)
    assert values(labels, decimal="comma") == [1.234, 2.345, 3.456]
    assert values(labels, task="classification") == labels


@pytest.mark.parametrize(
    ("labels", "options"), [(["1.234", "1,250", "7"], {}), (["2.5", "1,250", "7"], {"decimal": "comma"})]
)
def test_other_labels_that_disagree_do_not_make_a_comma_mean_thousands(labels, options, values):
    with pytest.raises(InputError, match=r"'1,250'.*fourth decimal"):
        values(labels, **options)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_the_pools_points_in_picks_do_not_settle_a_typed_comma(delimiter, run, gather):
    run("select pool.csv --budget 2 --holdout 1 -o picks.csv")
    picks = read("picks.csv")
    rows = positions(picks)

    def typed(*labels, delimiter=delimiter, **options):
        lines = [pick | {"nucal_label": label} for pick, label in zip(picks, labels, strict=True)]
        return gather(write("picks.csv", lines, delimiter=delimiter), **options).of(rows)

    with pytest.raises(InputError, match=r"'1,250'.*decimal="):
        typed("1,250", "30", "700")
    assert typed("1,250", "30", "700", decimal="point") == [1250, 30, 700]
    assert typed("1,250", "30", "700", decimal="comma") == [1.25, 30, 700]
    assert typed("1,250", "30", "700", delimiter=";") == [1.25, 30, 700]
    assert typed("1,250", "0,5", "700") == [1.25, 0.5, 700]
    assert typed("1.250", "30", "700", decimal="comma") == [1.25, 30, 700]


@pytest.mark.parametrize("slip", ["#DIV/0!", "3.5kg", "1.2.3"])
def test_a_slip_among_measurements_does_not_turn_them_into_classes(slip, values):
    with pytest.raises(InputError, match=f"{slip}.*id 'p005'"):
        values(["1.5", "2.5", "3.25", "4.5", "0.1", slip])


def test_among_measurements_na_is_a_blank(pool, values, gather):
    assert values(["1.5", "NA", "2.5", "nan"]) == [1.5, None, 2.5, None]
    write("pool.csv", [{**row, "size": i + 0.5 if i < 3 else "NA"} for i, row in enumerate(pool[0])])
    found = gather("size")
    assert (found.covered.tolist(), found.unlabellable.tolist()) == ([0, 1, 2], [])
    assert tuple(gather.notes) == ("Took 37 cells of column 'size' given as NA or the like for blanks.",)
    write("mine.csv", [{"x": x, "label": label} for x, label in enumerate(["1.5", "NA", "2.5"])])
    write("pool.csv", [{"x": x} for x in range(9)])
    assert gather("mine.csv", id="x").values == {0: 1.5, 2: 2.5}


def test_the_pools_reading_flags_do_not_spoil_the_labels(gather):
    Path("pool.csv").write_text("title\nid|x\n" + "".join(f"p{row:03}|{row}\n" for row in range(9)))
    reading = {"separator": "|", "encoding": "cp1251", "skip_rows": 1}
    sheet("utf8.csv", (0, "кошка"), (1, "собака"))
    sheet("cyrillic.csv", (2, "кошка"), (3, "собака"), encoding="cp1251")
    assert gather("utf8.csv", id="id", **reading).values == {0: "кошка", 1: "собака"}
    assert gather("cyrillic.csv", id="id", encoding="cp1251").values[2] == "кошка"


@pytest.mark.parametrize("form", ["semicolons", "windows-1252", "utf-16", "xlsx", "xlsx with numbers"])
def test_picks_survive_sorting_and_saving_in_a_spreadsheet(form, run, gather):
    run("select pool.csv --budget 8 --holdout 3 -o picks.csv")
    truth = [row * 1.125 for row in range(40)]
    picks = shuffled(read(fill("picks.csv", truth)))
    picks[0]["note"] = "déjà vu"
    if form.startswith("xlsx"):
        numeric = ("nucal_row", "nucal_label", "x", "y") if "numbers" in form else ()
        rows = [[float(cell) if name in numeric else cell for name, cell in pick.items()] for pick in picks]
        with xlsxwriter.Workbook(saved := "saved.xlsx") as book:
            sheet = book.add_worksheet()
            for place, row in enumerate([list(picks[0]), *rows]):
                sheet.write_row(place, 0, row)
    else:
        commas = [{name: cell.replace(".", ",") for name, cell in pick.items()} for pick in picks]
        dialect = {"delimiter": "\t" if form == "utf-16" else ";"}
        saved = write("saved.csv", commas, encoding="utf-8-sig" if form == "semicolons" else form, **dialect)
    found = gather(saved)
    assert found.values == {row: truth[row] for row in positions(picks)}
    assert found.holdout.tolist() == sorted(positions(read("picks.csv"))[8:])


@pytest.mark.parametrize("ending", ["xlsx", "tsv", "parquet", "json"])
def test_picks_in_every_format_are_read_back(ending, run, gather):
    picks = positions(run("select pool.csv --budget 5 --holdout 2").rows)
    run(f"select pool.csv --budget 5 --holdout 2 -o picks.{ending}")
    found = gather(f"picks.{ending}")
    assert (found.covered.tolist(), found.holdout.tolist()) == (sorted(picks[:5]), sorted(picks[5:]))


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["a", "b", *["NA"] * 8], 2),
        ([*"0101010", "NULL"], 7),
        (["EU", "NA", "NA"], 3),
        (["a", "", *["NA"] * 8], 9),
    ],
)
def test_na_in_a_column_of_labels_is_a_blank_only_where_it_stands_in_for_one(cells, count, gather):
    write("pool.csv", [{"x": x, "kind": cell} for x, cell in enumerate(cells)])
    assert len(gather("kind").values) == count


def test_messages_about_an_arrays_labels_point_to_positions(run, refused):
    np.save("pool.npy", np.arange(20.0).reshape(10, 2))
    np.save("y.npy", np.arange(10) % 2)
    run("select pool.npy --budget 4 -o picks.csv")
    np.save("pool.npy", np.arange(20.0).reshape(10, 2) + 0.5)
    write("mine.csv", [{"row": 1, "label": "a"}])
    for name in ("y.npy", "mine.csv", "picks.csv"):
        assert "--id nucal_row" in refused(f"predict pool.npy --labels {name}")
