"""The rows to come: the rounds that the page asks for, and their order, with holdout rows mixed in."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nucal.campaign import Campaign
from nucal.campaign.campaign import setup_of
from nucal.campaign.setup import Setup
from nucal.features.inputs import read_limits
from nucal.labels.labels import Asking, Labels
from nucal.messages import InputError
from nucal.picking.select import select
from nucal.pools import sample_rows
from nucal.selection.request import Limits
from nucal.validation import check_share

AHEAD = 3  # The page holds so many rows, and so can show the next before the last is saved.
_QUICK_SAMPLE = 600
_HOLDOUT_SPAN = 200  # One draw serves for so many rows. Larger draws are better spread.


@dataclass(frozen=True)
class Picking:
    """The flags that say which rows to ask for. In the campaigns that it takes, rows lined up are pending."""

    share: float  # Of the holdout.
    find: str | None = None
    describe: str | None = None
    cost: str | None = None
    group: str | None = None
    per_group: int | None = None
    accuracy: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 0.5:
            raise InputError(f"--holdout-share is {self.share:g}. Give a share from 0 to 0.5, such as 0.1.")
        if self.accuracy is not None:
            check_share("accuracy", self.accuracy)
        if self.accuracy and (self.find or self.share or self.cost or self.group):
            others = "--find, --holdout-share, --cost and --group"
            raise InputError(f"--accuracy chooses the rows by itself. Leave out {others}.")

    def limits(self, setup: Setup, labels: Labels) -> Limits:
        return read_limits(setup.table, setup.request(labels), 0, self.cost, self.group, self.per_group)

    def quick(self, campaign: Campaign, count: int) -> dict[int, Asking]:
        """Pick from a small sample, in a fraction of a proper round's time, unless that would mislead."""
        setup = setup_of(campaign)
        request, encoded = setup.request(campaign.labels), setup.encoded
        is_seeking = self.find and campaign.labels.values
        is_led = self.describe or self.cost or self.group or self.accuracy or is_seeking
        size = max(_QUICK_SAMPLE, 2 * count)
        if is_led or encoded.can_start or request.remaining <= size:
            return {}
        rng = request.rng()
        covered = request.labelled[sample_rows(len(request.labelled), _QUICK_SAMPLE // 2, rng)]
        rows = np.append(covered, request.sample(size, rng))
        sample, held, task = encoded.pool.take(rows), np.arange(len(covered)), campaign.labels.task
        picks = select(sample, count, labelled=held, kernel=encoded.kernel, task=task, seed=setup.seed)
        asking = Asking(setup.round(campaign.labels))
        return dict.fromkeys(rows[picks.indices].tolist(), asking)

    def holdout(self, campaign: Campaign, fewest: int) -> dict[int, Asking]:
        remaining = setup_of(campaign).request(campaign.labels).remaining
        count = min(max(math.ceil(self.share * min(_HOLDOUT_SPAN, remaining)), fewest), remaining)
        rows = campaign.select(0, holdout=count).holdout.tolist() if count else []
        return {row: campaign.labels.asked[row] for row in rows}

    def picks(self, campaign: Campaign, count: int) -> dict[int, Asking]:
        """Return about `count` rows, most useful first, or none if the pool or the caps allow no more."""
        setup = setup_of(campaign)
        request, limits = setup.request(campaign.labels), self.limits(setup, campaign.labels)
        rows, most = request.free, request.remaining
        if (groups := limits.groups) is not None:
            places = limits.per_group - np.bincount(groups[request.labelled], minlength=groups.max() + 1)
            rows = rows[places[groups[rows]] > 0]
            most = int(np.minimum(np.bincount(groups[rows], minlength=len(places)), places.clip(0)).sum())
        if not most:
            return {}
        count = min(count, most)
        # The cheap rows give the most for their cost, so it is they that a round will mostly buy.
        price = 1 if limits.costs is None else float(np.quantile(limits.costs[rows], 0.25, method="higher"))
        flags = {name: value for name, value in vars(self).items() if name != "share"}
        selection = campaign.select(count * price, adaptive=self.find is None and not self.accuracy, **flags)
        return {row: campaign.labels.asked[row] for row in selection.indices.tolist()}


class Lineup:
    """A model's suggestion sways the answer, so rows of a holdout or an audit get none: they are blind.

    As many other rows are blind too, so that a blind row is as likely to be a pick.
    """

    def __init__(self, share: float, round: int, rng: np.random.Generator) -> None:
        self.upcoming: list[int] = []  # The rows that the page is promised.
        self.lent: list[int] = []  # Those that a team's labellers have taken.
        self.picks: deque[int] = deque()
        self.holdout: deque[int] = deque()
        self.askings: dict[int, Asking] = {}  # Of all those rows.
        self.spare: dict[int, Asking] = {}  # The last round's next best, in case the next round is late.
        self.round = round  # The latest.
        self.blind: set[int] = set()
        self.is_last = False  # Whether the pool has no more to pick.
        self._share = share
        self._holdout_turns, self._decoy_turns = turns(share, rng), turns(share / (1 - share), rng)
        self.owed = 0  # Holdout rows whose turn has come.

    def lend(self) -> int:
        self.lent.append(self.upcoming.pop(0))
        self._fill()
        return self.lent[-1]

    @property
    def waiting(self) -> int:
        """How many rows can be shown before the picks run out."""
        return len(self.upcoming) + len(self.picks)

    def add(self, askings: Iterable[tuple[int, Asking]]) -> None:
        for row, asking in askings:
            if row not in self.askings:
                self.askings[row] = asking
                self.spare.pop(row, None)
                (self.holdout if asking.is_holdout else self.picks).append(row)
        if not self._share:  # Then a holdout from an earlier file would never have its turn.
            self.owed = max(self.owed, len(self.holdout))
        self._fill()

    def put_back(self, row: int, asking: Asking, is_first: bool) -> None:
        self.remove(row)
        if is_first:
            self.askings[row] = asking
            self.upcoming.insert(0, row)
        else:
            self.add([(row, asking)])

    def remove(self, row: int) -> None:
        self.spare.pop(row, None)
        if self.askings.pop(row, None) is not None:
            queue = next(rows for rows in (self.upcoming, self.lent, self.picks, self.holdout) if row in rows)
            queue.remove(row)
            self._fill()

    def is_blind(self, row: int) -> bool:
        return row in self.blind or row not in self.askings or self.askings[row].is_drawn

    def _fill(self) -> None:
        while self.spare and self.waiting < AHEAD:
            row = next(iter(self.spare))
            asking = self.spare.pop(row)
            self.askings[row] = replace(asking, round=replace(asking.round, number=self.round))
            self.picks.append(row)
        while len(self.upcoming) < AHEAD and (self.picks or (self.holdout and (self.is_last or self.owed))):
            self.upcoming.append(self._deal())

    def _deal(self) -> int:
        self.owed += next(self._holdout_turns)
        if self.holdout and (self.owed or not self.picks):
            self.owed = max(self.owed - 1, 0)
            return self.holdout.popleft()
        if next(self._decoy_turns):
            self.blind.add(self.picks[0])
        return self.picks.popleft()


def turns(share: float, rng: np.random.Generator) -> Iterator[bool]:
    """Yield True once in each stretch of 1 / share, at a random place in it."""
    credit, threshold = 0.0, rng.random()
    while True:
        credit += share
        is_due = credit > threshold
        if is_due:
            credit, threshold = credit - 1, rng.random()
        yield is_due
