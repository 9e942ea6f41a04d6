"""What class names and a model's guesses are worth, and what they cost when they mislead.

Usage: python benchmarks/priors.py DATA [--parts names guesses spread harm poor estimate unseen]

DATA holds embeddings/{banking77,trec}_text.csv and guesses/{stance,misinfo,sentiment,imagenetv2}.csv.
The part "estimate" needs ppi-python. The method was tuned on all sets but imagenetv2, WordNet's nouns and
verbs, and those of the part "unseen", which text.py describes.
"""

import argparse
import warnings
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from datasets import MINILM, TOPICS, Dataset, definitions
from protocol import remembered, splits
from scipy.stats import sem
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from text import labelled_texts

import nucal

ROUNDS = 5
NAMED_POOL, NAMED_ROUNDS, NAMED_BUDGETS = 2000, (0, 30, 60, 100, 200, 300), (0, 30, 100, 300)
SMALL = 800  # Rows of a pool in the part "harm", which needs many runs.
TREC = {
    "ABBR": "abbreviation: what does it stand for",
    "DESC": "description: a definition, a reason or a manner",
    "ENTY": "entity: a thing, animal, colour, food or product",
    "HUM": "human: who, a person or a group",
    "LOC": "location: where, a city or a country",
    "NUM": "number: how many, when, a date or an amount",
}


@cache
def read(folder, name):
    """Return a pool without its labels, and the labels."""
    is_plain = name in ("banking77", "trec")
    path = folder / (f"embeddings/{name}_text.csv" if is_plain else f"guesses/{name}.csv")
    frame = pd.read_csv(path, keep_default_na=False)
    return frame.drop(columns=["label", "id"], errors="ignore"), frame["label"].to_numpy()


def start(pool, seed, embed=MINILM, **priors):
    """Return a campaign. Without `guess`, it sees only the text."""
    encoder = nucal.Encoder(text="text", embed=embed) if "text" in pool else None
    return nucal.Campaign(pool if "guess" in priors else pool[["text"]], encoder=encoder, seed=seed, **priors)


def with_guesses(pool, seed, **options):
    return start(pool, seed, guess="guess", confidence="confidence", **options)


def labelled(campaign, truth, budget):
    """Label `budget` rows in five adaptive rounds, and predict."""
    for _ in range(ROUNDS if budget else 0):
        rows = campaign.select(budget // ROUNDS, adaptive=True).indices
        campaign.tell(rows, truth[rows])
    return campaign.predict()


def accuracy(found, truth):
    return np.mean((found.final == truth)[~found.is_labelled])


def wrong(found, truth):
    return np.sum(found.final != truth)


def rmse(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2))


def show(title, figures, digits=3):
    """Print the mean over seeds of each figure, and its standard error."""
    cells = (
        f"{name} {np.mean(values):.{digits}f}"
        + (f" ± {sem(values):.{digits}f}" if isinstance(values, list) and len(values) > 1 else "")
        for name, values in figures.items()
    )
    print(f"{title}: {', '.join(cells)}", flush=True)


def names_of(name, truth):
    return TREC if name == "trec" else sorted(set(truth))


def learning_curve(pool, truth, seed, **priors):
    """Return the accuracy on the unlabelled rows as one campaign's labels grow, round by round."""
    campaign, found = start(pool, seed, **priors), {}
    for size in NAMED_ROUNDS:
        if size:
            rows = campaign.select(size - len(campaign.labels.known), adaptive=True).indices
            campaign.tell(rows, truth[rows])
        if size in NAMED_BUDGETS and (size or "classes" in priors):
            prediction = campaign.predict()
            found[f"at {size}"] = accuracy(prediction, truth)
            found[f"confidence at {size}"] = prediction.confidence[~prediction.is_labelled].mean()
    return found


def names(folder, seeds, sets=("banking77", "noun", "verb", "trec")):
    """Accuracy with the classes' names and without. Each seed draws a pool of its own."""
    for name in sets:
        if name in TOPICS:
            texts = definitions(name)
            truth = texts.pop("label").to_numpy()
        else:
            texts, truth = read(folder, name)
        data = Dataset(name, "classification", texts, truth.astype(str))
        ways = {"names": {"classes": names_of(name, truth)}, "no names": {"task": data.task}}
        for way, priors in ways.items():
            curves = []
            for seed, (rows, _) in enumerate(splits(data, len(seeds), NAMED_POOL, 0)):
                work = partial(learning_curve, texts.iloc[rows], truth[rows], seed, **priors)
                curves.append(remembered(f"{way}-{seed}", data, work))
            show(f"{name}, {way}", pd.DataFrame(curves).to_dict("list"))


