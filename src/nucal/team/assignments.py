"""A team's work: how new rows are dealt, which get a second opinion, and which the owner must settle."""

from collections import Counter
from dataclasses import dataclass, replace
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.labels.outputs import file_name
from nucal.labels.slips import namesakes
from nucal.labels.values import names_among
from nucal.messages import InputError, announce, listing, log
from nucal.selection.request import Selection

USUAL_OVERLAP = 0.2
_SAMPLE = 300  # Rows that show what a new row is worth.

_LEAST_GAP = 0.1  # As a share of the measurements' standard deviation.


@dataclass(frozen=True, eq=False)
class Plan:
    seconds: dict[int, str]  # The rows that get one more opinion, and whose.
    room: Counter[str]  # How many new rows each labeller gets.
    shared: int  # How many of those go to two.
    consensus: dict[int, Any]  # The best labels, to steer the new rows by. Empty for tags or properties.
    seed: list[int]

    @property
    def new(self) -> int:
        return self.room.total() - self.shared

    def dealt(self, selection: Selection) -> Selection:
        """Return the picks with each labeller's rows, shuffled so that nobody can tell which are shared."""
        rng, room, names = np.random.default_rng(self.seed), self.room.copy(), list(self.room)
        rows = {name: [row for row, who in self.seconds.items() if who == name] for name in names}
        shared = min(self.shared, len(selection.indices))
        for place, row in enumerate([*rng.permutation(selection.indices), *selection.holdout]):
            roomiest = sorted((names[n] for n in rng.permutation(len(names))), key=lambda name: -room[name])
            for name in roomiest[: 1 + (place < shared)]:
                rows[name].append(row)
                room[name] -= 1
        log.info(f"New rows that go to two labellers: {shared:,}. Second opinions: {len(self.seconds):,}.")
        return replace(
            selection,
            indices=np.array([*selection.indices, *self.seconds], np.intp),
            assignments={name: rng.permutation(np.array(own, np.intp)) for name, own in rows.items()},
        )


@dataclass(frozen=True)
class Team:
    """The arguments of a team's round, checked before any slow work."""

    names: tuple[str, ...]
    overlap: float | None  # The share of new rows that two labellers get. By default, only until some have.

    @classmethod
    def of(cls, labellers: Any, overlap: Any) -> "Team":
        names = names_among(labellers)
        if not names or len({file_name(name).casefold() for name in names}) < len(names):
            given = f", not {listing(names)}" if names else ""
            raise InputError(f"Name the team with --labellers: names that differ in their letters{given}.")
        most = 1 if len(names) > 1 else 0
        if overlap is not None and not (isinstance(overlap, Real) and 0 <= float(overlap) <= most):
            raise InputError(
                f"--overlap is a share from 0 to 1, for two or more labellers. It is {overlap!r}."
            )
        return cls(tuple(names), None if overlap is None else float(overlap))

    def plan(
        self, encoded: Encoded, labels: Labels, free: Indices, budget: int, seed: int, *, is_led: bool
    ) -> Plan:
        """Share `budget` answers evenly. Ties are broken, and if `is_led` the model seeks doubtful rows."""
        names, known = self.names, labels.known
        announce(namesakes(labels.labellers, names))
        is_compared = len(names) == 1 or any(len(said) > 1 for said in labels.answers.values())
        overlap = (0 if is_compared else USUAL_OVERLAP) if self.overlap is None else self.overlap
        loads = Counter(who for said in labels.answers.values() for who in said)
        room = Counter(dict.fromkeys(names, budget // len(names)))
        room.update(sorted(names, key=loads.__getitem__)[: budget % len(names)])

        gains, consensus = np.zeros((len(known), len(names))), dict[int, Any]()
        if is_led and labels.labellers:
            fresh = np.random.default_rng(seed).permutation(free)[:_SAMPLE]
            gains, consensus = _gains(encoded, labels, names, fresh, seed)
        # If the model chose which of its test rows are looked at again, their votes would lean its way.
        is_test = np.isin(known, labels.tests) | (not is_led)
        gains[is_test] = np.where(np.isin(known[is_test], labels.tied), np.inf, -np.inf)[:, None]

        seconds: dict[int, str] = {}
        for place in np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains > -np.inf)]:
            if gains.flat[place] <= 0 and room.total() <= len(free) * (1 + overlap):
                break
            row, who = int(known[place // len(names)]), names[place % len(names)]
            said = labels.answers.get(row, {})
            is_open = labels.answer(row) is None and None not in said.values() and row not in seconds
            if is_open and room[who] and who not in said:
                seconds[row] = who
                room[who] -= 1
        shared = min(round(room.total() * overlap / (1 + overlap) - 1e-9), room.total() - max(room.values()))
        return Plan(seconds, room, shared, consensus, [seed, len(labels.asked)])


def _gains(
    encoded: Encoded, labels: Labels, names: tuple[str, ...], fresh: Indices, seed: int
) -> tuple[Array, dict[int, Any]]:
    """Return by how much a second opinion beats a new row, as (known rows, labellers), and the consensus."""
    from nucal.prediction.consensus import weigh  # It brings in scikit-learn, which is slow to load.

    gains, best = np.zeros((len(labels.known), len(names))), dict[int, Any]()
    for name, part in labels.split().items():
        rows = np.setdiff1d(part.known, part.holdout)
        if any(map(part.given, rows.tolist())):
            consensus = weigh(encoded, part, rows, seed, names)
            again, new = consensus.gains(encoded, fresh)
            usual = new.mean(axis=0) if len(fresh) else 0
            columns = list(map(consensus.labellers.index, names))
            gains[np.searchsorted(labels.known, rows)] += (again - usual)[:, columns]
            best = best if name else consensus.by_row
    return gains, best


def differing(labels: Labels) -> set[int]:
    """Return the rows that were given different labels for anything, whether or not they have a ruling.

    Measurements nearly always differ, so only a gap that is wider than usual counts, and no trifling one.
    """
    rows: set[int] = set()
    for part in labels.by_column().values():
        given = {row: set(part.given(row).values()) for row, said in part.answers.items() if len(said) > 1}
        given = {row: own for row, own in given.items() if len(own) > 1}
        if given and part.task == "regression":
            gaps = {row: max(own) - min(own) for row, own in given.items()}
            least = max(fmean(gaps.values()), _LEAST_GAP * float(np.std(list(part.values.values()))))
            given = {row: own for row, own in given.items() if gaps[row] >= least * (1 - 1e-9)}
        rows.update(given)
    return rows
