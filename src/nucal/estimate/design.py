"""The survey design: how the holdout was drawn, and the correction and interval that rest on that alone.

The model errs by e = y - f on each row. A round that drew n of the N rows then free estimates their sum of e
by N / n times the holdout's. Taking off the errors of the rows labelled since leaves the sum over the
unlabelled rows. This is Des Raj's estimator: it stays unbiased when later rounds depend on earlier labels.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from nucal.arrays import Array, Indices
from nucal.labels.labels import Labels, Population, Round
from nucal.messages import plural

_COPIES = 0.01  # The share of a pool that may have been barred from a draw, as copies of rows marked ?.
_UNLIKELY = 0.05  # That a draw over the whole pool would have missed one end of it.

_LEVEL = 0.975
_TELLING_DRAWS = 20
_MOST_GROWTH = 30
_ENDS = 1 + np.append(1e-9, np.geomspace(0.01, 1000, 30))  # The dual's variable, in worst errors.
_SIGNS = np.array([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Design:
    rounds: Indices  # (labelled,) a row could have been drawn in any round up to its own.
    drawn: Array  # (labelled,) marks the holdout rows that correct the model.
    reached: Array  # (pool,) marks the rows that those were drawn among.
    cause: str = ""  # Why that is not every row, with the cure.

    @classmethod
    def of(cls, labels: Labels, population: Population) -> "Design":
        """Read the design of `labels.known`.

        A draw is uniform over any part of its reach too. So of the draws' reaches, the one that promises the
        narrowest interval is taken, with every draw that covers it. The labels' values have no say in that.
        """
        draws: dict[tuple[Round, float | None], list[int]] = defaultdict(list)
        for row, asking in labels.asked.items():
            if asking.is_holdout:
                draws[asking.round, asking.chance].append(row)
        rounds = _rounds(labels, population.size)
        reaches: dict[bytes, tuple[Array, list[int]]] = {}  # The page makes many draws of one reach.
        for (round, chance), rows in draws.items():
            if not labels.values.keys().isdisjoint(rows):
                reached = np.zeros(population.size, bool)
                reached[_eligible(labels, population, round, chance, rows)] = True
                reaches.setdefault(reached.tobytes(), (reached, []))[1].extend(rows)
        if not reaches:
            return cls(rounds, np.zeros(len(rounds), bool), np.ones(population.size, bool))

        def usable(part: Array) -> Array:
            drawn = [row for reached, rows in reaches.values() if reached[part].all() for row in rows]
            return np.isin(labels.known, drawn) & (part[labels.known] | ~part.any())

        def width(part: Array) -> float:
            return float(1 - part.mean() + part.mean() / np.sqrt(1 + usable(part).sum()))

        best = min((reached for reached, _ in reaches.values()), key=width)
        return cls(rounds, usable(best), best, _cause(best, population))

    def notes(self, labels: Labels) -> Iterator[str]:
        if len(labels.known) == len(self.reached):
            yield "Every row is labelled, so these figures are exact."
            return
        if not self.drawn.any():
            cure = "Label its rows." if len(labels.holdout) else "Select and label one (--holdout N)."
            yield f"No holdout is labelled, so this is only the model's guess, and has no interval. {cure}"
            return
        if self.cause:
            yield self.cause
        if unused := int(np.isin(labels.known[~self.drawn], labels.holdout).sum()):
            yield (
                f"{unused:,} of the holdout's labels were drawn among other rows than the rest, as happens "
                "when a pool grows. They teach the model, but cannot correct it."
            )
        if pending := len(np.intersect1d(labels.holdout, labels.pending)):
            yield (
                f"The holdout has {plural(pending, 'row')} still to do. That is fair if the others were "
                "labelled in order, but not if hard ones were skipped."
            )
        if refused := sum(labels.asked[row].is_holdout for row in labels.refused):
            yield (
                f"The holdout has {plural(refused, 'row')} marked ?. Rows that cannot be labelled are taken "
                "to be like the others, and the interval does not allow for their being different."
            )


def _eligible(
    labels: Labels, population: Population, round: Round, chance: float | None, drawn: list[int]
) -> Indices:
    """Return the rows that a holdout was drawn among, or none if they cannot be told."""
    every, candidates = np.arange(population.size), population.candidates
    if round.among:
        rows = population.rows_of(round.among)
        return every[:0] if rows is None else rows
    # Earlier releases took no census, and a user may have deleted its column, and the flags too.
    is_confined = "candidates" in round.limits
    if candidates is not None and np.isin(drawn, candidates).all() and (is_confined or round.flags is None):
        return candidates
    if is_confined or chance is None:
        return every[:0] if is_confined else every
    taken = sum((asking.round.number or 0) < (round.number or 1) for asking in labels.asked.values())
    then = int(np.rint(len(drawn) / chance)) + taken
    if then >= (1 - _COPIES) * population.size - 1:
        return every
    # The page of an earlier release left no trace of the picks that it had lined up, so `then` may be short.
    end = min(every[: max(then, max(drawn) + 1)], every[min(len(every) - then, *drawn) :], key=len)
    if len(end) == then or (round.flags and (len(end) / len(every)) ** len(drawn) < _UNLIKELY):
        return end
    # With its flags, the draw was of the whole pool, and some of its lines have been deleted since.
    return every[:0] if round.flags is None else every


def _cause(reached: Array, population: Population) -> str:
    if not (unreached := int(np.count_nonzero(~reached))):
        return ""
    if not reached.any():
        return (
            "The holdout was not drawn among the rows that are given now, so it cannot narrow the interval. "
            "Give the same pool and the same --candidates as for the picks, or label a new one (--holdout N)."
        )
    if population.candidates is not None and unreached == len(reached) - len(set(population.candidates)):
        return (
            f"The holdout was drawn among the candidates, so the interval allows the other {unreached:,} "
            "rows any label. For the candidates alone, give their column as --by."
        )
    return (
        f"The holdout had no chance of reaching {plural(unreached, 'row')} of the pool as it is now, so the "
        "interval allows those any label. To narrow it, select and label a new holdout (--holdout N)."
    )


def _rounds(labels: Labels, count: int) -> Indices:
    """Return each known row's round. A holdout with none recorded is round 0, and other such rows precede it.

    The exception is a row that was labelled unasked after a holdout was drawn. That holdout's chance tells
    how many rows were taken by then, and so which came later.
    """
    rounds = {row: asking.round.number or asking.is_holdout - 1 for row, asking in labels.asked.items()}
    unasked, sizes = [row for row, number in rounds.items() if number < 0], Counter(rounds.values())
    numbered = ((how.round.number, how.chance) for how in labels.asked.values())
    draws = Counter((number, chance) for number, chance in numbered if number and chance)
    for (number, chance), drawn in sorted(draws.items()):
        recorded = sum(size for earlier, size in sizes.items() if 0 <= earlier < number)
        taken = round(max(count - drawn / chance, 0)) - recorded
        rounds.update(dict.fromkeys(unasked[max(taken, 0) :], number))
    return np.array([rounds[row] for row in labels.known.tolist()])


@dataclass(frozen=True, eq=False)
class Correction:
    """An estimate of the sum of errors over the unlabelled rows."""

    total: Array  # (outputs,)
    reach: float  # How many rows the holdout's mean error is multiplied by.
    size: float  # That of a sample, drawn with replacement, that would be as precise.


def correction(errors: Array, rounds: Indices, drawn: Array, rows: int) -> Correction:
    """Combine the holdouts of all rounds, each by its precision. Some row is drawn, and some unlabelled."""
    numbers, round_of, counts = np.unique(rounds[drawn], return_inverse=True, return_counts=True)
    free = float(rows) - np.searchsorted(np.sort(rounds), numbers)
    variances = free * (free - counts) / counts  # Of each round's estimate, if errors have a variance of one.
    shares = 1 / variances / np.sum(1 / variances)
    weights = -np.append(0, shares.cumsum())[np.searchsorted(numbers, rounds, "right")]
    weights[drawn] += (shares * free / counts)[round_of]
    reach = float(shares @ free)
    return Correction(weights @ errors, reach, reach**2 / float(shares**2 @ variances))


@dataclass(frozen=True, eq=False)
class Domain:
    """Rows whose total is wanted. An output is a measurement, or one class's indicator."""

    unlabelled: int
    predicted: Array  # (outputs,) the model's sum over the unlabelled rows.
    errors: Array  # (labelled, outputs) each by a model that had not seen that label.
    rounds: Indices  # (labelled,) when each was asked for.
    drawn: Array  # (labelled,) marks the holdout's.
    worst: Array  # (2, outputs) the lowest and highest errors to reckon with.
    are_classes: bool

    @cached_property
    def _correction(self) -> Correction:
        if not (self.unlabelled and self.drawn.any()):
            return Correction(0 * self.predicted, self.unlabelled, 0)
        return correction(self.errors, self.rounds, self.drawn, self.unlabelled + len(self.errors))

    def guess(self, least: float) -> Array:
        """Return the best guess at the sum over the unlabelled rows. The interval does not depend on it.

        The model has learnt from every label, so its own sum is the more precise unless it is biased. As in
        the James-Stein estimator, a correction counts in full only if it stands well clear of its noise, and
        otherwise by the share `least`.
        """
        found, errors = self._correction, self.errors[self.drawn]
        if len(errors) > 2 and found.size and (signal := float(np.sum(found.total**2))):
            noise = found.reach**2 * errors.var(axis=0, ddof=1).sum() / found.size
            least = max(least, 1 - 2 * noise / signal)
        guess = self.predicted + least * found.total
        return scaled_to(guess, self.unlabelled) if self.are_classes else guess

    def bounds(self) -> Array:
        """Return (2, outputs): a 95% interval for the sum over the unlabelled rows."""
        found, errors = self._correction, self.errors[self.drawn]
        if not self.unlabelled:
            return np.zeros_like(self.worst)
        ends = self.predicted + found.total + _SIGNS * self._margins(errors, found.size, len(errors))
        if self.are_classes:
            ends = np.array([np.floor(ends[0]).clip(max=self.unlabelled - 1), np.ceil(ends[1]).clip(1)])
            ends = ends.clip(0, self.unlabelled)
        elif self.unlabelled < len(self.errors) and np.isfinite(ends).all():
            # Once most rows are labelled, the rest err on average no worse than the worst of those.
            ends = ends.clip(*(self.predicted + self.unlabelled * self.worst))
        return np.asarray(ends)

    def draws_for(self, width: float, typical: Array) -> int | None:
        """Return how many more holdout rows bring every interval within `width`.

        They are expected to err as the holdout does, or while that is small, as the `typical` errors do.
        """
        if np.ptp(self.bounds(), axis=0).max() <= width:
            return 0
        found, count, left = self._correction, int(self.drawn.sum()), self.unlabelled
        errors = self.errors[self.drawn] if count >= _TELLING_DRAWS else typical
        if len(errors) < 2 or not self.worst.any():
            return None
        guess = self.guess(1)

        def is_enough(more: int) -> bool:
            size = found.size + found.reach**2 * more / (left * (left - more))
            margins = self._margins(errors, size, count + more)
            if self.are_classes:
                margins = np.minimum(margins + 0.5, [guess, left - guess])
                return bool(min(margins.sum(axis=0).max(), left - more) <= width)
            return bool(margins.sum() <= width)

        return bisect_left(range(left), True, lo=1, key=is_enough)

    def _margins(self, errors: Array, size: float, draws: int) -> Array:
        """Return (2, outputs): how far below and above its estimate the sum may lie.

        This is empirical likelihood, by its dual. A sample's own spread says nothing of errors too rare to be
        in it, so each side may also move weight to that side's worst error.
        """
        if draws < (1 if self.are_classes else 2) or not self.worst.any():
            return np.full(self.worst.shape, np.inf)
        centred = _SIGNS[:, None] * (errors - errors.mean(axis=0))
        gaps = np.maximum(_SIGNS * (self.worst - errors.mean(axis=0)), centred.max(axis=1)) + 1e-300
        quantile = ndtri(_LEVEL) if self.are_classes else stdtrit(draws - 1, _LEVEL)
        scaled, slack = centred / gaps[:, None], quantile**2 / 2 / size
        shares = [-end * np.expm1(np.log1p(-scaled / end).mean(axis=1) - slack) for end in _ENDS]
        # So many rows may have the worst error though the sample shows none, or one: the rule of three.
        unseen = -np.expm1((np.log(0.05) - scaled.max(axis=1) ** 8) / size)
        gaps *= 1 if self.are_classes else 1 + 4 / draws**2  # A handful of rows seldom shows the worst.
        return np.asarray(self._correction.reach * gaps * np.maximum(np.min(shares, axis=0), unseen))


