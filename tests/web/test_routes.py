"""The page saves only what was meant, and says only what is true now."""

import errno
import fcntl
import threading
from pathlib import Path

import numpy as np
import pytest
from cli_tools import fill, messages, read, write
from page_tools import Server
from routes_tools import Page

import nucal
from nucal.campaign.setup import open_campaign
from nucal.messages import InputError
from nucal.web.labels_file import locked
from nucal.web.lineup import Picking
from nucal.web.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")

ROWS, TRUTH = messages(60)
CLASSES = sorted(set(TRUTH))


@pytest.fixture(autouse=True)
def _pool(monkeypatch):
    monkeypatch.setattr("nucal.web.labels_file._SETTLING_SECONDS", 0)
    write("pool.csv", ROWS)


def alone(**options):
    """Return the labels that the file holds without its journal."""
    Path("alone.csv").write_bytes(Path("labels.csv").read_bytes())
    return nucal.Campaign("pool.csv", "alone.csv", **options).labels.values


def offered(page):
    return {known["name"]: known["key"] for known in page.state["form"]["classes"]}


def rows_of(page, route="labels", **given):
    return [card["row"] for card in page.get(route, group="all", start=0, **given)["cards"]]


def test_the_kind_of_label_is_asked_once_and_never_guessed_from_an_answer():
    page = Page(task=None)
    assert "First say whether" in page.call("answer", row=0, answer="7")["error"]
    page.call("switch", task="classification")
    assert page.call("undo")["form"]["isOpen"]
    page.call("switch", task="regression")
    assert Page(task=None).state["form"]["kind"] == "numbers"
    page = Page(task=None).label("7", "9", "7").written()
    page = Page(task=None).label("35,5")
    assert (page.state["form"]["isOpen"], page.values) == (False, {0: 7, 1: 9, 2: 7, 3: 35.5})


def test_a_change_of_kind_reads_the_labels_again_and_can_be_undone():
    page = Page(task=None)
    page.call("switch", task="classification")
    page.label("7", "35,5").call("switch", task="regression")
    assert page.values == {0: 7, 1: 35.5}
    page.call("undo")
    assert page.values == {0: "7", 1: "35,5"}
    assert "settled" in page.label("cat").call("switch", task="regression")["error"]


@pytest.mark.parametrize(("given", "is_open"), [("7", True), ("7.5", False), ("cat", False)])
def test_earlier_labels_settle_the_kind_unless_they_are_whole_numbers(given, is_open):
    campaign = nucal.Campaign("pool.csv")
    campaign.tell([0, 1, 2], [given, "1", "2"])
    campaign.save("labels.csv")
    assert Page(task=None).state["form"]["isOpen"] == is_open


@pytest.mark.parametrize(
    ("decimal", "read_as", "refused"),
    [
        (
            None,
            {"35,5": 35.5, "1.493": 1.493, "７．５": 7.5, "−1e-3": -0.001, "1,234.5": 1234.5},
            ["1,493", "1，493"],
        ),
        ("comma", {"1,493": 1.493, "1.5": 1.5, "1.234,5": 1234.5}, ["1.493"]),
        ("point", {"1,493": 1493, "1.493": 1.493}, []),
    ],
)
def test_a_number_is_checked_when_typed_and_then_means_one_thing(decimal, read_as, refused):
    Page(task="regression", decimal=decimal)
    page = Page(task=None)  # It remembers the mark.
    for text in [*refused, ">10", "ND", "1.2x", "nan", "1e999", "$5"]:
        assert page.get("read", text=text)["error"] == page.call("answer", row=0, answer=text)["error"]
    shown = [page.get("read", text=text)["number"] for text in read_as]
    assert list(map(float, shown)) == list(read_as.values())
    assert [page.get("read", text=text)["number"] for text in shown] == shown
    expected = dict(enumerate(read_as.values()))
    assert page.label(*read_as).written().values == expected
    assert alone(task="regression", decimal="comma") == expected


