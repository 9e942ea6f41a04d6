"""Which columns and words a model's answers depend on. Each is worked out only if it is asked for."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix
from nucal.models.answers import Answers
from nucal.models.committee.survey import column_variances
from nucal.pools import sample_rows
from nucal.prediction.fit import Fit
from nucal.tables.table import Table

if TYPE_CHECKING:
    from nucal.features.treatments.base import ColumnReport

_ROWS = 200
_WORDS = 10
_WORD = re.compile(r"\w[\w'’]*")
_MOST_COLUMNS = 500  # Of a wider array, those of greatest variance are tried.
_MOST_TEXTS = 5000


def _column_shares(
    answer: Callable[[Matrix], Answers], X: Matrix, columns: Mapping[Hashable, slice]
) -> dict[Hashable, float]:
    """Return each column's share of the squared change in the answers when it is shuffled, largest first.

    X is a sample of the rows, and `columns` gives the features that each column became.
    """
    X = X[:: -(-X.shape[0] // _ROWS)]
    shuffled = X[np.random.default_rng(0).permutation(X.shape[0])]
    before, changes = answer(X), {}
    for name, features in columns.items():
        swapped = np.zeros(X.shape[1])
        swapped[features] = 1
        mixed = X * (1 - swapped) + shuffled * swapped
        changes[name] = _change(before, answer(sparse.csr_array(mixed) if sparse.issparse(X) else mixed))
    total = sum(changes.values()) or 1.0
    return {name: changes[name] / total for name in sorted(changes, key=lambda name: -changes[name])}


def _change(before: Answers, after: Answers) -> float:
    """Leave out unfamiliar rows, or any column with a few extreme values would seem to matter."""
    if before.probabilities is not None:
        changes = np.sum((before.probabilities - after.probabilities) ** 2, axis=1)
    elif before.interval is not None:
        changes = (before.values - after.values) ** 2
    else:
        changes = before.values != after.values
    if before.unfamiliar is not None and after.unfamiliar is not None:
        changes = changes[~(before.unfamiliar | after.unfamiliar)]
    return float(changes.sum())


def _telling_words(texts: Sequence[str], groups: Array) -> list[list[str]]:
    """Return, for each column of the (texts, groups) memberships, the words most correlated with it."""
    found = [set(_WORD.findall(text.casefold())) for text in texts]
    counts = Counter(word for words in found for word in words)
    places = {word: place for place, word in enumerate(sorted(w for w, n in counts.items() if n > 1))}
    columns = [sorted(places[word] for word in words if word in places) for words in found]
    starts, flat = np.cumsum([0, *map(len, columns)]), np.array([c for row in columns for c in row], np.intp)
    has = sparse.csr_array((np.ones(len(flat)), flat, starts), shape=(len(texts), len(places)))
    shares, words = has.mean(axis=0), list(places)
    scores = has.T @ (groups - groups.mean(axis=0)) / np.sqrt(shares * (1 - shares) + 1e-9)[:, None]
    return [
        [words[place] for place in np.argsort(-column, kind="stable")[:_WORDS] if column[place] > 1e-6]
        for column in scores.T
    ]


def importance_of(fit: Fit) -> dict[Hashable, float]:
    sample, plan = fit.sample, fit.predictor.plan
    if sample is None:
        return {}
    columns: dict[Hashable, slice] = {}
    if plan is None:
        for place in np.argsort(-column_variances(sample), kind="stable")[:_MOST_COLUMNS].tolist():
            columns[place] = slice(place, place + 1)
    else:
        columns = {t.name: slice(span.start, span.stop) for t, span in plan.spans.items()}
    return _column_shares(fit.predictor, sample, columns)


def words_of(
    table: Table, reports: Sequence["ColumnReport"], values: Array, classes: Array | None
) -> Callable[[], dict[Any, list[str]]] | None:
    names = [report.name for report in reports if report.treatment == "text" and report.name in table.columns]
    return partial(_words, table, names, values, classes) if names else None


def _words(table: Table, names: list[str], values: Array, classes: Array | None) -> dict[Any, list[str]]:
    rows = sample_rows(len(values), _MOST_TEXTS, np.random.default_rng(0))
    places = [table.columns.index(name) for name in names]
    texts = [" ".join(row[place] for place in places) for row in table.cells(rows)]
    if classes is None:
        titles, groups = ["higher", "lower"], np.outer(values[rows] / (values[rows].std() or 1), [1, -1])
    else:
        titles, groups = classes.tolist(), values[rows, None] == np.arange(len(classes))
    return dict(zip(titles, _telling_words(texts, groups), strict=True))
