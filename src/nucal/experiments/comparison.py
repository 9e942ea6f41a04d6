"""What `compare` returns, with its intervals, tests and page. Splits run along each array's first axis."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit

from nucal.arrays import Array
from nucal.messages import plural
from nucal.report.figures import COLOURS, GREY, WIDE, chart, draw_steps, new_axes, plain
from nucal.report.page import Origin, Picture, Section, page
from nucal.validation import check_name

RECALL = 0.95  # That a simulated search aims at.
_BOOTSTRAP_SAMPLES = 400
_HOW_TO_READ = (
    "“Over random” is the error as a multiple of that of random picks, over all budgets. Below 1 is better.",
    "Win/tie/loss counts the budgets by a paired t-test against random picks, at p = 0.05.",
    "Labels saved are the further labels that random picks need to reach the same error, or negative for a "
    "loss. The signs > and < mean that the answer lies beyond the budgets at which random picks were tried.",
    "The splits share rows, so the intervals describe this data set and not others like it.",
)


@dataclass(frozen=True, eq=False)
class MeanCurve:
    """A mean over splits at each budget, with its 95% interval (NaN for a single split)."""

    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Ratio:
    """A geometric mean over budgets of one mean error over another, with its 95% interval."""

    value: float
    low: float
    high: float


class WinTieLoss(NamedTuple):
    """At how many budgets the error is significantly lower, not significantly different, and higher."""

    wins: int
    ties: int
    losses: int

    def __str__(self) -> str:
        return f"{self.wins}/{self.ties}/{self.losses}"


@dataclass(frozen=True)
class Saving:
    """How many random labels give the error that a strategy reaches with `budget` labels.

    Nothing is extrapolated: outside the budgets at which random picks were tried, `random_labels` is the
    nearest of those, and `relation` says on which side the truth lies.
    """

    budget: int
    random_labels: float
    relation: Literal["about", "more than", "fewer than"]
    low: float  # A 95% interval for `random_labels`; 0 and infinity stand for ends outside the range tried.
    high: float

    @property
    def saved(self) -> float:
        """The labels saved, or lost if negative. It is a bound unless `relation` is "about"."""
        return self.random_labels - self.budget

    def _shown(self) -> str:
        sign = {"about": "", "more than": "> ", "fewer than": "< "}[self.relation]
        return f"{sign}{round(self.saved):,}"

    def _range(self) -> str:
        if self.high == np.inf:
            return f"{self.low:,.0f} or more" if self.low else "unknown"
        return f"{self.low:,.0f} to {self.high:,.0f}" if self.low else f"up to {self.high:,.0f}"


def mean_curve(values: Array) -> MeanCurve:
    """Return the mean and Student's interval."""
    mean = values.mean(axis=0)
    margin = _critical(len(values) - 1) * np.sqrt(_variance(values) / len(values))
    return MeanCurve(mean, mean - margin, mean + margin)


def win_tie_loss(errors: Array, others: Array, *, paired: bool) -> WinTieLoss:
    """Count two-tailed t-tests at p = 0.05. Unpaired, the variances are pooled, as in the paper."""
    count, gap = len(errors), (errors - others).mean(axis=0)
    variance = _variance(errors - others) if paired else _variance(errors) + _variance(others)
    margin = _critical((count - 1) * (1 if paired else 2)) * np.sqrt(variance / count)
    margin = np.maximum(margin, 1e-9 * np.abs(others).mean(axis=0))  # Rounding wins nothing.
    wins, losses = int((gap < -margin).sum()), int((gap > margin).sum())
    return WinTieLoss(wins, len(gap) - wins - losses, losses)


def error_ratio(errors: Array, baseline: Array) -> Ratio:
    """Return the ratio, with a jackknife interval on its logarithm."""
    count = len(errors)
    floor = 1e-3 * max(errors.mean(), baseline.mean(), 1e-300)  # One error of zero must not decide it all.

    def log_ratio(kept: Array) -> float:
        top, bottom = (np.maximum(part[kept].mean(axis=0), floor) for part in (errors, baseline))
        return float(np.log(top / bottom).mean())

    centre, margin = log_ratio(np.arange(count)), np.nan
    if count > 1:
        without = [log_ratio(np.arange(count) != split) for split in range(count)]
        margin = _critical(count - 1) * np.sqrt((count - 1) * np.var(without))
    return Ratio(*np.exp([centre, centre - margin, centre + margin]).tolist())


