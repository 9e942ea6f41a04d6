"""Which columns and words a model's answers depend on. Each is worked out only if it is asked for."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from nucal.arrays import Array
from nucal.features.encoded import Encoded
from nucal.models.answers import Answers
from nucal.models.committee.survey import column_variances
from nucal.pools import sample_rows
from nucal.prediction.fit import Fit
from nucal.tables.table import Table

Words = dict[Any, list[str]]

_ROWS = 200
_WORDS = 10
_WORD = re.compile(r"\w[\w'’]*")
_MOST_COLUMNS = 500  # Of a wider array, those of greatest variance are tried.
_MOST_TEXTS = 5000


def importance_of(fit: Fit) -> dict[Hashable, float]:
    """Return each column's share of the squared change in the answers when it is shuffled, largest first."""
    if fit.sample is None:
        return {}
    if plan := fit.predictor.plan:
        columns: dict[Hashable, Any] = {treatment.name: span for treatment, span in plan.spans.items()}
    else:
        places = np.argsort(-column_variances(fit.sample), kind="stable")[:_MOST_COLUMNS].tolist()
        columns = {place: place for place in places}
    X = fit.sample[:: -(-fit.sample.shape[0] // _ROWS)]
    shuffled = X[np.random.default_rng(0).permutation(X.shape[0])]
    before, changes = fit.predictor(X), {}
    for name, features in columns.items():
        swapped = np.isin(np.arange(X.shape[1]), features).astype(float)
        mixed = X * (1 - swapped) + shuffled * swapped
        after = fit.predictor(sparse.csr_array(mixed) if sparse.issparse(X) else mixed)
        changes[name] = _change(before, after)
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


def words_of(rows: Encoded, values: Array, classes: Array | None) -> Callable[[], Words] | None:
    """Return the call that finds the telling words, if there is text. It keeps no features alive."""
    names = [column.name for column in rows.columns if column.treatment == "text"]
    places = [rows.table.columns.index(name) for name in names if name in rows.table.columns]
    return partial(_words, rows.table, places, values, classes) if places else None


def _words(table: Table, places: list[int], values: Array, classes: Array | None) -> Words:
    """Return the words in the columns at `places` that are most correlated with each answer."""
    drawn = sample_rows(len(values), _MOST_TEXTS, np.random.default_rng(0))
    if classes is None:
        titles, groups = ["higher", "lower"], np.outer(values[drawn] / (values[drawn].std() or 1), [1, -1])
    else:
        titles, groups = classes.tolist(), values[drawn, None] == np.arange(len(classes))
    texts = (" ".join(cells[place] for place in places).casefold() for cells in table.cells(drawn))
    coder = MultiLabelBinarizer(sparse_output=True)
    has = sparse.csr_array(coder.fit_transform(map(_WORD.findall, texts)))
    shares = has.mean(axis=0)
    scores = has.T @ (groups - groups.mean(axis=0)) / np.sqrt(shares * (1 - shares) + 1e-9)[:, None]
    scores[has.sum(axis=0) < 2] = 0
    return {
        title: [coder.classes_[word] for word in np.argsort(-own, kind="stable")[:_WORDS] if own[word] > 1e-6]
        for title, own in zip(titles, scores.T, strict=True)
    }