def test_a_comma_typed_in_the_sheet_does_not_change_how_the_other_numbers_read():
    page = Page(task="regression").label("1.493", "2").written()
    write(
        "labels.csv",
        [line | ({"nucal_label": "2,5"} if n else {}) for n, line in enumerate(read("labels.csv"))],
    )
    assert page.values == alone(task="regression") == {0: 1.493, 1: 2.5}


def test_each_property_has_a_kind_of_its_own():
    def start():
        return Page(task=None, properties="mass,grade")

    page = start()
    page.call("switch", task="regression", of="mass")
    assert [asked["isOpen"] for asked in page.state["form"]["properties"]] == [False, True]
    page.call("switch", task="classification", of="grade")
    assert "plain number" in page.call("answer", row=0, answer={"mass": ">10", "grade": "1"})["error"]
    given = [{"mass": str(n % 2), "grade": f"{n}.50"} for n in range(8)] + [{"mass": "1.052", "grade": "ND"}]
    expected = {row: label | {"mass": float(label["mass"])} for row, label in enumerate(given)}
    assert page.label(*given).written().values == expected
    again = start()
    assert again.values == expected
    assert [again.store.labels.tasks[name][0] for name in ("mass", "grade")] == [
        "regression",
        "classification",
    ]


@pytest.mark.parametrize("has_journal", [True, False])
def test_tags_stay_tags_without_the_flag(has_journal):
    page = Page(task=None, tags=True, picking=Picking(0)).worked().label(["money", "question"]).written()
    if not has_journal:
        Path(".labels.csv.journal").unlink()
    again = Page(task=None)
    assert (again.state["form"]["kind"], again.values) == ("tags", page.values)


@pytest.mark.parametrize("path", ["labels.csv", "labels.xlsx"])
def test_a_class_may_be_called_as_a_failed_lookup_is(path):
    Page(path).label("#N/A", "a").written()
    assert Page(path).values == {0: "#N/A", 1: "a"}
    Path(f".{path}.journal").unlink()
    assert Page(path).values == {0: "#N/A", 1: "a"}


def test_keys_and_merges_outlast_a_restart():
    page = Page(classes=["cat", "kitten", "dog"]).label("owl", "kitten", "bat", "owl")
    page.change(0, "bat").call("rename", old="kitten", new="cat")
    page.call("rename", old="cat", new="feline")
    keys = {"feline": "1", "dog": "3", "owl": "4", "bat": "5"}
    again = Page(classes=["cat", "kitten", "dog"]).worked()
    assert offered(page) == offered(again) == keys
    assert set(again.store.campaign().predict().classes) == keys.keys()


def test_labellers_answers_are_kept_beside_the_owners_rulings():
    campaign = nucal.Campaign("pool.csv")
    campaign.tell([0, 0, 1, 1], ["a", "b", "b", "b"], who=["ann", "bo", "ann", "bo"])
    campaign.save("labels.csv")
    page = Page().change(0, "a")  # As the tie was broken, but now by a ruling.
    page.call("rename", old="b", new="x")
    page.change(1, "a").call("undo")
    expected = {0: {"": "a", "ann": "a", "bo": "x"}, 1: {"ann": "x", "bo": "x"}}
    assert page.written().store.labels.answers == Page().store.labels.answers == expected


def test_undo_leaves_alone_the_classes_that_another_tab_changed():
    page = Page(classes=["a", "b"])
    page.call("rename", old="a", new="x", tab="one")
    page.call("rename", old="b", new="y", tab="two")
    assert "has changed the classes" in page.call("undo", tab="one")["error"]
    assert list(offered(page)) == ["x", "y"]


def test_a_tab_from_before_a_restart_saves_nothing_unseen():
    old, page = Page().state, Page()
    assert "started again" in page.call("answer", row=0, answer="a", start=old["start"])["error"]
    assert page.get("state", known=old["version"])["start"] != old["start"]