def savings(budgets: Array, errors: Array, random_budgets: Array, random_errors: Array) -> tuple[Saving, ...]:
    """Read each mean error off the curve of random picks; the intervals resample the splits."""

    def needed(splits: Array) -> list[float]:
        curve = isotonic_regression(random_errors[splits].mean(axis=0), increasing=False).x
        pairs = zip(budgets, errors[splits].mean(axis=0), strict=True)
        return [_labels_needed(error, budget, random_budgets, curve) for budget, error in pairs]

    count = len(errors)
    low, high = np.zeros(len(budgets)), np.full(len(budgets), np.inf)
    if count > 1:
        samples = np.random.default_rng(0).integers(count, size=(_BOOTSTRAP_SAMPLES, count))
        low, high = np.quantile(list(map(needed, samples)), [0.025, 0.975], axis=0, method="nearest")
    first, last = float(random_budgets[0]), float(random_budgets[-1])
    return tuple(
        Saving(
            int(budget),
            min(max(labels, first), last),
            "more than" if labels > last else "fewer than" if labels < first else "about",
            min(float(lowest), last),
            max(float(highest), first),
        )
        for budget, labels, lowest, highest in zip(budgets, needed(np.arange(count)), low, high, strict=True)
    )


def _labels_needed(error: float, budget: int, sizes: Array, curve: Array) -> float:
    """Return where a falling curve takes the value `error`: 0 before its start, infinity past its end."""
    if (level := sizes[np.isclose(curve, error, rtol=1e-9, atol=0)]).size:
        return float(np.clip(budget, level[0], level[-1]))  # On a plateau, nothing is won or lost.
    if not curve[-1] < error < curve[0]:
        return np.inf if error < curve[-1] else 0.0
    after = int(np.argmax(curve < error))
    # Learning curves are near power laws. A straight line would lie above one, and flatter the saving.
    values = np.array([curve[after - 1], error, curve[after]])
    start, wanted, end = np.log(values) if values[-1] > 0 else values
    share = (start - wanted) / (start - end)
    return float(sizes[after - 1] * (sizes[after] / sizes[after - 1]) ** share)


def _variance(values: Array) -> Array:
    return np.asarray(values.var(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan))


