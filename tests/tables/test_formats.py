import json
import subprocess
import sys
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from sample_tables import features, mixed_frame, treatments
from scipy import sparse

from nucal import InputError
from nucal.labels.keys import Keys
from nucal.labels.keys_v1 import is_key
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions

WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "german.csv": lambda f, path: f.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "american.csv": lambda f, path: f.to_csv(
        path, index=False, float_format="{:,}".format, date_format="%m/%d/%y"
    ),
    "t.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="xlsxwriter"),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso", indent=2),
}


def all_keys(source, *without):
    table = read_table(source)
    return Keys(table, frozenset(without)).of(range(len(table)))


@pytest.mark.parametrize("name", WRITERS)
def test_a_frame_and_its_file_have_the_same_features_and_keys(tmp_path, name):
    frame = mixed_frame().sample(frac=1, random_state=0)
    WRITERS[name](frame, tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.columns == tuple(frame.columns)
    assert table.column("id") == frame["id"].tolist()
    assert all_keys(table) == all_keys(frame)
    np.testing.assert_array_equal(features(table), features(frame))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("city").cast(pl.Categorical)),
        pa.Table.from_pandas,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"city": "category", "active": "category"}),
        lambda frame: frame.set_axis([0] * len(frame)),
        lambda frame: frame.assign(joined=frame["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    ],
)
def test_every_kind_of_frame_gives_the_same(convert):
    frame = mixed_frame()
    np.testing.assert_array_equal(features(convert(frame)), features(frame))
    assert all_keys(convert(frame)) == all_keys(frame)


def test_rarer_types_of_column():
    frame = pd.DataFrame(
        {
            "decimal": [Decimal("1.125"), Decimal("2.500"), None],
            "day": [date(2024, 1, 1), date(2024, 2, 1), None],
            "clock": [time(9), time(17, 30), None],
            "wait": pd.to_timedelta([1, 3000, None], "min"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.cut([1, 5, 5], 2),
            "half": np.array([1, 2, 3], np.float16),
            "mixed": [1, "two", b"three"],
            "tags": [["a"], ["a", "b"], ["a"]],
            "rank": pd.Categorical([3, 1, 3]),
        }
    )
    assert list(treatments(frame).values()) == [
        "number",
        *["date"] * 4,
        "category",
        "number",
        *["category"] * 3,
    ]
    assert features(frame)[:, :4].round(9).tolist() == [[-1] * 4, [1] * 4, [0] * 4]


def test_keys_never_change(tmp_path):
    (tmp_path / "t.csv").write_text(
        'Name,size,day,ok,v\nZoë,1.50,2024-01-31,TRUE,"[1, 0.5]"\nAl,12345678901234567891,,,\n'
    )
    assert all_keys(tmp_path / "t.csv") == ["k1057f08b5b082a3320893", "k1f5311cfc6211de04a16e"]
    assert all_keys(np.array([[0, 1.5, -2]])) == ["k1296580e4ad5d24fc18db"]


def test_a_key_depends_on_its_own_values_alone():
    frame = mixed_frame()
    keys = all_keys(frame)
    assert len(set(keys)) == len(frame)
    assert all(map(is_key, keys))
    assert [all_keys(frame[i : i + 1])[0] for i in range(len(frame))] == keys
    assert all_keys(frame.iloc[::-1, ::-1].rename(columns=str.upper))[::-1] == keys
    assert all_keys(frame.assign(blank=None, label="a"), "Label") == keys
    assert Keys(read_table(frame)).of([7, 2, 7]) == [keys[7], keys[2], keys[7]]
    assert all_keys(pd.concat([frame, pd.DataFrame({"count": ["many"]})]))[:-1] == keys


def test_keys_tell_near_rows_apart():
    frame = pd.DataFrame(
        {"a": ["1", "2", "12", "", "9007199254740993", "9007199254740992"], "b": ["2", "1", "", "12", "", ""]}
    )
    assert len(set(all_keys(frame))) == 6


def test_keys_survive_a_spreadsheets_fifteen_digits():
    values = np.random.default_rng(0).lognormal(0, 8, 2000)
    rounded = pd.DataFrame({"x": [f"{value:.15g}" for value in values]})
    assert all_keys(rounded) == all_keys(pd.DataFrame({"x": values}))


def test_array_files_are_used_as_they_are(tmp_path):
    X = np.random.default_rng(0).integers(0, 3, (9, 4)).astype(np.float32)
    np.save(tmp_path / "a.npy", np.asfortranarray(X).astype(">f4"))
    np.savez(tmp_path / "only.npz", anything=X.astype(np.uint8))
    np.savez_compressed(tmp_path / "named.npz", y=np.array([None]), X=X)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(X))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(features(path), X)
        assert all_keys(path) == all_keys(X)


def test_an_array_with_named_fields_is_a_table(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1.5, "a"), (2.5, "b")], [("size", "f8"), ("kind", "U1")]))
    assert treatments(tmp_path / "a.npy") == {"size": "number", "kind": "category"}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was opened.",)


