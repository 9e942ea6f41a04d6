"""How far the Nuclear Discrepancy gets with a better kernel, heavier picks, or a blend with coverage.

    python benchmarks/nuclear_variants.py DATA_FOLDER

The variants are put together from nucal's private parts. They are slow, so the pools are small.
"""

import sys
from functools import partial

import numpy as np
from datasets import main_sets
from protocol import MODELS, OURS, compare, errors_by_name, print_table, ratio, shown

from nucal.kernels.binding import bind
from nucal.kernels.structure import structure_matrix
from nucal.pools import ArrayPool
from nucal.selection.auto import Multiscale
from nucal.selection.criteria import Coverage
from nucal.selection.nuclear import RoughNuclear
from nucal.selection.search import Blend, Points, Problem, solve


def variant(X, budget, *, labelled, labels, seed, kernel="Gaussian", heaviness=1.0, coverage=0.0):
    """Return the refined picks. Each weighs heaviness / budget, which is the same as a lighter pool."""
    shares, gaussian = np.full(len(X), 1 / len(X)), bind(None, ArrayPool(X)).kernel
    matrices = {
        "Gaussian": partial(gaussian, X),
        "classes": partial(structure_matrix, X, shares),
        "trends": partial(Multiscale(2 * gaussian.bandwidth), X),
    }
    points = Points(X, gaussian, shares / heaviness).given(matrices[kernel]())
    terms = [(1, RoughNuclear, points)]
    if coverage:
        terms.append((coverage, Coverage, Points(X, gaussian, shares).given(matrices["classes"]())))
    return solve(Problem(points, labelled, np.arange(len(X)), budget), partial(Blend, terms), 2, Coverage)


VARIANTS = {
    "Gaussian at half the median": variant,
    "the same, picks 2.5 times as heavy": partial(variant, heaviness=2.5),
    "the classification kernel": partial(variant, kernel="classes"),
    "the regression kernel, heavy picks": partial(variant, kernel="trends", heaviness=2.5),
    "the same, blended with coverage": partial(variant, kernel="trends", heaviness=2.5, coverage=1),
}


def main(folder):
    sets = {task: [] for task in MODELS}
    for data in main_sets(folder):
        result = compare(data, VARIANTS | OURS, 3, (20, 50, 100), max_pool=1200)
        sets[data.task].append(errors_by_name(result))
    rows = [[name, *(shown(*ratio(sets[task], name, 0)) for task in MODELS)] for name in VARIANTS | OURS]
    print_table("Kernel ridge's test error over random's", ["Picks", *MODELS], rows)


if __name__ == "__main__":
    main(sys.argv[1])
