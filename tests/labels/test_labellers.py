"""Answers that have labellers: how they are given, read, stored, and voted on."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nucal import Campaign, InputError
from nucal.campaign.campaign import campaign_of, setup_of
from nucal.labels.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.Note")

CASES = Path(__file__).parents[1] / "cases"
X = np.arange(40.0)[:, None]
POOL = pd.DataFrame({"id": list("abcd"), "size": [1.0, 2.0, 3.0, 4.0]})
ANSWERS = {0: {"ann": "cat", "bob": "dog", "cy": "dog"}, 1: {"ann": "cat"}}


def written(path, text):
    path.write_text(text)
    return path


def test_the_most_votes_win_until_the_owner_rules_and_nobody_s_answer_changes():
    campaign = Campaign(X)
    campaign.tell([0, 0, 0, 1], ["cat", "dog", "dog", "cat"], who=["ann", "bob", "cy", "ann"])
    assert (campaign.labels.values, campaign.labels.answers) == ({0: "dog", 1: "cat"}, ANSWERS)
    campaign.tell(0, "eel")
    assert (campaign.labels.values[0], campaign.labels.given(0)) == ("eel", ANSWERS[0])
    campaign.tell(0, None, replace=True)
    assert campaign.labels.values[0] == "dog"


def test_a_tie_is_listed_until_it_is_broken():
    campaign = Campaign(X)
    campaign.tell([0, 1, 2], ["dog", "dog", "dog"], who="bob")
    campaign.tell([0, 1, 2], ["cat", "cat", "dog"], who="ann")
    assert (campaign.labels.tied.tolist(), campaign.labels.values[0]) == ([0, 1], "cat")
    campaign.tell(0, "dog", who="cy")
    campaign.tell(1, "cat")
    assert not campaign.labels.tied.size


def test_equal_measurements_of_different_labellers_all_count():
    campaign = Campaign(X)
    campaign.tell([0, 0, 0], [5.5, 5.5, 8.5], who=["ann", "bob", "cy"])
    assert campaign.labels.values == {0: 6.5}


def test_tags_and_properties_are_voted_on_one_by_one():
    tagged, described = Campaign(X, tags=True), Campaign(X, properties=["size", "kind"])
    tagged.tell([0, 0, 0], ["a; b", "b; c", "c"], who=["ann", "bob", "cy"])
    described.tell(0, {"size": 1.5, "kind": "x"}, who="ann")
    described.tell(0, {"size": 2.5}, who="bob")
    assert tagged.labels.values == {0: {"b", "c"}}
    assert tagged.labels.split()["a"].given(0) == {"ann": True, "bob": False, "cy": False}
    assert described.labels.values == {0: {"size": 2.0, "kind": "x"}}


def test_a_row_cannot_be_labelled_only_if_nobody_can():
    campaign = Campaign(X)
    campaign.tell([0, 1], ["?", "?"], who="ann")
    campaign.tell([0, 1], ["?", "cat"], who="bob")
    assert (campaign.labels.refused, campaign.labels.values) == ({0}, {1: "cat"})


@pytest.mark.parametrize(
    ("rows", "who", "message"),
    [
        ([0], "ann", "from 'ann'.*replace=True"),
        ([1], " ", "name"),
        ([1, 1], "bob", "twice"),
        ([1], [], "each"),
    ],
)
def test_a_bad_answer_is_refused(rows, who, message):
    campaign = Campaign(X)
    campaign.tell(0, "cat", who="ann")
    with pytest.raises(InputError, match=message):
        campaign.tell(rows, ["dog"] * len(rows), who=who)
    assert campaign.labels.answers == {0: {"ann": "cat"}}


KINDS = {
    "words": ({}, lambda rng: str(rng.choice(["cat", "dog", '"x", y', "?"], p=[0.5, 0.3, 0.15, 0.05]))),
    "class numbers": ({}, lambda rng: int(rng.integers(5))),
    "measurements": ({}, lambda rng: round(rng.normal(), 3)),
    "tags": ({"tags": True}, lambda rng: {tag for tag in "abc" if rng.random() < 0.4}),
    "properties": (
        {"properties": ["size", "kind"]},
        lambda rng: (
            {"size": round(rng.normal(), 3)} if rng.random() < 0.5 else {"kind": "xy"[rng.integers(2)]}
        ),
    ),
}


def state(labels):
    return labels.values, labels.answers, labels.refused, set(labels.asked), labels.task


@pytest.mark.parametrize(
    ("kind", "ending"), [*zip(KINDS, ["xlsx", "json", "csv", "tsv", "parquet"], strict=True)]
)
def test_answers_are_the_same_kept_up_to_date_derived_afresh_or_read_from_picks(kind, ending, tmp_path):
    (options, draw), rng = KINDS[kind], np.random.default_rng(0)
    campaign = Campaign(X, **options)
    campaign = campaign_of(setup_of(campaign), campaign._record.assigned({"ann": [3, 39], "dee": [3]}))
    with warnings.catch_warnings(action="ignore"):
        for _ in range(80):
            who, label = [None, "ann", "bob", "=cy"][rng.integers(4)], draw(rng)
            campaign.tell(
                [int(rng.integers(35))], [label if rng.random() < 0.95 else None], who=who, replace=True
            )
            assert state(campaign.labels) == state(campaign._record.settled()[0].labels)
        campaign.save(path := tmp_path / f"picks.{ending}")
        assert state(Campaign(X, path, **options).labels) == state(campaign.labels)
    assert (campaign.labels.awaited("dee"), 39 in campaign.labels.pending) == ([3], True)


@pytest.mark.parametrize("labels", [["cat", "dog"], [0, 1, 2], [0.5, 1.25]])
def test_an_answer_like_the_others_does_not_have_them_read_again(labels, monkeypatch):
    campaign = Campaign(X)
    campaign.tell(range(6 * len(labels)), labels * 6, who="ann")
    monkeypatch.setattr(Record, "settled", None)
    campaign.tell(0, labels[-1], who="bob")
    assert campaign.labels.given(0) == {"ann": labels[0], "bob": labels[-1]}


def test_every_layout_gives_the_same_answers(tmp_path):
    long = written(tmp_path / "long.csv", "id,rater,said\na,ann,cat\na,bob,dog\na,cy,dog\nb,ann,cat\n")
    wide = written(tmp_path / "wide.csv", "id,ann,bob,cy,notes\na,cat,dog,dog,\nb,cat,,,odd\n")
    texts = {"ann": "a,cat\nb,cat", "bob": "a,dog", "cy": "a,dog"}
    each = [f"{who}={written(tmp_path / f'{who}.csv', 'id,label' + chr(10) + texts[who])}" for who in texts]
    columns = POOL.assign(x=["cat", "cat", "", ""], y=["dog", "", "", ""], z=["dog", "", "", ""])
    for campaign in (
        Campaign(POOL, long, id="id", who="rater"),
        Campaign(POOL, pd.read_csv(long), id="id", who="rater", label_column="said"),
        Campaign(POOL, wide, id="id", label_column="ann,bob,cy"),
        Campaign(POOL, each, id="id"),
        Campaign(columns, ["ann=x", "bob=y", "cy=z"], id="id"),
    ):
        assert campaign.labels.answers == ANSWERS


def test_a_column_of_the_pool_that_names_labellers_is_no_feature():
    campaign = Campaign(POOL.assign(kind=["x", "y", "", ""], by=["ann", "bob", "", ""]), "kind", who="by")
    assert campaign.labels.answers == {0: {"ann": "x"}, 1: {"bob": "y"}}
    assert "by" in setup_of(campaign).reading.ignored


@pytest.mark.parametrize(
    ("file", "cure", "options"),
    [
        ("crowd_long", "who", {"who": "worker"}),
        ("crowd_wide", "label.column", {"label_column": "ann1,ann2,ann3"}),
    ],
)
def test_a_crowd_s_file_is_refused_with_the_flag_that_reads_it(file, cure, options):
    pool, labels = CASES / "tickets.csv", CASES / f"{file}.csv"
    with pytest.raises(InputError, match=cure):
        Campaign(pool, labels, id="id")
    assert len(Campaign(pool, labels, id="id", **options).labels.values) == 30


@pytest.mark.parametrize(
    "options", [{"who": "ratr"}, {"label_column": "sayd"}, {"label_column": "said,sayd"}]
)
def test_a_mistyped_column_is_refused(options, tmp_path):
    path = written(tmp_path / "labels.csv", "id,said\na,cat\n")
    with pytest.raises(InputError, match=r"ratr|sayd"):
        Campaign(POOL, path, id="id", **options)


def test_a_labeller_s_answer_changes_between_files_only_when_corrected(tmp_path):
    files = [
        written(tmp_path / f"{kind}.csv", f"id,by,label\na,ann,{kind}\na,bob,cat\n")
        for kind in ("cat", "dog")
    ]
    with pytest.raises(InputError, match="correct"):
        Campaign(POOL, files, id="id", who="by")
    assert Campaign(POOL, files, id="id", who="by", correct=True).labels.given(0) == {
        "ann": "dog",
        "bob": "cat",
    }


@pytest.mark.parametrize(
    ("annotators", "names"), [([1, {"email": "bo@x.org"}], ("1", "bo@x.org")), ([1], ())]
)
def test_label_studio_s_annotators_are_labellers_unless_there_is_just_one(annotators, names, tmp_path):
    def annotation(who, choice):
        return {"completed_by": who, "result": [{"from_name": "kind", "value": {"choices": [choice]}}]}

    task = {"data": {"id": "a"}, "annotations": list(map(annotation, annotators, ["cat", "dog"]))}
    labels = Campaign(POOL, written(tmp_path / "export.json", json.dumps([task])), id="id").labels
    assert (labels.labellers, labels.values) == (names, {0: "cat"})


def test_a_damaged_cell_of_answers_is_refused(tmp_path):
    campaign = Campaign(X)
    campaign.tell(0, "cat", who="ann")
    campaign.save(path := tmp_path / "picks.csv")
    with pytest.raises(InputError, match="Put it back"):
        Campaign(X, written(path, path.read_text().replace("}", "")))


def test_a_labeller_s_own_picks_are_theirs_throughout_unless_another_is_named(tmp_path):
    campaign = Campaign(POOL, id="id")
    campaign.export(campaign.select(2, labellers=["ann"]), tmp_path / "picks.csv")
    picks = pd.read_csv(path := tmp_path / "picks-ann.csv")
    added = POOL[~POOL["id"].isin(picks["id"])][["id"]]
    pd.concat([picks, added]).assign(nucal_label="cat").to_csv(path, index=False)
    for source, who in [(path, "ann"), (f"bob={path}", "bob")]:
        assert Campaign(POOL, source, id="id").labels.answers == {row: {who: "cat"} for row in range(4)}
    with pytest.raises(InputError, match="both 'bob' and 'cy'"):
        Campaign(POOL, [f"bob={path}", f"cy={path}"], id="id")


def test_a_labeller_s_conflict_names_them_and_the_row(tmp_path):
    files = [f"ann={written(tmp_path / f'{kind}.csv', 'id,label' + chr(10) + 'c,' + kind)}" for kind in "xy"]
    with pytest.raises(InputError, match=r"Row 2 of the pool.*Both are from 'ann'"):
        Campaign(POOL, files, id="id")


def test_a_misspelt_labeller_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="'Ann' and 'ann' count as two"):
        Campaign(POOL, written(tmp_path / "a.csv", "id,by,label\na,ann,x\nb,Ann,x\n"), id="id", who="by")
    campaign = Campaign(X)
    campaign.tell([0, 1], ["cat", "dog"], who=["bob", "rater1"])
    with pytest.warns(UserWarning, match="count as two") as caught:
        campaign.select(3, labellers=["bobb", "rater1", "rater2"], strategy="random")
    assert [str(one.message)[:16] for one in caught if "as two" in str(one.message)] == ["'bobb' and 'bob'"]
