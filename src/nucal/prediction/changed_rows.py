"""Less sure answers for rows in which a column has changed since the fit.

Such a cell says nothing that the model can rely on. So it is swapped for the cells of several labelled rows,
and the answer is doubted by as much as that moves it. A column that the model hardly uses costs little.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, slices
from nucal.features.encoded import Encoded
from nucal.models.answers import Answers
from nucal.pools import BLOCK_VALUES
from nucal.prediction.fit import Predictor

_DONORS = 16


def allowing_for_changes(answers: Answers, predictor: Predictor, asked: Encoded) -> Answers:
    if not asked.changes or answers.unfamiliar is None:
        return answers
    labelled = _known_rows(predictor)
    donors = sparse.csr_array(labelled[np.linspace(0, labelled.shape[0] - 1, _DONORS).astype(np.intp)])
    marks = [change.marks(asked.table) for change in asked.changes]
    rows = np.flatnonzero(np.any(marks, axis=0))
    answers.unfamiliar[rows] = True
    step = BLOCK_VALUES // (donors.nnz + 1 if sparse.issparse(labelled) else _DONORS * donors.shape[1]) + 1
    doubts = np.zeros(len(answers.values))
    for part in (rows[some] for some in slices(len(rows), step)):
        swapped = _swapped(asked, marks, part, donors)
        opinions = predictor.opinions(asked, part.repeat(_DONORS))
        others = predictor(swapped if sparse.issparse(labelled) else swapped.toarray(), opinions)
        each = _disagreement(others, answers.values[part].repeat(_DONORS))
        doubts[part] = each.reshape(-1, _DONORS).mean(axis=1)
    if answers.interval is not None:
        return answers.widened(np.sqrt(doubts), getattr(predictor.answer, "floor", -np.inf) / 2)
    return _less_sure(answers, rows, 1 - doubts[rows])


def _known_rows(predictor: Predictor) -> Matrix:
    """Return the rows that a model was fitted to, or a row of blanks if it keeps none."""
    voices = getattr(predictor.answer, "voices", ())
    for model in (predictor, predictor.answer, *(voice.answer for voice in voices)):
        if familiarity := getattr(model, "familiarity", None):
            return familiarity.rows
    blanks = np.zeros((1, predictor.width))
    return sparse.csr_array(blanks) if predictor.plan and predictor.plan.is_sparse else blanks


def _swapped(asked: Encoded, marks: list[Array], rows: Indices, donors: Matrix) -> Matrix:
    """Return a copy of each row for each donor, with the donor's features in the columns that changed."""
    X = sparse.csr_array(asked.pool.take(rows))[np.arange(len(rows)).repeat(_DONORS)]
    others = donors[np.tile(np.arange(_DONORS), len(rows))]
    for change, is_changed in zip(asked.changes, marks, strict=True):
        in_rows = sparse.diags_array(is_changed[rows].repeat(_DONORS).astype(X.dtype))
        in_column = sparse.diags_array(np.isin(np.arange(X.shape[1]), change.features).astype(X.dtype))
        X = X + in_rows @ (others - X) @ in_column
    return X


def _disagreement(others: Answers, values: Array) -> Array:
    """Return each squared gap, or each chance of a class other than the one that was answered."""
    if others.interval is not None:
        return np.asarray((others.values - values) ** 2)
    if others.probabilities is None:
        return np.asarray(1 - others.spread * (others.values == values))
    return np.asarray(1 - others.probabilities[np.arange(len(values)), values])


def _less_sure(answers: Answers, rows: Indices, chances: Array) -> Answers:
    """Lower the confidence of `rows` to `chances`, by moving their probabilities towards even."""
    spread, probabilities = answers.spread.copy(), answers.probabilities
    spread[rows] = np.minimum(spread[rows], chances)
    if probabilities is not None:
        even = 1 / probabilities.shape[1]
        kept = ((spread[rows] - even) / (answers.spread[rows] - even + 1e-12)).clip(1e-3, 1)
        probabilities[rows] = even + kept[:, None] * (probabilities[rows] - even)
        spread[rows] = probabilities[rows].max(axis=1)
    return replace(answers, spread=spread)
