"""No saved answer is lost unless someone blanked it, whatever becomes of the page and of its file."""

import json
import shutil
import signal
import subprocess
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from cli_tools import fill, messages, read, shuffled, write
from page_tools import Server
from python_calamine import CalamineWorkbook
from routes_tools import Page

import nucal
from nucal.messages import InputError

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")

ROWS = [{"n": f"n{n}", **row} for n, row in enumerate(messages(60)[0])]
FILE, JOURNAL = Path("labels.csv"), Path(".labels.csv.journal")


@pytest.fixture(autouse=True)
def _pool(monkeypatch):
    monkeypatch.setattr("nucal.web.labels_file._SETTLING_SECONDS", 0)
    write("pool.csv", ROWS)


def in_file(path=FILE):
    return {int(line["nucal_row"]): line["nucal_label"] for line in read(path) if line["nucal_label"]}


def as_read(path=FILE, **options):
    return nucal.Campaign("pool.csv", str(path), **options).labels.values


class Machine:
    """Does what people do, and keeps in `truth` what each row's label must then be, by the row's name."""

    def __init__(self, seed):
        self.rng, self.pool, self.page = np.random.default_rng(seed), ROWS, Page()
        self.truth, self.undoable = {}, []
        self.sheet, self.saved, self.is_unread = None, None, False  # Its lines now, and at its last save.

    def choose(self, items):
        return items[self.rng.integers(len(items))]

    def named(self, values):
        return {self.pool[row]["n"]: label for row, label in values.items()}

    def label(self):
        if self.page and (upcoming := self.page.state["upcoming"]):
            self.give(upcoming[0]["row"], inTurn=True)

    def correct(self):
        if self.page and self.page.values:
            self.give(self.choose(list(self.page.values)))

    def give(self, row, **how):
        name, answer = self.pool[row]["n"], self.choose(["a", "b", "c", "=d", None])
        was = self.truth.get(name)
        assert "error" not in self.page.call("answer", row=row, answer=answer, was=was, **how)
        self.undoable.append((name, was, answer))
        self.truth[name] = answer

    def undo(self):
        if self.page and self.undoable:
            name, was, answer = self.undoable.pop()
            state = self.page.call("undo")
            if was != answer or was is None:
                assert ("error" in state) == (self.truth[name] != answer)
                self.truth[name] = self.truth[name] if "error" in state else was

    def tick(self):
        if self.page:
            self.page.written()
            assert self.named(in_file() if FILE.exists() else {}).keys() == self.labelled.keys()

    def open_sheet(self):
        if FILE.exists() and not self.is_unread:
            self.sheet = read(FILE)
            self.saved = {line["n"]: line["nucal_label"] for line in self.sheet}

    def edit(self):
        if self.sheet:
            self.choose(self.sheet)["nucal_label"] = self.choose(["a", "b", "c", "e", ""])

    def save(self):
        if not self.sheet or self.is_unread:
            return
        for line in self.sheet:
            name, old, new = line["n"], self.saved[line["n"]].lstrip("'"), line["nucal_label"].lstrip("'")
            if new != old and (new or (self.truth.get(name) or "") == old):
                self.truth[name] = new or None
            self.saved[name] = new
        write(FILE, shuffled(self.sheet, self.rng.integers(9)), delimiter=self.choose(",,;"))
        self.is_unread = not self.page
        self.tick()

    def move_file(self):
        if self.page:
            FILE.unlink(missing_ok=True)
            self.tick()

    def stop(self):
        self.tick()
        self.kill()

    def kill(self):
        self.page, self.undoable = None, []

    def start(self):
        if not self.page:
            if self.rng.random() < 0.3:
                self.pool = shuffled(
                    [*self.pool, {"n": f"n{len(self.pool)}", "text": "new"}], self.rng.integers(9)
                )
                write("pool.csv", self.pool)
            self.page, self.is_unread = Page(), False
            self.tick()

    @property
    def labelled(self):
        return {name: label for name, label in self.truth.items() if label}

    def check(self):
        if self.page:
            assert self.named(self.page.values) == self.labelled
        if FILE.exists() and (not self.page or self.rng.random() < 0.2):
            assert self.named(as_read(task="classification")) == self.labelled


STEPS = {"label": 6, "correct": 3, "undo": 2, "tick": 2, "open_sheet": 1, "edit": 4, "save": 4}
STEPS |= {"move_file": 0.5, "stop": 0.7, "kill": 0.7, "start": 4}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_no_saved_answer_is_lost_unless_someone_blanked_it(seed):
    machine, chances = Machine(seed), np.array(list(STEPS.values()))
    for step in machine.rng.choice(list(STEPS), 120, p=chances / chances.sum()):
        print(step)
        getattr(machine, step)()
        machine.check()
    machine.start()
    machine.stop()
    JOURNAL.unlink()
    assert machine.named(as_read(task="classification")) == machine.labelled != {}
    assert {path.name for path in Path().glob("labels*")} <= {"labels.csv", "labels.csv.bak"}


