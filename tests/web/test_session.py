"""The page's state, without a server: what goes in the file, undoing, and edits made meanwhile."""

from pathlib import Path

import numpy as np
import pytest
from cli_tools import fill, messages, read, write

import nucal
from nucal.campaign.setup import open_campaign
from nucal.estimate.design import Design, correction
from nucal.labels.labels import Asking, Labels
from nucal.labels.picks import picks_columns
from nucal.messages import InputError
from nucal.tables.writing import csv_lines
from nucal.web.cards import Cards
from nucal.web.form import Form, answer_of
from nucal.web.lineup import Lineup, Picking
from nucal.web.session import Session, Tab
from nucal.web.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")

DRAWN = Asking(is_holdout=True, chance=0.1)


@pytest.fixture(autouse=True)
def _pool():
    write("pool.csv", [{"n": n, **row} for n, row in enumerate(messages(60)[0])])


def sitting(*labels, output="labels.csv", share=0.0, picks=range(40), task="classification", **options):
    store = Store(*open_campaign("pool.csv", list(labels), task=task, **options), Path(output), ())
    session = Session(store, Picking(share))
    session.line_up(dict.fromkeys(picks, Asking()), 40)
    return session


def tab(session, name=""):
    return session.tabs.setdefault(("", name), Tab())


def answer(session, *answers, by=""):
    rows = []
    for given in answers:
        rows.append(session.lineup.upcoming[0])
        session.answer(tab(session, by), rows[-1], given, None, in_turn=True)
    session.store.write_file()
    return rows


def change(session, row, given, by=""):
    session.answer(tab(session, by), row, given, answer_of(session.store.labels, row), in_turn=False)
    session.store.write_file()


def undo(session, by=""):
    row = session.retrace(tab(session, by), "undo")
    session.store.write_file()
    return row


def column(name, path="labels.csv"):
    return {int(line["nucal_row"]): line.get(name, "") for line in read(path)}


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_the_file_is_the_plain_one_and_undo_retraces_them(seed):
    rng, session, versions = np.random.default_rng(seed), sitting(), []
    for _ in range(15):
        versions.append(dict(session.store.labels.values))
        label, known = str(rng.choice(["a", "b", "7", "=c", "?"])), list(session.store.form.classes)
        if known and rng.random() < 0.2:
            session.rename(tab(session), known[0], f"{known[0]}x")
            session.store.write_file()
        elif rng.random() < 0.3 and answer_of(session.store.labels, row := int(rng.integers(60))) != label:
            change(session, row, label)
        else:
            answer(session, label if rng.random() < 0.9 else None)
        plain = picks_columns(
            session.store.setup.reading.keys, session.store.labels, list(column("nucal_row")), None
        )
        lines = [line.rpartition(",")[0] + "\n" for line in Path("labels.csv").read_text().splitlines()]
        assert lines == list(csv_lines(plain))
        assert column("nucal_row").keys() == session.store.labels.asked.keys()
    assert nucal.Campaign("pool.csv", "labels.csv").labels.values == session.store.labels.values
    for version in reversed(versions):
        undo(session)
        assert session.store.labels.values == version
    assert not Path("labels.csv").exists()
    for version in versions[1:]:
        session.retrace(tab(session), "redo")
        assert session.store.labels.values == version


def test_the_order_is_that_of_reading_and_rows_not_shown_stay_out():
    session = sitting()
    answer(session, "a", None, "b")
    change(session, 50, "a")  # Looked up.
    change(session, 0, "b")
    session.ask_skipped()
    change(session, 1, "a")
    assert column("nucal_order") == {0: "1", 2: "2", 1: "3", 50: ""}
    assert column("nucal_round")[50] == ""


