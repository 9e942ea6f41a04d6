"""nucal demo"""

from pathlib import Path
from typing import Any

import nucal
from nucal.cli.flags import FORCE, SEED, argument, takes
from nucal.cli.terminal import print_lines, say
from nucal.messages import shell_word
from nucal.progress import track
from nucal.tables.writing import make_folder

BUDGET = 50
RANDOM_DRAWS = 10

_FILES = "pool.csv", "picks.csv", "labels.csv", "predictions.csv", "answers.csv", "report.html"
_FINDINGS = """
Accuracy on the other images, from {budget} labels:
  nucal's picks  {ours:.1%}
  random picks   {random}

In {folder}:
  pool.csv         the images' pixels, with no labels
  picks.csv        the rows to label
  labels.csv       the same, with nucal_label filled in from the data set
  predictions.csv  a digit and a confidence for every image
  answers.csv      the pool with every true digit
  report.html      a map of the pool and the picks: open it in a browser

Try next:
  cd {folder}
  nucal assess pool.csv --labels labels.csv
  nucal select pool.csv --labels labels.csv --budget 20 -o round2.csv
  nucal predict pool.csv --labels labels.csv --model svm -o svm.csv
  nucal compare answers.csv --label digit

Or label the digits yourself, as pictures in your browser:
  nucal label pool.csv -o mine.csv --classes 0,1,2,3,4,5,6,7,8,9
"""


@takes(argument("folder", "[DIR]", "Where the files go.", Path("nucal-demo")), SEED, FORCE)
def demo(folder: Path, seed: int, force: bool) -> None:
    """Do the whole job on handwritten digits.

    They come with scikit-learn, so nothing is downloaded. The files stay, to try the other commands on.
    """
    import numpy as np
    from sklearn.datasets import load_digits

    from nucal.campaign.campaign import setup_of
    from nucal.labels.outputs import Outputs

    make_folder(folder)
    outputs = Outputs([folder / name for name in _FILES], force=force)
    digits = load_digits()
    truth = digits.target
    pixels = dict(zip(digits.feature_names, digits.data.T.astype(int).tolist(), strict=True))
    outputs.table(folder / "pool.csv", pixels)
    outputs.table(folder / "answers.csv", {**pixels, "digit": truth.tolist()})
    say(f"Picking {BUDGET} of {len(truth):,} handwritten digits (E. Alpaydin and C. Kaynak, UCI) to label.")
    campaign = nucal.Campaign(folder / "pool.csv", task="classification", seed=seed)
    selection = campaign.select(BUDGET)
    campaign.export(selection, folder / "picks.csv", force=force)
    campaign.tell(selection.indices, truth[selection.indices])
    campaign.save(folder / "labels.csv", force=force)
    prediction = campaign.predict()
    campaign.export(prediction, folder / "predictions.csv", force=force)
    campaign.report(selection, folder / "report.html", force=force)

    def accuracy(found: Any) -> float:
        """Return the share of right answers among the rows whose labels the model has not seen."""
        return float(np.delete(found.predictions == truth, found.rows).mean())

    rng, encoded = np.random.default_rng(seed), setup_of(campaign).encoded
    draws = [rng.choice(len(truth), BUDGET, replace=False) for _ in range(RANDOM_DRAWS)]
    scores = [
        accuracy(nucal.predict(encoded, rows, truth[rows], task="classification", seed=seed))
        for rows in track(draws, "Trying random picks")
    ]
    random = f"{np.mean(scores):.1%}  (mean of {len(scores)}, from {min(scores):.1%} to {max(scores):.1%})"
    ours, where = accuracy(prediction), shell_word(str(folder))
    print_lines([_FINDINGS.format(budget=BUDGET, ours=ours, random=random, folder=where)])
