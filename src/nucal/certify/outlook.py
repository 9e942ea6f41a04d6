"""Where a campaign stands on the way to a guarantee, and which rows bring that soonest.

Only `Audit.interval` is guaranteed. All else rests on the model's doubts, which cost checks if they are poor.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nucal.arrays import Array, Indices
from nucal.certify.audit import Audit, Frozen, Step, risk_of
from nucal.labels.labels import Labels
from nucal.models.scores import Score

_STREAM = 0x61756474  # Keeps the draws independent of every other use of the same seed.
_LEAST_DOUBT = 0.002
_OPTIMISM = 0.85  # An audit ends at its first lucky moment, so sooner than its average course would.
_SURE = 0.9  # A row with this chance of being checked anyway may as well teach the model first.
_LEARNING = 0.3  # Errors are expected to fall as the number of labels to this power.
_AFRESH = 1.3  # A new audit must be expected to be so many times cheaper.
_STAKES = np.array([90, 80, 70, 60, 50, 42, 35, 28, 22, 17, 13, 10, 7, 5, 3, 2, 1, 0.3, 0.1]) / 100
_GAINS = np.geomspace(0.1, 300, 56)
_BINS = 40
_LEAST_NEED = 0.5


@dataclass(frozen=True, eq=False)
class Plan:
    """The stakes that are expected to finish an audit soonest. No guarantee depends on their being wise."""

    checks: float  # How many rows that is expected to take.
    stakes: Array  # For each row. Its chance in a draw goes by 1 / stake.
    reach: Array  # Each row's chance of being checked before the end.


def plan(doubts: Array, allowed: int, need: float, slope: float = 0) -> Plan:
    """Plan to gain `need` in log wealth against more than `allowed` errors among rows with these doubts.

    In continuous time, a row with the stake x is drawn at the rate 1 / x, for a time t. The bets gain t for
    each error that is left, and for one found at the time s they gain s + log(1 - x) + `slope`. For each t, a
    price of wealth in checks gives every level of doubt its best stake, and bisection finds that price.
    """
    count = len(doubts)
    if count <= allowed or allowed < 0:
        return Plan(count if allowed < 0 else 0, np.full(count, 0.5), np.full(count, float(allowed < 0)))
    # The bins are narrowest among the most doubtful rows, which differ most.
    edges = np.unique(np.round(count * (1 - np.linspace(1, 0, _BINS + 1) ** 1.5)).astype(int))
    sizes = np.diff(edges)
    levels = np.add.reduceat(np.sort(doubts), edges[:-1]) / sizes
    times = _GAINS / (allowed + 1)
    rates = times[:, None] / _STAKES
    reach = -np.expm1(-rates)  # (times, stakes)
    when = _STAKES * (1 - rates * np.exp(-rates) / reach)
    gains = (reach * (when + np.log1p(-_STAKES) + slope))[:, None, :] * levels[:, None]

    def best(log_prices: Array) -> tuple[Array, Array]:
        choices = np.argmax(np.exp(log_prices)[:, None, None] * gains - reach[:, None, :], axis=2)
        gained = np.take_along_axis(gains, choices[..., None], 2)[..., 0] @ sizes + _GAINS
        return choices, gained >= max(need, _LEAST_NEED)

    low, high = np.full(len(times), -3.0), np.full(len(times), 16.0)
    for _ in range(12):
        middle = (low + high) / 2
        is_enough = best(middle)[1]
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    choices, is_enough = best(high)
    checks = np.where(is_enough, np.take_along_axis(reach, choices, 1) @ sizes, count)
    time = len(times) - 1 - np.argmin(checks[::-1])
    stakes = np.exp(np.interp(doubts, levels, np.log(_STAKES[choices[time]])))
    return Plan(min(float(checks[time]), count - allowed), stakes, -np.expm1(-times[time] / stakes))


def allowed_errors(accuracy: float, size: int) -> int:
    return math.floor(round((1 - accuracy) * size, 6))


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The model's answer for each row of the pool."""

    classes: list[Any]
    codes: Indices
    confidence: Array
    has_guesses: bool = False


@dataclass(frozen=True)
class Route:
    """What to do next, and how many checks are expected until the end."""

    action: str  # "teach" the model, "mend" its likeliest errors, "freeze" its labels, or "draw" on.
    checks: float


