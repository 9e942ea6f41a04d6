"""A simulated search on data whose labels are known, to see how much reading it would have saved."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing
from nucal.experiments.comparison import aligned, check_budgets
from nucal.experiments.running import run_all
from nucal.features.encoded import Encoded
from nucal.find.aim import read_aim
from nucal.find.picks import run_find
from nucal.find.rule import first_stop
from nucal.find.stopping import FIGURE_SIZE, draw_steps
from nucal.models.targets import label_list
from nucal.report.figures import COLOURS, GREY, chart, new_axes
from nucal.report.origin import Origin
from nucal.report.page import Section, page
from nucal.wording import TableWarning

RECALL = 0.95
_SHARES = (0.02, 0.05, 0.1, 0.2, 0.5)  # Of the pool: the default budgets.
_BEST = 100
_SMALLEST_BATCH, _GROWTH = 10, 10  # By default a batch is a tenth of the rows read so far, or ten rows.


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
        axes, end = new_axes(FIGURE_SIZE), self.found.shape[1]
        for place, run in enumerate(self.found):
            draw_steps(axes, run, alpha=0.5, linewidth=1, label=None if place else "each search")
        axes.plot([0, end], [0, self.sought * end / self.pool_size], color=GREY, label="random order")
        if self.stops is not None:
            at_stops = self.found[np.arange(self.repeats), self.stops - 1]
            axes.plot(self.stops, at_stops, "o", color=COLOURS[1], label=f"stop, for {RECALL:.0%} recall")
        axes.set(xlabel="rows read", ylabel=f"found, of {self.sought:,}", xlim=(0, None), ylim=(0, None))
        curves = chart(axes, "Sought rows found against rows read. Each search starts with no labels.")
        return page(f"A simulated search for {self.find!r}", origin.source, [], [curves], [self._table()])


def simulate_search(
    encoded: Encoded,
    y: Any,
    find: Any,
    describe: str | None,
    budgets: Any,
    rounds: int | None,
    seeds: range,
    n_jobs: Any,
) -> SearchComparison:
    """Hide the labels `y` and search from nothing, among the rows whose label is not blank.

    The largest budget is spent in `rounds` equal batches, or by default in batches that grow. Without
    budgets, a class is searched to the end. The best measurements are the top hundred, or top tenth if fewer.
    """
    labels = np.array(label_list(y, len(encoded.pool)), object)
    aim = read_aim(find, labels, len(labels))
    count, is_sought = len(aim.known), np.zeros(len(labels), bool)
    if not count or (aim.values == aim.values[0]).all():
        raise InputError(
            f"Seeking {aim.name!r} tells no rows apart: the labels are "
            f"{listing(dict.fromkeys(labels[aim.known])) or 'blank'}. Check --find and the labels."
        )
    if aim.sign:
        values = aim.sign * aim.values
        is_sought[aim.known] = values >= np.sort(values)[-min(_BEST, -(-count // 10))]
    else:
        is_sought[aim.known] = aim.values
    shares = _SHARES[:-2] if aim.sign else _SHARES
    usual = [max(int(float(f"{share * count:.1g}")), 1) for share in shares]
    sizes = check_budgets(usual if budgets is None else budgets, count)
    most = count if budgets is None and not aim.sign else int(sizes[-1])
    batch = -(-most // rounds) if rounds else 0

    def search(seed: int) -> Array:
        """Return whether each row read was a sought one."""
        # The first picks hardly depend on the seed, so they come from a random half: each search starts anew.
        half = np.random.default_rng(seed).permutation(aim.known)[: max(count // 2, batch, _SMALLEST_BATCH)]
        read, among = np.empty(0, np.intp), np.sort(half)
        while len(read) < most and is_sought[read].sum() < is_sought.sum():
            size = min(batch or max(_SMALLEST_BATCH, len(read) // _GROWTH), most - len(read))
            request = encoded.request(size, read, labels[read], candidates=among, seed=seed)
            with warnings.catch_warnings(action="ignore", category=TableWarning):  # No example is seen yet.
                read, among = np.append(read, run_find(request, encoded, find, describe).indices), aim.known
        return np.pad(is_sought[read], (0, most - len(read)))

    hits = run_all({"find": search}, seeds, len(seeds), "Searching", n_jobs)["find"]
    stops = np.array([first_stop(run, RECALL) for run in hits]) if most == count and not aim.sign else None
    return SearchComparison(aim.name, int(is_sought.sum()), count, sizes, hits.cumsum(axis=1), stops)
