import numpy as np
import pandas as pd
import pytest
from cli_tools import read

import nucal
from nucal.kernels import Gaussian
from nucal.selection.named import STRATEGIES


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    return X, rng.lognormal(size=120).round(1) + 0.5, np.digitize(X[:, 0], np.linspace(-1, 2, 9))


def unexplained(X, picks):
    """The variance criterion, by its definition."""
    K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 2)
    return 1 - np.mean(
        K[picks] * np.linalg.solve(K[picks][:, picks] + 0.1 * np.eye(len(picks)), K[picks])
    ) * len(picks)


def test_each_pick_gains_most_for_its_cost_among_those_that_fit(rows):
    X, costs = rows[0][:40], rows[1][:40]
    picks = nucal.select(X, 6, cost=costs, strategy="variance", kernel=Gaussian(1.0)).indices.tolist()
    for place, pick in enumerate(picks[:-1]):
        before = unexplained(X, picks[:place]) if place else 1
        fitting = set(np.flatnonzero(costs <= 6 - costs[picks[:place]].sum())) - set(picks[:place])
        rates = {row: (before - unexplained(X, [*picks[:place], row])) / costs[row] for row in fitting}
        assert rates[pick] == pytest.approx(max(rates.values()))


@pytest.mark.parametrize("solver", ["exact", "approximate"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_budget_is_spent_and_never_exceeded_within_the_caps(rows, strategy, solver):
    X, costs, groups = rows
    found = nucal.select(X, 9.75, cost=costs, group=groups, per_group=2, strategy=strategy, solver=solver)
    picks, held = found.indices, np.bincount(groups[found.indices], minlength=10)
    assert found.spent == pytest.approx(costs[picks].sum())
    assert found.spent <= 9.75
    assert (len(set(picks)), held.max() <= 2) == (len(picks), True)
    assert np.delete(costs, np.union1d(picks, np.flatnonzero(held[groups] == 2))).min() > 9.75 - found.spent


@pytest.mark.parametrize("strategy", ["auto", "variance", "coverage", "mmd"])
def test_heeding_costs_beats_ignoring_them(rows, strategy):
    X, costs, _ = rows
    plain = nucal.select(X, 20, strategy=strategy).indices
    heeded = nucal.select(X, 12, cost=costs, strategy=strategy).indices
    assert unexplained(X, heeded) < 0.8 * unexplained(X, plain[costs[plain].cumsum() <= 12])


@pytest.mark.parametrize("way", [{}, {"find": "high"}])
def test_rounds_led_by_labels_heed_costs_and_count_earlier_picks(rows, way):
    X, costs, groups = rows
    labelled = np.arange(12)
    labels = pd.Series(np.where(X[labelled, 1] > 0, "high", "low"), dtype="category")
    given = {"labelled": labelled, "labels": labels, **way}
    capped = nucal.select(X, 12, group=groups, per_group=3, **given).indices
    assert len(capped) == 12
    assert np.bincount(groups[np.r_[labelled, capped]])[groups[capped]].max() == 3
    bought, plain = nucal.select(X, 10, cost=costs, **given), nucal.select(X, 10, **given)
    assert bought.spent <= 10
    assert costs[bought.indices].mean() < 0.8 * costs[plain.indices].mean()


def test_limits_that_do_not_bind_change_nothing(rows):
    X, _, groups = rows
    plain, capped = nucal.select(X, 8), nucal.select(X, 8, group=groups, per_group=8)
    assert (capped.indices.tolist(), capped.spent) == (plain.indices.tolist(), None)
    assert capped.objective == pytest.approx(plain.objective)
    assert nucal.select(X, 20, cost=[2.5] * 120).indices.tolist() == plain.indices.tolist()


@pytest.mark.parametrize(("budget", "count"), [(0, 0), (0.19, 1), (0.3, 3), (1e9, 10)])
def test_amounts_add_up_as_they_are_written(rows, budget, count):
    found = nucal.select(rows[0][:10], budget, cost=[0.1] * 10)
    assert (len(found.indices), found.spent) == (count, count / 10)


def test_the_cheapest_copy_is_picked():
    X = np.repeat([[0.0], [5.0]], 3, axis=0)
    assert sorted(nucal.select(X, 3, cost=[2, 1, 3, 3, 3, 2]).indices) == [1, 5]


def test_a_large_pool_finds_its_few_bargains():
    X, costs = np.random.default_rng(0).normal(size=(30_000, 2)), np.full(30_000, 100.0)
    costs[::3000] = 0.25
    found = nucal.select(X, 103, cost=costs, task="regression", refine=False)
    assert np.count_nonzero(costs[found.indices] < 1) == 10


def test_rows_without_a_group_have_no_cap(rows):
    groups = ["a"] * 5 + ["", None, " ", np.nan, ""]
    assert sorted(nucal.select(rows[0][:10], 6, group=groups, per_group=1).indices)[1:] == [5, 6, 7, 8, 9]
    with pytest.raises(nucal.InputError, match="only 6 more fit"):
        nucal.select(rows[0][:10], 7, group=groups, per_group=1)


def test_the_budget_pays_for_the_holdout_which_ignores_costs_and_caps(rows):
    X, costs, groups = rows
    found = nucal.Campaign(X).select(50, holdout=20, cost=costs, group=groups, per_group=1)
    assert found.holdout.tolist() == nucal.Campaign(X).select(0, holdout=20).holdout.tolist()
    assert found.spent == pytest.approx(costs[found.indices].sum() + costs[found.holdout].sum())
    assert found.spent <= 50
    with pytest.raises(nucal.InputError, match="holdout of 20 rows costs"):
        nucal.Campaign(X).select(5, holdout=20, cost=costs)


@pytest.mark.parametrize("cell", ["", "0", "-2", "ask", "inf"])
def test_a_bad_cost_is_named(run, rows, cell):
    frame = pd.DataFrame({"x": rows[0][:, 0], "price": rows[1].astype(str), "open": np.arange(120) != 7})
    frame.loc[7, "price"] = cell
    frame.to_csv("pool.csv", index=False)
    said = run("select pool.csv --budget 7.5 --cost price", 2).err
    assert f"Column 'price' {f'holds {cell!r}' if cell else 'is blank'} at row 7" in said
    run("select pool.csv --budget 7.5 --cost price --candidates open -o picks.csv")
    assert 7 < sum(float(row["price"]) for row in read("picks.csv")) <= 7.5 + 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": [1, 2]}, "one value for each row"),
        ({"cost": [1] * 119 + [None]}, "is blank at row 119"),
        ({"group": [1] * 120}, "go together"),
        ({"group": [1] * 120, "per_group": 0}, "1 or more"),
    ],
)
def test_bad_limits_are_refused(rows, options, message):
    with pytest.raises(nucal.InputError, match=message):
        nucal.select(rows[0], 3, **options)
