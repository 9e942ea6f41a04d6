"""Kernels as values: they print, compare and hash, and combine as k1 + k2, k1 * k2 and 0.5 * k."""

from nucal.kernels.base import (
    Arcsine,
    Cosine,
    Custom,
    Gaussian,
    Kernel,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Tanimoto,
)
from nucal.kernels.binding import KernelCheck, check

__all__ = [
    "Arcsine",
    "Cosine",
    "Custom",
    "Gaussian",
    "Kernel",
    "KernelCheck",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Tanimoto",
    "check",
]