def test_the_holdout_is_asked_in_drawn_order_and_a_skipped_row_stays_in_it():
    drawn, session = [55, 51, 58, 50, 53], sitting(share=0.25)
    session.line_up(dict.fromkeys(drawn, DRAWN), 5)
    asked = []
    while 58 not in asked:
        asked += answer(session, None if session.lineup.upcoming[0] == 51 else "a")
    assert [row for row in asked if row in drawn] == drawn[:3]
    assert (session.skipped, session.store.labels.holdout.tolist()) == ([51], sorted(drawn))
    again = sitting(share=0.25)
    assert [row for row in answer(again, *"a" * 20) if row in drawn] == [51, 50, 53]


def test_a_skipped_holdout_row_is_remembered_over_a_restart_and_stays_in_the_holdout():
    session = sitting(picks=())
    session.line_up(dict.fromkeys([50, 51, 52], DRAWN), 3)
    answer(session, "a", None)
    again = sitting()
    assert again.store.passed_over == {51}
    change(again, 51, "b")
    assert (again.store.passed_over, again.store.labels.holdout.tolist()) == (set(), [50, 51, 52])


def test_a_row_that_is_looked_up_leaves_the_holdout_and_the_rows_that_wait_come_after_it():
    session = sitting(picks=())
    session.line_up(dict.fromkeys(range(50, 56), DRAWN), 6)
    answer(session, "a", "b")
    change(session, 54, "a")
    labels = nucal.Campaign("pool.csv", "labels.csv").labels
    assert labels.holdout.tolist() == [50, 51, 52, 53, 55]
    first, looked_up, waiting = (labels.asked[row] for row in (51, 54, 52))
    assert first.round.number < looked_up.round.number < waiting.round.number
    assert (looked_up.order, looked_up.chance) == (None, None)
    assert answer(session, *"aaa") == [52, 53, 55]


@pytest.mark.slow
def test_the_estimate_holds_though_the_user_looks_up_one_class(monkeypatch):
    monkeypatch.setattr("nucal.web.labels_file.LabelsFile.save", lambda *_, **__: None)  # Disks are slow.
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(200) < 40, "rare", "other")
    np.save("noise.npy", rng.normal(size=(200, 2)))
    setup, record = open_campaign("noise.npy", task="classification")
    totals = []
    for _ in range(300):
        session = Session(Store(setup, record, Path("unwritten.csv"), ("rare", "other")), Picking(0))
        session.line_up(
            dict.fromkeys(rng.choice(200, 50, replace=False).tolist(), Asking(is_holdout=True)), 50
        )
        for turn in range(30):
            for row in [r for r in range(30) if r not in session.store.labels.values] * (turn == 15):
                session.answer(tab(session), row, "rare", None, in_turn=False)
            session.answer(
                tab(session), row := session.lineup.upcoming[0], str(truth[row]), None, in_turn=True
            )
        labels, design = session.store.labels, Design.of(session.store.labels, setup.population)
        is_rare = (truth[labels.known] == "rare")[:, None] * 1.0  # The errors of a model that never says so.
        totals.append(is_rare.sum() + correction(is_rare, design.rounds, design.drawn, 200).total[0])
    assert np.mean(totals) == pytest.approx(40, abs=3 * np.std(totals) / 300**0.5)


def test_each_tab_undoes_and_redoes_only_its_own():
    session = sitting()
    answer(session, "a", "b", by="one")
    answer(session, "c", by="two")
    assert (undo(session, "one"), session.store.labels.values) == (1, {0: "a", 2: "c"})
    answer(session, "d", by="two")
    with pytest.raises(InputError, match="has changed row 1"):
        session.retrace(tab(session, "one"), "redo")
    fill("labels.csv", {0: "edited", 1: "d", 2: "c"})
    session.store.take_in_edits()
    with pytest.raises(InputError, match="has changed row 0"):
        undo(session, "one")
    with pytest.raises(InputError, match="nothing to undo"):
        undo(session, "one")
    undo(session, "two"), undo(session, "two")
    answer(session, "e", by="one")  # Row 2, which came back.
    assert session.store.labels.values == {0: "edited", 2: "e"}


