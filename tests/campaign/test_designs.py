"""An interval or a stop holds only for the rows that its rounds could have drawn."""

import numpy as np
import pandas as pd
import pytest

from nucal import Campaign, Encoder

pytestmark = pytest.mark.filterwarnings("ignore")


def rows(count, share, seed):
    """Return a pool, and labels that its features say nothing of."""
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame(rng.normal(size=(count, 2)).round(6), columns=["a", "b"])
    return pool, np.where(rng.permutation(count) < share * count, "yes", "no")


OLD, OLD_TRUTH = rows(400, 0.15, 0)
NEW, NEW_TRUTH = rows(400, 0.6, 1)
GROWN, TRUTH = pd.concat([OLD, NEW], ignore_index=True), np.append(OLD_TRUTH, NEW_TRUTH)


def drawn(pool, truth, *deleted, count=100, labels=(), **options):
    campaign = Campaign(pool, labels, **options)
    holdout = campaign.select(0, holdout=count).holdout
    campaign.tell(holdout, truth[holdout])
    campaign.save("picks.csv", force=True)
    pd.read_csv("picks.csv").drop(columns=list(deleted)).to_csv("picks.csv", index=False)
    return holdout


def interval(pool, **options):
    found = Campaign(pool, "picks.csv", **options).estimate()
    return *found.interval["yes"], " ".join(found.notes)


@pytest.mark.parametrize("deleted", [(), ["nucal_among"], ["nucal_among", "nucal_flags"]])
@pytest.mark.parametrize("parts", [[OLD, NEW], [NEW, OLD]], ids=["appended", "prepended"])
def test_rows_added_after_the_draw_may_have_any_label(deleted, parts):
    drawn(OLD, OLD_TRUTH, *deleted)
    low, high, notes = interval(pd.concat(parts, ignore_index=True))
    assert 0.03 < low < 0.075 < 0.375 < high < 0.63
    assert "no chance of reaching 400 rows" in notes


def test_a_score_says_that_it_is_of_the_pool_as_it_was():
    drawn(OLD, OLD_TRUTH, count=20)
    campaign = Campaign(GROWN, "picks.csv")
    campaign.tell(range(400, 420), TRUTH[400:420])
    with pytest.warns(UserWarning, match="before the pool changed"):
        campaign.predict(model="ridge")


def test_a_new_holdout_mends_the_interval():
    drawn(OLD, OLD_TRUTH)
    drawn(GROWN, TRUTH, labels="picks.csv")
    low, high, notes = interval(GROWN)
    assert 0.25 < low < 0.375 < high < 0.5
    assert notes.startswith("100 of the holdout's labels were drawn among other rows")


@pytest.mark.parametrize("last", [380, 397])
@pytest.mark.parametrize("pool", [OLD, GROWN], ids=["as it was", "grown"])
def test_an_earlier_pages_draws_count_together_and_never_for_new_rows(last, pool):
    """That page's chances allowed for picks that it had lined up, and that are in no file."""
    draws = [(range(0, 380, 19), 7), ([*range(6, 326, 40), last], 11)]
    picks, taken = [], 0
    for number, (rows, lined_up) in enumerate(draws, 1):
        how = {"round": number, "chance": len(rows) / (400 - taken - lined_up), "flags": "defaults"}
        lines = pd.DataFrame({"row": rows, "label": TRUTH[rows], "holdout": "yes", **how})
        picks, taken = [*picks, lines.add_prefix("nucal_")], taken + len(rows)
    pd.concat(picks).to_csv("picks.csv", index=False)
    found = Campaign(pool, "picks.csv", id="nucal_row").estimate()
    notes = " ".join(found.notes)
    assert found.holdout == 29 - (last == 397)
    assert ("1 of the holdout's labels" in notes) == (last == 397)
    if pool is GROWN:
        assert "no chance of reaching 4" in notes
        assert found.interval["yes"][1] > 0.5


def test_a_few_labels_of_a_new_holdout_do_not_displace_an_old_one():
    drawn(OLD, OLD_TRUTH)
    drawn(GROWN[:410], TRUTH, labels="picks.csv", count=3)
    assert Campaign(GROWN[:410], "picks.csv").estimate().holdout >= 102


