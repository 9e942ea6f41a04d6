"""The picks and objectives of the authors' MATLAB criteria (github.com/tomviering/NuclearDiscrepancy)."""

import json
from pathlib import Path

import pytest
from definitions import DIVERGENCES
from sklearn import datasets

import nucal

EXPECTED = json.loads(Path(__file__).with_name("authors_picks.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("strategy", DIVERGENCES)
def test_picks_and_objectives_are_the_authors(name, strategy):
    X = getattr(datasets, f"load_{name}")().data[:150]
    kernel = nucal.kernels.Gaussian(EXPECTED[name]["bandwidth"])
    selection = nucal.select((X - X.mean(axis=0)) / X.std(axis=0), 15, strategy=strategy, kernel=kernel)
    assert selection.indices.tolist() == EXPECTED[name][strategy]["picks"]
    assert selection.objective == pytest.approx(EXPECTED[name][strategy]["objective"], rel=1e-9)