def test_a_blind_row_is_as_likely_a_pick_as_a_holdout_row():
    lineup, rows, blind = Lineup(0.1, 0, np.random.default_rng(0)), [], []
    lineup.add((row, DRAWN if row >= 2000 else Asking()) for row in range(2200))
    for _ in range(1000):
        rows.append(lineup.upcoming[0])
        blind.append(lineup.is_blind(rows[-1]))
        lineup.remove(rows[-1])
    is_held = np.array(rows) >= 2000
    assert is_held.sum() == pytest.approx(100, abs=1)
    assert is_held[blind].mean() == pytest.approx(0.5, abs=0.01)
    assert len(set(np.diff(np.flatnonzero(is_held)))) > 10  # They keep no beat.


def test_random_rows_can_be_asked_for():
    session = sitting(picks=range(5))
    session.ask_random(tab(session))
    campaign = session.store.campaign()
    campaign.tell(range(5), ["a"] * 5)
    drawn = session.picking.holdout(campaign, session.lineup.owed)
    session.line_up(drawn, len(drawn))
    asked = answer(session, *"a" * 23)
    assert [row for row in asked if column("nucal_holdout")[row]] == asked[3:] == list(drawn)


def test_spare_rows_bridge_a_late_round_and_give_way_to_it():
    session = sitting(picks=())
    session.line_up(dict.fromkeys(range(10), Asking()), 3)
    assert answer(session, *"abab") == [0, 1, 2, 3]
    session.line_up(dict.fromkeys([5, 20, 21], Asking()), 3)
    assert answer(session, *"ababa") == [4, 5, 6, 20, 21]


def test_earlier_picks_are_finished_first_and_this_file_has_the_last_word(run):
    run("select pool.csv --budget 4 -o first.csv")
    picks = list(column("nucal_row", "first.csv"))
    fill("first.csv", dict(zip(picks, ["a", "b", "", ""], strict=True)))
    session = sitting("first.csv")
    assert answer(session, "a", "b") == picks[2:]
    change(session, picks[0], "c")
    assert column("nucal_order") == dict(zip(picks, "1234", strict=True))
    assert sitting("first.csv").store.labels.of(picks) == ["c", "b", "a", "b"]


@pytest.mark.parametrize("output", ["labels.tsv", "labels.xlsx", "labels.parquet"])
def test_every_format_carries_on(output):
    answer(sitting(output=output, task="regression"), "1.493", "?", "-2", None)
    again = sitting(output=output, task=None)
    assert (again.store.labels.values, again.lineup.upcoming[0]) == ({0: 1.493, 2: -2}, 3)
    assert again.store.form.tasks == {"": "regression"}


def test_edits_from_an_old_copy_are_merged():
    session = sitting()
    answer(session, "a", "a", "a", "a", None)
    old = [{**line, "note": ""} for line in read("labels.csv")]
    answer(session, "b", "b")
    change(session, 4, "b")
    change(session, 3, "b")
    old[0]["nucal_label"], old[1]["nucal_label"], old[3]["note"] = "c", "", "unsure"
    del old[2]
    edited = Path(write("labels.csv", old)).read_bytes()
    answer(session, "a")
    assert column("nucal_label") == {0: "c", 1: "", 2: "a", 3: "b", 4: "b", 5: "b", 6: "b", 7: "a"}
    assert column("note")[3] == "unsure"
    assert Path("labels.csv.bak").read_bytes() == edited


def test_undo_keeps_a_note():
    session = sitting()
    answer(session, "a", "b")
    write("labels.csv", [{**line, "note": "mine"} for line in read("labels.csv")])
    session.store.take_in_edits()
    undo(session)
    assert (column("nucal_label"), column("note")) == ({0: "a", 1: ""}, {0: "mine", 1: "mine"})