@pytest.mark.parametrize("is_running", [True, False])
def test_when_both_changed_a_row_the_page_says_so_once(is_running):
    page = Page().label("a", "a", "a").written()
    sheet = read(FILE)
    page.change(0, "b").change(1, "b").written()
    sheet[0]["nucal_label"], sheet[1]["nucal_label"] = "c", ""
    write(FILE, sheet)
    page = page if is_running else Page()
    assert page.values == {0: "c", 1: "b", 2: "a"}
    first, second = warnings = page.state["warnings"]
    assert first == "Row 0 was changed both on the page, to 'b', and in labels.csv, to 'c'. It now has 'c'."
    assert second.endswith("to no label. It now has 'b'.")
    page.change(0, "d").written()
    write(FILE, sheet)
    assert (page.values[0], page.state["warnings"]) == ("d", warnings)


def test_a_sheet_can_change_back_what_the_page_changed_and_an_older_copy_changes_nothing():
    page = Page().label("b").written()
    older = FILE.read_bytes()
    page.change(0, "a").label("a").written()
    fill(FILE, {0: "b", 1: "c"})
    assert page.written().values == {0: "b", 1: "c"}
    page.change(0, "d").written()
    FILE.write_bytes(older)
    assert page.values == {0: "d", 1: "c"}


def test_picks_that_were_open_in_a_sheet_before_the_page_first_ran(run):
    run("select pool.csv --budget 4 -o labels.csv")
    sheet = read(FILE)
    rows = [int(line["nucal_row"]) for line in sheet]
    Page().label("a", "b").written()
    sheet[3]["nucal_label"] = "c"
    write(FILE, sheet)
    assert as_read() == Page().values == {rows[0]: "a", rows[1]: "b", rows[3]: "c"}


@pytest.mark.parametrize("is_running", [True, False])
def test_a_line_that_is_added_with_only_its_row_is_taken_in(is_running):
    page = Page().label("a", None).written()
    lines = read(FILE)
    blank = dict.fromkeys(lines[0], "")
    lines += [blank | {"nucal_row": row, "nucal_label": "b"} for row in (1, 30)]
    write(FILE, lines)
    page = page if is_running else Page()
    assert page.values == {0: "a", 1: "b", 30: "b"}
    page.change(30, "c").written()
    write(FILE, lines)
    assert page.written().values == in_file() == {0: "a", 1: "b", 30: "c"}


def test_numbers_that_a_spreadsheet_rewrote_are_no_edits_but_rounding_is():
    page = Page(task="regression").label("1.493", "0.30000000000000004", "7.54", "2").written()
    sheet = read(FILE)
    page.change(0, "8")
    for line, cell in zip(sheet, ["1,493", "0,3", "7,5", "2,125"], strict=True):
        line["nucal_label"] = cell
    write(FILE, sheet, delimiter=";")
    assert page.values == {0: 8, 1: 0.30000000000000004, 2: 7.5, 3: 2.125}


def test_the_pages_own_points_do_not_settle_a_comma_that_is_typed_in_its_file():
    page = Page(task="regression").label("2.5", "1.493", "7").written()
    sheet = read(FILE)
    sheet[2]["nucal_label"] = "1,250"
    write(FILE, sheet)
    page.store.write_file()
    assert "'1,250', whose mark could" in page.state["trouble"]
    assert (page.store.labels.values[2], in_file()[2]) == (7, "1,250")
    with pytest.raises(InputError, match="'1,250'"):
        as_read()
    assert as_read(decimal="comma") == {0: 2.5, 1: 1.493, 2: 1.25}
    assert as_read(decimal="point") == {0: 2.5, 1: 1.493, 2: 1250}
    write(FILE, sheet, delimiter=";")
    assert page.written().values == {0: 2.5, 1: 1.493, 2: 1.25}


def test_after_a_kill_other_commands_read_the_journal_and_say_so(run):
    Page().label("a", "b").written().label("a", "b", "c")
    assert len(in_file()) == 2
    assert (
        "behind the labelling page's journal in 3 rows"
        in run("select pool.csv --labels labels.csv --budget 1").err
    )
    assert as_read() == dict(enumerate("ababc"))


def test_deleting_the_file_starts_afresh_unless_it_never_had_the_last_answers():
    Page().label("a").written().label("b")
    FILE.unlink()
    assert Page().written().values == in_file() == {0: "a", 1: "b"}
    FILE.rename("first.csv")
    page = Page()
    assert page.values == {}
    assert page.label("c").written().values == as_read() == {0: "c"}
    assert as_read("first.csv") == as_read("labels.csv.old") == {0: "a", 1: "b"}


