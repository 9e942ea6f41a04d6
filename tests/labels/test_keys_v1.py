"""Keys are stored in users' files. The fixtures hold those that release 0.1.0 wrote, and never change."""

import csv
import json
from pathlib import Path

import pytest

from nucal.labels.keys import Keys
from nucal.tables.reading import read_table
from nucal.tables.table import ReadOptions

FIXTURES = Path(__file__).parent / "fixtures"
CELLS = [json.loads(line) for line in (FIXTURES / "keys_v1_cells.jsonl").read_text().splitlines()]
TABLES = json.loads((FIXTURES / "keys_v1_tables.json").read_text())


def all_keys(path, **options):
    table = read_table(path, ReadOptions(**options))
    return Keys(table).of(range(len(table)))


@pytest.mark.parametrize(
    ("place", "decimal", "dates"), [(1, "point", "day-first"), (2, "comma", "month-first")]
)
def test_every_spelling_of_a_cell_keeps_its_key(tmp_path, place, decimal, dates):
    with (tmp_path / "cells.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("tag", "cell"), *(("x", line[0]) for line in CELLS)])
    found = all_keys(tmp_path / "cells.csv", decimal=decimal, dates=dates, header=True, skip_rows=0)
    assert [line[0] for line, key in zip(CELLS, found, strict=True) if key != line[place]] == []


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_keeps_its_keys(tmp_path, name):
    path = FIXTURES / name
    if "text" in TABLES[name]:
        path = tmp_path / name
        path.write_text(TABLES[name]["text"], "utf-8")
    assert all_keys(path) == TABLES[name]["keys"]
