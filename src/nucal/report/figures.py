"""Figures in one style, drawn without pyplot and without touching matplotlib's settings."""

import base64
import io
import warnings
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.report.page import Picture, printable, shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart. Random picks are always grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE = COLOURS[0]
GREY = "#7A828A"
PALE = "#C3CAD1"
WIDE = 7.5, 4.0  # The size of a figure that has a line of the page to itself.


def new_figure(rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (5.4, 4.0)) -> tuple[Any, Any]:
    """Return a figure of `size` inches, and a flat list of its axes."""
    from matplotlib.figure import Figure  # It is slow to load.

    figure = Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9, color=GREY)
    return figure, panels


def new_axes(size: tuple[float, float] = (5.4, 4.0)) -> Any:
    return new_figure(size=size)[1][0]


def chart(axes: Any, caption: str, *, whole: str = "", **settings: Any) -> Picture:
    """Finish a plot: its `settings`, whole-number ticks on the axes named in `whole`, and any legend."""
    axes.set(**settings)
    for name in whole:
        axes.locator_params(name, nbins=7, integer=True, steps=[1, 2, 5, 10])
    if axes.get_legend_handles_labels()[0] and not (axes.get_legend() or axes.figure.legends):
        axes.legend(edgecolor="none", fontsize=9)
    return picture(axes.figure, caption)


def draw_steps(axes: Any, curve: Array, start: int = 0, **style: Any) -> None:
    """Draw a curve from `start` on. It needs only its ends and the places where it changes."""
    corners = start + np.unique([0, *np.flatnonzero(np.diff(curve[start:])) + 1, len(curve) - start - 1])
    axes.step(corners + 1, curve[corners], where="post", color=COLOURS[0], **style)


def legend_below(figure: Any) -> None:
    longest = max(map(len, figure.axes[0].get_legend_handles_labels()[1]))
    columns = 6 if longest < 7 else 4 if longest < 14 else 3
    figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9, handletextpad=0.3)


def plain(text: object, most: int = 32) -> str:
    """Return a user's text as a short label that matplotlib shows as it is, never as a formula."""
    label = printable(" ".join(str(text).split()))
    if len(label) > most:  # Long names often start alike, so the end is kept too.
        label = shortened(label, most - most // 2) + label[-(most // 2) :]
    label = label.replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label  # A legend drops labels that start with "_".


def picture(figure: Any, caption: str) -> Picture:
    """Return the figure in a form that a page can hold within itself."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="png", dpi=150, facecolor="white", metadata={"Software": None})
    return Picture("data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode(), caption)
