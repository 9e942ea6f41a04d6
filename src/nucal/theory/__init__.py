"""The quantities of "Nuclear Discrepancy for Active Learning" (Viering, Krijthe and Loog).

Every function takes an array or a sparse matrix, used as it is. Theorems are numbered as in the paper.
"""

from nucal.theory.bound_results import Bounds, LossBound
from nucal.theory.decomposition import Decomposition, decompose
from nucal.theory.loss_bounds import bounds, hypothesis_radius, rademacher_term
from nucal.theory.measures import matched_kernel, matched_radius, mmd, spectrum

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
]