def worst_of_shares(left_out: Array) -> Array:
    """Return (2, outputs): the lowest and highest errors to reckon with, given the labels' predictions.

    A row can be wrongly counted towards a class only as far as the model tends to believe in that class.
    """
    typical = np.sum(left_out**2, axis=0) / left_out.sum(axis=0).clip(1e-300)
    doubt = min(1, _TELLING_DRAWS / len(left_out)) ** 2  # Few labels say little of that.
    return np.array([-typical - doubt * (1 - typical), 1 - (1 - doubt) * left_out.min(axis=0)])


def worst_of_measurements(truths: Array, left_out: Array) -> Array:
    """Return (2, 1): the lowest and highest errors to reckon with.

    A measurement has no bounds, and a skewed one's sample tends to lack the rows that matter most. So the
    largest errors seen grow by mean / median of a lognormal with the labels' upper tail, more so if few.
    """
    if not np.ptp(truths):
        return np.zeros((2, 1))
    errors, logs = truths - left_out, np.log(np.abs(truths[truths != 0]))
    variance = 2 * np.mean((logs - np.median(logs)).clip(0) ** 2)
    growth = np.exp(min(variance / 2 + 6 * (variance + 0.3) / len(logs), np.log(_MOST_GROWTH)))
    seen = np.maximum([-errors.min(), errors.max()], 2 * errors.std())
    return np.asarray(_SIGNS * (seen * np.where([truths.min() < 0, truths.max() > 0], growth, 1))[:, None])


def scaled_to(counts: Array, total: float | Array) -> Array:
    """Return counts, none negative, that add up to `total` along the last axis."""
    counts = counts.clip(0)
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True).clip(1e-300) * total)


def raked(guesses: Array, sizes: Array, total: Array, *, are_classes: bool) -> Array:
    """Adjust (groups, outputs) sums over `sizes` rows, so that they add up to the pool's `total`."""
    if not are_classes:
        return np.asarray(guesses + np.outer(sizes / max(sizes.sum(), 1), total - guesses.sum(axis=0)))
    guesses = guesses + 1e-3 * np.outer(sizes / max(sizes.sum(), 1), total)  # A zero could never grow.
    for _ in range(200):
        guesses = scaled_to(scaled_to(guesses.T, total[:, None]).T, sizes[:, None])
    return guesses
