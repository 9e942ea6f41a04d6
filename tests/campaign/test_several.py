import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_tools import read, write

import nucal
from nucal.features.plan import Plan

X = np.random.default_rng(0).normal(size=(120, 2))
POOL = pd.DataFrame(X, columns=["x", "y"])
TAGS = [frozenset(name for name, value in zip(("east", "north"), row, strict=True) if value > 0) for row in X]


def test_each_property_has_its_own_gaps_predictions_and_scores(run):
    a, b = (
        np.where(np.arange(120) < 30, 3 * X[:, 0], np.nan),
        np.where(np.arange(120) > 95, 100 + X[:, 1], np.nan),
    )
    POOL.assign(a=a, b=b, c=np.nan).to_csv("pool.csv", index=False)
    outcome = run("predict pool.csv --properties a,b,c --save model.nucal --report page.html")
    for name, truth in {"a": 3 * X[:, 0], "b": 100 + X[:, 1]}.items():
        predicted = np.array([float(row[f"nucal_prediction_{name}"]) for row in outcome.rows])
        assert np.median(abs(predicted - truth)) < 0.1
    assert all(
        words in outcome.err for words in ("Fitted to 30 labels", "Fitted to 24 labels", "Nothing for 'c'")
    )
    loaded = run("predict pool.csv --load model.nucal").rows
    assert [row["nucal_std_b"] for row in loaded] == [row["nucal_std_b"] for row in outcome.rows]
    picks = run("select pool.csv --properties a,b,c --budget 3 --adaptive").rows
    assert list(picks[0])[1:4] == ["nucal_label_a", "nucal_label_b", "nucal_label_c"]


def test_tags_are_predicted_sought_and_counted(run):
    campaign = nucal.Campaign(POOL, tags=True)
    for options in ({"holdout": 20}, {"adaptive": True}):
        campaign.select(15, **options)
        campaign.tell(campaign.labels.pending, [TAGS[row] for row in campaign.labels.pending])
    predictions = campaign.predict()
    assert np.mean([found == tags for found, tags in zip(predictions.tags, TAGS, strict=True)]) > 0.85
    assert predictions["east"].holdout.count == 20
    campaign.export(predictions, "tags.csv")
    assert {row["nucal_prediction"] for row in read("tags.csv")} == {"none", "east", "north", "east; north"}
    estimates = campaign.estimate()
    low, high = estimates["north"].interval[True]
    assert low < np.mean(X[:, 1] > 0) < high
    assert estimates.to_frame()["label"].tolist() == ["east", "east", "north", "north"]
    assert (X[campaign.select(5, find="North").indices, 1] > 0).all()
    assert campaign.assess(find="north").found == sum(X[campaign.labels.known, 1] > 0)


def test_a_search_among_properties_asks_which(run, refused):
    write(
        "pool.csv", [{"x": x, "a": x / 2, "b": 100 - x / 2} for x in range(5)] + [{"x": 9, "a": "", "b": ""}]
    )
    assert "Name just one with --properties" in refused(
        "select pool.csv --properties a,b --find highest --budget 1"
    )
    run("select pool.csv --properties a,b --budget 0 --holdout 1 -o picks.csv")
    assert run("select pool.csv --labels picks.csv --properties b --find highest --budget 0").rows == []
    assessed = run("assess pool.csv --labels picks.csv").out.splitlines()
    assert (assessed[0], assessed.count("b:")) == ("a:", 1)


@pytest.mark.parametrize("select", [nucal.select, lambda pool, *a, **k: nucal.Campaign(pool).select(*a, **k)])
def test_a_column_of_costs_is_no_feature(select):
    costs = np.arange(120) % 3 + 1.0
    expected = select(POOL, 12, cost=costs).indices
    assert select(POOL.assign(price=costs), 12, cost="price").indices.tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")
