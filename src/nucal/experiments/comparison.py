"""What `compare` returns: the raw errors, and what can be read from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.experiments import statistics
from nucal.experiments.statistics import MeanCurve, Ratio, Saving, WinTieLoss
from nucal.validation import check_name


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
        return statistics.mean_curve(self._errors(strategy, model) - baseline)

    def ratio(self, strategy: str, *, against: str = "random", model: str | None = None) -> Ratio:
        """Return the error as a multiple of that of `against`, over all budgets. Below 1 is better."""
        return statistics.error_ratio(self._errors(strategy, model), self._errors(against, model))

    def win_tie_loss(self, strategy: str, *, against: str = "random", model: str | None = None) -> WinTieLoss:
        """Count the budgets by the outcome of a paired, two-tailed t-test at p = 0.05."""
        return statistics.win_tie_loss(
            self._errors(strategy, model), self._errors(against, model), paired=True
        )

    def labels_saved(self, strategy: str, *, model: str | None = None) -> tuple[Saving, ...]:
        """Return, for each budget, how many random labels give the same mean error."""
        baseline = self.random_errors[self._place(model)]
        return statistics.savings(self.budgets, self._errors(strategy, model), self.random_budgets, baseline)

    def to_frame(self) -> Any:
        """Return `errors` as a pandas frame with the columns model, strategy, repeat, budget and error."""
        import pandas

        levels = [self.models, self.strategies, range(self.repeats), self.budgets]
        index = pandas.MultiIndex.from_product(levels, names=["model", "strategy", "repeat", "budget"])
        return pandas.DataFrame({"error": self.errors.ravel()}, index).reset_index()

    def __repr__(self) -> str:
        return "\n\n".join([setting(self), *(aligned(summary_tables(self, model)) for model in self.models)])

    def _place(self, model: str | None) -> int:
        return 0 if model is None else self.models.index(check_name("model", model, self.models))

    def _errors(self, strategy: str, model: str | None) -> Array:
        place = self.strategies.index(check_name("strategy", strategy, self.strategies))
        return np.asarray(self.errors[self._place(model), place])


def setting(result: Comparison) -> str:
    splits = "1 split" if result.repeats == 1 else f"{result.repeats} splits"
    sizes = f"a pool of {result.pool_size:,} rows and {result.test_size:,} test rows"
    return f"{result.task.capitalize()}, on {splits} into {sizes}."


def summary_tables(result: Comparison, model: str) -> dict[str, list[list[str]]]:
    """Return tables of text by title, each with its header first."""
    header = ["strategy", *(f"{budget:,} labels" for budget in result.budgets)]
    errors = [[*header, "over random (95%)", "win/tie/loss"]]
    saved = [header]
    for name in result.strategies:
        verdict = ["", ""]
        if name != "random":
            ratio = result.ratio(name, model=model)
            interval = "" if result.repeats == 1 else f" ({ratio.low:.2f} to {ratio.high:.2f})"
            verdict = [f"{ratio.value:.2f}{interval}", str(result.win_tie_loss(name, model=model))]
            saved.append([name, *map(_saved, result.labels_saved(name, model=model))])
        errors.append([name, *(f"{error:.4g}" for error in result.curve(name, model=model).mean), *verdict])
    tables = {f"{result.metric.capitalize()} of {model}": errors}
    return tables | ({"Labels saved against random at equal error": saved} if len(saved) > 1 else {})


def _saved(saving: Saving) -> str:
    sign = {"about": "", "more than": "> ", "fewer than": "< "}[saving.relation]
    return f"{sign}{round(saving.saved):,}"


def aligned(tables: dict[str, list[list[str]]]) -> str:
    """Return tables under their titles, with the first column to the left and the others to the right."""
    return "\n\n".join(f"{title}\n{_lines(table)}" for title, table in tables.items())


def _lines(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    cells = ([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in table)
    return "\n".join("  ".join(row).rstrip() for row in cells)
