"""How far a search has come, and whether it may stop."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.find.aim import Aim, class_key, read_aim
from nucal.find.rule import RISK, forecast, is_too_early, misses_needed
from nucal.labels.labels import Labels, Population, Round
from nucal.labels.slips import likely_meant_as
from nucal.messages import as_typed, listing, plural
from nucal.report.figures import COLOURS, GREY, WIDE, chart, draw_steps, new_axes
from nucal.report.page import Origin, Picture, Section, as_cells, listed_rows, page
from nucal.results import short_repr
from nucal.validation import check_share

_BEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class SearchAssessment:
    """What a search has found. For the highest or lowest measurements, there is no rule for stopping."""

    find: str
    recall: float
    can_stop: bool  # Whether `recall` is reached, at 95% confidence.
    remaining: int | None  # About how many rows of the class are unread. None without an order of reading.
    more_reading: int | None  # About how many more rows to read before `can_stop`. None likewise.
    found: int | None  # None for measurements.
    unread: int
    rows: Indices  # Those read: any whose order is unknown, and then the others in order.
    curve: Array  # After each of `rows`, the number found or the best measurement.
    unordered: int  # How many of `rows` have no known place in the order.
    _sentences: tuple[str, ...] = ()

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        return list(self._sentences)

    def __repr__(self) -> str:
        read = f"{len(self.rows):,} rows read"
        return short_repr(self, read, found=self.found, can_stop=self.can_stop, remaining=self.remaining)

    def _page(self, origin: Origin) -> str:
        from nucal.prediction.guesses import so_far  # It brings in scikit-learn, which is slow to load.

        labels, rows = origin.labels, self.rows
        aim = read_aim(self.find, labels.of(rows.tolist()), len(rows))
        tiles = [(f"{len(rows):,}", "rows read"), (f"{self.unread:,}", "unread")]
        if aim.sign:
            sought, best = f"the {self.find} measurement", aim.best(_BEST_ROWS)
            tiles = [(f"{value:g}", f"the {self.find} so far") for value in self.curve[-1:]] + tiles
            cells = {"Label": as_cells(aim.values[best], "15g")}
            finds = listed_rows("The best rows", rows[best], origin.table, cells)
        else:
            sought, verdict = repr(self.find), "Stop" if self.can_stop else "Read on"
            tiles = [(f"{self.found:,}", "found"), *tiles, (verdict, f"for {100 * self.recall:g}% recall")]
            finds = listed_rows("Rows found", rows[aim.values], origin.table, {})
        if origin.priors and origin.priors.has_tags:  # A search's labels say only whether a row has its tag.
            tags = {row: frozenset({label} & {self.find}) for row, label in labels.values.items()}
            labels = replace(labels, values=tags, has_tags=True, declared=(self.find,), answers={})
        guesses = Section("The guesses so far", list(so_far(origin.priors, origin.table, labels)))
        pictures = [self._chart()] if len(rows) > self.unordered else []
        sections = [Section("Findings", self.summary()), guesses, finds]
        return page(f"The search for {sought}", origin.source, tiles, pictures, sections)

    def _chart(self) -> Picture:
        """Draw the rows found, or the best measurement, against the rows read in a known order."""
        axes, read = new_axes(WIDE), len(self.rows)
        draw_steps(axes, self.curve, self.unordered, label="this search")
        if self.unordered:
            axes.axvspan(0, self.unordered, color=GREY, alpha=0.12, linewidth=0, label="order unknown")
        if self.found is None:
            caption = f"The {self.find} measurement against the rows measured."
            return chart(axes, caption, whole="x", xlabel="rows read", ylabel=f"{self.find} so far")
        rate = (self.found + (self.remaining or 0)) / (read + self.unread)
        end = read + (self.more_reading or 0)
        axes.plot([0, end], [0, rate * end], color=GREY, linewidth=1, label="random order, estimated")
        if self.more_reading:
            axes.axvline(end, color=COLOURS[1], linestyle=":", label="expected stop")
        axes.set(xlabel="rows read", ylabel="rows found", xlim=(0, None), ylim=(0, None))
        caption = "Rows found against rows read. A long flat end is the evidence for stopping."
        return chart(axes, caption, whole="xy")


def assess_search(
    labels: Labels, population: Population, find: Any, recall: float = 0.95, doubted: Mapping[str, int] = {}
) -> SearchAssessment:
    """Judge a search among the rows of a pool, or among its candidates and the rows asked for.

    `doubted` counts the rows of each label that may stand for none.
    """
    size, candidates = population.size, population.candidates
    recall, turns = check_share("recall", recall), _turns(labels)
    unordered = sorted(labels.values.keys() - turns.values())
    rows = np.array([*unordered, *(row for row in turns.values() if row in labels.values)], np.intp)
    aim = read_aim(find, labels.of(rows.tolist()), len(rows))
    searched = size if candidates is None else len(np.union1d(candidates, list(labels.asked)))
    unread = searched - len(rows) - len(labels.refused)
    curve = aim.sign * np.maximum.accumulate(aim.sign * aim.values) if aim.sign else np.cumsum(aim.values)
    search = SearchAssessment(aim.name, recall, False, None, None, None, unread, rows, curve, len(unordered))
    if aim.sign:
        return replace(search, _sentences=_best_so_far(search, aim, labels))

    found, hits = int(aim.values.sum()), aim.values[len(unordered) :]
    steered = _steered(labels, find, population)
    # Picks that were passed over ranked high, and no later round will offer them.
    skipped = np.setdiff1d(labels.skipped, labels.holdout).tolist()
    run, late = _run(labels, turns, set(rows[aim.values].tolist()), steered)
    # A miss of unknown order may have been read after the run, so it counts as unread during it.
    undated = late + int((~aim.values[: len(unordered)]).sum())
    needed = min(int(misses_needed(found, unread + undated + run, recall)), unread + run)
    doubt = _misreading(labels, find, doubted, unread + len(hits))
    is_reached = (run >= needed and not skipped) if unread else bool(found or len(hits))
    search = replace(search, found=found, can_stop=is_reached and not doubt)
    if not unread:
        search = replace(search, remaining=0, more_reading=0)
    elif len(hits):
        expected, more = forecast(hits, found, run, unread, recall)
        more = max(more if run < needed else 0, needed - run, len(skipped))
        search = replace(search, remaining=round(expected), more_reading=more)

    orders = {how.order for how in labels.asked.values() if how.order}
    missing = max(orders, default=0) - len(orders)
    seen = [] if found else list(dict.fromkeys(labels.values.values()))
    asides = {
        f"Misses do not count in {plural(len(steered), 'row')} picked for another aim, by cost, under a cap "
        "or among candidates, or before the pool changed. Go on with this class and no such limit, or assess "
        "among the same candidates.": steered and late and found and not search.can_stop,
        f"The labels so far are {listing(seen, 12)}. Check the name of the class.": seen,
        f"You skipped row {listing(skipped)}. Label each, or mark it ?, before you stop.": skipped,
        f"There is no known place in the order for {plural(len(unordered), 'labelled row')}. Finds there "
        "count, but misses do not.": len(unordered) and len(hits) and unread,
        f"The labels are missing {plural(missing, 'row')} of those asked for. Is a file left out?": missing,
        f"The recall leaves out the {plural(len(labels.refused), 'row')} marked ?.": labels.refused,
        f"The recall leaves out {plural(size - searched, 'row')} outside the candidates.": size - searched,
    }
    remarks = (sentence for sentence, applies in asides.items() if applies)
    return replace(search, _sentences=(*_verdict(search, run, needed, doubt), *remarks))


def _misreading(labels: Labels, find: Any, doubted: Mapping[str, int], accounted: int) -> str:
    """Return why some labels that count as misses may be none, if there is a reason."""
    uses = Counter(label for label in labels.values.values() if class_key(label) != class_key(find))
    # Labels that were made elsewhere may have been misread, and then no row seems to be unread.
    doubted = {word: count for word, count in doubted.items() if class_key(word) != class_key(find)}
    if sum(doubted.values()) > accounted:
        word = max(doubted, key=doubted.__getitem__)
        count, meaning, cure = doubted[word], "unread", {"unlabelled": word}
    elif word := next(iter(likely_meant_as(str(find), uses)), ""):
        count, meaning, cure = uses[word], repr(find), {"rename": f"{word}={find}"}
    else:
        return ""
    return (
        f"{word!r} is the label of {plural(count, 'row')}, and may mean {meaning}. "
        f"If it does, add {as_typed(cure)}. If not, add {as_typed({'rename': f'{word}=other'})}."
    )


def _verdict(search: SearchAssessment, run: int, needed: int, doubt: str) -> Iterator[str]:
    level, confidence = f"{100 * search.recall:g}% recall", f"{1 - RISK:.0%} confidence"
    yield (
        f"Found {plural(search.found or 0, 'row')} of the class {search.find!r} in {len(search.rows):,} "
        f"read; {search.unread:,} are unread."
    )
    if doubt:
        yield f"Do not stop yet: {doubt}"
    elif search.can_stop and not search.unread:
        yield "You can stop: every row is read."
    elif not search.found:
        yield "Do not stop yet: with no row found, there is no recall to judge."
    elif search.remaining is None:
        yield (
            f"Do not stop yet: {level} cannot be shown, as no labelled row has a known place in the order of "
            "reading. Rows that are picked from here on will have one."
        )
    else:
        if search.can_stop:
            yield f"You can stop: {level} is reached at {confidence}, by {run:,} misses in a row."
        else:
            yield f"Do not stop yet: {level} is not shown at {confidence}."
        if run < needed:
            yield (
                f"That takes {needed:,} misses in a row, and you have {run:,}. Allowing for further finds, "
                f"expect to read about {search.more_reading:,} more rows."
            )
        if is_too_early(np.diff(search.curve, prepend=0)[search.unordered :], search.unread):
            yield (
                "The finds have not clearly slowed, so it is too early to tell how many remain, and a "
                "forecast may be far too low."
            )
        else:
            left = f"About {search.remaining:,} more may" if search.remaining else "Probably no more"
            yield f"{left} remain: a rough guess, from how the finds have slowed."
        yield (
            "The test assumes that the labels are right, and that each row picked was at least as likely to "
            "be of this class as a random unread row. It may be made as often as you like."
        )


def _turns(labels: Labels) -> dict[int, int]:
    """Return the row at each place in the order, rising. Merged campaigns claim places twice: omit those."""
    claims = sorted((how.order, row) for row, how in labels.asked.items() if how.order)
    counts = Counter(order for order, _ in claims)
    return {order: row for order, row in claims if counts[order] == 1}


def _run(labels: Labels, turns: dict[int, int], finds: set[int], steered: set[int]) -> tuple[int, int]:
    """Return how many misses since the last find count, and how many were steered or read out of turn.

    A gap in the order ends the run, since the missing rows may hold a find.
    """
    rounds = np.array([labels.asked[row].round.number or 0 for row in turns.values()], int)
    is_late = dict(zip(turns, (rounds > 0) & (rounds < np.maximum.accumulate(rounds)), strict=True))
    turn, misses = labels.last_answered, []
    while turn in turns and turns[turn] not in finds:
        if turns[turn] in labels.values:
            misses.append(bool(is_late[turn]) or turns[turn] in steered)
        turn -= 1
    return misses.count(False), misses.count(True)


def _steered(labels: Labels, find: Any, population: Population) -> set[int]:
    """Return the rows whose misses say nothing, as their round may have kept away from the class.

    The rule takes only random rows and those ranked for this class, from among all the rows that it judges.
    """

    @cache
    def is_fair(round: Round, is_holdout: bool) -> bool:
        is_ranked = round.sought is not None and class_key(round.sought) == class_key(find)
        is_free = round.limits <= {"candidates"}
        return (is_holdout or (is_free and (is_ranked or round.is_random))) and round.reached(population)

    return {row for row, how in labels.asked.items() if how.order and not is_fair(how.round, how.is_holdout)}


def _best_so_far(search: SearchAssessment, aim: Aim, labels: Labels) -> tuple[str, ...]:
    if not len(rows := search.rows):
        return ("No row is measured yet.",)
    best = aim.best(5)
    leaders = ", ".join(f"{aim.values[place]:g} (row {rows[place]})" for place in best)
    lines = [f"The {aim.name} of {len(rows):,} measurements are {leaders}."]
    if best[0] >= search.unordered:
        round = labels.asked[int(rows[best[0]])].round.number
        when = f" in round {round} of {labels.rounds}" if round else ""
        lines.append(f"The best came{when}, and {len(rows) - 1 - best[0]:,} rows were measured after it.")
    return (*lines, "No test can rule out a better row, so stop when further rounds no longer pay.")
