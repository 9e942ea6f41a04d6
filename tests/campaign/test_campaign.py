import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_tools import fill, flats, messages, read, write

import nucal
from nucal import Campaign, Encoder, InputError
from nucal.features import planning
from nucal.messages import TableWarning, worded

X = np.random.default_rng(0).normal(size=(80, 2)) + np.repeat([[0, 0], [6, 6]], 40, axis=0)
Y = np.repeat([0, 1], 40)


@pytest.fixture
def frame():
    """A shuffled frame, whose index values are also valid positions."""
    return pd.DataFrame({"ref": [f"r{i}" for i in range(80)], "a": X[:, 0], "b": X[:, 1]}).sample(
        frac=1, random_state=1
    )


def test_two_rounds_in_python_give_the_files_of_the_commands(run):
    rows, rents = flats()
    write("flats.csv", rows, delimiter=";")
    common = "flats.csv --id ref --task regression --ignore agent"
    run(f"select {common} --budget 12 --holdout 8 -o one.csv --report one.html")
    run(f"select {common} --budget 6 --adaptive --labels {fill('one.csv', rents, 'done1.csv')} -o two.csv")
    run(f"predict {common} --labels done1.csv {fill('two.csv', rents, 'done2.csv')} -o rents.csv")

    campaign = Campaign("flats.csv", id="ref", task="regression", encoder=Encoder(ignore="agent"))
    for name, options in {
        "one": {"budget": 12, "holdout": 8},
        "two": {"budget": 6, "adaptive": True},
    }.items():
        selection = campaign.select(**options)
        campaign.export(selection, f"py_{name}.csv")
        if name == "one":
            campaign.report(selection, "py_one.html")
        pending = campaign.labels.pending
        campaign.tell(pending, np.array(rents)[pending])
    campaign.export(campaign.predict(), "py_rents.csv")
    for name in ("one.csv", "one.html", "two.csv", "rents.csv"):
        assert Path(f"py_{name}").read_bytes() == Path(name).read_bytes(), name


def test_every_row_is_in_one_state_and_a_saved_campaign_opens_the_same():
    campaign = Campaign(X)
    first = campaign.select(6, holdout=4)
    assert campaign.labels.pending.tolist() == sorted([*first.indices, *first.holdout])
    campaign.tell(first.indices, [*Y[first.indices[:4]], "?", None])
    campaign.tell(first.holdout[0], Y[first.holdout[0]])
    second = campaign.select(3)
    campaign.save("all.csv")
    for labels in (campaign.labels, Campaign(X, "all.csv").labels):
        assert labels.values == {row: Y[row] for row in [*first.indices[:4], first.holdout[0]]}
        assert labels.unlabellable.tolist() == [first.indices[4]]
        assert labels.holdout.tolist() == sorted(first.holdout)
        assert labels.pending.tolist() == sorted([first.indices[5], *first.holdout[1:], *second.indices])
        assert labels.asked == campaign.labels.asked
    lines = read("all.csv")
    assert [(line["nucal_round"], line["nucal_order"]) for line in lines[9:11]] == [("1", "10"), ("2", "11")]
    assert [line["nucal_chance"] for line in lines] == [""] * 6 + ["0.05"] * 4 + [""] * 3


def test_a_label_changes_only_on_request_and_a_refusal_records_nothing():
    campaign = Campaign(X)
    campaign.tell([0, 1], ["cat", "dog"])
    campaign.tell(0, "Cat")
    with pytest.raises(InputError, match="replace=True"):
        campaign.tell([2, 0], ["cat", "dog"])
    assert campaign.labels.values == {0: "cat", 1: "dog"}
    campaign.tell([0, 1], ["dog", None], replace=True)
    assert (campaign.labels.values, campaign.labels.pending.tolist()) == ({0: "dog"}, [1])


def test_saving_never_loses_what_the_campaign_lacks():
    campaign = Campaign(X)
    campaign.select(4)
    campaign.save("all.csv")
    campaign.save("all.csv")
    reopened = Campaign(X, "all.csv")
    reopened.select(2)
    reopened.save("all.csv")
    assert [path.name for path in Path().iterdir()] == ["all.csv"]
    fill("all.csv", Y)
    for stale in (campaign, reopened):
        with pytest.raises(InputError, match="force=True"):
            stale.save("all.csv")
    with pytest.warns(TableWarning, match="kept as all.csv.bak"):
        campaign.save("all.csv", force=True)
    assert len(Campaign(X, "all.csv.bak").labels.known) == 6


