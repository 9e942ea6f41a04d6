from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import hypergeom

from nucal import InputError
from nucal.find import stopping
from nucal.find.rule import fewest_missed, first_stop, forecast, misses_needed
from nucal.labels.labels import Asking, Labels, Population, Round


def assess_search(labels, size, find, recall=0.95, candidates=None):
    return stopping.assess_search(labels, Population(size, None, candidates), find, recall)


def read(hits):
    return (
        Labels()
        .with_round(range(len(hits)), round=Round(sought="1"))
        .with_values(dict(enumerate(map(int, hits))))
    )


def changed(labels, how):
    return replace(labels, asked={row: how(row, asking) for row, asking in labels.asked.items()})


FINISHED = read([1] * 100 + [0] * 600)  # Of 1,000 rows.


@pytest.mark.parametrize("percent", [50, 80, 95, 99, 100])
def test_fewest_missed_by_counting(percent):
    for found in range(200):
        fewest = next(k for k in range(1, 999) if 100 * found < percent * (found + k))
        assert fewest_missed(found, percent / 100) == fewest


@pytest.mark.parametrize(("size", "relevant", "recall"), [(100, 2, 0.95), (200, 19, 0.95), (200, 41, 0.8)])
def test_the_exact_chance_of_stopping_short_in_a_random_order_is_within_the_risk(size, relevant, recall):
    """Follow the chance of each place of the latest find, while the rule has not said stop."""
    chances, short = {0: 1.0}, 0.0
    for found in range(int(np.ceil(recall * relevant - 1e-9))):
        later = np.zeros(size + 1)
        for place, chance in chances.items():
            unread, left = size - place, relevant - found
            needed = int(misses_needed(found, unread, recall))
            surviving = np.cumprod([1, *np.maximum(1 - left / (unread - np.arange(needed)), 0)])
            later[place + 1 : place + needed + 1] -= chance * np.diff(surviving)
            short += chance * surviving[-1]
        chances = {place: later[place] for place in np.flatnonzero(later > 1e-14)}
    assert 0.005 < short <= 0.05


def test_a_yes_passes_the_hypergeometric_test():
    needed = int(misses_needed(100, 900, 0.95))
    assert 0.01 < hypergeom.pmf(0, 900, 6, needed) < 0.05


@pytest.mark.parametrize("seed", range(2))
def test_first_stop_is_the_first_yes_of_the_assessment(seed):
    hits = np.random.default_rng(seed).random(40) < np.linspace(1, 0, 40) ** 3
    answers = [assess_search(read(hits[:n]), 40, 1, 0.7).can_stop for n in range(1, 41)]
    assert first_stop(hits, 0.7) == answers.index(True) + 1


def test_the_answer_turns_at_the_run_that_it_announced():
    needed = int(misses_needed(100, 900, 0.95))
    before, after = (assess_search(read([1] * 100 + [0] * run), 1000, "1") for run in (needed - 1, needed))
    assert (before.can_stop, before.more_reading, after.can_stop, after.more_reading) == (False, 1, True, 0)
    assert f"{needed} misses in a row" in " ".join(before.summary())
    assert (after.found, after.remaining, after.curve[-1]) == (100, 0, 100)


