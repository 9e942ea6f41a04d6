import runpy
from pathlib import Path

import numpy as np
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_uncertainty_sampling_misses_the_cluster_that_the_selection_finds(tmp_path):
    found = runpy.run_path(EXAMPLES / "sampling_bias.py")["main"](tmp_path / "a.png", pools=4)
    assert found["Uncertainty sampling"] <= 2
    assert found["nucal.select"] == 4
    assert imread(tmp_path / "a.png").std() > 0


def test_labels_grow_with_the_logarithm_of_the_accuracy_asked_for(tmp_path):
    example = runpy.run_path(EXAMPLES / "label_complexity.py")
    means = example["main"](tmp_path / "a.png", rows=300, count=5000, trials=6)
    assert (means["version space"] <= 2 * np.log2(1 / example["ERRORS"]) + 1).all()
    assert means["random labels"][-1] > 5 * means["version space"][-1]
