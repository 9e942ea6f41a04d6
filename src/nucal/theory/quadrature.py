"""Sums of logarithms that stand in for |λ|, so that a nuclear norm becomes a few determinants.

Zolotarev's best rational approximation of sign(λ) has the form Σⱼ wⱼ λ / (λ² + tⱼ²). Its integral is
Σⱼ wⱼ log|λ - itⱼ|, so Σ|λ(M)| ≈ Σⱼ wⱼ log|det(M - itⱼ)| + constant. When M changes by a semi-definite
term of trace s, its eigenvalues all move one way, by s in all; that bounds the error of the change.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, log, pi

import numpy as np

from nucal.arrays import Array


@dataclass(frozen=True, eq=False)
class Rule:
    """Nodes t and weights w. A rank-one change of trace s is got to within `relative` * s + `absolute`."""

    nodes: Array
    weights: Array
    relative: float
    absolute: float


def rule(accuracy: float, change: float, largest: float) -> Rule:
    """Return a rule that gets a change of trace `change` to about that `accuracy`, if all |λ| ≤ `largest`."""
    octaves = max(2, ceil(log(largest / (2 * accuracy * change), 2)))
    unit = _unit_rule(accuracy, 2.0**-octaves)
    return Rule(unit.nodes * largest, unit.weights * largest, unit.relative, unit.absolute * largest)


@lru_cache(maxsize=256)
def _unit_rule(accuracy: float, low: float) -> Rule:
    """Approximate sign(λ) on low ≤ |λ| ≤ 1."""
    from scipy.special import ellipj, ellipkm1

    count = ceil(log(4 / accuracy) * log(4 / low) / pi**2)
    # Near parameter 1, ellipj is accurate only up to half the quarter period; symmetry gives the rest.
    sn, cn, _, _ = ellipj(np.arange(1, count + 1) * ellipkm1(low**2) / (2 * count), 1 - low**2)
    lower = low * sn / cn
    squares = np.concatenate([lower, low / lower[-2::-1]]) ** 2
    poles, zeros = squares[::2], squares[1::2]
    others = np.broadcast_to(poles, (count, count))[~np.eye(count, dtype=bool)].reshape(count, -1)
    weights = np.prod((zeros - poles[:, None]) / (others - poles[:, None]), axis=1)

    grid = np.geomspace(low, 1, 64 * count)[:, None]
    signs = (grid / (grid**2 + poles)) @ weights
    weights *= 2 / (signs.max() + signs.min())
    ripple = (signs.max() - signs.min()) / (signs.max() + signs.min())
    # The two sides of zero err in opposite ways, and no two eigenvalues pass the same point.
    missed_near_zero = low - weights @ np.log1p(low**2 / poles) / 2
    return Rule(np.sqrt(poles), weights, 1.02 * float(ripple), float(missed_near_zero))
