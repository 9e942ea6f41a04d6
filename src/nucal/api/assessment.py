"""What `assess` returns, and how it reads in words."""

from dataclasses import dataclass

from nucal.arrays import Indices
from nucal.kernels import Kernel
from nucal.models.scores import shown
from nucal.results import short_repr
from nucal.theory.bound_results import Bounds
from nucal.theory.chance import Curve
from nucal.theory.regions import Region

NAMES = {"nuclear": "Nuclear Discrepancy", "mmd": "MMD", "discrepancy": "Discrepancy"}


@dataclass(frozen=True)
class Gain:
    """What some more well-chosen labels would do."""

    labels: int
    divergence: float  # The lowest Nuclear Discrepancy found with at most so many.
    share: float  # Of the present one that they would remove.


@dataclass(frozen=True)
class Trend:
    """Kernel ridge's leave-one-out score with all the labels, and its mean over random halves of them."""

    metric: str  # "accuracy" or "rmse".
    with_half: float
    with_all: float


@dataclass(frozen=True, eq=False)
class Assessment:
    """How well some rows stand for a pool. Lower divergences and percentiles are better."""

    rows: Indices
    divergences: dict[str, float]  # By criterion: "nuclear", "discrepancy" and "mmd".
    percentiles: dict[str, float]  # By criterion: the percentage of random sets of that size that are lower.
    random_sets: int  # How many were drawn.
    random_equivalent: int  # So many random rows have, on average, the same Nuclear Discrepancy.
    is_extrapolated: bool  # Whether that is more rows than were tried.
    regions: tuple[Region, ...]  # The least covered, worst first.
    gains: tuple[Gain, ...]
    trend: Trend | None  # None without enough labels.
    bounds: Bounds
    curve: Curve  # Over `rows` in their order, and on over the labels of `gains`.
    kernel: Kernel  # As used, with any bandwidth that was chosen for the caller.
    is_estimate: bool  # Whether the divergences, and all that follows from them, come from a sample.
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return short_repr(self, f"{len(self.rows):,} rows, as good as {self.random_equivalent:,} random ones")

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        estimated = " (estimated)" * self.is_estimate
        lines = [
            f"{name}{estimated}: {self.divergences[key]:.4g}; {self.percentiles[key]:.0f}% of "
            f"{self.random_sets} random sets of that size do better."
            for key, name in NAMES.items()
        ]
        extrapolated = " (extrapolated)" * self.is_extrapolated
        lines.append(
            f"These {len(self.rows):,} rows match the pool as well as about {self.random_equivalent:,} "
            f"random rows would{extrapolated}, by the Nuclear Discrepancy."
        )
        if self.regions:
            regions = ", ".join(f"row {region.row} ({region.share:.1%})" for region in self.regions)
            lines.append(f"Least covered, with their shares of the rows, are the regions around {regions}.")
        lines += outlook(self)
        bounds = ", ".join(f"{b.name} {b.value:.3g}{' (vacuous)' * b.is_vacuous}" for b in self.bounds)
        return [
            *lines,
            f"Bounds on kernel ridge's mean squared error: {bounds}.",
            *self.bounds.remarks,
            *self.notes,
        ]


def outlook(found: Assessment) -> list[str]:
    """Return the sentences on what more labels would gain."""
    lines = []
    if found.gains:
        steps = ", ".join(f"{gain.share:.0%} with {gain.labels:,} more" for gain in found.gains)
        lines.append(f"Further well-chosen labels would lower the Nuclear Discrepancy by about {steps}.")
    if trend := found.trend:
        lines.append(
            f"Leave-one-out {'RMSE' if trend.metric == 'rmse' else trend.metric} went from "
            f"{shown(trend.metric, trend.with_half)} with half the labels to "
            f"{shown(trend.metric, trend.with_all)} with all; the next doubling usually changes it less."
        )
    return lines
