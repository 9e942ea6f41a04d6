"""The best label from several answers, and what must never rest on it."""

import numpy as np
import pytest
from team_tools import NAMES, answers_to, blobs, told

import nucal
from nucal.models.answers import Opinions
from nucal.models.sources import ClassConsensus

X, Y = blobs(150)
ANSWERS = answers_to(Y, np.random.default_rng(1))
GIVEN = (np.arange(150)[:, None] // 3 % 3 == np.arange(3)) | (np.arange(150)[:, None] < 30)


def test_the_consensus_is_bayes_rule_and_a_gain_is_an_expected_fall_in_impurity():
    logs, answers = (
        np.log(np.random.default_rng(0).dirichlet(np.ones(3), 150)),
        np.where(GIVEN, ANSWERS, np.nan),
    )
    found = ClassConsensus.fit(Opinions(answers, 0 * ANSWERS), logs, np.full(150, np.nan))
    for row in (0, 40):
        said = [found.confusions[who, ANSWERS[row, who]] for who in np.flatnonzero(GIVEN[row])]
        joint = found.trust(logs)[row] * np.prod(said, axis=0)
        assert found.chances[row] == pytest.approx(joint / joint.sum(), abs=0.01)
    now = found.chances[40]
    after = sum((now @ own) * np.sum((now * own / (now @ own)) ** 2) for own in found.confusions[1])
    assert found.gains(found.chances)[40, 1] == pytest.approx(after - now @ now)
    assert found.trust(logs).max(axis=1).mean() < 0.45  # This model knows nothing.


@pytest.mark.parametrize("kernel", [None, "gaussian"])
def test_the_model_mends_a_careless_labeller_but_never_a_ruling_or_the_vote(kernel, tmp_path):
    campaign = told(X, ANSWERS, GIVEN, kernel=kernel)
    campaign.tell(149, 0)
    votes, prediction = dict(campaign.labels.values), campaign.predict()
    voted = np.array(campaign.labels.of(range(150)))
    assert np.sum(prediction.final != Y) < np.sum(voted != Y) / 3
    assert (prediction.final[149], campaign.labels.values) == (0, votes)
    assert prediction.columns()["nucal_final_from"][-2:].tolist() == ["consensus", "label"]
    assert prediction.leave_one_out.value == np.mean(prediction.left_out == voted)
    prediction.save(tmp_path / "team.nucal")
    assert (nucal.load(tmp_path / "team.nucal").predict(X).predictions == prediction.predictions).all()


@pytest.mark.slow
@pytest.mark.parametrize("people", [3, 200])
def test_single_answers_are_kept_when_the_features_say_nothing(people):
    rng = np.random.default_rng(0)
    campaign, answers = (
        nucal.Campaign(rng.normal(size=(600, 3)), kernel="gaussian"),
        rng.choice(3, 600, p=[0.4, 0.1, 0.5]),
    )
    campaign.tell(range(600), answers, who=np.arange(600) % people)
    assert np.mean(campaign.predict().final != answers) < 0.01


def test_a_class_that_loses_every_vote_can_be_the_consensus():
    campaign = told(np.vstack([X, X[:3] - 20]), ANSWERS)
    campaign.tell([150, 151, 152] * 2, [0, 1, 2, 7, 7, 7], who=np.repeat(["ann", "bob"], 3))
    assert (campaign.labels.of([150, 151]), campaign.predict().final[150:].tolist()) == ([0, 1], [7, 7, 7])


@pytest.mark.slow
def test_the_holdout_is_scored_by_its_vote_and_teaches_nothing():
    def labelled(held_answers):
        campaign = nucal.Campaign(X, kernel="gaussian")
        selection = campaign.select(90, holdout=40, labellers=NAMES, strategy="random")
        for place, (who, rows) in enumerate(selection.assignments.items()):
            is_held = np.isin(rows, selection.holdout)
            campaign.tell(rows, np.where(is_held, held_answers[rows, place], ANSWERS[rows, place]), who=who)
        return campaign, campaign.predict()

    (campaign, prediction), (_, other) = labelled(ANSWERS), labelled((ANSWERS + 1) % 3)
    held = campaign.labels.holdout
    votes = campaign.labels.of(held)
    assert prediction.holdout.value == np.mean(prediction.predictions[held] == votes) < 0.95
    assert prediction.final[held].tolist() == votes == [campaign.agreement().consensus[row] for row in held]
    assert campaign.assess().holdout == prediction.holdout
    assert (prediction.confidence == other.confidence).all()


def test_measurements_are_weighed_by_each_labeller_s_noise():
    truths = X[:, 0]
    answers = truths[:, None] + np.random.default_rng(0).normal(size=(150, 3)) * [2, 0.2, 0.3]
    campaign = told(X, answers, GIVEN)
    votes, prediction = np.array(campaign.labels.of(range(150))), campaign.predict()
    plain = nucal.predict(X, range(150), votes, kernel="gaussian")
    assert np.std(prediction.final - truths) < np.std(votes - truths) / 2
    assert np.std(prediction.predictions - truths) < np.std(plain.predictions - truths)


def test_measurements_that_nobody_repeated_stand_as_they_were_given():
    answers = X + np.random.default_rng(0).normal(size=X.shape)
    campaign = told(X, answers, np.arange(150)[:, None] % 3 == np.arange(3))
    assert campaign.predict().final.tolist() == campaign.labels.of(range(150))


def test_final_tags_are_the_consensus():
    campaign = told(X, np.array(["a", "b", "c"])[ANSWERS], GIVEN, tags=True)
    truths = [{"abc"[code]} for code in Y]
    wrong = [
        np.sum(np.array(own) != truths) for own in (campaign.predict().final, campaign.labels.of(range(150)))
    ]
    assert wrong[0] < wrong[1] / 2


def test_no_guarantee_counts_a_label_that_the_model_overruled_as_checked():
    campaign = told(X, ANSWERS, GIVEN)
    campaign.tell(tied := campaign.labels.tied, Y[tied])
    final = campaign.predict().final
    departing = np.flatnonzero(final != campaign.labels.of(range(150)))
    with pytest.warns(UserWarning, match="departs from the vote"):
        found = campaign.assess(accuracy=0.95)
    assert (found.can_stop, found.wrong_interval[1]) == (False, len(departing))
    campaign.tell(departing, Y[departing])
    assert campaign.assess(accuracy=0.95).can_stop


def test_an_audit_is_shared_out_and_its_final_labels_are_votes():
    X, y = blobs(600)
    campaign, answers = nucal.Campaign(X, kernel="gaussian"), answers_to(y, np.random.default_rng(0))
    for _ in range(8):
        selection = campaign.select(40, labellers=["bob", "cy"], accuracy=0.8)
        for who, rows in selection.assignments.items():
            campaign.tell(rows, answers[rows, NAMES.index(who)], who=who)
        if selection.strategy == "audit":
            break
    settled = np.setdiff1d(campaign.labels.known, campaign.labels.tied)
    assert len(campaign.labels.tests)
    assert campaign.predict().final[settled].tolist() == campaign.labels.of(settled)


@pytest.mark.parametrize("mended", [1, 10])
def test_an_owner_who_rules_only_on_mistakes_does_not_turn_the_consensus_over(mended):
    rng = np.random.default_rng(0)
    truths = rng.integers(2, size=100)
    said = np.where(rng.random((100, 2)) < 0.85, truths[:, None], 1 - truths[:, None])
    answers = np.where((np.arange(100)[:, None] % 2 == [0, 1]) | (np.arange(100)[:, None] < 10), said, np.nan)
    wrong = np.flatnonzero(np.nanmean(answers, axis=1) == 1 - truths)[:mended]
    rulings = np.where(np.isin(np.arange(100), wrong), truths, np.nan)
    found = ClassConsensus.fit(Opinions(answers, 0 * said), np.log(np.full((100, 2), 0.5)), rulings)
    right = found.chances[np.arange(100), truths]
    assert (right[wrong].tolist(), right.mean() > 0.7) == ([1] * mended, True)
