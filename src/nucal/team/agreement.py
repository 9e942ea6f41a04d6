"""How well a team agrees, how each labeller errs, and which rows are disputed."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.errors import InputError, listing
from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.labels.picks import CONFIDENCE, CONSENSUS, LABEL, STD, WHO, as_cell
from nucal.models.consensus import ValueConsensus
from nucal.prediction.consensus import tabled, weigh
from nucal.prediction.several import ByName, for_each
from nucal.results import ROW, short_repr
from nucal.team.disputes import differing
from nucal.team.statistics import cohen_kappas, krippendorff_alpha
from nucal.wording import first_few, plural, worded

_RELIABLE, _TENTATIVE = 0.8, 0.667  # Krippendorff's own thresholds.


@dataclass(frozen=True, eq=False, kw_only=True)
class Agreement:
    """What `Campaign.agreement` returns for one label, property or tag."""

    alpha: float  # Krippendorff's. NaN if no row has two answers, or all such answers are the same.
    alpha_interval: tuple[float, float]  # 95%, for more rows like those that were shared.
    kappa: dict[tuple[str, str], float]  # Cohen's, for each pair that shares five rows.
    # By name, best first: the estimated share of their answers that are right. For measurements it is the
    # share of their answers' variance that is not error.
    accuracy: dict[str, float]
    bias: dict[str, float]  # For measurements, by how much each labeller's are too high.
    confusions: dict[str, Counter[tuple[Any, Any]]]  # Each labeller's departures, as (consensus, answer).
    confused: Counter[tuple[Any, Any]]  # The rows that were given both of two classes.
    disputed: Indices  # The rows whose labellers differ and that have no ruling, the least sure first.
    consensus: dict[int, Any]  # The best label for each known row.
    _labels: Labels
    _spread: dict[int, float]  # The chance that a class is right, or a measurement's standard deviation.

    def __repr__(self) -> str:
        team = plural(len(self.accuracy), "labeller")
        return short_repr(self, team, f"alpha {self.alpha:.3f}", disputed=self.disputed)

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        sizes = [len(self._labels.given(row)) for row in self._labels.answers]
        shared, (low, high) = sum(size > 1 for size in sizes), self.alpha_interval
        lines = [
            f"{plural(len(self.accuracy), 'labeller')} gave {plural(sum(sizes), 'answer')}, "
            f"with more than one for {plural(shared, 'row')}."
        ]
        if again := sum(len(asking.again) for asking in self._labels.asked.values()):
            lines[0] += (
                f" Alpha leaves out {plural(again, 'second opinion')}, as those were on doubtful rows."
            )
        if np.isnan(self.alpha):
            lines.append(
                f"Too few rows are shared to measure agreement. {worded('Select more, with --overlap.')}"
            )
        else:
            verdict = (
                f"That is reliable (at least {_RELIABLE})."
                if low >= _RELIABLE
                else f"That is low (under {_TENTATIVE}), so go through the disputes together."
                if high < _TENTATIVE
                else f"Labels count as reliable from {_RELIABLE}."
            )
            lines.append(
                f"Krippendorff's alpha is {self.alpha:.2f} (95% interval {low:.2f} to {high:.2f}). {verdict}"
            )
        what = (
            "The share of each labeller's variance that is not error" if self.bias else "Estimated accuracy"
        )
        lines.append(f"{what}: {first_few(f'{who!r} {share:.0%}' for who, share in self.accuracy.items())}.")
        if self.bias:
            lines.append(f"Estimated bias: {first_few(f'{w!r} {self.bias[w]:+.2g}' for w in self.accuracy)}.")
        if self._labels.tag is None and (pairs := self.confused.most_common(3)):
            lines.append(f"Most confused: {first_few(f'{a!r} and {b!r} ({n:,})' for (a, b), n in pairs)}.")
        if len(self.disputed):
            lines.append(f"Disputed, the least sure first: row {listing(self.disputed)}.")
        return lines

    def to_frame(self) -> Any:
        """Return a pandas frame with a line for each answer, and the row's consensus beside it."""
        import pandas as pd

        lines = [
            (row, who, label, self.consensus[row])
            for row in self.consensus
            for who, label in self._labels.given(row).items()
        ]
        return pd.DataFrame(lines, columns=[ROW, WHO, LABEL, CONSENSUS])

    def _beside(self, rows: list[int]) -> dict[str, list[Any]]:
        """Return the cells that show the consensus of `rows`."""
        values = [self.consensus.get(row) for row in rows]
        cells = values if self.bias else [label if label is None else as_cell(label) for label in values]
        return {CONSENSUS: cells, STD if self.bias else CONFIDENCE: [self._spread.get(row) for row in rows]}


