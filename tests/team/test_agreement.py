"""Agreement beyond chance, each labeller's errors, and the command that reports them."""

from itertools import combinations
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from cli_tools import fill, read, write
from sklearn.metrics import cohen_kappa_score
from team_tools import NAMES, answers_to, blobs, told

from nucal import Campaign, InputError
from nucal.team.agreement import cohen_kappas, krippendorff_alpha

CASES = Path(__file__).parents[1] / "cases"


def with_gaps(seed):
    rng = np.random.default_rng(seed)
    answers = answers_to(rng.integers(4, size=40), rng)
    return np.where(rng.random(answers.shape) < 0.3, np.nan, answers)


@pytest.mark.parametrize("level", ["nominal", "interval"])
@pytest.mark.parametrize("seed", range(3))
def test_alpha_is_that_of_the_krippendorff_package(level, seed):
    answers = with_gaps(seed) + 1e6
    expected = krippendorff.alpha(answers.T, level_of_measurement=level)
    assert krippendorff_alpha(answers, level == "nominal")[0] == pytest.approx(expected)


@pytest.mark.parametrize("weights", [None, "quadratic"])
def test_kappa_is_that_of_scikit_learn(weights):
    answers = with_gaps(0)
    kappas = cohen_kappas(answers, weights is None)
    for pair in combinations(range(3), 2):
        shared = answers[:, pair][~np.isnan(answers[:, pair]).any(axis=1)]
        assert kappas[pair] == pytest.approx(cohen_kappa_score(*shared.T, labels=range(4), weights=weights))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shares", "skill", "shape"),
    [
        ([0.5, 0.5], 0.97, (15, 2)),
        ([0.9, 0.1], 0.9, (25, 4)),
        ([0.2] * 5, 0.5, (100, 2)),
        (None, 0.8, (40, 3)),
    ],
)
def test_the_interval_covers_alpha_and_narrows(shares, skill, shape):
    """A labeller knows the truth with chance `skill`, or has that correlation. Alpha is its square."""
    rng, intervals = np.random.default_rng(0), []
    for _ in range(400):
        if shares is None:
            answers = skill * rng.normal(size=(shape[0], 1)) + (1 - skill**2) ** 0.5 * rng.normal(size=shape)
        else:
            truths, guesses = (rng.choice(len(shares), size, p=shares) for size in ((shape[0], 1), shape))
            answers = np.where(rng.random(shape) < skill, truths, guesses).astype(float)
        intervals.append(krippendorff_alpha(answers, shares is not None)[1])
    low, high = np.transpose(intervals)
    assert np.mean((low > skill**2) | (high < skill**2)) < 0.07
    assert np.nanmean(high - low) < 3.6 / shape[0] ** 0.5


def test_accuracies_and_disputes_are_found():
    X, y = blobs(150)
    answers = answers_to(y, np.random.default_rng(0))
    campaign = told(X, answers)
    differing = np.flatnonzero(np.ptp(answers, axis=1))
    campaign.tell(differing[0], y[differing[0]])
    found = campaign.agreement()
    actual = dict(zip(NAMES, (answers == y[:, None]).mean(axis=0), strict=True))
    assert found.accuracy == pytest.approx(actual, abs=0.03)
    assert sorted(found.disputed) == differing[1:].tolist()
    assert found.confusions["ann"].total() == pytest.approx(150 * (1 - actual["ann"]), abs=4)
    assert found.confused[0, 1] == sum({0, 1} <= set(row) for row in answers)
    assert len(found.to_frame()) == 450


def test_a_labeller_s_bias_is_found_and_a_wild_measurement_is_disputed_first():
    X, rng = blobs(60)[0], np.random.default_rng(0)
    answers = X[:, :1] + rng.normal(size=(60, 3)) * [0.6, 0.1, 0.1] + [0, 1, 0]
    answers[7, 0] += 6
    found = told(X, answers).agreement()
    assert found.bias["bob"] - found.bias["cy"] == pytest.approx(1, abs=0.15)
    assert (found.disputed[0], list(found.accuracy)[-1]) == (7, "ann")


