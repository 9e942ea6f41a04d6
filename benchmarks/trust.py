"""Whether the default model's figures are true: confidence, forecasts, suspects and the holdout's interval.

python benchmarks/trust.py DATA_FOLDER tuning|unseen [SEED]

Each pool is labelled in adaptive rounds, by label-free picks and at random, and judged on its other rows.
For the tuning sets, this also prints the corrections that nucal.models.confidence should hold.
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from datasets import Dataset, from_r, load, table, table_sets
from protocol import print_table
from sklearn.datasets import load_digits, make_blobs, make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression

import nucal
from nucal.assessment.assess import forecast
from nucal.features.encoded import encode
from nucal.models import auto, confidence
from nucal.models.committee.survey import Seen
from nucal.models.scores import rmse_interval
from nucal.prediction.result import LEAST_SUSPICION

POOL_ROWS = 2000
ROUNDS = {"classification": (25, 50, 100, 200, 300, 400, 500), "regression": (25, 50, 100, 200)}
SWAPPED = 5
HOLDOUT = 30


def classes(name, X, y):
    return Dataset(name, "classification", X, np.unique(y, return_inverse=True)[1])


def texts(folder, path):
    frame = pd.read_csv(Path(folder, path))
    return classes(Path(path).stem, frame[["text"]], frame.label)


def paper(folder, names):
    return (table(Path(folder, "paper", f"{name}.csv"), "classification") for name in names.split())


def binned(data, *quantiles):
    return classes(f"{data.name} binned", data.X, np.searchsorted(np.quantile(data.y, quantiles), data.y))


def noisy(data, share, rng):
    y = np.where(rng.random(len(data.y)) < share, rng.permutation(data.y), data.y)
    return replace(data, name=f"{data.name}, {share:.0%} shuffled", y=y)


def tuning_sets(folder, rng):
    names = "banking77 trec mnist5k pendigits satimage abalone airfoil concrete kin8nm tecator"
    main = {name: load(folder, name) for name in names.split()}
    yield from main.values()
    yield from paper(folder, "twonorm banana splice vehicles diabetes breast ringnorm ionosphere")
    paths = "embeddings/banking77_text.csv", "embeddings/trec_text.csv", "guesses/stance.csv"
    yield from (texts(folder, path) for path in paths)
    yield classes("trec, 50 classes", main["trec"].X, np.load(Path(folder, "embeddings/trec.npz"))["y_fine"])
    X, y = main["banking77"].X, main["banking77"].y
    for name, kept in {"20 classes": y % 4 == 0, "uneven": rng.random(len(y)) < 8 / (8 + y)}.items():
        yield classes(f"banking77, {name}", X[kept], y[kept])
    yield classes("digits", *load_digits(return_X_y=True))
    yield classes("150 blobs", *make_blobs(2500, 24, centers=150, cluster_std=4.5, random_state=0))
    yield classes("120 tight blobs", *make_blobs(1500, 20, centers=120, cluster_std=3.5, random_state=7))
    yield classes("40 blobs", *make_blobs(1500, 10, centers=40, cluster_std=3.5, random_state=0))
    yield from (binned(main["kin8nm"], 0.5), binned(main["abalone"], 0.33, 0.67))
    yield classes("rings", main["abalone"].X, main["abalone"].y)
    X, noise = rng.normal(size=(2500, 6)), rng.normal(size=2500)
    plane = classes("plane", X, X[:, 0] + 0.5 * X[:, 1] + 0.3 * X[:, 2] * X[:, 3] > 0.5)
    yield from (plane, noisy(plane, 0.12, rng), noisy(plane, 1, rng), noisy(main["pendigits"], 0.1, rng))
    tables = "modeldata/cells class case", "DAAG/spam7 yesno", "modeldata/mlc_churn churn", "ISLR/OJ Purchase"
    for source, label, *drop in map(
        str.split, (*tables, "modeldata/credit_data Status", "ISLR/Default default")
    ):
        yield from_r(source, label, "classification", drop)
    yield Dataset("log-normal", "regression", X, np.exp(X[:, 0] + 0.5 * X[:, 1] + 0.5 * noise))
    yield Dataset("exponential", "regression", X, np.exp(X[:, 0] + 0.5 * X[:, 1]) + 0.1 * noise)
    yield Dataset("wild", "regression", X, np.exp(X[:, 0] + noise))
    yield Dataset("friedman", "regression", *make_friedman1(2000, noise=1, random_state=0))
    yield from (
        from_r("ISLR/College", "Apps", "regression"),
        from_r("ggplot2/diamonds", "price", "regression"),
    )


def unseen_sets(folder, rng):
    yield from paper(folder, "heart sonar thyroid german")
    yield texts(folder, "guesses/misinfo.csv")
    yield from_r("modeldata/leaf_id_flavia", "species", "classification")
    yield (jobs := from_r("modeldata/hpc_data", "class", "classification"))
    yield noisy(jobs, 1, rng)
    yield binned(from_r("Ecdat/Computers", "price", "regression"), 0.7)
    yield binned(from_r("modeldata/deliveries", "time_to_delivery", "regression"), 0.2, 0.8)
    yield from_r("AER/HMDA", "deny", "classification")
    yield classes("two classes", *make_classification(2200, 12, n_informative=5, flip_y=0, random_state=1))
    shape = {"n_informative": 20, "n_clusters_per_class": 1, "class_sep": 2.5, "random_state": 1}
    yield classes("150 classes", *make_classification(2200, 30, n_classes=150, **shape))
    for data in table_sets(folder):
        if data.name in ("hitters", "credit", "saratogahouses", "txhousing"):
            yield data
    yield (prices := from_r("modeldata/Sacramento", "price", "regression"))
    yield noisy(prices, 1, rng)
    tables = "modeldata/car_prices Price", "modeldata/deliveries time_to_delivery", "AER/CPS1988 wage"
    for source, label in map(str.split, (*tables, "Ecdat/Housing price", "AER/NMES1988 visits")):
        yield from_r(source, label, "regression")


def labellings(pool, y, task, rng, seed):
    """Yield how some rows were chosen, and the rows."""
    sizes = [size for size in ROUNDS[task] if size <= 0.45 * len(y)]
    free = nucal.select(pool, 100, task=task, seed=seed).indices
    rows = free[: sizes[0]]
    for size in sizes:
        if size > len(rows):
            more = nucal.select(pool, size - len(rows), labelled=rows, labels=y[rows], task=task, seed=seed)
            rows = np.concatenate([rows, more.indices])
        yield "rounds", rows
        if task == "classification" and size == 100:
            yield from (("label-free", free), ("random", rng.permutation(len(y))[:size]))


def judge_classes(pool, y, rows, rest, rng):
    """Return figures on a fit's confidence and suspects, and what the corrections are fitted to."""
    terms, original = [], confidence.corrections
    with mock.patch.object(confidence, "corrections", lambda *a: terms.append(original(*a)) or terms[0]):
        found = nucal.predict(pool, rows, y[rows], task="classification")
    committee, X = found.model.committee_, pool.pool.take(rest).astype(float)
    right, seen = found.predictions[rest] == y[rest], Seen(committee.views, X)
    blended = committee.blended([seat.member.scores(seen) for seat in committee.seats])
    signs = committee.confidence.signs(confidence.Evidence(*blended, committee.familiarity.nearest(X)[1]))
    figures = {
        "error": 1 - right.mean(),
        "wrong": np.sum(~right),
        "calibrated": np.sum(1 - found.confidence[rest]),
        "uncalibrated": np.sum(1 - replace(committee, confidence=None)(X).spread),
        "strangers": found.confidence[rest][~np.isin(y[rest], y[rows])],
        "design": (signs @ terms[0].T, right),
    }
    if len(rows) == 400 and figures["error"] < 0.35:
        swapped, labels = rng.choice(len(rows), SWAPPED, replace=False), y[rows]
        labels[swapped] = [rng.choice(np.setdiff1d(y[rows], label)) for label in labels[swapped]]
        misled = nucal.predict(pool, rows, labels, task="classification")
        with mock.patch.object(auto, "with_classmates", lambda left_out, *_: left_out):
            plain = nucal.predict(pool, rows, labels, task="classification")
        for name, fit in {"listed": misled, "listed without distances": plain}.items():
            listed = fit.suspects[fit.suspicion >= LEAST_SUSPICION]
            figures[name] = np.array([np.isin(rows[swapped], listed).sum(), SWAPPED, len(listed)])
    return found, figures