def test_a_row_that_cannot_be_encoded_gets_no_answer_and_is_not_left_to_read():
    pool, encoder = (
        pd.DataFrame({"s": ["xx(", *("C" * n + "O" for n in range(1, 9))]}),
        nucal.Encoder(smiles="s", skip_bad_rows=True),
    )
    tagged = nucal.Campaign(
        pool, {row: "big" if row > 4 else "none" for row in range(1, 9)}, tags=True, encoder=encoder
    )
    predictions = tagged.predict()
    assert (predictions.tags[0], predictions.cells()["nucal_prediction"][::8]) == (None, ["", "big"])
    assert tagged.assess(find="big").unread == 0
    measured = nucal.Campaign(pool.assign(p=[None, *np.arange(8) / 2]), properties="p", encoder=encoder)
    assert measured.predict().to_frame()["nucal_prediction_p"].isna().tolist() == [True] + [False] * 8


def tagged():
    campaign = nucal.Campaign(POOL.assign(side=np.where(X[:, 0] > 0.5, "far", "near")), tags=True)
    campaign.select(10, holdout=20)
    campaign.tell(rows := campaign.labels.pending, [TAGS[row] for row in rows])
    return campaign


def test_new_rows_are_encoded_once_for_all_the_tags(monkeypatch):
    campaign, new, calls = tagged(), POOL.assign(side="near").head(7), []
    campaign.predict().save("tags.nucal")
    adapted = Plan.adapted
    monkeypatch.setattr(Plan, "adapted", lambda *given: calls.append(1) or adapted(*given))
    direct, loaded = campaign.predict(on=new), nucal.load("tags.nucal").predict(new)
    assert len(calls) == 2
    assert direct.to_frame().equals(loaded.to_frame())
    assert direct.to_frame()["x"].tolist() == X[:7, 0].tolist()


def test_assess_gives_each_tags_scores_without_predicting_the_pool(monkeypatch):
    campaign, sizes = tagged(), []
    scores = [f"  {part.holdout}" for part in campaign.predict().values()]
    module = importlib.import_module("nucal.prediction.result")
    answer = module.answer_pool
    monkeypatch.setattr(module, "answer_pool", lambda pool, by: sizes.append(len(pool)) or answer(pool, by))
    assert set(scores) <= set(campaign.assess().summary())
    assert sizes == []


def test_estimates_of_tags_read_as_one_list_of_shares():
    campaign = tagged()
    found = campaign.estimate(by="side", width=0.1)
    campaign.report(found, "page.html")
    said, page = "\n".join(found.summary()), Path("page.html").read_text("utf-8")
    for name, part in found.items():
        assert f"{name!r:7}  {part.value[True]:.1%} ({part.interval[True][0]:.1%} to " in said
        assert f"{name!r} {part.groups['far'].value[True]:.1%}" in said
        assert f"<td>{name}</td><td>{part.value[True]:.1%}" in page
    assert f"about {max(part.more_labels for part in found.values()):,} more" in said
    assert "False" not in said + page


def test_the_page_of_estimates_has_a_table_for_each_property():
    campaign = nucal.Campaign(POOL, properties=["size", "side"])
    rows = campaign.select(0, holdout=20).holdout
    campaign.tell(rows, [{"size": x + 50, "side": "up" if y > 0 else "down"} for x, y in X[rows]])
    found = campaign.estimate(by=np.arange(120) % 2)
    campaign.report(found, "page.html")
    page = Path("page.html").read_text("utf-8")
    assert f"<td>up</td><td>{found['side'].value['up']:.1%}" in page
    assert "mean of size" in page
    assert page.count("<table>") == 4


def test_a_tag_that_no_row_has_is_named_as_such():
    campaign = nucal.Campaign(X, tags=True, classes=["left", "never"])
    campaign.tell(range(20), [{"left"} if x < 0 else set() for x, _ in X[:20]])
    assert "Nothing for 'never': no labelled row has this tag." in " ".join(campaign.predict().summary())
