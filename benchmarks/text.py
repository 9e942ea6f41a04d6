"""What word vectors gain over TF-IDF alone, and tuning over the frozen text model and over SetFit.

python benchmarks/text.py DATA_FOLDER words|tuned|setfit [--sets A,B] [--seeds 1,2] [--fortunes FOLDER]

The sets of fortunes are in Debian's packages fortunes, fortunes-de and fortunes-ru, and `debian` is made from
`apt-cache dumpavail`. `setfit` needs that package. Only the rows that were not labelled are scored.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.stats import gmean

import nucal
from nucal.features.treatments import text

MODEL, EXPORT = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
POOL_ROWS = {"words": 1200, "tuned": 700, "setfit": 700}
SHARED = ["banking77", "trec", "stance", "misinfo", "sentiment"]
SECTIONS = "games sound mail science graphics fonts video editors hamradio database math electronics"
FORTUNES = {
    "fortunes": "computers science politics law food sports startrek education drugs love",
    "fortunes/de": "witze fussball mathematiker computer stilblueten sprueche kinderzitate ms",
    "fortunes/ru": "love polit education book friendship wealth art computer war time",
}


def labelled_texts(name, options):
    if name in FORTUNES:
        files = [options.fortunes.parent / name / kind for kind in FORTUNES[name].split()]
        pairs = [(own, file.name) for file in files for own in file.read_text("utf-8").split("\n%\n")[:400]]
        return pd.DataFrame(pairs, columns=["text", "label"])
    if name == "debian":
        listing = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
        pairs = re.findall(r"^Description: (.*)\n(?:.+\n)*?Section: (.*)", listing, re.MULTILINE)
        return pd.DataFrame(
            [pair for pair in pairs if pair[1] in SECTIONS.split()], columns=["text", "label"]
        )
    frame = pd.read_csv(next(options.folder.glob(f"[egs]*/{name}*.csv*"))).fillna("")
    if name == "sentiment":  # As two classes, without the neutral phrases.
        return frame.assign(label=frame.label > 0.5)[(frame.label - 0.5).abs() > 0.1]
    return frame if "text" in frame else frame.assign(text=frame.title + " " + frame.abstract)


def errors_of(predictions, truth, rows):
    return np.delete(np.asarray(predictions) != truth, rows).mean()


def words(texts, truth, seed):
    """Each way makes its own picks."""

    def errors():
        campaign = nucal.Campaign(texts, encoder=nucal.Encoder(text="text"), seed=seed)
        picks = campaign.select(300).indices
        for rows in (picks[:120], picks[120:]):
            campaign.tell(rows, truth[rows])
            yield errors_of(campaign.predict(), truth, list(campaign.labels.values))

    with mock.patch.object(text, "_is_english", return_value=False):
        alone = list(errors())
    return dict(
        zip(["TF-IDF, 120", "TF-IDF, 300", "nucal, 120", "nucal, 300"], [*alone, *errors()], strict=True)
    )


def hundred_labels(texts, truth, seed):
    campaign = nucal.Campaign(texts, encoder=nucal.Encoder(text="text", embed=EXPORT), seed=seed)
    rows = campaign.select(100).indices
    campaign.tell(rows, truth[rows])
    return campaign, rows


def tuned(texts, truth, seed):
    campaign, rows = hundred_labels(texts, truth, seed)
    frozen, start = campaign.predict(), time.process_time()
    prediction = campaign.predict(model="tuned")
    return {
        "seconds": time.process_time() - start,
        "frozen": errors_of(frozen, truth, rows),
        "tuned": errors_of(prediction, truth, rows),
        "by confidence": 1 - np.delete(prediction.confidence, rows).mean(),
        "left out": np.mean(prediction.left_out != prediction.labels),
    }


def setfit(texts, truth, seed):
    """Train as its paper does, on 20 pairs of each kind for each text: fewer than the package's default."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    found, codes = {}, np.unique(truth, return_inverse=True)[1]
    # The pool is shuffled, so its first rows are random ones.
    for way, rows in {"same": hundred_labels(texts, truth, seed)[1], "random": np.arange(100)}.items():
        model, start = SetFitModel.from_pretrained(MODEL), time.process_time()
        labels = Dataset.from_dict({"text": texts.text.iloc[rows].tolist(), "label": codes[rows].tolist()})
        with tempfile.TemporaryDirectory() as folder:
            settings = TrainingArguments(
                folder, num_iterations=20, seed=seed, save_strategy="no", report_to="none"
            )
            Trainer(model, settings, train_dataset=labels).train()
        found[f"{way} labels"] = errors_of(model.predict(texts.text.tolist()), codes, rows)
        found[f"{way} seconds"] = time.process_time() - start
        print(found, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=POOL_ROWS)
    parser.add_argument("--sets", default=",".join(SHARED))
    parser.add_argument("--seeds", default="1,2")
    parser.add_argument("--fortunes", type=Path, default=Path("/usr/share/games/fortunes"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    del sys.path[0]  # SetFit imports Hugging Face's `datasets`, which the module beside this one would hide.

    results = {}
    for name in options.sets.split(","):
        every, runs = labelled_texts(name, options).drop_duplicates("text"), []
        for seed in map(int, options.seeds.split(",")):
            pool = every.sample(frac=1, random_state=seed, ignore_index=True)[: POOL_ROWS[options.part]]
            runs.append(globals()[options.part](pool[["text"]], pool.label.to_numpy().astype(str), seed))
        results[name] = pd.DataFrame(runs).mean()
        print(name, results[name].round(3).to_dict(), flush=True)
    table = pd.DataFrame(results).T
    print(pd.concat([table, table.apply(gmean).to_frame("Geometric mean").T]).round(3).to_string())


if __name__ == "__main__":
    main()