@pytest.mark.parametrize("id", [None, "ref"])
def test_frames_keep_their_index_and_labels_come_by_id(frame, id):
    truth = pd.Series(Y, index=range(80) if id is None else [f"r{i}" for i in range(80)])
    campaign = Campaign(frame, truth.iloc[::9], id=id)
    predicted = campaign.predict().to_frame()
    assert predicted.index.equals(frame.index)
    assert predicted["ref"].tolist() == frame["ref"].tolist()
    assert predicted["nucal_prediction"].sort_index().tolist() == Y.tolist()
    selection = campaign.select(5, holdout=2)
    picks = selection.to_frame()
    assert picks.index.tolist() == frame.index[[*selection.indices, *selection.holdout]].tolist()
    assert picks["nucal_holdout"].tolist() == [False] * 5 + [True] * 2
    assert picks["a"].equals(frame["a"][picks.index])


def test_index_values_given_as_positions_draw_a_warning(frame):
    labels = pd.Series(Y).iloc[::9]
    for rows in (labels.index, labels.index.tolist()):
        with pytest.warns(TableWarning, match="read as positions"):
            nucal.predict(frame, rows, labels)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TableWarning)
        nucal.predict(frame.sort_index(), labels.index, labels)
        nucal.predict(frame, frame.index.get_indexer(labels.index), labels)


def test_results_print_in_a_line_and_pickle(frame):
    campaign = Campaign(frame)
    selection = campaign.select(30)
    campaign.tell(selection.indices, Y[frame.index[selection.indices]])
    prediction = campaign.predict()
    for thing in (
        campaign,
        campaign.labels,
        selection,
        prediction,
        campaign.assess(),
        nucal.reweight(X, range(30)),
    ):
        assert len(repr(thing)) < 130
        assert "\n" not in repr(thing)
    for result in (selection, prediction):
        assert (
            pickle.loads(pickle.dumps(result)).to_frame()["nucal_row"].tolist()
            == result.to_frame()["nucal_row"].tolist()
        )


def test_the_features_are_made_once(frame, monkeypatch):
    fits, fit = [], planning.fit
    monkeypatch.setattr(planning, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    campaign = Campaign(frame, pd.Series(Y).iloc[::9])
    campaign.select(3), campaign.predict(), campaign.select(3, adaptive=True), campaign.assess()
    assert len(fits) == 1


def test_other_flags_are_pointed_out_and_never_obeyed(run):
    rows, topics = messages(40)
    write("pool.csv", [{**row, "my size": size} for size, row in enumerate(rows)])
    run("select pool.csv --budget 9 --ignore 'my size' --no-scale -o picks.csv")
    fill("picks.csv", topics)
    assert "were made" not in run("predict pool.csv --labels picks.csv --no-scale --ignore 'MY SIZE'").err
    said = run("predict pool.csv --labels picks.csv --no-scale --text text").err
    assert "with --ignore 'my size', which is missing here, and without --text text" in said
    write("picks.csv", [{**row, "nucal_flags": "--embed some/model"} for row in read("picks.csv")])
    said = run("predict pool.csv --labels picks.csv").err
    assert "with --embed some/model, which is missing" in said
    assert "TF-IDF" in said
    with pytest.warns(TableWarning, match=r"with Encoder\(embed='some/model'\)"):
        Campaign("pool.csv", "picks.csv")


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Say which: --decimal point.", "Say which: Campaign(decimal='point')."),
        (
            "The pool's '--id' cell; add --force or --no-header.",
            "The pool's '--id' cell; add force=True or Campaign(header=False).",
        ),
        ("Add --holdout N, or --ignore it.", "Add holdout=N, or Encoder(ignore=...) it."),
        ("Wrote a--b and x/--y.", "Wrote a--b and x/--y."),
    ],
)
def test_messages_name_keywords_and_leave_users_text_alone(message, in_python):
    assert worded(message) == str(InputError(message)) == in_python


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: Campaign(X, [0, 1, 1]), "use tell"),
        (lambda: Campaign(X, pd.Series(["a"], index=["r1"])), "name it with id="),
        (lambda: Campaign(X, encoder="tfidf"), "Pass a nucal.Encoder"),
        (lambda: Campaign(X).export(nucal.select(X, 2), "a.csv"), "not from this campaign"),
        (lambda: Campaign(X).select(70, holdout=20), "budget=... and holdout=... add up to 80"),
        (lambda: Campaign(X).assess(), "nothing to assess"),
    ],
)
def test_bad_input_names_the_cure(call, cure):
    with pytest.raises(InputError, match=cure):
        call()


