"""What the pages about a pool share: its map, how well some rows stand for it, and its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Indices
from nucal.kernels.base import Kernel, Linear, Radial, gram, parts
from nucal.kernels.binding import Bound
from nucal.pools import Pool, sample_rows
from nucal.report.figures import BLUE, COLOURS, GREY, PALE, chart, legend_below, new_axes
from nucal.report.page import Origin, Picture, Section, Tile, cut_short, page, shortened
from nucal.selection.chance import Chance, Curve

MAP_ROWS = 2000
_AXIS_ROWS = 800
MOST_MARKED = 1000  # Rows of one kind on a map.
_CURVE_ROWS = 500
_MOST_TREATMENTS = 200
_MARKS: dict[str, dict[str, Any]] = {
    "labelled": {"color": BLUE},
    "picked": {"color": COLOURS[1]},
    "holdout": {"color": COLOURS[2], "marker": "s"},
    "least covered": {"color": COLOURS[1], "marker": "X", "s": 130},
}


@dataclass(frozen=True, eq=False)
class Map:
    rows: Indices  # Rising: a sample of the pool, and the rows that were asked for.
    points: Array  # (rows, 2)
    sample: Indices
    caption: str

    def at(self, rows: Indices) -> Array:
        """Return the x and the y of each of these pool rows."""
        return self.points[np.searchsorted(self.rows, rows)].T

    def draw(self, axes: Any, **style: Any) -> None:
        """Draw the sample as small dots."""
        axes.set_axis_off()
        axes.scatter(*self.at(self.sample), s=9, linewidths=0, **style)

    def mark(self, axes: Any, rows: Indices, **style: Any) -> None:
        """Draw some rows over it: the fewer, the larger."""
        axes.scatter(*self.at(rows), **{"s": np.clip(5000 / max(len(rows), 1), 12, 45), **style})


def flatten(bound: Bound, marked: Indices, seed: int, is_text: Array | None = None) -> Map:
    """Place rows on two principal axes: the features' if distance is what counts, else the kernel's.

    Text is mapped alone, if `is_text` marks any. Its variance is spread so thin that one column of
    categories would take both axes.
    """
    rng = np.random.default_rng([seed, 8])
    sample = sample_rows(len(bound.pool), MAP_ROWS, rng)
    rows = np.union1d(sample, marked)
    X, kernel = bound.pool.take(rows).astype(np.float64), bound.kernel
    what = ""
    if all(isinstance(part, Radial) for part in parts(kernel)):
        if is_text is not None and is_text.any() and not is_text.all():
            X, what = X[:, np.flatnonzero(is_text)], " of the text"
        X, kernel = X if sparse.issparse(X) else X - X.mean(axis=0), Linear()
    anchors = np.searchsorted(rows, sample[sample_rows(len(sample), _AXIS_ROWS, rng)])
    points, shares = _principal_coordinates(gram(kernel, X, X[anchors]), anchors)

    caption = (
        f"The axes are the first two principal components{what}, with {shares.sum():.0%} of the variance."
    )
    if shares[1] == 0:
        points[:, 1] = rows
        caption = (
            "The rows vary in one direction at most, drawn across; their position in the pool runs upwards."
        )
    if len(sample) < len(bound.pool):
        caption += f" A random {len(sample):,} of the {len(bound.pool):,} rows are drawn."
    low, high = np.percentile(points[np.searchsorted(rows, sample)], [1, 99], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    framed = points.clip(low - reach, high + reach)
    if (framed != points).any():
        caption += " Far outliers are drawn at the edge."
    return Map(rows, framed, sample, caption)


def _principal_coordinates(cross: Array, anchors: Indices) -> tuple[Array, Array]:
    """Return kernel PCA's coordinates and shares of variance, from kernel values against the anchors."""
    rounding, points, shares = 1e-12 * np.trace(cross[anchors]), np.zeros((len(cross), 2)), np.zeros(2)
    cross = cross - cross[anchors].mean(axis=0)
    cross -= cross.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(cross[anchors])
    for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[::-1], strict=False)):
        if value > rounding:
            points[:, axis] = cross @ vector * np.sign(vector[np.abs(vector).argmax()]) / np.sqrt(value)
            shares[axis] = value / values.sum()
    return points, shares