def judge_measurements(pool, y, rows, rest, rng):
    """Return a fit's error, and how often the interval of a small holdout covers it."""
    found = nucal.predict(pool, rows, y[rows], task="regression")
    errors, covered = found.predictions - y, []
    errors[rows], error = found.left_out - found.labels, np.sqrt(np.mean(errors[rest] ** 2))
    for held in (rng.choice(rest, HOLDOUT, replace=False) for _ in range(200)):
        both, deviations = np.append(rows, held), (found.std[held], found.std[rest[:1000]])
        low, high = rmse_interval(errors[both], np.isin(both, held), y[both], deviations)
        covered.append(low <= error <= high)
    return found, {"error": error, "covered": np.mean(covered)}


def trials(data, seed):
    rng = np.random.default_rng(seed)
    kept = rng.permutation(len(data.y))[:POOL_ROWS]
    pool, y = encode(data.X.iloc[kept] if hasattr(data.X, "iloc") else data.X[kept]), data.y[kept]
    for how, rows in labellings(pool, y, data.task, rng, seed):
        if np.ptp(y[rows]):
            rest = np.setdiff1d(np.arange(len(y)), rows)
            found, figures = (judge_classes if data.classes else judge_measurements)(pool, y, rows, rest, rng)
            about = {"set": data.name, "task": data.task, "how": how, "labels": len(rows), "rest": len(rest)}
            yield about | figures | {"left": forecast(found)}