def test_rows_are_found_by_number_and_by_phrase_and_sorted_by_value():
    write(
        "pool.csv", [{"text": text} for text in ["red old car", "old red car", "a car", *["some bus"] * 10]]
    )
    page = Page(task="regression").label("2", "30", "?", *["-1"] * 10)
    for route in ("labels", "pool"):
        assert rows_of(page, route, query="#1") == [1]
        assert rows_of(page, route, query='"Red car"') == rows_of(page, route, query="“old red” car") == [1]
        assert sorted(rows_of(page, route, query="red car")) == [0, 1]
    assert rows_of(page, order="highest")[:2] == [1, 0]
    assert rows_of(page, order="lowest")[-3:] == [0, 1, 2]


def test_the_best_rows_come_whole():
    page = Page(task="regression", picking=Picking(0, "lowest"))
    for row, value in enumerate(["5", "1.23456789", "3"]):
        page.change(row, value)
    best = page.panel("search")["best"]
    assert [(card["row"], card["answer"]) for card in best] == [(1, "1.23456789"), (2, "3"), (0, "5")]


def test_the_strip_of_recent_labels_drops_those_that_a_sheet_has_changed():
    page = Page().label("a", "b", "c").written()
    assert page.state["trail"] == ["row 0: a", "row 1: b", "row 2: c"]
    fill("labels.csv", {0: "", 1: "b", 2: "x"})
    assert page.state["trail"] == ["row 1: b"]


def test_an_old_verdict_is_never_served():
    write("pool.csv", ROWS[:4])
    page = Page(picking=Picking(0, "a"))
    for row in range(4):
        page.change(row, "a")
    assert page.panel("search")["canStop"]
    page.change(3, None)
    assert not (page.last("search")["result"] or {}).get("canStop")
    assert not page.panel("search")["canStop"]


def test_labelling_and_picking_go_on_during_progress_and_a_download(monkeypatch):
    page = Page(picking=Picking(0)).worked()
    for row in range(12):
        page.change(row, TRUTH[row])
    drawn = page.panel("map")
    before, gate, begun = page.panel("estimate"), threading.Event(), threading.Barrier(3)

    def stuck(*_, **__):
        begun.wait(60)
        gate.wait(60)
        raise InputError("Let go.")

    monkeypatch.setattr(nucal.Campaign, "estimate", stuck)
    monkeypatch.setattr(nucal.Campaign, "predict", stuck)
    download = threading.Thread(target=page.fetch, args=["download"], kwargs={"name": "model.nucal"})
    download.start()
    assert page.label("a").last("estimate") == {
        "result": before,
        "error": None,
        "isFresh": False,
    }
    begun.wait(60)
    both = page.get("progress", parts="map estimate")
    assert (both["map"]["result"], both["estimate"]["result"]) == (drawn, before)
    assert len(page.label(*"a" * 10).worked().label(*"a" * 10).values) == 33
    assert download.is_alive()
    gate.set()
    download.join()


def test_a_leak_and_the_estimates_caveats_are_shown():
    write("pool.csv", [row | {"answer": truth} for row, truth in zip(ROWS, TRUTH, strict=True)])
    page = Page().label(*TRUTH[:30]).worked()
    assert any("'answer'" in warning for warning in page.state["warnings"])
    caveats = " ".join(page.panel("estimate")["caveats"])
    assert "'answer'" in caveats
    assert "only the model's guess" in caveats


