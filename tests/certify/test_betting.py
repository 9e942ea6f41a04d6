"""The guarantee itself, on frozen labels whose errors are known. No model is fitted here."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import binom

from nucal.certify import outlook
from nucal.certify.audit import RISK, Audit, Frozen, Step, read_audit, risk_of
from nucal.certify.outlook import Beliefs, Outlook, Plan, plan
from nucal.labels.labels import Asking, Labels

SIZE, ALLOWED = 600, 30


def test_the_risks_of_all_audits_stay_within_the_whole():
    assert 0.049 < sum(map(risk_of, range(1, 15))) <= RISK


@pytest.mark.parametrize("side", ["against_many", "against_few"])
@pytest.mark.parametrize("unanswered", [[], [0], [1], [4]])
def test_bets_against_the_true_count_are_fair_over_every_order_of_draws(side, unanswered):
    """They are exactly fair if all is known, and can only lose by what is not. Row 4 cannot be drawn."""
    stakes, errors, mean = np.array([0.9, 0.5, 0.2, 0.1, 0, 0.7]), np.array([1.0, 0, 1, 0, 1, 1]), 0
    for rows in map(list, permutations([0, 1, 2, 3, 5], 3)):
        weights = 1 / stakes[rows]
        chances = weights / (np.sum(1 / stakes[stakes > 0]) - weights.cumsum() + weights)
        audit = Audit(1, [], np.zeros(6, int), (Step([4], rows, chances, stakes[rows], []),))
        unknown = np.ones(6)
        unknown[[*rows, 4]] = 0
        unknown[unanswered] = 1
        bets = audit.bets(errors * (1 - unknown), unknown)
        mean += chances.prod() * np.exp(getattr(bets, side)(int(errors @ unknown))[-1])
    assert 0.2 < mean <= 1 + 1e-12
    assert unanswered or mean == pytest.approx(1)


def test_flawless_labels_take_about_as_many_checks_as_the_rule_of_three_says():
    assert 59 <= plan(np.full(100_000, 1e-4), 5000, -np.log(0.05)).checks <= 75


def test_a_plan_checks_the_doubtful_rows_for_sure_and_samples_the_rest():
    found = plan(np.repeat([0.01, 0.6], [4000, 1000]), 100, 3)
    assert found.reach[-1] > 0.9 > 0.2 > found.reach[0]


def test_doubts_are_corrected_by_the_draws_but_not_twice():
    """A tenth of the rows are wrong. The model first thinks a fortieth, and then learns better."""
    size, frozen = 4000, Frozen([0, 1], [0] * 4000, [], "")
    naive, wiser = (Beliefs([0, 1], np.zeros(size, int), np.full(size, sure)) for sure in (0.975, 0.9))
    cells = Outlook(Labels(), size, np.arange(size), naive, None, 0).drawn(0.95, 1000, frozen, 0)
    asked = {row: Asking(audit=cell) for row, cell in cells.items()}
    labels = Labels(asked).with_values({row: int(row % 10 == 0) for row in cells})
    audit, free = read_audit(labels, size, lambda _: "")[0], np.delete(np.arange(size), labels.known)
    for beliefs in (naive, wiser):
        expected = Outlook(labels, size, free, beliefs, audit, 1).doubts[free].sum()
        assert expected == pytest.approx(np.sum(free % 10 == 0), rel=0.25)


def diligent(rows, truth, labels, rng):
    return labels.with_values({row: truth[row] for row in rows})


def skips_errors(rows, truth, labels, rng):
    return labels.with_values({row: 0 for row in rows if not truth[row]})


def refuses_errors(rows, truth, labels, rng):
    return skips_errors(rows, truth, labels, rng).with_values({}, [row for row in rows if truth[row]])


def deletes_errors(rows, truth, labels, rng):
    errors = [row for row in rows if truth[row]]
    return diligent(rows, truth, labels, rng).without(errors)


def leaves_errors_for_last(rows, truth, labels, rng):
    late = [row for row in labels.pending.tolist() if row not in rows]
    return diligent(late, truth, skips_errors(rows, truth, labels, rng), rng)


def tells_unasked(rows, truth, labels, rng):
    return diligent([*rows, *rng.choice(np.flatnonzero(truth == 0), 40).tolist()], truth, labels, rng)


def corrects_false_alarms(rows, truth, labels, rng):
    labels = diligent([*labels.values, *rows], truth, labels, rng)
    return labels.with_values({rows[0]: 1})


def loses_a_round(rows, truth, labels, rng):
    labels = diligent(rows, truth, labels, rng)
    earlier = [row for row, how in labels.asked.items() if how.round.number == 2]
    return labels.without(earlier) if labels.rounds == 3 else labels


def run_audit(labeller, seed, wrong=ALLOWED + 5):
    """Yield the true count and the interval after each round. The model is surest where it is wrong."""
    rng = np.random.default_rng(seed)
    truth, confidence = (np.arange(SIZE) < wrong) * 1, np.linspace(0.99, 0.9, SIZE)
    beliefs, labels = Beliefs([0, 1], np.zeros(SIZE, int), confidence), Labels()
    audit, frozen = None, Frozen([0, 1], [0] * SIZE, [], "")
    for _ in range(3):
        free = np.setdiff1d(np.arange(SIZE), list(labels.asked))
        cells = Outlook(labels, SIZE, free, beliefs, audit, 0).drawn(
            0.95, 40, None if audit else frozen, seed
        )
        asked = labels.with_round(cells).asked
        labels = replace(labels, asked={r: replace(h, audit=cells.get(r, h.audit)) for r, h in asked.items()})
        labels = labeller(list(cells), truth, labels, rng)
        if not (audit := read_audit(labels, SIZE, lambda _: "")[0]):
            return
        yield np.delete(truth, labels.known).sum(), *audit.interval(labels)
        if audit.is_cut:
            return


@pytest.fixture
def _quick_plans(monkeypatch):
    """Any stakes must do, and these cost nothing to work out."""
    monkeypatch.setattr(Outlook, "_correction", (-2.2, 1))
    monkeypatch.setattr(
        outlook, "plan", lambda doubts, *_: Plan(0, (0.17 / doubts**0.5).clip(max=0.85), doubts)
    )


@pytest.mark.slow
@pytest.mark.usefixtures("_quick_plans")
@pytest.mark.parametrize(
    "labeller",
    [
        diligent,
        skips_errors,
        refuses_errors,
        deletes_errors,
        leaves_errors_for_last,
        tells_unasked,
        corrects_false_alarms,
        loses_a_round,
    ],
)
def test_a_pool_that_is_just_too_poor_is_seldom_passed_at_any_look(labeller):
    runs = [list(run_audit(labeller, seed)) for seed in range(1500 if labeller is diligent else 150)]
    most = binom.ppf(0.99, len(runs), risk_of(1))
    assert sum(any(high < wrong for wrong, _, high in looks) for looks in runs) <= most
    if labeller is not corrects_false_alarms:  # Until it is corrected, a false alarm is taken for true.
        assert sum(any(low > wrong for wrong, low, _ in looks) for looks in runs) <= most


@pytest.mark.usefixtures("_quick_plans")
def test_the_same_audit_passes_a_good_pool():
    assert sum(list(run_audit(diligent, seed, wrong=3))[-1][2] <= ALLOWED for seed in range(20)) >= 16