def test_second_opinions_are_kept_out_of_alpha_through_every_file():
    X, y = blobs(200)
    answers, rows = answers_to(y, np.random.default_rng(0)), np.arange(200)[:, None]
    campaign = told(X, answers, (rows < 20) | ((rows < 120) & (np.arange(3) == 0)))
    before, selection = campaign.agreement(), campaign.select(30, labellers=["bob", "cy"])
    campaign.save("before.csv")
    campaign.export(selection, "more.csv")
    files = ["before.csv", fill("more-bob.csv", y), fill("more-cy.csv", y)]
    Campaign(X, files).save("after.csv")
    after = Campaign(X, "after.csv", kernel="gaussian").agreement()
    assert (after.alpha, after.kappa) == (before.alpha, before.kappa)
    assert len(after.disputed) > len(before.disputed) + 5


def test_tags_have_an_agreement_each():
    campaign = Campaign(np.arange(8.0)[:, None], tags=True)
    campaign.tell(range(6), ["a", "a", "a", "b", "b", "b"], who="ann")
    campaign.tell(range(6), ["a", "a", "a", "b", "b", "a; b"], who="bob")
    found = campaign.agreement()
    assert (found["b"].alpha, found.disputed.tolist()) == (1, [5])
    assert found["a"].alpha < found.alpha < 1


def test_too_little_to_go_on_is_said():
    campaign = Campaign(np.arange(8.0)[:, None])
    campaign.tell(0, "cat", who="ann")
    with pytest.raises(InputError, match="two labellers"):
        campaign.agreement()
    campaign.tell(1, "cat", who="bob")
    assert "Too few rows are shared" in campaign.agreement().summary()[1]


def test_the_command_exports_every_answer_and_takes_rulings_back(run):
    start = f"agreement {CASES / 'tickets.csv'} --id id --labels"
    first = run(
        f"{start} {CASES / 'crowd_long.csv'} --who worker -o rule.csv --answers all.csv --report a.html"
    )
    given = {(line["id"], line["worker"], line["label"]) for line in read(CASES / "crowd_long.csv")}
    assert {(line["id"], line["nucal_who"], line["nucal_label"]) for line in read("all.csv")} == given
    assert "Disputed rows" in Path("a.html").read_text("utf-8")
    assert run(f"{start} all.csv").out == first.out

    worst, *rest = read("rule.csv")
    assert f"first: row {worst['nucal_row']}," in first.out
    write("rule.csv", [worst | {"nucal_label": worst["nucal_consensus"]}, *rest])
    labels = Campaign(CASES / "tickets.csv", ["all.csv", "rule.csv"], id="id").labels
    row = int(worst["nucal_row"])
    assert (labels.answer(row), len(labels.given(row)), labels.asked[row].extras) == (
        worst["nucal_consensus"],
        3,
        (),
    )


def test_no_ruling_changes_alpha():
    X, y = blobs(30)
    campaign = told(X, answers_to(y, np.random.default_rng(0)))
    before = campaign.agreement()
    campaign.tell(before.disputed[:3], ["?"] * 3)
    assert campaign.agreement().alpha == before.alpha


@pytest.mark.filterwarnings("ignore::nucal.messages.Note")
@pytest.mark.parametrize("correct", [False, True])
def test_the_files_that_nucal_wrote_never_overrule_a_labeller(correct):
    X, y = blobs(30)
    campaign = told(X, np.tile(y[:, None], 3))
    campaign.export(campaign.agreement(), "rulings.csv")
    campaign.export(campaign.predict(), "predictions.csv")
    campaign.tell(0, 2, who="ann", replace=True)
    campaign.save("answers.csv")
    assert (
        Campaign(X, ["answers.csv", "rulings.csv"], correct=correct).labels.answers == campaign.labels.answers
    )
    with pytest.raises(InputError, match="would all become rulings"):
        Campaign(X, ["answers.csv", "predictions.csv"], id="nucal_row", correct=correct)
