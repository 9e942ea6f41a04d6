"""How well a team agrees, how each labeller errs, and which rows are disputed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.labels.picks import CONFIDENCE, CONSENSUS, LABEL, STD, WHO, as_cell
from nucal.messages import InputError, first_few, listing, plural, worded
from nucal.models.sources import ValueConsensus
from nucal.prediction.consensus import tabled, weigh
from nucal.prediction.several import ByName, for_each
from nucal.report.page import Origin, Section, listed_rows, page
from nucal.results import ROW, short_repr
from nucal.tables.table import Table
from nucal.tables.writing import Columns
from nucal.team.assignments import differing

_DRAWS = 1000
FEWEST_SHARED = 5  # Rows that two labellers must share to have a kappa.

_RELIABLE, _TENTATIVE = 0.8, 0.667  # Krippendorff's own thresholds.

_MOST_PAIRS = 50


def _coordinates(answers: Array, are_classes: bool) -> Iterator[Array]:
    """Yield each coordinate of the (rows, labellers) answers, with zero where there is none.

    A class counts as a corner of a simplex, so that one formula in squared distances serves measurements too.
    """
    if are_classes:
        yield from ((answers == code) / np.sqrt(2) for code in np.unique(answers[~np.isnan(answers)]))
    else:
        yield np.nan_to_num(answers - np.nanmean(answers))


def krippendorff_alpha(answers: Array, are_classes: bool) -> tuple[float, tuple[float, float]]:
    """Return nominal or interval alpha and its 95% interval, or NaN if no shared answers vary.

    The interval is a Bayesian bootstrap over rows. A few rows may well lack the cases that matter most, so
    its low end allows for one more clear dispute, and its high end for one more agreement on a rare answer.
    """
    answers = answers[(~np.isnan(answers)).sum(axis=1) > 1]
    given = answers[~np.isnan(answers)]
    if not len(given) or not np.ptp(given):
        return np.nan, (np.nan, np.nan)
    unseen = np.full((2, answers.shape[1]), np.nan)
    if are_classes:
        values, uses = np.unique(given, return_counts=True)
        rare, other = values[np.argsort(uses)[[0, -1]]]
    else:
        rare = given.mean() + 2 * given.std()
        other = rare - min(4 * given.std(), 6 * np.nanstd(answers, axis=1).mean())
    unseen[:, :2] = [rare, other], [rare, rare]
    rows = np.vstack([unseen, answers])

    counts = (~np.isnan(rows)).sum(axis=1)
    parts = [(own.sum(axis=1), (own**2).sum(axis=1)) for own in _coordinates(rows, are_classes)]
    sums, squares = np.transpose([own for own, _ in parts]), np.sum([own for _, own in parts], axis=0)
    within = (counts * squares - (sums**2).sum(axis=1)) / (counts - 1)
    terms = np.column_stack([counts, squares, within, sums])

    def alpha(totals: Array) -> Array:
        count, square, observed = totals[:, :3].T
        return np.asarray(1 - observed * (count - 1) / (count * square - (totals[:, 3:] ** 2).sum(axis=1)))

    rng, found = np.random.default_rng(0), float(alpha(terms[2:].sum(axis=0)[None])[0])
    totals = np.vstack([rng.exponential(size=(_DRAWS // 10, len(answers))) @ terms[2:] for _ in range(10)])
    extra = rng.exponential(size=(_DRAWS, 1))
    low, high = (
        np.quantile(alpha(totals + extra * terms[end]), share) for end, share in enumerate([0.025, 0.975])
    )
    return found, (float(np.clip(low, -1, found)), float(np.clip(high, found, 1)))


def cohen_kappas(answers: Array, are_classes: bool) -> Array:
    """Return (labellers, labellers) kappas, weighted for measurements, or NaN for too few shared rows."""
    given = 1.0 * ~np.isnan(answers)
    shared = given.T @ given
    observed, expected = np.zeros((2, *shared.shape))
    for own in _coordinates(answers, are_classes):
        sums, squares = own.T @ given, (own**2).T @ given
        observed += squares + squares.T - 2 * own.T @ own
        expected += squares + squares.T - 2 * sums * sums.T / np.maximum(shared, 1)
    is_known = (shared >= FEWEST_SHARED) & (expected > 1e-12 * expected.max())
    return np.asarray(1 - observed / np.where(is_known, expected, np.nan))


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

    def _columns(self, origin: Origin, probabilities: bool) -> Columns:
        return Agreements({"": self})._columns(origin, probabilities)

    def _page(self, origin: Origin) -> str:
        return Agreements({"": self})._page(origin)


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

    def _columns(self, origin: Origin, _probabilities: bool) -> Columns:
        """Return a picks file for the owner to rule in, with the consensus beside the labels."""
        rows, beside = list(dict.fromkeys([*self.disputed.tolist(), *origin.labels.asked])), {}
        for name, part in self.items():
            ending, values = name and f"_{name}", list(map(part.consensus.get, rows))
            beside[CONSENSUS + ending] = [own if part.bias or own is None else as_cell(own) for own in values]
            beside[(STD if part.bias else CONFIDENCE) + ending] = list(map(part._spread.get, rows))
        picks, labelled = list(origin.picks(rows).items()), 1 + len(origin.labels.by_column())
        return dict([*picks[:labelled], *beside.items(), *picks[labelled:]])

    def _page(self, origin: Origin) -> str:
        sections = [Section("Notes", self.notes)]
        for name, part in self.items():
            sections.append(Section(name or "Findings", part.summary()))
            sections += [replace(own, is_minor=bool(name)) for own in _tables(part, origin.table)]
        alpha = "Unknown" if np.isnan(self.alpha) else f"{self.alpha:.2f}"
        tiles = [
            (alpha, "Krippendorff's alpha" if "" in self else "mean alpha"),
            (f"{len(self.accuracy):,}", "labellers"),
            (f"{len(self.disputed):,}", "disputed rows"),
        ]
        return page("How well the labellers agree", origin.source, tiles, [], sections)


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


def _tables(result: Agreement, table: Table) -> Iterator[Section]:
    labels = result._labels
    counts = Counter(who for row in labels.answers for who in labels.given(row))

    def habit(who: str) -> str:
        slips = (f"{said} for {best} ({n:,})" for (best, said), n in result.confusions[who].most_common(3))
        return f"{result.bias[who]:+.3g}" if result.bias else first_few(slips)

    def shown(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    yield Section(
        "Labellers",
        ["These are estimates: each answer is judged by the other answers, by any ruling, and by the model."],
        ["Labeller", "Answers", "Accuracy", "Bias" if result.bias else "Commonest slips"],
        [[who, f"{counts[who]:,}", f"{share:.0%}", habit(who)] for who, share in result.accuracy.items()],
    )
    pairs = sorted(result.kappa.items(), key=lambda pair: pair[1])[:_MOST_PAIRS]
    yield Section(
        "Pairs of labellers who agree least",
        header=["Labeller", "Labeller", "Cohen's kappa"],
        rows=[[*pair, f"{kappa:.2f}"] for pair, kappa in pairs],
    )
    yield Section(
        "Classes that people confuse",
        header=["Class", "Class", "Rows that were given both"],
        rows=[[*pair, f"{count:,}"] for pair, count in result.confused.most_common(_MOST_PAIRS)],
    )
    rows = result.disputed.tolist()
    columns = {
        "Answers": [
            first_few(f"{who}: {shown(own)}" for who, own in labels.given(row).items()) for row in rows
        ],
        "Consensus": [shown(result.consensus[row]) for row in rows],
        "Deviation" if result.bias else "Chance": [
            f"{spread:.2g}" if result.bias else f"{min(spread, 0.99):.0%}"
            for spread in map(result._spread.__getitem__, rows)
        ],
    }
    yield listed_rows("Disputed rows, the least sure first", result.disputed, table, columns)