@dataclass(frozen=True, eq=False)
class Outlook:
    labels: Labels
    size: int  # Of the pool.
    free: Indices  # The rows that may still be picked.
    beliefs: Beliefs | None  # None while the labels are too few for a model.
    audit: Audit | None
    begun: int  # How many audits there have been.
    holdout: Score | None = None  # Of the model behind the final labels, while no audit has frozen them.
    left_out: Score | None = None  # The same model's, on the rows that it learned from.

    @cached_property
    def awaited(self) -> Indices:
        """The pending rows that have not been passed over."""
        return np.setdiff1d(self.labels.pending, self.labels.skipped)

    @cached_property
    def lost(self) -> int:
        """How many rows have no label and are not expected to get one."""
        return self.size - len(self.labels.known) - len(self.awaited) - len(self.free)

    @cached_property
    def interval(self) -> tuple[int, int]:
        """The fewest and the most final labels that can be wrong."""
        return self.audit.interval(self.labels) if self.audit else (0, self.size - len(self.labels.known))

    @cached_property
    def likely(self) -> tuple[int, int]:
        """`interval`, narrowed by any holdout. That holds for one look, so it is no reason to stop."""
        if not (self.holdout and self.holdout.interval):
            return self.interval
        (worst, best), count, rest = self.holdout.interval, self.holdout.count, self.interval[1]
        mended, half = (1 - self.holdout.value) * count, 0.5 / count  # Half a row corrects for continuity.
        # The holdout stands for the rows that had no label when it was drawn: at least these, at most all.
        # Later picks seek errors, so they may have mended far more than their share.
        sought = (1 - (self.left_out.value if self.left_out else 0)) * (self.size - rest - count)
        low = min((1 - best - half) * (rest + count), (1 - best - half) * self.size - sought) - mended
        high = (1 - worst + half) * self.size - mended
        return min(max(math.floor(low), 0), rest), min(math.ceil(high), rest)

    @cached_property
    def doubts(self) -> Array:
        """For each row, the chance that the model's or else the frozen label is wrong."""
        return self._corrected(self._stated_doubts(self.audit))

    @property
    def has_model(self) -> bool:
        return self.beliefs is not None or self.audit is not None

    @cached_property
    def wrong(self) -> int:
        """About how many final labels are wrong."""
        expected = round(np.delete(self.doubts, self.labels.known).sum()) if self.has_model else self.size
        return int(np.clip(expected, *self.likely))

    def shows(self, accuracy: float) -> bool:
        return self.interval[1] <= allowed_errors(accuracy, self.size)

    def checks_for(self, accuracy: float) -> int:
        """Return about how many more labels a goal takes: none only if it is shown."""
        rest = len(self.awaited) + max(self.lost - allowed_errors(accuracy, self.size), 0)
        return 0 if self.shows(accuracy) else max(math.ceil(self.route(accuracy).checks) + rest, 1)

    def route(self, accuracy: float) -> Route:
        """Return the cheaper of going on with the audit and beginning one."""
        allowed = allowed_errors(accuracy, self.size) - self.lost
        if self.shows(accuracy):  # A new audit would give up what has been shown.
            return Route("mend", 0)
        if allowed < 0 or len(self.free) <= allowed:
            return Route("mend", len(self.free) if allowed < 0 else 0)
        if self.audit is None or self.audit.is_cut:
            return self._afresh(allowed)
        reopened = np.count_nonzero(~self.audit.is_open[self.free])
        onward = Route("draw", reopened + self._plan_onward(self.audit, allowed).checks)
        afresh = self._afresh(allowed)
        return afresh if _AFRESH * afresh.checks < onward.checks else onward

    def likeliest_errors(self, count: int) -> Indices:
        return self.free[np.argsort(-self._own_doubts[self.free].round(6), kind="stable")[:count]]

    def drawn(self, accuracy: float, count: int, frozen: Frozen | None, seed: int) -> dict[int, str | None]:
        """Return the next rows with their cells: of a new audit if labels are `frozen`, else of this one."""
        allowed, audit = allowed_errors(accuracy, self.size) - self.lost, None if frozen else self.audit
        is_open = np.ones(self.size, bool) if audit is None else audit.is_open
        # A row whose line has gone missing cannot be drawn again, and counts as wrong until it is labelled.
        again, rows = self.free[~is_open[self.free]][:count], self.free[is_open[self.free]]
        picks: dict[int, str | None] = dict.fromkeys(again.tolist())
        if len(again) == count:
            return picks
        number, place = (self.begun + 1, 1) if audit is None else (audit.number, len(audit.steps) + 1)
        stakes = (self._plan_afresh(allowed) if audit is None else self._plan_onward(audit, allowed)).stakes
        # The order in which exponential clocks ring is that of draws without replacement. A round that is
        # drawn again among other rows, as after its record was lost, must not reuse the same clocks.
        rng = np.random.default_rng([seed, _STREAM, number, place, len(rows), rows.sum()])
        order = np.argsort(rng.exponential(stakes))
        weights = 1 / stakes[order]
        chances, order = weights / weights[::-1].cumsum()[::-1], order[: count - len(again)]
        doubts = self._stated_doubts(audit)[rows]
        step = Step(
            closed=np.setdiff1d(np.flatnonzero(is_open), rows).tolist(),
            rows=rows[order].tolist(),
            chances=chances[: len(order)].tolist(),
            stakes=stakes[order].tolist(),
            doubts=doubts[order].round(4).tolist(),
            expected=float(doubts.sum()),
            frozen=frozen,
            follows="" if audit is None else audit.steps[-1].mark,
        )
        return picks | dict(zip(step.rows, step.cells(number, place), strict=True))

    def _afresh(self, allowed: int) -> Route:
        """Return the way to a new audit. It freezes once neither teaching nor mending is expected to pay."""
        if self.beliefs is None:
            return Route("teach", len(self.free) - allowed)
        now = self._plan_afresh(allowed)
        # A model that starts from priors is no blank.
        known = len(self.labels.known) + len(self.awaited) + 20
        doubts, later = np.sort(self._own_doubts[self.free]), math.inf
        for more in (known // 4, known, 4 * known):
            # Picks that teach mend errors too, though not the very likeliest.
            rest = np.delete(doubts, np.arange(len(doubts))[::-2][:more])
            checks = self._plan_afresh(allowed, rest * (known / (known + more)) ** _LEARNING).checks
            later = min(later, len(doubts) - len(rest) + checks)
        if later < now.checks and not self.beliefs.has_guesses:
            return Route("teach", later)
        is_early = later < now.checks or np.count_nonzero(now.reach > _SURE) > 0.1 * now.checks
        return Route("mend" if is_early else "freeze", min(later, now.checks))

    def _plan_afresh(self, allowed: int, doubts: Array | None = None) -> Plan:
        doubts = self._own_doubts[self.free] if doubts is None else doubts
        return plan(_OPTIMISM * doubts, allowed, -math.log(risk_of(self.begun + 1)))

    def _plan_onward(self, audit: Audit, allowed: int) -> Plan:
        """Rows that are awaited, or will be asked for again, are expected to err as their doubts say."""
        wrong, unknown = audit.checked(self.labels)
        hoped = np.append(self.awaited, self.free[~audit.is_open[self.free]])
        wrong[hoped], unknown[hoped] = self.doubts[hoped], 0
        bets, too_many = audit.bets(wrong, unknown), allowed + self.lost + 1
        need = -math.log(audit.risk) - bets.against_many(too_many)[-1]
        doubts = _OPTIMISM * self.doubts[self.free[audit.is_open[self.free]]]
        return plan(doubts, allowed, need, bets.slope(too_many))

    @cached_property
    def _own_doubts(self) -> Array:
        return self._corrected(self._stated_doubts(None))

    def _stated_doubts(self, audit: Audit | None) -> Array:
        """Return the model's doubts about an audit's labels, or else about its own."""
        if (beliefs := self.beliefs) is None:
            return np.full(self.size, 0.5)
        doubts = 1 - np.nan_to_num(beliefs.confidence.astype(float), nan=0.5)
        if audit is not None:
            places = {name: place for place, name in enumerate(beliefs.classes)}
            differs = np.array([places.get(name, -1) for name in audit.classes])[audit.codes] != beliefs.codes
            doubts = np.where(differs, np.maximum(doubts, 1 - doubts), doubts)
        return np.asarray(doubts.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))

    def _corrected(self, doubts: Array) -> Array:
        shift, slope = self._correction
        return np.asarray(expit(shift + slope * _centred(doubts)))

    @cached_property
    def _correction(self) -> tuple[float, float]:
        """The likeliest shift and slope of the doubts' log odds, given how the draws bore them out."""
        if self.audit is None:
            return float(logit(0.1)), 1
        wrong, unknown = (marks[self.audit.rows] for marks in self.audit.checked(self.labels))
        shifts, slopes = (grid.ravel() for grid in np.mgrid[-4:6.01:0.1, 0:1.61:0.1])
        # The model has since learned from the draws, and what it has put right must not be corrected twice.
        doubts = self.audit.doubts_for(self._stated_doubts(self.audit)[self.audit.is_open].sum())
        levels, level = np.unique(_centred(doubts).round(1), return_inverse=True)
        odds = logit(0.1) + shifts[:, None] + slopes[:, None] * levels
        fit = odds @ np.bincount(level, wrong) - np.logaddexp(0, odds) @ np.bincount(level, 1 - unknown)
        best = np.argmax(fit - (shifts / 0.5) ** 2 / 2 - ((slopes - 1) / 0.25) ** 2 / 2)
        return float(logit(0.1) + shifts[best]), float(slopes[best])


def _centred(doubts: Array) -> Array:
    return np.asarray(logit(doubts) - logit(0.1))