class Agreements(ByName[Agreement]):
    """An `Agreement` for each property or tag, by its name."""

    @property
    def alpha(self) -> float:
        """The mean of those that can be measured."""
        return fmean([part.alpha for part in self.values() if not np.isnan(part.alpha)] or [np.nan])

    @property
    def accuracy(self) -> dict[str, float]:
        """Each labeller's mean."""
        names = dict.fromkeys(who for part in self.values() for who in part.accuracy)
        return {
            who: fmean(part.accuracy[who] for part in self.values() if who in part.accuracy) for who in names
        }

    @property
    def disputed(self) -> Indices:
        """The rows that any disputes, with the worst of each first."""
        ranked = sorted(pair for part in self.values() for pair in enumerate(part.disputed.tolist()))
        return np.array(list(dict.fromkeys(row for _, row in ranked)), np.intp)

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        return [*self._under_names(Agreement.summary), *self.notes]

    def _beside(self, rows: list[int]) -> dict[str, list[Any]]:
        return {
            f"{heading}_{name}": cells for name in self for heading, cells in self[name]._beside(rows).items()
        }


def agreement(encoded: Encoded, labels: Labels, seed: int) -> Agreement | Agreements:
    parts, notes = for_each(labels, lambda part: _agreement(encoded, part, seed))
    return parts[""] if "" in parts else Agreements(parts, notes, labels.has_tags)


def _fair_answers(labels: Labels) -> Array:
    """Return the (rows, labellers) answers that measure agreement, which no ruling changes.

    Second opinions are asked where an answer looks wrong, so they would understate it.
    """
    columns = {who: column for column, who in enumerate(labels.labellers)}
    said = {
        (place, columns[who]): label
        for place, row in enumerate(sorted(labels.answers))
        for who, label in labels.given(row).items()
        if who not in labels.asked[row].again
    }
    return tabled(said, (len(labels.answers), len(columns)), labels.task)[0]


def _agreement(encoded: Encoded, labels: Labels, seed: int) -> Agreement:
    if not labels.is_shared:
        raise InputError(
            "Agreement needs the answers of two labellers. Say whose each is: with --who for a column of "
            "names, --label-column for a column each, or a name before each file, as in ann=first.csv."
        )
    consensus = weigh(encoded, labels, labels.known, seed)
    found, answers, names = consensus.found, consensus.opinions.guesses, consensus.labellers
    rows, is_given = consensus.rows.tolist(), ~np.isnan(answers)
    values = consensus.by_row
    confusions = {name: Counter[tuple[Any, Any]]() for name in names}
    confused = Counter[tuple[Any, Any]]()
    if isinstance(found, ValueConsensus):
        signal = found.values.var() + found.variances.mean() or 1
        accuracy = signal / (signal + found.noises + found.biases**2)
        spread, biases = np.sqrt(found.variances), found.biases.tolist()
        doubts = np.fmax.reduce(answers, axis=1) - np.fmin.reduce(answers, axis=1)
    else:
        right = np.take_along_axis(found.chances, np.nan_to_num(answers).astype(int), axis=1) * is_given
        accuracy, biases = right.sum(axis=0) / is_given.sum(axis=0).clip(min=1), []
        spread = found.chances.max(axis=1).round(6)
        doubts = -spread
        for row in rows:
            confused.update(combinations(sorted(set(labels.given(row).values()), key=str), 2))
            for who, label in labels.given(row).items():
                confusions[who].update([(values[row], label)] * (label != values[row]))
    fair, disputed = _fair_answers(labels), differing(labels)
    alpha, interval = krippendorff_alpha(fair, not biases)
    kappas, best_first = cohen_kappas(fair, not biases), np.argsort(-accuracy, kind="stable")
    pairs = np.argwhere(np.triu(~np.isnan(kappas), 1))
    worst_first = (place for place in np.argsort(-doubts, kind="stable") if rows[place] in disputed)
    return Agreement(
        alpha=alpha,
        alpha_interval=interval,
        kappa={(names[a], names[b]): float(kappas[a, b]) for a, b in pairs},
        accuracy={names[place]: float(accuracy[place]) for place in best_first if is_given[:, place].any()},
        bias=dict(zip(names, biases, strict=False)),
        confusions=confusions,
        confused=confused,
        disputed=np.array([rows[p] for p in worst_first if labels.answer(rows[p]) is None], np.intp),
        consensus=values,
        _labels=labels,
        _spread=dict(zip(rows, spread.tolist(), strict=True)),
    )
