"""Generalised binary search over a finite set of hypotheses, and ready-made sets of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nucal.adaptive.learner import Strategy
from nucal.arrays import Array, Indices, slices
from nucal.messages import InputError, listing
from nucal.models.targets import is_blank, label_list, number_classes, read_targets
from nucal.resources import require_memory
from nucal.selection.request import Request
from nucal.validation import as_array, check_count, check_matrix, check_positive, check_rows, check_weights

# With noise no label is ever certain. One that has less than this chance of being wrong counts as implied.
_DOUBT = 1e-3
_BLOCK_VALUES = 2**21
_MOST_CLASSES = 2000  # Each costs a pass over the predictions.


class ContradictionError(InputError):
    """No hypothesis fits the labels. None fits those of `rows` alone, and each of them is needed for that."""

    rows: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Inference:
    """What the labels so far say about every row and every hypothesis."""

    labels: Array  # (rows,) the likeliest label.
    probability: Array  # (rows,) the mass of the hypotheses that give it.
    implied: Array  # (rows,) whether all remaining hypotheses give it; with noise, 99.9% of the mass.
    posterior: Array  # (hypotheses,) summing to one.


class VersionSpace(Strategy):
    """Ask for the row on which the hypotheses that fit the labels so far split their mass most evenly.

    Parameters
    ----------
    predictions : (hypotheses, rows), the label that each hypothesis gives each row of the pool.
    prior : a weight for each hypothesis; equal by default.
    noise : the chance that a label is wrong. Above zero, hypotheses are reweighted and none is eliminated.

    In a batch, each row is the one that best splits what the rows before it leave together.
    A pick takes O(hypotheses × rows) time.
    """

    def __init__(self, predictions: Any, *, prior: Any = None, noise: float = 0.0) -> None:
        self._classes, self._codes = _read_predictions(predictions)
        count, classes = len(self._codes), max(len(self._classes), 2)
        self._prior = np.ones(count) if prior is None else check_weights("prior", prior, count)
        self.noise = check_positive("noise rate", noise, or_zero=True)
        if self.noise >= 1 - 1 / classes:
            raise InputError(
                f"The noise rate is {noise}, at which labels of {classes} classes say nothing. "
                f"Use a rate below {1 - 1 / classes:.3g}."
            )
        self._odds = self.noise / (classes - 1) / (1 - self.noise)  # What one wrong label costs a hypothesis.

    def __repr__(self) -> str:
        hypotheses, rows = self._codes.shape
        return f"VersionSpace(<{hypotheses} hypotheses on {rows} rows>, noise={self.noise})"

    def infer(self, rows: Any, labels: Any) -> Inference:
        """Return what these labels imply. Without noise, raise `ContradictionError` if no hypothesis fits."""
        rows = check_rows("rows", rows, self._codes.shape[1], allow_repeats=True)
        live, mass = self._posterior(rows, label_list(labels, len(rows)))
        shares = np.zeros((len(self._classes), self._codes.shape[1]))
        unanimous = np.ones(self._codes.shape[1], bool)
        for part in slices(len(live), _BLOCK_VALUES // self._codes.shape[1]):
            block = self._codes[live[part]]
            shares += [mass[part] @ (block == code) for code in range(len(self._classes))]
            unanimous &= (block == self._codes[live[0]]).all(axis=0)
        posterior = np.bincount(live, mass, len(self._codes))
        probability = shares.max(axis=0).clip(0, 1)
        implied = probability > 1 - _DOUBT if self.noise else unanimous
        return Inference(self._classes[shares.argmax(axis=0)], probability, implied, posterior)

    def _check(self, request: Request) -> None:
        if len(request.features) != self._codes.shape[1]:
            raise InputError(
                f"The predictions have the shape {self._codes.shape}, but the pool has "
                f"{len(request.features)} rows. Give the predictions a column for each of those."
            )
        self._posterior(request.labelled, request.labels)

    def _open_rows(self, request: Request) -> Indices:
        return np.flatnonzero(request.is_free & ~self.infer(request.labelled, request.labels).implied)

    def _pick(self, request: Request) -> Indices:
        live, mass = self._posterior(request.labelled, request.labels)
        rows = self._open_rows(request)
        pending = request.labelled[np.array(list(map(is_blank, request.labels)), bool)]
        picks: list[int] = []
        cells = np.zeros(len(live), np.intp)  # Hypotheses share a cell if they agree on every pending row.
        while len(picks) < request.budget and rows.size:
            for row in picks[-1:] or pending:
                cells = np.unique(cells * len(self._classes) + self._codes[live, row], return_inverse=True)[1]
            ties = self._chances_of_agreeing(live, mass, cells, rows)
            picks.append(rows[np.argmax(ties <= ties.min() * (1 + 1e-12))])
            rows = rows[rows != picks[-1]]
        return np.array(picks, np.intp)

    def _chances_of_agreeing(self, live: Indices, mass: Array, cells: Indices, rows: Indices) -> Array:
        """Return, for each row, the chance that two drawn hypotheses share a cell and its label."""
        by_cell = sparse.csr_array((mass, (cells, np.arange(len(live)))))
        chances = np.zeros(len(rows))
        for part in slices(len(rows), _BLOCK_VALUES // len(live)):
            block = self._codes[np.ix_(live, rows[part])]
            for code in range(len(self._classes)):
                chances[part] += ((by_cell @ (block == code)) ** 2).sum(axis=0)
        return chances

    def _posterior(self, rows: Indices, labels: list[Any]) -> tuple[Indices, Array]:
        """Return the hypotheses that remain, and their masses."""
        told = {place: label for place, label in enumerate(labels) if not is_blank(label)}
        places = {name: place for place, name in enumerate(self._classes.tolist())}
        possible, rows = np.flatnonzero(self._prior), rows[list(told)]
        strange = [label for label in told.values() if label not in places]
        if strange and len(places) > 1:
            raise InputError(
                f"No hypothesis ever gives the label {listing(strange, 1)}; they give {listing(places)}. "
                "Use the same names for the classes in the predictions and in the labels."
            )
        wrong = self._codes[np.ix_(possible, rows)] != [places.get(label, -1) for label in told.values()]
        mistakes = wrong.sum(axis=1)
        logs = np.log(self._prior[possible])
        if self.noise:
            logs += mistakes * np.log(self._odds)
        elif mistakes.all():
            raise _contradiction(wrong, rows, list(told.values()))
        else:
            possible, logs = possible[mistakes == 0], logs[mistakes == 0]
        mass = np.exp(logs - logs.max())
        return possible, mass / mass.sum()


def _contradiction(wrong: Array, rows: Indices, labels: list[Any]) -> ContradictionError:
    """Name labels that are enough to rule out every hypothesis, dropping each that is not needed."""
    mistakes, needed = wrong.sum(axis=1), []
    for place in range(len(rows)):
        if (mistakes - wrong[:, place]).all():
            mistakes -= wrong[:, place]
        else:
            needed.append(place)
    claims = " and ".join(f"row {rows[place]} is {labels[place]!r}" for place in needed)
    error = ContradictionError(
        f"The labels contradict each other or the hypotheses: no hypothesis says that {claims}. "
        "Correct a label, add hypotheses, or give a noise rate such as noise=0.1."
    )
    error.rows = tuple(rows[needed].tolist())
    return error


def _read_predictions(predictions: Any) -> tuple[Array, Array]:
    """Return the distinct labels, and the matrix as small numbers that point to them."""
    wanted = "Give a matrix of labels with a row for each hypothesis and a column for each row of the pool"
    try:
        matrix = np.asarray(predictions)
    except ValueError as error:
        raise InputError(f"The hypotheses' predictions differ in length. {wanted}.") from error
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"The predictions have the shape {matrix.shape}. {wanted}.")
    blocks = list(slices(len(matrix), _BLOCK_VALUES // matrix.shape[1]))
    distinct = (lambda part: part.ravel()) if matrix.dtype == object else np.unique
    found = {label for rows in blocks for label in distinct(matrix[rows]).tolist()}
    if any(map(is_blank, found)):
        raise InputError(f"The predictions have missing values. {wanted}.")
    if len(found) > _MOST_CLASSES:
        raise InputError(
            f"The predictions take {len(found):,} different values, more than {_MOST_CLASSES:,} classes. "
            "Give the labels that the hypotheses predict, not their scores."
        )
    classes = number_classes(list(found))[0]
    codes = np.zeros(matrix.shape, np.min_scalar_type(len(classes)))
    for rows in blocks:
        for code, name in enumerate(classes.tolist()[1:], 1):
            codes[rows][matrix[rows] == name] = code
    return classes, codes


def thresholds(x: Any, *, classes: Any = (0, 1)) -> Array:
    """Return every way to give `classes[1]` to the values at or above a threshold, and `classes[0]` below.

    With m distinct values among n, the shape is (m + 1, n). Hypothesis i has i distinct values below it.
    """
    x = as_array("x", x)
    values = check_matrix("array x", x[:, None] if x.ndim == 1 else x)
    if values.shape[1] != 1:
        raise InputError(
            f"Thresholds need one number for each row, but x has {values.shape[1]}. Pass one column."
        )
    if len(names := _names(classes)) != 2:
        raise InputError(f"A threshold separates two classes, not {len(names)}. Give two.")
    distinct, ranks = np.unique(values[:, 0], return_inverse=True)
    _require_memory(len(distinct) + 1, len(ranks), names)
    return np.asarray(np.where(ranks >= np.arange(len(distinct) + 1)[:, None], names[1], names[0]))


def separators(X: Any, count: int = 2000, *, classes: Any = (0, 1), seed: int = 0) -> Array:
    """Return the (count, n) labels of homogeneous linear separators, whose directions are uniformly random.

    Each draws a direction wₖ for every class and gives a row the class of the largest wₖ·x, so that every
    boundary passes through the origin.
    """
    X, names = check_matrix("array X", X), _names(classes)
    count, rng = check_count("count", count, least=1), np.random.default_rng(check_count("seed", seed))
    _require_memory(count, X.shape[0], names)
    labels = np.empty((count, X.shape[0]), names.dtype)
    for part in slices(count, 2**21 // (max(X.shape) * len(names))):
        directions = rng.normal(size=((part.stop - part.start) * len(names), X.shape[1]))
        labels[part] = names[(X @ directions.T).reshape(X.shape[0], -1, len(names)).argmax(axis=2).T]
    return labels


def split_separators(X: Any, budget: int, *, labelled: Any, labels: Any, seed: int) -> Indices:
    """Version-space learning on any table, for `compare`: noisy separators through the rows' mean."""
    labels = [None] * len(labelled) if labels is None else labels
    targets = read_targets(labels, len(labelled), "classification")
    X, classes = check_matrix("array X", X), range(max(2, targets.values.max(initial=0) + 1))
    centred = X - X.mean(axis=0) if isinstance(X, np.ndarray) else X
    strategy = VersionSpace(separators(centred, 1000, classes=classes, seed=seed), noise=0.2)
    codes = np.full(len(labelled), None)
    codes[targets.known] = targets.values
    return strategy(X, budget, labelled=labelled, labels=codes, seed=seed)


def _names(classes: Any) -> Array:
    names = as_array("classes", classes)
    if names.ndim != 1 or len(set(names.tolist())) != len(names) or len(names) < 2:
        raise InputError(f"`classes` is {classes!r}. Give two or more different labels, such as (-1, 1).")
    return names.astype(np.int8) if names.dtype.kind == "i" and np.abs(names).max() < 128 else names


def _require_memory(hypotheses: int, rows: int, names: Array) -> None:
    needed, cure = float(hypotheses) * rows * (names.itemsize + 1), "Use fewer, or a sample of the rows"
    require_memory(needed, f"{hypotheses:,} hypotheses", rows, cure)
