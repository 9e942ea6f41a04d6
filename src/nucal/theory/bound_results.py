"""The bounds as results, and in words that claim no more than they prove."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class LossBound:
    """L_P ≤ `value` = L_Q + `divergence_term` + `misspecification`."""

    name: str
    theorem: int
    value: float
    divergence_term: float  # With its constant: 4Λ², or 4Λ²/3 for Theorem 6.
    misspecification: float | None  # An upper bound on η. If None, `value` holds for realizable labels only.
    is_vacuous: bool  # It promises no less than `Bounds.trivial_loss`.


@dataclass(frozen=True)
class Bounds:
    """Bounds on the pool's mean squared error under kernel ridge with no intercept. Iterate for all four."""

    discrepancy: LossBound
    mmd: LossBound
    nuclear: LossBound
    average: LossBound  # A mean over all directions of h - f, and so no guarantee for any one model.
    radius: float  # Λ
    regularisation: float
    training_loss: float | None  # L_Q. Without labels it is None, and the bounds are on L_P - L_Q.
    trivial_loss: float  # The most that predicting the middle of the labels' range can lose.
    is_estimate: bool = False  # The divergences were estimated from a sample.
    pool_loss: float | None = None  # L_P, if every label is known.
    misfit: tuple[float, float] | None = None  # The least max|f̃ - f| over the hypotheses lies between these.

    def __iter__(self) -> Iterator[LossBound]:
        return iter((self.discrepancy, self.mmd, self.nuclear, self.average))

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences on what the bounds do and do not say."""
        vacuous = [bound.name for bound in self if bound.is_vacuous]
        which = "All four bounds" if len(vacuous) == 4 else f"Some bounds ({', '.join(vacuous)})"
        refuted = self.misfit is not None and self.misfit[0] > 0
        said = {
            f"{which} are vacuous: always predicting the middle of the labels' range loses at most "
            f"{self.trivial_loss:.3g}, and they promise no better.": vacuous and self.trivial_loss > 0,
            "The labels so far are all the same, so the bounds are vacuous.": self.trivial_loss == 0,
            "With no labels given, the bounds are on the gap between the pool's loss and the training loss, "
            "for labels between -1 and 1.": self.training_loss is None,
            "The bounds assume that the model could fit every label exactly"
            + (", and the labels so far show that it cannot." if refuted else "."): self.pool_loss is None,
            "The average case is no guarantee for any one model.": not self.average.is_vacuous,
            "The divergences are estimates, so the bounds are too.": self.is_estimate,
        }
        return tuple(sentence for sentence, applies in said.items() if applies)

    def __str__(self) -> str:
        lines = (
            f"{bound.name} (Theorem {bound.theorem}): {bound.value:.4g}{', vacuous' * bound.is_vacuous}"
            for bound in self
        )
        return "\n".join([*lines, *self.remarks])
