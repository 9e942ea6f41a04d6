"""A search from end to end, as its user meets it."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import nucal
from nucal import InputError

X = np.random.default_rng(0).normal(size=(300, 3))
Y = np.where(X[:, 0] > 1, "rare", np.where(X[:, 1] > 0, "a", "b"))


def test_a_campaign_stops_early_with_its_recall_and_says_the_same_from_its_file(tmp_path):
    campaign = nucal.Campaign(X)
    while not (search := campaign.assess(find="rare", recall=0.9)).can_stop:
        rows = campaign.select(20, find="rare").indices
        campaign.tell(rows, Y[rows])
    assert search.found >= 0.9 * (Y == "rare").sum()
    assert search.unread >= 80
    campaign.save(tmp_path / "picks.csv")
    picks = pd.read_csv(tmp_path / "picks.csv", dtype=str).sample(frac=1, random_state=0)
    picks.to_csv(tmp_path / "shuffled.csv", index=False)
    picks.drop(columns="nucal_order").to_csv(tmp_path / "unordered.csv", index=False)
    shuffled, unordered = (
        nucal.Campaign(X, tmp_path / f"{name}.csv").assess(find="rare", recall=0.9)
        for name in ("shuffled", "unordered")
    )
    assert shuffled.summary() == search.summary()
    assert (unordered.can_stop, unordered.found) == (False, search.found)


@pytest.mark.parametrize(("typed", "is_doubted"), [("inlcude", True), ("Yes", True), ("duplicate", False)])
def test_a_mistyped_find_is_no_reason_to_stop(typed, is_doubted, tmp_path):
    campaign, truth = nucal.Campaign(X), np.where(Y == "rare", "include", "exclude")
    while not campaign.assess(find="include", recall=0.9).can_stop:
        rows = campaign.select(20, find="include").indices
        campaign.tell(rows, truth[rows])
    with warnings.catch_warnings(action="ignore"):
        campaign.tell(campaign.select(1, find="include").indices, [typed])
        search = campaign.assess(find="include", recall=0.9)
    assert search.can_stop != is_doubted
    assert (f"{typed!r} is the label of 1 row, and may mean 'include'" in search.summary()[1]) == is_doubted
    campaign.save(path := tmp_path / "picks.csv")
    assert nucal.Campaign(X, path, rename={typed: "other"}).assess(find="include", recall=0.9).can_stop


@pytest.mark.parametrize(
    ("find", "labels"), [("<b>$x^", ["<b>$x^", "no", "no"]), ("lowest", [2.5, 0.5, 1.5])]
)
def test_the_report_draws_the_curve_and_escapes_the_class(find, labels, tmp_path):
    campaign = nucal.Campaign(X[:30])
    campaign.tell([0], labels[:1])
    campaign.tell(campaign.select(3, find=find).indices, labels)
    campaign.report(campaign.assess(find=find), tmp_path / "search.html")
    page = (tmp_path / "search.html").read_text("utf-8")
    assert page.count("data:image/png") == 1
    assert "<b>" not in page


def test_a_simulated_search_counts_only_labelled_rows(tmp_path):
    labels = np.where(np.arange(300) < 200, Y, None)
    campaign = nucal.Campaign(pd.DataFrame(X).assign(kind=labels), "kind")
    result = campaign.compare(find="rare", repeats=2)
    assert (result.pool_size, result.sought) == (200, (labels == "rare").sum())
    assert (result.found[:, 59] >= 0.9 * result.sought).all()
    assert "The stopping rule said stop" in str(result)
    assert result.to_frame()["found"].tolist() == result.found[:, result.budgets - 1].ravel().tolist()
    campaign.report(result, tmp_path / "search.html")
    assert "Sought rows found" in (tmp_path / "search.html").read_text("utf-8")


def test_a_simulated_search_for_the_best_measurements():
    result = nucal.compare(X, X[:, 0] + X[:, 1], find="lowest", budgets=[20, 60], rounds=3, repeats=1)
    assert (result.sought, result.stops, result.found.shape) == (30, None, (1, 60))
    assert result.found[0, -1] >= 27


@pytest.mark.parametrize(
    ("options", "message"), [({"find": "zzz"}, "tells no rows"), ({"budgets": 301}, "300")]
)
def test_a_simulation_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        nucal.compare(X, Y, **{"find": "rare"} | options)


@pytest.mark.parametrize(
    ("find", "labels", "listed"),
    [("a", ["b", "a", "b", "a"], [1, 3]), ("lowest", [2.5, 9.5, 0.5, 4.5], [2, 0, 3, 1])],
)
def test_the_report_lists_what_was_found(find, labels, listed, tmp_path):
    campaign = nucal.Campaign(np.arange(20.0)[:, None])
    campaign.tell(range(4), labels)
    campaign.report(campaign.assess(find=find), tmp_path / "search.html")
    page = (tmp_path / "search.html").read_text("utf-8")
    assert list(map(int, re.findall(r"<tr><td>(\d+)</td>", page))) == listed
