"""What the label-saving benchmarks share: splits, models, and geometric means with intervals."""

import hashlib
import pickle
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

import nucal

BUDGETS = (20, 50, 100, 300)
MOST_POOL_ROWS = 2000
MODELS = {"classification": ("ridge", "logistic"), "regression": ("ridge", "forest")}
CACHE = Path(__file__).with_name(".cache")


def budgets_for(data, budgets=BUDGETS):
    pool_rows = min(0.65 * len(data.y), MOST_POOL_ROWS)
    return [budget for budget in budgets if budget <= 0.72 * pool_rows]


def logistic(X):
    """Return a logistic regression whose C follows the features' scale, so that one rule suits every set."""
    return LogisticRegression(C=100 / X.var(axis=0).sum(), tol=1e-3)


def compare(data, strategies, repeats, budgets=BUDGETS, **options):
    """Run `nucal.compare` with kernel ridge and a model that is not ours."""
    other = logistic(data.X) if data.task == "classification" else RandomForestRegressor(50)
    options = {"random_draws": 3, "extra_budgets": (), "n_jobs": -1, "max_pool": MOST_POOL_ROWS} | options
    return nucal.compare(
        data.X,
        data.y,
        strategies=strategies,
        budgets=budgets_for(data, budgets),
        repeats=repeats,
        task=data.task,
        model=dict(zip(MODELS[data.task], (None, other), strict=True)),
        max_test=1500,
        **options,
    )


def splits(data, count, most_pool, most_test):
    """Yield random rows, and how many of the first of them are the pool. Any others are the test rows."""
    size = min(most_pool, int((0.65 if most_test else 0.8) * len(data.y)))
    for seed in range(count):
        yield np.random.default_rng([seed, 1]).permutation(len(data.y))[: size + most_test], size


def error(data, predicted, truth):
    """Return the misclassification rate, or the root mean squared error."""
    return np.mean(predicted != truth) if data.classes else np.sqrt(np.mean((predicted - truth) ** 2))


@cache
def _source_digest():
    sources = sorted(Path(nucal.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def remembered(name, data, work, *, uses_nucal=True):
    """Return work(), from disk unless the data has changed since, or nucal's source if the work uses it."""
    key = hashlib.sha256(data.y.tobytes() + (b"" if hasattr(data.X, "iloc") else data.X.tobytes()))
    key.update(_source_digest() if uses_nucal else b"")
    path = CACHE / f"{data.name}-{name}-{key.hexdigest()[:16]}.pickle"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(work()))
    return pickle.loads(path.read_bytes())


def errors_by_name(comparison):
    """Return each strategy's errors, of shape (models, splits, budgets)."""
    return dict(zip(comparison.strategies, comparison.errors.swapaxes(0, 1), strict=True))


def ratio(sets, name, model, against="random"):
    """Return the geometric mean, over sets and budgets, of one mean error over another, and its 95% interval.

    `sets` holds a result of `errors_by_name` for each. The interval resamples the splits within each set.
    """
    rng, logs = np.random.default_rng(0), []
    for errors in sets:
        splits = errors[name].shape[1]
        draws = np.vstack([np.arange(splits), rng.integers(splits, size=(2000, splits))])
        ours, theirs = (errors[key][model][draws].mean(axis=1) + 1e-12 for key in (name, against))
        logs.append(np.log(ours / theirs))
    means = np.exp(np.hstack(logs).mean(axis=1))
    return means[0], *np.quantile(means[1:], [0.025, 0.975])


def losses(comparison, name):
    """Yield the model, budget and ratio wherever the interval of `name` lies wholly above random."""
    errors = errors_by_name(comparison)
    for model, title in enumerate(comparison.models):
        for place, budget in enumerate(comparison.budgets):
            cell = ratio([{key: values[:, :, [place]] for key, values in errors.items()}], name, model)
            if cell[1] > 1:
                yield title, budget, shown(*cell)


def shown(value, low, high):
    return f"{value:.3f} ({low:.3f}–{high:.3f})"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def no_task(X, budget, *, labelled, labels, seed):
    return nucal.select(X, budget, seed=seed).indices


OURS = {"nucal, task given": "auto", "nucal, no task": no_task}
