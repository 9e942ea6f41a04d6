"""Learners that look at labels: one ask-and-tell `Learner`, and the strategies that it can follow."""

from nucal.adaptive.learner import Learner, Rounds, Uncertainty
from nucal.adaptive.version_space import ContradictionError, Inference, VersionSpace, separators, thresholds

__all__ = [
    "ContradictionError",
    "Inference",
    "Learner",
    "Rounds",
    "Uncertainty",
    "VersionSpace",
    "separators",
    "thresholds",
]