def test_a_renamed_file_says_what_its_journal_has_and_it_lacks():
    page = Page().label("a").written()
    sheet = read(FILE)
    page.label("b", "c").written()
    write(FILE, sheet)
    FILE.rename("final.csv")
    with pytest.warns(UserWarning, match="was called labels.csv, and lacks 2 later labels"):
        assert as_read("final.csv") == {0: "a"}
    with pytest.warns(UserWarning, match="lacks 2 later labels"):
        Page("final.csv")
    Path("final.csv").rename(FILE)
    assert Page().written().values == dict(enumerate("abc"))
    FILE.rename("whole.csv")
    with warnings.catch_warnings(action="error"):
        assert as_read("whole.csv") == dict(enumerate("abc"))


def test_labels_that_a_sheet_cleared_are_named_and_come_back_with_its_undo():
    page = Page().label("a", "b", "c").written()
    sheet = read(FILE)
    write(FILE, [line | {"nucal_label": ""} for line in sheet])
    assert page.written().values == {}
    (warning,) = page.state["warnings"]
    assert "3 labels were blanked in labels.csv: row 0 was 'a', row 1 was 'b', row 2 was 'c'." in warning
    write(FILE, sheet)
    assert page.written().values == dict(enumerate("abc"))


def test_a_copied_line_with_another_row_number_overwrites_no_label():
    page = Page().label("a", "b").written()
    sheet = read(FILE)
    added = {"nucal_row": "31", "nucal_label": "c"}
    write(FILE, [*sheet, sheet[0] | added])
    page.store.write_file()
    assert "nucal_row 0 and 31 in labels.csv have the same nucal_key" in page.state["trouble"]
    assert page.store.labels.values == {0: "a", 1: "b"}
    write(FILE, [*sheet, dict.fromkeys(sheet[0], "") | added])
    assert page.written().values == {0: "a", 1: "b", 31: "c"}


@pytest.mark.parametrize(
    ("task", "other", "answers"),
    [("regression", "classification", "121213"), ("classification", "regression", ["1.5", "2.5", "3.5"])],
)
def test_other_commands_take_the_labels_for_what_the_page_was_told(task, other, answers):
    def task_of(path=FILE, **options):
        return nucal.Campaign("pool.csv", str(path), **options).labels.task

    page = Page(task=None)
    page.call("switch", task=task, of="")
    page.label(*answers).written()
    assert (task_of(), task_of(task=other), task_of(shutil.copy(FILE, "copy.csv"))) == (task, other, other)
    page.label(answers[0])
    assert task_of() == task


def test_another_campaigns_file_is_never_mixed_in():
    Page("other.csv").label("x").written()
    page = Page().label("a", "b").written().label("c")
    shutil.copy("other.csv", FILE)
    page.store.write_file()
    assert "another campaign" in page.state["trouble"]
    with pytest.warns(UserWarning, match="saved answers for another file"):
        assert as_read() == {0: "x"}
    assert Page().written().values == in_file() == {0: "x"}
    assert as_read("labels.csv.old") == dict(enumerate("abc"))


def test_lines_can_be_deleted_with_their_rows_and_come_back_with_them():
    Page().label("a", "b", "c").written()
    write("pool.csv", ROWS[1:])
    with pytest.raises(InputError, match="delete those lines"):
        Page()
    write(FILE, read(FILE)[1:])
    assert as_read() == Page().written().values == {0: "b", 1: "c"}
    write("pool.csv", ROWS)
    assert Page().values == {0: "a", 1: "b", 2: "c"}


def test_with_an_id_the_journal_follows_an_edited_row():
    Page(id="n").label("a").written().label("b")
    write("pool.csv", [{**row, "text": row["text"] + " edited"} for row in reversed(ROWS)])
    assert Page(id="n").written().values == in_file() == {59: "a", 58: "b"}


def test_a_backup_that_something_else_made_is_left_alone():
    page = Page().label("a").written()
    Path("labels.csv.bak").write_text("precious")
    for label in "bcd":
        fill(FILE, {0: label})
        page.written()
    assert sorted(path.name for path in Path().glob("labels.csv.*")) == ["labels.csv.bak", "labels.csv.bak2"]
    assert (Path("labels.csv.bak").read_text(), in_file("labels.csv.bak2")) == ("precious", {0: "d"})


def test_a_torn_append_costs_only_itself_and_a_deleted_journal_is_written_again():
    Page().label("a").written().label("b", "c")
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:-9])
    page = Page().label("d")
    assert as_read() == dict(enumerate("abd"))
    JOURNAL.unlink()
    page.label("e")
    assert as_read() == dict(enumerate("abde"))