@pytest.mark.slow
def test_draws_from_before_and_after_a_pool_grew_cover_together():
    truth, covered = np.append(OLD_TRUTH, ["yes"] * 10), []
    for seed in range(60):
        drawn(OLD, truth, count=30, seed=seed)
        drawn(GROWN[:410], truth, labels="picks.csv", count=30, seed=seed + 100)
        found = Campaign(GROWN[:410], "picks.csv").estimate()
        low, high = found.interval["yes"]
        covered.append(low <= np.mean(truth == "yes") <= high)
        assert found.holdout > 50
    assert np.mean(covered) >= 0.9


def test_a_holdout_says_nothing_of_rows_that_took_the_others_places():
    holdout = drawn(OLD, OLD_TRUTH)
    swapped = NEW.copy()
    swapped.iloc[holdout] = OLD.iloc[holdout]
    for pool in (swapped, swapped.sample(frac=1, random_state=0), GROWN.sample(frac=1, random_state=0)):
        low, high, notes = interval(pool)
        assert high - low >= 0.75
        assert "label a new one" in notes


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
def test_the_interval_survives_a_shuffle_a_new_column_and_a_mended_cell(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("nucal.labels.labels._MOST_HASHED", 200)
        monkeypatch.setattr("nucal.labels.labels._SAMPLE", 100)
    holdout, mended = drawn(OLD, OLD_TRUTH), OLD.copy()
    mended.iloc[min(set(range(400)) - set(holdout)), 0] = 0.5
    for pool in (OLD.sample(frac=1, random_state=0), OLD.assign(c=np.arange(400) % 7), mended):
        Campaign(pool, "picks.csv").save("again.csv", force=True)
        found = Campaign(pool, "again.csv").estimate()
        assert np.ptp(found.interval["yes"]) < 0.2
        assert not found.notes


@pytest.mark.parametrize("deleted", [["nucal_flags"], ["nucal_among"], ["nucal_among", "nucal_flags"]])
def test_a_holdout_among_candidates_never_speaks_for_the_rest(deleted):
    order = np.random.default_rng(0).permutation(800)
    pool, candidates = GROWN.iloc[order].reset_index(drop=True), np.flatnonzero(order < 400)
    drawn(pool, TRUTH[order], *deleted, candidates=candidates)
    low, high, _ = interval(pool)
    assert high - low >= 0.87
    low, high, notes = interval(pool, candidates=candidates)
    assert 0.03 < low < 0.375 < high < 0.63
    assert "the other 400 rows" in notes


def clusters(misses):
    """Return 20 rows to find at one end of a line, and then the others."""
    X = np.append(np.linspace(0, 1, 20), np.linspace(5, 9, misses))[:, None]
    return X, np.where(X[:, 0] < 2, "yes", "no")


def test_only_misses_that_were_ranked_for_the_class_count_towards_a_stop():
    X, truth = clusters(300)
    for options, can_stop in [({"find": "yes"}, True), ({"target": X[20:]}, False), ({}, False)]:
        campaign = Campaign(X)
        campaign.tell(range(21), truth[:21])
        picks = campaign.select(295, **options).indices
        campaign.tell(picks, truth[picks])
        campaign.save("picks.csv", force=True)
        assert campaign.assess(find="yes").can_stop == can_stop
        assert Campaign(X, "picks.csv").assess(find="yes").can_stop == can_stop


def test_a_stop_is_withdrawn_when_the_pool_gains_rows():
    X, truth = clusters(300)
    campaign = Campaign(X)
    campaign.tell(range(21), truth[:21])
    picks = campaign.select(297, find="yes").indices
    campaign.tell(picks, truth[picks])
    campaign.save("picks.csv")
    assert Campaign(X[::-1], "picks.csv").assess(find="yes").can_stop
    grown = Campaign(np.vstack([X, [[0.31], [0.62]]]), "picks.csv").assess(find="yes")
    assert not grown.can_stop
    assert "before the pool changed" in " ".join(grown.summary())


def test_a_round_by_cost_leaves_the_features_as_they_were():
    pool = OLD.assign(price=np.random.default_rng(0).uniform(1, 3, 400))
    campaign, plain = Campaign(pool), Campaign(pool, encoder=Encoder(ignore="price"))
    picks = campaign.select(40, cost="price").indices
    assert picks.tolist() == plain.select(40, cost="price").indices.tolist()
    campaign.tell(picks, np.log(pool.price[picks].to_numpy()))
    assert next(iter(campaign.predict(model="ridge").importance)) == "price"