def _critical(degrees_of_freedom: int) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Test errors of simulated labelling. Printing it gives a summary.

    In every method, `model` names one of `models`, and is the first by default.
    """

    task: str
    models: tuple[str, ...]
    strategies: tuple[str, ...]  # "random" comes first.
    budgets: Array
    errors: Array  # (models, strategies, repeats, budgets); for "random", the mean of several draws.
    random_budgets: Array  # `budgets` and the further ones at which only random picks were tried.
    random_errors: Array  # (models, repeats, random budgets)
    pool_size: int
    test_size: int

    @property
    def metric(self) -> str:
        return "misclassification rate" if self.task == "classification" else "mean squared error"

    @property
    def repeats(self) -> int:
        return int(self.errors.shape[2])

    def curve(self, strategy: str, *, against: str | None = None, model: str | None = None) -> MeanCurve:
        """Return the mean error at each budget, or its difference from that of `against`, split by split."""
        baseline = 0 if against is None else self._errors(against, model)
        return mean_curve(self._errors(strategy, model) - baseline)

    def ratio(self, strategy: str, *, against: str = "random", model: str | None = None) -> Ratio:
        """Return the error as a multiple of that of `against`, over all budgets. Below 1 is better."""
        return error_ratio(self._errors(strategy, model), self._errors(against, model))

    def win_tie_loss(self, strategy: str, *, against: str = "random", model: str | None = None) -> WinTieLoss:
        """Count the budgets by the outcome of a paired, two-tailed t-test at p = 0.05."""
        return win_tie_loss(self._errors(strategy, model), self._errors(against, model), paired=True)

    def labels_saved(self, strategy: str, *, model: str | None = None) -> tuple[Saving, ...]:
        """Return, for each budget, how many random labels give the same mean error."""
        baseline = self.random_errors[self._place(model)]
        return savings(self.budgets, self._errors(strategy, model), self.random_budgets, baseline)

    def to_frame(self) -> Any:
        """Return `errors` as a pandas frame with the columns model, strategy, repeat, budget and error."""
        import pandas

        levels = [self.models, self.strategies, range(self.repeats), self.budgets]
        index = pandas.MultiIndex.from_product(levels, names=["model", "strategy", "repeat", "budget"])
        return pandas.DataFrame({"error": self.errors.ravel()}, index).reset_index()

    def __repr__(self) -> str:
        tables = (table for model in self.models for table in self._tables(model)[:2])
        return f"{self._setting()}\n\n{aligned(tables)}"

    def _place(self, model: str | None) -> int:
        return 0 if model is None else self.models.index(check_name("model", model, self.models))

    def _errors(self, strategy: str, model: str | None) -> Array:
        place = self.strategies.index(check_name("strategy", strategy, self.strategies))
        return np.asarray(self.errors[self._place(model), place])

    def _setting(self) -> str:
        sizes = f"a pool of {self.pool_size:,} rows and {self.test_size:,} test rows"
        return f"{self.task.capitalize()}, on {plural(self.repeats, 'split')} into {sizes}."

    def _tables(self, model: str) -> list[Section]:
        """Return the errors, the labels saved, and the intervals of those."""
        header = ["strategy", *(f"{budget:,} labels" for budget in self.budgets)]
        errors, saved, needed = [], [], []
        for name in self.strategies:
            verdict = ["", ""]
            if name != "random":
                ratio, own = self.ratio(name, model=model), self.labels_saved(name, model=model)
                interval = "" if self.repeats == 1 else f" ({ratio.low:.2f} to {ratio.high:.2f})"
                verdict = [f"{ratio.value:.2f}{interval}", str(self.win_tie_loss(name, model=model))]
                saved.append([name, *map(Saving._shown, own)])
                needed.append([name, *map(Saving._range, own)])
            errors.append([name, *(f"{error:.4g}" for error in self.curve(name, model=model).mean), *verdict])
        title = f"{self.metric.capitalize()} of {model}"
        return [
            Section(title, (), [*header, "over random (95%)", "win/tie/loss"], errors),
            Section("Labels saved against random at equal error", (), header, saved),
            Section("Random labels needed for equal error (95% interval)", (), header, needed),
        ]

    def _page(self, origin: Origin) -> str:
        sections = []
        for model in self.models:
            errors, *others = self._tables(model)
            pictures = [self._chart(model, against) for against in (None, "random")]
            sections += [replace(errors, pictures=pictures), *others]
        title = f"Which strategy saves labels on {origin.source or 'these data'}?"
        return page(title, self._setting(), [], [], [*sections, Section("How to read this", _HOW_TO_READ)])

    def _chart(self, model: str, against: str | None) -> Picture:
        axes = new_axes()
        if against:
            sizes, measure = self.budgets, f"{self.metric} less random's"
            caption = "The same less the error of random picks, split by split."
            axes.axhline(0, color=GREY, linewidth=1.5, label="random")
        else:
            sizes, measure = self.random_budgets, self.metric
            caption = "Test error, with 95% intervals over the splits. Lower is better."
            baseline = mean_curve(self.random_errors[self._place(model)])
            draw_curve(axes, sizes, baseline, color=GREY, marker=".", label="random")
        for name, (dashes, colour) in zip(self.strategies[1:], cycle(product(("-", "--", ":"), COLOURS))):
            style = {"color": colour, "linestyle": dashes, "marker": ".", "label": plain(name)}
            draw_curve(axes, self.budgets, self.curve(name, against=against, model=model), **style)
        ticks = [sizes[0]]
        for size in sizes:  # Only as many as have room on a logarithmic axis.
            if size > ticks[-1] * (sizes[-1] / sizes[0]) ** 0.07:
                ticks.append(size)
        axes.set_xscale("log")
        axes.minorticks_off()
        labels = [f"{tick:,}" for tick in ticks]
        return chart(axes, caption, xlabel="labels", ylabel=measure, xticks=ticks, xticklabels=labels)


@dataclass(frozen=True, eq=False, repr=False)
class SearchComparison:
    """How soon simulated searches came upon the sought rows. Printing it gives a summary."""

    find: str
    sought: int  # The rows of the class, or the best measurements with their ties.
    pool_size: int
    budgets: Array
    found: Array  # (repeats, rows read) how many sought rows were found so far.
    stops: Array | None  # (repeats,) the rows read when `assess` says stop; None unless searched to the end.

    @property
    def repeats(self) -> int:
        return len(self.found)

    def to_frame(self) -> Any:
        """Return a pandas frame with the columns repeat, budget, found, and random for chance's mean."""
        import pandas

        levels = [range(self.repeats), self.budgets]
        index = pandas.MultiIndex.from_product(levels, names=["repeat", "budget"])
        frame = pandas.DataFrame({"found": self.found[:, self.budgets - 1].ravel()}, index).reset_index()
        return frame.assign(random=frame["budget"] * self.sought / self.pool_size)

    def __repr__(self) -> str:
        setting, *savings = (table := self._table()).sentences
        return "\n\n".join(filter(None, [setting, aligned([table]), "\n".join(savings)]))

    def _table(self) -> Section:
        """Return the finds, with sentences on the reading that it took to reach the recall and to know it."""
        runs, size = "1 search" if self.repeats == 1 else f"{self.repeats} searches", self.pool_size
        said = [f"{runs} for {self.find!r}: {self.sought:,} rows sought among {size:,}."]
        if (is_reached := self.found >= RECALL * self.sought - 1e-9)[:, -1].all():
            read = is_reached.argmax(axis=1).mean() + 1
            said.append(f"{RECALL:.0%} were found after {read:,.0f} rows ({read / size:.0%} of the pool).")
        if (stops := self.stops) is not None:
            least = self.found[np.arange(self.repeats), stops - 1].min() / self.sought
            said.append(
                f"The stopping rule said stop after {stops.mean():,.0f} rows, which saves "
                f"{1 - stops.mean() / size:.0%} of the reading. The lowest recall was {least:.1%}."
            )
        found, random = self.found[:, self.budgets - 1], self.budgets * self.sought / size
        counts = {"find": found.mean(axis=0), "find, worst run": found.min(axis=0), "random": random}
        rows = [[name, *(f"{count:,.1f}" for count in own)] for name, own in counts.items()]
        return Section(
            "Sought rows found", said, ["strategy", *(f"{n:,} labels" for n in self.budgets)], rows
        )

    def _page(self, origin: Origin) -> str:
        axes, end = new_axes(WIDE), self.found.shape[1]
        for place, run in enumerate(self.found):
            draw_steps(axes, run, alpha=0.5, linewidth=1, label=None if place else "each search")
        axes.plot([0, end], [0, self.sought * end / self.pool_size], color=GREY, label="random order")
        if self.stops is not None:
            at_stops = self.found[np.arange(self.repeats), self.stops - 1]
            axes.plot(self.stops, at_stops, "o", color=COLOURS[1], label=f"stop, for {RECALL:.0%} recall")
        axes.set(xlabel="rows read", ylabel=f"found, of {self.sought:,}", xlim=(0, None), ylim=(0, None))
        curves = chart(axes, "Sought rows found against rows read. Each search starts with no labels.")
        return page(f"A simulated search for {self.find!r}", origin.source, [], [curves], [self._table()])


def draw_curve(axes: Any, sizes: Array, curve: MeanCurve, **style: Any) -> None:
    """Draw a mean with its interval: a band, or a bar if there is one size only."""
    (line,) = axes.plot(sizes, curve.mean, linewidth=1.5, **style)
    if len(sizes) == 1:
        axes.vlines(sizes, curve.low, curve.high, color=line.get_color(), linewidth=4, alpha=0.3)
    else:
        axes.fill_between(sizes, curve.low, curve.high, color=line.get_color(), linewidth=0, alpha=0.16)


def aligned(tables: Iterable[Section]) -> str:
    """Return tables under their headings, with the first column to the left and the others to the right."""

    def lines(table: Section) -> str:
        rows = [list(map(str, row)) for row in (table.header, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = ([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in rows)
        return "\n".join([table.heading, *("  ".join(row).rstrip() for row in cells)])

    return "\n\n".join(lines(table) for table in tables if table.rows)