def test_format_1_is_read_and_a_later_one_is_refused():
    campaign = nucal.Campaign("pool.csv")
    campaign.tell(3, "a")
    campaign.save(FILE)
    line = read(FILE)[0] | {"nucal_answer": "jabcdef-1"}
    write(FILE, [line])
    cells = {name: line[name] for name in ("nucal_row", "nucal_label", "nucal_key")}
    first = {"number": 1, "line": 1, "cells": cells, "state": "listed", "who": "", "time": 1.7e9}
    second = first | {"number": 2, "cells": cells | {"nucal_label": "b"}}
    entries = [
        {"settings": {"format": 1, "name": "jabcdef", "written": 1}, "versions": [first], "seen": []},
        {"settings": {}, "versions": [second], "seen": []},
    ]
    JOURNAL.write_text(text := "".join(json.dumps(entry) + "\n" for entry in entries))
    assert as_read() == Page().values == {3: "b"}
    JOURNAL.write_text(text.replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="Upgrade nucal"):
        Page()
    with pytest.warns(UserWarning, match="may lack answers"):
        assert as_read() == {3: "a"}


@pytest.mark.parametrize(
    ("name", "kind", "answers"),
    [
        ("classes.csv", "classes", {14: "cat", 3: "007", 7: "=c", 17: "?", 20: "cat"}),
        ("numbers.xlsx", "numbers", {14: "1.4930", 21: "-2", 13: "?", 10: "7.5"}),
        ("tags.csv", "tags", {14: ["money", "question"], 21: [], 13: ["money"]}),
        (
            "properties.csv",
            "properties",
            {14: {"mass": "1.5", "grade": "good"}, 21: {"grade": "poor"}, 13: {"mass": "2.1250"}},
        ),
    ],
)
def test_the_files_of_the_page_that_had_no_journal_open_whole(name, kind, answers):
    fixtures = Path(__file__).with_name("fixtures")
    shutil.copy(fixtures / "pool.csv", "pool.csv")
    shutil.copy(fixtures / f"version2-{name}", name)
    before = nucal.Campaign("pool.csv", name, tags=kind == "tags").labels
    page = Page(name, task=None).written()
    assert {
        card["row"]: card["answer"] for card in page.get("labels", group="all", start=0)["cards"]
    } == answers
    assert (page.state["form"]["kind"], page.state["form"]["isOpen"]) == (kind, False)
    after = nucal.Campaign("pool.csv", name, tags=kind == "tags").labels
    assert after.values == before.values
    assert {row: replace(asking, stamp=None) for row, asking in after.asked.items()} == before.asked


def grids(path):
    book = CalamineWorkbook.from_path(path)
    return {title: book.get_sheet_by_name(title).to_python() for title in book.sheet_names}


def add_a_sheet(path):
    picks = grids(path)["nucal"]
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        book.add_worksheet("Guide").write_formula("A1", "=6*7", None, 42)
        sheet = book.add_worksheet("nucal")
        for number, line in enumerate(picks):
            sheet.write_row(number, 0, line)


def test_a_second_sheet_is_kept_with_its_formulas():
    page = Page("labels.xlsx").label("a").written()
    add_a_sheet("labels.xlsx")
    page.label("007").written()
    Page("labels.xlsx").label("<b> & c").written()
    assert grids("labels.xlsx")["Guide"] == [[42]]
    assert b"<f>6*7</f>" in zipfile.ZipFile("labels.xlsx").read("xl/worksheets/sheet1.xml")
    shutil.copy("labels.xlsx", "alone.xlsx")
    assert as_read("alone.xlsx") == {0: "a", 1: "007", 2: "<b> & c"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not on the PATH.")
def test_a_round_through_libreoffice():
    pages = {
        name: Page(name).label("007", "=c", "2-9", "TRUE", "é").written() for name in ("a.csv", "b.xlsx")
    }
    add_a_sheet("b.xlsx")
    pages["b.xlsx"].written()
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    for name, page in pages.items():
        ending = name.partition(".")[2]
        command = ["soffice", profile, "--headless", "--convert-to", ending, "--outdir", "sheet", name]
        subprocess.run(command, check=True, capture_output=True, timeout=300)
        page.change(0, "a").label("b").written()
        for _ in range(2):
            shutil.copy(Path("sheet", name), name)
            assert page.written().values == dict(enumerate(["a", "=c", "2-9", "TRUE", "é", "b"]))
    assert grids("b.xlsx")["Guide"] == [[42]]


@pytest.mark.slow
def test_the_real_command_when_killed_and_when_stopped_without_its_file():
    truth = messages(60)[1]
    with Server("pool.csv -o labels.csv --classes billing") as server:
        rows = [server.answer_next(truth) for _ in range(5)]
    with Server("pool.csv -o labels.csv") as server:
        rows.append(server.answer_next(truth))
        FILE.unlink()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait() == 0
    assert in_file() == {row: truth[row] for row in rows}