def test_a_column_of_categories_does_not_take_over_the_map_of_a_text():
    write("pool.csv", [row | {"channel": "abc"[n // 20]} for n, row in enumerate(ROWS)])
    points = np.array(Page().panel("map")["points"])
    assert points.reshape(3, 20, 2).var(axis=1).mean() > 0.5 * points.var(axis=0).mean()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_drive_without_locks_gets_a_warning_and_loses_nothing(monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.warns(UserWarning, match="cannot be locked"), locked(Path("labels.csv")):
        first, second = Page(), Page()
    first.label("a")
    assert "Another nucal label" in second.call("answer", row=1, answer="b")["error"]
    assert Page().values == {0: "a"}


def test_a_guess_is_the_first_suggestion_and_is_hidden_on_holdout_rows():
    write("pool.csv", [row | {"llm": CLASSES[n % 2].upper()} for n, row in enumerate(ROWS)])
    page = Page(task=None, picking=Picking(0.3), guess="llm", classes=CLASSES).worked()
    cards = page.state["upcoming"] + page.label("?", "?", "?").state["upcoming"]
    held = [
        card
        for card in cards
        if page.store.labels.asked.get(card["row"], page.session.lineup.askings.get(card["row"])).is_holdout
    ]
    assert held
    assert all(card["isBlind"] and not card["hint"] and not card["fields"] for card in held)
    hinted = {card["row"]: card["hint"]["ranked"][0][0] for card in cards if card["hint"]}
    assert hinted == {row: CLASSES[row % 2] for row in hinted} != {}
    assert "would be lost" in page.call("rename", old=CLASSES[0], new="other")["error"]


def test_classes_guesses_and_confidences_outlast_a_restart_unless_they_are_replaced():
    write("pool.csv", [row | {"llm": TRUTH[n], "sure": 0.9} for n, row in enumerate(ROWS)])
    known = {"classes": [[name, f"On {name}"] for name in CLASSES], "guess": ["llm"], "confidence": ["sure"]}
    page = Page(task=None, picking=Picking(0), classes=dict(known["classes"]), guess="llm", confidence="sure")
    values = page.worked().label(TRUTH[0]).values
    for flags in ({}, {"guess": "llm"}, {"task": "classification"}):
        again = Page(**{"task": None} | flags).written()
        assert (again.store.setup.known, again.values) == (known, values)
        card = again.worked().state["upcoming"][0]
        assert (card["fields"], card["hint"]["ranked"][0][0]) == ([], TRUTH[card["row"]])
    write("pool.csv", [row | {"llm": TRUTH[n], "sure": 0.9, "new": TRUTH[0]} for n, row in enumerate(ROWS)])
    again = Page(guess="new").written()
    assert again.store.setup.known == known | {"guess": ["new"], "confidence": []}
    assert again.state["upcoming"][0]["fields"] == []  # The old guesses would sway answers too.
    with pytest.warns(UserWarning, match="is dropped"):
        assert Page(encoder=nucal.Encoder(ignore="new")).store.setup.known["guess"] == []
    Page(guess="new").written()
    write("pool.csv", ROWS)
    with pytest.warns(UserWarning, match="is dropped"):
        assert Page().written().values == values
    Path("labels.csv").unlink()
    assert Page().store.setup.priors is None


def test_a_search_that_is_started_again_offers_the_last_classes():
    Page(classes=CLASSES).label(CLASSES[0])
    store = Store(*open_campaign("pool.csv"), Path("labels.csv"), [CLASSES[-1], "other"])
    assert list(store.form.classes) == [CLASSES[-1], *CLASSES[:-1]]


@pytest.mark.slow
def test_progress_serves_declared_tags():
    page = Page(task=None, tags=True, classes=CLASSES).label(*[[truth] for truth in TRUTH[:24]]).worked()
    name = CLASSES[0]
    assert {row["name"] for row in page.panel("estimate", of=name)["rows"]} == {name, f"not {name}"}
    assert set(page.panel("map", of=name)["values"]) == {name, f"not {name}"}
    assert page.panel("curve", of=name)["counts"][-1] == 24
    assert page.panel("score", of=name)["sentences"]


@pytest.mark.slow
def test_the_address_outlasts_a_restart_and_only_its_owner_can_read_it():
    addresses = []
    for _ in range(2):
        with Server("pool.csv -o labels.csv") as server:
            addresses.append(server.address)
    assert addresses[0] == addresses[1]
    assert Path(".labels.csv.address").stat().st_mode & 0o077 == 0