def test_bad_files_are_refused_and_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[Trap()]]))
    np.savez(tmp_path / "objects.npz", X=np.array([[Trap()]]))
    np.savez(tmp_path / "two.npz", a=np.eye(2), b=np.eye(2))
    np.save(tmp_path / "nan.npy", np.array([[1, np.nan]]))
    np.save(tmp_path / "cut.npy", np.eye(50))
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.jsonl").write_text('{"a": 1}\n\n{"a": \n')
    for suffix in ("parquet", "xlsx"):
        WRITERS[f"t.{suffix}"](mixed_frame(), tmp_path / f"cut.{suffix}")
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-200])
    messages = {
        **dict.fromkeys(["objects.npy", "objects.npz"], "pickled"),
        **dict.fromkeys(["cut.npy", "cut.parquet", "cut.xlsx"], "cut short"),
        "two.npz": "'a', 'b'",
        "nan.npy": "NaN at row 0, column 1",
        "empty": "no Parquet files",
        "bad.jsonl": "Line 3",
        "absent.csv": "No such file",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            features(tmp_path / name)


def test_json_records_may_nest_and_differ(tmp_path):
    records = [{"id": 2**70, "user": {"age": 3}}, {"user": {"age": 4.5}, "tags": ["é"], "id": "007"}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    table = read_table(tmp_path / "t.jsonl")
    assert table.columns == ("id", "user.age", "tags")
    assert table.cells([0, 1]) == [[str(2**70), "3", ""], ["007", "4.5", '["é"]']]


POSTS = pd.DataFrame({"author": ["ann", "bob", "cy"], "text": ["one", "two", "three"]})


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        *(POSTS.to_json(orient=orient) for orient in ("columns", "index", "split", "table")),
        POSTS[["text"]].to_json(),
        json.dumps(POSTS.to_dict("list")),
        json.dumps({"data": POSTS.to_dict("records")}) + "\n",
    ],
)
def test_a_table_inside_one_json_object_is_refused_with_the_cure(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match='orient="records"'):
        read_table(tmp_path / name)
    (tmp_path / name).write_text(f"[{content}]")
    assert len(read_table(tmp_path / name)) == 1


def test_records_beside_details_of_the_export_are_refused(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"count": 3, "results": POSTS.to_dict("records")}))
    with pytest.raises(InputError, match="whole table"):
        read_table(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("t.json", {"text": "one", "tags": ["a", "b"], "user": {"age": 3, "city": "Oslo"}}),
        ("t.json", {"messages": [{"role": "user", "content": "Hi"}, {"role": "bot", "content": "Hello"}]}),
        ("t.jsonl", {"text": "one", "spans": [{"start": 0}, {"start": 2}]}),
    ],
)
def test_a_lone_json_record_is_one_row(tmp_path, name, record):
    (tmp_path / name).write_text(json.dumps(record))
    assert len(read_table(tmp_path / name)) == 1


def test_a_parquet_folder_is_read_in_natural_order_with_its_partitions(tmp_path):
    for number in (10, 2):
        (folder := tmp_path / f"site=s%20{number}").mkdir()
        pd.DataFrame({"x": [number], f"only{number}": "y"}).to_parquet(folder / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path)
    assert table.columns == ("x", "only2", "site", "only10")
    assert table.cells([0, 1]) == [["2", "y", "s 2", ""], ["10", "", "s 10", "y"]]


def test_a_saved_index_can_name_rows_but_is_no_feature(tmp_path):
    frame = mixed_frame().set_index("count")
    frame.to_parquet(tmp_path / "t.parquet")
    assert "count" in read_table(tmp_path / "t.parquet").columns
    np.testing.assert_array_equal(features(tmp_path / "t.parquet"), features(frame))


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for place, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(place, 1, row)
    return path


def test_the_sheet_is_the_clear_main_one_or_must_be_named(tmp_path):
    data = [["Report"], [], ["a", "b", "c"], *([i, "x", i / 2] for i in range(9))]
    table = read_table(write_workbook(tmp_path / "one.xlsx", Notes=[["Read me"]], Data=data, Blank=[]))
    assert (table.columns, table.cells([3])) == (("a", "b", "c"), [["3", "x", "1.5"]])
    assert "'Data'" in table.notes[0]
    path = write_workbook(tmp_path / "two.xlsx", May=data, June=data[:-1])
    with pytest.raises(InputError, match=r"'May', 'June'.*sheet="):
        read_table(path)
    assert len(read_table(path, ReadOptions(sheet="june"))) == 8
    with pytest.raises(InputError, match="Did you mean 'June'"):
        read_table(path, ReadOptions(sheet="Juno"))


def test_a_far_off_cell_is_refused_before_the_sheet_is_loaded(tmp_path):
    rows = {0: ["a"], 1_000_000: [None] * 16_000 + [1]}
    with pytest.raises(InputError, match="1,000,001 rows by 16,002 columns"):
        read_table(write_workbook(tmp_path / "t.xlsx", Data=rows))


def test_arrays_need_no_table_library():
    code = (
        "import sys, numpy, nucal; nucal.select(numpy.eye(9), 2);"
        "sys.exit(', '.join({'pandas', 'pyarrow', 'sklearn', 'dask'} & set(sys.modules)) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("convert", [np.float32, np.float64, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_copies_are_the_rows_with_the_same_key(convert, scale):
    rng = np.random.default_rng(0)
    for values in (rng.integers(-1, 2, (200, 3)), rng.normal(size=(50, 40))[rng.integers(50, size=200)]):
        table = read_table(convert(scale * values))
        keys = all_keys(table)
        expected = [(row, key) for row, key in enumerate(keys) if key in (keys[3], keys[8])]
        assert Keys(table).copies([3, 8]) == Keys(table).search({keys[3], keys[8]}) == expected