def report_confidence(fits):
    groups = {
        "25 or 50 labels": fits.labels < 100,
        "100 to 500 labels": fits.labels >= 100,
        "of those, in rounds": (fits.labels >= 100) & (fits.how == "rounds"),
    }
    lines = []
    for name, chosen in groups.items():
        for kind in ("calibrated", "uncalibrated"):
            part = fits[chosen]
            gaps = abs(part[kind] - part.wrong) / part.rest
            factors = np.exp(abs(np.log(part[kind] / part.wrong)[part.wrong >= 10]))
            shares = np.mean(gaps <= 0.05), np.mean(factors <= 1.5)
            lines.append(
                [name, kind, len(part), *np.round([gaps.mean(), gaps.max(), *shares, factors.max()], 3)]
            )
    headings = ["Fits", "Mean gap", "Worst", "Within 5 points", "Within 1.5 times", "Worst factor"]
    print_table("Confidence; factors are for ten errors or more", ["", "", *headings], lines)
    print(f"Mean confidence on rows of unseen classes: {np.concatenate([*fits.strangers]).mean():.2f}")
    for name in ("listed", "listed without distances"):
        print("Swapped labels {}: {} of {}, among {} suspects".format(name, *fits[name].dropna().sum()))


def report_forecasts(fits):
    outcomes = defaultdict(list)
    rounds = {(fit.set, fit.labels): fit for fit in fits[fits.how == "rounds"].itertuples()}
    for (name, count), now in rounds.items():
        if (later := rounds.get((name, 2 * count))) and now.error > 0:
            left, kind = later.error / now.error, "no forecast" if now.left is None else "forecast"
            is_within = now.left is not None and now.left[2] <= left <= now.left[1]
            outcomes[now.task, kind, "shuffled" * ("100%" in name)].append((is_within, 1 - left))
    lines = [
        [*key, len(found), np.mean(found, axis=0)[0].round(2), np.median(found, axis=0)[1].round(2)]
        for key, found in sorted(outcomes.items())
    ]
    print_table("Forecasts", ["", "", "", "Doublings", "Within the range", "Median fall"], lines)


def fitted_corrections(fits):
    """Fit one logistic regression to all pools' rows. A fit with few errors counts for more."""
    X, right = map(np.concatenate, zip(*fits.design, strict=True))
    weights = np.repeat(1 / fits.rest / np.sqrt(fits.error + 0.03), fits.rest)
    model = LogisticRegression(C=20, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    return model.fit(X, right, weights).coef_[0].round(2).tolist()


def report(fits, group):
    report_confidence(of_classes := fits[fits.task == "classification"])
    report_forecasts(fits)
    covered = fits[fits.task == "regression"].groupby("set").covered.mean()
    print(
        f"A holdout of {HOLDOUT} covers the RMSE: {covered.mean():.1%}; by set, {covered.round(2).to_dict()}"
    )
    if group == "tuning":
        print("Corrections:", fitted_corrections(of_classes))


def main(folder, group, seed=0):
    sets = {"tuning": tuning_sets, "unseen": unseen_sets}[group](folder, np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore"):
        report(pd.DataFrame([trial for data in sets for trial in trials(data, int(seed))]), group)


if __name__ == "__main__":
    main(*sys.argv[1:])
