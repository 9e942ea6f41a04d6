"""A convex quadratic programme over a box, by Mehrotra's interior-point method.

Unlike the coordinate steps of libsvm, its few dozen steps do not multiply with C or with the features' scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from nucal.arrays import Array

_MOST_STEPS = 100


def minimise_in_box(matrix: Array, tops: Array, balance: Array) -> Array:
    """Minimise ½ αᵀQα - Σα over 0 ≤ α ≤ `tops`, with `balance` @ α = 0; `balance` may have no rows.

    Entries that are bound for a side of the box come back exactly on it.
    """
    # Row 0 is for the lower bounds and row 1 for the upper: the slack, and its multiplier.
    now = before = _Iterate(np.array([tops, tops]) / 2, np.ones((2, len(tops))), np.zeros(len(balance)))
    now.multipliers[:] += np.abs(matrix @ now.slack[0]).max()
    for _ in range(_MOST_STEPS):
        if now.gap <= 1e-14 * now.slack[0].sum():
            break
        now, before = _advance(now, matrix, balance), now
    # Of a bound's slack and its multiplier, the one that is headed for zero shrinks faster.
    met = now.slack / before.slack < now.multipliers / before.multipliers
    return np.where(met[0], 0, np.where(met[1], tops, now.slack[0].clip(0, tops)))


@dataclass(frozen=True, eq=False)
class _Iterate:
    slack: Array
    multipliers: Array
    balance_multipliers: Array

    @property
    def gap(self) -> float:
        return float(np.vdot(self.slack, self.multipliers))

    def towards(self, step: "_Iterate") -> "_Iterate":
        steepest = -min((step.slack / self.slack).min(), (step.multipliers / self.multipliers).min())
        length = 1 / max(1.0, steepest / 0.99)
        return _Iterate(
            self.slack + length * step.slack,
            self.multipliers + length * step.multipliers,
            self.balance_multipliers + length * step.balance_multipliers,
        )


def _advance(now: _Iterate, matrix: Array, balance: Array) -> _Iterate:
    alpha, count = now.slack[0], len(matrix)
    gradient = matrix @ alpha - 1 + now.balance_multipliers @ balance
    curvature = matrix + np.diag((now.multipliers / now.slack).sum(axis=0) + 1e-14 * matrix.diagonal().max())
    factors = lu_factor(np.block([[curvature, balance.T], [balance, np.zeros((len(balance),) * 2)]]))

    def step_to(products: Array) -> _Iterate:
        """Return Newton's step for slack × multipliers = products."""
        pulls = products / now.slack
        solved = lu_solve(factors, np.concatenate([pulls[0] - pulls[1] - gradient, -balance @ alpha]))
        slack = np.array([solved[:count], -solved[:count]])
        return _Iterate(slack, pulls - now.multipliers * (1 + slack / now.slack), solved[count:])

    bold = step_to(np.zeros_like(now.slack))
    goal = (now.towards(bold).gap / now.gap) ** 3 * now.gap / now.slack.size
    return now.towards(step_to(goal - bold.slack * bold.multipliers))
