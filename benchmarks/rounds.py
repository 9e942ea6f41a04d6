"""The adaptive rounds against our label-free picks and scikit-activeml's margin sampling, at 300 labels.

python benchmarks/rounds.py DATA_FOLDER main|further|other|untouched
"""

import sys
from functools import partial

import numpy as np
from datasets import GROUPS
from protocol import MODELS, compare, errors_by_name, logistic, print_table, ratio, remembered, shown
from scipy.special import softmax
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling

import nucal
from nucal.adaptive import Rounds

BUDGET, ROUNDS = 300, 5


class RidgeWithChances(nucal.KernelRidgeClassifier):
    """Lets margin sampling ask the very model that is scored."""

    def predict_proba(self, X):
        scores = self.decision_function(X)
        return softmax(4 * (scores if scores.ndim == 2 else np.column_stack([-scores, scores])), axis=1)


def margin(make_model, X, budget, *, labelled, labels, seed):
    """Random rows until two classes are known, then the rows with the smallest margins."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        free = np.setdiff1d(np.arange(len(X)), labelled)
        return np.random.default_rng(seed).choice(free, budget, replace=False)
    y = np.full(len(X), np.nan)
    y[labelled] = codes
    model = SklearnClassifier(make_model(X), classes=np.arange(len(classes)), random_state=seed)
    return UncertaintySampling("margin_sampling", random_state=seed).query(X, y, model, batch_size=budget)


def led_by_logistic(X, budget, **told):
    return Rounds(logistic(X))(X, budget, **told)


MARGINS = {
    "margin by ridge": partial(margin, lambda X: RidgeWithChances()),
    "margin by logistic": partial(margin, logistic),
}


def run(data, repeats):
    def errors(name, strategies, **options):
        work = partial(compare, data, strategies, repeats, [BUDGET], **options)
        return errors_by_name(remembered(f"{name}-{repeats}", data, work))

    in_rounds = partial(errors, rounds=ROUNDS, random_draws=1)
    found = in_rounds("adaptive", ["adaptive"])
    if data.classes:
        found |= in_rounds("led", {"adaptive by logistic": led_by_logistic})
        found |= in_rounds("margins", MARGINS)
    return found | errors("label-free", {"label-free": "auto"})


def report(task, results):
    sets = list(results.values())
    names = [name for name in sets[0] if name != "random"]
    ours = [name for name in names if name.startswith("adaptive")]
    rivals = [name for name in names if name not in ours]
    for model, title in enumerate(MODELS[task]):
        rows = [[key, *(f"{ratio([e], name, model)[0]:.3f}" for name in names)] for key, e in results.items()]
        rows.append(["All", *(shown(*ratio(sets, name, model)) for name in names)])
        print_table(f"{task}, {title}: test error over random's", ["Set", *names], rows)
        best = [e | {"each set's best": min(map(e.get, rivals), key=lambda v: v[model].mean())} for e in sets]
        against = [*rivals, "each set's best"]
        rows = [[name, *(shown(*ratio(best, name, model, rival)) for rival in against)] for name in ours]
        print_table("Over each rival", ["Picks", *against], rows)


def main(folder, group):
    load, repeats = GROUPS[group]
    large_enough = [data for data in load(folder) if len(data.y) >= 700]
    for task in MODELS:
        report(task, {data.name: run(data, repeats) for data in large_enough if data.task == task})


if __name__ == "__main__":
    main(*sys.argv[1:])