@pytest.mark.parametrize(
    "how",
    [
        lambda row, asking: Asking(),
        lambda row, asking: replace(asking, order=row // 2 + 1),
        lambda row, asking: replace(asking, round=replace(asking.round, number=700 - row)),
        lambda row, asking: replace(asking, order=row + 1 + 50 * (row > 500)),
    ],
    ids=["no order", "places claimed twice", "rounds against the order", "a file left out"],
)
def test_never_yes_without_a_sound_order(how):
    assert assess_search(FINISHED, 1000, 1).can_stop
    assert not assess_search(changed(FINISHED, how), 1000, 1).can_stop
    assert assess_search(changed(FINISHED, how), 700, 1).can_stop  # Nothing is unread.


def test_unordered_rows_are_prior_knowledge_but_no_evidence():
    assert assess_search(FINISHED.with_values({900: 1, 901: 0}), 1000, 1).found == 101
    assert assess_search(FINISHED.with_values({900: 1, 901: 0}), 1000, 1).can_stop
    padded = read([1] * 100 + [0] * 50).with_values(dict.fromkeys(range(150, 990), 0))
    assert not assess_search(padded, 1000, 1).can_stop
    assert assess_search(Labels().with_values({3: 1}), 1000, 1).remaining is None


def test_skipped_rows_block_a_yes_but_other_open_rows_do_not():
    skipped = assess_search(FINISHED.with_values({5: None}), 1000, 1)
    assert not skipped.can_stop
    assert "You skipped row 5" in skipped.summary()[-1]
    assert assess_search(FINISHED.with_values({}, refused=[5, 400]), 1000, 1).can_stop
    assert assess_search(FINISHED.with_round([700, 701]), 1000, 1).can_stop
    held = FINISHED.with_round([700], [701], 0.1).with_round([702]).with_values({700: 0, 702: 0})
    assert assess_search(held, 1000, 1).can_stop


def test_never_yes_with_nothing_found():
    search = assess_search(read([0] * 999), 1000, 1)
    assert not search.can_stop
    assert "The labels so far are 0." in search.summary()[-1]


def test_unlabellable_rows_are_not_misses():
    assert not assess_search(FINISHED.with_values({}, refused=range(150, 700)), 1000, 1).can_stop


def test_candidates_are_the_rows_searched():
    assert not assess_search(FINISHED, 10**6, 1).can_stop
    assert assess_search(FINISHED, 10**6, 1, candidates=np.arange(500, 1000)).can_stop


def test_the_forecast_follows_a_falling_rate():
    hits = np.random.default_rng(0).random(20_000) < 1 / (1 + np.arange(20_000) / 500) ** 2
    run = 1999 - np.flatnonzero(hits[:2000])[-1]
    remaining, more = forecast(hits[:2000], hits[:2000].sum(), run, 18_000, 0.95)
    assert 1 / 3 < remaining / hits[2000:].sum() < 3
    assert 1 / 3 < more / (first_stop(hits, 0.95) - 2000) < 3


def ranked(separation, seed):
    """Return the hits in 2,000 rows, read by a score that is so many deviations higher for a class of 6%."""
    rng = np.random.default_rng(seed)
    is_sought = rng.random(2000) < 0.06
    return is_sought[np.argsort(-separation * is_sought - rng.normal(size=2000))]


def test_early_forecasts_are_not_far_too_low():
    ratios = []
    for hits in (ranked(1, seed) for seed in range(15)):
        search, to_read = assess_search(read(hits[:40]), 2000, 1), first_stop(hits, 0.95) - 40
        ratios.append([search.remaining / hits[40:].sum(), search.more_reading / to_read])
    remaining, more = np.median(ratios, axis=0)
    assert 0.6 < remaining < 1.6
    assert 0.9 < more < 1.2


def test_a_steady_rate_of_finds_is_seldom_said_to_have_slowed():
    said = [" ".join(assess_search(read(ranked(0, seed)[:200]), 2000, 1).summary()) for seed in range(20)]
    assert sum("too early" in summary for summary in said) >= 18


def test_measurements_report_the_best_so_far():
    found = assess_search(Labels().with_round([4, 2, 9]).with_values({4: 3.5, 2: 1.5, 9: 2.5}), 10, "lowest")
    assert (found.curve.tolist(), found.can_stop, found.remaining) == ([3.5, 1.5, 1.5], False, None)
    assert "1.5 (row 2)" in found.summary()[0]


@pytest.mark.parametrize("recall", [0, 95, -1, float("nan"), "0.9", True])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(InputError, match="recall"):
        assess_search(FINISHED, 1000, 1, recall)


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("--find 1.0", True),
        ("--find 0", False),
        ("--strategy random", True),
        ("defaults", False),
        ("", False),
        ("--cost --find 1", False),
        ("--per-group --find 1", False),
        ("--candidates --find 1", False),
    ],
)
def test_misses_of_rounds_that_were_steered_away_are_no_evidence(flags, counts):
    labels = changed(FINISHED, lambda row, asking: replace(asking, round=Round.read(1, flags, "")))
    search = assess_search(labels, 1000, 1)
    assert search.can_stop == counts
    assert any("another aim" in line for line in search.summary()) != counts
    among = assess_search(labels, 1000, 1, candidates=np.arange(1000))
    assert among.can_stop == (counts or flags.startswith("--candidates"))


def test_no_guess_at_what_remains_is_given_while_most_rows_are_finds():
    early, later = (" ".join(assess_search(read([1] * 12 + [0] * run), 446, 1).summary()) for run in (1, 30))
    assert ("too early" in early, "have slowed" in early) == (True, False)
    assert ("too early" in later, "have slowed" in later) == (False, True)
