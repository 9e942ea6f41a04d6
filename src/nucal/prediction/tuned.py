"""The model "tuned": a fine-tuned copy of the text model, heard together with the default model.

Copies that were tuned without some of the labels show how far each of the two is to be believed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nucal.arrays import Array, Indices, slices
from nucal.features import networks
from nucal.features.encoded import Encoded
from nucal.features.networks import Network, find_network
from nucal.features.plan import Plan
from nucal.features.treatments.embedded import Sentence
from nucal.messages import InputError
from nucal.models.answers import Answers
from nucal.models.fitting import Fitted
from nucal.models.targets import Targets
from nucal.progress import track
from nucal.tables.columnar import ColumnTable

_FEWEST_LABELS = 12
_FOLDS = 3
_SHARES, _SHARES_SPREAD = np.array([0.5, 0.6]), 0.4  # The prior on the two models' say.
_LEAST_GAIN = 1.0  # Tuning must add this to the log likelihood of the labels,
_MOST_ERRORS = 0.95  # and leave fewer than this share of the errors on them.
_LEAST_CHANCE = 0.003
_BLOCK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Tuned:
    """Revises the default model's answers. It holds the text model's files, so that a saved model does."""

    source: dict[str, str | bytes]  # By name: settings as text, and safetensors.
    note: str
    weights: bytes | None = None  # What tuning changed, if it helped.
    shares: tuple[float, ...] = (1.0, 0.0)  # Of the default model's log chances, and the tuned one's.
    folder: str = field(default="", metadata={"saved": False})  # Where `source` is on this machine.

    def revised(self, answers: Answers, plan: Plan | None, asked: Encoded, rows: Indices) -> Answers:
        """Return the answers for some rows, given the default model's. An unfamiliar row keeps its doubt."""
        if self.weights is None:
            return answers
        from nucal.features.tuning import Classifier

        assert plan is not None
        assert isinstance(asked.table, ColumnTable)
        columns = _sentences(plan.adapted(asked.table, "table to predict"))
        network, texts = find_network(self.folder, columns[0].device), _texts(columns, asked.table, rows)
        with network.blamed("its tuned weights do not fit it"):
            classifier = Classifier.restored(network.module, self.weights)
        blocks = track(list(slices(len(rows), _BLOCK_ROWS)), "Predicting with the tuned model")
        scores = np.vstack([classifier.scores(columns[0].tokens(network, texts[own])) for own in blocks])
        frozen = np.asarray(answers.probabilities, np.float64)
        chances = softmax(_evidence(frozen, scores) @ self.shares, axis=1)
        chances = np.where(np.c_[answers.unfamiliar], frozen, chances)
        return Answers.of_probabilities(chances, answers.unfamiliar)

    def unpacked(self, plan: Plan) -> tuple["Tuned", Plan]:
        """Return a saved model's parts, both set to run on the files that it carries."""
        folder = networks.unpacked(self.source)
        own = {"model": str(folder), "digest": networks.digest(folder)}
        treatments = (replace(t, **own) if isinstance(t, Sentence) else t for t in plan.treatments)  # type: ignore[arg-type]
        return replace(self, folder=str(folder)), replace(plan, treatments=tuple(treatments))