def least_confident(pool, count, seed):
    order = np.random.default_rng(seed).permutation(len(pool))
    return order[np.argsort(pool["confidence"].to_numpy()[order], kind="stable")][:count]


def guesses(folder, seeds, sets=("stance", "misinfo", "imagenetv2", "sentiment"), checks=300):
    """Wrong final labels after 300 checks, or for measurements their RMSE."""
    for name in sets:
        pool, truth = read(folder, name)
        loss = rmse if name == "sentiment" else lambda values, truth: np.sum(values != truth)
        figures = {"keep the guesses": [loss(pool["guess"].to_numpy(), truth)]}
        for seed in seeds:
            rows, mended, campaign = (
                least_confident(pool, checks, seed),
                pool["guess"].to_numpy().copy(),
                with_guesses(pool, seed),
            )
            mended[rows] = truth[rows]
            campaign.tell(rows, truth[rows])
            finals = {"check the least confident": mended, "nucal on those checks": campaign.predict().final}
            finals["nucal"] = labelled(with_guesses(pool, seed), truth, checks).final
            if "text" in pool:
                finals["nucal without --embed"] = labelled(
                    with_guesses(pool, seed, embed=None), truth, checks
                ).final
                finals["nucal without guesses"] = labelled(start(pool, seed), truth, checks).final
            for way, final in finals.items():
                figures.setdefault(way, []).append(loss(final, truth))
        show(name, figures, 4 if name == "sentiment" else 0)


def spread(folder, seeds, sets=("stance", "misinfo"), asked=300):
    """Accuracy with no labels, if only nucal's picks have a guess."""
    for name in sets:
        pool, truth = read(folder, name)
        figures = {"every row guessed": np.mean(pool["guess"] == truth), f"{asked} guessed": []}
        for seed in seeds:
            rows = start(pool, seed, task="classification").select(asked).indices
            few = pool[["text"]].assign(guess=pool["guess"].iloc[rows])
            figures[f"{asked} guessed"].append(accuracy(start(few, seed, guess="guess").predict(), truth))
        show(name, figures)


def spoilt(pool, truth, share, seed):
    """Return the pool with guesses of which `share` are right, or blind ones, and idle confidences."""
    rng, classes = np.random.default_rng(seed), np.unique(truth)
    codes = np.searchsorted(classes, truth)
    others = (codes + rng.integers(1, len(classes), len(truth))) % len(classes)
    guess = classes[np.where(rng.random(len(truth)) < (share or 1 / len(classes)), codes, others)]
    return pool.assign(guess=guess, confidence=rng.uniform(0.5, 1, len(truth)).round(2))


def shuffled(classes, seed):
    """Describe each class by another's words. Its own name is then a number, which says nothing."""
    words = (
        list(classes.values()) if isinstance(classes, dict) else [name.replace("_", " ") for name in classes]
    )
    return dict(enumerate(np.random.default_rng(seed).permutation(words).tolist()))


def on_same_labels(pool, truth, seed, found):
    """Return the errors in `found`, as a multiple of those of a model with its labels and no prior."""
    campaign = start(pool, seed, task="classification")
    campaign.tell(found.rows, truth[found.rows])
    return wrong(found, truth) / wrong(campaign.predict(), truth)


def harm(folder, seeds, sets=("banking77", "trec", "stance", "misinfo"), budgets=(30, 100)):
    """Errors with a useless prior, as a multiple of those without."""
    for name in sets:
        pool, truth = (whole[:SMALL] for whole in read(folder, name))
        codes = np.searchsorted(np.unique(truth), truth)
        for budget in budgets:
            figures = defaultdict(list)
            for seed in seeds:
                plain = wrong(labelled(start(pool, seed, task="classification"), codes, budget), codes)
                misled = {
                    "random guesses": with_guesses(
                        spoilt(pool, codes, None, seed), seed, task="classification"
                    )
                }
                if "guess" not in pool:
                    misled["shuffled names"] = start(
                        pool, seed, classes=shuffled(names_of(name, truth), seed)
                    )
                for way, campaign in misled.items():
                    found = labelled(campaign, codes, budget)
                    figures[way].append(wrong(found, codes) / plain)
                    figures[f"{way} on the same labels"].append(on_same_labels(pool, codes, seed, found))
            show(f"{name} at {budget}", figures)


