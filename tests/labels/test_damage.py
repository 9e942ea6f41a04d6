"""Whatever a spreadsheet does to a labels file is undone or named."""

import shutil
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from cli_tools import fill, positions, read, shuffled, write

from nucal import Campaign, InputError
from nucal.labels.spreadsheets import Lookup, fits

CASES = Path(__file__).parents[1] / "cases"
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


@pytest.fixture
def cases():
    shutil.copytree(CASES, ".", dirs_exist_ok=True)


def serial(day):
    return str((day - date(1899, 12, 30)).days)


# For each kind of id: the id of row n, and what spreadsheets make of it.
IDS = {
    "counted": lambda n: [str(n + 1), f"{n + 1}.0"],
    "padded": lambda n: [f"{n // 2:0{3 + n % 2}}", str(n // 2)],
    "16 digits": lambda n: [str(4 * 10**15 + n), str(4 * 10**15 + n // 10 * 10), "4E+15"],
    "19 digits": lambda n: [
        str(i := 1234567890123456789 + n * 10**12),
        f"{i:.5E}",
        str(i)[:15] + "0000",
        str(int(float(i))),
    ],
    "ranges": lambda n: [
        f"{(m := n % 6 + 1)}-{(d := n // 6 + 1)}",
        f"{d}-{MONTHS[m - 1]}",
        serial(date(2025, m, d)),
    ],
    "genes": lambda n: [
        f"{('SEPT', 'MARCH')[n % 2]}{(d := n // 2 + 1)}",
        f"{d}-{('Sep', 'Mar')[n % 2]}",
        f"2025-0{9 - n % 2 * 6}-{d:02}",
    ],
    "sections": lambda n: [f"1.{n + 1}", f"1.{n + 1}".rstrip("0")],
}


def cells(n, rng):
    """Return, for each column, row n's cell and then what spreadsheets make of it."""
    x, day, paid = rng.normal(0, 100), date.fromordinal(738_000 + int(rng.integers(900))), rng.integers(2)
    return {
        "note": [
            text := f"Café order {rng.integers(10**6)} of {n}",
            text.encode().decode("cp1252"),
            f" {text}",
        ],
        "x": [repr(x), f"{x:.15g}", f"{x:.2f}", f"{x:.3f}".replace(".", ","), f"{x:.2E}", "#####"],
        "day": [str(day), f"{day.month}/{day.day}/{day.year}", f"{day:%d.%m.%y}", serial(day)],
        "paid": [("false", "true")[paid], ("FALSE", "TRUE")[paid], ("FALSCH", "WAHR")[paid]],
        "zip": [f"{(code := rng.integers(3000)):05}", str(code)],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(105))
def test_each_label_reaches_its_own_row_or_the_command_says_why_not(seed, gather):
    rng = np.random.default_rng(seed)
    ways = [{"id": list(IDS.values())[seed % len(IDS)](n), **cells(n, rng)} for n in range(40)]
    rows = [{name: way[0] for name, way in row.items()} for row in ways]
    campaign = Campaign(write("pool.csv", rows))
    picked = rng.choice(40, 8, replace=False).tolist()
    campaign.tell(picked, [f"class {n}" for n in picked])
    campaign.save("picks.csv")

    by = rng.choice(["key", "id", "position"])
    fate = rng.choice(["kept", "reordered", "renumbered", "cut"])
    shown = [name for name in list(rows[0])[1:] if rng.random() < 0.6]
    if fate == "renumbered" or by == "position":  # Only its cells can show that such a row has moved.
        shown = sorted({*shown, "note"})
    how = {name: rng.integers(len(way)) for name, way in ways[0].items()}
    kept = ["nucal_label", *{"key": ["nucal_key", "nucal_row"], "id": [], "position": ["nucal_row"]}[by]]
    lines = [
        {name: pick[name] for name in kept} | {name: ways[n][name][how[name]] for name in ["id", *shown]}
        for pick, n in zip(read("picks.csv"), picked, strict=True)
    ]
    write("picks.csv", shuffled(lines, seed))
    order = list(range(40)) if fate == "kept" else rng.permutation(40).tolist()
    if fate == "cut" and "note" in shown:
        order.remove(picked[0])
    ids = [rows[n]["id"] for n in (range(40) if fate == "renumbered" else order)]
    write("pool.csv", [{**rows[n], "id": id} for n, id in zip(order, ids, strict=True)])

    try:
        found = gather("picks.csv", id="nucal_row" if by == "position" else "id")
    except InputError as error:
        reason = str(error)
    else:
        assert {order[row]: label for row, label in found.values.items()} == {n: f"class {n}" for n in picked}
        return
    assert "'picks.csv'" in reason
    is_findable = len(order) == 40 and (fate == "kept" or (fate != "renumbered" and by != "position"))
    assert not (is_findable and (by != "id" or "note" in shown)), reason


def test_a_lookup_finds_just_the_cells_that_fit():
    rng = np.random.default_rng(0)
    ways = [way for n in range(12) for way in (*cells(n, rng).values(), *(id(n) for id in IDS.values()))]
    originals = [way[0] for way in ways]
    lookup = Lookup(originals)
    for way in ways[::5]:
        for shown in set(way) - {"#####"}:
            assert fits(shown, way[0])
            assert lookup.rows(shown) == {row for row, cell in enumerate(originals) if fits(shown, cell)}


@pytest.mark.parametrize(
    "pair",
    ["3.15/3.14", "12A/12B", "4000000000000011/4000000000000012", "2-Sep/SEPT3", "TRUE/false", "猫/犬"],
)
def test_different_cells_do_not_fit(pair):
    assert not fits(*pair.split("/"))


@pytest.mark.usefixtures("cases")
class TestTheCases:
    def test_renumbered_ids(self, refused):
        assert "renumbered" in refused("predict renumbered_pool.csv --id uid --labels renumbered_labels.csv")

    def test_ids_cut_to_15_digits(self, gather):
        lines, notes = read("id16_labels.csv"), [row["note"] for row in read("id16_pool.csv")]
        found = gather("id16_labels.csv", pool="id16_pool.csv", id="uid")
        assert found.values == {notes.index(line["note"]): line["nucal_label"] for line in lines}
        write("bare.csv", [{"uid": line["uid"], "label": "a"} for line in lines])
        with pytest.raises(InputError, match="fits 10 rows"):
            gather("bare.csv", pool="id16_pool.csv", id="uid")

    def test_two_properties_are_not_averaged(self, refused, gather):
        assert "--properties" in refused("predict two_columns.csv --labels a --labels b")
        write("pool.csv", [{"x": x, "a": x + 0.25, "b": x + 0.75} for x in range(5)])
        assert gather("a", "b").values == {x: x + 0.5 for x in range(5)}

    def test_minus_one(self, refused, gather):
        assert "--unlabelled -1" in refused("predict minus_one.csv --labels included")
        found = gather("included", pool="minus_one.csv", unlabelled=-1)
        assert (len(found.asked), set(found.values.values())) == (20, {0, 1})
        write("pool.csv", [{"x": x, "y": "+1" if x < 2 else "-1"} for x in range(20)])
        assert (len(gather("y").values), gather.notes) == (20, [])

    def test_censored_measurements(self, refused, gather):
        assert "'>10' at row 0 in column 'ic50'" in refused("predict censored.csv --labels ic50")
        found = gather("ic50", pool="censored.csv", rename=[">10=10"])
        assert (found.task, found.values[0]) == ("regression", 10)
        write("pool.csv", [{"x": x, "y": y} for x, y in enumerate(["0", "1", "2", ">2"] * 3)])
        assert gather("y").task == "classification"

    def test_error_cells(self, refused):
        assert refused("predict pool.csv --labels error_cells.xlsx").count("'#DIV/0!' at nucal_row") == 3

    def test_stray_quotes(self, gather):
        lines = [line.split(",") for line in Path("stray_quotes.csv").read_text().splitlines()[1:]]
        assert gather("stray_quotes.csv").values == {int(row): label.strip('"') for row, label, *_ in lines}

    def test_labels_in_another_column(self, gather):
        gather("other_column.csv")
        assert "Column 'label' of 'other_column.csv' is filled in for 6 rows" in gather.notes[0]

    def test_joined_rounds(self, gather):
        found = gather("concatenated.csv")
        lines = Path("concatenated.csv").read_text().splitlines()
        assert found.values == {
            int(line.split(",")[0]): line.split(",")[1] for line in lines if line[0] != "n"
        }
        assert found.holdout.tolist() == [38, 42, 64, 66]


@pytest.mark.parametrize("form", ["wider", "no line end", "semicolons", "xlsx"])
def test_rounds_are_joined_in_other_ways(form, pool, run, gather):
    run("select pool.csv --budget 3 -o a.csv")
    run("select pool.csv --budget 3 --holdout 2 --labels a.csv -o b.csv")
    first, second = read(fill("a.csv", pool[1])), read(fill("b.csv", pool[1]))
    expected = gather("a.csv", "b.csv")
    if form == "xlsx":
        with xlsxwriter.Workbook(joined := "all.xlsx") as book:
            sheet = book.add_worksheet()
            lines = [line for picks in (first, second) for line in (picks[0], *map(dict.values, picks))]
            for place, line in enumerate(lines):
                sheet.write_row(place, 0, list(line))
    else:
        if form == "semicolons":
            write("b.csv", second, delimiter=";", encoding="utf-8-sig")
        start = Path("a.csv").read_bytes()
        Path(joined := "all.csv").write_bytes(
            (start.strip() if form == "no line end" else start) + Path("b.csv").read_bytes()
        )
    found = gather(joined)
    assert (found.values, found.asked) == (expected.values, expected.asked)


@pytest.mark.parametrize("seed", range(30))
def test_stray_quotes_never_lose_a_label_in_silence(seed, pool, gather):
    rng = np.random.default_rng(seed)
    lines = [
        [row["id"], label, "seen"][: 2 + seed % 2] for row, label in zip(pool[0][:9], pool[1], strict=False)
    ]
    first, last = sorted(rng.choice(9, 2, replace=False))
    column = rng.integers(1, len(lines[0]))
    lines[first][column], lines[last][column] = '"' + lines[first][column], lines[last][column] + '"'
    header = ["id", "label", "note"][: len(lines[0])]
    Path("mine.csv").write_text("".join(",".join(line) + "\n" for line in [header, *lines]))
    try:
        outcome = gather("mine.csv", id="id").of(range(9)) == pool[1][:9]
    except InputError as error:
        outcome = f"line {first + 2}" in str(error)
    assert outcome


def test_a_cell_of_several_lines_is_one_cell(run, gather):
    write("pool.csv", [{"x": x, "text": f"Dear all,\nitem {x}, again,\nthanks, me"} for x in range(5)])
    run("select pool.csv --budget 5 -o picks.csv")
    assert gather(fill("picks.csv", "abcde")).values == dict(enumerate("abcde"))


@pytest.mark.parametrize("spoilt", ["2-Jan", "02/01/2025", "45659", "1.00E+05"])
def test_a_class_that_a_spreadsheet_made_is_named(spoilt, pool, gather):
    write(
        "mine.csv",
        [{"id": f"p00{row}", "nucal_label": label} for row, label in enumerate(["none", "13-20", spoilt])],
    )
    gather("mine.csv", id="id")
    assert "A spreadsheet may have made" in gather.notes[0]
    assert (gather("mine.csv", id="id", rename={spoilt: "1-2"}).values[2], gather.notes) == ("1-2", [])


def test_a_partial_sort_is_caught_after_rounding(labelled, refused):
    picks = read("picks.csv")
    moved = [
        {**a, "nucal_key": b["nucal_key"], "x": f"{float(a['x']):.1f}"}
        for a, b in zip(shuffled(picks), picks, strict=True)
    ]
    write("picks.csv", [{name: line[name] for name in ("nucal_label", "x", "nucal_key")} for line in moved])
    assert "only some columns are sorted" in refused("predict pool.csv --labels picks.csv")


def test_edits_are_followed_by_id_but_another_pool_is_not(cases, run, gather):
    run("select pool.csv --budget 6 --id uid -o picks.csv")
    rows, picks = read("pool.csv"), positions(read(fill("picks.csv", "abc" * 40)))
    edited = [
        {**row, "amount": float(row["amount"]) * 1.2, "x": "0", "city": "Bonn", "qty": 1} for row in rows
    ]
    write("pool.csv", edited)
    assert gather("picks.csv", id="uid").values == {row: "abc"[row % 3] for row in picks}
    write("pool.csv", [{**row, "note": f"other {n}", "date": "2020-01-01"} for n, row in enumerate(edited)])
    with pytest.raises(InputError, match="the pool replaced"):
        gather("picks.csv", id="uid")


@pytest.mark.parametrize(
    ("labels", "is_lost"), [(["返金", "配送状況"], True), (["是", "否"], True), (["refund", "?"], False)]
)
def test_labels_that_an_encoding_turned_into_question_marks_are_refused(labels, is_lost, tmp_path):
    pool, path = pd.DataFrame({"text": [f"確認して {row}" for row in range(9)]}), tmp_path / "picks.csv"
    campaign = Campaign(pool)
    campaign.tell(range(4), labels * 2)
    campaign.save(path)
    path.write_bytes(path.read_text("utf-8-sig").encode("cp1252", errors="replace"))
    with warnings.catch_warnings(action="ignore"):
        if is_lost:
            with pytest.raises(InputError, match="Save it again as CSV UTF-8"):
                Campaign(pool, path)
        else:
            assert Campaign(pool, path).labels.values == {0: "refund", 2: "refund"}