def tunable_network(encoded: Encoded, targets: Targets) -> Network:
    """Return the text model as torch can run it, or say why there is nothing to tune."""
    if not (columns := _sentences(encoded.plan)):
        raise InputError(
            "The tuned model fine-tunes a text model, and none is in use. For a pool with text, name one "
            "with --embed, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    if targets.classes is None:
        raise InputError("The tuned model predicts classes and tags, not measurements. Leave out --model.")
    if len(targets.values) < _FEWEST_LABELS or not np.ptp(targets.values):
        raise InputError(
            f"Tuning needs at least {_FEWEST_LABELS} labels, of two classes or more, and pays from about 50. "
            "Label more rows, or leave out --model."
        )
    network = columns[0].network
    networks.require_torch(networks.bare(network.name))
    if not networks.fetch_safetensors(network.name, network.folder):
        source = None if networks.is_folder(network.name) else network.source
        network = find_network(source, network.device) if source else network
        if not (source and networks.fetch_safetensors(network.name, network.folder)):
            raise network.unusable("tuning needs its model.safetensors, which is not at hand")
    if network.has_dense:
        raise network.unusable("its last layer is not part of the network that torch would tune")
    return network


def fit_tuned(
    network: Network, encoded: Encoded, rows: Indices, targets: Targets, frozen: Fitted, seed: int
) -> tuple[Fitted, Tuned]:
    """Return the fit of both models together, or the `frozen` one's if tuning does not help."""
    from nucal.features.tuning import tuned

    assert isinstance(encoded.table, ColumnTable)
    assert targets.classes is not None
    columns, codes, size = _sentences(encoded.plan), targets.values, len(targets.classes)
    texts = _texts(columns, encoded.table, rows)
    columns[0].check_alike(network, texts[0])
    tokens, folds = columns[0].tokens(network, texts), _folds(texts, codes, seed)
    scores = np.zeros((len(rows), size))
    for fold in np.unique(folds):
        is_held, title = folds == fold, f"Trying out tuning, {fold + 1} of {_FOLDS}"
        trial = tuned(network.module, list(compress(tokens, ~is_held)), codes[~is_held], size, seed, title)
        scores[is_held] = trial.scores(list(compress(tokens, is_held)))
    evidence = _evidence(np.asarray(frozen.chances), scores)
    (shares, loss), (_, loss_alone) = _weighed(evidence, codes), _weighed(evidence[..., :1], codes)
    chances = softmax(evidence @ shares, axis=1)
    predicted = chances.argmax(axis=1)
    wrong, wrong_before = np.sum(predicted != codes), np.sum(frozen.left_out != codes)
    errors = f"{wrong:,} of the labels were missed when left out, against {wrong_before:,} without it"
    kept = Tuned(networks.contents(network.folder, network.digest), "", folder=str(network.folder))
    if loss > loss_alone - _LEAST_GAIN or wrong >= _MOST_ERRORS * wrong_before:
        return frozen, replace(kept, note=f"Tuning did not clearly help, so it is not used: {errors}.")
    weights = tuned(network.module, tokens, codes, size, seed, "Tuning on all labels").weights()
    fitted = Fitted.of_chances(frozen.model, frozen.answer, chances, codes, f"{_FOLDS}-fold cross-validation")
    note = f"Tuning the text model helped: {errors}."
    return fitted, replace(kept, note=note, weights=weights, shares=tuple(shares.tolist()))


def _sentences(plan: Plan | None) -> list[Sentence]:
    return [own for own in plan.treatments if isinstance(own, Sentence)] if plan else []


def _texts(columns: Sequence[Sentence], table: ColumnTable, rows: Indices) -> list[str]:
    """Return each row's text columns, end to end."""
    cells = table.take(rows, [column.name for column in columns])
    return [" ".join(row) for row in zip(*(own.texts(cells[own.name]) for own in columns), strict=True)]


def _folds(texts: Sequence[str], codes: Indices, seed: int) -> Indices:
    """Deal each class out evenly. Copies of a text stay together."""
    _, first, group = np.unique(texts, return_index=True, return_inverse=True)
    if len(first) < _FOLDS:
        raise InputError("Nearly all labelled rows have the same text. Label others, or leave out --model.")
    order = np.lexsort([np.random.default_rng(seed).random(len(first)), codes[first]])
    return np.asarray(np.argsort(order)[group] % _FOLDS)


def _evidence(frozen: Array, scores: Array) -> Array:
    """Return (rows, classes, 2) log chances."""
    return np.stack([np.log(frozen + _LEAST_CHANCE / frozen.shape[1]), scores], axis=-1)


def _weighed(evidence: Array, codes: Indices) -> tuple[Array, float]:
    """Return the most probable shares of the evidence, and the labels' negative log likelihood by them."""
    usual = _SHARES if evidence.shape[2] > 1 else np.ones(1)

    def surprise(shares: Array) -> float:  # Floored, so that one wrong label cannot flatten the rest.
        logs = log_softmax(evidence @ shares, axis=1)[np.arange(len(codes)), codes]
        return -float(np.logaddexp(logs, np.log(_LEAST_CHANCE)).sum())

    def loss(shares: Array) -> float:
        return surprise(shares) + float(np.sum(((shares - usual) / _SHARES_SPREAD) ** 2)) / 2

    shares = minimize(loss, usual, bounds=[(0, 3)] * len(usual)).x.round(3)
    return shares, surprise(shares)