def test_columns_that_were_left_out_for_their_role_are_missed_later(run):
    write("pool.csv", [{"x": x, "price": 1 + i % 3, "ok": "yes" * (i % 2)} for i, x in enumerate(X[:, 0])])
    common = "pool.csv --budget 6 --cost price --candidates ok"
    run(f"select {common} -o picks.csv")
    assert "were made" not in run(f"select {common} --labels {fill('picks.csv', Y)}").err
    assert (
        "with --ignore ok --ignore price, which is missing" in run("predict pool.csv --labels picks.csv").err
    )


def test_a_campaign_comes_back_from_its_file_or_a_pickle_with_classes_of_the_same_value():
    campaign = Campaign(X)
    campaign.save("none.csv")
    assert not Campaign(X, "none.csv").labels.asked
    campaign.tell(range(0, 80, 8), Y[::8].astype(float))
    campaign.save("all.csv")
    for other in (Campaign(X, "all.csv"), pickle.loads(pickle.dumps(campaign))):
        assert (other.predict().predictions == Y).all()


def test_told_labels_are_renamed_as_those_of_files_are():
    campaign = Campaign(X, {0: 5, 1: 1}, rename={5: 1}, unlabelled=-1)
    campaign.tell([2, 3, 4], [5, -1, 0])
    assert (campaign.labels.values, campaign.labels.pending.tolist()) == ({0: 1, 1: 1, 2: 1, 4: 0}, [3])


def test_labels_that_began_in_a_column_are_found_from_the_saved_file_alone(frame):
    frame["kind"] = ["a", "b"] * 4 + [None] * 72
    campaign = Campaign(frame, "kind")
    campaign.tell(campaign.select(3).indices, ["a"] * 3)
    campaign.save("all.csv")
    with pytest.warns(TableWarning, match=r"Encoder\(ignore=\['kind'\]\)"):
        assert Campaign(frame, "all.csv").labels.values == campaign.labels.values


def test_a_series_of_costs_goes_by_its_index_and_a_budget_must_buy_a_row(frame):
    costs = pd.Series(1 + 8.0 * (np.arange(80) % 2))
    picks = Campaign(frame).select(10, cost=costs)
    assert picks.spent == costs[picks.to_frame().index].sum() <= 10
    with pytest.raises(InputError, match="does not match the pool's"):
        Campaign(frame).select(10, cost=costs[1:])
    with pytest.raises(InputError, match="the cheapest costs 1"):
        Campaign(frame).select(0.5, cost=costs)


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_a_list_of_strings_is_a_pool_of_texts(kind):
    texts = [
        f"I {verb} my {thing} today"
        for verb in ("lost", "found", "broke")
        for thing in ("card", "pin", "phone")
    ]
    frame, topics = pd.DataFrame({"message": texts}), [text.split()[1] for text in texts]
    assert nucal.select(kind(texts), 3).indices.tolist() == nucal.select(frame, 3).indices.tolist()
    for pool in (kind(texts), frame):
        campaign = nucal.Campaign(pool)
        campaign.tell(range(9), topics)
        assert campaign.predict(on=kind(["so I broke it"])).predictions.tolist() == ["broke"]


def test_a_list_of_texts_may_have_gaps_but_cannot_stand_for_several_columns():
    texts = ["the card is lost", None, "my pin is wrong", float("nan"), "a fee was charged"]
    assert len(nucal.Campaign(texts).select(4).to_frame()["text"]) == 4
    with pytest.raises(nucal.InputError, match="lacks the column 'message', 'size'"):
        nucal.select(pd.DataFrame({"message": texts, "size": [3, 1, 4, 1, 5]}), 1, target=texts)


def test_assess_and_predict_give_the_same_scores():
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = np.sign(X[:, 0]) + X[:, 1]
    y[:40:3] = np.nan
    campaign = nucal.Campaign(X)
    held = campaign.select(0, holdout=10).holdout
    rows = np.union1d(held, np.arange(40))
    campaign.tell(rows, [None if np.isnan(value) else value for value in y[rows]])
    found, predicted = campaign.assess(), campaign.predict()
    assert (found.holdout, found.leave_one_out) == (predicted.holdout, predicted.leave_one_out)
    assert sorted(found.rows) == campaign.labels.covered.tolist() != found.rows.tolist()