@pytest.mark.parametrize("spoilt", [b"", b"nucal_label,nucal_key\na,oops\n"])
def test_a_file_that_cannot_be_read_is_left_alone_until_it_is_moved(spoilt):
    session = sitting()
    answer(session, "a")
    Path("labels.csv").write_bytes(spoilt)
    answer(session, "b")
    assert "Another program has changed" in session.store.unread
    assert Path("labels.csv").read_bytes() == spoilt
    Path("labels.csv").rename("spoilt.csv")
    session.store.write_file()
    assert not session.store.unread
    assert column("nucal_label") == {0: "a", 1: "b"}


def test_a_class_keeps_its_key():
    def keys(form, *names):
        form = form.updated(labels := Labels().with_values(dict(enumerate(names))), labels, labels.values)
        return form, dict(form.keys)

    form, first = keys(Form(declared=("cat",)), "dog", "owl")
    assert first == {"cat": "1", "dog": "2", "owl": "3"}
    assert keys(form, "owl")[1] == {"cat": "1", "owl": "3"}
    assert keys(form.renaming("owl", "bat"), "bat")[1] == {"cat": "1", "bat": "3"}
    assert keys(Form(), 7, 0, "2 stars")[1] == {"7": "7", "0": "0", "2 stars": "2"}
    assert keys(Form(), 1, 12)[1] == {}


def test_rounds_keep_to_the_cap_and_favour_cheap_rows():
    rows = [{"x": n % 20, "site": n % 4, "price": 1 + 99 * (n >= 20)} for n in range(40)]
    campaign = nucal.Campaign(write("priced.csv", rows))
    capped = Picking(0, group="site", per_group=2)
    assert np.bincount([row % 4 for row in capped.picks(campaign, 20)]).tolist() == [2] * 4
    assert capped.picks(campaign, 20) == {}
    assert max(Picking(0, cost="price").picks(campaign, 5)) < 20


def test_what_a_row_looks_like():
    def card(pool):
        return Cards(open_campaign(pool)[0]).of([1])[0]

    grid = [{f"pixel_{y}_{x}": n * (4 * y + x) for x in range(4) for y in range(5)} for n in range(3)]
    assert card(write("grid.csv", grid))["picture"] == {"kind": "pixels", "width": 4, "values": [*range(20)]}
    rng = np.random.default_rng(0)
    assert card(rng.random((3, 784)))["picture"]["width"] == 28
    assert card(rng.normal(size=(3, 1024)))["picture"]["kind"] == "bars"
    assert card(np.eye(2))["fields"] == [["column 0", "0"], ["column 1", "1"]]
    assert [name for name, _ in card("pool.csv")["prose"]] == ["text"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o pool.csv", "is the pool"),
        ("-o -", "keeps its labels in a file"),
        ("-o labels.json", "End its name in"),
        ("-o absent/labels.csv", "no folder"),
        ("-o labels.csv --holdout-share 0.9", "from 0 to 0.5"),
        ("-o labels.csv --port 70000", "no port"),
        ("-o labels.csv --classes a,b --task regression", "no classes"),
        ("-o labels.csv --classes a,?", "cannot be labelled"),
        ("-o labels.csv --accuracy 95", "a share above 0"),
        ("-o labels.csv --accuracy 0.9 --find a", "chooses the rows by itself"),
        ("-o labels.csv --accuracy 0.9 --tags", "one class in each row"),
        ("-o labels.csv --describe words", "--find"),
        ("-o labels.csv --cost n", "above zero"),
        ("-o labels.csv --group n", "go together"),
        ("-o other.csv", "cannot be matched"),
    ],
)
def test_what_cannot_work_is_refused_before_the_page_opens(refused, arguments, cause):
    write("other.csv", [{"a": 1, "b": 2}])
    assert cause in refused(f"label pool.csv {arguments} --no-browser")
    assert read("other.csv") == [{"a": "1", "b": "2"}]