def pool_page(title: str, origin: Origin, tiles: list[Tile], drawn: list[Picture], *sections: Section) -> str:
    """Return a page that starts with the warnings about the pool, and ends with its columns."""
    encoded = origin.encoded
    lines = [(shortened(c.name, 60), c.treatment, c.detail) for c in encoded.columns[:_MOST_TREATMENTS]]
    about = cut_short(_MOST_TREATMENTS, len(encoded.columns), "are listed")
    if not lines:
        about = [f"The pool's {encoded.pool.shape[1]:,} columns of numbers were used as they are."]
    columns = Section("What became of each column", about, ["Column", "Treatment", "Detail"], lines)
    return page(title, origin.source, tiles, drawn, [*sections, columns], encoded.warnings)


def pool_map(bound: Bound, groups: Mapping[str, Indices], seed: int, is_text: Array) -> Picture:
    """Draw the pool in grey, and over it each group that `_MARKS` names."""
    groups = {name: rows[:MOST_MARKED] for name, rows in groups.items()}
    flat, axes = flatten(bound, np.concatenate(list(groups.values())), seed, is_text), new_axes()
    flat.draw(axes, color=PALE, label="pool")
    for name, rows in groups.items():
        if len(rows):
            flat.mark(axes, rows, label=name, edgecolors="white", linewidths=0.6, **_MARKS[name])
    for number, row in enumerate(groups.get("least covered", ()), start=1):
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        axes.annotate(str(number), flat.at(row), (7, 5), textcoords="offset points", fontsize=9, bbox=box)
    legend_below(axes.figure)
    return chart(axes, f"The pool, and the chosen rows within it. {flat.caption}")


def shuffled(rows: Indices, seed: int) -> Indices:
    """Labelled rows come in the pool's order, and the first rows of a sorted pool are unlike the rest."""
    return np.random.default_rng(seed).permutation(rows)


def measured_curve(bound: Bound, rows: Indices, target: Pool | None, seed: int, labelled: int = 0) -> Picture:
    count = min(len(rows), _CURVE_ROWS)
    chance = Chance(bound, rows[:count], target, "auto", seed)
    curve = chance.curve(count, (labelled,) * (0 < labelled < count))
    drawn = divergence_curve(curve, count, bound.reported, chance.embedding.is_estimate, labelled)
    remarks = " It is measured against the target." * (target is not None)
    remarks += f" It follows the first {count:,} rows." * (count < len(rows))
    return replace(drawn, caption=drawn.caption + remarks)


def divergence_curve(
    curve: Curve, chosen: int, kernel: Kernel, is_estimate: bool, labelled: int = 0
) -> Picture:
    """Draw the first `chosen` rows' curve beside random; any more are a forecast."""
    axes, sizes, values = new_axes(), curve.sizes, curve.values
    axes.fill_between(sizes, curve.random_low, curve.random_high, color=GREY, alpha=0.2, linewidth=0)
    axes.plot(sizes, curve.random, color=GREY, label="random rows")
    own, ahead = sizes <= chosen, sizes >= chosen
    axes.plot(sizes[own], values[own], "o-", color=BLUE, markersize=3.5, label="chosen rows")
    if not own.all():
        axes.plot(sizes[ahead], values[ahead], "--", color=BLUE, label="with further picks")
    if 0 < labelled < chosen:
        axes.axvline(labelled, color=COLOURS[1], linestyle=":", label="new picks start")
    caption = (
        f"How far the first rows are from standing for the pool, under the {type(kernel).__name__} kernel"
        f"{' (estimated from a sample)' * is_estimate}. The band shows the spread of a few random sets. "
        "Labelled rows come in random order, and new picks in theirs."
    )
    ylabel = "Nuclear Discrepancy (lower is better)"
    return chart(axes, caption, whole="x", xlabel="Rows", ylabel=ylabel, ylim=(0, None))
