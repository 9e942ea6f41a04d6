"""What `Campaign.estimate` returns, and how it reads in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nucal.arrays import Array
from nucal.messages import first_few, listing, plural, worded
from nucal.prediction.several import ByName
from nucal.report.figures import COLOURS, GREY, chart, new_axes, plain
from nucal.report.page import Origin, Picture, Section, cut_short, page, shortened
from nucal.results import short_repr

_MOST_LINES = 20
_MOST_IN_BRIEF = 4
_MOST_DRAWN = 25
_MOST_LISTED = 2000
_HOW_TO_READ = (
    "Labelled rows count as they are. A model predicts the others, and its errors on the holdout correct it.",
    "An interval rests on the holdout's being drawn at random. A poor model makes it wider, not wrong.",
    "Each holds for 19 holdouts in 20, taken alone. Among many classes or groups, expect a few to miss.",
    "The figures describe these rows as they would be labelled, and not wrong labels or future rows.",
)


class ByClass(dict[Any, Any]):
    """Figures by class. As with a Counter, a class that no label names has one too, without being listed."""

    def __init__(self, figures: Iterable[tuple[Any, Any]] = (), unseen: Any = None) -> None:
        super().__init__(figures)
        self.unseen = unseen

    def __missing__(self, _name: Any) -> Any:
        return self.unseen


class Figure(NamedTuple):
    """One class's share or the mean, with the count or total that it comes to."""

    name: Any
    value: float
    interval: tuple[float, float] | None
    total: float
    total_interval: tuple[float, float] | None
    is_share: bool

    @property
    def title(self) -> str:
        return listing([self.name]) if self.is_share else "mean"

    @property
    def ranged(self) -> str:
        return _ranged(self.value, self.interval, "share" if self.is_share else "amount")

    @property
    def ranged_total(self) -> str:
        return _ranged(self.total, self.total_interval, "count" if self.is_share else "amount")

    @property
    def cells(self) -> list[str]:
        return [*[str(self.name)] * self.is_share, self.ranged, self.ranged_total]

    @property
    def amounts(self) -> str:
        total, space, ends = self.ranged_total.partition(" ")
        amount = f"or {total} row{'s' * (total != '1')}" if self.is_share else f"total {total}"
        return f"{self.ranged}, {amount}{space}{ends}"


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each class's share of the pool, in dicts by class, or a measurement's mean. Intervals are at 95%.

    With no holdout the intervals are None. A measurement's is (-inf, inf) where the holdout says nothing.
    """

    task: str
    value: Any  # Shares, which add up to one, or the mean.
    interval: Any  # Pairs of (low, high).
    total: Any  # Numbers of rows, or the measurement's sum.
    total_interval: Any
    rows: int
    labelled: int  # The holdout's included.
    holdout: int  # Its labelled rows.
    width: float | None = None  # As asked for.
    more_labels: int | None = None  # Holdout rows to add, over the whole pool, for that width.
    by: str | None = None
    groups: dict[Any, "Estimate"] = field(default_factory=dict)  # By the cells of `by`, largest first.
    notes: tuple[str, ...] = ()  # What was assumed.

    @classmethod
    def of(
        cls, classes: list[Any] | None, totals: Array, ends: Array | None, rows: int, *rest: Any
    ) -> "Estimate":
        """Build one from (outputs,) totals and their (2, outputs) ends. A last output is any unseen class."""

        def named(figures: list[Any]) -> Any:
            if classes is None:
                return figures[0]
            return ByClass(zip(classes, figures, strict=False), figures[-1])

        def paired(unit: int) -> Any:
            return None if ends is None else named(list(map(tuple, (ends.T / unit).tolist())))

        task, shares = "regression" if classes is None else "classification", named((totals / rows).tolist())
        return cls(task, shares, paired(rows), named(totals.tolist()), paired(1), rows, *rest)

    @classmethod
    def _of_tags(cls, tags: Mapping[str, "Estimate"]) -> "Estimate":
        """Set each tag's share of True side by side, as if the tags were classes."""
        first, needs = next(iter(tags.values())), [part.more_labels for part in tags.values()]

        def joined(name: str) -> ByClass | None:
            each = {tag: getattr(part, name) for tag, part in tags.items()}
            if (own := getattr(first, name)) is None:
                return None
            return ByClass(((tag, figures[True]) for tag, figures in each.items()), own.unseen)

        figures: dict[str, Any] = {n: joined(n) for n in ("value", "interval", "total", "total_interval")}
        return replace(
            first,
            **figures,
            more_labels=_most(needs),
            groups={by: cls._of_tags({tag: tags[tag].groups[by] for tag in tags}) for by in first.groups},
            notes=tuple(dict.fromkeys(note for part in tags.values() for note in part.notes)),
        )

    def __repr__(self) -> str:
        groups = [f"{len(self.groups):,} groups"] * bool(self.groups)
        return short_repr(self, self._brief(), *["no interval"] * (self.interval is None), *groups)

    def columns(self) -> dict[str, list[Any]]:
        """Return the table: a line for each class or for the mean, within each group if there are any."""
        lines = [
            {
                **({"group": group} if self.groups else {}),
                **({"class": figure.name} if figure.is_share else {}),
                "share" if figure.is_share else "mean": figure.value,
                **dict(zip(("low", "high"), figure.interval or (None, None), strict=True)),
                "total": figure.total,
                **dict(zip(("total_low", "total_high"), figure.total_interval or (None, None), strict=True)),
                **{name: getattr(part, name) for name in ("rows", "labelled", "holdout")},
                **({} if self.width is None else {"more_labels": part.more_labels}),
            }
            for group, part in (self.groups or {None: self}).items()
            for figure in part._figures()
        ]
        return {name: [line[name] for line in lines] for name in lines[0]}

    def to_frame(self) -> Any:
        """Return `columns` as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        figures = self._figures()
        width = max(len(figure.title) for figure in figures[: _MOST_LINES + 1])
        lines = [f"  {figure.title:{width}}  {figure.amounts}" for figure in figures]
        lines = [self._basis(), *_cut(lines, "classes")]
        if self.groups:
            lines.append(f"By {self.by!r}:")
            lines += _cut([part._group_line(name) for name, part in self.groups.items()], "groups")
        return [*lines, *self._remarks()]

    def _page(self, origin: Origin) -> str:
        title = "What share is in each class?" if self._are_classes else "What are the mean and the total?"
        return _page(title, origin.source, {"": self})

    @property
    def _are_classes(self) -> bool:
        return self.task == "classification"

    def _figures(self) -> list[Figure]:
        """Return the mean, or the classes, largest first."""
        fields = self.value, self.interval, self.total, self.total_interval
        if not self._are_classes:
            return [Figure("mean", *fields, is_share=False)]
        names = sorted(self.value, key=lambda name: -self.value[name])
        return [Figure._make([name, *(each and each[name] for each in fields), True]) for name in names]

    def _basis(self) -> str:
        what = "Shares of" if self._are_classes else "The mean and total over"
        some = "all" if self.holdout == self.labelled else f"{self.holdout:,} of them"
        held = f", {some} in the holdout, with 95% intervals" if self.holdout else ""
        return f"{what} {self.rows:,} rows, from {plural(self.labelled, 'label')}{held}:"

    def _brief(self) -> str:
        return first_few((f"{figure.title} {figure.ranged}" for figure in self._figures()), _MOST_IN_BRIEF)

    def _group_line(self, name: Any) -> str:
        sizes = f"{self.rows:,} rows, {self.holdout:,} in the holdout"
        return f"  {'blank' if name == '' else listing([name])} ({sizes}): {self._brief()}"

    def _remarks(self) -> Iterator[str]:
        if self._are_classes and self.holdout and 0 < (most := self.interval.unseen[1]) < 1:
            yield f"A class that no label names may still have a share of up to {_share(most)}."
        parts = [self, *self.groups.values()]
        if not self._are_classes and any(part.interval and np.isinf(part.interval).any() for part in parts):
            yield "A mean is unbounded until two of its rows are in the holdout, and some labels differ."
        if self.holdout and self.labelled < self.rows:
            yield "An interval holds for one look, and not for labelling until it crosses a threshold."
        yield from self.notes
        if self.width is not None:
            wanted = f"{100 * self.width:g} points" if self._are_classes else f"{self.width:g}"
            yield worded(f"For an interval {wanted} wide, {_advice(self.more_labels)}.")
            if needs := [part.more_labels for part in parts[1:]]:
                yield worded(f"For that width in every group, {_advice(_most(needs))}.")


def _most(needs: list[int | None]) -> int | None:
    return None if None in needs else max(need or 0 for need in needs)


def _advice(more: int | None) -> str:
    if more is None:
        return "the labels so far cannot tell how many more are needed. Add a holdout over the whole pool"
    if not more:
        return "no more labels are needed"
    return f"label about {more:,} more holdout rows (--holdout {more})"


def _cut(lines: list[str], what: str) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines if rest <= 1 else [*lines[:_MOST_LINES], f"  The table has {rest:,} more {what}."]


def _share(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.1%}"


def _ranged(value: float, interval: tuple[float, float] | None, kind: str) -> str:
    """Return a figure and its interval, with enough digits to tell the ends apart."""
    is_open = interval is not None and not np.isfinite(interval).all()
    ends = () if interval is None or is_open or interval[0] == interval[1] else interval
    scale = ends[1] - ends[0] if ends else abs(value) / (10 if interval is None or is_open else 1e4)
    decimals = 0 if kind == "count" else max(1 - int(np.floor(np.log10(scale or 1))), 0)
    is_extreme = decimals > 9 or abs(value) > 1e15
    spelt = [
        _share(x) if kind == "share" else f"{x:.6g}" if is_extreme else f"{x:,.{decimals}f}"
        for x in (value, *ends)
    ]
    return spelt[0] + (f" ({spelt[1]} to {spelt[2]})" if ends else " (unbounded)" * is_open)


class Estimates(ByName[Estimate]):
    """An `Estimate` for each property or tag, by its name."""

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        if self.has_tags:
            return [*Estimate._of_tags(self).summary(), *self.notes]
        return [*self._under_names(Estimate.summary), *self.notes]

    def to_frame(self) -> Any:
        """Return all the figures as one pandas frame, with the name of each in the column "label"."""
        import pandas as pd

        frames = {name: part.to_frame() for name, part in self.items()}
        return pd.concat(frames, names=["label"]).reset_index(level=0).reset_index(drop=True)

    def _page(self, origin: Origin) -> str:
        if self.has_tags:
            return _page("What share has each tag?", origin.source, {"": Estimate._of_tags(self)}, self.notes)
        return _page("Estimates for each property", origin.source, self, self.notes)


def _page(title: str, source: str, parts: Mapping[str, Estimate], notes: tuple[str, ...] = ()) -> str:
    """Return the page for one estimate, under "", or for one for each property."""
    tiles, sections = [], [Section("Notes", notes)]
    for name, part in parts.items():
        figures = part._figures()
        if not name:
            tiles = [_tile(figure.ranged, figure.name) for figure in figures[:_MOST_IN_BRIEF]]
            tiles += [_tile(figures[0].ranged_total, "total")] * (not part._are_classes)
        elif not part._are_classes:
            tiles.append(_tile(figures[0].ranged, f"mean of {name}"))
        sections += _sections(shortened(name, 60) or "The whole pool", part)
    return page(title, source, tiles, [], [*sections, Section("How to read this", _HOW_TO_READ)])


def _tile(ranged: str, name: Any) -> tuple[str, str]:
    value, _, interval = ranged.partition(" ")
    return value, f"{shortened(name, 24)}\n{interval}"


def _sections(heading: str, whole: Estimate) -> Iterator[Section]:
    """Yield the figures of the whole pool, and those of any groups."""
    figures, sentences = whole._figures(), [f"{whole._basis()[:-1]}.", *whole._remarks()]
    header = ["class", "share", "rows"] if whole._are_classes else ["mean", "total"]
    shares = [_dots(figures)] if whole._are_classes else []
    yield Section(heading, sentences, header, [figure.cells for figure in figures], pictures=shares)

    lines, by_class = [], defaultdict(list)
    for group, part in whole.groups.items():
        name = "(blank)" if group == "" else group
        for figure in part._figures():
            lines.append([name, f"{part.rows:,}", f"{part.holdout:,}", *figure.cells])
            by_class[figure.name].append(figure._replace(name=name))
    pictures = [_dots(by_class[figure.name], figure) for figure in figures[:_MOST_IN_BRIEF] if lines]
    cut = cut_short(_MOST_LISTED, len(lines), "lines are listed")
    header = [str(whole.by), "size", "in the holdout", *header]
    yield Section(f"By {whole.by}", cut, header, lines[:_MOST_LISTED], is_minor=True, pictures=pictures)


def _dots(figures: list[Figure], overall: Figure | None = None) -> Picture:
    """Draw the pool's classes, or the groups' figures for one that is `overall` in the pool."""
    what = "classes" if overall is None else "groups, beside a grey line for the whole pool"
    caption = f"The {'largest ' * (len(figures) > _MOST_DRAWN)}{what}. Any bars are 95% intervals."
    figures, measure = figures[:_MOST_DRAWN], "mean"
    axes = new_axes((5.4, 1.0 + 0.28 * len(figures)))
    for place, figure in enumerate(figures):
        if figure.interval and np.isinf(figure.interval).any():
            axes.axhline(place, color=COLOURS[0], linestyle=":", linewidth=1)
        elif figure.interval:
            axes.hlines(place, *figure.interval, color=COLOURS[0], alpha=0.4, linewidth=4)
        axes.plot(figure.value, place, "o", color=COLOURS[0], clip_on=False)
    if overall is not None:
        axes.axvline(overall.value, color=GREY, linewidth=1, zorder=0)
    axes.set_yticks(range(len(figures)), [plain(figure.name) for figure in figures])
    if figures[0].is_share:
        measure = f"share of {plain(overall.name) if overall else 'the pool'}"
        axes.set_xlim(0, min(axes.get_xlim()[1], 1))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    return chart(axes, caption, xlabel=measure, ylim=(len(figures) - 0.4, -0.6))
