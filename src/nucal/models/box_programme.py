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
    # Row 0 is for the lower bounds and row 1 for the upper: the room that is left, and its multiplier.
    now = before = _Point(np.array([tops, tops]) / 2, np.ones((2, len(tops))), np.zeros(len(balance)))
    now.prices[:] += np.abs(matrix @ now.room[0]).max()
    for _ in range(_MOST_STEPS):
        if now.gap <= 1e-14 * now.room[0].sum():
            break
        now, before = _advance(now, matrix, balance), now
    # Of a bound's room and its multiplier, the one that is headed for zero shrinks faster.
    met = now.room / before.room < now.prices / before.prices
    return np.where(met[0], 0, np.where(met[1], tops, now.room[0].clip(0, tops)))


@dataclass(frozen=True, eq=False)
class _Point:
    room: Array
    prices: Array
    balance_prices: Array

    @property
    def gap(self) -> float:
        return float(np.vdot(self.room, self.prices))

    def towards(self, step: "_Point") -> "_Point":
        steepest = -min((step.room / self.room).min(), (step.prices / self.prices).min())
        length = 1 / max(1.0, steepest / 0.99)
        return _Point(
            self.room + length * step.room,
            self.prices + length * step.prices,
            self.balance_prices + length * step.balance_prices,
        )


def _advance(now: _Point, matrix: Array, balance: Array) -> _Point:
    alpha, count = now.room[0], len(matrix)
    gradient = matrix @ alpha - 1 + now.balance_prices @ balance
    curvature = matrix + np.diag((now.prices / now.room).sum(axis=0) + 1e-14 * matrix.diagonal().max())
    factors = lu_factor(np.block([[curvature, balance.T], [balance, np.zeros((len(balance),) * 2)]]))

    def step_to(products: Array) -> _Point:
        """Return Newton's step for room × prices = products."""
        pulls = products / now.room
        solved = lu_solve(factors, np.concatenate([pulls[0] - pulls[1] - gradient, -balance @ alpha]))
        room = np.array([solved[:count], -solved[:count]])
        return _Point(room, pulls - now.prices * (1 + room / now.room), solved[count:])

    bold = step_to(np.zeros_like(now.room))
    goal = (now.towards(bold).gap / now.gap) ** 3 * now.gap / now.room.size
    return now.towards(step_to(goal - bold.room * bold.prices))
