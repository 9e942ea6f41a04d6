"""The quantities of "Nuclear Discrepancy for Active Learning" (Viering, Krijthe and Loog).

Every function takes an array or a sparse matrix, used as it is. Theorems are numbered as in the paper.
"""

from nucal.theory.quantities import (
    Bounds,
    Decomposition,
    LossBound,
    bounds,
    decompose,
    hypothesis_radius,
    matched_kernel,
    matched_radius,
    mmd,
    rademacher_term,
    spectrum,
    zero_one_gap,
)

__all__ = [
    "Bounds",
    "Decomposition",
    "LossBound",
    "bounds",
    "decompose",
    "hypothesis_radius",
    "matched_kernel",
    "matched_radius",
    "mmd",
    "rademacher_term",
    "spectrum",
    "zero_one_gap",
]
