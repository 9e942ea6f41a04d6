"""The way to a guarantee, as users take it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nucal
from nucal.certify import audit
from nucal.certify.outlook import Outlook
from nucal.kernels import Gaussian
from nucal.messages import TableWarning
from nucal.models import scores

FIXTURES = Path(__file__).with_name("fixtures")
SIZE = 500
INTERVAL, WRONG = (0, 45), [97, 167, 196, 208, 368, 371, 472]  # Of the stored audit.


def points():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(-999, 1000, (SIZE, 2)), columns=["x", "y"])
    return frame, np.where(frame.x + rng.normal(0, 60, SIZE) > 0, "east", "west")


POOL, TRUTH = points()


def campaign_on(pool=POOL, labels=(), bandwidth=1.0, **options):
    return nucal.Campaign(pool, labels, kernel=Gaussian(bandwidth), **options)


def label(campaign, count=20, accuracy=0.9, truth=TRUTH):
    rows = campaign.select(count, accuracy=accuracy).indices
    campaign.tell(rows, truth[rows])
    return rows


def finish(campaign, accuracy=0.9, truth=TRUTH):
    while not (found := campaign.assess(accuracy=accuracy)).can_stop:
        label(campaign, 20, accuracy, truth)
    return found


def stored():
    """Return the picks of a finished audit, as the first release with audits wrote them."""
    return pd.read_csv(FIXTURES / "audit_v1.csv", dtype=str, keep_default_na=False)


def reopened(picks, pool=POOL, **options):
    picks.to_csv("picks.csv", index=False)
    return campaign_on(pool, "picks.csv", **options)


def step_of(picks):
    return picks.nucal_audit.str.extract(r"a1-1\.(\d+)")[0].astype(float)


@pytest.mark.parametrize(
    "truth", [TRUTH, TRUTH == "east", (TRUTH == "east") + 1], ids=["text", "bool", "int"]
)
def test_labelling_what_is_asked_ends_with_a_guarantee_that_a_restart_keeps(truth):
    campaign = campaign_on(task="classification")
    found = finish(campaign, truth=truth)
    final = campaign.predict().final
    assert found.labelled < 150
    assert found.wrong_interval[0] <= np.sum(final != truth) <= found.wrong_interval[1] <= 50
    assert (found.more_checks, found.checks_for[0.99] > found.checks_for[0.98] > 0) == (0, True)
    assert f"at most {found.wrong_interval[1]} of the final labels are wrong" in found.methods
    campaign.save("picks.csv")
    later = campaign_on(labels="picks.csv", bandwidth=0.05, seed=7)
    assert later.assess(accuracy=0.9).wrong_interval == found.wrong_interval
    assert [str(name).lower() for name in later.predict().final] == [str(name).lower() for name in final]


def test_a_stored_audit_gives_its_verdict_and_its_labels_whatever_the_model():
    campaign = reopened(stored(), bandwidth=0.02)
    found, prediction = campaign.assess(accuracy=0.9), campaign.predict()
    assert (found.can_stop, found.wrong_interval) == (True, INTERVAL)
    assert np.flatnonzero(prediction.final != TRUTH).tolist() == WRONG
    assert np.sum(prediction.predictions != prediction.final) > 20
    assert "At least 91% of them are right" in prediction.notes[-1]
    assert np.array_equal(campaign.predict(model="svm").final, prediction.final)


def test_before_an_audit_only_the_unlabelled_rows_bound_the_errors():
    campaign = campaign_on()
    assert campaign.assess(accuracy=0.9).wrong_interval == (0, SIZE)
    label(campaign)
    found = campaign.assess(accuracy=0.9)
    assert (found.can_stop, found.wrong_interval, found.methods) == (False, (0, SIZE - 20), "")
    campaign.tell(np.arange(450), TRUTH[:450])
    assert campaign.assess(accuracy=0.9).can_stop


@pytest.mark.parametrize(
    "pool",
    [POOL[::-1].reset_index(drop=True), pd.concat([POOL, POOL + 1], ignore_index=True), "one cell"],
    ids=["sorted", "grown", "edited"],
)
def test_a_changed_pool_withdraws_the_guarantee_and_a_new_audit_restores_it(pool):
    if isinstance(pool, str):
        pool = POOL.copy()
        pool.loc[min(set(range(SIZE)) - set(stored().nucal_row.astype(int))), "x"] += 1
    campaign = reopened(stored(), pool)
    found = campaign.assess(accuracy=0.9)
    assert not found.can_stop
    assert "The pool has changed since audit 1" in " ".join(found.summary())
    truth = np.where(pool.x > 0, "east", "west")
    with pytest.warns(TableWarning, match="The pool has changed"):
        assert finish(campaign, truth=truth)._audit.number == 2


def test_a_new_column_or_other_features_change_nothing():
    campaign = reopened(stored(), POOL.assign(note="new"), encoder=nucal.Encoder(ignore=["note"]))
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL


def test_the_audit_follows_a_renamed_class():
    campaign = reopened(stored(), rename={"east": "right"})
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL
    assert set(campaign.predict().final) == {"right", "west"}


@pytest.mark.parametrize(("answer", "said"), [("", "rows skipped"), ("?", "rows marked ?"), (None, "Do not")])
def test_audited_rows_that_are_skipped_refused_or_corrected_count_as_wrong(answer, said):
    picks = stored()
    lines = picks.index[step_of(picks) == 1][:12]
    other = picks.nucal_label[lines].map({"east": "west", "west": "east"})
    picks.loc[lines, "nucal_label"] = other if answer is None else answer
    found = reopened(picks).assess(accuracy=0.9)
    assert not found.can_stop
    assert said in " ".join(found.summary())


@pytest.mark.parametrize("damage", ["missing", "cut short", "two versions"])
def test_a_lost_round_ends_the_audit_there(damage):
    picks = stored()
    second = step_of(picks) == 2
    if damage == "missing":
        picks = picks[~second]
    elif damage == "cut short":
        picks.loc[second, "nucal_audit"] = picks.nucal_audit[second].str[:200]
    else:
        picks.loc[second.idxmax(), "nucal_audit"] = picks.nucal_audit.iloc[-1].replace("a1-1.4", "a1-1.2")
    found = reopened(picks).assess(accuracy=0.9)
    assert not found.can_stop
    assert "Round 2 of audit 1 is missing, damaged or there in two versions" in " ".join(found.summary())


def test_a_round_counts_only_after_the_very_round_that_it_followed():
    picks = stored()
    other = reopened(picks[~(step_of(picks) > 1)], seed=1)
    label(other, 12)
    other.save("other.csv")
    picks[step_of(picks) > 2].to_csv("later.csv", index=False)
    found = campaign_on(labels=["other.csv", "later.csv"]).assess(accuracy=0.9)
    assert len(found._audit.steps) == 2
    assert "Round 3 of audit 1" in " ".join(found.summary())


def test_the_last_file_alone_is_no_guarantee_and_predict_says_so():
    campaign = reopened(stored()[step_of(stored()) > 2])
    assert not campaign.assess(accuracy=0.9).can_stop
    with pytest.warns(TableWarning, match="Round 1 of audit 1 is missing.*nucal_final may not be"):
        campaign.predict()


def test_more_rounds_keep_what_was_shown_and_a_higher_goal_is_reached_too():
    campaign = reopened(stored())
    label(campaign)
    campaign.tell(rows := campaign.select(10, holdout=5).holdout, TRUTH[rows])
    campaign.tell(rows := campaign.labels.pending, TRUTH[rows])
    assert campaign.assess(accuracy=0.9).can_stop
    assert set(np.flatnonzero(campaign.predict().final != TRUTH)) <= set(WRONG)
    assert finish(campaign, 0.96).wrong_interval[1] <= 20


def test_guesses_alone_are_audited_and_never_count_as_labels():
    sure = np.abs(POOL.x) / 2000 + 0.5
    pool = pd.DataFrame({"guess": np.where(POOL.x > 0, "East.", "West"), "sure": sure})
    campaign = nucal.Campaign(pool, guess="guess", confidence="sure")
    assert campaign.assess(accuracy=0.9).wrong_interval == (0, SIZE)
    found = finish(campaign)
    assert np.sum(campaign.predict().final != TRUTH) <= found.wrong_interval[1]
    assert found.labelled <= 120


def test_labellers_count_by_their_plain_vote_and_a_tie_is_no_label():
    picks = stored()
    lines = picks.index[step_of(picks) == 1]
    picks.loc[lines, "nucal_label"], rows = "", picks.nucal_row[lines].astype(int).tolist()
    campaign = reopened(picks)
    campaign.tell(rows, TRUTH[rows], who="a")
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL
    campaign.tell(rows, np.where(TRUTH[rows] == "east", "west", "east"), who="b")
    found = campaign.assess(accuracy=0.9)
    assert not found.can_stop
    assert "12 rows skipped or tied" in " ".join(found.summary())
    campaign.tell(rows, TRUTH[rows], who="c")
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL
    assert np.flatnonzero(campaign.predict().final != TRUTH).tolist() == WRONG


def test_rows_whose_lines_were_deleted_count_as_wrong_and_are_asked_for_again():
    picks = stored()
    gone = [0, 1, *picks.index[step_of(picks) == 1][:6]]
    campaign = reopened(picks.drop(index=gone))
    assert campaign.assess(accuracy=0.9).wrong_interval[1] > INTERVAL[1] + 8
    assert set(label(campaign, 8).tolist()) == set(picks.nucal_row[gone].astype(int))
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL


@pytest.mark.parametrize("picks", [0, 20])
def test_a_holdout_gives_a_range_before_the_audit_but_no_leave_to_stop(picks):
    campaign = campaign_on()
    campaign.select(picks, holdout=80, strategy="random")
    campaign.tell(campaign.labels.pending, TRUTH[campaign.labels.pending])
    found = campaign.assess(accuracy=0.8)
    low, high = map(int, re.search(r"\((\d+) to (\d+) by the holdout", found.summary()[2]).groups())
    assert low <= np.sum(campaign.predict().final != TRUTH) <= high < 100
    assert low <= found.wrong <= high
    assert (found.can_stop, found.wrong_interval) == (False, (0, SIZE - 80 - picks))


@pytest.mark.parametrize(("errors", "held"), [(10, 30), (50, 100), (150, 30), (150, 300)])
def test_the_range_from_a_holdout_covers(errors, held):
    labels, covered = campaign_on(labels=pd.Series(TRUTH[:held])).labels, []
    for seen in np.random.default_rng(0).hypergeometric(errors, SIZE - errors, held, 1000):
        score = scores.accuracy(np.arange(held) < seen, np.zeros(held, int), "holdout")
        low, high = Outlook(labels, SIZE, np.arange(held, SIZE), None, None, 0, score).likely
        covered.append(low <= errors - seen <= high)
    assert np.mean(covered) > 0.935


def test_the_range_from_a_holdout_allows_for_errors_that_later_picks_mended():
    labels = campaign_on(labels=pd.Series(TRUTH[:200])).labels
    # A fifth of the pool was wrong. The holdout met 20 of those 100 rows, and the picks met 70.
    held, picked = (scores.accuracy(np.arange(100) < n, np.zeros(100, int), "holdout") for n in (20, 70))
    low, high = Outlook(labels, SIZE, np.arange(200, SIZE), None, None, 0, held, picked).likely
    assert low <= 10 <= high


@pytest.mark.parametrize("count", [120, 460])
def test_labels_of_one_class_are_named_as_the_reason_for_having_no_model(count):
    found = campaign_on(labels=pd.Series(["east"] * count)).assess(accuracy=0.9)
    assert found.can_stop == (count == 460)
    assert found.summary()[-1].startswith(f"All {count} labels are of one class")


def test_a_holdout_alone_is_a_start():
    campaign = campaign_on()
    campaign.tell(rows := campaign.select(0, holdout=60).holdout, TRUTH[rows])
    assert campaign.assess(accuracy=0.9).wrong < 60


def test_labels_that_are_no_longer_taken_as_classes_leave_the_audit_with_a_warning():
    picks = stored().replace({"nucal_label": {"east": "1", "west": "2"}})
    assert reopened(picks, task="classification").assess(accuracy=0.9).wrong_interval == INTERVAL
    with pytest.warns(TableWarning, match="nucal_final may not be"):
        assert len(set(reopened(picks, task="regression").predict().final)) > 2


def test_a_later_format_is_refused():
    picks = stored()
    with pytest.raises(nucal.InputError, match="Upgrade nucal"):
        reopened(picks.assign(nucal_audit=picks.nucal_audit.str.replace("a1-", "a2-"))).assess(accuracy=0.9)


def test_a_long_record_is_spread_over_the_lines_of_its_round(monkeypatch):
    monkeypatch.setattr(audit, "_MOST_CHARACTERS", 300)
    campaign = reopened(stored()[step_of(stored()).isna()])
    with pytest.raises(nucal.InputError, match=r"stores the audit's labels .* Use budget=\d+ or more"):
        campaign.select(1, accuracy=0.9)
    assert finish(campaign).labelled < 150
    assert max(len(how.audit or "") for how in campaign.labels.asked.values()) < 320


def test_rows_that_may_not_be_picked_count_as_wrong():
    campaign = campaign_on(candidates=np.arange(400))
    with pytest.warns(TableWarning, match="90% allows 50 wrong labels, and 100 rows"):
        label(campaign, 400)
    assert campaign.assess(accuracy=0.9).wrong_interval == (0, 100)


def test_an_audit_that_shows_the_model_to_be_poor_gives_way_to_a_better_one():
    truth = np.where(POOL.y > 300, "north", TRUTH)
    campaign, known = campaign_on(), np.flatnonzero(POOL.y < 300)[:60]
    campaign.tell(known, np.where(POOL.x[known] > 0, "east", "west"))
    found = finish(campaign, truth=truth)
    assert np.sum(campaign.predict().final != truth) <= found.wrong_interval[1] <= 50
    assert found.labelled < 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accuracy": 95}, "The accuracy is 95"),
        ({"accuracy": 0.9, "holdout": 5}, "Leave out holdout"),
        ({"accuracy": 0.9, "find": "east"}, "Leave out find"),
        ({"accuracy": 0.9, "strategy": "random"}, "Leave out strategy"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(nucal.InputError, match=message):
        campaign_on().select(5, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "regression"}, "measurements"),
        ({"tags": True}, "tags"),
        ({"properties": ["a"]}, "properties"),
    ],
)
def test_only_classes_can_be_guaranteed(options, message):
    campaign = campaign_on(**options)
    for call in (lambda: campaign.select(5, accuracy=0.9), lambda: campaign.assess(accuracy=0.9)):
        with pytest.raises(nucal.InputError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_commands_carry_an_audit_from_file_to_file(run, suffix):
    POOL.to_csv("pool.csv", index=False)
    picks = stored()
    picks[~(step_of(picks) > 1)].to_csv("first.csv", index=False)
    assert "Do not stop yet" in run("assess pool.csv --labels first.csv --accuracy 0.9").out
    said = run(f"select pool.csv --labels first.csv --accuracy 0.9 --budget 100 -o next.{suffix}").err
    assert "go on with the audit" in said
    kind = {"xlsx": "excel"}.get(suffix, suffix)
    more = getattr(pd, f"read_{kind}")(f"next.{suffix}", **{"engine": "calamine"} if suffix == "xlsx" else {})
    more["nucal_label"] = TRUTH[more.nucal_row]
    getattr(more[::-1], f"to_{kind}")(f"next.{suffix}", index=False)
    given = f"pool.csv --labels next.{suffix} --labels first.csv"
    assert "You can stop: at least 90% of the 500" in run(f"assess {given} --accuracy 0.9").out
    run(f"predict {given} -o final.csv")
    assert set(np.flatnonzero(pd.read_csv("final.csv").nucal_final != TRUTH)) <= {
        *WRONG,
        *picks.nucal_row.astype(int),
    }


def test_label_studio_carries_an_audit():
    campaign = reopened(stored())
    campaign.save("tasks.json")
    tasks = json.loads(Path("tasks.json").read_text("utf-8"))
    for task in tasks:
        choice = {"type": "choices", "value": {"choices": [TRUTH[int(task["data"]["nucal_row"])]]}}
        task["annotations"] = [{"result": [{"from_name": "label", "to_name": "text", **choice}]}]
    Path("export.json").write_text(json.dumps(tasks), "utf-8")
    assert campaign_on(labels="export.json").assess(accuracy=0.9).wrong_interval == INTERVAL


def test_a_copy_without_the_audit_s_column_hides_nothing():
    stored().drop(columns="nucal_audit").to_csv("copy.csv", index=False)
    campaign = campaign_on(labels=["copy.csv", FIXTURES / "audit_v1.csv"])
    assert campaign.assess(accuracy=0.9).wrong_interval == INTERVAL


def test_the_report_holds_the_paragraph_for_a_paper(run):
    POOL.to_csv("pool.csv", index=False)
    shutil.copy(FIXTURES / "audit_v1.csv", "picks.csv")
    run("assess pool.csv --labels picks.csv --accuracy 0.9 --report report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert f"at most {INTERVAL[1]} of the final labels are wrong" in page
    assert "<img" in page