def poor(folder, seeds, sets=("banking77", "trec", "stance", "misinfo")):
    """Errors with poor guesses and 20 checks, as a multiple of those in the unchecked guesses."""
    for name in sets:
        pool, truth = (whole[:SMALL] for whole in read(folder, name))
        figures = {}
        for share in (0.45, 0.55, 0.7):
            for seed in seeds:
                worse = spoilt(pool, truth, share, seed)
                found = labelled(with_guesses(worse, seed), truth, 20)
                kept = np.sum((worse["guess"] != truth) & ~found.is_labelled)
                figures.setdefault(f"{share:.0%} right", []).append(wrong(found, truth) / kept)
        show(f"{name}, poor guesses and 20 checks", figures)


def estimate(folder, seeds, sets=("stance", "misinfo", "sentiment"), budgets=(100, 300), repeats=20):
    """Errors, widths and coverage of the shares or the mean from random labels, beside PPI++ on the same.

    nucal sees only the guesses and their confidences, and none of the text.
    """
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    for name in sets:
        pool, truth = read(folder, name)
        classes = None if name == "sentiment" else np.unique(truth)
        outputs, guessed = (
            values[:, None] if classes is None else 1.0 * (values[:, None] == classes)
            for values in (truth, pool["guess"].to_numpy())
        )
        for budget in budgets:
            found = {"nucal": [], "PPI++": []}
            for seed in range(repeats * len(seeds)):
                campaign = with_guesses(pool.drop(columns="text"), seed)
                rows = campaign.select(0, holdout=budget).holdout
                campaign.tell(rows, truth[rows])
                ours = campaign.estimate()
                pairs = (
                    [(ours.value, ours.interval)]
                    if classes is None
                    else [(ours.value[c], ours.interval[c]) for c in classes]
                )
                found["nucal"].append([(value, *ends) for value, ends in pairs])
                arguments = outputs[rows], guessed[rows], np.delete(guessed, rows, axis=0)
                found["PPI++"].append(
                    np.column_stack(
                        [ppi_mean_pointestimate(*arguments), *ppi_mean_ci(*arguments, alpha=0.05)]
                    )
                )
            for way, runs in found.items():
                (values, lows, highs), true = np.moveaxis(np.array(runs), 2, 0), outputs.mean(axis=0)
                figures = {
                    "RMSE": rmse(values, true),
                    "width": highs - lows,
                    "coverage": (lows <= true) & (true <= highs),
                }
                show(f"{name} at {budget}, {way}", figures, 4)


def unseen(folder, seeds, sets=("debian", "fortunes"), budgets=(30, 100)):
    """Wrong final labels on two more sets. The guesses are those of an older model of 600 other texts."""
    places = SimpleNamespace(folder=folder, fortunes=Path("/usr/share/games/fortunes"))
    for name in sets:
        every = labelled_texts(name, places).drop_duplicates("text").sample(frac=1, random_state=0)
        pool, truth, earlier = every[["text"]][:SMALL], every.label[:SMALL].to_numpy(), every[SMALL:][:600]
        older = make_pipeline(TfidfVectorizer(), LogisticRegression(C=20)).fit(earlier.text, earlier.label)
        pool = pool.assign(guess=older.predict(pool.text), confidence=older.predict_proba(pool.text).max(1))
        for budget in budgets:
            figures = defaultdict(list)
            for seed in seeds:
                unchecked = np.delete(pool.guess != truth, least_confident(pool, budget, seed))
                figures["check the least confident"].append(unchecked.sum())
                campaigns = {
                    "no prior": start(pool, seed, task="classification"),
                    "names": start(pool, seed, classes=sorted(set(truth))),
                    "guesses": with_guesses(pool, seed),
                }
                for way, campaign in campaigns.items():
                    figures[way].append(wrong(labelled(campaign, truth, budget), truth))
            show(f"{name} at {budget}", figures, 0)


def main():
    parts = {part.__name__: part for part in (names, guesses, spread, harm, poor, estimate, unseen)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for part in arguments.parts:
        parts[part](arguments.data, range(arguments.seeds))


if __name__ == "__main__":
    main()
