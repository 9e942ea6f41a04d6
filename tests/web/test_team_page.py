"""The page for a team, through its routes."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from cli_tools import read, write
from routes_tools import Page

import nucal
from nucal.web.lineup import Picking
from nucal.web.session import IDLE_SECONDS

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")

NAMES, SIZE = ("ann", "bob", "cy"), 120
TRUTH = ["a" if row < SIZE / 2 else "b" for row in range(SIZE)]


@pytest.fixture(autouse=True)
def _pool():
    write("pool.csv", [{"x": row + 0.5, "llm": truth} for row, truth in enumerate(TRUTH)])


def start(names=NAMES[:2], overlap=1, **options):
    page = Page(team=names, overlap=overlap, **options)
    return page, *map(page.of, names)


def rows(page):
    return [card["row"] for card in page.state["upcoming"]]


def said(page):
    return page.store.labels.answers


def work(owner, people, turns, answer=TRUTH.__getitem__):
    for _ in range(turns):
        for person in people:
            if not (rows(person) or owner.session.lineup.is_last):
                owner.worked()
            person.label(*map(answer, rows(person)[:1]))


def test_no_route_lets_a_labeller_do_the_owners_work():
    owner, ann, bob = start()
    ann.label("a")
    bob.label("b")
    before = owner.state
    given = {"row": 0, "start": before["start"], "old": "a", "new": "z", "task": "regression", "name": "bob"}
    routes = dict.fromkeys(owner.routes.questions, "GET") | dict.fromkeys(owner.routes.changes, "POST")
    refused = set()
    for name, method in routes.items():
        if name not in ("state", "picture", "read", "labels", "answer", "undo", "redo", "ask-skipped"):
            assert b"owner's link" in ann.fetch(name, method, **given, who="")
            assert ann.status == 403
            refused.add(name)
    assert refused >= {"pool", "progress", "download", "rename", "switch", "ask-random", "withdraw"}
    assert owner.state == before

    assert "not one of yours" in ann.call("answer", row=100, answer="a", who="")["error"]
    assert "nothing to undo" in ann.call("undo", tab="another", who="bob")["error"]
    ann.call("answer", row=0, answer="c", was="a", who="")
    assert said(owner) == {0: {"ann": "c", "bob": "b"}}
    assert not any(owner.links.tokens[who] in json.dumps(ann.state) for who in ("", "bob"))


def test_what_a_labeller_sees_does_not_depend_on_the_others_answers():
    def seen(theirs, ruling):
        owner, ann, bob = start(path=f"{theirs}.csv", classes=("a", "b"))
        ann.label("a", "a", "b")
        bob.label(*[theirs] * 9)
        owner.call("answer", row=1, answer=ruling)
        ann.label("a", "a", "b")
        owner.worker.do(owner.worker._fit)
        groups = ("all", "suspects", "skipped", "unlabellable", "class")
        lists = [ann.get("labels", group=g, name="b", query=q, start=0) for g in groups for q in ("", "b")]
        views = [ann.state, ann.call("undo"), ann.call("redo"), ann.call("ask-skipped"), *lists]
        assert [known["count"] for known in views[0]["form"]["classes"]] == [4, 2]
        assert views[0]["upcoming"][0]["row"] in said(owner)
        for card in (card for view in views for card in view.get("upcoming", ())):
            del card["isBlind"]  # It says only whether there is a model yet.
        return [{k: v for k, v in view.items() if k not in ("start", "version", "file")} for view in views]

    first = seen("a", "a")
    for theirs in "b?":
        for view, same in zip(seen(theirs, theirs), first, strict=True):
            assert view == same


def test_a_column_of_the_pool_with_someones_answers_is_not_shown():
    write("pool.csv", [{"x": row + 0.5, "first": "ab"[row % 2] * (row < 9)} for row in range(SIZE)])
    owner, _, bob = start(labels=["ann=first"])
    assert said(owner)[0] == {"ann": "a"}
    assert [name for name, _ in bob.state["upcoming"][0]["fields"]] == ["x"]


def test_each_undoes_only_their_own_answer_and_the_owner_settles_what_is_left():
    owner, ann, bob = start()
    ann.label("a")
    bob.label("b")
    (card,) = owner.state["upcoming"]
    assert (card["said"], card["answer"], card["hint"]) == ([["ann", "a"], ["bob", "b"]], None, None)
    assert ann.call("undo")["upcoming"][0]["withdrawn"] == "a"
    assert (said(owner), rows(ann)[0], rows(owner)) == ({0: {"ann": None, "bob": "b"}}, 0, [])
    ann.call("redo")
    assert owner.label(None).state["skipped"] == 1
    assert not rows(owner)
    owner.call("ask-skipped")
    assert not rows(owner.label("b"))
    assert (owner.values, said(owner)) == ({0: "b"}, {0: {"": "b", "ann": "a", "bob": "b"}})
    owner.call("undo")
    assert (rows(owner), said(owner)) == ([0], {0: {"ann": "a", "bob": "b"}})


def test_an_undo_leaves_the_row_its_place_while_anyone_has_answered_it():
    owner, ann, bob = start()
    ann.label("a", "a")
    bob.label("b")
    ann.call("undo"), ann.call("undo")
    assert [asking.order for asking in owner.store.labels.asked.values()] == [1, None]
    bob.call("undo")
    bob.call("answer", row=1, answer="b", inTurn=True)
    ann.call("redo")
    assert [asking.order for asking in owner.store.labels.asked.values()] == [2, 1]
    assert said(owner) == {0: {"ann": "a", "bob": None}, 1: {"ann": None, "bob": "b"}}


def test_a_skip_is_one_persons_and_comes_back_to_them():
    _, ann, bob = start(overlap=0)
    ann.label(None)
    assert (ann.state["skipped"], bob.state["skipped"], 0 in rows(ann) + rows(bob)) == (1, 0, False)
    _, ann, bob = start(overlap=0)
    assert (rows(bob)[0], rows(ann)[0]) == (1, 0)
    _, bob, _ = start(("bob", "cy"), overlap=0)
    assert rows(bob)[0] == 0


def test_the_rows_of_someone_who_is_away_pass_on_and_a_late_answer_is_kept():
    owner, ann, bob = start(overlap=0)
    assert (rows(ann), rows(bob)) == ([0, 1, 2], [3, 4, 5])
    owner.session._active["ann"] -= IDLE_SECONDS + 1
    bob.label(*"aaaa")
    ann.call("answer", row=0, answer="b", inTurn=True)
    assert said(owner)[0] == {"ann": "b", "bob": "a"}


def test_random_work_and_kills_lose_no_answer_and_share_the_right_part():
    rng, (owner, *people), wanted = np.random.default_rng(0), start(NAMES, 0.25), {}
    while busy := [
        (who, page) for who, page in zip(NAMES, people, strict=True) if owner.session.upcoming(who)
    ]:
        who, page = busy[rng.integers(len(busy))]
        row, label = owner.session.upcoming(who)[0], str(rng.choice(["a", "b", "?"], p=[0.5, 0.45, 0.05]))
        assert (row, who) not in wanted
        page.call("answer", row=row, answer=label)
        if rng.random() < 0.1:
            page.call("undo")
        else:
            wanted[row, who] = label
        if rng.random() < 0.02:
            owner.written() if rng.random() < 0.5 else None
            owner, *people = start(NAMES, 0.25)
    owner.written()
    kept = nucal.Campaign("pool.csv", "labels.csv").labels
    assert {(row, who): label for row in kept.answers for who, label in kept.answers[row].items()} == wanted
    sizes = Counter(map(len, kept.answers.values()))
    assert sizes[1] + sizes[2] == SIZE
    assert 24 <= sizes[2] <= 36


def test_shared_and_holdout_rows_get_no_suggestion_nor_guess():
    owner, *people = start(overlap=0.25, picking=Picking(0.1), guess="llm")
    blind, hinted = set(), set()
    for turn, person in enumerate(people * 16):
        if turn % 8 == 0:
            owner.worked()
        card = person.state["upcoming"][0]
        assert card["fields"] == [["x", f"{card['row']}.5"]]
        (hinted if card["hint"] else blind).add(card["row"])
        person.label(TRUTH[card["row"]])
    shared = {row for row, answers in said(owner).items() if len(answers) > 1}
    assert min(len(shared), len(hinted), len(blind - shared)) >= 3
    assert hinted.isdisjoint([*shared, *owner.store.labels.holdout])


def test_the_page_and_the_command_line_carry_on_from_each_other():
    campaign = nucal.Campaign("pool.csv")
    first = campaign.select(12, labellers=["ann", "bob"], overlap=0.5)
    campaign.export(first, "one.csv")
    with pytest.raises(nucal.InputError, match="a labeller's own rows"):
        Page("one-ann.csv")
    owner, ann, bob = start(overlap=0, labels=["one-ann.csv", "one-bob.csv"])
    for who, page in (("ann", ann), ("bob", bob)):
        for _ in range(6):
            assert rows(page)[0] in first.assignments[who]
            page.label("a" if who == "ann" else TRUTH[rows(page)[0]])
    owner.written()

    campaign = nucal.Campaign("pool.csv", "labels.csv")
    assert sorted(campaign.agreement().disputed) == sorted(owner.session._open("")) != []
    second = campaign.select(12, labellers=NAMES, find="b")  # Ties go to a third person.
    campaign.export(second, "two.csv")
    write("two-cy.csv", [line | {"nucal_label": "b"} for line in read("two-cy.csv")])
    owner, ann, bob = start(overlap=0, labels=[f"two-{who}.csv" for who in NAMES])
    assert set(rows(ann)) <= set(second.assignments["ann"])
    assert {row for row, answers in said(owner).items() if answers.get("cy")} == set(second.assignments["cy"])
    again = [
        {row: how.again for row, how in c.asked.items() if how.again}
        for c in (owner.store.labels, campaign.labels)
    ]
    assert again[0] == again[1] != {}


def test_a_ruling_in_an_old_sheet_is_merged_with_later_answers():
    owner, ann, bob = start()
    ann.label("a")
    owner.written()
    sheet = read("labels.csv")
    bob.label("b")
    owner.written()
    write("labels.csv", [line | {"nucal_label": "c"} for line in sheet])
    assert (owner.values, said(owner)) == ({0: "c"}, {0: {"": "c", "ann": "a", "bob": "b"}})
    assert ann.state["notice"] == [0, ""]


@pytest.mark.parametrize(
    ("options", "answers", "vote"),
    [
        ({"task": "regression"}, ["1,5", "2.5"], 2.0),
        ({"tags": True}, [["p", "q"], []], frozenset("pq")),
        (
            {"task": "regression", "properties": ["p", "q"]},
            [{"p": "1"}, {"p": "2", "q": "4"}],
            {"p": 1.5, "q": 4},
        ),
    ],
)
def test_other_kinds_of_label_are_disputed_and_outlast_a_kill(options, answers, vote):
    owner, ann, bob = start(**options)
    ann.label(answers[0])
    bob.label(answers[1])
    assert bob.call("undo")["canRedo"]
    assert (rows(bob)[0], rows(owner)) == (0, [])
    bob.call("redo")
    owner, ann, bob = start(**options)
    assert (owner.values, rows(owner)) == ({0: vote}, [0])
    assert bob.get("labels", group="all", start=0)["cards"][0]["answer"] == answers[1]
    assert not rows(owner.label(answers[1]).written())


def test_labellers_wait_until_the_owner_says_what_kind_of_label_it_is():
    owner, ann, _ = start(task=None)
    assert (rows(ann), ann.state["form"]["isOpen"]) == ([], False)
    assert "the owner" in ann.state["trouble"]
    owner.call("switch", task="classification")
    assert ann.label("7").values == {0: "7"}


def test_the_owner_sees_progress_and_agreement_while_the_labels_move():
    owner, ann, bob = start()
    work(owner, [ann], 8, lambda row: "ab"[row % 2])
    work(owner, [bob], 7, lambda row: "ab"[row % 2 and row != 3])
    counts = [(one["name"], one["done"], one["waiting"]) for one in owner.state["team"]]
    assert counts == [("ann", 8, 0), ("bob", 7, 1)]
    since = owner.state["changes"]
    found = owner.panel("agreement", since=since)
    assert [card["row"] for card in found["disputed"]] == [3]
    assert f"alpha is {owner.store.campaign().agreement().alpha:.2f}" in found["sentences"][1]
    bob.label("b")
    assert owner.last("agreement", since=since)["isFresh"]
    assert not owner.last("counts", since=since + 2)["isFresh"]


@pytest.mark.slow
def test_a_team_reaches_a_guarantee_that_the_file_bears_out():
    owner, *people = start(overlap=0.2, picking=Picking(0, accuracy=0.85), guess="llm")
    while not owner.worked().state["isGuaranteed"]:
        work(owner, people, 5)
    assert len(owner.written().values) < 0.7 * SIZE
    Path("alone.csv").write_bytes(Path("labels.csv").read_bytes())
    assert nucal.Campaign("pool.csv", "alone.csv", guess="llm").assess(accuracy=0.85).can_stop


@pytest.mark.slow
def test_a_team_searches_and_only_the_owner_learns_what_was_found():
    owner, ann, bob = start(overlap=0.2, picking=Picking(0, find="rare"), classes=("rare", "other"))
    for _ in range(15):
        work(owner.worked(), [ann, bob], 1, lambda row: "rare" if row < 20 else "other")
    assert owner.state["find"]["found"] == owner.panel("search")["found"] > 8
    assert "find" not in ann.state


def test_only_a_wide_gap_between_measurements_comes_to_the_owner():
    owner, ann, bob = start(task="regression")
    ann.label("10.5", "20.5", "30.5")
    bob.label("10.6", "20.4")
    assert not rows(owner)
    (wild, *_) = rows(bob)
    bob.label("45.5")
    assert rows(owner) == [wild]
